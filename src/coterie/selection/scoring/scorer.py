"""What every way of combining members offers to the searches."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from coterie.core import Array
from coterie.core.checks import require_pool_size
from coterie.core.compiled import in_threads
from coterie.core.metrics import metric_of

MAX_VOTES = 2**15 - 1  # in one weighted ensemble


class Scores(NamedTuple):
    """One value per ensemble. Rates are fractions; `loss` is what a search minimises."""

    cardinality: Array
    accuracy: Array
    ambiguity: Array
    loss: Array


class Scorer(ABC):
    """The members' answers on one set of samples, arranged to score many ensembles.

    Sample weights count in the accuracy and the loss, but not in the ambiguity.
    """

    def __init__(self, codes: Array, truth: Array, metric: Any, weights: Array | None) -> None:
        if codes.ndim != 2 or 0 in codes.shape:
            raise ValueError(f"predictions must be (samples, members), not {codes.shape}")
        if truth.shape != codes.shape[:1]:
            raise ValueError(f"predictions have {len(codes)} rows, but y has shape {truth.shape}")
        require_pool_size(codes.shape[1])
        self.codes, self.truth, self.weights = np.ascontiguousarray(codes), truth, weights
        self.metric = metric_of(metric)
        self.n_samples, self.n_members = codes.shape
        counted = np.ones(len(truth)) if weights is None else weights / weights.sum()
        by_class = np.full(len(truth), 1 / len(truth))
        if self.metric.gain_per_hit:
            by_class = self.metric.gain_per_hit(np.bincount(truth, counted))[truth]
        self.importance = counted * by_class / (counted @ by_class)  # in the smooth losses
        # Whole numbers, so that equal results compare equal whatever the order of their sums.
        self.worth = (2**42 * (by_class if weights is None else counted)).astype(np.int64)
        self._known_losses: dict[bytes, float] = {}

    @cached_property
    def errors(self) -> Array:
        """The share of the samples that each member gets wrong."""
        return (self.codes != self.truth[:, None]).mean(axis=0)

    @property
    def smooth_follows_metric(self) -> bool:
        """A smooth loss is a sum over the samples, so it stands in only for a metric that is."""
        return bool(self.metric.gain_per_hit or self.metric.per_row)

    def score(self, masks: ArrayLike) -> Scores:
        """Score ensembles given as (ensembles, members) booleans, or as votes per member."""
        ensembles = np.atleast_2d(masks)
        if ensembles.ndim != 2 or ensembles.shape[1] != self.n_members:
            raise ValueError(f"masks must be (ensembles, {self.n_members}), not {ensembles.shape}")
        are_masks = ensembles.dtype == bool
        if not are_masks and not np.isin(ensembles, np.arange(256)).all():
            raise ValueError("masks must be booleans, or whole numbers of votes from 0 to 255")
        ensembles = ensembles.astype(np.uint8, order="C")
        votes = np.einsum("em->e", ensembles, dtype=np.int32).astype(np.int64)
        cardinality = votes if are_masks else np.count_nonzero(ensembles, axis=1)
        if votes.size and not 0 < votes.min() <= votes.max() <= MAX_VOTES:
            raise ValueError(f"an ensemble can't be empty, or have more than {MAX_VOTES:,} votes")
        weighted = self.weights is not None
        right, agreeing = self._outcomes(ensembles, weighted=weighted)
        accuracy = right / (self.worth.sum() if weighted else self.n_samples)
        ambiguity = 1 - agreeing / (votes * self.n_samples)
        return Scores(cardinality, accuracy, ambiguity, self._loss(ensembles, accuracy))

    def _loss(self, ensembles: Array, accuracy: Array) -> Array:
        if self.metric.name == "accuracy":
            return 1 - accuracy
        if self.metric.gain_per_hit and self.weights is None:
            return 1 - self._outcomes(ensembles, weighted=True)[0] / self.worth.sum()
        return np.array([self._measured_loss(votes) for votes in ensembles])

    def _measured_loss(self, votes: Array) -> float:
        """Remembered, since a search comes back to its best ensembles again and again."""
        if (key := votes.tobytes()) not in self._known_losses:
            self._known_losses[key] = self.metric.loss(self.truth, self.shares(votes), self.weights)
        return self._known_losses[key]

    def _outcomes(self, ensembles: Array, *, weighted: bool) -> Array:
        results = np.empty((len(ensembles), 2), np.int64)
        in_threads(
            lambda part: self._tally(ensembles[part], weighted, results[part]),
            len(ensembles),
            grain=self._thread_worth // self.codes.size + 1,
        )
        return results.T

    _thread_worth: int  # samples x members x ensembles that take about a millisecond

    @abstractmethod
    def _tally(self, ensembles: Array, weighted: bool, results: Array) -> None:
        """Write the samples won (their worth, if weighted) and the votes for the decisions."""

    @abstractmethod
    def shares(self, votes: Array) -> Array:
        """One ensemble's (samples, classes) probabilities, or shares of the vote."""

    @abstractmethod
    def smooth_losses(self, mask: Array, step: int) -> Array:
        """A smooth loss of the ensemble with each member added (step 1) or removed (step -1).

        Only the entries of members that can take that step mean anything.
        """
