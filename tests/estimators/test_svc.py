import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import blobs, kernel_values, optimality_gap
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel

from svmtune import SVC, TunedSVC

CONVEX = ["rbf", "linear", "poly", "laplacian"]


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("shape", ["ovr", "ovo"])
def test_matches_scikit_learn(kernel, n_classes, shape):
    X, y = blobs(300, n_classes)
    X, y, new = X[:200] + 1, y[:200], X[200:] + 1
    settings = {"kernel": kernel, "C": 3, "coef0": 1, "tol": 1e-7, "decision_function_shape": shape}
    ours = SVC(**settings).fit(X, y)
    theirs = svm.SVC(**settings, break_ties=shape == "ovr").fit(X, y)
    assert ours.decision_function(new) == pytest.approx(theirs.decision_function(new), abs=1e-3)
    assert ours.intercept_ == pytest.approx(theirs.intercept_, abs=1e-3)
    assert ours.dual_coef_ == pytest.approx(theirs.dual_coef_, abs=1e-2)
    for name in ("classes_", "support_", "support_vectors_", "n_support_"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name))
    if shape == "ovr":
        np.testing.assert_array_equal(ours.predict(new), theirs.predict(new))
    if kernel == "linear":
        assert ours.coef_ == pytest.approx(theirs.coef_, abs=1e-3)
    else:
        assert not hasattr(ours, "coef_")


@pytest.mark.parametrize("n_classes", [2, 3])
def test_laplacian_and_precomputed_match_scikit_learn(n_classes):
    X, y = blobs(250, n_classes)
    matrix = laplacian_kernel(X, X[:200], gamma=0.1)
    theirs = svm.SVC(kernel="precomputed", C=5, tol=1e-7).fit(matrix[:200], y[:200])
    expected = pytest.approx(theirs.decision_function(matrix[200:]), abs=1e-4)
    named = SVC(kernel="laplacian", gamma=0.1, C=5, tol=1e-7).fit(X[:200], y[:200])
    given_matrix = SVC(kernel="precomputed", C=5, tol=1e-7).fit(matrix[:200], y[:200])
    assert named.decision_function(X[200:]) == expected
    assert given_matrix.decision_function(matrix[200:]) == expected
    assert len(pickle.dumps(given_matrix)) < matrix.nbytes / 10


def test_sigmoid_matches_scikit_learn_where_it_is_nearly_convex():
    X, y = blobs()
    settings = {"kernel": "sigmoid", "gamma": 0.01, "coef0": -1, "tol": 1e-6}
    expected = svm.SVC(**settings).fit(X, y).decision_function(X)
    assert SVC(**settings).fit(X, y).decision_function(X) == pytest.approx(expected, abs=1e-3)


@given(
    kernel=st.sampled_from([*CONVEX, "sigmoid"]),
    n_rows=st.integers(2, 120),
    n_features=st.integers(1, 20),
    n_classes=st.integers(2, 5),
    log_penalty=st.integers(-4, 4),
    log_gamma=st.integers(-5, 1),
    tol=st.sampled_from([1e-3, 1e-6]),
    whole_numbers=st.booleans(),
    seed=st.integers(0, 999),
)
def test_optimality_conditions_hold_in_float64(
    kernel, n_rows, n_features, n_classes, log_penalty, log_gamma, tol, whole_numbers, seed
):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, n_features))
    X = X.round() if whole_numbers else X  # Gives duplicate rows and exact ties.
    y = np.concatenate([[1, 0], random.integers(n_classes, size=n_rows - 2)])
    gamma = 10.0**log_gamma / n_features
    model = SVC(kernel=kernel, C=10.0**log_penalty, gamma=gamma, coef0=0.5, tol=tol).fit(X, y)
    assert optimality_gap(model, X, y) < tol


def test_more_free_variables_than_newton_takes():
    X, y = blobs(2500, n_features=30)
    model = SVC(C=100, gamma=0.03).fit(X, y)
    assert (np.abs(model.dual_coef_) < 100).sum() > 1024
    assert optimality_gap(model, X, y) < 1e-3


