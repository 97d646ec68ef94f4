"""Solves one fit on the processor, to optimality conditions that hold in float64."""

import numpy as np

from svmtune.kernels.catalogue import Source, open_source
from svmtune.kernels.gram import entry_error
from svmtune.kernels.points import FeaturePoints, points_bytes
from svmtune.kernels.storage import ROW_TILE_WIDTH, TILE, runs
from svmtune.model.duels import DuelSolver, Start
from svmtune.model.fitting import Fit, Solved
from svmtune.model.layout import row_duels, row_targets
from svmtune.model.machine import duel_sums
from svmtune.model.memory_plan import Needs, plan_memory
from svmtune.model.working_sets import solve_on
from svmtune.runtime.threads import Threads

# The share of `tol` set aside for the stored matrix's rounding errors: at first, and at most.
_ROUNDING_SHARE, _MOST_ROUNDING_SHARE = 0.1, 0.7
_COARSE_TOL = 1e-3
# How far the true error can exceed its estimate: it is a maximum over rows, at both ends of a gap.
_NOISE_SAFETY = 8
_SLACK_SAFETY = 10  # Rows a little further from a margin may come near it during a refinement.
_MAX_REFINEMENTS = 4


def solve_on_processor(fit: Fit, threads: Threads, budget: int) -> Solved:
    points, n_rows = fit.points, len(fit.points)
    point_bytes = (
        points_bytes(points.measure, points.vectors) if isinstance(points, FeaturePoints) else 0
    )
    plan = plan_memory(
        Needs(fit.layout, threads.count, point_bytes), budget, f"Fitting {n_rows:,} rows"
    )
    # At a fine `tol`, rough measures must be corrected afterwards. That pays only on large data.
    is_rough = fit.tol >= _COARSE_TOL or not plan.room.holds_whole(np.float32)
    run = _Run(fit, open_source(points, plan.room, threads, is_rough=is_rough), threads)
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
            if self._leave_room_for_noise(warm):
                return True
            doubt = self._fit.tol + _NOISE_SAFETY * solution.noise.max()
            for _ in range(_MAX_REFINEMENTS):
                is_exact = self._slack() <= _SLACK_SAFETY * doubt
                self._recompute_residual(np.flatnonzero(is_exact))
                exact_b, converged = solution.b.copy(), self._solve(warm)
                # Only what has moved since a residual was exact can add to its error.
                error = entry_error(self._gram) * np.linalg.norm(solution.b - exact_b)
                if converged and error <= allowed_noise and is_exact[self._slack() <= doubt].all():
                    return True
            self._recompute_residual(np.arange(len(self._fit.points)))
            converged = self._solve_in_float64(warm)
        return converged and bool(solution.noise.max() <= self._fit.tol)

    def _leave_room_for_noise(self, start: Start) -> bool:
        """A few more steps cost far less than an exact residual. Says whether they were enough."""
        tol, usual = self._fit.tol, self._solver.tol
        if (error := _NOISE_SAFETY * self.solution.noise.max()) > _MOST_ROUNDING_SHARE * tol:
            return False
        self._solver.tol = (1 - _ROUNDING_SHARE) * (tol - error)
        self._solve(start)
        self._solver.tol = usual
        return bool((self.solution.gap + _NOISE_SAFETY * self.solution.noise < tol).all())

    def _solve_in_float64(self, start: Start) -> bool:
        del self._gram  # Its successor needs the memory.
        self._gram = self._source.float64_gram(self._fit.kernel)
        return self._solve(start)

    def _solve(self, start: Start) -> bool:
        weights, settings = self._fit.weights[None], [self._fit.setting]
        solve_on(self._solver, self._gram, weights, settings, [start], self.solution)
        self.steps += self.solution.steps.ravel().astype(int)
        return bool((self.solution.gap < self._solver.tol).all())

    def _slack(self) -> np.ndarray:
        """How far each row is from its nearest margin. A small error matters only close to one."""
        layout, solution = self._fit.layout, self.solution
        offsets = solution.residual[0, 0] - solution.intercept[0, 0][row_duels(layout)]
        return np.abs(np.abs(offsets) - self._fit.setting.epsilon / layout.unit).min(axis=0)

    def _recompute_residual(self, rows: np.ndarray) -> None:
        """From the float64 kernel, a tile at a time."""
        fit, b, residual = self._fit, self.solution.b[0, 0], self.solution.residual[0, 0]
        support, duels, targets = (
            np.flatnonzero(b.any(axis=0)),
            row_duels(fit.layout),
            row_targets(fit.layout),
        )
        parts = [support[some] for some in runs(0, len(support), ROW_TILE_WIDTH)]

        def recompute(some: np.ndarray) -> None:
            sums = np.zeros((len(some), len(self.steps)))
            for part in parts:
                values = fit.kernel.block(fit.points, some, part)
                sums += duel_sums(values, np.searchsorted(part, fit.layout.starts), b[:, part])
            residual[:, some] = targets[:, some] - np.take_along_axis(
                sums.T, duels[:, some], axis=0
            )

        self._threads.map(recompute, (rows[some] for some in runs(0, len(rows), TILE)))
