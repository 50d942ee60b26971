"""Forward selection with swaps, on a smooth loss that overfits less than a count of errors."""

import numpy as np

from coterie.arrays import Array
from coterie.search.problem import Problem

SWAP_SIZES = 32  # larger ensembles only grow: one member hardly matters there
SWAP_TRIES = 4  # of the least useful members
PRICE = 0.002  # the share of the smooth loss that a member must remove


def search(problem: Problem) -> Array:
    """One ensemble of each size, until more members no longer pay."""
    mask = np.zeros(problem.n_members, bool)
    ensembles: list[Array] = []
    charged: list[float] = []
    while addition := _best_addition(problem, mask):
        newcomer, loss = addition
        mask[newcomer] = True
        while 1 < mask.sum() <= SWAP_SIZES and (swap := _better_swap(problem, mask, loss)):
            leaver, newcomer, loss = swap
            mask[leaver], mask[newcomer] = False, True
        problem.evaluate(mask[None])
        ensembles.append(mask.copy())
        charged.append(loss)
        if len(ensembles) > 2 * np.argmin(charged) + 10:
            break
    return np.array(ensembles)


def _charged_losses(problem: Problem, mask: Array, step: int) -> Array:
    charges = problem.budget.charges
    prices = problem.sparsity * PRICE * (charges[mask].sum() + step * charges)
    return problem.scorer.smooth_losses(mask, step) * (1 + prices)


def _best_addition(problem: Problem, mask: Array) -> tuple[int, float] | None:
    room = problem.budget.room_for(np.flatnonzero(mask))
    if not room.any():
        return None
    losses = np.where(room, _charged_losses(problem, mask, 1), np.inf)
    return int(losses.argmin()), losses.min()


def _better_swap(problem: Problem, mask: Array, loss: float) -> tuple[int, int, float] | None:
    members = np.flatnonzero(mask)
    without = _charged_losses(problem, mask, -1)[members]
    for leaver in members[without.argsort(kind="stable")[:SWAP_TRIES]]:
        addition = _best_addition(problem, mask & (np.arange(len(mask)) != leaver))
        if addition and addition[1] < loss - 1e-12:
            return leaver, *addition
    return None
