"""The nearest-neighbour kernel: searches a tree for 16 queries at a time.

Distances in float32 only ever rule prototypes out, with room left for their rounding. Close calls
are settled on the original float64 values, so the answer is exact.
"""

from typing import Any, NamedTuple

import numpy as np

from coterie.core import Array
from coterie.core.compiled import bare_kernel, inlined
from coterie.core.lanes import (
    FLOATS,
    aligned,
    greater,
    lesser,
    load,
    lowest_bit,
    multiply_add,
    not_above,
    repeat,
    store,
)
from coterie.models.neighbour_index import TILE, Tree


class Room(NamedTuple):
    """What a group of queries needs while it is searched. Each query has a lane."""

    packet: Array  # the queries, laid out as a tile is
    norms: Array  # (stops + 1, lanes): squared, up to each stop; the last line serves the boxes
    limits: Array  # the same shape: past these, a partial sum rules a prototype out
    ceilings: Array  # (lanes, count): upper bounds on the least distances so far
    holders: Array  # the rows of those
    sums: Array  # of one tile
    pending: Array  # a stack of nodes
    kept: Array  # the lane and row of each prototype that may be among the nearest
    bounds: Array  # lower bounds on the distances of those
    rivals: Array  # how many of them each lane has


def search(
    tree: Tree, prototypes: Array, queries: Array, ranked: bool, found: Array, distances: Array
) -> None:
    """Write each query's nearest rows; if `ranked`, in order and with their squared distances."""
    centred = np.empty((len(queries), len(tree.columns)), np.float32)
    _centre(queries, tree.columns, tree.centre, tree.scale, centred)
    with np.errstate(all="ignore"):  # a query beyond float32 is handled later
        rotated = centred @ tree.axes if tree.axes.size else centred
    leaves = np.zeros(len(queries), np.uint16 if len(tree.nodes) < 2**16 else np.int64)
    _descend(tree.nodes, tree.cuts, rotated, leaves)
    order = leaves.argsort(kind="stable")  # so that the queries searched together are alike
    found[:], distances[:] = len(prototypes), np.inf
    room = _room_for(tree, found.shape[1])
    _search(tree, prototypes, queries, rotated, order, ranked, found, distances, room)


def _room_for(tree: Tree, count: int) -> Room:
    n_lines, n_stages, most = tree.tiles.shape[1], len(tree.stops) + 1, FLOATS * len(tree.rows)
    vectors = aligned((n_lines + n_stages + TILE, FLOATS), np.float32)
    vectors[:n_lines] = 1  # ones meet a tile's norms
    return Room(
        packet=vectors[:n_lines],
        norms=np.empty((n_stages, FLOATS)),
        limits=vectors[n_lines : n_lines + n_stages],
        ceilings=np.empty((FLOATS, count)),
        holders=np.zeros((FLOATS, count), np.int64),
        sums=vectors[n_lines + n_stages :],
        pending=np.empty(64, np.int64),
        kept=np.empty((most, 2), np.int64),
        bounds=np.empty(most, np.float32),
        rivals=np.empty(FLOATS, np.int64),
    )


@bare_kernel
def _centre(queries: Array, columns: Array, centre: Array, scale: float, points: Array) -> None:
    for query in range(len(queries)):
        for at in range(len(columns)):
            points[query, at] = (queries[query, np.uint64(columns[at])] - centre[at]) * scale


@bare_kernel
def _descend(nodes: Array, cuts: Array, rotated: Array, leaves: Array) -> None:
    """Take each query down to its leaf: a level at a time, so that none waits for another."""
    is_moving = True
    while is_moving:
        is_moving = False
        for query in range(len(rotated)):
            node = np.uint64(leaves[query])
            left = nodes[node, 2]
            if left:
                side = rotated[query, np.uint64(nodes[node, 3])] >= cuts[node]
                leaves[query], is_moving = left + side, True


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
    at, line = tile * tiles.shape[1] * TILE, 0
    for stage in range(len(stops)):
        end = stops[stage] + stage
        while line <= end:
            sums = _advance(sums, load(packet, line * FLOATS), tiles, at + line * TILE)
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
    while at and (
        distance < distances[line, at - 1]
        or (distance == distances[line, at - 1] and row < found[line, at - 1])
    ):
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
                value = rotated[query, axis]
                packet[axis + stage + 1, lane] = value
                norm += np.float64(value) * value
            norms[stage, lane], start = norm, stops[stage]
        norms[-1, lane] = 0
        for stage in range(len(norms)):
            norms[stage, lane] -= tree.slack * norm + 1e-30
        if not norm < 1e30:  # beyond float32: this lane rules nothing out
            for line in range(len(packet)):
                packet[line, lane] = 1
            for stage in range(len(norms)):
                norms[stage, lane] = -1e60


@inlined
def _shortlist(tree: Tree, leader: Array, lanes: int, count: int, room: Room) -> int:
    """Write the lane and row of whatever may be among a lane's `count` nearest."""
    stops, slack, rows, tiles, boxes, nodes, cuts = tree[4:]
    last, n_kept = len(stops) - 1, 0
    packet, norms, limits, ceilings, holders, sums, pending, kept, bounds, _ = room
    for lane in range(FLOATS):
        for stage in range(len(limits)):
            limits[stage, lane] = np.inf
        for place in range(count):
            ceilings[lane, place] = np.inf
    zero, box_packet = load(packet, 0) - load(packet, 0), packet[1:]
    used, pending[0], depth = (1 << lanes) - 1, 0, 1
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
        for tile in range(nodes[node, 0] // TILE, -(-nodes[node, 1] // TILE)):
            if not _survives(tiles, tile, stops, packet, limits, used, zero, sums):
                continue
            for place in range(TILE):
                row = rows[tile * TILE + place]
                hits = not_above(load(sums, place * FLOATS), load(limits, last * FLOATS)) & used
                while hits and row >= 0:
                    lane, hits = lowest_bit(hits), hits & (hits - 1)
                    kept[n_kept, 0], kept[n_kept, 1], bounds[n_kept] = lane, row, sums[place, lane]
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
        size += not bounds[at] > limits[last, lane]
    return size


@bare_kernel
def _search(
    tree: Tree,
    prototypes: Array,
    queries: Array,
    rotated: Array,
    order: Array,
    ranked: bool,
    found: Array,
    distances: Array,
    room: Room,
) -> None:
    columns, count, kept, rivals = tree.columns, found.shape[1], room.kept, room.rivals
    for first in range(0, len(order), FLOATS):
        group = order[first : first + FLOATS]
        _gather(tree, rotated, group, room.packet, room.norms)
        size = _shortlist(tree, rotated[group[len(group) // 2]], len(group), count, room)
        for lane in range(FLOATS):
            rivals[lane] = 0
        for at in range(size):
            rivals[kept[at, 0]] += 1
        for at in range(size):
            lane, row, distance = kept[at, 0], kept[at, 1], 0.0
            if ranked or rivals[lane] > count:
                for column in columns:
                    gap = queries[group[lane], column] - prototypes[row, column]
                    distance += gap * gap
            _insert(distances, found, group[lane], distance, row)
