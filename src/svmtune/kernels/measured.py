"""Matrices of the built-in kernels, all derived from one matrix of measures."""

from functools import partial

import numpy as np

from svmtune.kernels.gram import AnyGram, Gram, RowGram, fits_float32, require_finite
from svmtune.kernels.kernel import Kernel, Measure
from svmtune.kernels.points import FeaturePoints, Points, Rows
from svmtune.kernels.storage import Block, Room, runs, tiled
from svmtune.kernels.stores import Store, open_store
from svmtune.runtime.lanes import aligned_empty
from svmtune.runtime.threads import Threads

_VALUES_PER_TASK = 1 << 20
_WIDE = 256
# No row may be further from the centre than this many times a short distance between rows.
_MOST_SPREAD = 8
# The error of a distance from a float32 product, in roundings of a row's squared length.
_PRODUCT_ROUNDINGS = 4


class MeasuredSource:
    """Measures the points once, and keeps the result in float32 for every kernel.

    If it `is_rough`, wide rows are multiplied in float32 where that loses little.
    """

    def __init__(self, points: Points, room: Room, threads: Threads, is_rough: bool) -> None:
        self.points, self._room, self._threads = points, room, threads
        some = slice(None, None, max(len(points) // 32, 1))
        sample = np.sort(points.block(some, some), axis=None)
        self._typical = float(sample[sample.size // 2])
        self._block: Block = points.block
        self._product_error = 0.0  # In roundings of a float32 of size 1.
        if is_rough and _suits_float32_products(points, sample[sample.size // 10]):
            assert isinstance(points, FeaturePoints)
            self._block = partial(points.block, dtype=np.float32)
            self._product_error = _PRODUCT_ROUNDINGS * float(points.squared_norms.mean())
        self._store: Store | None = None
        if room.holds_whole(np.float32):
            self._measures, self._extremes = tiled(len(points), np.float32, self._block, threads)
        else:
            self._extremes = points.bounds()

    def gram(self, kernel: Kernel, *, last: bool = False) -> AnyGram:
        """In float32 if that can hold it. The `last` matrix uses up the measures."""
        peak, less_one = self._peak(kernel), self._is_near_one(kernel)
        if not fits_float32(peak, kernel.gamma, np.abs(self._extremes).max()):
            if last:
                self._measures = np.empty((0, 0))
            return self.float64_gram(kernel)
        peak += kernel.gamma * self._product_error
        if not self._room.holds_whole(np.float32):
            self._store = self._store or open_store(
                len(self.points), np.float32, self._block, self._room, self._threads
            )
            return RowGram(
                self._store,
                lambda values: kernel.apply(values, values, less_one=less_one),
                *(peak, kernel.is_convex, self._threads),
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
        self._store = None  # There is room for one only.
        store = open_store(len(points), np.float64, block, room, threads)
        return RowGram(store, np.asarray, peak, kernel.is_convex, threads)

    def _is_near_one(self, kernel: Kernel) -> bool:
        """Whether to store exp(x) - 1, which keeps the digits that exp(x) loses at a small gamma.

        The SVM is the same, because its signed coefficients sum to zero.
        """
        return kernel.is_exponential and kernel.gamma * self._typical < 1

    def _peak(self, kernel: Kernel) -> float:
        ends = kernel.apply(self._extremes, np.empty(2), less_one=self._is_near_one(kernel))
        require_finite(kernel.name, self._extremes)
        return float(np.abs(require_finite(kernel.name, ends)).max())


def _suits_float32_products(points: Points, short_distance: float) -> bool:
    if not (isinstance(points, FeaturePoints) and isinstance(points.vectors, np.ndarray)):
        return False
    if points.measure is not Measure.SQUARED_DISTANCE or points.vectors.shape[1] < _WIDE:
        return False
    longest = points.squared_norms.max()
    return fits_float32(longest) and longest < _MOST_SPREAD * short_distance
