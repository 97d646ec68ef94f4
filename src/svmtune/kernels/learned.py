"""The kernel that goes with a learned map: a Laplacian kernel plus a Cauchy kernel.

The map gives the first its features as positive numbers, and the second as negative ones. So the
kernel is an ordinary formula, which model files, exports and the GPU take like any other. This file
only computes it faster.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from svmtune.kernels.builtin import exponential
from svmtune.kernels.formula.kernel import FormulaKernel
from svmtune.kernels.fused import Terms, fused_matrix, panels_of
from svmtune.kernels.points import (
    FeaturePoints,
    Matrix,
    Measure,
    dense,
    manhattan,
    pairwise,
    squared_differences,
)
from svmtune.runtime.simd import (
    SIMD_WIDTH,
)
from svmtune.runtime.threads import Threads

LEARNED = "learned"
FORMULA = "a*exp(-norm1(max(x, 0) - max(y, 0))) + b/(1 + sum((min(x, 0) - min(y, 0))**2))"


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


class _Half(NamedTuple):
    """The features of one term for a model's vectors, which are prepared once for all new rows."""

    sign: int
    varying: np.ndarray  # The features that differ among the vectors. In a cell, most do not.
    constants: np.ndarray  # Each feature's value in the first vector.
    points: FeaturePoints

    @classmethod
    def of(cls, vectors: np.ndarray, sign: int) -> "_Half":
        own = np.maximum(sign * vectors, 0)
        constants = own[0] if len(own) else np.zeros(own.shape[1])
        varying = np.flatnonzero((own != constants).any(axis=0))
        measure = Measure.MANHATTAN_DISTANCE if sign > 0 else Measure.SQUARED_DISTANCE
        origin = own[:64, varying].mean(axis=0) if len(own) else constants[varying]
        points = FeaturePoints(measure, own.take(varying, axis=1) - origin, origin)
        return cls(sign, varying, constants.copy(), points)

    def distances(self, rows: np.ndarray) -> np.ndarray:
        own = np.maximum(self.sign * rows, 0)
        found = self.points.against(own.take(self.varying, axis=1))
        own -= self.constants
        own[:, self.varying] = 0
        found += (np.abs(own) if self.sign > 0 else own * own).sum(axis=1, keepdims=True)
        return found


@dataclass(frozen=True)
class LearnedKernel(FormulaKernel):
    """`FORMULA`, with values for `a` and `b`."""

    @property
    def is_convex(self) -> bool:
        return min(self.values.values()) >= 0

    def between(self, left: Matrix, right: Matrix) -> np.ndarray:
        return self.at(*distances(*parts_of(left, right, np.float64)))

    def against(self, points: FeaturePoints, X: Matrix) -> np.ndarray:
        if (halves := points.measured.get(LEARNED)) is None:
            vectors = dense(points.vectors)
            halves = points.measured[LEARNED] = [_Half.of(vectors, sign) for sign in (1, -1)]
        return self.at(*(half.distances(dense(X)) for half in halves))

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
        parts = parts_of(vectors[:0], vectors, np.float64)[1]
        terms = Terms(a=self.values["a"], b=self.values["b"], less=less)
        return fused_matrix(panels_of(*parts), terms, threads)
