"""The smaller races. Each gives one table row for a data set."""

import os
import subprocess
import sys
import tempfile
import time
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
_REST = 0.05  # Seconds in which the last library's idle threads stop spinning.


def random_race(data: Data) -> Row:
    swarms = [timed(partial(contestants.our_default, data, seed)) for seed in SEEDS]
    budgets = [len(search.cv_results_["params"]) for _, search in swarms]
    draws = [
        timed(partial(contestants.our_random, data, seed, budget))
        for seed, budget in zip(SEEDS, budgets, strict=True)
    ]
    row = {"candidates": mean(budgets)}
    for name, runs in (("swarm", swarms), ("random", draws)):
        row[f"{name} s"] = median(seconds for seconds, _ in runs)
        row[f"{name} CV %"] = mean(100 * search.best_score_ for _, search in runs)
        row[f"{name} test %"] = mean(_test_percent(search, data) for _, search in runs)
    return row


def threads_race(data: Data) -> Row:
    """One thread against two, run in turns so that a drifting machine affects both alike."""
    row = {}
    for name, search in (
        ("grid", partial(contestants.our_grid, data)),
        ("default", partial(contestants.our_default, data, 0)),
    ):
        turns = [[timed(partial(search, n_jobs=n))[0] for n in (1, 2)] for _ in range(_TURNS)]
        one, two = np.median(turns, axis=0)
        row |= {f"{name}, 1 thread s": one, f"{name}, 2 threads s": two, f"{name} x": one / two}
    return row


def fit_race(stopwatch: Stopwatch, data: Data) -> Row:
    """At the default search's choice. intelex gets the better of one thread and two."""
    search = contestants.our_default(data, 0)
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

    def cold_run() -> None:
        with tempfile.TemporaryDirectory() as cache:
            command(cache, "tune", str(small_file))

    cold = median(timed(cold_run)[0] for _ in range(_COLD_RUNS))
    with tempfile.TemporaryDirectory() as cache:
        command(cache, "tune", str(small_file))
        warm, _ = median_time(partial(command, cache, "tune", str(small_file)))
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
