"""Whole kernel matrices in float32, each written in one pass straight from the rows.

On narrow rows, to measure a distance again costs less than to fetch it from memory.
"""

from typing import Any, NamedTuple

import numpy as np

from svmtune.kernels.builtin import exp_less
from svmtune.kernels.points import in_panels
from svmtune.kernels.storage import TILE, runs
from svmtune.runtime.compiler import Pointer, compiled, offset, pointers, subroutine
from svmtune.runtime.simd import (
    SIMD_WIDTH,
    absolute,
    aligned_empty,
    largest,
    like,
    load,
    padded,
    store,
)
from svmtune.runtime.threads import Threads

_FURTHEST = 1e15  # Of a feature, whose square must fit in a float32.


class Terms(NamedTuple):
    """A kernel of a Manhattan distance M and a squared distance S.

    With a gamma it is `exp(-gamma * (M + S)) - less`, where `less` is 0 or 1. With a or b it is
    `a * exp(-M) + b / (1 + S) - less`. With none of them it is the distance, `M + S`.
    """

    less: float = 0.0
    gamma: float = 0.0
    a: float = 0.0
    b: float = 0.0
    is_dot: bool = False  # Whether S is the dot product instead.


class Panels(NamedTuple):
    """Some rows in float32, padded to whole SIMD vectors with copies of the first."""

    rows: np.ndarray
    panels: np.ndarray  # The same, so that each vector holds one feature of as many rows.
    n_rows: int
    middle: int  # The features before this make up M, and the others S.


def panels_of(manhattan: np.ndarray, squared: np.ndarray) -> Panels:
    n, middle = manhattan.shape
    rows = np.empty((padded(n), middle + squared.shape[1]), np.float32)
    rows[:n, :middle], rows[:n, middle:] = (
        each.clip(-_FURTHEST, _FURTHEST) for each in (manhattan, squared)
    )
    rows[n:] = rows[0]
    return Panels(rows, in_panels(rows, np.float32), n, middle)


def fused_matrix(points: Panels, terms: Terms, threads: Threads) -> tuple[np.ndarray, np.ndarray]:
    """The kernel matrix, and its least and greatest values."""
    n, numbers = points.n_rows, np.array(terms, np.float32)
    matrix = aligned_empty((n, padded(n)), np.float32)

    def fill(strip: slice) -> tuple[float, float]:
        block = aligned_empty((SIMD_WIDTH**2,), np.float32)
        return _fill(
            points.rows,
            points.panels,
            points.middle,
            numbers,
            strip.start,
            strip.stop,
            block,
            matrix,
        )

    ends = np.array(threads.map(fill, runs(0, n, TILE if n > 2 * TILE else n)[::-1]))
    matrix[:, n:] = 0
    return matrix, np.array([ends.min(), ends.max()])


@subroutine
def kernel_value(manhattan: Any, square: Any, numbers: Pointer) -> Any:
    """The kernel at these distances. `numbers` are its `Terms`."""
    less, gamma, a, b = numbers[0], numbers[1], numbers[2], numbers[3]
    if gamma > 0:
        return exp_less((manhattan + square) * -gamma, less)
    if a == 0 and b == 0:
        return manhattan + square
    return exp_less(0.0 - manhattan, 0.0) * a + b / (square + 1.0) - less


@subroutine
def _four_rows(
    rows: Pointer, panel: Pointer, middle: int, width: int, numbers: Pointer, out: Pointer
) -> None:
    """The kernel between four rows and a panel."""
    m0 = m1 = m2 = m3 = s0 = s1 = s2 = s3 = like(rows, 0)
    for k in range(middle):
        others = load(panel, k * SIMD_WIDTH)
        m0 += absolute(others - rows[k])
        m1 += absolute(others - rows[width + k])
        m2 += absolute(others - rows[2 * width + k])
        m3 += absolute(others - rows[3 * width + k])
    for k in range(middle, width if numbers[4] else middle):
        others = load(panel, k * SIMD_WIDTH)
        s0, s1 = s0 + others * rows[k], s1 + others * rows[width + k]
        s2, s3 = s2 + others * rows[2 * width + k], s3 + others * rows[3 * width + k]
    for k in range(middle, middle if numbers[4] else width):
        others = load(panel, k * SIMD_WIDTH)
        d0, d1 = others - rows[k], others - rows[width + k]
        d2, d3 = others - rows[2 * width + k], others - rows[3 * width + k]
        s0, s1, s2, s3 = s0 + d0 * d0, s1 + d1 * d1, s2 + d2 * d2, s3 + d3 * d3
    store(out, 0, kernel_value(m0, s0, numbers))
    store(out, SIMD_WIDTH, kernel_value(m1, s1, numbers))
    store(out, 2 * SIMD_WIDTH, kernel_value(m2, s2, numbers))
    store(out, 3 * SIMD_WIDTH, kernel_value(m3, s3, numbers))


@compiled
def _fill(
    rows: np.ndarray,
    panels: np.ndarray,
    middle: int,
    numbers: np.ndarray,
    start: int,
    end: int,
    block: np.ndarray,
    matrix: np.ndarray,
) -> tuple[float, float]:
    """Fill some rows up to the diagonal, and their mirror image. Returns the extreme values."""
    (n, stride), width = matrix.shape, rows.shape[1]
    out, values = pointers(matrix), pointers(block)
    least, most = like(values, np.inf), like(values, -np.inf)
    for j in range(0, end, SIMD_WIDTH):  # A panel stays in cache while the rows stream by.
        panel = offset(pointers(panels), j * width)
        for i in range(max(start, j), end, SIMD_WIDTH):
            for k in range(0, SIMD_WIDTH, 4):
                own, line = offset(pointers(rows), (i + k) * width), offset(values, k * SIMD_WIDTH)
                _four_rows(own, panel, middle, width, pointers(numbers), line)
            for k in range(min(SIMD_WIDTH, n - i)):
                found = load(values, k * SIMD_WIDTH)
                least, most = min(least, found), max(most, found)
                store(out, (i + k) * stride + j, found)
            for k in range(SIMD_WIDTH if j < i else 0):
                mirrored = offset(out, (j + k) * stride + i)
                for place in range(SIMD_WIDTH):
                    mirrored[place] = values[place * SIMD_WIDTH + k]
    return -largest(0.0 - least), largest(most)
