"""Dual coordinate descent (Hsieh and others), where the kernel matrix is `G @ G.T`.

It keeps `w = G.T @ alpha`, so a step costs one row of G. The constraint `sum(alpha) = 0` is an
augmented Lagrangian whose multiplier is the intercept, which is thus not penalised.
"""

from typing import NamedTuple

import numpy as np

from svmtune.runtime.compiler import Pointer, compiled, offset, pointers, subroutine
from svmtune.runtime.simd import SIMD_WIDTH, like, load, store, total


class LinearProblem(NamedTuple):
    """One dual problem on some rows of G, which is in CSR's parts, or dense if it has a `width`."""

    data: Pointer
    indices: Pointer
    indptr: Pointer
    width: int
    diagonal: Pointer
    target: Pointer  # This and the next four have an entry for every row of G.
    lo: Pointer
    hi: Pointer
    ridge: Pointer  # What a squared loss adds to the diagonal, or else zeros.
    alpha: Pointer
    epsilon: float
    rho: float  # The weight of the squared sum of alpha.
    w: Pointer


@subroutine
def _dot(problem: LinearProblem, row: int) -> float:
    w, result = problem.w, 0.0
    if problem.width == 0:
        for k in range(problem.indptr[row], problem.indptr[row + 1]):
            result += problem.data[k] * w[problem.indices[k]]
        return result
    values, sums = offset(problem.data, row * problem.width), like(w, 0)
    for k in range(0, problem.width, SIMD_WIDTH):
        sums += load(values, k) * load(w, k)
    return result + total(sums)


@subroutine
def _add(problem: LinearProblem, row: int, change: float) -> None:
    w = problem.w
    if problem.width == 0:
        for k in range(problem.indptr[row], problem.indptr[row + 1]):
            w[problem.indices[k]] += change * problem.data[k]
    values = offset(problem.data, row * problem.width)
    for k in range(0, problem.width, SIMD_WIDTH):
        store(w, k, load(w, k) + change * load(values, k))


@compiled
def epoch(
    given: LinearProblem, order: np.ndarray, intercept: float, excess: float, reach: float
) -> tuple[int, float, float]:
    """Step along each row of `order`, given the sum of alpha as `excess`.

    Rows that may still move, as they are within `reach` of violating the KKT conditions, are packed
    at the front of `order`. Returns their count, the largest violation met, and the new sum.
    """
    problem, rows, kept, worst = pointers(given), pointers(order), 0, 0.0
    for place in range(len(order)):
        row = rows[place]
        alpha, epsilon = problem.alpha[row], problem.epsilon
        residual = problem.target[row] - _dot(problem, row) - intercept - problem.rho * excess
        residual -= problem.ridge[row] * alpha
        rise = residual + (epsilon if alpha < 0 else -epsilon)
        fall = (epsilon if alpha > 0 else -epsilon) - residual
        rise = rise if alpha < problem.hi[row] else -np.inf
        violation = max(rise, fall if alpha > problem.lo[row] else -np.inf)
        rows[kept] = row
        kept += violation > -reach
        if violation > 0:
            worst = max(worst, violation)
            curvature = problem.diagonal[row] + problem.ridge[row] + problem.rho
            free, shrink = alpha + residual / curvature, epsilon / curvature
            new = max(free - shrink, 0.0) + min(free + shrink, 0.0)
            problem.alpha[row] = new = min(max(new, problem.lo[row]), problem.hi[row])
            _add(problem, row, new - alpha)
            excess += new - alpha
    return kept, worst, excess
