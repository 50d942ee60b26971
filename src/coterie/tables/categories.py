"""A column of categories as numbers: a code for each value, how common it is, and its classes.

How the classes differ by value is learned from the classes themselves. A training row therefore
gets what other rows say about its value, never what it says itself (cross-fitting).

scikit-learn's `TargetEncoder` does the same for random folds. It takes neither weights nor folds
that run forward in time, and keeps every value that it sees, so the sums are made here.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from coterie.core import Array
from coterie.core.splits import Fold

MIN_ROWS_PER_VALUE = 5  # a rarer value is stored only if such values are shown to predict
FEW_VALUES = 12  # up to here, one-hot columns say all that there is to say

_TREND_RANGES = 16
_PAIRED_COLUMNS = 7  # of categories, and as many of whole numbers
_MAX_PAIRS = 4
_PAIR_SMOOTHING = 1.0
SIGNIFICANT = 2.5  # standard errors


@dataclass
class Targets:
    """What encodings learn from.

    Attributes
    ----------
    indicators : array of shape (rows, classes)
        1 where a row has the class. Of two classes only the second has a column.
    weights : array of shape (rows,)
        The rows' weights, with a mean of 1.
    folds : list of pairs of index arrays
        The rows to learn from, and the rows that are encoded with what was learned.
    """

    indicators: Array
    weights: Array
    folds: list[Fold]

    @cached_property
    def centred(self) -> Array:
        """The indicators, less the rate of each class."""
        return self.indicators - np.average(self.indicators, axis=0, weights=self.weights)


class CategoryTable:
    """Looks up a value's code and its statistics.

    Attributes
    ----------
    codes_ : dict
        The code of each known value. Codes count from 1, the commonest value first. A rare or
        unknown value has the code 0.
    missing_code_ : int
        The code of a missing cell, which is a value like any other.
    statistics_ : array of shape (codes, columns)
        For each code, log(1 + its rows), and then how far each class's rate lies from its rate
        in the whole table. There are no columns if the values are few.
    """

    def fit_transform(self, values: Any, targets: Targets) -> tuple[Array, Array]:
        """The training rows' codes, and their cross-fitted statistics."""
        positions, distinct = pd.factorize(values, use_na_sentinel=False)
        counts = np.bincount(positions)
        rates = _Rates(positions, targets.centred, targets) if len(counts) > FEW_VALUES else None
        is_rare = counts[positions] < MIN_ROWS_PER_VALUE
        rare_rows_predict = rates and is_rare.any() and rates.evidence(is_rare) > SIGNIFICANT
        min_rows = 1 if rare_rows_predict else MIN_ROWS_PER_VALUE
        kept = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= min_rows)]
        code_at = np.zeros(len(distinct), np.int32)
        code_at[kept] = 1 + np.arange(len(kept))
        missing = np.asarray(pd.isna(distinct))
        named = kept[~missing[kept]]
        self.codes_ = dict(zip(distinct[named].tolist(), code_at[named].tolist(), strict=True))
        self.missing_code_ = int(code_at[missing].sum())
        codes = code_at[positions]
        if rates is None:
            self.statistics_ = np.zeros((len(kept) + 1, 0), np.float32)
            return codes, self.statistics_[codes]
        known = rates.learned_from(np.arange(len(codes)), min_rows)[kept]
        self.statistics_ = np.pad(known, ((1, 0), (0, 0)))
        return codes, rates.cross_fitted(min_rows)

    def transform(self, values: Any) -> tuple[Array, Array]:
        """The codes and the statistics of new rows."""
        positions, distinct = pd.factorize(values)
        known = [self.codes_.get(value, 0) for value in distinct.tolist()]
        codes = np.array([*known, self.missing_code_], np.int32)[positions]
        return codes, self.statistics_[codes]


def acts_as_code(values: Any, targets: Targets) -> bool:
    """Whether a value tells the class of other rows that have it.

    A number must tell more than the numbers around it do: a postcode does, and an age doesn't.
    """
    positions, distinct = pd.factorize(values, use_na_sentinel=False)
    if len(distinct) > 0.97 * len(positions):
        return False
    residuals = targets.centred
    if distinct.dtype.kind == "f":
        residuals = _less_trend(residuals, positions, distinct)
    return _Rates(positions, residuals, targets).evidence() > SIGNIFICANT


