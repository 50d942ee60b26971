"""A hedge for the blend, where the classes are nearly separable.

There a handful of rows make up the whole loss. They can't show which member is best, or how far
its probabilities may be sharpened, and one confident mistake on new rows can double the loss. A
plain mean of probabilities makes no such claims. So a mean is mixed into the blend, with the
greatest share that the rows give no evidence against.
"""

from dataclasses import replace

import numpy as np

from coterie.core import Array
from coterie.core.answers import MemberAnswers, as_probabilities
from coterie.core.budget import Budget
from coterie.core.metrics import LOG_LOSS_FLOOR
from coterie.selection.combiners import Blend

_FEW_MISTAKES = 100.0  # a log loss, summed over the rows, up to which the blend is hedged
_SEPARABLE = 0.25  # if it is also under this share of the loss without any member
_TOLERANCE = 1.0  # the log-likelihood that the hedge may cost
# The weights that are tried for the mean; the blend gets the rest.
_MIXES = np.array([0, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.98])
_ROUNDS = 25
_SHORTLIST = 50  # of the best members, from which the mean is chosen
_PRICE = 0.001  # the share of its loss that a new member of average cost must take off the mean


def hedged(blend: Blend, rows: MemberAnswers, budget: Budget, allowed: Array) -> Blend:
    """The blend with a mean of `allowed` members mixed in, if the classes are nearly separable."""
    weights, totals = rows.row_weights, rows.class_totals
    of_blend = blend.apply(rows.answers)[np.arange(len(rows)), rows.truth]
    prior_loss = _losses(totals[rows.truth] / totals.sum(), weights)
    if not _losses(of_blend, weights) < min(_FEW_MISTAKES, _SEPARABLE * prior_loss):
        return blend
    mean_weights, of_mean = _greedy_mean(blend.members, rows, budget, allowed)
    losses = _losses(of_blend + _MIXES[:, None] * (of_mean - of_blend), weights)
    share = _MIXES[losses <= losses[0] + _TOLERANCE].max()
    if share == 0:
        return blend
    members = np.union1d(blend.members, np.flatnonzero(mean_weights))
    coefficients = np.zeros((1, len(members)))
    coefficients[:, members.searchsorted(blend.members)] = blend.coefficients
    hedge = share * mean_weights[members]
    return replace(blend, members=members, coefficients=coefficients, hedge=hedge)


def _greedy_mean(
    free: Array, rows: MemberAnswers, budget: Budget, allowed: Array
) -> tuple[Array, Array]:
    """Caruana's greedy selection by log loss, in which members that are not `free` have a price.

    It gives a weight for each member of the pool, and each row's probability of its true class.
    """
    weights, everyone = rows.row_weights, np.arange(len(rows))

    def of_truth(member: int | np.integer) -> Array:
        probabilities = as_probabilities(rows.answers[:, [int(member)]], rows.n_classes)
        return probabilities[everyone, 0, rows.truth]

    shortlist = np.flatnonzero(allowed)
    if len(shortlist) > _SHORTLIST:
        alone = [_losses(of_truth(member), weights) for member in shortlist]
        shortlist = shortlist[np.argsort(alone, kind="stable")[:_SHORTLIST]]
    shortlist = np.union1d(shortlist, free)
    chances = np.array([of_truth(member) for member in shortlist])

    votes, total = np.zeros(rows.n_members), np.zeros(len(rows))
    prefixes = []
    for size in range(1, _ROUNDS + 1):
        asked = np.union1d(free, np.flatnonzero(votes))
        prices = np.where(budget.can_join(asked), _PRICE * budget.charges, np.inf)
        prices[asked] = 0
        losses = _losses((total + chances) / size, weights)
        best = (losses + (losses.min() + 1e-9) * prices[shortlist]).argmin()
        votes[shortlist[best]] += 1
        total += chances[best]
        prefixes.append((losses[best], votes / size, total / size))
    _, mean_weights, of_mean = min(prefixes, key=lambda prefix: prefix[0])
    return mean_weights, of_mean


def _losses(of_truth: Array, weights: Array) -> Array:
    """The summed log loss, from (..., rows) probabilities of the true class."""
    return -np.log(of_truth.clip(LOG_LOSS_FLOOR)) @ weights
