"""Carries a solution from one C to another, so that no solve starts far from its answer."""

from typing import NamedTuple

import numpy as np

from svmtune.runtime.compiler import ZERO, subroutine
from svmtune.runtime.simd import SIMD_WIDTH, like, load, select, store, total
from svmtune.solver.problem import UNBOUNDED, Problem, Workspace
from svmtune.solver.smo import Limits, solve

MAX_GROWTH = 4.0
# Above this share of support vectors at their bound, the solution grows along with C.
BOUNDED_SHARE = 0.15
WAYPOINT_TOL = 0.05


class PathSettings(NamedTuple):
    """How to solve on one kernel matrix, on any device."""

    tol: float
    easy_C: float  # A C that is cheap to solve from nothing.
    curvature: float  # Of a typical step, or 1 if the kernel is constant.
    entry_error: float  # The largest rounding error in an entry of the matrix.
    max_noise: float
    limits: Limits


@subroutine
def _describe(problem: Problem, n: int, C: float, error: float) -> tuple[float, float, float]:
    """Count a solution's support vectors and those at the bound, and estimate its noise.

    The noise is about the most that the matrix's rounding errors add to a margin.
    """
    alpha = problem.alpha
    supports, inside, squares = like(alpha, 0), like(alpha, 0), like(alpha, 0)
    for k in range(0, n, SIMD_WIDTH):
        value = load(alpha, k)
        is_support = select(value != 0, like(alpha, 1), 0)
        above_lo = select(value > C * load(problem.unit_lo, k), is_support, 0)
        inside += select(value < C * load(problem.unit_hi, k), above_lo, 0)
        supports += is_support
        squares += (value * error) * (value * error)
    return total(supports), total(supports - inside), np.sqrt(total(squares))


@subroutine
def least_C(problem: Problem, n: int) -> float:
    """The smallest C whose box holds alpha."""
    least = 0.0
    for k in range(n):
        if problem.alpha[k] != 0:
            unit = problem.unit_hi[k] if problem.alpha[k] > 0 else problem.unit_lo[k]
            least = max(least, problem.alpha[k] / unit)
    return least


@subroutine
def _resize(problem: Problem, n: int, old: float, new: float, scale: bool) -> None:
    """Set the box for `new`. With `scale`, multiply alpha by `new / old`, exactly at the bounds."""
    ratio = new / old
    for k in range(0, n, SIMD_WIDTH):
        unit_lo, unit_hi = load(problem.unit_lo, k), load(problem.unit_hi, k)
        lo, hi = new * unit_lo, new * unit_hi
        store(problem.lo, k, lo)
        store(problem.hi, k, hi)
        if scale:
            value, target = load(problem.alpha, k), load(problem.target, k)
            scaled = select(value > old * unit_lo, min(max(value * ratio, lo), hi), lo)
            store(problem.alpha, k, select(value < old * unit_hi, scaled, hi))
            store(problem.residual, k, target - (target - load(problem.residual, k)) * ratio)


@subroutine
def _set_ridge(problem: Problem, n: int, C: float, scale: bool) -> None:
    """Set a squared loss's ridge and box, and take the ridge's part off the residual.

    With `scale`, alpha first moves to the best of its multiples.
    """
    alpha, residual, slope, curvature = problem.alpha, problem.residual, 0.0, 0.0
    for k in range(n):
        lo, hi = problem.unit_lo[k], problem.unit_hi[k]
        problem.lo[k], problem.hi[k] = -UNBOUNDED * (lo < 0), UNBOUNDED * (hi > 0)
        problem.ridge[k] = min(0.5 / (C * max(hi, -lo)), UNBOUNDED) if lo < hi else 0.0
        slope += alpha[k] * problem.target[k] - problem.epsilon[0] * abs(alpha[k])
        curvature += alpha[k] * (problem.target[k] - residual[k] + problem.ridge[k] * alpha[k])
    ratio = max(slope / curvature, 0.0) if scale and curvature > 0 else 1.0
    for k in range(n):
        alpha[k] *= ratio
        residual[k] += (1 - ratio) * (problem.target[k] - residual[k]) - problem.ridge[k] * alpha[k]


@subroutine
def solve_at(
    problem: Problem, n: int, workspace: Workspace, old: float, new: float, settings: PathSettings
) -> tuple[int, float, float, float]:
    """Turn the solution at C = `old` (0 for none) into that at `new`.

    Returns the SMO steps taken, the KKT violation, the intercept and the noise. The violation is
    infinite if `new` was not reached because the noise passed its limit. A squared loss's ridge is
    in the residual only during the call.
    """
    steps = ZERO
    if old == 0:
        for k in range(0, n, SIMD_WIDTH):
            store(problem.alpha, k, 0)
            store(problem.residual, k, load(problem.target, k))
    supports, bounded, noise = _describe(problem, n, old, settings.entry_error)
    while True:
        goal, scale = new, bool(ZERO)
        if problem.is_squared:  # No box holds alpha back, so nothing is gained on the way.
            _set_ridge(problem, n, new, old != new)
        elif old == 0:
            while goal > settings.easy_C:
                goal /= MAX_GROWTH
        elif new < old:
            old = old if bounded > 0 else least_C(problem, n)
            scale = new < old
        elif bounded > 0 and steps < settings.limits.max_steps:
            goal = new if new <= 1.5 * MAX_GROWTH * old else MAX_GROWTH * old
            scale = bounded > BOUNDED_SHARE * supports
        if not problem.is_squared:
            _resize(problem, n, old, goal, scale)
        tol = settings.tol if goal == new else max(settings.tol, WAYPOINT_TOL)
        steps, violation, intercept = solve(problem, n, workspace, tol, settings.limits, steps)
        for k in range(n if problem.is_squared else 0):
            problem.residual[k] += problem.ridge[k] * problem.alpha[k]
        supports, bounded, noise = _describe(problem, n, goal, settings.entry_error)
        if goal == new or not noise <= settings.max_noise:
            return steps, violation if goal == new else np.inf, intercept, noise
        old = goal
