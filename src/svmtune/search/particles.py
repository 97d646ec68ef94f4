"""One particle swarm, moving in the unit cube."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from svmtune.evaluation.job import Params, Trial, best_trial
from svmtune.search.space import Space, free_names, setting_at
from svmtune.search.strategy import COMPLETED, STALLED
from svmtune.search.swarm_settings import SwarmStrategy

# As a share of each range. A start in a row has already explored the first dimension.
_FIRST_WINDOW, _WINDOW = 0.3, 0.6
_LEAST_GAIN = 0.1  # In standard errors.


class Thrift(NamedTuple):
    """How a swarm spares itself candidates. It also counts no gain that is lost in the noise."""

    # It starts in a row along the first dimension. After this many, particles are scored one by
    # one, until one has clearly passed the peak: those beyond it are the slowest to solve.
    first_rungs: int | None = None
    centre: np.ndarray | None = None  # It starts in a window around this point.


class Particles:
    """A swarm that is asked for settings and told their scores, a generation at a time."""

    def __init__(
        self,
        space: Space,
        settings: SwarmStrategy,
        count: int,
        generations: int,
        seed: Sequence[int],
        thrift: Thrift | None = None,
    ) -> None:
        self._space, self._settings, self._thrift = space, settings, thrift
        self._random = np.random.default_rng(seed)
        dimensions = len(free_names(space))
        shape = (count, dimensions) if dimensions else (1, 0)
        self._generations = generations if dimensions else 1
        self.positions, self.velocities = self._launch(shape)
        self._own_best, self._own_best_scores = self.positions.copy(), np.full(shape[0], -np.inf)
        self._known: dict[Any, Trial] = {}
        self._stalled_for = 0
        self.generation = 0
        self.stop_reason: str | None = None

    def ask(self) -> list[Params]:
        """This generation's settings that still need a score; none once the swarm has stopped."""
        while not self.stop_reason:
            if unscored := self._unscored():
                return [*unscored.values()]
            self._end_generation()
        return []

    def tell(self, trials: Sequence[Trial]) -> None:
        self._known.update(zip(self._unscored(), trials, strict=True))

    def _end_generation(self) -> None:
        trials = [self._known.get(key) for key, _ in self._current()]
        fitness = np.array([trial.score if trial else -np.inf for trial in trials])
        least_gain = _LEAST_GAIN * best_trial([*self._known.values()]).error if self._thrift else 0
        has_improved = fitness.max() > self._own_best_scores.max() + least_gain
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
        # Particles on one diagonal could not tell the parameters' effects apart.
        while shape[0] > 2 and shape[1] > 1 and np.linalg.matrix_rank(stripes - stripes[0]) < 2:
            stripes = random.permuted(stripes, axis=0)
        positions = (stripes + random.uniform(0.25, 0.75, shape)) / shape[0]
        # The first of equal particles leads, so let that be the smoothest model.
        positions = positions[np.argsort(positions.sum(axis=1))]
        velocities = random.uniform(-1, 1, shape) / shape[0]
        if self._thrift and self._thrift.centre is not None:
            window = np.where(np.arange(shape[1]), _WINDOW, _FIRST_WINDOW)
            return (self._thrift.centre + window * (positions - 0.5)).clip(0, 1), velocities
        if self._thrift and self._thrift.first_rungs:
            positions[:, :1], positions[:, 1:] = np.sort(positions[:, :1], axis=0), 0.5
        return positions, velocities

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
        current = dict(self._current())
        unscored = [(key, setting) for key, setting in current.items() if key not in self._known]
        if self.generation > 0 or not (self._thrift and self._thrift.first_rungs):
            return dict(unscored)
        if not (rungs := [self._known[key] for key in current if key in self._known]):
            return dict(unscored[: self._thrift.first_rungs])
        return {} if _is_past_peak(rungs) else dict(unscored[:1])


def _is_past_peak(rungs: list[Trial]) -> bool:
    """After a clear fall, or a slight one that follows a clear rise."""
    best = best_trial(rungs)
    if best.error == 0 or rungs[-1].failure:  # Nothing then tells a fall from noise.
        return False
    has_risen = best.score - 2 * best.error > rungs[0].score > -np.inf
    return best.score - rungs[-1].score > best.error * (_LEAST_GAIN if has_risen else 1)
