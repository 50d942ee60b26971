"""The one compiled function that runs every program.

A program is a list of instructions. Each computes a slot of the workspace, which holds one number
for each row of a block, from other slots. The kernel follows addresses without any checks, so only
`program.py` may write its instructions. A row gets the same arithmetic, in the same order, whether
it comes alone or in a batch.
"""

import math
from collections.abc import Callable
from enum import IntEnum, auto
from functools import cache
from typing import Any, NamedTuple

import numba
from llvmlite import ir
from numba import float64, int32, int64, uint8
from numba.core import cgutils, codegen, types
from numba.extending import models, register_model

from coterie.core.compiled import bare_kernel, inlined

BLOCK_ROWS = 512
SCAN_ROWS = 256  # rows that pass a tree's test in one step, at a byte each
FEWEST_SCANNED = 16  # fewer rows walk down the trees sooner than they are scanned
MISSING_BIN = 255
WALKS = 4096  # pairs of a row and a tree that are under way at once

# Outputs of a dense layer that are summed at once: as many as stay in the processor's registers.
# Numba keeps a cache for each set of features, so this agrees with any kernel that it loads.
_FEATURES = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
_FEATURES = codegen.get_host_cpu_features() if _FEATURES is None else _FEATURES
LAYER_OUTPUTS = 16 if "+avx512f" in _FEATURES else 8


class Op(IntEnum):
    """What an instruction does. Those before READ are NumPy's functions of the same names."""

    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    MINIMUM = auto()
    MAXIMUM = auto()
    LESS = auto()
    LESS_EQUAL = auto()
    EQUAL = auto()
    NOT_EQUAL = auto()
    WHERE = auto()
    FLOOR = auto()
    ABSOLUTE = auto()
    SQRT = auto()
    FLOAT32 = auto()
    READ = auto()
    EXP = auto()
    LOG = auto()
    LOOKUP = auto()
    SEARCH = auto()
    REQUIRE = auto()
    DENSE = auto()
    TREES = auto()
    EXIT = auto()


class Instruction(NamedTuple):
    """An operand is a slot, a size, a table's address, or minus the address of a constant."""

    op: int
    target: int
    first: int
    second: int
    third: int


class Layer(NamedTuple):
    """A dense layer's sizes, and the addresses of its arrays."""

    n_inputs: int
    n_outputs: int
    inputs: int  # slots
    outputs: int  # slots
    weights: int  # (groups of outputs, inputs, LAYER_OUTPUTS)


class Forest(NamedTuple):
    """The sizes of some trees, and the addresses of the arrays that `layout.py` describes."""

    n_trees: int
    n_binned: int
    n_outputs: int
    width: int
    outputs: int
    trees: int
    splits: int
    sets: int
    values: int
    binned: int
    edges: int
    tests: int
    entries: int


class Tree(NamedTuple):
    """Where one tree's parts are in the arrays of its `Forest`."""

    output: int
    last_of_output: int
    root: int
    first_leaf: int
    first_test: int
    n_tests: int
    first_entry: int  # -1 if the tests cover the whole tree


class Exit(NamedTuple):
    """The slots that answer the settled rows, and those that the other rows still need."""

    outputs: int
    n_live: int
    live: int


class Workspace(NamedTuple):
    """The addresses of one thread's memory."""

    slots: int
    indices: int  # (BLOCK_ROWS,) which rows of the batch are still in the block
    nodes: int  # (WALKS,) where each walk stands
    queue: int  # (WALKS,) the walks that have not arrived
    bins: int  # (1 + binned columns, BLOCK_ROWS); the first row is for passing results


# Addresses and vectors. These are LLVM's generic vectors, which fit any processor.


def _intrinsic(function: Callable[..., Any]) -> Any:
    return numba.extending.intrinsic(prefer_literal=True)(function)


