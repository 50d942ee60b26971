"""The splits of the rows given to `fit`."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import check_cv

from coterie.core import Array
from coterie.core.rows import as_table
from coterie.core.splits import MOST_COPIES, Fold, folds, joined_groups, repeat_groups

_FOLDS = 5
_MOST_SPLITS = 20  # beyond this, one split tests too few rows to choose an ensemble on


@dataclass
class Splits:
    """`cv` is a number of folds, a splitter or its splits. No row is tested by a copy of itself."""

    cv: Any
    X: Any
    y: Array
    weights: Array | None
    given_groups: Array | None
    rng: np.random.Generator

    @cached_property
    def used(self) -> Array:
        """A row of weight zero is as good as absent."""
        return np.arange(len(self.y)) if self.weights is None else np.flatnonzero(self.weights)

    @cached_property
    def groups(self) -> Array | None:
        """Rows that no split may part: the user's groups, and copies of a row."""
        return joined_groups(self.given_groups, self._copies)

    def testing_once(self, only_last: bool = False) -> list[Fold]:
        """The splits, or the last, with each row tested by the first split that would test it."""
        untested, usable = np.ones(len(self.y), bool), []
        for train, test in self._splits[-1:] if only_last else self._splits:
            if len(test := test[untested[test]]):
                usable.append((train, test))
                untested[test] = False
        return usable

    def within(self, rows: Array) -> int | list[Fold]:
        """A `cv` that splits some of the rows again, in the same manner."""
        if self._is_count:
            return _FOLDS if self.cv is None else self.cv
        inner = [
            (np.flatnonzero(np.isin(rows, train)), np.flatnonzero(np.isin(rows, test)))
            for train, test in self._splits[-_MOST_SPLITS - 1 :]
        ]
        inner = [(train, test) for train, test in inner if len(train) and len(test)]
        if 0 < len(inner) <= _MOST_SPLITS:
            return inner
        train, test = self._splits[-1]
        if train.max() < test.min() and self.groups is None:  # the rows are in order of time
            earlier, later = np.split(np.arange(len(rows)), [2 * len(rows) // 3])
            return [(earlier, later)]
        return _FOLDS

    @property
    def _is_count(self) -> bool:
        return isinstance(self.cv, Integral | str | None)

    @cached_property
    def _splits(self) -> list[Fold]:
        if self._is_count:
            groups = None if self.groups is None else self.groups[self.used]
            count = _FOLDS if self.cv is None else self.cv
            pairs = folds(self.y[self.used], count, self.rng, groups)
            return [(self.used[train], self.used[test]) for train, test in pairs]
        every, pairs = np.arange(len(self.y)), []
        for split in check_cv(self.cv).split(self.X, self.y, self.given_groups):
            train, test = (np.intersect1d(every[part], self.used) for part in split)
            if len(train) and len(test):
                pairs.append((self._without_copies(train, test), test))
        if not pairs:
            raise ValueError("cv has no split with rows on both sides")
        return pairs

    @cached_property
    def _copies(self) -> Array | None:
        table = as_table(self.X)
        copies = repeat_groups(self.X if table is None else table)
        if copies is None or (patterns := copies.max() + 1) == len(copies):
            return None
        # Many equal rows of different classes are separate cases that the columns can't tell apart.
        mixed = pd.Series(self.y).groupby(copies).nunique().mean() > 1.1
        return None if mixed and len(copies) > MOST_COPIES * patterns else copies

    def _without_copies(self, train: Array, test: Array) -> Array:
        if self._copies is None:
            return train
        fresh = train[~np.isin(self._copies[train], self._copies[test])]
        # Where nearly every row recurs, new rows will be repeats too.
        return fresh if len(fresh) >= len(train) / 10 else train
