"""The source of formulas and functions, whose matrices come straight from the rows."""

import threading
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from svmtune.kernels.builtin import Kernel
from svmtune.kernels.catalogue import CallableKernel, measure_of
from svmtune.kernels.formula.blocks import Block, Strip, rowwise
from svmtune.kernels.formula.kernel import FormulaKernel
from svmtune.kernels.formula.sums import levels_of
from svmtune.kernels.formula.tree import Node
from svmtune.kernels.learned import LearnedKernel
from svmtune.kernels.operators import (
    KernelOperator,
    MatrixOperator,
    RowOperator,
    UnusableKernelError,
    fits_float32,
    require_finite,
)
from svmtune.kernels.points import FeaturePoints, Measure, Points, Rows, dense, prepare_points
from svmtune.kernels.sources import Source, open_measured_source
from svmtune.kernels.storage import (
    TILE,
    MemoryBudget,
    open_store,
    tiled,
)
from svmtune.runtime.threads import Threads

_PROBE_ROWS = 48
# The sums kept for other formulas: as many as make this many matrices, within this many bytes.
_KEPT_MATRICES, _KEPT_BYTES = 8, 256 << 20


class DirectSource(Source):
    """Formulas share their sums over features. One that is a built-in kernel gets its source."""

    points: FeaturePoints

    def __init__(
        self, points: FeaturePoints, budget: MemoryBudget, threads: Threads, allows_float32: bool
    ) -> None:
        self.points, self._budget, self._threads = points, budget, threads
        self._allows_float32, self._lock = allows_float32, threading.Lock()
        self._measured: tuple[Measure | None, Source] | None = None
        self._kept_bytes = min(_KEPT_BYTES, max(budget.cache_bytes, 0) // 4)
        side = -(-len(points) // TILE)
        kept = min(_KEPT_MATRICES * side * (side + 1) // 2, self._kept_bytes // (8 * TILE**2))
        # Each is a place for the sum of one vector on one tile, empty until it is worked out.
        self._places: Callable[..., list[np.ndarray]] = lru_cache(kept)(lambda *key: [])
        self._levels = lru_cache(side)(
            lambda start: levels_of(dense(points.vectors[start : start + TILE]))
        )

    def gram(self, kernel: FormulaKernel | CallableKernel, *, last: bool = False) -> KernelOperator:
        if isinstance(kernel, FormulaKernel) and (same := kernel.built_in):
            return self._measured_for(same).gram(same, last=last)
        # Only the whole matrix can show whether float32 holds it.
        if self._budget.holds_whole(np.float32):
            if fits_float32((gram := self._gram(kernel, np.dtype(np.float32))).peak):
                return gram
            del gram
        return self.float64_gram(kernel)

    def float64_gram(self, kernel: FormulaKernel | CallableKernel) -> KernelOperator:
        if isinstance(kernel, FormulaKernel) and (same := kernel.built_in):
            return self._measured_for(same).float64_gram(same)
        return self._gram(kernel, np.dtype(np.float64))

    def _measured_for(self, kernel: Kernel) -> Source:
        """The source of the built-in kernel that a formula has turned out to be."""
        measure, points = measure_of(kernel), self.points
        with self._lock:
            if not (self._measured and self._measured[0] is measure):
                self._measured = None  # The next needs its memory.
                own = prepare_points(measure, points.vectors, np.arange(len(points)))
                source = open_measured_source(
                    own, self._budget, self._threads, allows_float32=self._allows_float32
                )
                self._measured = measure, source
            return self._measured[1]

    def _gram(self, kernel: FormulaKernel | CallableKernel, dtype: np.dtype) -> KernelOperator:
        probe, is_whole = Probe(kernel, self.points), self._budget.holds_whole(dtype)
        if is_whole and dtype == np.float32 and isinstance(kernel, LearnedKernel):
            matrix, extremes = kernel.whole_matrix(self.points.vectors, probe.offset, self._threads)
            return MatrixOperator(matrix, probe.peak(extremes), probe.is_convex)
        tile = self._tile_function(kernel) if is_whole else partial(kernel.block, self.points)

        def block(rows: Rows, columns: Rows) -> np.ndarray:
            return require_finite(kernel.name, tile(rows, columns)) - probe.offset

        if not is_whole:
            store = open_store(len(self.points), dtype, block, self._budget, self._threads)
            peak = float(np.abs(probe.values - probe.offset).max())
            return RowOperator(store, np.asarray, peak, probe.is_convex, self._threads)
        matrix, extremes = tiled(len(self.points), dtype, block, self._threads)
        return MatrixOperator(matrix, probe.peak(extremes), probe.is_convex)

    def _tile_function(self, kernel: FormulaKernel | CallableKernel) -> Callable[..., np.ndarray]:
        if isinstance(kernel, CallableKernel | LearnedKernel):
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


class Probe:
    """A formula or a function among a few rows, which show most faults before any real work."""

    def __init__(self, kernel: FormulaKernel | CallableKernel, points: FeaturePoints) -> None:
        self._kernel, self._points = kernel, points
        self._some = some = slice(None, None, len(points) // _PROBE_ROWS + 1)
        self.values = values = require_finite(kernel.name, kernel.block(points, some, some))
        self.offset = max(float(values.min()), 0.0)  # Taking it off every entry saves digits.
        # A learned kernel is constant only if the columns are, which is no fault of its own.
        self._must_vary = not isinstance(kernel, LearnedKernel)
        if isinstance(kernel, CallableKernel):
            if np.ptp(values - values.T) > 1e-5 * abs(values).max():
                raise ValueError(f"The kernel {kernel.name} is not symmetric.")
        elif self._must_vary and self._is_plainly_constant(kernel):
            raise self._constant()

    @property
    def is_convex(self) -> bool:
        return self._kernel.is_convex or looks_convex(self.values)

    def peak(self, extremes: np.ndarray) -> float:
        """The largest magnitude, given the extremes of the whole matrix less the offset."""
        if self._must_vary and np.ptp(extremes) <= 1e-14 * np.abs(extremes + self.offset).max():
            raise self._constant()
        return float(np.abs(extremes).max())

    def _is_plainly_constant(self, kernel: FormulaKernel) -> bool:
        """Whether it is constant among its rows, from them to the rest, and on the diagonal."""
        if np.ptp(self.values):
            return False
        vectors, value = self._points.vectors, self.values[0, 0]
        for start in range(0, len(self._points), TILE):
            rows = dense(vectors[start : start + TILE])
            with np.errstate(all="ignore"):
                own = rowwise(kernel.form(rows.shape[1]), rows, rows)
            across = kernel.between(vectors[self._some], rows)
            if not (np.allclose(own, value, 1e-12, 0) and (across == value).all()):
                return False
        return True

    def _constant(self) -> UnusableKernelError:
        return UnusableKernelError(f"The kernel {self._kernel.name} is constant on this data.")


def looks_convex(sample: np.ndarray) -> bool:
    """Whether a matrix is positive semidefinite for coefficients that sum to zero."""
    centred = sample - sample.mean(axis=0)
    centred -= centred.mean(axis=1, keepdims=True)
    return bool(np.linalg.eigvalsh(centred)[0] >= -1e-10 * np.abs(sample).max())


def open_source(
    points: Points, budget: MemoryBudget, threads: Threads, *, allows_float32: bool
) -> Source:
    """The source that suits the points, in this machine's memory."""
    if isinstance(points, FeaturePoints) and points.measure is None:
        return DirectSource(points, budget, threads, allows_float32)
    return open_measured_source(points, budget, threads, allows_float32=allows_float32)
