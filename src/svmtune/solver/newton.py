"""Newton's method on the free variables, for when SMO steps only zigzag.

With the free block factored as `LL'`, the Newton direction in the coordinates `L'alpha` is just the
slope. Each constraint (the zero sum, and every variable that meets a bound on the way) is projected
out of the slope there, so one factorisation serves for all of them. There are dozens, so L is
inverted: a product with the inverse is several times faster than substitution.
"""

from typing import Any

import numpy as np

from svmtune.runtime.compiler import ZERO, Pointer, offset, subroutine
from svmtune.runtime.simd import (
    SIMD_WIDTH,
    absolute,
    iota,
    largest,
    like,
    load,
    select,
    store,
    total,
)
from svmtune.solver.problem import NewtonSpace, Problem, Workspace, commit, stops_at_zero


@subroutine
def _dot(left: Pointer, right: Pointer, end: int) -> float:
    result = like(left, 0)
    for k in range(0, end, SIMD_WIDTH):
        result += load(left, k) * load(right, k)
    return total(result)


@subroutine
def _subtract(out: Pointer, weight: float, source: Pointer, end: int) -> None:
    for k in range(0, end, SIMD_WIDTH):
        store(out, k, load(out, k) - weight * load(source, k))


@subroutine
def _combination(rows: Pointer, width: int, weights: Pointer, begin: int, end: int) -> Any:
    """The weighted sum of one vector from each of some rows."""
    even = odd = like(rows, 0)
    for a in range(begin, end - 1, 2):
        even += weights[a] * load(rows, a * width)
        odd += weights[a + 1] * load(rows, (a + 1) * width)
    if (end - begin) % 2:
        even += weights[end - 1] * load(rows, (end - 1) * width)
    return even + odd


@subroutine
def _factorise(
    problem: Problem, n: int, rows: Pointer, free: int, space: NewtonSpace, width: int
) -> None:
    """Cholesky of the free block, centred so that it is positive definite for any convex problem.

    Leaves the inverse of L in `space.inverse`.
    """
    factor, inverse, means, weights = space.factor, space.inverse, space.means, space.weights
    for k in range(0, width, SIMD_WIDTH):
        store(means, k, 0)
    size, mean = 0.0, 0.0
    for a in range(free):  # Only the upper half is read.
        row, first, source = a * width, a - a % SIMD_WIDTH, offset(problem.gram, rows[a] * n)
        store(factor, row + width - SIMD_WIDTH, 0)
        for c in range(first, free):
            factor[row + c] = source[rows[c]]
        if problem.is_squared:
            factor[row + a] += problem.ridge[rows[a]]
        sums = sizes = like(factor, 0)
        for k in range(first, width, SIMD_WIDTH):
            values = select(iota(factor) + k > a, load(factor, row + k), 0) * (1 / free)
            store(means, k, load(means, k) + values)
            sums += values
            sizes += absolute(values)
        means[a] += total(sums) + factor[row + a] / free
        mean += means[a] / free
        size += (2 * total(sizes) + abs(factor[row + a]) / free) / free
    # Enough to outweigh the rounding errors of the stored matrix.
    ridge = size * (2 * np.sqrt(free) * space.rounding + 1e-13)
    for a in range(free):
        row, first = a * width, a - a % SIMD_WIDTH
        for earlier in range(a):  # Row a of L. Its columns are the rows of `factor`.
            weights[earlier] = factor[earlier * width + a]
        for k in range(first, width, SIMD_WIDTH):
            column = load(factor, row + k) - load(means, k) + (mean + size - means[a])
            store(
                factor, row + k, column - _combination(offset(factor, k), width, weights, ZERO, a)
            )
        # No curvature is left where the kernel is indefinite: such a variable stays where it is.
        pivot = factor[row + a] + ridge
        space.moving[a] = pivot > ridge / 4
        reciprocal = 1 / np.sqrt(pivot) if space.moving[a] else 0.0
        for k in range(first, width, SIMD_WIDTH):
            store(factor, row + k, load(factor, row + k) * reciprocal)
        for k in range(0, a + 1, SIMD_WIDTH):
            known = _combination(offset(inverse, k), width, weights, k, a)
            store(inverse, row + k, known * -reciprocal)
        inverse[row + a] = reciprocal


@subroutine
def _constrain(space: NewtonSpace, width: int, count: int) -> None:
    """Make row `count` of `space.factor` one more constraint, and project it out of the slope."""
    new = offset(space.factor, count * width)
    for number in range(count):
        earlier = offset(space.factor, number * width)
        _subtract(new, _dot(earlier, new, width), earlier, width)
    scale = 1 / np.sqrt(_dot(new, new, width))
    for k in range(0, width, SIMD_WIDTH):
        store(new, k, load(new, k) * scale)
    _subtract(space.slope, _dot(new, space.slope, width), new, width)


