"""Groups are never split, and folds or scorers that cannot work are refused before any fit."""

import numpy as np
import pytest
from oracles import blobs, curve
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from svmtune import KernelSearchSVC, KernelSearchSVR, TunedSVC, TunedSVR
from svmtune.svm.working_sets import WorkingSetSolver

pytestmark = pytest.mark.usefixtures("short_finals")

ONE = {"search": "grid", "space": {"C": 10, "gamma": 0.5}}


@pytest.fixture
def no_fitting(monkeypatch):
    monkeypatch.setattr(WorkingSetSolver, "solve", lambda *_: pytest.fail("A fit was started."))


def near_copies():
    """Five copies of each row, with labels that only a copy gives away."""
    random = np.random.default_rng(0)
    groups = np.tile(np.arange(30), 5)
    X = random.normal(size=(30, 10))[groups] + random.normal(0, 0.01, (150, 10))
    return X, groups % 2, groups


@pytest.mark.parametrize(
    "search",
    [
        TunedSVC(calibration="sigmoid", **ONE),
        TunedSVR(search="grid", space={"C": 1, "gamma": 1, "epsilon": 0.1}),
        KernelSearchSVC(n_candidates=2, search_rows=50, calibration="sigmoid", space={"C": 1}),
        KernelSearchSVR(n_candidates=2, grammar="paper", search_rows=50, space={"C": 1}),
    ],
    ids=lambda search: type(search).__name__,
)
def test_no_fold_of_any_stage_has_a_group_on_both_sides(search):
    trained_on, crossings = [], []

    class Spy(FunctionTransformer):
        def fit_transform(self, X, y=None):
            self.groups_ = set(X[:, 0])
            trained_on.append(len(self.groups_))
            return X[:, 1:]

        def transform(self, X):
            crossings.extend(self.groups_ & set(X[:, 0]))
            return X[:, 1:]

    X, y, groups = near_copies()
    search.set_params(preprocessor=Spy(), cv=2, random_state=0)
    search.fit(np.column_stack([groups, X]), y, groups=[f"subject {each}" for each in groups])
    assert min(trained_on) < max(trained_on) == 30
    assert not crossings


@pytest.mark.parametrize("is_routed", [False, True])
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_groups_reach_a_search_inside_an_outer_cross_validation(in_pipeline, is_routed):
    X, y, groups = near_copies()
    search = TunedSVC(**ONE, clean=False)  # It would find the groups by itself.
    model = make_pipeline(StandardScaler(), search) if in_pipeline else search
    given = {"params": {"groups": groups}}
    if not is_routed:
        given = {"groups": groups, "params": {"tunedsvc__" * in_pipeline + "groups": groups}}
    with config_context(enable_metadata_routing=is_routed):
        results = cross_validate(model, X, y, cv=GroupKFold(3), return_estimator=True, **given)
    for fitted in results["estimator"]:
        assert (fitted[-1] if in_pipeline else fitted).best_score_ < 0.8
    assert TunedSVC(**ONE, clean=False).fit(X, y).best_score_ == 1


def test_weights_are_routed_on_request():
    (X, y), weights, cv = blobs(90), np.linspace(0.1, 5, 90), KFold(2)
    search = TunedSVC(scoring="balanced_accuracy", scale="standard", **ONE)
    with config_context(enable_metadata_routing=True):
        search.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        results = cross_validate(search, X, y, cv=cv, params={"sample_weight": weights})
    for score, (train, test) in zip(results["test_score"], cv.split(X), strict=True):
        search.fit(X[train], y[train], weights[train])
        assert score == search.score(X[test], y[test], weights[test])


@pytest.mark.usefixtures("no_fitting")
@pytest.mark.parametrize("kind", [TunedSVC, KernelSearchSVC])
def test_groups_are_never_ignored(kind):
    X, y, groups = near_copies()
    with pytest.raises(ValueError, match=r"Fold 0 has the group 0 on both sides.*GroupKFold"):
        kind(cv=KFold(3)).fit(X, y, groups=groups)
    with pytest.raises(ValueError, match="only 3 groups, too few for 5 folds"):
        kind().fit(X, y, groups=groups % 3)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        kind().fit(X, y, groups=groups[1:])
    with pytest.raises(ValueError, match="groups"):
        kind(cv=GroupKFold()).fit(X, y)
    with pytest.raises(ValueError, match="groups has no value for row 0"):
        kind(cv=KFold(3)).fit(X, y, groups=np.where(groups, groups, np.nan))
    with pytest.raises(ValueError, match="groups has no value for row 0"):
        kind().fit(X, y, groups=[None, *map(str, groups[1:])])
    with pytest.raises(ValueError, match="groups cannot be sorted, because they mix int, str"):
        kind().fit(X, y, groups=np.array([1, "a"] * 75, object))


