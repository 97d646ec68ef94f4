"""Solves all the duels of all the folds on one kernel matrix, spread over the threads."""

import threading
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from svmtune.kernels.gram import AnyGram, Gram, entry_error
from svmtune.model.duel_loop import COLD, Batch, Task, solve_duels
from svmtune.model.layout import Layout, RegressionLayout, class_pairs
from svmtune.model.solutions import Solutions
from svmtune.runtime.lanes import aligned_empty, padded
from svmtune.runtime.threads import Threads
from svmtune.solver.path import PathSettings
from svmtune.solver.problem import Problem, Workspace, new_problem, new_workspace, workspace_bytes
from svmtune.solver.rounds import Limits

_TASKS_PER_THREAD = 3
# A cold start is cheap while C times the typical curvature of a pair is below this.
_EASY_STIFFNESS = 8


class Setting(NamedTuple):
    """The parameters that leave the kernel matrix as it is, in the target's own units."""

    penalty: float
    epsilon: float = 0.0


class Start(NamedTuple):
    """The slot whose solution a solve starts from, and that solution's C."""

    slot: int = COLD
    penalty: float = 0.0


def in_engine_units(value: float, layout: Layout) -> float:
    """Of C or epsilon. It neither overflows nor vanishes."""
    return min(max(float(value) / layout.unit, 1e-300), 1e300) if value else 0.0


def scratch_bytes(size: int, n_classes: int, itemsize: int) -> int:
    """What a thread needs for duels of up to `size` rows."""
    return workspace_bytes(size, itemsize) + (n_classes > 2) * itemsize * size**2


def largest_duel(layout: Layout) -> int:
    return padded(int(np.sort(np.diff(layout.starts))[-2:].sum()))


class DuelSolver:
    """Holds what does not depend on the kernel: the classes, the limits and the scratch space."""

    def __init__(
        self, layout: Layout, tol: float, threads: Threads, max_steps: int | None = None
    ) -> None:
        self.layout, self.tol = layout, tol
        self._threads = threads
        self._pairs = class_pairs(layout.n_classes)
        self._size = largest_duel(layout)
        self.max_steps = 1_000_000 + 500 * self._size if max_steps is None else max_steps
        self._scratch = threading.local()

    def blank(self, n_settings: int, n_folds: int) -> Solutions:
        per_row = (n_settings, n_folds, self.layout.n_classes - 1, len(self.layout.order))
        per_duel = (n_settings, n_folds, len(self._pairs))
        return Solutions(*np.empty((2, *per_row)), *np.empty((4, *per_duel)))

    def solve(
        self,
        gram: Gram,
        weights: np.ndarray,
        settings: list[Setting],
        starts: list[Start],
        solutions: Solutions,
    ) -> None:
        """Fill in `solutions`. `weights` has a row a fold, with zeros for the rows held out."""
        layout, matrix, path = self.layout, gram.values.ravel(), self.path_settings(gram)
        targets = layout.targets if isinstance(layout, RegressionLayout) else np.empty(0)
        penalties = np.array([in_engine_units(each.penalty, layout) for each in settings])
        epsilons = np.array([in_engine_units(each.epsilon, layout) for each in settings])
        sources = np.array([start.slot for start in starts])
        origins = np.array([in_engine_units(start.penalty, layout) for start in starts])
        batch = Batch(
            *(matrix, layout.starts, self._pairs, weights, targets),
            *(penalties, epsilons, sources, origins, len(targets) > 0),
            *(*gram.values.shape, layout.n_classes, len(weights), len(settings)),
        )

        def solve_units(span: tuple[int, int]) -> None:
            solve_duels(Task(batch, solutions, *self._scratch_for(matrix), path), *span)

        n_units = len(self._pairs) * len(weights)
        # Small problems go in one piece: handing them over would cost more than solving them.
        worth = n_units * len(settings) * self._size**2 // 2_000_000 + 1
        n_tasks = min(n_units, worth, _TASKS_PER_THREAD * self._threads.count)
        self._threads.map(solve_units, pairwise(n_units * k // n_tasks for k in range(n_tasks + 1)))
        self._threads.check()  # A solve that was stopped has left no solution.

    def needs_float64(self, gram: AnyGram, solutions: Solutions) -> bool:
        """Whether float32 rounding made a solution unsound, or may have kept it from converging."""
        limit = self.layout.noise_limit
        allowed = np.where(solutions.gap < self.tol, limit, min(self.tol, limit))
        return not (gram.is_float64 or np.all(solutions.noise <= allowed))

    def path_settings(self, gram: Gram) -> PathSettings:
        stride = max(len(gram.values) // 32, 1)
        sample = gram.values[::stride, : len(gram.values) : stride].astype(float)
        curvature = 2 * abs(np.diagonal(sample).mean() - sample.mean())
        # Without convexity, a path through smaller penalties only leads to some other optimum.
        easy_penalty = _EASY_STIFFNESS / curvature if curvature > 0 and gram.is_convex else np.inf
        max_noise = np.inf if gram.is_float64 else self.layout.noise_limit
        flat = 1e-12 * curvature if curvature > 0 else 1e-12
        limits = Limits(self.max_steps, float(flat), self._threads.stop)
        return PathSettings(
            float(self.tol), float(easy_penalty), entry_error(gram), max_noise, limits
        )

    def _scratch_for(self, matrix: np.ndarray) -> tuple[Problem, Workspace]:
        """This thread's buffers, kept between calls so that their pages stay mapped."""
        held, size = vars(self._scratch), self._size
        if matrix.dtype.name not in held:
            block = aligned_empty((size * size if len(self._pairs) > 1 else 0,), matrix.dtype)
            held[matrix.dtype.name] = new_problem(block, size), new_workspace(size, matrix.dtype)
        problem, workspace = held[matrix.dtype.name]
        return problem if len(self._pairs) > 1 else problem._replace(gram=matrix), workspace
