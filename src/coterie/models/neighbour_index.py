"""The nearest-neighbour index: a k-d tree on principal axes, with its prototypes in tiles."""

from typing import NamedTuple

import numpy as np

from coterie.core import Array
from coterie.core.compiled import bare_kernel, inlined

TILE = 6  # prototypes whose distances stay in registers
LEAF = 6 * TILE
_BOX_AXES = 8
_WIDEST_ROTATED = 512  # past this, finding the axes costs more than they save


class Tree(NamedTuple):
    columns: Array  # the features that distances use
    centre: Array
    scale: float  # brings the prototypes near unit size, away from float32's limits
    axes: Array  # (columns, columns); empty if not worth rotating
    stops: Array  # the numbers of axes after which a tile may be dropped
    slack: float  # bounds float32's error, relative to the squared norms
    rows: Array  # the prototype at each place of each tile; -1 pads
    tiles: Array  # (tiles, axes + stops, TILE): each stop's squared norm, then its axes times -2
    boxes: Array  # (nodes, axes, low and high)
    nodes: Array  # (nodes, 4): first place, end place, left child (0 in a leaf), split axis
    cuts: Array  # (nodes,) where the split axis is cut


def build(prototypes: Array, columns: Array, count: int) -> Tree:
    """Index the given columns of `prototypes`, for searches of up to `count` neighbours."""
    rows, points = _first_copies(prototypes, columns, count)
    centre = points.mean(axis=0)
    points -= centre
    scale = 1 / max(points.max(), -points.min(), 1e-300)
    points *= scale
    width = len(columns)
    stops = np.array([*(stop for stop in (12, 20, 48, 96, 192) if stop < width), width])
    rotated, axes, slack = points.astype(np.float32), np.zeros((0, 0), np.float32), width + 16.0
    if width <= min(_WIDEST_ROTATED, len(points) // 8):
        sample = points[:: max(1, len(points) // (32 * width))]
        axes = np.linalg.eigh(sample.T @ sample)[1][:, ::-1].astype(np.float32, order="C")
        rotated, slack = rotated @ axes, width**1.5 + 16
    slack *= 2.0**-21
    leading, order = rotated[:, :_BOX_AXES].T.copy(), np.arange(len(rows))
    nodes = np.zeros((2 * -(-len(rows) // LEAF) - 1, 4), np.int64)
    boxes = np.full((len(nodes), len(leading), 2), [np.inf, -np.inf], np.float32)
    cuts = np.zeros(len(nodes), np.float32)
    _grow(leading, order, boxes, nodes, cuts)
    tiles = _tile(rotated, order, stops, slack)
    places = np.r_[rows[order], np.full(-len(rows) % TILE, -1)]
    return Tree(columns, centre, scale, axes, stops, slack, places, tiles, boxes, nodes, cuts)


def _first_copies(prototypes: Array, columns: Array, count: int) -> tuple[Array, Array]:
    """Rows and points, less the copies of a point after its first `count`, which lose every tie."""
    points = prototypes.take(columns, axis=1)
    words = points.view(np.uint64)
    odd_factors = (np.arange(len(columns), dtype=np.uint64) * 0x5851F42D4C96 + 1) ** 3
    digests = (words ^ words >> 29) @ odd_factors
    order = digests.argsort(kind="stable")
    # A point is a late copy if the `count` before it in this order all equal it.
    repeats = np.r_[False, np.diff(digests[order]) == 0]
    if not repeats.any():
        return np.arange(len(points)), points
    repeats[repeats] = (points[order[repeats]] == points[order[np.roll(repeats, -1)]]).all(axis=1)
    places = np.arange(len(points))
    rows = np.sort(order[places - np.maximum.accumulate(places * ~repeats) < count])
    return rows, points[rows]


@inlined
def _partition(order: Array, keys: Array, low: int, high: int, middle: int) -> None:
    """Quickselect: no key of `order[low:middle]` is above one of `order[middle:high]`."""
    while high - low > 1:
        pivot = keys[order[(low + high) // 2]]
        below = low
        for at in range(low, high):
            item = order[at]
            order[at], order[below] = order[below], item
            below += keys[item] < pivot
        if middle < below:
            high = below
            continue
        for at in range(below, high):
            item = order[at]
            order[at], order[below] = order[below], item
            below += keys[item] <= pivot
        if middle < below:
            return
        low = below


@bare_kernel
def _grow(points: Array, order: Array, boxes: Array, nodes: Array, cuts: Array) -> None:
    (n_axes, size), n_nodes = points.shape, len(nodes)
    nodes[0, 1], free = size, 1
    for node in range(n_nodes):
        start, end = nodes[node, 0], nodes[node, 1]
        if end - start <= LEAF:
            continue
        widest, stride = -1.0, max(1, (end - start) // 64)
        for axis in range(n_axes):
            count = total = squares = 0.0
            for at in range(start, end, stride):
                value = points[axis, order[at]]
                count, total, squares = count + 1, total + value, squares + value * value
            spread = squares - total * total / count
            if spread > widest:
                widest, nodes[node, 3] = spread, axis
        middle = start + -(-(end - start) // LEAF) // 2 * LEAF
        _partition(order, points[nodes[node, 3]], start, end, middle)
        cuts[node], nodes[node, 2] = points[nodes[node, 3], order[middle]], free
        nodes[free, 0], nodes[free, 1] = start, middle
        nodes[free + 1, 0], nodes[free + 1, 1] = middle, end
        free += 2
    for node in range(n_nodes - 1, -1, -1):
        left = nodes[node, 2]
        for axis in range(n_axes):
            box = boxes[node, axis]
            if left:
                box[0] = min(boxes[left, axis, 0], boxes[left + 1, axis, 0])
                box[1] = max(boxes[left, axis, 1], boxes[left + 1, axis, 1])
            else:
                for at in range(nodes[node, 0], nodes[node, 1]):
                    value = points[axis, order[at]]
                    box[0], box[1] = min(box[0], value), max(box[1], value)


def _tile(points: Array, order: Array, stops: Array, slack: float) -> Array:
    starts = np.r_[0, stops[:-1]]
    padded = np.zeros((-(-len(points) // TILE) * TILE, points.shape[1]), np.float32)
    padded[: len(points)] = points[order]
    norms = np.add.reduceat(np.square(padded, dtype=float), starts, axis=1)
    norms[:, 0] -= slack * norms.sum(axis=1)
    norms[len(points) :, 0] = np.inf
    lines = np.insert(-2 * padded, starts, norms, axis=1)
    return np.ascontiguousarray(lines.reshape(-1, TILE, lines.shape[1]).swapaxes(1, 2))
