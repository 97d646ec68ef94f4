"""Scores values of C on one kernel matrix, each starting from the nearest one solved before."""

import math
from collections.abc import Sequence

import numpy as np

from svmtune.kernels.catalogue import AnyKernel, Source
from svmtune.model.duel_loop import CHAINED, COLD
from svmtune.model.duels import NOISE_LIMIT, DuelSolver
from svmtune.model.solutions import Solutions
from svmtune.model.voting import held_out_winners
from svmtune.runtime.threads import Threads

WARM_START_BYTES = 128 << 20
_MAX_WARM_STARTS = 16
# Going down in C takes about this many times the steps of going up as far.
_DOWNHILL_COST = 2.0


class PenaltyPath:
    """One kernel matrix, some folds on it, and the solutions found so far."""

    def __init__(
        self,
        source: Source,
        kernel: AnyKernel,
        solver: DuelSolver,
        weights: np.ndarray,
        held_out: Sequence[np.ndarray],
        threads: Threads,
    ) -> None:
        self._source, self._kernel, self._solver = source, kernel, solver
        self._weights, self._held_out, self._threads = weights, held_out, threads
        self._gram = source.gram(kernel)
        self._solved: dict[float, tuple[np.ndarray, np.ndarray]] = {}
        bytes_each = 16 * weights.size * (solver.layout.n_classes - 1)
        self._capacity = min(max(WARM_START_BYTES // bytes_each, 1), _MAX_WARM_STARTS)

    def score(self, penalties: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For ascending penalties: the accuracy on each fold, and whether all solves converged."""
        scores, converged = [], []
        for start in range(0, len(penalties), self._capacity):
            solutions = self._solve(penalties[start : start + self._capacity])
            scores.append(self._accuracies(solutions))
            is_sound = solutions.noise <= NOISE_LIMIT
            converged.append(((solutions.gap < self._solver.tol) & is_sound).all(axis=(1, 2)))
        return np.concatenate(scores), np.concatenate(converged)

    def _solve(self, penalties: np.ndarray) -> Solutions:
        solutions = self._solver.blank(len(penalties), len(self._weights))
        origins = self._load_starts(penalties, solutions)
        self._solver.solve(self._gram, self._weights, penalties, origins, solutions)
        if self._solver.needs_float64(self._gram, solutions):
            self._gram = self._source.float64_gram(self._kernel)
            self._solved.clear()
            return self._solve(penalties)
        for penalty, b, residual in zip(penalties, solutions.b, solutions.residual, strict=True):
            self._solved[penalty] = b, residual
        while len(self._solved) > self._capacity:
            del self._solved[next(iter(self._solved))]
        return solutions

    def _load_starts(self, penalties: np.ndarray, solutions: Solutions) -> np.ndarray:
        """Put each penalty's starting point in its place, and return where each came from."""
        origins = np.full(len(penalties), COLD)
        if not self._gram.is_convex:
            return origins  # The answer depends on the start, so start cold, as a fit does.
        for slot, penalty in enumerate(penalties):
            known = [*penalties[:slot][-1:], *self._solved]
            if not known:
                continue
            nearest = min(known, key=lambda start: _distance(start, penalty))
            if slot and nearest == penalties[slot - 1]:
                origins[slot] = CHAINED
            else:
                origins[slot] = nearest
                solutions.b[slot], solutions.residual[slot] = self._solved[nearest]
        return origins

    def _accuracies(self, solutions: Solutions) -> np.ndarray:
        layout = self._solver.layout
        row_classes = layout.row_classes

        def accuracy(fold: int) -> np.ndarray:
            rows = self._held_out[fold]
            winners = held_out_winners(
                self._gram.values, layout.starts, self._weights, solutions, fold, rows
            )
            return np.mean(winners == row_classes[rows], axis=1)

        # With two classes there is nothing to count, and nothing worth handing to other threads.
        each = self._threads.map if layout.n_classes > 2 else map
        return np.transpose([*each(accuracy, range(len(self._held_out)))])


def _distance(start: float, goal: float) -> float:
    ratio = math.log(goal) - math.log(start)
    return ratio if ratio > 0 else -_DOWNHILL_COST * ratio