class _Vector(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(name=f"Vector({dtype}, {count})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.count))


def _repeated(builder: Any, scalar: Any, vector_type: Any) -> Any:
    first = builder.insert_element(vector_type(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), len(vector_type))(0))


def _llvm(builder: Any, name: str, *vectors: Any) -> Any:
    """Call one of LLVM's functions of vectors of float64."""
    kind = vectors[0].type
    signature = ir.FunctionType(kind, [kind] * len(vectors))
    name = f"llvm.{name}.v{len(kind)}f64"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), vectors)


@_intrinsic
def _array(typer: Any, address: Any, dtype: Any) -> Any:
    """The numbers at an address."""
    pointer = types.CPointer(dtype.instance_type)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(pointer))

    return pointer(int64, dtype), emit


@_intrinsic
def _record(typer: Any, address: Any, index: Any, kind: Any) -> Any:
    """One of the named tuples at an address."""
    record = types.NamedUniTuple(int64, len(kind.instance_class._fields), kind.instance_class)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        records = builder.inttoptr(args[0], context.get_value_type(record).as_pointer())
        return builder.load(builder.gep(records, [args[1]]))

    return record(int64, int64, kind), emit


@_intrinsic
def _load(typer: Any, array: Any, index: Any, count: Any) -> Any:
    vector = _Vector(array.dtype, count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = context.get_value_type(vector).as_pointer()
        return builder.load(builder.bitcast(builder.gep(args[0], [args[1]]), pointer), align=1)

    return vector(array, int64, count), emit


@_intrinsic
def _store(typer: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = builder.bitcast(builder.gep(args[0], [args[1]]), args[2].type.as_pointer())
        builder.store(args[2], pointer, align=1)

    return types.void(array, int64, vector), emit


@_intrinsic
def _repeat(typer: Any, scalar: Any, count: Any) -> Any:
    vector = _Vector(scalar, count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _repeated(builder, args[0], context.get_value_type(vector))

    return vector(scalar, count), emit


@_intrinsic
def _multiply_add(typer: Any, left: Any, right: Any, total: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _llvm(builder, "fmuladd", *args)

    return total(left, right, total), emit


@_intrinsic
def _count_less(typer: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", *args), ir.IntType(left.count))
        return builder.ctpop(builder.zext(bits, ir.IntType(64)))

    return int64(left, right), emit


@_intrinsic
def _apply_test(typer: Any, leaves: Any, bins: Any, tests: Any, index: Any) -> Any:
    """Rows that stand at a test's leaf, and whose bin is in its range, move to its target."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        leaves, bins, tests, index = args
        test = builder.gep(tests, [index])
        leaf, low, span, target = (
            _repeated(builder, builder.load(builder.gep(test, [index.type(at)])), bins.type)
            for at in range(4)
        )
        in_range = builder.icmp_unsigned("<=", builder.sub(bins, low), span)
        moves = builder.and_(builder.icmp_unsigned("==", leaves, leaf), in_range)
        return builder.select(moves, target, leaves)

    return leaves(leaves, bins, tests, int64), emit


@_intrinsic
def _calculate(typer: Any, op: Any, first: Any, second: Any, third: Any) -> Any:
    """One of the operations before READ. True is 1, and false is 0."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        op, x, y, z = args
        singles = ir.VectorType(ir.FloatType(), len(x.type))

        def truth(booleans: Any) -> Any:
            return builder.select(booleans, x.type(1.0), x.type(0.0))

        def extreme(comparison: str) -> Any:
            is_nan = builder.fcmp_unordered("uno", x, x)
            return builder.select(builder.or_(builder.fcmp_ordered(comparison, x, y), is_nan), x, y)

        cases = {
            Op.ADD: lambda: builder.fadd(x, y),
            Op.SUBTRACT: lambda: builder.fsub(x, y),
            Op.MULTIPLY: lambda: builder.fmul(x, y),
            Op.DIVIDE: lambda: builder.fdiv(x, y),
            Op.MINIMUM: lambda: extreme("<"),
            Op.MAXIMUM: lambda: extreme(">"),
            Op.LESS: lambda: truth(builder.fcmp_ordered("<", x, y)),
            Op.LESS_EQUAL: lambda: truth(builder.fcmp_ordered("<=", x, y)),
            Op.EQUAL: lambda: truth(builder.fcmp_ordered("==", x, y)),
            Op.NOT_EQUAL: lambda: truth(builder.fcmp_unordered("!=", x, y)),
            Op.WHERE: lambda: builder.select(builder.fcmp_unordered("!=", x, x.type(0.0)), y, z),
            Op.FLOOR: lambda: _llvm(builder, "floor", x),
            Op.ABSOLUTE: lambda: _llvm(builder, "fabs", x),
            Op.SQRT: lambda: _llvm(builder, "sqrt", x),
            Op.FLOAT32: lambda: builder.fpext(builder.fptrunc(x, singles), x.type),
        }
        result, end = cgutils.alloca_once_value(builder, x), builder.append_basic_block()
        switch = builder.switch(op, end)
        for case, calculate in cases.items():
            switch.add_case(int(case), block := builder.append_basic_block())
            builder.position_at_end(block)
            builder.store(calculate(), result)
            builder.branch(end)
        builder.position_at_end(end)
        return builder.load(result)

    return first(int64, first, second, third), emit


# The instructions. A slot's numbers begin at `slot * stride`.


@inlined
def _operand(slots: Any, stride: int, operand: int, row: int) -> Any:
    if operand < 0:
        return _repeat(_array(-operand, float64)[0], 8)
    return _load(slots, operand * stride + row, 8)


@bare_kernel
def _apply_to_each(step: Instruction, slots: Any, stride: int, n_rows: int) -> bool:
    """The operations that take one row at a time. False if a requirement isn't met."""
    source, target = step.first * stride, step.target * stride
    table, size = _array(step.second, float64), step.third
    if step.op == Op.EXP:
        for row in range(n_rows):
            slots[target + row] = math.exp(slots[source + row])
    elif step.op == Op.LOG:
        for row in range(n_rows):
            slots[target + row] = math.log(slots[source + row])
    elif step.op == Op.LOOKUP:  # the two entries after the table are for other numbers and NaN
        for row in range(n_rows):
            value = slots[source + row]
            slots[target + row] = table[
                int(value) if -1 < value < size else size + (value != value)
            ]
    elif step.op == Op.SEARCH:  # the table is padded to a power of two
        for row in range(n_rows):
            value, position, half = slots[source + row], 0, size >> 1
            while half:
                position += half & -int64(table[position + half - 1] < value)
                half >>= 1
            slots[target + row] = position
    else:  # REQUIRE: the table holds the largest magnitude, and whether NaN is allowed
        for row in range(n_rows):
            value = slots[source + row]
            if not abs(value) <= table[0] and (value == value or not table[1]):
                return False
    return True


@bare_kernel
def _multiply(layer: Layer, memory: Workspace, stride: int, n_rows: int) -> None:
    """A dense layer, four rows at a time."""
    slots, sums = _array(memory.slots, float64), _array(memory.bins, float64)
    inputs, outputs = _array(layer.inputs, int64), _array(layer.outputs, int64)
    weights = _array(layer.weights, float64)
    for first in range(0, layer.n_outputs, LAYER_OUTPUTS):
        for row in range(0, n_rows, 4):
            a = b = c = d = _repeat(0.0, LAYER_OUTPUTS)
            for at in range(layer.n_inputs):
                weight = _load(weights, first * layer.n_inputs + at * LAYER_OUTPUTS, LAYER_OUTPUTS)
                cell = inputs[at] * stride + row
                a = _multiply_add(weight, _repeat(slots[cell], LAYER_OUTPUTS), a)
                b = _multiply_add(weight, _repeat(slots[cell + 1], LAYER_OUTPUTS), b)
                c = _multiply_add(weight, _repeat(slots[cell + 2], LAYER_OUTPUTS), c)
                d = _multiply_add(weight, _repeat(slots[cell + 3], LAYER_OUTPUTS), d)
            _store(sums, 0, a)
            _store(sums, LAYER_OUTPUTS, b)
            _store(sums, 2 * LAYER_OUTPUTS, c)
            _store(sums, 3 * LAYER_OUTPUTS, d)
            for at in range(min(LAYER_OUTPUTS, layer.n_outputs - first)):
                for offset in range(4):
                    cell = outputs[first + at] * stride + row + offset
                    slots[cell] = sums[offset * LAYER_OUTPUTS + at]


@bare_kernel
def _bin(forest: Forest, memory: Workspace, stride: int, n_rows: int) -> None:
    """Count a column's edges below each value: first every sixteenth, then those in between."""
    slots, bins = _array(memory.slots, float64), _array(memory.bins, uint8)
    for column in range(forest.n_binned):
        source = _array(forest.binned, int64)[column] * stride
        edges = _array(forest.edges + 8 * (16 + 256) * column, float64)
        coarse = _load(edges, 256, 16)
        for row in range(n_rows):
            value = slots[source + row]
            start = 16 * _count_less(coarse, _repeat(value, 16))
            below = start + _count_less(_load(edges, start, 16), _repeat(value, 16))
            bins[(1 + column) * BLOCK_ROWS + row] = below | (MISSING_BIN & -int64(value != value))


@bare_kernel
def _scan(forest: Forest, tree: Tree, memory: Workspace, first_walk: int, n_rows: int) -> None:
    """Put every row to every test of a tree, and note the node at which each row ends."""
    bins, nodes = _array(memory.bins, uint8), _array(memory.nodes, int32)
    tests, columns = _array(forest.tests, uint8), _array(forest.tests, int32)
    for row in range(0, n_rows, SCAN_ROWS):
        leaves = _repeat(uint8(0), SCAN_ROWS)
        for test in range(tree.first_test, tree.first_test + tree.n_tests):
            values = _load(bins, columns[2 * test + 1] + row, SCAN_ROWS)
            leaves = _apply_test(leaves, values, tests, 8 * test)
        _store(bins, row, leaves)
    if tree.first_entry < 0:
        for row in range(n_rows):
            nodes[first_walk + row] = ~tree.first_leaf - bins[row]
    else:
        entries = _array(forest.entries, int32)
        for row in range(n_rows):
            nodes[first_walk + row] = entries[tree.first_entry + bins[row]]


@bare_kernel
def _walk(forest: Forest, memory: Workspace, stride: int, row_mask: int, n_walks: int) -> None:
    """Take each queued walk a step down, in turn, so that none has to wait for memory."""
    slots, sets = _array(memory.slots, float64), _array(forest.sets, uint8)
    nodes, queue = _array(memory.nodes, int32), _array(memory.queue, int32)
    while n_walks:
        n_left = 0
        for at in range(n_walks):
            walk = queue[at]
            split = _array(forest.splits + 24 * nodes[walk], int32)
            threshold = _array(forest.splits + 24 * nodes[walk], float64)[0]
            value = slots[split[4] * stride + (walk & row_mask)]
            side = int64(value > threshold)
            if math.isnan(value) | math.isnan(threshold):
                side = split[5]
                if math.isnan(threshold):
                    side = sets[side + (int(value) >> 3)] >> (int(value) & 7) & 1
            child = split[2 + side]
            nodes[walk] = child
            queue[n_left] = walk
            n_left += child >= 0
        n_walks = n_left


@bare_kernel
def _add_trees(forest: Forest, memory: Workspace, stride: int, n_rows: int) -> None:
    """Sum the values of the leaves that the rows reach, for a group of trees at a time."""
    slots, values = _array(memory.slots, float64), _array(forest.values, float64)
    nodes, queue = _array(memory.nodes, int32), _array(memory.queue, int32)
    outputs = _array(forest.outputs, int64)
    for output in range(forest.n_outputs):
        for row in range(0, n_rows, 8):
            _store(slots, outputs[output] * stride + row, _repeat(0.0, 8))
    scanned = n_rows >= FEWEST_SCANNED and forest.n_binned > 0
    if scanned:
        _bin(forest, memory, stride, n_rows)
    shift = 0  # a walk's number is its tree's, shifted, plus its row
    while 1 << shift < n_rows:
        shift += 1
    first = 0
    while first < forest.n_trees:
        leader, n_walks = _record(forest.trees, first, Tree), 0
        n_trees = min(WALKS >> shift, leader.last_of_output + 1 - first)
        for at in range(n_trees):
            tree = _record(forest.trees, first + at, Tree)
            if scanned:
                _scan(forest, tree, memory, at << shift, n_rows)
                if tree.first_entry < 0:
                    continue
            for walk in range(at << shift, (at << shift) + n_rows):
                if not scanned:
                    nodes[walk] = tree.root
                queue[n_walks] = walk
                n_walks += nodes[walk] >= 0
        _walk(forest, memory, stride, (1 << shift) - 1, n_walks)
        for output in range(forest.width):
            target = outputs[leader.output + output] * stride
            for row in range(n_rows):
                total = slots[target + row]
                for at in range(n_trees):
                    total += values[~nodes[(at << shift) + row] * forest.width + output]
                slots[target + row] = total
        first += n_trees


@bare_kernel
def _drop_settled(leaving: Exit, memory: Workspace, settled: int, stride: int, n_rows: int) -> int:
    """Move the rows that aren't settled to the front of the block, and count them."""
    slots, indices = _array(memory.slots, float64), _array(memory.indices, int64)
    kept, n_kept = _array(memory.queue, int32), 0
    for row in range(n_rows):
        kept[n_kept], indices[n_kept] = row, indices[row]
        n_kept += slots[settled * stride + row] == 0
    for at in range(leaving.n_live if n_kept < n_rows else 0):
        start = _array(leaving.live, int64)[at] * stride
        for row in range(n_kept):
            slots[start + row] = slots[start + kept[row]]
    return n_kept


@bare_kernel
def _run(program: int, workspace: int, X: Any, out: Any, first_output: int) -> int:
    memory = _record(workspace, 0, Workspace)
    slots, indices = _array(memory.slots, float64), _array(memory.indices, int64)
    stride = 8 if len(X) <= 8 else BLOCK_ROWS + 8  # a power of two would crowd the cache's sets
    for start in range(0, len(X), BLOCK_ROWS):
        n_rows, counter = min(BLOCK_ROWS, len(X) - start), 0
        for row in range(n_rows):
            indices[row] = start + row
        while n_rows:
            step = _record(program, counter, Instruction)
            counter += 1
            if step.op < Op.READ:
                for row in range(0, n_rows, 8):
                    x = _operand(slots, stride, step.first, row)
                    y = _operand(slots, stride, step.second, row)
                    z = _operand(slots, stride, step.third, row)
                    _store(slots, step.target * stride + row, _calculate(step.op, x, y, z))
            elif step.op == Op.READ:
                for row in range(n_rows):
                    value = X[numba.uint64(indices[row]), numba.uint64(step.first)]
                    slots[step.target * stride + row] = value
            elif step.op == Op.DENSE:
                _multiply(_record(step.second, 0, Layer), memory, stride, n_rows)
            elif step.op == Op.TREES:
                _add_trees(_record(step.second, 0, Forest), memory, stride, n_rows)
            elif step.op == Op.EXIT:  # rows that go on are written again later
                leaving = _record(step.second, 0, Exit)
                for output in range(out.shape[1]):
                    source = _array(leaving.outputs, int64)[first_output + output] * stride
                    for row in range(n_rows):
                        out[numba.uint64(indices[row]), output] = slots[source + row]
                n_rows = _drop_settled(leaving, memory, step.first, stride, n_rows)
            elif not _apply_to_each(step, slots, stride, n_rows):
                return counter
    return 0


@cache
def entry_point() -> Callable[[int, int, Any, Any, int], int]:
    """`run(program, workspace, X, out, first_output)`, which doesn't check its arguments' types.

    It fills `out` for the rows of X, both 2-D arrays of float64. It returns 0, or how many
    instructions it had begun when one refused a value.
    """
    matrix = types.Array(float64, 2, "A")
    return _run.compile((int64, int64, matrix.copy(readonly=True), matrix, int64))  # type: ignore[attr-defined]
