"""Ensembles that average probabilities."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from coterie.compiled import Array, kernel
from coterie.data.labels import CODE
from coterie.voting.scores import MAX_VOTES, Scorer

LOG_LOSS_FLOOR = 1e-15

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

    def __init__(self, probabilities: ArrayLike, truth: Array, *, metric: str = "accuracy") -> None:
        self.probabilities = shares = np.ascontiguousarray(probabilities, float)
        if shares.size and not (shares.min() >= 0 and shares.max() <= 1 + 1e-6):
            raise ValueError("probabilities must lie between 0 and 1, with no missing values")
        super().__init__(shares.argmax(axis=2).astype(CODE), truth, metric)
        # Where every member prefers one class, so does every mean.
        agreed = (self.codes == self.codes[:, :1]).all(axis=1)
        self._settled = self.worth[agreed & (self.codes[:, 0] == truth)], agreed.sum()
        self._open = np.flatnonzero(~agreed)
        self._cells = _pack(shares, self.codes, self._open)

    def _tally(self, ensembles: Array, weighted: bool, results: Array) -> None:
        right, agreed = self._settled
        worth = self.worth[self._open] if weighted else np.ones(len(self._open), np.int64)
        results[:, 0] = right.sum() if weighted else len(right)
        results[:, 1] = agreed * ensembles.sum(axis=1, dtype=np.int64)
        _tally(self._cells, self.truth[self._open], worth, ensembles, results)

    def _loss(self, ensembles: Array, accuracy: Array) -> Array:
        if self.metric != "log_loss":
            return super()._loss(ensembles, accuracy)
        losses, step = np.empty(len(ensembles)), 2**21 // self.n_samples + 1
        for start in range(0, len(ensembles), step):
            weights = ensembles[start : start + step].astype(float)
            means = weights @ self._chances / weights.sum(axis=1, keepdims=True)
            losses[start : start + step] = -np.log(means.clip(LOG_LOSS_FLOOR)).mean(axis=1)
        return losses

    def decide(self, weights: Array) -> Array:
        chosen = np.flatnonzero(weights)
        fixed = np.rint(self.probabilities[:, chosen] * _ONE)
        return (weights[chosen].astype(float) @ fixed).argmax(axis=1)

    def smooth_losses(self, mask: Array, step: int) -> Array:
        """The Brier score of the mean; or the log loss, if that is the metric."""
        if self.metric == "log_loss":
            means = (mask @ self._chances + step * self._chances) / (mask.sum() + step)
            return -np.log(means.clip(LOG_LOSS_FLOOR)).mean(axis=1)
        shared = self._error_products @ mask
        total = shared @ mask + 2 * step * shared + self._error_products.diagonal()
        return total / (mask.sum() + step) ** 2

    @cached_property
    def _chances(self) -> Array:
        """(members, samples) probabilities of the true class."""
        return self.probabilities[np.arange(self.n_samples), :, self.truth].T.copy()

    @cached_property
    def _error_products(self) -> Array:
        """The matrix G for which w G w is the Brier score of the blend w."""
        products = np.zeros((self.n_members, self.n_members))
        roots, step = (
            np.sqrt(self.worth / self.worth.sum()),
            2**21 // self.probabilities[0].size + 1,
        )
        for start in range(0, self.n_samples, step):
            rows = slice(start, start + step)
            errors = self.probabilities[rows].swapaxes(0, 1).copy()
            errors[:, np.arange(errors.shape[1]), self.truth[rows]] -= 1
            flat = (errors * roots[rows, None]).reshape(self.n_members, -1)
            products += flat @ flat.T
        return products


@kernel
def _pack(shares: Array, codes: Array, samples: Array) -> Array:
    """Cells as (blocks, members, classes x samples in a block)."""
    _, n_members, n_classes = shares.shape
    cells = np.zeros((-(-len(samples) // _BLOCK), n_members, n_classes * _BLOCK), np.int64)
    for place, sample in enumerate(samples):
        for member in range(n_members):
            for code in range(n_classes):
                fixed = np.int64(np.rint(shares[sample, member, code] * _ONE))
                cell = (fixed << _VOTE_BITS) + (codes[sample, member] == code)
                cells[place // _BLOCK, member, code * _BLOCK + place % _BLOCK] = cell
    return cells


@kernel
def _steps(ensembles: Array) -> tuple[Array, Array]:
    """Each ensemble as (member, change) steps from the one before, or from none (member -1)."""
    steps = np.empty((np.count_nonzero(ensembles) + len(ensembles), 2), np.int16)
    starts = np.zeros(len(ensembles) + 1, np.int64)
    before = np.zeros(ensembles.shape[1], np.int64)
    at = 0
    for ensemble in range(len(ensembles)):
        votes = ensembles[ensemble]
        extra = 0
        for member in range(len(votes)):
            extra += int(votes[member] != before[member]) - int(votes[member] != 0)
        if extra > 0 or ensemble == 0:
            before[:], steps[at, 0] = 0, -1
            at += 1
        for member in range(len(votes)):
            if votes[member] != before[member]:
                steps[at, 0], steps[at, 1] = member, votes[member] - before[member]
                before[member] = votes[member]
                at += 1
        starts[ensemble + 1] = at
    return steps, starts


@kernel
def _tally(cells: Array, truth: Array, worth: Array, ensembles: Array, results: Array) -> None:
    steps, starts = _steps(ensembles)
    width = cells.shape[2]
    totals = np.zeros(width, np.int64)
    best, winner = np.zeros(_BLOCK, np.int64), np.zeros(_BLOCK, np.int64)
    for block in range(len(cells)):
        own_truth, own_worth = truth[block * _BLOCK :], worth[block * _BLOCK :]
        for ensemble in range(len(ensembles)):
            for step in range(starts[ensemble], starts[ensemble + 1]):
                member, change = steps[step, 0], steps[step, 1]
                if member < 0:
                    totals[:] = 0
                    continue
                own, sign = cells[block, member], -np.int64(change < 0)
                for _ in range(abs(change)):
                    for at in range(width):
                        totals[at] += (own[at] ^ sign) - sign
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
