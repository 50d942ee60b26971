"""The exact nearest-neighbour search, for a group of 16 queries at a time, one in each lane.

The first pass works on the index's grid of 16-bit integers. It gives a prototype p the *score*
|p|² - 2 p·q, which is its squared distance from the query q less |q|². Each query has a *limit*:
its k-th best score so far, plus all that rounding to the grid can have changed. A prototype that
scores above the limit can't be among the k nearest, and neither can a node whose box is further
away, nor a prototype whose first blocks of axes already put it further away.

The second pass takes the few candidates that are left. Where a query has more than k, it measures
them on the original float64 values, so the answer is that of a direct search.

A query beyond the grid's radius is divided by a factor, its *shrinkage*, to fit. The prototypes'
norms are then weighted to match, so all of its scores are divided by that factor too.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from coterie.core import Array
from coterie.core.compiled import bare_kernel, inlined, kernel
from coterie.core.lanes import (
    FLOATS,
    add,
    aligned,
    cleared,
    greater,
    lesser,
    load,
    load_several,
    lowest_bit,
    multiply,
    multiply_add,
    multiply_add_pairs,
    not_above,
    prefetch,
    repeat,
    repeat_first,
    square_root,
    store,
    subtract,
    to_floats,
)
from coterie.models.neighbour_index import (
    BLOCK_AXES,
    BLOCK_PAIRS,
    BOX_AXES,
    END,
    LEAF_SIZE,
    LEFT_CHILD,
    NORM_BASE,
    RADIUS,
    SPLIT_AXIS,
    START,
    Index,
)

_QUERIES_IN_CACHE = 2048  # projected at a time
_CELL_AXES = 6  # a leaf is halved along this many axes, to tell which queries are alike
# Limits are float32. Scores stay below 2**30, where its roundings add up to less than this.
_FLOAT32_SLACK = 256.0

# The lines of `Workspace.terms`.
_SHRINKAGE = 0
_INVERSE = 1  # of the shrinkage
_SQUARED_NORM = 2  # of the shrunk query
_MARGIN_SLOPE = 3  # (distance + margin)² exceeds distance² by slope * distance + offset
_MARGIN_OFFSET = 4
_OUTLIER_DISTANCE = 5  # no outlier is nearer to the query than this

# LLVM inlines these helpers. That compiles sooner than `inlined`, where Numba copies their code.
_helper = partial(kernel, _nrt=False, no_cpython_wrapper=True, forceinline=True)


class Workspace(NamedTuple):
    """The memory in which a group is searched. A line has one value for each lane."""

    pairs: Array  # the queries on the grid, laid out as a prototype's blocks are
    coordinates: Array  # the same memory, as (lines, lanes, 2) int16
    leading_axes: Array  # the queries' coordinates on the boxes' axes, not shrunk
    tails: Array  # for each block, what it and the later ones add to |q|², divided as scores are
    terms: Array  # what turns a score into a limit
    best_scores: Array  # the k lowest so far, in order
    leaf_scores: Array  # those of one leaf's prototypes, over the blocks so far
    scores: Array  # those of the candidates
    candidates: Array  # (candidates, 2): its position, and the lanes that it may win, as bits
    n_candidates: Array  # in each lane
    pending: Array  # a stack of the nodes to visit


def search(
    index: Index, prototypes: Array, queries: Array, n_neighbors: int, *, ranked: bool
) -> tuple[Array, Array]:
    """Find each query's nearest prototypes in each subspace of the index.

    Returns their indices and squared distances, both of shape (subspaces, queries, n_neighbors).
    Unless `ranked`, the indices come in any order and the distances mean nothing, which is faster.
    """
    points, order = _project_and_order(index, queries)
    nearest = np.empty((len(index.columns), len(queries), n_neighbors), np.int64)
    distances = np.empty(nearest.shape)
    nearest.fill(len(prototypes))
    distances.fill(np.inf)
    workspace = _allocate_workspace(index, n_neighbors)
    _search_groups(index, prototypes, queries, points, order, ranked, nearest, distances, workspace)
    return nearest, distances


def _project_and_order(index: Index, queries: Array) -> tuple[Array, Array]:
    """The projected queries, and for each subspace an order that brings similar ones together.

    A group can skip only what all its queries can, so the more alike they are, the better.
    """
    n_subspaces, width = index.columns.shape
    if len(queries) == 1:
        return _project(index, queries), np.zeros((n_subspaces, 1), np.int64)
    points = np.empty((n_subspaces, len(queries), width), np.float32)
    cells = np.empty(points.shape[:2], np.min_scalar_type(index.nodes.shape[1] << _CELL_AXES))
    for start in range(0, len(queries), _QUERIES_IN_CACHE):
        part = slice(start, start + _QUERIES_IN_CACHE)
        projected = _project(index, queries[part])
        points[:, part] = projected
        cells[:, part] = _find_cells(index, projected)
    return points, cells.argsort(kind="stable")  # a radix sort, for integers this small


def _project(index: Index, queries: Array) -> Array:
    """The queries on each subspace's axes, in steps of its grid: (subspaces, queries, width)."""
    n_subspaces, width = index.columns.shape
    points = np.empty((n_subspaces, len(queries), width), np.float32)
    _centre_and_scale(queries, index.columns, index.centres, index.scales, points)
    if not index.axes.size:
        return points
    with np.errstate(all="ignore"):  # `_load_group` deals with a query beyond float32
        return points @ index.axes


