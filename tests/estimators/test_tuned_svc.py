import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import blobs
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    LeaveOneOut,
    ShuffleSplit,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

from svmtune import Grid, NestedSwarm, Range, TunedSVC
from svmtune.data.folds import shuffled_splits
from svmtune.features.scaling import Scaling
from svmtune.tuning import evaluator

LIBSVM_GRID = {"C": 2.0 ** np.arange(-5, 16, 2), "gamma": 2.0 ** np.arange(-15, 4, 2)}
SMALL_GRID = {"C": [10, 0.1, 1], "gamma": [0.02, 0.5]}


def assert_same_scores(ours, theirs, tolerance=0.005):
    expected = theirs.cv_results_["mean_test_score"]
    assert ours.cv_results_["mean_test_score"] == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_the_libsvm_grid_scores_as_in_grid_search_cv(n_classes):
    X, y = blobs(260, n_classes)
    ours = TunedSVC(search="grid", space=LIBSVM_GRID, scale=None).fit(X, y)
    theirs = GridSearchCV(svm.SVC(break_ties=True), LIBSVM_GRID).fit(X, y)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    assert_same_scores(ours, theirs)
    assert ours.cv_results_["converged"].all()


@pytest.mark.parametrize(
    ("kernel", "space"),
    [
        ("linear", {"C": [0.01, 1, 30]}),
        ("poly", {"C": [0.1, 10], "gamma": [0.1], "degree": [2, 3], "coef0": [0, 1]}),
        ("precomputed", {"C": [0.1, 1, 100]}),
    ],
)
def test_other_kernels_score_as_in_grid_search_cv(kernel, space):
    X, y = blobs(300, 3)
    X = rbf_kernel(X, gamma=0.1) if kernel == "precomputed" else X
    ours = TunedSVC(kernel=kernel, search="grid", space=space, scale=None).fit(X, y)
    theirs = GridSearchCV(svm.SVC(kernel=kernel, break_ties=True), space).fit(X, y)
    assert_same_scores(ours, theirs)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))


