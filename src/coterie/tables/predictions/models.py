"""The models found in prediction files, and what makes their answers one set."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from coterie.core import Array
from coterie.tables.predictions.names import model_key
from coterie.tables.predictions.sheets import Sheet


@dataclass(eq=False)
class Model:
    sheet: Sheet
    stem: str  # its column's name, or what its columns' names share
    columns: list[str]
    answers: Array  # labels, or a probability per class
    reading: str  # what the columns were taken for
    one_sided: bool = False  # one probability, and its name doesn't say of which class
    doubt: str = ""  # why it is no model after all

    @property
    def names(self) -> tuple[str, str, str]:
        return self.sheet.name, self.sheet.model, self.stem

    def keys(self, target: str) -> list[str]:
        """Its names without the words that every model has, the fullest first."""
        file, own, stem = self.names
        names = [f"{file} {own} {stem}", f"{file} {own}", f"{own} {stem}", own]
        return [key for name in names if (key := model_key(name, target))]


def by_name(models: list[Model], notes: list[str]) -> dict[str, Model]:
    """Models by the shortest name that tells them apart: the file's, or the column's, or both."""
    notes += [f"left out column {own.stem!r}: {own.doubt}" for own in models if own.doubt]
    models = [model for model in models if not model.doubt]
    sizes = Counter(str(model.sheet) for model in models)
    named: dict[str, Model] = {}
    for model in models:
        sheet = model.sheet
        parts = [sheet.name, sheet.model, model.stem * (sizes[str(sheet)] > 1)]
        name = "/".join(filter(None, parts)) or model.stem or sheet.path.stem
        if name in named:
            raise ValueError(f"{named[name].sheet} and {sheet} both have a model {name!r}")
        named[name] = model
    return named


def without_gaps(models: dict[str, Model], notes: list[str]) -> Array:
    """Leave out the rows that no model answers, then the models with gaps. Gives the rows kept."""
    gaps = {
        name: pd.isna(model.answers).reshape(len(model.answers), -1).any(axis=1)
        for name, model in models.items()
    }
    rows = ~np.all(list(gaps.values()), axis=0)
    if not rows.all():
        notes.append(f"left out {(~rows).sum():,} rows that no model has a prediction for")
    for name, model in list(models.items()):
        model.answers = model.answers[rows]
        if missing := int(gaps[name][rows].sum()):
            cause = f"model {name!r} of {model.sheet.path} has no prediction in {missing:,} rows"
            if model.answers.ndim == 1 or len(models) == 1:
                raise ValueError(cause)
            notes.append(f"{cause}, and is left out")
            del models[name]
    return rows


def positive_class(models: list[Model], second: Array) -> int:
    """Lone probabilities are the second class's, unless they are plainly the first's."""
    lone = [model.answers[:, 1] for model in models if model.one_sided]
    if not lone or not np.ptp(mean := np.mean(lone, axis=0)) or second.all() or not second.any():
        return 1
    return int(np.corrcoef(mean, second)[0, 1] * np.sqrt(len(mean)) > -4)


def typed_answers(model: Model, classes: Array) -> Array:
    if model.answers.ndim == 2:
        return model.answers
    try:
        return model.answers.astype(int if classes.dtype.kind == "i" else str)
    except ValueError as error:
        raise ValueError(
            f"the classes are whole numbers, but a prediction in column {model.stem!r} of "
            f"{model.sheet} is not: {error}"
        ) from None


def widened(answers: Array, classes: Array, every: Array) -> Array:
    """Probabilities with a column of zeros for each class that only some model's labels name."""
    if answers.ndim == 1 or len(every) == len(classes):
        return answers
    wide = np.zeros((len(answers), len(every)))
    wide[:, np.searchsorted(every, classes)] = answers
    return wide
