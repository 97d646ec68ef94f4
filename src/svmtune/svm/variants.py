"""The nu, one-class and many-target SVMs. Each is a few calls to the solver of C-SVC and SVR."""

import math
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import Any, ClassVar

import numpy as np

from svmtune.kernels.operators import KernelOperator, MatrixOperator, UnusableKernelError
from svmtune.kernels.points import Measure
from svmtune.runtime.simd import aligned_empty, padded
from svmtune.svm.formulation import (
    BY_SIGN,
    Classification,
    Dual,
    Formulation,
    Regression,
    standardised,
)
from svmtune.svm.ovo import OvoSolver, Setting, Solutions, Start

_MOST_TARGETS = 1000
_BRACKET_STEP, _MOST_BRACKET_STEPS = math.log(4), 20


@dataclass(frozen=True)
class NuClassification(Classification):
    """nu-SVC. In each class pair it is C-SVC, at the C where `sum(abs(alpha))` is `C * nu * n`."""

    estimator = "NuSVC"
    parameters = ("nu",)
    is_plain = False


@dataclass(frozen=True)
class NuRegression(Regression):
    """nu-SVR. It is epsilon-SVR, at the epsilon where `sum(abs(alpha))` is `C * nu * n`."""

    estimator = "NuSVR"
    parameters = ("C", "nu")
    is_plain = False


