"""Regression: single fits against LIBSVM and the optimality conditions, and tuning."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import curve, regression_gap
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.datasets import load_diabetes
from sklearn.model_selection import GridSearchCV, cross_val_score

from svmtune import SVR, KernelSearchSVR, TunedSVR

pytestmark = pytest.mark.usefixtures("short_finals")


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_matches_scikit_learn(kernel, is_weighted):
    X, y = curve(150)
    X, y, new = X[:100] + 1, y[:100], X[100:] + 1
    weights = np.linspace(0.2, 3, 100) if is_weighted else None
    settings = {"kernel": kernel, "C": 3, "epsilon": 0.3, "coef0": 1, "tol": 1e-7}
    ours, theirs = (make(**settings).fit(X, y, weights) for make in (SVR, svm.SVR))
    assert ours.predict(new) == pytest.approx(theirs.predict(new), abs=1e-3)
    assert ours.intercept_ == pytest.approx(theirs.intercept_, abs=1e-3)
    assert ours.dual_coef_ == pytest.approx(theirs.dual_coef_, abs=1e-2)
    for name in ("support_", "support_vectors_", "n_support_"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name))
    if kernel == "linear":
        assert ours.coef_ == pytest.approx(theirs.coef_, abs=1e-3)


@given(
    kernel=st.sampled_from(["rbf", "linear", "poly", "laplacian", "sigmoid"]),
    n_rows=st.integers(2, 120),
    n_features=st.integers(1, 20),
    log_penalty=st.integers(-4, 4),
    log_gamma=st.integers(-5, 1),
    epsilon=st.sampled_from([0, 0.01, 0.3, 5]),
    unit=st.sampled_from([1e-6, 1, 1e6]),
    tol=st.sampled_from([1e-3, 1e-6]),
    whole_numbers=st.booleans(),
    seed=st.integers(0, 999),
)
def test_optimality_conditions_hold_in_float64(
    kernel, n_rows, n_features, log_penalty, log_gamma, epsilon, unit, tol, whole_numbers, seed
):
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(n_rows, n_features)), random.normal(size=n_rows)
    if whole_numbers:  # Gives duplicate rows and exact ties.
        X, y = X.round(), np.append(y[1:].round(), 0.5)
    y = unit * (y + 100)
    model = SVR(kernel=kernel, gamma=10.0**log_gamma / n_features, coef0=0.5, tol=tol)
    model.set_params(C=unit * 10.0**log_penalty, epsilon=unit * epsilon).fit(X, y)
    assert regression_gap(model, X, y) < tol * y.std()


@pytest.mark.parametrize("kernel", ["rbf", "linear", "laplacian", "exp(-gamma*norm1(x-y))"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_tube_that_holds_every_row_gives_a_constant(kernel, container):
    X, y = curve(40)
    X = container(np.pad(X, ((0, 0), (0, 1100))))
    model = SVR(kernel=kernel, epsilon=100).fit(X, y)
    assert len(model.support_) == 0
    assert model.predict(X) == pytest.approx((y.min() + y.max()) / 2)


def test_a_constant_target_is_predicted():
    X, y = curve(40)[0], np.full(40, 7.5)
    for model in (SVR(), TunedSVR(random_state=0), KernelSearchSVR(n_candidates=1, random_state=0)):
        assert model.fit(X, y).predict(X) == pytest.approx(y)


@pytest.mark.parametrize("unit", [1e-4, 1e4])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_the_units_of_the_target_do_not_matter(kernel, unit):
    X, y = (part[:200] for part in load_diabetes(return_X_y=True))
    search = TunedSVR(kernel=kernel, random_state=0)
    plain, other = clone(search).fit(X, y), search.fit(X, y * unit)
    assert plain.best_score_ > 0.4
    assert other.best_score_ == pytest.approx(plain.best_score_, abs=1e-3)
    assert other.score(X, y * unit) == pytest.approx(plain.score(X, y), abs=1e-3)


@pytest.mark.parametrize("search", ["npso", "pso", "random"])
def test_the_best_estimator_reproduces_the_score_and_the_model(search):
    X, y = curve(120)
    tuned = TunedSVR(search=search, scale="standard", random_state=0).fit(X, y)
    best = tuned.best_estimator_
    assert tuned.best_score_ > 0.8
    assert len(set(tuned.cv_results_["param_epsilon"])) > 3
    assert cross_val_score(best, X, y).mean() == pytest.approx(tuned.best_score_, abs=1e-3)
    np.testing.assert_array_equal(clone(best).fit(X, y).predict(X), tuned.predict(X))


def test_bad_input_is_named():
    X, y = curve(40)
    with pytest.raises(ValueError, match="epsilon must be 0 or more"):
        SVR(epsilon=-1).fit(X, y)
    with pytest.raises(ValueError, match="Targets may be at most"):
        TunedSVR().fit(X, y * 1e200)
    with pytest.raises(ValueError, match="could not convert string"):
        TunedSVR().fit(X, ["low", "high"] * 20)


def test_a_coefficient_a_hair_from_its_bound_does_not_set_the_intercept():
    space = {"C": 1.7 ** np.arange(-6, 4), "epsilon": [0.03, 0.1, 0.4], "gamma": [0.02, 0.2]}
    for seed in range(3):
        X, y = curve(45, seed)
        ours = TunedSVR(search="grid", space=space, scale=None, cv=3, tol=1e-6).fit(X, y)
        theirs = GridSearchCV(svm.SVR(tol=1e-6), space, cv=3).fit(X, y)
        scores = (each.cv_results_["mean_test_score"] for each in (ours, theirs))
        assert np.abs(np.subtract(*scores)).max() < 1e-3


@pytest.mark.parametrize("penalty", [1e308, 1e-320])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_penalty_at_the_end_of_the_floats_ends(penalty):
    X, y = curve(30)
    for unit in (1e-3, 1e6):
        assert np.isfinite(SVR(C=penalty).fit(X, y * unit).predict(X)).all()
