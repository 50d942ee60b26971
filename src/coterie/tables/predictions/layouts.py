"""Which columns of a table of predictions are which model's answers."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from coterie.core import Array
from coterie.tables.cells import each, number_of, spelling_key
from coterie.tables.columns import category_column, read_column, read_numbers
from coterie.tables.predictions.models import Model
from coterie.tables.predictions.names import class_columns, is_marked, model_key, words_of
from coterie.tables.predictions.sheets import FOLD, Sheet

_ROUNDING = 0.02  # how far from 1 a row of probabilities may sum
_SETTING = re.compile(r"(?i)(.*[\W_])?(threshold|thresh|thr|cutoff|weight)")
_MARK = re.compile(r"(?i)(is[\W_]?)?(correct|wrong|error|hit|(log[\W_]?)?loss|residual)")


def labels_in(column: pd.Series, classes: Array) -> Array | None:
    """A column's labels, spelled as the classes are, if most are classes. None marks a gap."""
    how = category_column(str(column.name), map(str, classes.tolist()))
    codes, said = pd.factorize(read_column(how, column[:1000]))
    known = {str(label): label for label in classes.tolist()}
    if not len(said) or np.isin(said, list(known))[codes[codes >= 0]].mean() <= 0.5:
        return None

    def label(text: str) -> object:
        whole = classes.dtype.kind == "i" and re.fullmatch(r"-?\d+", key := spelling_key(text))
        return known.get(text, int(key) if whole else text)

    texts = pd.Series(read_column(how, column))
    return each(texts, lambda text: None if pd.isna(text) else label(text), object)


def models_in(sheet: Sheet, classes: Array, skip: Collection[str], notes: list[str]) -> list[Model]:
    """The models among the columns that are not in `skip`. Other columns are noted."""
    left = {name: "it numbers the folds" for name in sheet.cells if FOLD.fullmatch(name)}
    left |= {name: "it is a setting" for name in sheet.cells if _SETTING.fullmatch(name)}
    left |= {name: "it marks the answers" for name in sheet.cells if _MARK.fullmatch(name)}
    ids = [name for name in sheet.id_columns() if sheet.cells[name].nunique() > len(classes)]
    left |= {name: "it holds ids" for name in ids if name not in skip}
    cells = sheet.cells[[name for name in sheet.cells if name not in {*skip, *left}]]
    numbers = {name: values for name, (_, values) in read_numbers(cells, []).items()}
    models = _per_class(sheet, numbers, classes)
    taken = {name for model in models for name in model.columns}
    for name in (name for name in cells if name not in taken):
        values, meant = numbers.get(name), is_marked(name) or cells.shape[1] == 1
        fractions = values is not None and bool((values % 1 > 0).any())
        shares = values is not None and not ((values < 0) | (values > 1)).any()
        labels = labels_in(cells[name], classes)
        if labels is not None and not (fractions and classes.dtype.kind == "i"):
            models.append(Model(sheet, name, [name], labels, "labels"))
        elif len(classes) == 2 and shares and (fractions or meant):
            models.append(_one_column(sheet, name, numbers[name], classes))
        elif len(classes) == 2 and meant and (odd := _no_probability(cells[name])):
            raise ValueError(f"column {name!r} of {sheet} has {odd!r}, which is no probability")
        else:
            left[name] = f"it holds neither the {len(classes)} classes nor their probabilities"
    _doubt(models)
    notes += [f"left out column {name!r}: {reason}" for name, reason in left.items()]
    return models


