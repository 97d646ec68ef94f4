"""Runs a strategy on a study, and goes on past the edge of a derived range if that pays."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from svmtune.evaluation.job import Backend, Params, Trial, best_trial
from svmtune.evaluation.metrics import shown
from svmtune.kernels.catalogue import KernelSpec
from svmtune.runtime.threads import StoppedError
from svmtune.search.grid import Grid
from svmtune.search.nested_swarm import NestedSwarm
from svmtune.search.random_search import RandomSearch
from svmtune.search.space import Space
from svmtune.search.strategy import Outcome, Strategy
from svmtune.search.swarm import Swarm
from svmtune.tuning.finalists import is_indefinite, rescore_leaders
from svmtune.tuning.history import History
from svmtune.tuning.ranges import beyond_edges, checked_space, derived_space, for_weights
from svmtune.tuning.recipe import Model
from svmtune.tuning.study import Plan, Study

TIME_LIMIT = "time_limit"
INTERRUPTED = "interrupted"
_MAX_WIDENINGS = 3
_STRATEGIES: dict[str, Callable[[], Strategy]] = {
    "npso": NestedSwarm,
    "pso": Swarm,
    "grid": Grid,
    "random": RandomSearch,
}

# Told on the caller's thread how a search stands: in words, and as work done out of a total.
Listener = Callable[[str, int, int], None]


@dataclass(frozen=True)
class Tuning:
    """A finished search. The study's recipe fits its best candidate."""

    study: Study
    history: History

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


@dataclass
class Progress:
    listener: Listener = lambda words, done, total: None
    metric: str = ""
    jobs_done: int = 0
    most_jobs: int = 0
    n_candidates: int = 0
    best: Trial | None = None
    still_at_edge: Sequence[str] = ()

    def add_job(self, trials: list[Trial]) -> None:
        self.jobs_done += 1
        self.n_candidates += len(trials)
        self.best = best = best_trial([*trials, self.best] if self.best else trials)
        words = f"{self.n_candidates} candidates"
        if not best.failure:
            at = ", ".join(f"{name}={value:.3g}" for name, value in sorted(best.params.items()))
            words = f"best {shown(self.metric, best.score)} of {self.n_candidates} at {at}"
        self.listener(words, self.jobs_done, self.most_jobs)


def tune(
    plan: Plan, search: str | Strategy, space: Mapping[str, Any] | None, listener: Listener
) -> Tuning:
    strategy = strategy_named(search)
    given = checked_space(plan.recipe.kernel, space, plan.recipe.is_regression)
    study = Study(plan, plan.rows)
    progress = Progress(listener, next(iter(plan.metrics)))
    trials, stop_reason = run_strategy(study, strategy, given, progress)
    if progress.still_at_edge:
        warnings.warn(
            f"The best {' and '.join(progress.still_at_edge)} is still at the edge of the range "
            f"searched, after {_MAX_WIDENINGS} widenings. A range that reaches further may score "
            "better.",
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
    return Tuning(study, study.history(trials, trials.index(best), stop_reason))


def run_strategy(
    study: Study,
    strategy: Strategy,
    given: Space,
    progress: Progress,
    time_share: float = 1.0,
    max_steps: int | None = None,
) -> Outcome:
    """If the time runs out or Ctrl-C is pressed, gives the trials that were finished."""
    ledger, settled = None, strategy._own_ranges() | given
    key = [type(strategy).__name__, strategy.get_params(), given]
    try:
        with study.open(
            key, progress.add_job, time_share=time_share, max_steps=max_steps
        ) as ledger:
            derived = derived_space(study.recipe.kernel, study.features, study.layout)
            derived = for_weights(derived, study.samples.weights)
            whole = {name: settled.get(name, axis) for name, axis in derived.items()}
            movable = [name for name in derived if name not in settled]
            return _search_widening(strategy, whole, movable, ledger, study.plan.seed, progress)
    except (StoppedError, KeyboardInterrupt) as error:
        return Outcome(ledger.trials if ledger else [], reason_for(error))


def reason_for(error: BaseException) -> str:
    return TIME_LIMIT if isinstance(error, StoppedError) else INTERRUPTED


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
