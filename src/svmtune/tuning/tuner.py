"""Runs a strategy on a data set, and goes on past the edge of a derived range if that pays."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from svmtune.evaluation.cross_validation import FoldFeatures, ThreadBackend
from svmtune.evaluation.folds import Split
from svmtune.evaluation.job import Backend, Trial, best_trial
from svmtune.evaluation.scaling import Scaling, resolve_scale
from svmtune.kernels.kernel import checked_tol
from svmtune.kernels.points import Matrix
from svmtune.model.classes import ClassLayout
from svmtune.runtime.threads import open_threads
from svmtune.search.grid import Grid
from svmtune.search.nested_swarm import NestedSwarm
from svmtune.search.random_search import RandomSearch
from svmtune.search.space import Space
from svmtune.search.strategy import Outcome, Strategy
from svmtune.search.swarm import Swarm
from svmtune.tuning.finalists import rescore_leaders
from svmtune.tuning.ranges import beyond_edges, checked_space, derived_space
from svmtune.tuning.recipe import Recipe

PER_FOLD_SCALING_ROWS = 2000
_MAX_WIDENINGS = 3
_STRATEGIES: dict[str, Callable[[], Strategy]] = {
    "npso": NestedSwarm,
    "pso": Swarm,
    "grid": Grid,
    "random": RandomSearch,
}


@dataclass
class Progress:
    """How far a search has come. Its listener is called, on the caller's thread, after each job."""

    listener: Callable[["Progress"], None]
    jobs_done: int = 0
    most_jobs: int = 0
    n_candidates: int = 0
    best: Trial | None = None

    def add_job(self, trials: list[Trial]) -> None:
        self.jobs_done += 1
        self.n_candidates += len(trials)
        self.best = best_trial([*trials, self.best] if self.best else trials)
        self.listener(self)

    def __str__(self) -> str:
        if self.best is None or self.best.failure:
            return f"{self.n_candidates} candidates"
        at = ", ".join(f"{name}={value:.3g}" for name, value in sorted(self.best.params.items()))
        return f"best {self.best.score:.2%} of {self.n_candidates} at {at}"


@dataclass(frozen=True)
class Tuning:
    trials: list[Trial]
    best: Trial
    stop_reason: str
    recipe: Recipe
    scaled_per_fold: bool


def tune(
    X: Matrix,
    y: np.ndarray,
    splits: Sequence[Split],
    *,
    kernel: str,
    search: str | Strategy,
    space: Mapping[str, Any] | None,
    scale: str | None,
    tol: float,
    seed: int,
    n_jobs: int | None,
    listener: Callable[[Progress], None],
) -> Tuning:
    strategy, given = _strategy(search), checked_space(kernel, space)
    tol, layout = checked_tol(tol), ClassLayout.of(y)
    scale = resolve_scale(scale, kernel, X)
    scaled = Scaling.fit(scale, X)(X) if scale else X
    per_fold = _per_fold_scaling(scale, X)
    progress = Progress(listener)
    with open_threads(n_jobs) as threads:
        backend = ThreadBackend(
            scaled, layout, splits, kernel, tol, threads,
            fold_features=per_fold, on_trials=progress.add_job,
        )  # fmt: skip
        derived = derived_space(kernel, scaled)
        settled = strategy._own_ranges() | given
        whole = {name: settled.get(name, axis) for name, axis in derived.items()}
        movable = [name for name in derived if name not in settled]
        trials, stop_reason = _search_widening(strategy, whole, movable, backend, seed, progress)
    recipe = Recipe(kernel, scale, tol, n_jobs)
    trials = rescore_leaders(trials, recipe, X, y, splits)
    best = best_trial(trials)
    if best.failure:
        raise ValueError(f"No candidate could be scored. {best.failure}")
    if failures := [trial.failure for trial in trials if trial.failure]:
        message = f"{len(failures)} of {len(trials)} candidates failed. {failures[0]}"
        warnings.warn(message, stacklevel=3)
    return Tuning(trials, best, stop_reason, recipe, per_fold is not None)


def _strategy(search: str | Strategy) -> Strategy:
    if isinstance(search, Strategy):
        return search
    if not isinstance(search, str) or search not in _STRATEGIES:
        names = ", ".join(_STRATEGIES)
        raise ValueError(f"search must be one of {names}, or a strategy object; got {search!r}.")
    return _STRATEGIES[search]()


def _per_fold_scaling(scale: str | None, X: Matrix) -> FoldFeatures | None:
    """On few rows, a scaling that has seen the held-out ones can inflate the score a lot."""
    if scale is None or X.shape[0] > PER_FOLD_SCALING_ROWS:
        return None
    return lambda training_rows: Scaling.fit(scale, X[training_rows])(X)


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
    warnings.warn(
        f"The best {' and '.join(moved)} is still at the edge of the range searched, after "
        f"{_MAX_WIDENINGS} widenings. A range that reaches further may score better.",
        stacklevel=4,
    )
    return Outcome(trials, stop_reason)
