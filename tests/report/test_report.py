import base64
import io
import re
import sys
from dataclasses import replace
from itertools import product
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from commands import RBF, finished, result_of, svmtune
from commands import written as csv_of
from matplotlib import pyplot
from matplotlib.figure import Figure
from oracles import blobs
from pages import Page
from scipy import stats
from scipy.special import expit
from sklearn.calibration import calibration_curve
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.metrics import average_precision_score, confusion_matrix, roc_curve

from svmtune import SVC, TunedSVC, __version__, load, report, save
from svmtune.data.samples import Samples
from svmtune.model.predictions import Predictions
from svmtune.report import page
from svmtune.report.curve_plots import curves_of, reliability
from svmtune.report.summary import Summary
from svmtune.search.job import Trial, best_trial
from svmtune.tuning.result import SearchResult
from svmtune.workflow.scores import Score

ODD_LABELS = ["<script>alert(1)</script>", "=1+1", r"$\nonsense{$", "猫", "a\x1b[0m", '"><b>' * 60]


def grid(metric="accuracy", fails=lambda params: False, score=None, **axes):
    """A made-up search whose score peaks where every parameter is 1."""
    trials = []
    for number, values in enumerate(product(*axes.values())):
        params = dict(zip(axes, values, strict=True))
        mean = score or 1 / (1 + sum((value - 1) ** 2 for value in values))
        scored = Trial(params, np.full((1, 3), mean), elapsed=0.1 * (number + 1))
        trials.append(Trial(params, failure="Overflow.") if fails(params) else scored)
    return SearchResult(
        [metric], 3, 90, trials, trials.index(best_trial(trials)), "done", None, False
    )


def search_with(history):
    search = TunedSVC()
    search._adopt_result(history)
    return search


def drawn(plot, *data):
    ax = Figure(layout="constrained").subplots()
    assert plot(*data, ax) is ax
    ax.figure.savefig(io.BytesIO(), format="png", dpi=40)
    return ax


def marked(ax, label):
    (points,) = (each for each in ax.collections if each.get_label() == label)
    return points.get_offsets().tolist()


@pytest.fixture
def written(tmp_path):
    def write(history=None, truth=None, predictions=None, is_regression=False, summary=()):
        history, path, predicted = history or grid(C=[1]), tmp_path / "page.html", None
        if truth is not None:
            classes = None if is_regression else np.unique(truth)
            outputs = predictions.copy, lambda: 1.0 * (predictions[:, None] == classes)
            predicted = Predictions(Samples(None, truth), slice(None), classes, *outputs)
        score = Score("CV", history.metrics[0], history.best.fold_scores, history.n_rows)
        page.write_page(
            path,
            page.Page(
                Summary([], [*summary], [], [], []),
                page.cards_of(history, [], score),
                {},
                None,
                history,
                predicted,
            ),
        )
        return Page(path)

    return write


def test_the_command_writes_a_page_that_needs_nothing_else(tmp_path):
    run = svmtune("tune", "sample:wine", "--report", tmp_path / "page.html")
    assert run.exit_code == 0, run.output
    result = Page(tmp_path / "page.html")
    for words in ("Score landscape", "Best score over time", "optimistic", "178 held-out rows"):
        assert words in result.text
    assert re.search(r"CV accuracy +(\S+)", run.stdout)[1] in result.text
    assert not {tag for tag, _ in result.tags} & {"script", "link", "a", "iframe"}
    assert len(result.images) >= 6
    for image in result.images:
        kind, content = image["src"].split(",")
        assert kind == "data:image/svg+xml;base64"
        assert ElementTree.fromstring(base64.b64decode(content)).tag.endswith("svg")
        assert image["alt"]


@pytest.fixture
def two_classes(tmp_path):
    X, y = blobs(200)
    for name, rows in (("train.csv", slice(120)), ("test.csv", slice(120, None))):
        csv_of(tmp_path, X[rows], name, kind=np.array([r"$\x{$", "_猫"])[y[rows]])
    return tmp_path


