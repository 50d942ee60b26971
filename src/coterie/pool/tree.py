"""The nearest-neighbour kernel: a k-d tree on principal axes, searched 16 queries at a time.

Distances in float32 only ever rule prototypes out, with room left for their rounding. Close calls
are settled on the original float64 values, so the answer is exact.
"""

from typing import Any, NamedTuple

import numpy as np

from coterie.arrays import Array
from coterie.compiled import inlined, kernel
from coterie.lanes import (
    FLOATS,
    greater,
    lesser,
    load,
    lowest_bit,
    multiply_add,
    not_above,
    repeat,
    store,
)

_TILE = 6  # prototypes whose distances stay in registers
_LEAF = 4 * _TILE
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
    tiles: Array  # (tiles, axes + stops, _TILE): each stop's squared norm, then its axes times -2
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
    stops = np.array([*(stop for stop in (10, 16, 24, 48, 96, 192) if stop < width), width])
    rotated, axes, slack = points.astype(np.float32), np.zeros((0, 0), np.float32), width + 16.0
    if width <= min(_WIDEST_ROTATED, len(points) // 8):
        sample = points[:: max(1, len(points) // (32 * width))]
        axes = np.linalg.eigh(sample.T @ sample)[1][:, ::-1].astype(np.float32, order="C")
        rotated, slack = rotated @ axes, width**1.5 + 16
    slack *= 2.0**-21
    order, boxes, nodes, cuts = _grow(rotated[:, :_BOX_AXES].T.copy())
    tiles = _tile(rotated, order, stops, slack)
    places = np.r_[rows[order], np.full(-len(rows) % _TILE, -1)]
    return Tree(columns, centre, scale, axes, stops, slack, places, tiles, boxes, nodes, cuts)


@kernel
def _first_copies(prototypes: Array, columns: Array, count: int) -> tuple[Array, Array]:
    """Rows and points, less the copies of a point after its first `count`, which lose every tie."""
    rows = np.empty(len(prototypes), np.int64)
    points = np.empty((len(prototypes), len(columns)))
    words = points.view(np.int64)
    slots = np.zeros((2 * len(rows) + 1, 2), np.int64)  # a hash table of places and their copies
    kept = 0
    for row in range(len(prototypes)):
        for at in range(len(columns)):
            points[kept, at] = prototypes[row, columns[at]]
        digest = 0
        for at in range(len(columns)):
            digest += (words[kept, at] ^ (words[kept, at] >> 29)) * (at * 0x5851F42D4C95 + 1) ** 3
        slot = (digest >> 11) % len(slots)
        while slots[slot, 1] and _differ(words, slots[slot, 0], kept):
            slot = (slot + 1) % len(slots)
        if slots[slot, 1] < count:
            slots[slot, 0], slots[slot, 1], rows[kept] = kept, slots[slot, 1] + 1, row
            kept += 1
    return rows[:kept], points[:kept]


@inlined
def _differ(words: Array, first: int, second: int) -> bool:
    at = 0
    while at < words.shape[1] and words[first, at] == words[second, at]:
        at += 1
    return at < words.shape[1]


@kernel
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


@kernel
def _grow(points: Array) -> tuple[Array, Array, Array, Array]:
    n_axes, size = points.shape
    order = np.arange(size)
    n_nodes = 2 * -(-size // _LEAF) - 1
    nodes = np.zeros((n_nodes, 4), np.int64)
    boxes = np.empty((n_nodes, n_axes, 2), np.float32)
    cuts = np.zeros(n_nodes, np.float32)
    nodes[0, 1], free = size, 1
    for node in range(n_nodes):
        start, end = nodes[node, 0], nodes[node, 1]
        if end - start <= _LEAF:
            continue
        widest, stride = -1.0, max(1, (end - start) // 64)
        for axis in range(n_axes):
            count = total = squares = 0.0
            for at in range(start, end, stride):
                value = points[axis, order[at]]
                count, total, squares = count + 1, total + value, squares + value * value
            if squares - total**2 / count > widest:
                widest, nodes[node, 3] = squares - total**2 / count, axis
        middle = start + -(-(end - start) // _LEAF) // 2 * _LEAF
        _partition(order, points[nodes[node, 3]], start, end, middle)
        cuts[node], nodes[node, 2] = points[nodes[node, 3], order[middle]], free
        nodes[free, 0], nodes[free, 1] = start, middle
        nodes[free + 1, 0], nodes[free + 1, 1] = middle, end
        free += 2
    for node in range(n_nodes - 1, -1, -1):
        left = nodes[node, 2]
        for axis in range(n_axes):
            low, high = np.float32(np.inf), np.float32(-np.inf)
            if left:
                low = min(boxes[left, axis, 0], boxes[left + 1, axis, 0])
                high = max(boxes[left, axis, 1], boxes[left + 1, axis, 1])
            else:
                for at in range(nodes[node, 0], nodes[node, 1]):
                    value = points[axis, order[at]]
                    low, high = min(low, value), max(high, value)
            boxes[node, axis, 0], boxes[node, axis, 1] = low, high
    return order, boxes, nodes, cuts


@kernel
def _tile(points: Array, order: Array, stops: Array, slack: float) -> Array:
    size, width = points.shape
    tiles = np.zeros((-(-size // _TILE), width + len(stops), _TILE), np.float32)
    tiles[-1, 0] = np.inf
    for place, row in enumerate(order):
        tile, lane, start, whole = place // _TILE, place % _TILE, 0, 0.0
        for stage, stop in enumerate(stops):
            norm = 0.0
            for axis in range(start, stop):
                tiles[tile, axis + stage + 1, lane] = -2 * points[row, axis]
                norm += np.float64(points[row, axis]) ** 2
            tiles[tile, start + stage, lane] = norm
            start, whole = stop, whole + norm
        tiles[tile, 0, lane] -= slack * whole
    return tiles


def search(
    tree: Tree, prototypes: Array, queries: Array, ranked: bool, found: Array, distances: Array
) -> None:
    """Write each query's nearest rows; if `ranked`, in order and with their squared distances."""
    rotated = _centred(queries, tree.columns, tree.centre, tree.scale)
    if tree.axes.size:
        with np.errstate(all="ignore"):  # a query beyond float32 is handled later
            rotated = rotated @ tree.axes
    _search(tree, prototypes, queries, rotated, ranked, found, distances)


@kernel
def _centred(queries: Array, columns: Array, centre: Array, scale: float) -> Array:
    points = np.empty((len(queries), len(columns)), np.float32)
    for query in range(len(queries)):
        for at in range(len(columns)):
            points[query, at] = (queries[query, np.uint64(columns[at])] - centre[at]) * scale
    return points


@kernel
def _by_leaf(tree: Tree, rotated: Array) -> Array:
    """The queries in the order of their leaves, so that those searched together are alike."""
    nodes, cuts = tree.nodes, tree.cuts
    leaves = np.empty(len(rotated), np.int64)
    starts = np.zeros(len(nodes) + 1, np.int64)
    for query in range(len(rotated)):
        node = 0
        while nodes[node, 2]:
            node = nodes[node, 2] + (rotated[query, nodes[node, 3]] >= cuts[node])
        leaves[query] = nodes[node, 0] // _LEAF
        starts[leaves[query] + 1] += 1
    for leaf in range(len(nodes)):
        starts[leaf + 1] += starts[leaf]
    order = np.empty(len(rotated), np.int64)
    for query in range(len(leaves)):
        order[starts[leaves[query]]] = query
        starts[leaves[query]] += 1
    return order


@inlined
def _box_distance(boxes: Array, node: int, packet: Array, zero: Any) -> Any:
    total = zero
    for axis in range(boxes.shape[1]):
        at, value = 2 * (node * boxes.shape[1] + axis), load(packet, axis * FLOATS)
        gap = value - lesser(greater(value, repeat(boxes, at)), repeat(boxes, at + 1))
        total = multiply_add(gap, gap, total)
    return total


@inlined
def _advance(sums: Any, values: Any, tiles: Array, at: int) -> Any:
    return (
        multiply_add(values, repeat(tiles, at), sums[0]),
        multiply_add(values, repeat(tiles, at + 1), sums[1]),
        multiply_add(values, repeat(tiles, at + 2), sums[2]),
        multiply_add(values, repeat(tiles, at + 3), sums[3]),
        multiply_add(values, repeat(tiles, at + 4), sums[4]),
        multiply_add(values, repeat(tiles, at + 5), sums[5]),
    )


@inlined
def _survives(
    tiles: Array,
    tile: int,
    stops: Array,
    packet: Array,
    limits: Array,
    used: int,
    zero: Any,
    out: Array,
) -> bool:
    """Whether a used lane may be within its limit of a prototype of the tile; if so, fill `out`."""
    sums = (zero, zero, zero, zero, zero, zero)
    at, line = tile * tiles.shape[1] * _TILE, 0
    for stage in range(len(stops)):
        while line <= stops[stage] + stage:
            sums = _advance(sums, load(packet, line * FLOATS), tiles, at + line * _TILE)
            line += 1
        least = lesser(lesser(sums[0], sums[1]), lesser(sums[2], sums[3]))
        least = lesser(least, lesser(sums[4], sums[5]))
        if not not_above(least, load(limits, stage * FLOATS)) & used:
            return False
    store(out, 0, sums[0])
    store(out, FLOATS, sums[1])
    store(out, 2 * FLOATS, sums[2])
    store(out, 3 * FLOATS, sums[3])
    store(out, 4 * FLOATS, sums[4])
    store(out, 5 * FLOATS, sums[5])
    return True


@inlined
def _insert(distances: Array, found: Array, line: int, distance: float, row: int) -> None:
    """Keep a line's least distances sorted, the lowest row first among equals."""
    at = count = distances.shape[1]
    while at and (distance, row) < (distances[line, at - 1], found[line, at - 1]):
        if at < count:
            distances[line, at], found[line, at] = distances[line, at - 1], found[line, at - 1]
        at -= 1
    if at < count:
        distances[line, at], found[line, at] = distance, row


@inlined
def _gather(tree: Tree, rotated: Array, queries: Array, packet: Array, norms: Array) -> None:
    """Lay queries along the lanes as a tile is laid out, and note their norms at each stop."""
    stops = tree.stops
    for lane in range(FLOATS):
        query, start, norm = queries[min(lane, len(queries) - 1)], 0, 0.0
        for stage in range(len(stops)):
            for axis in range(start, stops[stage]):
                packet[axis + stage + 1, lane] = rotated[query, axis]
                norm += np.float64(rotated[query, axis]) ** 2
            norms[stage, lane], start = norm, stops[stage]
        norms[-1, lane] = 0
        for stage in range(len(norms)):
            norms[stage, lane] -= tree.slack * norm + 1e-30
        if not norm < 1e30:  # beyond float32: this lane rules nothing out
            for line in range(len(packet)):
                packet[line, lane] = 1
            for stage in range(len(norms)):
                norms[stage, lane] = -1e60


@kernel
def _shortlist(
    tree: Tree, leader: Array, lanes: int, packet: Array, norms: Array, count: int, kept: Array
) -> int:
    """Write the (lane, row, lower bound) of whatever may be among a lane's `count` nearest."""
    stops, slack, rows, tiles, boxes, nodes, cuts = tree[4:]
    last, n_kept = len(stops) - 1, 0
    limits = np.full(norms.shape, np.inf, np.float32)  # per stop, then for the boxes
    ceilings, holders = np.full((FLOATS, count), np.inf), np.zeros((FLOATS, count), np.int64)
    sums = np.zeros((_TILE, FLOATS), np.float32)
    zero, box_packet = load(sums, 0), packet[1:]
    used = (1 << lanes) - 1
    pending, depth = np.zeros(64, np.int64), 1
    while depth:
        depth -= 1
        node = pending[depth]
        gaps = _box_distance(boxes, node, box_packet, zero)
        if not not_above(gaps, load(limits, len(stops) * FLOATS)) & used:
            continue
        left = nodes[node, 2]
        if left:
            near = leader[nodes[node, 3]] >= cuts[node]
            pending[depth], pending[depth + 1] = left + 1 - near, left + near
            depth += 2
            continue
        for tile in range(nodes[node, 0] // _TILE, -(-nodes[node, 1] // _TILE)):
            if not _survives(tiles, tile, stops, packet, limits, used, zero, sums):
                continue
            for place in range(_TILE):
                row = rows[tile * _TILE + place]
                hits = not_above(load(sums, place * FLOATS), load(limits, last * FLOATS)) & used
                while hits and row >= 0:
                    lane, hits = lowest_bit(hits), hits & (hits - 1)
                    kept[n_kept, 0], kept[n_kept, 1], kept[n_kept, 2] = lane, row, sums[place, lane]
                    n_kept += 1
                    # The sum is a lower bound; the room for error on both sides gives an upper one.
                    ceiling = sums[place, lane] + norms[last, lane] - 8 * norms[-1, lane]
                    _insert(ceilings, holders, lane, ceiling * (1 + 16 * slack), row)
                    for stage in range(len(norms)):
                        limits[stage, lane] = ceilings[lane, count - 1] - norms[stage, lane]
    size = 0
    for at in range(n_kept):
        lane = kept[at, 0]
        kept[size, 0], kept[size, 1] = lane, kept[at, 1]
        size += not kept[at, 2] > limits[last, int(lane)]
    return size


@kernel
def _search(
    tree: Tree,
    prototypes: Array,
    queries: Array,
    rotated: Array,
    ranked: bool,
    found: Array,
    distances: Array,
) -> None:
    columns, count = tree.columns, found.shape[1]
    order = _by_leaf(tree, rotated)
    found[:], distances[:] = len(prototypes), np.inf
    packet = np.ones((tree.tiles.shape[1], FLOATS), np.float32)  # ones meet a tile's norms
    norms = np.zeros((len(tree.stops) + 1, FLOATS))  # the last line serves the boxes
    kept = np.empty((FLOATS * len(tree.rows), 3))
    rivals = np.empty(FLOATS, np.int64)
    for first in range(0, len(order), FLOATS):
        group = order[first : first + FLOATS]
        _gather(tree, rotated, group, packet, norms)
        leader = rotated[group[len(group) // 2]]
        size = _shortlist(tree, leader, len(group), packet, norms, count, kept)
        rivals[:] = 0
        for at in range(size):
            rivals[int(kept[at, 0])] += 1
        for at in range(size):
            lane, row, distance = int(kept[at, 0]), int(kept[at, 1]), 0.0
            if ranked or rivals[lane] > count:
                for column in columns:
                    distance += (queries[group[lane], column] - prototypes[row, column]) ** 2
            _insert(distances, found, group[lane], distance, row)
