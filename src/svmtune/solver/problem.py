"""The solver's state and scratch space. Compiled code cannot allocate, so it is all made here."""

from typing import NamedTuple

import numpy as np

from svmtune.runtime.compiler import Pointer, subroutine
from svmtune.runtime.simd import SIMD_WIDTH, aligned_empty, like, load, padded, store

MAX_NEWTON_VARIABLES = 1024
_MAX_BLOCK_VALUES = 1 << 23
# Under a squared loss, the far end of a box, and the largest ridge. Unlike infinity, it can be
# multiplied by zero.
UNBOUNDED = 1e300
FLOAT32_RIDGE = 1e30  # The largest that float32 arithmetic is given.


class Problem(NamedTuple):
    """One dual problem. With `n` a multiple of the SIMD width, row i of `gram` starts at i * n.

    The arrays may be longer than `n`, which every function takes beside the problem.
    """

    gram: Pointer
    diagonal: Pointer
    target: Pointer
    unit_lo: Pointer  # The box at C = 1.
    unit_hi: Pointer
    lo: Pointer
    hi: Pointer
    alpha: Pointer
    residual: Pointer  # Float64 whatever the matrix is, so that errors do not pile up.
    epsilon: Pointer  # One number.
    ridge: Pointer  # What a squared loss adds to the diagonal. The matrix itself is shared.
    is_squared: bool = False


class ActiveSet(NamedTuple):
    """The variables that one round works on, packed together, in the precision of the matrix."""

    rows: Pointer
    alpha: Pointer
    residual: Pointer
    # Added to the residual, these give the negative gradient as alpha rises or falls: epsilon with
    # its sign, or an infinity that masks the variable where it cannot move that way.
    rise: Pointer
    fall: Pointer
    diagonal: Pointer
    block: Pointer  # Rows of the matrix, cut down to the active columns on first use.
    offsets: Pointer  # Where each row starts in `block`, or -1.
    capacity: int  # Of `block`.


class NewtonSpace(NamedTuple):
    """The buffers of a Newton step."""

    rounding: float  # The relative error of the matrix's entries.
    factor: Pointer  # Once it has been inverted, it holds the constraints.
    inverse: Pointer
    # The rest have an entry for each free variable.
    values: Pointer
    lo: Pointer
    hi: Pointer
    descent: Pointer  # The negative gradient at the start.
    slope: Pointer
    direction: Pointer
    means: Pointer
    weights: Pointer
    moving: Pointer


class Workspace(NamedTuple):
    """One thread's scratch space."""

    active: ActiveSet
    newton: NewtonSpace
    entries_read: Pointer  # One number: how much of the matrix the rounds have read, for profiling.


def new_problem(gram: np.ndarray, n: int) -> Problem:
    """Allocate a problem of up to `n` variables on the flat array `gram`."""
    return Problem(gram, *aligned_empty((1, n), gram.dtype), *aligned_empty((9, n), np.float64))


def workspace_bytes(n: int, itemsize: int) -> int:
    return (
        itemsize * min(n * n, _MAX_BLOCK_VALUES) + 16 * min(n, MAX_NEWTON_VARIABLES) ** 2 + 128 * n
    )


def new_workspace(n: int, dtype: np.dtype) -> Workspace:
    """Allocate scratch space for up to `n` variables. Pages that are never touched cost nothing."""
    residual, rise, fall, diagonal = aligned_empty((4, n), dtype)
    block = aligned_empty((max(min(n * n, _MAX_BLOCK_VALUES), 4 * n),), dtype)
    rows, alpha, offsets = np.empty(n, np.int32), np.empty(n), np.empty(n, np.int64)
    free = padded(min(n, MAX_NEWTON_VARIABLES))
    squares, vectors = (
        aligned_empty((2, free * free), float),
        aligned_empty((9, free + SIMD_WIDTH), float),
    )
    rounding = float(np.finfo(dtype).eps)
    return Workspace(
        ActiveSet(rows, alpha, residual, rise, fall, diagonal, block, offsets, len(block)),
        NewtonSpace(rounding, *squares, *vectors),
        np.zeros(1, np.int64),
    )


@subroutine
def stops_at_zero(problem: Problem) -> bool:
    """Whether a step ends where an alpha changes its sign, and epsilon's term with it."""
    return problem.epsilon[0] > 0 or not problem.is_squared


@subroutine
def set_gradient_terms(problem: Problem, active: ActiveSet, a: int) -> None:
    """Bring `rise` and `fall` of an active variable up to date with its value."""
    value, row, epsilon = active.alpha[a], active.rows[a], problem.epsilon[0]
    rise, fall = (epsilon if value < 0 else -epsilon), (-epsilon if value > 0 else epsilon)
    active.rise[a] = rise if value < problem.hi[row] else -np.inf
    active.fall[a] = fall if value > problem.lo[row] else np.inf


@subroutine
def commit(problem: Problem, n: int, rows: Pointer, values: Pointer, count: int) -> int:
    """Move `alpha[rows]` to `values` and bring the residual up to date. Spoils both arguments.

    Returns the number of rows read.
    """
    moved = 0
    for a in range(count):
        row, value = rows[a], values[a]
        change = value - problem.alpha[row]
        problem.alpha[row] = value
        if problem.is_squared:
            problem.residual[row] -= change * problem.ridge[row]
        rows[moved], values[moved] = row, change
        moved += change != 0
    return subtract_rows(problem.gram, n, rows, values, moved, problem.residual)


@subroutine
def subtract_rows(
    gram: Pointer, n: int, rows: Pointer, values: Pointer, moved: int, residual: Pointer
) -> int:
    """Take `values @ gram[rows]` off the residual. Pads both to a multiple of 4, and gives that."""
    while moved % 4:
        rows[moved], values[moved] = rows[0], 0.0
        moved += 1
    # Four rows a pass: the residual is read and written once, and the rows stream in parallel.
    for a in range(0, moved, 4):
        r0, r1, r2, r3 = rows[a] * n, rows[a + 1] * n, rows[a + 2] * n, rows[a + 3] * n
        w0, w1 = like(residual, values[a]), like(residual, values[a + 1])
        w2, w3 = like(residual, values[a + 2]), like(residual, values[a + 3])
        for k in range(0, n, SIMD_WIDTH):
            value = load(residual, k) - w0 * load(gram, r0 + k) - w1 * load(gram, r1 + k)
            store(residual, k, value - w2 * load(gram, r2 + k) - w3 * load(gram, r3 + k))
    return moved
