"""Linear and low-rank SVMs, which have no kernel matrix."""

import numpy as np
import pytest
from commands import result_of
from oracles import blobs, curve, optimality_gap
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.svm import LinearSVC

from svmtune import SVC, SVR, TunedSVC, TunedSVR, load, save
from svmtune.svm import factors
from svmtune.tuning.evaluator import CrossValidator


@pytest.fixture(autouse=True)
def _small_data_counts_as_large(monkeypatch):
    monkeypatch.setattr(factors, "_LINEAR_ROWS", 100)


def words(n_rows, n_classes=2):
    X = sparse.random(n_rows, 3000, 0.01, "csr", random_state=0)
    return X, np.argsort(
        np.argsort(X @ np.random.default_rng(0).normal(size=3000))
    ) * n_classes // n_rows


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("make", [blobs, words])
def test_a_linear_classifier_is_libsvms(make, n_classes):
    X, y = make(600, n_classes)
    weights = 1 + np.arange(600) % 3
    ours = SVC(kernel="linear", C=2, tol=1e-4).fit(X, y, weights)
    theirs = svm.SVC(kernel="linear", C=2, tol=1e-5).fit(X, y, weights)
    assert ours.solver_ == "linear"
    expected = theirs.coef_.toarray() if sparse.issparse(X) else theirs.coef_
    assert ours.coef_ == pytest.approx(expected, abs=0.005)
    assert ours.intercept_ == pytest.approx(theirs.intercept_, abs=0.02)


def test_a_linear_fit_meets_the_kkt_conditions_far_from_the_origin():
    X, y = blobs(900)
    model = SVC(kernel="linear", C=100).fit(X + 50, y)
    assert optimality_gap(model, X + 50, y) < 1e-3
    assert abs(model.dual_coef_.sum()) < 1e-8


def test_a_linear_regressor_is_libsvms():
    X, y = curve(500)
    ours, theirs = (make(kernel="linear", tol=1e-5).fit(X, 3 * y + 9) for make in (SVR, svm.SVR))
    assert ours.predict(X) == pytest.approx(theirs.predict(X), abs=0.002)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_linear_grid_scores_as_grid_search_cv_and_saves_only_weights(n_classes, tmp_path):
    (X, y), grid = words(700, n_classes), {"C": [0.1, 1, 30]}
    ours = TunedSVC(kernel="linear", search="grid", space=grid, scale=None).fit(X, y)
    theirs = GridSearchCV(svm.SVC(kernel="linear", break_ties=True), grid).fit(X, y)
    scores = theirs.cv_results_["mean_test_score"]
    assert ours.cv_results_["mean_test_score"] == pytest.approx(scores, abs=0.003)
    save(ours, tmp_path / "m")
    loaded = load(tmp_path / "m")
    assert loaded.best_estimator_["svm"].support_vectors_.shape[0] == len(ours.coef_)
    assert loaded.coef_ == pytest.approx(ours.coef_)
    assert (loaded.predict(X) == ours.predict(X)).all()


@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_factor_of_enough_rank_gives_the_exact_margins(n_classes, tmp_path):
    X, y = blobs(800, n_classes, n_features=4)
    y = np.array([*"dbca"])[y]
    low = SVC(gamma=0.05, solver="low-rank", rank=150, decision_function_shape="ovo").fit(X, y)
    exact = svm.SVC(gamma=0.05, decision_function_shape="ovo").fit(X, y)
    assert (low.solver_, low.rank_) == ("low-rank", 150)
    assert np.abs(low.decision_function(X) - exact.decision_function(X)).mean() < 0.05
    save(low, tmp_path / "m")
    assert (load(tmp_path / "m").decision_function(X) == low.decision_function(X)).all()


def test_a_low_rank_regressor_is_in_the_targets_units():
    X, y = curve(800)
    low, exact = (SVR(C=50, epsilon=2, solver=s).fit(X, 40 * y + 7) for s in ("low-rank", "exact"))
    assert np.abs(low.predict(X) - exact.predict(X)).mean() < 1


def test_a_low_rank_search_picks_its_rank_and_resumes(tmp_path, monkeypatch):
    X, y = blobs(2000, 3)
    search = TunedSVC(
        kernel="rbf", solver="low-rank", random_state=0, checkpoint=tmp_path, n_jobs=1
    ).fit(X, y, 1 + np.arange(2000) % 2)
    assert search.solver_ == "low-rank"
    assert search.rank_ in (256, 512)
    exact = clone(search.best_estimator_).set_params(svm__solver="exact", svm__rank=None)
    assert search.best_score_ == pytest.approx(cross_val_score(exact, X, y).mean(), abs=0.01)
    twin = clone(search).set_params(n_jobs=2, checkpoint=None).fit(X, y, 1 + np.arange(2000) % 2)
    assert twin.best_score_ == search.best_score_
    monkeypatch.setattr(CrossValidator, "run", lambda *_: pytest.fail("A job ran again."))
    assert clone(search).fit(X, y, 1 + np.arange(2000) % 2).best_params_ == search.best_params_


def test_small_data_stays_exact():
    assert TunedSVC().fit(*blobs(900)).solver_ == "exact"
    assert TunedSVC(search="grid", space={"C": 1, "gamma": 0.1}).fit(*blobs(1100)).rank_ is None


def test_auto_kernel_works_on_a_factor():
    search = TunedSVR(kernel="auto", solver="low-rank", rank=64, cv=2, random_state=0)
    assert search.fit(*curve(300)).best_score_ > 0.9
    assert search.rank_ == 64


@pytest.mark.parametrize(
    ("params", "reason"),
    [
        ({"solver": "fast"}, "solver must be one of"),
        ({"solver": "exact", "rank": 8}, "for the low-rank solver"),
        ({"solver": "low-rank", "device": "cuda"}, "Use the CPU"),
        ({"solver": "low-rank", "kernel": "sigmoid", "space": {"coef0": -1}}, "indefinite"),
    ],
)
def test_what_cannot_work_is_refused(params, reason):
    with pytest.raises(ValueError, match=reason):
        TunedSVC(**params).fit(*blobs(200))


def test_the_command_says_that_a_result_is_approximate():
    result = result_of("tune", "sample:breast-cancer", "--solver", "low-rank", "--rank", "32")
    assert (result["solver"], result["rank"]) == ("low-rank", 32)
    assert result["cv_score"] > 0.95


def test_a_free_linear_search_on_sparse_rows_takes_linear_svcs_loss():
    X = sparse.random(1500, 3000, density=0.01, format="csr", random_state=0)
    y = X @ np.random.default_rng(0).normal(size=3000) > 0
    search = TunedSVC(kernel="linear", random_state=0).fit(X, y)
    assert search.best_params_["loss"] == "squared_hinge"
    theirs = LinearSVC(C=search.best_params_["C"], intercept_scaling=100, tol=1e-7, dual=False)
    theirs.fit(search.best_estimator_[:-1].transform(X), y)
    assert search.coef_ == pytest.approx(theirs.coef_, abs=0.01 * np.abs(theirs.coef_).max())
    assert "loss" not in TunedSVC(kernel="linear", space={"C": 1}).fit(X, y).best_params_
