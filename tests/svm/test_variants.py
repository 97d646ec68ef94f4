"""nu, one class, several targets and a budget of support vectors."""

import numpy as np
import pytest
from oracles import blobs, curve, stop_on_all_rows
from sklearn import svm
from sklearn.base import clone
from sklearn.datasets import load_digits, make_moons, make_multilabel_classification
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor

import svmtune
from svmtune import NuSVC, NuSVR, OneClassSVM, TunedOneClassSVM, TunedSVC, TunedSVR

WEIGHTS = 1.0 + np.arange(300) % 3


def reloaded(model, folder):
    svmtune.save(model, folder / "model")
    return svmtune.load(folder / "model")


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize(
    ("name", "data", "output"),
    [
        ("NuSVC", blobs(300), "decision_function"),
        ("NuSVC", blobs(300, 3), "decision_function"),
        ("NuSVR", (curve(300)[0], 5 * curve(300)[1] + 2), "predict"),
        ("OneClassSVM", (blobs(300)[0] + 1, None), "score_samples"),
        ("OneClassSVM", (blobs(300)[0] + 1, None), "decision_function"),
    ],
)
def test_a_fit_is_libsvms(name, data, output, kernel, weights, tmp_path):
    # If nu times the weights is a whole number, several margins may be optimal.
    params = {"nu": 0.613, "kernel": kernel, "gamma": 0.05, "coef0": 1, "tol": 1e-5}
    ours, theirs = (getattr(each, name)(**params).fit(*data, weights) for each in (svmtune, svm))
    expected = getattr(theirs, output)(data[0])
    for model in (ours, reloaded(ours, tmp_path)):
        assert getattr(model, output)(data[0]) == pytest.approx(expected, abs=0.01 * expected.std())
    if kernel == "rbf":
        assert len(np.setxor1d(ours.support_, theirs.support_)) <= 3
        assert ours.intercept_ == pytest.approx(theirs.intercept_, abs=0.02)


@pytest.mark.parametrize("make", [NuSVC, NuSVR, OneClassSVM])
def test_a_matrix_need_not_fit(make):
    X, y = blobs(3000)
    whole, cached = (make(memory_limit=size).fit(X, y) for size in ("1GB", "32MB"))
    assert np.abs(whole.predict(X) - cached.predict(X)).mean() < 0.01


def test_an_infeasible_nu_is_an_error_in_a_fit_and_a_failure_in_a_search():
    X, y = blobs(200)[0], np.arange(200) % 5 == 0
    with pytest.raises(ValueError, match=r"nu=0.5 is infeasible.*at most 0.4"):
        NuSVC().fit(X, y)
    with pytest.raises(ValueError, match="at most 1"):
        NuSVR(nu=2).fit(X, y)
    with pytest.warns(UserWarning, match="1 of 2 candidates failed"):
        search = TunedSVC(search="grid", space={"nu": [0.2, 0.5], "gamma": 0.1}).fit(X, y)
    assert "infeasible" in search.cv_results_["failure"][1]


@pytest.mark.parametrize(
    ("tuned", "plain", "data", "more"),
    [(TunedSVC, svm.NuSVC, blobs(250), {}), (TunedSVR, svm.NuSVR, curve(250), {"C": [1, 5]})],
)
def test_a_grid_over_nu_scores_as_grid_search_cv(tuned, plain, data, more, tmp_path):
    grid = {"nu": [0.3, 0.6], "gamma": [0.05, 0.3]} | more
    ours = tuned(search="grid", space=grid, scale=None).fit(*data)
    theirs = GridSearchCV(plain(), grid).fit(*data).cv_results_
    assert ours.cv_results_["params"] == theirs["params"]
    assert ours.cv_results_["mean_test_score"] == pytest.approx(
        theirs["mean_test_score"], abs=0.005
    )
    for twin in (reloaded(ours, tmp_path), clone(ours.best_estimator_).fit(*data)):
        assert twin.predict(data[0]) == pytest.approx(ours.predict(data[0]))


def test_nu_works_with_the_swarms_and_with_calibration():
    search = TunedSVC(space={"nu": svmtune.Range(0.2, 0.6)}, calibration="sigmoid", random_state=0)
    X, y = blobs(200)
    assert sorted(search.fit(X, y).best_params_) == ["gamma", "nu"]
    assert (
        clone(search.best_estimator_).fit(X, y).predict_proba(X) == search.predict_proba(X)
    ).all()


def test_a_formula_may_still_have_a_constant_named_nu():
    search = TunedSVC(kernel="exp(-nu*norm1(x-y))", space={"nu": [0.1], "C": 1}).fit(*blobs(100))
    assert search.best_params_ == {"C": 1, "kernel_params": {"nu": 0.1}}


def test_one_class_scores_are_those_of_fits_to_the_inliers():
    X, y = blobs(240)
    y = np.where(y == y[0], 1, -1)
    search = TunedOneClassSVM(
        space={"nu": 0.2, "gamma": 0.03},
        scale=None,
        scoring=["balanced_accuracy", "roc_auc"],
        refit="roc_auc",
    )
    results, scores = search.fit(X, y).cv_results_, []
    for train, test in StratifiedKFold(5).split(X, y):
        fit = svm.OneClassSVM(nu=0.2, gamma=0.03).fit(X[train][y[train] > 0])
        is_right = fit.predict(X[test]) == y[test]
        scores.append(np.mean([is_right[y[test] == label].mean() for label in (-1, 1)]))
    assert results["mean_test_balanced_accuracy"][0] == pytest.approx(np.mean(scores), abs=0.005)
    assert (y[search.best_estimator_["svm"].support_] == 1).all()


