"""The default kernel through the command: what is said of a learned one, and its probabilities."""

import io
import re
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from commands import refusal, result_of, svmtune, written

from svmtune.cli import search

# Two of the columns decide, by steps, so the learned kernel is far ahead of the RBF kernel.
X = np.random.default_rng(0).normal(size=(240, 12)).round(3)
Y = np.where((X[:, 0] > 0) & (X[:, 1] > -0.7), "yes", "no")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("default")
    outputs = "-o", folder / "model", "--results", folder / "all.csv"
    run = svmtune("tune", written(folder, X, y=Y), *outputs)
    assert (run.exit_code, run.stderr) == (0, "")
    (folder / "summary").write_text(run.stdout)
    return folder


def test_a_learned_kernel_is_shown_by_its_name_and_without_a_scaling(folder):
    summary, info = (folder / "summary").read_text(), svmtune("info", folder / "model").stdout
    scored = svmtune("evaluate", folder / "model", folder / "data.csv").stdout
    for text in (summary, info, scored):
        assert re.search(r" learned kernel, C=[\d.]+, loss=squared_hinge \(", text)
        assert "standard," not in text
    assert re.search("Scaling +a learned map", summary)
    assert re.search("Scale +a learned map", info)
    assert re.search(r"Importance +f[01] \d+%, f[01]", summary)
    assert "--kernel" not in summary
    for facts in (result_of("tune", folder / "data.csv"), result_of("info", folder / "model")):
        assert (facts["kernel"], facts["scale"]) == ("learned", None)
        assert sorted(facts["best_params"]) == ["C", "kernel", "loss"]


def test_the_results_have_both_kernels_and_only_the_users_metric(folder):
    table = pd.read_csv(folder / "all.csv")
    assert set(table.param_kernel) == {"learned", "rbf"}
    assert table.param_gamma.isna().equals(table.param_kernel == "learned")
    assert [name for name in table if name.startswith("mean_")] == ["mean_accuracy"]


def test_the_scaling_before_a_reduction_is_still_named(folder):
    options = "--kernel", "learned", "--pca", 4, "--scale", "minmax", "--cv", 2
    summary = svmtune("tune", folder / "data.csv", *options, "-o", folder / "reduced").stdout
    assert re.search("Scaling +minmax before .* a learned map", summary)
    assert result_of("info", folder / "reduced")["scale"] == "minmax"


@pytest.mark.parametrize("command", ["predict", "evaluate"])
@pytest.mark.parametrize("threshold", [-0.5, 1.5])
def test_a_threshold_that_is_no_probability_is_refused(folder, command, threshold):
    line = refusal(command, folder / "model", folder / "data.csv", "--threshold", threshold)
    assert "probability" in line


def test_it_gives_probabilities_and_a_later_threshold_is_one(folder):
    files, cut = (folder / "model", folder / "data.csv"), ("--threshold", 0.9, "--positive", "yes")
    table = pd.read_csv(io.StringIO(svmtune("predict", *files, "--probabilities", *cut).stdout))
    np.testing.assert_allclose(table.yes + table.no, 1)
    assert (table.prediction == "yes").equals(table.yes >= 0.9)
    assert result_of("evaluate", *files, *cut)["threshold"]["of"] == "probability"


def test_a_number_given_to_the_search_stays_a_margin(folder):
    summary = svmtune("tune", folder / "data.csv", "--threshold", -0.2, "--cv", 2).stdout
    assert "a margin of -0.2 (--calibration sigmoid makes it a probability)" in summary


@pytest.mark.parametrize(
    "options", [("--log2c", "0,2,2"), ("--space", "gamma=0.1"), ("--search", "random")]
)
def test_a_grid_or_gamma_means_the_plain_rbf_search(folder, options):
    unnamed, named = (
        result_of("tune", folder / "data.csv", "--cv", 2, *options, *kernel) | {"seconds": 0}
        for kernel in ((), ("--kernel", "rbf"))
    )
    assert unnamed == named


def test_the_progress_shows_no_score_but_the_users(folder, monkeypatch):
    said = []
    monkeypatch.setattr(search, "progress_bar", lambda: nullcontext(lambda w, *_: said.append(w)))
    result = result_of("tune", folder / "data.csv", "--cv", 2)
    assert any("kernel=learned" in words for words in said)
    scores = re.findall(r"best ([-\d.%]+)", " ".join(said))
    assert all(score.endswith("%") for score in scores)
    assert scores[-1] == f"{result['cv_score']:.2%}"