def _find_cells(index: Index, points: Array) -> Array:
    """Number each point by its leaf, and then by the corner of the leaf's box that it is in."""
    cells = np.zeros(points.shape[:2], np.int64)
    _descend(index.nodes, index.thresholds, index.boxes, points, cells)
    return cells


def _allocate_workspace(index: Index, n_neighbors: int) -> Workspace:
    n_blocks, n_prototypes = index.blocks.shape[1], index.prototype_at.shape[1]
    integers = aligned((LEAF_SIZE + n_blocks * BLOCK_PAIRS, FLOATS), np.int32)
    pairs = integers[LEAF_SIZE:]
    return Workspace(
        pairs=pairs,
        coordinates=pairs.view(np.int16).reshape(-1, FLOATS, 2),
        leading_axes=np.zeros((BOX_AXES, FLOATS), np.float32),
        tails=np.zeros((n_blocks + 1, FLOATS), np.float32),
        terms=np.zeros((_OUTLIER_DISTANCE + 1, FLOATS), np.float32),
        best_scores=np.empty((n_neighbors, FLOATS), np.float32),
        leaf_scores=integers[:LEAF_SIZE],
        scores=np.empty((n_prototypes, FLOATS), np.float32),
        candidates=np.empty((n_prototypes, 2), np.int64),
        n_candidates=np.empty(FLOATS, np.int64),
        pending=np.empty(64, np.int64),
    )


@bare_kernel
def _centre_and_scale(
    queries: Array, columns: Array, centres: Array, scales: Array, points: Array
) -> None:
    """Write the queries as each subspace sees them, in steps of its grid."""
    for subspace in range(len(columns)):
        scale = scales[subspace]
        for query in range(len(queries)):
            for axis in range(columns.shape[1]):
                value = queries[query, np.uint64(columns[subspace, axis])]
                points[subspace, query, axis] = (value - centres[subspace, axis]) * scale


@bare_kernel
def _descend(nodes: Array, thresholds: Array, boxes: Array, points: Array, cells: Array) -> None:
    """The kernel of `_find_cells`. Every point starts at the root, node 0."""
    n_subspaces, n_points, width = points.shape
    for subspace in range(n_subspaces):
        is_moving = True
        while is_moving:  # all go down a level at a time, so that none waits for another
            is_moving = False
            for point in range(n_points):
                node = np.uint64(cells[subspace, point])
                left = nodes[subspace, node, LEFT_CHILD]
                if left:
                    value = points[subspace, point, np.uint64(nodes[subspace, node, SPLIT_AXIS])]
                    goes_right = value >= thresholds[subspace, node]
                    cells[subspace, point] = left + goes_right
                    is_moving = True
        for point in range(n_points):
            leaf = cell = cells[subspace, point]
            for axis in range(min(width, _CELL_AXES)):
                middle = (boxes[subspace, leaf, axis, 0] + boxes[subspace, leaf, axis, 1]) / 2
                cell = 2 * cell + (points[subspace, point, axis] > middle)
            cells[subspace, point] = cell


