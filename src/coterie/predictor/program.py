"""Expressions as a list of the kernel's instructions, and running them on users' rows."""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np

from coterie.core import Array
from coterie.core.compiled import in_threads
from coterie.core.lanes import aligned
from coterie.predictor import kernel
from coterie.predictor.expressions import Expression, constant, in_order, readers_in
from coterie.predictor.inputs import Inputs
from coterie.predictor.kernel import BLOCK_ROWS, LAYER_OUTPUTS, WALKS, Instruction, Op
from coterie.predictor.layout import Layout

_ROWS_PER_THREAD = 4 * BLOCK_ROWS
_CELLS_AT_ONCE = 2**21  # of the matrix that is read from users' rows
_TRUTHS = (Op.LESS, Op.LESS_EQUAL, Op.EQUAL, Op.NOT_EQUAL)

Value = int | str  # one column: the number of a step's result, or a constant in hexadecimal


class Stage(NamedTuple):
    """Outputs for the rows that are `settled`. The last stage answers all that are left."""

    outputs: Expression
    settled: Expression = constant(1)


class Program:
    """Computes expressions for users' rows. It may be called from several threads at once.

    Parameters
    ----------
    stages : list of Stage
        What one stage has computed, a later one uses again.
    inputs : Inputs
        With every reader that the stages use. Several programs may share them.

    Examples
    --------
    >>> from coterie.predictor.expressions import read
    >>> from coterie.predictor.inputs import Reader
    >>> Program.of([Stage(2 * read(Reader("age")) + 1)], ["age"])({"age": 20})
    array([[41.]])
    """

    def __init__(self, stages: Sequence[Stage], inputs: Inputs) -> None:
        steps = _Steps()
        for stage in stages[:-1]:
            steps.add_stage(stage)
        steps.add_stage(Stage(stages[-1].outputs))
        needed = steps.needed()
        self.inputs = inputs
        self.width = min(len(step.data) for step in needed if step.op == Op.EXIT)
        self._code = _Code(needed, inputs)
        self._spare: list[tuple[int, Any]] = []  # workspaces that no thread is using
        self._kernel = kernel.entry_point()

    @classmethod
    def of(cls, stages: Sequence[Stage], columns: Sequence[str | int]) -> Self:
        """For rows with these columns, which are given by name or by position."""
        return cls(stages, Inputs(readers_in(part for stage in stages for part in stage), columns))

    def __call__(self, X: Any, first: int = 0, width: int = 0) -> Array:
        """`width` outputs for each row of X, from output `first` on; by default, all of them."""
        shape = getattr(X, "shape", None)
        if not shape or shape[0] * self.inputs.width <= _CELLS_AT_ONCE:
            return self.run(self.inputs.matrix(X), first, width)
        out, size = (
            np.empty((shape[0], width or self.width)),
            _CELLS_AT_ONCE // self.inputs.width + 1,
        )

        def read_and_fill(rows: slice) -> None:
            for start in range(rows.start, rows.stop, size):
                part = slice(start, min(start + size, rows.stop))
                self._fill(out[part], self.inputs.matrix(getattr(X, "iloc", X)[part]), first)

        in_threads(read_and_fill, len(out), grain=BLOCK_ROWS)
        return out

    def run(self, matrix: Array, first: int = 0, width: int = 0) -> Array:
        """The same for what `inputs.matrix` has made of the rows."""
        out = np.empty((n_rows := len(matrix), width or self.width))
        if n_rows < 2 * _ROWS_PER_THREAD:
            self._fill(out, matrix, first)
        else:
            in_threads(
                lambda rows: self._fill(out[rows], matrix[rows], first),
                n_rows,
                grain=_ROWS_PER_THREAD,
            )
        return out

    def _fill(self, out: Array, matrix: Array, first: int) -> None:
        n_rows, width = out.shape
        if matrix.shape != (n_rows, self.inputs.width) or not 0 <= first <= self.width - width:
            raise ValueError("the arrays don't fit the program")
        try:
            workspace = self._spare.pop()
        except IndexError:
            workspace = self._code.new_workspace()
        stopped = self._kernel(self._code.address, workspace[0], matrix, out, first)
        self._spare.append(workspace)
        if stopped:
            raise ValueError(self._code.messages[stopped - 1])


class _Step(NamedTuple):
    """An instruction before it has slots and addresses."""

    op: Op
    operands: tuple[Value, ...]
    results: range
    data: Any = None


