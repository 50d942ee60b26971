"""Exact nearest neighbours, and the classifier that votes with them.

`Neighbours` holds the prototypes (the training rows) and answers queries in one subspace of their
features, or in many at once. It divides the work into batches and threads. `neighbour_index` builds
its index, and `neighbour_search` searches it.
"""

from collections.abc import Callable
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

_VALUES_PER_BATCH = 2**22  # coordinates of queries that a thread holds at a time
_QUERIES_PER_CALL = 2**12  # subspaces with fewer queries than this share a call of the kernel
_PAIRS_PER_THREAD = 2**21  # fewer pairs of a query and a prototype don't repay starting a thread
_PROTOTYPES_PER_THREAD = 4_000  # the same, for building the index


class Neighbours:
    """The nearest prototypes to a query, in each of several subspaces.

    The answer equals that of direct float64 distances, with the lowest index first on ties.

    Parameters
    ----------
    prototypes : array of shape (n_prototypes, n_features)
        The points among which neighbours are sought. They must be finite.
    count : int
        How many neighbours to find. With fewer prototypes than that, all of them are found.
    subspaces : array of shape (n_subspaces, width), optional
        The columns in which each subspace measures distances. By default, one with all columns.
    """

    def __init__(self, prototypes: Array, count: int, subspaces: Array | None = None) -> None:
        require_count("n_neighbors", count, 1)
        self.prototypes = np.require(prototypes, np.float64, ["C", "W"])
        self.count = min(count, len(prototypes))
        n_features = prototypes.shape[1]
        if subspaces is None:
            subspaces = np.arange(n_features)[None]
        self.subspaces = np.array(subspaces, np.int64, order="C")
        if self.prototypes.ndim != 2 or self.subspaces.ndim != 2 or not self.count:
            raise ValueError("the prototypes and the subspaces must be tables, and not empty")
        if not 0 <= self.subspaces.min() <= self.subspaces.max() < n_features:
            raise ValueError(f"a subspace has columns outside the {n_features} features")
        self._index = neighbour_index.allocate(self.subspaces, len(prototypes))

        def build(part: slice) -> None:
            for subspace in range(part.start, part.stop):
                neighbour_index.build(self._index, subspace, self.prototypes, self.count)

        grain = _PROTOTYPES_PER_THREAD // len(prototypes) + 1
        with one_blas_thread():
            in_threads(build, len(self.subspaces), grain=grain)

    # The index is rebuilt, never stored: a saved model stays small and can't misdirect the kernel.
    def __getstate__(self) -> dict[str, Any]:
        return {"prototypes": self.prototypes, "count": self.count, "subspaces": self.subspaces}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Neighbours.__init__(self, **state)

    def nearest(self, queries: Array) -> tuple[Array, Array]:
        """The neighbours in the first subspace, nearest first.

        Returns their indices and squared distances, both of shape (n_queries, count).
        """
        queries = self._check_queries(queries)
        indices = np.empty((len(queries), self.count), np.int64)
        distances = np.empty(indices.shape)

        def search(subspaces: slice, batch: slice) -> None:
            indices[batch], distances[batch] = self._search(subspaces, queries[batch], ranked=True)

        self._in_batches(search, 1, len(queries))
        return indices, distances

    def vote(self, queries: Array, codes: Array) -> Array:
        """The most common of the neighbours' `codes`, of shape (n_queries, n_subspaces).

        `codes` has each prototype's class as a number from 0. The lowest wins a tie.
        """
        queries = self._check_queries(queries)
        votes = np.empty((len(self.subspaces), len(queries)), codes.dtype)

        def search(subspaces: slice, batch: slice) -> None:
            indices, _ = self._search(subspaces, queries[batch], ranked=False)
            winners = plurality(codes[indices.reshape(-1, self.count)])
            votes[subspaces, batch] = winners.reshape(indices.shape[:2])

        self._in_batches(search, len(self.subspaces), len(queries))
        return np.ascontiguousarray(votes.T)

    def indices(self, queries: Array) -> Array:
        """The neighbours in every subspace, in any order: (n_subspaces, n_queries, count)."""
        queries = self._check_queries(queries)
        indices = np.empty((len(self.subspaces), len(queries), self.count), np.int64)

        def search(subspaces: slice, batch: slice) -> None:
            indices[subspaces, batch], _ = self._search(subspaces, queries[batch], ranked=False)

        self._in_batches(search, len(self.subspaces), len(queries))
        return indices

    def only(self, subspace: int) -> Self:
        """One of the subspaces by itself. It shares the prototypes and the index."""
        subspace = range(len(self.subspaces))[subspace]  # as in a list, -1 is the last
        return self._with_index(self._index.part(slice(subspace, subspace + 1)))

    def can_join(self, other: Self) -> bool:
        """Whether the two have the same prototypes, count and width of subspace."""
        if self.count != other.count or self.subspaces.shape[1] != other.subspaces.shape[1]:
            return False
        prototypes = other.prototypes
        return self.prototypes is prototypes or np.array_equal(self.prototypes, prototypes)

    def join(self, *others: Self) -> Self:
        """These subspaces and then the others', so that one call searches them all."""
        if not all(self.can_join(other) for other in others):
            raise ValueError("only neighbours with the same prototypes, count and width can join")
        indexes = [part._index for part in (self, *others)]
        return self._with_index(neighbour_index.concatenate(indexes))

    def _with_index(self, index: neighbour_index.Index) -> Self:
        neighbours = object.__new__(type(self))
        neighbours.prototypes = self.prototypes
        neighbours.count = self.count
        neighbours.subspaces = index.columns
        neighbours._index = index
        return neighbours

    def _check_queries(self, queries: Array) -> Array:
        if queries.shape[1:] != self.prototypes.shape[1:]:
            raise ValueError(f"expected {self.prototypes.shape[1]} features, not {queries.shape}")
        return np.require(queries, np.float64, ["C", "W"])

    def _search(self, subspaces: slice, queries: Array, *, ranked: bool) -> tuple[Array, Array]:
        index = self._index.part(subspaces)
        return neighbour_search.search(index, self.prototypes, queries, self.count, ranked=ranked)

    def _in_batches(
        self, search: Callable[[slice, slice], None], n_subspaces: int, n_queries: int
    ) -> None:
        """Call `search(subspaces, queries)` on slices that cover both, in threads if it helps."""
        batch_size = max(_VALUES_PER_BATCH // self.subspaces.shape[1], 1)
        grain = _PAIRS_PER_THREAD // len(self.prototypes) + 1  # in queries
        all_subspaces, all_queries = slice(0, n_subspaces), slice(0, n_queries)
        if n_subspaces * n_queries <= min(grain, batch_size):
            search(all_subspaces, all_queries)
            return
        subspaces_per_call = max(min(_QUERIES_PER_CALL, batch_size) // n_queries, 1)

        def search_part(subspaces: slice, queries: slice) -> None:
            for batch in _split(queries, batch_size):
                for some_subspaces in _split(subspaces, subspaces_per_call):
                    search(some_subspaces, batch)

        # A subspace keeps its queries together if it can: the more there are, the more are alike.
        with one_blas_thread():
            if n_subspaces == 1:
                in_threads(lambda part: search_part(all_subspaces, part), n_queries, grain=grain)
            else:
                grain = grain // n_queries + 1
                in_threads(lambda part: search_part(part, all_queries), n_subspaces, grain=grain)


def _split(whole: slice, size: int) -> list[slice]:
    """Consecutive slices of at most `size` that cover `whole`."""
    starts = range(whole.start, whole.stop, size)
    return [slice(start, min(start + size, whole.stop)) for start in starts]


@kernel
def count_votes(codes: Array, n_classes: int) -> Array:
    """Count (samples, voters) class codes into (samples, classes) votes."""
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

    Parameters
    ----------
    n_neighbors : int
        The number of nearest training rows that vote.
    columns : array of int, optional
        The positions of the columns in which distances are measured. By default, all of them.
    """

    columns: Array | None = None  # for stored models that were saved without it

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
        return self.vote_fractions(validate_data(self, X, reset=False))

    def predict(self, X: ArrayLike) -> Array:
        winners = self.predict_proba(X).argmax(axis=1)
        return self.classes_[winners]

    def vote_fractions(self, points: Array) -> Array:
        """`predict_proba` for an array that is known to hold finite numbers."""
        indices = self.neighbours_.indices(points)[0]
        return count_votes(self.codes_[indices], len(self.classes_)) / self.neighbours_.count
