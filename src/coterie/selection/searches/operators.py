"""The genetic operators that every evolutionary search shares."""

import numpy as np

from coterie.core import Array
from coterie.core.compiled import inlined, kernel
from coterie.selection.searches.problem import Problem

CROSSOVER_RATE = 0.8
_RETRIES = 8  # extra flips to turn a child that was seen before into a new one


class Breeder:
    """Makes a search's ensembles, each with a member at least, and within the budget.

    With `novel`, a child that repeats an earlier ensemble mutates further, so that the budget goes
    to new ones. With `uniform`, crossover swaps each member by a coin flip, not past one point.
    """

    def __init__(self, problem: Problem, *, novel: bool = False, uniform: bool = False) -> None:
        self.problem, self._uniform = problem, uniform
        slots = 2 * problem.population_size * problem.generations + 1
        self._seen = np.zeros(slots if novel else 0, np.int64)

    def first_population(self) -> Array:
        """Fair coin flips."""
        problem = self.problem
        population = problem.rng.random((problem.population_size, problem.n_members)) < 0.5
        _mutate(population, 0.0, problem.max_members, self._seen, problem.rng)
        return self._affordable(population)

    def tournaments(self, costs: Array) -> Array:
        """Parents for a generation: each the one of lower cost out of two."""
        first, second = self.problem.rng.integers(len(costs), size=(2, self._n_parents))
        return np.where(costs[first] <= costs[second], first, second)

    def roulette(self, fitness: Array) -> Array:
        """Parents for a generation, drawn in proportion to their fitness."""
        wheel = np.cumsum(fitness)
        return np.searchsorted(wheel, self.problem.rng.random(self._n_parents) * wheel[-1])

    def children(self, parents: Array) -> Array:
        """Crossover of consecutive parents, then bit flips at 1 / members."""
        problem = self.problem
        children = _cross(parents, self._uniform, problem.rng)[: problem.population_size]
        _mutate(children, 1 / problem.n_members, problem.max_members, self._seen, problem.rng)
        return self._affordable(children)

    def _affordable(self, masks: Array) -> Array:
        """Drop random members from the ensembles that cost too much."""
        budget = self.problem.budget
        if budget.max_cost == np.inf:
            return masks
        return budget.trim(masks, self.problem.rng.random(masks.shape))

    @property
    def _n_parents(self) -> int:
        return self.problem.population_size + self.problem.population_size % 2


@kernel
def _cross(parents: Array, uniform: bool, rng: np.random.Generator) -> Array:
    children = parents.copy()
    n_members = parents.shape[1]
    for first in range(0, len(parents), 2):
        if rng.random() < CROSSOVER_RATE:
            cut = 1 + int(rng.random() * (n_members - 1))
            for member in range(0 if uniform else cut, n_members):
                if not uniform or rng.random() < 0.5:
                    children[first, member] = parents[first + 1, member]
                    children[first + 1, member] = parents[first, member]
    return children


@kernel
def _mutate(masks: Array, rate: float, most: int, seen: Array, rng: np.random.Generator) -> None:
    n_members = masks.shape[1]
    bits = masks.ravel()
    at = -1
    while rate > 0:  # jump from flip to flip
        at += 1 + int(np.log1p(-rng.random()) / np.log1p(-rate))
        if at >= len(bits):
            break
        bits[at] = not bits[at]
    members = np.empty(n_members + 1, np.int64)
    for mask in masks:
        for retries_left in range(_RETRIES, -1, -1):
            size = _repair(mask, members, most, rng)
            if len(seen) == 0 or _is_new(members, size, seen) or retries_left == 0:
                break
            member = int(rng.random() * n_members)
            mask[member] = not mask[member]


@inlined
def _repair(mask: Array, members: Array, most: int, rng: np.random.Generator) -> int:
    """Add or drop random members until there are one to `most`; list them in `members`."""
    size = 0
    for member in range(len(mask)):
        members[size] = member
        size += mask[member]
    if size == 0:
        members[0], size = int(rng.random() * len(mask)), 1
        mask[members[0]] = True
    while size > most:
        drop, size = int(rng.random() * size), size - 1
        mask[members[drop]], members[drop] = False, members[size]
    return size


@inlined
def _is_new(members: Array, size: int, seen: Array) -> bool:
    """Look an ensemble up in a hash table of digests, and enter it."""
    digest = 0
    for at in range(size):
        mixed = (members[at] + 1) * 0x2545F4914F6CDD1D
        digest += (mixed ^ (mixed >> 31)) * (mixed | 1)
    digest |= 1
    slot = (digest >> 8) % len(seen)
    while seen[slot] and seen[slot] != digest:
        slot = (slot + 1) % len(seen)
    new, seen[slot] = seen[slot] == 0, digest
    return new
