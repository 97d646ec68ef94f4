"""In grid mode, every score is the one that `GridSearchCV` gets on the same splits."""

import numpy as np
import pytest
from oracles import blobs, curve
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    StratifiedGroupKFold,
    TimeSeriesSplit,
)
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from svmtune import TunedSVC, TunedSVR

TOL = 1e-7
GRID = {"C": [0.5, 20], "gamma": [0.03, 0.3]}
TUBE_GRID = {"C": [1, 30], "epsilon": [0.05, 1.5], "gamma": [0.1]}
WEIGHTS = np.random.default_rng(0).uniform(0.1, 3, 120)
GROUPS = np.random.default_rng(1).integers(12, size=120)
SETUPS = {
    "plain": (3, {}),
    "groups": (GroupKFold(3), {"groups": GROUPS}),
    "weights": (3, {"sample_weight": WEIGHTS}),
    "time series": (TimeSeriesSplit(3), {}),
}


def tuned_svc(**settings):
    return TunedSVC(**{"search": "grid", "space": GRID, "scale": None, "tol": TOL} | settings)


def libsvm(**settings):
    return svm.SVC(break_ties=True, tol=TOL, **settings)


def assert_same_results(ours, theirs):
    keys = [key for key in theirs.cv_results_ if "_test_" in key and "rank" not in key]
    for key in keys:
        assert ours.cv_results_[key] == pytest.approx(theirs.cv_results_[key], abs=1e-4), key


@pytest.mark.parametrize("setup", SETUPS)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_classification_metrics(n_classes, setup):
    (X, y), (cv, given) = blobs(120, n_classes), SETUPS[setup]
    y = np.array(["b", "c", "a"])[y]
    scoring = ["accuracy", "balanced_accuracy", "f1_macro", "matthews_corrcoef"]
    scoring += ["roc_auc"] if n_classes == 2 else ["top_k_accuracy"]
    shared = {"cv": cv, "scoring": scoring, "refit": scoring[-1]}
    ours = tuned_svc(**shared).fit(X, y, **given)
    theirs = GridSearchCV(libsvm(), GRID, **shared).fit(X, y, **given)
    assert_same_results(ours, theirs)
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
    assert ours.best_params_ == theirs.best_params_
    assert ours.decision_function(X) == pytest.approx(theirs.decision_function(X), abs=1e-3)
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y))


@pytest.mark.parametrize("setup", SETUPS)
def test_regression_metrics(setup):
    (X, y), (cv, given) = curve(120), SETUPS[setup]
    rmse = "neg_root_mean_squared_error"
    shared = {"cv": cv, "scoring": ["r2", rmse], "refit": rmse}
    ours = TunedSVR(search="grid", space=TUBE_GRID, scale=None, tol=TOL, **shared)
    theirs = GridSearchCV(svm.SVR(tol=TOL), TUBE_GRID, **shared).fit(X, y, **given)
    assert_same_results(ours.fit(X, y, **given), theirs)
    assert ours.best_params_ == theirs.best_params_
    assert ours.predict(X) == pytest.approx(theirs.predict(X), abs=1e-3)
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), abs=1e-4)


def test_a_number_of_folds_keeps_groups_whole():
    X, y = blobs(120, 3)
    theirs = GridSearchCV(libsvm(), GRID, cv=StratifiedGroupKFold(3)).fit(X, y, groups=GROUPS)
    assert_same_results(tuned_svc(cv=3).fit(X, y, groups=GROUPS), theirs)
    X, y = curve(120)
    ours = TunedSVR(search="grid", space=TUBE_GRID, scale=None, tol=TOL, cv=3)
    theirs = GridSearchCV(svm.SVR(tol=TOL), TUBE_GRID, cv=GroupKFold(3)).fit(X, y, groups=GROUPS)
    assert_same_results(ours.fit(X, y, groups=GROUPS), theirs)


def margin_on_the_right(estimator, X, y):
    right = np.asarray(X)[:, 0] > 0
    return np.mean((estimator.decision_function(X) * np.where(y, 1, -1))[right])


