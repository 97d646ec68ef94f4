"""Single fits with the squared losses, against other solvers and the optimality conditions."""

from itertools import combinations

import numpy as np
import pytest
from oracles import blobs, curve, kernel_values
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel

from svmtune import SVC, SVR
from svmtune.solver import conjugate

HINGE, TUBE = "squared_hinge", "squared_epsilon_insensitive"
pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def gap(model, X, y, weights=None):
    """The largest KKT violation in float64. For regression it is in standard deviations."""
    weights = np.ones(len(y)) if weights is None else weights
    coefs = np.zeros((len(model.dual_coef_), len(y)))
    coefs[:, model.support_] = model.dual_coef_
    assert not coefs[:, weights == 0].any()

    def of_pair(rows, alpha, target, epsilon, can_rise, can_fall):
        assert abs(alpha.sum()) <= 1e-9 * np.abs(alpha).sum()
        parts = np.array_split(rows, len(rows) // 1000 + 1)
        margins = np.concatenate([kernel_values(model, X[part], X[rows]) @ alpha for part in parts])
        residual = target - margins - alpha / (2 * model.C * weights[rows])
        rising = residual + np.where(alpha < 0, epsilon, -epsilon)
        falling = residual - np.where(alpha > 0, epsilon, -epsilon)
        return rising[can_rise | (alpha < 0)].max() - falling[can_fall | (alpha > 0)].min()

    if isinstance(model, SVR):
        rows = np.flatnonzero(weights)
        return of_pair(rows, coefs[0, rows], y[rows], model.epsilon, True, True) / y[rows].std()
    gaps = []
    for a, c in combinations(range(len(model.classes_)), 2):
        rows = np.flatnonzero(np.isin(y, model.classes_[[a, c]]) & (weights > 0))
        first = y[rows] == model.classes_[a]
        alpha = np.where(first, abs(coefs[c - 1, rows]), -abs(coefs[a, rows]))
        gaps.append(of_pair(rows, alpha, 2.0 * first - 1, 0, first, ~first))
    return max(gaps)


def some_weights(count, seed=0):
    return np.random.default_rng(seed).choice([0, 0.01, 0.5, 1, 3], count)


@pytest.mark.parametrize(("n_rows", "solver"), [(300, "exact"), (4500, "linear")])
@pytest.mark.parametrize("C", [0.01, 10])
def test_linear_models_are_those_of_liblinear(n_rows, solver, C):
    weights = some_weights(n_rows) + 0.1
    theirs = {"dual": False, "intercept_scaling": 1e3, "tol": 1e-12, "max_iter": 10_000}
    cases = [
        (blobs(n_rows), SVC, svm.LinearSVC, {"loss": HINGE}),
        (curve(n_rows), SVR, svm.LinearSVR, {"loss": TUBE, "epsilon": 0.4}),
    ]
    for (X, y), kind, other, given in cases:
        ours = kind(kernel="linear", C=C, tol=1e-6, **given).fit(X, y, weights)
        expected = other(C=C, **given, **theirs).fit(X, y, weights)
        assert ours.solver_ == solver
        np.testing.assert_allclose(ours.coef_.ravel(), expected.coef_.ravel(), atol=1e-3)
        np.testing.assert_allclose(ours.intercept_, expected.intercept_, atol=1e-3)


@pytest.mark.parametrize("n_rows", [150, 1500])
@pytest.mark.parametrize(("C", "unit"), [(0.2, 1), (500, 1), (500, 1e4)])
def test_without_a_tube_it_is_kernel_ridge_regression(n_rows, C, unit):
    (X, y), (new, _), weights = curve(n_rows), curve(50, seed=1), some_weights(n_rows) + 0.5
    system = np.ones((n_rows + 1, n_rows + 1))
    system[:-1, :-1], system[-1, -1] = rbf_kernel(X, gamma=0.1) + np.diag(0.5 / C / weights), 0
    *alpha, intercept = np.linalg.solve(system, np.r_[y, 0])
    model = SVR(loss=TUBE, C=C, epsilon=0, gamma=0.1, tol=1e-6).fit(X, unit * y, weights)
    expected = rbf_kernel(new, X, gamma=0.1) @ alpha + intercept
    np.testing.assert_allclose(model.predict(new) / unit, expected, atol=1e-4)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_squared_hinge_is_a_hard_margin_with_a_ridge(n_classes):
    (X, y), (new, _) = blobs(240, n_classes), blobs(50, n_classes, seed=1)
    shared = {"tol": 1e-6, "decision_function_shape": "ovo"}
    ours = SVC(loss=HINGE, C=3, gamma=0.2, class_weight={0: 4}, **shared).fit(X, y)
    matrix = rbf_kernel(X, gamma=0.2) + np.diag(1 / (2 * 3 * np.where(y == 0, 4, 1)))
    theirs = svm.SVC(kernel="precomputed", C=1e9, **shared).fit(matrix, y)
    expected = theirs.decision_function(rbf_kernel(new, X, gamma=0.2))
    np.testing.assert_allclose(ours.decision_function(new), expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(40))
def test_random_problems_meet_the_optimality_conditions(seed):
    random = np.random.default_rng(seed)
    n_rows = random.choice([40, 300, 1700])
    given = {
        "kernel": str(random.choice(["rbf", "laplacian", "linear", "poly"])),
        "C": 10 ** random.uniform(-4, 4),
        "gamma": 10 ** random.uniform(-3, -0.5),
    }
    if seed % 2:
        (X, y), model = blobs(n_rows, random.integers(2, 4), seed=seed), SVC(loss=HINGE, **given)
    else:
        X, y = curve(n_rows, seed)
        model = SVR(loss=TUBE, epsilon=random.choice([0, 0.01, 0.5]), **given)
    X[:5] = X[5:10]  # Only the ridge tells copies apart.
    weights = some_weights(n_rows, seed) if seed % 3 else None
    assert gap(model.fit(X, y, weights), X, y, weights) < 1e-3


@pytest.mark.parametrize("epsilon", [None, 0, 0.2])
def test_conjugate_gradients_take_over_where_smo_crawls(epsilon, monkeypatch):
    X, y = blobs(2400, 3) if epsilon is None else curve(1500)
    model = SVC(loss=HINGE) if epsilon is None else SVR(loss=TUBE, epsilon=epsilon)
    assert gap(model.set_params(C=1000, gamma=0.02).fit(X, y), X, y) < 1e-3
    steps = np.sum(model.n_iter_)
    monkeypatch.setattr(conjugate._Newton, "run", lambda *_: False)
    assert gap(model.fit(X, y), X, y) < 1e-3
    assert np.sum(model.n_iter_) > 2 * steps


@pytest.mark.parametrize("C", [0.1, 30])
def test_a_matrix_that_does_not_fit_gives_the_same_optimum(C):
    weights, small = some_weights(3000), {"C": C, "gamma": 0.2, "memory_limit": "20MB", "n_jobs": 1}
    for (X, y), model in [(blobs(3000, 3), SVC(loss=HINGE)), (curve(3000), SVR(loss=TUBE))]:
        assert gap(model.set_params(**small).fit(X, y, weights), X, y, weights) < 1e-3


@pytest.mark.parametrize("C", [0.1, 1000])
def test_the_linear_solver_takes_sparse_rows_and_many_classes(C):
    random = np.random.default_rng(0)
    X = sparse.random(900, 1500, 0.02, "csr", random_state=0)
    y, weights = (X @ random.normal(size=(1500, 3))).argmax(axis=1), some_weights(900)
    model = SVC(kernel="linear", loss=HINGE, C=C).fit(X, y, weights)
    assert model.solver_ == "linear"
    assert gap(model, X.toarray(), y, weights) < 1e-3


def test_the_low_rank_solver_comes_near_the_exact_model():
    for (X, y), model in [(blobs(1200), SVC(loss=HINGE)), (curve(1200), SVR(loss=TUBE))]:
        output = getattr(model, "decision_function", model.predict)
        model.set_params(C=5, gamma=0.1).fit(X, y)
        expected = output(X)
        assert model.set_params(solver="low-rank", rank=1000).fit(X, y).solver_ == "low-rank"
        np.testing.assert_allclose(output(X), expected, atol=0.03)


@pytest.mark.parametrize("C", [1e6, 1e7, 1e9])
def test_the_factors_own_model_is_sound_at_a_huge_C(C):
    X, y = curve(3000)
    model = SVR(loss=TUBE, C=C, gamma=0.03, solver="low-rank", rank=256).fit(X, y)
    assert model.score(X, y) > 0.98


def test_several_targets_and_labels_are_fitted_as_each_alone():
    X, y = curve()
    for model, Y in [
        (SVR(loss=TUBE, epsilon=0, C=4), np.c_[y, 1000 * X[:, 0], X[:, 1]]),
        (SVC(loss=HINGE, C=4), (X[:, :2] > 0.3).astype(int)),
    ]:
        output = getattr(model.set_params(tol=1e-6), "decision_function", model.predict)
        model.fit(X, Y)
        for together, column in zip(output(X).T, Y.T, strict=True):
            model.fit(X, column)
            np.testing.assert_allclose(together, output(X), atol=1e-4 * column.std())


@pytest.mark.parametrize("C", [1e-200, 1e-30, 1e8])
@pytest.mark.parametrize("n_rows", [100, 1100])
def test_extreme_values_of_C_and_weights(C, n_rows):
    (X, y), weights = blobs(n_rows), np.r_[1e-50, np.ones(n_rows - 1)]
    assert gap(SVC(loss=HINGE, C=C, gamma=0.3).fit(X, y, weights), X, y, weights) < 1e-3


@pytest.mark.parametrize(("n_rows", "limit"), [(200, None), (3000, "20MB")])
def test_an_indefinite_kernel_has_no_optimum(n_rows, limit):
    model = SVC(kernel="sigmoid", gamma=1, C=10, loss=HINGE, memory_limit=limit, n_jobs=1)
    with pytest.raises(ValueError, match="indefinite"):
        model.fit(*blobs(n_rows))


@pytest.mark.parametrize("n_rows", [200, 1500])
def test_max_iter_ends_a_solve(n_rows):
    with pytest.warns(ConvergenceWarning):
        assert SVR(loss=TUBE, max_iter=7).fit(*curve(n_rows)).n_iter_ == 7
