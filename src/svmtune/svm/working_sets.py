"""Solves on a matrix that does not fit in memory, a working set of rows at a time.

All folds and class pairs share each working set. Its block is gathered once, the ordinary solver
improves it, and one pass over the rows that moved brings every residual up to date.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from svmtune.kernels.operators import MatrixOperator, RowOperator
from svmtune.kernels.storage import runs
from svmtune.runtime.simd import SIMD_WIDTH, padded
from svmtune.solver.conjugate import row_effect
from svmtune.solver.path import BOUNDED_SHARE, MAX_GROWTH, WAYPOINT_TOL
from svmtune.solver.smo import RUNAWAY
from svmtune.svm.formulation import Formulation, class_pairs
from svmtune.svm.losses import box_and_ridge, explain_runaway
from svmtune.svm.ovo import COLD, MatrixSolver, Setting, Solutions, Start

_NEARLY_VIOLATING = 0.05  # As a share of the largest KKT violation.
_FEW_ROWS = 2048  # A smaller working set would save nothing.

# A working set is solved to this share of the whole violation. More would be undone later.
_VIOLATION_SHARE = 0.1
_TILE_ROWS, _TILE_COLUMNS = 48, 2048


class Violations(NamedTuple):
    """How far one setting's models are from their KKT conditions."""

    # For each fold and class pair:
    violation: np.ndarray
    intercept: np.ndarray
    # For each alpha, by how much it violates them on the way up, and on the way down:
    rise: np.ndarray
    fall: np.ndarray


class KktConditions:
    """The KKT conditions of all folds and class pairs at once.

    A model here is one setting's part of `Solutions`, so its first axis is the fold.
    """

    def __init__(self, formulation: Formulation, weights: np.ndarray) -> None:
        self.weights, self._formulation, self._pairs = weights, formulation, formulation.row_pairs
        widths = weights[:, None]
        self.target = formulation.row_targets() * (widths > 0)
        self._lo, self._hi = (widths * bound for bound in formulation.unit_box)
        self._random = np.random.default_rng(0)

    def carry(self, model: Solutions, old: float, new: float) -> None:
        """Move a model to another C. Where many alphas are at their bound, all grow with it."""
        if old in (0, new):
            return
        (old_lo, old_hi), (lo, hi), alpha = self._box(old), self._box(new), model.alpha
        at_lo, at_hi = (alpha <= old_lo) & (alpha != 0), (alpha >= old_hi) & (alpha != 0)
        is_outside = ((alpha < lo) | (alpha > hi)).any()
        if is_outside or (at_lo | at_hi).sum() > BOUNDED_SHARE * np.count_nonzero(alpha):
            alpha[:] = np.select([at_lo, at_hi], [lo, hi], (alpha * (new / old)).clip(lo, hi))
            model.residual[:] = self.target - (self.target - model.residual) * (new / old)

    def check(self, model: Solutions, setting: Setting) -> Violations:
        C, alpha = self._formulation.engine_C(setting.C, setting.is_squared), model.alpha
        lo, hi, ridge = box_and_ridge(self._lo, self._hi, C, setting.is_squared)
        residual = model.residual - ridge * alpha if setting.is_squared else model.residual
        epsilon = self._formulation.in_engine_units(setting.epsilon)
        rise = np.where(alpha < hi, residual + np.where(alpha < 0, epsilon, -epsilon), -np.inf)
        fall = np.where(alpha > lo, np.where(alpha > 0, epsilon, -epsilon) - residual, -np.inf)
        top, depth = (self._by_pair(np.maximum, side, -np.inf) for side in (rise, fall))
        # A side is empty when a class has no rows to train on; the other class then wins.
        middle = (np.nan_to_num(top, neginf=0) - np.nan_to_num(depth, neginf=0)) / 2
        is_free = (lo < alpha) & (alpha < hi) & (alpha != 0)
        counts = self._by_pair(np.add, is_free.astype(float), 0)
        sums = self._by_pair(np.add, np.where(is_free, rise, 0), 0)
        rise -= middle[:, self._pairs]
        fall += middle[:, self._pairs]
        intercept = np.where(counts > 0, sums / counts.clip(1), middle)
        return Violations(top + depth, intercept, rise, fall)

    def working_set(self, found: Violations, is_open: np.ndarray, most: int) -> np.ndarray:
        """Ascending rows, of every class, drawn with a preference for those that violate most.

        The very worst alone would not do. They tend to err alike, so mending them overshoots on the
        others, and the solver swings between two sets.
        """
        worst = np.unravel_index(np.where(is_open, found.violation, 0).argmax(), is_open.shape)
        either = np.maximum(found.rise, found.fall)
        excess = either.max(axis=(0, 1), where=is_open[:, self._pairs], initial=-np.inf)
        excess = excess / found.violation[worst] + _NEARLY_VIOLATING
        draws = self._random.exponential(size=len(excess))
        keys = np.where(excess > 0, excess**2 / draws, excess)
        count = min(most, max(2 * int((keys > 0).sum()), _FEW_ROWS), len(keys))
        # The worst pair makes sure of progress.
        starts, in_worst = self._formulation.starts, self._pairs == worst[1]
        keys[starts[:-1][np.diff(starts) > 0]] = np.inf
        for side in (found.rise, found.fall):
            keys[side[worst[0]].max(axis=0, where=in_worst, initial=-np.inf).argmax()] = np.inf
        return np.sort(np.argpartition(-keys, count - 1)[:count])

    def lengths(self, alpha: np.ndarray) -> np.ndarray:
        """The Euclidean length of each class pair's coefficients."""
        return self._by_pair(np.hypot, alpha, 0)

    def _box(self, C: float) -> tuple[np.ndarray, np.ndarray]:
        """The bounds of alpha, rounded just as the solver's are."""
        size = self._formulation.in_engine_units(C)
        return size * self._lo, size * self._hi

    def _by_pair(self, combine: np.ufunc, values: np.ndarray, empty: float) -> np.ndarray:
        spans = pairwise(self._formulation.starts)
        by_class = np.stack(
            [combine.reduce(values[..., a:alpha], -1, initial=empty) for a, alpha in spans], -1
        )
        first, second = class_pairs(self._formulation.n_classes).T
        return combine(by_class[:, second - 1, first], by_class[:, first, second])


