"""nu, one class, several targets, a budget of support vectors and the permutation test."""

import io

import numpy as np
import pandas as pd
import pytest
from commands import refusal, result_of, svmtune, written
from matplotlib.figure import Figure
from oracles import blobs
from sklearn import metrics, svm
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_predict
from sklearn.multioutput import MultiOutputRegressor

from svmtune import (
    SVC,
    NuSVC,
    NuSVR,
    TunedOneClassSVM,
    TunedSVC,
    load,
    permutation_test,
    report,
    save,
)

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(120, 3)).round(3)
IS_ODD = np.arange(120) % 6 == 0
X_ODD = np.where(IS_ODD[:, None], X + 3 * np.sign(X), X).round(3)
STATES = np.where(IS_ODD, np.where(np.arange(120) % 12, "worn", "broken"), "fine")
LABELS = {"red": np.where(X[:, 0] > 0, "yes", "no"), "big": (X[:, 1] > 0.3).astype(int)}
SIZES = {"width": 2 * X[:, 0] + X[:, 1], "height": 3 * np.sin(X[:, 2])}
FIXED = "--scale", "none", "--space", "gamma=0.2"
ONE_CLASS = "--task", "one-class"
KNOWN = *ONE_CLASS, "--outlier", "worn", "--outlier", "broken"
BOTH = "--target", "red", "--target", "big"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    written(tmp_path, X_ODD, "states.csv", state=STATES)
    written(tmp_path, X, "plain.csv")
    written(tmp_path, X, "labels.csv", **LABELS)
    written(tmp_path, X, "sizes.csv", **SIZES)


def printed(*args):
    run = svmtune(*args)
    assert (run.exit_code, run.stderr) == (0, "")
    return run.stdout


def page(folder):
    return (folder / "page.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("file", "target", "other", "name", "kind"),
    [
        ("labels.csv", "red", "big", "TunedSVC", NuSVC),
        ("sizes.csv", "width", "height", "TunedSVR", NuSVR),
    ],
)
def test_a_model_of_nu_loads_as_its_search(file, target, other, name, kind, tmp_path):
    columns = "--target", target, "--ignore", other
    text = printed(
        "tune", file, *columns, *FIXED, "--space", "nu=0.3", "-o", "m", "--report", "page.html"
    )
    model = load("m")
    assert (type(model).__name__, type(model.best_estimator_["svm"])) == (name, kind)
    assert "nu=0.3" in text
    assert ("C=" in text) == (kind is NuSVR)
    assert "Score landscape" in page(tmp_path)
    assert result_of("info", "m")["best_params"]["nu"] == 0.3


def test_known_outliers_are_scored_and_never_trained_on():
    outputs = "-o", "m", "--test", "states.csv", "--out-of-fold", "held.csv"
    found = result_of(
        "tune",
        "states.csv",
        *KNOWN,
        *FIXED,
        "--space",
        "nu=0.2",
        *outputs,
        "--scoring",
        "f1",
        "--outer-cv",
        2,
    )
    y, theirs = np.where(IS_ODD, -1, 1), svm.OneClassSVM(nu=0.2, gamma=0.2).fit(X_ODD[~IS_ODD])
    said = np.array(printed("predict", "m", "states.csv").split(), int)
    is_clear = np.abs(theirs.decision_function(X_ODD)) > 0.01
    assert (said == theirs.predict(X_ODD))[is_clear].all()
    assert found["test_score"] == pytest.approx(metrics.f1_score(y, said, pos_label=-1))
    assert found["test_score"] == result_of("evaluate", "m", "states.csv")["test_score"]
    assert (found["task"], found["made_up_outliers"]) == ("one-class", False)
    assert (pd.read_csv("held.csv")["truth"] == y).all()
    assert type(load("m")) is TunedOneClassSVM
    assert result_of("info", "m")["outliers"] == ["worn", "broken"]


def test_without_a_target_every_column_is_a_feature(tmp_path):
    text = printed("tune", "plain.csv", *ONE_CLASS, "--cv", 2, "-o", "m", "--report", "page.html")
    for shown in (text, page(tmp_path), printed("info", "m")):
        assert "made-up" in shown
    assert "120 rows, 3 features (" in text
    scored = result_of("evaluate", "m", "states.csv", "--target", "state", *KNOWN[2:])
    assert scored["metric"] == "balanced_accuracy"
    assert scored["test_score"] > 0.85


