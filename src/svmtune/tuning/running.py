"""Runs a strategy on a back end, and goes on past the edge of a derived range if that pays."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from svmtune.backends import open_runner
from svmtune.runtime.resources import Resources
from svmtune.search.job import Trial, best_trial
from svmtune.search.log import TrialLog
from svmtune.search.space import Space
from svmtune.search.strategy import COMPLETED, Strategy
from svmtune.svm.engine import DeviceError
from svmtune.tuning.auto import SQUARED_HINGE
from svmtune.tuning.checkpoint_keys import (
    checkpoint_key,
    earlier_files,
    features_key_for,
    map_key_for,
)
from svmtune.tuning.evaluator import CrossValidator
from svmtune.tuning.fresh_fits import FreshFits
from svmtune.tuning.in_time import reserve_less
from svmtune.tuning.progress import Progress, shown_params
from svmtune.tuning.ranges import beyond_edges, whole_space
from svmtune.tuning.request import Request
from svmtune.tuning.ridge import RidgeValidator
from svmtune.tuning.stage import Stage
from svmtune.tuning.stopping import STOPS, reason_for

_MAX_WIDENINGS = 3
# On noise the squared hinge creeps to a limit as C falls, and its standard error vanishes there.
_LEAST_LEADS = {SQUARED_HINGE: 0.005}


@contextmanager
def open_log(
    request: Request,
    stage: Stage,
    purpose: Any,
    on_job: Callable[[list[Trial]], None] = lambda trials: None,
    time_share: float = 1.0,
) -> Iterator[TrialLog]:
    """Open a trial log for one stage, on the request's back end and with its checkpoint.

    `purpose` is what the jobs are for. Only checkpoints of earlier versions are filed under it.
    """
    request, checkpoint = stage.scoring(request), None
    if folder := request.checkpoint:
        earlier = earlier_files(folder.path, request, stage, purpose)
        keys = features_key_for(request, stage), map_key_for(request, stage)
        checkpoint = folder.open(checkpoint_key(request, stage), earlier, *keys)
    # A cluster's workers get this, and have resources of their own.
    portable = replace(request, resources=Resources(), deadline=None, checkpoint=None)
    make_evaluator = partial(RidgeValidator if stage.by_ridge else CrossValidator, portable, stage)

    def on_each_job(trials: list[Trial]) -> None:
        if request.raises_errors and (failed := next((t for t in trials if t.failure), None)):
            raise ValueError(
                f"The candidate {shown_params(failed.params, 6)} failed. {failed.failure}"
            )
        on_job(trials)

    if stage.fits_afresh:
        yield TrialLog(FreshFits(request, stage).run, checkpoint, on_each_job)
        return
    with open_runner(make_evaluator, request.resources, request.deadline, time_share) as runner:
        yield TrialLog(runner, checkpoint, on_each_job)


def run_strategies(
    request: Request,
    stage: Stage,
    searches: Sequence[tuple[Strategy, Space]],
    progress: Progress,
    time_share: float = 1.0,
) -> tuple[list[list[Trial]], str]:
    """Run each strategy in its space. Return the trials of each, and why the last one ended.

    After a time limit or Ctrl-C, the trials that were finished are still returned.
    """
    if stage.is_coarse:
        stage = replace(stage, data=stage.data.with_few_targets())
    starts, reasons, least_lead = [], [], _LEAST_LEADS.get(request.metric, 0.0)
    progress.best, progress.shows_scores = None, not stage.is_coarse
    log, began = TrialLog(lambda work: iter(())), time.monotonic()

    def on_job(trials: list[Trial]) -> None:
        progress.add_job(trials)
        if not stage.is_coarse:
            seconds = max(time.monotonic() - began, sum(trial.seconds for trial in trials))
            reserve_less(request, stage.data, seconds)

    try:
        with open_log(request, stage, searches, on_job, time_share) as log:
            for strategy, given in searches:
                starts.append(len(log.results))
                settled = strategy._own_ranges() | given
                space = whole_space(request.recipe, stage.data, settled)
                movable = [name for name in space if name not in settled]
                reasons.append(
                    search_widening(
                        strategy, space, movable, log, request.seed, progress, least_lead
                    )
                )
    except STOPS as stop:
        if isinstance(stop, DeviceError) and not log.since():
            raise
        reasons.append(reason_for(stop))
    ends = [*starts, *[len(log.results)] * (len(searches) + 1 - len(starts))]
    return [log.since(start, end) for start, end in pairwise(ends)], reasons[-1]


def search_widening(
    strategy: Strategy,
    space: Space,
    movable: list[str],
    log: TrialLog,
    seed: int,
    progress: Progress,
    least_lead: float = 0.0,
) -> str:
    """Search the space, and then further out while a clear winner lies at a movable edge."""
    highest = -np.inf
    for widening in range(_MAX_WIDENINGS + 1):
        progress.most_jobs = progress.jobs_done + strategy._most_jobs(space)
        log.begin(space)
        start = len(log.results)
        reason = strategy.search(dict(space), log, (seed, widening)) or COMPLETED
        if not (trials := log.since(start)):
            raise ValueError(f"The strategy {type(strategy).__name__} scored no candidate.")
        score = best_trial(trials).score
        if not score > highest or not (moved := beyond_edges(space, movable, trials, least_lead)):
            return reason
        space, highest = space | moved, score
    progress.still_at_edge = [*moved]
    return reason
