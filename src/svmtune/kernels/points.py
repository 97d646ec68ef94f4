"""Rows prepared for one measure, which is computed between them in float64, a block at a time."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from svmtune.runtime.compiler import compiled, offset, pointers, subroutine
from svmtune.runtime.simd import SIMD_WIDTH, absolute, aligned_empty, like, load, store

_ROWS_AT_ONCE, _FEW_FEATURES = 4, 256
_ABSOLUTE, _MINIMUM, _SQUARE = range(3)  # What a sum over features adds up.

Matrix = Any  # A float64 array or CSR matrix, one row a sample.
Rows = slice | np.ndarray
_NARROW, _LEAST_DENSE_SHARE, _MOSTLY_EMPTY = 1024, 1 / 32, 1 / 16


class Measure(Enum):
    """What a built-in kernel is a function of."""

    SQUARED_DISTANCE = auto()
    MANHATTAN_DISTANCE = auto()
    DOT = auto()
    CENTRED_DOT = auto()
    GIVEN = auto()


def manhattan(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The Manhattan distance between each row of `left` and each of `right`."""
    return _pairwise(left, right, _ABSOLUTE)


def squared_differences(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The squared distances, summed from differences, so that nothing cancels in float32."""
    return _pairwise(left, right, _SQUARE)


def overlaps(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The sum of minima between each row of `left` and each of `right`."""
    sums = _pairwise(left, right, _MINIMUM)
    sums[np.isnan(left).any(axis=1)] = np.nan  # A vector minimum passes on NaN from the right only.
    return sums


def _pairwise(left: np.ndarray, right: np.ndarray, term: int) -> np.ndarray:
    dtype = np.float32 if left.dtype == right.dtype == np.float32 else np.float64
    return _against_panels(left, in_panels(right, dtype), term)[:, : len(right)]


def in_panels(X: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """Lay rows out so that a vector holds one feature of many, and narrow ones waste none of it."""
    rows = _padded(X, SIMD_WIDTH, dtype)
    panels = aligned_empty((len(rows) // SIMD_WIDTH, X.shape[1], SIMD_WIDTH), dtype)
    panels.swapaxes(1, 2)[:] = rows.reshape(len(panels), SIMD_WIDTH, X.shape[1])
    return panels


def _against_panels(left: np.ndarray, panels: np.ndarray, term: int) -> np.ndarray:
    lefts = _padded(left, _ROWS_AT_ONCE, panels.dtype)
    sums = np.empty((len(lefts), len(panels) * SIMD_WIDTH), panels.dtype)
    _sum_over_features(lefts, panels, term, sums)
    return sums[: len(left)]


def _padded(X: np.ndarray, multiple: int, dtype: DTypeLike) -> np.ndarray:
    result = np.empty((len(X) + -len(X) % multiple, X.shape[1]), dtype)
    result[: len(X)], result[len(X) :] = X, 0
    return result


@subroutine
def _term(a: Any, b: Any, term: int) -> Any:
    if term == _SQUARE:
        return (a - b) * (a - b)
    return min(a, b) if term == _MINIMUM else absolute(a - b)


@compiled
def _sum_over_features(left: np.ndarray, panels: np.ndarray, term: int, out: np.ndarray) -> None:
    width, stride = left.shape[1], out.shape[1]
    for j in range(0, stride, SIMD_WIDTH):  # A panel stays in cache while `left` streams by.
        panel = offset(pointers(panels), j * width)
        for i in range(0, len(left), _ROWS_AT_ONCE):
            rows = offset(pointers(left), i * width)
            s0 = s1 = s2 = s3 = like(rows, 0)
            for k in range(width):
                b = load(panel, k * SIMD_WIDTH)
                s0 += _term(like(rows, rows[k]), b, term)
                s1 += _term(like(rows, rows[width + k]), b, term)
                s2 += _term(like(rows, rows[2 * width + k]), b, term)
                s3 += _term(like(rows, rows[3 * width + k]), b, term)
            sums = offset(pointers(out), i * stride + j)
            store(sums, 0, s0)
            store(sums, stride, s1)
            store(sums, 2 * stride, s2)
            store(sums, 3 * stride, s3)


class _Measurable:
    @cached_property
    def measured(self) -> dict[Any, Any]:
        """What was worked out on these points, and is kept for the next source or prediction."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "measured"}


@dataclass(frozen=True)
class FeaturePoints(_Measurable):
    """Feature vectors, moved by `origin`: on data with a large offset, products would cancel."""

    measure: Measure | None  # A formula takes the vectors as they are.
    vectors: Matrix
    origin: np.ndarray

    def __len__(self) -> int:
        return int(self.vectors.shape[0])

    def subset(self, rows: Rows) -> Self:
        return replace(self, vectors=self.vectors[rows])

    @cached_property
    def squared_norms(self) -> np.ndarray:
        return squared_norms(self.vectors)

    def in_float32(self) -> Self:
        """A copy whose float32 blocks are the same, without a conversion for each."""
        copy = replace(self, vectors=self.vectors.astype(np.float32))
        vars(copy)["squared_norms"] = self.squared_norms
        return copy

    @cached_property
    def _is_mostly_empty(self) -> bool:
        """Whether a product is faster with one side sparse."""
        if sparse.issparse(self.vectors):
            return False
        sample = self.vectors[:: len(self) // 256 + 1]
        return np.count_nonzero(sample) < _MOSTLY_EMPTY * sample.size

    def block(self, rows: Rows, columns: Rows, dtype: DTypeLike = float) -> np.ndarray:
        """The measure between some of the points and some others."""
        left, right = (self.vectors[some].astype(dtype, copy=False) for some in (rows, columns))
        if self.measure is not Measure.SQUARED_DISTANCE:
            return pairwise(self.measure, left, right)
        left = sparse.csr_matrix(left) if self._is_mostly_empty else left
        values = _squared_distances(
            left, right, self.squared_norms[rows], self.squared_norms[columns]
        )
        # Far from the origin, cancellation leaves a point at some distance from itself.
        if isinstance(rows, slice) and isinstance(columns, slice):
            spans = range(len(self))[rows], range(len(self))[columns]
            if not all(spans) or spans[0][-1] < spans[1][0]:
                return values
            if spans[0] == spans[1]:
                np.fill_diagonal(values, 0)
                return values
        own, others = (
            np.arange(*some.indices(len(self))) if isinstance(some, slice) else some
            for some in (rows, columns)
        )
        _, at_row, at_column = np.intersect1d(own, others, return_indices=True)
        values[at_row, at_column] = 0
        return values

    def bounds(self) -> np.ndarray:
        """A lower and an upper bound on the measure."""
        with np.errstate(over="ignore"):
            longest = self.squared_norms.max()
            if self.measure is Measure.MANHATTAN_DISTANCE:
                return np.array([0, 2 * np.sqrt(self.vectors.shape[1] * longest)])
            ends = [0, 4] if self.measure is Measure.SQUARED_DISTANCE else [-1, 1]
            return np.array([end and end * longest for end in ends], float)

    def against(self, X: Matrix) -> np.ndarray:
        """The measure between new rows and every point."""
        rows = sparse.csr_matrix(X) if sparse.issparse(self.vectors) else dense(X) - self.origin
        if self.measure is Measure.SQUARED_DISTANCE:
            return _squared_distances(rows, self.vectors, squared_norms(rows), self.squared_norms)
        if self.measure is Measure.MANHATTAN_DISTANCE and not sparse.issparse(rows):
            if (panels := self.measured.get(self.measure)) is None:
                panels = self.measured[self.measure] = in_panels(self.vectors, np.float64)
            return _against_panels(rows, panels, _ABSOLUTE)[:, : len(self)]
        return pairwise(self.measure, rows, self.vectors)


@dataclass(frozen=True)
class GivenPoints(_Measurable):
    """Points known only as rows of a precomputed kernel matrix.

    Taking a constant off every entry leaves the SVM as it is, and saves digits in float32.
    """

    matrix: np.ndarray
    index: np.ndarray
    offset: float

    def __len__(self) -> int:
        return len(self.index)

    def subset(self, rows: Rows) -> Self:
        """Some of the points, for `against` alone: a model must not keep the matrix alive."""
        return replace(self, matrix=np.empty((0, 0)), index=self.index[rows])

    def block(self, rows: Rows, columns: Rows) -> np.ndarray:
        return self.matrix[np.ix_(self.index[rows], self.index[columns])] - self.offset

    def bounds(self) -> np.ndarray:
        return np.array([self.matrix.min(), self.matrix.max()]) - self.offset

    def against(self, X: Matrix) -> np.ndarray:
        return dense(X)[:, self.index] - self.offset


Points = FeaturePoints | GivenPoints


def prepare_points(measure: Measure | None, X: Matrix, order: np.ndarray) -> Points:
    """Prepare the rows of X that `order` lists."""
    if measure is Measure.GIVEN:
        matrix = dense(X)
        return GivenPoints(matrix, order, max(float(matrix.min()), 0.0))
    vectors, origin = X[order], np.zeros(X.shape[1])
    if _is_held_dense(measure, X, len(order)):
        vectors = dense(vectors)
        if measure not in (Measure.DOT, None):
            origin = central_row(vectors)
            vectors -= origin
    return FeaturePoints(measure, vectors, origin)


def points_bytes(measure: Measure | None, X: Matrix) -> int:
    """The bytes that `prepare_points` takes for all the rows."""
    if measure is Measure.GIVEN:
        return 8 * X.shape[0] * X.shape[1] if sparse.issparse(X) else 0
    return 8 * X.shape[0] * X.shape[1] if _is_held_dense(measure, X, X.shape[0]) else 16 * X.nnz


def _is_held_dense(measure: Measure | None, X: Matrix, n_rows: int) -> bool:
    """Whether to make the rows dense, which is far faster unless they are wide and nearly empty.

    A user's function, which has no measure, gets the kind of matrix that it was written for.
    """
    if not sparse.issparse(X):
        return True
    width, is_filled = X.shape[1], X.nnz >= _LEAST_DENSE_SHARE * X.shape[0] * X.shape[1]
    return measure is not None and (width <= _NARROW or (is_filled and width <= n_rows))


def central_row(X: np.ndarray) -> np.ndarray:
    """The median of some rows. One outlier would drag the mean away from all the others."""
    return np.median(X[:: len(X) // 64 + 1], axis=0)


def pairwise(measure: Measure | None, left: Matrix, right: Matrix) -> np.ndarray:
    """The measure between two sets of rows, both dense or both sparse."""
    if measure is Measure.MANHATTAN_DISTANCE:
        return _manhattan(left, right)
    if measure is Measure.SQUARED_DISTANCE:
        return _squared_distances(left, right, squared_norms(left), squared_norms(right))
    with np.errstate(over="ignore", invalid="ignore"):
        return dense(left @ right.T)


def _squared_distances(
    left: Matrix, right: Matrix, left_norms: np.ndarray, right_norms: np.ndarray
) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        is_narrow = left.shape[1] < min(_FEW_FEATURES, 4 * left.shape[0])
        if is_narrow and not sparse.issparse(left) and left.dtype == float:
            # Two more columns have the product add the norms, which saves three passes.
            lefts = np.column_stack([-2 * left, left_norms, np.ones(len(left))])
            result = lefts @ np.column_stack([right, np.ones(len(right)), right_norms]).T
        else:
            result = np.multiply(dense(left @ right.T), -2, dtype=float)
            result += left_norms[:, None]
            result += right_norms
        return np.abs(result, out=result)  # Only rounding makes one negative.


def dense(X: Matrix) -> np.ndarray:
    return X.toarray() if sparse.issparse(X) else X


def squared_norms(X: Matrix) -> np.ndarray:
    if sparse.issparse(X):
        return np.asarray(X.multiply(X).sum(axis=1)).ravel()
    return np.einsum("ij,ij->i", X, X)


def _manhattan(left: Matrix, right: Matrix) -> np.ndarray:
    if sparse.issparse(left):
        from sklearn.metrics.pairwise import manhattan_distances

        if right.shape[0] == 0:  # A regressor may have no support vectors.
            return np.empty((left.shape[0], 0))
        # scikit-learn wants 32-bit indices, which rebuilding from the parts gives where they fit.
        parts = (sparse.csr_matrix((X.data, X.indices, X.indptr), X.shape) for X in (left, right))
        return manhattan_distances(*parts)
    return manhattan(left, right)