def test_only_the_test_file_may_have_outliers(tmp_path):
    written(tmp_path, X, "fine.csv", state="fine")
    found = result_of(
        "tune", "fine.csv", *KNOWN, *FIXED, "--space", "nu=0.1", "--test", "states.csv"
    )
    assert found["made_up_outliers"]
    assert [(each["label"], each["n_rows"]) for each in found["per_class"]] == [(-1, 20), (1, 100)]


def test_labels_come_back_as_they_were_written(tmp_path):
    options = *FIXED, "--space", "C=10", "-o", "m", "--report", "page.html"
    found = result_of("tune", "labels.csv", *BOTH, *options, "--test", "labels.csv")
    said = pd.read_csv(io.StringIO(printed("predict", "m", "plain.csv")))
    assert [*said] == ["red", "big"]
    for name, y in LABELS.items():
        assert (said[name] == svm.SVC(C=10, gamma=0.2).fit(X, y).predict(X)).all()
    assert found["task"] == result_of("info", "m")["task"] == "multilabel"
    assert found["test_score"] == (said == pd.DataFrame(LABELS)).all(axis=1).mean()
    assert found["per_target"][1]["f1"] == pytest.approx(
        metrics.f1_score(LABELS["big"], said["big"])
    )
    assert "Each target" in page(tmp_path)
    assert (load("m").predict(pd.read_csv("plain.csv"))[:, 1] == said["big"]).all()
    written(tmp_path, X, "other.csv", red="maybe", big=1)
    assert '"red" holds "maybe"' in refusal("evaluate", "m", "other.csv")
    assert "several targets" in refusal("predict", "m", "plain.csv", "--threshold", 0)


def test_several_measurements_without_a_header(tmp_path):
    Y = np.column_stack([*SIZES.values()])
    np.savetxt("bare.csv", np.c_[Y[:, 1], X, Y[:, 0]], delimiter=",")
    options = *FIXED, "--space", "C=10", "--space", "epsilon=0.1", "--out-of-fold", "held.csv"
    found = result_of("tune", "bare.csv", "--target", 5, "--target", 1, *options, "-o", "m")
    theirs = MultiOutputRegressor(svm.SVR(C=10, gamma=0.2))
    expected = cross_val_predict(theirs, X, Y, cv=KFold(5, shuffle=True, random_state=0))
    held = pd.read_csv("held.csv")[["prediction_column 5", "prediction_column 1"]]
    assert held.to_numpy() == pytest.approx(expected, abs=0.02)
    each = metrics.r2_score(Y, held, multioutput="raw_values")
    assert [own["r2"] for own in found["per_target"]] == pytest.approx(each)
    scored = result_of("evaluate", "m", "bare.csv", "--report", "page.html")
    assert scored["test_score"] == pytest.approx(theirs.fit(X, Y).score(X, Y), abs=0.002)
    assert scored["baseline_score"] == pytest.approx(0)
    assert "Residuals of column 5" in page(tmp_path)


def test_a_multilabel_model_from_python_is_told_its_targets(tmp_path):
    Y = (X[:, :2] > 0).astype(int)
    save(model := SVC().fit(pd.read_csv("plain.csv"), Y), "m")
    written(tmp_path, X, red=Y[:, 0], big=Y[:, 1])
    expected = model.score(pd.read_csv("plain.csv"), Y)
    assert result_of("evaluate", "m", "data.csv", *BOTH)["test_score"] == expected
    assert "once for each" in refusal("evaluate", "m", written(tmp_path, X, red=1), *BOTH[:2])


def test_a_budget_of_support_vectors_is_kept_and_plotted(tmp_path):
    rows, y = blobs(150)
    options = "--max-support-vectors", 8, "--cv", 2, "-o", "m", "--report", "page.html"
    found = result_of("tune", written(tmp_path, rows, y=y), *options)
    assert found["n_support_vectors"] == result_of("info", "m")["n_support_vectors"] <= 8
    sizes = {each["n_support_vectors"]: each["cv_score"] for each in found["sizes"]}
    assert sizes[8] == pytest.approx(found["cv_score"])
    assert min(sizes) < 8 < max(sizes)
    assert "Score against size" in page(tmp_path)


