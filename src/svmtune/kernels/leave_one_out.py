"""The leave-one-out residuals of kernel ridge regression, and their gradient by the kernel."""

import numpy as np

from svmtune.runtime.compiler import compiled, offset, pointers
from svmtune.runtime.simd import SIMD_WIDTH, like, load, padded, select, total

_SMALL = 40


class LeaveOneOut:
    """Kernel ridge regression of each column of Y, on a kernel matrix that has its ridge."""

    def __init__(self, matrix: np.ndarray, Y: np.ndarray) -> None:
        """It raises a LinAlgError if the matrix is not positive definite."""
        _invert_factor(matrix, half := np.zeros_like(matrix))
        self._inverse = half.T @ half
        self._diagonal = self._inverse.diagonal()[:, None]
        self._alpha = self._inverse @ Y
        self.residuals = self._alpha / self._diagonal

    def by_matrix(self, by_residual: np.ndarray) -> np.ndarray:
        """A loss's gradient by each entry of the matrix, given that by each residual."""
        inverse, scaled = self._inverse, by_residual / self._diagonal
        gradient = (inverse * (scaled * self.residuals).sum(axis=1)) @ inverse
        pulls = inverse @ scaled / 2
        gradient -= np.hstack([pulls, self._alpha]) @ np.hstack([self._alpha, pulls]).T
        return gradient


def _invert_factor(matrix: np.ndarray, out: np.ndarray) -> None:
    """Write the inverse of the matrix's Cholesky factor into the lower half of `out`.

    It goes by halves, so that NumPy's products do the work. NumPy's own routines would compute in
    float64, and SciPy's hold the GIL.
    """
    if (size := len(matrix)) <= _SMALL:
        block, inverse = matrix.copy(), np.eye(size, dtype=matrix.dtype)
        if not _eliminate(block, inverse):
            raise np.linalg.LinAlgError("The matrix is not positive definite.")
        out[:] = inverse
        return
    top, bottom = slice(size // 2), slice(size // 2, size)
    _invert_factor(matrix[top, top], out[top, top])
    factor = matrix[bottom, top] @ out[top, top].T
    _invert_factor(matrix[bottom, bottom] - factor @ factor.T, out[bottom, bottom])
    out[bottom, top] = -out[bottom, bottom] @ (factor @ out[top, top])


@compiled
def _eliminate(matrix: np.ndarray, inverse: np.ndarray) -> bool:
    """Cholesky's elimination, applied to an identity too. Say whether every pivot is positive."""
    size = len(matrix)
    for k in range(size):
        pivots, solved = offset(pointers(matrix), k * size), offset(pointers(inverse), k * size)
        if not pivots[k] > 0:
            return False
        for i in range(k + 1, size):
            row, out = offset(pointers(matrix), i * size), offset(pointers(inverse), i * size)
            ratio = pivots[i] / pivots[k]
            for j in range(i, size):
                row[j] -= ratio * pivots[j]
            for j in range(k + 1):
                out[j] -= ratio * solved[j]
        for j in range(k + 1):
            solved[j] /= np.sqrt(pivots[k])
    return True


def manhattan_gradient(features: np.ndarray, by_distance: np.ndarray) -> np.ndarray:
    """(features, rows): a loss's gradient, given its symmetric gradient by each distance."""
    if extra := padded(len(by_distance)) - len(by_distance):
        features, by_distance = (
            np.pad(each, ((0, 0), (0, extra))) for each in (features, by_distance)
        )
    out = np.empty((len(features), len(by_distance)), features.dtype)
    _sum_by_sign(np.ascontiguousarray(features), np.ascontiguousarray(by_distance), out)
    return out


@compiled
def _sum_by_sign(features: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    n_rows, width = weights.shape
    for i in range(n_rows):
        row = offset(pointers(weights), i * width)
        for j in range(len(features)):
            values = offset(pointers(features), j * width)
            own = like(values, values[i])
            below = above = like(values, 0)
            for k in range(0, width, SIMD_WIDTH):
                others, weight = load(values, k), load(row, k)
                below += select(own > others, weight, 0)
                above += select(own < others, weight, 0)
            pointers(out)[j * n_rows + i] = 2 * total(below - above)
