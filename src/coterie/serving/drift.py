"""Whether new rows still look like the table that a model was trained on.

A model keeps a few counts for each column: of its gaps, of the rows below some averages, and of
the rows with a value that is not common. It keeps no row, and no value that only a few rows hold.
A column has drifted if one of those shares has changed both by much and by more than chance.
"""

import json
import math
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from coterie.core import Array

_FEW_ROWS = 5  # a value is kept only if more rows (or groups) than these hold it
_MOST_VALUES = 1_000
_LEVELS = 20  # averages that describe a column of numbers
_LARGEST_SAMPLE = 100_000  # more rows would tell nothing new

_FALSE_ALARMS = 0.001  # the chance of naming any column of a file from the same source
_LEAST_CHANGE = 0.03  # of a share
_LEAST_EFFECT = 0.25  # Cohen's h: from 50% to 62%, or from 5% to 12%


class Share(NamedTuple):
    """A part of a column's rows, and the number of independent rows that it was measured on."""

    value: float
    n_rows: float


def summarise_columns(features: pd.DataFrame, groups: Array | None = None) -> str:
    """Describe a training table, for `drifted_columns` to compare new rows with.

    Parameters
    ----------
    features : DataFrame
        Columns of floats and of text.
    groups : array of shape (rows,), optional
        Rows of one group count as one piece of evidence.

    Returns
    -------
    str
        The summaries as JSON, which a model file stores and loads faster than many small objects.
    """
    features, groups = sampled(features, groups)
    return json.dumps({name: _summary(column, groups) for name, column in features.items()})


def drifted_columns(
    summaries: str, features: pd.DataFrame, groups: Array | None = None, dates: Collection[str] = ()
) -> dict[str, str]:
    """Name the columns that have changed in scale, in gaps or in unknown values.

    Parameters
    ----------
    summaries : str
        What `summarise_columns` gave for the training table.
    features : DataFrame
        The new rows, read as the training table was.
    groups : array of shape (rows,), optional
        The new rows' groups.
    dates : collection of str
        The columns that hold dates. New rows are expected to be later, so only their gaps count.

    Returns
    -------
    dict
        For each column that has drifted, what has changed, in words.
    """
    features, groups = sampled(features, groups)
    stored = json.loads(summaries)
    level = _FALSE_ALARMS / (len(stored) * (_LEVELS + 2))  # Bonferroni's correction
    drifted = {}
    for name, summary in stored.items():
        values, gaps, count = _present(features[name], groups)
        changes = [_change_in_gaps(summary, gaps, level)]
        if count and name not in dates:
            changes.append(_change_in_scale(summary, values, count, level))
            changes.append(_change_in_values(summary, values, count, level))
        if any(changes):
            drifted[name] = "; ".join(filter(None, changes))
    return drifted


def sampled(features: pd.DataFrame, groups: Array | None) -> tuple[pd.DataFrame, Array | None]:
    """As many rows as a summary or a check needs, with their groups."""
    if len(features) <= _LARGEST_SAMPLE:
        return features, groups
    sample = np.sort(np.random.default_rng(0).choice(len(features), _LARGEST_SAMPLE, replace=False))
    return features.iloc[sample], None if groups is None else groups[sample]


def _present(column: pd.Series, groups: Array | None) -> tuple[Array, Share, int]:
    """A column's values, its share of gaps, and the number of groups that have a value."""
    is_present = column.notna().to_numpy()
    if column.dtype.kind in "buif":
        # In single precision, a file's type of float makes no difference.
        limit = np.finfo(np.float32).max
        values = column.to_numpy(float)[is_present].clip(-limit, limit).astype(np.float32)
    else:
        values = column.to_numpy(object)[is_present]
    if groups is None:
        return values, Share(1 - is_present.mean(), len(column)), len(values)
    return values, Share(1 - is_present.mean(), _count(groups)), _count(groups[is_present])


def _count(groups: Array) -> int:
    return int(np.count_nonzero(np.bincount(groups)))


def _summary(column: pd.Series, groups: Array | None) -> dict[str, Any]:
    values, gaps, count = _present(column, groups)
    summary: dict[str, Any] = {"gaps": gaps, "count": count}
    if count <= _FEW_ROWS:
        return summary
    is_number = values.dtype.kind == "f"
    if is_number:
        ordered = np.sort(values)
        parts = np.array_split(ordered, min(_LEVELS, count // (_FEW_ROWS + 1)))
        levels = np.unique(np.array([part.mean(dtype=float) for part in parts], np.float32))
        summary["levels"] = levels.tolist()
        summary["shares_below"] = _shares_below(ordered, levels).round(5).tolist()
    if not is_number or (values == values.round()).all():  # whole numbers may be codes
        holders = np.arange(count) if groups is None else groups[column.notna().to_numpy()]
        summary |= _common_values(values, holders)
    return summary


def _common_values(values: Array, groups: Array) -> dict[str, Any]:
    """The values that many groups hold, and the share of new rows that will have another."""
    codes, distinct = pd.factorize(values)
    holders = np.bincount(pd.unique(groups.astype(int) * len(distinct) + codes) % len(distinct))
    few = np.sort(holders)[::-1][_MOST_VALUES:].max(initial=_FEW_ROWS)
    # Good and Turing's estimate: a row's value would be unknown if too few other rows held it.
    unknown = (holders[codes] - 1 <= few).mean()
    return {"common": sorted(distinct[holders > few].tolist()), "unknown": unknown}


def _change_in_gaps(summary: dict[str, Any], now: Share, level: float) -> str:
    before = Share(*summary["gaps"])
    if not _differ(before, now, level):
        return ""
    return f"{now.value:.0%} of its cells are empty, against {before.value:.0%} in training"


def _change_in_scale(summary: dict[str, Any], values: Array, count: int, level: float) -> str:
    if "levels" not in summary:
        return ""
    shares = _shares_below(np.sort(values), np.float32(summary["levels"]))
    changes = [
        (abs(now - before), bound, before, now)
        for bound, before, now in zip(
            summary["levels"], summary["shares_below"], shares, strict=True
        )
        if _differ(Share(before, summary["count"]), Share(now, count), level)
    ]
    if not changes:
        return ""
    _, bound, before, now = max(changes)
    return (
        f"{1 - now:.0%} of its values are above {bound:.4g}, against {1 - before:.0%} in training"
    )


def _change_in_values(summary: dict[str, Any], values: Array, count: int, level: float) -> str:
    if "common" not in summary:
        return ""
    before = Share(summary["unknown"], summary["count"])
    now = Share(1 - pd.Series(values).isin(summary["common"]).mean(), count)
    if now.value < before.value or not _differ(before, now, level):
        return ""
    return f"{now.value:.0%} of its values are unknown or rare, where {before.value:.0%} is usual"


def _shares_below(ordered: Array, levels: Any) -> Array:
    return ordered.searchsorted(levels, side="right") / len(ordered)


def _differ(before: Share, now: Share, level: float) -> bool:
    effect = 2 * abs(math.asin(math.sqrt(now.value)) - math.asin(math.sqrt(before.value)))
    if effect < _LEAST_EFFECT or abs(now.value - before.value) < _LEAST_CHANGE:
        return False
    return shares_p_value(before, now) < level


def shares_p_value(first: Share, second: Share) -> float:
    """The p-value of the likelihood-ratio test (G-test) that two shares are the same."""
    observed = np.array([[value * count, (1 - value) * count] for value, count in (first, second)])
    expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / observed.sum()
    filled = observed > 0
    half_statistic = observed[filled] @ np.log(observed[filled] / expected[filled])
    return math.erfc(math.sqrt(max(half_statistic, 0)))
