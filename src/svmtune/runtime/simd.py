"""Explicit SIMD vectors for Numba code.

A `Vector` is 16 numbers that LLVM maps onto whatever the CPU has: one AVX-512 register, two
AVX2 ones, four NEON ones. Arithmetic and comparisons are elementwise, and scalars broadcast.
Numba's own vectoriser gives up on an argmax and adds scalar tails to short loops, which is where an
SVM solver spends its time. Arrays are padded to whole vectors instead; nothing here checks bounds.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

SIMD_WIDTH = 16
CACHE_LINE = 64


def padded(length: int) -> int:
    """The next multiple of the SIMD width."""
    return -(-length // SIMD_WIDTH) * SIMD_WIDTH


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An uninitialised array that starts on a cache line, so that no load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


class Vector(types.Type):
    """Numba's type for a SIMD vector."""

    def __init__(self, element: types.Type) -> None:
        self.element = element
        super().__init__(f"Vector({element})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, SIMD_WIDTH))


def _constant(element: ir.Type, value: float) -> ir.Constant:
    return ir.Constant(ir.VectorType(element, SIMD_WIDTH), [value] * SIMD_WIDTH)


def _as_vector(context: Any, builder: Any, value: Any, source: types.Type, target: Vector) -> Any:
    """Broadcast a scalar, or convert a vector between float32 and float64."""
    result = context.get_value_type(target)
    if not isinstance(source, Vector):
        scalar = context.cast(builder, value, source, target.element)
        first = builder.insert_element(ir.Constant(result, None), scalar, cgutils.int32_t(0))
        return builder.shuffle_vector(first, first, _constant(cgutils.int32_t, 0))
    if source == target:
        return value
    widens = target.element.bitwidth > source.element.bitwidth
    return builder.fpext(value, result) if widens else builder.fptrunc(value, result)


def _common(*operands: types.Type) -> Vector:
    """The widest vector among the operands. A scalar never widens a vector."""
    vectors = [operand for operand in operands if isinstance(operand, Vector)]
    return max(vectors, key=lambda vector: getattr(vector.element, "bitwidth", 1))


def _unified(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    target = _common(*kinds)
    return [_as_vector(context, builder, v, k, target) for v, k in zip(values, kinds, strict=True)]


def _define(function: Any, emit: Callable[..., Any], *, gives_mask: bool = False) -> None:
    """Teach Numba a binary function for vectors."""

    def result_type(left: types.Type, right: types.Type) -> Vector | None:
        if not (isinstance(left, Vector) or isinstance(right, Vector)):
            return None
        return Vector(types.boolean) if gives_mask else _common(left, right)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit(builder, *_unified(context, builder, signature.args, args))

    type_callable(function)(lambda _: result_type)
    for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *operands)(lower)


_FUSE = ("contract",)
for _function in (operator.add, operator.iadd):
    _define(_function, lambda ir_, a, b: ir_.fadd(a, b, flags=_FUSE))
for _function in (operator.sub, operator.isub):
    _define(_function, lambda ir_, a, b: ir_.fsub(a, b, flags=_FUSE))
_define(operator.mul, lambda ir_, a, b: ir_.fmul(a, b, flags=_FUSE))
_define(operator.truediv, lambda ir_, a, b: ir_.fdiv(a, b))
_define(operator.ne, lambda ir_, a, b: ir_.fcmp_unordered("!=", a, b), gives_mask=True)
_define(operator.gt, lambda ir_, a, b: ir_.fcmp_ordered(">", a, b), gives_mask=True)
_define(operator.lt, lambda ir_, a, b: ir_.fcmp_ordered("<", a, b), gives_mask=True)
# Where either is NaN, these give the second.
_define(max, lambda ir_, a, b: ir_.select(ir_.fcmp_ordered(">", a, b), a, b))
_define(min, lambda ir_, a, b: ir_.select(ir_.fcmp_ordered("<", a, b), a, b))


def _address(context: Any, builder: Any, kind: types.CPointer, pointer: Any, index: Any) -> Any:
    vector = context.get_value_type(Vector(kind.dtype))
    return builder.bitcast(builder.gep(pointer, [index]), vector.as_pointer())


@intrinsic
def load(_: Any, pointer: Any, index: Any) -> Any:
    """The vector that starts at `pointer[index]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, pointer, *args), align=1)

    return Vector(pointer.dtype)(pointer, types.intp), emit


@intrinsic
def store(_: Any, pointer: Any, index: Any, value: Any) -> Any:
    """Write a vector, or a scalar to every element, from `pointer[index]` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = _as_vector(context, builder, args[2], value, Vector(pointer.dtype))
        builder.store(vector, _address(context, builder, pointer, args[0], args[1]), align=1)
        return context.get_dummy_value()

    return types.none(pointer, types.intp, value), emit


@intrinsic
def like(_: Any, pointer: Any, value: Any) -> Any:
    """A scalar or a vector as a vector of the pointer's element type."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _as_vector(context, builder, args[1], value, signature.return_type)

    return Vector(pointer.dtype)(pointer, value), emit


@intrinsic
def select(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen` in the elements where the mask holds, `otherwise` in the rest."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(args[0], *_unified(context, builder, signature.args[1:], args[1:]))

    return _common(chosen, otherwise)(mask, chosen, otherwise), emit


def _reduce(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """Fold the upper half onto the lower until one element is left."""
    while (half := vector.type.count // 2) > 0:
        indices = ir.VectorType(cgutils.int32_t, half)
        low, high = (
            builder.shuffle_vector(vector, vector, ir.Constant(indices, list(range(k, k + half))))
            for k in (0, half)
        )
        vector = combine(low, high)
    return builder.extract_element(vector, cgutils.int32_t(0))


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the elements."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _reduce(builder, args[0], builder.fadd)

    return vector.element(vector), emit


@intrinsic
def largest(_: Any, vector: Any) -> Any:
    """The largest element."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _reduce(
            builder, args[0], lambda a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b)
        )

    return vector.element(vector), emit


