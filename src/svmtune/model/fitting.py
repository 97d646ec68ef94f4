"""One fit on all rows, to optimality conditions that hold against the float64 kernel."""

import numpy as np

from svmtune.kernels.catalogue import AnyKernel, Source, measure_of, open_source
from svmtune.kernels.gram import Gram
from svmtune.kernels.points import Matrix, prepare_points
from svmtune.model.duels import DuelSolver, Setting, Start
from svmtune.model.layout import (
    ClassLayout,
    RegressionLayout,
    class_pairs,
    layout_of,
    opponents,
    pair_number,
)
from svmtune.model.machine import Machine, duel_sums, strips
from svmtune.runtime.threads import Deadline, Threads, open_threads

NOT_CONVERGED = (
    "The solver stopped before it met its tolerance, so the model may be inaccurate. Scaling the "
    "features usually helps, and so does a smaller C."
)
# The share of `tol` that is set aside for the stored matrix's rounding errors.
_ROUNDING_SHARE = 0.1
# How far the true error can exceed its estimate: it is a maximum over rows, at both ends of a gap.
_NOISE_SAFETY = 8
_MAX_REFINEMENTS = 4


def fit_machine(
    X: Matrix,
    y: np.ndarray,
    weights: np.ndarray,
    kernel: AnyKernel,
    setting: Setting,
    *,
    is_regression: bool,
    tol: float,
    n_jobs: int | None,
    max_steps: int | None = None,
    deadline: Deadline | None = None,
) -> Machine:
    """Rows of weight zero are left out."""
    kept = np.flatnonzero(weights)
    layout = layout_of(y[kept], is_regression)
    order = kept[layout.order]
    points = prepare_points(measure_of(kernel), X, order)
    with open_threads(n_jobs, deadline) as threads:
        solver = DuelSolver(layout, (1 - _ROUNDING_SHARE) * tol, threads, max_steps)
        fit = _Fit(open_source(points, threads), kernel, setting, weights[order], solver, threads)
        converged = fit.run(allowed_noise=_ROUNDING_SHARE * tol / _NOISE_SAFETY, tol=tol)
    if isinstance(layout, ClassLayout):
        labels, (support, starts, b, intercept, steps) = layout.labels, _sorted(layout, fit)
    else:
        labels, (support, starts, b, intercept, steps) = None, _in_own_units(layout, fit)
    kept_points = points.subset(support)
    return Machine(
        labels, kernel, kept_points, order[support], starts, b, intercept, steps, converged
    )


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


def _in_own_units(layout: RegressionLayout, fit: _Fit) -> tuple[np.ndarray, ...]:
    support = np.flatnonzero(fit.solution.b[0, 0, 0])
    b = fit.solution.b[0, 0][:, support] * layout.unit
    intercept = fit.solution.intercept[0, 0] * layout.unit + layout.centre
    return support, np.array([0, len(support), len(support)]), b, intercept, fit.steps


def _sorted(layout: ClassLayout, fit: _Fit) -> tuple[np.ndarray, ...]:
    """Renumber the classes from the engine's order to their sorted one."""
    numbers, n_classes, solution = layout.numbers, layout.n_classes, fit.solution
    sorted_classes = np.argsort(numbers)[layout.row_classes]
    support = np.flatnonzero(solution.b[0, 0].any(axis=0))
    support = support[np.argsort(sorted_classes[support], kind="stable")]
    own = sorted_classes[support]
    others = opponents(own, n_classes)
    slots = numbers[others] - (numbers[others] > numbers[own])
    b = np.abs(solution.b[0, 0][slots, support]) * np.sign(others - own)
    first, second = numbers[class_pairs(n_classes)].T
    duels = pair_number(first, second, n_classes)
    intercept = solution.intercept[0, 0, duels] * np.sign(second - first)
    return support, np.searchsorted(own, np.arange(n_classes + 1)), b, intercept, fit.steps[duels]
