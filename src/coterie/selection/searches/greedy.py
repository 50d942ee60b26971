"""Forward selection with replacement (Caruana, Niculescu-Mizil, Crew and Ksikes, 2004).

Each round gives one more vote to the member that lowers the loss most. A member can be picked
again, so the result is a weighted ensemble.
"""

import numpy as np

from coterie.core import Array
from coterie.selection.searches.problem import Problem

COST_PENALTY = 0.01  # the fraction of the loss that a member of average cost must remove


def search(problem: Problem) -> Array:
    """Returns one ensemble: the votes as they stood after the best round."""
    one_vote_for = np.eye(problem.n_members, dtype=np.uint8)
    penalties = _cost_penalties(problem)
    votes = np.zeros(problem.n_members, np.uint8)
    loss_alone = np.zeros(problem.n_members)
    ensembles, ensemble_losses = [], []
    for round_number in range(problem.rounds):
        eligible = np.flatnonzero((votes > 0) | problem.budget.can_join(np.flatnonzero(votes)))
        trials = votes + one_vote_for[eligible]
        losses = problem.evaluate(trials)[:, 0]
        if round_number == 0:
            loss_alone[eligible] = losses
        penalised = losses + np.abs(losses) * ((trials > 0) @ penalties)
        # Ties go to the member with the fewest votes, or the first one would never be outvoted.
        # Then they go to the cheapest, and then to the best by itself.
        keys = (loss_alone[eligible], penalties[eligible], votes[eligible], penalised)
        best = np.lexsort(keys)[0]
        votes = trials[best].copy()
        ensembles.append(votes)
        ensemble_losses.append(penalised[best])
    return ensembles[int(np.argmin(ensemble_losses))][None]


def _cost_penalties(problem: Problem) -> Array:
    """The fraction that each member adds to an ensemble's loss; none, unless costs are given."""
    if problem.costs is None:
        return np.zeros(problem.n_members)
    return COST_PENALTY * problem.costs / (problem.costs.mean() or 1)
