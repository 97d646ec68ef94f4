"""Solves one programme in rounds: pick the active variables, improve them, update the residual."""

from typing import NamedTuple

import numpy as np

from svmtune.runtime.compiler import inlined, subroutine
from svmtune.runtime.lanes import LANES, largest, like, load, select, total
from svmtune.runtime.pointers import Pointer
from svmtune.solver.newton import newton_step
from svmtune.solver.pair_steps import pair_steps
from svmtune.solver.problem import (
    MAX_NEWTON_VARIABLES,
    ActiveSet,
    Problem,
    Workspace,
    commit,
    set_pulls,
)

# Work is counted in variables visited by pair steps. A step's fixed cost is worth this many.
_STEP_OVERHEAD = 200
# Above this share of the variables, packing them costs more than it saves.
_PACKED_SHARE = 0.4
# Rounds are kept to a few hundredths of a second, since only between them can a solve be stopped.
_MAX_ROUND_WORK = 30_000_000


class Limits(NamedTuple):
    max_steps: int
    flat: float  # The least curvature that a pair step divides by.
    stop: Pointer  # One flag, which another thread may raise.


@subroutine
def _survey(problem: Problem, n: int) -> tuple[float, float, int, float]:
    """The highest pull that can rise, the lowest that can fall, the free count and the intercept.

    The solution is optimal when the first is no higher than the second.
    """
    b, epsilon = problem.b, problem.epsilon[0]
    tops, depths = like(b, -np.inf), like(b, -np.inf)
    counts, sums = like(b, 0), like(b, 0)
    for k in range(0, n, LANES):
        value, residual = load(b, k), load(problem.residual, k)
        can_rise, can_fall = value < load(problem.hi, k), value > load(problem.lo, k)
        rising = select(value < 0, residual + epsilon, residual - epsilon)
        falling = select(value > 0, residual - epsilon, residual + epsilon)
        tops = max(select(can_rise, rising, -np.inf), tops)
        depths = max(select(can_fall, 0 - falling, -np.inf), depths)
        is_free = select(can_rise, select(can_fall, select(value != 0, like(b, 1), 0), 0), 0)
        counts += is_free
        sums += select(is_free > 0, rising, 0)
    top, bottom, free = largest(tops), -largest(depths), total(counts)
    if free > 0:
        intercept = total(sums) / free
    else:
        # A side is empty when a class has no rows to train on; the other class then wins.
        intercept = (top if top > -np.inf else 0.0) / 2 + (bottom if bottom < np.inf else 0.0) / 2
    return top, bottom, int(free), intercept


@subroutine
def _activate(
    problem: Problem, n: int, active: ActiveSet, middle: float, reach: float
) -> tuple[int, int]:
    """Pack the variables that are on the wrong side of `middle`, or within `reach` of it.

    Returns their count and its padding to whole vectors. If they are many, all are taken.
    """
    count, epsilon = 0, problem.epsilon[0]
    for k in range(n):
        value, residual = problem.b[k], problem.residual[k]
        active.rows[count] = k
        rising = residual + (epsilon if value < 0 else -epsilon)
        falling = residual - (epsilon if value > 0 else -epsilon)
        rises = (value < problem.hi[k]) & (rising >= middle - reach)
        count += rises | ((value > problem.lo[k]) & (falling <= middle + reach))
    width = (count + LANES - 1) // LANES * LANES
    if width > _PACKED_SHARE * n:
        count = width = n
    for a in range(width):
        row = a if width == n else (active.rows[a] if a < count else 0)
        active.rows[a], active.b[a], active.offsets[a] = row, problem.b[row], -1
        # Only differences matter, and centring leaves float32 the most digits for them.
        active.residual[a] = problem.residual[row] - middle
        active.diagonal[a] = problem.diagonal[row]
        set_pulls(problem, active, a)
    for a in range(count, width):
        active.rise[a], active.fall[a] = -np.inf, np.inf
    return count, width


@inlined
def solve(
    problem: Problem, n: int, workspace: Workspace, tol: float, limits: Limits, steps: int
) -> tuple[int, float, float]:
    """Refine b and the residual in place. Returns the step count, the gap and the intercept."""
    active, work = workspace.active, 0
    while True:
        top, bottom, free, intercept = _survey(problem, n)
        gap = top - bottom
        if not gap >= tol or steps >= limits.max_steps or limits.stop[0]:
            return steps, gap, intercept
        # Try Newton once pair steps have cost as much as it would: at worst that doubles the work.
        newton_work = free * (free * (free // 12 + 20) + n // 4)
        can_newton = 2 < free <= MAX_NEWTON_VARIABLES
        if can_newton and work > newton_work:
            newton_step(problem, n, workspace)
            work = 0
            continue
        count, width = _activate(problem, n, active, (top + bottom) / 2, gap / 4)
        step_work = width + _STEP_OVERHEAD
        # Rounds on all variables are short, in the hope that fewer will be active after them.
        limit = max(2 * free, n // 8 + 10) if width == n else 10 * count
        if can_newton:
            limit = min(limit, max((newton_work - work) // step_work, count // 2))
        limit = min(min(limit, _MAX_ROUND_WORK // step_work), limits.max_steps - steps)
        taken = pair_steps(problem, n, active, width, 0.9 * tol, limits.flat, limit)
        if taken == 0:
            return steps, gap, intercept
        moved = commit(problem, n, active.rows, active.b, count)
        workspace.entries_read[0] += 2 * taken * width + moved * n
        steps += taken
        work += taken * step_work
