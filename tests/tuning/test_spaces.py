"""Whatever `GridSearchCV` can search gives its results, on the same pipeline and folds."""

import numpy as np
import pandas as pd
import pytest
from oracles import blobs, curve
from sklearn import svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_classif
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from svmtune import TunedSVC, TunedSVR

TOL = 1e-7
SCALERS = {"standard": StandardScaler(), "minmax": MinMaxScaler(), None: "passthrough"}
RBF = {"C": [0.5, 10], "gamma": [0.1]}
SPACES = {
    "kernels": {"kernel": ["rbf", "linear"], **RBF},
    "dicts": [
        {"kernel": ["linear"], "C": [0.1, 1]},
        {"kernel": ["poly"], "C": [1], "degree": [2, 3], "gamma": [0.2], "coef0": [1]},
        {"kernel": ["rbf"], "C": [1], "gamma": [0.05, 0.5]},
    ],
    "named gammas": {"C": [2], "gamma": ["scale", "auto", 0.3], "scale": ["minmax", None]},
    "class weights": {"class_weight": [None, "balanced", {0: 5}], **RBF},
    "components": {"preprocessor__n_components": [2, 4], "C": [1, 9], "gamma": ["scale", 0.3]},
    "selection": {"preprocessor__k": [1, 3, "all"], "kernel": ["rbf", "linear"], **RBF},
}
PREPROCESSORS = {"components": PCA(), "selection": SelectKBest(f_classif)}


def in_pipeline(name, value, prefix="svm__"):
    """A parameter as the pipeline takes it."""
    if name == "scale":
        return name, SCALERS[value]
    return name if name.startswith("preprocessor__") else prefix + name, value


def fit_both(space, X, y, preprocessor=None, final=None, prefix="svm__", **shared):
    is_regression = y.dtype.kind == "f"
    own = {"search": "grid", "scale": "standard", "preprocessor": preprocessor, "tol": TOL}
    ours = (TunedSVR if is_regression else TunedSVC)(space=space, cv=3, **own, **shared)
    final = final or (svm.SVR(tol=TOL) if is_regression else svm.SVC(tol=TOL, break_ties=True))
    steps = [("preprocessor", preprocessor), ("scale", StandardScaler()), ("svm", final)]
    grids = [
        {
            in_pipeline(name, values[0], prefix)[0]: [in_pipeline(name, v)[1] for v in values]
            for name, values in grid.items()
        }
        for grid in (space if isinstance(space, list) else [space])
    ]
    theirs = GridSearchCV(Pipeline(steps), grids, cv=3, **shared)
    return ours.fit(X, y), theirs.fit(X, y)


def assert_same_scores(ours, theirs, prefix="svm__", tolerance=1e-4):
    """Candidates are matched by their parameters, since a step's name changes their order."""
    candidates = theirs.cv_results_["params"]
    order = [
        candidates.index(dict(in_pipeline(*item, prefix) for item in params.items()))
        for params in ours.cv_results_["params"]
    ]
    assert sorted(order) == [*range(len(candidates))]
    for key, column in theirs.cv_results_.items():
        if key.startswith("param"):
            assert key.replace(prefix, "") in ours.cv_results_
        elif key.endswith("time") or key.startswith("rank"):
            assert ours.cv_results_[key].shape == column.shape
        else:
            assert ours.cv_results_[key] == pytest.approx(column[order], abs=tolerance), key


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", SPACES)
def test_classification(name, n_classes):
    X, y = blobs(100, n_classes)
    shared = {"scoring": ["accuracy", "f1_macro"], "refit": "f1_macro", "return_train_score": True}
    ours, theirs = fit_both(SPACES[name], X, y, PREPROCESSORS.get(name), **shared)
    assert_same_scores(ours, theirs)
    assert ours.scorer_.keys() == theirs.scorer_.keys()
    # Tied winners may differ, so the pipeline is refitted at ours.
    params = dict(in_pipeline(*item) for item in ours.best_params_.items())
    expected = theirs.best_estimator_.set_params(**params).fit(X, y).decision_function(X)
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
    assert ours.decision_function(X) == pytest.approx(expected, abs=2e-3)


