"""The index that makes a nearest-neighbour search fast: one k-d tree for each subspace.

A subspace's prototypes are centred, turned onto their principal axes, scaled, and rounded to a
grid of 16-bit integers. Distances on that grid are cheap, and differ from the true ones by a known
amount at most. The principal axes put most of a distance in the first few coordinates, so a search
can give up on a far prototype early. This module builds the index; `neighbour_search` searches it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from coterie.core import Array
from coterie.core.compiled import bare_kernel, inlined
from coterie.core.lanes import aligned

# The search's kernels are compiled with these values: after changing one, clear Numba's cache.
RADIUS = 16_000  # of the grid: twice a coordinate fits an int16, and any squared distance an int32
NORM_BASE = 2**14  # a squared norm is stored as two int16 digits in this base
BLOCK_AXES = 16  # axes added to a distance between two chances to give up on the prototype
BLOCK_PAIRS = 1 + BLOCK_AXES // 2  # pairs of int16 in a block: its squared norm, then its axes
LEAF_SIZE = 48  # prototypes: whole vectors of them, and few enough to be the bits of one word
BOX_AXES = 8  # the leading axes, which the tree splits and its boxes bound
START, END, LEFT_CHILD, SPLIT_AXIS = range(4)  # the fields of a node

_WIDEST_ROTATED = 512  # past this, finding the axes costs more than they save
# Between these lengths, squares neither underflow nor overflow in float64.
_SHORTEST, _LONGEST = 1e-140, 1e140


class Index(NamedTuple):
    """The trees of several subspaces. Every array has the subspaces along its first axis.

    A prototype's *position* is its place in the tree's order, in which each node is a range.
    All leaves but the last are full, so a leaf starts at a multiple of `LEAF_SIZE`.
    """

    columns: Array  # the features that distances use
    centres: Array
    scales: Array  # grid steps per unit of the features
    axes: Array  # the rotation onto the principal axes; empty if the subspaces are not rotated
    errors: Array  # the furthest that rotating and rounding can move a point, in grid steps
    prototype_at: Array  # the prototype at each position; the outliers come after the tree's
    blocks: Array  # (blocks, leaves, BLOCK_PAIRS, LEAF_SIZE) pairs of int16, see `_write_blocks`
    nodes: Array  # (nodes, fields); the right child follows the left, and a leaf's is 0
    thresholds: Array  # where each node cuts its split axis
    boxes: Array  # (nodes, BOX_AXES, 2): the lowest and highest coordinates under each node
    outlier_counts: Array  # prototypes that lie too far out to share the grid with the others
    outlier_norms: Array  # how far the nearest of them is from the centre, in grid steps

    def part(self, subspaces: slice) -> Index:
        """The index of some of the subspaces, without a copy."""
        if subspaces == slice(0, len(self.columns)):
            return self
        return Index(*[field[subspaces] for field in self])


def concatenate(indexes: Sequence[Index]) -> Index:
    """One index of the subspaces of several, which have the same prototypes and width."""
    return Index(*[np.concatenate(fields) for fields in zip(*indexes, strict=True)])


def allocate(subspaces: Array, n_prototypes: int) -> Index:
    """An index of the right size, for `build` to fill."""
    n_subspaces, width = subspaces.shape
    n_rotated = width if width <= min(_WIDEST_ROTATED, n_prototypes // 8) else 0
    n_blocks = (width + BLOCK_AXES - 1) // BLOCK_AXES
    n_leaves = (n_prototypes + LEAF_SIZE - 1) // LEAF_SIZE
    n_nodes = 2 * n_leaves - 1
    rounding_error = 0.51 * width**0.5  # half a step on each axis, and a little to spare
    float32_error = (n_rotated**1.5 + n_rotated + 4) * 2.0**-24 * RADIUS
    return Index(
        columns=subspaces,
        centres=np.zeros((n_subspaces, width)),
        scales=np.zeros(n_subspaces),
        axes=np.zeros((n_subspaces, n_rotated, n_rotated), np.float32),
        errors=np.full(n_subspaces, rounding_error + float32_error),
        prototype_at=np.zeros((n_subspaces, n_prototypes), np.int64),
        blocks=aligned((n_subspaces, n_blocks, n_leaves, BLOCK_PAIRS, LEAF_SIZE), np.int32),
        nodes=np.zeros((n_subspaces, n_nodes, 4), np.int64),
        thresholds=np.zeros((n_subspaces, n_nodes), np.float32),
        boxes=np.zeros((n_subspaces, n_nodes, BOX_AXES, 2), np.float32),
        outlier_counts=np.zeros(n_subspaces, np.int64),
        outlier_norms=np.zeros(n_subspaces),
    )


def build(index: Index, subspace: int, prototypes: Array, n_neighbors: int) -> None:
    """Fill in one subspace of the index, for searches of up to `n_neighbors`."""
    points = prototypes.take(index.columns[subspace], axis=1)
    indices = _without_late_copies(points, n_neighbors)
    if len(indices) < len(points):
        points = points[indices]

    centre = _low_quantile(points[:: max(1, len(points) // 64)], 0.5)
    with np.errstate(over="ignore"):
        points -= centre
        norms = np.sqrt(np.einsum("ij,ij->i", points, points))
    # One far prototype would make the grid too coarse for all the others, so it stays off it.
    longest_on_grid = np.clip(8 * _low_quantile(norms, 0.95), _SHORTEST, _LONGEST)
    is_outlier = ~(norms <= longest_on_grid)
    outliers = indices[is_outlier]
    if len(outliers):
        indices, points = indices[~is_outlier], points[~is_outlier]
    scale = RADIUS / float(norms[~is_outlier].max(initial=_SHORTEST))
    index.centres[subspace] = centre
    index.scales[subspace] = scale
    index.outlier_counts[subspace] = len(outliers)
    index.outlier_norms[subspace] = scale * float(norms[is_outlier].min(initial=np.inf))

    points *= scale
    grid_points = points.astype(np.float32)
    if index.axes.size:
        index.axes[subspace] = _principal_axes(points)
        grid_points = grid_points @ index.axes[subspace]
    np.rint(grid_points, out=grid_points)

    order = np.arange(len(indices))
    leading_axes = grid_points[:, :BOX_AXES].T.copy()
    nodes, thresholds = index.nodes[subspace], index.thresholds[subspace]
    _grow_tree(leading_axes, order, nodes, thresholds)
    grid_points = grid_points.take(order, axis=0)
    index.prototype_at[subspace, : len(order) + len(outliers)] = np.r_[indices[order], outliers]
    _write_boxes(leading_axes.take(order, axis=1), nodes, index.boxes[subspace])
    _write_blocks(grid_points, index.blocks[subspace])


def _low_quantile(values: Array, quantile: float) -> Array:
    """A quantile along the first axis. It is one of the values, so it can't overflow."""
    rank = int(quantile * (len(values) - 1))
    return np.partition(values, rank, axis=0)[rank]


