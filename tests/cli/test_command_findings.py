"""Data that makes a score mislead: what is done about it, and where each finding is shown."""

import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest
from commands import refusal, result_of, svmtune, written

from svmtune import DataWarning, load

pytestmark = pytest.mark.filterwarnings("default")
GRID = ("--log2c", "0,6,3", "--log2g", "-3,1,2")


@pytest.fixture
def random():
    return np.random.default_rng(0)


def found(result, kind):
    (finding,) = (each for each in result["findings"] if each["kind"] == kind)
    return finding


def suggested(finding):
    return shlex.split(re.search(r"--.*(?=\.$)", finding["message"])[0])


def kinds(result):
    return [each["kind"] for each in result["findings"]]


def actions(result):
    return {each["kind"]: each["action"] for each in result["findings"] if each["action"]}


def test_oversampled_noise(tmp_path, random):
    X, y = random.normal(size=(300, 6)), np.arange(300) < 30
    rows = np.r_[30:300, np.arange(270) % 30]
    result = result_of("tune", data := written(tmp_path, X[rows], kind=y[rows]), *GRID)
    assert (actions(result), result["fold_rule"]) == ({"copies": "grouped"}, "copies")
    assert result["cv_score"] < 0.65
    warned = result_of("tune", data, "--no-clean", *GRID)
    assert (actions(warned), warned["fold_rule"], warned["cv_score"] > 0.95) == ({}, None, True)
    assert "270 of the 540 rows" in found(warned, "copies")["message"]


def test_a_patient_in_several_folds(tmp_path, random):
    patient = np.arange(400) // 10
    X = random.normal(size=(40, 6))[patient] + 0.2 * random.normal(size=(400, 6))
    data = written(tmp_path, X, patient=1000 + patient, kind=random.permutation(40)[patient] % 2)
    result = result_of("tune", data, "--outer-cv", 3, *GRID)
    assert actions(result) == {"identifier": "grouped_and_dropped"}
    assert max(result["cv_score"], result["outer_cv_score"]) < 0.65
    assert result_of("tune", data, "--leave-one-out", *GRID)["n_folds"] == 40
    warned = result_of("tune", data, *suggested(found(result, "identifier")), *GRID)
    assert suggested(found(warned, "identifier")) == ["--groups", "patient"]
    assert warned["cv_score"] > 0.95


def test_unrelated_random_walks_are_scored_in_the_order_of_time(tmp_path, random):
    walks, days = random.normal(size=(400, 5)).cumsum(0), pd.date_range("2022-01-01", periods=400)
    data = written(tmp_path, walks[:300, :4], day=days[:300], y=walks[:300, 4])
    test = written(tmp_path, walks[300:, :4], "test.csv", day=days[300:], y=walks[300:, 4])
    result = result_of("tune", data, "--outer-cv", 2, *GRID)
    assert actions(result) == {"drift": "time_order"}
    assert max(result["cv_score"], result["outer_cv_score"]) < 0
    assert result_of("tune", data, *suggested(found(result, "drift")), *GRID)["cv_score"] > 0.8
    run = svmtune("tune", data, "--time", 5, "--no-clean", "--test", test, *GRID)
    assert re.search(r"Folds +5, in the order of time", run.stdout)
    assert f"{result['cv_score']:.4g}" in run.stdout
    assert run.stderr == ""
    assert "--time 6 names none" in refusal("tune", data, "--time", 6)
    assert '--time "dya" names none' in refusal("tune", data, "--time", "dya")
    assert "cannot be used with --time" in refusal("tune", data, "--time", "day", "--groups", "f0")


