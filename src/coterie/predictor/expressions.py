"""What a model computes from its input columns, as plain data.

An `Expression` stands for a (rows, width) array of floats that isn't known yet. It takes NumPy's
operators and its common functions, and records them. So the code that computes something on arrays
also describes it, when it is given expressions. True is 1 and false is 0.

Examples
--------
>>> from coterie.predictor.inputs import Reader
>>> x = read(Reader("age"))
>>> filled = np.where(np.isnan(x), 40, x)
>>> filled.op, filled.width
('where', 1)
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from coterie.core import Array
from coterie.predictor.inputs import CategoryReader, Reader, readers_for
from coterie.predictor.trees import Trees

LARGEST = float(np.finfo(float).max)


class NotCompilable(TypeError):
    """A model does something that expressions can't describe. The message says what."""


class Expression(NDArrayOperatorsMixin):
    """One operation on the results of others.

    Attributes
    ----------
    op : str
        The name of a NumPy function that works on each element, or of a function in this module.
    operands : tuple of Expression
    data
        The operation's own arrays, reader or trees.
    width : int
    """

    ndim = 2

    def __init__(
        self, op: str, operands: Sequence[Expression], width: int, data: Any = None
    ) -> None:
        self.op = op
        self.operands = tuple(operands)
        self.width = width
        self.data = data

    @property
    def shape(self) -> tuple[None, int]:
        return None, self.width

    def __bool__(self) -> bool:
        raise NotCompilable("it branches on its data")

    def __array__(self, *args: Any, **options: Any) -> Array:
        raise NotCompilable("it needs its data as an array")

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        options.pop("out", None)  # `a += b` then binds `a` to a new expression
        if method != "__call__":
            raise NotCompilable(f"it calls numpy.{ufunc.__name__}.{method}")
        return self.__array_function__(ufunc, (), operands, options)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        if function.__name__ not in _FUNCTIONS:
            raise NotCompilable(f"it calls numpy.{function.__name__}")
        return _FUNCTIONS[function.__name__](*operands, **options)

    def __getitem__(self, key: tuple[slice, Any]) -> Expression:
        """Some of the columns, as in `x[:, key]`. One column stays two-dimensional."""
        indices = np.ravel(np.arange(self.width)[key[1]])
        if np.array_equal(indices, np.arange(self.width)):
            return self
        if self.op == "hstack" and len(self.operands) == self.width:
            return hstack([self.operands[index] for index in indices])
        if self.op == "hstack" and any(part.op == "read" for part in self.operands):
            return hstack(self.columns())[:, indices]  # so that an encoder finds its reader
        return Expression("columns", [self], len(indices), indices)

    def columns(self) -> list[Expression]:
        if self.op == "hstack":
            return [column for part in self.operands for column in part.columns()]
        if self.width == 1:
            return [self]
        return [Expression("columns", [self], 1, np.array([at])) for at in range(self.width)]

    def astype(self, dtype: Any, copy: bool = True) -> Expression:
        if np.dtype(dtype) == np.float32:
            return _elementwise("float32", self)
        if np.dtype(dtype).kind in "iu":
            return _elementwise("where", self < 0, -_floor(-self), _floor(self))
        return self != 0 if np.dtype(dtype) == bool else self

    def sum(self, axis: int, keepdims: bool = True) -> Expression:
        return Expression("sum", [self], 1)

    def max(self, axis: int, keepdims: bool = True) -> Expression:
        return Expression("max", [self], 1)

    def argmax(self, axis: int, keepdims: bool = True) -> Expression:
        """The first of the largest columns."""
        countdown = np.arange(self.width, 0, -1)
        return self.width - ((self == self.max(axis)) * countdown).max(axis)


def read(reader: Reader) -> Expression:
    return Expression("read", [], reader.width, reader)


def read_with(reader: Reader, column: Expression) -> Expression:
    """What a reader makes of a column's cells. Only numbers can come from another computation."""
    if reader.is_plain:
        return column
    if column.op != "read":
        raise NotCompilable("it reads text that another step has made")
    return read(column.data.then(reader))


def columns_named(columns: Iterable[str | int]) -> Expression:
    """A table whose columns have these names or positions."""
    return hstack(read(Reader(column)) for column in columns)


def table_like(X: Any) -> Expression:
    """All the columns of a data frame or a matrix, read as numbers until an encoder takes them."""
    return hstack(map(read, readers_for(X)))


def constant(values: Any) -> Expression:
    """A number, or one for each column, that is the same in all rows."""
    if isinstance(values, Expression):
        return values
    values = np.ravel(values).astype(float)
    return Expression("constant", [], len(values), values)


def hstack(parts: Iterable[Any], axis: int = 1) -> Expression:
    kept = [part for part in map(constant, parts) if part.width]
    if len(kept) == 1:
        return kept[0]
    return Expression("hstack", kept, sum(part.width for part in kept))


def lookup(codes: Expression, table: Any, other: Any = np.nan, missing: Any = np.nan) -> Expression:
    """A table's rows at a column of codes; `other` outside the table, and `missing` for NaN."""
    table = np.asarray(table, float)
    table = table[:, None] if table.ndim == 1 else table
    ends = [np.broadcast_to(end, table.shape[1]) for end in (other, missing)]
    return Expression("lookup", [codes], table.shape[1], np.vstack([table, *ends]))


def search(knots: Any, x: Expression, side: str = "left") -> Expression:
    """`np.searchsorted` for one column, except that NaN comes first."""
    knots = np.asarray(knots, float)
    return Expression("search", [x], 1, knots if side == "left" else np.nextafter(knots, -np.inf))


