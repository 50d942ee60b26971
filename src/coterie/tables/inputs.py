"""The matrix that one kind of member learns from, made of the features that all members share."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri
from sklearn.base import BaseEstimator, TransformerMixin

from coterie.core import Array

_QUANTILES = np.r_[0, 0.002, 0.01, np.linspace(0.03, 0.97, 21), 0.99, 0.998, 1]
_SAMPLE_ROWS = 50_000  # enough for quantiles
_MAX_FLAGS = 400  # one-hot columns of a dense matrix


class MemberInputs(TransformerMixin, BaseEstimator):
    """Scales the numbers from a `FeatureEncoder`, and one-hot codes its categories.

    The output is float32: the numbers, then the flags for gaps, then the one-hot columns.

    Parameters
    ----------
    ranks : float or None
        None leaves the numbers as they are, gaps included, as boosted trees take them. Otherwise
        a number is mapped to a mix of its standard score (at 0) and of the normal score of its
        rank (at 1), and a gap becomes 0 and raises a flag.
    max_values : int or None
        How many of a column's commonest values get a one-hot column. With None all of them do,
        and the output is a sparse matrix.

    Attributes
    ----------
    numbers_ : array of int
        The positions of the features that are numbers.
    knots_, levels_ : list of arrays
        For each number, the points of its map, as `np.interp` takes them. Empty without `ranks`.
    gaps_ : array of int
        The positions of the features whose gaps are flagged.
    codes_, widths_ : array of int
        The positions of the features that are codes. The codes from 1 to a feature's width each
        have a one-hot column.
    """

    def __init__(self, ranks: float | None = None, max_values: int | None = 12) -> None:
        self.ranks = ranks
        self.max_values = max_values

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        columns = [column.to_numpy() for _, column in X.items()]
        is_code = np.array([column.dtype.kind == "i" for column in columns])
        self.numbers_, self.codes_ = np.flatnonzero(~is_code), np.flatnonzero(is_code)
        self.widths_ = self._widths([columns[at] for at in self.codes_])
        scaled = self.numbers_[:0] if self.ranks is None else self.numbers_
        maps = [_scale(columns[at], self.ranks or 0) for at in scaled]
        self.knots_ = [knots for knots, _ in maps]
        self.levels_ = [levels for _, levels in maps]
        self.gaps_ = np.array([at for at in scaled if np.isnan(columns[at]).any()], int)
        return self

    def transform(self, X: pd.DataFrame) -> Any:
        columns = [column.to_numpy() for _, column in X.items()]
        n_dense = len(self.numbers_) + len(self.gaps_)
        n_flags = 0 if self.max_values is None else self.widths_.sum()
        matrix = np.zeros((len(X), n_dense + n_flags), np.float32)
        for place, at in enumerate(self.numbers_):
            numbers = columns[at]
            if self.ranks is not None:
                mapped = np.interp(numbers, self.knots_[place], self.levels_[place])
                numbers = np.where(np.isnan(numbers), 0, mapped)
            matrix[:, place] = numbers
        for place, at in enumerate(self.gaps_, start=len(self.numbers_)):
            matrix[:, place] = np.isnan(columns[at])
        blocks, start = [], n_dense
        for at, width in zip(self.codes_, self.widths_, strict=True):
            rows = np.flatnonzero((columns[at] > 0) & (columns[at] <= width)).astype(np.int32)
            places = columns[at][rows] - 1
            if self.max_values is None:
                ones = np.ones(len(rows), np.float32)
                blocks.append(sparse.csr_array((ones, (rows, places)), (len(X), width)))
            else:
                matrix[rows, start + places] = 1
                start += width
        return sparse.hstack([sparse.csr_array(matrix), *blocks], "csr") if blocks else matrix

    def _widths(self, codes: list[Array]) -> Array:
        """How many values of each column get a one-hot column; always at least one."""
        counts = [np.bincount(column, minlength=2)[1:] for column in codes]
        if self.max_values is not None and counts:
            # A value of a long list needs 1% of the rows. Its class rates speak for the others.
            counts = [
                sizes if len(sizes) <= self.max_values else sizes[sizes >= len(codes[0]) / 100]
                for sizes in counts
            ]
            counts = [sizes[: self.max_values] for sizes in counts]
            largest = np.sort(np.concatenate(counts))[::-1]
            if len(largest) > _MAX_FLAGS:
                counts = [sizes[sizes > largest[_MAX_FLAGS]] for sizes in counts]
        return np.array([max(len(sizes), 1) for sizes in counts], int)


def _scale(numbers: Array, ranks: float) -> tuple[Array, Array]:
    """The knots and levels of a map to mean 0 and variance 1, which is flat past its ends."""
    present = numbers[~np.isnan(numbers)]
    present = np.sort(present[:: len(present) // _SAMPLE_ROWS + 1]).astype(float)
    if not len(present) or present[0] == present[-1]:
        return np.zeros(1), np.zeros(1)
    knots = np.unique(present[np.round(_QUANTILES * (len(present) - 1)).astype(int)])
    middle_ranks = (present.searchsorted(knots) + present.searchsorted(knots, "right")) / 2
    standard = ((knots - present.mean()) / present.std()).clip(-6, 6)
    levels = (1 - ranks) * standard + ranks * ndtri(middle_ranks / len(present))
    mapped = np.interp(present, knots, levels)
    # A rare flag would otherwise be scaled up to outweigh everything else.
    return knots, (levels - mapped.mean()) / max(mapped.std(), np.ptp(levels) / 8)