@pytest.mark.parametrize(
    ("options", "key", "words"),
    [
        ([], "expected_score", "accuracy expected on new rows"),
        (["--outer-cv", 3, "--test", "test.csv"], "test_score", r"accuracy on the \d+ test rows"),
    ],
)
def test_the_page_leads_with_the_fair_scores(two_classes, monkeypatch, options, key, words):
    monkeypatch.chdir(two_classes)
    monkeypatch.setattr(page, "_picture", lambda *data, **size: "")
    options = [*options, "--seed", 7, "--kernel", "rbf,linear", "--log2c", "0,2,2"]
    result = result_of("tune", "train.csv", *options, "--report", "page.html")
    text = Page(two_classes / "page.html").text
    low, high = re.search(
        rf"{result[key]:.2%} {words} 95% interval (.+?)% to (.+?)%", text
    ).groups()
    assert float(low) < 100 * result[key] < float(high) <= 100
    for words in ("Data train.csv", "Seed 7", "--kernel rbf,linear", f"svmtune {__version__}"):
        assert words in text


def test_a_saved_model_gets_a_page_with_its_curves(two_classes):
    model, path = two_classes / "model", two_classes / "page.html"
    result_of("tune", two_classes / "train.csv", "-o", model)
    options = "--scoring", "roc_auc,average_precision", "--report", path
    result = result_of("evaluate", model, two_classes / "test.csv", *options, "--positive", "_猫")
    drawn = Page(path)
    assert len(drawn.images) == 4
    assert "landscape" not in drawn.text
    for score in result["test_scores"].values():
        assert f"here {score:.3f}" in drawn.text
    row = result["per_class"][1]
    assert f"_猫 {row['n_rows']} {row['recall']:.1%} {row['precision']:.1%}" in drawn.text


def test_the_curves_are_scikit_learns():
    random = np.random.default_rng(0)
    truth = random.integers(2, size=200)
    margins = (truth + random.normal(size=200)).round(1)
    chances = expit(margins + 1e-6 * random.normal(size=200))
    outputs = (1 * (margins > 0)).copy, margins.copy, np.c_[1 - chances, chances].copy
    predicted = Predictions(Samples(None, truth), slice(None), np.arange(2), *outputs)
    (curve,) = curves_of(predicted, 0)
    expected = roc_curve(truth == 0, -margins, drop_intermediate=False)[:2]
    np.testing.assert_allclose(curve.roc, expected)
    assert curve.average_precision == pytest.approx(average_precision_score(truth == 0, -margins))
    expected = calibration_curve(truth, chances, n_bins=10, strategy="quantile")
    np.testing.assert_allclose(reliability(predicted, 1), expected[::-1])


def test_the_interval_of_folds_is_students():
    folds = np.array([0.5, 0.6, 0.55, 0.7, 0.4])
    expected = stats.t.interval(0.95, 4, folds.mean(), stats.sem(folds))
    assert Score("CV", "f1", folds, 100).interval == pytest.approx(expected)
    assert Score("CV", "accuracy", np.ones(5), 50).interval == pytest.approx((0.9287, 1), abs=1e-4)


def test_a_formula_search_shows_its_rewards_and_leaderboard(tmp_path):
    outputs = "--report", tmp_path / "page.html", "-o", tmp_path / "model"
    run = svmtune("discover", "sample:wine", "--n-candidates", 20, "--cv", 2, *outputs)
    assert run.exit_code == 0, run.output
    search, text = load(tmp_path / "model"), Page(tmp_path / "page.html").text
    assert "Reward curve" in text
    assert all(row["formula"] in text for row in search.leaderboard_)
    highest = max(each["reward"] for each in search.history_ if not each["failure"])
    assert max(drawn(report.plot_rewards, search).lines[0].get_ydata()) == highest
    assert drawn(report.plot_progress, search).lines[0].get_ydata()[-1] == highest
    with pytest.raises(ValueError, match="no landscape"):
        report.plot_landscape(search)
    search._adopt_result(replace(search._result, proposals=[]))  # As after an early Ctrl-C.
    for plot in (report.plot_rewards, report.plot_progress):
        assert drawn(plot, search).texts[0].get_text() == "No formula was scored."


