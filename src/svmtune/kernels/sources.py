"""Sources of kernel operators: from shared distances, or straight from the rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from svmtune.kernels.builtin import Kernel, Measure
from svmtune.kernels.formula.blocks import Block, Strip, rowwise
from svmtune.kernels.formula.kernel import FormulaKernel
from svmtune.kernels.formula.sums import levels_of
from svmtune.kernels.formula.tree import Node
from svmtune.kernels.operators import (
    KernelOperator,
    MatrixOperator,
    RowOperator,
    UnusableKernelError,
    fits_float32,
    require_finite,
)
from svmtune.kernels.points import FeaturePoints, Matrix, Points, Rows, dense
from svmtune.kernels.storage import TILE, BlockFunction, Room, Store, open_store, runs, tiled
from svmtune.runtime.simd import aligned_empty
from svmtune.runtime.threads import Threads

_VALUES_PER_TASK = 1 << 20
_WIDE = 256
# No row may be further from the centre than this many times a short distance between rows.
_MOST_SPREAD = 8
# The error of a distance from a float32 product, in roundings of a row's squared length.
_PRODUCT_ROUNDINGS = 4

_PROBE_ROWS = 48
# The sums kept for other formulas: as many as make this many matrices, within this many bytes.
_KEPT_MATRICES, _KEPT_BYTES = 8, 256 << 20


class MeasuredSource:
    """Measures the points once, and keeps the result in float32 for every kernel.

    If it `is_rough`, wide rows are multiplied in float32 where that loses little.
    """

    def __init__(self, points: Points, room: Room, threads: Threads, is_rough: bool) -> None:
        self.points, self._room, self._threads = points, room, threads
        some = slice(None, None, max(len(points) // 32, 1))
        sample = np.sort(points.block(some, some), axis=None)
        self._typical = float(sample[sample.size // 2])
        self._block: BlockFunction = points.block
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

    def gram(self, kernel: Kernel, *, last: bool = False) -> KernelOperator:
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
            return RowOperator(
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
        return MatrixOperator(values, peak, kernel.is_convex)

    def float64_gram(self, kernel: Kernel) -> KernelOperator:
        """Computed afresh from the points, for the problems that float32 cannot resolve."""
        points, room, threads = self.points, self._room, self._threads
        peak, less_one = self._peak(kernel), self._is_near_one(kernel)

        def block(rows: Rows, columns: Rows) -> np.ndarray:
            measures = points.block(rows, columns)
            return kernel.apply(measures, measures, less_one=less_one)

        if room.holds_whole(np.float64):
            return MatrixOperator(
                tiled(len(points), np.float64, block, threads)[0], peak, kernel.is_convex
            )
        self._store = None  # There is room for one only.
        store = open_store(len(points), np.float64, block, room, threads)
        return RowOperator(store, np.asarray, peak, kernel.is_convex, threads)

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


@dataclass(frozen=True)
class CallableKernel:
    function: Callable[[Any, Any], Any]

    is_convex = False  # As far as anyone knows.

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    def block(self, points: FeaturePoints, rows: Rows, columns: Rows) -> np.ndarray:
        return self._between(points.vectors[rows], points.vectors[columns])

    def against(self, points: FeaturePoints, X: Matrix) -> np.ndarray:
        return self._between(X, points.vectors)

    def _between(self, left: Matrix, right: Matrix) -> np.ndarray:
        shape = left.shape[0], right.shape[0]
        if 0 in shape:
            return np.empty(shape)
        values = np.asarray(dense(self.function(left, right)), float)
        if values.shape != shape:
            raise ValueError(
                f"The kernel {self.name} must return a matrix of shape {shape} for {shape[0]} and "
                f"{shape[1]} rows; it returned shape {values.shape}."
            )
        return values


class DirectSource:
    """Makes matrices on some points. Formulas share their sums over features."""

    def __init__(self, points: FeaturePoints, room: Room, threads: Threads) -> None:
        self.points, self._room, self._threads = points, room, threads
        self._kept_bytes = min(_KEPT_BYTES, max(room.cache_bytes, 0) // 4)
        side = -(-len(points) // TILE)
        kept = min(_KEPT_MATRICES * side * (side + 1) // 2, self._kept_bytes // (8 * TILE**2))
        # Each is a place for the sum of one vector on one tile, empty until it is worked out.
        self._places: Callable[..., list[np.ndarray]] = lru_cache(kept)(lambda *key: [])
        self._levels = lru_cache(side)(
            lambda start: levels_of(dense(points.vectors[start : start + TILE]))
        )

    def gram(self, kernel: FormulaKernel | CallableKernel, *, last: bool = False) -> KernelOperator:
        """In float32 if that can hold it, which only the whole matrix can show."""
        if self._room.holds_whole(np.float32):
            if fits_float32((gram := self._gram(kernel, np.dtype(np.float32))).peak):
                return gram
            del gram
        return self.float64_gram(kernel)

    def float64_gram(self, kernel: FormulaKernel | CallableKernel) -> KernelOperator:
        return self._gram(kernel, np.dtype(np.float64))

    def _gram(self, kernel: FormulaKernel | CallableKernel, dtype: np.dtype) -> KernelOperator:
        # A few rows show most faults at once, and a constant to take off, which saves digits.
        some = slice(None, None, len(self.points) // _PROBE_ROWS + 1)
        probe = require_finite(kernel.name, kernel.block(self.points, some, some))
        if isinstance(kernel, CallableKernel) and np.ptp(probe - probe.T) > 1e-5 * abs(probe).max():
            raise ValueError(f"The kernel {kernel.name} is not symmetric.")
        if isinstance(kernel, FormulaKernel) and self._is_plainly_constant(kernel, probe, some):
            raise _constant(kernel)
        offset, room, is_whole = max(probe.min(), 0), self._room, self._room.holds_whole(dtype)
        tile = self._tile_function(kernel) if is_whole else partial(kernel.block, self.points)

        def block(rows: Rows, columns: Rows) -> np.ndarray:
            return require_finite(kernel.name, tile(rows, columns)) - offset

        if not is_whole:
            store = open_store(len(self.points), dtype, block, room, self._threads)
            peak, is_convex = float(np.abs(probe - offset).max()), looks_convex(probe)
            return RowOperator(store, np.asarray, peak, is_convex, self._threads)
        matrix, extremes = tiled(len(self.points), dtype, block, self._threads)
        if np.ptp(extremes) <= 1e-14 * np.abs(extremes + offset).max():
            raise _constant(kernel)
        return MatrixOperator(matrix, float(np.abs(extremes).max()), looks_convex(probe))

    def _is_plainly_constant(self, kernel: FormulaKernel, probe: np.ndarray, some: slice) -> bool:
        """Among the probe's rows, between them and all others, and from each row to itself."""
        if np.ptp(probe):
            return False
        for start in range(0, len(self.points), TILE):
            rows = dense(self.points.vectors[start : start + TILE])
            with np.errstate(all="ignore"):
                own = rowwise(kernel.form(rows.shape[1]), rows, rows)
            across = kernel.between(self.points.vectors[some], rows)
            if not (np.allclose(own, probe[0, 0], 1e-12, 0) and (across == probe[0, 0]).all()):
                return False
        return True

    def _tile_function(self, kernel: FormulaKernel | CallableKernel) -> Callable[..., np.ndarray]:
        if isinstance(kernel, CallableKernel):
            return partial(kernel.block, self.points)
        vectors = self.points.vectors
        form, n_kept = (
            kernel.form(vectors.shape[1]),
            self._kept_bytes // (32 * TILE * vectors.shape[1]),
        )
        strip = lru_cache(n_kept)(
            lambda start: Strip(dense(vectors[start : start + TILE]), partial(self._levels, start))
        )

        def tile(rows: slice, columns: slice) -> np.ndarray:
            def remembered(vector: Node) -> np.ndarray:
                if not (place := self._places(vector, rows.start, columns.start)):
                    place.append(Block(*strips).summed(vector))
                return place[0]

            strips = strip(rows.start), strip(columns.start)
            return Block(*strips, remembered).evaluate(form)

        return tile


def _constant(kernel: FormulaKernel | CallableKernel) -> UnusableKernelError:
    return UnusableKernelError(f"The kernel {kernel.name} is constant on this data.")


def looks_convex(sample: np.ndarray) -> bool:
    """Whether it is positive semidefinite for coefficients that sum to zero."""
    centred = sample - sample.mean(axis=0)
    centred -= centred.mean(axis=1, keepdims=True)
    return bool(np.linalg.eigvalsh(centred)[0] >= -1e-10 * np.abs(sample).max())
