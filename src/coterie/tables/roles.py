"""The columns that are no features: the classes, and the rows' groups, times and weights."""

import re
from typing import Any

import numpy as np
import pandas as pd

from coterie.core import Array
from coterie.core.labels import MAX_CLASSES
from coterie.tables.cells import MISSING, each, number_of, text_of
from coterie.tables.columns import find_categories, quoted, read_column, read_numbers
from coterie.tables.kinds import as_dates

_WHOLE = re.compile(r"[+-]?(0|[1-9]\d{0,17})")


def read_labels(column: pd.Series, notes: list[str], merge: bool = True) -> tuple[Array, Array]:
    """The classes (whole numbers if all of them are, else text), and a mask of their rows."""
    name = str(column.name)
    if all(number_of(cell) is not None for cell in column.unique()):  # 1.0 is the class 1
        plain = each(column, lambda cell: re.sub(r"(?<=\d)[.,]0+$", "", text_of(cell)), "str")
        column = pd.Series(plain)
    codes, found = _factorized(name, column, notes, merge)
    classes = found.tolist()
    labelled = codes >= 0
    if not labelled.all():
        marks = {*map(text_of, column[~labelled].unique())} - {""}
        written = f" (written {quoted(marks)})" if marks else ""
        notes.append(f"left out {(~labelled).sum():,} rows with no {name!r}{written}")
    _require_classes(name, classes, np.bincount(codes[labelled]))
    whole = all(map(_WHOLE.fullmatch, classes))
    return np.array([*map(int, classes)] if whole else classes)[codes[labelled]], labelled


def _factorized(name: str, column: pd.Series, notes: list[str], merge: bool = True) -> Any:
    """A code for each row, or -1 for a gap, and the values that the codes stand for."""
    how, remarks = find_categories(name, column, merge)
    notes += [f"in column {name!r}, {remark}" for remark in remarks]
    return pd.factorize(read_column(how, column))


def _require_classes(name: str, classes: list[str], sizes: Array) -> None:
    count = len(classes)
    rows = sizes.sum()
    if count < 2:
        found = f"a single class, {classes[0]}" if classes else "no values"
        raise ValueError(f"the target {name!r} has {found}; at least two classes are needed")
    numbers = all(number_of(label) is not None for label in classes)
    decimals = numbers and any(re.search(r"[.,]\d*[1-9]", label) for label in classes)
    if decimals and (count > 50 or count > rows / (10 if count > 10 else 3)):
        raise ValueError(f"column {name!r} holds continuous values, not classes")
    if count > 20 and np.median(sizes) < 3 and (count > rows / 4 or (numbers and count > 50)):
        raise ValueError(
            f"the target {name!r} has {count:,} different values in {rows:,} rows: "
            "it looks continuous, or like an id, not like classes"
        )
    if count > MAX_CLASSES:
        raise ValueError(f"the target has {count:,} classes; the limit is {MAX_CLASSES:,}")


def read_groups(column: pd.Series, notes: list[str]) -> Array:
    """A code for each row's group. A row without one is a group of its own."""
    codes, _ = _factorized(str(column.name), column, notes)
    if lone := int((codes < 0).sum()):
        notes.append(f"took each of {lone:,} rows with no {column.name!r} for a group of its own")
        codes[codes < 0] = codes.max() + 1 + np.arange(lone)
    return codes


def read_times(column: pd.Series, notes: list[str]) -> Array:
    """Numbers that sort as the column's dates or numbers do."""
    name = str(column.name)
    if dates := as_dates(name, column, strict=True):
        times = dates.values
    elif numbers := read_numbers(column.to_frame(), notes):
        times = numbers[name][1]
    else:
        odd = next(text for text in map(text_of, column) if text not in MISSING)
        raise ValueError(f"the time {name!r} should hold dates or numbers, but has {odd!r}")
    if missing := int((~np.isfinite(times)).sum()):
        raise ValueError(f"the time {name!r} is missing in {missing:,} rows; fill or remove them")
    return times


def read_weights(table: pd.DataFrame, name: str) -> Array:
    # The other columns may show which mark is for decimals.
    alone = table[name].dtype != "str" or not table[name].str.contains(r"[.,]\d{3}\b").any()
    _, weights = read_numbers(table[[name]] if alone else table, []).get(name, ({}, np.zeros(1)))
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise ValueError(
            f"the weight {name!r} must be a number, 0 or more, in every row, and not all 0"
        )
    return weights
