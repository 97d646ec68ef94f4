"""What fits and searches ask of a device: a memory plan, kernel operators and a solver."""

from typing import Any, NamedTuple

import numpy as np

from svmtune.kernels.direct_source import open_source
from svmtune.kernels.points import Matrix, Measure, Points, points_bytes, prepare_points
from svmtune.kernels.sources import Source
from svmtune.runtime.threads import Threads
from svmtune.svm.budget import MemoryPlan, Needs, plan_memory
from svmtune.svm.formulation import Formulation
from svmtune.svm.ovo import OvoSolver
from svmtune.svm.solvers import EXACT, Solver
from svmtune.svm.variant_solvers import solver_for
from svmtune.svm.working_sets import WorkingSetSolver


class DeviceError(ValueError):
    """A GPU has failed. What a search had finished before that is sound."""


class DeviceMemoryError(DeviceError, MemoryError):
    """A GPU has too little free memory."""


class _Prepared(NamedTuple):
    """Some points, and what they were made from."""

    measure: Measure | None
    X: Matrix
    order: np.ndarray
    points: Points

    def is_from(self, measure: Measure | None, X: Matrix, order: np.ndarray) -> bool:
        is_alike = (measure, type(X), X.shape) == (self.measure, type(self.X), self.X.shape)
        if not (is_alike and np.array_equal(order, self.order)):
            return False
        return X is self.X or not (X != self.X).max()


class Engine:
    """The CPU's threads, with the bytes of memory that they may take together.

    Another device is a subclass, with a plan, a source and a solver of its own.
    """

    kind: Solver = EXACT  # What a model that it fits reports as its solver.

    def __init__(self, threads: Threads, memory: int, latest: list[Any] | None = None) -> None:
        self.threads, self.memory = threads, memory
        self.latest: list[_Prepared] = [] if latest is None else latest  # One at most.

    def points(self, measure: Measure | None, X: Matrix, order: np.ndarray) -> Points:
        """The rows that `order` lists, as this engine's sources take them.

        The same rows as last time give the same points, whose distances are not measured again.
        So the last steps of a search share them, and its refit too.
        """
        same = [each.points for each in self.latest if each.is_from(measure, X, order)]
        self.latest.clear()  # Any others need their memory.
        points = same[0] if same else prepare_points(measure, X, order)
        self.latest[:] = [_Prepared(measure, X, order, points)]
        return points

    def points_bytes(self, measure: Measure | None, X: Matrix) -> int:
        return points_bytes(measure, X)

    def plan(self, needs: Needs, purpose: str, parts: int = 1) -> MemoryPlan:
        """Plan for one of so many equal parts of the memory, or raise a MemoryError."""
        return plan_memory(needs, self.memory // parts, purpose)

    def source(self, points: Points, plan: MemoryPlan, *, allows_float32: bool) -> Source:
        """Measure the distances between the points, for any number of kernel operators."""
        return open_source(points, plan.budget, self.threads, allows_float32=allows_float32)

    def solver(self, formulation: Formulation, tol: float, max_steps: int | None) -> OvoSolver:
        """A solver for the operators of this engine's sources."""
        return solver_for(WorkingSetSolver(formulation, tol, self.threads, max_steps))
