"""A model within a budget of support vectors, by forward selection (orthogonal least squares).

Each step takes the row that best helps to reproduce the full model's margins on the training rows.
"""

from collections.abc import Sequence

import numpy as np

from svmtune.kernels.catalogue import measure_of
from svmtune.kernels.points import prepare_points
from svmtune.runtime.threads import Deadline, StoppedError
from svmtune.svm.fitting import SVMProblem
from svmtune.svm.formulation import class_pairs
from svmtune.svm.model import SVMModel
from svmtune.svm.solvers import EXACT, LINEAR_SOLVER

_MOST_ROWS = 6000
# The vectors are chosen among so many candidates for each, within the bounds. A classifier needs
# fewer, since its support vectors already lie where they matter.
_CANDIDATES_FOR_CLASSES, _CANDIDATES_FOR_VALUES = 6, 16
_FEWEST_CANDIDATES, _MOST_CANDIDATES = 256, 1000
_RIDGE = 1e-3  # On the model's norm, for a kernel of unit size.
_FAR, _ROUNDS = 0.05, 4  # The weight of a row that both models put beyond the margin.


def least_bytes(n_rows: int, n_classes: int, budget: int) -> int:
    """What `reduced` needs, with the fewest rows and candidates that it works with."""
    return _bytes(min(4 * budget, n_rows), min(2 * budget, n_rows), n_classes)


def _bytes(n_rows: int, n_candidates: int, n_classes: int) -> int:
    """The kernel values and their copies, and three square matrices for each class pair."""
    return 8 * n_candidates * (5 * n_rows + 8 * n_candidates) + 4 * n_rows * n_classes**2


def reduced(
    svm: SVMModel,
    problem: SVMProblem,
    budget: int,
    sizes: Sequence[int],
    memory: int,
    deadline: Deadline | None,
) -> list[SVMModel]:
    """For each size, up to twice the budget, the model with at most so many rows as vectors."""
    X, y, weights = problem.X, problem.y, problem.weights
    random, n_classes = np.random.default_rng(0), len(svm.starts) - 1
    rows = random.permutation(np.flatnonzero(weights))
    each = _CANDIDATES_FOR_VALUES if svm.labels is None else _CANDIDATES_FOR_CLASSES
    n_candidates = min(max(each * budget, _FEWEST_CANDIDATES), _MOST_CANDIDATES)
    n_rows, n_candidates = min(_MOST_ROWS, len(rows)), min(n_candidates, len(rows))
    share = min(memory / _bytes(n_rows, n_candidates, n_classes), 1) ** 0.5
    rows = rows[: max(int(share * n_rows), 4 * budget)]
    pool = np.r_[random.permutation(svm.support), rows]
    pool = pool[np.sort(np.unique(pool, return_index=True)[1])]
    pool = pool[: max(int(share * n_candidates), 2 * budget)]
    codes = np.zeros(len(y), int) if svm.labels is None else np.searchsorted(svm.labels, y)
    pool = pool[np.argsort(codes[pool], kind="stable")]
    points = prepare_points(measure_of(svm.kernel), X, pool)
    values, margins = svm.kernel.against(points, X[rows]), svm.margins(X[rows], 1)
    among = svm.kernel.block(points, slice(None), slice(None))
    pairs = []

    def check_time() -> None:
        if deadline and deadline.seconds_left < 0:
            raise StoppedError

    for (a, c), target in zip(class_pairs(n_classes), margins.T, strict=True):
        check_time()
        own, columns = (np.flatnonzero(np.isin(codes[each], (a, c))) for each in (rows, pool))
        has_margin = svm.labels is not None and len(np.unique(codes[rows[own]])) == 2
        parts = values, among
        if n_classes > 2:
            parts = values[np.ix_(own, columns)], among[np.ix_(columns, columns)]
        pairs.append(
            _Pair(columns, *parts, target[own], weights[rows[own]], has_margin, max(sizes))
        )
    chosen: list[int] = []
    for _ in range(min(max(sizes), len(pool))):
        check_time()
        gains = sum(np.bincount(pair.columns, pair.gains(), len(pool)) for pair in pairs)
        if not np.max(gains) > 0:
            break
        chosen.append(int(np.argmax(gains)))
        for pair in pairs:
            pair.take(chosen[-1])

    def model_of(kept: np.ndarray) -> SVMModel:
        classes, dual_coef, intercept = codes[pool[kept]], np.zeros((n_classes - 1, len(kept))), []
        for (a, c), pair in zip(class_pairs(n_classes), pairs, strict=True):
            check_time()
            own = np.flatnonzero((classes == a) | (classes == c))
            coefs, offset = pair.fitted(kept[own])
            dual_coef[np.where(classes[own] == a, c - 1, a), own] = coefs
            intercept.append(offset)
        return SVMModel(
            labels=svm.labels,
            kernel=svm.kernel,
            points=points.subset(kept),
            support=pool[kept],
            starts=np.searchsorted(classes, np.arange(n_classes + 1)),
            dual_coef=dual_coef,
            intercept=np.array(intercept),
            steps=svm.steps,
            converged=svm.converged,
            class_counts=svm.class_counts,
            # It has vectors, not weights.
            solver=EXACT if svm.solver == LINEAR_SOLVER else svm.solver,
        )

    return [model_of(np.sort(chosen[:size]).astype(int)) for size in sizes]