@pytest.mark.usefixtures("no_fitting")
@pytest.mark.parametrize(
    ("search", "metric"),
    [
        (TunedSVC(scoring="roc_auc"), "roc_auc"),
        (KernelSearchSVC(scoring="roc_auc"), "roc_auc"),
        (TunedSVC(scoring=["accuracy", "roc_auc"], refit="accuracy"), "roc_auc"),
        (TunedSVR(), "r2"),
        (KernelSearchSVR(), "r2"),
    ],
)
def test_leave_one_out_refuses_a_metric_that_needs_several_rows(search, metric):
    with pytest.raises(ValueError, match=f"1 held-out row, cannot be scored by {metric}"):
        search.set_params(cv=LeaveOneOut()).fit(*blobs(30))


def test_a_fold_goes_with_the_last_of_its_rows():
    (X, y), kept = blobs(30), np.arange(30) % 3 > 0
    weighted = TunedSVC(cv=LeaveOneOut(), **ONE).fit(X, y, kept)
    assert weighted.best_score_ == clone(weighted).fit(X[kept], y[kept]).best_score_
    sampled = KernelSearchSVC(n_candidates=1, search_rows=20, space={"C": 1}, cv=LeaveOneOut())
    assert sampled.set_params(random_state=0).fit(X, y).n_search_rows_ == 20
    with pytest.raises(ValueError, match="No fold has both its sides among the 20 rows"):
        weighted.set_params(cv=[(kept, ~kept)]).fit(X, y, kept)


def test_leave_one_out_takes_a_metric_of_single_rows():
    search = TunedSVR(cv=LeaveOneOut(), scoring="neg_mean_absolute_error", search="grid")
    search.set_params(space={"C": 10, "gamma": 0.1, "epsilon": 0.1}).fit(*curve(30))
    assert search.n_splits_ == 30
    assert -2 < search.best_score_ < 0


@pytest.mark.usefixtures("no_fitting")
def test_a_fold_without_a_class_that_the_metric_needs_is_named_with_it():
    X, y = blobs(40)[0], np.array(["rare"] * 2 + ["usual"] * 38)
    with pytest.raises(ValueError, match=r"Fold 1, .* by roc_auc.* no row of the class 'rare'"):
        TunedSVC(cv=KFold(4), scoring="roc_auc").fit(X, y)


@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize("n_classes", [1, 2])
@pytest.mark.parametrize("calibration", [None, "sigmoid"])
@pytest.mark.parametrize(
    "search", [TunedSVC(), KernelSearchSVC(n_candidates=1, space={"C": 1})], ids=["rbf", "any"]
)
def test_a_class_of_one_row_works(search, calibration, n_classes):
    X, y = blobs(50)
    y = np.append(y[:-1] % n_classes, 7)
    search.set_params(calibration=calibration, cv=3, random_state=0).fit(X, y)
    assert search.classes_[-1] == 7
    assert 0.7 < search.best_score_ < 1


@pytest.mark.usefixtures("no_fitting")
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"scoring": "f1_marco"}, "Did you mean 'f1_macro'"),
        ({"scoring": "f1"}, "cannot be scored by f1: it is for two classes"),
        (
            {"kernel": "rbf", "scoring": lambda model, X, y: model.predict_proba(X)},
            "with calibration, probabilities",
        ),
        ({"scoring": lambda model, X, y: {"a": 1}}, "Pass a dict of scorers"),
        ({"scoring": lambda truth, predictions: 1}, r"function \(estimator, X, y\)"),
        ({"scoring": 3}, "A scoring is a name or a function"),
        ({"scoring": []}, "at least one metric"),
        ({"scoring": ["accuracy", len]}, "Use a dict for callables"),
        ({"scoring": ["accuracy", "f1_macro"]}, r"the metric to follow \(accuracy, f1_macro\)"),
        ({"preprocessor": "pca"}, "preprocessor must be a transformer"),
        ({"cv": 1}, "at least 2 folds"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        TunedSVC(**settings).fit(*blobs(60, 3))


def test_a_candidate_that_its_scorer_refuses_is_recorded_with_the_reason():
    def picky(model, X, y):
        if len(set(model.predict(X))) == 1:
            raise ZeroDivisionError("one class")
        return model.score(X, y)

    search = TunedSVC(search="grid", space={"C": 1, "gamma": [1e9, 0.1]}, scoring=picky)
    with pytest.warns(UserWarning, match="1 of 2 candidates failed"):
        results = search.fit(*blobs(100)).cv_results_
    assert results["failure"] == ["Scoring by score failed with ZeroDivisionError: one class", ""]
    assert results["rank_test_score"].tolist() == [2, 1]
    with pytest.raises(ValueError, match="refit chose candidate 0, which failed"), pytest.warns():
        search.set_params(refit=lambda results: 0).fit(*blobs(100))


def test_a_scorer_that_takes_no_weights_is_pointed_out():
    search = TunedSVC(scoring=lambda model, X, y: model.score(X, y), **ONE)
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        search.fit(*blobs(40), sample_weight=np.arange(1, 41))
