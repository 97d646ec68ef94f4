"""How well `expected_score_` foretells the score on new rows, and what it costs.

python -m benchmarks.expected --data FOLDER
"""

import argparse
import time
import warnings
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from sklearn.feature_selection import SelectKBest

from svmtune import TunedSVC, TunedSVR
from svmtune.workflow.run import Workflow

_SELECTING = {"preprocessor": SelectKBest(), "space": {"preprocessor__k": [2, 5, 10, 20, 50]}}
# Rows, columns, whether the two classes are made equally common, and the search's parameters.
_NOISE = {
    "60 x 30": (60, 30, True, {}),
    "60 x 30, labels by coin": (60, 30, False, {}),
    "400 x 10, labels by coin": (400, 10, False, {}),
    "50 x 300, tuned selection": (50, 300, True, _SELECTING),
    "60 x 30, auto": (60, 30, True, {"kernel": "auto"}),
    "60 x 30, tuned threshold": (60, 30, True, {"threshold": "accuracy"}),
    "60 x 30, calibrated": (60, 30, False, {"calibration": "sigmoid"}),
    "60 x 30, AUC": (60, 30, True, {"scoring": "roc_auc"}),
    "40 x 30, AUC, one left out": (40, 30, True, {"scoring": "roc_auc", "cv": "leave-one-out"}),
}


def on_noise(n_sets: int, seed: int) -> None:
    print("| Noise, where chance is 50 | `best_score_` | `expected_score_` | Intervals with 50 |")
    print("|---|---:|---:|---:|")
    for name, (n_rows, width, is_even, params) in _NOISE.items():
        random, found = np.random.default_rng(seed), []
        for number in range(n_sets):
            X = random.normal(size=(n_rows, width))
            y = random.permutation(n_rows) % 2 if is_even else random.integers(2, size=n_rows)
            search = TunedSVC(kernel="rbf", random_state=number).set_params(**params).fit(X, y)
            low, high = search.expected_score_interval_
            found.append((search.best_score_, search.expected_score_, low <= 0.5 <= high))
        best, expected, covered = 100 * np.mean(found, axis=0)
        print(f"| {name} | {best:.1f} | {expected:.1f} | {covered:.0f}% |", flush=True)


def timed_fit(X: np.ndarray, y: np.ndarray, seed: int) -> tuple[Any, np.ndarray]:
    """A default search, and the seconds of its expected score and of all the rest."""
    score, seconds = Workflow.score, np.zeros(2)

    def timed_score(workflow: Workflow) -> None:
        began = time.perf_counter()
        score(workflow)
        seconds[0] = time.perf_counter() - began

    began = time.perf_counter()
    with patch.object(Workflow, "score", timed_score):
        tuner = TunedSVC if y.dtype.kind == "i" else TunedSVR
        search = tuner(random_state=seed).fit(X, y)
    seconds[1] = time.perf_counter() - began - seconds[0]
    return search, seconds


def on_tables(files: list[Path], n_draws: int, seed: int) -> None:
    """Each draw trains on 60 to 1,000 rows, evenly on a log scale, and tests on the others."""
    random, found, seconds = np.random.default_rng(seed), [], np.zeros(2)
    for number in range(n_draws):
        with np.load(files[number % len(files)]) as arrays:
            X, y = arrays["X"], arrays["y"]
        count = int(np.exp(random.uniform(np.log(60), np.log(min(1000, len(y) // 2)))))
        train, rest = np.split(random.permutation(len(y)), [count])
        search, own_seconds = timed_fit(X[train], y[train], seed=number)
        seconds += own_seconds
        truth, (low, high) = search.score(X[rest], y[rest]), search.expected_score_interval_
        errors = search.best_score_ - truth, search.expected_score_ - truth
        found.append((isinstance(search, TunedSVC), *errors, low <= truth <= high, high - low))
    table = np.array(found)
    errors_of = "Mean error of `best_score_` | Of `expected_score_`"
    print(f"\n| Tables | Draws | {errors_of} | Intervals that hold | Median width |")
    print("|---|---:|---:|---:|---:|---:|")
    kinds = {"classes": table[:, 0] == 1, "regression": table[:, 0] == 0, "all": table[:, 0] >= 0}
    for name, rows in ((name, table[mask]) for name, mask in kinds.items() if mask.any()):
        _, best, expected, covered, _ = 100 * rows.mean(axis=0)
        width = 100 * np.median(rows[:, -1])
        figures = f"{best:+.1f} | {expected:+.1f} | {covered:.0f}% | {width:.1f}"
        print(f"| {name} | {len(rows)} | {figures} |")
    print(f"\nThe expected score added {seconds[0] / seconds[1]:.1%} to the time.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds tables/")
    parser.add_argument("--noise-sets", type=int, default=200)
    parser.add_argument("--draws", type=int, default=330)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--design", action="store_true", help="use the tables that guided the design"
    )
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    # Every third table was set aside.
    files = sorted(arguments.data.glob("tables/*.npz"))
    files = [file for number, file in enumerate(files) if bool(number % 3) == arguments.design]
    if arguments.noise_sets:
        on_noise(arguments.noise_sets, arguments.seed)
    if arguments.draws:
        on_tables(files, arguments.draws, arguments.seed)


if __name__ == "__main__":
    main()
