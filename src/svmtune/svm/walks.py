"""An SVM's margins along a walk through its features, each step of which changes only a few.

The RBF, Laplacian and learned kernels are functions of sums over the features. So a step updates
those sums, at a small share of the cost of a prediction.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from svmtune.kernels.builtin import Kernel
from svmtune.kernels.fused import Terms, kernel_value
from svmtune.kernels.learned import LearnedKernel
from svmtune.kernels.points import FeaturePoints, Matrix
from svmtune.runtime.compiler import Pointer, compiled, offset, pointers
from svmtune.runtime.simd import SIMD_WIDTH, absolute, like, load, padded, store, total
from svmtune.svm.local import LocalSVM
from svmtune.svm.model import SVMModel, pair_sums

_MOST_PAIRS, _MOST_VALUES = 128, 1 << 27


class _Vectors(NamedTuple):
    """The support vectors in float32, seen from the walk's start. The arrays have a column each."""

    features: Pointer
    distances: Pointer  # (2, vectors): M and S at the start, as `Terms` has them.
    coefs: Pointer  # (class pairs, vectors)
    numbers: Pointer  # The `Terms`.
    middle: int  # The features before this make up M, and the others S.
    n_pairs: int
    n_padded: int  # Padded to whole SIMD vectors.


class _Changes(NamedTuple):
    """What each column of each row adds to the features, in CSR's parts."""

    data: Pointer
    indices: Pointer
    indptr: Pointer
    n_columns: int


@dataclass(frozen=True)
class Walker:
    """Walks from one row of features."""

    svm: SVMModel
    start: np.ndarray
    vectors: _Vectors
    unit: np.ndarray  # Of each pair's coefficients, which may be beyond float32.
    offsets: np.ndarray  # Each pair's intercept, and what `less` takes off its margin.

    @classmethod
    def of(cls, svms: Sequence[SVMModel], start: Matrix) -> Self | None:
        """None if the model is of a kind that has no such shortcut."""
        svm, kernel, points = svms[0], svms[0].kernel, svms[0].points
        if len(svms) > 1 or isinstance(svm, LocalSVM) or not isinstance(points, FeaturePoints):
            return None
        is_dense = not (sparse.issparse(points.vectors) or sparse.issparse(start))
        is_small = 0 < points.vectors.size < _MOST_VALUES and len(svm.intercept) <= _MOST_PAIRS
        kernel = getattr(kernel, "built_in", None) or kernel
        is_exponential = isinstance(kernel, Kernel) and kernel.is_exponential
        if not (is_dense and is_small and (is_exponential or isinstance(kernel, LearnedKernel))):
            return None
        start = _by_distance(kernel, start)
        features = _by_distance(kernel, points.vectors + points.origin) - start
        middle = features.shape[1] * (kernel.name != "rbf") // (1 if is_exponential else 2)
        distances = (
            np.abs(features[:, :middle]).sum(axis=1),
            (features[:, middle:] ** 2).sum(axis=1),
        )
        if is_exponential:
            is_near_one = kernel.gamma * np.median(sum(distances)) < 1
            terms = Terms(gamma=kernel.gamma, less=float(is_near_one))
        else:
            terms = Terms(a=kernel.values["a"], b=kernel.values["b"])
        coefs = pair_sums(sparse.identity(len(points), format="csr"), svm.starts, svm.dual_coef).T
        unit = np.abs(coefs).max(axis=1).clip(1e-300)

        def lines(values: np.ndarray) -> np.ndarray:
            with np.errstate(over="ignore"):
                wide = np.pad(values, [(0, 0), (0, padded(len(points)) - len(points))])
                return np.ascontiguousarray(wide, np.float32)

        vectors = _Vectors(
            features=lines(features.T),
            distances=lines(np.array(distances)),
            coefs=lines(coefs / unit[:, None]),
            numbers=np.array(terms, np.float32),
            middle=middle,
            n_pairs=len(coefs),
            n_padded=padded(len(points)),
        )
        return cls(svm, start, vectors, unit, svm.intercept + terms.less * coefs.sum(axis=1))

    def margins(self, changed: np.ndarray, swaps: np.ndarray) -> np.ndarray:
        """(rows, steps + 1, class pairs).

        `changed` is (rows, columns, features): the features with just that column changed. A step
        makes one column's change, or undoes it if it has been made.
        """
        n_rows, n_columns, width = changed.shape
        changes = _by_distance(self.svm.kernel, changed.reshape(-1, width)) - self.start
        # A matrix product may round the same features in another way.
        changes[np.abs(changes) < 1e-12 * np.abs(self.start)] = 0
        stored = sparse.csr_matrix(changes)
        with np.errstate(over="ignore"):
            parts = stored.data.astype(np.float32), stored.indices, stored.indptr
        sums = np.empty((n_rows, len(swaps) + 1, self.vectors.n_pairs))
        state = np.empty(3 * self.vectors.n_padded + 2 * changes.shape[1] + n_columns, np.float32)
        swaps = np.ascontiguousarray(swaps)
        _walk(self.vectors, _Changes(*parts, n_columns), swaps, changes.shape[1], state, sums)
        return sums * self.unit + self.offsets


def _by_distance(kernel: object, features: np.ndarray) -> np.ndarray:
    """A learned kernel takes its M from the positive features, and its S from the negative."""
    if isinstance(kernel, LearnedKernel):
        return np.hstack([np.maximum(features, 0), np.minimum(features, 0)])
    return features


@compiled
def _walk(
    given: _Vectors,
    stored: _Changes,
    swaps: np.ndarray,
    width: int,
    state: np.ndarray,
    sums: np.ndarray,
) -> None:
    vectors, changes, out = pointers(given), pointers(stored), pointers(sums)
    n, n_pairs = vectors.n_padded, vectors.n_pairs
    distances, values = pointers(state), offset(pointers(state), 2 * n)
    now, before = offset(values, n), offset(values, n + width)
    signs = offset(before, width)  # Of each column's next change.
    for row in range(len(sums)):
        for k in range(2 * n):
            distances[k] = vectors.distances[k]
        for k in range(width):
            now[k] = 0
        for k in range(changes.n_columns):
            signs[k] = 1
        for point in range(len(swaps) + 1):
            first = last = 0
            if point:
                column = pointers(swaps)[point - 1]
                first = changes.indptr[row * changes.n_columns + column]
                last = changes.indptr[row * changes.n_columns + column + 1]
                for k in range(first, last):
                    before[changes.indices[k]] = now[changes.indices[k]]
                    now[changes.indices[k]] += signs[column] * changes.data[k]
                signs[column] = -signs[column]
            here = offset(out, (row * (len(swaps) + 1) + point) * n_pairs)
            if point and first == last:
                for pair in range(n_pairs):
                    here[pair] = here[pair - n_pairs]
                continue
            for j in range(0, n, SIMD_WIDTH):
                manhattan, square = load(distances, j), load(distances, n + j)
                for k in range(first, last):
                    feature = changes.indices[k]
                    own = load(vectors.features, feature * n + j)
                    new, old = own - now[feature], own - before[feature]
                    if feature < vectors.middle:
                        manhattan += absolute(new) - absolute(old)
                    else:
                        square += (new - old) * (new + old)
                store(distances, j, manhattan)
                store(distances, n + j, square)
                store(values, j, kernel_value(manhattan, square, vectors.numbers))
            for pair in range(n_pairs):
                terms = like(values, 0)
                for j in range(0, n, SIMD_WIDTH):
                    terms += load(values, j) * load(vectors.coefs, pair * n + j)
                here[pair] = total(terms)
