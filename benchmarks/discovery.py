"""Kernel discovery: the paper's tables, the evaluator, the controller and what it finds.

Every search ends before its test rows are touched.
"""

import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from benchmarks import suite
from benchmarks.discovery_sets import DESIGNED_ON, IMAGE_SHAPES, JUDGED, SET_ASIDE, load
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
from svmtune import SVC, KernelSearchSVC, KernelSearchSVR, TunedSVC, TunedSVR, kernel_matrix
from svmtune.kernels.formula.parser import parse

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
_SAMPLED_FORMULAS, _RATE_CANDIDATES = 30, 400
# So few rows that formulas are not raced, and all rewards compare.
_LEARNING_ROWS, _LEARNING_CANDIDATES = 200, 600
_LEARNING_SETS = ("OSULeaf", "PLAID", "usps")  # On tables, the search ends early.
_PLAIN_TABLES = ("credit-g", "pima")
_OTHERS = ("dna", "splice", "usps", "fashion-mnist")


def paper_tables(options: Any) -> dict[str, Row]:
    """The validation rows are the 500 after the first 1,000."""
    data = suite.load("mnist", options.data, 2 * _TRAIN)
    small, (_, held_out) = data.first(_TRAIN), _PAPER_SPLIT[0]
    models = {kernel: SVC(kernel=kernel, gamma="auto") for kernel in _PUBLISHED}
    rows = {}
    for name, model in (models | {"tuned rbf": TunedSVC(kernel="rbf", random_state=0)}).items():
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


def evaluator(options: Any) -> dict[str, Row]:
    """Our time is that of a search with the random controller, up to its last formula's score."""
    data = suite.load("mnist", options.data, _TRAIN + _VALIDATION)
    search = _paper_search(options, 0, _SAMPLED_FORMULAS).set_params(controller="random")
    histories = [search.fit(data.X, data.y).history_ for _ in range(3)]
    ours = np.median([max(each["elapsed"] for each in history) for history in histories])
    formulas = [parse(each["formula"]) for each in search.history_]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        # It gives up after as many steps as the search allows itself.
        peer = partial(plain_score, X=data.X, y=data.y, n_train=_TRAIN, max_steps=35_000)
        theirs, _ = timed(lambda: [*map(peer, formulas)])
    row = {"svmtune s": ours, "NumPy and scikit-learn s": theirs, "speed-up x": theirs / ours}
    return {f"{len(formulas)} formulas": row}


def rate(options: Any) -> dict[str, Row]:
    """Formulas a second in the exploration, from the end of its first batch to that of its last."""

    def measure(case: tuple[str, dict[str, Any]]) -> Row:
        name, settings = case
        is_paper = settings.get("grammar") == "paper"
        data, rates = load(name, options.data, _TRAIN + is_paper * _VALIDATION), []
        for seed in range(options.seeds or 3):
            count = options.candidates or _RATE_CANDIDATES
            search = _paper_search(options, seed, count) if is_paper else _search(options, seed)
            search.set_params(n_candidates=count, refit=False, **settings).fit(data.X, data.y)
            history = pd.DataFrame(search.history_).drop_duplicates("formula")
            ends = history.groupby("batch")["elapsed"].max()
            rates.append((history["batch"] > 0).sum() / (ends.max() - ends[0]))
        return {"formulas a second": np.median(rates)}

    cases = {name: (name, {}) for name in ("mnist", "usps", "OSULeaf", "PLAID")}
    cases["mnist, image_shape"] = "mnist", {"image_shape": (28, 28)}
    cases["mnist, the paper's grammar"] = "mnist", {"grammar": "paper"}
    return each_row(measure, cases)


def learning(options: Any) -> dict[Any, Row]:
    """How soon the controller reaches the best reward that the random one reaches at all."""
    budgets = {"rnn": options.candidates or _LEARNING_CANDIDATES, "random": _LEARNING_CANDIDATES}

    def measure(name: str) -> Row:
        data, rows = load(name, options.data, _LEARNING_ROWS), {}
        for label, seed in _seeds(options.seeds or 10).items():
            search = _search(options, seed)
            row, best = {}, {}
            for controller, count in budgets.items():
                search.set_params(controller=controller, n_candidates=count).fit(data.X, data.y)
                rewards = np.array([each["reward"] for each in search.history_], float)
                best[controller] = np.fmax.accumulate(rewards)
                formula = _leading_formula(search).fit(data.X, data.y)
                row[f"{controller}, best reward"] = best[controller][-1]
                row[f"{controller}, winner's test %"] = _test_percent(search, data)
                row[f"{controller}, best formula's test %"] = _test_percent(formula, data)
            for controller, rewards in best.items():
                reached = np.flatnonzero(rewards >= best["random"][-1])
                row[f"{controller}, proposals"] = reached[0] + 1 if len(reached) else np.inf
            row["share of the budget"] = row["rnn, proposals"] / _LEARNING_CANDIDATES
            row["share of random's"] = row["rnn, proposals"] / row["random, proposals"]
            rows[label] = row
        means = {name: np.mean([each[name] for each in rows.values()]) for name in row}
        return with_median(rows)["median"] | {k: v for k, v in means.items() if "test" in k}

    return each_row(measure, {name: name for name in options.sets or _LEARNING_SETS})


