"""Columns that would mislead a model or its score.

Ids and counters are left out. For a column that groups the rows or orders them in time, the user
gets a hint, since a score on random rows may then be too good.
"""

import re
import shlex

import numpy as np
import pandas as pd

from coterie.core import Array
from coterie.tables.cells import amounts_of, each, leading_number, number_of
from coterie.tables.kinds import MANY_VALUES, Reading, sample_of

_OWNER = (
    "cust|customer|client|patient|subject|user|person|participant|speaker|writer|account"
    "|household|session|device|group|member|student|emp|employee"
)
_THING = "row|record|sample|case|item|product|order|transaction|loan|passenger|image|[epsu]|[ug]u"
_ID_NAME = re.compile(
    rf"(?i:(.*[\W_])?({_OWNER}|{_THING})?id|id[\W_].*|index|row|unnamed:? ?\d+)|.*[a-z](Id|ID)"
)
_OWNER_NAME = re.compile(rf"(?i)({_OWNER})[\W_]?(id|no|nr|nbr|num|number|code|key|ref|name|#)?")
_CODE = re.compile(r"\D[\w-]*\d\w*")
_ZIP_PLUS_FOUR = re.compile(r"\d{5}-\d{4}")
_HINT_ROWS = 50_000
_HINT_CANDIDATES = 10


def named_id(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(name))


def sorted_by_class(labels: Array) -> bool:
    """Whether the classes come in blocks, so that a row's place gives its class away."""
    block_classes = labels[:-1][labels[1:] != labels[:-1]]
    n_classes = len(set(block_classes[:9999]))
    return len(block_classes) < len(labels) / 4 and len(block_classes) < 2 * n_classes


def reason_to_leave_out(reading: Reading, by_class: bool, unnamed: bool) -> str | None:
    """Why a model should not learn from a column, if there is a reason.

    `by_class` says that the rows are sorted by class, and `unnamed` that the column comes first in
    a file without a header.
    """
    name, kind, values = reading.how["name"], reading.how["kind"], reading.values
    if kind == "number" and _plainly_measured(values[:100]):
        return None
    present = values[pd.notna(values)]
    n_distinct = len(pd.unique(present))
    if n_distinct + (len(present) < len(values)) < 2:
        return "it has one value" if n_distinct else "it is empty"
    is_unique = n_distinct > max(0.9 * len(present), 10)
    has_id_name = unnamed or named_id(name) or bool(_OWNER_NAME.fullmatch(name))
    if kind == "text":
        return (
            "its name and its many values are those of an id"
            if is_unique and named_id(name)
            else None
        )
    if kind == "mixed" and _mostly_numbers(sample_of(pd.Series(present))):
        present = each(pd.Series(present), leading_number, float)
        present = present[~np.isnan(present)]
    elif kind in ("category", "mixed"):
        return "it has a different value in nearly every row, as an id does" if is_unique else None
    if (
        by_class
        and (kind == "date" or (has_id_name and n_distinct > 10))
        and _follows_rows(present)
    ):
        return "it follows the order of the rows, which are sorted by class"
    if kind == "date":
        return None
    if n_distinct > max(len(values) / 10, 10) and _counts_rows(present, by_class):
        return "it counts the rows, as an id does"
    if is_unique and has_id_name and not (present % 1).any():
        return "it holds a different whole number in nearly every row, as an id does"
    return None


def _plainly_measured(start: Array) -> bool:
    """Fractions at uneven steps, which spare a look at the rest of the column."""
    start = start[~np.isnan(start)]
    return bool((start % 1 > 0).any() and not (abs(np.diff(start, 2)) < 1e-8).all())


def _mostly_numbers(sample: list[str]) -> bool:
    numbers = [
        number_of(text) is not None or amounts_of(text) or _ZIP_PLUS_FOUR.fullmatch(text)
        for text in sample
    ]
    return sum(map(bool, numbers)) > len(sample) / 2


def _follows_rows(values: Array) -> bool:
    """Whether the values rise, or fall, from the first row to the last, but for small setbacks."""
    ranks = pd.Series(values).rank(pct=True).to_numpy()
    return any((np.maximum.accumulate(way) - way).max() < 0.05 for way in (ranks, -ranks))


