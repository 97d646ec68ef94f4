"""Every combination of some values."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from svmtune.search.job import Backend
from svmtune.search.space import Axis, Range, Space, split_by_level, value_at
from svmtune.search.strategy import COMPLETED, Outcome, Strategy, score_settings


@dataclass(kw_only=True)
class Grid(Strategy):
    """Try every combination, and list the results in `GridSearchCV`'s order.

    Parameters
    ----------
    n_points : int, default=10
        How many evenly spaced values to take from each `Range`, its ends included.
    """

    n_points: int = 10

    def __post_init__(self) -> None:
        self._require_counts("n_points", least=2)

    def _search(self, space: Space, backend: Backend, seed: tuple[int, ...]) -> Outcome:
        names = sorted(space)
        combinations = product(*(self._values(space[name]) for name in names))
        settings = [dict(zip(names, values, strict=True)) for values in combinations]
        return Outcome(score_settings(settings, backend), COMPLETED)

    def _most_jobs(self, space: Space) -> int:
        return math.prod(len(self._values(axis)) for axis in split_by_level(space)[0].values())

    def _values(self, axis: Axis) -> tuple[float, ...]:
        if isinstance(axis, Range):
            return tuple(value_at(axis, position) for position in np.linspace(0, 1, self.n_points))
        return axis
