"""The expected score, against chance on noise and against new rows elsewhere."""

import numpy as np
import pytest
from commands import result_of, svmtune, written
from oracles import blobs
from sklearn.datasets import make_classification, make_friedman1
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import f1_score, make_scorer

from svmtune import TunedSVC, TunedSVR, load, save

pytestmark = pytest.mark.filterwarnings("ignore::svmtune.DataWarning")
SELECTING = {"preprocessor": SelectKBest(), "space": {"preprocessor__k": [2, 10, 50]}}
X, Y = make_classification(6000, 8, n_informative=4, weights=[0.85], flip_y=0.15, random_state=1)
TRAIN, NEW = slice(600), slice(600, None)


@pytest.mark.parametrize(
    ("kernel", "shape", "params"),
    [
        ("auto", (60, 30), {}),
        ("auto", (60, 30), {"threshold": "accuracy"}),
        ("rbf", (60, 30), {}),
        ("rbf", (50, 300), SELECTING),
        ("rbf", (60, 30), {"threshold": "accuracy"}),
        ("rbf", (30, 10), {"scoring": "roc_auc", "cv": "leave-one-out"}),
    ],
    ids=["auto", "auto with threshold", "plain", "selection", "threshold", "pooled"],
)
def test_on_noise_it_is_chance(kernel, shape, params):
    random, found = np.random.default_rng(0), []
    for seed in range(30):
        noise = random.normal(size=shape), random.permutation(shape[0]) % 2
        search = TunedSVC(kernel=kernel, random_state=seed, n_jobs=1, **params).fit(*noise)
        found.append((search.best_score_, search.expected_score_, *search.expected_score_interval_))
    best, expected, low, high = np.transpose(found)
    assert kernel == "auto" or best.mean() > 0.54  # "auto" does not pick its winner by accuracy.
    assert expected.mean() == pytest.approx(0.5, abs=0.03)
    assert np.mean((low <= 0.5) & (high >= 0.5)) >= 0.8


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"threshold": "recall=0.9"},
        {"threshold": -1.0},
        {"calibration": "sigmoid", "class_weight": "balanced"},
        {"max_support_vectors": 4},
        {"solver": "low-rank", "rank": 20},
        {"cv": [(np.arange(400), np.arange(400, 600))]},
    ],
    ids=lambda params: "-".join(params),
)
def test_it_is_for_the_delivered_model(params):
    n_missed = 0
    for draw in range(3):
        is_train = np.arange(len(Y)) // 600 == draw
        search = TunedSVC(random_state=0, **params).fit(X[is_train], Y[is_train])
        low, high = search.expected_score_interval_
        assert low < search.expected_score_ < high < low + 0.25
        n_missed += not low <= search.score(X[~is_train], Y[~is_train]) <= high
    assert n_missed <= 1  # A 95% interval may miss.


def test_a_users_scorer_sees_the_threshold_too():
    def own(estimator, X, y):
        return np.mean(estimator.predict(X) == y)

    search = TunedSVC(scoring=own, threshold="recall=0.9", random_state=0).fit(X[TRAIN], Y[TRAIN])
    assert search.best_score_ > search.expected_score_ + 0.1
    low, high = search.expected_score_interval_
    assert low <= own(search, X[NEW], Y[NEW]) <= high


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
def test_regression(scoring):
    X, y = make_friedman1(3000, noise=1, random_state=0)
    search = TunedSVR(scoring=scoring, random_state=0).fit(X[:300], y[:300])
    low, high = search.expected_score_interval_
    assert low <= search.score(X[300:], y[300:]) <= high
    assert search.expected_score_ == pytest.approx(search.best_score_, rel=0.05)


def test_weights_of_whole_numbers_count_as_they_do_in_the_score():
    weights = np.where(Y, 6, 1)
    search = TunedSVC(random_state=0).fit(X[TRAIN], Y[TRAIN], sample_weight=weights[TRAIN])
    low, high = search.expected_score_interval_
    assert low <= np.average(search.predict(X[NEW]) == Y[NEW], weights=weights[NEW]) <= high


