"""On large data: search a subsample widely, then ever more rows near its winner."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from svmtune.search.climb import Climb
from svmtune.search.job import Params, best_trial
from svmtune.search.nested_swarm import NestedSwarm
from svmtune.search.space import Axis, Range, Space, position_of, value_at
from svmtune.search.strategy import Outcome, Strategy
from svmtune.tuning.progress import Progress
from svmtune.tuning.running import INTERRUPTED, TIME_LIMIT, run_strategy, whole_space
from svmtune.tuning.study import Study
from svmtune.tuning.subsample import subsample

_GROWTH = 4
# Each stage may move a parameter this many steps. One doubles it, or is this share of its range.
_REACH, _LONGEST_STEP = 5, 1 / 6
_LEAST_GAIN = 0.05  # In standard errors of the last stage's best score.


class Stage(NamedTuple):
    study: Study
    outcome: Outcome
    narrowed_on: list[int]  # The sizes of the subsamples before it.


def search_in_stages(study: Study, strategy: Strategy, given: Space, progress: Progress) -> Stage:
    """Gives the last stage that has a result, which is the whole study unless it was stopped."""
    first, *later = [*_subsamples(study, strategy), study]
    if later:
        study.check_memory()
        progress.begin_stage(len(first.rows))
    stage = Stage(first, run_strategy(first, strategy, given, progress), [])
    for larger in later:
        trials, stop_reason = stage.outcome
        if stop_reason in (TIME_LIMIT, INTERRUPTED) or (best := best_trial(trials)).failure:
            break
        settled = strategy._own_ranges() | given
        space = _near(best.params, whole_space(first, settled), settled)
        progress.begin_stage(len(larger.rows))
        outcome = run_strategy(
            larger, Climb(start=best.params, least_gain=_LEAST_GAIN * best.error), space, progress
        )
        is_cut_short = outcome.stop_reason in (TIME_LIMIT, INTERRUPTED)
        if is_cut_short and all(trial.params != best.params for trial in outcome.trials):
            return stage._replace(outcome=Outcome(trials, outcome.stop_reason))
        stage = Stage(larger, outcome, [*stage.narrowed_on, len(stage.study.rows)])
    return stage


def _subsamples(study: Study, strategy: Strategy) -> list[Study]:
    most = strategy.narrow_above if isinstance(strategy, NestedSwarm) else None
    plan, count, studies = replace(study.plan, recipe=study.recipe), len(study.rows), []
    while most and count > most:
        count //= _GROWTH
        with suppress(ValueError):  # Too few rows for these folds, groups or metrics.
            studies.append(Study(plan, subsample(plan, count)))
    return studies[::-1]


def _near(centre: Params, space: Space, settled: Space) -> Space:
    return {name: _around(centre[name], axis, name in settled) for name, axis in space.items()}


def _around(value: float, axis: Axis, is_settled: bool) -> tuple[float, ...]:
    """Only a derived, logarithmic range may be left."""
    if not isinstance(axis, Range):
        return axis
    step = min(position_of(axis, 2 * axis.low), _LONGEST_STEP) if axis.log else _LONGEST_STEP
    positions = [position_of(axis, value) + step * k for k in range(-_REACH, _REACH + 1) if k]
    is_open = axis.log and not is_settled
    return (value, *(value_at(axis, at) for at in positions if is_open or 0 <= at <= 1))
