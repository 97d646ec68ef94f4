"""Times each feature through the library and the command, on few rows and on many."""

import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import geometric_mean, mean, median
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import metrics, svm

import svmtune
from benchmarks import suite
from benchmarks.contestants import warm_up
from benchmarks.harness import THREADS, Row, each_row, parse_options, print_table, repeated, timed
from benchmarks.suite import Data
from svmtune import Range, TunedOneClassSVM, TunedSVC, TunedSVR

CLASSES, VALUES, DIGITS = ("sleep", "connect-4"), ("flights",), ("mnist",)
RBF_FORMULA = "exp(-gamma*sum((x - y)**2))"
_TEST_ROWS, _SEEDS, _FEW_ROWS = 10_000, 3, 5000
_CALLS = 200


def load(name: str, folders: Sequence[Path], n_rows: int) -> Data:
    """A large table with two classes or with values, or pairs of digits as 100 classes."""
    if name in DIGITS:
        digits = suite.load(name, folders, n_rows)
        sides = _pairs(digits.X, digits.y), _pairs(digits.X_test, digits.y_test)
        return Data(*sides[0], *sides[1], is_regression=False)
    with np.load(suite.locate(folders, f"large/{name}.npz")) as file:
        X, y = (file[key][: _TEST_ROWS + n_rows] for key in "Xy")
    if name in CLASSES:
        labels, counts = np.unique(y, return_counts=True)
        y = (y != labels[counts.argmax()]).astype(int)
    sides = (
        part[rows] for rows in (np.s_[_TEST_ROWS:], np.s_[:_TEST_ROWS]) for part in (X * 1.0, y)
    )
    return Data(*sides, is_regression=name in VALUES)


