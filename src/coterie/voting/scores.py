"""What every way of combining members offers to the searches."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from coterie.arrays import Array
from coterie.checks import require_choice
from coterie.compiled import in_threads, kernel

METRICS = ("accuracy", "balanced_accuracy", "log_loss")
MAX_MEMBERS = 5_000
MAX_VOTES = 2**15 - 1  # in one weighted ensemble


class Scores(NamedTuple):
    """One value per ensemble. Rates are fractions; `loss` is what a search minimises."""

    cardinality: Array
    accuracy: Array
    ambiguity: Array
    loss: Array


class Scorer(ABC):
    """The members' answers on one set of samples, arranged to score many ensembles."""

    def __init__(self, codes: Array, truth: Array, metric: str) -> None:
        require_choice("metric", metric, METRICS)
        if codes.ndim != 2 or 0 in codes.shape:
            raise ValueError(f"predictions must be (samples, members), not {codes.shape}")
        if truth.shape != codes.shape[:1]:
            raise ValueError(f"predictions have {len(codes)} rows, but y has shape {truth.shape}")
        if codes.shape[1] > MAX_MEMBERS:
            raise ValueError(f"found {codes.shape[1]:,} members; the limit is {MAX_MEMBERS:,}")
        self.codes, self.truth, self.metric = np.ascontiguousarray(codes), truth, metric
        self.n_samples, self.n_members = codes.shape
        # Whole numbers, so that equal results compare equal whatever the order of their sums.
        self.worth = np.ones(len(truth), np.int64)
        if metric == "balanced_accuracy":
            self.worth = 2**42 // np.bincount(truth)[truth]

    def score(self, masks: ArrayLike) -> Scores:
        """Score ensembles given as (ensembles, members) booleans, or as votes per member."""
        ensembles = np.atleast_2d(masks)
        if ensembles.ndim != 2 or ensembles.shape[1] != self.n_members:
            raise ValueError(f"masks must be (ensembles, {self.n_members}), not {ensembles.shape}")
        if ensembles.dtype != bool and not np.isin(ensembles, np.arange(256)).all():
            raise ValueError("masks must be booleans, or whole numbers of votes from 0 to 255")
        ensembles = ensembles.astype(np.uint8, order="C")
        cardinality, votes = _sizes(ensembles)
        if votes.size and not 0 < votes.min() <= votes.max() <= MAX_VOTES:
            raise ValueError(f"an ensemble can't be empty, or have more than {MAX_VOTES:,} votes")
        right, agreeing = self._outcomes(ensembles, weighted=False)
        accuracy = right / self.n_samples
        ambiguity = 1 - agreeing / (votes * self.n_samples)
        return Scores(cardinality, accuracy, ambiguity, self._loss(ensembles, accuracy))

    def _loss(self, ensembles: Array, accuracy: Array) -> Array:
        if self.metric == "accuracy":
            return 1 - accuracy
        return 1 - self._outcomes(ensembles, weighted=True)[0] / self.worth.sum()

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
    def decide(self, weights: Array) -> Array:
        """One ensemble's class code for every sample."""

    @abstractmethod
    def smooth_losses(self, mask: Array, step: int) -> Array:
        """A smooth loss of the ensemble with each member added (step 1) or removed (step -1).

        Only the entries of members that can take that step mean anything.
        """


@kernel
def _sizes(ensembles: Array) -> tuple[Array, Array]:
    members, votes = np.zeros((2, len(ensembles)), np.int64)
    for row in range(len(ensembles)):
        distinct = total = 0
        for member in range(ensembles.shape[1]):
            distinct, total = (
                distinct + (ensembles[row, member] > 0),
                total + ensembles[row, member],
            )
        members[row], votes[row] = distinct, total
    return members, votes
