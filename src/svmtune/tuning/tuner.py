"""Tunes one kernel: the search, its warnings, and the refit of its winner."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from svmtune.kernels.catalogue import KernelSpec
from svmtune.runtime.threads import StoppedError
from svmtune.search.grid import Grid
from svmtune.search.job import Params, Trial, best_trial
from svmtune.search.nested_swarm import NestedSwarm
from svmtune.search.random_search import RandomSearch
from svmtune.search.strategy import Strategy
from svmtune.search.swarm import Swarm
from svmtune.tuning.finalists import is_indefinite, rescore_leaders
from svmtune.tuning.narrowing import search_in_stages
from svmtune.tuning.progress import Listener, Progress
from svmtune.tuning.ranges import checked_space
from svmtune.tuning.recipe import Model
from svmtune.tuning.result import SearchResult
from svmtune.tuning.running import INTERRUPTED, TIME_LIMIT, reason_for
from svmtune.tuning.study import Plan, Study

_STRATEGIES: dict[str, Callable[[], Strategy]] = {
    "npso": NestedSwarm,
    "pso": Swarm,
    "grid": Grid,
    "random": RandomSearch,
}


@dataclass(frozen=True)
class Tuning:
    """A finished search. The study's recipe fits its best candidate."""

    study: Study
    history: SearchResult

    def refit(self, calibrated: bool) -> Model:
        """The best candidate, on all the rows."""
        plan, recipe, params = self.study.plan, self.study.recipe, self.history.best.params
        model = recipe.fit(plan.samples, plan.rows, params)
        return (
            replace(model, sigmoids=self.sigmoids(params, recipe.kernel)) if calibrated else model
        )

    def sigmoids(self, params: Params, kernel: KernelSpec) -> np.ndarray:
        """The calibration of one candidate, on the folds of all the rows."""
        plan, recipe = self.study.plan, replace(self.study.recipe, kernel=kernel)
        rows = plan.rows
        splits = [(rows[train], rows[test]) for train, test in plan.splitter.splits(rows)]
        return recipe.sigmoids(plan.samples, rows, splits, params)


def tune(
    plan: Plan, search: str | Strategy, space: Mapping[str, Any] | None, listener: Listener
) -> Tuning:
    strategy = strategy_named(search)
    given = checked_space(plan.recipe.kernel, space, plan.recipe.is_regression)
    progress = Progress(listener, next(iter(plan.metrics)))
    stage = search_in_stages(Study(plan, plan.rows), strategy, given, progress)
    study, (trials, stop_reason), narrowed_on = stage
    if progress.still_at_edge:
        warnings.warn(
            f"The best {' and '.join(progress.still_at_edge)} is still at the edge of the range "
            "searched, after several widenings. A range that reaches further may score better.",
            stacklevel=2,
        )
    if stop_reason not in (TIME_LIMIT, INTERRUPTED):
        try:
            rescore_leaders(trials, study)
        except (StoppedError, KeyboardInterrupt) as error:
            stop_reason = reason_for(error)
    best = require_winner(trials, stop_reason, plan)
    if failures := [trial.failure for trial in trials if trial.failure]:
        message = f"{len(failures)} of {len(trials)} candidates failed. {failures[0]}"
        warnings.warn(message, stacklevel=2)
    if stop_reason != INTERRUPTED and is_indefinite(best, study):
        warnings.warn(
            "The best kernel is indefinite on this data, so the SVM has several optima. Another "
            "solver, or another order of the rows, may give a different model.",
            stacklevel=2,
        )
    del study.features  # The refit needs their memory.
    history = study.history(trials, trials.index(best), stop_reason)
    return Tuning(study, replace(history, narrowed_on=narrowed_on))


def require_winner(trials: list[Trial], stop_reason: str, plan: Plan) -> Trial:
    if trials and not (best := best_trial(trials)).failure:
        return best
    if stop_reason == INTERRUPTED:
        raise KeyboardInterrupt
    if stop_reason == TIME_LIMIT and plan.deadline:
        raise ValueError(
            f"No candidate was scored within the time limit of {plan.deadline.seconds:g} s. Allow "
            "more time, or use fewer rows or folds."
        )
    raise ValueError(f"No candidate could be scored. {best.failure}")


def strategy_named(search: str | Strategy) -> Strategy:
    if isinstance(search, Strategy):
        return search
    if not isinstance(search, str) or search not in _STRATEGIES:
        names = ", ".join(_STRATEGIES)
        raise ValueError(f"search must be one of {names}, or a strategy object; got {search!r}.")
    return _STRATEGIES[search]()