class _Steps:
    """Breaks expressions into steps on single columns. Steps that would be equal are made once."""

    def __init__(self) -> None:
        self.steps: list[_Step] = []
        self._makers: list[_Step] = []  # of each result
        self._known: dict[Any, _Step] = {}
        self._columns: dict[int, list[Value]] = {}  # by an expression's id
        self._expressions: list[Expression] = []  # kept, so that their ids stay theirs

    def add_stage(self, stage: Stage) -> None:
        for expression in in_order(stage, self._columns):
            operands = [self._columns[id(operand)] for operand in expression.operands]
            self._columns[id(expression)] = self._expand(expression.op, operands, expression.data)
            self._expressions.append(expression)
        outputs, (settled,) = (self._results(self._columns[id(part)]) for part in stage)
        self.steps.append(_Step(Op.EXIT, (settled, *outputs), range(0), outputs))

    def needed(self) -> list[_Step]:
        """Without the steps whose results nothing uses."""
        used: set[Value] = set()
        steps = []
        for step in reversed(self.steps):
            if not step.results or not used.isdisjoint(step.results):
                used.update(step.operands)
                steps.append(step)
        return steps[::-1]

    def _expand(self, op: str, operands: list[list[Value]], data: Any) -> list[Value]:
        match op, operands:
            case "read", []:
                return [self._one(Op.READ, data=(data, part)) for part in range(data.width)]
            case "constant", []:
                return [float(value).hex() for value in data]
            case "hstack", _:
                return [column for operand in operands for column in operand]
            case "columns", [x]:
                return [x[index] for index in data]
            case "sum" | "max", [x]:
                pairwise = Op.ADD if op == "sum" else Op.MAXIMUM
                return [reduce(lambda left, right: self._one(pairwise, left, right), x)]
            case "lookup", [[codes]]:
                return [self._lookup(codes, table) for table in data.T]
            case "search", [[x]]:
                return [self._one(Op.SEARCH, *self._results([x]), data=_as_bytes(data))]
            case "require", [x]:
                for column in self._results(x):
                    if self._makers[column].op not in _TRUTHS:
                        self._add(Op.REQUIRE, (column,), 0, data, key=data[1:])
                return x
            case "matmul", [x]:
                return self._matmul(self._results(x), np.asarray(data, float))
            case "trees", [x]:
                data.check(len(x))
                layout = Layout(data)
                inputs = [
                    x[at] if ranks is None else self._lookup(x[at], ranks)
                    for at, ranks in layout.inputs
                ]
                return [*self._add(Op.TREES, self._results(inputs), data.n_outputs, layout)]
        (width,) = np.broadcast_shapes(*((len(operand),) for operand in operands))
        if (code := Op[op.upper()]) in (Op.EXP, Op.LOG):
            return [self._one(code, column) for column in self._results(*operands)]
        if code >= Op.READ or len(operands) > 3:
            raise ValueError(f"{op!r} is no operation on {len(operands)} arrays")
        return [self._one(code, *(x[at % len(x)] for x in operands)) for at in range(width)]

    def _lookup(self, codes: Value, table: Any) -> Value:
        if len(table) < 2:
            raise ValueError("a table lacks its entries for other and missing codes")
        return self._one(Op.LOOKUP, *self._results([codes]), data=_as_bytes(table))

    def _matmul(self, x: Sequence[int], weights: Array) -> list[Value]:
        """The one-hot columns of a code are looked up, where that is less work than multiplying."""
        if weights.ndim != 2 or len(weights) != len(x):
            raise ValueError(f"weights of shape {weights.shape} don't fit {len(x)} columns")
        one_hot: dict[Value, list[tuple[int, int]]] = defaultdict(list)
        for at, column in enumerate(x):
            match self._makers[column]:
                case _Step(Op.EQUAL, (int(codes), str(code))) if self._makers[codes].op == Op.FLOOR:
                    if (number := float.fromhex(code)).is_integer() and 0 <= number < 2 * len(x):
                        one_hot[codes].append((at, int(number)))
        terms, is_dense = [], np.ones(len(x), bool)
        for source, pairs in one_hot.items():
            if len(pairs) > weights.shape[1]:
                positions, numbers = np.transpose(pairs)
                table = np.zeros((numbers.max() + 3, weights.shape[1]))
                np.add.at(table, numbers, weights[positions])
                terms.append([self._lookup(source, column) for column in table.T])
                is_dense[positions] = False
        dense = [column for column, is_kept in zip(x, is_dense, strict=True) if is_kept]
        totals: list[Value] = [*self._add(Op.DENSE, dense, weights.shape[1], weights[is_dense])]
        for term in terms:
            totals = [self._one(Op.ADD, *pair) for pair in zip(totals, term, strict=True)]
        return totals

    def _results(self, columns: Sequence[Value]) -> list[Any]:
        """The columns, with a step for each constant, since most instructions read only slots."""
        zero = (0.0).hex()
        return [self._one(Op.ADD, x, zero) if isinstance(x, str) else x for x in columns]

    def _one(self, op: Op, *operands: Value, data: Any = None) -> Value:
        return self._add(op, operands, 1, data, key=data)[0]

    def _add(
        self, op: Op, operands: Sequence[Value], width: int, data: Any, key: Any = None
    ) -> range:
        key = op, *operands, len(self.steps) if op in (Op.DENSE, Op.TREES) else key
        if key not in self._known:
            results = range(len(self._makers), len(self._makers) + width)
            self._known[key] = step = _Step(op, tuple(operands), results, data)
            self.steps.append(step)
            self._makers += [step] * width
        return self._known[key].results


