"""The default on large tables, against CatBoost and under time limits, in fresh processes.

A table is any file `large/*.npz` under --data. Its first 10,000 rows are the test set.
"""

import warnings
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
from sklearn.metrics import accuracy_score, r2_score, root_mean_squared_error

from benchmarks.harness import THREADS, Row, each_row, keep_to_cores, parse_options, print_table
from benchmarks.isolation import Stopwatch, forget_peak, in_own_process, peak_bytes
from svmtune import TunedSVC, TunedSVR

_TEST_ROWS, _WARM_UP_ROWS = 10_000, 11_000
FLAGS = {
    "--runs": {"type": int, "default": 3, "help": "with as many seeds; the figures are medians"},
    "--limits": {"type": float, "nargs": "+", "default": [2, 5], "help": "in seconds"},
}


def fitted(stopwatch: Stopwatch, path: Path, peer: str, settings: dict) -> Row:
    warnings.simplefilter("ignore")
    with np.load(path) as file:
        (X_test, X), (y_test, y) = (np.split(file[key], [_TEST_ROWS]) for key in "Xy")
    is_regression = y.dtype.kind == "f"
    if peer == "CatBoost":
        from catboost import CatBoostClassifier, CatBoostRegressor

        kind = CatBoostRegressor if is_regression else CatBoostClassifier
        model = kind(verbose=0, allow_writing_files=False, thread_count=THREADS, **settings)
    else:
        kind = partial(TunedSVR if is_regression else TunedSVC, n_jobs=THREADS)
        kind().fit(X[:_WARM_UP_ROWS], y[:_WARM_UP_ROWS])  # Loads the compiled code.
        model = kind(**settings)
    forget_peak()
    seconds, _ = stopwatch.time(partial(model.fit, X, y))
    peak, predicted = peak_bytes(), model.predict(X_test).ravel()
    score = (r2_score if is_regression else accuracy_score)(y_test, predicted)
    return {
        "rows": len(y),
        "error": root_mean_squared_error(y_test, predicted) if is_regression else 1 - score,
        "seconds": seconds,
        "peak": peak / 1e9,
        "test": 100 * score,
        "expected": 100 * getattr(model, "expected_score_", np.nan),
        "solver": getattr(model, "solver_", ""),
    }


def medians(runs: list[Row]) -> Row:
    if failures := [run["failure"] for run in runs if "failure" in run]:
        raise SystemExit(failures[0])
    found = {name: median(run[name] for run in runs) for name in runs[0] if name != "solver"}
    return found | {"solver": ", ".join(sorted({run["solver"] for run in runs}))}


def against_catboost(n_runs: int, path: Path) -> Row:
    runs = [
        [in_own_process(fitted, path, peer, {"random_state": seed}) for peer in ("", "CatBoost")]
        for seed in range(n_runs)
    ]
    ours, theirs = (medians([*each]) for each in zip(*runs, strict=True))
    return {
        "rows": int(ours["rows"]),
        "solver": ours["solver"],
        "error x": f"{ours['error'] / theirs['error']:.3f}",
        "seconds": ours["seconds"],
        "time x": f"{ours['seconds'] / theirs['seconds']:.2f}",
        "peak GB": ours["peak"],
        "expected": ours["expected"],
        "test": ours["test"],
    }


def within_limits(limits: list[float], path: Path) -> Row:
    row = {}
    for limit in limits:
        found = medians(
            [in_own_process(fitted, path, "", {"random_state": 0, "time_limit": limit})]
        )
        row |= {f"{name} at {limit:g} s": found[name] for name in ("seconds", "expected", "test")}
    return row


def main() -> None:
    options = parse_options(__doc__, ["CatBoost", "limits"], more=FLAGS)
    keep_to_cores()
    paths = {p.stem: p for folder in options.data for p in sorted(folder.glob("**/large/*.npz"))}
    if not paths:
        raise SystemExit("There is no large/*.npz under --data.")
    if "CatBoost" in options.races:
        rows = each_row(partial(against_catboost, options.runs), paths)
        rows["geometric mean"] = {
            name: f"{geometric_mean(float(row[name]) for row in rows.values()):.3f}"
            for name in ("error x", "time x")
        }
        print_table("The default, as multiples of CatBoost at its defaults", rows)
    if "limits" in options.races:
        print_table("Under a time limit", each_row(partial(within_limits, options.limits), paths))


if __name__ == "__main__":
    main()