def paper_mode(options: Any) -> dict[Any, Row]:
    data = suite.load("mnist", options.data, _TRAIN + _VALIDATION)

    def measure(seed: int) -> Row:
        search = _paper_search(options, seed, 10**5).set_params(controller=options.controller)
        search.set_params(time_limit=options.time_limit).fit(data.X, data.y)
        model = SVC(kernel=search.best_kernel_).fit(data.X[:_TRAIN], data.y[:_TRAIN])
        return {
            "formulas": len(search.history_),
            "validation %": 100 * search.best_score_,
            "test %": _test_percent(model, data),
            "formula": f"`{search.best_kernel_}`",
        }

    return with_median(each_row(measure, _seeds(options.seeds or 5)))


def on_mnist(options: Any, image_shape: tuple[int, int] | None = None) -> dict[Any, Row]:
    data = suite.load("mnist", options.data, _TRAIN)

    def measure(seed: int) -> Row:
        search = _search(options, seed)
        search.image_shape = image_shape  # Not a parameter of every release.
        return _against_tuned_rbf(search, data)

    return with_median(each_row(measure, _seeds(options.seeds or 3)))


def elsewhere(options: Any, names: Sequence[str]) -> dict[Any, Row]:
    def measure(name: str) -> Row:
        data, search = load(name, options.data, _TRAIN), _search(options, 0)
        n_folds = min(search.cv, int(np.unique(data.y, return_counts=True)[1].max()))
        return _against_tuned_rbf(search.set_params(cv=n_folds), data)

    return with_mean(each_row(measure, {name: name for name in options.sets or names}))


def false_wins(options: Any) -> dict[Any, Row]:
    """Tables on which formulas have not been seen to score better on test rows."""

    def measure(name: str) -> Row:
        data = load(name, options.data, _TRAIN)
        seeds = range(options.seeds or 10)
        searches = [_search(options, seed).fit(data.X, data.y) for seed in seeds]
        return {
            "runs": len(searches),
            "won by a formula": sum(not each.is_classic_ for each in searches),
            "winner's test %": np.mean([_test_percent(each, data) for each in searches]),
            "ended early": sum(len(each.leaderboard_) == 1 for each in searches),
        }

    return each_row(measure, {name: name for name in options.sets or _PLAIN_TABLES})


