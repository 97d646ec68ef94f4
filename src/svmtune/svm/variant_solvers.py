"""Solves the nu, one-class and many-target SVMs, by calls to any solver of C-SVC and SVR."""

import math
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from svmtune.kernels.factors import FactorOperator
from svmtune.kernels.operators import KernelOperator, MatrixOperator, UnusableKernelError
from svmtune.runtime.compiler import in_python
from svmtune.solver.nu import FIRST_EPSILON, MOST_GUESSES, first_guess, highest_C, next_guess
from svmtune.svm.formulation import Formulation, Regression
from svmtune.svm.ovo import COLD, OvoSolver, Setting, Solutions, Start
from svmtune.svm.variants import ManyTargets, OneClass
from svmtune.svm.working_sets import WorkingSetSolver

_PROBES = 64  # The rows whose kernel values show a one-class solve where to start.


@dataclass(frozen=True)
class _OneTarget(Regression):
    """A problem on all rows in their order, with a box of any kind."""

    lower_bound: float = -1.0  # type: ignore[misc]
    noise_limit: float = Regression.noise_limit  # type: ignore[misc]
    loose_tol: float = Regression.loose_tol  # type: ignore[misc]


class _Variant(OvoSolver):
    """A solver that hands plain problems to another."""

    def __init__(self, plain: WorkingSetSolver) -> None:
        super().__init__(plain.formulation, plain.tol, plain._threads, plain.max_steps)
        self._plain = plain

    def _plain_with(self, **changes: Any) -> WorkingSetSolver:
        """It shares the scratch space of the others."""
        solver = copy(self._plain)
        vars(solver).update(changes)
        return solver


class _TargetsSolver(_Variant):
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
            problem = _OneTarget(
                starts=own.starts,
                targets=own.targets[line],
                centre=0,
                unit=own.unit,
                lower_bound=own.lower_bound,
                noise_limit=own.noise_limit,
                loose_tol=own.loose_tol,
            )
            part = Solutions(*(each[:, :, line : line + 1].copy() for each in solutions))
            self._plain_with(formulation=problem).solve(gram, weights, settings, starts, part)
            for whole, each in zip(solutions, part, strict=True):
                whole[:, :, line] = each[:, :, 0]

        list((self._threads.map if gram.is_parallel else map)(solve_target, range(own.n_lines)))


