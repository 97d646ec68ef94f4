"""SVMs without a kernel matrix: linear ones, and those on a Nystrom factor of low rank."""

from dataclasses import replace
from itertools import pairwise, product
from typing import Any

import numpy as np
from scipy import sparse

from svmtune.kernels.factors import (
    LINEAR,
    WORKING_ROWS,
    FactorOperator,
    FactorSource,
    is_worth_sparsity,
)
from svmtune.kernels.points import FeaturePoints, Matrix, Measure, Points, dense, prepare_points
from svmtune.kernels.storage import MemoryBudget
from svmtune.runtime.memory import require_memory
from svmtune.runtime.simd import padded
from svmtune.solver.descent import LinearProblem, epoch
from svmtune.solver.path import BOUNDED_SHARE
from svmtune.solver.primal import PrimalProblem
from svmtune.svm.budget import MemoryPlan, Needs
from svmtune.svm.engine import Engine
from svmtune.svm.formulation import Dual, Formulation, class_pairs
from svmtune.svm.losses import box_and_ridge
from svmtune.svm.model import SVMModel, by_pair
from svmtune.svm.ovo import COLD, OvoSolver, Setting, Solutions, Start, scratch_bytes
from svmtune.svm.solvers import LINEAR_SOLVER, Solver, low_rank
from svmtune.svm.variant_solvers import solver_for
from svmtune.svm.variants import OneClass
from svmtune.svm.working_sets import KktConditions, WorkingSetSolver, waypoints

_WAYPOINT_TOL = 0.5
_RHO = 0.1  # As a share of the diagonal's mean.
_MOST_EPOCHS, _FEW_EPOCHS = 100, 20  # In steps on all rows, at a loose `tol`.
_LINEAR_ROWS, _WIDE_LINEAR_ROWS, _WIDE = 4000, 500, 1024  # Above these, a matrix is the slower way.
_BYTES_A_ROW = 100  # Of one thread's arrays, and of each fold's when working sets finish a solve.


def engine_for(
    engine: Engine, formulation: type[Formulation], kernel: Any, solver: Solver, X: Matrix
) -> Engine:
    """The engine that runs a solver. A linear kernel gets the linear solver if that is faster."""
    # Centred features leave an SVM as it is, unless it separates the rows from the origin.
    is_centred = formulation is not OneClass
    if kernel == "linear" and type(engine) is Engine:
        is_wide = is_worth_sparsity(X) and X.shape[1] > _WIDE
        is_cheaper = X.shape[0] > (_WIDE_LINEAR_ROWS if is_wide else max(_LINEAR_ROWS, X.shape[1]))
        return FactorEngine(engine, LINEAR, is_centred) if is_cheaper else engine
    return FactorEngine(engine, min(solver.rank, X.shape[0]), is_centred) if solver.rank else engine


