"""Fusion rules that trust the members which were right on validation rows near the new row.

The field calls this dynamic classifier selection. These rules keep their validation rows, or the
centres of their clusters, in the model.
"""

from typing import Any, Self

import numpy as np
from sklearn.cluster import KMeans

from coterie.core import Array
from coterie.core.compiled import kernel
from coterie.fusion.base import Rule, Validation, WeightingRule, labels_of, one_hot
from coterie.models.neighbours import Neighbours


class _NeighbourRule(Rule):
    """Judges the members on a row's nearest validation rows."""

    local = True
    counts: Array | None = None  # of the validation rows, if they have weights

    def fit(self, validation: Validation) -> Self:
        self.neighbours = Neighbours(validation.points, self.options.n_neighbors)
        self.correct, self.codes = validation.correct, validation.codes
        self.counts = validation.weights
        return self

    def _nearest(self, points: Array) -> tuple[Array, Array]:
        """The neighbours, and what each counts for."""
        found, _ = self.neighbours.nearest(points)
        return found, np.ones(found.shape) if self.counts is None else self.counts[found]

    def _track_record(self, points: Array) -> tuple[Array, Array]:
        found, counts = self._nearest(points)
        return _hits_and_runs(self.correct[found], counts)


class LocalAccuracy(_NeighbourRule, WeightingRule):
    """The first member that is most accurate on the neighbours (Woods et al., 1997)."""

    reads = "decisions"

    def weights_at(self, points: Array) -> Array:
        hits, _ = self._track_record(points)
        return one_hot(hits.argmax(axis=1), hits.shape[1])


class LocalClassAccuracy(_NeighbourRule):
    """The same, among the neighbours that a member assigns to the class that it predicts."""

    reads = "decisions"

    def supports(self, probabilities: Array, points: Any) -> Array:
        found, counts = self._nearest(points)
        assigned = self.codes[found] == labels_of(probabilities)[:, None]
        right, total = (
            np.einsum("qn,qnm->qm", counts, marked)
            for marked in (assigned & self.correct[found], assigned)
        )
        merits = right / np.where(total > 0, total, 1)
        return probabilities[np.arange(len(found)), merits.argmax(axis=1)]


class KnoraEliminate(_NeighbourRule, WeightingRule):
    """A vote of the members that are right on the most neighbours in a row (Ko et al., 2008)."""

    reads = "votes"

    def weights_at(self, points: Array) -> Array:
        _, runs = self._track_record(points)
        return runs == runs.max(axis=1, keepdims=True)


class KnoraUnion(_NeighbourRule, WeightingRule):
    """Each member has a vote for each neighbour that it got right (Ko et al., 2008)."""

    reads = "votes"

    def weights_at(self, points: Array) -> Array:
        hits, _ = self._track_record(points)
        return hits + ~hits.any(axis=1, keepdims=True)


class Clustering(WeightingRule):
    """The most accurate member in the query's k-means cluster (Kuncheva, 2000)."""

    local = True
    reads = "decisions"

    def fit(self, validation: Validation) -> Self:
        size = min(self.options.n_clusters, len({point.tobytes() for point in validation.points}))
        clusters = KMeans(size, random_state=self.options.seed)
        clusters.fit(validation.points, sample_weight=validation.row_weights)
        hits = (one_hot(clusters.labels_, size).T * validation.row_weights) @ validation.correct
        self.centres = Neighbours(clusters.cluster_centers_, 1)
        self.choices = one_hot(validation.best_member(hits), hits.shape[1])
        return self

    def weights_at(self, points: Array) -> Array:
        return self.choices[self.centres.nearest(points)[0][:, 0]]


@kernel
def _hits_and_runs(correct: Array, counts: Array) -> tuple[Array, Array]:
    """Per query and member: the neighbours it got right, and those before its first mistake."""
    n_queries, n_neighbours, n_members = correct.shape
    hits = np.zeros((n_queries, n_members), np.float32)
    runs = np.zeros((n_queries, n_members), np.int32)
    for query in range(n_queries):
        for place in range(n_neighbours):
            count = np.float32(counts[query, place])
            for member in range(n_members):
                right = correct[query, place, member]
                hits[query, member] += count * np.float32(right)
                runs[query, member] += right & (runs[query, member] == place)
    return hits, runs
