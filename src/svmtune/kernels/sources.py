"""Sources of kernel operators: what any of them does, and those of the built-in kernels."""

import math
import threading
from abc import ABC, abstractmethod
from functools import partial

import numpy as np

from svmtune.kernels.builtin import Kernel
from svmtune.kernels.catalogue import AnyKernel
from svmtune.kernels.fused import Panels, Terms, fused_matrix, panels_of
from svmtune.kernels.operators import (
    KernelOperator,
    MatrixOperator,
    RowOperator,
    block_products,
    fits_float32,
    require_finite,
)
from svmtune.kernels.points import FeaturePoints, Measure, Points, Rows
from svmtune.kernels.storage import (
    ROW_TILE_WIDTH,
    BlockFunction,
    MemoryBudget,
    Store,
    Triangle,
    gram_bytes,
    open_store,
    runs,
    tiled,
)
from svmtune.runtime.simd import aligned_empty
from svmtune.runtime.threads import Threads

_VALUES_PER_TASK = 1 << 18
_WIDE, _VERY_NARROW = 256, 24
# No row may be further from the centre than this many times a short distance between rows.
_MOST_SPREAD = 8
_MOST_NARROW_SPREAD = 256  # The same for a typical row, where differences are taken in float32.
# The error of a distance from a float32 product, in roundings of a row's squared length.
_PRODUCT_ROUNDINGS = 4


class Source(ABC):
    """Makes kernel operators on some points, sharing among them what work it can."""

    points: Points

    @abstractmethod
    def gram(self, kernel: AnyKernel, *, last: bool = False) -> KernelOperator:
        """The kernel's operator, in float32 if that can hold it.

        The `last` one that is asked for may use up what the source keeps.
        """

    @abstractmethod
    def float64_gram(self, kernel: AnyKernel) -> KernelOperator:
        """The kernel's operator in float64, for the problems that float32 cannot resolve."""

    def exact_products(
        self, kernel: AnyKernel, rows: np.ndarray, starts: np.ndarray, coefs: np.ndarray
    ) -> np.ndarray:
        """The `block_products` of a few ascending rows, computed afresh in float64."""
        used, total = np.flatnonzero(coefs.any(axis=0)), np.zeros(1)
        for columns in (used[some] for some in runs(0, len(used), ROW_TILE_WIDTH)):
            values = kernel.block(self.points, rows, columns)
            total = total + block_products(
                values, np.searchsorted(columns, starts), coefs[:, columns]
            )
        return np.broadcast_to(total, (len(starts) - 1, len(coefs), len(rows)))