def test_result_attributes_are_those_of_grid_search_cv():
    X, y = blobs(150, 3)
    ours = TunedSVC(search="grid", space=SMALL_GRID, scale=None, tol=1e-6).fit(X, y)
    theirs = GridSearchCV(svm.SVC(break_ties=True, tol=1e-6), SMALL_GRID).fit(X, y)
    for key, expected in theirs.cv_results_.items():
        if key.endswith("test_score") or key.startswith("param_"):
            np.testing.assert_allclose(ours.cv_results_[key], expected)
    for name in ("best_params_", "best_index_", "best_score_", "n_splits_", "n_features_in_"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert ours.stop_reason_ == "completed"


@pytest.mark.parametrize("scale", [None, "standard"])
@pytest.mark.parametrize(
    ("kernel", "space"),
    [
        ("sigmoid", {"gamma": [0.3, 1], "coef0": [0.5]}),
        ("norm1(min(sin(x*y), sin(dot(x,y)/d)))", {}),
        (lambda A, B: np.sin(A @ B.T), {}),
    ],
    ids=["sigmoid", "formula", "callable"],
)
def test_an_indefinite_winner_is_reported_and_scores_as_its_fresh_fits_do(kernel, space, scale):
    X, y = blobs(200)
    search = TunedSVC(kernel=kernel, search="grid", space=space | {"C": [0.5, 5, 50]}, scale=scale)
    with pytest.warns(UserWarning, match="The best kernel is indefinite"):
        search.fit(X, y)
    assert search.best_score_ == cross_val_score(search.best_estimator_, X, y).mean()
    assert search.best_score_ == search.cv_results_["mean_test_score"].max()


@pytest.mark.parametrize(
    "cv",
    [
        KFold(4, shuffle=True, random_state=0),
        ShuffleSplit(3, train_size=0.5, test_size=0.2, random_state=0),
        TimeSeriesSplit(3),
        [(np.arange(120) // 2, np.arange(50, 90))],
        LeaveOneOut(),
    ],
    ids=["k-fold", "shuffle", "time series", "repeated rows", "leave one out"],
)
def test_any_splitter_scores_as_in_grid_search_cv(cv):
    X, y = blobs(90, 3)
    space = {"C": [0.3, 10], "gamma": [0.1]}
    ours = TunedSVC(search="grid", space=space, scale=None, cv=cv).fit(X, y)
    assert_same_scores(ours, GridSearchCV(svm.SVC(break_ties=True), space, cv=cv).fit(X, y))


def test_a_class_missing_from_a_training_fold_is_never_predicted_there():
    X, y = load_iris(return_X_y=True)
    ours = TunedSVC(search="grid", space=SMALL_GRID, scale=None, cv=KFold(3)).fit(X, y)
    assert (ours.cv_results_["mean_test_score"] == 0).all()
    y[0] = 3
    cv = KFold(5, shuffle=True, random_state=0)
    theirs = GridSearchCV(svm.SVC(break_ties=True), SMALL_GRID, cv=cv).fit(X, y)
    assert_same_scores(ours.set_params(cv=cv).fit(X, y), theirs)


@pytest.mark.parametrize("kept_bytes", [0, 1 << 30], ids=["recomputed", "kept"])
@pytest.mark.parametrize(
    ("scale", "scaler", "container"),
    [
        ("standard", StandardScaler(), np.asarray),
        ("minmax", MinMaxScaler(), np.asarray),
        ("standard", StandardScaler(with_mean=False), sparse.csr_matrix),
        ("minmax", MaxAbsScaler(), sparse.csr_matrix),
    ],
)
def test_scaling_is_fitted_per_fold(scale, scaler, container, kept_bytes, monkeypatch):
    monkeypatch.setattr(evaluator, "_FEW_FOLDS", 2)
    monkeypatch.setattr(evaluator, "_MANY_FOLDS_BYTES", kept_bytes)
    X, y = load_wine(return_X_y=True)
    X = container(np.column_stack([np.where(X.mean(0) < X, X, 0), np.full(len(X), 0.1)]))
    ours = TunedSVC(search="grid", space=SMALL_GRID, scale=scale).fit(X, y)
    pipeline = Pipeline([("scale", scaler), ("svm", svm.SVC(break_ties=True))])
    theirs = GridSearchCV(pipeline, {f"svm__{k}": v for k, v in SMALL_GRID.items()}).fit(X, y)
    assert_same_scores(ours, theirs)
    assert repr(ours.best_estimator_["scale"]) == repr(scaler)
    assert abs(Scaling.fit(scale, X)(X) - clone(scaler).fit_transform(X)).max() < 1e-12


def test_many_rows_share_one_scaling_and_say_so():
    search = TunedSVC(search="grid", space={"C": 1, "gamma": 0.1}, scale="standard")
    assert search.fit(*blobs(2000)).scaled_per_fold_
    assert not search.fit(*blobs(2001)).scaled_per_fold_


def _auto_scale_cases():
    random = np.random.default_rng(0)
    indicators = (random.random((300, 20)) < 0.05).astype(float)
    percentages = random.uniform(0, 100, (300, 5))
    return {
        "pixels": (load_digits().data[:300], None),
        "indicators": (indicators, None),
        "sparse indicators": (sparse.csr_matrix(indicators), None),
        "embeddings": (random.normal(size=(300, 50)) * random.uniform(0.7, 1.4, 50), None),
        "mixed units": (load_wine().data, "standard"),
        "indicators and an age": (np.hstack([indicators, percentages[:, :1]]), "standard"),
        "one tiny feature": (np.hstack([percentages, random.random((300, 1))]), "standard"),
    }


@pytest.mark.parametrize("case", _auto_scale_cases())
def test_auto_standardises_unless_features_share_a_range(case):
    X, expected = _auto_scale_cases()[case]
    search = TunedSVC(search="grid", space={"C": 1, "gamma": 1}, refit=False)
    assert search.fit(X, np.arange(X.shape[0]) % 2).scale_ == expected


@pytest.mark.parametrize("search", ["npso", "pso", "random"])
@pytest.mark.parametrize(("n_classes", "scale"), [(2, None), (4, "standard")])
def test_a_seed_gives_one_result_at_any_thread_count(search, n_classes, scale):
    X, y = blobs(800, n_classes, n_features=40)
    one, *others = (
        TunedSVC(search=search, scale=scale, random_state=3, n_jobs=n).fit(X, y) for n in (1, 2, 5)
    )
    for other in others:
        assert other.cv_results_["params"] == one.cv_results_["params"]
        assert_same_scores(other, one, tolerance=0)
        np.testing.assert_array_equal(other.decision_function(X), one.decision_function(X))


def test_another_seed_tries_other_candidates():
    first, second = (TunedSVC(kernel="rbf", random_state=seed).fit(*blobs()) for seed in (0, 1))
    assert first.cv_results_["params"] != second.cv_results_["params"]


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid", "laplacian"])
@pytest.mark.filterwarnings("ignore:The best kernel is indefinite")
def test_the_best_estimator_reproduces_the_score_and_the_model(kernel):
    X, y = load_wine(return_X_y=True)
    search = TunedSVC(kernel=kernel, random_state=0).fit(X, y)
    best = search.best_estimator_
    assert [*best.named_steps] == ["preprocessor", "scale", "svm"]
    assert search.best_params_.items() <= best["svm"].get_params().items()
    assert search.best_score_ > 0.97
    assert cross_val_score(best, X, y).mean() == pytest.approx(search.best_score_, abs=0.006)
    for copy in (clone(best).fit(X, y), pickle.loads(pickle.dumps(search))):
        np.testing.assert_array_equal(copy.decision_function(X), search.decision_function(X))


def test_the_default_search_is_as_good_as_the_grid_with_fewer_candidates():
    X, y = (part[:700] for part in load_digits(return_X_y=True))
    grid = TunedSVC(kernel="rbf", search="grid", space=LIBSVM_GRID).fit(X, y)
    swarm = TunedSVC(kernel="rbf", random_state=0).fit(X, y)
    assert swarm.best_score_ > grid.best_score_ - 0.005
    assert len(swarm.cv_results_["params"]) < 110


def test_a_given_space_is_kept_to_and_the_rest_is_derived():
    space = {"C": Range(1e-4, 1e-3), "degree": Range(2, 4), "coef0": 1}
    results = TunedSVC(kernel="poly", space=space, random_state=0).fit(*blobs()).cv_results_
    assert 1e-4 <= results["param_C"].min() < results["param_C"].max() <= 1e-3
    assert set(results["param_degree"]) == {2, 3, 4}
    assert set(results["param_coef0"]) == {1}
    assert len(set(results["param_gamma"])) > 3


def test_the_paper_swarm_keeps_to_the_paper_ranges():
    swarm = NestedSwarm.paper(outer_generations=2, inner_generations=2)
    results = TunedSVC(search=swarm, cv=10, random_state=0).fit(*blobs()).cv_results_
    assert len(results["params"]) == 2 * 10 * 2 * 6
    assert 2**-3 <= results["param_C"].min() < results["param_C"].max() <= 2**10
    assert 2**-13 <= results["param_gamma"].min() < results["param_gamma"].max() <= 2**-1


def test_strategy_settings_are_nested_parameters():
    search = clone(TunedSVC(search=Grid())).set_params(search__n_points=3)
    assert search.get_params()["search__n_points"] == 3
    search.set_params(space={"C": Range(1, 9), "gamma": 1}).fit(*blobs())
    assert search.cv_results_["param_C"].tolist() == pytest.approx([1, 3, 9])


def test_without_refit_there_are_results_but_no_model():
    search = TunedSVC(random_state=0).fit(*blobs()).set_params(refit=False).fit(*blobs(seed=1))
    assert search.best_score_ == search.cv_results_["mean_test_score"][search.best_index_]
    assert not hasattr(search, "best_estimator_")
    assert not hasattr(search, "predict")


def test_verbose_reports_the_best_so_far(capsys):
    search = TunedSVC(verbose=1, random_state=0).fit(*blobs())
    printed = capsys.readouterr()
    assert f"best {search.best_score_:.2%}" in printed.err.splitlines()[-2]
    assert not printed.out


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kernel": "rfb"}, "Did you mean 'rbf'"),
        ({"kernel": "sum(x - y)"}, "symmetric"),
        ({"kernel": lambda A, B: A @ (B + 1).T}, "not symmetric"),
        ({"kernel": lambda A, B: A}, "must return a matrix of shape"),
        ({"search": "bayes"}, "search must be one of npso, pso, grid, random"),
        ({"space": {"svm__C": [1]}}, "no parameter 'svm__C'"),
        ({"space": {"gamma": [1]}, "kernel": "linear"}, "linear kernel has no parameter 'gamma'"),
        ({"space": {"C": []}}, "no values for C"),
        ({"space": {"C": [1, -1]}}, "C must be above 0"),
        ({"space": {"C": Range(0, 1, log=False)}}, "C must be above 0"),
        ({"space": {"gamma": "wide"}}, "gamma must be a finite number"),
        ({"space": [{"C": [1]}, 3]}, "space must be a dict"),
        ({"scale": "robust"}, "scale must be one of"),
        ({"refit": "f1"}, "refit must be True or False"),
        ({"cv": []}, "no folds"),
        ({"cv": [(np.arange(9), np.arange(0))]}, "Fold 0 has no rows"),
        ({"cv": [([0, 1, 2], [40])]}, "Fold 0 does not list rows"),
        ({"tol": 5}, "tol must be from"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        TunedSVC(**settings).fit(*blobs(40))


@given(st.lists(st.sampled_from("cab"), max_size=60), st.integers(2, 5), st.integers(0, 2**32 - 1))
def test_the_commands_folds_are_scikit_learns(extra, n_folds, seed):
    y = np.array([*extra, *"bca" * n_folds])
    expected = StratifiedKFold(n_folds, shuffle=True, random_state=seed).split(y, y)
    np.testing.assert_equal(shuffled_splits(len(y), y, n_folds, seed), [*expected])
    expected = KFold(n_folds, shuffle=True, random_state=seed).split(y)
    np.testing.assert_equal(shuffled_splits(len(y), None, n_folds, seed), [*expected])


def test_a_model_scaled_on_dense_rows_predicts_sparse_ones():
    X, y = load_wine(return_X_y=True)
    search = TunedSVC(random_state=0).fit(X, y)
    np.testing.assert_array_equal(search.predict(sparse.csr_array(X)), search.predict(X))
