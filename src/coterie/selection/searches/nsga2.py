"""NSGA-II (Deb, Pratap, Agarwal and Meyarivan, 2002).

Parents and children compete together for a place in the next generation: by their Pareto front on
the two goals, and within a front by how far they are from their neighbours.
"""

import numpy as np

from coterie.core import Array
from coterie.selection.searches import pareto
from coterie.selection.searches.operators import Breeder
from coterie.selection.searches.problem import Problem


def search(problem: Problem) -> Array:
    """Choose parents by binary tournaments among the survivors. Returns the last first front."""
    breeder = Breeder(problem, novel=True)
    population = breeder.first_population()
    points = problem.evaluate(population)
    ranks = np.arange(len(population))  # of the survivors, which are sorted best first
    for _ in range(1, problem.generations):
        survivors = pareto.crowded_order(points)[: len(ranks)]
        children = breeder.children(population[survivors[breeder.tournaments(ranks)]])
        population = np.concatenate([population[survivors], children])
        points = np.concatenate([points[survivors], problem.evaluate(children)])
    return population[pareto.front(points)]
