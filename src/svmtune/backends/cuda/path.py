"""The warm starts of one job on one kernel matrix."""

import math

import numpy as np

from svmtune.backends.cuda.device import DeviceArray
from svmtune.backends.cuda.matrices import DeviceSource
from svmtune.backends.cuda.solver import DeviceSolver, Models
from svmtune.kernels.catalogue import AnyKernel
from svmtune.svm.ovo import Setting

# Going down in C takes about this many times the steps of going up as far.
_DOWNHILL_COST = 2.0
# Values of epsilon far below this share of the target's spread have much the same solution.
_SMALL_EPSILON = 0.05
_EPSILON_COST = 2.0


class DevicePath:
    def __init__(
        self, source: DeviceSource, kernel: AnyKernel, solver: DeviceSolver, weights: DeviceArray
    ) -> None:
        self._source, self._kernel, self._solver, self._weights = source, kernel, solver, weights
        self._gram = source.gram(kernel)
        self._solved: list[Models] = []

    def plan(self, settings: list[Setting]) -> list[Models]:
        """They are solved side by side, so each starts from the nearest of an earlier call."""
        return [self._solver.plan(self._gram, self._weights, s, self._start(s)) for s in settings]

    def keep(self, solved: list[Models], capacity: int) -> None:
        # Without convexity the answer depends on the start, so start cold, as a fit does.
        if self._gram.is_convex:
            self._solved = [*self._solved, *solved][-capacity:]

    def move_to_float64(self) -> None:
        self._gram, self._solved = self._source.gram(self._kernel, np.float64), []

    def _start(self, goal: Setting) -> Models | None:
        small = _SMALL_EPSILON * self._solver.formulation.unit

        def distance(start: Models) -> float:
            growth = math.log(goal.penalty) - math.log(start.setting.penalty)
            widening = math.log((goal.epsilon + small) / (start.setting.epsilon + small))
            return max(growth, -_DOWNHILL_COST * growth) + _EPSILON_COST * abs(widening)

        return min(self._solved, key=distance, default=None)
