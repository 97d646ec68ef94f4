"""Points on the GPU, and the measures or formulas between them."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from svmtune.backends.cuda import device
from svmtune.backends.cuda.device import DeviceArray
from svmtune.backends.cuda.formula_source import COPY, Program, program_of
from svmtune.backends.cuda.program import LANES
from svmtune.kernels.builtin import Kernel, Measure
from svmtune.kernels.catalogue import AnyKernel
from svmtune.kernels.formula.canonical import canonical
from svmtune.kernels.formula.kernel import FormulaKernel
from svmtune.kernels.formula.parser import parse
from svmtune.kernels.points import FeaturePoints, Points
from svmtune.runtime.threads import Threads

# Distances are summed from differences, so nothing cancels.
_MEASURES = {
    Measure.SQUARED_DISTANCE: "sum((x - y)**2)",
    Measure.MANHATTAN_DISTANCE: "norm1(x - y)",
    Measure.DOT: "dot(x, y)",
    Measure.CENTRED_DOT: "dot(x, y)",
}
_MEASURE_REACH = 4  # Cheap terms are bound by loads, which a square of pairs shares.
_LAUNCH_OPERATIONS = 500_000_000_000
_STRIP_VALUES = 1 << 24
_TRANSPOSED_ROWS = 256


def point_bytes(X: Any) -> int:
    return int(16 * X.nnz if sparse.issparse(X) else 8 * X.size)


class Pairs:
    """For a built-in kernel it gives the measure, and for any other the kernel's own values."""

    def __init__(self, points: Points, threads: Threads) -> None:
        self.points, self._threads = points, threads

    def fill(
        self, out: DeviceArray, kernel: AnyKernel, offset: float, rows: np.ndarray | None = None
    ) -> None:
        """The whole matrix or some ascending rows of it, less `offset`."""
        n, program = len(self.points), self._program(kernel)
        chosen = np.arange(n) if rows is None else rows
        *arrays, n_features = [0, 0, 0, 1] if program is COPY else self._resident
        work = _STRIP_VALUES if program is COPY else _LAUNCH_OPERATIONS // program.cost
        height = max(work // (n * self._terms if program is not COPY else n), 1)
        for top in range(0, len(chosen), height):
            self._threads.check()
            strip = chosen[top : top + height]
            numbers = self._on_host(kernel, strip) if program is COPY else program.numbers
            n_warps = -(-len(strip) // program.reach) * -(-n // (program.reach * LANES))
            device.launch_each(
                *(program.source, "fill", n_warps * LANES),
                *(*arrays, n, n_features, device.upload(numbers), float(offset)),
                *(device.upload(strip, np.int64), len(strip), rows is None),
                *(out.dtype == np.float64, out if rows is None else out[top:]),
            )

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
    def _vectors(self) -> Any:
        assert isinstance(self.points, FeaturePoints)
        return self.points.vectors

    @property
    def _terms(self) -> int:
        """About how many a sum has."""
        return point_bytes(self._vectors) // (8 * len(self.points)) + 1

    @cached_property
    def _resident(self) -> list[Any]:
        """As `Tile` holds them: values, features and starts, then the number of features."""
        X = self._vectors
        device.require_room(point_bytes(X), f"Holding {X.shape[0]:,} rows")
        if sparse.issparse(X):
            X = sparse.csr_matrix(X, copy=True)
            X.sum_duplicates()  # It sorts each row's features too.
            parts = (X.data, np.float64), (X.indices, np.int64), (X.indptr, np.int64)
            return [*(device.upload(*part) for part in parts), X.shape[1]]
        transposed = np.empty(X.shape[::-1])

        def transpose(top: int) -> None:
            rows = slice(top, top + _TRANSPOSED_ROWS)
            transposed[:, rows] = X[rows].T

        self._threads.map(transpose, range(0, len(X), _TRANSPOSED_ROWS))
        return [device.upload(transposed), 0, 0, X.shape[1]]
