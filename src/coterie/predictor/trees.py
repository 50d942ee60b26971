"""One description of decision trees, whichever library grew them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from coterie.core import Array

LARGEST_CATEGORY = 2**24


class Nodes(NamedTuple):
    """One tree as libraries keep it, with an entry for each node. The root comes first."""

    left: Array  # negative at a leaf
    right: Array
    features: Array
    thresholds: Array
    missing_right: Array
    values: Array  # (nodes,) or (nodes, width)
    categories: Mapping[int, Array] = {}  # by node, the categories that go right
    output: int = 0


@dataclass(frozen=True, eq=False)
class Trees:
    """Trees whose leaves' values are added up.

    Each tree's nodes are listed level by level, so the children of its k-th split are its nodes
    2k + 1 and 2k + 2. A row goes right if its value is above the threshold.

    Attributes
    ----------
    sizes, outputs : (trees,) integers
        How many nodes a tree has, and the first of the outputs to which it adds.
    features : (nodes,) integers
        The column that a node reads, or -1 at a leaf.
    thresholds : (splits,)
        NaN where a split has a set of categories instead.
    missing_right : (splits,) booleans
    categories : (pairs, 2) integers
        A split, and a category that goes right at it. A value is cut to a whole number first.
    values : (leaves, width)
    """

    sizes: Array
    outputs: Array
    features: Array
    thresholds: Array
    missing_right: Array
    categories: Array
    values: Array

    @classmethod
    def of(cls, trees: Sequence[Nodes]) -> Self:
        trees = sorted(trees, key=lambda tree: tree.output)
        sizes = [len(tree.left) for tree in trees]
        starts, owners = np.cumsum([0, *sizes[:-1]]), np.arange(len(trees)).repeat(sizes)
        left, right, features, thresholds, missing_right, values = (
            np.concatenate([tree[field] for tree in trees]) for field in range(6)
        )
        children = (np.column_stack([left, right]) + starts[owners, None]).astype(np.intp)
        levels = [starts]
        while len(levels[-1]):
            levels.append(children[levels[-1][left[levels[-1]] >= 0]].ravel())
        order = np.concatenate(levels)
        order = order[np.argsort(owners[order], kind="stable")]
        is_split = left[order] >= 0
        splits, leaves = order[is_split], order[~is_split]

        numbers = np.full(len(left), -1)
        numbers[splits] = np.arange(len(splits))
        thresholds, pairs = thresholds.astype(float), [np.empty((0, 2), int)]
        for start, tree in zip(starts, trees, strict=True):
            for node, members in tree.categories.items():
                thresholds[start + node] = np.nan
                pairs.append(np.column_stack(np.broadcast_arrays(numbers[start + node], members)))
        categories = np.concatenate(pairs).astype(np.int32)
        return cls(
            sizes=np.bincount(owners[order]),
            outputs=np.array([tree.output for tree in trees]),
            features=np.where(is_split, features[order], -1).astype(np.int32),
            thresholds=thresholds[splits],
            missing_right=missing_right[splits].astype(bool),
            categories=categories[categories[:, 0] >= 0],
            values=values[leaves].astype(float).reshape(len(leaves), -1),
        )

    @property
    def n_outputs(self) -> int:
        return int(self.outputs[-1]) + self.values.shape[1]

    @property
    def owners(self) -> Array:
        """The tree of each split."""
        return np.arange(len(self.sizes)).repeat(self.sizes // 2)

    def children(self) -> Array:
        """(splits, 2) nodes, counted through all the trees."""
        owners = self.owners
        left = 2 * np.arange(len(owners)) + owners + 1  # a tree of k splits has 2k + 1 nodes
        return np.column_stack([left, left + 1])

    def check(self, n_features: int) -> None:
        """Raise ValueError unless every path stays within the arrays and ends at a leaf."""
        if not self._are_whole(n_features):
            raise ValueError("the arrays of some trees don't fit together")

    def _are_whole(self, n_features: int) -> bool:
        sizes, outputs, features, pairs = self.sizes, self.outputs, self.features, self.categories
        splits = np.flatnonzero(features >= 0)
        return bool(
            all(array.dtype.kind == "i" for array in (sizes, outputs, features, pairs))
            and (self.thresholds.dtype, self.missing_right.dtype) == (float, bool)
            and sizes.ndim == features.ndim == 1
            and 0 < sizes.min() <= sizes.max() <= len(features) == sizes.sum()
            and (sizes % 2 == 1).all()
            and features.max() < n_features
            and np.array_equal(np.searchsorted(sizes.cumsum(), splits, "right"), self.owners)
            and (splits < self.children()[:, 0]).all()
            and self.thresholds.shape == self.missing_right.shape == splits.shape
            and self.values.ndim == 2
            and self.values.size >= len(self.values) == len(features) - len(splits)
            and outputs.shape == sizes.shape
            and outputs[0] == 0
            and np.isin(np.diff(outputs), (0, 1)).all()
            and pairs.shape[1:] == (2,)
            and ((pairs >= 0) & (pairs < [len(splits), LARGEST_CATEGORY])).all()
            and np.isnan(self.thresholds[pairs[:, 0]]).all()
        )


def single_precision(thresholds: Array) -> Array:
    """Thresholds that split doubles as the given ones split them after rounding to float32."""
    with np.errstate(over="ignore"):
        below = thresholds.astype(np.float32)
        below = np.where(below > thresholds, np.nextafter(below, np.float32(-np.inf)), below)
        above = np.nextafter(below, np.float32(np.inf))
        middle = (below.astype(float) + above) / 2
        return np.where(middle.astype(np.float32) > below, np.nextafter(middle, -np.inf), middle)
