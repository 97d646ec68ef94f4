"""Solves one fit on the processor, to optimality conditions that hold in float64."""

import numpy as np

from svmtune.kernels.catalogue import Source, open_source
from svmtune.kernels.gram import entry_error
from svmtune.kernels.points import FeaturePoints, points_bytes
from svmtune.kernels.storage import ROW_TILE_WIDTH, TILE, runs
from svmtune.model.duels import DuelSolver, Start
from svmtune.model.fitting import Fit, Solved
from svmtune.model.layout import RegressionLayout, opponents, pair_number
from svmtune.model.machine import duel_sums
from svmtune.model.memory_plan import Needs, plan_memory
from svmtune.model.working_sets import solve_on
from svmtune.runtime.threads import Threads

# The share of `tol` that is set aside for the stored matrix's rounding errors.
_ROUNDING_SHARE = 0.1
# How far the true error can exceed its estimate: it is a maximum over rows, at both ends of a gap.
_NOISE_SAFETY = 8
_MAX_REFINEMENTS = 4


def solve_on_processor(fit: Fit, threads: Threads, budget: int) -> Solved:
    points, n_rows = fit.points, len(fit.points)
    point_bytes = (
        points_bytes(points.measure, points.vectors) if isinstance(points, FeaturePoints) else 0
    )
    plan = plan_memory(
        Needs(fit.layout, threads.count, point_bytes), budget, f"Fitting {n_rows:,} rows"
    )
    run = _Run(fit, open_source(points, plan.room, threads), threads)
    converged = run.finish()
    return Solved(run.solution.b[0, 0], run.solution.intercept[0, 0], run.steps, converged)


class _Run:
    def __init__(self, fit: Fit, source: Source, threads: Threads) -> None:
        self._fit, self._source, self._threads = fit, source, threads
        tol = (1 - _ROUNDING_SHARE) * fit.tol
        self._solver = DuelSolver(fit.layout, tol, threads, fit.max_steps)
        self._gram = source.gram(fit.kernel, last=True)
        self.solution = self._solver.blank(1, 1)
        self.steps = np.zeros(self.solution.steps.shape[-1], int)

    def finish(self) -> bool:
        """Solve in float32, correct that in float64 if need be, and say whether it converged."""
        cold, warm, solution = Start(), Start(0, self._fit.setting.penalty), self.solution
        allowed_noise = _ROUNDING_SHARE * self._fit.tol / _NOISE_SAFETY
        converged = self._solve(cold)
        if self._solver.needs_float64(self._gram, solution):
            self.steps[:] = 0
            converged = self._solve_in_float64(cold)
        elif converged and not self._gram.is_float64 and solution.noise.max() > allowed_noise:
            for _ in range(_MAX_REFINEMENTS):
                self._recompute_residual()
                exact, converged = solution.b.copy(), self._solve(warm)
                # Only what has moved since the residual was exact can add to its error.
                moved = np.linalg.norm(solution.b - exact) if solution.steps.any() else 0
                if converged and entry_error(self._gram) * moved <= allowed_noise:
                    return True
            self._recompute_residual()
            converged = self._solve_in_float64(warm)
        return converged and bool(solution.noise.max() <= self._fit.tol)

    def _solve_in_float64(self, start: Start) -> bool:
        del self._gram  # Its successor needs the memory.
        self._gram = self._source.float64_gram(self._fit.kernel)
        return self._solve(start)

    def _solve(self, start: Start) -> bool:
        weights, settings = self._fit.weights[None], [self._fit.setting]
        solve_on(self._solver, self._gram, weights, settings, [start], self.solution)
        self.steps += self.solution.steps.ravel().astype(int)
        return bool((self.solution.gap < self._solver.tol).all())

    def _recompute_residual(self) -> None:
        """From the float64 kernel, a tile at a time."""
        layout, solution = self._solver.layout, self.solution
        b, residual = solution.b[0, 0], solution.residual[0, 0]
        support = np.flatnonzero(b.any(axis=0))
        parts = [support[some] for some in runs(0, len(support), ROW_TILE_WIDTH)]

        def sum_over(rows: slice) -> np.ndarray:
            sums = np.zeros((rows.stop - rows.start, len(self.steps)))
            for part in parts:
                values = self._fit.kernel.block(self._fit.points, rows, part)
                sums += duel_sums(values, np.searchsorted(part, layout.starts), b[:, part])
            return sums.T

        def recompute(rows: slice) -> None:
            sums = sum_over(rows)
            if isinstance(layout, RegressionLayout):
                residual[:, rows] = layout.targets[rows] - sums
                return
            own = layout.row_classes[rows]
            others = opponents(own, layout.n_classes)
            own_sums = np.take_along_axis(sums, pair_number(own, others, layout.n_classes), axis=0)
            residual[:, rows] = np.sign(others - own) - own_sums

        self._threads.map(recompute, runs(0, residual.shape[1], TILE))
