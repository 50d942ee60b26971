"""The convex stabilizer (Vetrov and Kropotov, 2004).

Each validation row, or "object" as the paper says, backs one member: the most stable of those that
get it right. A new row weighs the objects by how near they are, and a member's weight is the sum
over the objects that back it. `Influence` computes those sums.
"""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from coterie.core import Array
from coterie.core.compiled import in_threads, inlined, one_blas_thread, summing_kernel
from coterie.fusion.base import Validation, WeightingRule, one_hot
from coterie.models.neighbours import Neighbours

# Equations 6-7; equations 5-6; and equation 7 with all the weight on the nearest object.
FORMS = ("correct", "stable", "nearest")


class Stabilizer(WeightingRule):
    """Each validation object backs its most stable member, with less weight farther away."""

    local = True
    stabilizing = True

    def fit(self, validation: Validation) -> Self:
        eligible = validation.correct | ~validation.correct.any(axis=1, keepdims=True)
        eligible |= self.options.form == "stable"
        self.owners = validation.best_member(np.where(eligible, -validation.instability, -np.inf))
        if self.options.form == "nearest":
            self.neighbours = Neighbours(validation.points, 1)
        self.influence = Influence(validation.points, self.owners, len(self.members))
        self.variance = float(nearest_distances(validation.points).max())
        return self

    def weights_at(self, points: Array) -> Array:
        if self.options.form == "nearest":
            return one_hot(self.owners[self.neighbours.nearest(points)[0][:, 0]], len(self.members))
        return self.influence.weights(points, [self.variance])[0]


def nearest_distances(points: Array) -> Array:
    """The squared distance from each point to the nearest other one."""
    return Neighbours(points, 2).nearest(points)[1][:, -1]


_CUTOFF = 40.0  # an object whose Gaussian is under exp(-40) of the nearest one's has no weight
_BATCH_PAIRS = 2**17


class Influence:
    """Equation 6 of Vetrov and Kropotov (2004): w = exp(-d^2 / 2 sigma^2) / d^2, normalised.

    An owner is the member that an object backs. Objects at distance 0 share all the weight.
    Memory holds one small batch of distances at a time.
    """

    def __init__(self, points: Array, owners: Array, n_owners: int) -> None:
        self.objects = np.ascontiguousarray(points[owners.argsort(kind="stable")], float)
        self.norms = np.einsum("ij,ij->i", self.objects, self.objects)
        self.sizes = np.bincount(owners, minlength=n_owners)

    def weights(self, queries: Array, variances: ArrayLike, *, leave_out: bool = False) -> Array:
        """The members' weights for each query, as (variances, queries, members).

        `leave_out` ignores the objects that equal the query.
        """
        queries = np.require(queries, float, ["C", "W"])
        if self.sizes.min() < 0 or not self.sizes.sum() == len(self.objects) == len(self.norms):
            raise ValueError("the saved validation objects are damaged")
        rates = 0.5 / np.maximum(variances, 1e-300)
        weights = np.empty((len(queries), len(rates), len(self.sizes)))
        step = max(_BATCH_PAIRS // len(self.objects), 32)

        def weigh(part: slice) -> None:
            for start in range(part.start, part.stop, step):
                batch = slice(start, min(start + step, part.stop))
                distances = queries[batch] @ self.objects.T
                _to_distances(distances, queries[batch], self.objects, self.norms, leave_out)
                _weigh(distances, self.sizes, rates, weights[batch])

        with one_blas_thread():
            in_threads(weigh, len(queries), grain=4 * step)
        return weights.swapaxes(0, 1)


@summing_kernel
def _to_distances(
    products: Array, queries: Array, objects: Array, norms: Array, leave_out: bool
) -> None:
    """Turn the queries' products with the objects into squared distances, in place."""
    for query in range(len(queries)):
        line, point = products[query], queries[query]
        norm, close = 0.0, 0
        for axis in range(len(point)):
            norm += point[axis] ** 2
        for at in range(len(line)):
            line[at] = min(norm + norms[at] - 2 * line[at], 1e300)
            close += line[at] <= 1e-4 * norm
        for at in range(len(line) if close else 0):
            if line[at] <= 1e-4 * norm:  # the expansion has cancelled too many digits
                exact = 0.0
                for axis in range(len(point)):
                    exact += (point[axis] - objects[at, axis]) ** 2
                line[at] = np.inf if leave_out and exact == 0 else exact


@inlined
def _decay(x: float) -> float:
    """exp(-x), or 0 past the cutoff. Unlike the library's, it vectorises."""
    t = min(x, _CUTOFF) * (-1 / 64)
    tail = 1 / 120 + t * (1 / 720 + t * (1 / 5040 + t * (1 / 40320)))
    root = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * tail))))
    for _ in range(6):
        root *= root
    return root if x < _CUTOFF else 0.0


@summing_kernel
def _weigh(distances: Array, sizes: Array, rates: Array, weights: Array) -> None:
    """Write each owner's share of each query's weight, for each of the Gaussians' rates."""
    as_integers = distances.view(np.int64)  # ordered as the distances are, and faster to compare
    least, factors = np.empty(1, np.int64), np.ones(distances.shape[1])
    for query in range(len(distances)):
        line, smallest = distances[query], as_integers[query, 0]
        for at in range(len(line)):
            smallest = min(smallest, as_integers[query, at])
        least[0] = smallest
        nearest = least.view(np.float64)[0]
        for at in range(len(line)):
            factors[at] = nearest / line[at] if line[at] > nearest else 1.0
        for which, rate in enumerate(rates):
            start, whole = 0, 0.0
            for owner, size in enumerate(sizes):
                owned, owned_factors = line[start:], factors[start:]
                total = 0.0
                for at in range(size):
                    total += _decay((owned[at] - nearest) * rate) * owned_factors[at]
                weights[query, which, owner] = total
                start += size
                whole += total
            for owner in range(len(sizes)):
                share = weights[query, which, owner] / whole
                weights[query, which, owner] = share if whole > 0 else 1 / len(sizes)
