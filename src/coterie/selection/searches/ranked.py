"""Ranked search (Tremblay, Sabourin and Maupin, 2004).

The members are ranked by how well each does by itself, with no regard to how they combine.
"""

import numpy as np

from coterie.core import Array
from coterie.selection.searches.problem import Problem


def search(problem: Problem) -> Array:
    """Returns the best member, the best two, and so on."""
    alone = problem.scorer.score(np.eye(problem.n_members, dtype=bool))
    ranks = alone.loss.argsort(kind="stable").argsort()
    sizes = np.arange(1, problem.max_members + 1)
    ensembles = problem.budget.trim(ranks < sizes[:, None], ranks)
    problem.evaluate(ensembles)
    return ensembles
