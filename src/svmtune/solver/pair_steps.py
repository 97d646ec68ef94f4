"""Sequential minimal optimisation with second-order pair selection, two vector passes a step."""

import numpy as np

from svmtune.runtime.compiler import ZERO, subroutine
from svmtune.runtime.lanes import (
    LANES,
    lane_numbers,
    largest,
    like,
    load,
    rough_reciprocal,
    select,
    store,
)
from svmtune.runtime.pointers import Pointer, offset
from svmtune.solver.problem import ActiveSet, Problem, set_pulls


@subroutine
def _update_and_pick_first(
    active: ActiveSet, width: int, row_i: Pointer, row_j: Pointer, step: float
) -> int:
    """Apply a step to the residual, and find the variable that most wants to rise."""
    residual = active.residual
    index = lane_numbers(residual)
    best, where = like(residual, -np.inf), index
    for k in range(0, width, LANES):
        value = load(residual, k) - step * (load(row_i, k) - load(row_j, k))
        store(residual, k, value)
        score = value + load(active.rise, k)
        where = select(score > best, index, where)
        best = max(score, best)
        index += LANES
    return int(largest(select(best < largest(best), 0, where)))


@subroutine
def _pick_second(
    active: ActiveSet, width: int, row_i: Pointer, i: int, tol: float, flat: float
) -> int:
    """The partner of i that promises most, among those that violate by over `tol`; else -1."""
    residual = active.residual
    top, own = residual[i] + active.rise[i], active.diagonal[i]
    index = lane_numbers(residual)
    best, where = like(residual, 0), like(residual, -1)
    for k in range(0, width, LANES):
        gap = top - load(residual, k) - load(active.fall, k)
        curvature = max(own + load(active.diagonal, k) - 2 * load(row_i, k), flat)
        gain = select(gap > tol, gap * gap * rough_reciprocal(curvature), 0)
        where = select(gain > best, index, where)
        best = max(gain, best)
        index += LANES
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
def _box_width(problem: Problem, active: ActiveSet, a: int) -> float:
    return problem.hi[active.rows[a]] - problem.lo[active.rows[a]]


@subroutine
def pair_steps(
    problem: Problem, n: int, active: ActiveSet, width: int, tol: float, flat: float, limit: int
) -> int:
    """Improve the active set until no pair violates by over `tol`. Returns the steps taken.

    When `width` is `n`, every variable is active and the matrix is read in place. Curvatures below
    `flat` count as `flat`.
    """
    in_place = width == n
    b, used = active.b, ZERO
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

        # A step ends at zero, where epsilon changes its sign.
        ceiling = 0.0 if b[i] < 0 else problem.hi[active.rows[i]]
        floor = 0.0 if b[j] > 0 else problem.lo[active.rows[j]]
        room_i, room_j = ceiling - b[i], b[j] - floor
        curvature = np.float64(active.diagonal[i]) + active.diagonal[j] - 2 * row_i[j]
        gap = (active.residual[i] + active.rise[i]) - (active.residual[j] + active.fall[j])
        step = gap / (curvature if curvature > flat else flat)
        step = step if step < room_i else room_i
        step = step if step < room_j else room_j
        reach = step
        if step == min(room_i, room_j) and _box_width(problem, active, i) == _box_width(
            problem, active, j
        ):
            # Rounding must not leave one a hair short, where it would count as free and set the
            # intercept. With unequal boxes LIBSVM does just that, so there it is left alone.
            reach += 1e-12 * (abs(b[i]) + abs(b[j]))
        b[i] = ceiling if reach >= room_i else b[i] + step
        b[j] = floor if reach >= room_j else b[j] - step
        set_pulls(problem, active, i)
        set_pulls(problem, active, j)
        i = _update_and_pick_first(active, width, row_i, row_j, step)
    return limit
