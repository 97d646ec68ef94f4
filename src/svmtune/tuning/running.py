"""Runs a strategy on a study, and goes on past the edge of a derived range if that pays."""

import numpy as np

from svmtune.runtime.threads import StoppedError
from svmtune.search.job import Backend, Trial, best_trial
from svmtune.search.space import Space
from svmtune.search.strategy import Outcome, Strategy
from svmtune.tuning.progress import Progress
from svmtune.tuning.ranges import beyond_edges, derived_space, for_weights
from svmtune.tuning.study import Study

TIME_LIMIT = "time_limit"
INTERRUPTED = "interrupted"
_MAX_WIDENINGS = 3


def run_strategy(
    study: Study,
    strategy: Strategy,
    given: Space,
    progress: Progress,
    time_share: float = 1.0,
    max_steps: int | None = None,
) -> Outcome:
    """If the time runs out or Ctrl-C is pressed, gives the trials that were finished."""
    log, settled = None, strategy._own_ranges() | given
    settings = strategy.get_params()
    settings.pop("narrow_above", None)  # It only picks the rows, which are in the key anyway.
    key = [type(strategy).__name__, settings, given]
    try:
        with study.open(key, progress.add_job, time_share=time_share, max_steps=max_steps) as log:
            whole = whole_space(study, settled)
            movable = [name for name in whole if name not in settled]
            return _search_widening(strategy, whole, movable, log, study.plan.seed, progress)
    except (StoppedError, KeyboardInterrupt) as error:
        return Outcome(log.trials if log else [], reason_for(error))


def reason_for(error: BaseException) -> str:
    return TIME_LIMIT if isinstance(error, StoppedError) else INTERRUPTED


def whole_space(study: Study, settled: Space) -> Space:
    derived = derived_space(study.recipe.kernel, study.features, study.formulation)
    derived = for_weights(derived, study.samples.weights)
    return {name: settled.get(name, axis) for name, axis in derived.items()}


def _search_widening(
    strategy: Strategy,
    space: Space,
    movable: list[str],
    backend: Backend,
    seed: int,
    progress: Progress,
) -> Outcome:
    trials: list[Trial] = []
    for widening in range(_MAX_WIDENINGS + 1):
        progress.most_jobs = progress.jobs_done + strategy._most_jobs(space)
        earlier_best = max((trial.score for trial in trials), default=-np.inf)
        new_trials, stop_reason = strategy._search(space, backend, (seed, widening))
        trials += new_trials
        has_improved = best_trial(new_trials).score > earlier_best
        if not has_improved or not (moved := beyond_edges(space, movable, new_trials)):
            return Outcome(trials, stop_reason)
        space = space | moved
    progress.still_at_edge = [*moved]
    return Outcome(trials, stop_reason)
