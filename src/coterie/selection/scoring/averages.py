"""Scores ensembles that average their members' probabilities.

A member's answer for one sample and class is packed into one integer, a *cell*: the probability
in fixed point in the high bits, and in the low bits a 1 if that class is the member's most
probable. Adding cells adds up the probabilities and counts the votes at once. The sums are exact,
so one ensemble's can be updated into the next one's by adding and removing the members that differ.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from coterie.core import Array
from coterie.core.compiled import in_threads, kernel
from coterie.core.labels import CODE
from coterie.core.metrics import LOG_LOSS, LOG_LOSS_FLOOR
from coterie.selection.scoring.scorer import MAX_VOTES, Scorer

_FIXED_POINT_ONE = 2**32
_VOTE_BITS = MAX_VOTES.bit_length()  # so MAX_VOTES is also the mask of a cell's low bits
_BLOCK = 64  # samples whose cells are added together
_VALUES_PER_CHUNK = 2**21  # bounds the memory of a matrix product


class Averages(Scorer):
    """Scores ensembles by the mean of (samples, members, classes) probabilities.

    Ambiguity is the fraction of members whose most probable class is not the ensemble's.

    Parameters
    ----------
    probabilities : array of shape (samples, members, classes)
        Each member's probabilities.
    truth : array of shape (samples,)
        The true classes, as positions along the last axis of `probabilities`.
    metric : str or scorer
        What the scores' `loss` measures.
    sample_weight : array of shape (samples,), optional
        How much each sample counts in the accuracy and the loss.
    """

    _VOTES_PER_THREAD = 2**23

    def __init__(
        self,
        probabilities: ArrayLike,
        truth: Array,
        *,
        metric: Any = "accuracy",
        sample_weight: Array | None = None,
    ) -> None:
        self.probabilities = np.ascontiguousarray(probabilities, float)
        codes, are_valid = _most_probable(self.probabilities)
        if not are_valid:
            raise ValueError("probabilities must lie between 0 and 1, with no missing values")
        super().__init__(codes, truth, metric, sample_weight)

        # Where every member prefers one class, so does every mean.
        is_unanimous = (self.codes == self.codes[:, :1]).all(axis=1)
        self._n_unanimous = is_unanimous.sum()
        self._certain_gains = self.gains[is_unanimous & (self.codes[:, 0] == truth)]
        self._contested = np.flatnonzero(~is_unanimous)

        # Cells are (blocks, members and a blank one, classes x samples in a block).
        n_blocks = math.ceil(len(self._contested) / _BLOCK)
        n_classes = self.probabilities.shape[2]
        self._cells = np.zeros((n_blocks, self.n_members + 1, n_classes * _BLOCK), np.int64)
        self._is_packed = np.zeros(self.n_members, bool)

    def _outcomes(self, ensembles: Array, *, weighted: bool) -> Array:
        # Members are packed on first use: scoring a few candidates touches few of them.
        unpacked = np.flatnonzero(ensembles.any(axis=0) & ~self._is_packed)

        def pack(part: slice) -> None:
            _pack(self.probabilities, self.codes, self._contested, unpacked[part], self._cells)

        in_threads(pack, len(unpacked), grain=2**18 // self.probabilities[:, 0].size + 1)
        self._is_packed[unpacked] = True
        return super()._outcomes(ensembles, weighted=weighted)

    def _tally(self, ensembles: Array, weighted: bool, results: Array) -> None:
        if weighted:
            results[:, 0] = self._certain_gains.sum()
            gains = self.gains[self._contested]
        else:
            results[:, 0] = len(self._certain_gains)
            gains = np.ones(len(self._contested), np.int64)
        results[:, 1] = self._n_unanimous * ensembles.sum(axis=1, dtype=np.int64)
        _tally_contested(self._cells, self.truth[self._contested], gains, ensembles, results)

    def _loss(self, ensembles: Array, accuracy: Array) -> Array:
        if self.metric.name != LOG_LOSS.name:
            return super()._loss(ensembles, accuracy)
        losses = np.empty(len(ensembles))
        chunk_size = _VALUES_PER_CHUNK // self.n_samples + 1
        for start in range(0, len(ensembles), chunk_size):
            chunk = slice(start, start + chunk_size)
            weights = ensembles[chunk].astype(float)
            means = weights @ self._likelihoods / weights.sum(axis=1, keepdims=True)
            losses[chunk] = self._log_losses(means)
        return losses

    def _log_losses(self, likelihoods: Array) -> Array:
        """The log loss of each row of (ensembles, samples) probabilities of the true class."""
        return -np.average(np.log(likelihoods.clip(LOG_LOSS_FLOOR)), axis=1, weights=self.weights)

    def combine(self, votes: Array) -> Array:
        totals = np.zeros_like(self._by_member[0])
        for member in np.flatnonzero(votes):
            totals += votes[member] * self._by_member[member]
        return totals / votes.sum()

    def smooth_losses(self, mask: Array, step: int) -> Array:
        """The Brier score of the mean; or the log loss, if that is the metric."""
        new_size = mask.sum() + step
        if self.metric.name == LOG_LOSS.name:
            totals = mask @ self._likelihoods + step * self._likelihoods
            return self._log_losses(totals / new_size)
        # The expansion of (w + step e) G (w + step e), for each member's unit vector e.
        cross_terms = self._error_products @ mask
        totals = cross_terms @ mask + 2 * step * cross_terms + self._error_products.diagonal()
        return totals / new_size**2

    @cached_property
    def _by_member(self) -> Array:
        """The probabilities as (members, samples, classes)."""
        return self.probabilities.swapaxes(0, 1).copy()

    @cached_property
    def _likelihoods(self) -> Array:
        """(members, samples) probabilities of the true class."""
        return self.probabilities[np.arange(self.n_samples), :, self.truth].T.copy()

    @cached_property
    def _error_products(self) -> Array:
        """The matrix G for which w G w is the Brier score of the mean with the weights w."""
        products = np.zeros((self.n_members, self.n_members))
        root_importance = np.sqrt(self.importance)
        chunk_size = _VALUES_PER_CHUNK // self.probabilities[0].size + 1
        for start in range(0, self.n_samples, chunk_size):
            chunk = slice(start, start + chunk_size)
            errors = self.probabilities[chunk].swapaxes(0, 1).copy()
            errors[:, np.arange(errors.shape[1]), self.truth[chunk]] -= 1
            weighted_errors = (errors * root_importance[chunk, None]).reshape(self.n_members, -1)
            products += weighted_errors @ weighted_errors.T
        return products


@kernel
def _most_probable(probabilities: Array) -> tuple[Array, bool]:
    """Each member's most probable class, and whether all the values are probabilities."""
    codes = np.zeros(probabilities.shape[:2], CODE)
    are_valid = True
    for sample in range(len(probabilities)):
        for member in range(probabilities.shape[1]):
            best_code = 0
            highest = -1.0
            for code in range(probabilities.shape[2]):
                probability = probabilities[sample, member, code]
                are_valid &= (probability >= 0) & (probability <= 1 + 1e-6)
                best_code = code if probability > highest else best_code
                highest = max(highest, probability)
            codes[sample, member] = best_code
    return codes, are_valid


