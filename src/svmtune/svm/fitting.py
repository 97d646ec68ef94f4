"""One fit on all rows, to KKT conditions that hold in float64."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from svmtune.kernels.builtin import Kernel
from svmtune.kernels.catalogue import AnyKernel, measure_of
from svmtune.kernels.factors import FactorOperator
from svmtune.kernels.points import FeaturePoints, Matrix, Points
from svmtune.kernels.storage import TILE, runs
from svmtune.svm.budget import Needs
from svmtune.svm.engine import Engine
from svmtune.svm.factors import engine_for, on_landmarks
from svmtune.svm.formulation import Formulation
from svmtune.svm.model import SVMModel, by_pair, most_rows
from svmtune.svm.ovo import Setting, Start
from svmtune.svm.solvers import EXACT, Solver
from svmtune.svm.variants import ManyTargets, Multilabel, OneClass, measure_for

NOT_CONVERGED = (
    "The solver stopped before it met its tolerance, so the model may be inaccurate. Scaling the "
    "features usually helps, and so does a smaller C."
)

# The share of `tol` set aside for the stored matrix's rounding errors: at first, and at most.
_ROUNDING_SHARE, _MOST_ROUNDING_SHARE = 0.1, 0.7
_COARSE_TOL = 1e-3
# How far the true error can exceed its estimate: a KKT violation has two maxima over rows.
_NOISE_SAFETY = 8
_SLACK_SAFETY = 10  # Rows a little further from a margin may come near it during a refinement.
_MAX_REFINEMENTS = 4


@dataclass(frozen=True)
class SVMProblem:
    """All that one fit depends on. Rows of weight zero are left out."""

    X: Matrix
    y: np.ndarray
    weights: np.ndarray
    kernel: AnyKernel
    setting: Setting
    formulation: type[Formulation]
    tol: float
    max_steps: int | None = None
    target_scales: np.ndarray | None = None  # Those of the whole problem, if this is a cell.
    # What the local solver has made of these rows, for other problems on them.
    divisions: dict[Any, Any] = field(default_factory=dict, repr=False, compare=False)

    @property
    def built_in(self) -> str | None:
        """The kernel's name, unless it is a formula or a function."""
        return self.kernel.name if isinstance(self.kernel, Kernel) else None

    def on(self, rows: np.ndarray) -> "SVMProblem":
        """The same problem on some of the rows."""
        weights = self.weights[rows]
        return replace(self, X=self.X[rows], y=self.y[rows], weights=weights, divisions={})

    def formulated(self) -> Formulation:
        """The formulation of the rows that have any weight."""
        y, kind = self.y[self.weights != 0], self.formulation
        return kind.of(y, self.target_scales) if issubclass(kind, ManyTargets) else kind.of(y)

    def fit(self, engine: Engine, solver: Solver = EXACT) -> SVMModel:
        """Fit one SVM on the engine's device, exactly or on a factor."""
        X, kernel, kind = self.X, self.kernel, self.formulation
        kept = np.flatnonzero(self.weights)
        problem = self.formulated()
        order = kept[problem.order]
        own = engine_for(engine, kind, self.built_in, solver, X)
        points = own.points(measure_for(kind, measure_of(kernel)), X, order)
        weights = self.weights[order]
        fit = _Fit(own, points, problem, weights, kernel, self.setting, self.tol, self.max_steps)
        own.latest.clear()  # The fit has used up their distances.
        converged, solution = fit.run(), fit.solution
        if kind is OneClass and own.kind == EXACT:
            fit.restore_offset()
        dual = problem.dual(solution.alpha[0, 0], solution.intercept[0, 0], fit.steps)
        labels, support = problem.labels, order[dual.support]
        counts = None if labels is None else np.diff(problem.starts)[problem.numbers]  # type: ignore[union-attr]
        vectors = points.subset(dual.support)
        svm = SVMModel(labels, kernel, vectors, support, *dual[1:], converged, counts, own.kind)
        svm = replace(svm, is_multilabel=kind is Multilabel)
        if not own.kind.rank:
            return svm
        assert isinstance(fit.gram, FactorOperator)
        return on_landmarks(svm, fit.gram, points, problem, dual, order, self.setting.is_squared)


