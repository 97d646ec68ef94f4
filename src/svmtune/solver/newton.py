"""Newton's method on the free variables, for when SMO steps only zigzag.

With the free block factored as `LL'`, the Newton direction in the coordinates `L'alpha` is just the
slope. Each constraint (the zero sum, and every variable that meets a bound on the way) is projected
out of the slope there, so one factorisation serves for all of them.
"""

import numpy as np

from svmtune.runtime.compiler import ZERO, Pointer, offset, subroutine
from svmtune.runtime.simd import SIMD_WIDTH, iota, like, load, select, store, total
from svmtune.solver.problem import NewtonSpace, Problem, Workspace, commit


@subroutine
def _dot(left: Pointer, right: Pointer, start: int, end: int) -> float:
    result = like(left, 0)
    for k in range(start, end, SIMD_WIDTH):
        result += load(left, k) * load(right, k)
    return total(result)


@subroutine
def _subtract(out: Pointer, weight: float, source: Pointer, start: int, end: int) -> None:
    for k in range(start, end, SIMD_WIDTH):
        store(out, k, load(out, k) - weight * load(source, k))


@subroutine
def _forward(space: NewtonSpace, width: int, free: int, x: Pointer) -> None:
    """Overwrite x with the solution of `L y = x`."""
    for a in range(free):
        if x[a] != 0:
            x[a] *= space.reciprocals[a]
            _subtract(x, x[a], offset(space.factor, a * width), a - a % SIMD_WIDTH, width)


@subroutine
def _factorise(
    problem: Problem, n: int, rows: Pointer, free: int, space: NewtonSpace, width: int
) -> None:
    """Cholesky of the free block, centred so that it is positive definite for any convex problem.

    Leaves the columns of L as rows of `space.factor`, zero up to and including the diagonal.
    """
    factor, means = space.factor, space.means
    size, mean = 0.0, 0.0
    for a in range(free):
        row_sum = 0.0
        for c in range(free):
            value = problem.gram[rows[a] * n + rows[c]]
            factor[a * width + c] = value
            row_sum += value
            size += abs(value)
        for c in range(free, width):
            factor[a * width + c] = means[c] = 0.0
        means[a] = row_sum / free
        mean += row_sum / (free * free)
    size /= free * free
    # Enough to outweigh the rounding errors of the stored matrix.
    ridge = size * (2 * np.sqrt(free) * space.rounding + 1e-13)
    for a in range(free):
        row, first = a * width, a - a % SIMD_WIDTH
        for k in range(first, width, SIMD_WIDTH):
            column = load(factor, row + k) - load(means, k) + (mean + size - means[a])
            for earlier in range(0, row, width):
                column -= like(factor, factor[earlier + a]) * load(factor, earlier + k)
            store(factor, row + k, column)
        # No curvature is left where the kernel is indefinite: such a variable stays where it is.
        pivot = factor[row + a] + ridge
        space.moving[a] = pivot > ridge / 4
        space.reciprocals[a] = 1 / np.sqrt(pivot) if space.moving[a] else 0.0
        for k in range(first, width, SIMD_WIDTH):
            index = iota(factor) + k
            column = select(index > a, load(factor, row + k) * space.reciprocals[a], 0)
            store(factor, row + k, select(index < free, column, 0))


@subroutine
def _constrain(space: NewtonSpace, width: int, free: int, count: int, pinned: int) -> None:
    """Add constraint number `count`: variable `pinned` stays put or, for -1, the sum does."""
    new = offset(space.constraints, count * width)
    for a in range(width):
        new[a] = (a == pinned) | ((pinned < 0) & (a < free))
    _forward(space, width, free, new)
    for number in range(count):
        earlier = offset(space.constraints, number * width)
        _subtract(new, _dot(earlier, new, ZERO, width), earlier, ZERO, width)
    scale = 1 / np.sqrt(_dot(new, new, ZERO, width))
    for k in range(0, width, SIMD_WIDTH):
        store(new, k, load(new, k) * scale)
    _subtract(space.slope, _dot(new, space.slope, ZERO, width), new, ZERO, width)


@subroutine
def _find_direction(space: NewtonSpace, width: int, free: int) -> None:
    """Take the slope back to the coordinates of alpha, and clear what rounding left of its sum."""
    direction, moving = space.direction, space.moving
    for k in range(0, width, SIMD_WIDTH):
        store(direction, k, 0)
    for a in range(free - 1, -1, -1):
        known = _dot(offset(space.factor, a * width), direction, a - a % SIMD_WIDTH, width)
        direction[a] = (space.slope[a] - known) * space.reciprocals[a]
    excess = _dot(direction, moving, ZERO, width) / _dot(moving, moving, ZERO, width)
    for k in range(0, width, SIMD_WIDTH):
        store(direction, k, (load(direction, k) - excess) * load(moving, k))


@subroutine
def _slope(problem: Problem, row: int) -> float:
    epsilon = problem.epsilon[0]
    return problem.residual[row] - (epsilon if problem.alpha[row] > 0 else -epsilon)


@subroutine
def _bounds(problem: Problem, row: int) -> tuple[float, float]:
    """A free variable keeps its sign, since the objective has a kink at zero."""
    return (0.0, problem.hi[row]) if problem.alpha[row] > 0 else (problem.lo[row], 0.0)


@subroutine
def _gain(problem: Problem, n: int, rows: Pointer, values: Pointer, free: int) -> float:
    """How much the objective falls if the free variables move to `values`."""
    gain = 0.0
    for a in range(free):
        change = 0.0
        for c in range(free):
            change += problem.gram[rows[a] * n + rows[c]] * (values[c] - problem.alpha[rows[c]])
        gain += (values[a] - problem.alpha[rows[a]]) * (_slope(problem, rows[a]) - change / 2)
    return gain


@subroutine
def newton_step(problem: Problem, n: int, workspace: Workspace) -> None:
    """Move to the optimum of the free variables, pinning each that meets a bound on the way."""
    space, rows, values = workspace.newton, workspace.active.rows, workspace.active.alpha
    free = ZERO
    for k in range(n):
        if problem.lo[k] < problem.alpha[k] < problem.hi[k] and problem.alpha[k] != 0:
            rows[free], values[free] = k, problem.alpha[k]
            free += 1
    width = (free + SIMD_WIDTH - 1) // SIMD_WIDTH * SIMD_WIDTH
    for a in range(width):
        space.moving[a] = 0.0
        space.slope[a] = _slope(problem, rows[a]) - _slope(problem, rows[0]) if a < free else 0.0
    _factorise(problem, n, rows, free, space, width)
    _forward(space, width, free, space.slope)

    pinned = ZERO - 1
    for count in range(free - 1):
        _constrain(space, width, free, count, pinned)
        _find_direction(space, width, free)
        length, pinned, stop = 1.0, -1, 0.0
        for a in range(free):
            lo, hi = _bounds(problem, rows[a])
            bound = hi if space.direction[a] > 0 else lo
            if abs(bound - values[a]) < length * abs(space.direction[a]):
                length, pinned, stop = (bound - values[a]) / space.direction[a], a, bound
        for a in range(free):
            lo, hi = _bounds(problem, rows[a])
            values[a] = min(max(values[a] + length * space.direction[a], lo), hi)
            space.slope[a] *= 1 - length
        if pinned < 0:
            break
        values[pinned], space.moving[pinned] = stop, 0.0
    if _gain(problem, n, rows, values, free) > 0:
        commit(problem, n, rows, values, free)
