"""Pareto sorting of (n, 2) points, where lower is better on both goals.

A point *dominates* another if it is better on one goal and no worse on the other. The first *front*
has the points that none dominates, the second those that only the first front dominates, and so on.
"""

import numpy as np

from coterie.core import Array
from coterie.core.compiled import kernel


def ranks(points: Array) -> Array:
    """The number of each point's front, from 0, in O(n log n). Equal points share a front."""
    return _assign_fronts(points, _by_first_goal(points))


def front(points: Array) -> Array:
    """The indices of the first front, by rising first goal; one index per distinct point."""
    order = _by_first_goal(points)
    best_so_far = np.minimum.accumulate(points[order, 1])
    best_before = np.concatenate([[np.inf], best_so_far[:-1]])
    return order[best_so_far < best_before]


def crowding(points: Array, fronts: Array) -> Array:
    """NSGA-II's crowding distance: how far apart each point's neighbours in its front are."""
    distances = np.zeros(len(points))
    for values in points.T:
        _add_gaps(values, fronts, np.lexsort((values, fronts)), distances)
    return distances


def crowded_order(points: Array) -> Array:
    """Indices from best to worst: by front, then the least crowded first."""
    fronts = ranks(points)
    return np.lexsort((-crowding(points, fronts), fronts))


def _by_first_goal(points: Array) -> Array:
    """The indices that sort the points by their first goal, and ties by their second."""
    return np.lexsort(points.T[::-1])


@kernel
def _assign_fronts(points: Array, order: Array) -> Array:
    """Take the points by rising first goal, and put each in the first front that it fits.

    Only earlier points can dominate it, so that is the first front whose best second goal so far
    is worse than the point's. Those values rise from front to front, which allows a binary search.
    """
    fronts = np.empty(len(points), np.int64)
    best_second = np.empty(len(points))
    n_fronts = 0
    previous = -1
    for point in order:
        first, second = points[point, 0], points[point, 1]
        if previous >= 0 and first == points[previous, 0] and second == points[previous, 1]:
            fronts[point] = fronts[previous]
            continue
        low, high = 0, n_fronts
        while low < high:
            middle = (low + high) // 2
            if best_second[middle] <= second:
                low = middle + 1
            else:
                high = middle
        fronts[point] = low
        best_second[low] = second
        n_fronts = max(n_fronts, low + 1)
        previous = point
    return fronts


@kernel
def _add_gaps(values: Array, fronts: Array, order: Array, distances: Array) -> None:
    """Add one goal's part of the crowding distances. `order` sorts by front, then by that goal."""
    start = 0
    for end in range(1, len(order) + 1):
        if end < len(order) and fronts[order[end]] == fronts[order[start]]:
            continue
        lowest, highest = order[start], order[end - 1]
        distances[lowest] = distances[highest] = np.inf
        span = values[highest] - values[lowest]
        if span > 0:
            for position in range(start + 1, end - 1):
                gap = values[order[position + 1]] - values[order[position - 1]]
                distances[order[position]] += gap / span
        start = end