@inlined
def _load_group(
    points: Array, group: Array, error: float, outlier_norm: float, workspace: Workspace
) -> None:
    """Round a group's queries to the grid, lay them along the lanes, and work out their terms."""
    coordinates, tails, terms = workspace.coordinates, workspace.tails, workspace.terms
    width, n_blocks = points.shape[1], len(tails) - 1
    for lane in range(len(group)):
        point = points[group[lane]]
        squared_norm = 0.0
        for axis in range(width):
            squared_norm += np.float64(point[axis]) * point[axis]
        norm = np.sqrt(squared_norm)
        weight = np.float64(NORM_BASE)  # what multiplies the high digit of a prototype's norm
        slack = _FLOAT32_SLACK
        if not norm <= RADIUS * NORM_BASE:  # too far to shrink: every prototype is a candidate
            slack = np.inf
            for axis in range(width):
                point[axis] = 0
        elif norm > RADIUS:
            weight = np.floor(NORM_BASE * RADIUS / norm)
            slack += n_blocks * weight  # the low digits of the prototypes' norms are left out
        inverse = weight / NORM_BASE
        shrinkage = 1 / inverse

        tail = np.int64(0)
        for block in range(n_blocks - 1, -1, -1):
            line = block * BLOCK_PAIRS
            coordinates[line, lane, 0] = weight
            coordinates[line, lane, 1] = weight == NORM_BASE
            for axis in range(block * BLOCK_AXES, min((block + 1) * BLOCK_AXES, width)):
                value = np.int64(np.rint(point[np.uint64(axis)] * inverse))
                coordinates[np.uint64(block + 1 + (axis >> 1)), lane, axis & 1] = value
                tail += value * value
            tails[block, lane] = tail * shrinkage
        for axis in range(min(BOX_AXES, width)):
            workspace.leading_axes[axis, lane] = point[axis]

        # A distance on the grid is off by the prototype's error plus the query's, at most.
        # The k-th best may be that much further than it seems, and a rival that much nearer.
        # A shrunk query's own error grows by its shrinkage.
        margin = 2 * (error + error * shrinkage)
        terms[_SHRINKAGE, lane] = shrinkage * 1.00001  # covers float32's error in a box's distance
        terms[_INVERSE, lane] = inverse
        terms[_SQUARED_NORM, lane] = tail + slack
        terms[_MARGIN_SLOPE, lane] = 2 * margin
        terms[_MARGIN_OFFSET, lane] = margin * margin * inverse + slack
        # By the triangle inequality, with a little to spare for rounding.
        terms[_OUTLIER_DISTANCE, lane] = 0.999 * outlier_norm - 1.001 * norm


@_helper
def _limit(score: Any, terms: Array) -> Any:
    """The score of a prototype that is further away, by the margin, than one with this score."""
    inverse = load(terms, _INVERSE * FLOATS)
    squared_distance = multiply_add(score, inverse, load(terms, _SQUARED_NORM * FLOATS))
    slope, offset = load(terms, _MARGIN_SLOPE * FLOATS), load(terms, _MARGIN_OFFSET * FLOATS)
    return add(score, multiply_add(square_root(squared_distance), slope, offset))


@_helper
def _distance_to_box(boxes: Array, node: int, leading_axes: Array) -> Any:
    """Each query's squared distance from a node's box."""
    total = cleared(load(leading_axes, 0))
    for axis in range(BOX_AXES):
        offset = 2 * (node * BOX_AXES + axis)
        value = load(leading_axes, axis * FLOATS)
        closest = lesser(greater(value, repeat(boxes, offset)), repeat(boxes, offset + 1))
        gap = subtract(value, closest)
        total = add(total, multiply(gap, gap))
    return total


