"""Solves on a matrix that does not fit in memory, a working set of rows at a time.

All folds and duels share each working set. Its block is gathered once, the ordinary solver
improves it, and one pass over the rows that moved brings every residual up to date.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from svmtune.kernels.operators import KernelOperator, MatrixOperator, RowOperator
from svmtune.kernels.storage import runs
from svmtune.runtime.simd import LANES, padded
from svmtune.solver.path import BOUNDED_SHARE, MAX_GROWTH, WAYPOINT_TOL
from svmtune.svm.formulation import Classification, Formulation, class_pairs, row_pairs, row_targets
from svmtune.svm.ovo import COLD, OvoSolver, Setting, Solutions, Start, in_engine_units

_NEARLY_VIOLATING = 0.05  # As a share of the widest gap.
_FEW_ROWS = 2048  # A smaller working set would save nothing.

# A working set is solved to this share of the whole problem's gap. More would be undone later.
_GAP_SHARE = 0.1
_TILE_ROWS, _TILE_COLUMNS = 48, 2048


class Survey(NamedTuple):
    # For each fold and duel:
    gap: np.ndarray
    intercept: np.ndarray
    # For each coefficient, how far beyond the middle of the gap it is pulled:
    rise: np.ndarray
    fall: np.ndarray


class Conditions:
    """A model here is one setting's part of `Solutions`, so its first axis is the fold."""

    def __init__(self, formulation: Formulation, weights: np.ndarray) -> None:
        self.weights, self._formulation = weights, formulation
        targets, widths, self._duels = (
            row_targets(formulation),
            weights[:, None],
            row_pairs(formulation),
        )
        self.target, self._lo, self._hi = targets * (widths > 0), -widths, widths
        if isinstance(formulation, Classification):
            self._lo, self._hi = -widths * (targets < 0), widths * (targets > 0)
        self._random = np.random.default_rng(0)

    def carry(self, model: Solutions, old: float, new: float) -> None:
        """From one C to another. Where many coefficients are at their bound, all grow with it."""
        if old in (0, new):
            return
        (old_lo, old_hi), (lo, hi), b = self._box(old), self._box(new), model.b
        at_lo, at_hi = (b <= old_lo) & (b != 0), (b >= old_hi) & (b != 0)
        is_outside = ((b < lo) | (b > hi)).any()
        if is_outside or (at_lo | at_hi).sum() > BOUNDED_SHARE * np.count_nonzero(b):
            b[:] = np.select([at_lo, at_hi], [lo, hi], (b * (new / old)).clip(lo, hi))
            model.residual[:] = self.target - (self.target - model.residual) * (new / old)

    def survey(self, model: Solutions, setting: Setting) -> Survey:
        (lo, hi), b, epsilon = (
            self._box(setting.penalty),
            model.b,
            in_engine_units(setting.epsilon, self._formulation),
        )
        rise = np.where(b < hi, model.residual + np.where(b < 0, epsilon, -epsilon), -np.inf)
        fall = np.where(b > lo, np.where(b > 0, epsilon, -epsilon) - model.residual, -np.inf)
        top, depth = (self._by_pair(np.maximum, pulls, -np.inf) for pulls in (rise, fall))
        # A side is empty when a class has no rows to train on; the other class then wins.
        middle = (np.nan_to_num(top, neginf=0) - np.nan_to_num(depth, neginf=0)) / 2
        is_free = (lo < b) & (b < hi) & (b != 0)
        counts = self._by_pair(np.add, is_free.astype(float), 0)
        sums = self._by_pair(np.add, np.where(is_free, rise, 0), 0)
        rise -= middle[:, self._duels]
        fall += middle[:, self._duels]
        return Survey(top + depth, np.where(counts > 0, sums / counts.clip(1), middle), rise, fall)

    def working_set(self, survey: Survey, is_open: np.ndarray, most: int) -> np.ndarray:
        """Ascending rows, of every class, drawn with a preference for those that violate most.

        The very worst alone would not do. They tend to err alike, so mending them overshoots on the
        others, and the solver swings between two sets.
        """
        worst = np.unravel_index(np.where(is_open, survey.gap, 0).argmax(), is_open.shape)
        pulls = np.maximum(survey.rise, survey.fall)
        keenest = pulls.max(axis=(0, 1), where=is_open[:, self._duels], initial=-np.inf)
        keenest = keenest / survey.gap[worst] + _NEARLY_VIOLATING
        draws = self._random.exponential(size=len(keenest))
        keys = np.where(keenest > 0, keenest**2 / draws, keenest)
        count = min(most, max(2 * int((keys > 0).sum()), _FEW_ROWS), len(keys))
        # The worst pair makes sure of progress.
        starts, in_worst = self._formulation.starts, self._duels == worst[1]
        keys[starts[:-1][np.diff(starts) > 0]] = np.inf
        for side in (survey.rise, survey.fall):
            keys[side[worst[0]].max(axis=0, where=in_worst, initial=-np.inf).argmax()] = np.inf
        return np.sort(np.argpartition(-keys, count - 1)[:count])

    def lengths(self, b: np.ndarray) -> np.ndarray:
        """The Euclidean length of each duel's coefficients."""
        return self._by_pair(np.hypot, b, 0)

    def _box(self, penalty: float) -> tuple[np.ndarray, np.ndarray]:
        """Rounded just as the solver's is."""
        size = in_engine_units(penalty, self._formulation)
        return size * self._lo, size * self._hi

    def _by_pair(self, combine: np.ufunc, values: np.ndarray, empty: float) -> np.ndarray:
        spans = pairwise(self._formulation.starts)
        by_class = np.stack(
            [combine.reduce(values[..., a:b], -1, initial=empty) for a, b in spans], -1
        )
        first, second = class_pairs(self._formulation.n_classes).T
        return combine(by_class[:, second - 1, first], by_class[:, first, second])


