"""On large data the default search goes through subsamples."""

import numpy as np
import pytest
from commands import result_of, svmtune
from oracles import blobs, curve, stop_on_all_rows
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

from svmtune import NestedSwarm, Range, TunedSVC, TunedSVR, load, save
from svmtune.kernels import sources
from svmtune.tuning.evaluator import CrossValidator
from svmtune.tuning.schedule import schedule_for
from svmtune.workflow import plan

X, Y = blobs(1700)
SWARM = NestedSwarm(narrow_above=200)


def narrowing(**settings):
    return TunedSVC(search=SWARM, scale=None, random_state=0, **settings)


def test_the_scores_come_from_every_row(tmp_path):
    search = narrowing().fit(X, Y)
    assert search.narrowed_on_ == [106, 425]
    theirs = cross_val_score(svm.SVC(**search.best_params_), X, Y).mean()
    assert search.best_score_ == pytest.approx(theirs, abs=0.002)
    plain = TunedSVC(search=NestedSwarm(narrow_above=None), scale=None, random_state=0).fit(X, Y)
    assert plain.narrowed_on_ == []
    assert search.best_score_ > plain.best_score_ - 0.005
    assert not plain.cv_results_["dropped"].any()
    save(search, tmp_path / "model")
    assert load(tmp_path / "model").narrowed_on_ == [106, 425]


def test_given_values_are_kept_to():
    space = {"C": Range(0.001, 0.01), "gamma": [0.5, 0.1, 2]}
    results = narrowing(space=space).fit(X, Y).cv_results_
    assert 0.001 <= results["param_C"].min() <= results["param_C"].max() <= 0.01
    assert set(results["param_gamma"]) <= {0.1, 0.5, 2}


def test_regression_and_other_kernels_narrow_too():
    assert TunedSVR(search=SWARM, random_state=0).fit(*curve(600)).best_score_ > 0.95
    for kernel in ("linear", "poly"):
        assert narrowing(kernel=kernel).fit(X[:600], Y[:600]).best_score_ > 0.88


@pytest.mark.parametrize("scoring", ["accuracy", "f1", "roc_auc"])
def test_a_candidate_is_scored_exactly_or_says_that_it_was_dropped(scoring):
    search = TunedSVC(kernel="rbf", scoring=scoring, random_state=0).fit(X * 3, Y)
    results = search.cv_results_
    assert search.narrowed_on_ == [425]
    assert results["mean_test_score"].max() == search.best_score_
    assert results["dropped"].sum() > 10
    for params, score, is_dropped in zip(
        *(results[key] for key in ("params", "mean_test_score", "dropped")), strict=True
    ):
        if is_dropped:
            assert score == -np.inf
        else:
            model = clone(search.best_estimator_).set_params(svm=svm.SVC(**params))
            theirs = cross_val_score(model, X * 3, Y, scoring=scoring).mean()
            assert score == pytest.approx(theirs, abs=0.002)


def test_a_search_that_is_cut_short_reports_no_coarse_score(monkeypatch):
    stop_on_all_rows(monkeypatch, len(Y))
    search = TunedSVC(time_limit=1000, random_state=0).fit(X, Y)
    assert search.stop_reason_ == "time_limit"
    assert search.best_score_ == pytest.approx(search.score(X, Y), abs=0.05)


def test_a_function_for_refit_gets_every_score():
    search = TunedSVC(kernel="rbf", refit=lambda results: 7, random_state=0).fit(X[:600], Y[:600])
    assert not search.cv_results_["dropped"].any()


def test_a_stop_keeps_the_last_stage_with_a_result(monkeypatch):
    stop_on_all_rows(monkeypatch, len(Y))
    search = narrowing(time_limit=1000).fit(X, Y)
    assert (search.stop_reason_, search.narrowed_on_) == ("time_limit", [106])
    assert search.best_estimator_["svm"].support_.max() > 1600


def test_a_checkpoint_holds_every_stage(tmp_path, monkeypatch):
    first = narrowing(checkpoint=tmp_path).fit(X, Y)
    monkeypatch.setattr(CrossValidator, "run", lambda *_: pytest.fail("A job ran again."))
    assert narrowing(checkpoint=tmp_path).fit(X, Y).best_params_ == first.best_params_


def test_the_command_says_so(monkeypatch):
    monkeypatch.setitem(plan.STRATEGIES, "npso", lambda: SWARM)
    assert result_of("tune", "sample:breast-cancer")["narrowed_on"] == [142]
    words = "ranges were narrowed on 142 rows; the scores are from 569 rows"
    assert words in svmtune("tune", "sample:breast-cancer").stdout


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("scale", [None, "standard"])
def test_the_last_steps_and_the_refit_measure_the_rows_once(monkeypatch, scale, kind):
    tiled, sizes, (X, y) = sources.tiled, [], blobs(2100)
    monkeypatch.setattr(sources, "_WIDE", 0)  # Narrow rows are measured afresh, which is quicker.
    monkeypatch.setattr(sources, "tiled", lambda n, *rest: sizes.append(n) or tiled(n, *rest))
    search = TunedSVC(kernel="rbf", scale=scale, random_state=0).fit(kind(X), y)
    assert sizes == [525, 2100]
    shared, fresh = search.best_estimator_, clone(search.best_estimator_).fit(kind(X), y)
    np.testing.assert_allclose(*(m.decision_function(kind(X)) for m in (shared, fresh)), atol=0.01)


def test_other_features_on_the_same_rows_are_measured_afresh():
    space = {"C": [1], "gamma": [0.1], "scale": [None, "standard", "minmax"]}
    X, y = blobs(2100)
    search = TunedSVC(search="grid", space=space, cv=2).fit(X, y)
    alone = [
        clone(search).set_params(space=space | {"scale": [each]}).fit(X, y).best_score_
        for each in space["scale"]
    ]
    assert search.cv_results_["mean_test_score"].tolist() == alone
    assert len(set(alone)) == 3


def planned(search, n_rows):
    prepared = search._prepare(*blobs(n_rows), None, None, {})
    return [*map(str, schedule_for(prepared.request, prepared.data).stages)]


def test_the_schedule_is_a_list_that_is_made_before_the_search():
    assert planned(TunedSVC(search="grid"), 20_000) == [
        "20,000 rows, 5 folds, tol 0.001, exact solver, reported: run the strategy"
    ]
    assert planned(TunedSVC(kernel="rbf"), 12_000) == [
        "750 rows, 5 folds, tol 0.1, exact solver, coarse: run the strategy",
        "3,000 rows, 2 folds, tol 0.1, exact solver, coarse: climb from the leaders",
        "3,000 rows, 5 folds, tol 0.001, exact solver, reported: climb in C",
        "12,000 rows, 2 folds, tol 0.1, exact solver, coarse: climb from the leaders",
        "12,000 rows, 5 folds, tol 0.001, exact solver, reported: score the leaders",
    ]


def test_an_unrelated_setting_of_the_swarm_leaves_the_schedule_as_it_is():
    assert planned(TunedSVC(kernel="rbf", search=NestedSwarm(social=1.4)), 1700) == planned(
        TunedSVC(kernel="rbf"), 1700
    )
