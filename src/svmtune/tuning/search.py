"""Tunes a kernel: runs the schedule, and then picks and confirms the winner."""

import math
import warnings
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from svmtune.features.reduction import Reduction
from svmtune.kernels.catalogue import AnyKernel, family, measure_of
from svmtune.kernels.points import prepare_points
from svmtune.kernels.sources import looks_convex
from svmtune.runtime.threads import open_threads
from svmtune.search.grid import Grid
from svmtune.search.job import Trial, best_trial
from svmtune.search.space import Params, Range
from svmtune.search.strategy import COMPLETED
from svmtune.svm.solvers import EXACT, EXACT_ROWS
from svmtune.tuning.auto import auto_winner, with_smooth_metric, without_smooth_metric
from svmtune.tuning.data import CVData
from svmtune.tuning.fresh_fits import by_fresh_fits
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
from svmtune.tuning.staged_search import run_schedule, unscored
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
    leader = None
    if pilot := pilot_for(followed, data):
        search = LargeSearch(followed, data, pilot, progress)
        outcome = search.run(partial(_learn_maps, request, data))
        solver, leader = search.solver, search.leader
    else:
        schedule, solver = schedule_for(followed, data), EXACT
        if not request.deadline:  # The RBF kernel comes first then, to have a result in time.
            _learn_maps(request, data, data)
        in_cells = LargeSearch(followed, data, data, progress).fine_pattern
        outcome = run_schedule(followed, schedule, progress, in_cells)
    stage, reason, dropped = outcome.stage, outcome.stop_reason, outcome.dropped
    if isinstance(request.strategy, Grid) and not (pilot and stage.data is pilot):
        trials = in_grid_order(request.subspaces, outcome.trials)
    else:
        trials = [*chain(*outcome.trials)]
    if not (is_cut_short(reason) or solver.is_approximate):
        try:
            _rescore_leaders(followed, stage.data, trials)
        except STOPS as stop:
            reason = reason_for(stop)
    is_unfinished = len(stage.data) < len(data) or not trials
    is_late = reason == TIME_LIMIT and is_unfinished and needs_time(request, data)
    if is_late and not trials:
        best = Trial(middle_candidate(request, pilot or data))
    else:
        best = require_winner(trials, reason, request)
    sizes: list[list[float]] = []
    earlier: list[Trial] = []
    narrowed_on = outcome.narrowed_on
    # The refit has more rows than a fold, and so more support vectors.
    may_be_too_large = best.n_support > _SAFE_SHARE * (request.max_support_vectors or math.inf)
    if may_be_too_large and not (is_aborted(reason) or is_late):
        hurried = followed if needs_time(request, data) else replace(followed, deadline=None)
        limited, sizes = within_size_limit(hurried, stage.data, best, solver, progress)
        if not (is_late := not limited):
            earlier, trials = trials, limited
            best = require_winner(trials, reason, replace(request, is_auto=False))
    if is_late:
        narrowed_on = sorted({*narrowed_on, len(stage.data)} - {len(data)}) if trials else []
        dropped, reason = dropped + [trial.params for trial in trials], TIME_LIMIT
        stage, best = fit_in_time(followed, data, leader or best.params, solver)
        best = require_winner(trials := [best], COMPLETED, request)
    dropped = dropped + [trial.params for trial in earlier]
    if followed is not request:
        place, trials = trials.index(best), [*map(without_smooth_metric, trials)]
        best, earlier = trials[place], [*map(without_smooth_metric, earlier)]
    _warn(request, pilot or stage.data, trials, None if is_aborted(reason) else best, progress)
    for each in (data, stage.data):
        each.forget_features()
    is_linear = request.recipe.at(best.params).kernel == "linear"
    return replace(
        result_of(request, stage, trials, trials.index(best), reason),
        narrowed_on=narrowed_on,
        first_trials=outcome.first_trials,
        solver=EXACT if is_linear else solver,
        n_trained=stage.count,
        dropped=unscored(dropped, trials),
        sizes=sizes,
        earlier_trials=earlier,
        has_nu="nu" in request.formulation.parameters,
        n_combinations=_count_combinations(request),
    )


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