def solve_on(
    solver: OvoSolver,
    gram: KernelOperator,
    weights: np.ndarray,
    settings: list[Setting],
    starts: list[Start],
    solutions: Solutions,
) -> None:
    """As `OvoSolver.solve`, however the matrix is stored."""
    if isinstance(gram, MatrixOperator):
        solver.solve(gram, weights, settings, starts, solutions)
        return
    conditions = Conditions(solver.formulation, weights)
    sample = np.unique(np.linspace(0, weights.shape[1] - 1, 32).astype(int))
    limits = solver.path_settings(gram.among(sample))
    easy_penalty = limits.easy_penalty * solver.formulation.unit
    for slot, (setting, start) in enumerate(zip(settings, starts, strict=True)):
        model = Solutions(*(part[slot] for part in solutions))
        model.steps[:], old = 0, start.penalty
        if start.slot == COLD:
            model.b[:], model.residual[:] = 0, conditions.target
        else:
            model.b[:], model.residual[:] = solutions.b[start.slot], solutions.residual[start.slot]
        for penalty in _waypoints(old, setting.penalty, easy_penalty):
            conditions.carry(model, old, penalty)
            is_last, old = penalty == setting.penalty, penalty
            tol = solver.tol if is_last else max(solver.tol, WAYPOINT_TOL)
            _improve(solver, gram, conditions, setting._replace(penalty=penalty), tol, model)
            model.noise[:] = limits.entry_error * conditions.lengths(model.b)
            if not (is_last or model.noise.max() <= limits.max_noise):
                model.gap[:] = np.inf
                break


def _waypoints(old: float, new: float, easy: float) -> list[float]:
    penalties = [new]
    while penalties[0] > (1.5 * MAX_GROWTH * old if old else easy):
        penalties.insert(0, penalties[0] / MAX_GROWTH)
    return penalties


def _improve(
    solver: OvoSolver,
    gram: RowOperator,
    conditions: Conditions,
    setting: Setting,
    tol: float,
    model: Solutions,
) -> None:
    while True:
        survey = conditions.survey(model, setting)
        model.gap[:], model.intercept[:] = survey.gap, survey.intercept
        is_open = (survey.gap >= tol) & (model.steps < solver.max_steps)
        if not is_open.any():
            return
        rows = conditions.working_set(survey, is_open, gram.store.working_rows)
        part_tol = max(0.9 * tol, _GAP_SHARE * survey.gap[is_open].max())
        steps_left = solver.max_steps - int(model.steps[is_open].min())
        part_solver = OvoSolver(solver.formulation.subset(rows), part_tol, gram.threads, steps_left)
        part = part_solver.blank(1, len(model.b))
        part.b[0], part.residual[0] = model.b[..., rows], model.residual[..., rows]
        weights, warm = conditions.weights.take(rows, axis=1), Start(0, setting.penalty)
        part_solver.solve(gram.among(rows), weights, [setting], [warm], part)
        changes = part.b[0] - model.b[..., rows]
        model.b[..., rows] = part.b[0]
        model.steps[:] += part.steps[0]
        if not part.steps[0][is_open].any() and not changes.any():
            return
        moved = changes.any(axis=(0, 1))
        _update(gram, solver.formulation.starts, rows[moved], changes[..., moved], model.residual)


def _update(
    gram: RowOperator,
    starts: np.ndarray,
    rows: np.ndarray,
    changes: np.ndarray,
    residual: np.ndarray,
) -> None:
    """Take what the `changes` of the ascending `rows` add to the margins off the residual."""
    slots, edges = gram.store.fetch(rows), np.searchsorted(rows, starts)
    strips = [
        (number, some)
        for number, ends in enumerate(pairwise(edges))
        for some in runs(*ends, _TILE_ROWS)
    ]

    def update_span(span: tuple[int, slice]) -> None:
        own, columns = span
        whole = slice(columns.start - columns.start % LANES, padded(columns.stop))
        inner = slice(columns.start - whole.start, columns.stop - whole.start)
        for other, some in strips:
            tile = gram.tile(slots[some], whole)[:, inner].astype(float)
            if other == own:
                pulls = changes[..., some].reshape(-1, len(tile)) @ tile
                residual[..., columns] -= pulls.reshape(*changes.shape[:2], -1)
            else:
                pulls = changes[:, own - (own > other), some] @ tile
                residual[:, other - (other > own), columns] -= pulls

    classes = enumerate(pairwise(starts))
    spans = [(own, columns) for own, ends in classes for columns in runs(*ends, _TILE_COLUMNS)]
    gram.threads.map(update_span, spans)
