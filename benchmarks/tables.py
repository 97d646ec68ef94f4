"""kernel="auto" against the tuned RBF kernel and gradient boosting, on tables."""

import json
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean, mean, median
from typing import Any

import numpy as np

from benchmarks import suite
from benchmarks.harness import THREADS, keep_to_cores, parse_options, print_table, timed
from benchmarks.suite import Data
from svmtune import TunedSVC, TunedSVR

_NOISE_COLUMNS, _TRIALS, _TREES = 50, 30, 200
FLAGS = {
    "--splits": {"type": int, "default": 5, "help": "how many splits of each table"},
    "--noise": {"action": "store_true", "help": "add 50 columns of noise"},
    "--record": {"type": Path, "metavar": "FILE", "help": "gather several runs' results in JSON"},
}


def tuned(kernel: str, data: Data) -> Any:
    tuner = TunedSVR if data.is_regression else TunedSVC
    return tuner(kernel=kernel, cv=data.folds, random_state=0, n_jobs=THREADS).fit(data.X, data.y)


def catboost(data: Data) -> Any:
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind = CatBoostRegressor if data.is_regression else CatBoostClassifier
    return kind(verbose=0, allow_writing_files=False, thread_count=THREADS).fit(data.X, data.y)


def lightgbm(data: Data, **settings: Any) -> Any:
    from lightgbm import LGBMClassifier, LGBMRegressor

    kind = LGBMRegressor if data.is_regression else LGBMClassifier
    return kind(verbose=-1, random_state=0, n_jobs=THREADS, **settings).fit(data.X, data.y)


def tuned_lightgbm(data: Data) -> Any:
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
        X, y = data.X, data.y
        folds = (Data(X[a], y[a], X[b], y[b], data.is_regression) for a, b in data.folds)
        return mean(error(lightgbm(fold, **settings(trial)), fold) for fold in folds)

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(cv_error, _TRIALS)
    return lightgbm(data, **settings(study.best_trial))


CONTESTANTS: dict[str, Callable[[Data], Any]] = {
    "auto": partial(tuned, "auto"),
    "rbf": partial(tuned, "rbf"),
    "CatBoost": catboost,
    "LightGBM": lightgbm,
    "tuned-LightGBM": tuned_lightgbm,
}


def error(model: Any, data: Data) -> float:
    """The root mean squared error, or the share of wrong rows, plus one so that it is never 0."""
    predicted = np.ravel(model.predict(data.X_test))
    if data.is_regression:
        return float(np.sqrt(np.mean((predicted - data.y_test) ** 2)))
    return float((np.sum(predicted != data.y_test) + 1) / len(predicted))


def with_noise(data: Data) -> Data:
    random = np.random.default_rng(1)
    X, X_test = (
        np.c_[x, random.normal(size=(len(x), _NOISE_COLUMNS))] for x in (data.X, data.X_test)
    )
    return data._replace(X=X, X_test=X_test)


def ratios(ours: dict[str, list], theirs: dict[str, list]) -> dict[str, Any]:
    """Each has [error, seconds] for the splits of each table. Only the splits of both count."""
    pairs = {
        n: np.array([*zip(ours[n], theirs[n], strict=False)]) for n in ours.keys() & theirs.keys()
    }
    errors = {n: each[:, 0, 0].mean() / each[:, 1, 0].mean() for n, each in pairs.items()}
    worst = max(errors, key=errors.__getitem__)
    return {
        "tables": len(pairs),
        "splits": min(map(len, pairs.values())),
        "error ratio": f"{geometric_mean(errors.values()):.3f}",
        "worst": f"{errors[worst]:.2f} ({worst})",
        "our s": geometric_mean(median(each[:, 0, 1]) for each in pairs.values()),
        "their s": geometric_mean(median(each[:, 1, 1]) for each in pairs.values()),
    }


def main() -> None:
    options = parse_options(__doc__, CONTESTANTS, (), FLAGS)
    keep_to_cores()
    warnings.simplefilter("ignore")
    record = options.record
    results = json.loads(record.read_text()) if record and record.exists() else {}
    splits = [suite.tables(options.data, split) for split in range(options.splits)]
    for name in options.races:
        fit, key = CONTESTANTS[name], name + " with noise" * options.noise
        if name != "tuned-LightGBM":
            fit(next(iter(splits[0].values())).first(300))  # Compiles, or imports.
        for table in splits[0]:
            rows = results.setdefault(key, {})[table] = []
            for data in (
                with_noise(each[table]) if options.noise else each[table] for each in splits
            ):
                seconds, model = timed(partial(fit, data))
                rows.append([error(model, data), seconds])
            print(f"{key}, {table}: {rows}", file=sys.stderr, flush=True)
            if record:
                record.write_text(json.dumps(results))
    peers = [name for name in CONTESTANTS if name != "auto" and {name, "auto"} <= results.keys()]
    print_table("auto against", {name: ratios(results["auto"], results[name]) for name in peers})
    noisy = [name for name in CONTESTANTS if {name, f"{name} with noise"} <= results.keys()]
    print_table(
        "With noise against without",
        {n: ratios(results[f"{n} with noise"], results[n]) for n in noisy},
    )


if __name__ == "__main__":
    main()