@pytest.mark.parametrize("spelled", [int, "case{}".format])
def test_a_running_id_is_no_feature_and_later_files_may_lack_it(tmp_path, random, spelled):
    X, ids = random.uniform(-2, 2, (600, 2)), [*map(spelled, range(1, 601))]
    y = np.sin(2 * X[:, 0]) * X[:, 1] + random.normal(0, 0.1, 600)
    data = written(tmp_path, X[:400], Id=ids[:400], y=y[:400])
    test = written(tmp_path, X[400:], "test.csv", Id=ids[400:], y=y[400:])
    run = svmtune("tune", data, "--test", test, "-o", tmp_path / "model", "--json", *GRID)
    result = json.loads(run.stdout)
    assert (actions(result), result["test_score"] > 0.97) == (
        {"running_id": "dropped_column"},
        True,
    )
    assert run.stderr == f"Warning: {found(result, 'running_id')['message']}\n"
    bare = written(tmp_path, X[400:], "bare.csv", y=y[400:])
    first, second = (svmtune("predict", tmp_path / "model", each) for each in (test, bare))
    assert (first.stdout, first.stderr, second.stderr) == (second.stdout, "", "")
    with pytest.warns(DataWarning, match="It is no feature"):
        again = load(tmp_path / "model").fit(pd.read_csv(data).drop(columns="y"), y[:400])
    assert again.best_score_ == pytest.approx(result["cv_score"], abs=1e-3)
    assert [each["action"] for each in again.findings_] == ["dropped_column"]


def test_a_leak_is_named_in_every_output(tmp_path, random):
    X, y = random.normal(size=(300, 6)), random.integers(2, size=300)
    data = written(tmp_path, X, status=np.array(["kept", "left"])[y], kind=y)
    leak = found(result_of("tune", data, *GRID), "leak")
    run = svmtune("tune", data, *GRID, "--report", tmp_path / "page.html", "-o", tmp_path / "model")
    assert run.stderr == f"Warning: {leak['message']}\n"
    assert leak["message"] in run.stdout
    assert leak["message"] in svmtune("info", tmp_path / "model").stdout
    assert "gives the target away" in (tmp_path / "page.html").read_text("utf-8")
    assert kinds(result_of("tune", data, *suggested(leak), *GRID)) == ["no_better"]


def test_a_rare_class_in_noise(tmp_path, random):
    data = written(tmp_path, random.normal(size=(300, 6)), kind=np.arange(300) % 10 == 0)
    result, summary = result_of("tune", data, *GRID), svmtune("tune", data, *GRID).stdout
    assert (result["cv_score"], result["baseline_score"]) == pytest.approx((0.9, 0.9))
    assert kinds(result) == ["no_better", "one_class"]
    for words in ("Baseline       90.00%", "standard error 0.00%", "no better", "one class"):
        assert words in summary
    options = "--class-weight", "balanced", "--scoring", "balanced_accuracy"
    assert kinds(result_of("tune", data, *options, *GRID)) == ["no_better"]


def test_a_row_of_totals(tmp_path, random):
    X = 50 + 10 * random.normal(size=(200, 3))
    table = np.c_[X, 3 * X[:, 0] + X[:, 1] + random.normal(size=200)]
    result = result_of("tune", written(tmp_path, np.vstack([table, table.sum(axis=0)])))
    assert (found(result, "totals")["rows"], actions(result)) == ([201], {"totals": "dropped_rows"})
    assert result["cv_score"] == result_of("tune", written(tmp_path, table))["cv_score"] > 0.99


def test_a_code_for_missing_values(tmp_path, random):
    X = random.normal(size=(400, 2))
    y, X[::25, 0] = (X**2).sum(axis=1) > 1.4, -9999
    result = result_of("tune", data := written(tmp_path, X, kind=y), *GRID)
    assert actions(result) == {"missing_code": "read_as_gap"}
    warned = result_of("tune", data, "--no-clean", "--scale", "standard", *GRID)
    mended = result_of("tune", data, *suggested(found(warned, "missing_code")), *GRID)
    assert result["cv_score"] == mended["cv_score"] >= 0.94 > warned["cv_score"]


def test_a_code_in_the_target_drops_test_rows_too(tmp_path, random):
    X = random.normal(size=(200, 2))
    data = written(tmp_path, X, y=np.where(np.arange(200) % 40, X.sum(axis=1), -999))
    result = result_of("tune", data, "--test", data, *GRID)
    assert (actions(result), result["n_test_rows"]) == ({"missing_code": "dropped_rows"}, 195)
    assert min(result["cv_score"], result["test_score"]) > 0.9