def _per_class(sheet: Sheet, numbers: dict[str, Array], classes: Array) -> list[Model]:
    models: list[Model] = []
    failed = []
    sets = class_columns(numbers, classes) or _unnumbered(numbers, classes)
    for stem, columns, numbered in sets:
        if any(name in model.columns for model in models for name in columns):
            continue
        table = np.column_stack([numbers[name] for name in columns])
        sums = table.sum(axis=1, keepdims=True)
        if not ((table < 0).any() or (abs(sums - 1) > max(_ROUNDING, len(columns) / 200)).any()):
            order = ", ".join(map(repr, classes.tolist()))
            reading = (
                f"the probabilities of {order}, in that order" if numbered else "probabilities"
            )
            models.append(Model(sheet, stem, columns, table / sums, reading))
        elif (table % 1 > 0).any():
            # With two classes, model_0 and model_1 may be two models.
            named = not numbered and classes.dtype.kind != "i"
            bare = stem and not model_key(stem) and "oof" not in words_of(stem)
            whole = len(columns) == len(numbers)
            if (
                named
                or (whole and (bare or not sheet.cells.attrs["header"]))
                or (len(classes) > 2 and (whole or is_marked(stem)))
            ):
                failed.append(columns)
    for columns in failed:
        if not any(name in model.columns for model in models for name in columns):
            raise ValueError(
                f"columns {', '.join(columns)} of {sheet} are no probabilities: "
                "in each row they must be 0 or more, and sum to 1"
            )
    return models


def _unnumbered(numbers: dict[str, Array], classes: Array) -> list[tuple[str, list[str], bool]]:
    """Columns such as cat, dog and fox that sum to 1, where the true classes are numbers."""
    shares = [name for name, values in numbers.items() if ((values > 0) & (values < 1)).any()]
    if classes.dtype.kind != "i" or len(shares) != len(classes):
        return []
    whole = np.allclose(sum(numbers[name] for name in shares), 1, atol=_ROUNDING)
    return [("", shares, True)] if whole else []


def _one_column(sheet: Sheet, name: str, values: Array, classes: Array) -> Model:
    """Two classes' probabilities from one of them: the second's, unless the name says otherwise."""
    *rest, last = words_of(name) or [""]
    keys = [spelling_key(str(label)) for label in classes.tolist()]
    named = last in keys and not last.isdigit() and not model_key(" ".join(rest))
    answers = np.column_stack([1 - values, values])
    if not named:
        return Model(sheet, name, [name], answers, "one class's probability", one_sided=True)
    answers = answers if last == keys[1] else answers[:, ::-1]
    return Model(sheet, name, [name], answers, f"the probability of {last!r}")


def _no_probability(column: pd.Series) -> object:
    """A cell that spoils a column of numbers, if it is one."""
    read = {cell: number_of(cell) for cell in column.dropna().unique().tolist()}
    odd = [cell for cell, value in read.items() if value is None or value < 0 or value > 1]
    return odd[0] if odd and any(value and value % 1 for value in read.values()) else None


def _doubt(models: list[Model]) -> None:
    """Mark what only looks like a model: a feature, or labels made from probabilities."""
    soft = [model for model in models if model.answers.ndim == 2]
    hard = [model for model in models if model.answers.ndim == 1]
    sure = [model for model in soft if is_marked(model.stem) or len(model.columns) > 1]
    for model in soft:
        if len(model.columns) == 1 and not np.ptp(np.nan_to_num(model.answers[:, 0])):
            model.doubt = "it has one value"
        elif len(hard) > 1 and model.stem.lower() in ("score", "confidence"):
            model.doubt = "it is a score beside the models' labels"
    for model in hard:
        twins = [own for own in soft if model_key(model.stem) in ("", model_key(own.stem))]
        if twins and not twins[0].doubt:
            model.doubt = f"it holds labels, and {twins[0].columns[0]!r} their probabilities"
    anchors = sure or (hard if len(hard) > len(soft) else [])
    for model in models:
        is_sure = is_marked(model.stem) or model in anchors
        if anchors and not is_sure and all(_likeness(model, own) < 0.3 for own in anchors[:10]):
            model.doubt = "it looks like a feature: neither its name nor its values are a model's"


def _likeness(first: Model, second: Model) -> float:
    """The highest correlation between two models' leanings to any class."""
    one, other = (
        pd.DataFrame(own[:5000]) if own.ndim == 2 else pd.get_dummies(own[:5000], dtype=float)
        for own in (first.answers, second.answers)
    )
    return float(
        np.nan_to_num(pd.concat([one, other], axis=1).corr().to_numpy())[
            : one.shape[1], one.shape[1] :
        ].max()
    )