def _counts_rows(values: Array, by_class: bool) -> bool:
    """Whether numbers were handed out to the rows, not measured on them."""
    distinct, sizes = np.unique(values, return_counts=True)
    if len(distinct) <= 10:
        return False
    gaps = np.diff(distinct)
    usual_gap = np.median(gaps)
    is_whole = not (distinct % 1).any()
    is_regular = np.isclose(gaps, usual_gap).mean() > 0.9
    if is_whole and len(distinct) > len(values) / 4 and (np.diff(values) == 1).mean() > 0.9:
        return True  # even if it starts again
    if is_whole and sizes.max() == 1 and (is_regular or len(values) > 20 * usual_gap):
        return True  # measurements packed this closely would tie somewhere
    if not by_class or not _follows_rows(values):
        return False
    # It rises with the class. A measurement that the file was sorted by thins out at its ends,
    # while ids are spread evenly but for leaps from one block to the next.
    fifths = [part.mean() for part in np.array_split(gaps[gaps < 200 * usual_gap], 5)]
    is_even = is_whole and len(distinct) > 0.9 * len(values) and max(fifths) < 2.5 * min(fifths)
    return bool(is_even or (is_regular and sizes.min() == sizes.max()))


def split_hints(readings: dict[str, Reading], labels: Array) -> list[str]:
    """Advice to split by the likeliest column of groups, and by the first column of dates."""
    hints = []
    if group := _likely_group(readings, labels):
        hints.append(
            f"Rows share values of column {group!r}, as those of one customer or patient would. "
            f"If the model is for new ones, score it on new ones: --group {shlex.quote(group)}"
        )
    for name, reading in readings.items():
        if reading.how["kind"] == "date" and pd.Series(reading.values).std() > 86_400:
            hints.append(
                f"Column {name!r} holds dates. If the model is for later rows, score it on later "
                f"rows: --time {shlex.quote(name)}"
            )
            break
    return hints


def _likely_group(readings: dict[str, Reading], labels: Array) -> str | None:
    """The column that is named for a person, or else whose rows are most alike in other ways."""
    codes = {
        name: pd.factorize(reading.values[:_HINT_ROWS])[0] for name, reading in readings.items()
    }
    candidates = []
    for name, reading in readings.items():
        n_distinct, n_rows = codes[name].max() + 1, (codes[name] >= 0).sum()
        if reading.how["kind"] in ("date", "quantity") or not 5 <= n_distinct <= 0.95 * n_rows:
            continue
        if _OWNER_NAME.fullmatch(name):
            candidates.append((True, n_distinct, name))
        elif reading.how["kind"] != "number" and n_distinct > max(MANY_VALUES, n_rows / 100):
            candidates.append((False, n_distinct, name))
    ranked = []
    class_codes = pd.factorize(labels[:_HINT_ROWS])[0]
    for is_owner, n_distinct, name in sorted(candidates, reverse=True)[:_HINT_CANDIDATES]:
        others = [class_codes, *(codes[other] for other in codes if other != name)]
        n_shared = _count_shared(codes[name], others)
        is_coded = all(map(_CODE.fullmatch, sample_of(pd.Series(readings[name].values))))
        if is_owner or n_shared >= (1 if named_id(name) or is_coded else 3):
            ranked.append((is_owner, n_shared, n_distinct, name))
    return max(ranked)[-1] if ranked else None


def _count_shared(groups: Array, columns: list[Array]) -> int:
    """In how many of the columns two rows of a group agree far more often than by chance."""
    order = np.argsort(groups, kind="stable")
    paired = (groups[order[1:]] == groups[order[:-1]]) & (groups[order[1:]] >= 0)
    first, second = order[:-1][paired], order[1:][paired]
    count = 0
    for codes in columns:
        by_chance = 1 - ((np.bincount(codes[first] + 1) / len(first)) ** 2).sum()
        count += (codes[first] != codes[second]).mean() < 0.2 * by_chance
    return int(count)
