"""Solves one fit on the processor, to optimality conditions that hold in float64."""

import numpy as np

from svmtune.kernels.catalogue import AnyKernel, Source, open_source
from svmtune.kernels.gram import Gram
from svmtune.model.duels import DuelSolver, Setting, Start
from svmtune.model.fitting import Fit, Solved
from svmtune.model.layout import RegressionLayout, opponents, pair_number
from svmtune.model.machine import duel_sums, strips
from svmtune.runtime.threads import Threads

# The share of `tol` that is set aside for the stored matrix's rounding errors.
_ROUNDING_SHARE = 0.1
# How far the true error can exceed its estimate: it is a maximum over rows, at both ends of a gap.
_NOISE_SAFETY = 8
_MAX_REFINEMENTS = 4


def solve_on_processor(fit: Fit, threads: Threads, budget: int) -> Solved:
    solver = DuelSolver(fit.layout, (1 - _ROUNDING_SHARE) * fit.tol, threads, fit.max_steps)
    run = _Fit(
        open_source(fit.points, threads), fit.kernel, fit.setting, fit.weights, solver, threads
    )
    converged = run.run(allowed_noise=_ROUNDING_SHARE * fit.tol / _NOISE_SAFETY, tol=fit.tol)
    return Solved(run.solution.b[0, 0], run.solution.intercept[0, 0], run.steps, converged)


class _Fit:
    def __init__(
        self,
        source: Source,
        kernel: AnyKernel,
        setting: Setting,
        weights: np.ndarray,
        solver: DuelSolver,
        threads: Threads,
    ) -> None:
        self._source, self._kernel, self._setting = source, kernel, setting
        self._weights, self._solver, self._threads = weights[None], solver, threads
        self.solution = solver.blank(1, 1)
        self.steps = np.zeros(self.solution.steps.shape[-1], int)

    def run(self, allowed_noise: float, tol: float) -> bool:
        """Solve in float32, correct that in float64 if need be, and say whether it converged."""
        cold, warm = Start(), Start(0, self._setting.penalty)
        gram = self._source.gram(self._kernel, last=True)
        converged = self._solve(gram, cold)
        if self._solver.needs_float64(gram, self.solution):
            gram, self.steps[:] = self._source.float64_gram(self._kernel), 0
            converged = self._solve(gram, cold)
        elif converged and not gram.is_float64 and self.solution.noise.max() > allowed_noise:
            for _ in range(_MAX_REFINEMENTS):
                self._recompute_residual()
                if self._solve(gram, warm) and not self.solution.steps.any():
                    return True
            self._recompute_residual()
            gram = self._source.float64_gram(self._kernel)
            converged = self._solve(gram, warm)
        return converged and bool(self.solution.noise.max() <= tol)

    def _solve(self, gram: Gram, start: Start) -> bool:
        self._solver.solve(gram, self._weights, [self._setting], [start], self.solution)
        self.steps += self.solution.steps.ravel().astype(int)
        return bool((self.solution.gap < self._solver.tol).all())

    def _recompute_residual(self) -> None:
        """From the float64 kernel, a strip at a time."""
        layout, solution = self._solver.layout, self.solution
        b, residual = solution.b[0, 0], solution.residual[0, 0]
        support = np.flatnonzero(b.any(axis=0))
        starts, b = np.searchsorted(support, layout.starts), b[:, support]

        def recompute(rows: slice) -> None:
            sums = duel_sums(self._kernel.block(self._source.points, rows, support), starts, b).T
            if isinstance(layout, RegressionLayout):
                residual[:, rows] = layout.targets[rows] - sums
                return
            own = layout.row_classes[rows]
            others = opponents(own, layout.n_classes)
            own_sums = np.take_along_axis(sums, pair_number(own, others, layout.n_classes), axis=0)
            residual[:, rows] = np.sign(others - own) - own_sums

        self._threads.map(recompute, strips(0, residual.shape[1], len(support)))
