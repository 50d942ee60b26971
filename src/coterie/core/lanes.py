"""Portable SIMD for kernels: 64 bytes of an array as one value.

These are LLVM's generic vectors, which it lowers to whatever the processor has. Offsets count
elements of a C-contiguous array and are not bounds-checked.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import models, overload, register_model

from coterie.core import Array

FLOATS = 16  # float32 lanes in a vector
WORDS = 8  # uint64 lanes in a vector

intrinsic: Any = numba.extending.intrinsic  # callers leave out the first argument


def aligned(shape: tuple[int, ...], dtype: Any) -> Array:
    """Zeros that begin at a cache line. A vector that straddles two takes twice as long to load."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.zeros(size + 64, np.uint8)
    return room[-room.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.count = 512 // dtype.bitwidth
        super().__init__(name=f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = signature.args[0]
    data = context.make_array(array)(context, builder, args[0]).data
    vector = context.get_value_type(Lanes(array.dtype))
    return builder.bitcast(builder.gep(data, [args[1]]), vector.as_pointer())


def _spread(builder: Any, scalar: Any, count: int) -> Any:
    blank = ir.Constant(ir.VectorType(scalar.type, count), ir.Undefined)
    first = builder.insert_element(blank, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(ir.IntType(32), count)(None))


def _call(builder: Any, name: str, result: Any, args: Any) -> Any:
    function = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, function, name), args)


@intrinsic
def load(typer: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=1)

    return Lanes(array.dtype)(array, types.intp), emit


@intrinsic
def store(typer: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=1)

    return types.void(array, types.intp, value), emit


@intrinsic
def repeat(typer: Any, array: Any, offset: Any) -> Any:
    """One element in every lane."""
    lanes = Lanes(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        return _spread(builder, builder.load(builder.gep(data, [args[1]])), lanes.count)

    return lanes(array, types.intp), emit


@intrinsic
def multiply_add(typer: Any, left: Any, right: Any, total: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, f"llvm.fmuladd.v{FLOATS}f32", args[0].type, args)

    return total(left, right, total), emit


@intrinsic
def not_above(typer: Any, values: Any, limits: Any) -> Any:
    """A bit for each lane that is at most its limit, or not a number."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_unordered("<=", *args), ir.IntType(FLOATS))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(values, limits), emit


@intrinsic
def count_bits(typer: Any, words: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        counts = _call(builder, f"llvm.ctpop.v{WORDS}i64", args[0].type, args)
        return _call(builder, f"llvm.vector.reduce.add.v{WORDS}i64", ir.IntType(64), [counts])

    return types.int64(words), emit


@intrinsic
def lowest_bit(typer: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.int64(word), emit


def _lanewise(instruction: Callable[[Any, Any, Any], Any], symbol: Any = None) -> Any:
    @intrinsic
    def apply(typer: Any, left: Any, right: Any) -> Any:
        return left(left, right), lambda context, builder, _, args: instruction(builder, *args)

    def on_lanes(left: Any, right: Any) -> Any:
        def applied(left: Any, right: Any) -> Any:
            return apply(left, right)

        return applied if isinstance(left, Lanes) else None

    if symbol:
        overload(symbol)(on_lanes)
    return apply


_lanewise(lambda builder, a, b: builder.and_(a, b), operator.and_)
_lanewise(lambda builder, a, b: builder.or_(a, b), operator.or_)
_lanewise(lambda builder, a, b: builder.xor(a, b), operator.xor)
_lanewise(lambda builder, a, b: builder.fsub(a, b), operator.sub)
and_not = _lanewise(lambda builder, a, b: builder.and_(a, builder.not_(b)))
# Both give the second argument where either is not a number.
lesser = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
greater = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