@pytest.mark.parametrize("kernel", CONVEX)
@pytest.mark.parametrize("n_columns", [6, 5000])
def test_sparse_input_gives_the_dense_result(kernel, n_columns):
    X, y = blobs(120, 3)
    X = np.pad(np.maximum(X, 0), ((0, 0), (0, n_columns - 6)))
    model = SVC(kernel=kernel, gamma=0.2, tol=1e-7, decision_function_shape="ovo")
    expected = pytest.approx(model.fit(X, y).decision_function(X), abs=1e-5)
    assert model.decision_function(sparse.csc_array(X)) == expected
    assert model.fit(sparse.coo_array(X), y).decision_function(sparse.csr_matrix(X)) == expected
    assert model.decision_function(X) == expected


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["b", "a", "c"]),
        np.array(["b", "a", "c"], object),
        np.array([7, -3, 2**60]),
        np.array([7, -3, 2], object),
        np.array([2.0, -1.0, 0.0]),
        np.array([b"x", b"y", b"w"]),
        np.array(["2020-01-02", "2020-01-01", "2021-01-01"], "datetime64[D]"),
        np.array([True, False, False]),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_of_any_type_come_back_as_given(labels):
    X = np.repeat([[0.0], [5.0], [10.0]], 6, axis=0) + np.linspace(0, 1, 18)[:, None]
    y = np.repeat(labels, 6)
    for model in (SVC(C=10), TunedSVC(cv=3, random_state=0)):
        predicted = model.fit(X, y).predict(X)
        assert predicted.dtype == y.dtype
        np.testing.assert_array_equal(predicted, y)


def test_many_rows_predict_alike_at_any_thread_count():
    X, y = blobs(6000, 3)
    one, three = (SVC(gamma=0.3, n_jobs=n).fit(X[:900], y[:900]) for n in (1, 3))
    np.testing.assert_array_equal(one.decision_function(X), three.decision_function(X))


def test_public_attributes_give_the_decision_function():
    X, y = blobs()
    model = SVC(kernel="poly", gamma=0.1, coef0=1).fit(X, y)
    margins = kernel_values(model, X, model.support_vectors_) @ model.dual_coef_[0]
    assert model.decision_function(X) == pytest.approx(margins + model.intercept_)


def test_max_iter_stops_the_solver_and_warns():
    with pytest.warns(ConvergenceWarning, match="Scaling"):
        model = SVC(C=100, max_iter=7).fit(*blobs())
    assert (model.n_iter_[0], model.fit_status_) == (7, 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kernel": "rfb"}, "Did you mean 'rbf'"),
        ({"C": 0}, "C must be above 0"),
        ({"C": np.inf}, "C must be a finite number"),
        ({"gamma": "big"}, "gamma must be 'scale', 'auto' or a number"),
        ({"kernel": "poly", "degree": 2.5}, "degree must be a whole number"),
        ({"kernel": "poly", "degree": 900, "gamma": 9}, "overflows"),
        ({"kernel": "precomputed"}, "square"),
        ({"tol": -1}, "tol must be from"),
        ({"max_iter": 0}, "max_iter"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"decision_function_shape": "all"}, "decision_function_shape"),
    ],
)
def test_bad_settings_are_named(settings, message):
    model = SVC(**settings)
    with pytest.raises(ValueError, match=message):
        model.fit(*blobs(40))
    with pytest.raises(NotFittedError):
        model.predict(blobs(40)[0])


def test_bad_data_is_named():
    X, y = blobs(40)
    with pytest.raises(ValueError, match="only one class"):
        SVC().fit(X, np.zeros(40))
    with pytest.raises(ValueError, match="mix int, str"):
        SVC().fit(X, np.array([1, "a"] * 20, object))
    with pytest.raises(ValueError, match="symmetric"):
        SVC(kernel="precomputed").fit(rbf_kernel(X, X[::-1] + 1), y)
    with pytest.raises(ValueError, match="limit is 1,000"):
        SVC().fit(np.zeros((1001, 1)), np.arange(1001))
    with pytest.raises(ValueError, match="overflows on the rows to predict"):
        SVC(kernel="poly").fit(X, y).predict(X * 1e150)
