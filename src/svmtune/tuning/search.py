"""Tunes a kernel: runs the schedule, and then picks and confirms the winner."""

import math
import warnings
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from svmtune.features.reduction import Reduction
from svmtune.kernels.catalogue import AnyKernel, family, measure_of
from svmtune.kernels.direct_source import looks_convex
from svmtune.kernels.points import prepare_points
from svmtune.runtime.threads import open_threads
from svmtune.search.grid import Grid
from svmtune.search.job import Trial, best_trial
from svmtune.search.space import Params, Range
from svmtune.search.strategy import COMPLETED
from svmtune.svm.solvers import EXACT, EXACT_ROWS
from svmtune.tuning.auto import auto_winner, with_smooth_metric, without_smooth_metric
from svmtune.tuning.data import CVData
from svmtune.tuning.fresh_fits import by_fresh_fits
from svmtune.tuning.full_density import by_fine_pattern
from svmtune.tuning.in_time import fit_in_time, middle_candidate, needs_time
from svmtune.tuning.large_search import LargeSearch, pilot_for
from svmtune.tuning.progress import Listener, Progress
from svmtune.tuning.ranges import with_usable_preprocessor
from svmtune.tuning.recipe import kernel_at
from svmtune.tuning.request import Request
from svmtune.tuning.result import SearchResult
from svmtune.tuning.schedule import schedule_for
from svmtune.tuning.scoring import baseline_scores
from svmtune.tuning.size_limit import require_memory_for_limit, within_size_limit
from svmtune.tuning.spaces import in_grid_order
from svmtune.tuning.stage import Stage
from svmtune.tuning.staged_search import Outcome, run_schedule, unscored
from svmtune.tuning.stopping import (
    STOPS,
    TIME_LIMIT,
    is_aborted,
    is_cut_short,
    raise_if_aborted,
    reason_for,
)

_INSPECTED_ROWS, _SAFE_SHARE = 200, 0.75


def tune(request: Request, data: CVData, listener: Listener) -> SearchResult:
    """Search the request's space by cross-validation."""
    request = data.with_scale_chosen(with_usable_preprocessor(request, data))
    followed = with_smooth_metric(request)
    progress = Progress(
        listener,
        request.metric,
        has_estimated=bool(request.deadline),
        has_stand_in=followed is not request,
    )
    require_memory_for_limit(request, data)
    pilot = pilot_for(followed, data)
    outcome = _searched(followed, data, pilot, progress)
    if isinstance(request.strategy, Grid) and outcome.stage.data is not pilot:
        trials = in_grid_order(request.subspaces, outcome.trials)
    else:
        trials = [*chain(*outcome.trials)]
    if not (is_cut_short(outcome.stop_reason) or outcome.solver.is_approximate):
        try:
            _rescore_leaders(followed, outcome.stage.data, trials)
        except STOPS as stop:
            outcome = replace(outcome, stop_reason=reason_for(stop))
    final = _within_limits(followed, data, outcome, trials, progress)
    stage, reason, place = final.stage, final.stop_reason, final.trials.index(final.best)
    dropped = outcome.dropped + [trial.params for trial in trials]
    trials, earlier = final.trials, trials if final.sizes else []
    if followed is not request:
        trials, earlier = ([*map(without_smooth_metric, each)] for each in (trials, earlier))
    best = None if is_aborted(reason) else trials[place]
    _warn(request, pilot or stage.data, trials, best, progress)
    for each in (data, stage.data):
        each.forget_features()
    sizes = {*outcome.narrowed_on, len(outcome.stage.data)}
    is_linear = request.recipe.at(trials[place].params).kernel == "linear"
    return replace(
        result_of(request, stage, trials, place, reason),
        narrowed_on=sorted(size for size in sizes if size < len(stage.data))
        if stage is not outcome.stage
        else outcome.narrowed_on,
        first_trials=outcome.first_trials,
        solver=EXACT if is_linear else outcome.solver,
        n_trained=stage.count,
        dropped=unscored(dropped, trials),
        sizes=final.sizes,
        earlier_trials=earlier,
        has_nu="nu" in request.formulation.parameters,
        n_combinations=_count_combinations(request),
    )


def _searched(request: Request, data: CVData, pilot: CVData | None, progress: Progress) -> Outcome:
    if pilot:
        return LargeSearch(request, data, pilot, progress).run(partial(_learn_maps, request, data))
    schedule = schedule_for(request, data)
    if not request.deadline:  # The RBF kernel comes first then, to have a result in time.
        _learn_maps(request, data, data)
    return run_schedule(
        request, schedule, progress, partial(by_fine_pattern, request, data, progress)
    )


class _Final(NamedTuple):
    """The trials that a search reports, which are of the kind of model that it delivers."""

    stage: Stage
    trials: list[Trial]
    best: Trial
    stop_reason: str
    sizes: list[list[float]]  # Under a size limit: some sizes, each with its score.


def _within_limits(
    request: Request, data: CVData, outcome: Outcome, trials: list[Trial], progress: Progress
) -> _Final:
    """Score the winner again, if a limit on its size or on the time calls for another model."""
    stage, reason, is_hurried = outcome.stage, outcome.stop_reason, needs_time(request, data)

    def in_time(params: Params) -> _Final:
        last, trial = fit_in_time(request, data, outcome.leader or params, outcome.solver)
        return _Final(last, [trial], require_winner([trial], COMPLETED, request), TIME_LIMIT, [])

    is_late = is_hurried and reason == TIME_LIMIT
    if is_late and not trials:
        return in_time(middle_candidate(request, stage.data))
    best = require_winner(trials, reason, request)
    if is_late and len(stage.data) < len(data):
        return in_time(best.params)
    # The refit has more rows than a fold, and so more support vectors.
    may_be_too_large = best.n_support > _SAFE_SHARE * (request.max_support_vectors or math.inf)
    if is_aborted(reason) or not may_be_too_large:
        return _Final(stage, trials, best, reason, [])
    timed = request if is_hurried else replace(request, deadline=None)
    trials, sizes = within_size_limit(timed, stage.data, best, outcome.solver, progress)
    if not trials:
        return in_time(best.params)
    best = require_winner(trials, reason, replace(request, is_auto=False))
    return _Final(stage, trials, best, reason, sizes)