class FactorEngine(Engine):
    """The CPU's engine for one rank of factor, or for a linear model."""

    def __init__(self, engine: Engine, rank: int, is_centred: bool) -> None:
        super().__init__(engine.threads, engine.memory)
        self.rank, self._is_centred = rank, is_centred
        self.kind = LINEAR_SOLVER if rank == LINEAR else low_rank(rank)
        engine.latest.clear()  # A factor needs that memory.

    def points(self, measure: Measure | None, X: Matrix, order: np.ndarray) -> Points:
        if self.rank != LINEAR:
            return prepare_points(measure, X, order)
        if is_worth_sparsity(X):
            return FeaturePoints(measure, X[order], np.zeros(X.shape[1]))
        return prepare_points(measure, dense(X), order)

    def points_bytes(self, measure: Measure | None, X: Matrix) -> int:
        if self.rank != LINEAR:
            return super().points_bytes(measure, X)
        return 24 * X.nnz if is_worth_sparsity(X) else 16 * X.shape[0] * padded(X.shape[1])

    def plan(self, needs: Needs, purpose: str, parts: int = 1) -> MemoryPlan:
        """One job at a time, whose folds and class pairs share the threads and the factor."""
        n, n_classes, rank = len(needs.formulation.order), needs.formulation.n_classes, self.rank
        view = needs.point_bytes + 4 * n * rank + needs.n_models * needs.model_bytes
        scratch = _BYTES_A_ROW * n * needs.n_threads + 32 * rank**2
        if rank == LINEAR:
            size = min(padded(n), WORKING_ROWS)
            scratch += 8 * size**2 + needs.n_threads * scratch_bytes(size, n_classes, 8)
            scratch += _BYTES_A_ROW * n * (n_classes - 1) * needs.n_folds
        require_memory(view + scratch, self.memory // parts, purpose)
        keeps_views = needs.n_views * view + scratch <= self.memory // parts
        return MemoryPlan(MemoryBudget(0, 0, 0), 1, keeps_views)

    def source(self, points: Points, plan: MemoryPlan, *, allows_float32: bool) -> FactorSource:
        assert isinstance(points, FeaturePoints)
        return FactorSource(points, self.rank, self.threads, self._is_centred)

    def solver(self, formulation: Formulation, tol: float, max_steps: int | None) -> OvoSolver:
        tol = tol if self.rank == LINEAR else max(tol, formulation.loose_tol)
        return solver_for(FactorSolver(formulation, tol, self.threads, max_steps))


class FactorSolver(WorkingSetSolver):
    """Coordinate descent. Where few variables are free it crawls at the end, so SMO finishes.

    A squared loss gets Newton's method instead, unless descent on sparse rows ends soon.
    """

    def solve(  # type: ignore[override]
        self,
        gram: FactorOperator,
        weights: np.ndarray,
        settings: list[Setting],
        starts: list[Start],
        solutions: Solutions,
    ) -> None:
        def solve_unit(unit: tuple[int, int]) -> None:
            pair = _Pair(self, gram, unit[0], weights[unit[1]])
            for slot, (setting, start) in enumerate(zip(settings, starts, strict=True)):
                pair.solve(
                    setting, start, Solutions(*(part[:, unit[1]] for part in solutions)), slot
                )

        self._threads.map(solve_unit, product(range(len(self._pairs)), range(len(weights))))
        for slot, setting in enumerate(settings):
            model = Solutions(*(part[slot] for part in solutions))
            if self.is_exact(gram) and model.violation.max() >= self.tol:
                steps, model.steps[:] = model.steps.copy(), 0
                self._improve(
                    gram, KktConditions(self.formulation, weights), setting, self.tol, model
                )
                model.steps[:] += steps

    def is_exact(self, gram: FactorOperator) -> bool:
        """Whether to meet the KKT conditions, rather than stop once an epoch has moved little."""
        return gram.nystrom is None and self.tol < self.formulation.loose_tol

    def _update(  # type: ignore[override]
        self, gram: FactorOperator, rows: np.ndarray, changes: np.ndarray, residual: np.ndarray
    ) -> None:
        starts, moved = self.formulation.starts, gram.G[rows]
        spans = [slice(*ends) for ends in pairwise(np.searchsorted(rows, starts))]
        for a, c in self._pairs:
            w = moved[spans[a]].T @ changes[:, c - 1, spans[a]].T
            w = w + moved[spans[c]].T @ changes[:, a, spans[c]].T
            for own, line in ((a, c - 1), (c, a)):
                span = slice(starts[own], starts[own + 1])
                residual[:, line, span] -= (_rows_of(gram.G, span) @ w).T


class _Pair:
    """One class pair of one fold. Its arrays have an entry for every row of the factor."""

    def __init__(self, solver: FactorSolver, gram: FactorOperator, pair: int, weights: np.ndarray):
        formulation, (a, c) = solver.formulation, class_pairs(solver.formulation.n_classes)[pair]
        self._solver, self._gram, self._pair = solver, gram, pair
        first, second = (slice(*formulation.starts[own : own + 2]) for own in (a, c))
        self._sides = [
            (span, line, _rows_of(gram.G, span)) for span, line in ((first, c - 1), (second, a))
        ]
        self._target, self._lo, self._hi, self._alpha, self._residual = np.zeros((5, len(weights)))
        for span, line, _ in self._sides:
            self._lo[span], self._hi[span] = (
                bound[line, span] * weights[span] for bound in formulation.unit_box
            )
        self._sum = solver.alpha_share * weights.sum()
        self._target[first], self._target[second] = (
            formulation.targets[first],
            -formulation.targets[second],
        )
        self._rows = np.flatnonzero(self._lo < self._hi)
        self._target[self._lo == self._hi] = 0
        self._random, self._intercept = np.random.default_rng(0), 0.0

    def solve(self, setting: Setting, start: Start, fold: Solutions, slot: int) -> None:
        """Fill in the pair's part of one fold's solutions."""
        for span, line, _ in self._sides:
            self._alpha[span] = 0 if start.slot == COLD else fold.alpha[start.slot, line, span]
        formulation, is_exact = self._solver.formulation, self._solver.is_exact(self._gram)
        C = formulation.engine_C(setting.C, setting.is_squared)
        epsilon = formulation.in_engine_units(setting.epsilon)
        lo, hi, ridge = box_and_ridge(self._lo, self._hi, C, setting.is_squared)
        if setting.is_squared:
            w, steps = self._for_squared_loss(lo, hi, ridge, epsilon)
        else:
            w, steps = self._by_descent(formulation.in_engine_units(start.C), C, epsilon)
        if is_exact:
            self._balance(lo, hi)
            w = self._weights()
        for span, line, block in self._sides:
            self._residual[span] = self._target[span] - block @ w
            fold.alpha[slot, line, span] = self._alpha[span]
            fold.residual[slot, line, span] = self._residual[span]
        fold.violation[slot, self._pair] = (
            self._violation(lo, hi, ridge, epsilon) if is_exact else 0
        )
        fold.intercept[slot, self._pair], fold.steps[slot, self._pair] = self._intercept, steps
        fold.noise[slot, self._pair] = 0

    def _for_squared_loss(
        self, lo: np.ndarray, hi: np.ndarray, ridge: np.ndarray, epsilon: float
    ) -> tuple[np.ndarray, int]:
        """Sparse rows are nearly orthogonal, so a few epochs of descent are often enough."""
        steps = 0
        if sparse.issparse(self._gram.G):
            problem, limit = self._problem(lo, hi, ridge, epsilon), _FEW_EPOCHS * len(self._rows)
            limit = min(limit, self._solver.max_steps)
            tol = self._solver.tol / (4 if self._solver.is_exact(self._gram) else 2)
            if (steps := self._descend(problem, tol, limit)) < limit:
                return problem.w, steps
        w, further = self._by_newton(lo, hi, ridge, epsilon)
        return w, steps + further

    def _by_newton(
        self, lo: np.ndarray, hi: np.ndarray, ridge: np.ndarray, epsilon: float
    ) -> tuple[np.ndarray, int]:
        """Solve for a squared loss. Returns the weights and the steps."""
        gram, (first, second) = self._gram, self._sides
        rows = np.r_[first[0], second[0]]
        weights = np.r_[self._weights().astype(float), self._intercept]
        problem = PrimalProblem(
            [first[2], second[2]], (lo[rows], hi[rows]), ridge[rows], epsilon, gram.threads.check
        )
        # The gradient is how far alpha's own weights are from these. This bounds the KKT violation.
        tol = self._solver.tol / (4 * max(gram.peak, 1))
        with np.errstate(all="ignore"):
            self._alpha[rows], steps = problem.solve(
                self._target[rows], weights, tol, self._solver.max_steps
            )
        self._intercept = weights[-1]
        return weights[:-1].astype(gram.G.dtype), steps

    def _by_descent(self, old: float, goal: float, epsilon: float) -> tuple[np.ndarray, int]:
        """Solve within a box, from the solution at C = `old`. Returns the weights and the steps."""
        solver, gram = self._solver, self._gram
        steps, loose = 0, solver.formulation.loose_tol
        for C in waypoints(old, goal, solver.path_settings(gram).easy_C):
            problem = self._problem(*self._carry(old, C), np.zeros(len(self._alpha)), epsilon)
            is_last, old = goal == C, C
            steps += self._descend(problem, max(solver.tol, loose if is_last else _WAYPOINT_TOL))
        inside = (problem.lo < self._alpha) & (self._alpha < problem.hi) & (self._alpha != 0)
        if solver.is_exact(gram) and inside.sum() > WORKING_ROWS // 2:
            steps += self._descend(problem, solver.tol / 2, solver.max_steps)
        return problem.w, steps

    def _weights(self) -> np.ndarray:
        alpha = self._alpha.astype(self._gram.G.dtype, copy=False)
        return np.add(*(block.T @ alpha[span] for span, _, block in self._sides))

    def _carry(self, old: float, C: float) -> tuple[np.ndarray, np.ndarray]:
        """The box at a new C. Where many alphas are at their bound, all grow with it."""
        alpha, lo, hi = self._alpha, C * self._lo, C * self._hi
        at_lo, at_hi = ((alpha == old * unit) & (alpha != 0) for unit in (self._lo, self._hi))
        if old and (old > C or (at_lo | at_hi).sum() > BOUNDED_SHARE * np.count_nonzero(alpha)):
            alpha[:] = np.select([at_lo, at_hi], [lo, hi], (alpha * (C / old)).clip(lo, hi))
            self._intercept *= C / old
        return lo, hi

    def _problem(
        self, lo: np.ndarray, hi: np.ndarray, ridge: np.ndarray, epsilon: float
    ) -> LinearProblem:
        G, no_indices = self._gram.G, np.empty(0, np.int32)
        parts: tuple[Any, Any, Any, int] = (
            (G.data, G.indices, G.indptr, 0)
            if sparse.issparse(G)
            else (G.ravel(), no_indices, no_indices, G.shape[1])
        )
        diagonal = self._gram.diagonal
        rho = _RHO * float(diagonal.mean()) or 1.0
        return LinearProblem(
            *parts,
            diagonal,
            self._target,
            lo,
            hi,
            ridge,
            self._alpha,
            epsilon,
            rho,
            self._weights(),
        )

    def _descend(self, problem: LinearProblem, tol: float, limit: int = 0) -> int:
        """Run epochs until one over all rows meets `tol`. In between, rows at rest are left out."""
        rows, steps, excess = self._rows, 0, float(self._alpha.sum() - self._sum)
        limit = limit or min(_MOST_EPOCHS * len(rows), self._solver.max_steps)
        active, reach, of_all = rows, np.inf, np.inf
        while steps < limit and len(rows):
            self._gram.threads.check()
            order = self._random.permutation(active)
            kept, worst, excess = epoch(problem, order, self._intercept, excess, reach)
            self._intercept += problem.rho * excess
            steps, worst = steps + len(order), max(worst, problem.rho * abs(excess))
            if len(order) == len(rows):
                if 2 * worst < tol:
                    break
                of_all = worst
            is_settled = 2 * worst < tol or worst < of_all / 10 or not kept
            active, reach = rows if is_settled else order[:kept], worst
        return steps

    def _balance(self, lo: np.ndarray, hi: np.ndarray) -> None:
        """Take what is left of the sum off the free variables, or failing that off any."""
        alpha, excess = self._alpha, self._alpha.sum() - self._sum
        room = np.where(alpha * excess > 0, np.abs(alpha), 0)
        room = hi - alpha if self._sum and excess < 0 else room
        free = np.where((lo < alpha) & (alpha < hi), room, 0)
        room = free if free.sum() >= abs(excess) else room
        alpha -= excess * room / (room.sum() or 1)

    def _violation(
        self, lo: np.ndarray, hi: np.ndarray, ridge: np.ndarray, epsilon: float
    ) -> float:
        """The KKT violation. It also sets the intercept as the exact solver does."""
        rows = self._rows
        alpha, residual = self._alpha[rows], (self._residual - ridge * self._alpha)[rows]
        rising = residual + np.where(alpha < 0, epsilon, -epsilon)
        falling = residual - np.where(alpha > 0, epsilon, -epsilon)
        can_rise, can_fall = alpha < hi[rows], alpha > lo[rows]
        ends = (
            rising.max(where=can_rise, initial=-np.inf),
            falling.min(where=can_fall, initial=np.inf),
        )
        is_free = can_rise & can_fall & (alpha != 0)
        middle = np.nan_to_num(ends, posinf=0, neginf=0).mean()
        self._intercept = float(rising[is_free].mean() if is_free.any() else middle)
        return float(ends[0] - ends[1])


def _rows_of(G: Matrix, span: slice) -> Matrix:
    """A run of rows that shares the matrix's memory, which slicing a sparse one would not."""
    if not sparse.issparse(G):
        return G[span]
    indptr = G.indptr[span.start : span.stop + 1]
    block, stored = sparse.csr_matrix((len(indptr) - 1, G.shape[1])), slice(indptr[0], indptr[-1])
    block.data, block.indices, block.indptr = G.data[stored], G.indices[stored], indptr - indptr[0]
    return block


def on_landmarks(
    svm: SVMModel,
    gram: FactorOperator,
    points: Points,
    formulation: Formulation,
    dual: Dual,
    order: np.ndarray,
    is_squared: bool,
) -> SVMModel:
    """The factor's model, with its landmarks as the vectors. Every class but the last gets a copy
    of them, for the pairs in which it is the first."""
    nystrom, n_classes = gram.nystrom, formulation.n_classes
    assert nystrom
    count, terms = len(nystrom.landmarks), []
    for start, end in pairwise(dual.starts):
        coefs = np.zeros((formulation.n_lines, len(order)))
        coefs[:, dual.support[start:end]] = dual.dual_coef[:, start:end]
        if is_squared:  # Its coefficients have no bound, and their terms would cancel in float32.
            terms.append(np.einsum("ki,ij->kj", coefs, gram.G))
        else:
            terms.append(gram.weights(slice(None), coefs))
    coefs = nystrom.whitening.astype(float) @ by_pair(np.array(terms, float))[:count]
    dual_coef = coefs.T.copy()  # Several targets have a line each.
    if n_classes > 2:
        dual_coef = np.zeros((n_classes - 1, n_classes - 1, count))
        dual_coef.swapaxes(0, 1)[np.triu_indices(n_classes - 1)] = coefs.T
    copies = np.tile(nystrom.landmarks, n_classes - 1)
    return replace(
        svm,
        points=points.subset(copies),
        support=order[copies],
        starts=np.arange(n_classes + 1).clip(max=n_classes - 1) * count,
        dual_coef=dual_coef.reshape(formulation.n_lines, -1),
        intercept=dual.intercept - nystrom.means @ coefs,
    )
