"""Forward selection with swaps, on a smooth loss that overfits less than a count of errors.

It stops where more members no longer pay. The best size on held-out rows is mostly noise, so they
overrule that size only on clear evidence.
"""

from collections.abc import Sequence

import numpy as np

from coterie.arrays import Array
from coterie.search.problem import Problem

SWAP_SIZES = 32  # larger ensembles only grow: one member hardly matters there
SWAP_TRIES = 4  # of the least useful members
PRICE = 0.006  # the share of the smooth loss that a member must be seen to remove
EXPECTED_PRICE = 0.0009  # the share of a member's error that one more must be expected to remove
PATIENCE = 10  # sizes tried past the one that pays


def search(problem: Problem) -> Array:
    """One ensemble of each size."""
    mask = np.zeros(problem.n_members, bool)
    ensembles, losses, expected = [], [], []
    while addition := _best_addition(problem, mask):
        newcomer, loss = addition
        mask[newcomer] = True
        while swap := _better_swap(problem, mask, loss):
            leaver, newcomer, loss = swap
            mask[leaver], mask[newcomer] = False, True
        problem.evaluate(mask[None])
        ensembles.append(mask.copy())
        losses.append(loss)
        expected.append(_expected_to_pay(problem, mask))
        if len(ensembles) >= _size_that_pays(problem, losses, expected) + PATIENCE:
            break
    return np.array(ensembles)


def choose(ensembles: Array, problem: Problem, check: Problem) -> int:
    """The place of the size that pays, unless a smaller one is faultless or clearly better."""
    masks = ensembles > 0
    losses = [_loss(problem, mask) for mask in masks]
    expected = [_expected_to_pay(problem, mask) for mask in masks]
    masks = masks[: _size_that_pays(problem, losses, expected)]
    faultless = (problem.scorer.score(masks).loss == 0) & (check.scorer.score(masks).loss == 0)
    if faultless.any():
        return int(faultless.argmax())
    held = np.array([_loss(check, mask) for mask in masks])
    one_row = 1 / check.scorer.n_samples
    noise = np.sqrt(abs(held[-1]) * one_row) + one_row
    return int(held.argmin()) if held.min() < held[-1] - noise else len(masks) - 1


def _size_that_pays(problem: Problem, losses: Sequence[float], expected: Sequence[bool]) -> int:
    """Few rows show a gain only for the first members, so some more are taken on expectation."""
    seen = int(np.argmin(losses)) + 1
    trusted = expected[: int(2 * seen / problem.sparsity)]
    return max([seen, *(size for size, pays in enumerate(trusted, 1) if pays)])


def _expected_to_pay(problem: Problem, mask: Array) -> bool:
    """k like members average away all but 1 / k of their ambiguity: the last removes 1 / k²."""
    gain = problem.scorer.score(mask).ambiguity[0] / mask.sum() ** 2
    return bool(gain > problem.sparsity * EXPECTED_PRICE * problem.scorer.errors[mask].mean())


def _losses(problem: Problem, mask: Array, step: int, asked: Array) -> Array:
    """With each asked member added (step 1) or removed (-1): the loss, plus the members' price."""
    losses = problem.scorer.smooth_losses(mask, step)[asked]
    if not problem.scorer.smooth_follows_metric:
        losses = losses + problem.scorer.score(mask ^ (asked[:, None] == np.arange(len(mask)))).loss
    charges = problem.budget.charges
    price = problem.sparsity * PRICE * (charges[mask].sum() + step * charges[asked])
    return losses + np.abs(losses) * np.expm1(price)


def _loss(problem: Problem, mask: Array) -> float:
    first = np.flatnonzero(mask)[:1]
    return _losses(problem, mask & (np.arange(len(mask)) != first), 1, first)[0]


def _best_addition(problem: Problem, mask: Array) -> tuple[int, float] | None:
    newcomers = np.flatnonzero(problem.budget.room_for(np.flatnonzero(mask)))
    if not len(newcomers):
        return None
    losses = _losses(problem, mask, 1, newcomers)
    return newcomers[losses.argmin()], losses.min()


def _better_swap(problem: Problem, mask: Array, loss: float) -> tuple[int, int, float] | None:
    members = np.flatnonzero(mask)
    if not (1 < len(members) <= SWAP_SIZES and problem.scorer.smooth_follows_metric):
        return None
    for leaver in members[_losses(problem, mask, -1, members).argsort(kind="stable")[:SWAP_TRIES]]:
        addition = _best_addition(problem, mask & (np.arange(len(mask)) != leaver))
        if addition and addition[1] < loss - 1e-12:
            return leaver, *addition
    return None