@_helper
def _score_leaf(
    blocks: Array,
    leaf: int,
    slots: int,
    limit: Any,
    lanes: int,
    pairs: Array,
    tails: Array,
    leaf_scores: Array,
) -> int:
    """Score a leaf's prototypes block by block, and return those within some lane's limit.

    `slots` and the result have a bit for each of the leaf's prototypes.
    """
    for block in range(len(blocks)):
        leaf_pairs = blocks[block, leaf]
        block_limit = add(limit, load(tails, (block + 1) * FLOATS))
        queries = load_several(pairs, block * BLOCK_PAIRS * FLOATS, BLOCK_PAIRS)
        unscored = slots
        slots = 0
        while unscored:
            slot = lowest_bit(unscored)
            unscored &= unscored - 1
            score = load(leaf_scores, slot * FLOATS)
            if block == 0:
                score = cleared(score)
            for pair, values in enumerate(queries):
                prototype = repeat(leaf_pairs, pair * LEAF_SIZE + slot)
                score = multiply_add_pairs(values, prototype, score)
            store(leaf_scores, slot * FLOATS, score)
            is_within = (not_above(to_floats(score), block_limit) & lanes) != 0
            slots |= is_within << slot
        if not slots:
            break
    return slots


@_helper
def _score_leaf_alone(
    blocks: Array, leaf: int, slots: int, limit: Any, pairs: Array, tails: Array, leaf_scores: Array
) -> int:
    """The same for one query. It would leave 15 lanes idle, so the prototypes take the lanes."""
    for block in range(len(blocks)):
        leaf_pairs = blocks[block, leaf]
        block_limit = repeat_first(add(limit, load(tails, (block + 1) * FLOATS)))
        within = 0
        for slot in range(0, LEAF_SIZE, FLOATS):
            score = load(leaf_scores, slot)
            if block == 0:
                score = cleared(score)
            for pair in range(BLOCK_PAIRS):
                query = repeat(pairs, (block * BLOCK_PAIRS + pair) * FLOATS)
                prototypes = load(leaf_pairs, pair * LEAF_SIZE + slot)
                score = multiply_add_pairs(query, prototypes, score)
            store(leaf_scores, slot, score)
            within |= not_above(to_floats(score), block_limit) << slot
        slots &= within
        if not slots:
            break
    return slots


@inlined
def _shortlist(index: Index, subspace: int, guide: Array, lanes: int, workspace: Workspace) -> int:
    """The first pass: list the group's candidates, and return how many there are.

    `lanes` has a bit for each lane in use. Of a node's children, the one on the side of the query
    `guide` is visited first. A query's *reach* is its limit as a distance.
    """
    nodes, blocks = index.nodes[subspace], index.blocks[subspace]
    terms, tails, best_scores = workspace.terms, workspace.tails, workspace.best_scores
    scores, candidates, pending = workspace.scores, workspace.candidates, workspace.pending
    pairs, leaf_scores = workspace.pairs, workspace.leaf_scores
    best_scores[0, 0] = np.inf
    limit = squared_reach = repeat(best_scores, 0)
    for rank in range(len(best_scores)):
        store(best_scores, rank * FLOATS, limit)

    n_scored = 0
    pending[0] = 0
    n_pending = 1
    while n_pending:
        n_pending -= 1
        node = pending[n_pending]
        distance = _distance_to_box(index.boxes[subspace], node, workspace.leading_axes)
        if not not_above(distance, squared_reach) & lanes:
            continue
        left = nodes[node, LEFT_CHILD]
        if left:
            goes_right = guide[nodes[node, SPLIT_AXIS]] >= index.thresholds[subspace, node]
            pending[n_pending] = left + 1 - goes_right
            pending[n_pending + 1] = left + goes_right
            n_pending += 2
            continue
        start = nodes[node, START]
        leaf = start // LEAF_SIZE
        slots = (1 << (nodes[node, END] - start)) - 1
        if lanes == 1:
            slots = _score_leaf_alone(blocks, leaf, slots, limit, pairs, tails, leaf_scores)
        else:
            slots = _score_leaf(blocks, leaf, slots, limit, lanes, pairs, tails, leaf_scores)
        if not slots:
            continue
        while slots:
            slot = lowest_bit(slots)
            slots &= slots - 1
            if lanes == 1:
                score = to_floats(repeat(leaf_scores, slot))
            else:
                score = to_floats(load(leaf_scores, slot * FLOATS))
            store(scores, n_scored * FLOATS, score)
            candidates[n_scored, 0] = start + slot
            n_scored += 1
            for rank in range(len(best_scores)):  # an insertion sort in every lane
                best = load(best_scores, rank * FLOATS)
                store(best_scores, rank * FLOATS, lesser(best, score))
                score = greater(best, score)
        limit = _limit(load(best_scores, (len(best_scores) - 1) * FLOATS), terms)
        squared_reach = multiply(add(limit, load(tails, 0)), load(terms, _SHRINKAGE * FLOATS))

    # The limits have fallen since the earlier candidates were listed.
    n_listed = 0
    for candidate in range(n_scored):
        within = not_above(load(scores, candidate * FLOATS), limit) & lanes
        candidates[n_listed, 0], candidates[n_listed, 1] = candidates[candidate, 0], within
        n_listed += within != 0
    within = not_above(load(terms, _OUTLIER_DISTANCE * FLOATS), square_root(squared_reach)) & lanes
    if within:
        first_outlier = nodes[0, END]
        for position in range(first_outlier, first_outlier + index.outlier_counts[subspace]):
            candidates[n_listed, 0], candidates[n_listed, 1] = position, within
            n_listed += 1
    return n_listed