def test_it_is_kept_in_a_file_and_needs_a_refit(tmp_path):
    search = TunedSVC(scoring=make_scorer(f1_score), random_state=0).fit(*blobs())
    save(search, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.expected_score_ == search.expected_score_ > 0.7
    assert loaded.expected_score_interval_ == search.expected_score_interval_
    assert np.isnan(search.set_params(refit=False).fit(*blobs()).expected_score_)


def test_the_command_leads_with_it(tmp_path):
    train, test = (
        written(tmp_path, X[rows], f"{rows.stop}.csv", y=Y[rows]) for rows in (TRAIN, NEW)
    )
    tune = "tune", train, "--threshold", "recall=0.9", "-o", tmp_path / "model"
    result = result_of(*tune)
    assert [*result][:2] == ["expected_score", "expected_score_interval"]
    assert result_of("info", tmp_path / "model")["expected_score"] == result["expected_score"]
    lead = f"Expected       {result['expected_score']:.2%} accuracy on new rows, 95% interval"
    assert svmtune(*tune).stdout.startswith(lead)
    assert svmtune("info", tmp_path / "model").stdout.startswith(lead)
    with_test = svmtune(*tune, "--test", test).stdout
    assert with_test.startswith(lead)
    assert with_test.splitlines()[2].startswith("Test accuracy")


def test_a_leak_stands_beside_the_score(tmp_path):
    data = written(tmp_path, X[TRAIN], refund=Y[TRAIN] * 9.0, y=Y[TRAIN])
    score, finding = svmtune("tune", data).stdout.splitlines()[:2]
    assert score.startswith("Expected")
    assert '"refund" gives the target away' in finding


def test_test_rows_can_lift_a_doubt(tmp_path):
    random = np.random.default_rng(1)
    y = np.arange(3030) % 2
    X = random.normal(size=(3030, 20)) + 0.3 * y[:, None]
    train, test = written(tmp_path, X[:30], y=y[:30]), written(tmp_path, X[30:], "t.csv", y=y[30:])
    assert [each["kind"] for each in result_of("tune", train)["findings"]] == ["no_better"]
    tested = result_of("tune", train, "--test", test)
    assert tested["test_interval"][0] > 0.55
    assert tested["findings"] == []


def test_unrelated_random_walks_show_that_nothing_was_learned():
    walks = np.random.default_rng(0).normal(size=(600, 5)).cumsum(axis=0)
    search = TunedSVR(time=0, random_state=0).fit(np.c_[np.arange(600), walks[:, 1:]], walks[:, 0])
    assert search.expected_score_ < 0
    assert "no_better" in [each["kind"] for each in search.findings_]


def test_candidates_that_fail_wildly_on_later_rows_cost_the_winner_nothing():
    random = np.random.default_rng(15)
    walk, other = random.normal(size=300).cumsum(), random.normal(size=300)
    X = np.c_[np.arange(300), walk + 0.2 * random.normal(size=300), other]
    y = walk + other + 0.3 * random.normal(size=300)
    search = TunedSVR(time=0, random_state=0).fit(X[:250], y[:250])
    assert search.expected_score_ == pytest.approx(search.score(X[250:], y[250:]), abs=0.05)


@pytest.mark.parametrize("scoring", ["roc_auc", "precision", "f1_macro", "balanced_accuracy"])
def test_folds_that_agree_by_luck_still_leave_an_interval(scoring):
    X = np.random.default_rng(0).normal(size=(30, 2)) + 9 * (np.arange(30) % 3 == 0)[:, None]
    search = TunedSVC(scoring=scoring, random_state=0).fit(X, 1 * (np.arange(30) % 3 == 0))
    assert search.best_score_ == 1
    assert 0.6 < search.expected_score_interval_[0] < 0.9
