"""Kernel operators on the GPU. Built-in kernels share a matrix, transformed as it is read."""

import threading
import weakref
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from svmtune.backends.cuda import device
from svmtune.backends.cuda.device import Call, DeviceArray
from svmtune.backends.cuda.program import COPY, MATRIX, SOLVER, WARP, Program, Transform, program_of
from svmtune.kernels.builtin import Kernel
from svmtune.kernels.catalogue import AnyKernel
from svmtune.kernels.direct_source import Probe
from svmtune.kernels.formula.canonical import canonical
from svmtune.kernels.formula.kernel import FormulaKernel
from svmtune.kernels.formula.parser import parse
from svmtune.kernels.operators import KernelOperator, fits_float32, require_finite
from svmtune.kernels.points import FeaturePoints, Measure, Points, points_bytes
from svmtune.kernels.sources import Source, is_near_one, peak_of, sample_measures
from svmtune.kernels.storage import runs
from svmtune.runtime.threads import Threads
from svmtune.svm.engine import DeviceError

# Distances are summed from differences, so nothing cancels.
_MEASURES = {
    Measure.SQUARED_DISTANCE: "sum((x - y)**2)",
    Measure.MANHATTAN_DISTANCE: "norm1(x - y)",
    Measure.DOT: "dot(x, y)",
    Measure.CENTRED_DOT: "dot(x, y)",
}
_TRANSFORMS = {"poly": Transform.POWER, "sigmoid": Transform.TANH}
_MEASURE_REACH = 4  # Cheap terms are bound by loads, which a square of pairs shares.
_LAUNCH_OPERATIONS = 500_000_000_000
# For each multiprocessor, under a watchdog: estimated at 0.5 s on four float64 units at 1 GHz.
_WATCHED_OPERATIONS = 2_000_000_000
_STRIP_VALUES = 1 << 24
_TRANSPOSED_ROWS = 256


