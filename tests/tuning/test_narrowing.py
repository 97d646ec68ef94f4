"""On large data the default search goes through subsamples."""

import numpy as np
import pytest
from commands import result_of, svmtune
from oracles import blobs, curve
from sklearn import svm
from sklearn.model_selection import cross_val_score

from svmtune import NestedSwarm, Range, TunedSVC, TunedSVR, load, save
from svmtune.runtime.threads import StoppedError
from svmtune.tuning import config
from svmtune.tuning.stages import StagedEvaluator

X, Y = blobs(1700)
SWARM = NestedSwarm(narrow_above=200)


def narrowing(**settings):
    return TunedSVC(search=SWARM, scale=None, random_state=0, **settings)


def test_the_scores_come_from_every_row(tmp_path):
    search = narrowing().fit(X, Y)
    assert search.narrowed_on_ == [106, 425]
    theirs = cross_val_score(svm.SVC(**search.best_params_), X, Y).mean()
    assert search.best_score_ == pytest.approx(theirs, abs=0.002)
    plain = TunedSVC(scale=None, random_state=0).fit(X, Y)
    assert plain.narrowed_on_ == []
    assert search.best_score_ > plain.best_score_ - 0.005
    assert len(search.cv_results_["params"]) < len(plain.cv_results_["params"])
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


def test_a_subsample_with_too_few_groups_is_skipped():
    groups = np.r_[np.arange(3), 3 + np.arange(1697) % 2]
    search = narrowing().fit(X, Y, groups=groups)
    assert (search.narrowed_on_, search.n_splits_) == ([], 5)


def test_a_stop_keeps_the_last_stage_with_a_result(monkeypatch):
    run_job = StagedEvaluator.run

    def out_of_time_on_all_rows(evaluator, *work):
        if len(evaluator._data) == len(Y):
            raise StoppedError
        run_job(evaluator, *work)

    monkeypatch.setattr(StagedEvaluator, "run", out_of_time_on_all_rows)
    search = narrowing(time_limit=1000).fit(X, Y)
    assert (search.stop_reason_, search.narrowed_on_) == ("time_limit", [106])
    assert search.best_estimator_["svm"].support_.max() > 1600


def test_a_checkpoint_holds_every_stage(tmp_path, monkeypatch):
    first = narrowing(checkpoint=tmp_path).fit(X, Y)
    monkeypatch.setattr(StagedEvaluator, "run", lambda *_: pytest.fail("A job ran again."))
    assert narrowing(checkpoint=tmp_path).fit(X, Y).best_params_ == first.best_params_


def test_the_command_says_so(monkeypatch):
    monkeypatch.setitem(config.STRATEGIES, "npso", lambda: SWARM)
    assert result_of("tune", "sample:breast-cancer")["narrowed_on"] == [142]
    words = "ranges were narrowed on 142 rows; the scores are from 569 rows"
    assert words in svmtune("tune", "sample:breast-cancer").stdout
