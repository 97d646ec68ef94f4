"""What shared work saves: stages of a pipeline, several targets, permutations and vectors."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, permutation_test_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks import contestants, suite
from benchmarks.harness import (
    THREADS,
    Row,
    keep_to_cores,
    median_time,
    parse_options,
    print_table,
    timed,
)
from svmtune import TunedSVC, TunedSVR, permutation_test

_TARGETS, _PERMUTATIONS = 20, 100
_GRID = {"C": [0.1, 1, 10, 100, 1000], "gamma": [1e-3, 3e-3, 1e-2, 3e-2, 1e-1]}


def pipeline(folders: Sequence[Path]) -> dict[str, Row]:
    data, sizes = suite.load("usps", folders, 1500), [10, 20, 40, 80]
    grid, pca = _GRID | {"kernel": ["rbf", "poly", "linear"]}, PCA(svd_solver="covariance_eigh")
    ours = TunedSVC(
        kernel="rbf", search="grid", space=grid | {"preprocessor__n_components": sizes}, scale=None
    )
    ours.set_params(preprocessor=pca, cv=data.folds, n_jobs=THREADS)
    steps = Pipeline([("pca", pca), ("svm", SVC(break_ties=True))])
    named = {f"svm__{name}": values for name, values in grid.items()} | {"pca__n_components": sizes}
    theirs = GridSearchCV(steps, named, cv=data.folds, n_jobs=THREADS)
    a, b = (median_time(lambda s=s: s.fit(data.X, data.y))[0] for s in (ours, theirs))
    row = {"svmtune s": a, "GridSearchCV s": b, "speed-up x": b / a}
    return {"usps": row | {"gap of the best scores": abs(ours.best_score_ - theirs.best_score_)}}


def targets(folders: Sequence[Path]) -> dict[str, Row]:
    random, rows = np.random.default_rng(0), {}
    X = random.normal(size=(3000, 20))
    Y = np.tanh(X @ random.normal(size=(20, 30)) / 3) @ random.normal(size=(30, _TARGETS))
    Y = Y / Y.std(axis=0) + random.normal(0, 0.3, Y.shape)
    for name, tuner, y in (("regression", TunedSVR, Y), ("multilabel", TunedSVC, (Y > 0.5) * 1)):
        search = tuner(kernel="rbf", random_state=0, n_jobs=THREADS)
        together, _ = median_time(lambda search=search, y=y: search.fit(X[:2000], y[:2000]))
        predicted, apart, columns = search.predict(X[2000:]), 0.0, []
        for column in y.T:
            apart += timed(lambda s=search, c=column: s.fit(X[:2000], c[:2000]))[0]
            columns.append(search.predict(X[2000:]))
        rows[name] = {"together s": together, "apart s": apart, "share": together / apart}
        for way, values in (("together", predicted), ("apart", np.transpose(columns))):
            rows[name][f"100 MSE {way}"] = 100 * float(np.mean((values - y[2000:]) ** 2))
    return rows


def permutations(folders: Sequence[Path]) -> dict[str, Row]:
    """The time of each permutation. The peer runs one beside the true labels, on a core each."""
    X, y = np.random.default_rng(0).normal(size=(100, 20_000)), np.arange(100) % 2
    search = TunedSVC(kernel="rbf", random_state=0, n_jobs=THREADS)
    ours, _ = timed(lambda: permutation_test(search, X, y, n_permutations=_PERMUTATIONS))
    grid = {"svc__C": _GRID["C"], "svc__gamma": np.array(_GRID["gamma"]) / 200}
    peer = GridSearchCV(make_pipeline(StandardScaler(), SVC()), grid, n_jobs=THREADS)
    theirs, _ = timed(lambda: permutation_test_score(peer, X, y, n_permutations=1))
    a, b = ours / (_PERMUTATIONS + 1), theirs / 2
    return {"100 x 20,000": {"svmtune s": a, "scikit-learn s": b, "speed-up x": b / a}}


def vectors(folders: Sequence[Path]) -> dict[str, Row]:
    rows = {}
    for name in ("svmguide1", "a1a", "dna", "usps", "letter", "space_ga"):
        data = suite.load(name, folders)
        order = np.random.default_rng(0).permutation(len(data.y))
        tuner, X, y = TunedSVR if data.is_regression else TunedSVC, data.X[order], data.y[order]
        full = tuner(kernel="rbf", random_state=0).fit(X, y)
        budget = len(full.best_estimator_["svm"].support_) // 10
        cut = tuner(kernel="rbf", random_state=0, max_support_vectors=budget).fit(X, y)
        few = tuner(kernel="rbf", random_state=0, cv=3).fit(X[:budget], y[:budget])
        a, b, c = (100 * each.score(data.X_test, data.y_test) for each in (full, cut, few))
        rows[name] = {"vectors": budget, "all %": a, "budget %": b, "random rows %": c}
        rows[name]["share of their loss"] = (a - b) / (a - c)
    return rows


def main() -> None:
    races = {race.__name__: race for race in (pipeline, targets, permutations, vectors)}
    options = parse_options(__doc__, races)
    keep_to_cores()
    contestants.warm_up()
    warnings.simplefilter("ignore")
    for name in options.races:
        print_table(name.capitalize(), races[name](options.data))


if __name__ == "__main__":
    main()
