"""Tunes a kernel: runs the strategy, narrows on large data, and confirms the winner."""

import math
import warnings
from contextlib import suppress
from dataclasses import replace

import numpy as np

from svmtune.kernels.catalogue import AnyKernel, family, measure_of
from svmtune.kernels.points import prepare_points
from svmtune.kernels.sources import looks_convex
from svmtune.search.grid import Grid
from svmtune.search.job import Trial, best_trial
from svmtune.search.space import Params, Range
from svmtune.tuning.auto import auto_winner
from svmtune.tuning.checkpoint import NoCheckpointError
from svmtune.tuning.config import SearchConfig
from svmtune.tuning.data import CVData
from svmtune.tuning.model import by_fresh_fits, kernel_at
from svmtune.tuning.narrowing import search_narrowing
from svmtune.tuning.ranges import usable_config
from svmtune.tuning.result import SearchResult
from svmtune.tuning.running import (
    STOPS,
    TIME_LIMIT,
    Listener,
    Progress,
    is_aborted,
    is_cut_short,
    raise_if_aborted,
    reason_for,
)
from svmtune.tuning.scoring import baseline_scores
from svmtune.tuning.size_limit import within_budget
from svmtune.tuning.spaces import in_grid_order

_INSPECTED_ROWS, _SAFE_SHARE = 200, 0.75


def tune(config: SearchConfig, data: CVData, listener: Listener) -> SearchResult:
    """Search the configuration's space by cross-validation."""
    for older in config.for_older_checkpoints():
        with suppress(NoCheckpointError):
            return tune(older, data, listener)
    data.check(config)
    config = data.with_scale_chosen(usable_config(config, data))
    progress = Progress(listener, next(iter(config.metrics)), has_estimated=bool(config.deadline))
    last = search_narrowing(config, data, progress)
    scored, found, reason = last[:3]
    is_grid = isinstance(config.strategy, Grid)
    trials = (
        in_grid_order(config.subspaces, found) if is_grid else [t for own in found for t in own]
    )
    if not (is_cut_short(reason) or last.rank):
        try:
            _rescore_leaders(config, scored, trials)
        except STOPS as stop:
            reason = reason_for(stop)
    best, sizes = require_winner(trials, reason, config), list[list[float]]()
    dropped = [trial.params for trial in last.dropped]
    # The refit has more rows than a fold, and so more support vectors.
    if best.n_support > _SAFE_SHARE * (config.max_support_vectors or math.inf) and not is_aborted(
        reason
    ):
        dropped += [trial.params for trial in trials if trial is not best]
        trials, sizes = within_budget(replace(config, rank=last.rank), scored, best, progress)
        best = require_winner(trials, reason, replace(config, is_auto=False))
    _warn(config, scored, trials, None if is_aborted(reason) else best, progress)
    data.forget_features()
    return replace(
        result_of(config, scored, trials, trials.index(best), reason),
        narrowed_on=[*last.narrowed_on],
        first_trials=[*last.first_trials],
        rank=last.rank if config.at(best.params).kernel != "linear" else None,
        dropped=dropped,
        sizes=sizes,
        has_nu="nu" in config.formulation.parameters,
        n_combinations=_count_combinations(config),
    )


def result_of(
    config: SearchConfig, data: CVData, trials: list[Trial], best_index: int, stop_reason: str
) -> SearchResult:
    return SearchResult(
        metrics=[*config.metrics],
        n_folds=len(data.splits),
        n_rows=len(data),
        trials=trials,
        best_index=best_index,
        stop_reason=stop_reason,
        scale=config.scale,
        scaled_per_fold=data.scales_per_fold(config.at(trials[best_index].params)),
        choices=config.choices,
        baseline_scores=baseline_scores(config, data),
    )


def require_winner(trials: list[Trial], stop_reason: str, config: SearchConfig) -> Trial:
    """The best trial, or an error that says why there is none."""
    if trials and not (best := best_trial(trials)).failure:
        return auto_winner(trials) if config.is_auto else best
    raise_if_aborted(stop_reason)
    if stop_reason == TIME_LIMIT and config.deadline:
        raise ValueError(
            f"No candidate was scored within the time limit of {config.deadline.seconds:g} s. "
            "Allow more time, or use fewer rows or folds."
        )
    raise ValueError(f"No candidate could be scored. {best.failure}")


def _rescore_leaders(config: SearchConfig, data: CVData, trials: list[Trial]) -> None:
    """Replace leading trials, until the winner's score is that of fresh fits like the final one.

    With an indefinite kernel, even the order of the rows decides which optimum the solver finds.
    Fresh fits are not calibrated, so a metric of probabilities keeps the scores that it has.
    """
    fresh = set()
    while not (leader := best_trial(trials)).failure:
        position = trials.index(leader)
        if position in fresh or _kernel(config, data, leader.params).is_convex:
            return
        rescored = by_fresh_fits(config, data, leader)
        trials[position] = leader if rescored.failure and config.calibration else rescored
        fresh.add(position)


def _kernel(config: SearchConfig, data: CVData, params: Params) -> AnyKernel:
    own = config.at(params)
    return kernel_at(own.kernel, params, lambda: data.typical_features(own))


def _is_indefinite(config: SearchConfig, data: CVData, params: Params) -> bool:
    """Whether a candidate's kernel is, on some evenly spaced rows."""
    if (kernel := _kernel(config, data, params)).is_convex:
        return False
    X, rows = (
        data.typical_features(config.at(params)),
        slice(None, None, len(data) // _INSPECTED_ROWS + 1),
    )
    points = prepare_points(measure_of(kernel), X, np.arange(len(data))[rows])
    sample = kernel.block(points, slice(None), slice(None))
    return bool(np.isfinite(sample).all()) and not looks_convex(sample)


def _warn(
    config: SearchConfig, data: CVData, trials: list[Trial], best: Trial | None, progress: Progress
) -> None:
    if progress.still_at_edge:
        warnings.warn(
            f"The best {' and '.join(progress.still_at_edge)} is still at the edge of the range "
            "searched, after several widenings. A range that reaches further may score better.",
            stacklevel=3,
        )
    if failures := [trial.failure for trial in trials if trial.failure]:
        message = f"{len(failures)} of {len(trials)} candidates failed. {failures[0]}"
        warnings.warn(message, stacklevel=3)
    if best and _is_indefinite(config, data, best.params):
        warnings.warn(
            "The best kernel is indefinite on this data, so the SVM has several optima. Another "
            "solver, or another order of the rows, may give a different model.",
            stacklevel=3,
        )


def _count_combinations(config: SearchConfig) -> int | None:
    """How many candidates the space holds, if the user gave a list for every parameter."""
    count = 0
    for axes, _ in config.subspaces:
        kernel = config.at(
            {name: axis[0] for name, axis in axes.items() if isinstance(axis, tuple)}
        ).kernel
        needed = {*config.formulation.parameters, *family(kernel).parameters}
        if needed - axes.keys() or any(isinstance(axis, Range) for axis in axes.values()):
            return None
        count += math.prod(len(axis) for axis in axes.values() if isinstance(axis, tuple))
    return count
