"""A local search, for when the best setting is already known roughly."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from svmtune.search.job import Job, Trial, best_trial, is_clearly_better
from svmtune.search.log import TrialLog
from svmtune.search.space import (
    Axis,
    Level,
    Params,
    Range,
    Space,
    ascending,
    fixed_at,
    free_names,
    level_of,
    position_of,
    split_at,
)
from svmtune.search.strategy import COMPLETED, Strategy

# A step doubles or halves a parameter, but covers at most this share of its range.
_LONGEST_STEP = 1 / 6
REACH = 5  # The most steps by which a climb usually moves a parameter.
_SURE = 0.5  # A gain must pass this share of its own standard error over the folds.

Point = tuple[int, ...]  # A position along each axis.


@dataclass(kw_only=True)
class Climb(Strategy):
    """Moves to a better neighbouring value until there is none. Every axis lists its values."""

    start: Params
    least_gain: float  # It moves only if the score rises by this many standard errors.

    def search(self, space: Space, evaluate: TrialLog, seed: tuple[int, ...]) -> str | None:
        kernel_space, inner_space = split_at(Level.SOLVE, space)
        kernel_start, inner_start = split_at(Level.SOLVE, self.start)
        outer = _Climber(kernel_space, kernel_start, self.least_gain)
        trials: list[Trial] = []
        while kernels := outer.ask():
            results = evaluate.run(
                [Job(each, _Climber(inner_space, inner_start, self.least_gain)) for each in kernels]
            )
            outer.tell([*map(best_trial, results)])
            trials += [trial for result in results for trial in result]
            _, inner_start = split_at(Level.SOLVE, best_trial(trials).params)
        return COMPLETED

    def _most_jobs(self, space: Space) -> int:
        return 1 + 4 * len(free_names(split_at(Level.SOLVE, space)[0]))


def steps_around(centre: Params, space: Space, settled: Space, kernel_reach: int = REACH) -> Space:
    """The values that a climb may try around a candidate.

    The candidate's features and kernel stay as they are. A parameter may leave its range in `space`
    unless that range is `settled`, as one that the user gave is.
    """
    steps = {
        name: _around(
            centre[name],
            axis,
            name in settled,
            REACH if level_of(name, axis) == Level.SOLVE else kernel_reach,
        )
        for name, axis in space.items()
    }
    return steps | fixed_at(split_at(Level.KERNEL, centre)[0])


def _around(value: float, axis: Axis, is_settled: bool, reach: int) -> Axis:
    if not isinstance(axis, Range):
        return axis
    step = min(position_of(axis, 2 * axis.low), _LONGEST_STEP) if axis.log else _LONGEST_STEP
    positions = [position_of(axis, value) + step * k for k in range(-reach, reach + 1) if k]
    is_open = axis.log and not is_settled
    return tuple(
        dict.fromkeys([value, *(axis.at(at) for at in positions if is_open or 0 <= at <= 1)])
    )


class _Climber:
    """One level of a climb, with ask and tell."""

    def __init__(self, space: dict[str, tuple], start: Params, least_gain: float) -> None:
        self._least_gain = least_gain
        self._axes = {name: ascending(values) for name, values in space.items()}
        self._centre = tuple(values.index(start[name]) for name, values in self._axes.items())
        self._trials: dict[Point, Trial] = {}

    def ask(self) -> list[Params]:
        return [
            {name: values[k] for (name, values), k in zip(self._axes.items(), point, strict=True)}
            for point in self._unscored()
        ]

    def tell(self, trials: Sequence[Trial]) -> None:
        self._trials.update(zip(self._unscored(), trials, strict=True))
        best = max(self._trials, key=lambda point: self._trials[point].score)
        if self._beats(best, self._centre):
            self._centre = best

    def _unscored(self) -> list[Point]:
        points = [self._centre]
        for axis, (name, values) in enumerate(self._axes.items()):
            if not all(isinstance(value, Real) for value in values):
                # Choices have no order, so each is a neighbour of every other.
                steps = np.arange(len(values)) - self._centre[axis]
                points += filter(None, (self._moved(axis, step) for step in steps.tolist() if step))
                continue
            lower, higher = (self._moved(axis, step) for step in (-1, 1))
            # The side that is cheaper to solve comes first.
            sides = (
                self._promising(lower, higher) if name == "C" else self._promising(higher, lower)
            )
            points += filter(None, sides)
        return [point for point in points if point not in self._trials]

    def _promising(self, first: Point | None, second: Point | None) -> list[Point | None]:
        """One side at a time: the second only if the score rises towards it."""
        if first and first not in self._trials:
            is_behind = second in self._trials and not self._beats(self._centre, second)
            return [] if is_behind else [first]
        return [second] if not first or self._beats(self._centre, first) else []

    def _beats(self, one: Point, other: Point) -> bool:
        trial, rival = self._trials[one], self._trials[other]
        if trial.failure or rival.failure:
            return trial.score > rival.score
        is_worth_it = trial.score - rival.score > self._least_gain * rival.error
        return is_worth_it and is_clearly_better(trial.fold_scores, rival.fold_scores, _SURE)

    def _moved(self, axis: int, step: int) -> Point | None:
        centre, size = self._centre, len([*self._axes.values()][axis])
        moved = (*centre[:axis], centre[axis] + step, *centre[axis + 1 :])
        return moved if 0 <= moved[axis] < size else None