@subroutine
def _find_direction(space: NewtonSpace, width: int, free: int) -> None:
    """Take the slope back to the coordinates of alpha, and clear what rounding left of its sum."""
    direction, moving = space.direction, space.moving
    for k in range(0, width, SIMD_WIDTH):
        store(direction, k, _combination(offset(space.inverse, k), width, space.slope, k, free))
    excess = _dot(direction, moving, width) / _dot(moving, moving, width)
    for k in range(0, width, SIMD_WIDTH):
        store(direction, k, (load(direction, k) - excess) * load(moving, k))


@subroutine
def _move(space: NewtonSpace, width: int) -> int:
    """Go along the direction to its end, or to the first bound. Gives whose that is, or -1."""
    values, index = space.values, iota(space.values)
    shortest, where = like(values, 1), like(values, -1)
    for k in range(0, width, SIMD_WIDTH):
        direction = load(space.direction, k)
        bound = select(direction > 0, load(space.hi, k), load(space.lo, k))
        lengths = absolute((bound - load(values, k)) / direction)  # NaN is never the shortest.
        where = select(lengths < shortest, index + k, where)
        shortest = min(lengths, shortest)
    length = -largest(0 - shortest)
    pinned = int(largest(select(shortest > length, -1, where)))
    for k in range(0, width, SIMD_WIDTH):
        value = load(values, k) + length * load(space.direction, k)
        store(values, k, min(load(space.hi, k), max(load(space.lo, k), value)))
        store(space.slope, k, load(space.slope, k) * (1 - length))
    if pinned >= 0:
        values[pinned] = space.hi[pinned] if space.direction[pinned] > 0 else space.lo[pinned]
        space.moving[pinned] = 0.0
    return pinned


@subroutine
def _gain(problem: Problem, n: int, rows: Pointer, free: int, space: NewtonSpace) -> float:
    """How much the objective falls if the free variables move to `space.values`."""
    gain, changes = 0.0, space.direction
    for a in range(free):
        changes[a] = space.values[a] - problem.alpha[rows[a]]
        row, earlier = offset(problem.gram, rows[a] * n), 0.0
        for c in range(a):
            earlier += row[rows[c]] * changes[c]
        if problem.is_squared:
            earlier += problem.ridge[rows[a]] * changes[a] / 2
        gain += changes[a] * (space.descent[a] - earlier - row[rows[a]] * changes[a] / 2)
    return gain


@subroutine
def newton_step(problem: Problem, n: int, workspace: Workspace) -> None:
    """Move to the optimum of the free variables, pinning each that meets a bound on the way."""
    space, rows, free = workspace.newton, workspace.active.rows, ZERO
    for k in range(n):
        value, lo, hi = problem.alpha[k], problem.lo[k], problem.hi[k]
        if (lo < value) & (value < hi) & (value != 0):
            # A free variable keeps its sign, since the objective has a kink at zero.
            rows[free], space.values[free] = k, value
            space.lo[free], space.hi[free] = lo * (value < 0), hi * (value > 0)
            if not stops_at_zero(problem):
                space.lo[free], space.hi[free] = lo, hi
            space.descent[free] = problem.residual[k] - np.copysign(problem.epsilon[0], value)
            free += 1
    width = (free + SIMD_WIDTH - 1) // SIMD_WIDTH * SIMD_WIDTH
    for a in range(free, width):
        space.values[a] = space.lo[a] = space.hi[a] = space.moving[a] = space.slope[a] = 0.0
    _factorise(problem, n, rows, free, space, width)
    # The slope, and as the first constraint the zero sum.
    for a in range(width):
        space.direction[a] = space.descent[a] - space.descent[0] if a < free else 0.0
        space.weights[a], space.factor[a] = 1.0, 0.0
    for a in range(free):
        row = offset(space.inverse, a * width)
        space.slope[a] = _dot(row, space.direction, a + 1)
        space.factor[a] = _dot(row, space.weights, a + 1)

    for count in range(1, free):
        _constrain(space, width, count - 1)
        _find_direction(space, width, free)
        pinned = _move(space, width)
        if pinned < 0:
            break
        for a in range(width):
            is_below = (pinned <= a) & (a < free)
            space.factor[count * width + a] = space.inverse[a * width + pinned] if is_below else 0.0
    if _gain(problem, n, rows, free, space) > 0:
        commit(problem, n, rows, space.values, free)
