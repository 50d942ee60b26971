"""The record of one model that was found in a prediction file, and the names that models get."""

from collections import Counter
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np
from scipy.special import expit, softmax

from coterie.core import Array
from coterie.tables.predictions.sources import PredictionTable


class Clue(Enum):
    """What a file says about the class that each of a model's columns is for."""

    NAMES = auto()  # the columns name the classes, as `p_churn` does
    ORDER = auto()  # the columns are numbered, so they should follow the sorted classes
    NONE = auto()  # only the true classes can tell


@dataclass(eq=False)
class Model:
    """One model's columns in a table, and what they hold."""

    table: PredictionTable
    stem: str  # the name of its column, or what the names of its columns share
    columns: list[str]
    values: Array  # labels (rows,), or numbers (rows, columns)
    column_classes: list[int] = field(default_factory=list)  # each column's class, as a code
    clue: Clue = Clue.NONE
    is_logits: bool = False
    why_left_out: str = ""  # if it turned out to be no model, or none that we can use
    stated_classes: list[int] = field(init=False)  # the `column_classes` before they were checked

    def __post_init__(self) -> None:
        self.stated_classes = self.column_classes

    @property
    def gives_labels(self) -> bool:
        return self.values.ndim == 1

    @property
    def has_lone_probability(self) -> bool:
        """Whether a single column stands for both of two classes."""
        return len(self.column_classes) == 1

    def answers(self, true_classes: Array, all_classes: Array) -> Array:
        """Return the labels, or a column of probabilities for each of `all_classes`.

        `all_classes` may have more than the `true_classes`: those that only some model's labels
        name. Their probability is 0.
        """
        if self.gives_labels:
            return self._typed_labels(true_classes)
        if self.has_lone_probability:
            lone = expit(self.values) if self.is_logits else self.values
            probabilities = np.hstack([lone, 1 - lone])
            codes = [self.column_classes[0], 1 - self.column_classes[0]]
        else:
            weights = softmax(self.values, axis=1) if self.is_logits else self.values
            probabilities = weights / weights.sum(axis=1, keepdims=True)  # undoes their rounding
            codes = self.column_classes
        if codes == list(range(len(all_classes))):
            return probabilities
        answers = np.zeros((len(probabilities), len(all_classes)))
        answers[:, np.searchsorted(all_classes, true_classes[codes])] = probabilities
        return answers

    def description(self, classes: Array) -> str:
        """Say which columns were taken for what."""
        columns = ", ".join(self.columns)
        if self.columns[0].isdigit():
            columns = f"column {columns}"
        place = f" of {self.table}" if self.table.name else ""
        labels = ", ".join(map(repr, classes[self.column_classes].tolist()))
        if self.gives_labels:
            meaning = "labels"
        elif self.has_lone_probability:
            meaning = f"the {'logit' if self.is_logits else 'probability'} of {labels}"
        else:
            meaning = f"the {'logits' if self.is_logits else 'probabilities'} of {labels}"
        return f"took {columns}{place} for {meaning}"

    def _typed_labels(self, classes: Array) -> Array:
        try:
            return self.values.astype(int if classes.dtype.kind == "i" else str)
        except ValueError as error:
            raise ValueError(
                f"the classes are whole numbers, but a prediction in column {self.stem!r} of "
                f"{self.table} is not: {error}"
            ) from None


def by_name(models: list[Model]) -> dict[str, Model]:
    """Name each model after its file, and after its column if the file has several models."""
    n_models_in = Counter(model.table for model in models)
    named: dict[str, Model] = {}
    for model in models:
        table = model.table
        parts = [table.name, table.model]
        if n_models_in[table] > 1:
            parts.append(model.stem)
        name = "/".join(filter(None, parts)) or model.stem or table.path.stem
        if name in named:
            raise ValueError(f"{named[name].table} and {table} both have a model {name!r}")
        named[name] = model
    return named
