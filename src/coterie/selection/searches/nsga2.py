"""NSGA-II (Deb, Pratap, Agarwal and Meyarivan, 2002)."""

import numpy as np

from coterie.core import Array
from coterie.selection.searches import pareto
from coterie.selection.searches.operators import Breeder
from coterie.selection.searches.problem import Problem


def search(problem: Problem) -> Array:
    """Parents and children compete by front, then by crowding distance."""
    breeder = Breeder(problem, novel=True)
    population = breeder.first_population()
    points = problem.evaluate(population)
    places = np.arange(len(population))
    for _ in range(1, problem.generations):
        survivors = pareto.crowded_order(points)[: len(places)]
        children = breeder.children(population[survivors[breeder.tournaments(places)]])
        population = np.concatenate([population[survivors], children])
        points = np.concatenate([points[survivors], problem.evaluate(children)])
    return population[pareto.front(points)]
