"""Trees, laid out for the kernel's two ways through them.

A walk takes one row from a split to one of its children, until it reaches a leaf. That suits few
rows and deep trees. A scan puts hundreds of rows at once to every split near a tree's root. It
replaces each value by its bin, a byte that counts the column's thresholds below it. A row starts
at leaf 0 and moves to leaf k + 1 if it goes right at the tree's k-th split, so a leaf is known by
the last right turn on the way to it. In a deep tree, a walk goes on from where the scan ends.
"""

import numpy as np

from coterie.core import Array
from coterie.predictor.kernel import BLOCK_ROWS, MISSING_BIN, Tree
from coterie.predictor.trees import Trees

_MOST_SCANNED = 255  # splits of a tree: its leaves are numbered in a byte
_SCANNED_IF_DEEP = 63
_BINS = 253  # of one binned column, beside those for below, above and missing
_COLUMNS_PER_TREE = 4  # with more columns to bin, walking is quicker than scanning

_SPLIT = np.dtype([("threshold", "f8"), ("children", "i4", 2), ("slot", "i4"), ("detail", "i4")])
_TEST = np.dtype([("leaf", "u1"), ("low", "u1"), ("span", "u1"), ("target", "u1"), ("bins", "i4")])


class Layout:
    """The arrays of a `kernel.Forest`.

    Attributes
    ----------
    inputs : list of (feature, ranks)
        What the splits read. `ranks` is None for a number. For a category, it is a table of each
        one's rank among those that the splits name, then the ranks of any other and of NaN.
    splits : (splits,) records
        A child below 0 is the complement of a leaf. `slot` is a position in `inputs`. `detail` is
        the side for NaN, or the byte at which the split's set of ranks begins in `sets`.
    binned, edges
        The position in `inputs` of each binned column, and its 256 edges, then every sixteenth.
    """

    def __init__(self, trees: Trees) -> None:
        self._owners, self._is_split = trees.owners, trees.features >= 0
        self._n_splits = trees.sizes // 2
        self._first_split = self._n_splits.cumsum() - self._n_splits
        self._ranks = np.arange(len(self._owners)) - self._first_split[self._owners]
        self._children, self._roots = trees.children(), trees.sizes.cumsum() - trees.sizes
        self._turns = self._last_right_turns()

        is_deep = self._n_splits > _MOST_SCANNED
        first_leaf = self._first_split + np.arange(len(trees.sizes))
        leaves = self._lay_out_values(trees, first_leaf, is_deep)
        self._pointers = np.where(self._is_split, self._is_split.cumsum() - 1, ~leaves)

        self.splits = np.zeros(len(self._owners), _SPLIT)
        self.splits["threshold"], self.splits["detail"] = trees.thresholds, trees.missing_right
        self.splits["children"] = self._pointers[self._children]
        members = self._lay_out_inputs(trees)

        n_scanned = np.where(is_deep, _SCANNED_IF_DEEP, self._n_splits)
        is_scanned = self._ranks < n_scanned[self._owners]
        n_tests = self._lay_out_tests(is_scanned, members, trees.missing_right)
        first_entry = np.where(is_deep, (is_deep.cumsum() - 1) * (_SCANNED_IF_DEEP + 1), -1)
        self._lay_out_entries(is_scanned, first_entry)
        fields = {
            "output": trees.outputs,
            "last_of_output": np.searchsorted(trees.outputs, trees.outputs, "right") - 1,
            "root": self._pointers[self._roots],
            "first_leaf": first_leaf,
            "first_test": n_tests.cumsum() - n_tests,
            "n_tests": n_tests,
            "first_entry": first_entry,
        }
        self.trees = np.column_stack([fields[name] for name in Tree._fields]).astype(np.int64)

    def _last_right_turns(self) -> Array:
        """For each node: 0, or one more than the rank of the last split left to the right."""
        turns, numbers = np.zeros(len(self._is_split), int), self._is_split.cumsum() - 1
        level = self._roots
        while len(level := level[self._is_split[level]]):
            children = self._children[numbers[level]]
            turns[children[:, 0]] = turns[level]
            turns[children[:, 1]] = self._ranks[numbers[level]] + 1
            level = children.ravel()
        return turns

    def _lay_out_values(self, trees: Trees, first_leaf: Array, is_deep: Array) -> Array:
        """Returns each leaf's row of `values`, at the leaf's place among the nodes."""
        leaves, is_leaf = first_leaf.repeat(trees.sizes) + self._turns, ~self._is_split
        n_leaves, width = trees.values.shape
        pure = np.eye(width + 1, width)
        self.values: Array = np.vstack([trees.values, pure])
        self.values[leaves[is_leaf]] = trees.values
        # Most leaves of a full-grown tree hold one class. They share rows that stay in the cache.
        nearest = np.where(trees.values.any(axis=1), trees.values.argmax(axis=1), width)
        is_pure = (trees.values == pure[nearest]).all(axis=1) & is_deep.repeat(self._n_splits + 1)
        leaves[np.flatnonzero(is_leaf)[is_pure]] = n_leaves + nearest[is_pure]
        return leaves

    def _lay_out_inputs(self, trees: Trees) -> Array:
        """Returns (pairs, 2): each split on categories, and a rank that goes right at it."""
        has_set = np.isnan(trees.thresholds)
        keys, positions = np.unique(
            2 * trees.features[self._is_split].astype(int) + has_set, return_inverse=True
        )
        self.splits["slot"] = positions
        self.inputs: list[tuple[int, Array | None]] = []
        members, n_bytes = [np.empty((0, 2), int)], np.zeros(len(positions), int)
        for position, key in enumerate(keys.tolist()):
            ranks = None
            if key % 2:
                splits, categories = trees.categories[
                    positions[trees.categories[:, 0]] == position
                ].T
                named = np.unique(categories)
                ranks = np.full(named.max(initial=0) + 3, len(named))
                ranks[named], ranks[-1] = np.arange(len(named)), len(named) + 1
                with_missing = np.flatnonzero((positions == position) & trees.missing_right)
                members.append(np.column_stack([splits, ranks[categories]]))
                members.append(np.column_stack(np.broadcast_arrays(with_missing, ranks[-1])))
                n_bytes[positions == position] = ranks[-1] // 8 + 1
            self.inputs.append((key // 2, ranks))
        if n_bytes.sum() >= 2**31:
            raise ValueError("the trees have too many splits on categories")
        pairs, starts = np.concatenate(members), n_bytes.cumsum() - n_bytes
        self.splits["detail"][has_set] = starts[has_set]
        self.sets = np.zeros(n_bytes.sum(), np.uint8)
        bits = (1 << pairs[:, 1] % 8).astype(np.uint8)
        np.bitwise_or.at(self.sets, starts[pairs[:, 0]] + pairs[:, 1] // 8, bits)
        return pairs

    def _lay_out_tests(self, is_scanned: Array, members: Array, missing_right: Array) -> Array:
        """A test sends a range of bins right. Returns the number of tests of each tree."""
        thresholds = self.splits["threshold"]
        on_numbers = np.flatnonzero(is_scanned & ~np.isnan(thresholds))
        members = members[is_scanned[members[:, 0]]]
        splits = np.concatenate([on_numbers, members[:, 0]])
        lower_edges = np.concatenate([thresholds[on_numbers], members[:, 1] - 0.5])
        columns, lows = self._lay_out_edges(self.splits["slot"][splits], lower_edges)
        highs = lows.copy()
        highs[: len(on_numbers)] = MISSING_BIN - 1 + missing_right[on_numbers].astype(int)

        # Neighbouring categories of one split share a test.
        order = np.lexsort([lows, columns, splits])
        splits, columns, lows, highs = splits[order], columns[order], lows[order], highs[order]
        begins = np.ones(len(splits), bool)
        begins[1:] = (np.diff(splits) != 0) | (np.diff(columns) != 0) | (np.diff(lows) > 1)
        splits, ends = splits[begins], np.roll(begins, -1)
        self.tests = np.zeros(len(splits), _TEST)
        self.tests["leaf"] = self._turns[self._is_split][splits]
        self.tests["target"] = self._ranks[splits] + 1
        self.tests["low"], self.tests["span"] = lows[begins], highs[ends] - lows[begins]
        self.tests["bins"] = (1 + columns[begins]) * BLOCK_ROWS
        return np.bincount(self._owners[splits], minlength=len(self._roots))

    def _lay_out_edges(self, positions: Array, lower_edges: Array) -> tuple[Array, Array]:
        """Returns each test's binned column, and the bin just above its lower edge."""
        columns, bins = np.zeros((2, len(positions)), int)
        binned: list[int] = []
        tables = []
        for position in np.unique(positions).tolist():
            tests = np.flatnonzero(positions == position)
            edges = np.unique(lower_edges[tests])
            if self.inputs[position][1] is not None:  # a category's bin needs an upper edge too
                edges = np.union1d(edges, edges + 1)
            columns[tests], bins[tests] = np.divmod(edges.searchsorted(lower_edges[tests]), _BINS)
            columns[tests] += len(binned)
            for start in range(0, len(edges), _BINS):
                part, table = edges[start : start + _BINS + 1], np.full(256, np.inf)
                table[: len(part)] = part
                binned.append(position)
                tables.append(np.concatenate([table, table[15::16]]))
        is_scanned = len(binned) <= _COLUMNS_PER_TREE * len(self._roots)
        self.binned, self.edges = np.array(binned if is_scanned else [], int), np.array(tables)
        return columns, bins + 1

    def _lay_out_entries(self, is_scanned: Array, first_entry: Array) -> None:
        """Where the walks begin, for each leaf of the scanned part of each deep tree."""
        splits = np.flatnonzero(is_scanned & (first_entry[self._owners] >= 0))
        nodes, starts = self._children[splits].ravel(), first_entry[self._owners[splits]].repeat(2)
        pointers = self._pointers[nodes]
        is_entry = (pointers < 0) | ~is_scanned[pointers.clip(0)]
        self.entries = np.zeros(is_entry.sum(), np.int32)
        self.entries[(starts + self._turns[nodes])[is_entry]] = pointers[is_entry]
