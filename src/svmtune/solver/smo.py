"""Sequential minimal optimisation (SMO), in rounds on an active set of variables."""

from typing import NamedTuple

import numpy as np

from svmtune.runtime.compiler import ZERO, Pointer, offset, subroutine
from svmtune.runtime.simd import (
    SIMD_WIDTH,
    iota,
    largest,
    like,
    load,
    rough_reciprocal,
    select,
    store,
    total,
)
from svmtune.solver.newton import newton_step
from svmtune.solver.problem import (
    FLOAT32_RIDGE,
    MAX_NEWTON_VARIABLES,
    ActiveSet,
    Problem,
    Workspace,
    commit,
    set_gradient_terms,
    stops_at_zero,
)

# Work is counted in variables visited by SMO steps. A step's fixed cost is worth this many.
_STEP_OVERHEAD = 200
# Above this share of the variables, packing them costs more than it saves.
_PACKED_SHARE = 0.4
# Rounds are kept to a few hundredths of a second, since only between them can a solve be stopped.
_MAX_ROUND_WORK = 30_000_000
# Without a box, an indefinite matrix has no optimum. This growth of the violation shows it.
RUNAWAY = 1e4


class Limits(NamedTuple):
    """What ends a solve early, and what bounds its steps."""

    max_steps: int
    flat: float  # The least curvature that an SMO step divides by.
    stop: Pointer  # One flag, which another thread may raise.


@subroutine
def _update_and_pick_first(
    active: ActiveSet, width: int, row_i: Pointer, row_j: Pointer, step: float
) -> int:
    """Apply a step to the residual, and pick the variable with the steepest way up."""
    residual = active.residual
    index = iota(residual)
    best, where = like(residual, -np.inf), index
    for k in range(0, width, SIMD_WIDTH):
        value = load(residual, k) - step * (load(row_i, k) - load(row_j, k))
        store(residual, k, value)
        score = value + load(active.rise, k)
        where = select(score > best, index, where)
        best = max(score, best)
        index += SIMD_WIDTH
    return int(largest(select(best < largest(best), 0, where)))


@subroutine
def _pick_second(
    active: ActiveSet, width: int, row_i: Pointer, i: int, tol: float, flat: float
) -> int:
    """Pick i's partner by second-order gain, among those that violate by over `tol`; else -1."""
    residual = active.residual
    top, own = residual[i] + active.rise[i], active.diagonal[i]
    index = iota(residual)
    best, where = like(residual, 0), like(residual, -1)
    for k in range(0, width, SIMD_WIDTH):
        violation = top - load(residual, k) - load(active.fall, k)
        curvature = max(own + load(active.diagonal, k) - 2 * load(row_i, k), flat)
        gain = select(violation > tol, violation * violation * rough_reciprocal(curvature), 0)
        where = select(gain > best, index, where)
        best = max(gain, best)
        index += SIMD_WIDTH
    return int(largest(select(best < largest(best), -1, where)))


@subroutine
def _gather_row(problem: Problem, n: int, active: ActiveSet, width: int, a: int, at: int) -> int:
    """Copy active row a into the block at `at`, unless it is there. Returns the next free place."""
    if active.offsets[a] >= 0:
        return at
    active.offsets[a] = at
    source, out = offset(problem.gram, active.rows[a] * n), offset(active.block, at)
    for k in range(width):
        out[k] = source[active.rows[k]]
    return at + width


@subroutine
def _have_equal_boxes(problem: Problem, rows: Pointer, i: int, j: int) -> bool:
    return problem.hi[rows[i]] - problem.lo[rows[i]] == problem.hi[rows[j]] - problem.lo[rows[j]]


@subroutine
def smo_steps(
    problem: Problem, n: int, active: ActiveSet, width: int, tol: float, flat: float, limit: int
) -> int:
    """Improve the active set until no pair violates by over `tol`. Returns the steps taken.

    When `width` is `n`, every variable is active and the matrix is read in place. Curvatures below
    `flat` count as `flat`.
    """
    in_place = width == n
    alpha, used, has_kink = active.alpha, ZERO, stops_at_zero(problem)
    # A step of zero along the diagonal, which is sure to be finite, just picks the first variable.
    i = _update_and_pick_first(active, width, active.diagonal, active.diagonal, 0.0)
    for taken in range(limit):
        if not in_place:
            if used + 2 * width > active.capacity:
                return taken
            used = _gather_row(problem, n, active, width, i, used)
        row_i = offset(problem.gram, i * n) if in_place else offset(active.block, active.offsets[i])
        j = _pick_second(active, width, row_i, i, tol, flat)
        if j < 0:
            return taken
        if not in_place:
            used = _gather_row(problem, n, active, width, j, used)
        row_j = offset(problem.gram, j * n) if in_place else offset(active.block, active.offsets[j])

        first, second = active.rows[i], active.rows[j]
        ceiling = 0.0 if has_kink and alpha[i] < 0 else problem.hi[first]
        floor = 0.0 if has_kink and alpha[j] > 0 else problem.lo[second]
        space_i, space_j = ceiling - alpha[i], alpha[j] - floor
        curvature = np.float64(active.diagonal[i]) + active.diagonal[j] - 2 * row_i[j]
        if problem.is_squared:  # The active diagonal may have lost a small ridge to rounding.
            curvature = np.float64(problem.diagonal[first]) + problem.diagonal[second]
            curvature += problem.ridge[first] + problem.ridge[second] - 2 * row_i[j]
        violation = (active.residual[i] + active.rise[i]) - (active.residual[j] + active.fall[j])
        step = violation / (curvature if curvature > flat else flat)
        step = step if step < space_i else space_i
        step = step if step < space_j else space_j
        reach = step
        if step == min(space_i, space_j) and _have_equal_boxes(problem, active.rows, i, j):
            # Rounding must not leave one a hair short, where it would count as free and set the
            # intercept. With unequal boxes LIBSVM does just that, so there it is left alone.
            reach += 1e-12 * (abs(alpha[i]) + abs(alpha[j]))
        alpha[i] = ceiling if reach >= space_i else alpha[i] + step
        alpha[j] = floor if reach >= space_j else alpha[j] - step
        set_gradient_terms(problem, active, i)
        set_gradient_terms(problem, active, j)
        if problem.is_squared:
            active.residual[i] -= step * problem.ridge[first]
            active.residual[j] += step * problem.ridge[second]
        i = _update_and_pick_first(active, width, row_i, row_j, step)
    return limit


