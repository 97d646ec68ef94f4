"""The measurements. Each race gives one table row for a data set."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import mean, median
from typing import Any

import numpy as np
from sklearn.model_selection import ParameterGrid
from sklearn.svm import SVR

from benchmarks import contestants
from benchmarks.harness import Row, median_time, timed
from benchmarks.suite import Data

SEEDS = range(5)
_COLD_RUNS, _TURNS = 3, 7


def grid_race(data: Data) -> Row:
    ours, _ = median_time(partial(contestants.our_grid, data))
    loop, _ = median_time(partial(contestants.precomputed_loop, data))
    return {"svmtune s": ours, "loop s": loop, "speed-up x": loop / ours}


def default_race(data: Data) -> Row:
    runs = [timed(partial(contestants.our_default, data, seed)) for seed in SEEDS]
    ours = median(seconds for seconds, _ in runs)
    theirs, peer = median_time(partial(contestants.grid_search_cv, data))
    accuracies = [_test_percent(search, data) for _, search in runs]
    peer_accuracy = _test_percent(peer, data)
    differences = contestants.our_grid(data) - peer.cv_results_["mean_test_score"]
    return {
        "svmtune s": ours,
        "GridSearchCV s": theirs,
        "speed-up x": theirs / ours,
        "test %": mean(accuracies),
        "GridSearchCV test %": peer_accuracy,
        "difference": mean(accuracies) - peer_accuracy,
        "worst seed": min(accuracies) - peer_accuracy,
        "largest CV gap on the grid": float(np.abs(differences).max()),
    }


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


def regression_race(data: Data) -> Row:
    ours, our_scores = median_time(partial(contestants.our_grid, data))
    loop, scores = median_time(partial(contestants.precomputed_loop, data))
    peer = SVR(**ParameterGrid(contestants.grid_for(data))[scores.argmax()]).fit(data.X, data.y)
    runs = [timed(partial(contestants.our_default, data, seed)) for seed in SEEDS]
    tests = [search.score(data.X_test, data.y_test) for _, search in runs]
    return {
        "grid s": ours,
        "loop s": loop,
        "speed-up x": loop / ours,
        "largest CV gap": float(np.abs(our_scores - scores).max()),
        "default s": median(seconds for seconds, _ in runs),
        "default test R2": mean(tests),
        "worst seed R2": min(tests),
        "grid test R2": peer.score(data.X_test, data.y_test),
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