class _Pair:
    """One class pair's least squares, with a pivoted Cholesky factor of the columns taken."""

    def __init__(
        self,
        columns: np.ndarray,
        values: np.ndarray,
        among: np.ndarray,
        target: np.ndarray,
        weights: np.ndarray,
        has_margin: bool,
        budget: int,
    ) -> None:
        self.columns, self._values, self._target = columns, values, target
        self._weights, self._has_margin = weights / weights.mean(), has_margin
        self._penalty = _RIDGE * among * np.abs(among).max(initial=0)
        # Rows near the boundary decide the classes, so they count most.
        near = np.exp(-np.abs(target).clip(1, 4) + 1) if has_margin else 1
        self._normal, self._slope, _ = _normal_equations(
            values, self._penalty, self._weights * near, target
        )
        self._left = self._normal.diagonal().copy()
        self._least = 1e-9 * self._left.max(initial=0)
        self._factor, self._count = np.empty((min(budget, len(columns)), len(columns))), 0

    def gains(self) -> np.ndarray:
        return self._slope**2 / np.where(self._left > self._least, self._left, np.inf)

    def take(self, candidate: int) -> None:
        for column in np.flatnonzero((self.columns == candidate) & (self._left > self._least)):
            earlier, size = self._factor[: self._count], np.sqrt(self._left[column])
            line = (self._normal[column] - earlier[:, column] @ earlier) / size
            self._slope -= line * (self._slope[column] / size)
            self._left -= line**2
            self._factor[self._count], self._count = line, self._count + 1

    def fitted(self, candidates: np.ndarray) -> tuple[np.ndarray, float]:
        """The coefficients and the intercept. Beyond the margin, a row need only stay there."""
        own, weights = np.searchsorted(self.columns, candidates), self._weights
        target = self._target.clip(-1, 1) if self._has_margin else self._target
        values, penalty = self._values.take(own, axis=1), self._penalty[np.ix_(own, own)]
        # Another pair may have chosen a vector that is a copy of one of these.
        penalty += np.eye(len(own)) * (self._least / 1000 or 1)
        for _ in range(_ROUNDS if self._has_margin else 1):
            normal, slope, means = _normal_equations(values, penalty, weights, target)
            coefs = np.linalg.solve(normal, slope)
            offset = float(np.average(target, weights=weights) - means @ coefs)
            margins = values @ coefs + offset
            is_far = (np.abs(self._target) >= 1) & (margins * np.sign(self._target) > 1)
            weights = self._weights * np.where(is_far, _FAR, 1)
            target = np.where(is_far, margins, self._target.clip(-1, 1))
        return coefs, offset


def _normal_equations(
    values: np.ndarray, penalty: np.ndarray, weights: np.ndarray, target: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The matrix and the right side for centred columns, and the columns' means."""
    means, roots = weights @ values / weights.sum(), np.sqrt(weights)
    centred = values - means
    centred *= roots[:, None]
    return centred.T @ centred + penalty, (roots * target) @ centred, means
