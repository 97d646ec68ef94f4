"""What every search starts from: samples, folds, metrics and limits, checked and ready to run."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from svmtune.evaluation.experiment import Experiment
from svmtune.evaluation.folds import Folds, Split, Splitter, check_splits
from svmtune.evaluation.job import Trial
from svmtune.evaluation.journal import Journal, fingerprint, prepare_folder
from svmtune.evaluation.ledger import Ledger
from svmtune.evaluation.metrics import Metrics, rehearse
from svmtune.evaluation.samples import Samples, take_rows
from svmtune.evaluation.scaling import Scaling, resolve_scale
from svmtune.kernels.kernel import checked_tol
from svmtune.kernels.points import Matrix, dense
from svmtune.model.layout import ClassLayout, layout_of
from svmtune.model.weights import check_class_weight
from svmtune.runtime.threads import Deadline, open_threads
from svmtune.tuning.hardware import check_memory, open_runner
from svmtune.tuning.history import History
from svmtune.tuning.recipe import Recipe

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
        self.layout = layout_of(samples.y, recipe.is_regression)
        if recipe.class_weight is not None:  # Refuses weights that leave fewer than two classes.
            ClassLayout.of(recipe.classes(samples, np.arange(len(samples))))
        self.splits = plan.splitter.splits(rows) if splits is None else splits
        check_splits(self.splits)
        classes = self.layout.labels if isinstance(self.layout, ClassLayout) else None
        self._rehearsal = rehearse(plan.metrics, samples, self.splits, classes)
        unscaled = self._preprocessed(self.splits[0][0])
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
    ) -> Iterator[Ledger]:
        """A back end. `settings` describes the search in JSON's terms, for the checkpoint's key."""
        plan, recipe, experiment = self.plan, self.recipe, self._experiment(max_steps)
        journal = None
        if plan.checkpoint is not None:
            key = fingerprint(self._identity(experiment.folds, settings))
            journal = Journal(plan.checkpoint, key)
        with (
            open_threads(recipe.resources.n_jobs, plan.deadline, time_share) as threads,
            open_runner(experiment, recipe.resources, threads) as runner,
        ):
            yield Ledger(runner, journal, on_job)

    def check_memory(self) -> None:
        """Refuse now what `open` would refuse later."""
        check_memory(self._experiment(None), self.recipe.resources)

    def history(self, trials: list[Trial], best_index: int, stop_reason: str) -> History:
        sizes = len(self.splits), len(self.samples)
        scaling = self.recipe.scale, self.scaled_per_fold
        return History([*self.plan.metrics], *sizes, trials, best_index, stop_reason, *scaling)

    def _experiment(self, max_steps: int | None) -> Experiment:
        recipe = self.recipe
        folds = Folds(self.splits, self.samples, self.layout, recipe.class_weight)
        per_fold = self._fold_features if self.scaled_per_fold or recipe.preprocessor else None
        return Experiment(
            *(self.features, per_fold, self.samples, self.layout, folds),
            *(recipe.kernel, self.plan.metrics, recipe.tol, max_steps),
        )

    def _fold_features(self, training_rows: np.ndarray) -> Matrix:
        X, scale = self._preprocessed(training_rows), self.recipe.scale
        return Scaling.fit(scale, X[training_rows])(X) if scale else X

    def _preprocessed(self, training_rows: np.ndarray) -> Matrix:
        """Every row's features, from a preprocessor that has seen the training rows alone."""
        samples, preprocessor = self.samples, self.plan.recipe.preprocessor
        if preprocessor is None:
            return samples.X
        X, transform = preprocessor(samples.take(training_rows))
        if len(others := np.setdiff1d(np.arange(len(samples)), training_rows)):
            rest = transform(take_rows(samples.X, others))
            X = (
                sparse.vstack([X, rest], "csr")
                if sparse.issparse(X)
                else np.vstack([X, dense(rest)])
            )
        _, places = np.unique(np.concatenate([training_rows, others]), return_index=True)
        return X[places]

    def _identity(self, folds: Folds, settings: Any) -> Iterator[Any]:
        """All that a score depends on. Users' functions are known by what they return."""
        recipe, samples, layout = self.recipe, self.samples, self.layout
        yield [settings, self.plan.seed, recipe.scale, recipe.tol, [*self.plan.metrics]]
        yield [f"{score:.9g}" for score in self._rehearsal]
        if isinstance(layout, ClassLayout):
            yield from (layout.labels.tolist(), np.searchsorted(layout.labels, samples.y))
        else:
            yield samples.y
        yield from (samples.weights, folds.weights, *folds.held_out)
        for train, _ in self.splits if recipe.preprocessor else self.splits[:1]:
            yield self._preprocessed(train)
        some = self.features[:: len(samples) // 64 + 1]
        yield (
            np.asarray(dense(recipe.kernel(some, some)))
            if callable(recipe.kernel)
            else recipe.kernel
        )
