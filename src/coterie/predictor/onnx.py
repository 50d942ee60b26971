"""Expressions as an ONNX graph, which computes in double precision as the kernel does."""

import json
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from coterie.core import Array
from coterie.predictor.expressions import Expression, NotCompilable, in_order
from coterie.predictor.inputs import Notation, Reader, Spellings
from coterie.predictor.trees import LARGEST_CATEGORY, Trees

_OPSETS = {"": 21, "ai.onnx.ml": 5}
_IR_VERSION = 10
_ARITHMETIC = {
    "absolute": "Abs",
    "add": "Add",
    "divide": "Div",
    "exp": "Exp",
    "floor": "Floor",
    "log": "Log",
    "maximum": "Max",
    "minimum": "Min",
    "multiply": "Mul",
    "sqrt": "Sqrt",
    "subtract": "Sub",
}
_COMPARISONS = {"equal": "Equal", "less": "Less", "less_equal": "LessOrEqual"}
_AT_MOST, _MEMBER = 0, 6  # modes of a node in TreeEnsemble
_NUMBER = r"[+-]?(\d{1,30}(\.\d*)?|\.\d+)([eE][+-]?\d\d?)?"
_MOST_PIECES = 6  # into which one character may cut a number


def onnx_model(
    probabilities: Expression, codes: Expression, classes: Array, columns: Sequence[str | int]
) -> ModelProto:
    """A model with the outputs `label` and `probabilities`.

    Parameters
    ----------
    probabilities, codes : Expression
        Each row's probabilities, and the position of its label in `classes`.
    classes : array
    columns : list of str or int
        Columns with names become an input each. Otherwise there is one input, `X`.
    """
    expressions = in_order([probabilities, codes])
    graph = _Graph([part.data for part in expressions if part.op == "read"], columns)
    for expression in expressions:
        graph.add(expression)
    labels = np.array(classes.tolist())
    labels = labels if labels.dtype.kind in "bif" else labels.astype(str).astype(object)
    label = graph.gather(labels, graph.flat(graph.cast(graph.with_rows(codes), TensorProto.INT64)))
    outputs = []
    shape: Any
    for name, source, dtype, shape in [
        ("label", label, labels.dtype, ["rows"]),
        ("probabilities", graph.with_rows(probabilities), np.dtype(float), ["rows", len(classes)]),
    ]:
        if name in graph.inputs:
            raise NotCompilable(f"column {name!r} has the name of an output; rename it, and refit")
        graph.nodes.append(helper.make_node("Identity", [source], [name]))
        kind = helper.np_dtype_to_tensor_dtype(dtype)
        outputs.append(helper.make_tensor_value_info(name, kind, shape))
    model = helper.make_model(
        helper.make_graph(graph.nodes, "coterie", [*graph.inputs.values()], outputs, graph.arrays),
        opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="coterie",
    )
    helper.set_model_props(model, {"classes": json.dumps(labels.tolist())})
    return model


