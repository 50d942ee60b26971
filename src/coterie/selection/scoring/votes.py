"""Scores ensembles whose members vote with labels.

`Votes` packs the pool's votes once, and the kernel in `tally` then decides every sample for any
number of ensembles. This module also has the smooth loss by which the `margin` search ranks voters.
"""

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
        The true labels.
    metric : str or scorer
        What the scores' `loss` measures: the name of a metric, such as "balanced_accuracy", or a
        scikit-learn scorer. Fractions of the vote stand in for probabilities. Log loss is refused.
    sample_weight : array of shape (samples,), optional
        How much each sample counts in the accuracy and the loss.
    classes : array, optional
        Labels that count as classes even if they are absent.

    Examples
    --------
    >>> votes = Votes([["a", "a", "b"], ["b", "a", "b"]], ["a", "b"])
    >>> scores = votes.score([[True, True, True], [False, True, False]])
    >>> scores.cardinality, scores.accuracy
    (array([3, 1]), array([1. , 0.5]))
    """

    _VOTES_PER_THREAD = 2**27

    def __init__(
        self,
        predictions: ArrayLike,
        y: ArrayLike,
        *,
        metric: Any = "accuracy",
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
    ) -> None:
        other_labels = y if classes is None else classes
        self.classes, (codes, truth, _) = encode_labels(predictions, y, other_labels)
        weights = checked_weights(sample_weight, len(truth))
        super().__init__(codes, truth, metric_of(metric, self.classes), weights)
        if self.metric.name == "log_loss":
            raise ValueError('log loss needs probabilities, not labels, or else method="blend"')
        self._ballots: dict[bool, Ballots] = {}  # with and without weights, packed on first use

    def _outcomes(self, ensembles: Array, *, weighted: bool) -> Array:
        if weighted not in self._ballots:
            gains = self.gains if weighted else np.ones_like(self.gains)
            self._ballots[weighted] = pack(self.codes, self.truth, gains, len(self.classes))
        return super()._outcomes(ensembles, weighted=weighted)

    def _tally(self, ensembles: Array, weighted: bool, results: Array) -> None:
        tally(self._ballots[weighted], ensembles, weighted, results)

    def combine(self, votes: Array) -> Array:
        members = np.flatnonzero(votes)
        totals = _class_totals(self.codes, members, votes[members].astype(float), len(self.classes))
        return totals / votes.sum()

    def smooth_losses(self, mask: Array, step: int) -> Array:
        """The mean of 1 - sqrt(p), where p is the true class's softmax of votes / sqrt(size)."""
        members = np.flatnonzero(mask)
        candidates = members if step < 0 else np.arange(self.n_members)
        rate = SHARPNESS / np.sqrt(len(members) + step)
        candidate_losses = np.zeros(len(candidates))
        _add_smooth_losses(
            *self._contested,
            n_classes=len(self.classes),
            members=members,
            candidates=candidates,
            decay=np.exp(-rate * np.arange(len(members) + 1)),
            step_factor=np.exp(rate * step),
            counts=np.empty(self.n_members + 1, np.int64),
            loss_by_slot=np.empty(self.n_members + 1),
            losses=candidate_losses,
        )
        losses = np.zeros(self.n_members)
        losses[candidates] = candidate_losses
        return losses

    @cached_property
    def _contested(self) -> tuple[Array, Array, Array]:
        """The samples that members disagree on; the others add the same loss to every ensemble.

        Returns their votes as slots (see `_number_slots`), numbers of slots, and importance.
        """
        is_contested = (self.codes != self.codes[:, :1]).any(axis=1)
        codes = self.codes[is_contested]
        slots = np.empty(codes.shape, np.uint16)
        n_slots = np.ones(len(codes), np.int64)
        slot_of, last_seen_on = np.full((2, len(self.classes)), -1)
        _number_slots(codes, self.truth[is_contested], slot_of, last_seen_on, slots, n_slots)
        return slots, n_slots, self.importance[is_contested]


@kernel
def _class_totals(codes: Array, members: Array, votes: Array, n_classes: int) -> Array:
    """The (samples, classes) votes of the given members, each weighted by its entry of `votes`."""
    totals = np.zeros((len(codes), n_classes))
    for sample in range(len(codes)):
        for voter in range(len(members)):
            code = codes[sample, np.uint64(members[voter])]
            totals[sample, np.uint64(code)] += votes[voter]
    return totals


@bare_kernel
def _number_slots(
    codes: Array, truth: Array, slot_of: Array, last_seen_on: Array, slots: Array, n_slots: Array
) -> None:
    """Give each sample's true class the slot 0, and the others that have a vote 1, 2, and so on."""
    for sample in range(len(codes)):
        slot_of[truth[sample]] = 0
        last_seen_on[truth[sample]] = sample
        for member, code in enumerate(codes[sample]):
            if last_seen_on[code] != sample:
                last_seen_on[code] = sample
                slot_of[code] = n_slots[sample]
                n_slots[sample] += 1
            slots[sample, member] = slot_of[code]


@bare_kernel
def _add_smooth_losses(
    slots: Array,
    n_slots: Array,
    importance: Array,
    n_classes: int,
    members: Array,
    candidates: Array,
    decay: Array,
    step_factor: float,
    counts: Array,
    loss_by_slot: Array,
    losses: Array,
) -> None:
    """Add to `losses` that of `members` with each candidate's vote added or removed.

    In the softmax, a class that is n votes behind the leader has the term `decay[n]`. The
    candidate's vote multiplies one class's term by `step_factor`, so a sample has only as many
    different losses as it has slots.
    """
    for sample in range(len(slots)):
        votes = slots[sample]
        n_used = n_slots[sample]
        for slot in range(n_used):
            counts[slot] = 0
        for member in members:
            counts[votes[np.uint64(member)]] += 1
        most_votes = 0
        for slot in range(n_used):
            most_votes = max(most_votes, counts[slot])

        total = (n_classes - n_used) * decay[most_votes]  # the classes that nobody voted for
        for slot in range(n_used):
            total += decay[most_votes - counts[slot]]
        true_term = decay[most_votes - counts[0]]
        for slot in range(n_used):
            new_total = total + decay[most_votes - counts[slot]] * (step_factor - 1)
            probability = true_term * (step_factor if slot == 0 else 1.0) / new_total
            loss_by_slot[slot] = importance[sample] * (1 - np.sqrt(probability))
        for candidate in range(len(candidates)):
            losses[candidate] += loss_by_slot[votes[np.uint64(candidates[candidate])]]
