"""Ensembles that vote with labels."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from coterie.core import Array
from coterie.core.answers import checked_weights
from coterie.core.compiled import bare_kernel, kernel
from coterie.core.labels import encode_labels
from coterie.core.metrics import metric_of
from coterie.selection.scoring.scorer import Scorer
from coterie.selection.scoring.tally import Ballots, pack, tally

SHARPNESS = 3.0  # of the softmax in the smooth loss


class Votes(Scorer):
    """Scores ensembles by plurality vote. A tie goes to the first class in sorted order.

    Parameters
    ----------
    predictions : array or DataFrame of shape (samples, members)
        Each member's labels.
    y : array of shape (samples,)
    metric : str or scorer
        What the scores' `loss` measures, as in `select`. Shares of the vote stand in for
        probabilities, except in log loss.
    sample_weight : array of shape (samples,), optional
    classes : array, optional
        Labels that count as classes even if they are absent.

    Examples
    --------
    >>> votes = Votes([["a", "a", "b"], ["b", "a", "b"]], ["a", "b"])
    >>> scores = votes.score([[True, True, True], [False, True, False]])
    >>> scores.cardinality, scores.accuracy
    (array([3, 1]), array([1. , 0.5]))
    """

    _thread_worth = 2**27

    def __init__(
        self,
        predictions: ArrayLike,
        y: ArrayLike,
        *,
        metric: Any = "accuracy",
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
    ) -> None:
        known = y if classes is None else classes
        self.classes, (codes, truth, _) = encode_labels(predictions, y, known)
        weights = checked_weights(sample_weight, len(truth))
        super().__init__(codes, truth, metric_of(metric, self.classes), weights)
        if self.metric.name == "log_loss":
            raise ValueError('log loss needs probabilities, not labels, or else method="blend"')
        self._ballots: dict[bool, Ballots] = {}

    def _outcomes(self, ensembles: Array, *, weighted: bool) -> Array:
        if weighted not in self._ballots:
            worth = self.worth if weighted else np.ones_like(self.worth)
            self._ballots[weighted] = pack(self.codes, self.truth, worth, len(self.classes))
        return super()._outcomes(ensembles, weighted=weighted)

    def _tally(self, ensembles: Array, weighted: bool, results: Array) -> None:
        tally(self._ballots[weighted], ensembles, weighted, results)

    def shares(self, votes: Array) -> Array:
        members = np.flatnonzero(votes)
        totals = _totals(self.codes, members, votes[members].astype(float), len(self.classes))
        return totals / votes.sum()

    def smooth_losses(self, mask: Array, step: int) -> Array:
        """The mean of 1 - sqrt(p), where p is the true class's softmax of votes / sqrt(size)."""
        members = np.flatnonzero(mask)
        asked = members if step < 0 else np.arange(self.n_members)
        losses = np.zeros(self.n_members)
        rate = SHARPNESS / np.sqrt(len(members) + step)
        decay, found = np.exp(-rate * np.arange(len(members) + 1)), np.zeros(len(asked))
        room = np.empty(self.n_members + 1, np.int64), np.empty(self.n_members + 1)
        gain = np.exp(rate * step)
        _soft_losses(*self._contested, len(self.classes), members, asked, decay, gain, *room, found)
        losses[asked] = found
        return losses

    @cached_property
    def _contested(self) -> tuple[Array, Array, Array]:
        """The samples that members disagree on; the others add the same loss to every ensemble."""
        rows = (self.codes != self.codes[:, :1]).any(axis=1)
        codes, (slot_of, seen_on) = self.codes[rows], np.full((2, len(self.classes)), -1)
        slots, n_slots = np.empty(codes.shape, np.uint16), np.ones(len(codes), np.int64)
        _renumber(codes, self.truth[rows], slot_of, seen_on, slots, n_slots)
        return slots, n_slots, self.importance[rows]


@kernel
def _totals(codes: Array, members: Array, votes: Array, n_classes: int) -> Array:
    totals = np.zeros((len(codes), n_classes))
    for sample in range(len(codes)):
        for at in range(len(members)):
            totals[sample, np.uint64(codes[sample, np.uint64(members[at])])] += votes[at]
    return totals


@bare_kernel
def _renumber(
    codes: Array, truth: Array, slot_of: Array, seen_on: Array, slots: Array, n_slots: Array
) -> None:
    """Number each sample's classes from 0, the true one, leaving out those with no vote."""
    for sample in range(len(codes)):
        slot_of[truth[sample]], seen_on[truth[sample]] = 0, sample
        for member, code in enumerate(codes[sample]):
            if seen_on[code] != sample:
                slot_of[code], seen_on[code] = n_slots[sample], sample
                n_slots[sample] += 1
            slots[sample, member] = slot_of[code]


@bare_kernel
def _soft_losses(
    slots: Array,
    n_slots: Array,
    shares: Array,
    n_classes: int,
    members: Array,
    asked: Array,
    decay: Array,
    gain: float,
    counts: Array,
    if_voted: Array,
    losses: Array,
) -> None:
    for sample in range(len(slots)):
        row, width = slots[sample], n_slots[sample]
        for slot in range(width):
            counts[slot] = 0
        for member in members:
            counts[row[np.uint64(member)]] += 1
        most = 0
        for slot in range(width):
            most = max(most, counts[slot])
        total = (n_classes - width) * decay[most]
        for slot in range(width):
            total += decay[most - counts[slot]]
        true = decay[most - counts[0]]
        for slot in range(width):
            moved = total + decay[most - counts[slot]] * (gain - 1)
            chance = true * (gain if slot == 0 else 1.0) / moved
            if_voted[slot] = shares[sample] * (1 - np.sqrt(chance))
        for at in range(len(asked)):
            losses[at] += if_voted[row[np.uint64(asked[at])]]