def codes_among(categories: Sequence[Any], x: Expression) -> Expression:
    """A value's position among the categories: their number if it is unseen, NaN if missing."""
    categories = tuple(c.item() if isinstance(c, np.generic) else c for c in categories)
    if not all(isinstance(c, int | float) and abs(c) < 2**53 for c in categories):
        return read_with(CategoryReader("", categories), x)
    order = np.argsort(values := np.array(categories, float))
    found = lookup(search(values[order], x), np.column_stack([values[order], order]))
    return _where(found[:, 0] == x, found[:, 1], _where(x != x, np.nan, len(values)))


def one_hot(codes: Expression, kept: Any) -> Expression:
    """A column for each of the `kept` codes. Before `matmul`, a program looks them up instead."""
    return _floor(codes) == np.asarray(kept)


def matmul(x: Expression, weights: Any) -> Expression:
    weights = np.asarray(weights, float).reshape(x.width, -1)
    return Expression("matmul", [x], weights.shape[1], weights)


def sum_of_trees(x: Expression, trees: Trees) -> Expression:
    return Expression("trees", [x], trees.n_outputs, trees)


def require(
    x: Expression, message: str, largest: float = LARGEST, allow_nan: bool = False
) -> Expression:
    """x itself, but a prediction raises ValueError if it holds NaN or a larger magnitude."""
    return Expression("require", [x], x.width, (message, float(largest), bool(allow_nan)))


def in_order(roots: Iterable[Expression], done: Any = ()) -> list[Expression]:
    """The roots and all that they need, each after its operands, without the ids in `done`."""
    ordered: dict[int, Expression] = {}
    stack = [(root, False) for root in roots][::-1]
    while stack:
        expression, is_ready = stack.pop()
        if is_ready:
            ordered[id(expression)] = expression
        elif id(expression) not in ordered and id(expression) not in done:
            stack.append((expression, True))
            stack.extend((operand, False) for operand in expression.operands[::-1])
    return list(ordered.values())


def readers_in(roots: Iterable[Expression]) -> list[Reader]:
    return [part.data for part in in_order(roots) if part.op == "read"]


def with_reads(root: Expression, replacement: Callable[[Reader], Expression]) -> Expression:
    """The same computation on other inputs."""
    copies: dict[int, Expression] = {}
    for part in in_order([root]):
        if part.op == "read":
            copies[id(part)] = replacement(part.data)
        else:
            operands = [copies[id(operand)] for operand in part.operands]
            copies[id(part)] = Expression(part.op, operands, part.width, part.data)
    return copies[id(root)]


def softmax(scores: Any) -> Any:
    """Of (rows, classes) scores."""
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def logistic(scores: Any) -> Any:
    return 1 / (1 + np.exp(-scores))


def both_classes(second: Expression) -> Expression:
    """The probabilities of two classes, from that of the second."""
    return hstack([1 - second, second])


def probabilities_from(scores: Expression) -> Expression:
    """From the log odds of the second of two classes, or from a score for each class."""
    return both_classes(logistic(scores)) if scores.width == 1 else softmax(scores)


def _elementwise(op: str, *operands: Any) -> Expression:
    expressions = [*map(constant, operands)]
    (width,) = np.broadcast_shapes(*((operand.width,) for operand in expressions))
    return Expression(op, expressions, width)


_where, _floor = partial(_elementwise, "where"), partial(_elementwise, "floor")


def _interpolate(x: Expression, knots: Any, values: Any) -> Expression:
    knots, values = np.asarray(knots, float), np.asarray(values, float)
    steps = np.diff(knots)
    slopes = np.divide(np.diff(values), steps, out=np.zeros_like(steps), where=steps > 0)
    pieces = np.column_stack([knots, values, [*slopes, 0]])
    piece = lookup(search(knots, x, "right"), np.vstack([[knots[0], values[0], 0], pieces]))
    return piece[:, 2] * (_clip(x, knots[0], knots[-1]) - piece[:, 0]) + piece[:, 1]


def _clip(x: Expression, low: Any, high: Any) -> Expression:
    x = x if low is None else _elementwise("maximum", x, low)
    return x if high is None else _elementwise("minimum", x, high)


def _take(table: Any, codes: Expression, axis: int = 0) -> Expression:
    return lookup(_where(codes < 0, codes + len(table), codes), table)


_PRIMITIVES = """add subtract multiply divide minimum maximum less less_equal equal not_equal where
    floor absolute sqrt exp log""".split()  # noqa: SIM905
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: partial(_elementwise, name) for name in _PRIMITIVES},
    **dict.fromkeys(["hstack", "column_stack", "concatenate"], hstack),
    **dict.fromkeys(["bitwise_and", "logical_and"], partial(_elementwise, "minimum")),
    **dict.fromkeys(["bitwise_or", "logical_or"], partial(_elementwise, "maximum")),
    **dict.fromkeys(["invert", "logical_not"], lambda x: x == 0),
    "argmax": Expression.argmax,
    "clip": _clip,
    "expit": logistic,
    "floor_divide": lambda x, y: _floor(x / y),
    "greater": lambda x, y: _elementwise("less", y, x),
    "greater_equal": lambda x, y: _elementwise("less_equal", y, x),
    "interp": _interpolate,
    "isfinite": lambda x: abs(x) <= LARGEST,
    "isnan": lambda x: x != x,
    "log10": lambda x: np.log(x) / np.log(10),
    "log1p": lambda x: np.log(1 + x),
    "matmul": matmul,
    "negative": lambda x: x * -1,
    "remainder": lambda x, y: x - y * _floor(x / y),
    "searchsorted": search,
    "square": lambda x: x * x,
    "take": _take,
    "tanh": lambda x: 2 * logistic(2 * x) - 1,
}
