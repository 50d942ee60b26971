"""Ensembles that average probabilities."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from coterie.core import Array
from coterie.core.compiled import in_threads, kernel
from coterie.core.labels import CODE
from coterie.core.metrics import LOG_LOSS, LOG_LOSS_FLOOR
from coterie.selection.scoring.scorer import MAX_VOTES, Scorer

# A cell holds a probability in fixed point above a vote count. Its sums are exact, so one
# ensemble's totals can be updated into the next one's.
_ONE, _VOTE_BITS = 2**32, MAX_VOTES.bit_length()
_BLOCK = 64


class Averages(Scorer):
    """Scores ensembles by the mean of (samples, members, classes) probabilities.

    `truth` holds class positions. Ambiguity is the share of members whose own most probable class
    is not the ensemble's.
    """

    _thread_worth = 2**23

    def __init__(
        self,
        probabilities: ArrayLike,
        truth: Array,
        *,
        metric: Any = "accuracy",
        sample_weight: Array | None = None,
    ) -> None:
        self.probabilities = shares = np.ascontiguousarray(probabilities, float)
        codes, valid = _most_probable(shares)
        if not valid:
            raise ValueError("probabilities must lie between 0 and 1, with no missing values")
        super().__init__(codes, truth, metric, sample_weight)
        # Where every member prefers one class, so does every mean.
        agreed = (self.codes == self.codes[:, :1]).all(axis=1)
        self._settled = self.worth[agreed & (self.codes[:, 0] == truth)], agreed.sum()
        self._open = np.flatnonzero(~agreed)
        # Cells are (blocks, members and a blank one, classes x samples in a block).
        blocks = -(-len(self._open) // _BLOCK)
        self._cells = np.zeros((blocks, self.n_members + 1, shares.shape[2] * _BLOCK), np.int64)
        self._packed = np.zeros(self.n_members, bool)

    def _outcomes(self, ensembles: Array, *, weighted: bool) -> Array:
        # Members are packed on first use: scoring a few candidates touches few of them.
        new = np.flatnonzero(ensembles.any(axis=0) & ~self._packed)
        inputs = self.probabilities, self.codes, self._open
        grain = 2**18 // self.probabilities[:, 0].size + 1
        in_threads(lambda part: _pack(*inputs, new[part], self._cells), len(new), grain=grain)
        self._packed[new] = True
        return super()._outcomes(ensembles, weighted=weighted)

    def _tally(self, ensembles: Array, weighted: bool, results: Array) -> None:
        right, agreed = self._settled
        worth = self.worth[self._open] if weighted else np.ones(len(self._open), np.int64)
        results[:, 0] = right.sum() if weighted else len(right)
        results[:, 1] = agreed * ensembles.sum(axis=1, dtype=np.int64)
        _tally(self._cells, self.truth[self._open], worth, ensembles, results)

    def _loss(self, ensembles: Array, accuracy: Array) -> Array:
        if self.metric.name != LOG_LOSS.name:
            return super()._loss(ensembles, accuracy)
        losses, step = np.empty(len(ensembles)), 2**21 // self.n_samples + 1
        for start in range(0, len(ensembles), step):
            weights = ensembles[start : start + step].astype(float)
            means = weights @ self._chances / weights.sum(axis=1, keepdims=True)
            losses[start : start + step] = self._log_losses(means)
        return losses

    def _log_losses(self, chances: Array) -> Array:
        return -np.average(np.log(chances.clip(LOG_LOSS_FLOOR)), axis=1, weights=self.weights)

    def shares(self, votes: Array) -> Array:
        totals = np.zeros_like(self._by_member[0])
        for member in np.flatnonzero(votes):
            totals += votes[member] * self._by_member[member]
        return totals / votes.sum()

    def smooth_losses(self, mask: Array, step: int) -> Array:
        """The Brier score of the mean; or the log loss, if that is the metric."""
        if self.metric.name == LOG_LOSS.name:
            means = (mask @ self._chances + step * self._chances) / (mask.sum() + step)
            return self._log_losses(means)
        shared = self._error_products @ mask
        total = shared @ mask + 2 * step * shared + self._error_products.diagonal()
        return total / (mask.sum() + step) ** 2

    @cached_property
    def _by_member(self) -> Array:
        return self.probabilities.swapaxes(0, 1).copy()

    @cached_property
    def _chances(self) -> Array:
        """(members, samples) probabilities of the true class."""
        return self.probabilities[np.arange(self.n_samples), :, self.truth].T.copy()

    @cached_property
    def _error_products(self) -> Array:
        """The matrix G for which w G w is the Brier score of the blend w."""
        products = np.zeros((self.n_members, self.n_members))
        roots, step = np.sqrt(self.importance), 2**21 // self.probabilities[0].size + 1
        for start in range(0, self.n_samples, step):
            rows = slice(start, start + step)
            errors = self.probabilities[rows].swapaxes(0, 1).copy()
            errors[:, np.arange(errors.shape[1]), self.truth[rows]] -= 1
            flat = (errors * roots[rows, None]).reshape(self.n_members, -1)
            products += flat @ flat.T
        return products


@kernel
def _most_probable(shares: Array) -> tuple[Array, bool]:
    """Each member's class, and whether all the values are probabilities."""
    codes, valid = np.zeros(shares.shape[:2], CODE), True
    for sample in range(len(shares)):
        for member in range(shares.shape[1]):
            best, most = 0, -1.0
            for code in range(shares.shape[2]):
                share = shares[sample, member, code]
                valid &= (share >= 0) & (share <= 1 + 1e-6)
                best, most = code if share > most else best, max(most, share)
            codes[sample, member] = best
    return codes, valid


