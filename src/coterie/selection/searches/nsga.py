"""The original NSGA (Srinivas and Deb, 1994), which the selection paper uses."""

import numpy as np

from coterie.core import Array
from coterie.core.compiled import kernel
from coterie.selection.searches import pareto
from coterie.selection.searches.operators import Breeder
from coterie.selection.searches.problem import Problem

NICHE_RADIUS = 0.5  # in range-normalised objective space
_FRONT_STEP = 0.99  # a front's dummy fitness, as a share of the least fitness of the one before


def search(problem: Problem) -> Array:
    """Proportionate selection on shared fitness. The first front's distinct points survive."""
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
    """Falling dummy fitness front by front, divided by each point's niche count in its front."""
    fronts = pareto.ranks(points)
    order = fronts.argsort(kind="stable")
    spans = np.ptp(points, axis=0)
    fitness = np.empty(len(points))
    fitness[order] = _share(points[order] / np.where(spans > 0, spans, 1), np.bincount(fronts))
    return fitness


@kernel
def _share(points: Array, front_sizes: Array) -> Array:
    fitness = np.empty(len(points))
    dummy, start = 1.0, 0
    for size in front_sizes:
        least = dummy
        for one in range(start, start + size):
            niche = 0.0
            for other in range(start, start + size):
                across, down = points[one, 0] - points[other, 0], points[one, 1] - points[other, 1]
                niche += max(0.0, 1 - (across**2 + down**2) / NICHE_RADIUS**2)
            fitness[one] = dummy / niche
            least = min(least, fitness[one])
        dummy, start = least * _FRONT_STEP, start + size
    return fitness
