"""The default against gradient boosting, xRFM and the tuned RBF kernel, on raw tables."""

import contextlib
import io
import json
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from statistics import geometric_mean, mean, median
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks import suite
from benchmarks.harness import THREADS, keep_to_cores, parse_options, print_table, timed
from svmtune import TunedSVC, TunedSVR

_MOST_ROWS, _TRIALS, _TREES, _FORGIVEN_ROWS = 3000, 30, 200, 5
FOLDERS = ("business", "tables")
FLAGS: dict[str, dict[str, Any]] = {
    "--splits": {"type": int, "default": 3, "help": "how many splits of each table"},
    "--part": {
        "choices": ("all", "design", "aside", "race"),
        "default": "all",
        "help": "aside is every third table of a folder, by name, which did not guide the design; "
        "race is the sets of the race, in place of the tables",
    },
    "--record": {"type": Path, "metavar": "FILE", "help": "gather several runs' results in JSON"},
}
Outputs = Callable[[Any], np.ndarray]  # Of some rows: values, or each class's probability.


class Split(NamedTuple):
    X: Any  # A data frame with its text and gaps, or an array.
    y: np.ndarray  # Classes are numbered from 0.
    X_test: Any
    y_test: np.ndarray

    @property
    def is_regression(self) -> bool:
        return self.y.dtype.kind == "f"

    @property
    def text(self) -> list[str]:
        return [*self.X.select_dtypes(exclude="number")] if hasattr(self.X, "columns") else []


Splits = Callable[[int], Iterator[Split]]  # Gives so many splits of a table.