def _pairs(images: np.ndarray, digits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each image at 7 x 7 pixels, beside another."""
    small = images.reshape(-1, 7, 4, 7, 4).mean(axis=(2, 4)).reshape(len(images), -1)
    others = np.random.default_rng(0).permutation(len(digits))
    return np.hstack([small, small[others]]), (10 * digits + digits[others]).astype(int)


def _relabelled(change: Callable[[np.ndarray], np.ndarray], data: Data) -> Data:
    return data._replace(y=change(data.y), y_test=change(data.y_test))


def _three_labels(data: Data) -> Data:
    """Two more labels, which say whether the two most varied columns are above their means."""
    columns = np.argsort(-data.X.std(axis=0), kind="stable")[:2]
    means = data.X[:, columns].mean(axis=0)
    sides = [
        (np.delete(X, columns, axis=1), np.c_[y, X[:, columns] > means])
        for X, y in (data[:2], data[2:4])
    ]
    return Data(*sides[0], *sides[1], is_regression=False)


class Feature(NamedTuple):
    """A kind of search, as the library's parameters and as the command's options."""

    settings: dict[str, Any]
    options: str
    sets: tuple[str, ...] = CLASSES
    prepare: Callable[[Data], Data] = lambda data: data
    tuner: Any = None
    plain: Callable[[Data], Data] = lambda data: data  # What the plain search is given instead.


FEATURES = {
    "size limit": Feature({"max_support_vectors": 50}, "--max-support-vectors 50"),
    "size limit, values": Feature({"max_support_vectors": 50}, "--max-support-vectors 50", VALUES),
    "nu": Feature({"space": {"nu": Range(0.05, 0.6)}}, "--space nu=0.05..0.6"),
    "nu, values": Feature({"space": {"nu": Range(0.1, 0.9)}}, "--space nu=0.1..0.9", VALUES),
    "100 classes": Feature(
        {}, "--task classification", DIGITS, plain=partial(_relabelled, lambda y: y // 50)
    ),
    "one class": Feature(
        {},
        "--task one-class",
        prepare=partial(_relabelled, lambda y: 1 - 2 * y),
        tuner=TunedOneClassSVM,
    ),
    "poly": Feature({"kernel": "poly"}, "--kernel poly"),
    "sigmoid": Feature({"kernel": "sigmoid"}, "--kernel sigmoid"),
    "formula": Feature({"kernel": RBF_FORMULA}, "--kernel " + RBF_FORMULA.replace(" ", "")),
    "scorer": Feature({"scoring": metrics.make_scorer(metrics.f1_score)}, "--scoring f1"),
    "three labels": Feature({}, "--target y1 --target y2", prepare=_three_labels),
    "list for C": Feature({"space": {"C": [0.1, 1, 10, 100]}}, "--space C=0.1,1,10,100"),
}
PLAIN = Feature({}, "")


def by_library(feature: Feature, data: Data, seed: int) -> tuple[float, float]:
    """The seconds of one search, and its test score by the metric that it followed."""
    tuner = feature.tuner or (TunedSVR if data.is_regression else TunedSVC)
    search = tuner(**{"kernel": "rbf", **feature.settings}, random_state=seed, n_jobs=THREADS)
    seconds, _ = timed(partial(search.fit, data.X, data.y))
    return seconds, 100 * search.score(data.X_test, data.y_test)


def by_command(feature: Feature, data: Data, seed: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        options = f"--kernel rbf --target y0 --seed {seed} {feature.options}".split()
        task = ["--task", "regression"] * data.is_regression
        return _command("tune", _written(data, Path(folder)), *options, *task), np.nan


def _written(data: Data, folder: Path) -> Path:
    targets = pd.DataFrame(data.y).add_prefix("y")
    pd.DataFrame(data.X).add_prefix("x").join(targets).to_csv(folder / "train.csv", index=False)
    return folder / "train.csv"


def _command(*arguments: Any) -> float:
    call = [sys.executable, "-m", "svmtune", *map(str, arguments)]
    return timed(partial(subprocess.run, call, check=True, capture_output=True))[0]


def searches(
    run: Any, names: Sequence[str], folders: Sequence[Path], n_rows: int
) -> dict[str, Row]:
    """Each search takes turns with the plain one, so that a drifting machine affects both alike."""
    seeds = range(_SEEDS if n_rows <= _FEW_ROWS and run is by_library else 1)

    def measure(feature: Feature) -> Row:
        times, scores = [], []
        for name in feature.sets:
            data = load(name, folders, n_rows)
            turns = [(feature, feature.prepare(data)), (PLAIN, feature.plain(data))]
            found = np.array([[run(*turn, seed) for turn in turns] for seed in seeds])
            times.append(np.median(found[..., 0], axis=0))
            scores.append(found[:, 0, 1].mean())
        own, plain = map(geometric_mean, np.transpose(times))
        row = {"seconds": own, "plain s": plain, "time x": own / plain}
        return row if np.isnan(scores[0]) else row | {"test": mean(scores)}

    return each_row(measure, {name: FEATURES[name] for name in names})


def fits(folders: Sequence[Path], n_rows: int) -> dict[str, Row]:
    """One fit at the default parameters, on standardised rows."""

    def measure(case: tuple[str, dict[str, Any]]) -> Row:
        name, settings = case
        data = suite.standardised(load((VALUES if "SVR" in name else CLASSES)[0], folders, n_rows))
        ours = getattr(svmtune, name)(**settings, n_jobs=THREADS)
        ours.fit(data.X[:100], data.y[:100])
        models = ours, getattr(svm, name)(**settings, cache_size=1000)
        times = [repeated(partial(timed, partial(m.fit, *data[:2])), 3)[0] for m in models]
        return _against_scikit_learn(*times)

    cases = {name: (name, {}) for name in ("SVC", "SVR", "NuSVC", "NuSVR", "OneClassSVM")}
    cases["OneClassSVM, nu 0.05"] = "OneClassSVM", {"nu": 0.05}
    cases |= {f"SVC, {each}": ("SVC", {"kernel": each}) for each in ("linear", "poly", "sigmoid")}
    return each_row(measure, cases)


def _against_scikit_learn(ours: float, theirs: float) -> Row:
    return {"ms": 1000 * ours, "scikit-learn ms": 1000 * theirs, "time x": ours / theirs}


def predictions(folders: Sequence[Path], n_rows: int) -> dict[str, Row]:
    """scikit-learn's model is `SVC` on standardised rows, without the cost of a pipeline."""
    data = suite.standardised(load(CLASSES[0], folders, n_rows))
    theirs, rows = svm.SVC(cache_size=1000).fit(*data[:2]), {}
    models = {
        "SVC": svmtune.SVC(n_jobs=THREADS),
        "RBF search": TunedSVC(kernel="rbf", random_state=0, n_jobs=THREADS),
        "default search": TunedSVC(random_state=0, n_jobs=THREADS),
    }
    for name, model in models.items():
        model.fit(*data[:2])
        for words, X in (("one row", data.X_test[:1]), ("10,000 rows", data.X_test)):
            rows[f"{name}, {words}"] = _against_scikit_learn(
                *(_call(m, X) for m in (model, theirs))
            )
    frame = pd.read_csv(suite.locate(folders, "online-shoppers.csv")).sample(frac=1, random_state=0)
    X, y = frame.iloc[:n_rows, :-1], frame.iloc[:n_rows, -1]
    seconds = _call(models["default search"].fit(X, y), X[:1])
    return rows | {"default search, one row of a frame with text": {"ms": 1000 * seconds}}


def _call(model: Any, X: Any) -> float:
    return median(timed(partial(model.predict, X))[0] for _ in range(_CALLS if len(X) == 1 else 3))


def commands(folders: Sequence[Path], n_rows: int) -> dict[str, Row]:
    """The default search from a file, with and without a report, and predictions by its model."""

    def measure(name: str) -> Row:
        data = load(name, folders, n_rows)
        with tempfile.TemporaryDirectory() as text:
            folder = Path(text)
            train, model, one = _written(data, folder), folder / "model.svmt", folder / "one.csv"
            one.write_text("\n".join(train.read_text().splitlines()[:2]))
            tune = "tune", train, "--seed", 0, "-o", model
            calls = {
                "--help s": ["--help"],
                "tune s": tune,
                "with --report s": [*tune, "--report", folder / "report.html"],
                "predict one s": ["predict", model, one],
                "predict all s": ["predict", model, train],
            }
            row = {key: median(_command(*call) for _ in range(3)) for key, call in calls.items()}
        return row | {"the report's s": row["with --report s"] - row["tune s"]}

    return each_row(measure, {name: name for name in (CLASSES[0], VALUES[0])})


def main() -> None:
    more = {
        "--rows": {"type": int, "nargs": "+", "default": [300, 3000, 30_000]},
        "--features": {"nargs": "+", "choices": [*FEATURES], "default": [*FEATURES]},
    }
    names = ["searches", "command-searches", "fits", "predictions", "commands"]
    options = parse_options(__doc__, names, more=more)
    runs = [partial(searches, run, options.features) for run in (by_library, by_command)]
    races = dict(zip(names, [*runs, fits, predictions, commands], strict=True))
    warnings.simplefilter("ignore")
    warm_up()
    for race in options.races:
        for n_rows in options.rows:
            print_table(f"{race}, {n_rows:,} rows", races[race](options.data, n_rows))


if __name__ == "__main__":
    main()
