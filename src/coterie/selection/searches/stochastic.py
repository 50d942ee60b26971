"""Stochastic search (Tremblay, Sabourin and Maupin, 2004).

The members are put in a random order, and the first one, the first two, and so on are evaluated.
That is repeated with new orders, for as many evaluations as a genetic search would make.
"""

import math

import numpy as np

from coterie.core import Array
from coterie.selection.searches.problem import Problem


def search(problem: Problem) -> Array:
    """Returns the best ensemble that was found of each size."""
    n_sizes = problem.max_members
    n_evaluations = problem.population_size * problem.generations
    n_orders = math.ceil(n_evaluations / n_sizes)
    ranks = problem.rng.random((n_orders, problem.n_members)).argsort().astype(np.int16)
    # Each evaluation takes the members of one order, up to a last rank.
    order, last_rank = np.divmod(np.arange(n_evaluations), n_sizes)

    def ensembles(evaluations: Array | slice) -> Array:
        member_ranks = ranks[order[evaluations]]
        masks = member_ranks <= last_rank[evaluations, None].astype(np.int16)
        return problem.budget.trim(masks, member_ranks)

    losses = np.full((n_orders, n_sizes), np.inf)
    for start in range(0, n_evaluations, problem.population_size):
        batch = slice(start, start + problem.population_size)
        losses[order[batch], last_rank[batch]] = problem.evaluate(ensembles(batch))[:, 0]
    best_of_each_size = losses.argmin(axis=0) * n_sizes + np.arange(n_sizes)
    return ensembles(best_of_each_size[:n_evaluations])
