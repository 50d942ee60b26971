"""Finding the columns of a table that hold each model's answers.

A model has one of three layouts, and a table may mix them:

==============================  ==============================
a column of labels              ``rf``: cat, dog, cat
a column per class              ``rf_cat``, ``rf_dog``, ``rf_fox``
one column for two classes      ``rf``: 0.2, 0.9, 0.4
==============================  ==============================

Files also hold ids, folds, thresholds and features. Those are left out, each with its reason.
"""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from coterie.core import Array
from coterie.tables.cells import each, number_of, spelling_key
from coterie.tables.columns import category_column, read_column, read_numbers
from coterie.tables.predictions.models import Clue, Model
from coterie.tables.predictions.names import (
    LOGIT_WORDS,
    ClassColumns,
    class_columns,
    class_named_by,
    has_word,
    model_key,
    names_prediction,
    words_of,
)
from coterie.tables.predictions.sources import PredictionTable

_ROUNDING = 0.02  # how far from 1 a row of probabilities may sum
_MIN_CORRELATION = 0.3  # with a sure model, for a column whose name doesn't say that it is one
_SETTING_COLUMN = re.compile(r"(?i)(.*[\W_])?(threshold|thresh|thr|cutoff|weight)")
_GRADE_COLUMN = re.compile(r"(?i)(is[\W_]?)?(correct|wrong|error|hit|(log[\W_]?)?loss|residual)")
_LOGITS_HINT = "; if such values are logits, add --logits"


def find_models(
    table: PredictionTable,
    classes: Array,
    target: str,
    skip: Collection[str],
    logits: bool,
    notes: list[str],
) -> list[Model]:
    """Find the models in a table.

    Parameters
    ----------
    table : PredictionTable
        The table. A column of true classes counts as a model here, since it looks like one.
    classes : ndarray
        The true classes, sorted.
    target : str
        The name of the column of true classes.
    skip : collection of str
        Columns that the caller has another use for.
    logits : bool
        Whether numbers that can't be probabilities are logits.
    notes : list of str
        A note is added for each column that is left out.
    """
    left_out = _columns_with_other_roles(table, len(classes))
    cells = table.cells[[name for name in table.cells if name not in skip and name not in left_out]]
    parsed = read_numbers(cells, [])
    numbers = {name: parsed[name][1] for name in cells if name in parsed}  # in the file's order
    models = _models_with_a_column_per_class(table, numbers, classes, target, logits)
    taken = [name for model in models for name in model.columns]
    for name in cells.columns.difference(taken, sort=False):
        values = numbers.get(name)
        is_prediction = names_prediction(name) or cells.shape[1] == 1
        if model := _model_in_one_column(table, name, values, classes, is_prediction, logits):
            models.append(model)
            continue
        has_fractions = values is not None and _has_fractions(values)
        if len(classes) == 2 and is_prediction and (cell := _first_non_probability(cells[name])):
            hint = _LOGITS_HINT if has_fractions else ""
            raise ValueError(
                f"column {name!r} of {table} has {cell!r}, which is no probability{hint}"
            )
        left_out[name] = f"it holds neither the {len(classes)} classes nor their probabilities"
        if has_fractions and not logits and (numbers[name] < 0).any():
            left_out[name] += _LOGITS_HINT
    _leave_out_lookalikes(models, table.column(target))
    if table.n_folds > 1:
        del left_out["fold"]  # we added that column ourselves
    notes += [
        f"left out column {name!r}: {reason}"
        for name, reason in left_out.items()
        if name not in skip
    ]
    return models


def labels_in(column: pd.Series, classes: Array) -> Array | None:
    """Return a column's labels, spelled as the classes are, if most of its cells are classes.

    A missing label is None.
    """
    spellings = category_column(str(column.name), map(str, classes.tolist()))
    class_of = {str(label): label for label in classes.tolist()}
    first_texts = pd.Series(read_column(spellings, column[:1000])).dropna()
    if first_texts.empty or first_texts.isin(list(class_of)).mean() <= 0.5:
        return None

    def label_of(text: str) -> object:
        if pd.isna(text):
            return None
        is_whole = classes.dtype.kind == "i" and re.fullmatch(r"-?\d+", spelling_key(text))
        return class_of.get(text, int(spelling_key(text)) if is_whole else text)

    return each(pd.Series(read_column(spellings, column)), label_of, object)


def _columns_with_other_roles(table: PredictionTable, n_classes: int) -> dict[str, str]:
    """Return the columns whose names show that they are no models, each with the reason."""
    reasons = {}
    for name in table.cells:
        if name in table.id_columns and table.cells[name].nunique() > n_classes:
            reasons[name] = "it holds ids"
        elif name in table.fold_columns:
            reasons[name] = "it numbers the folds"
        elif _SETTING_COLUMN.fullmatch(name):
            reasons[name] = "it is a setting"
        elif _GRADE_COLUMN.fullmatch(name):
            reasons[name] = "it marks the answers"
    return reasons


