"""Forward selection with replacement (Caruana, Niculescu-Mizil, Crew and Ksikes, 2004)."""

import numpy as np

from coterie.core import Array
from coterie.selection.searches.problem import Problem

PRICE = 0.01  # the share of the loss that a member of average cost must remove, if costs are given


def search(problem: Problem) -> Array:
    """Each round adds the vote that lowers the loss most. Keeps the best prefix of the rounds."""
    budget, singles = problem.budget, np.eye(problem.n_members, dtype=np.uint8)
    votes, alone = np.zeros(problem.n_members, np.uint8), np.zeros(problem.n_members)
    prices = np.zeros(problem.n_members) if problem.costs is None else _prices(problem.costs)
    prefixes: list[Array] = []
    losses = []
    for _ in range(problem.rounds):
        eligible = np.flatnonzero((votes > 0) | budget.room_for(np.flatnonzero(votes)))
        trials = votes + singles[eligible]
        trial_losses = problem.evaluate(trials)[:, 0]
        if not prefixes:
            alone[eligible] = trial_losses
        charged = trial_losses + np.abs(trial_losses) * ((trials > 0) @ prices)
        # Ties go to the member with the fewest votes, or the first one would never be outvoted.
        best = np.lexsort((alone[eligible], prices[eligible], votes[eligible], charged))[0]
        votes = trials[best].copy()
        prefixes.append(votes)
        losses.append(charged[best])
    return prefixes[int(np.argmin(losses))][None]


def _prices(costs: Array) -> Array:
    return PRICE * costs / (costs.mean() or 1)
