"""svmtune's searches, as they race."""

from functools import partial
from statistics import mean, median
from typing import Any

import numpy as np
from sklearn.model_selection import KFold

from benchmarks.harness import THREADS, Row
from benchmarks.isolation import Stopwatch, forget_peak, peak_bytes
from benchmarks.rules import grid_for, measure
from benchmarks.suite import Data
from svmtune import RandomSearch, TunedSVC, TunedSVR

SEEDS = range(5)


def warm_up() -> None:
    """Compile, or load from the cache, the float32 solver and then the float64 one."""
    for tuner in (TunedSVC, TunedSVR):
        for unit in (1, 1e20):
            X, y = unit * np.arange(30.0)[:, None], np.arange(30) // 10
            search = tuner(kernel="rbf", scale=None, cv=KFold(shuffle=True), random_state=0)
            search.fit(X, y).predict(X)


def our_rbf(data: Data, seed: int, n_jobs: int = THREADS) -> Any:
    return _tuner(data, random_state=seed, n_jobs=n_jobs).fit(data.X, data.y)


def our_random(data: Data, seed: int, n_candidates: int, time_limit: float) -> Any:
    search = _tuner(data, search=RandomSearch(n_candidates=n_candidates), time_limit=time_limit)
    return search.set_params(random_state=seed, n_jobs=THREADS).fit(data.X, data.y)


def measure_grid(stopwatch: Stopwatch, data: Data) -> Row:
    warm_up()
    row, search = measure(stopwatch, data, lambda: grid_tuner(data).fit(data.X, data.y))
    return row | {"cv_scores": search.cv_results_["mean_test_score"].tolist()}


def measure_rbf(stopwatch: Stopwatch, data: Data) -> Row:
    def run(seed: int) -> tuple[float, int, float]:
        forget_peak()
        seconds, search = stopwatch.time(partial(our_rbf, data, seed))
        return seconds, peak_bytes(), float(search.score(data.X_test, data.y_test))

    warm_up()
    times, peaks, tests = zip(*map(run, SEEDS), strict=True)
    return {"seconds": median(times), "peak": max(peaks), "test": mean(tests), "worst": min(tests)}


def grid_tuner(data: Data) -> Any:
    return _tuner(data, search="grid", space=grid_for(data), scale=None, n_jobs=THREADS)


def _tuner(data: Data, **settings: Any) -> Any:
    return (TunedSVR if data.is_regression else TunedSVC)(kernel="rbf", cv=data.folds, **settings)