def _model_in_one_column(
    table: PredictionTable,
    name: str,
    values: Array | None,
    classes: Array,
    is_prediction: bool,
    logits: bool,
) -> Model | None:
    """Return the model in a column of labels, or of one class's probabilities, if it is one.

    `values` are the column's numbers if it holds numbers, and `is_prediction` says that its name
    or its being the only column shows it to be a model's.
    """
    has_fractions = values is not None and _has_fractions(values)
    may_be_labels = not has_fractions or any(
        (number_of(label) or 0) % 1 for label in classes.tolist()
    )
    if may_be_labels and (labels := labels_in(table.cells[name], classes)) is not None:
        return Model(table, name, [name], labels)
    if len(classes) != 2 or values is None or not (has_fractions or is_prediction):
        return None
    is_logits = not _is_within_0_and_1(values)
    if is_logits and not (logits and (is_prediction or (values < 0).any())):
        return None
    # `pred_0` and `pred_1` may well be two models, so a number names no class here.
    code = None if classes.dtype.kind == "i" else class_named_by(name, classes)
    if code is None:
        return Model(table, name, [name], values[:, None], [1], Clue.NONE, is_logits)
    return Model(table, name, [name], values[:, None], [code], Clue.NAMES, is_logits)


def _models_with_a_column_per_class(
    table: PredictionTable, numbers: dict[str, Array], classes: Array, target: str, logits: bool
) -> list[Model]:
    """Find the sets of columns that hold a probability, or a logit, for each class."""
    numbers = {name: values for name, values in numbers.items() if name != table.column(target)}
    models: list[Model] = []
    taken: set[str] = set()

    def add(stem: str, columns: list[str], clue: Clue, is_logits: bool = False) -> None:
        values = np.column_stack([numbers[name] for name in columns])
        codes = list(range(len(columns)))
        models.append(Model(table, stem, columns, values, codes, clue, is_logits))
        taken.update(columns)

    _require_no_more_columns_than_classes(table, numbers, classes, logits)
    no_probabilities = []
    for found in class_columns(numbers, classes):
        clue = Clue.ORDER if found.numbered or classes.dtype.kind == "i" else Clue.NAMES
        values = np.column_stack([numbers[name] for name in found.columns])
        if taken.isdisjoint(found.columns) and _are_probabilities(values):
            add(found.stem, found.columns, clue)
        elif _has_fractions(values) and _must_be_one_model(found, table, len(numbers), classes):
            no_probabilities.append((found, clue, not _is_within_0_and_1(values)))
    for found, clue, may_be_logits in no_probabilities:
        if not taken.isdisjoint(found.columns):
            continue
        if not logits:
            raise ValueError(
                f"columns {', '.join(found.columns)} of {table} are no probabilities: in each row "
                f"they must be 0 or more, and sum to 1{_LOGITS_HINT if may_be_logits else ''}"
            )
        add(found.stem, found.columns, clue, is_logits=True)

    rest = {name: values for name, values in numbers.items() if name not in taken}
    for columns, is_logits in _columns_that_belong_together(rest, table, len(classes), logits):
        # Numbers for classes usually come from sorting their names, as LabelEncoder does.
        follows_classes = classes.dtype.kind == "i" and columns == sorted(columns)
        add(
            _shared_words(columns), columns, Clue.ORDER if follows_classes else Clue.NONE, is_logits
        )
    return models


def _shared_words(names: list[str]) -> str:
    """Return the words that all of the names have, such as "xgb" for `xgb_cat` and `xgb_dog`."""
    first, *others = map(words_of, names)
    return "_".join(word for word in first if all(word in other for other in others))


def _must_be_one_model(
    found: ClassColumns, table: PredictionTable, n_numeric: int, classes: Array
) -> bool:
    """Tell whether columns with these names are one model even if they don't sum to 1.

    Otherwise they may be several models, as `model_0` and `model_1` are with two classes.
    """
    if not found.numbered and classes.dtype.kind != "i":
        return True
    is_whole_table = len(found.columns) == n_numeric
    if len(classes) > 2:
        return is_whole_table or names_prediction(found.stem)
    if has_word(found.stem, LOGIT_WORDS):
        return True
    names_no_model = (
        bool(found.stem) and not model_key(found.stem) and not has_word(found.stem, {"oof"})
    )
    return is_whole_table and (names_no_model or not table.has_header)