def test_a_fitted_or_loaded_search_plots_what_it_tried(tmp_path):
    search = TunedSVC(kernel="rbf", cv=2, random_state=0).fit(*load_iris(return_X_y=True))
    save(search, tmp_path / "model")
    tried = [[params["C"], params["gamma"]] for params in search.cv_results_["params"]]
    for each in (search, load(tmp_path / "model")):
        ax = drawn(report.plot_landscape, each)
        assert marked(ax, "tried") == tried
        assert marked(ax, "chosen") == [tried[search.best_index_]]
        curve = drawn(report.plot_progress, each).lines[0].get_ydata()
        assert (np.diff(curve) >= 0).all()
        assert curve[-1] == search.best_score_


WIDE = [0.01, 1, 100]


@pytest.mark.parametrize(
    ("history", "up", "words"),
    [
        (grid(C=WIDE), "CV accuracy", "a value of C"),
        (grid(C=[1], gamma=[1]), "CV accuracy", "Only one setting"),
        (grid(C=[1], gamma=WIDE), "CV accuracy", "a value of gamma"),
        (grid(C=[1, 2], gamma=[1, 2], score=1.0), "gamma", "100.00%"),
        (grid(C=WIDE, epsilon=[0, 1], metric="neg_max_error"), "epsilon", "closer to zero"),
        (grid(C=WIDE, epsilon=WIDE, gamma=WIDE), "gamma", "also varied epsilon"),
        (grid(C=WIDE, coef0=[-1, 0, 1], degree=[2, 3], gamma=WIDE), "gamma", "coef0 and degree"),
        (grid(C=WIDE, a=[-1, 1], fails=lambda params: params["C"] > 1), "a", "the 2 settings"),
        (grid(C=WIDE, fails=lambda params: params["C"] != 1), "CV accuracy", "the 2 settings"),
    ],
)
def test_every_shape_of_search_has_a_landscape(written, history, up, words):
    ax = drawn(report.plot_landscape, search_with(history))
    assert ax.get_ylabel().startswith(up)
    assert len(marked(ax, "tried")) == sum(not trial.failure for trial in history.trials)
    assert words in written(history).text


def test_candidates_on_one_line_have_a_landscape():
    history = grid(C=WIDE, gamma=WIDE)
    drawn(
        report.plot_landscape,
        search_with(replace(history, trials=history.trials[::4], best_index=1)),
    )


def test_confusion_agrees_with_scikit_learn():
    truth, predictions = np.random.default_rng(0).choice([-1, 2, 10], (2, 200))
    ax = drawn(report.plot_confusion, truth, predictions.astype(float))
    expected = confusion_matrix(truth, predictions, normalize="true")
    np.testing.assert_allclose(ax.images[0].get_array(), expected)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["-1", "2", "10"]


def test_odd_labels_stay_text(written):
    truth, predictions = np.array(ODD_LABELS), np.array(ODD_LABELS[:2] * 3)
    result = written(None, truth, predictions, summary=[("Data", "target <script>=1+1")])
    assert not {tag for tag, _ in result.tags} & {"script", "b"}
    for words in ("target <script>=1+1", r"$\nonsense{$", "猫", r"a\x1b[0m", "wrong on 4 of the 6"):
        assert words in result.text
    assert ODD_LABELS[0] in [attributes.get("title") for _, attributes in result.tags]
    drawn(report.plot_confusion, truth, predictions)  # A missing glyph would warn.
    drawn(report.plot_confusion, ["\U00013000", 1], [1, 1])


