"""The kernel that goes with a learned map: a Laplacian kernel plus a Cauchy kernel.

The map gives the first its features as positive numbers, and the second as negative ones. So the
kernel is an ordinary formula, which model files, exports and the GPU take like any other. This file
only computes it faster.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from svmtune.kernels.builtin import exp_less, exponential
from svmtune.kernels.formula.kernel import FormulaKernel
from svmtune.kernels.points import Matrix, Measure, dense, manhattan, pairwise, squared_differences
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

LEARNED = "learned"
FORMULA = "a*exp(-norm1(max(x, 0) - max(y, 0))) + b/(1 + sum((min(x, 0) - min(y, 0))**2))"
_FURTHEST = 1e15  # Of a feature, whose square must fit in a float32.


class Parts(NamedTuple):
    """The features of each term, for some rows."""

    laplacian: np.ndarray
    cauchy: np.ndarray


def parts_of(left: Matrix, right: Matrix, dtype: DTypeLike) -> tuple[Parts, Parts]:
    """Split two sets of rows by sign. They are centred alike, so that float32 keeps its digits.

    A feature that is the same in all the rows adds to no distance. In a cell, most are.
    """
    rows, halves = (dense(left), dense(right)), []
    low = np.minimum(*(each.min(axis=0, initial=np.inf) for each in rows))
    high = np.maximum(*(each.max(axis=0, initial=-np.inf) for each in rows))
    for end in (np.maximum, np.minimum):
        used = np.flatnonzero(end(low, 0) != end(high, 0))
        own, other = (end(each.take(used, axis=1), 0) for each in rows)
        centre = other[:64].mean(axis=0) if len(other) else 0
        halves.append([(each - centre).astype(dtype, copy=False) for each in (own, other)])
    return Parts(halves[0][0], halves[1][0]), Parts(halves[0][1], halves[1][1])


def distances(left: Parts, right: Parts) -> tuple[np.ndarray, np.ndarray]:
    """The Manhattan distances of the first term, and the squared ones of the second."""
    if left.cauchy.dtype == np.float32:  # A matrix product would cancel.
        squares = squared_differences(left.cauchy, right.cauchy)
    else:
        squares = pairwise(Measure.SQUARED_DISTANCE, left.cauchy, right.cauchy)
    return manhattan(left.laplacian, right.laplacian), squares


def terms_at(manhattans: np.ndarray, squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The two kernels at these distances, which they overwrite."""
    is_whole = manhattans.flags.c_contiguous and manhattans.size % SIMD_WIDTH == 0
    if manhattans.dtype == np.float32 and is_whole:
        exponential(manhattans.ravel(), manhattans.ravel(), 1.0, 0.0)
    else:
        np.exp(
            np.negative(manhattans, out=manhattans).clip(min=-50, out=manhattans), out=manhattans
        )
    squares += 1
    return manhattans, np.reciprocal(squares, out=squares)


@dataclass(frozen=True)
class LearnedKernel(FormulaKernel):
    """`FORMULA`, with values for `a` and `b`."""

    @property
    def is_convex(self) -> bool:  # type: ignore[override]
        return min(self.values.values()) >= 0

    def between(self, left: Matrix, right: Matrix) -> np.ndarray:
        return self.at(*distances(*parts_of(left, right, np.float64)))

    def at(self, manhattans: np.ndarray, squares: np.ndarray) -> np.ndarray:
        """The kernel at these distances, which it overwrites."""
        laplacian, cauchy = terms_at(manhattans, squares)
        laplacian *= self.values["a"]
        cauchy *= self.values["b"]
        laplacian += cauchy
        return laplacian

    def whole_matrix(
        self, vectors: Matrix, less: float, threads: Threads
    ) -> tuple[np.ndarray, np.ndarray]:
        """What `tiled` would give in float32 for the kernel less a constant, in one pass."""
        n, parts = vectors.shape[0], parts_of(vectors[:0], vectors, np.float64)[1]
        rows = np.empty((padded(n), sum(each.shape[1] for each in parts)), np.float32)
        rows[:n] = np.hstack(parts).clip(-_FURTHEST, _FURTHEST)
        rows[n:] = rows[0]
        # Each vector holds one feature of as many rows.
        panels = aligned_empty((padded(n) // SIMD_WIDTH, rows.shape[1], SIMD_WIDTH), np.float32)
        panels.swapaxes(1, 2)[:] = rows.reshape(len(panels), SIMD_WIDTH, rows.shape[1])
        matrix = aligned_empty((n, padded(n)), np.float32)
        numbers = np.array([self.values["a"], self.values["b"], less], np.float32)

        def fill(strip: slice) -> tuple[float, float]:
            block = aligned_empty((SIMD_WIDTH**2,), np.float32)
            width = parts.laplacian.shape[1]
            return _fill(rows, panels, width, numbers, strip.start, strip.stop, block, matrix)

        ends = np.array(threads.map(fill, runs(0, n, TILE)[::-1]))
        matrix[:, n:] = 0
        return matrix, np.array([ends.min(), ends.max()])


@subroutine
def _value(manhattan: Any, square: Any, numbers: Pointer) -> Any:
    return exp_less(0.0 - manhattan, 0.0) * numbers[0] + numbers[1] / (square + 1.0) - numbers[2]


@subroutine
def _four_rows(
    rows: Pointer, panel: Pointer, middle: int, width: int, numbers: Pointer, out: Pointer
) -> None:
    """The kernel between four rows and a panel. The Cauchy term's features start at `middle`."""
    m0 = m1 = m2 = m3 = s0 = s1 = s2 = s3 = like(rows, 0)
    for k in range(middle):
        others = load(panel, k * SIMD_WIDTH)
        m0 += absolute(others - rows[k])
        m1 += absolute(others - rows[width + k])
        m2 += absolute(others - rows[2 * width + k])
        m3 += absolute(others - rows[3 * width + k])
    for k in range(middle, width):
        others = load(panel, k * SIMD_WIDTH)
        d0, d1 = others - rows[k], others - rows[width + k]
        d2, d3 = others - rows[2 * width + k], others - rows[3 * width + k]
        s0, s1, s2, s3 = s0 + d0 * d0, s1 + d1 * d1, s2 + d2 * d2, s3 + d3 * d3
    store(out, 0, _value(m0, s0, numbers))
    store(out, SIMD_WIDTH, _value(m1, s1, numbers))
    store(out, 2 * SIMD_WIDTH, _value(m2, s2, numbers))
    store(out, 3 * SIMD_WIDTH, _value(m3, s3, numbers))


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
