"""Forward selection with swaps, on a smooth loss that overfits less than a count of errors.

`search` grows an ensemble one member at a time, and after each addition swaps weak members for
better ones. Every member adds a small penalty to the loss, which gives two estimates of the right
size. The *observed* size has the lowest penalised loss on the search rows. The *expected* size is
the largest whose last member should still help, to judge by how much the members disagree.

The best size on held-out rows is mostly noise. So `choose` keeps the expected size, unless those
rows give clear evidence for another.
"""

import numpy as np

from coterie.core import Array
from coterie.core.metrics import BRIER
from coterie.selection.scoring.scorer import Scorer
from coterie.selection.searches.problem import Problem

MAX_SIZE_TO_SWAP = 32  # larger ensembles only grow: one member hardly matters there
SWAP_TRIES = 4  # how many of the least useful members are offered for a swap
MEMBER_PENALTY = 0.006  # the fraction of the smooth loss that a member must be seen to remove
MIN_EXPECTED_GAIN = 0.0009  # the fraction of a member's error that one more should remove
SMALL_SIZE = 3  # so few members barely fit the search rows, so all rows may judge them
PATIENCE = 10  # sizes that are tried beyond both estimates


def search(problem: Problem) -> Array:
    """Returns one ensemble of each size, from one member up."""
    mask = np.zeros(problem.n_members, bool)
    ensembles, losses, should_help = [], [], []
    while addition := _best_addition(problem, mask):
        newcomer, loss = addition
        mask[newcomer] = True
        while swap := _better_swap(problem, mask, loss):
            leaver, newcomer, loss = swap
            mask[leaver], mask[newcomer] = False, True
        problem.evaluate(mask[None])  # enters it in the history
        ensembles.append(mask.copy())
        losses.append(loss)
        should_help.append(_last_member_should_help(problem, mask))
        if len(ensembles) >= max(_estimate_sizes(problem, losses, should_help)) + PATIENCE:
            break
    return np.array(ensembles)


def choose(ensembles: Array, problem: Problem, held_out: Problem) -> int:
    """The index of the ensemble to keep, among those that `search` returned.

    It has the expected size, unless a very small one does as well or a smaller one clearly better.
    """
    masks = ensembles > 0
    losses = [_penalised_loss(problem, mask) for mask in masks]
    held_out_losses = np.array([_penalised_loss(held_out, mask) for mask in masks])
    should_help = [_last_member_should_help(problem, mask) for mask in masks]
    observed_size, size = _estimate_sizes(problem, losses, should_help)
    # A large pool can fit few rows ever better, so a larger observed size must be confirmed.
    if observed_size > size and held_out_losses[observed_size - 1] < held_out_losses[size - 1]:
        size = observed_size

    scorers = (problem.scorer, held_out.scorer)
    summed_losses = [scorer.n_samples * scorer.score(masks[:size]).loss for scorer in scorers]
    on_all_rows = np.sum(summed_losses, axis=0)
    if on_all_rows[:SMALL_SIZE].min() <= on_all_rows[-1]:
        return int(on_all_rows[:SMALL_SIZE].argmin())
    return _clearly_best(ensembles[:size], held_out_losses[:size], held_out.scorer)


def _clearly_best(ensembles: Array, losses: Array, scorer: Scorer) -> int:
    """The index of the last and largest ensemble, unless another beats it by more than chance."""
    size = len(ensembles)
    # Chance moves a loss of n rows by about sqrt(n) rows, and less between two large ensembles.
    one_row = 1 / scorer.n_samples
    dissimilarity = np.sqrt(1 / np.arange(1, size + 1) - 1 / size)
    noise = (np.sqrt(abs(losses[-1]) * one_row) + one_row) * np.minimum(6 * dissimilarity, 1)
    ranking = (losses + noise).argsort(kind="stable").tolist()
    # On noisy rows the smooth loss rises with the size though errors fall, so Brier's must agree.
    brier_to_match = _brier(scorer, ensembles[-1])
    return next(index for index in ranking if _brier(scorer, ensembles[index]) <= brier_to_match)


def _brier(scorer: Scorer, votes: Array) -> float:
    return BRIER.loss(scorer.truth, scorer.combine(votes), scorer.importance)


def _estimate_sizes(
    problem: Problem, losses: list[float], should_help: list[bool]
) -> tuple[int, int]:
    """The observed size and the expected one. Both lists have an entry for each size.

    Few rows show only the first members' gain, so the expected size may be the larger, but only
    up to about twice the observed one (more if `problem.sparsity` is low).
    """
    observed = int(np.argmin(losses)) + 1
    largest = 1 + int(2 * (observed - 1) / problem.sparsity**0.5)
    helpful_sizes = [size for size, helps in enumerate(should_help[:largest], 1) if helps]
    return observed, max(helpful_sizes, default=1)


def _last_member_should_help(problem: Problem, mask: Array) -> bool:
    """Whether the ensemble's last member can be expected to remove enough of the error.

    Of the ambiguity of k similar members, averaging removes all but 1 / k. So the last member
    removes about 1 / k² of it.
    """
    gain = problem.scorer.score(mask).ambiguity[0] / mask.sum() ** 2
    return bool(gain > problem.sparsity * MIN_EXPECTED_GAIN * problem.scorer.errors[mask].mean())


def _losses_after_step(problem: Problem, mask: Array, step: int, candidates: Array) -> Array:
    """The penalised loss with each candidate added (step 1) or removed (step -1)."""
    scorer = problem.scorer
    losses = scorer.smooth_losses(mask, step)[candidates]
    if not scorer.smooth_follows_metric:
        toggled = mask ^ (candidates[:, None] == np.arange(len(mask)))
        losses = losses + scorer.score(toggled).loss
    charges = problem.budget.charges
    penalty = problem.sparsity * MEMBER_PENALTY * (charges[mask].sum() + step * charges[candidates])
    # The penalty is a fraction of the loss. Without a floor, it would vanish as the loss does.
    floor = MIN_EXPECTED_GAIN / MEMBER_PENALTY * scorer.errors.min()
    return losses + np.maximum(np.abs(losses), floor) * np.expm1(penalty)


def _without(mask: Array, member: int) -> Array:
    return mask & (np.arange(len(mask)) != member)


def _penalised_loss(problem: Problem, mask: Array) -> float:
    """That of the ensemble as it is: take one member out, and ask for the loss with it added."""
    member = int(mask.argmax())
    return _losses_after_step(problem, _without(mask, member), 1, np.array([member]))[0]


def _best_addition(problem: Problem, mask: Array) -> tuple[int, float] | None:
    """The best member to add and the loss with it, or None if the budget allows no other."""
    newcomers = np.flatnonzero(problem.budget.can_join(np.flatnonzero(mask)))
    if not len(newcomers):
        return None
    losses = _losses_after_step(problem, mask, 1, newcomers)
    return newcomers[losses.argmin()], losses.min()


def _better_swap(problem: Problem, mask: Array, loss: float) -> tuple[int, int, float] | None:
    """A member to remove, one to add and the new loss, if a swap is found that lowers `loss`."""
    members = np.flatnonzero(mask)
    if not (1 < len(members) <= MAX_SIZE_TO_SWAP and problem.scorer.smooth_follows_metric):
        return None
    least_useful_first = _losses_after_step(problem, mask, -1, members).argsort(kind="stable")
    for leaver in members[least_useful_first[:SWAP_TRIES]]:
        if addition := _best_addition(problem, _without(mask, leaver)):
            newcomer, new_loss = addition
            if new_loss < loss - 1e-12:
                return leaver, newcomer, new_loss
    return None
