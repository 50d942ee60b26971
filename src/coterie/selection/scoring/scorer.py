"""What the searches need from a way of combining members: the scores of many ensembles.

An ensemble is a row with one entry for each member of the pool: a boolean, or a number of votes.
`Scorer` checks such rows and turns two sums for each into its accuracy, ambiguity and loss. Its
subclasses, `Votes` and `Averages`, compute those sums.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from coterie.core import Array
from coterie.core.checks import require_pool_size
from coterie.core.compiled import in_threads
from coterie.core.metrics import metric_of

MAX_VOTES = 2**15 - 1  # in one weighted ensemble


class Scores(NamedTuple):
    """The scores of some ensembles, with one value for each.

    Attributes
    ----------
    cardinality : array
        The number of distinct members.
    accuracy : array
        The fraction of the samples that the ensemble gets right.
    ambiguity : array
        The fraction of its members' votes that differ from its decision.
    loss : array
        The metric as a search minimises it.
    """

    cardinality: Array
    accuracy: Array
    ambiguity: Array
    loss: Array


class Scorer(ABC):
    """The members' answers on one set of samples, arranged to score many ensembles.

    Sample weights count in the accuracy and the loss, but not in the ambiguity.

    Parameters
    ----------
    codes : array of shape (samples, members)
        The class that each member predicts, as a position among the classes.
    truth : array of shape (samples,)
        The true classes, in the same form.
    metric : str or scorer
        What the scores' `loss` measures.
    weights : array of shape (samples,) or None
        The samples' weights, if they have any.

    Attributes
    ----------
    importance : array of shape (samples,)
        Each sample's weight in the smooth losses. It sums to 1, and favours the samples of the
        classes that the metric favours.
    gains : array of shape (samples,)
        What getting each sample right adds to a weighted sum. These are large whole numbers, so
        that equal results compare equal whatever the order of their sums.
    """

    _VOTES_PER_THREAD: ClassVar[int]  # samples x members x ensembles that take about a millisecond

    def __init__(self, codes: Array, truth: Array, metric: Any, weights: Array | None) -> None:
        if codes.ndim != 2 or 0 in codes.shape:
            raise ValueError(f"predictions must be (samples, members), not {codes.shape}")
        if truth.shape != codes.shape[:1]:
            raise ValueError(f"predictions have {len(codes)} rows, but y has shape {truth.shape}")
        require_pool_size(codes.shape[1])
        self.codes = np.ascontiguousarray(codes)
        self.truth = truth
        self.weights = weights
        self.metric = metric_of(metric)
        self.n_samples, self.n_members = codes.shape

        by_weight = np.ones(len(truth)) if weights is None else weights / weights.sum()
        by_class = np.full(len(truth), 1 / len(truth))
        if self.metric.gain_per_hit:
            by_class = self.metric.gain_per_hit(np.bincount(truth, by_weight))[truth]
        self.importance = by_weight * by_class / (by_weight @ by_class)
        self.gains = (2**42 * (by_class if weights is None else by_weight)).astype(np.int64)
        self._known_losses: dict[bytes, float] = {}

    @cached_property
    def errors(self) -> Array:
        """The fraction of the samples that each member gets wrong."""
        return (self.codes != self.truth[:, None]).mean(axis=0)

    @property
    def smooth_follows_metric(self) -> bool:
        """Whether the metric is a sum over the samples, so that a smooth loss can stand in."""
        return bool(self.metric.gain_per_hit or self.metric.per_row)

    def score(self, masks: ArrayLike) -> Scores:
        """Score some ensembles.

        Parameters
        ----------
        masks : array of shape (ensembles, members), or (members,) for one
            Booleans that say which members each ensemble has, or each member's number of votes,
            from 0 to 255.

        Returns
        -------
        Scores
            The `cardinality`, `accuracy`, `ambiguity` and `loss` of each ensemble.
        """
        ensembles = np.atleast_2d(masks)
        if ensembles.ndim != 2 or ensembles.shape[1] != self.n_members:
            raise ValueError(f"masks must be (ensembles, {self.n_members}), not {ensembles.shape}")
        are_masks = ensembles.dtype == bool
        if not are_masks and not np.isin(ensembles, np.arange(256)).all():
            raise ValueError("masks must be booleans, or whole numbers of votes from 0 to 255")
        ensembles = ensembles.astype(np.uint8, order="C")
        # einsum adds short rows of bytes faster than `sum` does.
        n_votes = np.einsum("em->e", ensembles, dtype=np.int32).astype(np.int64)
        cardinality = n_votes if are_masks else np.count_nonzero(ensembles, axis=1)
        if n_votes.size and not 0 < n_votes.min() <= n_votes.max() <= MAX_VOTES:
            raise ValueError(f"an ensemble can't be empty, or have more than {MAX_VOTES:,} votes")
        weighted = self.weights is not None
        right, winning_votes = self._outcomes(ensembles, weighted=weighted)
        accuracy = right / (self.gains.sum() if weighted else self.n_samples)
        ambiguity = 1 - winning_votes / (n_votes * self.n_samples)
        return Scores(cardinality, accuracy, ambiguity, self._loss(ensembles, accuracy))

    def _loss(self, ensembles: Array, accuracy: Array) -> Array:
        """From the kernel's sums if the metric allows, or else one ensemble at a time."""
        if self.metric.name == "accuracy":
            return 1 - accuracy
        if self.metric.gain_per_hit and self.weights is None:
            return 1 - self._outcomes(ensembles, weighted=True)[0] / self.gains.sum()
        return np.array([self._measured_loss(votes) for votes in ensembles])

    def _measured_loss(self, votes: Array) -> float:
        """One ensemble's loss. It is remembered, as a search often returns to its best ones."""
        key = votes.tobytes()
        if key not in self._known_losses:
            probabilities = self.combine(votes)
            self._known_losses[key] = self.metric.loss(self.truth, probabilities, self.weights)
        return self._known_losses[key]

    def _outcomes(self, ensembles: Array, *, weighted: bool) -> Array:
        """The two sums of `_tally`, as (2, ensembles), computed in threads."""
        results = np.empty((len(ensembles), 2), np.int64)
        in_threads(
            lambda part: self._tally(ensembles[part], weighted, results[part]),
            len(ensembles),
            grain=self._VOTES_PER_THREAD // self.codes.size + 1,
        )
        return results.T

    @abstractmethod
    def _tally(self, ensembles: Array, weighted: bool, results: Array) -> None:
        """Write two sums for each ensemble into (ensembles, 2) `results`.

        The first counts the samples that it gets right, or adds up their `gains` if `weighted`.
        The second counts the members' votes that agree with its decisions.
        """

    @abstractmethod
    def combine(self, votes: Array) -> Array:
        """One ensemble's (samples, classes) mean probabilities, or fractions of the vote."""

    @abstractmethod
    def smooth_losses(self, mask: Array, step: int) -> Array:
        """A smooth loss of the ensemble with each member added (step 1) or removed (step -1).

        Unlike a count of errors, it changes with every vote, so it can rank similar ensembles.
        Only the entries of members that can take that step mean anything.
        """
