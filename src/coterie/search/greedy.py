"""Forward selection with replacement (Caruana, Niculescu-Mizil, Crew and Ksikes, 2004)."""

import numpy as np

from coterie.arrays import Array
from coterie.search.problem import Problem


def search(problem: Problem) -> Array:
    """Each round adds the vote that lowers the loss most. Keeps the best prefix of the rounds."""
    singles = np.eye(problem.n_members, dtype=np.uint8)
    alone = problem.evaluate(singles)[:, 0]
    prefixes, losses = [singles[alone.argmin()]], [alone.min()]
    for _ in range(1, problem.rounds):
        votes = prefixes[-1]
        eligible = np.flatnonzero((votes > 0) | (np.count_nonzero(votes) < problem.max_members))
        trials = votes + singles[eligible]
        trial_losses = problem.evaluate(trials)[:, 0]
        # Ties go to the member with the fewest votes, or the first one would never be outvoted.
        best = np.lexsort((alone[eligible], votes[eligible], trial_losses))[0]
        prefixes.append(trials[best].copy())
        losses.append(trial_losses[best])
    return prefixes[int(np.argmin(losses))][None]
