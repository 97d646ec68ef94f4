"""One particle swarm, moving in the unit cube, and the settings that all swarms share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from svmtune.evaluation.job import Params
from svmtune.search.space import Range, Space, free_names, setting_at
from svmtune.search.strategy import COMPLETED, STALLED, Strategy

PAPER_SETTINGS: dict[str, Any] = {
    "first_inertia": 0.9,
    "last_inertia": 0.4,
    "cognitive": 2.0,
    "social": 2.0,
    "max_velocity": 0.1,
    "start": "random",
    "patience": None,
    "resolution": None,
    "ranges": "paper",
}
_PAPER_RANGES: Space = {"C": Range(2.0**-3, 2.0**10), "gamma": Range(2.0**-13, 2.0**-1)}


@dataclass(kw_only=True)
class SwarmStrategy(Strategy):
    """The settings that `NestedSwarm` documents and `Swarm` shares."""

    first_inertia: float = 0.4
    last_inertia: float = 0.2
    cognitive: float = 0.5
    social: float = 1.5
    max_velocity: float = 1.0
    start: str = "spread"
    patience: int | None = 1
    resolution: int | None = 24
    ranges: str = "data"

    def __post_init__(self) -> None:
        self._require_counts("patience", "resolution", optional=True)
        for name in ("first_inertia", "last_inertia", "cognitive", "social", "max_velocity"):
            value = getattr(self, name)
            if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
                raise ValueError(f"{name} must be a finite number, 0 or more; got {value!r}.")
        for name, choices in (("start", ("spread", "random")), ("ranges", ("data", "paper"))):
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} must be one of {choices}; got {getattr(self, name)!r}.")

    def _own_ranges(self) -> Space:
        return _PAPER_RANGES if self.ranges == "paper" else {}


class Particles:
    """A swarm that is asked for settings and told their scores, a generation at a time."""

    def __init__(
        self,
        space: Space,
        settings: SwarmStrategy,
        count: int,
        generations: int,
        seed: Sequence[int],
    ) -> None:
        self._space, self._settings = space, settings
        self._random = np.random.default_rng(seed)
        dimensions = len(free_names(space))
        shape = (count, dimensions) if dimensions else (1, 0)
        self._generations = generations if dimensions else 1
        self.positions, self.velocities = self._launch(shape)
        self._own_best, self._own_best_scores = self.positions.copy(), np.full(shape[0], -np.inf)
        self._known: dict[Any, float] = {}
        self._stalled_for = 0
        self.generation = 0
        self.stop_reason: str | None = None

    def ask(self) -> list[Params]:
        """This generation's settings that still need a score; none once the swarm has stopped."""
        while not self.stop_reason:
            if unscored := self._unscored():
                return [*unscored.values()]
            self.tell([])
        return []

    def tell(self, scores: Sequence[float]) -> None:
        self._known.update(zip(self._unscored(), scores, strict=True))
        fitness = np.array([self._known[key] for key, _ in self._current()])
        has_improved = fitness.max() > self._own_best_scores.max()
        is_better = fitness > self._own_best_scores
        self._own_best[is_better] = self.positions[is_better]
        self._own_best_scores[is_better] = fitness[is_better]
        self._stalled_for = 0 if has_improved else self._stalled_for + 1
        if self.generation + 1 == self._generations:
            self.stop_reason = COMPLETED
        elif self._stalled_for == self._settings.patience:
            self.stop_reason = STALLED
        else:
            self._move()
            self.generation += 1

    def _launch(self, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        random, cap = self._random, self._settings.max_velocity
        if self._settings.start == "random":
            return random.random(shape), random.uniform(-cap, cap, shape)
        # A Latin hypercube: along every dimension, each particle has a stripe to itself.
        stripes = random.permuted(np.indices(shape)[0], axis=0)
        positions = (stripes + random.uniform(0.25, 0.75, shape)) / shape[0]
        # The first of equal particles leads, so let that be the smoothest model.
        positions = positions[np.argsort(positions.sum(axis=1))]
        return positions, random.uniform(-1, 1, shape) / shape[0]

    def _move(self) -> None:
        """Equations 2 to 4 of the paper. A particle that reaches a wall stops there."""
        settings, positions = self._settings, self.positions
        remaining = (self._generations - self.generation) / self._generations
        inertia = (
            remaining * (settings.first_inertia - settings.last_inertia) + settings.last_inertia
        )
        leader = self._own_best[self._own_best_scores.argmax()]
        own_pull, leader_pull = self._random.random((2, *positions.shape))
        velocities = (
            inertia * self.velocities
            + settings.cognitive * own_pull * (self._own_best - positions)
            + settings.social * leader_pull * (leader - positions)
        ).clip(-settings.max_velocity, settings.max_velocity)
        moved = positions + velocities
        self.positions = moved.clip(0, 1)
        self.velocities = np.where(moved == self.positions, velocities, 0)

    def _current(self) -> list[tuple[Any, Params]]:
        """Each particle's setting, with a key that is shared by those that need only one score."""
        if (steps := self._settings.resolution) is None:
            settings = [setting_at(self._space, point) for point in self.positions]
            return [((self.generation, k), setting) for k, setting in enumerate(settings)]
        snapped = np.round(self.positions * steps) / steps
        settings = [setting_at(self._space, point) for point in snapped]
        return [(tuple(setting.values()), setting) for setting in settings]

    def _unscored(self) -> dict[Any, Params]:
        return {key: setting for key, setting in self._current() if key not in self._known}
