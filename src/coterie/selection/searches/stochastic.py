"""Stochastic search (Tremblay, Sabourin and Maupin, 2004)."""

import numpy as np

from coterie.core import Array
from coterie.selection.searches.problem import Problem


def search(problem: Problem) -> Array:
    """Add the members in random orders until the budget is spent; keep the best of each size."""
    most, batch = problem.max_members, problem.population_size
    budget = batch * problem.generations
    places = problem.rng.random((-(-budget // most), problem.n_members)).argsort().astype(np.int16)
    orders, sizes = np.divmod(np.arange(budget), most)

    def ensembles(at: Array | slice) -> Array:
        own = places[orders[at]]
        return problem.budget.trim(own <= sizes[at, None].astype(np.int16), own)

    losses = np.full((len(places), most), np.inf)
    for start in range(0, budget, batch):
        at = slice(start, start + batch)
        losses[orders[at], sizes[at]] = problem.evaluate(ensembles(at))[:, 0]
    return ensembles((losses.argmin(axis=0) * most + np.arange(most))[:budget])
