"""The peers that scikit-learn offers. LIBSVM has one thread, so each core takes its own fits."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    ParameterGrid,
    cross_val_score,
)
from sklearn.svm import SVC, SVR
from threadpoolctl import threadpool_limits

from benchmarks.harness import THREADS, Row
from benchmarks.isolation import Stopwatch
from benchmarks.rules import CACHE_MB, OPTUNA_TRIALS, grid_for, measure, toy_like
from benchmarks.suite import Data


def measure_grid(stopwatch: Stopwatch, data: Data) -> Row:
    """Ties go by margin, as in svmtune, so that the scores can be compared."""
    settings = {} if data.is_regression else {"break_ties": True}
    search = partial(_search, GridSearchCV, _svm(data, **settings))
    search(toy_like(data))  # Starts the workers.
    row, fitted = measure(stopwatch, data, partial(search, data))
    return row | {"cv_scores": fitted.cv_results_["mean_test_score"].tolist()}


def measure_halving(stopwatch: Stopwatch, data: Data) -> Row:
    _search(GridSearchCV, _svm(data), toy_like(data))
    halving = partial(HalvingGridSearchCV, random_state=0)
    return measure(stopwatch, data, partial(_search, halving, _svm(data), data))[0]


def measure_optuna(stopwatch: Stopwatch, data: Data) -> Row:
    """TPE in the grid's ranges. Each core runs trials of its own."""
    import optuna

    def search(data: Data) -> Any:
        def score(trial: Any) -> float:
            ranges = grid_for(data).items()
            params = {n: trial.suggest_float(n, v.min(), v.max(), log=True) for n, v in ranges}
            return cross_val_score(_svm(data, **params), data.X, data.y, cv=folds).mean()

        sampler, folds = optuna.samplers.TPESampler(seed=0), data.folds
        study = optuna.create_study(direction="maximize", sampler=sampler)
        study.optimize(score, OPTUNA_TRIALS, n_jobs=THREADS)
        return _svm(data, **study.best_params).fit(data.X, data.y)

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    search(toy_like(data))
    return measure(stopwatch, data, partial(search, data))[0]


def measure_loop(stopwatch: Stopwatch, data: Data) -> Row:
    """Between many classes it breaks ties in its own way, so those CV scores are not compared."""
    PrecomputedLoop(toy_like(data))
    row, loop = measure(stopwatch, data, partial(PrecomputedLoop, data))
    has_ties = not data.is_regression and len(np.unique(data.y)) > 2
    return row if has_ties else row | {"cv_scores": loop.cv_scores.tolist()}


class PrecomputedLoop:
    """The best that scikit-learn allows by hand: distances once, and one matrix for each gamma."""

    def __init__(self, data: Data) -> None:
        self._data, grid, folds = data, grid_for(data), data.folds
        self._settings = ParameterGrid({name: grid[name] for name in grid if name != "gamma"})
        distances = euclidean_distances(data.X.astype(float, copy=False), squared=True)
        tasks = []
        # A task for each fold, and the next matrix made early, keep both threads busy to the end.
        with threadpool_limits(1), ThreadPoolExecutor(THREADS) as pool:
            for gamma in grid["gamma"]:
                kernel = np.exp(-gamma * distances)
                tasks.append([pool.submit(self._scores, kernel, *fold) for fold in folds])
                tasks[-1][0].result()
            scores = [[task.result() for task in each_fold] for each_fold in tasks]
        self.cv_scores = np.mean(scores, axis=1).T.ravel()  # In GridSearchCV's order.
        best = ParameterGrid(grid)[self.cv_scores.argmax()]
        self._gamma = best.pop("gamma")
        self._model = _svm(data, kernel="precomputed", **best)
        self._model.fit(np.exp(-self._gamma * distances), data.y)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self._model.predict(rbf_kernel(X, self._data.X, gamma=self._gamma))

    def _scores(self, kernel: np.ndarray, train: np.ndarray, test: np.ndarray) -> list[float]:
        inside, across, y = kernel[np.ix_(train, train)], kernel[np.ix_(test, train)], self._data.y
        models = (_svm(self._data, kernel="precomputed", **each) for each in self._settings)
        return [model.fit(inside, y[train]).score(across, y[test]) for model in models]


def _search(searcher: Any, svm: Any, data: Data) -> Any:
    return searcher(svm, grid_for(data), cv=data.folds, n_jobs=THREADS).fit(data.X, data.y)


def _svm(data: Data, **settings: Any) -> Any:
    return (SVR if data.is_regression else SVC)(cache_size=CACHE_MB, **settings)
