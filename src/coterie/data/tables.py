"""A user's table as features and classes."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from coterie.arrays import Array
from coterie.data.cells import (
    label_array,
    labels_of,
    one_spelling,
    parse_numbers,
    spelling_key,
    text_of,
)
from coterie.data.files import name_key, read_cells
from coterie.data.labels import MAX_CLASSES
from coterie.data.sources import SCIKIT_LEARN_TABLES, locate

_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*|index|row|unnamed:? ?\d+)|.*[a-z](Id|ID)"
)
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = (
    rf"(\d{{1,4}}[-/.]\d{{1,2}}[-/.]\d{{1,4}}|\d{{1,2}}[-. ]+{_MONTH}[-, ]+\d{{2,4}}"
    rf"|{_MONTH} \d{{1,2}},? \d{{2,4}})([ T,].*)?"
)


@dataclass
class Table:
    features: pd.DataFrame  # floats and text
    labels: Array
    columns: list[str]  # all of the file's, in order
    target: str
    notes: list[str]  # on what was left out


def load_table(source: str, target: str | None, header: bool | None = None) -> Table:
    """A named table, or a file."""
    if source in SCIKIT_LEARN_TABLES:
        from sklearn import datasets

        X, y = getattr(datasets, f"load_{source}")(return_X_y=True, as_frame=True)
        return Table(X.astype(float), y.to_numpy(), [*X.columns, "target"], "target", [])
    if target is None:
        raise ValueError(
            f"name the class column of {source} with --target, or target in the settings"
        )
    return read_table(locate(source), target, header)


def read_table(path: Path, target: str, header: bool | None = None) -> Table:
    """Rows without a class, and columns of ids, dates or one value, are left out and noted."""
    cells, name, labels, notes = read_labelled(path, target, header)
    others = cells.drop(columns=name)
    numbers = parse_numbers(others)
    features = {}
    for column in others:
        values = (
            pd.Series(numbers[column], copy=False) if column in numbers else text_of(others[column])
        )
        if column in numbers and np.isinf(numbers[column]).any():
            raise ValueError(f"column {column!r} holds infinite values")
        unnamed = not cells.attrs.get("header", True) and column == cells.columns[0]
        if reason := uselessness(column, values, unnamed):
            notes.append(f"left out column {column!r}: {reason}")
        else:
            features[column] = values if column in numbers else one_spelling(values)
    if not features:
        raise ValueError(f"{path} has no usable column beside the target: {'; '.join(notes)}")
    return Table(
        pd.DataFrame(features, copy=False), label_array(labels), list(cells.columns), name, notes
    )


def read_predictions(
    path: Path, target: str, header: bool | None = None
) -> tuple[pd.DataFrame, Array, list[str]]:
    """A table with a column of labels per model: those columns, the true labels, and notes."""
    cells, name, labels, notes = read_labelled(path, target, header)
    truth = label_array(labels)
    spellings = {spelling_key(label): label for label in np.unique(truth).tolist()}
    spellings |= {str(label): label for label in np.unique(truth).tolist()}
    models = {}
    for column in cells.columns.drop(name):
        codes, distinct = pd.factorize(cells[column], use_na_sentinel=False)
        text = text_of(pd.Series(distinct))
        text = text.str.replace(r"^\+|[.,]0+$", "", regex=True) if truth.dtype.kind == "i" else text
        said = [spellings.get(own, spellings.get(spelling_key(own))) for own in text]
        known = np.array([label is not None for label in said])
        if _ID_NAME.fullmatch(column) or known[codes].mean() <= 0.5:
            notes.append(f"left out column {column!r}: it doesn't hold the target's classes")
            continue
        if text.isna().any():
            raise ValueError(f"model {column!r} has no prediction in some rows")
        own = pd.Series(said, dtype=object).fillna(text).astype(str)
        models[column] = own.to_numpy(object)[codes]
    if not models:
        raise ValueError(
            f"no column of {path} holds predicted classes of {name!r}; "
            "for probabilities, call coterie.select from Python"
        )
    table = pd.DataFrame(models, dtype=object)
    try:
        return table.astype(int if truth.dtype.kind == "i" else object), truth, notes
    except ValueError as error:
        raise ValueError(
            f"the classes are whole numbers, but a prediction is not: {error}"
        ) from None


def read_labelled(
    path: Path, target: str, header: bool | None
) -> tuple[pd.DataFrame, str, pd.Series, list[str]]:
    """The cells of the rows that have a class, the target's name, its labels, and notes."""
    cells = read_cells(path, [target], header)
    name = find_column(cells, target)
    labels = labels_of(cells[name])
    notes = []
    if missing := int(labels.isna().sum()):
        notes.append(f"left out {missing:,} rows with no {name!r}")
        cells, labels = cells[labels.notna()].reset_index(drop=True), labels.dropna()
    sizes = labels.value_counts()
    if len(sizes) < 2:
        found = f"a single class, {sizes.index[0]}" if len(sizes) else "no values"
        raise ValueError(f"the target {name!r} has {found}; at least two classes are needed")
    if len(sizes) > 20 and sizes.median() < 3:
        raise ValueError(
            f"the target {name!r} has {len(sizes):,} different values in {len(labels):,} rows: "
            "it looks continuous, or like an id, not like classes"
        )
    if len(sizes) > MAX_CLASSES:
        raise ValueError(f"the target has {len(sizes):,} classes; the limit is {MAX_CLASSES:,}")
    return cells, name, labels, notes


def find_column(cells: pd.DataFrame, wanted: str) -> str:
    """By name, whatever its case; else "first", "last", or a position counted from 0."""
    names = list(cells.columns)
    alike = [name for name in names if name_key(name) == name_key(wanted)]
    if wanted in names or len(alike) == 1:
        return wanted if wanted in names else alike[0]
    position = {"first": "0", "last": "-1"}.get(wanted, wanted)
    if re.fullmatch(r"-?\d+", position) and -len(names) <= int(position) < len(names):
        return names[int(position)]
    shown = ", ".join(names if len(names) <= 20 else [*names[:10], "...", *names[-10:]])
    hint = (
        ""
        if cells.attrs.get("header", True)
        else " (it has no header: use first, last or one of these)"
    )
    raise ValueError(f"the table has no column {wanted!r}{hint}; its columns are {shown}")


def uselessness(name: str, values: pd.Series, unnamed_first: bool) -> str | None:
    """Why a model should not learn from this column, if so."""
    start = values.to_numpy()[:100] if values.dtype.kind == "f" else np.zeros(1)
    if (start % 1 > 0).any() and (start != start[0]).any():
        return None  # measurements, and no need to look at them all
    present = values.dropna()
    distinct = present.nunique()
    if distinct + (len(present) < len(values)) < 2:
        return "it has one value"
    unique = distinct > max(0.9 * len(values), 10)
    if values.dtype.kind != "f":
        if present[:100].str.fullmatch(_DATE).all():
            return "it holds dates"
        is_id = unique
    elif (present % 1 == 0).all():
        counter = distinct == len(values) == present.max() - present.min() + 1
        is_id = unique and (unnamed_first or counter)
    else:
        return None
    named = _ID_NAME.fullmatch(name) and distinct > min(32, len(values) / 2)
    return "it looks like an id" if is_id or named else None
