"""One fit on all rows, to KKT conditions that hold in float64."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svmtune.kernels.catalogue import AnyKernel, Source, measure_of, open_source
from svmtune.kernels.operators import entry_error
from svmtune.kernels.points import FeaturePoints, Matrix, Points, points_bytes, prepare_points
from svmtune.kernels.storage import ROW_TILE_WIDTH, TILE, runs
from svmtune.runtime.resources import Resources
from svmtune.runtime.threads import Deadline, Threads, open_threads
from svmtune.svm.budget import Needs, plan_memory
from svmtune.svm.formulation import (
    Classification,
    Formulation,
    Regression,
    class_pairs,
    formulation_of,
    opponents,
    pair_number,
    row_pairs,
    row_targets,
)
from svmtune.svm.model import SVMModel, pair_sums
from svmtune.svm.ovo import OvoSolver, Setting, Start
from svmtune.svm.working_sets import solve_on

NOT_CONVERGED = (
    "The solver stopped before it met its tolerance, so the model may be inaccurate. Scaling the "
    "features usually helps, and so does a smaller C."
)

# The share of `tol` set aside for the stored matrix's rounding errors: at first, and at most.
_ROUNDING_SHARE, _MOST_ROUNDING_SHARE = 0.1, 0.7
_COARSE_TOL = 1e-3
# How far the true error can exceed its estimate: it is a maximum over rows, at both ends of a gap.
_NOISE_SAFETY = 8
_SLACK_SAFETY = 10  # Rows a little further from a margin may come near it during a refinement.
_MAX_REFINEMENTS = 4


@dataclass(frozen=True)
class Fit:
    """What to solve. Points and weights are in the layout's order."""

    points: Points
    formulation: Formulation
    weights: np.ndarray
    kernel: AnyKernel
    setting: Setting
    tol: float
    max_steps: int | None


class Solved(NamedTuple):
    """One model of `Solutions`, in the engine's order and units."""

    b: np.ndarray
    intercept: np.ndarray
    steps: np.ndarray
    converged: bool


# It is given threads, and the bytes of this machine's memory that it may take.
FitSolver = Callable[[Fit, Threads, int], Solved]


def fit_svm(
    X: Matrix,
    y: np.ndarray,
    weights: np.ndarray,
    kernel: AnyKernel,
    setting: Setting,
    *,
    is_regression: bool,
    tol: float,
    resources: Resources,
    solve: FitSolver,
    max_steps: int | None = None,
    deadline: Deadline | None = None,
) -> SVMModel:
    """Rows of weight zero are left out."""
    kept, budget = np.flatnonzero(weights), resources.budget()
    formulation = formulation_of(y[kept], is_regression)
    order = kept[formulation.order]
    points = prepare_points(measure_of(kernel), X, order)
    with open_threads(resources.n_jobs, deadline) as threads:
        fit = solve(
            Fit(points, formulation, weights[order], kernel, setting, tol, max_steps),
            threads,
            budget,
        )
    if isinstance(formulation, Classification):
        labels, (support, starts, b, intercept, steps) = (
            formulation.labels,
            _sorted(formulation, fit),
        )
    else:
        labels, (support, starts, b, intercept, steps) = None, _in_own_units(formulation, fit)
    kept_points = points.subset(support)
    return SVMModel(
        labels, kernel, kept_points, order[support], starts, b, intercept, steps, fit.converged
    )


def _in_own_units(formulation: Regression, fit: Solved) -> tuple[np.ndarray, ...]:
    support = np.flatnonzero(fit.b[0])
    b = fit.b[:, support] * formulation.unit
    intercept = fit.intercept * formulation.unit + formulation.centre
    return support, np.array([0, len(support), len(support)]), b, intercept, fit.steps


def _sorted(formulation: Classification, fit: Solved) -> tuple[np.ndarray, ...]:
    """Renumber the classes from the engine's order to their sorted one."""
    numbers, n_classes = formulation.numbers, formulation.n_classes
    sorted_classes = np.argsort(numbers)[formulation.row_classes]
    support = np.flatnonzero(fit.b.any(axis=0))
    support = support[np.argsort(sorted_classes[support], kind="stable")]
    own = sorted_classes[support]
    others = opponents(own, n_classes)
    slots = numbers[others] - (numbers[others] > numbers[own])
    b = np.abs(fit.b[slots, support]) * np.sign(others - own)
    first, second = numbers[class_pairs(n_classes)].T
    duels = pair_number(first, second, n_classes)
    intercept = fit.intercept[duels] * np.sign(second - first)
    return support, np.searchsorted(own, np.arange(n_classes + 1)), b, intercept, fit.steps[duels]


def solve_on_cpu(fit: Fit, threads: Threads, budget: int) -> Solved:
    points, n_rows = fit.points, len(fit.points)
    point_bytes = (
        points_bytes(points.measure, points.vectors) if isinstance(points, FeaturePoints) else 0
    )
    plan = plan_memory(
        Needs(fit.formulation, threads.count, point_bytes), budget, f"Fitting {n_rows:,} rows"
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
        self._solver = OvoSolver(fit.formulation, tol, threads, fit.max_steps)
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
        formulation, solution = self._fit.formulation, self.solution
        offsets = solution.residual[0, 0] - solution.intercept[0, 0][row_pairs(formulation)]
        return np.abs(np.abs(offsets) - self._fit.setting.epsilon / formulation.unit).min(axis=0)

    def _recompute_residual(self, rows: np.ndarray) -> None:
        """From the float64 kernel, a tile at a time."""
        fit, b, residual = self._fit, self.solution.b[0, 0], self.solution.residual[0, 0]
        support, duels, targets = (
            np.flatnonzero(b.any(axis=0)),
            row_pairs(fit.formulation),
            row_targets(fit.formulation),
        )
        parts = [support[some] for some in runs(0, len(support), ROW_TILE_WIDTH)]

        def recompute(some: np.ndarray) -> None:
            sums = np.zeros((len(some), len(self.steps)))
            for part in parts:
                values = fit.kernel.block(fit.points, some, part)
                sums += pair_sums(values, np.searchsorted(part, fit.formulation.starts), b[:, part])
            residual[:, some] = targets[:, some] - np.take_along_axis(
                sums.T, duels[:, some], axis=0
            )

        self._threads.map(recompute, (rows[some] for some in runs(0, len(rows), TILE)))
