"""Ranked search (Tremblay, Sabourin and Maupin, 2004)."""

import numpy as np

from coterie.core import Array
from coterie.selection.searches.problem import Problem


def search(problem: Problem) -> Array:
    """The best member, the best two, and so on."""
    alone = problem.scorer.score(np.eye(problem.n_members, dtype=bool))
    places = alone.loss.argsort(kind="stable").argsort()
    ensembles = problem.budget.trim(places <= np.arange(problem.max_members)[:, None], places)
    problem.evaluate(ensembles)
    return ensembles