def _columns_that_belong_together(
    numbers: dict[str, Array], table: PredictionTable, n_classes: int, logits: bool
) -> list[tuple[list[str], bool]]:
    """Find a column per class where the names are not the classes', as in `cat,dog,fox` for 0 to 2.

    Returns the columns of each model, and whether they hold logits.
    """
    names = [name for name, values in numbers.items() if _is_within_0_and_1(values)]
    found = []
    while len(names) >= n_classes:
        values = np.column_stack([numbers[name] for name in names[:n_classes]])
        # Two columns of 0 and 1 may be two models' labels, unless they are a whole file.
        may_be_labels = n_classes == 2 and not _has_fractions(values)
        is_whole_file = bool(table.name) and len(numbers) == n_classes
        if _are_probabilities(values) and (is_whole_file or not may_be_labels):
            found.append((names[:n_classes], False))
            names = names[n_classes:]
        else:
            names = names[1:]
    fractional = [name for name, values in numbers.items() if _has_fractions(values)]
    if logits and not found and 2 < n_classes == len(fractional):
        return [(fractional, True)]
    return found


def _require_no_more_columns_than_classes(
    table: PredictionTable, numbers: dict[str, Array], classes: Array, logits: bool
) -> None:
    """Refuse a model that knows other classes than the rows have: its columns can't be matched."""
    columns = [name for name, values in numbers.items() if _has_fractions(values)]
    if not table.has_header and table.name:  # every column of an array is one model's
        columns = [
            name
            for name, values in numbers.items()
            if name in columns or _is_within_0_and_1(values)
        ]
    if len(columns) < 2 or len(columns) == len(classes):
        return
    values = np.column_stack([numbers[name][:1000] for name in columns])
    is_array_of_logits = logits and not table.has_header and (table.name or len(classes) > 2)
    if _are_probabilities(values) or is_array_of_logits:
        raise ValueError(
            f"{table} has a column for each of {len(columns)} classes, but the rows have "
            f"{len(classes)}, so we can't tell which is which; give it one column for each of "
            f"{', '.join(map(str, classes[:10]))}, named after the class"
        )


def _has_fractions(values: Array) -> bool:
    return bool((values != np.floor(values)).any(where=np.isfinite(values)))


def _is_within_0_and_1(values: Array) -> bool:
    return not ((values < 0) | (values > 1)).any()


def _are_probabilities(values: Array) -> bool:
    """Tell whether no value is negative, and each row without gaps sums to 1."""
    tolerance = max(_ROUNDING, values.shape[1] / 200)
    errors = abs(values.sum(axis=1) - 1)
    return not ((values < 0).any() or (errors > tolerance).any() or np.isnan(errors).all())


def _first_non_probability(column: pd.Series) -> object:
    """Return the first cell that is no probability, if the column has fractions at all."""
    numbers = {cell: number_of(cell) for cell in column.dropna().unique().tolist()}
    if not any(number % 1 > 0 for number in numbers.values() if number):
        return None
    wrong = (cell for cell, number in numbers.items() if number is None or number < 0 or number > 1)
    return next(wrong, None)


def _leave_out_lookalikes(models: list[Model], truth_column: str | None) -> None:
    """Mark what only looks like a model: a feature, or labels that were made from probabilities."""
    with_labels = [model for model in models if model.gives_labels]
    with_numbers = [model for model in models if not model.gives_labels]
    for model in with_numbers:
        if model.has_lone_probability and not np.ptp(np.nan_to_num(model.values)):
            model.why_left_out = "it has one value"
        elif len(with_labels) > 1 and model.stem.lower() in ("score", "confidence"):
            model.why_left_out = "it is a score beside the models' labels"

    by_key = {model_key(model.stem): model for model in reversed(with_numbers)}
    if with_numbers:
        by_key[""] = with_numbers[0]  # a bare `prediction` belongs to whichever model there is
    for model in with_labels:
        source = by_key.get(model_key(model.stem))
        if source and not source.why_left_out:
            model.why_left_out = f"it holds labels, and {source.columns[0]!r} their probabilities"

    sure = [
        model
        for model in with_numbers
        if names_prediction(model.stem) or not model.has_lone_probability
    ]
    if not sure and len(with_labels) > len(with_numbers):
        sure = with_labels
    for model in models if sure else []:
        is_sure = names_prediction(model.stem) or model in sure or model.stem == truth_column
        if not is_sure and all(
            _correlation(model, other) < _MIN_CORRELATION for other in sure[:10]
        ):
            model.why_left_out = (
                "it looks like a feature: neither its name nor its values are a model's"
            )


def _correlation(first: Model, second: Model) -> float:
    """Return the strongest correlation between any column or label of one model and the other's."""

    def as_numbers(model: Model) -> pd.DataFrame:
        values = model.values[:5000]
        return pd.get_dummies(values, dtype=float) if model.gives_labels else pd.DataFrame(values)

    left, right = as_numbers(first), as_numbers(second)
    correlations = pd.concat([left, right], axis=1).corr().to_numpy()
    return float(np.nan_to_num(abs(correlations[: left.shape[1], left.shape[1] :])).max())
