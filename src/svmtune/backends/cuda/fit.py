"""Solves one fit on the GPU, to optimality conditions that hold in float64."""

import numpy as np
from numpy.typing import DTypeLike

from svmtune.backends.cuda import device
from svmtune.backends.cuda.matrices import DeviceSource
from svmtune.backends.cuda.program import SOLVER
from svmtune.backends.cuda.solver import DeviceSolver, Models
from svmtune.runtime.threads import Threads
from svmtune.svm.fitting import Fit, Solved

# The share of `tol` that is set aside for the stored matrix's rounding errors.
_ROUNDING_SHARE = 0.1
# How far the true error can exceed its estimate: it is a maximum over rows, at both ends of a gap.
_NOISE_SAFETY = 8
_MAX_REFINEMENTS = 4
_STRIP_VALUES = 1 << 24


def solve_on_gpu(fit: Fit, threads: Threads, budget: int) -> Solved:
    """`budget` is for the host's memory, where no kernel matrix is held."""
    device.require_gpu()
    try:
        return _Fit(fit, threads).run()
    finally:
        device.release_memory()


class _Fit:
    def __init__(self, fit: Fit, threads: Threads) -> None:
        self._fit, self._source = fit, DeviceSource(fit.points, threads)
        tol = (1 - _ROUNDING_SHARE) * fit.tol
        self._solver = DeviceSolver(fit.formulation, tol, threads, fit.max_steps)
        self._weights = device.upload(fit.weights[None])

    def run(self) -> Solved:
        """In float32 if that will do, corrected in float64 if need be."""
        if not (solved := self._attempt(np.float32)):
            self._source.forget_measures()
            solved = self._attempt(np.float64)
        assert solved
        return solved

    def _attempt(self, dtype: DTypeLike) -> Solved | None:
        """None if the matrix is too coarse."""
        fit, solver = self._fit, self._solver
        models = solver.plan(self._source.gram(fit.kernel, dtype), self._weights, fit.setting)
        solver.solve([models])
        if solver.needs_float64(models):
            return None
        steps, noise = models.solves["steps"][0].copy(), models.solves["noise"].max()
        is_fine = models.gram.is_float64 or noise <= _ROUNDING_SHARE * fit.tol / _NOISE_SAFETY
        if is_fine or not self._has_converged(models):
            return self._solved(models, steps, self._has_converged(models) and noise <= fit.tol)
        for _ in range(_MAX_REFINEMENTS):
            self._recompute_residual(models)
            start, models = models, solver.plan(models.gram, self._weights, fit.setting, models)
            solver.solve([models])
            del start  # The solve has read it.
            steps += models.solves["steps"][0]
            if self._has_converged(models) and not models.solves["steps"].any():
                return self._solved(models, steps, True)
        return None

    def _has_converged(self, models: Models) -> bool:
        return bool((models.solves["gap"] < self._solver.tol).all())

    def _solved(self, models: Models, steps: np.ndarray, converged: bool) -> Solved:
        intercept = models.solves["intercept"][0].copy()
        return Solved(models.b.get()[0], intercept, steps, bool(converged))

    def _recompute_residual(self, models: Models) -> None:
        """From the float64 kernel, a strip of support vectors at a time."""
        support = np.flatnonzero(models.b.get()[0].any(axis=0))
        height, size = max(_STRIP_VALUES // len(self._fit.points), 1), self._solver.size
        duels, n_pairs = device.upload_records(models.solves), models.solves.size
        for top in range(0, len(support), height):
            rows = support[top : top + height]
            strip = self._source.exact_rows(self._fit.kernel, models.gram, rows)
            device.launch_each(
                *(SOLVER, "subtract_strip", n_pairs * size, duels, n_pairs, size),
                *(device.upload_records(strip.record), device.upload(rows, np.int64), len(rows)),
                top == 0,
            )
