"""A local search, for when the best setting is already known roughly."""

from collections.abc import Sequence
from dataclasses import dataclass

from svmtune.search.job import Backend, Job, Params, Trial, best_trial
from svmtune.search.space import Space, free_names, split_by_level
from svmtune.search.strategy import COMPLETED, Outcome, Strategy


@dataclass(kw_only=True)
class Climb(Strategy):
    """Moves to the best neighbouring value until none is better. Every axis lists its values."""

    start: Params
    least_gain: float  # A smaller one is not worth another step.

    def __post_init__(self) -> None:
        """Users never make one."""

    def _search(self, space: Space, backend: Backend, seed: tuple[int, ...]) -> Outcome:
        kernel_space, inner_space = split_by_level(space)
        kernel_start, inner_start = split_by_level(self.start)
        outer = _Climber(kernel_space, kernel_start, self.least_gain)
        trials: list[Trial] = []
        while kernels := outer.ask():
            results = backend.run(
                [Job(each, _Climber(inner_space, inner_start, self.least_gain)) for each in kernels]
            )
            outer.tell([*map(best_trial, results)])
            trials += [trial for result in results for trial in result]
            _, inner_start = split_by_level(best_trial(trials).params)
        return Outcome(trials, COMPLETED)

    def _most_jobs(self, space: Space) -> int:
        return 1 + 4 * len(free_names(split_by_level(space)[0]))


class _Climber:
    def __init__(
        self, space: dict[str, tuple[float, ...]], start: Params, least_gain: float
    ) -> None:
        self._least_gain = least_gain
        self._axes = {name: sorted(values) for name, values in space.items()}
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
