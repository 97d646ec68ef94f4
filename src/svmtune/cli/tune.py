"""`svmtune tune`: read, search, refit and score."""

import time
import warnings
from typing import NamedTuple

import numpy as np

from svmtune.cli.summary import Result
from svmtune.cli.terminal import progress_bar
from svmtune.evaluation.folds import stratified_splits
from svmtune.files.dataset import Dataset
from svmtune.files.reading import read_test, read_training
from svmtune.files.values import listed
from svmtune.kernels.catalogue import family
from svmtune.kernels.kernel import Measure
from svmtune.model.fitting import NOT_CONVERGED
from svmtune.tuning.tuner import tune


class TuneOptions(NamedTuple):
    kernel: str
    search: str
    scale: str | None
    cv: int
    tol: float
    seed: int
    n_jobs: int | None


def run_tune(data: str, test_file: str | None, target: str | None, options: TuneOptions) -> Result:
    if family(options.kernel).measure is Measure.GIVEN:
        raise ValueError("--kernel precomputed is for the library; the command reads features.")
    training = read_training(data, target)
    _check_classes(training, data, options.cv)
    test = None if test_file is None else read_test(test_file, training)
    X, y = training.X, training.y

    began = time.perf_counter()
    with progress_bar() as show:
        tuning = tune(
            X,
            y,
            stratified_splits(y, options.cv, options.seed),
            kernel=options.kernel,
            search=options.search,
            space=None,
            scale=options.scale,
            tol=options.tol,
            seed=options.seed,
            n_jobs=options.n_jobs,
            listener=lambda progress: show(str(progress), progress.jobs_done, progress.most_jobs),
        )
        show(f"fitting all rows at the best, {tuning.best.score:.2%}", 1, 1)
        model = tuning.recipe.fit(X, y, tuning.best.params)
    seconds = time.perf_counter() - began
    if not model.machine.converged:
        warnings.warn(NOT_CONVERGED, stacklevel=1)

    return Result(
        best_params=dict(sorted(tuning.best.params.items())),
        cv_score=tuning.best.score,
        cv_std=float(tuning.best.fold_scores.std()),
        test_score=model.accuracy(test.X, test.y) if test else None,
        metric="accuracy",
        kernel=options.kernel,
        scale=tuning.recipe.scale,
        scaled_per_fold=tuning.scaled_per_fold,
        search=options.search,
        stop_reason=tuning.stop_reason,
        n_rows=X.shape[0],
        n_features=X.shape[1],
        n_classes=len(model.machine.labels),
        n_folds=options.cv,
        n_candidates=len(tuning.trials),
        n_support_vectors=len(model.machine.support),
        n_test_rows=len(test.y) if test else None,
        read_as=training.description,
        test_read_as=test.description if test else None,
        seconds=seconds,
    )


def _check_classes(training: Dataset, source: str, n_folds: int) -> None:
    labels, counts = np.unique(training.y, return_counts=True)
    where = f"{source} ({training.description})"
    if len(labels) == 1:
        raise ValueError(f"{where}: there is only one class, {listed(labels)}; an SVM needs two.")
    has_fractions = labels.dtype.kind == "f" and len(labels) > 20
    if has_fractions or (len(labels) > 2 and 2 * len(labels) > len(training.y)):
        raise ValueError(
            f"{where}: the target has {len(labels):,} different values in {len(training.y):,} "
            "rows, so it looks like a measurement or an id, and svmtune only classifies. In a CSV, "
            "--target picks another column."
        )
    if n_folds > counts.max():
        raise ValueError(
            f"{where}: the largest class has only {counts.max()} rows, too few for --cv {n_folds}."
        )
    if n_folds > counts.min():
        rare = listed(labels[counts < n_folds])
        warnings.warn(f"These classes have fewer rows than there are folds: {rare}.", stacklevel=1)
