"""Newton's method for a squared loss, by conjugate gradients, for where SMO crawls.

With the support vectors and their signs known, the optimum solves a linear system. Each round
guesses them and solves that. The preconditioner is the start of a Cholesky factor, which grows
while the iterations cost more than it does.

It is all NumPy's matrix products, since SciPy's LAPACK holds the GIL and cannot be stopped.
"""

import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from svmtune.runtime.compiler import compiled, pointers
from svmtune.solver.path import PathSettings
from svmtune.solver.problem import FLOAT32_RIDGE, Problem, Workspace, subtract_rows

_TURN = 2  # SMO steps for each variable, between looks at its progress.
# What conjugate gradients cost, in those units: for one linear system, and if signs must settle.
_SYSTEM_COST, _ROUNDS_COST = 10, 30
_PANEL = 64  # Rows of the factor that are made at a time.
_FIRST_RANK = 256
_MOST_ROUNDS, _MOST_ITERATIONS = 30, 300
_PRODUCT_SPEED = 24  # Multiplications of a matrix product, in the time of reading one entry.
_JITTERS = 32, 2048  # On the factor's diagonal, in rounding errors. Too little lets it fail.


@compiled
def _subtract_rows(
    gram: np.ndarray, rows: np.ndarray, values: np.ndarray, count: int, out: np.ndarray
) -> None:
    subtract_rows(pointers(gram), len(out), pointers(rows), pointers(values), count, pointers(out))