@_helper
def _insert(prototype: int, distance: float, nearest: Array, distances: Array) -> None:
    """Keep a query's nearest prototypes in order of distance, the lowest index first on ties."""
    rank = len(nearest)
    while rank and (
        distance < distances[rank - 1]
        or (distance == distances[rank - 1] and prototype < nearest[rank - 1])
    ):
        if rank < len(nearest):
            nearest[rank], distances[rank] = nearest[rank - 1], distances[rank - 1]
        rank -= 1
    if rank < len(nearest):
        nearest[rank], distances[rank] = prototype, distance


@bare_kernel
def _search_groups(
    index: Index,
    prototypes: Array,
    queries: Array,
    points: Array,
    order: Array,
    ranked: bool,
    nearest: Array,
    distances: Array,
    workspace: Workspace,
) -> None:
    """Search each subspace for the queries, taken in groups in the given order."""
    candidates, n_candidates = workspace.candidates, workspace.n_candidates
    n_subspaces, n_queries, n_neighbors = nearest.shape
    width = points.shape[2]
    for subspace in range(n_subspaces):
        error, outlier_norm = index.errors[subspace], index.outlier_norms[subspace]
        for first in range(0, n_queries, FLOATS):
            group = order[subspace, first : first + FLOATS]
            _load_group(points[subspace], group, error, outlier_norm, workspace)
            # The next group's rows are scattered: fetch them while this one is searched.
            for position in range(first + FLOATS, min(first + 2 * FLOATS, n_queries)):
                row = subspace * n_queries + order[subspace, position]
                for axis in range(0, width + FLOATS, FLOATS):
                    prefetch(points, row * width + axis)
                prefetch(nearest, row * n_neighbors)
                prefetch(distances, row * n_neighbors)
            guide = points[subspace, group[len(group) // 2]]
            n_listed = _shortlist(index, subspace, guide, (1 << len(group)) - 1, workspace)

            # The second pass. A query with exactly k candidates needs no distances.
            for lane in range(FLOATS):
                n_candidates[lane] = 0
            for candidate in range(n_listed):
                lanes = candidates[candidate, 1]
                while lanes:
                    n_candidates[lowest_bit(lanes)] += 1
                    lanes &= lanes - 1
            for candidate in range(n_listed):
                prototype = index.prototype_at[subspace, candidates[candidate, 0]]
                lanes = candidates[candidate, 1]
                while lanes:
                    lane = lowest_bit(lanes)
                    lanes &= lanes - 1
                    query = group[lane]
                    distance = 0.0
                    if ranked or n_candidates[lane] > n_neighbors:
                        for column in index.columns[subspace]:
                            gap = queries[query, column] - prototypes[prototype, column]
                            distance += gap * gap
                    _insert(
                        prototype, distance, nearest[subspace, query], distances[subspace, query]
                    )