class _Graph:
    """Each expression becomes a (rows, width) tensor of doubles, or (1, width) if constant."""

    def __init__(self, readers: list[Reader], columns: Sequence[str | int]) -> None:
        self.nodes: list[Any] = []
        self.arrays: list[Any] = []
        self._names: dict[int, str] = {}  # by an expression's id
        self._constants: set[int] = set()
        self._known: dict[Any, str] = {}  # so that equal nodes and arrays are written once
        self._numbers = count()
        self._texts = {reader.column for reader in readers if reader.spellings() is not None}
        self._is_array = not isinstance(columns[0], str)
        if self._is_array and self._texts:
            raise NotCompilable(f"column {min(self._texts)} holds text; fit on a DataFrame instead")
        used = {reader.column for reader in readers} or {columns[0]}
        shapes: dict[Any, list[Any]] = {column: ["rows"] for column in columns if column in used}
        if self._is_array:
            shapes = {"X": ["rows", len(columns)]}
        self.inputs = {
            name: helper.make_tensor_value_info(
                name, TensorProto.STRING if name in self._texts else TensorProto.DOUBLE, shape
            )
            for name, shape in shapes.items()
        }

    def add(self, expression: Expression) -> None:
        operands, data = expression.operands, expression.data
        if expression.op != "read" and all(id(part) in self._constants for part in operands):
            self._constants.add(id(expression))
        names = [self._names[id(operand)] for operand in operands]
        match expression.op:
            case "read":
                name = self._read(data)
            case "constant":
                name = self.array(data[None])
            case "hstack" if self._is_array and all(part.op == "read" for part in operands):
                name = self.node("Gather", "X", [part.data.column for part in operands], axis=1)
            case "hstack":
                name = self.node("Concat", *map(self.with_rows, operands), axis=1)
            case "columns":
                name = self.node("Gather", *names, data, axis=1)
            case "sum" | "max":
                name = self.node(f"Reduce{expression.op.title()}", *names, [1])
            case "lookup":
                name = self._lookup(names[0], data)
            case "search":
                name = self._search(names[0], data)
            case "require":
                name = names[0]  # a graph has no way to refuse its input
            case "matmul":
                name = self.node("MatMul", *names, data)
            case "trees":
                data.check(operands[0].width)
                name = self._trees(names[0], data)
            case "float32":
                name = self.cast(self.cast(names[0], TensorProto.FLOAT))
            case "where":
                name = self.node("Where", self.node("Equal", names[0], 0.0), names[2], names[1])
            case "not_equal":
                name = self.cast(self.node("Not", self.node("Equal", *names)))
            case op if op in _COMPARISONS:
                name = self.cast(self.node(_COMPARISONS[op], *names))
            case op:
                name = self.node(_ARITHMETIC[op], *names)
        self._names[id(expression)] = name

    def with_rows(self, expression: Expression) -> str:
        name = self._names[id(expression)]
        if id(expression) not in self._constants:
            return name
        n_rows = self.node("Shape", next(iter(self.inputs)), end=1)
        return self.node("Expand", name, self.node("Concat", n_rows, [1], axis=0))

    def node(self, op: str, *inputs: Any, domain: str = "", **attributes: Any) -> str:
        """The name of a node's output. An input is another name, or else numbers."""
        names = [x if isinstance(x, str) else self.array(x) for x in inputs]
        node = helper.make_node(op, names, [], domain=domain, **attributes)
        if (key := node.SerializeToString()) not in self._known:
            self._known[key] = f"coterie/{op}{next(self._numbers)}"
            node.output.append(self._known[key])
            if op == "StringSplit":  # which also counts the pieces
                node.output.append(f"{self._known[key]}/counts")
            self.nodes.append(node)
        return self._known[key]

    def array(self, values: Any) -> str:
        tensor = numpy_helper.from_array(np.asarray(values))
        if (key := ("array", tensor.SerializeToString())) not in self._known:
            self._known[key] = tensor.name = f"coterie/array{next(self._numbers)}"
            self.arrays.append(tensor)
        return self._known[key]

    def cast(self, name: str, kind: int = TensorProto.DOUBLE) -> str:
        return self.node("Cast", name, to=kind)

    def flat(self, column: str) -> str:
        return self.node("Squeeze", column, [1])

    def gather(self, table: Array, indices: str) -> str:
        return self.node("Gather", table, indices)

    def _read(self, reader: Reader) -> str:
        if not isinstance(column := reader.column, str):
            return self.node("Gather", "X", [column], axis=1)
        if column in self._texts:
            known, unseen, is_trimmed = reader.spellings() or Spellings({"": np.nan}, Notation())
            column = self._trimmed(column) if is_trimmed else column
            if isinstance(unseen, Notation):
                is_known = self.node("Equal", self._mapped(column, dict.fromkeys(known, 1), 0), 1.0)
                numbers = self._mapped(column, known, np.nan), self._parsed(column, unseen)
                column = self.node("Where", is_known, *numbers)
            else:
                column = self._mapped(column, known, unseen)
        return self.node("Unsqueeze", column, [1])

    def _trimmed(self, texts: str) -> str:
        """Splitting at no space trims. One more row makes sure that there is a first piece."""
        padded = self.node("Concat", texts, np.array(["-"], object), axis=0)
        pieces = self.node("StringSplit", padded, maxsplit=0)
        return self.node("Slice", self.node("Gather", pieces, 0, axis=1), [0], [-1])

    def _mapped(self, texts: str, numbers: Mapping[str, float], default: float) -> str:
        return self.node(
            "LabelEncoder",
            texts,
            domain="ai.onnx.ml",
            keys_strings=[*numbers] or [""],
            values_tensor=_tensor([*numbers.values()] or [default]),
            default_tensor=_tensor([default]),
        )

    def _parsed(self, texts: str, notation: Notation) -> str:
        """NaN for a text that is not in the notation. The cast reads the number that begins it."""
        for character in notation.skipped:
            texts = self._replaced(texts, character, "")
        if notation.decimal != ".":
            texts = self._replaced(texts, notation.decimal, ".")
        factor = self.array(np.nan)
        for ending, value in notation.factors.items():
            fits = self.node("RegexFullMatch", texts, pattern=f"{_NUMBER}(?i:{ending})")
            factor = self.node("Where", fits, float(value), factor)
        digits = self.node("Where", self.node("IsNaN", factor), _text("0"), texts)
        return self.node("Mul", self.cast(digits), factor)

    def _replaced(self, texts: str, old: str, new: str) -> str:
        """ONNX can only split and join. Padding gives every text the same number of pieces."""
        padded = self.node("StringConcat", texts, _text(old * _MOST_PIECES))
        pieces = self.node("StringSplit", padded, delimiter=old, maxsplit=_MOST_PIECES)
        joined = self.node("StringConcat", self.node("Gather", pieces, 0, axis=1), _text(new))
        for at in range(1, _MOST_PIECES):
            joined = self.node("StringConcat", joined, self.node("Gather", pieces, at, axis=1))
        return joined

    def _lookup(self, codes: str, table: Array) -> str:
        size = float(len(table) - 2)
        is_inside = self.node("And", self.node("Less", -1.0, codes), self.node("Less", codes, size))
        outside = self.node("Where", self.node("IsNaN", codes), size + 1, size)
        indices = self.cast(self.node("Where", is_inside, codes, outside), TensorProto.INT64)
        return self.gather(table, self.flat(indices))

    def _search(self, x: str, knots: Array) -> str:
        """A binary search, with a step for each bit of the result."""
        n_bits = len(knots).bit_length()
        padded = np.concatenate([knots, np.full(2**n_bits - len(knots), np.inf)])
        position = self.cast(self.node("Less", x, x), TensorProto.INT64)  # zeros
        for half in 2 ** np.arange(n_bits)[::-1]:
            knot = self.gather(padded, self.node("Add", position, half - 1))
            step = self.node("Where", self.node("Less", knot, x), half, np.int64(0))
            position = self.node("Add", position, step)
        return self.cast(position)

    def _trees(self, x: str, trees: Trees) -> str:
        if trees.values.shape[1] == 1:
            return self._ensemble(x, trees, trees.outputs, trees.values[:, 0])
        # ONNX gives a leaf one value, so each tree says which leaf it is, and they are looked up.
        leaves = self._ensemble(x, trees, np.arange(len(trees.sizes)), np.arange(len(trees.values)))
        values = self.gather(trees.values, self.cast(leaves, TensorProto.INT64))
        return self.node("ReduceSum", values, [1], keepdims=0)

    def _ensemble(self, x: str, trees: Trees, targets: Array, values: Array) -> str:
        is_split, has_set = trees.features >= 0, np.isnan(trees.thresholds)
        numbers = np.where(is_split, is_split.cumsum(), (~is_split).cumsum()) - 1
        children, roots = trees.children(), trees.sizes.cumsum() - trees.sizes
        if has_set.any():  # their values are cut to whole numbers, in a second copy of the columns
            whole = self.node("Mul", self.node("Sign", x), self.node("Floor", self.node("Abs", x)))
            x = self.node("Reshape", self._side_by_side(x, whole), [0, -1])
        features = trees.features[is_split] * (1 + has_set.any()) + has_set
        # A tree of one leaf is a split that has that leaf on both sides.
        lone, root_numbers = roots[~is_split[roots]], numbers[roots]
        root_numbers[~is_split[roots]] = len(children) + np.arange(len(lone))
        children = np.where(has_set[:, None], children[:, ::-1], children)  # the true side first
        true, false = np.vstack([children, np.column_stack([lone, lone])]).T
        splits, categories = trees.categories.T
        # NaN ends a set. None may be empty, so such a one gets a number that is no category.
        sets = [
            [*(categories[splits == at].tolist() or [LARGEST_CATEGORY]), np.nan]
            for at in np.flatnonzero(has_set)
        ]

        def padded(of_splits: Array) -> Array:
            return np.pad(of_splits, (0, len(lone)))

        return self.node(
            "TreeEnsemble",
            x,
            domain="ai.onnx.ml",
            n_targets=int(targets[-1]) + 1,
            tree_roots=root_numbers.tolist(),
            nodes_featureids=padded(features).tolist(),
            nodes_modes=_tensor(padded(np.where(has_set, _MEMBER, _AT_MOST)), np.uint8),
            nodes_splits=_tensor(padded(np.where(has_set, 0, trees.thresholds))),
            nodes_missing_value_tracks_true=padded(1 * (trees.missing_right == has_set)).tolist(),
            nodes_truenodeids=numbers[true].tolist(),
            nodes_trueleafs=(1 - is_split[true]).tolist(),
            nodes_falsenodeids=numbers[false].tolist(),
            nodes_falseleafs=(1 - is_split[false]).tolist(),
            leaf_targetids=targets.repeat(trees.sizes // 2 + 1).tolist(),
            leaf_weights=_tensor(values),
            membership_values=_tensor(np.concatenate(sets)) if sets else None,
        )

    def _side_by_side(self, first: str, second: str) -> str:
        return self.node(
            "Concat", *(self.node("Unsqueeze", x, [2]) for x in (first, second)), axis=2
        )


def _tensor(values: Any, dtype: Any = float) -> Any:
    return numpy_helper.from_array(np.asarray(values, dtype))


def _text(value: str) -> Array:
    return np.array(value, object)
