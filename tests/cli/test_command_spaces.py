"""Spaces, several metrics, feature selection and PCA, against `GridSearchCV`."""

import json

import numpy as np
import pandas as pd
import pytest
from commands import RBF, refusal, result_of, svmtune, written
from oracles import blobs
from scipy import sparse
from sklearn import svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import dump_svmlight_file
from sklearn.decomposition import PCA
from sklearn.dummy import DummyClassifier
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from svmtune import load

FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)
EXACT = ("--search", "grid", "--tol", 1e-6)
ONE = ("--space", "C=1", "--space", "gamma=0.1", *EXACT)
X, Y = blobs(120, n_features=12)


@pytest.mark.parametrize(
    ("options", "grid"),
    [
        (
            ["--kernel", "rbf,linear", "--space", "C=0.1,1", "--space", "gamma=scale,auto,0.5"],
            {"kernel": ["rbf", "linear"], "C": [0.1, 1], "gamma": ["scale", "auto", 0.5]},
        ),
        (
            [
                "--log2c",
                "0,1,1",
                "--space",
                "gamma=0.1",
                "--space",
                "class_weight=none,balanced,1=3",
            ],
            {"C": [1, 2], "gamma": [0.1], "class_weight": [None, "balanced", {1: 3}]},
        ),
        (
            None,
            [
                {"kernel": ["linear"], "C": [0.1], "class_weight": [{0: 2, 1: 1}]},
                {"kernel": ["poly"], "C": [1], "degree": [2, 3], "gamma": [0.1], "coef0": [1]},
            ],
        ),
    ],
)
def test_a_space_gives_grid_search_cvs_scores(tmp_path, options, grid):
    options = [*(options or ["--space", json.dumps(grid)]), "--results", tmp_path / "all.xlsx"]
    options += ["--scoring", "roc_auc,f1", "--return-train-score", "--scale", "standard", *EXACT]
    options += ["--positive", 1]
    result = result_of("tune", written(tmp_path, X, kind=Y), *options)
    scoring = {"scoring": ["roc_auc", "f1"], "refit": "roc_auc", "return_train_score": True}
    peer = Pipeline([("scale", StandardScaler()), ("svm", svm.SVC(tol=1e-6))])
    grids = [{f"svm__{n}": v for n, v in each.items()} for each in np.atleast_1d(grid)]
    peer = GridSearchCV(peer, grids, cv=FOLDS, **scoring).fit(X, Y)
    table, expected = pd.read_excel(tmp_path / "all.xlsx"), peer.cv_results_
    for name in ("roc_auc", "f1"):
        assert [*table[f"mean_{name}"]] == pytest.approx(expected[f"mean_test_{name}"], abs=1e-3)
        trained = expected[f"mean_train_{name}"]
        assert [*table[f"mean_train_{name}"]] == pytest.approx(trained, abs=1e-3)
        assert result["cv_scores"][name] == pytest.approx(
            table[f"mean_{name}"][table.is_best].item()
        )
        assert result["train_scores"][name] == pytest.approx(trained[table.is_best][0], abs=1e-3)
    assert result["cv_score"] == pytest.approx(peer.best_score_, abs=1e-3)


def test_ranges_bound_the_search_and_the_summary_counts_lists(tmp_path):
    options = "--space", "C=2..4", "--space", "scale=minmax,none", "--results", tmp_path / "all.csv"
    result = result_of("tune", "sample:wine", *RBF, *options, "-o", tmp_path / "model")
    tried = pd.read_csv(tmp_path / "all.csv").param_C
    assert (tried.between(2, 4).all(), tried.nunique() > 2, result["scale"]) == (
        True,
        True,
        "minmax",
    )
    assert load(tmp_path / "model").best_params_ == result["best_params"]
    lists = "--space", f"C={str([*range(1, 41)])[1:-1]}", "--space", "gamma=0.01,0.02,0.1,0.2,1"
    assert " of the 200 listed" in svmtune("tune", "sample:wine", *lists).stdout


def test_a_metric_of_probabilities_calibrates_inside_each_fold(tmp_path):
    options = "--scoring", "neg_log_loss", "--scale", "none", "-o", tmp_path / "model", *ONE
    result = result_of("tune", written(tmp_path, X, kind=Y), *options)
    peer = CalibratedClassifierCV(svm.SVC(gamma=0.1), ensemble=False)
    scores, plain = (
        cross_val_score(each, X, Y, cv=FOLDS, scoring="neg_log_loss")
        for each in (peer, DummyClassifier())
    )
    assert result["cv_score"] == pytest.approx(scores.mean(), abs=2e-3)
    assert result["cv_standard_error"] == pytest.approx(scores.std() / 5**0.5, abs=2e-3)
    assert result["baseline_score"] == pytest.approx(plain.mean())
    assert result_of("info", tmp_path / "model")["calibration"] == "sigmoid"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--space", "C"], "NAME=VALUES"),
        (["--space", "c=1"], "no parameter 'c'"),
        (["--space", "C=big"], "C must be"),
        (["--space", "C=9..1"], "low < high"),
        (["--space", "C=a..b"], "two numbers"),
        (["--space", "{'C': 1}"], "not JSON"),
        (["--space", "[1]"], "a list of them"),
        (["--space", '{"C": [[1]]}'], "C must be"),
        (["--space", '{"kernel": [[1]]}'], "kernel"),
        (["--space", "kernel=1..2"], "not a range"),
        (["--space", "kernel=rbf,precomputed"], "for the library"),
        (["--space", "class_weight=7=2"], "balanced, or pairs"),
        (["--space", "C=1", "--log2c", "0,1,1"], "Give it once"),
        (["--scoring", "accuracy,acuracy"], "Did you mean"),
        (["--pca", "14"], "from 1 to 13"),
        (["--select", "0.5"], "whole numbers"),
        (["--select", "4", "--pca", "5"], "from 1 to 4"),
        (["--pca", "2", "--space", "scale=none"], "search over scale cannot"),
    ],
    ids=str,
)
def test_a_bad_space_is_explained(options, cause):
    assert cause in refusal("tune", "sample:wine", *options)


