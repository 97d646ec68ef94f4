"""Runs a schedule: each stage starts from the leading candidates of the stage before."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, groupby

import numpy as np

from svmtune.backends import open_engine
from svmtune.kernels.learned import LEARNED
from svmtune.runtime.memory import TooLittleMemoryError
from svmtune.search.climb import REACH, Climb, steps_around
from svmtune.search.grid import Grid
from svmtune.search.job import Trial, best_trial
from svmtune.search.space import Params, Space, fixed_at, value_at
from svmtune.search.strategy import Strategy
from svmtune.svm.solvers import EXACT, Solver
from svmtune.tuning.data import CVData
from svmtune.tuning.evaluator import CrossValidator
from svmtune.tuning.progress import Progress
from svmtune.tuning.ranges import closed_ranges, whole_space
from svmtune.tuning.request import Request
from svmtune.tuning.running import run_strategies
from svmtune.tuning.schedule import EXACT_CLIMB_ROWS, Schedule
from svmtune.tuning.scoring import baseline_scores
from svmtune.tuning.stage import Stage, Task
from svmtune.tuning.stopping import is_cut_short

# In standard errors. A score within `_TIE` of the best is as good as it, and a subspace whose best
# is within `_CLOSE` of the overall best stays in the search.
_TIE, _CLOSE = 0.1, 1.5
# A pattern has shown if the winner leads the baseline by so many standard errors and this share.
_CLEAR_LEAD, _LEAST_LEAD = 2, 0.01
_TELLING_SECONDS = 2  # A shorter stage says little about the time of the last.

BySubspace = dict[int, list[Trial]]


@dataclass(frozen=True)
class Outcome:
    """The trials that a search reports, and what came before them."""

    stage: Stage  # The last one that has a result.
    trials: list[list[Trial]]  # Its trials, for each subspace.
    stop_reason: str
    narrowed_on: list[int] = field(default_factory=list)  # The sizes of earlier subsamples.
    dropped: list[Params] = field(default_factory=list)  # The candidates of every stage.
    first_trials: list[Trial] = field(default_factory=list)  # Of a coarse first stage.
    solver: Solver = EXACT  # For the refit, which has all the rows.
    leader: Params | None = None  # The best candidate, if a later stage has moved on from these.


def run_schedule(
    request: Request,
    schedule: Schedule,
    progress: Progress,
    fine_pattern: Callable[[Outcome], Outcome | None] = lambda outcome: None,
) -> Outcome:
    """`fine_pattern` may take over after the subsamples, where a climb on all rows is slow."""
    first, *later = schedule.stages
    if not later:
        return explore(request, first, schedule.first_strategy, progress)
    restart = later.pop() if later[-1].task is Task.RESTART else None
    require_memory_for(request, later[-3:])
    progress.begin_on(len(first.data))
    explored = explore(request, first, schedule.first_strategy, progress)
    climbs, whole = _Climbs(request, explored, later[-1].data, progress), len(later[-1].data)

    smaller = climbs.through([stage for stage in later if len(stage.data) < whole])
    is_scored = not (smaller.stage.is_coarse or is_cut_short(smaller.stop_reason))
    if restart and is_scored and (found := fine_pattern(smaller)):
        return found
    climbs.through([stage for stage in later if len(stage.data) == whole])
    outcome = climbs.finished()
    if restart and not is_cut_short(outcome.stop_reason) and not shows_pattern(request, outcome):
        progress.begin_on(len(restart.data))  # A fine pattern does not show in a subsample.
        again = explore(request, restart, request.strategy, progress)
        if not is_cut_short(again.stop_reason):
            return again
        return replace(outcome, stop_reason=again.stop_reason)
    return outcome


def require_memory_for(
    request: Request, stages: list[Stage], other_checks: Sequence[Callable[[], None]] = ()
) -> None:
    """Refuse now what would not fit in memory later, with the greatest of the needs.

    A cluster's workers check their own memory.
    """
    errors = []
    with open_engine(request.resources) as engine:
        own = reversed(stages) if request.resources.cluster is None else ()
        checks: list[Callable[[], object]] = [
            partial(CrossValidator, each.scoring(request), each, engine) for each in own
        ]
        for check in [*checks, *other_checks]:
            try:
                check()
            except TooLittleMemoryError as error:
                errors.append(error)
    if errors:
        raise max(errors, key=lambda error: error.needed)


def explore(request: Request, stage: Stage, strategy: Strategy, progress: Progress) -> Outcome:
    """Run the strategy in each subspace."""
    strategies = strategy._shared_among(len(request.subspaces))
    searches = [(each, own.axes) for each, own in zip(strategies, request.subspaces, strict=True)]
    for number, kernel in enumerate(request.kernels):
        axes = request.subspaces[number].axes
        if kernel == LEARNED and request.is_auto and axes.keys() <= {"kernel", "loss"}:
            searches[number] = _from_learned_ridge(request, stage, axes)
    trials, stop_reason = run_strategies(request, stage, searches, progress)
    return Outcome(stage, trials, stop_reason)


def _from_learned_ridge(request: Request, stage: Stage, axes: Space) -> tuple[Strategy, Space]:
    """A climb in C from the learned value. A subsample would mislead it, so there C stays put."""
    space = whole_space(request.recipe, stage.data, axes)
    start = {name: value_at(axis, 0.5) for name, axis in space.items()}
    steps = fixed_at(start) if stage.is_coarse else steps_around(start, space, axes)
    return Climb(start=start, least_gain=0.0), steps


def shows_pattern(request: Request, outcome: Outcome) -> bool:
    best = best_trial([*chain(*outcome.trials)])
    lead = best.score - np.mean(baseline_scores(request, outcome.stage.data))
    return bool(lead > max(_CLEAR_LEAD * best.error, _LEAST_LEAD * abs(best.score)))


class _Climbs:
    """Local searches from the leader of each subspace, for as long as that subspace may win."""

    def __init__(self, request: Request, explored: Outcome, whole: CVData, progress: Progress):
        self._request, self._explored = request, explored
        self._whole, self._progress = whole, progress
        self._stop_reason = explored.stop_reason
        self._leaders = leaders_of(dict(enumerate(explored.trials)), tie=_TIE)
        self._tried = [*chain(*explored.trials)]
        self._reported, self._narrowed_on = explored, list[int]()
        kernels = [request.recipe.at(each.params).kernel for each in self._leaders.values()]
        self._is_linear = all(kernel == "linear" for kernel in kernels)

    def through(self, stages: list[Stage]) -> Outcome:
        """Run some stages, and give the outcome so far."""
        for n_rows, on_these_rows in groupby(stages, key=lambda stage: len(stage.data)):
            if is_cut_short(self._stop_reason) or not self._leaders:
                break
            self._progress.begin_on(n_rows)
            began, (*coarse, last) = time.monotonic(), on_these_rows
            for stage in coarse:
                self._steer(stage)
            found = self._climb(last := self._adapted(last))
            # A stage that was stopped before it scored any leader says less than the one before.
            if any(trial.params == self._leaders[k].params for k in found for trial in found[k]):
                self._narrowed_on.append(len(self._reported.stage.data))
                trials = [found.get(number, []) for number in range(len(self._reported.trials))]
                self._reported = replace(self._reported, stage=last, trials=trials)
                self._leaders = leaders_of(found)
            self._foretell(n_rows, time.monotonic() - began)
        return replace(
            self._reported,
            stop_reason=self._stop_reason,
            narrowed_on=[*self._narrowed_on],
            dropped=[trial.params for trial in self._tried],
            first_trials=[*chain(*self._explored.trials)],
        )

    def finished(self) -> Outcome:
        """The outcome, with a score that can be reported."""
        if self._reported.stage.is_coarse and self._leaders:
            self._reported = self._score_best_leader()
        return self.through([])

    @property
    def _is_learned(self) -> bool:
        return all(self._request.kernels[number] == LEARNED for number in self._leaders)

    def _steer(self, stage: Stage) -> None:
        """Run a coarse stage, which changes the leaders."""
        # A learned kernel has only C to move, which the next stage does.
        if not (self._is_learned and len(stage.data) <= EXACT_CLIMB_ROWS):
            self._leaders = leaders_of(self._climb(self._adapted(stage))) or self._leaders

    def _adapted(self, stage: Stage) -> Stage:
        """The stage with what the schedule could not know: which kernels lead."""
        if self._is_linear and len(stage.data) > EXACT_CLIMB_ROWS:
            return replace(stage, tol=max(stage.tol, self._request.formulation.loose_tol))
        return stage

    def _climb(self, stage: Stage) -> BySubspace:
        if is_cut_short(self._stop_reason):
            return {}
        request, explored = self._request, self._explored.stage.data
        searches = [
            climb_from(request, stage, number, leader.params, explored)
            for number, leader in self._leaders.items()
        ]
        found, self._stop_reason = run_strategies(request, stage, searches, self._progress)
        self._tried += chain(*found)
        return dict(zip(self._leaders, found, strict=True))

    def _score_best_leader(self) -> Outcome:
        """Give a search that was stopped early one score to report, whatever its time limit."""
        stage = Stage(self._explored.stage.data, self._request.tol)
        search = Grid(), fixed_at(best_trial([*self._leaders.values()]).params)
        unhurried = replace(self._request, deadline=None)
        trials, _ = run_strategies(unhurried, stage, [search], self._progress)
        return replace(self._explored, stage=stage, trials=trials)

    def _foretell(self, n_rows: int, seconds: float) -> None:
        """Estimate the time on all the rows from the time on these."""
        if seconds > _TELLING_SECONDS and n_rows < len(self._whole):
            power = 1 if self._is_linear else 2
            self._progress.expect(seconds * (len(self._whole) / n_rows) ** power)


def unscored(candidates: list[Params], trials: list[Trial]) -> list[Params]:
    """The candidates that have no trial, without repeats."""
    scored = [trial.params for trial in trials]
    return [
        *{repr(sorted(each.items())): each for each in candidates if each not in scored}.values()
    ]


def climb_from(
    request: Request,
    stage: Stage,
    number: int,
    start: Params,
    explored: CVData,
    kernel_reach: int = REACH,
) -> tuple[Strategy, Space]:
    """A climb in one subspace, in the parameters that the stage moves."""
    settled = request.strategy._own_ranges() | request.subspaces[number].axes
    space = whole_space(request.recipe, explored, settled)
    steps = steps_around(start, space, closed_ranges(request.recipe, space) | settled, kernel_reach)
    if stage.moves is not None:
        steps |= fixed_at({name: v for name, v in start.items() if name not in stage.moves})
    return Climb(start=start, least_gain=stage.least_gain), steps


def leaders_of(found: BySubspace, tie: float = 0.0) -> dict[int, Trial]:
    """For each subspace still in the running, the lowest-C trial that ties with its best.

    A trial ties if it is within `tie` standard errors.
    """
    bests = {number: best_trial(trials) for number, trials in found.items() if trials}
    if not bests or (top := best_trial([*bests.values()])).failure:
        return {}
    leaders = {}
    for number, best in bests.items():
        if best.score >= top.score - _CLOSE * top.error:
            equals = (t for t in [best, *found[number]] if t.score >= best.score - tie * best.error)
            leaders[number] = min(equals, key=lambda trial: trial.params.get("C", 0))
    return leaders
