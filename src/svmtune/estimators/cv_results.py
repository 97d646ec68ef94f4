"""A search's trials in the form of `GridSearchCV.cv_results_`."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from scipy.stats import rankdata

from svmtune.search.job import Trial
from svmtune.tuning.result import SearchResult


def cv_results(result: SearchResult, metrics: Sequence[str], error_score: float) -> dict[str, Any]:
    """The columns. `metrics` are the metrics' names in their keys."""
    trials, n_folds = [*result.trials, *map(Trial, result.dropped)], result.n_folds
    is_dropped = np.arange(len(trials)) >= len(result.trials)
    params = [result.params(index) for index in range(len(trials))]
    columns: dict[str, Any] = {"params": params}
    flat = [{**given, **given.get("kernel_params", {})} for given in params]
    for name in sorted({name for each in flat for name in each} - {"kernel_params"}):
        columns[f"param_{name}"] = _masked(
            [each.get(name, np.nan) for each in flat], [name not in each for each in flat]
        )
    failed = np.full((len(metrics), n_folds), error_score, float)
    sides = (
        {"test": "scores", "train": "train_scores"}
        if result.best.train_scores.size
        else {"test": "scores"}
    )
    for side, attribute in sides.items():
        table = np.array(
            [failed if trial.failure else getattr(trial, attribute) for trial in result.trials]
        )
        for name, scores in zip(metrics, table.swapaxes(0, 1), strict=True):
            means = np.array([row.mean() for row in scores])
            found = {f"split{k}_{side}_{name}": column for k, column in enumerate(scores.T)}
            found |= {f"mean_{side}_{name}": means, f"std_{side}_{name}": scores.std(axis=1)}
            for key, column in found.items():  # NaN would spoil `max` and `argmax`.
                filler = 0 if key.startswith("std") else -np.inf
                columns[key] = np.append(column, [filler] * len(result.dropped))
            if side == "test":
                means = columns[f"mean_test_{name}"]
                ranks = rankdata(np.where(np.isnan(means), np.inf, -means), method="min")
                columns[f"rank_test_{name}"] = ranks.astype(np.int32)
    scoring = np.array([trial.scoring_seconds for trial in trials])
    return columns | {
        "mean_fit_time": (np.array([trial.seconds for trial in trials]) - scoring) / n_folds,
        "std_fit_time": np.zeros(len(trials)),  # The folds are solved together.
        "mean_score_time": scoring / n_folds,
        "std_score_time": np.zeros(len(trials)),
        "mean_n_support": np.array([trial.n_support for trial in trials]),
        "converged": np.array([trial.converged for trial in trials]) | is_dropped,
        "dropped": is_dropped,
        "failure": [trial.failure for trial in trials],
    }


def _masked(values: list[Any], mask: list[bool]) -> np.ndarray:
    if all(isinstance(value, Real) for value in values):
        return np.ma.array(values, mask=mask)
    return np.ma.array(np.fromiter(values, object, len(values)), mask=mask)
