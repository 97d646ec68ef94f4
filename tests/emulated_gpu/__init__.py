"""A stand-in for the few calls made to CuPy, which runs the real CUDA source on the CPU.

The source is compiled as C++ against threads.h. CXXFLAGS may add sanitizers.
"""

import ctypes
import os
import re
import tempfile
import threading
import weakref
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from commands import finished

_HEADER = Path(__file__).with_name("threads.h")
_OUTCOMES = ["", "The arguments do not suit the kernel.", "Threads met at different barriers."]
_ONE_LAUNCH_AT_A_TIME = threading.Lock()
_POISON = 0xFF  # As a float it is NaN, and as an index it is out of range.


@cache
def _folder():
    """Holds the header, precompiled."""
    folder = tempfile.TemporaryDirectory()
    weakref.finalize(_folder, folder.cleanup)
    header = Path(folder.name, _HEADER.name)
    header.write_text(_HEADER.read_text())
    _compile(header)
    return Path(folder.name)


def _compile(*arguments):
    flags = ["-std=c++17", "-O1", "-fPIC", "-ffp-contract=off", "-fno-strict-aliasing"]
    finished(["g++", *flags, *os.environ.get("CXXFLAGS", "").split(), *arguments])


@cache
def _library(source):
    names = re.findall(r"__global__ void (?:__launch_bounds__\(.*?\)\s+)?(\w+)\(", source)
    path = Path(tempfile.mkdtemp(dir=_folder()), "kernels.cpp")
    path.write_text("\n".join([source, *(f"EXPORT({name})" for name in names)]))
    _compile("-shared", "-include", _folder() / _HEADER.name, path, "-o", path.with_suffix(".so"))
    return ctypes.CDLL(str(path.with_suffix(".so")))


class Array:
    """Like a device array, it is no use to NumPy until it is copied to the host."""

    def __init__(self, values, owner=None):
        assert values.flags.c_contiguous
        self._values, self._owner = values, owner
        self.shape, self.dtype, self.nbytes = values.shape, values.dtype, values.nbytes
        self.data = SimpleNamespace(ptr=values.ctypes.data)

    def __getitem__(self, index):
        assert isinstance(index, int | slice)
        return Array(self._values[index], self)

    def __array__(self, *args, **kwargs):
        raise TypeError("A device array is not a NumPy array.")

    def __reduce__(self):
        raise TypeError("A device array cannot leave the machine.")

    def get(self, out=None):
        out = np.empty_like(self._values) if out is None else out
        assert (out.shape, out.dtype, out.flags.c_contiguous) == (self.shape, self.dtype, True)
        out[...] = self._values
        return out

    def set(self, values):
        assert (values.shape, values.dtype) == (self.shape, self.dtype)
        self._values[...] = values


class CompileException(Exception):
    pass


class _Current(threading.local):
    """Each thread starts on the first card and the default stream."""

    card = stream = None


class _Choice:
    """A card or a stream, which is its thread's current one within a `with`."""

    def __init__(self, current, kind):
        self._current, self._kind, self._before = current, kind, {}

    def __enter__(self):
        if self._kind:
            before = getattr(self._current, self._kind)
            self._before.setdefault(threading.get_ident(), []).append(before)
            setattr(self._current, self._kind, self)
        return self

    def __exit__(self, *_):
        if self._kind:
            setattr(self._current, self._kind, self._before[threading.get_ident()].pop())

    def synchronize(self):
        pass


class EmulatedCupy:
    """Memory is poisoned before its first use and after its last."""

    def __init__(self, memory=1 << 32):
        self.memory, self.used, self.n_devices, self.is_reversed = memory, 0, 1, False
        self.launches = []  # The kernel's name and the number of blocks.
        self.sources = set()
        self.attributes = {"KernelExecTimeout": 0, "MultiProcessorCount": 2}
        self.limit = self.split = 0  # The pool's limit, and the free parts of its blocks.
        runtime = SimpleNamespace(
            getDeviceCount=self._count_devices,
            memGetInfo=lambda: (self.memory - self.used - self.split, self.memory),
        )
        self.current, self.used_on = _Current(), set()  # The cards and streams that had any work.
        self.cuda = SimpleNamespace(
            runtime=runtime,
            Device=self._device,
            Stream=lambda: _Choice(self.current, "stream"),
            get_current_stream=lambda: self.current.stream or _Choice(self.current, None),
            compiler=SimpleNamespace(CompileException=CompileException),
        )

    def _device(self, number=None):
        card = _Choice(self.current, "card")
        card.id, card.attributes = self._card if number is None else number, self.attributes
        return card

    @property
    def _card(self):
        return self.current.card.id if self.current.card else 0

    def get_default_memory_pool(self):
        return SimpleNamespace(
            free_all_blocks=lambda: None,
            free_bytes=lambda: self.split,
            used_bytes=lambda: self.used,
            get_limit=lambda: self.limit,
        )

    def empty(self, shape, dtype):
        self.used_on.add((self._card, self.current.stream))
        values = np.empty(shape, dtype)
        if self.used + values.nbytes > min(self.memory, self.limit or self.memory):
            raise MemoryError(f"Out of memory allocating {values.nbytes:,} bytes.")
        values.view(np.uint8).fill(_POISON)
        self.used += values.nbytes
        array = Array(values)
        weakref.finalize(array, self._free, values)
        return array

    def RawKernel(self, source, name, options):
        self.sources.add(source)
        function = getattr(_library(source), f"launch_{name}")

        def launch(grid, block, arguments):
            (blocks,), (threads,) = grid, block
            assert 0 < blocks < 2**31
            assert 0 < threads <= 1024
            words, kinds = zip(*map(_word, arguments), strict=True)
            packed = (ctypes.c_int64 * len(words))(*words)
            self.used_on.add((self._card, self.current.stream))
            self.launches.append((name, blocks))
            with _ONE_LAUNCH_AT_A_TIME:
                outcome = function(blocks, threads, self.is_reversed, packed, b"".join(kinds))
            assert not outcome, _OUTCOMES[outcome]

        return launch

    def _free(self, values):
        values.view(np.uint8).fill(_POISON)
        self.used -= values.nbytes

    def _count_devices(self):
        if not self.n_devices:
            raise RuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")
        return self.n_devices


def _word(argument):
    if isinstance(argument, Array):
        return argument.data.ptr, b"p"
    if type(argument) is np.float64:
        return int(argument.view(np.int64)), b"d"
    assert type(argument) is np.int64
    return int(argument), b"i" if argument else b"0"
