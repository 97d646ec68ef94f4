"""Kernel discovery: the paper's tables, the evaluator, the controller and what it finds.

Every search ends before its test rows are touched.
"""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from benchmarks import suite
from benchmarks.harness import (
    THREADS,
    Row,
    each_row,
    parse_options,
    print_table,
    timed,
    with_mean,
    with_median,
)
from benchmarks.plain_formulas import plain_score
from benchmarks.suite import Data
from svmtune import SVC, KernelSearchSVC, TunedSVC, kernel_matrix
from svmtune.kernels.formula.parser import parse

Folders = Sequence[Path]
PAPER_FORMULA = "norm1(min(sin(x*y), sin(dot(x,y)/d)))"
# Validation and test accuracy after 1,000 training rows, and test accuracy after 2,000.
_PUBLISHED = {
    "linear": (89.0, 87.96, 89.87),
    "rbf": (86.4, 82.76, 87.85),
    "sigmoid": (81.0, 74.42, 84.94),
    PAPER_FORMULA: (90.2, 91.01, 93.12),
}
_TRAIN, _VALIDATION = 1000, 500
_PAPER_SPLIT = [(np.arange(_TRAIN), _TRAIN + np.arange(_VALIDATION))]
_SAMPLED_FORMULAS = 30
_PAPER_CANDIDATES = 3000
_LEARNING_ROWS, _LEARNING_CANDIDATES = 500, 600
_TIME_LIMIT = 290  # With the refit, under five minutes.


def paper_tables(folders: Folders) -> dict[str, Row]:
    """The validation rows are the 500 after the first 1,000."""
    data = suite.load("mnist", folders, 2 * _TRAIN)
    small, (_, held_out) = data.first(_TRAIN), _PAPER_SPLIT[0]
    models = {kernel: SVC(kernel=kernel, gamma="auto") for kernel in _PUBLISHED}
    rows = {}
    for name, model in (models | {"tuned rbf": TunedSVC(random_state=0)}).items():
        published = _PUBLISHED.get(name, [""] * 3)
        model.fit(small.X, small.y)
        rows[name] = {
            "validation %": 100 * model.score(data.X[held_out], data.y[held_out]),
            "paper's validation %": published[0],
            "test %, 1,000": _test_percent(model, data),
            "paper's, 1,000": published[1],
            "test %, 2,000": _test_percent(model.fit(data.X, data.y), data),
            "paper's, 2,000": published[2],
        }
    return rows


def evaluator(folders: Folders) -> dict[str, Row]:
    """Our time is that of a search with the random controller, up to its last formula's score."""
    data = suite.load("mnist", folders, _TRAIN + _VALIDATION)
    search = _paper_search(0, _SAMPLED_FORMULAS).set_params(controller="random")
    histories = [search.fit(data.X, data.y).history_ for _ in range(3)]
    ours = np.median([max(each["elapsed"] for each in history) for history in histories])
    formulas = [parse(each["formula"]) for each in search.history_]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        # It gives up after as many steps as the search allows itself.
        peer = partial(plain_score, X=data.X, y=data.y, n_train=_TRAIN, max_steps=35_000)
        theirs, _ = timed(lambda: [*map(peer, formulas)])
    row = {"svmtune s": ours, "NumPy and scikit-learn s": theirs, "speed-up x": theirs / ours}
    return {f"{len(formulas)} formulas": row}


def learning(folders: Folders) -> dict[Any, Row]:
    data = suite.load("mnist", folders, _LEARNING_ROWS)

    def measure(seed: int) -> Row:
        row = {}
        for controller in ("rnn", "random"):
            search = KernelSearchSVC(controller=controller, n_candidates=_LEARNING_CANDIDATES)
            search.set_params(random_state=seed, n_jobs=THREADS).fit(data.X, data.y)
            rewards = [each["reward"] or 0 for each in search.history_]
            if controller == "rnn":
                row["mean reward, first 100"] = np.mean(rewards[:100])
                row["mean reward, last 100"] = np.mean(rewards[-100:])
            row[f"{controller}, best reward"] = max(rewards)
            row[f"{controller}, test %"] = _test_percent(search, data)
        return row

    return with_mean(each_row(measure, _seeds(5)))


def paper_mode(folders: Folders) -> dict[Any, Row]:
    data = suite.load("mnist", folders, _TRAIN + _VALIDATION)

    def measure(seed: int) -> Row:
        search = _paper_search(seed, _PAPER_CANDIDATES).fit(data.X, data.y)
        model = SVC(kernel=search.best_kernel_).fit(data.X[:_TRAIN], data.y[:_TRAIN])
        return {
            "validation %": 100 * search.best_score_,
            "test %": _test_percent(model, data),
            "formula": f"`{search.best_kernel_}`",
        }

    return with_median(each_row(measure, _seeds(3)))


def default_on_mnist(folders: Folders) -> dict[Any, Row]:
    data = suite.load("mnist", folders, _TRAIN)
    return with_median(each_row(partial(_against_tuned_rbf, data), _seeds(3)))


def default_elsewhere(folders: Folders) -> dict[Any, Row]:
    sizes = {"dna": suite.ROWS, "splice": suite.ROWS, "usps": _TRAIN, "fashion-mnist": _TRAIN}
    sets = {name: suite.load(name, folders, n_rows) for name, n_rows in sizes.items()}
    return each_row(partial(_against_tuned_rbf, seed=0), sets)


def _against_tuned_rbf(data: Data, seed: int) -> Row:
    search = KernelSearchSVC(time_limit=_TIME_LIMIT, random_state=seed, n_jobs=THREADS)
    seconds, _ = timed(partial(search.fit, data.X, data.y))
    tuned = TunedSVC(random_state=seed).fit(data.X, data.y)
    return {
        "search s": seconds,
        "formulas": len(search.history_),
        "test %": _test_percent(search, data),
        "tuned rbf, test %": _test_percent(tuned, data),
        "winner": search.leaderboard_[0]["classic"] or f"`{search.best_kernel_}`",
    }


def _paper_search(seed: int, n_candidates: int) -> KernelSearchSVC:
    search = KernelSearchSVC(grammar="paper", space={"C": 1}, cv=_PAPER_SPLIT, scale=None)
    return search.set_params(
        n_candidates=n_candidates, refit=False, random_state=seed, n_jobs=THREADS
    )


def _seeds(count: int) -> dict[str, int]:
    return {f"seed {seed}": seed for seed in range(count)}


def _test_percent(model: Any, data: Data) -> float:
    return 100 * model.score(data.X_test, data.y_test)


RACES: dict[str, tuple[str, Callable[[Folders], dict[Any, Row]]]] = {
    "tables": ("The paper's Tables 1 and 2", paper_tables),
    "evaluator": ("Scoring random formulas of the paper's grammar", evaluator),
    "learning": ("The recurrent controller against the random one", learning),
    "paper": ("The paper's method", paper_mode),
    "mnist": ("The default search on 1,000 MNIST rows", default_on_mnist),
    "others": ("The default search on other sets", default_elsewhere),
}


def main() -> None:
    options = parse_options(__doc__, RACES)
    for kernel in (PAPER_FORMULA, "norm1(x-y) + sum(sin(x*y))"):  # Compile before any clock starts.
        kernel_matrix(kernel, np.eye(2))
    for race in options.races:
        title, measure = RACES[race]
        print_table(title, measure(options.data))


if __name__ == "__main__":
    main()
