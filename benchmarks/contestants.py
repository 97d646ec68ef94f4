"""The searches that race. Each returns a fitted search, or the grid's scores."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from benchmarks.suite import Data
from svmtune import RandomSearch, TunedSVC
from svmtune.tuning.ranges import derived_space

THREADS = 2
GRID = {"C": 2.0 ** np.arange(-5, 16, 2), "gamma": 2.0 ** np.arange(-15, 4, 2)}


def our_grid(data: Data, n_jobs: int = THREADS) -> np.ndarray:
    search = TunedSVC(search="grid", space=GRID, cv=data.folds, scale=None, refit=False)
    return search.set_params(n_jobs=n_jobs).fit(data.X, data.y).cv_results_["mean_test_score"]


def our_default(data: Data, seed: int, n_jobs: int = THREADS) -> TunedSVC:
    return TunedSVC(cv=data.folds, random_state=seed, n_jobs=n_jobs).fit(data.X, data.y)


def our_random(data: Data, seed: int, n_candidates: int) -> TunedSVC:
    """Random draws from the swarm's own ranges, at exactly the budget given."""
    space = derived_space("rbf", data.X)
    search = TunedSVC(search=RandomSearch(n_candidates=n_candidates), space=space, cv=data.folds)
    return search.set_params(random_state=seed, n_jobs=THREADS).fit(data.X, data.y)


def grid_search_cv(data: Data) -> GridSearchCV:
    """Ties go by margin, as in svmtune, so that the scores can be compared. That costs no time."""
    search = GridSearchCV(SVC(break_ties=True), GRID, cv=data.folds, n_jobs=THREADS)
    return search.fit(data.X, data.y)


def precomputed_loop(data: Data) -> np.ndarray:
    """The best that scikit-learn allows by hand: distances once, and one matrix for each gamma."""
    distances, y = euclidean_distances(data.X, squared=True), data.y

    def scores_at(gamma: float) -> np.ndarray:
        kernel, scores = np.exp(-gamma * distances), []
        for train, test in data.folds:
            inside, across = kernel[np.ix_(train, train)], kernel[np.ix_(test, train)]
            models = (SVC(C=C, kernel="precomputed").fit(inside, y[train]) for C in GRID["C"])
            scores.append([model.score(across, y[test]) for model in models])
        return np.mean(scores, axis=0)

    with threadpool_limits(1), ThreadPoolExecutor(THREADS) as pool:
        return np.transpose([*pool.map(scores_at, GRID["gamma"])]).ravel()
