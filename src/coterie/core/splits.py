"""Seeded, stratified partitions of rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from coterie.core import Array
from coterie.core.checks import require_count

Fold = tuple[Array, Array]  # the rows to train on, and the rows to test on
MOST_COPIES = 20  # of a row, on average; more are likelier a kind of row


def stratified_parts(
    labels: Array, sizes: Sequence[float], rng: np.random.Generator, groups: Array | None = None
) -> list[Array]:
    """Disjoint row indices of the given sizes, each with the classes in proportion.

    The first part gets a row of every class, however rare. Rows of one group stay together,
    which makes the sizes approximate.
    """
    groups = np.arange(len(labels)) if groups is None else groups
    _, first, group_of, rows = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    classes = np.unique(labels, return_inverse=True)[1][first]
    shuffled = rng.permutation(len(first))
    shuffled = shuffled[np.argsort(classes[shuffled], kind="stable")]
    # Each group gets a place from 0 to 1 within its class; sorting by it interleaves the classes.
    totals = np.bincount(classes, rows)
    own = classes[shuffled]
    before = np.cumsum(rows[shuffled]) - rows[shuffled] - (np.cumsum(totals) - totals)[own]
    place = np.where(before == 0, 0, (before + rows[shuffled] / 2) / totals[own])
    dealt = shuffled[np.argsort(place, kind="stable")]
    part_of = np.empty(len(first), int)
    starts = np.cumsum(rows[dealt]) - rows[dealt]
    part_of[dealt] = np.searchsorted(np.round(np.cumsum(sizes)), starts, side="right")
    return [np.flatnonzero(part_of[group_of] == part) for part in range(len(sizes))]


def folds(
    truth: Array, count: int, rng: np.random.Generator, groups: Array | None = None
) -> list[Fold]:
    """Stratified folds that test every row once, and keep the rows of a group together."""
    require_count("cv", count, 2)
    parts = stratified_parts(truth, [len(truth) / count] * count, rng, groups)
    if max(map(len, parts)) == len(truth):
        raise ValueError("cross-validation needs at least two groups of rows of similar size")
    return [(np.delete(np.arange(len(truth)), test), test) for test in parts if len(test)]


def joined_groups(*groupings: ArrayLike | None) -> Array | None:
    """Group numbers under which rows that share any of the groupings stay together."""
    codes = [pd.factorize(np.asarray(own))[0] for own in groupings if own is not None]
    if not codes:
        return None
    if any(own.min() < 0 for own in codes):
        raise ValueError("groups has missing values")
    size = len(codes[0])
    # Each row is linked to the first row of each of its groups.
    firsts = np.concatenate([np.unique(own, return_index=True)[1][own] for own in codes])
    links = np.ones(len(firsts), bool), (np.tile(np.arange(size), len(codes)), firsts)
    return connected_components(sparse.coo_array(links, (size, size)), directed=False)[1]


def repeat_groups(X: Any) -> Array | None:
    """Equal for repeated rows, which a split must keep on one side. Their ids may differ."""
    if sparse.issparse(X):
        rows = sparse.csr_array(X).sorted_indices()
        cells = (np.split(part, rows.indptr[1:-1]) for part in (rows.indices, rows.data))
        X = [places.tobytes() + values.tobytes() for places, values in zip(*cells, strict=True)]
    elif isinstance(X, np.ndarray):
        X = X.reshape(len(X), -1)
    table = pd.DataFrame(X if hasattr(X, "shape") else list(map(repr, X))).infer_objects()
    table = table.astype({name: str for name, kind in table.dtypes.items() if kind == "O"})
    ids = np.array([_could_be_id(column) for _, column in table.items()], bool)
    groups = _patterns(table.loc[:, ~ids]) if ids.any() and not ids.all() else None
    # Without a distinct column, rows that share a few categories would pass for copies.
    if groups is None or len(table) > MOST_COPIES * (groups.max() + 1):
        return _patterns(table)
    return groups


def _patterns(table: pd.DataFrame) -> Array | None:
    digests = pd.util.hash_pandas_object(table, index=False, categorize=False)
    groups, distinct = pd.factorize(digests)
    # With so few patterns, repeats are the nature of the data, and no split could part them.
    return groups if len(distinct) >= 50 else None


def _could_be_id(column: pd.Series) -> bool:
    """Distinct throughout, and no measurement with decimals."""
    start = column.iloc[:100]  # settles most columns
    if not start.is_unique or (start.dtype.kind == "f" and (start % 1 != 0).any()):
        return False
    return column.is_unique


def balanced_parts(labels: Array, sizes: Sequence[int], rng: np.random.Generator) -> list[Array]:
    """Disjoint row indices with the classes equally often; a longer last part extends a shorter."""
    classes, counts = np.unique(labels, return_counts=True)
    needed = -(-sum(sizes) // len(classes))
    if needed > counts.min():
        raise ValueError(
            f"the split asks for {sum(sizes):,} class-balanced rows, {needed:,} of each class, "
            f"but class {classes[counts.argmin()]} has {counts.min():,}"
        )
    columns = [rng.permutation(np.flatnonzero(labels == label))[:needed] for label in classes]
    return np.split(np.stack(columns, axis=1).ravel(), np.cumsum(sizes))[:-1]