def test_without_labels_it_learns_the_shape_of_the_data(tmp_path):
    X, _ = make_moons(600, noise=0.06, random_state=0)
    search = TunedOneClassSVM(random_state=0).fit(X[:300] * [1, 100])
    assert (search.predict(X[300:] * [1, 100]) == 1).mean() > 0.8
    gaps = np.array([[0.5, 25], [2, 100], [-1, -50], [0, 55]])
    assert (reloaded(search, tmp_path).predict(gaps) == -1).sum() >= 3


LABELS = make_multilabel_classification(300, 10, n_classes=5, random_state=0)
X_CURVE, Y_CURVE = curve(300)
Y_CURVE = Y_CURVE / Y_CURVE.std()
CURVES = X_CURVE, np.column_stack([Y_CURVE, 2 - np.abs(Y_CURVE), np.sin(2 * Y_CURVE)])


@pytest.mark.parametrize(
    ("tuned", "theirs", "data", "scoring"),
    [
        (TunedSVC, MultiOutputClassifier(svm.SVC()), LABELS, "accuracy"),
        (TunedSVC, MultiOutputClassifier(svm.SVC()), LABELS, "f1_macro"),
        (TunedSVR, MultiOutputRegressor(svm.SVR(epsilon=0.1)), CURVES, "r2"),
    ],
)
def test_several_targets_score_as_one_svm_for_each(tuned, theirs, data, scoring, tmp_path):
    space = {"C": [1, 10], "gamma": [0.02]} | ({"epsilon": [0.1]} if tuned is TunedSVR else {})
    ours = tuned(search="grid", space=space, scale=None, scoring=scoring).fit(*data)
    theirs = GridSearchCV(theirs, {f"estimator__{n}": v for n, v in space.items()}, scoring=scoring)
    scores = theirs.fit(*data).cv_results_["mean_test_score"]
    assert ours.cv_results_["mean_test_score"] == pytest.approx(scores, abs=0.005)
    assert ours.score(*data) == pytest.approx(theirs.score(*data), abs=0.005)
    assert (reloaded(ours, tmp_path).predict(data[0]) == ours.predict(data[0])).all()


@pytest.mark.parametrize("kernel", ["rbf", "auto"])
def test_the_default_search_takes_several_targets_in_any_units(kernel):
    X, Y = CURVES
    assert (
        TunedSVR(kernel=kernel, cv=2, random_state=0).fit(X, Y * [1, 1e4, 1e-3]).best_score_ > 0.7
    )
    search = TunedSVC(kernel=kernel, cv=2, scoring="roc_auc", random_state=0).fit(*LABELS)
    assert search.best_score_ > 0.8
    assert search.decision_function(LABELS[0]).shape == LABELS[1].shape


@pytest.mark.parametrize(
    "params",
    [
        {"calibration": "sigmoid"},
        {"class_weight": "balanced"},
        {"device": "cuda"},
    ],
)
def test_what_several_targets_cannot_do_is_refused(params):
    with pytest.raises(ValueError, match="everal targets"):
        TunedSVC(**params).fit(*LABELS)


@pytest.mark.parametrize(
    ("tuned", "data", "budget"),
    [(TunedSVC, load_digits(return_X_y=True), 50), (TunedSVR, curve(800), 25)],
)
@pytest.mark.filterwarnings("ignore:The least populated")
def test_a_budget_of_support_vectors_beats_as_many_random_rows(tuned, data, budget, tmp_path):
    X, y = (part[np.random.default_rng(0).permutation(len(part))] for part in data)

    def fit(n, **more):
        return tuned(cv=2, random_state=0, **more).fit(X[:n], y[:n])

    small = fit(500, max_support_vectors=budget)
    full, few, cut = (
        m.score(X[500:], y[500:]) for m in (fit(500), fit(budget), reloaded(small, tmp_path))
    )
    assert len(small.best_estimator_["svm"].support_) <= budget
    assert full - cut < (full - few) / 3
    assert small.best_score_ == pytest.approx(cut, abs=0.05)


def test_a_budget_that_is_not_reached_changes_nothing():
    X, y = blobs(200)
    free, roomy = (TunedSVC(random_state=0, max_support_vectors=n).fit(X, y) for n in (None, 500))
    assert (free.decision_function(X) == roomy.decision_function(X)).all()


def test_a_few_targets_steer_in_the_units_of_all_and_every_target_is_scored(monkeypatch):
    X, Y = CURVES[0], np.tile(Y_CURVE[:, None], 5)
    even, mixed = (TunedSVR(random_state=0).fit(X, Y * s) for s in (1, [1, 1e3, 1, 1e3, 1e3]))
    assert mixed.best_score_ == pytest.approx(even.best_score_, abs=1e-3)
    stop_on_all_rows(monkeypatch, len(X))
    Y[:, 1::2] = np.random.default_rng(0).normal(size=(300, 2))
    assert TunedSVR(time_limit=1000, random_state=0).fit(X, Y).best_score_ < 0.65
