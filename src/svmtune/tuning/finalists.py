"""Scores the leaders again where the SVM has no unique solution."""

from dataclasses import replace

import numpy as np

from svmtune.kernels.catalogue import make_kernel, measure_of
from svmtune.kernels.operators import UnusableKernelError
from svmtune.kernels.points import prepare_points
from svmtune.kernels.sources import looks_convex
from svmtune.search.job import Trial, best_trial
from svmtune.tuning.judge import FoldScore, score_answers, trial_of
from svmtune.tuning.study import Study

_INSPECTED_ROWS = 200


def rescore_leaders(trials: list[Trial], study: Study) -> None:
    """Replace leading trials, until the winner's score is that of fresh fits like the final one.

    With an indefinite kernel, even the order of the rows decides which optimum the solver finds.
    """
    fresh = set()
    while True:
        leader = best_trial(trials)
        position = trials.index(leader)
        kernel = make_kernel(study.recipe.kernel, leader.params)
        if kernel.is_convex or leader.failure or position in fresh:
            return
        trials[position] = by_fresh_fits(leader, study)
        fresh.add(position)


def is_indefinite(trial: Trial, study: Study) -> bool:
    """Whether its kernel is, on some evenly spaced rows."""
    kernel, X = make_kernel(study.recipe.kernel, trial.params), study.features
    if kernel.is_convex:
        return False
    rows = np.arange(0, X.shape[0], X.shape[0] // _INSPECTED_ROWS + 1)
    sample = kernel.block(prepare_points(measure_of(kernel), X, rows), slice(None), slice(None))
    return bool(np.isfinite(sample).all()) and not looks_convex(sample)


def by_fresh_fits(trial: Trial, study: Study) -> Trial:
    samples, recipe, verdicts = study.samples, study.recipe, []
    for fold, (train, test) in enumerate(study.splits):
        if not recipe.can_fit(samples, train):  # The one class wins, wherever a solver starts.
            verdicts.append(FoldScore(trial.scores[:, fold].tolist(), True, 0, ""))
            continue
        try:
            model = recipe.fit(samples, train, trial.params, study.plan.deadline)
        except UnusableKernelError as error:
            return Trial(trial.params, failure=str(error))
        scores, failure = score_answers(study.plan.metrics, model.answers(samples, test))
        verdicts.append(FoldScore(scores, model.svm.converged, len(model.svm.support), failure))
    return replace(trial_of(trial.params, verdicts, trial.seconds), elapsed=trial.elapsed)
