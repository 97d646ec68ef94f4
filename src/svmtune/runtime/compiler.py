"""How svmtune calls Numba: no GIL, no allocation, bare pointers, and a cache on disk.

A Numba array is seven words, and every index into it is checked for wrap-around. Subroutines take
pointers instead, which makes them faster to run and much faster to compile.
"""

import gc
import logging
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit, types
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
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

_CACHED = "Later runs use a cache."
_DAMAGED = "Its cache was damaged, and is being replaced."
_NO_CACHE = (
    "svmtune cannot write a cache of its compiled code, so every run compiles it. Set "
    "NUMBA_CACHE_DIR to a folder that can be written to."
)


class _ForgivingCache(FunctionCache):
    """Numba's cache, except that a fault in it costs only the time to compile."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # A damaged pickle can raise anything.
            _ANNOUNCER.reason = _DAMAGED
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        try:
            super().save_overload(signature, result)
        except Exception:  # The disk is full, or a damaged index could not be replaced.
            _ANNOUNCER.say(_NO_CACHE)


def compiled(function: Function) -> Function:
    """Compile a function that Python calls, and cache it on disk."""
    # Numba notices edits to the function's own file only. The name keys the cache, so putting the
    # digest there keeps a stale callee from surviving an update.
    function.__qualname__ += f"_{_DIGEST:08x}"
    dispatcher = njit(**_OPTIONS)(function)
    try:
        dispatcher._cache = _ForgivingCache(function)
    except RuntimeError:  # Numba has found no folder that it may write to.
        _ANNOUNCER.reason = _NO_CACHE
    return dispatcher


class _UnfinishedLibrary(JITCodeLibrary):
    """LLVM code that is left as it is until a caller links it in.

    Numba would optimise it and make machine code of it, and again at every level of callers.
    """

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _SubroutineCompiler(Compiler):
    def __init__(self, typing: Any, target: Any, _: Any, *rest: Any) -> None:
        super().__init__(typing, target, _UnfinishedLibrary(target.codegen(), "subroutine"), *rest)
        # Numba knows the function by this, which must be built in and unique. It is never called.
        self.state.targetctx.get_executable = lambda *_: [].clear


def subroutine(function: Function) -> Function:
    """Compile a function that only compiled code calls. It is cached as part of its callers."""
    return njit(
        no_cpython_wrapper=True, no_rewrites=True, pipeline_class=_SubroutineCompiler, **_OPTIONS
    )(function)


def in_python(function: Function) -> Function:
    """A subroutine as the Python function that it was written as."""
    return cast(Any, function).py_func


class _Announcer(event.Listener):
    """Explains the pause, once a process, when svmtune's code has to be compiled."""

    def __init__(self) -> None:
        self.reason = _CACHED
        self._said: set[str] = set()
        self._has_paused_gc = False
        self.depth = 0  # Events come under Numba's own lock, one thread at a time.

    def say(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            logging.getLogger("svmtune").warning(message)

    def on_start(self, started: event.Event) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""
        self.depth += 1
        if not module.startswith("svmtune."):
            return
        if self.depth == 1 and gc.isenabled():
            gc.disable()  # Going through the compiler's many objects takes a tenth of its time.
            self._has_paused_gc = True
        if not self._said:
            compiling = f"svmtune is compiling its solver for this CPU. {self.reason}"
            self.say(_NO_CACHE if self.reason == _NO_CACHE else compiling)

    def on_end(self, ended: event.Event) -> None:
        self.depth -= 1
        if self.depth == 0 and self._has_paused_gc:
            self._has_paused_gc = False
            gc.enable()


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
