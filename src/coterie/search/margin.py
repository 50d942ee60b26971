"""Forward selection with swaps, on a smooth loss that overfits less than a count of errors."""

import numpy as np

from coterie.arrays import Array
from coterie.search.problem import Problem
from coterie.voting.scores import Scorer

SWAP_SIZES = 32  # larger ensembles only grow: one member hardly matters there
SWAP_TRIES = 4  # of the least useful members


def search(problem: Problem) -> Array:
    """One ensemble of each size."""
    mask = np.zeros(problem.n_members, bool)
    ensembles = []
    for size in range(1, problem.max_members + 1):
        newcomer, loss = _best_addition(problem.scorer, mask)
        mask[newcomer] = True
        while 1 < size <= SWAP_SIZES and (swap := _better_swap(problem.scorer, mask, loss)):
            leaver, newcomer, loss = swap
            mask[leaver], mask[newcomer] = False, True
        problem.evaluate(mask[None])
        ensembles.append(mask.copy())
    return np.array(ensembles)


def _best_addition(scorer: Scorer, mask: Array) -> tuple[int, float]:
    losses = np.where(mask, np.inf, scorer.smooth_losses(mask, 1))
    return int(losses.argmin()), losses.min()


def _better_swap(scorer: Scorer, mask: Array, loss: float) -> tuple[int, int, float] | None:
    members = np.flatnonzero(mask)
    without = scorer.smooth_losses(mask, -1)[members]
    for leaver in members[without.argsort(kind="stable")[:SWAP_TRIES]]:
        newcomer, new_loss = _best_addition(scorer, mask & (np.arange(len(mask)) != leaver))
        if new_loss < loss - 1e-12:
            return leaver, newcomer, new_loss
    return None