@intrinsic
def iota(_: Any, pointer: Any) -> Any:
    """0, 1, ... 15 in the pointer's element type. Float32 counts exactly up to 16 million."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return ir.Constant(vector, [float(k) for k in range(SIMD_WIDTH)])

    return Vector(pointer.dtype)(pointer), emit


def _on_bits(vector: Vector, change: Callable[[Any, Any], Any]) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = ir.VectorType(ir.IntType(vector.element.bitwidth), SIMD_WIDTH)
        return builder.bitcast(change(builder, builder.bitcast(args[0], words)), args[0].type)

    return vector(vector), emit


@intrinsic
def rough_reciprocal(_: Any, vector: Any) -> Any:
    """1/x for positive x, within 13%, from an integer subtraction instead of a slow division."""
    bits = vector.element.bitwidth
    twice_one = 2 * int(np.ones(1, f"float{bits}").view(f"int{bits}")[0])
    return _on_bits(vector, lambda ir_, x: ir_.sub(_constant(x.type.element, twice_one), x))


@intrinsic
def low_bits_as_exponent(_: Any, vector: Any) -> Any:
    """The number whose exponent field is the low bits of each element."""
    shift = np.finfo(str(vector.element)).nmant
    return _on_bits(vector, lambda ir_, x: ir_.shl(x, _constant(x.type.element, shift)))


@intrinsic
def exponent_bits(_: Any, vector: Any) -> Any:
    """The exponent field of each positive float64 element, as a number."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = ir.IntType(64)
        field = builder.lshr(
            builder.bitcast(args[0], ir.VectorType(word, SIMD_WIDTH)), _constant(word, 52)
        )
        return builder.sitofp(
            builder.trunc(field, ir.VectorType(cgutils.int32_t, SIMD_WIDTH)), args[0].type
        )

    return vector(vector), emit


def _llvm_function(name: str) -> Any:
    @intrinsic
    def function(_: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            kind = ir.FunctionType(args[0].type, [args[0].type])
            full_name = f"llvm.{name}.v{SIMD_WIDTH}f{vector.element.bitwidth}"
            return builder.call(
                cgutils.get_or_insert_function(builder.module, kind, full_name), args
            )

        return vector(vector), emit

    return function


absolute, rounded, square_root = map(_llvm_function, ("fabs", "rint", "sqrt"))