@subroutine
def _check_kkt(problem: Problem, n: int) -> tuple[float, float, int, float]:
    """Measure the KKT conditions: `top`, `bottom`, the count of free variables, and the intercept.

    `top` is the highest negative gradient of a variable that can rise, and `bottom` the lowest of
    one that can fall. The KKT violation is `top - bottom`.
    """
    alpha, epsilon = problem.alpha, problem.epsilon[0]
    tops, depths = like(alpha, -np.inf), like(alpha, -np.inf)
    counts, sums = like(alpha, 0), like(alpha, 0)
    for k in range(0, n, SIMD_WIDTH):
        value, residual = load(alpha, k), load(problem.residual, k)
        can_rise, can_fall = value < load(problem.hi, k), value > load(problem.lo, k)
        rising = select(value < 0, residual + epsilon, residual - epsilon)
        falling = select(value > 0, residual - epsilon, residual + epsilon)
        tops = max(select(can_rise, rising, -np.inf), tops)
        depths = max(select(can_fall, 0 - falling, -np.inf), depths)
        is_free = select(can_rise, select(can_fall, select(value != 0, like(alpha, 1), 0), 0), 0)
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
        value, residual = problem.alpha[k], problem.residual[k]
        active.rows[count] = k
        rising = residual + (epsilon if value < 0 else -epsilon)
        falling = residual - (epsilon if value > 0 else -epsilon)
        rises = (value < problem.hi[k]) & (rising >= middle - reach)
        count += rises | ((value > problem.lo[k]) & (falling <= middle + reach))
    width = (count + SIMD_WIDTH - 1) // SIMD_WIDTH * SIMD_WIDTH
    if width > _PACKED_SHARE * n:
        count = width = n
    for a in range(width):
        row = a if width == n else (active.rows[a] if a < count else 0)
        active.rows[a], active.alpha[a], active.offsets[a] = row, problem.alpha[row], -1
        # Only differences matter, and centring leaves float32 the most digits for them.
        active.residual[a] = problem.residual[row] - middle
        active.diagonal[a] = problem.diagonal[row]
        if problem.is_squared:
            active.diagonal[a] += min(problem.ridge[row], FLOAT32_RIDGE)
        set_gradient_terms(problem, active, a)
    for a in range(count, width):
        active.rise[a], active.fall[a] = -np.inf, np.inf
    return count, width


@subroutine
def solve(
    problem: Problem, n: int, workspace: Workspace, tol: float, limits: Limits, steps: int
) -> tuple[int, float, float]:
    """Improve alpha in place. Returns the step count, the KKT violation and the intercept.

    The violation is infinite if the problem has turned out to have no optimum.
    """
    active, work, first_violation = workspace.active, 0, 0.0
    while True:
        top, bottom, free, intercept = _check_kkt(problem, n)
        violation = top - bottom
        first_violation = first_violation if first_violation > 0 else max(violation, 1.0)
        if problem.is_squared and not violation <= RUNAWAY * first_violation:
            return steps, np.inf, intercept
        if not violation >= tol or steps >= limits.max_steps or limits.stop[0]:
            return steps, violation, intercept
        # Try Newton once SMO steps have cost as much as it would: at worst that doubles the work.
        newton_work = free * (free * (free // 12 + 20) + n // 4)
        can_newton = 2 < free <= MAX_NEWTON_VARIABLES
        if can_newton and work > newton_work:
            newton_step(problem, n, workspace)
            work = 0
            continue
        count, width = _activate(problem, n, active, (top + bottom) / 2, violation / 4)
        step_work = width + _STEP_OVERHEAD
        # Rounds on all variables are short, in the hope that fewer will be active after them.
        limit = max(2 * free, n // 8 + 10) if width == n else 10 * count
        if can_newton:
            limit = min(limit, max((newton_work - work) // step_work, count // 2))
        limit = min(min(limit, _MAX_ROUND_WORK // step_work), limits.max_steps - steps)
        taken = smo_steps(problem, n, active, width, 0.9 * tol, limits.flat, limit)
        if taken == 0:
            return steps, violation, intercept
        moved = commit(problem, n, active.rows, active.alpha, count)
        workspace.entries_read[0] += 2 * taken * width + moved * n
        steps += taken
        work += taken * step_work