class MeasuredSource(Source):
    """The source of built-in kernels, which measures the points once and keeps that in float32.

    With `allows_float32`, wide rows are multiplied in float32 where that loses little.
    """

    def __init__(
        self, points: Points, budget: MemoryBudget, threads: Threads, allows_float32: bool
    ) -> None:
        self.points, self._budget, self._threads = points, budget, threads
        self._sample = sample = sample_measures(points)
        self._block: BlockFunction = points.block
        self._product_error = 0.0  # In roundings of a float32 of size 1.
        if allows_float32 and _suits_float32_products(points, _quantile(sample, 10)):
            assert isinstance(points, FeaturePoints)
            self._block = partial(points.block, dtype=np.float32)
            self._product_error = _PRODUCT_ROUNDINGS * float(points.squared_norms.mean())
        self._has_narrow_dots = allows_float32 and _has_narrow_rows(points, Measure.DOT)
        # A search leaves half a matrix for its refit, as it leaves a whole one.
        self._store: Store | None = points.measured.get((Triangle, self._product_error))
        self._is_whole = budget.holds_whole(np.float32) and not self._store
        if self._is_whole:
            self._measures, self._extremes = self._whole()
        else:
            points.measured.clear()
            self._extremes = points.bounds()

    def gram(self, kernel: Kernel, *, last: bool = False) -> KernelOperator:
        less_one = is_near_one(kernel, self._sample)
        peak = peak_of(kernel, self._extremes, less_one)
        if not fits_float32(peak, kernel.gamma, np.abs(self._extremes).max()):
            if last:
                self._let_go()
            return self.float64_gram(kernel)
        peak += kernel.gamma * self._product_error
        if not self._is_whole:
            self._store = self._store or open_store(
                len(self.points), np.float32, self._block, self._budget, self._threads
            )
            if isinstance(self._store, Triangle) and not last:
                self.points.measured[Triangle, self._product_error] = self._store
            return RowOperator(
                self._store,
                lambda values: kernel.apply(values, values, less_one=less_one),
                *(peak, kernel.is_convex, self._threads),
            )
        measures = values = self._measures
        if last:
            self._let_go()
        if not kernel.is_measure:
            values = self._applied(kernel, measures, less_one, last)
        return MatrixOperator(values, peak, kernel.is_convex)

    def _applied(
        self, kernel: Kernel, measures: np.ndarray, less_one: bool, in_place: bool
    ) -> np.ndarray:
        values = measures if in_place else aligned_empty(measures.shape, np.float32)
        strips = runs(0, len(measures), max(_VALUES_PER_TASK // measures.shape[1], 1))
        self._threads.map(lambda s: kernel.apply(measures[s], values[s], less_one=less_one), strips)
        return values

    def float64_gram(self, kernel: Kernel) -> KernelOperator:
        points, budget, threads = self.points, self._budget, self._threads
        less_one = is_near_one(kernel, self._sample)
        peak = peak_of(kernel, self._extremes, less_one)

        def block(rows: Rows, columns: Rows) -> np.ndarray:
            measures = points.block(rows, columns)
            return kernel.apply(measures, measures, less_one=less_one)

        if not self._is_whole:  # Only one fits.
            self._store = None
            points.measured.clear()
        if budget.holds_whole(np.float64):
            matrix, _ = tiled(len(points), np.float64, block, threads)
            return MatrixOperator(matrix, peak, kernel.is_convex)
        store = open_store(len(points), np.float64, block, budget, threads)
        return RowOperator(store, np.asarray, peak, kernel.is_convex, threads)

    def _whole(self) -> tuple[np.ndarray, np.ndarray]:
        """All the measures and their extremes, which the points keep for a later source."""
        points, block = self.points, self._block
        key = self._product_error, self._has_narrow_dots
        if not (found := points.measured.get(key)):
            points.measured.clear()
            spare = self._budget.cache_bytes - gram_bytes(len(points))
            if (
                isinstance(points, FeaturePoints)
                and self._product_error
                and points.vectors.nbytes // 2 < spare
            ):
                block = partial(points.in_float32().block, dtype=np.float32)
            if self._has_narrow_dots:
                assert isinstance(points, FeaturePoints)
                panels = panels_of(points.vectors[:, :0], points.vectors)
                found = fused_matrix(panels, Terms(is_dot=True), self._threads)
            else:
                found = tiled(len(points), np.float32, block, self._threads)
            points.measured[key] = found
        return found

    def _let_go(self) -> None:
        self._measures = np.empty((0, 0))
        self.points.measured.clear()


def _suits_float32_products(points: Points, short_distance: float) -> bool:
    if not (isinstance(points, FeaturePoints) and isinstance(points.vectors, np.ndarray)):
        return False
    if points.measure is not Measure.SQUARED_DISTANCE or points.vectors.shape[1] < _WIDE:
        return False
    longest = points.squared_norms.max()
    return fits_float32(longest) and longest < _MOST_SPREAD * short_distance


class NarrowSource(MeasuredSource):
    """The source of exponential kernels on narrow rows, which it measures in float32.

    Its first matrix comes straight from the rows. Only if there is a second are the distances kept,
    and the values are the same either way.
    """

    points: FeaturePoints

    def __init__(self, points: FeaturePoints, budget: MemoryBudget, threads: Threads) -> None:
        self.points, self._budget, self._threads = points, budget, threads
        self._sample, self._extremes, self._is_whole = (
            sample_measures(points),
            points.bounds(),
            True,
        )
        parts = points.vectors[:, :0], points.vectors
        self._is_squared = points.measure is Measure.SQUARED_DISTANCE
        self._panels = panels_of(*parts[:: 1 if self._is_squared else -1])
        self._lock, self._n_made = threading.Lock(), 0

    def gram(self, kernel: Kernel, *, last: bool = False) -> KernelOperator:
        less_one = is_near_one(kernel, self._sample)
        peak = peak_of(kernel, self._extremes, less_one)
        if not fits_float32(peak, kernel.gamma):
            return self.float64_gram(kernel)
        # To round a feature moves a kernel value by about this many roundings of 1.
        reach = math.sqrt(kernel.gamma) if self._is_squared else kernel.gamma
        reach *= math.sqrt(self.points.squared_norms.mean() / self.points.vectors.shape[1])
        peak += min(reach, reach**2) if self._is_squared else reach
        with self._lock:
            self._n_made += 1
            is_worth_keeping = self._n_made > 1 and self.points.vectors.shape[1] > _VERY_NARROW
            if (measures := self.points.measured.get(Panels)) is None and is_worth_keeping:
                self.points.measured.clear()
                measures = fused_matrix(self._panels, Terms(), self._threads)[0]
                self.points.measured[Panels] = measures
        if last:
            self._let_go()
        if measures is None:
            terms = Terms(gamma=kernel.gamma, less=float(less_one))
            values = fused_matrix(self._panels, terms, self._threads)[0]
        else:
            values = self._applied(kernel, measures, less_one, last)
        return MatrixOperator(values, peak, is_convex=True)


def _has_narrow_rows(points: Points, *measures: Measure) -> bool:
    """Whether the points have one of these measures, and a fused loop in float32 can take them."""
    if not (isinstance(points, FeaturePoints) and isinstance(points.vectors, np.ndarray)):
        return False
    is_narrow = points.measure in measures and points.vectors.shape[1] < _WIDE
    return is_narrow and fits_float32(points.bounds()[1])


def _keeps_short_distances(points: FeaturePoints) -> bool:
    """Whether differences of the rows in float32 keep the digits of short ones."""
    power = 1 if points.measure is Measure.SQUARED_DISTANCE else 2
    short = _quantile(sample_measures(points), 10) ** power
    return bool(points.squared_norms.mean() < _MOST_NARROW_SPREAD * short)


def open_measured_source(
    points: Points, budget: MemoryBudget, threads: Threads, *, allows_float32: bool
) -> Source:
    """The source that suits the points of a built-in kernel."""
    if allows_float32 and _has_narrow_rows(
        points, Measure.SQUARED_DISTANCE, Measure.MANHATTAN_DISTANCE
    ):
        assert isinstance(points, FeaturePoints)
        if budget.holds_whole(np.float32) and _keeps_short_distances(points):
            return NarrowSource(points, budget, threads)
    return MeasuredSource(points, budget, threads, allows_float32)


def sample_measures(points: Points) -> np.ndarray:
    """The measures among a few evenly spaced points."""
    some = slice(None, None, max(len(points) // 32, 1))
    return points.block(some, some)


def _quantile(sample: np.ndarray, one_in: int) -> float:
    return float(np.sort(sample, axis=None)[sample.size // one_in])


def is_near_one(kernel: Kernel, sample: np.ndarray) -> bool:
    """Whether to store exp(x) - 1, which keeps the digits that exp(x) loses at a small gamma.

    The SVM is the same, because its signed coefficients sum to zero.
    """
    return kernel.is_exponential and kernel.gamma * _quantile(sample, 2) < 1


def peak_of(kernel: Kernel, extremes: np.ndarray, less_one: bool) -> float:
    """The kernel's largest magnitude, given the least and the greatest measure."""
    ends = kernel.apply(extremes, np.empty(2), less_one=less_one)
    require_finite(kernel.name, extremes)
    return float(np.abs(require_finite(kernel.name, ends)).max())
