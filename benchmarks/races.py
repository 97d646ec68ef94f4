"""The smaller races. Each gives one table row for a data set."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import mean, median
from typing import Any

import numpy as np
from sklearn.base import clone

from benchmarks import contestants, intelex
from benchmarks.contestants import SEEDS
from benchmarks.harness import THREADS, Row, median_time, timed
from benchmarks.isolation import Stopwatch
from benchmarks.suite import Data

_COLD_RUNS, _TURNS = 3, 7
_RANDOM_SEEDS, _RANDOM_COUNTS, _RANDOM_PATIENCE = 2, [2**k for k in range(2, 12)], 30
_REST = 0.05  # Seconds in which the last library's idle threads stop spinning.


def grid_race(data: Data) -> Row:
    """The RBF search's time is the median of its seeds, and its score their mean."""
    runs = [timed(partial(contestants.our_rbf, data, seed)) for seed in SEEDS]
    seconds, grid = timed(partial(contestants.grid_tuner(data).fit, data.X, data.y))
    ours, test = median(each for each, _ in runs), mean(_test_percent(s, data) for _, s in runs)
    row = {"rbf s": ours, "grid s": seconds, "speed-up x": seconds / ours}
    return row | {"test %": test, "over the grid's": test - _test_percent(grid, data)}


def random_race(data: Data) -> Row:
    """Its candidates double until its cross-validated score is the RBF search's, as means of seeds.

    It is given up once it takes 30 times as long, so its time is then a lower bound.
    """

    def mean_run(search: Callable[[int], Any]) -> list[float]:
        runs = [timed(partial(search, seed)) for seed in range(_RANDOM_SEEDS)]
        return np.mean([(t, s.best_score_, _test_percent(s, data)) for t, s in runs], 0).tolist()

    seconds, score, test = mean_run(partial(contestants.our_rbf, data))
    for count in _RANDOM_COUNTS:
        settings = {"n_candidates": count, "time_limit": 2 * _RANDOM_PATIENCE * seconds}
        theirs = mean_run(partial(contestants.our_random, data, **settings))
        if theirs[1] >= score or theirs[0] > _RANDOM_PATIENCE * seconds:
            break
    row = {"rbf s": seconds, "random s": theirs[0], "time x": theirs[0] / seconds}
    return row | {
        "candidates": count,
        "matched %": 100.0 * (theirs[1] >= score),
        "random's test, over rbf's": theirs[2] - test,
    }


def threads_race(data: Data) -> Row:
    """One thread against two, run in turns so that a drifting machine affects both alike."""
    search = partial(contestants.our_rbf, data, 0)
    one, two = np.median([[timed(partial(search, n))[0] for n in (1, 2)] for _ in range(3)], axis=0)
    return {"1 thread s": one, "2 threads s": two, "speed-up x": one / two}


def fit_race(stopwatch: Stopwatch, data: Data) -> Row:
    """At the RBF search's choice. intelex gets the better of one thread and two."""
    search = contestants.our_rbf(data, 0)
    pipeline, params = search.best_estimator_, search.best_params_
    X, X_test = (pipeline[:-1].transform(part) for part in (data.X, data.X_test))
    models = [clone(pipeline[-1]), *(intelex.svm(data, n, **params) for n in (1, THREADS))]

    def seconds_to_fit(model: Any) -> float:
        time.sleep(_REST)
        return stopwatch.time(partial(model.fit, X, data.y))[0]

    _warm_up, *turns = ([*map(seconds_to_fit, models)] for _ in range(1 + _TURNS))
    ours, *theirs = np.median(turns, axis=0).tolist()
    return {
        "svmtune ms": 1000 * ours,
        "intelex ms": 1000 * min(theirs),
        "speed-up x": min(theirs) / ours,
        "svmtune test": 100 * models[0].score(X_test, data.y_test),
        "intelex test": 100 * intelex.accelerated(models[-1]).score(X_test, data.y_test),
    }


def start_up(small_file: Path) -> dict[str, Row]:
    """Whole commands, from an empty cache on."""

    def command(cache: str, *args: str) -> None:
        call = [sys.executable, "-m", "svmtune", *args]
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        subprocess.run(call, env=environment, check=True, capture_output=True)

    search = "tune", str(small_file), "--kernel", "rbf"

    def cold_run() -> None:
        with tempfile.TemporaryDirectory() as cache:
            command(cache, *search)

    cold = median(timed(cold_run)[0] for _ in range(_COLD_RUNS))
    with tempfile.TemporaryDirectory() as cache:
        command(cache, *search)
        warm, _ = median_time(partial(command, cache, *search))
        help_only, _ = median_time(partial(command, cache, "--help"))
    row = {
        "first run s": cold,
        "later runs s": warm,
        "compiling s": cold - warm,
        "--help s": help_only,
    }
    return {small_file.name: row}


def _test_percent(search: Any, data: Data) -> float:
    return 100 * search.score(data.X_test, data.y_test)
