"""Real traits that resemble faults, which the checks' actions must leave to the model."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import datasets

from svmtune import TunedSVC, TunedSVR, load, save

pytestmark = pytest.mark.filterwarnings("ignore::svmtune.DataWarning")


@pytest.fixture
def random():
    return np.random.default_rng(1)


def search(y, **params):
    kind = TunedSVR if y.dtype.kind == "f" else TunedSVC
    return kind(random_state=0, n_jobs=1, **params)


def findings(X, y, weights=None, **params):
    return search(y, **params)._prepare(X, y, weights, None, {}).samples.findings


def done(X, y, weights=None, **params):
    return {each["kind"]: each["action"] for each in findings(X, y, weights, **params)}


def score_on_new_rows(X, y):
    """Of a search on the first 300."""
    return search(y).fit(X[:300], y[:300]).score(X[300:], y[300:])


def prices(random, n_rows=300):
    price = random.choice([9, 19, 29, 49, 99, 999], n_rows, p=[0.25, 0.25, 0.2, 0.15, 0.1, 0.05])
    x = random.normal(size=n_rows)
    return np.c_[price, x], 2 * np.log(price) + x + 0.2 * random.normal(size=n_rows)


def test_a_real_price_of_999_keeps_its_effect(random):
    assert score_on_new_rows(*prices(random, 1000)) > 0.95


def test_a_telling_code_neither_hides_its_rows_nor_drowns_its_column(random):
    is_code, (value, x) = random.random(1000) < 0.15, random.normal(size=(2, 1000))
    y = np.where(is_code, 3, value) + x + 0.3 * random.normal(size=1000)
    assert score_on_new_rows(np.c_[np.where(is_code, -999, value), x], y) > 0.93


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_the_indicator_of_a_code_is_saved_and_fitted_again(random, form, tmp_path):
    X, y = prices(random)
    space = {"C": 10, "gamma": 0.5, "epsilon": 0.1}
    model = search(y, search="grid", space=space).fit(form(X), y)
    assert model.best_estimator_["preprocessor"].get_feature_names_out()[-1] == "x0_missing"
    save(model, tmp_path / "model")
    again = load(tmp_path / "model").fit(form(X), y)
    assert again.findings_ == model.findings_
    assert model.score(form(X[X[:, 0] == 999]), y[X[:, 0] == 999]) > 0
    for each in (load(tmp_path / "model"), again):
        np.testing.assert_allclose(each.predict(form(X)), model.predict(form(X)), atol=0.02)


def test_a_telling_code_stays_where_other_gaps_would_share_its_indicator(random):
    X, y = prices(random)
    assert done(X, y, kernel="linear")["missing_code"] == "read_as_gap"
    X[::7, 0] = np.nan
    assert done(pd.DataFrame(X, columns=["price", "x"]), y)["missing_code"] is None


@pytest.mark.parametrize("n_idle", [0, 20])
def test_a_target_of_999_that_the_features_predict_is_kept(random, n_idle):
    tier, x = random.integers(3, size=300), random.normal(size=300)
    y = np.where((tier == 2) & (x > 0.8), 999.0, np.array([19, 29, 49])[tier] + 5 * (x > 0))
    X = np.c_[tier, x, random.normal(size=(300, n_idle))]
    assert done(X, y)["missing_code"] is None
    assert not any(done(X, y).values())
    assert done(X, random.permutation(y))["missing_code"] == "dropped_rows"


def test_codes_in_a_run_of_rows_or_in_whole_rows_are_still_left_out(random):
    X = np.c_[np.arange(300), random.normal(size=(300, 3))]
    y = X[:, 1:].sum(axis=1)
    y[100:120] = X[100:120, 1] = 999
    assert "dropped_rows" in [each["action"] for each in findings(X, y)]


@pytest.mark.parametrize("is_regression", [False, True])
def test_a_category_that_fixes_the_target_stays_a_feature(random, is_regression):
    kinds, effects = random.integers(25, size=600), 3 * random.normal(size=25)
    frame = pd.DataFrame({"product": [f"p{k}" for k in kinds], "x": random.normal(size=600)})
    y = effects[kinds] + 0.1 * random.normal(size=600) if is_regression else effects[kinds] > 0
    assert done(frame[:300], y[:300]) == {"identifier": None}
    assert score_on_new_rows(frame, y) > 0.98


def test_an_id_without_a_name_shows_in_the_other_columns(random):
    ids = np.arange(400) // 10
    X = random.normal(size=(40, 6))[ids] + 0.2 * random.normal(size=(400, 6))
    y = random.permutation(40)[ids] % 2
    assert done(np.c_[X, ids], y) == {"identifier": "grouped_and_dropped"}


@pytest.mark.parametrize("is_regression", [False, True])
def test_a_swept_setting_stays_a_feature(random, is_regression):
    X = np.c_[np.arange(100, 300), random.normal(size=200)]
    y = 2 * X[:, 0] + 0.1 * random.normal(size=200) if is_regression else X[:, 0] > 220
    assert done(X, y)["running_id"] is None
    assert search(y).fit(X, y).score(X, y) > 0.97


def test_a_smooth_sweep_stays_beside_a_column_that_follows_it(random):
    steps = np.arange(200.0)
    assert done(np.c_[steps, steps + 40 * random.normal(size=200)], steps**2)["running_id"] is None


@pytest.mark.parametrize("make", [datasets.make_friedman1, datasets.make_circles])
def test_a_running_number_on_sorted_rows_is_still_dropped(make):
    X, y = make(200, noise=0.05, random_state=0)
    order = y.argsort()
    assert done(np.c_[np.arange(200), X[order]], y[order])["running_id"] == "dropped_column"


@pytest.mark.parametrize(("name", "action"), [("protocol", "shuffled"), ("user_id", None)])
def test_rows_in_blocks_of_a_category_are_shuffled(random, name, action):
    blocks = random.permutation(8).repeat(40)
    frame = pd.DataFrame({name: [f"p{k}" for k in blocks], "x": random.normal(size=320)})
    y = blocks % 2 + frame.x.to_numpy() + random.normal(size=320) > 0.5
    assert done(frame, y).get("sorted_column") == action


def dated(random, trend):
    X = random.normal(size=(160, 3))
    y = X[:, 0] + X[:, 1] + 0.5 * random.normal(size=160) + np.linspace(-trend, trend, 160)
    X[:, 2] += np.linspace(0, 6, 160)
    days = pd.date_range("2020-01-01", periods=160)
    return pd.DataFrame(X, columns=[*"abc"]).assign(day=days), y


def test_dates_without_drift_are_no_fault(random):
    assert not findings(*dated(random, trend=0))


@pytest.mark.parametrize("seed", range(6))
def test_a_trend_is_found_in_few_rows(seed):
    assert done(*dated(np.random.default_rng(seed), trend=1.5)) == {"drift": "time_order"}


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_totals_include_rows_of_weight_zero(random, form):
    table = random.normal(20, size=(100, 4))
    table = np.vstack([table, table.sum(axis=0)])
    (finding,) = findings(form(table[:, 1:]), table[:, 0], 1.0 * (np.arange(101) >= 5))
    assert (finding["kind"], finding["rows"]) == ("totals", [100])
