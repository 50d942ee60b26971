"""Columns that would mislead a model or its score: ids, counters, dates and groups."""

import re

import numpy as np
import pandas as pd

from coterie.arrays import Array
from coterie.data.reader.cells import MISSING, number_of, text_of

_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*|index|row|unnamed:? ?\d+)|.*[a-z](Id|ID)"
    # userid, but not paid, acid, lipid, fluid, solid, humid, thyroid, bid or grid
    r"|(?i:.+(?<!pa)(?<!ac)(?<!lip)(?<!u)(?<!sol)(?<!hum)(?<!ro)(?<![^o]b)(?<!^b)(?<!gr)id)"
)
_GROUP_NAME = re.compile(
    r"(?i)(customer|client|patient|subject|user|person|participant|speaker|writer|account"
    r"|household|session|device|group)[\W_]?(no|nr|num|number|code|key|name|#)?"
)
_TIME_NAME = re.compile(r"(?i)(.*[\W_])?(date|time|datetime|timestamp|ts|at|created)([\W_].*)?")
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|(19|20)\d\d-(0\d|1[012])"
    rf"|\d\d?[-. ]+{_MONTH}[-, ]+\d{{2,4}}|{_MONTH} (\d\d?,? )?\d{{2,4}})([ T,].*)?"
    r"|(19|20)\d\d(0[1-9]|1[012])((0[1-9]|[12]\d|3[01])(\d{4}|\d{6})?)?"
)


def sample_of(column: pd.Series, size: int = 200) -> list[str]:
    """The distinct values of some rows from all over the column."""
    cells = column.array[:: len(column) // size + 1].tolist()
    return [text for text in dict.fromkeys(map(text_of, cells)) if text not in MISSING]


def holds_dates(name: str, column: pd.Series) -> bool:
    if column.dtype.kind == "f" and column.iloc[0] < 30_000:
        return False
    sample = sample_of(column, 50)
    if sample and all(map(_DATE.fullmatch, sample)):
        return True
    # A spreadsheet's count of days, or Unix time in seconds or milliseconds.
    serial = r"([34]\d{4}|1\d{9}|1\d{12})(\.\d+)?"
    return bool(sample and _TIME_NAME.fullmatch(name)) and all(
        re.fullmatch(serial, text) for text in sample
    )


def named_id(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(name))


def sorted_by_class(labels: Array) -> bool:
    """Whether the classes come in blocks, so that a row's place gives its class away."""
    ends = labels[:-1][labels[1:] != labels[:-1]]
    return len(ends) < len(labels) / 4 and len(ends) < 2 * len(set(ends[:9999]))


def judge(name: str, values: pd.Series, by_class: bool, unnamed: bool) -> tuple[str | None, bool]:
    """Why a model should not learn from a column, if so, and whether it looks like a group.

    `by_class` says that the rows are sorted by class; `unnamed`, that the column comes first in
    a file without a header.
    """
    numeric, rows = values.dtype.kind == "f", len(values)
    start = values.to_numpy()[:100] if numeric else np.zeros(3)
    if (start % 1 > 0).any() and not np.allclose(np.diff(start, 2), 0):
        return None, False  # measurements, and no need to look at them all
    distinct, present = values.nunique(), values.count()
    if distinct + (present < rows) < 2:
        return "it has one value" if distinct else "it is empty", False
    unique = distinct > max(0.9 * rows, 10)
    sample = [] if numeric else sample_of(values)
    codes = (
        distinct > 32
        and bool(sample)
        and all(re.fullmatch(r"\D[\w-]*\d\w*", own) for own in sample)
    )
    named = named_id(name) or bool(_GROUP_NAME.fullmatch(name))
    group = (named or codes) and 5 <= distinct <= 0.9 * present
    if named_id(name) and distinct > min(32, rows / 2):
        return "its name and its many values are those of an id", group
    if unique and not numeric:
        words = sample[0].split() if sample else []
        kind = "free text" if len(words) > 2 else "text"
        kind = "numbers with units" if len(words) == 2 and number_of(words[0]) is not None else kind
        return (
            f"it holds {kind} that hardly ever repeats, such as {values.dropna().iloc[0][:40]!r}",
            group,
        )
    if numeric and distinct > max(rows / 10, 10) and _counts(values.dropna().to_numpy(), by_class):
        return "it counts the rows, as an id does", group
    if unique and (unnamed or named) and not (start % 1 > 0).any():
        return "it holds a different whole number in nearly every row, as an id does", group
    return None, group


def _counts(values: Array, by_class: bool) -> bool:
    """Whether numbers were handed out to the rows, not measured on them."""
    distinct, sizes = np.unique(values, return_counts=True)
    gaps, steps = np.diff(distinct), np.diff(values)
    whole, in_order = not (distinct % 1).any(), (steps >= 0).all() or (steps <= 0).all()
    regular = np.isclose(gaps, np.median(gaps)).mean() > 0.9
    if whole and len(distinct) > len(values) / 4 and (steps == 1).mean() > 0.9:
        return True  # even if it starts again
    # Measurements packed this closely would tie somewhere.
    if whole and sizes.max() == 1 and (regular or len(values) > 20 * np.median(gaps)):
        return True
    if not (by_class and in_order):
        return False
    # It rises with the class. A measurement that the file was sorted by thins out at its ends.
    fifths = np.diff(np.quantile(distinct, np.linspace(0, 1, 6)))
    even = whole and len(distinct) > 0.9 * len(values) and fifths.max() < 2.5 * fifths.min()
    return bool(even or (regular and sizes.min() == sizes.max()))
