"""What every search starts from: samples, folds, metrics and limits, checked and ready to run."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from svmtune.backends import check_memory, open_runner
from svmtune.features.scaling import Scaling, resolve_scale
from svmtune.kernels.builtin import checked_tol
from svmtune.kernels.points import Matrix, dense
from svmtune.runtime.threads import Deadline, open_threads
from svmtune.search.job import Trial
from svmtune.svm.formulation import Classification, check_class_weight, formulation_of
from svmtune.tuning.checkpoint import Checkpoint, fingerprint, prepare_folder
from svmtune.tuning.experiment import Experiment
from svmtune.tuning.fold_features import fold_features, preprocessed
from svmtune.tuning.folds import Folds, Samples, Split, Splitter, check_splits
from svmtune.tuning.ledger import TrialLog
from svmtune.tuning.metrics import Metrics, rehearse
from svmtune.tuning.recipe import Recipe
from svmtune.tuning.result import SearchResult

PER_FOLD_SCALING_ROWS = 2000


def start_clock(time_limit: Any) -> Deadline | None:
    if time_limit is None:
        return None
    if not (isinstance(time_limit, Real) and 0 < float(time_limit) <= math.inf):
        raise ValueError(f"time_limit must be a number of seconds above 0; got {time_limit!r}.")
    return Deadline(float(time_limit))


@dataclass(frozen=True)
class Plan:
    """A search as the user asked for it, whatever its method."""

    samples: Samples
    splitter: Splitter
    recipe: Recipe
    metrics: Metrics
    seed: int
    deadline: Deadline | None = None
    checkpoint: str | os.PathLike[str] | None = None
    only: np.ndarray | None = None  # The rows to keep to, in an outer cross-validation.

    def __post_init__(self) -> None:
        checked_tol(self.recipe.tol)
        if self.recipe.class_weight is not None:
            check_class_weight(self.recipe.class_weight, np.unique(self.samples.y))
        if self.checkpoint is not None:
            prepare_folder(self.checkpoint)

    @property
    def rows(self) -> np.ndarray:
        """Those that count. A weight of zero leaves a row out."""
        rows = np.arange(len(self.samples)) if self.only is None else self.only
        return rows if self.samples.weights is None else rows[self.samples.weights[rows] > 0]


class Study:
    """A plan on some of its rows. Its `recipe` has the scaling that "auto" chose."""

    def __init__(self, plan: Plan, rows: np.ndarray, splits: list[Split] | None = None) -> None:
        self.plan, self.rows, recipe = plan, rows, plan.recipe
        self.samples = samples = plan.samples
        if len(rows) < len(samples):
            self.samples = samples = samples.take(rows)
            if recipe.kernel == "precomputed":
                self.samples = samples = replace(samples, X=samples.X[:, rows])
        self.formulation = formulation_of(samples.y, recipe.is_regression)
        if recipe.class_weight is not None:  # Refuses weights that leave fewer than two classes.
            Classification.of(recipe.classes(samples, np.arange(len(samples))))
        self.splits = plan.splitter.splits(rows) if splits is None else splits
        check_splits(self.splits)
        classes = self.formulation.labels if isinstance(self.formulation, Classification) else None
        self._rehearsal = rehearse(plan.metrics, samples, self.splits, classes)
        unscaled = preprocessed(samples, recipe.preprocessor, self.splits[0][0])
        scale = resolve_scale(recipe.scale, recipe.kernel, unscaled)
        self.recipe = replace(recipe, scale=scale)
        # Typical features, for deriving ranges. Unless each fold has its own, all share these.
        self.features: Matrix = Scaling.fit(scale, unscaled)(unscaled) if scale else unscaled
        # On few rows, a scaling that has seen the held-out ones can inflate the score a lot.
        is_small = len(samples) <= PER_FOLD_SCALING_ROWS
        self.scaled_per_fold = bool(scale and (is_small or recipe.preprocessor))

    @contextmanager
    def open(
        self,
        settings: Any,
        on_job: Callable[[list[Trial]], None] = lambda trials: None,
        *,
        time_share: float = 1.0,
        max_steps: int | None = None,
    ) -> Iterator[TrialLog]:
        """A back end. `settings` describes the search in JSON's terms, for the checkpoint's key."""
        plan, recipe, experiment = self.plan, self.recipe, self._experiment(max_steps)
        journal = None
        if plan.checkpoint is not None:
            key = fingerprint(self._identity(experiment.folds, settings))
            journal = Checkpoint(plan.checkpoint, key)
        with (
            open_threads(recipe.resources.n_jobs, plan.deadline, time_share) as threads,
            open_runner(experiment, recipe.resources, threads) as runner,
        ):
            yield TrialLog(runner, journal, on_job)

    def check_memory(self) -> None:
        """Refuse now what `open` would refuse later."""
        check_memory(self._experiment(None), self.recipe.resources)

    def history(self, trials: list[Trial], best_index: int, stop_reason: str) -> SearchResult:
        sizes = len(self.splits), len(self.samples)
        scaling = self.recipe.scale, self.scaled_per_fold
        return SearchResult([*self.plan.metrics], *sizes, trials, best_index, stop_reason, *scaling)

    def _experiment(self, max_steps: int | None) -> Experiment:
        recipe = self.recipe
        folds = Folds(self.splits, self.samples, self.formulation, recipe.class_weight)
        per_fold = None
        if self.scaled_per_fold or recipe.preprocessor:
            per_fold = partial(fold_features, self.samples, recipe.preprocessor, recipe.scale)
        return Experiment(
            *(self.features, per_fold, self.samples, self.formulation, folds),
            *(recipe.kernel, self.plan.metrics, recipe.tol, max_steps),
        )

    def _identity(self, folds: Folds, settings: Any) -> Iterator[Any]:
        """All that a score depends on. Users' functions are known by what they return."""
        recipe, samples, formulation = self.recipe, self.samples, self.formulation
        yield [settings, self.plan.seed, recipe.scale, recipe.tol, [*self.plan.metrics]]
        yield [f"{score:.9g}" for score in self._rehearsal]
        if isinstance(formulation, Classification):
            yield from (formulation.labels.tolist(), np.searchsorted(formulation.labels, samples.y))
        else:
            yield samples.y
        yield from (samples.weights, folds.weights, *folds.held_out)
        for train, _ in self.splits if recipe.preprocessor else self.splits[:1]:
            yield preprocessed(samples, recipe.preprocessor, train)
        some = self.features[:: len(samples) // 64 + 1]
        yield (
            np.asarray(dense(recipe.kernel(some, some)))
            if callable(recipe.kernel)
            else recipe.kernel
        )
