"""Newton's method on the weights (Keerthi and DeCoste), for a squared loss on `G @ G.T`.

Most of its variables are free, so coordinate descent on the dual would need epochs in proportion
to C. Here `alpha` follows from the weights: it is a row's error beyond the tube, over its ridge.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

_MOST_NEWTON_STEPS, _MOST_ITERATIONS, _MOST_LINE_STEPS = 200, 500, 30
_GAIN = 0.03  # The share of the gradient that a Newton step's conjugate gradients may leave.
_WIDEST_HESSIAN = 2048  # Wider rows, and sparse ones, get a diagonal preconditioner.
_ROWS_A_FEATURE, _LEAST_ROWS = 8, 2048  # Of the sample that stands for the Hessian's rows.


class PrimalProblem:
    """The rows of some blocks of G, one after another. The intercept is the last weight."""

    def __init__(
        self,
        blocks: list[Any],
        box: tuple[np.ndarray, np.ndarray],
        ridge: np.ndarray,
        epsilon: float,
        check: Callable[[], None],
    ) -> None:
        self._blocks, self._epsilon, self._check = blocks, epsilon, check
        self._lo, self._hi = box
        self._cuts = np.cumsum([block.shape[0] for block in blocks[:-1]])
        self._costs = np.divide(1, ridge, out=np.zeros(len(ridge)), where=ridge > 0)
        self._penalty = np.r_[np.ones(blocks[0].shape[1]), 0]

    def solve(
        self, target: np.ndarray, weights: np.ndarray, tol: float, max_steps: int
    ) -> tuple[np.ndarray, int]:
        """Improve the weights in place, until the gradient is shorter than `tol`.

        Returns alpha, and the steps, counted as one for each row of each Newton step.
        """
        # The errors are only updated, since a float32 G would round the weights anew each time.
        errors, steps = target - self._margins(weights), 0
        precondition, spent = None, 0
        while steps < min(max_steps, _MOST_NEWTON_STEPS * len(target)):
            alpha, bends = self._alpha(errors)
            slope = self._exact_sums(alpha) - self._penalty * weights
            if not np.linalg.norm(slope) > tol:
                break
            if precondition is None or spent > 4 + len(weights) // 32:
                precondition, spent = self._preconditioner(bends), 0
            direction, iterations = self._direction(slope, bends, precondition)
            change = self._margins(direction)
            length = self._length(slope @ direction, direction, errors, change)
            if not np.abs(length * change).max() > 1e-15:
                break
            weights += length * direction
            errors -= length * change
            steps, spent = steps + len(target), spent + iterations
        return self._alpha(errors)[0], steps

    def _alpha(self, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's alpha, and its derivative by the row's error."""
        beyond = (errors - errors.clip(-self._epsilon, self._epsilon)).clip(self._lo, self._hi)
        return self._costs * beyond, self._costs * (beyond != 0)

    def _margins(self, weights: np.ndarray) -> np.ndarray:
        own = weights[:-1].astype(self._blocks[0].dtype)
        return np.concatenate([block @ own for block in self._blocks], dtype=float) + weights[-1]

    def _sums(self, values: np.ndarray) -> np.ndarray:
        parts = zip(self._blocks, np.split(values, self._cuts), strict=True)
        return np.r_[sum(block.T @ own.astype(block.dtype) for block, own in parts), values.sum()]

    def _exact_sums(self, alpha: np.ndarray) -> np.ndarray:
        """In float64. Alpha grows with C, and its terms cancel."""
        if self._blocks[0].dtype == np.float64:
            return self._sums(alpha)
        parts = zip(self._blocks, np.split(alpha, self._cuts), strict=True)
        return np.r_[sum(np.einsum("ij,i->j", block, own) for block, own in parts), alpha.sum()]

    def _preconditioner(self, bends: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """A product with about the inverse of the Hessian. Centring sets the intercept apart."""
        width, total = len(self._penalty) - 1, bends.sum() or 1.0
        means = self._sums(bends)[:-1] / total
        parts = [*zip(self._blocks, np.split(bends, self._cuts), strict=True)]
        if sparse.issparse(self._blocks[0]):
            squares = sum(block.power(2).T @ own for block, own in parts)
            inverse = 1 / (1 + (squares - total * means**2).clip(0))
        elif width > _WIDEST_HESSIAN:
            squares = sum(np.einsum("ij,ij,i->j", block, block, own) for block, own in parts)
            inverse = 1 / (1 + (squares - total * means**2).clip(0))
        else:
            hessian = np.eye(width)
            stride = np.count_nonzero(bends) // max(_ROWS_A_FEATURE * width, _LEAST_ROWS) + 1
            for block, own in parts:
                sample = np.flatnonzero(own)[::stride]
                for rows in np.array_split(sample, len(sample) // _LEAST_ROWS + 1):
                    self._check()
                    some = block[rows] - means
                    some *= np.sqrt(stride * own[rows])[:, None]
                    hessian += some.T @ some
            hessian.flat[:: width + 1] *= 1 + 1e-12  # A huge C would round the identity away.
            inverse = np.linalg.inv(hessian)

        def precondition(slope: np.ndarray) -> np.ndarray:
            centred = slope[:-1] - slope[-1] * means
            step = inverse @ centred if inverse.ndim == 2 else inverse * centred
            return np.r_[step, slope[-1] / total - means @ step]

        return precondition

    def _direction(
        self, slope: np.ndarray, bends: np.ndarray, precondition: Callable[[np.ndarray], np.ndarray]
    ) -> tuple[np.ndarray, int]:
        """The Newton step by conjugate gradients, and their count."""
        found, direction = np.zeros(len(slope)), precondition(slope)
        size, iterations = slope @ direction, 0
        enough = _GAIN**2 * size
        while size > enough and iterations < _MOST_ITERATIONS:
            self._check()
            bend = self._sums(bends * self._margins(direction)) + self._penalty * direction
            if not (curvature := direction @ bend) > 0:
                break
            found += size / curvature * direction
            step = precondition(slope := slope - size / curvature * bend)
            direction, size = step + slope @ step / size * direction, slope @ step
            iterations += 1
        return found, iterations

    def _length(
        self, descent: float, direction: np.ndarray, errors: np.ndarray, change: np.ndarray
    ) -> float:
        """The best length of a step. Along it, the objective's slope is piecewise linear.

        It starts at minus `descent`. From a float32 `change`, a large alpha would round that away.
        """
        first, own = self._alpha(errors)[0], direction[:-1] @ direction[:-1]
        length, low, high = 1.0, 0.0, np.inf
        for _ in range(_MOST_LINE_STEPS):
            alpha, bends = self._alpha(errors - length * change)
            slope = length * own - descent - (alpha - first) @ change
            curvature = own + bends @ change**2
            if not abs(slope) > 1e-3 * length * curvature > 0:
                break
            low, high = (low, length) if slope > 0 else (length, high)
            length -= slope / curvature
            length = length if low < length < high else (low + high) / 2
        return length
