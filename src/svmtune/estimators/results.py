"""A search's trials in the form of `GridSearchCV.cv_results_`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import rankdata

from svmtune.tuning.history import History


def cv_results(history: History, metrics: Sequence[str]) -> dict[str, Any]:
    """`metrics` are their names in the keys."""
    trials, n_folds = history.trials, history.n_folds
    params = [history.svm_params(index) for index in range(len(trials))]
    results: dict[str, Any] = {"params": params}
    flat = [{**given, **given.get("kernel_params", {})} for given in params]
    for name in sorted({name for each in flat for name in each} - {"kernel_params"}):
        values = [each.get(name, np.nan) for each in flat]
        results[f"param_{name}"] = np.ma.array(values, mask=[name not in each for each in flat])
    missing = np.full((len(metrics), n_folds), np.nan)
    all_scores = np.array([missing if trial.failure else trial.scores for trial in trials])
    for name, scores in zip(metrics, all_scores.swapaxes(0, 1), strict=True):
        results |= {f"split{fold}_test_{name}": column for fold, column in enumerate(scores.T)}
        means = np.array([row.mean() for row in scores])
        ranks = rankdata(np.where(np.isnan(means), np.inf, -means), method="min")
        results[f"mean_test_{name}"], results[f"std_test_{name}"] = means, scores.std(axis=1)
        results[f"rank_test_{name}"] = ranks.astype(np.int32)
    return results | {
        "mean_fit_time": np.array([trial.seconds for trial in trials]) / n_folds,
        "mean_n_support": np.array([trial.n_support for trial in trials]),
        "converged": np.array([trial.converged for trial in trials]),
        "failure": [trial.failure for trial in trials],
    }
