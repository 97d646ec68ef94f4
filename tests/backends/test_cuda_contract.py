"""The GPU must give the CPU's scores, and optimal fits. Each test runs emulated and real."""

import pickle
import sys

import numpy as np
import pytest
from gpus import emulated, gpu, real  # noqa: F401
from oracles import blobs, curve, optimality_gap, regression_gap
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV

from svmtune import SVC, SVR, KernelSearchSVC, NestedSwarm, Range, TunedSVC, TunedSVR, load, save

pytestmark = pytest.mark.usefixtures("gpu")
# One row of so few is worth more than the scores may differ, so margins must be exact.
TIGHT = {"search": "grid", "cv": 3, "tol": 1e-6, "refit": False, "scale": None}
RBF = {"C": [0.1, 3, 40], "gamma": [0.01, 0.5]}
LAPLACIAN = "exp(-gamma*norm1(x-y))"


def scores(search):
    results = search.cv_results_
    return np.array([results[key] for key in sorted(results) if key.startswith("split")])


def assert_same_scores(search, X, y, **extra):
    on_gpu = clone(search).set_params(device="cuda").fit(X, y, **extra)
    on_cpu = search.fit(X, y, **extra)
    np.testing.assert_allclose(scores(on_gpu), scores(on_cpu), rtol=0, atol=0.003)
    assert np.ptp(scores(on_cpu)) > 0.01


def wide_and_sparse():
    X, y = blobs(60)
    noise = sparse.random(60, 1100, 0.01, random_state=0)
    return sparse.hstack([np.maximum(X, 0), noise]).tocsr(), y


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    ("kernel", "space"),
    [
        ("rbf", RBF),
        ("laplacian", RBF),
        ("linear", {"C": [0.01, 1]}),
        ("poly", {"C": [0.1, 2], "gamma": [0.1], "degree": [2, 3], "coef0": [1]}),
        ("sigmoid", {"C": [0.5, 5], "gamma": [0.01], "coef0": [-0.5]}),
        (LAPLACIAN, RBF),
    ],
)
@pytest.mark.filterwarnings("ignore:The best kernel is indefinite")
def test_every_kernel_scores_as_on_the_cpu(kernel, space, n_classes):
    assert_same_scores(TunedSVC(kernel=kernel, space=space, **TIGHT), *blobs(75, n_classes))


def test_scores_are_those_of_grid_search():
    X, y = blobs(90, 3)
    theirs = GridSearchCV(svm.SVC(tol=1e-6, break_ties=True), RBF, cv=3).fit(X, y)
    ours = TunedSVC(space=RBF, device="cuda", **TIGHT).fit(X, y)
    np.testing.assert_allclose(scores(ours), scores(theirs), rtol=0, atol=0.003)


def test_a_precomputed_kernel_and_a_function():
    X, y = blobs(70, 3)
    space = {"C": [0.1, 10]}
    assert_same_scores(TunedSVC(kernel="precomputed", space=space, **TIGHT), rbf_kernel(X), y)
    assert_same_scores(TunedSVC(kernel=rbf_kernel, space=space, **TIGHT), X, y)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_weights_and_a_scorer_of_decisions(n_classes):
    def own_decisions(model, X, y):
        decisions = model.decision_function(X)
        return np.mean(decisions * (2 * y - 1) if n_classes == 2 else decisions[range(len(y)), y])

    X, y = blobs(80, n_classes)
    weights = np.random.default_rng(0).choice([0, 0.5, 1, 3], len(y))
    # With balanced weights and every coefficient at its bound, many intercepts would be optimal.
    search = TunedSVC(space=RBF | {"C": [3, 40]}, class_weight="balanced", **TIGHT)
    assert_same_scores(search, X, y, sample_weight=weights)
    assert_same_scores(search.set_params(scoring=own_decisions), X, y)


def test_features_of_each_fold():
    search = TunedSVC(space=RBF, preprocessor=PCA(3), **TIGHT | {"scale": "standard"})
    assert_same_scores(search, *blobs(70, 3))