class _Fit:
    """One solve and its refinement. Points and weights are in the formulation's order."""

    def __init__(
        self,
        engine: Engine,
        points: Points,
        formulation: Formulation,
        weights: np.ndarray,
        kernel: AnyKernel,
        setting: Setting,
        tol: float,
        max_steps: int | None,
    ) -> None:
        self._threads, self._formulation, self._weights = engine.threads, formulation, weights
        self._kernel, self._setting, self._tol = kernel, setting, tol
        point_bytes = 0
        if isinstance(points, FeaturePoints):
            point_bytes = engine.points_bytes(points.measure, points.vectors)
        needs = Needs(formulation, engine.threads.count, point_bytes)
        plan = engine.plan(needs, f"Fitting {len(points):,} rows")
        # At a fine `tol`, float32 products must be corrected later. That pays only on large data.
        allows_float32 = tol >= _COARSE_TOL or not plan.budget.holds_whole(np.float32)
        self._source = engine.source(points, plan, allows_float32=allows_float32)
        self.gram = self._source.gram(kernel, last=True)
        self._solver = engine.solver(formulation, (1 - _ROUNDING_SHARE) * tol, max_steps)
        self.solution = self._solver.blank(1, 1)
        self.steps = np.zeros(self.solution.steps.shape[-1], int)

    def run(self) -> bool:
        """Solve in float32, correct that in float64 if need be, and say whether it converged."""
        cold, warm, solution = Start(), Start(0, self._setting.C), self.solution
        allowed_noise = _ROUNDING_SHARE * self._tol / _NOISE_SAFETY
        converged = self._solve(cold)
        if self._solver.needs_float64(self.gram, solution):
            self.steps[:] = 0
            converged = self._solve_in_float64(cold)
        elif converged and not self.gram.is_float64 and solution.noise.max() > allowed_noise:
            if self._tighten(warm) or (
                self._formulation.is_plain and self._refine(warm, allowed_noise)
            ):
                return True
            self._recompute_residual(np.arange(len(self._weights)))
            converged = self._solve_in_float64(warm)
        return converged and bool(solution.noise.max() <= self._tol)

    def restore_offset(self) -> None:
        """A stored matrix may lack a constant, which shows where alpha does not sum to zero."""
        stored = self.solution.residual[0, 0, 0, 0]
        self._recompute_residual(np.array([0]))
        self.solution.intercept[:] += self.solution.residual[0, 0, 0, 0] - stored

    def _tighten(self, start: Start) -> bool:
        """Solve on until the violation and the noise together meet `tol`, and say if they do.

        A few more SMO steps cost far less than an exact residual.
        """
        tol, usual, solution = self._tol, self._solver.tol, self.solution
        if (error := _NOISE_SAFETY * solution.noise.max()) > _MOST_ROUNDING_SHARE * tol:
            return False
        self._solver.tol = (1 - _ROUNDING_SHARE) * (tol - error)
        self._solve(start)
        self._solver.tol = usual
        return bool((solution.violation + _NOISE_SAFETY * solution.noise < tol).all())

    def _refine(self, start: Start, allowed_noise: float) -> bool:
        """Solve again from exact residuals of the rows near a margin, and say if that settles."""
        alpha, doubt = self.solution.alpha, self._tol + _NOISE_SAFETY * self.solution.noise.max()
        for _ in range(_MAX_REFINEMENTS):
            is_exact = self._slack() <= _SLACK_SAFETY * doubt
            self._recompute_residual(np.flatnonzero(is_exact))
            exact_alpha, converged = alpha.copy(), self._solve(start)
            # Only what has moved since a residual was exact can add to its error.
            error = self.gram.entry_error * np.linalg.norm(alpha - exact_alpha)
            if converged and error <= allowed_noise and is_exact[self._slack() <= doubt].all():
                return True
        return False

    def _solve_in_float64(self, start: Start) -> bool:
        del self.gram  # Its successor needs the memory.
        self.gram = self._source.float64_gram(self._kernel)
        return self._solve(start)

    def _solve(self, start: Start) -> bool:
        self._solver.solve(self.gram, self._weights[None], [self._setting], [start], self.solution)
        self.steps += self.solution.steps.ravel().astype(int)
        return bool((self.solution.violation < self._solver.tol).all())

    def _slack(self) -> np.ndarray:
        """How far each row is from its nearest margin. A small error matters only close to one."""
        formulation, solution = self._formulation, self.solution
        offsets = solution.residual[0, 0] - solution.intercept[0, 0][formulation.row_pairs]
        epsilon = formulation.in_engine_units(self._setting.epsilon)
        slack = np.abs(np.abs(offsets) - epsilon)
        if self._setting.is_squared:  # No bound holds a support vector, so any error moves it.
            slack[solution.alpha[0, 0] != 0] = 0
        return slack.min(axis=0)

    def _recompute_residual(self, rows: np.ndarray) -> None:
        """Work out the residual of some ascending rows from the float64 kernel."""
        formulation, targets = self._formulation, self._formulation.row_targets()
        alpha, residual = self.solution.alpha[0, 0], self.solution.residual[0, 0]

        def recompute(some: np.ndarray) -> None:
            products = self._source.exact_products(self._kernel, some, formulation.starts, alpha)
            own = np.take_along_axis(by_pair(products).T, formulation.row_pairs[:, some], axis=0)
            residual[:, some] = targets[:, some] - own

        height = min(TILE, most_rows(len(self.steps)))
        self._threads.map(recompute, (rows[some] for some in runs(0, len(rows), height)))
