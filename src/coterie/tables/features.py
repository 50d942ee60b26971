"""The features that every member of a table's pool starts from.

`FeatureEncoder` takes the columns that a `TableSchema` has read, and gives each kind of column
its features. It is the first step of each member, and is fitted once in a fold for all of them.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import chain, combinations
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

from coterie.core import Array
from coterie.core.splits import Fold, folds
from coterie.tables.categories import (
    CategoryTable,
    Targets,
    acts_as_code,
    evidence_of,
    pair_keys,
    telling_pairs,
)
from coterie.tables.cells import each, leading_number
from coterie.tables.columns import TEXT_KINDS
from coterie.tables.text import TextScorer

DAY = 86_400  # seconds

_INNER_FOLDS = 5
_PERIOD_STARTS = (0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9)  # as shares of the rows
_MAX_RATE_CLASSES = 10
_MAX_TEXT_CLASSES = 100
_MAX_PAIRED_DATES = 5
_MAX_PAIRED_VALUES = 60  # of a whole number, such as a day or an hour
_TEXT_EVIDENCE = 1.5  # standard errors; the words of a text that tells less are not stored


def _days_since_march(seconds: Array) -> Array:
    """Whole days since the last 1 March, which puts a leap day at the end (for 1901 to 2099)."""
    in_four_years = (seconds // DAY + 671) % 1461  # 671 days lie between 1968-03-01 and 1970
    return in_four_years - 365 * np.minimum(in_four_years // 365, 3)


def _months_since_march(seconds: Array) -> Array:
    return (5 * _days_since_march(seconds) + 2) // 153  # five months in a row have 153 days


def _day_of_month(seconds: Array) -> Array:
    return _days_since_march(seconds) - (153 * _months_since_march(seconds) + 2) // 5


# What can be taken from a column. Dates come as seconds since 1970, and all their parts count
# from 0. A missing cell gives NaN. The calendar is plain arithmetic, so that it can be compiled.
PARTS: dict[str, Callable[[Any], Any]] = {
    "value": lambda column: column,
    "leading number": lambda texts: each(texts, leading_number, float),
    "length": lambda texts: texts.astype("str").str.len().to_numpy(float, na_value=np.nan),
    "days": lambda seconds: seconds / DAY,
    "day": lambda seconds: seconds // DAY,
    "time of day": lambda seconds: seconds % DAY / 3600,
    "hour": lambda seconds: seconds % DAY // 3600,
    "weekday": lambda seconds: (seconds // DAY + 3) % 7,
    "day of month": _day_of_month,
    "day of year": lambda seconds: (_days_since_march(seconds) + 60) % 366,
    "month": lambda seconds: (_months_since_march(seconds) + 2) % 12,
}


class FeatureEncoder(TransformerMixin, BaseEstimator):
    """Turns a table's numbers, codes, categories, dates and text into features.

    The output is a DataFrame. Its float32 columns are numbers, with NaN for a gap, and its int32
    columns are the codes of categories. `fit_transform` cross-fits whatever is learned from the
    classes, so it differs from `fit` followed by `transform`.

    Parameters
    ----------
    kinds : dict
        The kind of each column, by name, as in `TableSchema.kinds`.
    random_state : int
        Seeds the folds of the cross-fitting.

    Attributes
    ----------
    numbers_ : list of (column, part)
        The numbers that are taken from single columns, with the keys of `PARTS`.
    spans_ : list of (column, column)
        The pairs of dates whose distance in days is a feature.
    categories_ : list of (column, part, CategoryTable)
        What is looked up value by value. Each gives a code, and then its statistics.
    pairs_ : list of (int, int, CategoryTable)
        Pairs of `categories_`, by position, that are looked up together. Each gives statistics.
    texts_ : list of (column, TextScorer)
        The columns of free text whose words tell something. Each gives a score for each class.
    """

    def __init__(self, kinds: dict[str, str], random_state: int = 0) -> None:
        self.kinds = kinds
        self.random_state = random_state

    def fit(
        self,
        X: pd.DataFrame,
        y: Array,
        sample_weight: Array | None = None,
        groups: Array | None = None,
        times: Array | None = None,
    ) -> Self:
        """Learn the encodings. See `fit_transform` for the parameters."""
        self.fit_transform(X, y, sample_weight, groups, times)
        return self

    def fit_transform(
        self,
        X: pd.DataFrame,
        y: Array,
        sample_weight: Array | None = None,
        groups: Array | None = None,
        times: Array | None = None,
    ) -> pd.DataFrame:
        """Learn the encodings, and give each training row features that never saw its class.

        Parameters
        ----------
        X : DataFrame
            The columns, as `TableSchema.transform` gives them.
        y : array of shape (rows,)
            The classes.
        sample_weight : array of shape (rows,), optional
            How much each row counts.
        groups : array of shape (rows,), optional
            A row is never encoded from the classes of its own group.
        times : array of shape (rows,), optional
            A row is encoded from the classes of earlier rows only.
        """
        rng, y = np.random.default_rng(self.random_state), np.asarray(y)
        weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)
        weights = weights / weights.mean()
        inner = inner_folds(y, _INNER_FOLDS, rng, groups, times)
        targets = Targets(_indicators(y, _MAX_RATE_CLASSES), weights, inner)
        dates = [name for name, kind in self.kinds.items() if kind == "date"]
        self.spans_ = list(combinations(dates[:_MAX_PAIRED_DATES], 2))
        self.numbers_: list[tuple[str, str]] = []
        categories, small_numbers = [], []
        for name, kind in self.kinds.items():
            parts = _parts_of(kind, self._part(X, name), any_period=times is None)
            self.numbers_ += [(name, part) for part in parts.numbers]
            categories += [(name, part) for part in parts.categories]
            for part in parts.possible_codes:
                if acts_as_code(values := self._part(X, name, part), targets):
                    categories.append((name, part))
                elif kind == "code" and len(pd.unique(values)) <= _MAX_PAIRED_VALUES:
                    small_numbers.append((name, part))
        looked_up, paired = self._fit_tables(X, categories, small_numbers, targets)
        return self._features(X, looked_up, paired, self._fit_texts(X, y, targets, rng))

    def _fit_tables(
        self,
        X: pd.DataFrame,
        categories: list[tuple[str, str]],
        small_numbers: list[tuple[str, str]],
        targets: Targets,
    ) -> tuple[list[tuple[Array, Array]], list[Array]]:
        """Fit `categories_` and `pairs_`. A small number is a category only as part of a pair."""
        tables = [(name, part, CategoryTable()) for name, part in [*categories, *small_numbers]]
        looked_up = [
            table.fit_transform(self._part(X, name, part), targets) for name, part, table in tables
        ]
        pairs = telling_pairs([codes for codes, _ in looked_up], len(categories), targets)
        kept = sorted({*range(len(categories)), *chain(*pairs)})
        self.categories_ = [tables[at] for at in kept]
        self.pairs_ = [(kept.index(a), kept.index(b), CategoryTable()) for a, b in pairs]
        looked_up = [looked_up[at] for at in kept]
        paired = [
            table.fit_transform(pair_keys(looked_up[a][0], looked_up[b][0]), targets)[1]
            for a, b, table in self.pairs_
        ]
        return looked_up, paired

    def _fit_texts(
        self, X: pd.DataFrame, y: Array, targets: Targets, rng: np.random.Generator
    ) -> list[Array]:
        """Fit `texts_`, and return their cross-fitted scores."""
        self.texts_: list[tuple[str, TextScorer]] = []
        scores = []
        if names := [name for name, kind in self.kinds.items() if kind == "text"]:
            targets = replace(targets, indicators=_indicators(y, _MAX_TEXT_CLASSES))
        for name in names:
            scorer = TextScorer()
            by_class = scorer.fit_transform(X[name], targets, rng)
            if evidence_of(by_class - by_class.mean(axis=0), targets.centred) > _TEXT_EVIDENCE:
                self.texts_.append((name, scorer))
                scores.append(by_class)
        return scores

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        """The features of new rows."""
        looked_up = [
            table.transform(self._part(X, name, part)) for name, part, table in self.categories_
        ]
        paired = [
            table.transform(pair_keys(looked_up[first][0], looked_up[second][0]))[1]
            for first, second, table in self.pairs_
        ]
        scores = [scorer.transform(X[name].tolist()) for name, scorer in self.texts_]
        return self._features(X, looked_up, paired, scores)

    def _part(self, X: pd.DataFrame, name: str, part: str = "value") -> Any:
        is_text = self.kinds[name] in TEXT_KINDS
        return PARTS[part](X[name] if is_text else X[name].to_numpy(float))

    def _features(
        self,
        X: pd.DataFrame,
        looked_up: list[tuple[Array, Array]],
        paired: list[Array],
        scores: list[Array],
    ) -> pd.DataFrame:
        features = {}
        for name, part in self.numbers_:
            features[f"{part} of {name}"] = self._part(X, name, part).astype(np.float32)
        for first, second in self.spans_:
            days = (self._part(X, second) - self._part(X, first)) / DAY
            features[f"span from {first} to {second}"] = days.astype(np.float32)
        for (name, part, _), (codes, statistics) in zip(self.categories_, looked_up, strict=True):
            features[f"code of {part} of {name}"] = codes
            for at, column in enumerate(statistics.T):
                features[f"statistic {at} of {part} of {name}"] = column
        for (left, right, _), statistics in zip(self.pairs_, paired, strict=True):
            for at, column in enumerate(statistics.T):
                features[f"statistic {at} of pair {left}, {right}"] = column
        for (name, _), by_class in zip(self.texts_, scores, strict=True):
            for at, column in enumerate(by_class.T):
                features[f"score {at} of {name}"] = column
        return pd.DataFrame(features, copy=False)


class _Parts(NamedTuple):
    """Keys of `PARTS`, by what becomes of them."""

    numbers: list[str]
    categories: list[str]
    possible_codes: list[str]  # categories, if the training rows show that they tell something


def _parts_of(kind: str, column: Any, any_period: bool) -> _Parts:
    """Without `any_period`, the model is for later rows than it is trained on."""
    match kind:
        case "category":
            return _Parts([], ["value"], [])
        case "code":
            return _Parts(["value"], [], ["value"])
        case "mixed":
            return _Parts(["leading number"], ["value"], ["leading number"])
        case "text":
            return _Parts(["length"], [], ["value"])
        case "date":
            return _date_parts(column[~np.isnan(column)], any_period)
    return _Parts(["value"], [], [])


def _date_parts(seconds: Array, any_period: bool) -> _Parts:
    parts = _Parts(["days"], [], ["day"])
    span = np.ptp(seconds) / DAY if len(seconds) else 0
    if len(np.unique(seconds[:10_000] % DAY)) > 1:
        parts.numbers.append("time of day")
        parts.categories.append("hour")
        parts.possible_codes.append("value")
    # A cycle that the rows pass through only once can't be told from a trend, and would carry
    # the past's trend into the future.
    cycles = 0 if any_period else 2
    if span > max(7 * cycles, 1):
        parts.numbers.append("weekday")
        parts.categories.append("weekday")
    if span > 31 * max(cycles, 1):
        parts.numbers.append("day of month")
    if span > max(365 * cycles, 62):
        parts.numbers.append("day of year")
        parts.categories.append("month")
    return parts


def _indicators(y: Array, most: int) -> Array:
    """A column of 0 and 1 for each of the commonest classes; of two classes, for the second."""
    _, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    chosen = [1] if len(counts) == 2 else np.sort(np.argsort(-counts, kind="stable")[:most])
    return (codes[:, None] == chosen).astype(np.float32)


def inner_folds(
    y: Array, count: int, rng: np.random.Generator, groups: Array | None, times: Array | None
) -> list[Fold]:
    """Folds within a member's training rows. There are none if the rows can't be parted."""
    if times is None:
        try:
            return folds(y, count, rng, groups)
        except ValueError:  # one group holds nearly all the rows
            return []
    starts = np.unique(np.quantile(times, _PERIOD_STARTS, method="higher"))
    periods = np.searchsorted(starts, times, side="right")
    forward = []
    for period in range(1, len(starts) + 1):
        earlier, current = periods < period, periods == period
        if groups is not None:
            earlier &= ~np.isin(groups, groups[current])
        forward.append((np.flatnonzero(earlier), np.flatnonzero(current)))
    return forward
