"""Kernel matrices on the GPU. Built-in kernels share one of measures, transformed as it is read."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike

from svmtune.backends.cuda import device
from svmtune.backends.cuda.device import DeviceArray
from svmtune.backends.cuda.pairs import Pairs
from svmtune.backends.cuda.program import MATRIX, SOLVER, Transform
from svmtune.kernels.builtin import Kernel
from svmtune.kernels.catalogue import AnyKernel
from svmtune.kernels.formula.kernel import FormulaKernel
from svmtune.kernels.operators import UnusableKernelError, require_finite
from svmtune.kernels.points import Points
from svmtune.kernels.sources import looks_convex
from svmtune.runtime.threads import Threads

_PROBE_ROWS = 48
_TRANSFORMS = {"poly": Transform.POWER, "sigmoid": Transform.TANH}


@dataclass(frozen=True)
class DeviceGram:
    """A kernel's values, less a constant. That leaves the SVM as it is, and saves digits."""

    values: DeviceArray
    transform: tuple[int, int, float, float] = (Transform.AS_STORED, 0, 0.0, 0.0)
    offset: float = 0.0  # What was taken off before the values were stored.
    peak: float = 0.0  # The largest magnitude, once transformed.
    curvature: float = 0.0  # Of a typical pair of rows.
    is_convex: bool = False

    @property
    def is_float64(self) -> bool:
        return bool(self.values.dtype == np.float64)

    @property
    def record(self) -> np.ndarray:
        storage = device.address(self.values), self.values.shape[1], self.is_float64
        return np.array((*storage, *self.transform), MATRIX)


class DeviceSource:
    """Makes kernel matrices on some points. The host looks at a few of the rows first."""

    def __init__(self, points: Points, threads: Threads) -> None:
        self._points, self._pairs = points, Pairs(points, threads)
        self._some = slice(None, None, len(points) // _PROBE_ROWS + 1)
        self._measures: dict[DTypeLike, tuple[DeviceArray, np.ndarray, np.ndarray]] = {}

    def gram(self, kernel: AnyKernel, dtype: DTypeLike = np.float32) -> DeviceGram:
        """In float64 all the same, if float32 cannot hold it."""
        make = self._built_in if isinstance(kernel, Kernel) else self._direct
        return make(kernel, dtype) or self.gram(kernel, np.float64)

    def exact_rows(self, kernel: AnyKernel, gram: DeviceGram, rows: np.ndarray) -> DeviceGram:
        """Some ascending rows of the same matrix, computed afresh in float64."""
        values = device.empty((len(rows), len(self._points)))
        self._pairs.fill(values, kernel, gram.offset, rows)
        return replace(gram, values=values)

    def forget_measures(self) -> None:
        self._measures.clear()

    def _built_in(self, kernel: Kernel, dtype: DTypeLike) -> DeviceGram | None:
        if dtype not in self._measures:
            probe = self._points.block(self._some, self._some)
            self._measures[dtype] = *self._filled(kernel, 0.0, dtype), probe
        values, extremes, probe = self._measures[dtype]
        # exp(x) - 1 keeps the digits that exp(x) loses at a small gamma.
        less_one = kernel.is_exponential and kernel.gamma * float(np.median(probe)) < 1
        ends = kernel.apply(extremes, np.empty(2), less_one=less_one)
        if not _can_hold(dtype, extremes, ends, np.array(kernel.gamma)):
            return None
        require_finite(kernel.name, np.concatenate([extremes, ends]))
        if kernel.is_exponential:
            transform = Transform.EXP_LESS_ONE if less_one else Transform.EXP
        else:
            transform = _TRANSFORMS.get(kernel.name, Transform.AS_STORED)
        return DeviceGram(
            values,
            (transform, min(int(kernel.degree), 1 << 62), kernel.gamma, kernel.coef0),
            peak=float(np.abs(ends).max()),
            curvature=_curvature(kernel.apply(probe, np.empty(probe.shape), less_one=less_one)),
            is_convex=kernel.is_convex,
        )

    def _direct(self, kernel: AnyKernel, dtype: DTypeLike) -> DeviceGram | None:
        probe = require_finite(kernel.name, kernel.block(self._points, self._some, self._some))
        is_lopsided = np.ptp(probe - probe.T) > 1e-5 * np.abs(probe).max()
        if is_lopsided and not isinstance(kernel, FormulaKernel):
            raise ValueError(f"The kernel {kernel.name} is not symmetric.")
        offset = float(np.clip(0, probe.min(), probe.max()))
        values, extremes = self._filled(kernel, offset, dtype)
        if not _can_hold(dtype, extremes):
            return None
        require_finite(kernel.name, extremes)
        if np.ptp(extremes) <= 1e-14 * np.abs(extremes + offset).max():
            raise UnusableKernelError(f"The kernel {kernel.name} is constant on this data.")
        return DeviceGram(
            values,
            offset=offset,
            peak=float(np.abs(extremes).max()),
            curvature=_curvature(probe),
            is_convex=looks_convex(probe),
        )

    def _filled(
        self, kernel: AnyKernel, offset: float, dtype: DTypeLike
    ) -> tuple[DeviceArray, np.ndarray]:
        """A whole matrix, and its least and greatest values."""
        n, kind = len(self._points), np.dtype(dtype)
        device.require_room(n * n * kind.itemsize, f"The {kind} kernel matrix of {n:,} rows")
        values, ends = device.empty((n, n), dtype), device.empty((2, n))
        self._pairs.fill(values, kernel, offset)
        record = device.upload_records(DeviceGram(values).record)
        device.launch_each(SOLVER, "column_extremes", n, record, ends[0], ends[1])
        lows, highs = ends.get()
        return values, np.array([lows.min(), highs.max()])


def _can_hold(dtype: DTypeLike, *values: np.ndarray) -> bool:
    """Beyond these magnitudes, float32 steps would overflow or vanish."""
    return dtype == np.float64 or all(1e-15 < np.abs(each).max() < 1e15 for each in values)


def _curvature(sample: np.ndarray) -> float:
    return float(2 * abs(np.diagonal(sample).mean() - sample.mean()))
