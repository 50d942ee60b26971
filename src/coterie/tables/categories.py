"""A column of categories as numbers: a code for each value, how common it is, and its classes.

How the classes differ by value is learned from the classes themselves. A training row therefore
gets what other rows say about its value, never what it says itself (cross-fitting).

scikit-learn's `TargetEncoder` does the same for random folds. It takes neither weights nor folds
that run forward in time, and keeps every value that it sees, so the sums are made here.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from coterie.core import Array
from coterie.core.splits import Fold

MIN_ROWS_PER_VALUE = 2  # a model never holds a name or code that only one row has
FEW_VALUES = 12  # up to here, one-hot columns say all that there is to say

_TREND_BINS = 20
_SIGNIFICANT = 2.0  # standard errors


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

    def fit(self, values: Any, targets: Targets, min_rows: int = MIN_ROWS_PER_VALUE) -> Self:
        self.fit_transform(values, targets, min_rows)
        return self

    def fit_transform(
        self, values: Any, targets: Targets, min_rows: int = MIN_ROWS_PER_VALUE
    ) -> tuple[Array, Array]:
        """The training rows' codes, and their cross-fitted statistics."""
        positions, distinct = pd.factorize(values, use_na_sentinel=False)
        counts = np.bincount(positions)
        kept = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= min_rows)]
        code_at = np.zeros(len(distinct), np.int32)
        code_at[kept] = 1 + np.arange(len(kept))
        missing = np.asarray(pd.isna(distinct))
        named = kept[~missing[kept]]
        self.codes_ = dict(zip(distinct[named].tolist(), code_at[named].tolist(), strict=True))
        self.missing_code_ = int(code_at[missing].sum())
        codes = code_at[positions]
        if len(distinct) <= FEW_VALUES:
            self.statistics_ = np.zeros((len(kept) + 1, 0), np.float32)
            return codes, self.statistics_[codes]
        prior = np.average(targets.indicators, axis=0, weights=targets.weights)
        rates = _Rates(positions, targets.indicators - prior, targets, min_rows)
        self.statistics_ = np.zeros((len(kept) + 1, 1 + len(prior)), np.float32)
        self.statistics_[1:] = rates.learned_from(np.arange(len(codes)))[kept]
        return codes, rates.cross_fitted()

    def transform(self, values: Any) -> tuple[Array, Array]:
        """The codes and the statistics of new rows."""
        positions, distinct = pd.factorize(values)
        known = [self.codes_.get(value, 0) for value in distinct.tolist()]
        codes = np.array([*known, self.missing_code_], np.int32)[positions]
        return codes, self.statistics_[codes]


def acts_as_code(values: Any, targets: Targets, min_rows: int) -> bool:
    """Whether a value tells the class of other rows that have it.

    A number must tell more than the numbers around it do: a postcode does, and an age doesn't.
    """
    positions, distinct = pd.factorize(values, use_na_sentinel=False)
    if len(distinct) > 0.97 * len(positions):
        return False
    bins = np.zeros(len(distinct), int)
    if distinct.dtype.kind == "f":
        order, counts = np.argsort(distinct), np.bincount(positions)
        n_bins = min(_TREND_BINS, len(distinct) // 4)
        bins[order] = (np.cumsum(counts[order]) - counts[order]) * n_bins // len(positions)
        bins[np.isnan(distinct)] = _TREND_BINS
    trend = pd.DataFrame(targets.indicators).groupby(bins[positions]).transform("mean")
    residuals = targets.indicators - trend.to_numpy()
    predicted = _Rates(positions, residuals, targets, min_rows).cross_fitted()[:, 1:]
    agreement = targets.weights * (predicted * residuals).sum(axis=1)
    # Two rows with one value each predict the other, which doubles the variance of the sum.
    return bool(agreement.sum() > _SIGNIFICANT * np.sqrt(2 * (agreement**2).sum()))


class _Rates:
    """The mean residual of each value, shrunk toward 0 where the value has few rows."""

    def __init__(self, positions: Array, residuals: Array, targets: Targets, min_rows: int) -> None:
        self.positions = positions
        self.n_values = positions.max() + 1
        self.weights = targets.weights
        self.weighted = (residuals * targets.weights[:, None]).T.copy()
        self.folds = targets.folds
        self.min_rows = min_rows
        self.smoothing = self._smoothing(variance=(self.weighted * residuals.T).mean(axis=1).sum())

    def learned_from(self, rows: Array) -> Array:
        """For each value: log(1 + its rows, scaled to the whole table), and its mean residuals."""
        counts, weights, sums = self._totals(rows)
        scaled = counts * len(self.positions) / max(len(rows), 1)
        statistics = np.column_stack([np.log1p(scaled), (sums / (weights + self.smoothing)).T])
        statistics[counts < self.min_rows] = 0
        return statistics.astype(np.float32)

    def cross_fitted(self) -> Array:
        statistics = np.zeros((len(self.positions), 1 + len(self.weighted)), np.float32)
        for learned, encoded in self.folds:
            statistics[encoded] = self.learned_from(learned)[self.positions[encoded]]
        return statistics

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