def test_rows_on_both_sides_of_a_fold_and_a_class_on_neither():
    X, y = blobs(70, 3)
    folds = [(np.arange(50), np.arange(30, 70)), (np.flatnonzero(y > 0), np.arange(0, 70, 2))]
    assert_same_scores(TunedSVC(space=RBF, **TIGHT | {"cv": folds}), X, y)


@pytest.mark.parametrize("kernel", ["rbf", LAPLACIAN])
def test_sparse_rows(kernel):
    assert_same_scores(TunedSVC(kernel=kernel, space=RBF, **TIGHT), *wide_and_sparse())


@pytest.mark.parametrize("kernel", ["rbf", LAPLACIAN])
def test_squared_losses_score_as_on_the_cpu(kernel):
    weights, space = np.random.default_rng(0).choice([0, 0.5, 3], 70), RBF | {"gamma": [0.3]}
    classes = TunedSVC(kernel=kernel, loss="squared_hinge", space=space, **TIGHT)
    assert_same_scores(classes, *blobs(70, 3), sample_weight=weights)
    space |= {"epsilon": [0, 0.5], "loss": ["squared_epsilon_insensitive"]}
    search = TunedSVR(kernel=kernel, space=space, **TIGHT)
    assert_same_scores(search, *curve(70), sample_weight=weights)


def test_a_squared_loss_fits_as_on_the_cpu():
    (X, y), weights = blobs(150), np.r_[1e-50, np.linspace(0.1, 2, 149)]
    model = SVC(loss="squared_hinge", C=5, tol=1e-5)
    expected = model.fit(X, y, weights).decision_function(X)
    model.set_params(device="cuda").fit(X, y, weights)
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-4)
    with pytest.raises(ValueError, match="indefinite"):
        model.set_params(kernel="sigmoid", gamma=1).fit(X, y)


def test_regression():
    space = {"C": [0.5, 20], "gamma": [0.3], "epsilon": [0, 0.5]}
    assert_same_scores(TunedSVR(space=space, **TIGHT), *curve(70))


@pytest.mark.parametrize(("search", "data"), [(TunedSVC, blobs(60, 3)), (TunedSVR, curve(45))])
def test_warm_starts_of_a_swarm_reach_what_cold_ones_do(search, data):
    space = {"gamma": [0.2, 1], "C": Range(0.1, 50)}
    sizes = {"outer_particles": 2, "outer_generations": 1, "inner_particles": 3}
    strategy = NestedSwarm.paper(inner_generations=3, max_velocity=1, ranges="data", **sizes)
    swarm = search(space=space, device="cuda", random_state=0, **TIGHT | {"search": strategy})
    swarm.fit(*data)
    plain = svm.SVC(tol=1e-6, break_ties=True) if search is TunedSVC else svm.SVR(tol=1e-6)
    grids = [{k: [v] for k, v in params.items()} for params in swarm.cv_results_["params"]]
    theirs = GridSearchCV(plain, grids, cv=3, refit=False).fit(*data)
    assert len(grids) > 8
    np.testing.assert_allclose(scores(swarm), scores(theirs), rtol=0, atol=0.003)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "params",
    [
        {"C": 30, "gamma": 0.2},
        {"C": 1e3, "gamma": 1e-4, "tol": 1e-9},  # Float32 entries are too coarse for that.
        {"kernel": "laplacian", "gamma": 0.1, "tol": 1e-7},
        {"kernel": "linear", "C": 3},
        {"kernel": "poly", "gamma": 0.2, "coef0": 1},
        {"kernel": "sigmoid", "gamma": 0.1},
    ],
)
def test_a_fit_is_optimal_in_float64(params, n_classes):
    X, y = blobs(80, n_classes)
    model = SVC(device="cuda", **params).fit(X, y)
    assert optimality_gap(model, X, y) < model.tol


