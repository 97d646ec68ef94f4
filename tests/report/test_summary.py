"""The order of a summary, and the page and the notebook's view from Python."""

import html
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from commands import svmtune as command
from sklearn.datasets import load_breast_cancer, load_diabetes

import svmtune
from svmtune import TunedOneClassSVM, TunedSVC, TunedSVR, report

X, Y = load_diabetes(return_X_y=True, as_frame=True)
Y = 1000 * Y


def text_of(path):
    return html.unescape(
        re.sub(r"<style.*</style>|<[^>]*>", " ", path.read_text(), flags=re.DOTALL)
    )


def test_the_summary_leads_with_what_a_reader_decides_by(tmp_path):
    X.assign(cost=Y)[:300].to_csv(train := tmp_path / "train.csv", index=False)
    X.assign(cost=Y)[300:].to_csv(test := tmp_path / "test.csv", index=False)
    model, page = tmp_path / "model", tmp_path / "page.html"
    run = command("tune", train, "--test", test, "--select", 3, "-o", model, "--report", page)
    lead, rest = run.stdout.split("\n\n")
    names = [line[:14].strip() for line in lead.splitlines()]
    assert names == ["Expected", "Baseline", "Test r2", "Errors", "Importance", "Selected"]
    assert "3 of 10 columns: bmi, bp, s5" in lead
    median = np.median(np.abs(svmtune.load(model).predict(X[300:]) - Y[300:]))
    assert f'within {round(median, -2):,.0f} of the true "cost"' in lead
    assert rest.startswith("Data ")
    text = text_of(page)
    assert not re.search(r"\de[-+]\d|coarse|rough score", text)
    parts = (
        "expected on new rows",
        "test rows",
        "baseline",
        "Errors",
        "Selected",
        "The data",
        "The search",
    )
    assert [text.index(part) for part in parts] == sorted(text.index(part) for part in parts)


@pytest.mark.parametrize("is_loaded", [False, True])
def test_python_writes_the_page_with_or_without_test_rows(is_loaded, tmp_path):
    search, page = (
        TunedSVR(kernel="learned", random_state=0).fit(X[:300], Y[:300]),
        tmp_path / "page.html",
    )
    svmtune.save(search, tmp_path / "model")
    search = svmtune.load(tmp_path / "model") if is_loaded else pickle.loads(pickle.dumps(search))
    report.write(search, page, X[300:], Y[300:])
    text = text_of(page)
    for words in (
        f"{search.score(X[300:], Y[300:]):.4g}",
        "on the 142 test rows",
        "Learned maps",
        "Residuals",
    ):
        assert words in text
    report.write(search, page)
    assert f"{search.expected_score_:.4g}" in text_of(page)
    assert ("Residuals" in text_of(page)) != is_loaded
    assert "half of the predictions" in text_of(page)


@pytest.mark.parametrize(
    ("search", "words"),
    [
        (TunedSVC(scoring="roc_auc"), "Calibration"),
        (TunedSVC(kernel="rbf", scoring="f1", threshold="f1"), "Threshold"),
        (TunedOneClassSVM(), "Outliers found"),
    ],
)
def test_the_page_of_classes_has_their_errors(search, words, tmp_path):
    rows, labels = load_breast_cancer(return_X_y=True)
    search.set_params(cv=2, random_state=0).fit(rows[::2], 2 * labels[::2] - 1)
    for test in ((), (rows[1::2], 2 * labels[1::2] - 1)):
        report.write(search, page := tmp_path / "page.html", *test)
        assert words in text_of(page)
        assert "Confusion matrix" in text_of(page)


def test_a_page_needs_a_fitted_search_and_both_parts_of_a_test(tmp_path):
    with pytest.raises(ValueError, match="Call fit first"):
        report.write(TunedSVR(), tmp_path / "page.html")
    with pytest.raises(ValueError, match="both X_test and y_test"):
        report.write(TunedSVR(kernel="rbf").fit(X, Y), tmp_path / "page.html", X)
    assert not [*tmp_path.iterdir()]


def test_a_notebook_shows_a_fitted_searchs_summary_with_names_as_text():
    search = TunedSVR(cv=2, random_state=0)
    assert "on new rows" not in search._repr_mimebundle_()["text/html"]
    search.fit(pd.DataFrame(X).rename(columns={"bmi": "<img src=x>"}), Y)
    for shown in (search._repr_mimebundle_()["text/html"], search._repr_html_()):
        assert shown.index("Expected") < shown.index("Importance") < shown.index("The data")
        assert "&lt;img src=x&gt;" in shown
        assert "<img src=x>" not in shown
