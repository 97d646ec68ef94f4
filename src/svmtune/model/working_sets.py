"""Solves on a matrix that does not fit in memory, by solving on some of its rows at a time.

All folds and duels share each working set. Its block is gathered once, the ordinary solver
improves it, and one pass over the rows that moved brings every residual up to date.
"""

from itertools import pairwise

import numpy as np

from svmtune.kernels.gram import AnyGram, Gram, RowGram
from svmtune.kernels.storage import runs
from svmtune.model.conditions import Conditions
from svmtune.model.duel_loop import COLD
from svmtune.model.duels import DuelSolver, Setting, Start
from svmtune.model.solutions import Solutions
from svmtune.runtime.lanes import LANES, padded
from svmtune.solver.path import MAX_GROWTH, WAYPOINT_TOL

# A working set is solved to this share of the whole problem's gap. More would be undone later.
_GAP_SHARE = 0.1
_TILE_ROWS, _TILE_COLUMNS = 48, 2048


def solve_on(
    solver: DuelSolver,
    gram: AnyGram,
    weights: np.ndarray,
    settings: list[Setting],
    starts: list[Start],
    solutions: Solutions,
) -> None:
    """As `DuelSolver.solve`, however the matrix is stored."""
    if isinstance(gram, Gram):
        solver.solve(gram, weights, settings, starts, solutions)
        return
    conditions = Conditions(solver.layout, weights)
    sample = np.unique(np.linspace(0, weights.shape[1] - 1, 32).astype(int))
    limits = solver.path_settings(gram.among(sample))
    easy_penalty = limits.easy_penalty * solver.layout.unit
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
    solver: DuelSolver,
    gram: RowGram,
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
        part_solver = DuelSolver(solver.layout.subset(rows), part_tol, gram.threads, steps_left)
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
        _update(gram, solver.layout.starts, rows[moved], changes[..., moved], model.residual)


def _update(
    gram: RowGram, starts: np.ndarray, rows: np.ndarray, changes: np.ndarray, residual: np.ndarray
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
