"""A local search, for when the best setting is already known roughly."""

from collections.abc import Sequence
from dataclasses import dataclass

from svmtune.search.job import Job, Trial, best_trial
from svmtune.search.log import TrialLog
from svmtune.search.space import (
    Axis,
    Params,
    Range,
    Space,
    Stage,
    ascending,
    fixed_at,
    free_names,
    position_of,
    split_at,
)
from svmtune.search.strategy import COMPLETED, Strategy

# A climb may move a parameter this many steps. One doubles it, or is this share of its range.
_REACH, _LONGEST_STEP = 5, 1 / 6


@dataclass(kw_only=True)
class Climb(Strategy):
    """Moves to the best neighbouring value until none is better. Every axis lists its values."""

    start: Params
    least_gain: float  # A smaller one is not worth another step.

    def search(self, space: Space, evaluate: TrialLog, seed: tuple[int, ...]) -> str | None:
        kernel_space, inner_space = split_at(Stage.SOLVE, space)
        kernel_start, inner_start = split_at(Stage.SOLVE, self.start)
        outer = _Climber(kernel_space, kernel_start, self.least_gain)
        trials: list[Trial] = []
        while kernels := outer.ask():
            results = evaluate.run(
                [Job(each, _Climber(inner_space, inner_start, self.least_gain)) for each in kernels]
            )
            outer.tell([*map(best_trial, results)])
            trials += [trial for result in results for trial in result]
            _, inner_start = split_at(Stage.SOLVE, best_trial(trials).params)
        return COMPLETED

    def _most_jobs(self, space: Space) -> int:
        return 1 + 4 * len(free_names(split_at(Stage.SOLVE, space)[0]))


def steps_around(centre: Params, space: Space, settled: Space) -> Space:
    """The values that a climb may try. It keeps the features, and leaves only derived ranges."""
    steps = {name: _around(centre[name], axis, name in settled) for name, axis in space.items()}
    return steps | fixed_at(split_at(Stage.KERNEL, centre)[0])


def _around(value: float, axis: Axis, is_settled: bool) -> Axis:
    if not isinstance(axis, Range):
        return axis
    step = min(position_of(axis, 2 * axis.low), _LONGEST_STEP) if axis.log else _LONGEST_STEP
    positions = [position_of(axis, value) + step * k for k in range(-_REACH, _REACH + 1) if k]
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
        self._scores: dict[tuple[int, ...], float] = {}

    def ask(self) -> list[Params]:
        return [
            {name: values[k] for (name, values), k in zip(self._axes.items(), point, strict=True)}
            for point in self._unscored()
        ]

    def tell(self, trials: Sequence[Trial]) -> None:
        scores = (trial.score for trial in trials)
        self._scores.update(zip(self._unscored(), scores, strict=True))
        best = max(self._scores, key=self._scores.__getitem__)
        if self._scores[best] > self._scores[self._centre] + self._least_gain:
            self._centre = best

    def _unscored(self) -> list[tuple[int, ...]]:
        centre = self._centre
        neighbours = [
            (*centre[:axis], k, *centre[axis + 1 :])
            for axis, values in enumerate(self._axes.values())
            for k in (centre[axis] - 1, centre[axis] + 1)
            if 0 <= k < len(values)
        ]
        return [point for point in (centre, *neighbours) if point not in self._scores]
