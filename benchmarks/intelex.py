"""scikit-learn-intelex, under GridSearchCV and under Optuna."""

from functools import partial
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from joblib.externals.loky import get_reusable_executor
from sklearn.model_selection import GridSearchCV

from benchmarks.harness import THREADS, Row, repeated, timed
from benchmarks.isolation import Stopwatch
from benchmarks.rules import CACHE_MB, OPTUNA_TRIALS, grid_for, measure, toy_like
from benchmarks.suite import Data

_PILOT_SECONDS = 1


def svm(data: Data, n_threads: int, **params: Any) -> Any:
    from sklearnex.svm import SVC, SVR

    model = (SVR if data.is_regression else SVC)(cache_size=CACHE_MB, **params)
    return model.set_params(n_jobs=n_threads)


def accelerated(model: Any) -> Any:
    """The fitted model, unless intelex has quietly handed the fit back to scikit-learn."""
    if not hasattr(model, "_onedal_estimator"):
        raise RuntimeError("scikit-learn-intelex did not take its accelerated path.")
    return model


def measure_grid(stopwatch: Stopwatch, data: Data) -> Row:
    def search() -> Any:
        model = svm(data, THREADS // n_workers)
        grid = GridSearchCV(model, grid_for(data), cv=data.folds, n_jobs=n_workers, refit=False)
        return _refitted(
            data, grid.set_params(error_score="raise").fit(data.X, data.y).best_params_
        )

    n_workers = _better_worker_count(data)
    return measure(stopwatch, data, search)[0] | {"workers": n_workers}


def measure_optuna(stopwatch: Stopwatch, data: Data) -> Row:
    """TPE over the grid's ranges, with as many trials at a time as there are workers."""
    import optuna

    ranges = {
        name: optuna.distributions.FloatDistribution(values.min(), values.max(), log=True)
        for name, values in grid_for(data).items()
    }

    def search(data: Data) -> Any:
        sampler = optuna.samplers.TPESampler(seed=0)
        study, folds = optuna.create_study(direction="maximize", sampler=sampler), data.folds
        with Parallel(n_workers) as workers:
            for _ in range(OPTUNA_TRIALS // n_workers):
                trials = [study.ask(ranges) for _ in range(n_workers)]
                scores = _cv_scores(workers, data, folds, [trial.params for trial in trials])
                for trial, score in zip(trials, scores, strict=True):
                    study.tell(trial, score)
        return _refitted(data, study.best_params)

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    n_workers = _better_worker_count(data)
    optuna.create_study().optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=12)
    return measure(stopwatch, data, partial(search, data))[0] | {"workers": n_workers}


def _better_worker_count(data: Data) -> int:
    """One process with every thread, or a process for each core: a pilot decides, and warms up."""
    middle = {name: values[len(values) // 2] for name, values in grid_for(data).items()}
    # It has the grid's ends in C too: at a large C, a fit gains little from a second thread.
    candidates = [middle, *(middle | {"C": C} for C in grid_for(data)["C"][[0, -1]])]
    toy, seconds = toy_like(data), {}
    for n_workers in (1, THREADS):
        with Parallel(n_workers) as workers:
            _cv_scores(workers, toy, toy.folds, [middle] * 4)
            pilot = partial(_cv_scores, workers, data, data.folds[: 2 * THREADS], candidates)
            seconds[n_workers], _ = repeated(partial(timed, pilot), _PILOT_SECONDS)
    best = min(seconds, key=seconds.__getitem__)
    if best == 1:
        get_reusable_executor(reuse=True).shutdown()  # Idle workers would count as its memory.
    return best


def _cv_scores(workers: Parallel, data: Data, folds: list, candidates: list[dict]) -> list[float]:
    models = [svm(data, THREADS // workers.n_jobs, **params) for params in candidates]
    scores = workers(delayed(_score)(m, data.X, data.y, *fold) for m in models for fold in folds)
    return np.reshape(scores, (len(models), -1)).mean(axis=1).tolist()


def _score(model: Any, X: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> float:
    return accelerated(model.fit(X[train], y[train])).score(X[test], y[test])


def _refitted(data: Data, params: dict) -> Any:
    return accelerated(svm(data, THREADS, **params).fit(data.X, data.y))
