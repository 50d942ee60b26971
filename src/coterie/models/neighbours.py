"""Exact nearest neighbours, and the classifier that votes with them."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from coterie.core import Array
from coterie.core.checks import require_count
from coterie.core.compiled import in_threads, kernel, one_blas_thread
from coterie.core.labels import encode_labels
from coterie.models import neighbour_index, neighbour_search

_CHUNK = 2**22  # query values rotated at a time
_THREAD_WORTH = 2**21  # query-prototype pairs


class Neighbours:
    """The `count` nearest prototypes in each of several subspaces (by default, the whole space).

    The answer equals that of direct float64 distances, with the lowest row first on ties. With
    fewer prototypes than `count`, all of them are returned.
    """

    def __init__(self, prototypes: Array, count: int, subspaces: Array | None = None) -> None:
        require_count("n_neighbors", count, 1)
        self.prototypes = np.require(prototypes, np.float64, ["C", "W"])
        self.count = min(count, len(prototypes))
        whole = np.arange(prototypes.shape[1])[None]
        self.subspaces = np.array(whole if subspaces is None else subspaces, np.int64)
        if self.prototypes.ndim != 2 or self.subspaces.ndim != 2 or not self.count:
            raise ValueError("the prototypes and the subspaces must be tables, and not empty")
        if not 0 <= self.subspaces.min() <= self.subspaces.max() < whole.size:
            raise ValueError(f"a subspace has columns outside the {whole.size} features")
        self._trees: list[Any] = [None] * len(self.subspaces)

        def plant(members: slice) -> None:
            for member in range(members.start, members.stop):
                self._trees[member] = neighbour_index.build(
                    self.prototypes, self.subspaces[member], count
                )

        with one_blas_thread():
            in_threads(plant, len(self._trees), grain=4_000 // len(prototypes) + 1)

    # Trees are rebuilt, never stored: a saved model stays small and can't misdirect the kernel.
    def __getstate__(self) -> dict[str, Any]:
        return {"prototypes": self.prototypes, "count": self.count, "subspaces": self.subspaces}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Neighbours.__init__(self, **state)

    def nearest(self, queries: Array) -> tuple[Array, Array]:
        """Rows and squared distances in the first subspace, each (queries, count)."""
        queries = self._checked(queries)
        found = np.empty((len(queries), self.count), np.int64)
        distances = np.empty(found.shape)

        def search(rows: slice) -> None:
            for chunk in self._chunks(rows):
                outputs = found[chunk], distances[chunk]
                neighbour_search.search(
                    self._trees[0], self.prototypes, queries[chunk], True, *outputs
                )

        with one_blas_thread():
            in_threads(search, len(queries), grain=_THREAD_WORTH // len(self.prototypes) + 1)
        return found, distances

    def vote(self, queries: Array, codes: Array) -> Array:
        """Each subspace's most common code among the neighbours, (queries, subspaces)."""
        queries = self._checked(queries)
        votes = np.empty((len(self._trees), len(queries)), codes.dtype)

        def search(members: slice, rows: slice) -> None:
            for chunk in self._chunks(rows):
                found = np.empty((len(queries[chunk]), self.count), np.int64)
                inputs = self.prototypes, queries[chunk], False, found, np.empty(found.shape)
                for member in range(members.start, members.stop):
                    neighbour_search.search(self._trees[member], *inputs)
                    votes[member, chunk] = plurality(codes[found])

        grain = _THREAD_WORTH // len(self.prototypes) + 1  # in queries
        with one_blas_thread():
            if len(self._trees) == 1:
                in_threads(partial(search, slice(0, 1)), len(queries), grain=grain)
            else:
                on_all_rows = partial(search, rows=slice(0, len(queries)))
                in_threads(on_all_rows, len(self._trees), grain=grain // max(len(queries), 1) + 1)
        return np.ascontiguousarray(votes.T)

    def only(self, index: int) -> Self:
        """One of the subspaces. It shares the prototypes."""
        one = object.__new__(type(self))
        one.prototypes, one.count = self.prototypes, self.count
        one.subspaces, one._trees = self.subspaces[[index]], [self._trees[index]]
        return one

    def _checked(self, queries: Array) -> Array:
        if queries.shape[1:] != self.prototypes.shape[1:]:
            raise ValueError(f"expected {self.prototypes.shape[1]} features, not {queries.shape}")
        return np.require(queries, np.float64, ["C", "W"])

    def _chunks(self, rows: slice) -> Sequence[slice]:
        step = max(_CHUNK // self.subspaces.shape[1], 1)
        return [slice(at, min(at + step, rows.stop)) for at in range(rows.start, rows.stop, step)]


@kernel
def count_votes(codes: Array, n_classes: int) -> Array:
    """(samples, voters) codes to (samples, classes) counts."""
    counts = np.zeros((len(codes), n_classes), np.int32)
    for sample in range(len(codes)):
        for voter in range(codes.shape[1]):
            if not 0 <= codes[sample, voter] < n_classes:
                raise ValueError("a vote is for none of the classes")
            counts[sample, codes[sample, voter]] += 1
    return counts


def plurality(codes: Array) -> Array:
    """The most common code in each row; the lowest wins ties."""
    if codes.shape[1] == 1:
        return codes[:, 0]
    return count_votes(codes, int(codes.max(initial=0)) + 1).argmax(axis=1)


class NeighbourClassifier(ClassifierMixin, BaseEstimator):
    """The k-nearest-neighbour rule on the compiled kernel. Ties go to the first class.

    Distances are measured in the given `columns`; by default, in all.
    """

    columns: Array | None = None

    def __init__(self, n_neighbors: int = 1, columns: Array | None = None) -> None:
        self.n_neighbors = n_neighbors
        self.columns = columns

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        points, labels = validate_data(self, X, y, dtype=np.float64, order="C", copy=True)
        check_classification_targets(labels)
        self.classes_, (self.codes_,) = encode_labels(labels)
        subspaces = None if self.columns is None else np.array([self.columns])
        self.neighbours_ = Neighbours(points, self.n_neighbors, subspaces)
        return self

    def predict_proba(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        return self.vote_shares(validate_data(self, X, reset=False))

    def predict(self, X: ArrayLike) -> Array:
        winners = self.predict_proba(X).argmax(axis=1)
        return self.classes_[winners]

    def vote_shares(self, points: Array) -> Array:
        """`predict_proba` for an array that is known to hold finite numbers."""
        found, _ = self.neighbours_.nearest(points)
        return count_votes(self.codes_[found], len(self.classes_)) / found.shape[1]