def test_a_search_that_drops_candidates_lists_them_and_plots_its_first_step():
    found = result_of("tune", "sample:breast-cancer", "--cv", 2, "--results", "all.csv", "-o", "m")
    table = pd.read_csv("all.csv")
    assert (len(table), table["is_best"].dtype) == (found["n_candidates"], bool)
    assert table["mean_accuracy"].isna().equals(table["dropped"])
    ax = report.plot_progress(load("m"), Figure().subplots())
    assert "fit on a subsample" in ax.get_ylabel()
    assert max(ax.lines[0].get_ydata()) == 1
    assert len(ax.collections[0].get_offsets()) > (~table["dropped"]).sum()


SHUFFLING = "--search", "grid", "--space", "C=1,10", "--cv", 2, "--outer-cv", 2, "--n-jobs", 1


def test_the_permutation_test_is_the_librarys(tmp_path):
    options = *FIXED, *SHUFFLING, "--permutations", 4, "--report", "page.html"
    found = result_of("tune", written(tmp_path, X, red=LABELS["red"]), *options)
    cv = StratifiedKFold(2, shuffle=True, random_state=0)
    search = TunedSVC(
        search="grid", space={"C": [1, 10], "gamma": 0.2}, scale=None, cv=cv, n_jobs=1
    )
    search.set_params(random_state=0)
    expected = permutation_test(search, X, LABELS["red"], n_permutations=4, cv=cv)
    assert found["permutation_scores"] == pytest.approx(expected.permutation_scores)
    assert (found["outer_cv_score"], found["pvalue"]) == pytest.approx((expected.score, 0.2))
    assert "p = 0.2: 0 of 4" in page(tmp_path)


def test_shuffles_repeat_the_encoding_and_the_selection(tmp_path):
    noise = np.random.default_rng(1).normal(size=(60, 200))
    data = written(tmp_path, noise, site=["a", "b", "c"] * 20, y=[0, 1] * 30)
    found = result_of("tune", data, *FIXED, *SHUFFLING, "--select", "2,5", "--permutations", 9)
    assert np.mean(found["permutation_scores"]) == pytest.approx(0.5, abs=0.07)
    assert found["pvalue"] > 0.1


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (("states.csv", "--outlier", "worn"), "needs --task one-class"),
        (("states.csv", *ONE_CLASS), "no text and no gaps"),
        (("states.csv", *ONE_CLASS, "--target", "state"), "with --outlier"),
        (("states.csv", *ONE_CLASS, "--outlier", "wron"), 'got "wron"'),
        (("states.csv", *KNOWN, "--outlier", "fine"), "only 0 inliers"),
        (("states.csv", *KNOWN, "--kernel", "learned"), "--kernel learned cannot"),
        (("states.csv", *KNOWN, "--calibration", "sigmoid"), "--calibration cannot"),
        (("plain.csv", *ONE_CLASS, "--out-of-fold", "held.csv"), "made-up outliers"),
        (("plain.csv", *ONE_CLASS, "--permutations", 9), "made-up outliers"),
        (("plain.csv", *ONE_CLASS, "--test", "states.csv"), "svmtune evaluate"),
        (("labels.csv", *BOTH, *ONE_CLASS), "one --target"),
        (("labels.csv", *BOTH, "--select", 2), "--select cannot"),
        (("labels.csv", *BOTH, "--space", "nu=0.3"), "nu"),
        (("labels.csv", *BOTH, "--task", "regression"), "target of numbers"),
        (("labels.csv", *BOTH, "--target", "f0"), "all hold two values"),
        (("sizes.csv", "--target", 4, "--target", 5, "--task", "classification"), "two values"),
        (("states.csv", "--permutations", 9, "--leave-one-out"), "--leave-one-out cannot"),
    ],
)
def test_what_cannot_work_is_refused(args, words):
    assert words in refusal("tune", *args)


def test_a_squared_loss_is_searched_saved_and_shown():
    loss, target = "squared_epsilon_insensitive", ("--target", "width")
    found = result_of("tune", "sizes.csv", *target, "--loss", loss, "-o", "model.svmt")
    assert found["best_params"]["loss"] == load("model.svmt").best_estimator_["svm"].loss == loss
    assert result_of("info", "model.svmt")["best_params"] == found["best_params"]
    assert "--loss must be" in refusal("tune", "sizes.csv", *target, "--loss", "hinge")