@kernel
def _pack(shares: Array, codes: Array, samples: Array, members: Array, cells: Array) -> None:
    for block in range(len(cells)):
        for member in members:
            own = cells[block, member]
            for lane, sample in enumerate(samples[block * _BLOCK : (block + 1) * _BLOCK]):
                for code in range(shares.shape[2]):
                    fixed = np.int64(shares[sample, member, code] * _ONE + 0.5)
                    own[code * _BLOCK + lane] = fixed << _VOTE_BITS
                own[codes[sample, member] * _BLOCK + lane] += 1


@kernel
def _steps(ensembles: Array) -> tuple[Array, Array, Array]:
    """Each ensemble as (add, remove) pairs of members, from the one before or else afresh."""
    n_members = ensembles.shape[1]
    steps = np.full((int(ensembles.sum()), 2), n_members, np.int16)
    starts, afresh = np.zeros(len(ensembles) + 1, np.int64), np.ones(len(ensembles), np.bool_)
    before = np.zeros(n_members, np.int64)
    for ensemble in range(len(ensembles)):
        votes, size, removed = ensembles[ensemble], 0, 0
        for member in range(n_members):
            size, removed = size + votes[member], removed + max(before[member] - votes[member], 0)
        afresh[ensemble] = ensemble == 0 or removed >= size
        adding = removing = starts[ensemble]
        for member in range(n_members):
            change = votes[member] - (0 if afresh[ensemble] else before[member])
            for _ in range(change):
                steps[adding, 0], adding = member, adding + 1
            for _ in range(-change):
                steps[removing, 1], removing = member, removing + 1
            before[member] = votes[member]
        starts[ensemble + 1] = max(adding, removing)
    return steps, starts, afresh


@kernel
def _tally(cells: Array, truth: Array, worth: Array, ensembles: Array, results: Array) -> None:
    steps, starts, afresh = _steps(ensembles)
    width = cells.shape[2]
    totals = np.zeros(width, np.int64)
    best, winner = np.zeros(_BLOCK, np.int64), np.zeros(_BLOCK, np.int64)
    for block in range(len(cells)):
        own_truth, own_worth = truth[block * _BLOCK :], worth[block * _BLOCK :]
        for ensemble in range(len(ensembles)):
            if afresh[ensemble]:
                totals[:] = 0
            for step in range(starts[ensemble], starts[ensemble + 1]):
                added, removed = cells[block, steps[step, 0]], cells[block, steps[step, 1]]
                for at in range(width):
                    totals[at] += added[at] - removed[at]
            for lane in range(_BLOCK):
                best[lane], winner[lane] = totals[lane], 0
            for code in range(1, width // _BLOCK):
                line = totals[code * _BLOCK :]
                for lane in range(_BLOCK):
                    ahead = line[lane] > (best[lane] | MAX_VOTES)
                    best[lane] = line[lane] if ahead else best[lane]
                    winner[lane] = code if ahead else winner[lane]
            won = agreeing = 0
            for lane in range(min(_BLOCK, len(own_truth))):
                won += own_worth[lane] * (winner[lane] == own_truth[lane])
                agreeing += best[lane] & MAX_VOTES
            results[ensemble, 0] += won
            results[ensemble, 1] += agreeing
