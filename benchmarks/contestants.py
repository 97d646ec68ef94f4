"""The searches that race. Each returns a fitted search, or the grid's scores."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.model_selection import GridSearchCV, ParameterGrid
from sklearn.svm import SVC, SVR
from threadpoolctl import threadpool_limits

from benchmarks.harness import THREADS
from benchmarks.suite import Data
from svmtune import RandomSearch, TunedSVC, TunedSVR
from svmtune.model.layout import ClassLayout
from svmtune.tuning.ranges import derived_space

_LIBSVM_GRID = {"C": 2.0 ** np.arange(-5, 16, 2), "gamma": 2.0 ** np.arange(-15, 4, 2)}
_REGRESSION_GRID = {
    "C": 2.0 ** np.arange(-3, 8, 2),
    "epsilon": 2.0 ** np.arange(-5, 0, 2),
    "gamma": 2.0 ** np.arange(-7, 2, 2),
}


def grid_for(data: Data) -> dict[str, np.ndarray]:
    return _REGRESSION_GRID if data.is_regression else _LIBSVM_GRID


def our_grid(data: Data, n_jobs: int = THREADS) -> np.ndarray:
    search = _tuner(data, search="grid", space=grid_for(data), scale=None, refit=False)
    return search.set_params(n_jobs=n_jobs).fit(data.X, data.y).cv_results_["mean_test_score"]


def our_default(data: Data, seed: int, n_jobs: int = THREADS) -> Any:
    return _tuner(data, random_state=seed, n_jobs=n_jobs).fit(data.X, data.y)


def our_random(data: Data, seed: int, n_candidates: int) -> Any:
    """Random draws from the swarm's own ranges, at exactly the budget given."""
    space = derived_space("rbf", data.X, ClassLayout.of(data.y))
    search = _tuner(data, search=RandomSearch(n_candidates=n_candidates), space=space)
    return search.set_params(random_state=seed, n_jobs=THREADS).fit(data.X, data.y)


def grid_search_cv(data: Data) -> GridSearchCV:
    """Ties go by margin, as in svmtune, so that the scores can be compared. That costs no time."""
    search = GridSearchCV(SVC(break_ties=True), _LIBSVM_GRID, cv=data.folds, n_jobs=THREADS)
    return search.fit(data.X, data.y)


def precomputed_loop(data: Data) -> np.ndarray:
    """The best that scikit-learn allows by hand: distances once, and one matrix for each gamma."""
    distances, y, grid = euclidean_distances(data.X, squared=True), data.y, grid_for(data)
    settings = ParameterGrid({name: grid[name] for name in grid if name != "gamma"})
    svm = SVR if data.is_regression else SVC

    def scores_on(fold: tuple[np.ndarray, np.ndarray], kernel: np.ndarray) -> list[float]:
        train, test = fold
        inside, across = kernel[np.ix_(train, train)], kernel[np.ix_(test, train)]
        models = (svm(kernel="precomputed", **each).fit(inside, y[train]) for each in settings)
        return [model.score(across, y[test]) for model in models]

    # A task for each fold keeps both threads busy to the end.
    with threadpool_limits(1), ThreadPoolExecutor(THREADS) as pool:
        kernels = (np.exp(-gamma * distances) for gamma in grid["gamma"])
        tasks = [[pool.submit(scores_on, fold, each) for fold in data.folds] for each in kernels]
        scores = [[task.result() for task in folds] for folds in tasks]
    return np.mean(scores, axis=1).T.ravel()


def _tuner(data: Data, **settings: Any) -> Any:
    return (TunedSVR if data.is_regression else TunedSVC)(cv=data.folds, **settings)