def _as_bytes(table: Any) -> bytes:
    return np.asarray(table, float).tobytes()


class _Code:
    """The instructions, and the arrays whose addresses they hold."""

    def __init__(self, steps: list[_Step], inputs: Inputs) -> None:
        self.messages = {at: step.data[0] for at, step in enumerate(steps) if step.op == Op.REQUIRE}
        self._inputs, self._n_slots, self._n_binned = inputs, 1, 0
        self._arrays: list[Array] = []
        self._slots: dict[Value, int] = {}  # of the results that are still needed
        constants = {x: 0 for step in steps for x in step.operands if isinstance(x, str)}
        address = self._place([*map(float.fromhex, constants)], float)
        self._constants: dict[Value, int] = {x: -address - 8 * at for at, x in enumerate(constants)}

        last_uses = {
            x: at for at, step in enumerate(steps) for x in (*step.results, *step.operands)
        }
        free: list[int] = []
        instructions = []
        for at, step in enumerate(steps):
            for result in step.results:
                if not free:
                    free.append(self._n_slots)
                    self._n_slots += 1
                self._slots[result] = free.pop()
            instructions.append(self._instruction(step))
            for x in (*step.results, *step.operands):
                if last_uses[x] == at and x in self._slots:
                    free.append(self._slots.pop(x))
        self.address = self._place(instructions)

    def new_workspace(self) -> tuple[int, Any]:
        """Its address, and the arrays that must live while it is used."""
        parts = [
            aligned((self._n_slots, BLOCK_ROWS + 8), float),
            aligned((BLOCK_ROWS,), np.int64),
            aligned((WALKS,), np.int32),
            aligned((WALKS,), np.int32),
            aligned((1 + self._n_binned, BLOCK_ROWS), np.uint8),
        ]
        addresses = np.array(kernel.Workspace(*(part.ctypes.data for part in parts)), np.int64)
        return addresses.ctypes.data, (addresses, parts)

    def _instruction(self, step: _Step) -> Instruction:
        operands = [
            self._constants[x] if isinstance(x, str) else self._slots[x] for x in step.operands
        ]
        results = [self._slots[result] for result in step.results]
        match step.op:
            case Op.READ:
                reader, part = step.data
                operands = [range(self._inputs.width).index(self._inputs.positions[reader] + part)]
            case Op.LOOKUP:
                table = np.frombuffer(step.data)
                operands += [self._place(table, float), len(table) - 2]
            case Op.SEARCH:
                knots = np.frombuffer(step.data)
                padded = np.full(2 ** len(knots).bit_length(), np.inf)
                padded[: len(knots)] = knots
                operands += [self._place(padded, float), len(padded)]
            case Op.REQUIRE:
                _, largest, allow_nan = step.data
                operands += [self._place([largest, allow_nan], float)]
            case Op.DENSE:
                operands = [0, self._place(self._layer(step.data, operands, results))]
            case Op.TREES:
                operands = [0, self._place(self._forest(step.data, operands, results))]
            case Op.EXIT:
                live = list(self._slots.values())
                leaving = kernel.Exit(self._place(operands[1:]), len(live), self._place(live))
                operands = [operands[0], self._place(leaving)]
        first, second, third, *_ = [*operands, 0, 0]  # the kernel loads all three
        return Instruction(step.op, results[0] if results else 0, first, second, third)

    def _layer(self, weights: Array, inputs: list[int], outputs: list[int]) -> kernel.Layer:
        n_groups = -(-len(outputs) // LAYER_OUTPUTS)
        padded = np.pad(weights, [(0, 0), (0, n_groups * LAYER_OUTPUTS - len(outputs))])
        grouped = padded.reshape(len(inputs), n_groups, LAYER_OUTPUTS).swapaxes(0, 1)
        addresses = self._place(inputs), self._place(outputs), self._place(grouped, float)
        return kernel.Layer(len(inputs), len(outputs), *addresses)

    def _forest(self, layout: Layout, inputs: list[int], outputs: list[int]) -> kernel.Forest:
        slots = np.array(inputs, int)
        layout.splits["slot"] = slots[layout.splits["slot"]]
        self._n_binned = max(self._n_binned, len(layout.binned))
        names = "trees", "splits", "sets", "values", "edges", "tests", "entries"
        return kernel.Forest(
            n_trees=len(layout.trees),
            n_binned=len(layout.binned),
            n_outputs=len(outputs),
            width=len(layout.values.T),
            outputs=self._place(outputs),
            binned=self._place(slots[layout.binned]),
            **{name: self._place(getattr(layout, name), None) for name in names},
        )

    def _place(self, values: Any, dtype: Any = np.int64) -> int:
        """The address of a copy that lives as long as this code."""
        values = np.asarray(values, dtype)
        self._arrays.append(aligned(values.shape, values.dtype))
        self._arrays[-1][...] = values
        return int(self._arrays[-1].ctypes.data)