def _less_trend(residuals: Array, positions: Array, numbers: Array) -> Array:
    """What is left after a straight line is fitted in each of a few ranges of the numbers."""
    order, counts = np.argsort(numbers), np.bincount(positions)
    ranks = np.empty(len(numbers))
    ranks[order] = (np.cumsum(counts[order]) - counts[order] / 2) / len(positions)
    n_ranges = min(_TREND_RANGES, len(numbers) // 5)
    ranges = np.where(np.isnan(numbers), n_ranges + 1, ranks * n_ranges).astype(int)[positions]
    residuals = _less_means(residuals, ranges)
    offsets = _less_means(ranks[positions, None], ranges)
    slopes = _sums(residuals * offsets, ranges) / (_sums(offsets**2, ranges) + 1e-12)
    return residuals - slopes[ranges] * offsets


def telling_pairs(codes: list[Array], n_categories: int, targets: Targets) -> list[tuple[int, int]]:
    """The pairs of columns whose values tell more together than apart, such as day and month.

    The first `n_categories` columns are categories. The others are whole numbers, which are paired
    with categories but not with each other.
    """
    largest = sorted(range(n_categories), key=lambda at: -codes[at].max())[:_PAIRED_COLUMNS]
    numbers = range(n_categories, len(codes))[:_PAIRED_COLUMNS]
    evidence = {}
    for first, second in [*combinations(largest, 2), *product(largest, numbers)]:
        positions, distinct = pd.factorize(pair_keys(codes[first], codes[second]))
        most_values = max(codes[first].max(), codes[second].max())
        if max(FEW_VALUES, 1.2 * most_values) < len(distinct) < 0.97 * len(positions):
            residuals = targets.centred
            for column in (first, second, first):
                residuals = _less_means(residuals, codes[column], _PAIR_SMOOTHING)
            evidence[first, second] = _Rates(positions, residuals, targets).evidence()
    strongest = sorted(evidence, key=evidence.__getitem__, reverse=True)[:_MAX_PAIRS]
    return [pair for pair in strongest if evidence[pair] > SIGNIFICANT]


def evidence_of(predicted: Array, residuals: Array) -> float:
    """How well cross-fitted predictions agree with residuals, in standard errors above chance."""
    agreement = (predicted * residuals).sum(axis=1)
    # Two rows that are alike each predict the other, which doubles the variance of the sum.
    return float(agreement.sum() / np.sqrt(2 * (agreement**2).sum() + 1e-12))


def pair_keys(first: Array, second: Array) -> Array:
    """One exact float for each pair of codes."""
    return first.astype(float) * 2**26 + second


def _less_means(residuals: Array, codes: Array, smoothing: float = 1e-9) -> Array:
    """What the mean of each code's rows leaves unexplained."""
    return residuals - (_sums(residuals, codes) / (np.bincount(codes)[:, None] + smoothing))[codes]


def _sums(columns: Array, codes: Array) -> Array:
    return np.column_stack([np.bincount(codes, column) for column in columns.T])


class _Rates:
    """The mean residual of each value, shrunk toward 0 where the value has few rows."""

    def __init__(self, positions: Array, residuals: Array, targets: Targets) -> None:
        self.positions = positions
        self.n_values = positions.max() + 1
        self.weights = targets.weights
        self.weighted = (residuals * targets.weights[:, None]).T.copy()
        self.folds = targets.folds
        self.smoothing = self._smoothing(variance=(self.weighted * residuals.T).mean(axis=1).sum())

    def learned_from(self, rows: Array, min_rows: int) -> Array:
        """For each value: log(1 + its rows, scaled to the whole table), and its mean residuals."""
        counts, weights, sums = self._totals(rows)
        scaled = counts * len(self.positions) / max(len(rows), 1)
        statistics = np.column_stack([np.log1p(scaled), (sums / (weights + self.smoothing)).T])
        statistics[counts < min_rows] = 0
        return statistics.astype(np.float32)

    def cross_fitted(self, min_rows: int) -> Array:
        """The same for each row's value, learned from the rows of the other folds."""
        statistics = np.zeros((len(self.positions), 1 + len(self.weighted)), np.float32)
        for learned, encoded in self.folds:
            statistics[encoded] = self.learned_from(learned, min_rows)[self.positions[encoded]]
        return statistics

    def evidence(self, rows: Any = slice(None)) -> float:
        """How well other rows predict the residuals of these."""
        return evidence_of(self.cross_fitted(1)[rows, 1:], self.weighted.T[rows])

    def _totals(self, rows: Array) -> tuple[Array, Array, Array]:
        """Each value's number of rows, their weight, and their weighted residuals by class."""
        positions = self.positions[rows]
        counts = np.bincount(positions, minlength=self.n_values)
        weights = np.bincount(positions, self.weights[rows], self.n_values)
        sums = [np.bincount(positions, column[rows], self.n_values) for column in self.weighted]
        return counts, weights, np.array(sums)

    def _smoothing(self, variance: float) -> float:
        """The rows that a value needs to be half believed: the variance within over between."""
        _, weights, sums = self._totals(np.arange(len(self.positions)))
        explained = (sums**2 / np.maximum(weights, 1e-12)).sum()
        between = (explained - (self.n_values - 1) * variance) / max(
            weights.sum() - (weights**2).sum() / weights.sum(), 1
        )
        return float(np.clip((variance - between) / max(between, 1e-12), 1, 50))
