"""A search's trials in the form of `GridSearchCV.cv_results_`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import rankdata

from svmtune.estimators.kernel_settings import as_svc_params
from svmtune.evaluation.job import Trial


def cv_results(trials: Sequence[Trial]) -> dict[str, Any]:
    fold_scores = np.array([trial.fold_scores for trial in trials])
    results: dict[str, Any] = {"params": [as_svc_params(trial.params) for trial in trials]}
    for name in sorted(trials[0].params):
        results[f"param_{name}"] = np.ma.array([trial.params[name] for trial in trials], mask=False)
    for fold, scores in enumerate(fold_scores.T):
        results[f"split{fold}_test_score"] = scores
    ranks = rankdata([-trial.score for trial in trials], method="min")
    return results | {
        "mean_test_score": np.array([trial.fold_scores.mean() for trial in trials]),
        "std_test_score": fold_scores.std(axis=1),
        "rank_test_score": ranks.astype(np.int32),
        "mean_fit_time": np.array([trial.seconds for trial in trials]) / fold_scores.shape[1],
        "converged": np.array([trial.converged for trial in trials]),
        "failure": [trial.failure for trial in trials],
    }
