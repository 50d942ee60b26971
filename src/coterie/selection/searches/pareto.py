"""Pareto sorting of (n, 2) points. Lower is better on both goals."""

import numpy as np

from coterie.core import Array
from coterie.core.compiled import kernel


def ranks(points: Array) -> Array:
    """The number of each point's front, from 0, in O(n log n). Equal points share a front."""
    return _sweep(points, np.lexsort(points.T[::-1]))


def front(points: Array) -> Array:
    """The indices of the first front, by rising first goal; one index per distinct point."""
    order = np.lexsort(points.T[::-1])
    least = np.minimum.accumulate(points[order, 1])
    return order[least < np.concatenate([[np.inf], least[:-1]])]


def crowding(points: Array, fronts: Array) -> Array:
    """NSGA-II's crowding distance of each point within its front."""
    distances = np.zeros(len(points))
    for values in points.T:
        _add_gaps(values, fronts, np.lexsort((values, fronts)), distances)
    return distances


def crowded_order(points: Array) -> Array:
    """Indices from best to worst: by front, then the least crowded first."""
    fronts = ranks(points)
    return np.lexsort((-crowding(points, fronts), fronts))


@kernel
def _sweep(points: Array, order: Array) -> Array:
    fronts = np.empty(len(points), np.int64)
    least = np.empty(len(points))  # of the second goal in each front so far
    n_fronts, before = 0, -1
    for at in order:
        first, second = points[at, 0], points[at, 1]
        if before >= 0 and first == points[before, 0] and second == points[before, 1]:
            fronts[at] = fronts[before]
            continue
        low, high = 0, n_fronts
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if least[middle] <= second else (low, middle)
        fronts[at], least[low], n_fronts, before = low, second, max(n_fronts, low + 1), at
    return fronts


@kernel
def _add_gaps(values: Array, fronts: Array, order: Array, distances: Array) -> None:
    start = 0
    for end in range(1, len(order) + 1):
        if end == len(order) or fronts[order[end]] != fronts[order[start]]:
            span = values[order[end - 1]] - values[order[start]]
            distances[order[start]] = distances[order[end - 1]] = np.inf
            for at in range(start + 1, end - 1 if span > 0 else 0):
                distances[order[at]] += (values[order[at + 1]] - values[order[at - 1]]) / span
            start = end
