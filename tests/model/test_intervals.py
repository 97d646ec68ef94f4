"""Prediction intervals, on data whose noise is known."""

import io

import numpy as np
import pandas as pd
import pytest
from commands import svmtune as command
from hypothesis import given
from hypothesis import strategies as st

import svmtune
from svmtune import TunedSVC, TunedSVR
from svmtune.model.intervals import Intervals


def funnel(n_rows, seed):
    random = np.random.default_rng(seed)
    X = random.uniform(1, 10, (n_rows, 2))
    return X, 10 * X[:, 0] * (1 + 0.1 * random.normal(size=n_rows))


@pytest.fixture(scope="module")
def search():
    return TunedSVR(kernel="rbf", random_state=0).fit(*funnel(1500, 0))


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_they_hold_their_level_in_every_quarter_and_widen_with_the_noise(search, level):
    X, y = funnel(8000, 1)
    order = np.argsort(search.predict(X))
    lower, upper = search.predict_interval(X[order], level).T
    is_inside = (lower <= y[order]) & (y[order] <= upper)
    assert is_inside.mean() == pytest.approx(level, abs=0.035)
    assert is_inside.reshape(4, -1).mean(axis=1) == pytest.approx(level, abs=0.06)
    assert (upper - lower)[-800:].mean() > 4 * (upper - lower)[:800].mean()


@given(st.integers(2, 100), st.floats(0.01, 0.99))
def test_one_bin_is_the_conformal_rank(n_rows, level):
    errors = np.random.default_rng(n_rows).permutation(n_rows) + 1.0
    intervals = Intervals.fit(np.zeros(n_rows), errors, np.ones(n_rows))
    if (rank := np.ceil(level * (n_rows + 1) - 1e-9)) > n_rows:
        with pytest.raises(ValueError, match="too few for a level above"):
            intervals.around(np.zeros(1), level)
    else:
        assert intervals.around(np.array([5.0]), level).tolist() == [[5 - rank, 5 + rank]]


def test_rows_count_by_their_weights():
    errors, weights = np.tile([1.0, 10.0], 50), np.tile([19.0, 1.0], 50)
    assert Intervals.fit(np.zeros(100), errors, weights).around(np.zeros(1), 0.9)[0, 1] == 1


def test_they_are_kept_in_the_file_and_printed_by_the_command(search, tmp_path):
    X = funnel(20, 2)[0]
    svmtune.save(search, model := tmp_path / "model")
    assert np.array_equal(svmtune.load(model).predict_interval(X), search.predict_interval(X))
    np.savetxt(rows := tmp_path / "new.csv", X, delimiter=",")
    table = pd.read_csv(io.StringIO(command("predict", model, rows, "--interval", 0.8).stdout))
    assert [*table] == ["prediction", "lower", "upper"]
    assert table.to_numpy()[:, 1:] == pytest.approx(search.predict_interval(X, 0.8))
    for level, reason in ((90, "between 0 and 1"), (0.9999, "too few")):
        run = command("predict", model, rows, "--interval", level)
        assert (run.exit_code, run.stdout, reason in run.stderr) == (2, "", True)


def test_each_of_several_targets_has_its_own():
    X, y = funnel(300, 0)
    search = TunedSVR(kernel="rbf", cv=2, random_state=0).fit(X, np.c_[y, 1000 * y])
    widths = np.ptp(search.predict_interval(X), axis=2)
    assert widths[:, 1] == pytest.approx(1000 * widths[:, 0], rel=0.05)


def test_classes_have_none_and_another_fit_of_the_svm_loses_them():
    assert not hasattr(TunedSVC(), "predict_interval")
    X, y = funnel(200, 0)
    search = TunedSVR(kernel="rbf", cv=2, random_state=0).fit(X, y)
    search.best_estimator_.fit(X, 100 * y)
    with pytest.raises(ValueError, match="no held-out errors"):
        search.predict_interval(X)