class _OneClassSolver(_Variant):
    """SMO keeps the sum of alpha, so it needs only a start whose sum is nu times the weights'."""

    is_sequential = False

    def solve(
        self,
        gram: Any,
        weights: np.ndarray,
        settings: list[Setting],
        starts: list[Start],
        solutions: Solutions,
    ) -> None:
        for slot, (setting, start) in enumerate(zip(settings, starts, strict=True)):
            model = Solutions(*(part[slot : slot + 1] for part in solutions))
            alpha, residual = model.alpha[0], model.residual[0]
            # At 1 every alpha would be at its bound, and nothing would settle the intercept.
            nu = min(setting.nu, 1 - 1e-9)
            if start.slot == COLD or not np.allclose(alpha.sum(axis=2).T, nu * weights.sum(axis=1)):
                alpha[:, 0], residual[:, 0] = self._start(gram, weights, nu), weights > 0
                self._plain.subtract(gram, alpha, residual)
            solver = self._plain_with(alpha_share=nu)
            solver.solve(gram, weights, [Setting(1.0)], [Start(0, 1.0)], model)
            model.intercept[:] -= 1  # A classifier's margin is at 1, and this one's at 0.

    def _start(self, gram: Any, weights: np.ndarray, nu: float) -> np.ndarray:
        """(folds, rows): alpha at its bound where the rows are the sparsest, and otherwise zero."""
        probes, scarcity = np.zeros((2, 1, 1, weights.shape[1]))
        n_inliers = self.formulation.starts[1]
        probes[..., : n_inliers : n_inliers // _PROBES + 1] = 1
        self._plain.subtract(gram, probes, scarcity)
        # Rows that are sparse for the same reason would overshoot together, so chance has a say.
        ranks = np.argsort(np.argsort(-scarcity.ravel()[:n_inliers], kind="stable"))
        order = np.argsort(
            (ranks + 1) * np.random.default_rng(0).exponential(size=n_inliers) ** 0.5
        )
        own, alpha = weights[:, order], np.zeros(weights.shape)
        totals = own.cumsum(axis=1)
        alpha[:, order] = (nu * totals[:, -1:] - (totals - own)).clip(0, own)
        return alpha


class _NuSolver(_Variant):
    """The solver of a whole matrix takes nu itself. Any other is given guess after guess."""

    def solve(
        self,
        gram: Any,
        weights: np.ndarray,
        settings: list[Setting],
        starts: list[Start],
        solutions: Solutions,
    ) -> None:
        if self.formulation.labels is not None:
            sizes = np.add.reduceat(
                np.pad(weights, [(0, 0), (0, 1)]), self.formulation.starts[:-1], 1
            )
            require_feasible(max(setting.nu for setting in settings), sizes)
        if isinstance(gram, MatrixOperator):
            self._plain.solve(gram, weights, settings, starts, solutions)
            return
        is_rough = isinstance(gram, FactorOperator) and gram.nystrom
        # An approximate model saves time by one C for all of its class pairs.
        every = np.arange(len(self._pairs))
        groups = [every] if is_rough else every[:, None]
        for slot, fold, pairs in product(range(len(settings)), range(len(weights)), groups):
            is_own = np.isin(self.formulation.row_pairs, pairs)
            part = self._at_nu(
                gram,
                weights[fold] * np.isin(self.formulation.row_classes, self._pairs[pairs]),
                settings[slot],
                is_own,
            )
            for whole, each in zip(solutions, part, strict=True):
                places = is_own if whole.ndim == 4 else pairs
                whole[slot, fold][places] = each[0, 0][places]

    def _at_nu(
        self, gram: KernelOperator, weights: np.ndarray, setting: Setting, is_own: np.ndarray
    ) -> Solutions:
        part, start, steps = self.blank(1, 1), Start(), 0.0

        def share_at(plain: Setting) -> float:
            nonlocal start, steps
            self._plain.solve(gram, weights[None], [plain], [start], part)  # type: ignore[arg-type]
            start, steps = Start(0, plain.C), steps + part.steps
            room = self.formulation.in_engine_units(plain.C) * (is_own @ weights).sum()
            return float(np.abs(part.alpha[0, 0][is_own]).sum() / room) if room else 0.0

        plain_setting(share_at, setting, self.formulation, gram.curvature or 1.0, self.tol)
        part.steps[:] = steps
        return part


def require_feasible(nu: float, sizes: np.ndarray) -> None:
    """`sizes` has the weight of each class along its last axis."""
    largest = sizes.max(axis=-1)
    smallest = sizes.min(axis=-1, where=sizes > 0, initial=np.inf).clip(max=largest)
    most = np.min(2 * smallest / (smallest + largest).clip(1e-300), where=largest > 0, initial=1)
    if nu > most * (1 + 1e-12):
        raise UnusableKernelError(
            f"nu={nu:g} is infeasible: with classes of these sizes it can be at most {most:.4g}."
        )


def plain_setting(
    share_at: Callable[[Setting], float],
    setting: Setting,
    formulation: Formulation,
    curvature: float,
    tol: float,
) -> Setting:
    """The C or the epsilon at which alpha fills the share nu of its box. It is tried last."""
    is_tube = formulation.labels is None
    highest = math.inf if is_tube else math.log(in_python(highest_C)(tol, curvature))
    guess = in_python(first_guess)(math.log(FIRST_EPSILON if is_tube else 1 / curvature), 0)
    for _ in range(MOST_GUESSES):
        value = math.exp(guess.at)
        plain = Setting(setting.C, value * formulation.unit) if is_tube else Setting(value)
        if not ((share := share_at(plain)) or is_tube):
            break
        guess = in_python(next_guess)(guess, share / setting.nu, highest)
        if abs(math.exp(guess.at) - value) < tol * (1 if is_tube else value):
            break
    return plain


def solver_for(plain: WorkingSetSolver) -> OvoSolver:
    """The solver of a formulation, built on the plain one that was made for it."""
    kind = plain.formulation
    if kind.is_plain:
        return plain
    if isinstance(kind, ManyTargets):
        return _TargetsSolver(plain)
    return _OneClassSolver(plain) if isinstance(kind, OneClass) else _NuSolver(plain)