@dataclass(frozen=True)
class OneClass(Classification):
    """The one-class SVM: a classifier of inliers (1) and outliers (-1) that trains on inliers."""

    task = "one-class"
    estimator = "OneClassSVM"
    default_metric = "balanced_accuracy"
    parameters = ("nu",)
    weightings = ()
    is_plain = False

    @classmethod
    def of(cls, y: np.ndarray) -> "OneClass":
        if not (count := np.count_nonzero(y > 0)):
            raise ValueError("A one-class SVM needs inliers, and every row is an outlier.")
        order, starts = np.argsort(y < 0, kind="stable"), np.array([0, count, len(y)])
        return cls(np.array([-1, 1]), np.array([1, 0]), order, starts, np.ones(len(y)))

    @staticmethod
    def trained(y: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return rows[y[rows] > 0]


@dataclass(frozen=True)
class ManyTargets(Regression):
    """Epsilon-SVR of each column of y. The rows keep their order, so all share a kernel matrix.

    `targets` has a line for each, as the solutions have. A target whose spread is far from the
    others' has C and epsilon times a power of ten.
    """

    units: Any = None
    is_plain = False

    @classmethod
    def of(cls, y: np.ndarray) -> "ManyTargets":
        if y.shape[1] > _MOST_TARGETS:
            raise ValueError(f"y has {y.shape[1]:,} targets, and the limit is {_MOST_TARGETS:,}.")
        each = [Regression.of(column) for column in y.T.astype(float)]
        centres, spreads = np.transpose([(one.centre, one.unit) for one in each])
        unit = float(np.median(spreads))
        units = unit * 10 ** np.round(np.log10(spreads / unit))
        return cls(each[0].starts, standardised(y, centres, units).T.copy(), centres, unit, units)

    @property
    def order(self) -> np.ndarray:
        return np.arange(self.targets.shape[1])

    @property
    def n_lines(self) -> int:
        return len(self.targets)

    @cached_property
    def row_pairs(self) -> np.ndarray:
        return np.broadcast_to(np.arange(self.n_lines)[:, None], self.targets.shape)

    def row_targets(self) -> np.ndarray:
        return self.targets

    def in_own_units(self, values: np.ndarray) -> np.ndarray:
        return values * self.units + self.centre

    def dual(self, alpha: np.ndarray, intercept: np.ndarray, steps: np.ndarray) -> Dual:
        support = np.flatnonzero(alpha.any(axis=0))
        dual_coef = alpha[:, support] * self.units[:, None]
        starts = np.searchsorted(support, self.starts)
        return Dual(support, starts, dual_coef, self.in_own_units(intercept), steps)


@dataclass(frozen=True)
class Multilabel(ManyTargets):
    """C-SVC of each column of y, which says with 1 or 0 whether a row has that label."""

    task = "multilabel"
    estimator = "SVC"
    default_metric = "accuracy"
    parameters = ("C",)
    losses = Classification.losses
    lower_bound = BY_SIGN
    noise_limit = Classification.noise_limit

    @classmethod
    def of(cls, y: np.ndarray) -> "Multilabel":
        if not np.isin(y, (0, 1)).all():
            raise ValueError("A y of several columns must hold 0 or 1 for each label.")
        plain, count = ManyTargets.of(y), y.shape[1]
        return cls(plain.starts, 2.0 * y.T.copy() - 1, np.zeros(count), 1.0, np.ones(count))  # type: ignore[arg-type]


def variant_of(kind: type[Formulation], y: Any = None, has_nu: bool = False) -> type[Formulation]:
    """The formulation that a plain one becomes for several targets, or with nu."""
    if np.ndim(y) == 2 and np.shape(y)[1] > 1:
        return Multilabel if kind is Classification else ManyTargets
    nus: dict[Any, Any] = {Classification: NuClassification, Regression: NuRegression}
    return nus.get(kind, kind) if has_nu else kind


def measure_for(formulation: type[Formulation], measure: Measure | None) -> Measure | None:
    """Centring the rows leaves a linear SVM as it is, unless it separates them from the origin."""
    return Measure.DOT if formulation is OneClass and measure is Measure.CENTRED_DOT else measure


@dataclass(frozen=True)
class _OneBlock(Regression):
    """A problem on all rows in their order, with targets and a box of any kind."""

    lower_bound: float = -1.0  # type: ignore[misc]
    noise_limit: float = Regression.noise_limit  # type: ignore[misc]


class _Variant(OvoSolver):
    """A solver that hands plain problems to the CPU's."""

    is_sequential: ClassVar[bool] = False

    def __init__(self, plain: OvoSolver) -> None:
        super().__init__(plain.formulation, plain.tol, plain._threads, plain.max_steps)
        self._plain = plain

    def _solver(self, formulation: Formulation, tol: float) -> OvoSolver:
        """It shares the scratch space of the others."""
        solver = copy(self._plain)
        solver.formulation, solver.tol = formulation, tol
        return solver

    def _each(self, gram: KernelOperator, function: Callable[[Any], None], items: Any) -> None:
        list((self._threads.map if gram.is_parallel else map)(function, items))


class _TargetsSolver(_Variant):
    is_sequential = True

    def solve(
        self,
        gram: Any,
        weights: np.ndarray,
        settings: list[Setting],
        starts: list[Start],
        solutions: Solutions,
    ) -> None:
        own = self.formulation

        def solve_target(line: int) -> None:
            problem = _OneBlock(
                own.starts, own.targets[line], 0, own.unit, own.lower_bound, own.noise_limit
            )
            part = Solutions(*(each[:, :, line : line + 1].copy() for each in solutions))
            self._solver(problem, self.tol).solve(gram, weights, settings, starts, part)
            for whole, each in zip(solutions, part, strict=True):
                whole[:, :, line] = each[:, :, 0]

        self._each(gram, solve_target, range(own.n_lines))


class _OneClassSolver(_Variant):
    """With `alpha - nu` for alpha, the sum is zero as the solver wants, and the box holds zero."""

    def solve(
        self,
        gram: Any,
        weights: np.ndarray,
        settings: list[Setting],
        starts: list[Start],
        solutions: Solutions,
    ) -> None:
        ends = np.array([0, weights.shape[1], weights.shape[1]])

        def solve_fold(place: tuple[int, int]) -> None:
            nu, own = min(settings[place[0]].nu, 1 - 1e-9), weights[place[1]]
            strips = np.array_split(np.arange(len(own)), len(own) ** 2 // (1 << 22) + 1)
            sums = np.concatenate(
                [gram.products(s, ends[:2], nu * own[None])[0, 0] for s in strips]
            )
            problem = _OneBlock(ends, sums[own > 0].mean() - sums, 0, 1.0, -nu / (1 - nu), 0.1)
            part = (solver := self._solver(problem, self.tol)).blank(1, 1)
            solver.solve(gram, own[None], [Setting(1 - nu)], [Start()], part)
            for whole, each in zip(solutions, part, strict=True):
                whole[place] = each[0, 0]
            alpha = solutions.alpha[place][0]
            alpha[:] = np.where(alpha + nu * own > 1e-12 * own, alpha + nu * own, 0)
            # As a classifier's: the target is 1 where it trained, and 0 where not.
            solutions.residual[place] += np.where(own > 0, 1, problem.targets)

        self._each(gram, solve_fold, product(range(len(settings)), range(len(weights))))


class _NuSolver(_Variant):
    def solve(
        self,
        gram: Any,
        weights: np.ndarray,
        settings: list[Setting],
        starts: list[Start],
        solutions: Solutions,
    ) -> None:
        edges = self.formulation.starts
        for pair, (a, c) in enumerate(self._pairs):
            rows = np.r_[edges[a] : edges[a + 1], edges[c] : edges[c + 1]]
            lines = np.where(rows < edges[a + 1], c - 1, a)
            problem = replace(
                self.formulation, starts=np.array([0, edges[a + 1] - edges[a], len(rows)])
            )
            if len(self._pairs) > 1:
                problem = replace(problem, order=rows, targets=np.ones(len(rows)))
            own = gram if len(self._pairs) == 1 else _block(gram, rows)
            places = [*product(range(len(settings)), range(len(weights)))]
            parts = [(settings[slot], weights[fold, rows]) for slot, fold in places]
            found = (self._threads.map if own.is_parallel else map)(
                partial(self._at_nu, own, problem), parts
            )
            for place, part in zip(places, found, strict=True):
                for whole, each in zip(solutions, part, strict=True):
                    whole[place][(lines, rows) if whole.ndim == 4 else pair] = each[0, 0, 0]

    def _at_nu(
        self, gram: KernelOperator, problem: Formulation, given: tuple[Setting, np.ndarray]
    ) -> Solutions:
        """The plain solution whose share of the largest possible `sum(abs(alpha))` is nu."""
        from scipy.optimize import brentq  # Slow to import.

        (setting, weights), start = given, Start()
        solver = type(self._plain)(problem, self.tol / 4, self._threads, self.max_steps)
        part, steps = solver.blank(1, 1), 0

        def excess(x: float) -> float:
            """Solve at the epsilon `x`, or for classes at the C whose logarithm it is."""
            nonlocal start, steps
            is_tube = problem.labels is None
            at = Setting(setting.C, x * problem.unit) if is_tube else Setting(math.exp(x))
            solver.solve(gram, weights[None], [at], [start], part)
            start, steps = Start(0, at.C), steps + part.steps.sum()
            share = np.abs(part.alpha).sum() / (problem.in_engine_units(at.C) * weights.sum())
            return 0.0 if abs(share / setting.nu - 1) < 1e-9 else share / setting.nu - 1

        if problem.labels is None:
            ends = [0.0, float(np.ptp(problem.targets)) if excess(0) > 0 else 0.0]
        else:
            ends = _bracket(excess, gram, problem, setting.nu, weights)
        excess(brentq(excess, *ends, xtol=self.tol / 10) if ends[0] < ends[1] else ends[0])
        part.steps[:] = steps
        return part


def _bracket(
    excess: Callable[[float], float],
    gram: KernelOperator,
    problem: Formulation,
    nu: float,
    weights: np.ndarray,
) -> list[float]:
    """Logarithms of C on either side of the one that gives nu."""
    sizes = [part.sum() for part in np.split(weights, problem.starts[1:2])]
    low = -math.log(gram.curvature or 1)
    if not min(sizes):  # The one class wins, at any C.
        return [low, low]
    if nu > (most := 2 * min(sizes) / sum(sizes)):
        raise UnusableKernelError(
            f"nu={nu:g} is infeasible: with classes of these sizes it can be at most {most:.4g}."
        )
    sign = np.sign(excess(low))
    for _ in range(_MOST_BRACKET_STEPS):
        # Well beyond where the sign changed, so that the solver's tolerance cannot change it back.
        if np.sign(excess(high := low + sign * _BRACKET_STEP)) != sign or not sign:
            return sorted([low - sign * _BRACKET_STEP / 8, high + sign * _BRACKET_STEP / 8])
        low = high
    raise UnusableKernelError(
        f"nu={nu:g} is too small: the classes overlap more under this kernel."
    )


def _block(gram: KernelOperator, rows: np.ndarray) -> MatrixOperator:
    if not isinstance(gram, MatrixOperator):
        raise MemoryError("nu with many classes needs a whole kernel matrix. Raise memory_limit.")
    values = aligned_empty((len(rows), padded(len(rows))), gram.values.dtype)
    values[:, : len(rows)], values[:, len(rows) :] = gram.values[np.ix_(rows, rows)], 0
    return replace(gram, values=values)


def solver_for(plain: OvoSolver) -> OvoSolver:
    """The solver of a formulation, built on the plain one that was made for it."""
    kind = plain.formulation
    if isinstance(kind, ManyTargets):
        return _TargetsSolver(plain)
    return (
        plain
        if kind.is_plain
        else (_OneClassSolver if isinstance(kind, OneClass) else _NuSolver)(plain)
    )