def _learn_maps(request: Request, data: CVData, scored: CVData) -> None:
    """Learn the maps of the scored folds, and on small data the refit's, side by side."""
    recipes = [request.recipe.at(each.fixed) for each in request.subspaces]
    is_searched = any(
        each.axes.keys() - each.fixed.keys() - {"C", "epsilon"} for each in request.subspaces
    )
    if is_searched or not (recipe := next((each for each in recipes if each.learned_map), None)):
        return

    def learn(fold: int | None) -> object:
        if fold is not None:
            return scored.with_map(recipe, fold)[1]
        X = recipe.fit_preprocessor(data.samples)[0]
        return data.fit_scaling(recipe, X, np.arange(len(data)))

    with open_threads(request.resources.n_jobs, None) as threads:
        folds = [*reversed(range(len(scored.splits)))]
        threads.map(learn, folds if len(data) > EXACT_ROWS else [None, *folds])


def result_of(
    request: Request, stage: Stage, trials: list[Trial], best_index: int, stop_reason: str
) -> SearchResult:
    data = stage.data
    recipe, scale = request.recipe.at(trials[best_index].params), request.recipe.scale
    scaled_per_fold = stage.scales_per_fold(recipe)
    if recipe.learned_map:
        scale = None  # The map takes its place.
    if isinstance(reduction := recipe.preprocessor, Reduction) and reduction.scale:
        scale, scaled_per_fold = reduction.scale, True  # It scales before it reduces.
    return SearchResult(
        metrics=[*request.metrics],
        n_folds=len(data.splits),
        n_repeats=round(data.n_repeats),
        n_rows=len(data),
        trials=trials,
        best_index=best_index,
        stop_reason=stop_reason,
        scale=scale,
        scaled_per_fold=scaled_per_fold,
        loss=request.recipe.loss,
        choices=request.recipe.choices,
        baseline_scores=baseline_scores(request, data),
    )


def require_winner(trials: list[Trial], stop_reason: str, request: Request) -> Trial:
    """The best trial, or an error that says why there is none."""
    if trials and not (best := best_trial(trials)).failure:
        return auto_winner(trials) if request.is_auto else best
    raise_if_aborted(stop_reason)
    if stop_reason == TIME_LIMIT and request.deadline:
        raise ValueError(
            f"No candidate was scored within the time limit of {request.deadline.seconds:g} s. "
            "Allow more time, or use fewer rows or folds."
        )
    raise ValueError(f"No candidate could be scored. {best.failure}")


def _rescore_leaders(request: Request, data: CVData, trials: list[Trial]) -> None:
    """Replace leading trials, until the winner's score is that of fresh fits like the final one.

    With an indefinite kernel, even the order of the rows decides which optimum the solver finds.
    Fresh fits are not calibrated, so a metric of probabilities keeps the scores that it has.
    """
    fresh = set()
    while not (leader := best_trial(trials)).failure:
        position = trials.index(leader)
        if position in fresh or _kernel(request, data, leader.params).is_convex:
            return
        rescored = by_fresh_fits(request, data, leader)
        trials[position] = leader if rescored.failure and request.is_calibrated else rescored
        fresh.add(position)


def _kernel(request: Request, data: CVData, params: Params) -> AnyKernel:
    own = request.recipe.at(params)
    return kernel_at(own, params, lambda: data.shared_features(own))


def _is_indefinite(request: Request, data: CVData, params: Params) -> bool:
    """Whether a candidate's kernel matrix is indefinite on some evenly spaced rows."""
    if (kernel := _kernel(request, data, params)).is_convex:
        return False
    X = data.shared_features(request.recipe.at(params))
    rows = slice(None, None, len(data) // _INSPECTED_ROWS + 1)
    points = prepare_points(measure_of(kernel), X, np.arange(len(data))[rows])
    sample = kernel.block(points, slice(None), slice(None))
    return bool(np.isfinite(sample).all()) and not looks_convex(sample)


def _warn(
    request: Request, data: CVData, trials: list[Trial], best: Trial | None, progress: Progress
) -> None:
    if progress.still_at_edge and not request.is_auto:  # There it may be about the loser.
        warnings.warn(
            f"The best {' and '.join(progress.still_at_edge)} is still at the edge of the range "
            "searched, after several widenings. A range that reaches further may score better.",
            stacklevel=3,
        )
    if failures := [trial.failure for trial in trials if trial.failure]:
        message = f"{len(failures)} of {len(trials)} candidates failed. {failures[0]}"
        warnings.warn(message, stacklevel=3)
    if best and _is_indefinite(request, data, best.params):
        warnings.warn(
            "The best kernel is indefinite on this data, so the SVM has several optima. Another "
            "solver, or another order of the rows, may give a different model.",
            stacklevel=3,
        )


def _count_combinations(request: Request) -> int | None:
    """How many candidates the space holds, if the user gave a list for every parameter."""
    count = 0
    for (axes, _), kernel in zip(request.subspaces, request.kernels, strict=True):
        needed = {*request.formulation.parameters, *family(kernel).parameters}
        if needed - axes.keys() or any(isinstance(axis, Range) for axis in axes.values()):
            return None
        count += math.prod(len(axis) for axis in axes.values() if isinstance(axis, tuple))
    return count
