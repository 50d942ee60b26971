"""Vector instructions (SIMD) for Numba kernels, on any processor.

A *vector* is 64 consecutive bytes of an array, held as one value, and each element in it is a
*lane*: 16 of float32 or int32, or 8 of uint64. One operation works on all the lanes at once. These
are LLVM's generic vectors, which it turns into whatever instructions the processor has.

The functions marked `@intrinsic` can be called only from a kernel, and without their first
argument. Each returns its signature and a function that emits its LLVM code. An `offset` counts
elements of a C-contiguous array, as if it were flat, and is not checked against its bounds.

Kernels often index with `np.uint64(i)`. That spares Numba its test for a negative index.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import models, overload, register_model

from coterie.core import Array

FLOATS = 16  # float32 or int32 lanes in a vector
WORDS = 8  # uint64 lanes in a vector

intrinsic: Any = numba.extending.intrinsic  # untyped, as callers leave out the first argument


def aligned(shape: tuple[int, ...], dtype: Any) -> Array:
    """Zeros that begin at a cache line. A vector that straddles two takes twice as long to load."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


class Lanes(types.Type):
    """Numba's type for a vector with elements of the given type."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.count = 512 // dtype.bitwidth
        super().__init__(name=f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    """Tells Numba to hold a vector as one LLVM value."""

    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """The address of the vector at the offset `args[1]` of the array `args[0]`."""
    array = signature.args[0]
    data = context.make_array(array)(context, builder, args[0]).data
    vector = context.get_value_type(Lanes(array.dtype))
    return builder.bitcast(builder.gep(data, [args[1]]), vector.as_pointer())


def _spread(builder: Any, scalar: Any, count: int) -> Any:
    """A vector of `count` copies of a scalar."""
    blank = ir.Constant(ir.VectorType(scalar.type, count), ir.Undefined)
    first = builder.insert_element(blank, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(ir.IntType(32), count)(None))


def _call(builder: Any, name: str, result: Any, args: Any, *fastmath: str) -> Any:
    """Call one of LLVM's built-in functions, which returns the type `result`."""
    function = ir.FunctionType(result, [arg.type for arg in args])
    declared = cgutils.get_or_insert_function(builder.module, function, name)
    return builder.call(declared, args, fastmath=fastmath)


@intrinsic
def load(typer: Any, array: Any, offset: Any) -> Any:
    """The vector that starts at an offset."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=1)

    return Lanes(array.dtype)(array, types.intp), emit


@intrinsic(prefer_literal=True)
def load_several(typer: Any, array: Any, offset: Any, count: Any) -> Any:
    """A tuple of `count` consecutive vectors. `count` must be a constant."""
    vectors = types.UniTuple(Lanes(array.dtype), count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = _address(context, builder, signature, args)
        addresses = [cgutils.gep(builder, first, number) for number in range(len(vectors))]
        loaded = [builder.load(address, align=1) for address in addresses]
        return context.make_tuple(builder, vectors, loaded)

    return vectors(array, types.intp, count), emit


@intrinsic
def store(typer: Any, array: Any, offset: Any, value: Any) -> Any:
    """Write a vector into the array, from an offset on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=1)

    return types.void(array, types.intp, value), emit


@intrinsic
def prefetch(typer: Any, array: Any, offset: Any) -> Any:
    """Start to bring a vector into the cache. An offset outside the array does no harm."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
        for_reading, keep_close, as_data = (ir.IntType(32)(flag) for flag in (0, 3, 1))
        _call(
            builder, "llvm.prefetch.p0", ir.VoidType(), [address, for_reading, keep_close, as_data]
        )

    return types.void(array, types.intp), emit


@intrinsic
def repeat(typer: Any, array: Any, offset: Any) -> Any:
    """A vector with the element at an offset in every lane."""
    lanes = Lanes(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        return _spread(builder, builder.load(builder.gep(data, [args[1]])), lanes.count)

    return lanes(array, types.intp), emit


@intrinsic
def repeat_first(typer: Any, values: Any) -> Any:
    """A vector with the first lane of another in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _spread(builder, builder.extract_element(args[0], ir.IntType(32)(0)), values.count)

    return values(values), emit


@intrinsic
def cleared(typer: Any, values: Any) -> Any:
    """A vector of zeros, of the same type as another."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return args[0].type(None)

    return values(values), emit


@intrinsic
def multiply_add(typer: Any, left: Any, right: Any, total: Any) -> Any:
    """`left * right + total` in each float32 lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, f"llvm.fmuladd.v{FLOATS}f32", args[0].type, args)

    return total(left, right, total), emit


@intrinsic
def multiply_add_pairs(typer: Any, left: Any, right: Any, total: Any) -> Any:
    """Add to `total` the dot product of the two int16 that each int32 lane of the others holds.

    LLVM recognises this pattern, and makes it one instruction (`vpdpwssd`) or two (`vpmaddwd`).
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        narrow, wide = (ir.VectorType(ir.IntType(bits), 2 * FLOATS) for bits in (16, 32))
        factors = [builder.sext(builder.bitcast(pairs, narrow), wide) for pairs in args[:2]]
        products = builder.mul(*factors)
        even, odd = (
            builder.shuffle_vector(products, products, args[2].type([*range(first, 2 * FLOATS, 2)]))
            for first in (0, 1)
        )
        return builder.add(args[2], builder.add(even, odd))

    return total(left, right, total), emit


@intrinsic
def to_floats(typer: Any, integers: Any) -> Any:
    """Each int32 lane as the nearest float32."""
    floats = Lanes(types.float32)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sitofp(args[0], context.get_value_type(floats))

    return floats(integers), emit


@intrinsic
def square_root(typer: Any, values: Any) -> Any:
    """The square root of each float32 lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, f"llvm.sqrt.v{FLOATS}f32", args[0].type, args)

    return values(values), emit


@intrinsic
def not_above(typer: Any, values: Any, limits: Any) -> Any:
    """An integer with a bit set for each lane that is at most its limit, or where either is NaN."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_unordered("<=", *args), ir.IntType(FLOATS))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(values, limits), emit


@intrinsic
def count_bits(typer: Any, words: Any) -> Any:
    """How many bits are set in all the uint64 lanes together."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        counts = _call(builder, f"llvm.ctpop.v{WORDS}i64", args[0].type, args)
        return _call(builder, f"llvm.vector.reduce.add.v{WORDS}i64", ir.IntType(64), [counts])

    return types.int64(words), emit


@intrinsic
def lowest_bit(typer: Any, word: Any) -> Any:
    """The position of the lowest bit that is set in a single integer."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.int64(word), emit


def _extreme(name: str, builder: Any, left: Any, right: Any) -> Any:
    """The minimum or maximum. No lane may be NaN, which makes it a single instruction."""
    return _call(builder, f"llvm.{name}.v{FLOATS}f32", left.type, [left, right], "nnan")


def _lanewise(instruction: Callable[[Any, Any, Any], Any], symbol: Any = None) -> Any:
    """An operation on two vectors of one type. With a `symbol`, that operator performs it too."""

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
# The rest are for float32 lanes.
add = _lanewise(lambda builder, a, b: builder.fadd(a, b))
subtract = _lanewise(lambda builder, a, b: builder.fsub(a, b))
multiply = _lanewise(lambda builder, a, b: builder.fmul(a, b))
and_not = _lanewise(lambda builder, a, b: builder.and_(a, builder.not_(b)))
lesser = _lanewise(partial(_extreme, "minnum"))
greater = _lanewise(partial(_extreme, "maxnum"))