class WorkingSetSolver(MatrixSolver):
    """The CPU's solver. It takes a matrix that is whole as one working set."""

    alpha_share = 0.0  # The sum of alpha over that of the weights. Only one class has any.

    def subtract(self, gram: Any, alpha: np.ndarray, residual: np.ndarray) -> None:
        """Take `K alpha` off the residual of each fold, where there is one class pair."""
        if isinstance(gram, MatrixOperator):
            for own, out in zip(alpha[:, 0], residual[:, 0], strict=True):
                rows = np.flatnonzero(own)
                out += row_effect(gram.values.ravel(), gram.values.shape[1], rows, own[rows])[
                    : len(out)
                ]
            return
        rows = np.flatnonzero(alpha.any(axis=(0, 1)))
        for some in runs(0, len(rows), gram.working_rows):
            self._update(gram, rows[some], alpha[..., rows[some]], residual)

    def solve(
        self,
        gram: MatrixOperator | RowOperator,
        weights: np.ndarray,
        settings: list[Setting],
        starts: list[Start],
        solutions: Solutions,
    ) -> None:
        if isinstance(gram, MatrixOperator):
            super().solve(gram, weights, settings, starts, solutions)
            return
        conditions, path = KktConditions(self.formulation, weights), self.path_settings(gram)
        for slot, (setting, start) in enumerate(zip(settings, starts, strict=True)):
            model = Solutions(*(part[slot] for part in solutions))
            model.steps[:], old = 0, start.C
            if start.slot == COLD:
                model.alpha[:], model.residual[:] = 0, conditions.target
            else:
                model.alpha[:] = solutions.alpha[start.slot]
                model.residual[:] = solutions.residual[start.slot]
            if setting.is_squared:  # Any solution is within the box of any C.
                old = setting.C
            for C in waypoints(old, setting.C, path.easy_C * self.formulation.unit):
                conditions.carry(model, old, C)
                is_last, old = setting.C == C, C
                tol = self.tol if is_last else max(self.tol, WAYPOINT_TOL)
                self._improve(gram, conditions, setting._replace(C=C), tol, model)
                model.noise[:] = path.entry_error * conditions.lengths(model.alpha)
                if not (is_last or model.noise.max() <= path.max_noise):
                    model.violation[:] = np.inf
                    break

    def _improve(
        self,
        gram: Any,
        conditions: KktConditions,
        setting: Setting,
        tol: float,
        model: Solutions,
    ) -> None:
        """Solve one working set after another, until the KKT conditions hold to `tol`."""
        first_violation = 0.0
        while True:
            found = conditions.check(model, setting)
            model.violation[:], model.intercept[:] = found.violation, found.intercept
            first_violation = first_violation or max(found.violation.max(), 1.0)
            if setting.is_squared and not found.violation.max() <= RUNAWAY * first_violation:
                explain_runaway(gram)
                return
            is_open = (found.violation >= tol) & (model.steps < self.max_steps)
            if not is_open.any():
                return
            rows = conditions.working_set(found, is_open, gram.working_rows)
            part_tol = max(0.9 * tol, _VIOLATION_SHARE * found.violation[is_open].max())
            steps_left = self.max_steps - int(model.steps[is_open].min())
            solver = MatrixSolver(self.formulation.subset(rows), part_tol, gram.threads, steps_left)
            part = solver.blank(1, len(model.alpha))
            part.alpha[0], part.residual[0] = model.alpha[..., rows], model.residual[..., rows]
            weights = conditions.weights.take(rows, axis=1)
            solver.solve(gram.among(rows), weights, [setting], [Start(0, setting.C)], part)
            changes = part.alpha[0] - model.alpha[..., rows]
            model.alpha[..., rows] = part.alpha[0]
            model.steps[:] += part.steps[0]
            if not part.steps[0][is_open].any() and not changes.any():
                return
            moved = changes.any(axis=(0, 1))
            self._update(gram, rows[moved], changes[..., moved], model.residual)

    def _update(
        self, gram: RowOperator, rows: np.ndarray, changes: np.ndarray, residual: np.ndarray
    ) -> None:
        _update(gram, self.formulation.starts, rows, changes, residual)