def test_regression():
    X, y = curve(90)
    space = [grid | {"epsilon": [0.1, 1]} for grid in SPACES["dicts"]]
    scoring = ["neg_mean_absolute_error", "neg_root_mean_squared_error", "r2"]
    ours, theirs = fit_both(space, X, y, scoring=scoring, refit="r2", return_train_score=True)
    assert_same_scores(ours, theirs)
    assert ours.predict(X) == pytest.approx(theirs.predict(X), abs=1e-3)


def test_the_candidates_come_in_the_same_order():
    (X, y), space = blobs(60), [*SPACES["dicts"], SPACES["class weights"], SPACES["kernels"]]
    ours = TunedSVC(search="grid", space=space, scale=None, tol=TOL).fit(X, y)
    theirs = GridSearchCV(svm.SVC(tol=TOL), space).fit(X, y)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for key in ("param_degree", "param_kernel", "param_class_weight", "rank_test_score"):
        assert ours.cv_results_[key].tolist() == theirs.cv_results_[key].tolist(), key


def test_metrics_of_probabilities_are_calibrated_inside_each_fold():
    X, y = blobs(150)
    final = CalibratedClassifierCV(svm.SVC(tol=TOL), ensemble=False)
    shared = {"scoring": ["neg_log_loss", "neg_brier_score"], "refit": "neg_log_loss"}
    ours, theirs = fit_both(RBF, X, y, final=final, prefix="svm__estimator__", **shared)
    assert_same_scores(ours, theirs, "svm__estimator__", 1e-3)
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), abs=0.03)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("error_score", [np.nan, -1, "raise"])
def test_a_candidate_that_cannot_be_fitted_gets_the_error_score(error_score):
    X, y = blobs(60)
    space = {"preprocessor__n_components": [2, 99], "C": [1], "gamma": [0.1]}
    if error_score == "raise":
        with pytest.raises(ValueError, match="n_components=99"):
            TunedSVC(space=space, preprocessor=PCA(), error_score="raise").fit(X, y)
        return
    ours, theirs = fit_both(space, X, y, PCA(), error_score=error_score)
    for key in ("mean_test_score", "split1_test_score", "rank_test_score"):
        assert ours.cv_results_[key] == pytest.approx(theirs.cv_results_[key], nan_ok=True)


@pytest.mark.parametrize("preprocessor", [None, PCA(3)])
@pytest.mark.parametrize("data", [blobs(80), blobs(80, 3), curve(80)], ids=["2", "3", "regression"])
def test_a_linear_winner_has_coefficients_and_the_pipeline_knows_its_columns(data, preprocessor):
    X, y = pd.DataFrame(data[0]).add_prefix("x"), data[1]
    space = {"kernel": ["linear"], "C": [1]} | ({"epsilon": [0.1]} if y.dtype.kind == "f" else {})
    ours, theirs = fit_both(space, X, y, preprocessor)
    assert ours.coef_ == pytest.approx(theirs.best_estimator_["svm"].coef_, abs=1e-3)
    assert [*ours.best_estimator_.feature_names_in_] == [*ours.feature_names_in_] == [*X]


def test_another_winner_has_no_coefficients():
    assert not hasattr(TunedSVC(search="grid", space=RBF).fit(*blobs(60)), "coef_")


@pytest.mark.parametrize("kernels", [["linear"], ["poly"], ["rbf", "poly", "linear", "sigmoid"]])
def test_a_param_grid_has_the_candidates_of_grid_search_cv(kernels):
    X, y = blobs(90, 2)
    space = {"kernel": kernels, "C": [0.1, 1], "gamma": [0.01, 0.03]}
    ours = TunedSVC(search="grid", space=space, scale=None).fit(X, y).cv_results_
    theirs = GridSearchCV(svm.SVC(), space).fit(X, y).cv_results_
    assert [{name: each[name] for name in space} for each in ours["params"]] == theirs["params"]
    assert ours["mean_test_score"] == pytest.approx(theirs["mean_test_score"], abs=0.012)
