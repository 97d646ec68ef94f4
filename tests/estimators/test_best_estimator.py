"""A search predicts, saves and exports whatever its `best_estimator_` holds now."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectKBest
from sklearn.preprocessing import FunctionTransformer, RobustScaler

from svmtune import SVC, NuSVC, TunedSVC, export, load, save
from svmtune.estimators.encoders import Projector

FRAME, Y = load_wine(return_X_y=True, as_frame=True)
X, Y = FRAME.to_numpy(), Y.to_numpy()
POINT = {"C": 1, "gamma": 0.1}
CASES = {
    "standard": ({}, X),
    "minmax": ({"scale": "minmax"}, np.c_[X, np.ones(len(X))]),
    "unscaled": ({"scale": None, "space": {"C": 1, "gamma": 1e-4}}, X),
    "indicators": ({}, np.c_[X, Y == 1]),
    "sparse": ({"scale": "standard"}, sparse.csr_matrix(X)),
    "sparse minmax": ({"scale": "minmax"}, sparse.csr_matrix(X)),
    "frame": ({}, FRAME),
    "text": ({}, FRAME.assign(kind=np.where(X[:, 0] > 13, "strong", "weak"))),
    "preprocessor": ({"preprocessor": SelectKBest(k=4)}, FRAME),
    "select": ({"select": 3}, X),
    "preprocessor and pca": ({"preprocessor": SelectKBest(k=6), "pca": 3}, X),
    "weights": ({"space": POINT | {"feature_weights": "learned"}}, X),
    "calibrated": ({"calibration": "sigmoid"}, X),
}


def fitted(rows=X, **params):
    search = TunedSVC(search="grid", space=POINT, cv=2, random_state=0).set_params(**params)
    return search.fit(rows[::4], Y[::4])


def reloaded(search, folder):
    save(search, folder / "model.svmt")
    return load(folder / "model.svmt")


def assert_same(rows, expected, *models):
    for model in models:
        np.testing.assert_array_equal(model.predict(rows), expected.predict(rows))
        decisions = model.decision_function(rows)
        np.testing.assert_allclose(decisions, expected.decision_function(rows), atol=1e-4)


@pytest.mark.parametrize("case", CASES)
def test_the_search_and_its_file_follow_a_refit(case, tmp_path):
    params, rows = CASES[case]
    search = fitted(rows, **params)
    before, expected = search.decision_function(rows), clone(search.best_estimator_).fit(rows, Y)
    search.best_estimator_.fit(rows, Y)
    assert not np.allclose(search.decision_function(rows), before)
    copies = reloaded(search, tmp_path), pickle.loads(pickle.dumps(search))
    assert_same(rows, expected, search.best_estimator_, search, *copies)


@pytest.mark.parametrize("case", [case for case in CASES if "preprocessor" not in case])
def test_a_loaded_search_follows_a_refit(case, tmp_path):
    params, rows = CASES[case]
    search = fitted(rows, **params)
    loaded = reloaded(search, tmp_path)
    loaded.best_estimator_.fit(rows, Y)
    assert_same(rows, clone(search.best_estimator_).fit(rows, Y), loaded)


def test_an_export_follows_a_refit(tmp_path):
    search = fitted(scale=None)
    search.best_estimator_.fit(X, Y)
    (ours,) = export(search, tmp_path / "search", to="libsvm")
    (theirs,) = export(SVC(**POINT).fit(X, Y), tmp_path / "plain", to="libsvm")
    assert ours.read_text() == theirs.read_text()


def test_changed_parameters_reach_the_search_and_its_file(tmp_path):
    search = fitted()
    search.best_estimator_["svm"].decision_function_shape = "ovo"
    assert_same(X, search.best_estimator_, search, reloaded(search, tmp_path))
    search.best_estimator_.set_params(svm__C=30).fit(X, Y)
    assert reloaded(search, tmp_path).best_estimator_["svm"].C == 30


@pytest.mark.parametrize(
    "change",
    [
        {"scale": RobustScaler()},
        {"scale": "passthrough"},
        {"preprocessor": SelectKBest(k=2)},
        {"preprocessor__k": 6},
        {"scale__with_std": False},
    ],
    ids=str,
)
def test_the_search_follows_other_steps(change, tmp_path):
    search = fitted(preprocessor=SelectKBest(k=4), scale="standard")
    search.best_estimator_.set_params(**change).fit(X, Y)
    assert_same(X, search.best_estimator_, search, reloaded(search, tmp_path))


def test_the_classes_follow_a_refit():
    search = fitted()
    search.best_estimator_.fit(X, np.where(Y, "other", "first"))
    assert search.classes_.tolist() == ["first", "other"]


def test_a_refit_on_a_table_finds_the_columns_by_name():
    search = fitted(FRAME)
    expected = clone(search.best_estimator_).fit(FRAME, Y).predict(FRAME)
    search.best_estimator_.fit(FRAME.iloc[:, ::-1], Y)
    assert search.predict(FRAME).tolist() == expected.tolist()
    with pytest.raises(ValueError, match="missing"):
        search.best_estimator_.fit(FRAME.iloc[:, :5], Y)


@pytest.mark.parametrize("columns", [slice(5), slice(None, None, -1)])
def test_a_refit_on_other_columns_is_never_mistaken_for_the_search(columns, tmp_path):
    search = fitted(FRAME, preprocessor=FunctionTransformer(np.asarray))
    search.best_estimator_.fit(FRAME.iloc[:, columns], Y)
    with pytest.raises(ValueError, match="fitted again on other columns"):
        search.predict(FRAME)
    with pytest.raises(ValueError, match="fitted again on other columns"):
        reloaded(search, tmp_path)


def test_a_failed_refit_or_another_kind_of_svm_gives_no_answer():
    search = fitted()
    with pytest.raises(ValueError, match="class"):
        search.best_estimator_.fit(X, 0 * Y)
    with pytest.raises(NotFittedError):
        search.predict(X)
    search.best_estimator_.set_params(svm=NuSVC()).fit(X, Y)
    with pytest.raises(ValueError, match="no longer the search's pipeline with its SVC"):
        search.predict(X)


def test_a_step_without_a_transformer_is_named():
    @dataclass
    class Clipping:
        n_features_out: int

    with pytest.raises(ValueError, match="The step Clipping has no scikit-learn transformer"):
        clone(Projector(Clipping(13), 13)).fit(X)
