"""The genetic operators that every evolutionary search shares.

An individual is an ensemble, as a boolean mask over the pool. A search picks parents with
`Breeder.tournaments` or `Breeder.roulette`, and `Breeder.children` crosses and mutates them.
"""

import numpy as np

from coterie.core import Array
from coterie.core.compiled import inlined, kernel
from coterie.selection.searches.problem import Problem

CROSSOVER_RATE = 0.8
_RETRIES = 8  # extra flips to turn a child that was seen before into a new one


class Breeder:
    """Makes a search's ensembles, each with a member at least, and within the budget.

    Parameters
    ----------
    problem : Problem
        Gives the population's size, the budget and the random generator.
    novel : bool
        Whether a child that repeats an earlier ensemble mutates further, so that the search's
        evaluations go to new ones.
    uniform : bool
        Whether crossover swaps each member by a coin flip, instead of all those past one point.
    """

    def __init__(self, problem: Problem, *, novel: bool = False, uniform: bool = False) -> None:
        self.problem = problem
        self._uniform = uniform
        # A hash table of the ensembles so far, which never gets more than half full.
        n_slots = 2 * problem.population_size * problem.generations + 1
        self._seen = np.zeros(n_slots if novel else 0, np.int64)

    def first_population(self) -> Array:
        """Ensembles that have each member by a fair coin flip."""
        problem = self.problem
        population = problem.rng.random((problem.population_size, problem.n_members)) < 0.5
        _mutate(population, 0.0, problem.max_members, self._seen, problem.rng)
        return self._affordable(population)

    def tournaments(self, losses: Array) -> Array:
        """The indices of a generation's parents: each the one of lower loss out of two."""
        first, second = self.problem.rng.integers(len(losses), size=(2, self._n_parents))
        return np.where(losses[first] <= losses[second], first, second)

    def roulette(self, fitness: Array) -> Array:
        """The indices of a generation's parents, drawn in proportion to their fitness."""
        wheel = np.cumsum(fitness)
        return np.searchsorted(wheel, self.problem.rng.random(self._n_parents) * wheel[-1])

    def children(self, parents: Array) -> Array:
        """Cross consecutive parents, then flip one member of each child on average."""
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
        """The population's size, rounded up to whole pairs."""
        return self.problem.population_size + self.problem.population_size % 2


@kernel
def _cross(parents: Array, uniform: bool, rng: np.random.Generator) -> Array:
    """Two children from each two consecutive parents, most of them by swapping some members."""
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
def _mutate(
    masks: Array, rate: float, max_members: int, seen: Array, rng: np.random.Generator
) -> None:
    """Flip each bit with the probability `rate`, in place, and repair the ensembles' sizes.

    Unless the table `seen` is empty, an ensemble that is found in it gets some more flips.
    """
    n_members = masks.shape[1]
    bits = masks.ravel()
    position = -1
    while rate > 0:  # jump from flip to flip: the gaps between them are geometric
        position += 1 + int(np.log1p(-rng.random()) / np.log1p(-rate))
        if position >= len(bits):
            break
        bits[position] = not bits[position]
    members = np.empty(n_members + 1, np.int64)
    for mask in masks:
        for retries_left in range(_RETRIES, -1, -1):
            size = _repair(mask, members, max_members, rng)
            if len(seen) == 0 or _is_new(members, size, seen) or retries_left == 0:
                break
            member = int(rng.random() * n_members)
            mask[member] = not mask[member]


@inlined
def _repair(mask: Array, members: Array, max_members: int, rng: np.random.Generator) -> int:
    """Add or drop random members until there are from one to `max_members`.

    Lists them at the start of `members`, and returns how many there are.
    """
    size = 0
    for member in range(len(mask)):
        members[size] = member
        size += mask[member]
    if size == 0:
        members[0] = int(rng.random() * len(mask))
        mask[members[0]] = True
        size = 1
    while size > max_members:
        dropped = int(rng.random() * size)
        mask[members[dropped]] = False
        size -= 1
        members[dropped] = members[size]
    return size


@inlined
def _is_new(members: Array, size: int, seen: Array) -> bool:
    """Look an ensemble up in a hash table of digests, and enter it."""
    digest = 0  # a sum, so that the members' order doesn't matter
    for position in range(size):
        mixed = (members[position] + 1) * 0x2545F4914F6CDD1D
        digest += (mixed ^ (mixed >> 31)) * (mixed | 1)
    digest |= 1  # 0 marks an empty slot
    slot = (digest >> 8) % len(seen)
    while seen[slot] and seen[slot] != digest:
        slot = (slot + 1) % len(seen)
    is_new = seen[slot] == 0
    seen[slot] = digest
    return is_new
