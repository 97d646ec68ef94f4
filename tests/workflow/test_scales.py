"""No column is drowned, and no wild cell or target sets a scale."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.datasets import load_digits, make_friedman1
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import MinMaxScaler, StandardScaler, normalize

from svmtune import SVR, NuSVR, TunedSVC, TunedSVR
from svmtune.data.samples import Samples
from svmtune.data.schema import Schema
from svmtune.features.map_learning import Examples, learn_map
from svmtune.features.scaling import NUMERIC, Scaling, resolve_scale
from svmtune.svm.formulation import Regression
from svmtune.tuning.checkpoint_keys import checkpoint_key, earlier_files
from svmtune.tuning.stage import Stage
from svmtune.workflow.plan import prepare
from svmtune.workflow.settings import Settings
from tests.commands import result_of, svmtune, written

ONE_FIT = {"search": "grid", "space": {"C": 10, "gamma": 0.2, "epsilon": 0.5}}
MAE, MSE = "neg_mean_absolute_error", "neg_mean_squared_error"


def chosen(X):
    return resolve_scale("auto", "rbf", X)


def with_value(values, place, value):
    values = values.copy()
    values[place] = value
    return values


def premiums(n_large):
    random = np.random.default_rng(0)
    X = np.c_[random.normal(50_000, 12_000, (700, n_large)), random.random(700) < 0.08]
    return X, X[:, 0] / 100 + 800 * X[:, -1] + random.normal(0, 30, 700)


def doses():
    random = np.random.default_rng(0)
    dose = random.uniform(0.1, 0.5, 700) * (random.random(700) < 0.08)
    X = np.c_[random.uniform(0, 100, (700, 4)), dose]
    return X, X[:, 0] / 50 + 20 * dose + random.normal(0, 0.2, 700)


def traces():
    random = np.random.default_rng(0)
    X = normalize(random.uniform(0.2, 1, (700, 5)) * [1, 1, 1, 1, 0.001], "l1")
    return X, X[:, 0] + 1000 * X[:, 4]


def two_signals():
    random = np.random.default_rng(0)
    Z = random.normal(size=(700, 4))
    return Z * [10, 10, 1, 1] + [70, 70, 0, 0], Z[:, 0] + Z[:, 1] + random.normal(0, 0.2, 700) > 0


@pytest.mark.parametrize(
    ("data", "least"),
    [(premiums(3), 0.975), (premiums(60), 0.96), (doses(), 0.98), (traces(), 0.99)],
    ids=["flag", "flag beside 60 columns", "dose", "trace share"],
)
def test_a_small_column_beside_large_ones_counts(data, least):
    X, y = data
    assert TunedSVR(random_state=0).fit(X[:400], y[:400]).score(X[400:], y[400:]) > least


def test_the_command_learns_from_a_rare_word(tmp_path):
    X, y = premiums(3)
    file = written(tmp_path, X[:400, :3], smoker=np.where(X[:400, 3], "yes", "no"), y=y[:400])
    assert result_of("tune", file)["cv_score"] > 0.96


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(("share_rated", "n_flagged"), [(1, 32), (1, 1), (0.2, 32), (0.05, 8)])
def test_a_rare_flag_beside_ratings_is_no_corner_pixel(layout, share_rated, n_flagged):
    random = np.random.default_rng(0)
    ratings = random.integers(0, 101, (400, 60)) * (random.random((400, 60)) < share_rated)
    assert chosen(layout(np.c_[ratings, np.arange(400) < n_flagged].astype(float))) == NUMERIC


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
def test_pixels_and_normalised_words_stay_unscaled(layout):
    random, pixels = np.random.default_rng(0), load_digits().data
    for n_rows in (200, 200, 300, 300, 500, 1000, 1797):
        assert chosen(layout(random.permutation(pixels)[:n_rows])) is None
    counts = random.poisson(20 / np.arange(1, 301), (200, 300)).astype(float)
    assert chosen(layout(normalize(counts))) is None


def test_a_wild_cell_does_not_decide_whether_to_scale():
    X = np.random.default_rng(0).uniform(0, 100, (400, 40))
    assert chosen(with_value(X, (17, 0), 1e5)) is None
    assert chosen(with_value(normalize(X ** np.linspace(1, 3, 40)), (17, 0), 1e5)) is None
    X[:, 0] /= 100
    assert chosen(with_value(X, (17, 0), 100)) == NUMERIC


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
def test_the_scaling_is_that_of_the_other_cells(layout):
    X = two_signals()[0]
    oracle = StandardScaler().fit(with_value(X, (17, 0), np.nan))
    scaling = Scaling.fit(NUMERIC, layout(with_value(X, (17, 0), 71_400)))
    assert scaling.divisor == pytest.approx(oracle.scale_, rel=1e-3)
    assert scaling.shift == pytest.approx(oracle.mean_ * (layout is np.asarray), rel=1e-3)


@pytest.mark.parametrize(("name", "kind"), [("standard", StandardScaler), ("minmax", MinMaxScaler)])
def test_a_named_scaling_stays_scikit_learns(name, kind):
    X = with_value(two_signals()[0], (17, 0), 71_400)
    assert Scaling.fit(name, X)(X) == pytest.approx(kind().fit_transform(X))


@pytest.mark.parametrize(
    "params",
    [{}, {"pca": [4]}, {"select": [2]}, {"search": "grid", "space": {"C": 10, "gamma": "scale"}}],
    ids=["default", "pca", "select", "named gamma"],
)
def test_a_wild_cell_costs_no_accuracy_and_is_named(params):
    X, y = two_signals()
    X[17, 0] = 71_400
    search = TunedSVC(random_state=0, **params).fit(X[:400], y[:400])
    assert search.score(X[400:], y[400:]) > 0.93
    (finding,) = search.findings_
    assert (finding["kind"], finding["rows"], finding["columns"]) == ("wild_cell", [17], [0])
    assert finding["action"] is None


@pytest.mark.parametrize(
    "params", [{"kernel": "linear"}, {"space": {"kernel": ["linear", "poly"]}}]
)
def test_a_kernel_that_a_wild_cell_would_pull_does_without_its_row(params):
    X = np.random.default_rng(0).normal(size=(400, 3))
    y = X @ [3, 1, 0]
    search = TunedSVR(random_state=0, **params).fit(with_value(X, (17, 0), 1e4)[:200], y[:200])
    assert [(each["rows"], each["action"]) for each in search.findings_] == [([17], "dropped_rows")]
    assert search.score(X[200:], y[200:]) > 0.99


def test_a_clone_of_the_pipeline_ignores_the_wild_cell_too():
    X, y = two_signals()
    X[17, 0] = 71_400
    search = TunedSVC(search="grid", space={"C": 1, "gamma": 0.2}).fit(X, y)
    again = clone(search.best_estimator_).fit(X, y)
    assert again.decision_function(X) == pytest.approx(search.decision_function(X), abs=0.01)


def test_wild_values_do_not_spoil_a_learned_map():
    X, y = make_friedman1(600, noise=0.5, random_state=0)
    wild = with_value(X[:200], (3, 0), 1e3), with_value(y[:200], 7, 1e5)
    mapped = learn_map(Examples(*wild, False, np.ones(200)), is_for_own_kernel=False)(X)
    plain, learned = (SVR(C=300).fit(Z[:200], y[:200]).score(Z[200:], y[200:]) for Z in (X, mapped))
    assert learned > max(plain, 0.93)


@pytest.mark.parametrize("wild", [1e6, -1e140])
def test_a_wild_target_does_not_loosen_a_single_fit(wild):
    X, y = make_friedman1(3000, noise=1, random_state=0)
    model = SVR(C=100, gamma=0.2, epsilon=0.6).fit(X[:2000], with_value(y[:2000], 7, wild))
    assert model.score(X[2000:], y[2000:]) > 0.92


def test_fits_with_a_wild_target_are_scikit_learns():
    X, y = make_friedman1(200, noise=1, random_state=0)
    Y, params = np.c_[with_value(y, 7, 1e6), with_value(-y, 9, 1e6)], {"C": 100, "gamma": 0.2}
    oracle = np.transpose([svm.SVR(**params).fit(X, each).predict(X) for each in Y.T])
    assert SVR(**params).fit(X, Y).predict(X) == pytest.approx(oracle, abs=0.05)
    oracle = svm.NuSVR(**params).fit(X, Y[:, 0]).predict(X)
    assert NuSVR(**params).fit(X, Y[:, 0]).predict(X) == pytest.approx(oracle, abs=0.05)


@pytest.mark.parametrize(
    ("n_rows", "scoring", "most"), [(200, "r2", 1.65), (200, MSE, 1.65), (1000, MAE, 1.15)]
)
def test_a_wild_target_does_not_steer_a_search(n_rows, scoring, most):
    X, y = make_friedman1(3000, noise=1, random_state=0)
    search = TunedSVR(scoring=scoring, random_state=0)
    search.fit(X[:n_rows], with_value(y[:n_rows], 7, 1e5))
    assert np.abs(search.predict(X[2000:]) - y[2000:]).mean() < most


@pytest.mark.parametrize(("scoring", "guess"), [(MAE, "median"), (MSE, "mean")])
def test_the_baseline_is_the_best_constant_whatever_one_target_is(scoring, guess):
    X, y = make_friedman1(200, random_state=0)
    y = np.exp(y / 8)
    oracle = cross_val_score(DummyRegressor(strategy=guess), X, y, scoring=scoring).mean()
    search = TunedSVR(scoring=scoring, **ONE_FIT)
    assert search.fit(X, y).baseline_score_ == pytest.approx(oracle)
    assert search.fit(X, with_value(y, 7, 1e5)).baseline_score_ == pytest.approx(oracle, rel=0.03)


def test_the_command_names_wild_values_but_leaves_codes_to_their_own_finding(tmp_path):
    X, y = make_friedman1(400, random_state=0)
    X[17, 0], X[20, 0], X[30:36, 1], y[7] = 714, np.nan, -9999, 1e5
    run = svmtune("tune", written(tmp_path, X, y=y), "--scoring", MAE)
    said = " ".join((run.stdout + run.stderr).split())
    assert 'In data row 18, a value lies far beyond the rest of column "f0" (714).' in said
    assert "In data row 8, the target lies far beyond all the others (100000)." in said
    assert "by always answering the median" in said


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
def test_far_targets_that_a_rare_flag_explains_are_not_wild_rows(layout):
    X, y = make_friedman1(400, random_state=0)
    y[:4] += 1000
    for last_column, left_out in ((np.arange(400), [0, 1, 2, 3]), (np.arange(400) < 4, [])):
        plan = prepare(
            Samples(layout(np.c_[X, last_column]), y, schema=Schema(11)), Settings(), Regression
        )
        assert np.setdiff1d(np.arange(400), plan.data.rows).tolist() == left_out


def stage_of(X, y):
    plan = prepare(Samples(X, y), Settings(clean=False), Regression)
    return plan.data.with_scale_chosen(plan.request), Stage(plan.data, 1e-3)


def test_checkpoints_that_took_wild_values_for_ordinary_ones_are_not_used(tmp_path, monkeypatch):
    (tmp_path / "v3-some.jsonl").touch()
    X, y = premiums(3)
    wild_X, wild_y = with_value(X, (17, 0), 1e9), with_value(y, 7, 1e9)
    assert earlier_files(tmp_path, *stage_of(X, y), "finals")
    assert not earlier_files(tmp_path, *stage_of(wild_X, y), "finals")
    assert not earlier_files(tmp_path, *stage_of(X, wild_y), "finals")
    key = checkpoint_key(*stage_of(wild_X, y))
    monkeypatch.setattr("svmtune.features.scaling.tamed", lambda X, cells=None: X)
    assert checkpoint_key(*stage_of(wild_X, y)) != key


def test_the_baseline_of_a_probability_is_each_class_s_share(tmp_path):
    X, y = make_friedman1(80, random_state=0)
    path = written(tmp_path, X, y=np.where(y > 12, "high", "low"))
    said = " ".join(svmtune("tune", path, "--scoring", "neg_log_loss").stdout.split())
    assert "neg_log_loss, by always answering each class's share" in said
