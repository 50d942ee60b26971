"""Every split of rows that the library or a study makes.

A `Splitter` knows what must be respected: groups, copies of a row, time, weights, and any folds
that the user gave. The functions below it do the dealing. All of them return row indices.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from coterie.core import Array
from coterie.core.checks import require_count

Fold = tuple[Array, Array]  # the indices to train on, and the indices to test on

N_FOLDS = 5
_MOST_FOLDS = 20  # with more, each tests too few rows to choose an ensemble on
_MOST_FOLDS_IN_TIME = 3
_CHOICE_SHARE = 1 / 3


@dataclass(frozen=True)
class Splitter:
    """Splits rows so that no model is tested on rows that it has, in effect, been trained on.

    Attributes
    ----------
    truth : array of shape (rows,)
        The classes. Random splits keep them in proportion.
    rng : numpy.random.Generator
    cv : int or list of folds
        How many folds to make, or the folds that the user gave.
    groups : array of shape (rows,), optional
        Numbers from 0. Rows of one group stay on one side of every split.
    times : array of shape (rows,), optional
        If given, a model is always tested on later rows than it was trained on.
    weights : array of shape (rows,), optional
        A row of weight zero is in no split.
    find_copies : function
        Gives a number per row that is equal for copies, or None; see `coterie.core.repeats`.
        It is called only once a split needs it.
    """

    truth: Array
    rng: np.random.Generator
    cv: int | list[Fold] = N_FOLDS
    groups: Array | None = None
    times: Array | None = None
    weights: Array | None = None
    find_copies: Callable[[], Array | None] = lambda: None

    @cached_property
    def used(self) -> Array:
        """The indices of the rows that have any weight."""
        return np.arange(len(self.truth)) if self.weights is None else np.flatnonzero(self.weights)

    @cached_property
    def copies(self) -> Array | None:
        return self.find_copies()

    @cached_property
    def inseparable(self) -> Array | None:
        """A number per row, equal for rows that share a group or are copies of each other."""
        return joined_groups(self.groups, self.copies)

    def parts(self, sizes: Sequence[float]) -> list[Array]:
        """Disjoint parts of about these sizes: stratified, or else periods of time."""
        groups, times = self._of_used(self.inseparable), self._of_used(self.times)
        if times is None:
            parts = stratified_parts(self.truth[self.used], sizes, self.rng, groups)
        else:
            parts = periods(times, sizes, self.rng, groups)
        return [self.used[part] for part in parts]

    @cached_property
    def folds(self) -> list[Fold]:
        """The folds of a cross-validation. Those of the user's lose any copies of test rows."""
        if isinstance(self.cv, list):
            return [(self._without_copies(train, test), test) for train, test in self._given_folds]
        groups, times = self._of_used(self.inseparable), self._of_used(self.times)
        made = folds(self.truth[self.used], self.cv, self.rng, groups, times)
        return [(self.used[train], self.used[test]) for train, test in made]

    def holdout(self) -> Fold:
        """Rows to search on, and a third to choose on; or the last of the user's folds."""
        if isinstance(self.cv, list):
            return self.folds[-1]
        n_held = max(1, round(len(self.used) * _CHOICE_SHARE))
        searched, held = self.parts([len(self.used) - n_held, n_held])
        if not len(searched) or not len(held):
            raise ValueError(
                "selection needs at least 2 rows or groups of similar size, "
                "to search on some and choose on others"
            )
        return searched, held

    def subset(self, indices: Array) -> Self:
        """The splitter that splits some of the rows again, in the same manner."""

        def taken(values: Array | None) -> Array | None:
            return None if values is None else values[indices]

        return replace(
            self,
            truth=self.truth[indices],
            cv=self._folds_within(indices) if isinstance(self.cv, list) else self.cv,
            groups=taken(self.groups),
            times=taken(self.times),
            weights=taken(self.weights),
            find_copies=lambda: taken(self.copies),
        )

    def _of_used(self, values: Array | None) -> Array | None:
        return None if values is None else values[self.used]

    @cached_property
    def _given_folds(self) -> list[Fold]:
        given: Any = self.cv
        if self.weights is not None:
            given = [[side[self.weights[side] > 0] for side in fold] for fold in given]
        if usable := [(train, test) for train, test in given if len(train) and len(test)]:
            return usable
        raise ValueError("cv has no split with rows on both sides")

    def _without_copies(self, train: Array, test: Array) -> Array:
        if self.copies is None:
            return train
        new = train[~np.isin(self.copies[train], self.copies[test])]
        # Where nearly every row recurs, the rows to be predicted will be repeats too.
        return new if len(new) >= len(train) / 10 else train

    def _folds_within(self, indices: Array) -> int | list[Fold]:
        """The user's folds among some rows. A single split leaves none among its test rows."""
        within = [
            (np.flatnonzero(np.isin(indices, train)), np.flatnonzero(np.isin(indices, test)))
            for train, test in self._given_folds[-_MOST_FOLDS - 1 :]
        ]
        within = [(train, test) for train, test in within if len(train) and len(test)]
        if 0 < len(within) <= _MOST_FOLDS:
            return within
        train, test = self._given_folds[-1]
        is_in_time_order = train.max() < test.min() and self.inseparable is None
        if is_in_time_order and len(indices) > 1:
            earlier, later = np.split(np.arange(len(indices)), [2 * len(indices) // 3])
            return [(earlier, later)]
        return N_FOLDS


def checked_cv(cv: Any, X: Any, y: Array, groups: Any) -> int | list[Fold]:
    """A user's `cv` as a `Splitter` takes it. It may be a number, a splitter, or its splits."""
    if cv is None:
        return N_FOLDS
    if isinstance(cv, Integral | str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        require_count("cv", cv, 2)
        return int(cv)
    if hasattr(cv, "split"):
        cv = cv.split(X, y) if groups is None else cv.split(X, y, groups=groups)
    every = np.arange(len(y))
    try:
        return [(np.unique(every[train]), np.unique(every[test])) for train, test in cv]
    except IndexError as error:
        raise ValueError(f"cv's splits don't fit the {len(y)} rows: {error}") from None


def checked_groups(groups: Any, n_rows: int) -> Array | None:
    """A user's groups as numbers from 0."""
    if groups is None:
        return None
    if np.shape(groups) != (n_rows,):
        raise ValueError(f"there are {n_rows} rows, but groups has shape {np.shape(groups)}")
    numbers = pd.factorize(np.asarray(groups))[0]
    if numbers.min() < 0:
        raise ValueError("groups has missing values")
    return numbers


def joined_groups(*groupings: Array | None) -> Array | None:
    """Group numbers under which rows that share any of the groupings stay together."""
    numbers = [pd.factorize(grouping)[0] for grouping in groupings if grouping is not None]
    if len(numbers) <= 1:
        return numbers[0] if numbers else None
    n_rows = len(numbers[0])
    # Each row is linked to the first row of each of its groups.
    firsts = np.concatenate([np.unique(each, return_index=True)[1][each] for each in numbers])
    links = np.ones(len(firsts), bool), (np.tile(np.arange(n_rows), len(numbers)), firsts)
    return connected_components(sparse.coo_array(links, (n_rows, n_rows)), directed=False)[1]


def folds(
    truth: Array,
    count: int,
    rng: np.random.Generator,
    groups: Array | None = None,
    times: Array | None = None,
) -> list[Fold]:
    """Stratified folds that test every row once, and keep the rows of a group together.

    With `times`, the later half of the rows is tested instead: period by period, each by a model
    that was trained on all the periods before it.
    """
    if times is None:
        parts = stratified_parts(truth, [len(truth) / count] * count, rng, groups)
        made = [(np.delete(np.arange(len(truth)), test), test) for test in parts]
    else:
        count = min(count, _MOST_FOLDS_IN_TIME)
        parts = periods(times, [len(truth) / 2, *[len(truth) / 2 / count] * count], rng, groups)
        made = [(np.concatenate(parts[:at]), parts[at]) for at in range(1, len(parts))]
    if usable := [(train, test) for train, test in made if len(train) and len(test)]:
        return usable
    raise ValueError("cross-validation needs at least two groups or times of similar size")


def stratified_parts(
    labels: Array, sizes: Sequence[float], rng: np.random.Generator, groups: Array | None = None
) -> list[Array]:
    """Disjoint parts of the given sizes, each with the classes in proportion.

    The first part gets a row of every class, however rare. Rows of one group stay together,
    which makes the sizes approximate.
    """
    groups = np.arange(len(labels)) if groups is None else groups
    _, first_rows, group_of_row, group_sizes = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    class_of_group = np.unique(labels, return_inverse=True)[1][first_rows]
    shuffled = rng.permutation(len(first_rows))
    shuffled = shuffled[np.argsort(class_of_group[shuffled], kind="stable")]

    # Each group gets a place from 0 to 1 within its class; sorting by it interleaves the classes.
    class_sizes = np.bincount(class_of_group, group_sizes)
    classes, lengths = class_of_group[shuffled], group_sizes[shuffled]
    rows_before = np.cumsum(lengths) - lengths - (np.cumsum(class_sizes) - class_sizes)[classes]
    places = np.where(rows_before == 0, 0, (rows_before + lengths / 2) / class_sizes[classes])
    dealt = shuffled[np.argsort(places, kind="stable")]

    part_of_group = np.empty(len(first_rows), int)
    starts = np.cumsum(group_sizes[dealt]) - group_sizes[dealt]
    part_of_group[dealt] = np.searchsorted(np.round(np.cumsum(sizes)), starts, side="right")
    return [np.flatnonzero(part_of_group[group_of_row] == part) for part in range(len(sizes))]


def periods(
    times: Array, sizes: Sequence[float], rng: np.random.Generator, groups: Array | None = None
) -> list[Array]:
    """The latest rows as consecutive periods of the given sizes, each in order of time.

    Rows of one moment stay together. A group that spans several periods keeps its rows in one of
    them, drawn at random, and loses the others.
    """
    _, moment_of_row, moment_sizes = np.unique(times, return_inverse=True, return_counts=True)
    middles = np.cumsum(moment_sizes) - moment_sizes / 2
    starts = len(times) - sum(sizes) + np.cumsum([0, *sizes[:-1]])
    period_of_row = np.searchsorted(starts, middles)[moment_of_row] - 1
    if groups is not None:
        shuffled = rng.permutation(len(times))
        home = pd.Series(period_of_row[shuffled]).groupby(groups[shuffled]).first()
        period_of_row[period_of_row != home[groups].to_numpy()] = -1
    order = times.argsort(kind="stable")
    return [order[period_of_row[order] == period] for period in range(len(sizes))]


def balanced_parts(labels: Array, sizes: Sequence[int], rng: np.random.Generator) -> list[Array]:
    """Disjoint parts with the classes equally often, as the selection paper draws its digits.

    Making the last part longer extends it, and leaves the others as they are.
    """
    classes, counts = np.unique(labels, return_counts=True)
    needed = -(-sum(sizes) // len(classes))
    if needed > counts.min():
        raise ValueError(
            f"the split asks for {sum(sizes):,} class-balanced rows, {needed:,} of each class, "
            f"but class {classes[counts.argmin()]} has {counts.min():,}"
        )
    columns = [rng.permutation(np.flatnonzero(labels == label))[:needed] for label in classes]
    return np.split(np.stack(columns, axis=1).ravel(), np.cumsum(sizes))[:-1]
