"""How svmtune calls Numba: no GIL, no allocation, bare pointers, and a cache on disk.

A Numba array is seven words, and every index into it is checked for wrap-around. Subroutines take
pointers instead, which makes them faster to run and much faster to compile.
"""

import logging
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit, types
from numba.core import event
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

# Without Numba's runtime there is no reference counting, which would cost more than an SMO step on
# a small problem. In exchange, compiled code cannot allocate: callers pass in every buffer.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

# For passing to compiled functions: Numba would compile them once more for a literal 0.
ZERO = cast(int, np.intp(0))

Pointer = Any  # A contiguous array in Python, and the address of its data in compiled code.


def _digest_of_compiled_sources() -> int:
    package = Path(__file__).parent.parent
    folders = ("runtime", "kernels", "solver", "svm")
    files = sorted(file for folder in folders for file in (package / folder).rglob("*.py"))
    return zlib.crc32(b"".join(file.read_bytes() for file in files))


_DIGEST = _digest_of_compiled_sources()


def compiled(function: Function) -> Function:
    """Compile a function that Python calls, and cache it on disk."""
    # Numba notices edits to the function's own file only. The name keys the cache, so putting the
    # digest there keeps a stale callee from surviving an update.
    function.__qualname__ += f"_{_DIGEST:08x}"
    return njit(cache=True, **_OPTIONS)(function)


def subroutine(function: Function) -> Function:
    """Compile a function that only compiled code calls. It is cached as part of its callers."""
    return njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def inlined(function: Function) -> Function:
    """A subroutine that is merged into its one caller. Numba optimises all callees again at every
    level of calls, so fewer levels compile sooner."""
    return njit(inline="always", **_OPTIONS)(function)


class _Announcer(event.Listener):
    """Explains the pause, once a process, when svmtune's code has to be compiled."""

    def __init__(self) -> None:
        self._has_announced = False
        self.depth = 0  # Events come under Numba's own lock, one thread at a time.

    def on_start(self, started: event.Event) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""
        self.depth += 1
        if module.startswith("svmtune.") and not self._has_announced:
            self._has_announced = True
            logging.getLogger("svmtune").warning(
                "svmtune is compiling its solver for this CPU. Later runs use a cache."
            )

    def on_end(self, ended: event.Event) -> None:
        self.depth -= 1


_ANNOUNCER = _Announcer()
event.register("numba:compile", _ANNOUNCER)


def is_compiling() -> bool:
    return _ANNOUNCER.depth > 0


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
