"""The simple genetic algorithm, with one goal (Tremblay, Sabourin and Maupin, 2004).

Each generation is bred from the one before and replaces it, except that the best ensemble survives.
"""

from coterie.core import Array
from coterie.selection.searches.operators import Breeder
from coterie.selection.searches.problem import Problem


def search(problem: Problem) -> Array:
    """Choose parents by binary tournaments on the loss. Returns the last population."""
    breeder = Breeder(problem)
    population = breeder.first_population()
    losses = problem.evaluate(population)[:, 0]
    for _ in range(1, problem.generations):
        best, best_loss = population[losses.argmin()], losses.min()
        population = breeder.children(population[breeder.tournaments(losses)])
        losses = problem.evaluate(population)[:, 0]
        worst = losses.argmax()
        population[worst], losses[worst] = best, best_loss
    return population
