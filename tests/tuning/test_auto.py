"""What `kernel="auto"` learns, chooses and reports."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits, make_friedman1
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, cross_val_score

from svmtune import TunedSVC, TunedSVR
from svmtune.search.job import Trial
from svmtune.tuning.auto import auto_winner

X, Y = make_friedman1(450, 20, noise=0.5, random_state=0)


@pytest.fixture(scope="module")
def model():
    return TunedSVR(cv=3, random_state=0).fit(X[:300], Y[:300])


def test_columns_of_noise_are_found_out(model):
    plain = TunedSVR(kernel="rbf", cv=3, random_state=0).fit(X[:300], Y[:300])
    assert model.best_params_["kernel"] == "learned"
    assert 1 - model.score(X[300:], Y[300:]) < (1 - plain.score(X[300:], Y[300:])) / 5
    assert set(np.argsort(model.feature_importances_)[-5:]) == set(range(5))
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert not hasattr(plain, "feature_importances_")


def test_the_score_is_that_of_the_pipeline_fitted_inside_each_fold(model):
    scores = cross_val_score(clone(model.best_estimator_), X[:300], Y[:300], cv=KFold(3))
    assert model.best_score_ == pytest.approx(scores.mean(), abs=0.01)


def test_a_held_out_target_never_reaches_its_own_prediction():
    def held_out(y):
        search = TunedSVR(kernel="learned", space={"C": 1}, cv=KFold(3), return_out_of_fold=True)
        return search.fit(X[:150], y).out_of_fold_["prediction"][:50]

    changed = np.r_[Y[:50][::-1], Y[50:150]]
    np.testing.assert_allclose(held_out(changed), held_out(Y[:150]), atol=1e-9)


def test_random_labels_stay_at_chance_on_wide_sparse_rows():
    random = np.random.default_rng(0)
    rows = sparse.random(120, 700, 0.2, "csr", random_state=0)
    with warnings.catch_warnings(action="ignore"):
        search = TunedSVC(cv=3, random_state=0).fit(rows, random.permutation(120) % 2)
    assert search.best_score_ < 0.65


def test_a_frames_importances_are_by_column():
    frame = pd.DataFrame(
        {"a": X[:150, 3], "town": np.array([*"uvw"])[np.arange(150) % 3], "b": X[:150, 9]}
    )
    search = TunedSVC(cv=2, random_state=0)
    search.fit(frame, frame["a"] + X[:150, 4] / 4 > 0.6, sample_weight=np.arange(150) % 4)
    assert search.feature_importances_.shape == (3,)
    assert search.feature_importances_.argmax() == 0


def test_on_pixels_it_keeps_up_with_the_rbf_kernel_and_gives_sharp_probabilities():
    rows, digits = load_digits(return_X_y=True)
    train, test = slice(0, None, 3), slice(1, None, 3)
    auto, rbf = (
        TunedSVC(kernel=k, random_state=0).fit(rows[train], digits[train]) for k in ("auto", "rbf")
    )
    assert auto.score(rows[test], digits[test]) > rbf.score(rows[test], digits[test]) - 0.01
    assert log_loss(digits[test], auto.predict_proba(rows[test])) < 0.1
    assert auto.best_score_ == auto.cv_results_["mean_test_score"][auto.best_index_] > 0.95


@pytest.mark.parametrize(
    "settings",
    [
        {"space": {"gamma": [0.1, 1]}},
        {"space": [{"C": 1}, {"C": 2, "gamma": 1}]},
        {"search": "pso"},
        {"search": "grid", "space": {"C": [1, 10]}},
    ],
)
def test_gamma_or_another_search_means_the_rbf_kernel(settings):
    searches = (TunedSVC(random_state=0, **settings, **own) for own in ({}, {"kernel": "rbf"}))
    default, rbf = (search.fit(X[:80, :5], Y[:80] > 14) for search in searches)
    assert (default.best_params_, default.best_score_) == (rbf.best_params_, rbf.best_score_)
    assert not hasattr(default, "predict_proba")


def test_the_learned_kernel_wins_unless_the_rbf_kernel_leads_clearly():
    def trial(kernel, gains):
        return Trial({"kernel": kernel}, 0.8 + np.array([gains]) / 100)

    learned, lucky = trial("learned", [0] * 5), trial("rbf", [4, -2, 3, -4, 1])
    steady = trial("rbf", [1, 1, 0.5, 1, 1])
    assert auto_winner([lucky, learned]) is learned
    assert auto_winner([steady, learned]) is steady