def waypoints(old: float, new: float, easy: float) -> list[float]:
    """The values of C to solve at on the way from `old`, or from nothing, to `new`."""
    values = [new]
    while values[0] > (1.5 * MAX_GROWTH * old if old else easy):
        values.insert(0, values[0] / MAX_GROWTH)
    return values


def _update(
    gram: RowOperator,
    starts: np.ndarray,
    rows: np.ndarray,
    changes: np.ndarray,
    residual: np.ndarray,
) -> None:
    """Take what the `changes` of the ascending `rows` add to `K alpha` off the residual."""
    slots, edges = gram.store.fetch(rows), np.searchsorted(rows, starts)
    strips = [
        (number, some)
        for number, ends in enumerate(pairwise(edges))
        for some in runs(*ends, _TILE_ROWS)
    ]

    def update_span(span: tuple[int, slice]) -> None:
        own, columns = span
        whole = slice(columns.start - columns.start % SIMD_WIDTH, padded(columns.stop))
        inner = slice(columns.start - whole.start, columns.stop - whole.start)
        for other, some in strips:
            tile = gram.tile(slots[some], whole)[:, inner].astype(float)
            if other == own:
                sums = changes[..., some].reshape(-1, len(tile)) @ tile
                residual[..., columns] -= sums.reshape(*changes.shape[:2], -1)
            else:
                sums = changes[:, own - (own > other), some] @ tile
                residual[:, other - (other > own), columns] -= sums

    classes = enumerate(pairwise(starts))
    spans = [(own, columns) for own, ends in classes for columns in runs(*ends, _TILE_COLUMNS)]
    gram.threads.map(update_span, spans)