@pytest.mark.parametrize(
    ("options", "steps", "grid"),
    [
        (["--select", "2..6"], [("s", SelectKBest())], {"s__k": [2, 4, 6]}),
        (["--pca", "auto"], [("p", PCA())], {"p__n_components": [2, 4, 8, 12]}),
        (
            ["--select", "5,8", "--pca", "3"],
            [("s", SelectKBest()), ("p", PCA(3))],
            {"s__k": [5, 8]},
        ),
    ],
)
def test_reduction_follows_the_scaling_in_each_fold_and_is_saved(tmp_path, options, steps, grid):
    rows = X * 10.0 ** np.arange(-6, 6)
    data, outputs = written(tmp_path, rows, kind=Y), ("--results", tmp_path / "all.csv")
    result = result_of("tune", data, *options, *ONE, *outputs, "-o", tmp_path / "model")
    pipeline = Pipeline(
        [("scale", StandardScaler()), *steps, ("svm", svm.SVC(gamma=0.1, tol=1e-6))]
    )
    peer = GridSearchCV(pipeline, grid, cv=FOLDS).fit(rows, Y)
    scores = pd.read_csv(tmp_path / "all.csv").mean_accuracy
    assert [*scores] == pytest.approx(peer.cv_results_["mean_test_score"])
    margins = load(tmp_path / "model").decision_function(pd.read_csv(data).drop(columns="kind"))
    assert margins == pytest.approx(peer.decision_function(rows), abs=1e-3)
    assert svmtune("predict", tmp_path / "model", data).stdout.split() == [
        *map(str, peer.predict(rows))
    ]
    assert (result["scale"], result["scaled_per_fold"]) == ("standard", True)


def test_selection_for_regression_ranks_by_correlation(tmp_path):
    y = X[:, 3] - X[:, 7]
    options = "--select", 2, "--space", "epsilon=0.1", "--scale", "none", *ONE
    result = result_of("tune", written(tmp_path, X, y=y), *options)
    peer = Pipeline([("s", SelectKBest(f_regression, k=2)), ("svm", svm.SVR(gamma=0.1))])
    scores = cross_val_score(peer, X, y, cv=KFold(5, shuffle=True, random_state=0))
    assert result["cv_score"] == pytest.approx(scores.mean(), abs=1e-3)


def test_selection_finds_a_faint_signal_and_invents_none(tmp_path):
    y, noise = np.arange(60) % 2, np.random.default_rng(0).normal(size=(60, 1000))
    options = "--scoring", "roc_auc", "--select", 10, *ONE
    assert result_of("tune", written(tmp_path, noise, y=y), *options)["cv_score"] < 0.7
    noise[:, :10] += 1.2 * y[:, None]
    assert result_of("tune", written(tmp_path, noise, y=y), *options)["cv_score"] > 0.9


@pytest.mark.parametrize("option", ["--select", "--pca"])
@pytest.mark.parametrize("kind", ["table", "sparse", "images"])
def test_every_kind_of_data_can_be_reduced(tmp_path, option, kind):
    more, random = [], np.random.default_rng(0)
    if kind == "table":
        colour = np.array([*"abc"])[Y + np.arange(120) % 2]
        data = written(tmp_path, np.where(X > 2, np.nan, X), colour=colour, constant=1, kind=Y)
    elif kind == "sparse":
        rows = sparse.hstack([X, sparse.random(120, 400, 0.01, random_state=0)])
        dump_svmlight_file(rows, Y, str(data := tmp_path / "data"))
    else:
        images = random.random((120, 16, 16)) + np.sin(np.arange(16)) * Y[:, None, None]
        np.savez(data := tmp_path / "data.npz", X=images, y=Y)
        more = ["--features", "gabor"]
    outputs = "--test", data, "-o", tmp_path / "model"
    result = result_of("tune", data, option, "4,8", *more, *ONE, *outputs)
    assert (
        result_of("evaluate", tmp_path / "model", data)["test_score"] == result["test_score"] > 0.7
    )
