"""The original NSGA (Srinivas and Deb, 1994), which the selection paper uses.

An ensemble's fitness comes from its Pareto front on the two goals, and is shared with the ensembles
near it, which keeps the population spread out. Unlike in the original, the first front survives.
"""

import numpy as np

from coterie.core import Array
from coterie.core.compiled import kernel
from coterie.selection.searches import pareto
from coterie.selection.searches.operators import Breeder
from coterie.selection.searches.problem import Problem

NICHE_RADIUS = 0.5  # in range-normalised objective space
_FRONT_STEP = 0.99  # a front's dummy fitness, as a fraction of the least fitness of the one before


def search(problem: Problem) -> Array:
    """Draw parents in proportion to their shared fitness. Returns the last first front."""
    breeder = Breeder(problem)
    population = breeder.first_population()
    points = problem.evaluate(population)
    for _ in range(1, problem.generations):
        children = breeder.children(population[breeder.roulette(shared_fitness(points))])
        elite = pareto.front(points)
        population = np.concatenate([population[elite], children])
        points = np.concatenate([points[elite], problem.evaluate(children)])
    return population[pareto.front(points)]


def shared_fitness(points: Array) -> Array:
    """The fitness of (n, 2) points: their front's dummy fitness, divided by their niche count.

    The dummy fitness falls from front to front. The niche count grows with the number of points
    of the same front within `NICHE_RADIUS`, and the nearer they are.
    """
    fronts = pareto.ranks(points)
    order = fronts.argsort(kind="stable")
    spans = np.ptp(points, axis=0)
    fitness = np.empty(len(points))
    normalised = points / np.where(spans > 0, spans, 1)
    fitness[order] = _share_fitness(normalised[order], np.bincount(fronts))
    return fitness


@kernel
def _share_fitness(points: Array, front_sizes: Array) -> Array:
    """The kernel of `shared_fitness`, for points that are sorted by front."""
    fitness = np.empty(len(points))
    dummy_fitness = 1.0
    start = 0
    for size in front_sizes:
        least = dummy_fitness
        for point in range(start, start + size):
            niche_count = 0.0
            for other in range(start, start + size):
                first_gap = points[point, 0] - points[other, 0]
                second_gap = points[point, 1] - points[other, 1]
                niche_count += max(0.0, 1 - (first_gap**2 + second_gap**2) / NICHE_RADIUS**2)
            fitness[point] = dummy_fitness / niche_count
            least = min(least, fitness[point])
        dummy_fitness = least * _FRONT_STEP
        start += size
    return fitness