@pytest.mark.parametrize(
    "scoring",
    [
        make_scorer(fbeta_score, beta=2, pos_label=0),
        margin_on_the_right,
        lambda estimator, X, y: estimator.score(X, y),
        "average_precision",
    ],
    ids=["make_scorer", "function", "own score", "name"],
)
def test_one_scorer_of_any_kind(scoring):
    X, y = blobs(120)
    ours = tuned_svc(scoring=scoring, cv=3).fit(X, y)
    theirs = GridSearchCV(libsvm(), GRID, scoring=scoring, cv=3).fit(X, y)
    assert_same_results(ours, theirs)
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), abs=1e-4)
    assert not ours.multimetric_


def test_a_function_chooses_what_to_refit():
    X, y = blobs(120)
    shared = {
        "scoring": {"hits": "accuracy", "margin": margin_on_the_right},
        "refit": lambda results: int(np.argmin(results["mean_test_margin"])),
        "cv": 3,
    }
    ours, theirs = tuned_svc(**shared).fit(X, y), GridSearchCV(libsvm(), GRID, **shared).fit(X, y)
    assert_same_results(ours, theirs)
    assert (ours.best_index_, ours.best_params_) == (theirs.best_index_, theirs.best_params_)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))
    assert ours.multimetric_


@pytest.mark.parametrize("class_weight", ["balanced", {0: 4, 2: 0.3}])
@pytest.mark.parametrize("given", [{}, {"sample_weight": WEIGHTS}], ids=["alone", "weighted"])
def test_class_weights(class_weight, given):
    X, y = blobs(120, 4)
    y = y.clip(max=2)
    ours = tuned_svc(class_weight=class_weight, cv=3).fit(X, y, **given)
    theirs = GridSearchCV(libsvm(class_weight=class_weight), GRID, cv=3).fit(X, y, **given)
    assert_same_results(ours, theirs)
    assert ours.decision_function(X) == pytest.approx(theirs.decision_function(X), abs=1e-3)


@pytest.mark.parametrize(
    ("preprocessor", "container"),
    [
        (PCA(3), np.asarray),
        (SelectKBest(k=5), np.asarray),
        (SelectKBest(k=5), sparse.csc_array),
        (TruncatedSVD(3, random_state=0), sparse.csr_matrix),
    ],
    ids=["PCA", "selection", "sparse selection", "sparse to dense"],
)
def test_a_preprocessor_is_fitted_per_fold(preprocessor, container):
    X, y = blobs(90, n_features=40)
    X = container(X)
    ours = tuned_svc(preprocessor=preprocessor, scale="standard", cv=3).fit(X, y)
    scaler = StandardScaler(with_mean=container is not sparse.csc_array)
    pipeline = Pipeline([("front", preprocessor), ("scale", scaler), ("svm", libsvm())])
    theirs = GridSearchCV(pipeline, {f"svm__{k}": v for k, v in GRID.items()}, cv=3).fit(X, y)
    assert_same_results(ours, theirs)
    again = clone(ours.best_estimator_).fit(X, y)
    np.testing.assert_allclose(again.decision_function(X), ours.decision_function(X), atol=1e-9)
    assert not hasattr(preprocessor, "n_features_in_")


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_a_callable_kernel(container):
    X, y = blobs(120, 3)
    X, space = container(X), {"C": [0.5, 20]}
    ours = tuned_svc(kernel=laplacian_kernel, space=space, cv=3).fit(X, y)
    theirs = GridSearchCV(libsvm(kernel=laplacian_kernel), space, cv=3).fit(X, y)
    assert_same_results(ours, theirs)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))


def test_a_precomputed_kernel_with_weights_for_regression():
    X, y = curve(120)
    matrix, shared = rbf_kernel(X), {"kernel": "precomputed", "tol": TOL}
    space = {"C": [1, 30], "epsilon": [0.1]}
    ours = TunedSVR(search="grid", space=space, **shared).fit(matrix, y, WEIGHTS)
    theirs = GridSearchCV(svm.SVR(**shared), space).fit(matrix, y, sample_weight=WEIGHTS)
    assert_same_results(ours, theirs)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_support_vectors_are_counted_as_by_libsvm(n_classes):
    X, y = blobs(120, n_classes)
    ours = tuned_svc(cv=3).fit(X, y).cv_results_
    theirs = GridSearchCV(libsvm(), GRID, cv=3, scoring=lambda model, X, y: len(model.support_))
    assert ours["mean_n_support"] == pytest.approx(theirs.fit(X, y).cv_results_["mean_test_score"])
    assert ours["converged"].all()