def early_stop(options: Any) -> dict[Any, Row]:
    """The default formula search against `kernel="auto"`, on up to 3,000 rows of raw tables."""

    def measure(path: Path) -> Row:
        frame = pd.read_csv(path).sample(frac=1, random_state=0)
        X, y, count = frame.iloc[:, :-1], frame.iloc[:, -1], min(3 * len(frame) // 4, suite.ROWS)
        kinds = (TunedSVR, KernelSearchSVR) if y.nunique() > 5 else (TunedSVC, KernelSearchSVC)
        models = [kind(random_state=0, n_jobs=THREADS) for kind in kinds]
        auto, own = (timed(partial(model.fit, X[:count], y[:count]))[0] for model in models)
        tests = [100 * model.score(X[count:], y[count:]) for model in models]
        row = {"auto s": auto, "search s": own, "time x": own / auto}
        return row | {
            "proposals": len(models[1].history_),
            "test, over auto's": tests[1] - tests[0],
        }

    warnings.simplefilter("ignore")
    paths = sorted(suite.locate(options.data, "business").glob("*.csv.gz"))
    measure(paths[-2])  # This loads the compiled code.
    return with_mean(each_row(measure, {path.name.removesuffix(".csv.gz"): path for path in paths}))


def winners(options: Any) -> dict[Any, Row]:
    """The winners after 100 proposals, against those of random ones."""

    def measure(name: str) -> Row:
        data, row = load(name, options.data, _TRAIN), {}
        n_folds = min(5, int(np.unique(data.y, return_counts=True)[1].max()))
        for controller in ("rnn", "random"):
            search = _search(options, 0).set_params(controller=controller, cv=n_folds)
            search.set_params(
                n_candidates=options.candidates or 100, image_shape=IMAGE_SHAPES.get(name)
            )
            scores = []
            for seed in range(options.seeds or 3):
                search.set_params(random_state=seed).fit(data.X, data.y)
                formula = _leading_formula(search).set_params(cv=n_folds).fit(data.X, data.y)
                scores.append([_test_percent(model, data) for model in (search, formula)])
            row[f"{controller} %"], row[f"{controller}'s formula %"] = np.mean(scores, axis=0)
        for ours, theirs, ratio in (
            ("rnn %", "random %", "error x"),
            ("rnn's formula %", "random's formula %", "formulas' error x"),
        ):
            row[ratio] = _error(row[ours], data) / _error(row[theirs], data)
        return row

    return with_mean(each_row(measure, {name: name for name in options.sets or JUDGED}))


def _error(percent: float, data: Data) -> float:
    """Half a wrong row is added, so that a set without errors has a ratio too."""
    return 100 - percent + 50 / len(data.y_test)


def _against_tuned_rbf(search: KernelSearchSVC, data: Data) -> Row:
    began = time.process_time()
    seconds, _ = timed(partial(search.fit, data.X, data.y))
    row = {"search s": seconds, "CPU s": time.process_time() - began}
    tuned = TunedSVC(
        kernel="rbf", cv=search.cv, random_state=search.random_state, n_jobs=search.n_jobs
    )
    scores = [_test_percent(model, data) for model in (search, tuned.fit(data.X, data.y))]
    ours, theirs = (_error(score, data) for score in scores)
    return row | {
        "test %": scores[0],
        "tuned rbf, test %": scores[1],
        "error x": ours / theirs,
        "winner": search.leaderboard_[0]["classic"] or f"`{search.best_kernel_}`",
    }


def _leading_formula(search: KernelSearchSVC) -> Any:
    """The leaderboard's first formula, whether or not it won, as a model to fit."""
    # A search that ended early has no such row.
    index = next((k for k, each in enumerate(search.leaderboard_) if not each["classic"]), 0)
    params = search.cv_results_["params"][index]
    return TunedSVC(
        kernel=params["kernel"],
        space={name: [params[name]] for name in ("C", "feature_weights") if name in params},
        scale=params.get("scale", search.scale_) and "auto",
        search="grid",
        n_jobs=search.n_jobs,
    )


def _search(options: Any, seed: int) -> KernelSearchSVC:
    search = KernelSearchSVC(controller=options.controller, random_state=seed, n_jobs=options.jobs)
    return search.set_params(n_candidates=options.candidates or search.n_candidates)


def _paper_search(options: Any, seed: int, n_candidates: int) -> KernelSearchSVC:
    search = KernelSearchSVC(grammar="paper", space={"C": 1}, cv=_PAPER_SPLIT, scale=None)
    return search.set_params(
        n_candidates=n_candidates, refit=False, random_state=seed, n_jobs=options.jobs
    )


def _seeds(count: int) -> dict[str, int]:
    return {f"seed {seed}": seed for seed in range(count)}


def _test_percent(model: Any, data: Data) -> float:
    return 100 * model.score(data.X_test, data.y_test)


RACES: dict[str, tuple[str, Callable[[Any], dict[Any, Row]]]] = {
    "tables": ("The paper's Tables 1 and 2", paper_tables),
    "evaluator": ("Scoring random formulas of the paper's grammar", evaluator),
    "rate": ("How fast the exploration scores distinct formulas", rate),
    "learning": ("The recurrent controller against the random one", learning),
    "paper": ("The paper's method", paper_mode),
    "mnist": ("The default search on 1,000 MNIST rows", on_mnist),
    "images": ("The same with image_shape", partial(on_mnist, image_shape=(28, 28))),
    "others": ("The default search on other sets", partial(elsewhere, names=_OTHERS)),
    "series": ("Series that the design saw", partial(elsewhere, names=DESIGNED_ON)),
    "set-aside": ("Series that were set aside", partial(elsewhere, names=SET_ASIDE)),
    "false-wins": ("Tables on which no kernel is better", false_wins),
    "early-stop": ("The default search against the default tuning, on tables", early_stop),
    "winners": ("The two controllers' winners, on sets that were set aside", winners),
}
_OPTIONS: dict[str, dict[str, Any]] = {
    "--sets": {"nargs": "+", "help": "in place of a race's own"},
    "--seeds": {"type": int, "help": "how many, in place of a race's own number"},
    "--candidates": {"type": int, "help": "in place of the default n_candidates"},
    "--controller": {"default": "rnn", "choices": ("rnn", "reinforce", "random")},
    "--time-limit": {"type": float, "default": 60, "help": "seconds for the paper's method"},
    "--jobs": {"type": int, "default": THREADS},
}


def main() -> None:
    options = parse_options(__doc__, RACES, more=_OPTIONS)
    for kernel in (PAPER_FORMULA, "norm1(x-y) + sum(sin(x*y))"):  # Compile before any clock starts.
        kernel_matrix(kernel, np.eye(2))
    for race in options.races:
        title, measure = RACES[race]
        print_table(title, measure(options))


if __name__ == "__main__":
    main()
