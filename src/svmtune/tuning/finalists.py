"""Scores the leaders again where the SVM has no unique solution."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from svmtune.evaluation.folds import Split
from svmtune.evaluation.job import Trial, best_trial
from svmtune.kernels.catalogue import make_kernel
from svmtune.kernels.gram import UnusableKernelError
from svmtune.kernels.points import Matrix
from svmtune.tuning.recipe import Recipe


def rescore_leaders(
    trials: list[Trial], recipe: Recipe, X: Matrix, y: np.ndarray, splits: Sequence[Split]
) -> list[Trial]:
    """Make sure that the winner's score is that of fresh fits, such as the final one.

    With an indefinite kernel, even the order of the rows decides which optimum the solver finds.
    """
    trials, fresh = list(trials), set()
    while True:
        leader = best_trial(trials)
        position = trials.index(leader)
        kernel = make_kernel(recipe.kernel, leader.params)
        if kernel.is_convex or leader.failure or position in fresh:
            return trials
        try:
            scores = [_fresh_score(recipe, leader, X, y, split) for split in splits]
            trials[position] = replace(leader, fold_scores=np.array(scores))
        except UnusableKernelError as error:
            trials[position] = Trial(
                leader.params, np.full(len(splits), np.nan), failure=str(error)
            )
        fresh.add(position)


def _fresh_score(recipe: Recipe, trial: Trial, X: Matrix, y: np.ndarray, split: Split) -> float:
    train, test = split
    if len(labels := np.unique(y[train])) == 1:
        return float(np.mean(y[test] == labels))
    return recipe.fit(X[train], y[train], trial.params).accuracy(X[test], y[test])
