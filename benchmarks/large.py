"""Searches on large data, against scikit-learn. Each row has a fresh process.

It uses only public names, so with another release first on PYTHONPATH it measures that one.
"""

import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.datasets import load_svmlight_file, load_svmlight_files
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.kernel_approximation import Nystroem
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC, LinearSVR

from benchmarks import suite
from benchmarks.harness import THREADS, Row, each_row, keep_to_cores, parse_options, print_table
from benchmarks.isolation import Stopwatch, in_own_process, peak_bytes
from benchmarks.suite import Data
from svmtune import TunedSVC, TunedSVR

SETS = ("a9a", "w8a", "mnist", "text", "classes", "regression")
_TEST_ROWS, _WORDS = 20_000, 200_000
FLAGS = {
    "--rows": {"type": int, "default": 100_000, "help": "of the made-up sets"},
    "--patience": {"type": float, "metavar": "SECONDS", "help": "end a search that takes longer"},
}


def made_up_text(n_rows: int) -> tuple[Any, np.ndarray]:
    """TF-IDF of 30 to 130 words a row, from a Zipf law that each class tilts a little."""
    random = np.random.default_rng(0)
    y, lengths = random.integers(2, size=n_rows), random.integers(30, 130, n_rows)
    rows, tilt = np.repeat(np.arange(n_rows), lengths), random.normal(0, 0.25, _WORDS)
    words = np.empty(len(rows), int)
    for label in (0, 1):
        odds, own = np.exp(tilt * (label - 0.5)) / np.arange(10, _WORDS + 10), y[rows] == label
        words[own] = random.choice(_WORDS, own.sum(), p=odds / odds.sum())
    counts = sparse.csr_matrix((np.ones(len(rows)), (rows, words)), (n_rows, _WORDS))
    return TfidfTransformer().fit_transform(counts), y


def made_up_table(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """A noisy, non-linear function of 6 of 20 normal columns."""
    drawn = np.random.default_rng(0).normal(size=(n_rows, 21))  # The same first rows at any size.
    a, b, c, d, e, f, *_, noise = drawn.T
    return drawn[:, :20], np.sin(2 * a) + b * c + abs(d) - 0.8 + e * np.tanh(f) / 2 + 0.3 * noise


def load(name: str, folders: Sequence[Path], n_rows: int) -> Data:
    if name == "a9a":
        return Data(
            *load_svmlight_files([suite.locate(folders, n) for n in ("a9a", "a9a.t")]), False
        )
    if name == "mnist":
        return suite.load(name, folders, 60_000)
    if name == "w8a":
        X, y = load_svmlight_file(suite.locate(folders, name))
        X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
        return Data(X, y, X_test, y_test, False)
    X, y = (made_up_text if name == "text" else made_up_table)(n_rows + _TEST_ROWS)
    y = y > 0 if name == "classes" else y
    train, test = slice(_TEST_ROWS, None), slice(_TEST_ROWS)
    return Data(X[train], y[train], X[test], y[test], name == "regression")


def searcher(race: str, is_regression: bool) -> Any:
    if race in ("auto", "rbf", "linear"):
        return (TunedSVR if is_regression else TunedSVC)(
            kernel=race, random_state=0, n_jobs=THREADS
        )
    linear = LinearSVR() if is_regression else LinearSVC()
    if race == "LinearSVC":
        return GridSearchCV(linear, {"C": 2.0 ** np.arange(-6, 4)}, n_jobs=THREADS)
    grid = {
        "nystroem__gamma": [0.01, 0.03, 0.1],
        f"{type(linear).__name__.lower()}__C": [1, 10, 100],
    }
    return GridSearchCV(make_pipeline(Nystroem(n_components=1000), linear), grid, n_jobs=THREADS)


def measure(stopwatch: Stopwatch, folders: Sequence[Path], n_rows: int, case: tuple) -> Row:
    warnings.simplefilter("ignore")
    data = load(case[0], folders, n_rows)
    model = searcher(case[1], data.is_regression)
    if data.X.dtype == float and sparse.issparse(data.X):  # LIBLINEAR takes no other indices.
        data.X.indices, data.X.indptr = data.X.indices.astype("i4"), data.X.indptr.astype("i4")
    if case[1] != "Nystroem":
        model.fit(data.X[:4500], data.y[:4500])  # Loads the compiled code, or starts the workers.
    seconds, _ = stopwatch.time(partial(model.fit, data.X, data.y))
    row = {"rows": len(data.y), "seconds": seconds, "peak GB": peak_bytes() / 1e9}
    row["test %"] = 100 * model.score(data.X_test, data.y_test)
    row["expected %"] = 100 * getattr(model, "expected_score_", np.nan)
    return row | {"solver": getattr(model, "solver_", "")}


def main() -> None:
    options = parse_options(
        __doc__, ["auto", "rbf", "linear", "LinearSVC", "Nystroem"], SETS, FLAGS
    )
    keep_to_cores()
    cases = {f"{name}, {race}": (name, race) for name in options.sets for race in options.races}
    run = partial(in_own_process, measure, options.data, options.rows, patience=options.patience)
    print_table("Search and refit", each_row(run, cases))


if __name__ == "__main__":
    main()
