"""Rules that trust the members that were right near the query."""

from typing import Any, Self

import numpy as np
from sklearn.cluster import KMeans

from coterie.arrays import Array
from coterie.compiled import kernel
from coterie.fusion.base import Rule, Validation, WeightingRule, labels_of, one_hot
from coterie.pool.neighbours import Neighbours


class _Neighbourly(Rule):
    local = True

    def fit(self, validation: Validation) -> Self:
        self.neighbours = Neighbours(validation.points, self.options.n_neighbors)
        self.correct, self.codes = validation.correct, validation.codes
        return self

    def _record(self, points: Array) -> tuple[Array, Array]:
        return _hits_and_runs(self.correct[self.neighbours.nearest(points)[0]])


class LocalAccuracy(_Neighbourly, WeightingRule):
    """The first member that is most accurate on the neighbours (Woods et al., 1997)."""

    def weights(self, points: Array) -> Array:
        hits, _ = self._record(points)
        return one_hot(hits.argmax(axis=1), hits.shape[1])


class LocalClassAccuracy(_Neighbourly):
    """The same, among the neighbours that a member assigns to the class that it predicts."""

    def supports(self, probabilities: Array, points: Any) -> Array:
        found, _ = self.neighbours.nearest(points)
        assigned = self.codes[found] == labels_of(probabilities)[:, None]
        merits = (assigned & self.correct[found]).sum(axis=1) / assigned.sum(axis=1).clip(1)
        return probabilities[np.arange(len(found)), merits.argmax(axis=1)]


class KnoraEliminate(_Neighbourly, WeightingRule):
    """A vote of the members that are right on the most neighbours in a row (Ko et al., 2008)."""

    hard = True

    def weights(self, points: Array) -> Array:
        _, runs = self._record(points)
        return runs == runs.max(axis=1, keepdims=True)


class KnoraUnion(_Neighbourly, WeightingRule):
    """Each member has a vote for each neighbour that it got right (Ko et al., 2008)."""

    hard = True

    def weights(self, points: Array) -> Array:
        hits, _ = self._record(points)
        return hits + ~hits.any(axis=1, keepdims=True)


class Clustering(WeightingRule):
    """The most accurate member in the query's k-means cluster (Kuncheva, 2000)."""

    local = True

    def fit(self, validation: Validation) -> Self:
        size = min(self.options.n_clusters, len({point.tobytes() for point in validation.points}))
        clusters = KMeans(size, random_state=self.options.seed).fit(validation.points)
        hits = one_hot(clusters.labels_, size).T @ validation.correct
        self.centres = Neighbours(clusters.cluster_centers_, 1)
        self.choices = one_hot(validation.best_member(hits), hits.shape[1])
        return self

    def weights(self, points: Array) -> Array:
        return self.choices[self.centres.nearest(points)[0][:, 0]]


@kernel
def _hits_and_runs(correct: Array) -> tuple[Array, Array]:
    """Per query and member: the neighbours it got right, and those before its first mistake."""
    n_queries, n_neighbours, n_members = correct.shape
    hits, runs = np.zeros((2, n_queries, n_members), np.int32)
    for query in range(n_queries):
        for place in range(n_neighbours):
            for member in range(n_members):
                hits[query, member] += correct[query, place, member]
                runs[query, member] += hits[query, member] > place
    return hits, runs
