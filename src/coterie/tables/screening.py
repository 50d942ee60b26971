"""Columns that would mislead a model or its score: ids, counters, dates and groups."""

import re

import numpy as np
import pandas as pd

from coterie.core import Array
from coterie.tables.cells import MISSING, text_of

_OWNER = (
    "cust|customer|client|patient|subject|user|person|participant|speaker|writer|account"
    "|household|session|device|group|member|student|emp|employee"
)
_THING = "row|record|sample|case|item|product|order|transaction|loan|passenger|image|[epsu]|[ug]u"
_ID_NAME = re.compile(
    rf"(?i:(.*[\W_])?({_OWNER}|{_THING})?id|id[\W_].*|index|row|unnamed:? ?\d+)|.*[a-z](Id|ID)"
)
_GROUP_NAME = re.compile(rf"(?i)({_OWNER})[\W_]?(no|nr|num|number|code|key|name|#)?")
_TIME_NAME = re.compile(r"(?i)(.*[\W_])?(date|time|datetime|timestamp|ts|at|created)([\W_].*)?")
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|(19|20)\d\d-(0\d|1[012])"
    rf"|\d\d?[-. ]+{_MONTH}[-, ]+\d{{2,4}}|{_MONTH} (\d\d?,? )?\d{{2,4}})([ T,].*)?"
    r"|(19|20)\d\d(0[1-9]|1[012])((0[1-9]|[12]\d|3[01])(\d{4}|\d{6})?)?"
    r"|[0-3]?\d[0-3]\d(19|20)\d\d"
)
# A spreadsheet's count of days, or Unix time in seconds or milliseconds.
_SERIAL_DATE = re.compile(r"([34]\d{4}|1\d{9}|1\d{12})(\.\d+)?")
_CODE = re.compile(r"\D[\w-]*\d\w*")
_QUANTITY = re.compile(r"-?[\d.,]+ ?[^\d\s]+")


def sample_of(column: pd.Series | Array, size: int = 200) -> list[str]:
    """The distinct values of some rows from all over the column."""
    cells = column[:: len(column) // size + 1].tolist()
    return [text for text in dict.fromkeys(map(text_of, cells)) if text not in MISSING]


def holds_dates(name: str, column: pd.Series | Array) -> bool:
    if isinstance(column, np.ndarray) and column[0] < 30_000:
        return False
    sample = sample_of(column, 50)
    patterns = [_DATE, _SERIAL_DATE] if _TIME_NAME.fullmatch(name) else [_DATE]
    return bool(sample) and any(all(map(pattern.fullmatch, sample)) for pattern in patterns)


def named_id(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(name))


def sorted_by_class(labels: Array) -> bool:
    """Whether the classes come in blocks, so that a row's place gives its class away."""
    ends = labels[:-1][labels[1:] != labels[:-1]]
    return len(ends) < len(labels) / 4 and len(ends) < 2 * len(set(ends[:9999]))


def judge(
    name: str, values: pd.Series | Array, by_class: bool, unnamed: bool
) -> tuple[str | None, bool]:
    """Why a model should not learn from a column, if so, and whether it looks like a group.

    Numbers come as an array, and text as a Series. `by_class` says that the rows are sorted by
    class; `unnamed`, that the column comes first in a file without a header.
    """
    if isinstance(values, np.ndarray) and _plainly_measured(values[:100]):
        return None, False
    rows, present = len(values), values[pd.notna(values)]
    distinct = len(pd.unique(present))
    if distinct + (len(present) < rows) < 2:
        return "it has one value" if distinct else "it is empty", False
    unique = distinct > max(0.9 * rows, 10)
    named = named_id(name) or bool(_GROUP_NAME.fullmatch(name))
    reason, coded = None, False
    if isinstance(present, pd.Series):
        sample = sample_of(present) if distinct > 10 else []
        coded = distinct > 32 and all(map(_CODE.fullmatch, sample))
        if unique and sample:
            reason = (
                f"it holds {_kind(sample[0])}, hardly ever repeated, such as {sample[0][:40]!r}"
            )
    elif distinct > max(rows / 10, 10) and _counts(present, by_class):
        reason = "it counts the rows, as an id does"
    elif unique and (unnamed or named):
        reason = "it holds a different whole number in nearly every row, as an id does"
    if named_id(name) and distinct > min(32, rows / 2):
        reason = "its name and its many values are those of an id"
    return reason, (named or coded) and 5 <= distinct <= 0.9 * len(present)


def _plainly_measured(start: Array) -> bool:
    """Fractions at uneven steps, which spare a look at the rest of the column."""
    return bool((start % 1 > 0).any() and not (abs(np.diff(start, 2)) < 1e-8).all())


def _kind(text: str) -> str:
    if _QUANTITY.fullmatch(text):
        return "numbers with units"
    return "free text" if len(text.split()) > 2 else "text"


def _counts(values: Array, by_class: bool) -> bool:
    """Whether numbers were handed out to the rows, not measured on them."""
    distinct, ranks, sizes = np.unique(values, return_inverse=True, return_counts=True)
    rows, gaps, whole = len(values), np.diff(distinct), not (distinct % 1).any()
    usual = np.median(gaps)
    regular = np.isclose(gaps, usual).mean() > 0.9
    if whole and len(distinct) > rows / 4 and (np.diff(values) == 1).mean() > 0.9:
        return True  # even if it starts again
    if whole and sizes.max() == 1 and (regular or rows > 20 * usual):
        return True  # measurements packed this closely would tie somewhere
    if not by_class or abs(np.corrcoef(ranks, np.arange(rows))[0, 1]) < 0.99:
        return False
    # It rises with the class. A measurement that the file was sorted by thins out at its ends,
    # while ids are spread evenly but for leaps from one block to the next.
    fifths = [part.mean() for part in np.array_split(gaps[gaps < 200 * usual], 5)]
    even = whole and len(distinct) > 0.9 * rows and max(fifths) < 2.5 * min(fifths)
    return bool(even or (regular and sizes.min() == sizes.max()))