class DeviceMatrix(NamedTuple):
    """Stored rows, and what turns them into a kernel's values: a `Matrix` of the CUDA source."""

    values: DeviceArray
    transform: tuple[int, int, float, float] = (Transform.AS_STORED, 0, 0.0, 0.0)

    @property
    def record(self) -> np.ndarray:
        values = self.values
        storage = device.address(values), values.shape[1], values.dtype == np.float64
        return np.array((*storage, *self.transform), MATRIX)

    def extremes(self) -> np.ndarray:
        """The least and the greatest value of a square matrix."""
        n = self.values.shape[1]
        ends, record = device.empty((2, n)), device.upload_records(self.record)
        device.launch_each(SOLVER, "column_extremes", n, record, ends[0], ends[1])
        lows, highs = device.download(ends)
        return np.array([lows.min(), highs.max()])

    def products(
        self, rows: np.ndarray, starts: np.ndarray, coefs: np.ndarray, threads: Threads
    ) -> np.ndarray:
        """The `block_products` of some rows."""
        record, shape = device.upload_records(self.record), (len(starts) - 1, len(coefs))
        shared = device.upload(starts, np.int64), device.upload(coefs), len(coefs)
        block_size, parts = device.block_size(int(np.diff(starts).max())), []
        for some in runs(0, len(rows), max(_STRIP_VALUES // coefs.size, 1)):
            threads.check()
            strip = rows[some]
            out = device.empty((*shape, len(strip)))
            arguments = record, device.upload(strip, np.int64), len(strip), *shared, out
            device.launch(SOLVER, Call("products", np.prod(out.shape), block_size, arguments))
            parts.append(device.download(out))
        return np.concatenate(parts, axis=-1)


@dataclass(frozen=True)
class CudaOperator(KernelOperator):
    """A whole kernel matrix on the GPU."""

    matrix: DeviceMatrix
    peak: float
    is_convex: bool
    host_sample: np.ndarray
    threads: Threads

    @property
    def is_float64(self) -> bool:
        return bool(self.matrix.values.dtype == np.float64)

    def sample(self) -> np.ndarray:
        return self.host_sample

    def products(self, rows: np.ndarray, starts: np.ndarray, coefs: np.ndarray) -> np.ndarray:
        return self.matrix.products(rows, starts, coefs, self.threads)


class _Kept:
    """What the GPU holds for some points, as long as they live."""

    def __init__(self) -> None:
        self.vectors: list[Any] = []
        self.measures: dict[DTypeLike, tuple[DeviceArray, np.ndarray]] = {}
        self.lock = threading.RLock()  # Jobs share what is uploaded and measured.

    def release(self) -> None:
        self.vectors.clear()
        self.measures.clear()
        with suppress(DeviceError, ImportError):
            device.release_memory()


def kept_bytes(points: Points) -> int:
    """The GPU memory that the points hold for their next source."""
    kept = points.measured.get(CudaSource) or _Kept()
    arrays = [*kept.vectors, *(values for values, _ in kept.measures.values())]
    return sum(getattr(each, "nbytes", 0) for each in arrays)


class CudaSource(Source):
    """The GPU's source of every kind of kernel. The host looks at a few of the rows first."""

    def __init__(self, points: Points, threads: Threads) -> None:
        self.points, self._threads = points, threads
        self._kept: _Kept = points.measured.setdefault(CudaSource, new := _Kept())
        self._measures, self._lock = self._kept.measures, self._kept.lock
        if self._kept is new:
            weakref.finalize(points, new.release).atexit = False

    def gram(self, kernel: AnyKernel, *, last: bool = False) -> KernelOperator:
        gram = self._gram(kernel, np.float32)
        if last:
            self._measures.clear()
        return gram or self.float64_gram(kernel)

    def float64_gram(self, kernel: AnyKernel) -> KernelOperator:
        gram = self._gram(kernel, np.float64)
        assert gram
        return gram

    def exact_products(
        self, kernel: AnyKernel, rows: np.ndarray, starts: np.ndarray, coefs: np.ndarray
    ) -> np.ndarray:
        def multiply(strip: np.ndarray) -> np.ndarray:
            matrix = DeviceMatrix(device.empty((len(strip), n)), _transform(kernel, less_one=False))
            self.fill(matrix.values, kernel, 0.0, strip)
            return matrix.products(np.arange(len(strip)), starts, coefs, self._threads)

        n = len(self.points)
        with self._lock:  # One strip at a time takes memory enough.
            strips = runs(0, len(rows), max(_STRIP_VALUES // n, 1))
            return np.concatenate([multiply(rows[some]) for some in strips], axis=-1)

    def fill(
        self, out: DeviceArray, kernel: AnyKernel, offset: float, rows: np.ndarray | None = None
    ) -> None:
        """Write the whole matrix or some ascending rows of it, less `offset`.

        For a built-in kernel that is the measure, and for any other the kernel's own values.
        """
        n, program = len(self.points), self._program(kernel)
        chosen = np.arange(n) if rows is None else rows
        if program is COPY:
            vectors, height = [0, 0, 0, n, 1], _STRIP_VALUES // n
        else:
            with self._lock:
                vectors = self._kept.vectors = self._kept.vectors or self._uploaded()
            operations = _WATCHED_OPERATIONS * device.watchdog_cores() or _LAUNCH_OPERATIONS
            height = operations // (program.cost * (self._bytes // 8 + n))
        for some in runs(0, len(chosen), max(height, 1)):
            self._threads.check()
            strip = chosen[some]
            numbers = self._on_host(kernel, strip) if program is COPY else program.numbers
            n_warps = -(-len(strip) // program.reach) * -(-n // (program.reach * WARP))
            device.launch_each(
                *(program.source, "fill", n_warps * WARP),
                *(*vectors, device.upload(numbers), float(offset)),
                *(device.upload(strip, np.int64), len(strip), rows is None),
                *(out.dtype == np.float64, out if rows is None else out[some]),
            )

    def _gram(self, kernel: AnyKernel, dtype: DTypeLike) -> CudaOperator | None:
        """The operator in that precision, or None if float32 cannot hold it."""
        if not isinstance(kernel, Kernel):
            return self._direct_gram(kernel, dtype)
        with self._lock:
            if dtype not in self._measures:
                self._measures[dtype] = self._whole(kernel, 0.0, dtype)
            values, extremes = self._measures[dtype]
        sample = sample_measures(self.points)
        less_one = is_near_one(kernel, sample)
        if not _can_hold(dtype, extremes):
            return None
        peak = peak_of(kernel, extremes, less_one)
        if dtype == np.float32 and not fits_float32(peak, kernel.gamma):
            return None
        matrix = DeviceMatrix(values, _transform(kernel, less_one=less_one))
        sample = kernel.apply(sample, sample, less_one=less_one)
        return CudaOperator(matrix, peak, kernel.is_convex, sample, self._threads)

    def _direct_gram(self, kernel: AnyKernel, dtype: DTypeLike) -> CudaOperator | None:
        assert isinstance(self.points, FeaturePoints)
        probe = Probe(kernel, self.points)
        values, extremes = self._whole(kernel, probe.offset, dtype)
        if not _can_hold(dtype, extremes):
            return None
        peak, is_convex = probe.peak(require_finite(kernel.name, extremes)), probe.is_convex
        return CudaOperator(DeviceMatrix(values), peak, is_convex, probe.values, self._threads)

    def _whole(
        self, kernel: AnyKernel, offset: float, dtype: DTypeLike
    ) -> tuple[DeviceArray, np.ndarray]:
        """A whole matrix as `fill` writes it, and its least and greatest values."""
        n, kind = len(self.points), np.dtype(dtype)
        device.require_free(n * n * kind.itemsize, f"The {kind} kernel matrix of {n:,} rows")
        values = device.empty((n, n), dtype)
        self.fill(values, kernel, offset)
        return values, DeviceMatrix(values).extremes()

    def _program(self, kernel: AnyKernel) -> Program:
        if not isinstance(points := self.points, FeaturePoints):
            return COPY
        is_sparse = sparse.issparse(points.vectors)
        if points.measure:
            form = canonical(parse(_MEASURES[points.measure]))
            return program_of(form, 1 if is_sparse else _MEASURE_REACH, is_sparse)
        if isinstance(kernel, FormulaKernel):
            return program_of(kernel.form(points.vectors.shape[1]), 1, is_sparse)
        return COPY

    def _on_host(self, kernel: AnyKernel, rows: np.ndarray) -> np.ndarray:
        if isinstance(kernel, Kernel):
            return self.points.block(rows, slice(None))
        return kernel.block(self.points, rows, slice(None))

    @property
    def _bytes(self) -> int:
        """The size of the feature vectors."""
        assert isinstance(self.points, FeaturePoints)
        return points_bytes(None, self.points.vectors)

    def _uploaded(self) -> list[Any]:
        """The uploaded points, as `Tile` holds them: values, features and starts, and the shape."""
        assert isinstance(self.points, FeaturePoints)
        X = self.points.vectors
        device.require_free(self._bytes, f"Holding {X.shape[0]:,} rows")
        if sparse.issparse(X):
            X = sparse.csr_matrix(X, copy=True)
            X.sum_duplicates()  # It sorts each row's features too.
            parts = (X.data, np.float64), (X.indices, np.int64), (X.indptr, np.int64)
            return [*(device.upload(*part) for part in parts), *X.shape]
        transposed = np.empty(X.shape[::-1])

        def transpose(rows: slice) -> None:
            transposed[:, rows] = X[rows].T

        self._threads.map(transpose, runs(0, len(X), _TRANSPOSED_ROWS))
        return [device.upload(transposed), 0, 0, *X.shape]


def _transform(kernel: AnyKernel, *, less_one: bool) -> tuple[int, int, float, float]:
    """What turns the values that `fill` writes into the kernel's."""
    if not isinstance(kernel, Kernel):
        return Transform.AS_STORED, 0, 0.0, 0.0
    kind = _TRANSFORMS.get(kernel.name, Transform.AS_STORED)
    if kernel.is_exponential:
        kind = Transform.EXP_LESS_ONE if less_one else Transform.EXP
    return kind, min(int(kernel.degree), 1 << 62), kernel.gamma, kernel.coef0


def _can_hold(dtype: DTypeLike, extremes: np.ndarray) -> bool:
    """Whether a stored matrix kept its values. Zeros in float32 may be values that vanished."""
    return dtype == np.float64 or bool(extremes.any() and fits_float32(np.abs(extremes).max()))
