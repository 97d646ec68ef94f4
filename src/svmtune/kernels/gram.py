"""Kernel matrices as the solver reads them, all derived from one matrix of measures."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from svmtune.kernels.kernel import FLOAT64_CEILING, Kernel
from svmtune.kernels.points import Points
from svmtune.runtime.lanes import aligned_empty, padded
from svmtune.runtime.memory import require_memory, spare_memory
from svmtune.runtime.threads import Threads

TILE = 384
_VALUES_PER_TASK = 1 << 20
# Magnitudes outside these would overflow or vanish in the solver's float32 arithmetic.
_FLOAT32_FLOOR, _FLOAT32_CEILING = 1e-15, 1e15


class UnusableKernelError(ValueError):
    """No SVM can be fitted with these values of the kernel. A search goes on to others."""


@dataclass(frozen=True)
class Gram:
    """A kernel matrix, perhaps less a constant, with its rows padded to whole vectors."""

    values: np.ndarray
    peak: float  # The largest magnitude in it.
    is_convex: bool

    @property
    def is_float64(self) -> bool:
        return self.values.dtype == np.float64


def gram_bytes(n_rows: int, dtype: DTypeLike = np.float32) -> int:
    return n_rows * padded(n_rows) * np.dtype(dtype).itemsize


class GramSource:
    """Measures the points once, in float64, and keeps the result in float32 for every kernel."""

    def __init__(self, points: Points, threads: Threads) -> None:
        self.points = points
        self._threads = threads
        self._measures, self._extremes = tiled(len(points), np.float32, points.block, threads)
        stride = max(len(points) // 32, 1)
        sample = self._measures[::stride, : len(points) : stride]
        self._typical = float(np.sort(sample, axis=None)[sample.size // 2])

    def gram(self, kernel: Kernel, *, last: bool = False) -> Gram:
        """In float32 if that can hold it. The `last` matrix overwrites the measures."""
        peak = self._peak(kernel)
        if not fits_float32(peak, kernel.gamma, np.abs(self._extremes).max()):
            return self.float64_gram(kernel)
        measures, less_one = self._measures, self._is_near_one(kernel)
        if kernel.is_measure:
            return Gram(measures, peak, kernel.is_convex)
        values = measures if last else aligned_empty(measures.shape, np.float32)
        height = max(_VALUES_PER_TASK // measures.shape[1], 1)
        strips = [slice(top, top + height) for top in range(0, len(measures), height)]
        self._threads.map(lambda s: kernel.apply(measures[s], values[s], less_one=less_one), strips)
        return Gram(values, peak, kernel.is_convex)

    def float64_gram(self, kernel: Kernel) -> Gram:
        """Computed afresh from the points, for the problems that float32 cannot resolve."""
        less_one = self._is_near_one(kernel)

        def block(rows: slice, columns: slice) -> np.ndarray:
            measures = self.points.block(rows, columns)
            return kernel.apply(measures, measures, less_one=less_one)

        values, _ = tiled(len(self.points), np.float64, block, self._threads)
        return Gram(values, self._peak(kernel), kernel.is_convex)

    def _is_near_one(self, kernel: Kernel) -> bool:
        """Whether to store exp(x) - 1, which keeps the digits that exp(x) loses at a small gamma.

        The SVM is the same, because its signed coefficients sum to zero.
        """
        return kernel.is_exponential and kernel.gamma * self._typical < 1

    def _peak(self, kernel: Kernel) -> float:
        ends = kernel.apply(self._extremes, np.empty(2), less_one=self._is_near_one(kernel))
        require_finite(kernel.name, self._extremes)
        return float(np.abs(require_finite(kernel.name, ends)).max())


def fits_float32(*magnitudes: float) -> bool:
    return all(size == 0 or _FLOAT32_FLOOR < size < _FLOAT32_CEILING for size in magnitudes)


def require_finite(kernel_name: str, values: np.ndarray) -> np.ndarray:
    if not np.abs(values).max() < FLOAT64_CEILING:
        raise UnusableKernelError(
            f"The kernel {kernel_name} overflows or is undefined on this data. Scale the features, "
            "or change the kernel's parameters."
        )
    return values


def tiled(
    n: int, dtype: DTypeLike, block: Callable[[slice, slice], np.ndarray], threads: Threads
) -> tuple[np.ndarray, np.ndarray]:
    """A symmetric matrix from its upper tiles, and its least and greatest values."""
    require_memory(
        gram_bytes(n, dtype), spare_memory(), f"The {np.dtype(dtype)} kernel matrix of {n:,} rows"
    )
    matrix = aligned_empty((n, padded(n)), dtype)
    matrix[:, n:] = 0

    def fill(tile: tuple[slice, slice]) -> tuple[float, float]:
        rows, columns = tile
        values = block(rows, columns)
        with np.errstate(over="ignore"):
            stored = values.astype(dtype, copy=False)
        matrix[rows, columns], matrix[columns, rows] = stored, stored.T
        return values.min(), values.max()

    edges = [slice(start, min(start + TILE, n)) for start in range(0, n, TILE)]
    tiles = [(rows, columns) for k, rows in enumerate(edges) for columns in edges[k:]]
    ends = np.array(threads.map(fill, tiles))
    return matrix, np.array([ends.min(), ends.max()])