def row_effect(gram: np.ndarray, n: int, rows: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """What some changes of alpha add to each of the `n` residuals, summed in float64."""
    out, spare = np.zeros(n), np.zeros(3, np.int32)
    padded_rows = np.concatenate([rows, spare], dtype=np.int32)
    _subtract_rows(gram, padded_rows, np.concatenate([changes, spare]), len(rows), out)
    return out


class _Preconditioner:
    """The first rows of the free block's Cholesky factor, and the diagonal of what they leave."""

    def __init__(
        self,
        matrix: np.ndarray,
        rows: np.ndarray,
        ridge: np.ndarray,
        buffer: np.ndarray,
        jitter: int,
    ):
        self._matrix, self._rows, self.rank = matrix, rows, 0
        self.most_rank = min(len(rows), len(buffer) // len(rows))
        self._factor = buffer[: self.most_rank * len(rows)].reshape(-1, len(rows))
        self._inverses: list[tuple[int, int, np.ndarray]] = []  # Of the blocks on its diagonal.
        # Centring changes nothing where alpha sums to zero, and makes any convex kernel definite.
        means = matrix[rows[:_PANEL]].mean(axis=0)[rows]
        own = matrix[rows, rows]
        self._shifts = means - means[:_PANEL].mean() / 2 - abs(own.mean() - means.mean()) / 2
        rounding = jitter * np.finfo(matrix.dtype).eps * np.abs(own).max()
        self._ridge = (np.minimum(ridge, FLOAT32_RIDGE) + rounding).astype(matrix.dtype)
        self._left = own - 2 * self._shifts

    def grow(self, rank: int, stop: np.ndarray) -> None:
        rows, factor, shifts = self._rows, self._factor, self._shifts
        while self.rank < min(rank, self.most_rank) and not stop[0]:
            a, b = self.rank, min(self.rank + _PANEL, self.most_rank)
            panel = self._matrix[rows[a:b]].take(rows[a:], axis=1)
            panel -= shifts[a:]
            panel -= shifts[a:b, None]
            panel -= factor[:a, a:b].T @ factor[:a, a:]
            lower = np.linalg.cholesky(panel[:, : b - a] + np.diag(self._ridge[a:b]))
            inverse = np.linalg.inv(lower)
            beside = np.matmul(inverse, panel[:, b - a :], out=factor[a:b, b:])
            self._left[b:] -= np.einsum("ij,ij->j", beside, beside)
            self._inverses.append((a, b, inverse))
            self.rank = b
        self._diagonal = self._left[self.rank :].clip(0) + self._ridge[self.rank :]
        spread = self._solve(np.ones(len(rows)))
        self.spread = spread / spread.sum()  # The cheapest way to change the sum of alpha by 1.

    def direction(self, slope: np.ndarray) -> np.ndarray:
        """The step that would be Newton's if the factor were whole. It sums to zero."""
        step = self._solve(slope)
        return step - step.sum() * self.spread

    def _solve(self, given: np.ndarray) -> np.ndarray:
        values, factor = given.astype(self._factor.dtype), self._factor
        for a, b, inverse in self._inverses:
            values[a:b] = inverse @ values[a:b]
            values[b:] -= values[a:b] @ factor[a:b, b:]
        values[self.rank :] /= self._diagonal
        for a, b, inverse in reversed(self._inverses):
            values[a:b] = (values[a:b] - factor[a:b, b:] @ values[b:]) @ inverse
        return values.astype(float)


class _Newton:
    """A copy of a problem's solution, which may leave the box until its signs are right."""

    def __init__(
        self, problem: Problem, n: int, workspace: Workspace, jitter: int, stop: np.ndarray
    ) -> None:
        self._gram, self._buffer, self._stop = problem.gram, workspace.active.block, stop
        self._matrix = problem.gram[: min(len(problem.gram), n * n)].reshape(-1, n)
        self._ridge, self._epsilon = problem.ridge[:n], problem.epsilon[0]
        self._can_rise, self._can_fall = problem.hi[:n] > 0, problem.lo[:n] < 0
        self.alpha, self.residual = problem.alpha[:n].copy(), problem.residual[:n].copy()
        # The first rows of a random order stand for all of them.
        self._order = np.random.default_rng(0).permutation(n).astype(np.int32)
        self._rank, self._jitter, self.iterations = _FIRST_RANK, jitter, 0
        self._is_linear = _is_linear_system(problem, n)

    def run(self, tol: float) -> bool:
        """Say whether the result is of use: the optimum, or for a linear system any progress.

        Each guess is solved in full. At a small ridge, a rough solution has many signs wrong.
        """
        if self._is_linear:
            return math.isfinite(self._solve(1.0 * self._can_rise, tol / 2)[1])
        signs = np.sign(self.alpha)
        for _ in range(_MOST_ROUNDS):
            if np.count_nonzero(signs) < 2:
                break
            intercept, violation = self._solve(signs, tol / 2)
            if not violation < tol / 2:
                break
            errors, reach = self.residual - intercept, self._epsilon + tol / 2
            rises, falls = self._can_rise & (errors > reach), self._can_fall & (errors < -reach)
            guess = np.where(self.alpha * signs > 0, signs, 1.0 * rises - falls)
            if np.array_equal(guess, signs):
                return bool((self.alpha * signs >= 0).all())
            signs = guess
        return False

    def _solve(self, signs: np.ndarray, tol: float) -> tuple[float, float]:
        """Move to the optimum for these signs. Returns the intercept and the violation."""
        rows = self._order[signs[self._order] != 0]
        ridge, pull = self._ridge[rows], self._epsilon * signs[rows]
        factor = _Preconditioner(self._matrix, rows, ridge, self._buffer, self._jitter)
        factor.grow(self._rank, self._stop)
        if len(dropped := np.flatnonzero((signs == 0) & (self.alpha != 0))):
            changes = np.r_[-self.alpha[dropped], self.alpha[dropped].sum() * factor.spread]
            self.alpha[moved := np.r_[dropped, rows]] += changes
            self.residual += row_effect(self._gram, len(self.alpha), moved, changes)
        direction, bend, spent = np.zeros(len(rows)), np.zeros(len(rows)), 0
        for _ in range(_MOST_ITERATIONS):
            slope = self.residual[rows] - ridge * self.alpha[rows] - pull
            slope -= (intercept := slope @ factor.spread)
            violation = np.ptp(slope)
            if not violation >= tol or self._stop[0]:
                break
            spent += _PRODUCT_SPEED * len(self.alpha)
            if factor.rank < factor.most_rank and spent > 3 * factor.rank**2:
                self._rank, spent, bend[:] = 2 * factor.rank, 0, 0
                factor.grow(self._rank, self._stop)
            step = factor.direction(slope)
            direction = step - (step @ bend) * direction
            effect = row_effect(self._gram, len(self.alpha), rows, direction)
            bend = ridge * direction - effect[rows]
            if not (curvature := direction @ bend) > 0:
                raise np.linalg.LinAlgError
            length, bend = slope @ direction / curvature, bend / curvature
            self.alpha[rows] += length * direction
            self.residual += length * effect
            self.iterations += 1
        return intercept, violation


def _conjugate_step(problem: Problem, n: int, workspace: Workspace, path: PathSettings) -> int:
    """Move towards the optimum, or change nothing if that fails. Returns the iterations.

    The residual is without the ridge, as `solve_at` leaves it.
    """
    for jitter in _JITTERS:
        newton = _Newton(problem, n, workspace, jitter, path.limits.stop)
        with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
            if newton.run(path.tol):
                problem.alpha[:n], problem.residual[:n] = newton.alpha, newton.residual
            break
    return newton.iterations


def solve_in_turns(
    run_smo: Callable[[int], tuple[int, float, float]],
    problem: Problem,
    n: int,
    workspace: Workspace,
    path: PathSettings,
) -> int:
    """Run SMO, and conjugate gradients if its progress foretells that they cost less.

    `run_smo` goes on with the problem for at most so many steps, and gives those taken, the
    violation and the noise. It has the last word, so it checks every solution.
    Returns the count of steps and iterations.
    """
    steps, turn, before, most = 0, _TURN * n, math.inf, path.limits.max_steps
    while True:
        taken, violation, noise = run_smo(max(min(turn, most - steps), 0))
        steps += taken
        is_open = path.tol <= violation < math.inf and noise <= path.max_noise
        if not (is_open and taken == turn and steps < most):
            return steps
        cost = n * (_SYSTEM_COST if _is_linear_system(problem, n) else _ROUNDS_COST)
        is_slow = turn * math.log(violation / path.tol) > cost * math.log(before / violation)
        before = violation
        if is_slow or steps > 2 * cost:
            steps += _conjugate_step(problem, n, workspace, path)
            turn = 4 * max(turn, cost)  # So that attempts which fail cost little in all.


def _is_linear_system(problem: Problem, n: int) -> bool:
    """Whether signs play no part, as in regression without a tube."""
    return problem.epsilon[0] == 0 and np.array_equal(problem.lo[:n], -problem.hi[:n])
