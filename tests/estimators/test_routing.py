"""With metadata routing on, scorers get what they get from `GridSearchCV`."""

import numpy as np
import pytest
from oracles import blobs
from sklearn import config_context, svm
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate

from svmtune import TunedSVC

GRID = {"C": [0.5, 20], "gamma": [0.3]}
X, Y = blobs(120)
WEIGHTS, COSTS = np.random.default_rng(0).lognormal(size=(2, 120))


@pytest.fixture(autouse=True)
def routing():
    with config_context(enable_metadata_routing=True):
        yield


def accuracy(request):
    return make_scorer(accuracy_score).set_score_request(sample_weight=request)


def neg_cost():
    def cost(truth, predicted, costs):
        return np.mean(costs * (truth != predicted))

    return make_scorer(cost, greater_is_better=False).set_score_request(costs=True)


def searches(**shared):
    theirs = svm.SVC(tol=1e-7).set_fit_request(sample_weight=True)
    ours = TunedSVC(search="grid", space=GRID, scale=None, tol=1e-7, cv=3, **shared)
    return ours, GridSearchCV(theirs, GRID, cv=3, **shared)


def test_each_scorer_gets_the_weights_that_it_asks_for():
    scoring = {"plain": accuracy(False), "weighted": accuracy(True), "aliased": accuracy("costs")}
    ours, theirs = (
        search.fit(X, Y, sample_weight=WEIGHTS, costs=COSTS)
        for search in searches(scoring=scoring, refit="plain", return_train_score=True)
    )
    for key in (f"mean_{side}_{name}" for name in scoring for side in ("test", "train")):
        assert ours.cv_results_[key] == pytest.approx(theirs.cv_results_[key]), key
    assert len({ours.cv_results_[f"mean_test_{name}"][0] for name in scoring}) == 3
    given = {"sample_weight": WEIGHTS}
    assert ours.score(X, Y, **given) == pytest.approx(theirs.score(X, Y, **given))


def test_other_metadata_reaches_a_scorer_cut_to_each_fold():
    ours, theirs = (search.fit(X, Y, costs=COSTS) for search in searches(scoring=neg_cost()))
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
    assert ours.score(X, Y, costs=COSTS) == pytest.approx(theirs.score(X, Y, costs=COSTS))


def test_it_does_so_inside_an_outer_cross_validation():
    ours, theirs = (
        cross_val_score(search, X, Y, cv=2, params={"costs": COSTS}, error_score="raise")
        for search in searches(scoring=neg_cost())
    )
    assert ours == pytest.approx(theirs)


def test_metadata_that_no_scorer_asks_for_is_refused():
    for search in searches(scoring=accuracy(True)):
        with pytest.raises(TypeError, match="costs"):
            search.fit(X, Y, costs=COSTS)


def test_aliased_weights_reach_the_scorer_under_cross_validation():
    ours, theirs = (
        cross_validate(search, X, Y, cv=2, params={"score_weight": WEIGHTS})["test_score"]
        for search in searches(scoring=accuracy("score_weight"))
    )
    assert ours == pytest.approx(theirs)