@pytest.mark.parametrize("tol", [1e-3, 1e-9])
def test_a_regressor_is_optimal_in_float64(tol):
    X, y = curve(70)
    model = SVR(C=10, gamma=0.3, tol=tol, device="cuda").fit(X, y)
    assert regression_gap(model, X, y) < tol * y.std()
    assert model.n_iter_ < 2 * svm.SVR(C=10, gamma=0.3, tol=tol).fit(X, y).n_iter_


@pytest.mark.parametrize(("unit", "offset"), [(1, 1e7), (1e20, 0), (1e-20, 0)])
def test_features_far_from_one(unit, offset):
    X, y = blobs(60)
    model = SVC(gamma=0.2 / unit**2, tol=1e-6, device="cuda").fit(X * unit + offset, y)
    expected = svm.SVC(gamma=0.2, tol=1e-6).fit(X, y).decision_function(X)
    np.testing.assert_allclose(model.decision_function(X * unit + offset), expected, atol=1e-4)


def test_what_float32_cannot_resolve_moves_to_float64():
    X, y = blobs(45)
    X[0] *= 1e4
    space = {"C": [0.01, 1]}
    assert_same_scores(TunedSVC(kernel="linear", space=space, **TIGHT), X, y)
    model = SVC(kernel="linear", device="cuda").fit(X, y)
    assert optimality_gap(model, X, y) < model.tol


def test_a_limit_on_steps_is_kept_and_reported():
    with pytest.warns(ConvergenceWarning):
        model = SVC(C=100, max_iter=7, device="cuda").fit(*blobs(60))
    assert model.n_iter_.tolist() == [7]


@pytest.mark.usefixtures("short_finals")
def test_discovery_rewards_formulas_as_the_cpu_does():
    search = KernelSearchSVC(n_candidates=2, controller="random", cv=2, tol=1e-5, random_state=0)
    X, y = blobs(40)
    ours = clone(search).set_params(device="cuda").fit(X, y).history_
    theirs = search.fit(X, y).history_
    assert [each["formula"] for each in ours] == [each["formula"] for each in theirs]
    rewards = [[each["reward"] for each in history] for history in (ours, theirs)]
    assert rewards[0] == pytest.approx(rewards[1], abs=search.tol)


def test_a_model_needs_no_gpu_once_fitted(tmp_path, monkeypatch):
    X, y = blobs(60, 3)
    model = TunedSVC(search="grid", space=RBF, cv=2, device="cuda").fit(X, y)
    expected = model.best_estimator_.decision_function(X)
    monkeypatch.setitem(sys.modules, "cupy", None)
    save(model, tmp_path / "model.svmt")
    for copy in (pickle.loads(pickle.dumps(model)), load(tmp_path / "model.svmt")):
        np.testing.assert_array_equal(copy.decision_function(X), expected)


@pytest.mark.parametrize(("kind", "data"), [(TunedSVC, blobs(130)), (TunedSVR, curve(130))])
@pytest.mark.parametrize("is_large", [False, True])
def test_the_default_search_gives_the_cpus_model(kind, data, is_large, monkeypatch):
    # The emulation takes long over the steps of a huge C.
    (X, y), search = data, kind(space={"C": Range(0.1, 100)}, cv=2, solver="exact", random_state=0)
    if is_large:  # Then it goes through subsamples, and the CPU would pick its solver.
        for module in ("svm.solvers", "tuning.data", "tuning.search", "workflow.held_out"):
            monkeypatch.setattr(f"svmtune.{module}.EXACT_ROWS", 60)
        monkeypatch.setattr("svmtune.tuning.schedule._FEWEST_EXPLORED_ROWS", 40)
    on_gpu = clone(search).set_params(device="cuda", solver="auto").fit(X[:90], y[:90])
    on_cpu = search.fit(X[:90], y[:90])
    assert (on_gpu.solver_, bool(on_gpu.narrowed_on_)) == ("exact", is_large)
    assert on_gpu.best_params_["loss"].startswith("squared")
    assert on_gpu.best_score_ == pytest.approx(on_cpu.best_score_, abs=0.03)
    assert on_gpu.score(X[90:], y[90:]) == pytest.approx(on_cpu.score(X[90:], y[90:]), abs=0.03)
