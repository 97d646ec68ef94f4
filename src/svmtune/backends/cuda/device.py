"""Every call to CuPy: finding the GPU, its memory, and launches."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from svmtune.runtime.memory import shown_size
from svmtune.svm.engine import DeviceError, DeviceMemoryError

DeviceArray = Any  # Always contiguous.
MAX_THREADS, SLOTS = 256, 4  # Of a block that shares its work, and the values that each takes.
# Without fused multiply-adds, terms that are equal cancel exactly, as a guarded division needs.
# CuPy adds options of its own, and some versions of NVRTC refuse one that is given twice.
OPTIONS = ("--std=c++17", "--fmad=false")
_THREADS_THAT_SHARE_NOTHING = 128
_LEAST_THREADS = 32


def _cupy() -> Any:
    import cupy

    return cupy


def require_gpu() -> None:
    try:
        runtime = _cupy().cuda.runtime
    except Exception as error:  # A broken installation can raise anything.
        if not (isinstance(error, ModuleNotFoundError) and error.name == "cupy"):
            raise ValueError(
                f"CuPy is installed, but cannot be imported ({_gist(error)}). Keep only one CuPy "
                "package, which must be the one for your version of CUDA."
            ) from error
        raise ValueError(
            "The device 'cuda' needs CuPy, which is not installed. Install it with: "
            'pip install "cupy-cuda12x[ctk]", or for CUDA 13 "cupy-cuda13x[ctk]"'
        ) from error
    try:
        reason = "" if runtime.getDeviceCount() else "no device"
    except RuntimeError as error:
        reason = str(error)
    if reason:
        raise ValueError(
            f"The device 'cuda' needs an NVIDIA GPU and its driver, and CUDA finds none ({reason})."
        )


@contextmanager
def _calling() -> Iterator[Any]:
    """Give CuPy, and turn its errors into a DeviceError of one line."""
    cupy = _cupy()
    try:
        yield cupy
    except MemoryError as error:
        raise DeviceMemoryError(
            f"The GPU ran out of memory ({_gist(error)}). Use a larger GPU, or fewer rows."
        ) from error
    except cupy.cuda.compiler.CompileException as error:
        raise DeviceError(f"CUDA could not compile svmtune's code ({_gist(error)}).") from error
    # The driver's, the runtime's and NVRTC's errors, and a library that cannot be loaded.
    except (RuntimeError, OSError, ImportError) as error:
        raise DeviceError(f"The GPU failed ({_gist(error)}).") from error


def as_on_this_thread() -> Callable[[], AbstractContextManager[None]]:
    """A context that gives any thread this one's card and stream. CuPy keeps them by thread."""
    with _calling() as cupy:
        number, stream = cupy.cuda.Device().id, cupy.cuda.get_current_stream()

    @contextmanager
    def same_card() -> Iterator[None]:
        with cupy.cuda.Device(number), stream:
            yield

    return same_card


def _gist(error: Exception) -> str:
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return next((line for line in lines if "error" in line.lower()), lines[0]).strip().rstrip(".")


def release_memory() -> None:
    """Give back to the driver what CuPy keeps for reuse."""
    with _calling() as cupy:
        cupy.get_default_memory_pool().free_all_blocks()


def free_bytes() -> int:
    """What CuPy can still allocate, within the limit of `CUPY_GPU_MEMORY_LIMIT`."""
    release_memory()
    with _calling() as cupy:
        pool = cupy.get_default_memory_pool()
        # The free parts of a block that is partly in use stay in the pool.
        free = cupy.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
        if limit := pool.get_limit():
            free = min(free, max(limit - pool.used_bytes(), 0))
        return int(free)


def require_free(needed: int, purpose: str, kept: int = 0) -> int:
    """The free bytes, counting those `kept`, or an error if they are too few."""
    if needed > (free := free_bytes() + kept):
        raise DeviceMemoryError(
            f"{purpose} needs {shown_size(needed, math.ceil)} of GPU memory, and "
            f"{shown_size(free, math.floor)} is free. Use a larger GPU, or fewer rows."
        )
    return free


def watchdog_cores() -> int:
    """The GPU's multiprocessors if a display's watchdog ends launches after 2 s, or else 0."""
    with _calling() as cupy:
        attributes = cupy.cuda.Device().attributes
    return int(attributes["MultiProcessorCount"]) if attributes["KernelExecTimeout"] else 0


def empty(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> DeviceArray:
    with _calling() as cupy:
        return cupy.empty(shape, dtype)


def upload(values: np.ndarray, dtype: DTypeLike = np.float64) -> DeviceArray:
    upload_to(array := empty(values.shape, dtype), values)
    return array


def upload_to(array: DeviceArray, values: np.ndarray) -> None:
    values = np.ascontiguousarray(values, array.dtype)
    with _calling():
        array.set(values)


def upload_records(records: np.ndarray) -> DeviceArray:
    """Upload structs. The caller keeps the arrays that they point to until they are read."""
    return upload(np.ascontiguousarray(records).ravel().view(np.int64), np.int64)


def download(array: DeviceArray, out: np.ndarray | None = None) -> np.ndarray:
    with _calling():
        return array.get(out=out)


def block_size(count: int) -> int:
    """The threads of a block that shares so many values: a power of two, and a warp at least."""
    return min(max(1 << ((count - 1) // SLOTS).bit_length(), _LEAST_THREADS), MAX_THREADS)


def address(array: DeviceArray) -> int:
    return int(array.data.ptr)


class Call(NamedTuple):
    """One launch of a kernel."""

    name: str
    blocks: int
    threads: int
    arguments: tuple[Any, ...]


def launch(source: str, *calls: Call, times: int = 1) -> None:
    """Run kernels in turn and to their end, so that nothing is queued that Ctrl-C cannot stop."""
    with _calling() as cupy:
        launches = [
            partial(
                _kernel(cupy, source, name), (int(blocks),), (threads,), (*map(_argument, values),)
            )
            for name, blocks, threads, values in calls
        ]
        for each in launches * times:
            each()
        cupy.cuda.get_current_stream().synchronize()


def launch_each(source: str, name: str, count: int, *arguments: Any) -> None:
    """Run a kernel on at least `count` threads that share nothing."""
    threads = min(_THREADS_THAT_SHARE_NOTHING, MAX_THREADS)
    launch(source, Call(name, -(-count // threads), threads, arguments))


@lru_cache(maxsize=256)
def _kernel(cupy: Any, source: str, name: str) -> Any:
    return cupy.RawKernel(source, name, options=OPTIONS)


def _argument(value: Any) -> Any:
    """A scalar as an i64 or a double, which is all that kernels take: CuPy checks no types."""
    if isinstance(value, float):
        return np.float64(value)
    return np.int64(value) if isinstance(value, int | np.integer) else value