def splits_of(path: Path, count: int) -> Iterator[Split]:
    for seed in range(count):
        if path.suffix == ".npz":
            with np.load(path) as file:
                X, y, is_test = file["X"].astype(float), file["y"], file["is_test"].astype(bool)
            is_test = np.random.default_rng(seed).permutation(is_test) if seed else is_test
            is_regression = y.dtype.kind == "f"
        else:
            X = pd.read_csv(path, keep_default_na=False, na_values=["", "NA"])
            X = X.drop_duplicates().sample(frac=1, random_state=seed)
            y = X.pop(X.columns[-1]).to_numpy()
            is_test = np.arange(len(y)) >= min(_MOST_ROWS, 2 * len(y) // 3)
            is_regression = y.dtype.kind in "if" and len(np.unique(y)) > 2
        y = y.astype(float) if is_regression else np.unique(y, return_inverse=True)[1]
        yield Split(X[~is_test], y[~is_test], X[is_test], y[is_test])


def race_split(name: str, folders: list[Path], count: int) -> Iterator[Split]:
    """A set of the race has only its own split."""
    data = suite.load(name, folders)
    y, y_test = data.y.astype(float), data.y_test.astype(float)
    if name not in suite.REGRESSION:
        y, y_test = (np.unique(y).searchsorted(each) for each in (y, y_test))
    yield Split(data.X, y, data.X_test, y_test)


def _outputs(model: Any, data: Split, encode: Callable[[Any], Any] = lambda X: X) -> Outputs:
    return lambda X: (model.predict if data.is_regression else model.predict_proba)(encode(X))


def default(data: Split) -> Outputs:
    search = TunedSVR if data.is_regression else TunedSVC
    return _outputs(search(random_state=0, n_jobs=THREADS).fit(data.X, data.y), data)


def rbf(data: Split) -> Outputs:
    search = TunedSVR if data.is_regression else partial(TunedSVC, calibration="sigmoid")
    return _outputs(search(kernel="rbf", random_state=0, n_jobs=THREADS).fit(data.X, data.y), data)


def catboost(data: Split) -> Outputs:
    from catboost import CatBoostClassifier, CatBoostRegressor

    def encode(X: Any) -> Any:  # It takes no gaps among categories.
        return X.fillna(dict.fromkeys(data.text, "?")) if data.text else X

    kind = CatBoostRegressor if data.is_regression else CatBoostClassifier
    model = kind(verbose=0, allow_writing_files=False, thread_count=THREADS, cat_features=data.text)
    return _outputs(model.fit(encode(data.X), data.y), data, encode)


def lightgbm(data: Split, **settings: Any) -> Outputs:
    from lightgbm import LGBMClassifier, LGBMRegressor

    def encode(X: Any) -> Any:
        return X.astype(dict.fromkeys(data.text, "category")) if data.text else X

    kind = LGBMRegressor if data.is_regression else LGBMClassifier
    model = kind(verbose=-1, random_state=0, n_jobs=THREADS, **settings)
    return _outputs(model.fit(encode(data.X), data.y), data, encode)


def tuned_lightgbm(data: Split) -> Outputs:
    import optuna

    def settings(trial: Any) -> dict[str, Any]:
        return {
            "n_estimators": _TREES,
            "learning_rate": trial.suggest_float("learning_rate", 0.01, 0.3, log=True),
            "num_leaves": trial.suggest_int("num_leaves", 4, 64, log=True),
            "min_child_samples": trial.suggest_int("min_child_samples", 2, 50, log=True),
            "colsample_bytree": trial.suggest_float("colsample_bytree", 0.4, 1),
            "reg_lambda": trial.suggest_float("reg_lambda", 1e-3, 10, log=True),
        }

    def cv_error(trial: Any) -> float:
        X, y = getattr(data.X, "iloc", data.X), data.y
        rows = KFold(5, shuffle=True, random_state=0).split(y)
        folds = (Split(X[a], y[a], X[b], y[b]) for a, b in rows)
        return mean(errors(lightgbm(fold, **settings(trial)), fold)[0] for fold in folds)

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(cv_error, _TRIALS)
    return lightgbm(data, **settings(study.best_trial))


def xrfm(data: Split) -> Outputs:
    """At its defaults, which need standardised numbers and some rows to validate on."""
    import torch
    from xrfm import xRFM

    torch.set_num_threads(THREADS)
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    texts = OneHotEncoder(handle_unknown="ignore", sparse_output=False, max_categories=30)
    encoder = make_column_transformer((texts, data.text), remainder=numbers).fit(data.X)
    centre, unit = (data.y.mean(), data.y.std()) if data.is_regression else (0, 1)
    y = ((data.y - centre) / unit).astype(np.float32)[:, None] if data.is_regression else data.y

    def encode(X: Any) -> np.ndarray:
        return encoder.transform(X).astype(np.float32)

    X, X_valid, y, y_valid = train_test_split(encode(data.X), y, test_size=0.2, random_state=0)
    model = xRFM(device="cpu", verbose=False, random_state=0)
    with contextlib.redirect_stdout(None), contextlib.redirect_stderr(io.StringIO()):
        model.fit(X, y, X_valid, y_valid)
    return lambda X: _outputs(model, data, encode)(X) * unit + centre


CONTESTANTS: dict[str, Callable[[Split], Outputs]] = {
    "default": default,
    "rbf": rbf,
    "CatBoost": catboost,
    "tuned-LightGBM": tuned_lightgbm,
    "xRFM": xrfm,
}


def errors(outputs: Outputs, data: Split) -> tuple[float, float | None]:
    """The error, and for classes the log loss.

    The error is the root mean squared one; for a frame with two classes, 1 - AUC; or else the share
    of wrong rows, counting five more, so that a few lucky rows do not decide a ratio.
    """
    found, truth = np.asarray(outputs(data.X_test)), data.y_test
    if data.is_regression:
        return float(np.sqrt(np.mean((found.ravel() - truth) ** 2))), None
    chances = np.zeros((len(truth), max(data.y.max(), truth.max()) + 1))
    chances[:, np.unique(data.y)] = found
    log_loss = float(-np.log(chances[np.arange(len(truth)), truth].clip(1e-15)).mean())
    if hasattr(data.X, "columns") and chances.shape[1] == 2:
        return 1 - roc_auc_score(truth, chances[:, 1]), log_loss
    return float((np.sum(chances.argmax(axis=1) != truth) + _FORGIVEN_ROWS) / len(truth)), log_loss


def ratios(ours: dict[str, list], theirs: dict[str, list], tables: list[str]) -> dict[str, Any]:
    """Each has [error, log loss, seconds] for the splits of a table. Only those of both count."""
    pairs = {n: np.array([*zip(ours[n], theirs[n], strict=False)], float) for n in tables}
    error, log_loss = (
        {n: np.divide(*p[:, :, k].mean(axis=0)) for n, p in pairs.items()} for k in (0, 1)
    )
    worst = max(error, key=error.__getitem__)
    seconds = [geometric_mean(median(p[:, side, 2]) for p in pairs.values()) for side in (0, 1)]
    return {
        "tables": len(pairs),
        "splits": min(map(len, pairs.values())),
        "error": f"{geometric_mean(error.values()):.3f}",
        "worst": f"{error[worst]:.2f} ({worst})",
        "log loss": f"{np.exp(np.nanmean(np.log([*log_loss.values()]))):.3f}",
        "time": seconds[0] / seconds[1],
        "their s": seconds[1],
    }


def _parts(part: str, folders: list[Path]) -> dict[str, dict[str, Splits]]:
    """The tables of each row of the results, by name."""
    if part == "race":
        names = (*suite.CLASSIFICATION, suite.FACES, *suite.REGRESSION)
        return {"race": {name: partial(race_split, name, folders) for name in names}}
    parts = {}
    for folder in FOLDERS:
        paths = sorted(suite.locate(folders, folder).iterdir())
        aside = paths[2::3]
        chosen = {"design": [p for p in paths if p not in aside], "aside": aside, "all": paths}
        for name in chosen if part == "all" else [part]:
            parts[f"{folder}, {name}"] = {
                path.name.partition(".")[0]: partial(splits_of, path) for path in chosen[name]
            }
    return parts


def main() -> None:
    options = parse_options(__doc__, CONTESTANTS, (), FLAGS)
    keep_to_cores()
    warnings.simplefilter("ignore")
    parts = _parts(options.part, options.data)
    tables = {name: splits for each in parts.values() for name, splits in each.items()}
    record = options.record
    results = json.loads(record.read_text()) if record and record.exists() else {}
    for name in {"default", "rbf", "CatBoost"} & {*options.races}:  # Compiles, or imports.
        for splits in [*tables.values()][:2]:
            CONTESTANTS[name](next(splits(1)))
    for table, name in product(tables, options.races):
        rows = results.setdefault(name, {})[table] = []
        for data in tables[table](options.splits):
            seconds, outputs = timed(partial(CONTESTANTS[name], data))
            rows.append([*errors(outputs, data), seconds])
        print(f"{name}, {table}: {rows}", file=sys.stderr, flush=True)
        if record:
            record.write_text(json.dumps(results))
    ours = results.get("default", {})
    for peer, theirs in results.items() if ours else ():
        shared = {p: [n for n in each if n in ours and n in theirs] for p, each in parts.items()}
        rows = {part: ratios(ours, theirs, names) for part, names in shared.items() if names}
        if peer != "default":
            print_table(f"The default over {peer}", rows)


if __name__ == "__main__":
    main()
