"""Matrices of the built-in kernels, all derived from one matrix of measures."""

import numpy as np

from svmtune.kernels.gram import AnyGram, Gram, RowGram, fits_float32, require_finite
from svmtune.kernels.kernel import Kernel
from svmtune.kernels.points import Points, Rows
from svmtune.kernels.storage import Room, RowCache, runs, tiled
from svmtune.runtime.lanes import aligned_empty
from svmtune.runtime.threads import Threads

_VALUES_PER_TASK = 1 << 20


class MeasuredSource:
    """Measures the points once, in float64, and keeps the result in float32 for every kernel."""

    def __init__(self, points: Points, room: Room, threads: Threads) -> None:
        self.points, self._room, self._threads = points, room, threads
        self._cache: RowCache | None = None
        if room.holds_whole(np.float32):
            self._measures, self._extremes = tiled(len(points), np.float32, points.block, threads)
        else:
            self._extremes = points.bounds()
        some = slice(None, None, max(len(points) // 32, 1))
        sample = points.block(some, some)
        self._typical = float(np.sort(sample, axis=None)[sample.size // 2])

    def gram(self, kernel: Kernel, *, last: bool = False) -> AnyGram:
        """In float32 if that can hold it. The `last` matrix uses up the measures."""
        peak, less_one = self._peak(kernel), self._is_near_one(kernel)
        if not fits_float32(peak, kernel.gamma, np.abs(self._extremes).max()):
            if last:
                self._measures = np.empty((0, 0))
            return self.float64_gram(kernel)
        if not self._room.holds_whole(np.float32):
            points, room, threads = self.points, self._room, self._threads
            self._cache = self._cache or RowCache(
                len(points), np.float32, points.block, room, threads
            )
            return RowGram(
                self._cache,
                lambda values: kernel.apply(values, values, less_one=less_one),
                *(peak, kernel.is_convex, room.working_rows, threads),
            )
        measures = values = self._measures
        if last:
            self._measures = np.empty((0, 0))
        if not kernel.is_measure:
            values = measures if last else aligned_empty(measures.shape, np.float32)
            strips = runs(0, len(measures), max(_VALUES_PER_TASK // measures.shape[1], 1))
            self._threads.map(
                lambda s: kernel.apply(measures[s], values[s], less_one=less_one), strips
            )
        return Gram(values, peak, kernel.is_convex)

    def float64_gram(self, kernel: Kernel) -> AnyGram:
        """Computed afresh from the points, for the problems that float32 cannot resolve."""
        points, room, threads = self.points, self._room, self._threads
        peak, less_one = self._peak(kernel), self._is_near_one(kernel)

        def block(rows: Rows, columns: Rows) -> np.ndarray:
            measures = points.block(rows, columns)
            return kernel.apply(measures, measures, less_one=less_one)

        if room.holds_whole(np.float64):
            return Gram(tiled(len(points), np.float64, block, threads)[0], peak, kernel.is_convex)
        self._cache = None  # There is room for one cache only.
        cache = RowCache(len(points), np.float64, block, room, threads)
        return RowGram(cache, np.asarray, peak, kernel.is_convex, room.working_rows, threads)

    def _is_near_one(self, kernel: Kernel) -> bool:
        """Whether to store exp(x) - 1, which keeps the digits that exp(x) loses at a small gamma.

        The SVM is the same, because its signed coefficients sum to zero.
        """
        return kernel.is_exponential and kernel.gamma * self._typical < 1

    def _peak(self, kernel: Kernel) -> float:
        ends = kernel.apply(self._extremes, np.empty(2), less_one=self._is_near_one(kernel))
        require_finite(kernel.name, self._extremes)
        return float(np.abs(require_finite(kernel.name, ends)).max())
