"""Forward selection with swaps, on a smooth loss that overfits less than a count of errors.

It stops where more members no longer pay. The best size on held-out rows is mostly noise, so they
overrule that size only on clear evidence.
"""

import numpy as np

from coterie.core import Array
from coterie.core.metrics import BRIER
from coterie.selection.scoring.scorer import Scorer
from coterie.selection.searches.problem import Problem

SWAP_SIZES = 32  # larger ensembles only grow: one member hardly matters there
SWAP_TRIES = 4  # of the least useful members
PRICE = 0.006  # the share of the smooth loss that a member must be seen to remove
EXPECTED_PRICE = 0.0009  # the share of a member's error that one more must be expected to remove
FEW = 3  # so few members barely fit the search rows, so all rows may judge them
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
        if len(ensembles) >= max(_sizes_that_pay(problem, losses, expected)) + PATIENCE:
            break
    return np.array(ensembles)


def choose(ensembles: Array, problem: Problem, check: Problem) -> int:
    """The place of the size that pays, unless a few members do as well, or fewer clearly better."""
    masks = ensembles > 0
    losses, held = (np.array([_loss(own, mask) for mask in masks]) for own in (problem, check))
    pays = [_expected_to_pay(problem, mask) for mask in masks]
    seen, size = _sizes_that_pay(problem, losses.tolist(), pays)
    if seen > size and held[seen - 1] < held[size - 1]:  # a large pool can fit few rows for ever
        size = seen
    scorers, few = (problem.scorer, check.scorer), min(FEW, size)
    measured = np.sum([own.n_samples * own.score(masks[:size]).loss for own in scorers], axis=0)
    if measured[:few].min() <= measured[-1]:
        return int(measured[:few].argmin())
    # Chance moves the loss by about its square root in rows; less between two large ensembles.
    one_row, unlike = 1 / check.scorer.n_samples, np.sqrt(1 / np.arange(1, size + 1) - 1 / size)
    noise = (np.sqrt(abs(held[size - 1]) * one_row) + one_row) * np.minimum(6 * unlike, 1)
    # On noisy rows the smooth loss rises with the size though errors fall, so Brier's must agree.
    most = _brier(check.scorer, ensembles[size - 1])
    better_first = (held[:size] + noise).argsort(kind="stable").tolist()
    return next(at for at in better_first if _brier(check.scorer, ensembles[at]) <= most)


def _brier(scorer: Scorer, votes: Array) -> float:
    return BRIER.loss(scorer.truth, scorer.shares(votes), scorer.importance)


def _sizes_that_pay(problem: Problem, losses: list[float], pays: list[bool]) -> tuple[int, int]:
    """As seen on the search rows, and as expected: few rows show only the first members' gain."""
    seen = int(np.argmin(losses)) + 1
    trusted = pays[: 1 + int(2 * (seen - 1) / problem.sparsity**0.5)]
    return seen, max((size for size, own in enumerate(trusted, 1) if own), default=1)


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
    # A share of a loss that is all but gone would be no price at all.
    least = EXPECTED_PRICE / PRICE * problem.scorer.errors.min()
    return losses + np.maximum(np.abs(losses), least) * np.expm1(price)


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