@kernel
def _pack(probabilities: Array, codes: Array, samples: Array, members: Array, cells: Array) -> None:
    """Write the cells of the given samples and members."""
    for block in range(len(cells)):
        for member in members:
            member_cells = cells[block, member]
            for lane, sample in enumerate(samples[block * _BLOCK : (block + 1) * _BLOCK]):
                for code in range(probabilities.shape[2]):
                    fixed = np.int64(probabilities[sample, member, code] * _FIXED_POINT_ONE + 0.5)
                    member_cells[code * _BLOCK + lane] = fixed << _VOTE_BITS
                member_cells[codes[sample, member] * _BLOCK + lane] += 1


@kernel
def _plan_steps(ensembles: Array) -> tuple[Array, Array, Array]:
    """How to reach each ensemble's sums from the one before, or from zero if that is shorter.

    Returns the steps, each a member to add and one to remove (either may be the blank one); where
    each ensemble's steps begin; and whether it starts from zero.
    """
    n_members = ensembles.shape[1]
    steps = np.full((int(ensembles.sum()), 2), n_members, np.int16)
    starts = np.zeros(len(ensembles) + 1, np.int64)
    from_zero = np.ones(len(ensembles), np.bool_)
    previous = np.zeros(n_members, np.int64)
    for ensemble in range(len(ensembles)):
        votes = ensembles[ensemble]
        n_votes = n_removed = 0
        for member in range(n_members):
            n_votes += votes[member]
            n_removed += max(previous[member] - votes[member], 0)
        from_zero[ensemble] = ensemble == 0 or n_removed >= n_votes
        next_addition = next_removal = starts[ensemble]
        for member in range(n_members):
            change = votes[member] - (0 if from_zero[ensemble] else previous[member])
            for _ in range(change):
                steps[next_addition, 0] = member
                next_addition += 1
            for _ in range(-change):
                steps[next_removal, 1] = member
                next_removal += 1
            previous[member] = votes[member]
        starts[ensemble + 1] = max(next_addition, next_removal)
    return steps, starts, from_zero


@kernel
def _tally_contested(
    cells: Array, truth: Array, gains: Array, ensembles: Array, results: Array
) -> None:
    """Add to `results` what each ensemble gains, and the votes that agree with its decisions."""
    steps, starts, from_zero = _plan_steps(ensembles)
    n_cells = cells.shape[2]
    totals = np.zeros(n_cells, np.int64)
    best, winner = np.zeros(_BLOCK, np.int64), np.zeros(_BLOCK, np.int64)
    for block in range(len(cells)):
        block_truth, block_gains = truth[block * _BLOCK :], gains[block * _BLOCK :]
        for ensemble in range(len(ensembles)):
            if from_zero[ensemble]:
                totals[:] = 0
            for step in range(starts[ensemble], starts[ensemble + 1]):
                added, removed = cells[block, steps[step, 0]], cells[block, steps[step, 1]]
                for cell in range(n_cells):
                    totals[cell] += added[cell] - removed[cell]

            for lane in range(_BLOCK):
                best[lane] = totals[lane]
                winner[lane] = 0
            for code in range(1, n_cells // _BLOCK):
                class_totals = totals[code * _BLOCK :]
                for lane in range(_BLOCK):
                    # With the low bits all set, only a higher probability is ahead, not more votes.
                    is_ahead = class_totals[lane] > (best[lane] | MAX_VOTES)
                    best[lane] = class_totals[lane] if is_ahead else best[lane]
                    winner[lane] = code if is_ahead else winner[lane]

            gain = winning_votes = 0
            for lane in range(min(_BLOCK, len(block_truth))):
                gain += block_gains[lane] * (winner[lane] == block_truth[lane])
                winning_votes += best[lane] & MAX_VOTES
            results[ensemble, 0] += gain
            results[ensemble, 1] += winning_votes