def _without_late_copies(points: Array, n_neighbors: int) -> Array:
    """The points' indices, less each point's copies after the first `n_neighbors`.

    Those copies lose every tie, so they are never an answer.
    """
    words = points.view(np.uint64)
    odd_factors = (np.arange(points.shape[1], dtype=np.uint64) * 0x5851F42D4C96 + 1) ** 3
    hashes = (words ^ (words >> 29)) @ odd_factors
    ranks = np.arange(len(points))
    if np.diff(np.sort(hashes)).all():
        return ranks
    order = hashes.argsort(kind="stable")  # brings copies together, the first one first
    is_copy = np.r_[False, np.diff(hashes[order]) == 0]
    suspects = np.flatnonzero(is_copy)
    is_copy[suspects] = (points[order[suspects]] == points[order[suspects - 1]]).all(axis=1)
    rank_of_original = np.maximum.accumulate(np.where(is_copy, 0, ranks))
    return np.sort(order[ranks - rank_of_original < n_neighbors])


def _principal_axes(points: Array) -> Array:
    """The directions of a sample of the points as columns, the one of most variance first."""
    sample = points[:: max(1, len(points) // (32 * points.shape[1]))]
    sample = sample - sample.sum(axis=0) / max(len(sample), 1)
    _, directions = np.linalg.eigh(sample.T @ sample)
    return directions[:, ::-1]


def _write_boxes(points: Array, nodes: Array, boxes: Array) -> None:
    """Bound each node's range of the (axes, positions) points: first the leaves, then the rest."""
    n_axes, n_points = points.shape
    if not n_points:
        return
    leaf_starts = np.arange(0, n_points, LEAF_SIZE)
    leaf_ranges = (nodes[:, [START, END]].ravel() + LEAF_SIZE - 1) // LEAF_SIZE
    for side, extreme in enumerate((np.minimum, np.maximum)):
        # `reduceat` needs a spare leaf at the end. Every second result is a start-to-end range.
        of_leaves = np.zeros((n_axes, len(leaf_starts) + 1), np.float32)
        of_leaves[:, :-1] = extreme.reduceat(points, leaf_starts, axis=1)
        boxes[:, :n_axes, side] = extreme.reduceat(of_leaves, leaf_ranges, axis=1)[:, ::2].T


def _write_blocks(grid_points: Array, blocks: Array) -> None:
    """Store the terms of |p|² - 2 p·q that belong to each prototype p, block by block.

    A block's first pair holds the two digits of its part of |p|², and the others its axes times -2.
    """
    n_leaves = blocks.shape[1]
    for number, block in enumerate(blocks):
        coordinates = grid_points[:, number * BLOCK_AXES : (number + 1) * BLOCK_AXES]
        coordinates = coordinates.astype(np.int32)
        squared_norms = np.einsum("ij,ij->i", coordinates, coordinates)
        terms = np.zeros((n_leaves * LEAF_SIZE, 2 * BLOCK_PAIRS), np.int16)
        filled = terms[: len(coordinates)]
        filled[:, 0], filled[:, 1] = np.divmod(squared_norms, NORM_BASE)
        filled[:, 2 : 2 + coordinates.shape[1]] = -2 * coordinates
        block[:] = terms.view(np.int32).reshape(n_leaves, LEAF_SIZE, BLOCK_PAIRS).swapaxes(1, 2)


@inlined
def _partition(order: Array, keys: Array, low: int, high: int, middle: int) -> None:
    """Quickselect: no key of `order[low:middle]` is above one of `order[middle:high]`."""
    while high - low > 1:
        pivot = keys[order[(low + high) // 2]]
        boundary = low
        for position in range(low, high):
            point = order[position]
            order[position], order[boundary] = order[boundary], point
            boundary += keys[point] < pivot
        if middle < boundary:
            high = boundary
            continue
        for position in range(boundary, high):
            point = order[position]
            order[position], order[boundary] = order[boundary], point
            boundary += keys[point] <= pivot
        if middle < boundary:
            return
        low = boundary


@bare_kernel
def _grow_tree(points: Array, order: Array, nodes: Array, thresholds: Array) -> None:
    """Halve the (axes, points) along their widest axis, again and again, by sorting `order`."""
    n_axes, n_points = points.shape
    nodes[0, END] = n_points
    n_nodes = 1
    for node in range(len(nodes)):
        start, end = nodes[node, START], nodes[node, END]
        if end - start <= LEAF_SIZE:
            continue
        widest_spread = -1.0
        for axis in range(n_axes):
            count = total = squares = 0.0
            for position in range(start, end, (end - start) // 64 + 1):
                value = points[axis, order[position]]
                count += 1
                total += value
                squares += value * value
            spread = squares - total * total / count
            if spread > widest_spread:
                widest_spread = spread
                nodes[node, SPLIT_AXIS] = axis
        n_leaves = (end - start + LEAF_SIZE - 1) // LEAF_SIZE
        middle = start + n_leaves // 2 * LEAF_SIZE
        keys = points[nodes[node, SPLIT_AXIS]]
        _partition(order, keys, start, end, middle)
        thresholds[node] = keys[order[middle]]
        nodes[node, LEFT_CHILD] = n_nodes
        nodes[n_nodes, START], nodes[n_nodes, END] = start, middle
        nodes[n_nodes + 1, START], nodes[n_nodes + 1, END] = middle, end
        n_nodes += 2
