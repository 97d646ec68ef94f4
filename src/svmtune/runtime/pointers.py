"""Bare pointers for Numba code.

A Numba array is seven words, and every index into it is checked for wrap-around. Subroutines take
pointers instead, which makes them faster to run and much faster to compile.
"""

from typing import Any

from numba import types
from numba.extending import intrinsic

Pointer = Any  # A contiguous array in Python, and the address of its data in compiled code.


def _pointer_type(kind: Any) -> Any:
    if isinstance(kind, types.Array):
        return types.CPointer(kind.dtype)
    if isinstance(kind, types.BaseNamedTuple):
        return types.BaseTuple.from_types([*map(_pointer_type, kind)], kind.instance_class)
    return kind


def _to_pointers(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Array):
        return context.make_array(kind)(context, builder, value).data
    if isinstance(kind, types.BaseNamedTuple):
        fields = [
            _to_pointers(context, builder, field, builder.extract_value(value, position))
            for position, field in enumerate(kind)
        ]
        return context.make_tuple(builder, _pointer_type(kind), fields)
    return value


@intrinsic
def pointers(_: Any, value: Any) -> Any:
    """An array, or nested named tuples of arrays and numbers, with each array as a pointer."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _to_pointers(context, builder, value, args[0])

    return _pointer_type(value)(value), emit


@intrinsic
def offset(_: Any, pointer: Any, count: Any) -> Any:
    """The pointer `count` elements further on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.gep(args[0], [args[1]])

    return pointer(pointer, types.intp), emit