def test_hundreds_of_classes_become_a_list_of_mistakes(written):
    truth = np.repeat([f"class {number}" for number in range(500)], 3)
    predictions = np.where(truth == "class 7", "class 400", truth)
    assert "class 7 class 400 3" in written(None, truth, predictions).text
    assert len(drawn(report.plot_confusion, truth, predictions).get_xticks()) <= 25


def test_residuals_are_truth_minus_prediction():
    ax = drawn(report.plot_residuals, [3, 5], [[2], [7]])
    assert ax.collections[0].get_offsets().tolist() == [[2, 1], [7, -2]]


def test_many_residuals_keep_the_page_small(written, tmp_path):
    truth, noise = np.random.default_rng(0).normal(size=(2, 50_000))
    assert "Residuals" in written(None, truth, truth + noise, is_regression=True).text
    assert (tmp_path / "page.html").stat().st_size < 400_000


def test_a_plot_makes_its_own_figure_if_given_none():
    pyplot.switch_backend("agg")
    ax = report.plot_residuals([1, 2], [1, 3])
    assert ax.figure is pyplot.gcf()
    pyplot.close(ax.figure)


@pytest.mark.parametrize(
    ("plot", "data", "kind", "words"),
    [
        (report.plot_landscape, [TunedSVC()], NotFittedError, "Call fit"),
        (report.plot_progress, [SVC()], TypeError, "type SVC"),
        (report.plot_rewards, [search_with(grid(C=[1]))], ValueError, "Only a formula search"),
        (report.plot_confusion, [[1, 2], [1]], ValueError, "2 rows, but y_pred has 1"),
        (report.plot_confusion, [[], []], ValueError, "one value for each row"),
        (report.plot_confusion, [range(4000), range(4000)], ValueError, "use plot_residuals"),
        (report.plot_residuals, [["a"], ["b"]], ValueError, "use plot_confusion"),
        (report.plot_residuals, [[1], [np.nan]], ValueError, "y_pred holds NaN"),
    ],
)
def test_bad_input_is_explained(plot, data, kind, words):
    with pytest.raises(kind, match=words):
        plot(*data)


@pytest.mark.parametrize("module", ["jinja2", "matplotlib"])
def test_a_missing_extra_is_named_before_the_search(monkeypatch, tmp_path, module):
    monkeypatch.setitem(sys.modules, module, None)
    run = svmtune("tune", "sample:wine", "--report", tmp_path / "page.html")
    assert (run.exit_code, run.stdout) == (2, "")
    assert "pip install jinja2 matplotlib" in run.stderr


def test_importing_needs_no_extra():
    code = "import sys, svmtune.report.page; assert not {'matplotlib', 'jinja2'} & {*sys.modules}"
    finished([sys.executable, "-c", code])


def test_the_page_ignores_the_users_backend_and_style(written, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    monkeypatch.delattr(matplotlib, "pyplot")
    plain = written().images
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        assert written().images == plain


def test_a_page_that_cannot_be_written_loses_nothing(monkeypatch, tmp_path):
    folder, write_page = tmp_path / "pages", page.write_page
    arguments = "tune", "sample:wine", *RBF, "--report", folder / "page.html"
    arguments += "-o", tmp_path / "model", "--results", tmp_path / "results.csv"
    early = svmtune(*arguments)
    assert (early.exit_code, early.stdout) == (2, "")

    folder.mkdir()  # It is there when the search starts, and gone when it ends.
    monkeypatch.setattr(page, "write_page", lambda *args: (folder.rmdir(), write_page(*args)))
    late = svmtune(*arguments)
    assert late.exit_code == 2
    assert "page.html cannot be written" in late.stderr
    assert "CV accuracy" in late.stdout
    assert load(tmp_path / "model").best_score_ > 0.9
    assert (tmp_path / "results.csv").stat().st_size
