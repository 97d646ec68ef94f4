"""One fit on all rows, to optimality conditions that hold against the float64 kernel."""

import numpy as np

from svmtune.kernels.catalogue import AnyKernel, Source, measure_of, open_source
from svmtune.kernels.gram import Gram
from svmtune.kernels.points import Matrix, Points, prepare_points
from svmtune.model.classes import ClassLayout, class_pairs, pair_number
from svmtune.model.duel_loop import COLD
from svmtune.model.duels import DuelSolver
from svmtune.model.machine import Machine, duel_sums, strips
from svmtune.model.solutions import Solutions
from svmtune.runtime.threads import Threads, open_threads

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
    kernel: AnyKernel,
    penalty: float,
    tol: float,
    *,
    max_steps: int | None = None,
    n_jobs: int | None = None,
) -> Machine:
    layout = ClassLayout.of(y)
    points = prepare_points(measure_of(kernel), X, layout.order)
    with open_threads(n_jobs) as threads:
        solver = DuelSolver(layout, (1 - _ROUNDING_SHARE) * tol, threads, max_steps)
        fit = _Fit(open_source(points, threads), kernel, penalty, solver, threads)
        converged = fit.run(allowed_noise=_ROUNDING_SHARE * tol / _NOISE_SAFETY, tol=tol)
    return _sorted_machine(layout, kernel, points, fit.solution, fit.steps, converged)


class _Fit:
    def __init__(
        self,
        source: Source,
        kernel: AnyKernel,
        penalty: float,
        solver: DuelSolver,
        threads: Threads,
    ) -> None:
        self._source, self._kernel, self._penalty = source, kernel, float(penalty)
        self._solver, self._threads = solver, threads
        self.solution = solver.blank(1, 1)
        self.steps = np.zeros(self.solution.steps.shape[-1], int)

    def run(self, allowed_noise: float, tol: float) -> bool:
        """Solve in float32, correct that in float64 if need be, and say whether it converged."""
        gram = self._source.gram(self._kernel, last=True)
        converged = self._solve(gram, COLD)
        if self._solver.needs_float64(gram, self.solution):
            gram, self.steps[:] = self._source.float64_gram(self._kernel), 0
            converged = self._solve(gram, COLD)
        elif converged and not gram.is_float64 and self.solution.noise.max() > allowed_noise:
            for _ in range(_MAX_REFINEMENTS):
                self._recompute_residual()
                if self._solve(gram, self._penalty) and not self.solution.steps.any():
                    return True
            self._recompute_residual()
            gram = self._source.float64_gram(self._kernel)
            converged = self._solve(gram, self._penalty)
        return converged and bool(self.solution.noise.max() <= tol)

    def _solve(self, gram: Gram, origin: float) -> bool:
        weights = np.ones((1, len(gram.values)))
        self._solver.solve(
            gram, weights, np.array([self._penalty]), np.array([origin]), self.solution
        )
        self.steps += self.solution.steps.ravel().astype(int)
        return bool((self.solution.gap < self._solver.tol).all())

    def _recompute_residual(self) -> None:
        """From the float64 kernel, a strip at a time."""
        layout, b, residual = (
            self._solver.layout,
            self.solution.b[0, 0],
            self.solution.residual[0, 0],
        )
        support, row_classes = np.flatnonzero(b.any(axis=0)), layout.row_classes
        starts, b = np.searchsorted(support, layout.starts), b[:, support]

        def recompute(rows: slice) -> None:
            sums = duel_sums(self._kernel.block(self._source.points, rows, support), starts, b)
            own = row_classes[rows]
            others = _opponents(own, layout.n_classes)
            own_sums = np.take_along_axis(
                sums.T, pair_number(own, others, layout.n_classes), axis=0
            )
            residual[:, rows] = np.sign(others - own) - own_sums

        self._threads.map(recompute, strips(0, len(row_classes), len(support)))


def _opponents(own: np.ndarray, n_classes: int) -> np.ndarray:
    """(classes - 1, rows): the other class of each entry in an array like `b`."""
    slots = np.arange(n_classes - 1)[:, None]
    return slots + (slots >= own)


def _sorted_machine(
    layout: ClassLayout,
    kernel: AnyKernel,
    points: Points,
    solution: Solutions,
    steps: np.ndarray,
    converged: bool,
) -> Machine:
    """Renumber the classes from the engine's order to their sorted one."""
    numbers, n_classes = layout.numbers, layout.n_classes
    sorted_classes = np.argsort(numbers)[layout.row_classes]
    support = np.flatnonzero(solution.b[0, 0].any(axis=0))
    support = support[np.argsort(sorted_classes[support], kind="stable")]
    own = sorted_classes[support]
    others = _opponents(own, n_classes)
    slots = numbers[others] - (numbers[others] > numbers[own])
    b = np.abs(solution.b[0, 0][slots, support]) * np.sign(others - own)
    first, second = numbers[class_pairs(n_classes)].T
    duels = pair_number(first, second, n_classes)
    return Machine(
        layout.labels,
        kernel,
        points.subset(support),
        layout.order[support],
        np.searchsorted(own, np.arange(n_classes + 1)),
        b,
        solution.intercept[0, 0, duels] * np.sign(second - first),
        steps[duels],
        converged,
    )
