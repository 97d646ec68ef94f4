"""Contributions, against Shapley values from their definition."""

import math
from copy import deepcopy
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from commands import svmtune as command
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.preprocessing import FunctionTransformer

import svmtune
from svmtune import TunedOneClassSVM, TunedSVC, TunedSVR
from svmtune.messages import amount
from svmtune.model import explanation

RANDOM = np.random.default_rng(0)
WIDE = RANDOM.normal(size=(331, 10)) * np.arange(1, 11)
VALUES = np.sin(WIDE[:, 0]) + WIDE[:, 1] * WIDE[:, 2] / 6 + WIDE[:, 3] / 4
X, NEW = WIDE[:301, :5], WIDE[301:, :5]
Y = VALUES[:301]
QUICK = {"cv": 2, "random_state": 0}


def shapley(output, row, typical):
    width = len(row)
    subsets = [set(each) for size in range(width + 1) for each in combinations(range(width), size)]
    mixed = np.array(
        [[row[k] if k in each else typical[k] for k in range(width)] for each in subsets]
    )
    worth = dict(zip(map(frozenset, subsets), output(mixed), strict=True))
    return [
        sum(
            (worth[each | {k}] - worth[each]) / (width * math.comb(width - 1, len(each)))
            for each in worth
            if k not in each
        )
        for k in range(width)
    ]


def output_of(search):
    return search.predict if isinstance(search, TunedSVR) else search.decision_function


@pytest.mark.parametrize(
    ("search", "y"),
    [
        (TunedSVR(kernel="learned"), Y),
        (TunedSVR(kernel="rbf"), 1e30 * Y),
        (TunedSVR(kernel="laplacian"), Y),
        (TunedSVR(kernel="poly", space={"degree": 2}), Y),
        (TunedSVR(kernel="rbf", solver="local"), Y),
        (TunedSVR(kernel="rbf", solver="low-rank", rank=50), Y),
        (TunedSVR(kernel="learned", pca=3), Y),
        (TunedSVR(kernel="rbf", select=3), Y),
        (
            TunedSVR(
                kernel="rbf", preprocessor=FunctionTransformer(np.cumsum, kw_args={"axis": 1})
            ),
            Y,
        ),
        (TunedSVC(), Y > 0),
        (TunedSVC(kernel="rbf"), Y > 0),
        (TunedOneClassSVM(), None),
    ],
)
def test_on_few_columns_they_are_the_shapley_values(search, y):
    search.set_params(**QUICK).fit(X, y)
    output, typical = output_of(search), np.median(X, axis=0)
    exact = np.array([shapley(output, row, typical) for row in NEW[:4]])
    found = search.explain(NEW)
    assert found[:4] == pytest.approx(exact, abs=2e-3 * np.abs(exact).max())
    assert search.base_value_ == pytest.approx(output(typical[None])[0])
    assert found.sum(axis=1) + search.base_value_ == pytest.approx(output(NEW), rel=1e-9)


@pytest.mark.parametrize("kernel", ["learned", "rbf"])
def test_on_more_columns_they_are_near_them_and_need_few_predictions(kernel, monkeypatch):
    search = TunedSVR(kernel=kernel, **QUICK).fit(WIDE[:301], Y)
    exact = np.array(
        [shapley(search.predict, row, np.median(WIDE[:301], axis=0)) for row in WIDE[-3:]]
    )
    monkeypatch.setattr(explanation.Explainer, "_by_predicting", None)
    found = search.explain(WIDE[301:])
    assert np.linalg.norm(found[-3:] - exact) < 0.03 * np.linalg.norm(exact)
    assert search.explain(WIDE[-1:])[0] == pytest.approx(found[-1], abs=1e-3 * np.abs(exact).max())


@given(st.integers(1, 12), st.integers(1, 4), st.integers(0, 99))
def test_any_walk_is_exact_where_columns_act_in_pairs(width, n_orders, seed):
    random = np.random.default_rng(seed)
    pairs = np.triu(random.normal(size=(width, width)))
    for walk in (
        explanation._every_subset(width),
        explanation._random_orders(random.random((n_orders, width))),
    ):
        masks = np.vstack([walk.masks(slice(0, 1)), walk.masks(slice(1, len(walk.swaps) + 1))])
        assert np.array_equal(masks.sum(axis=1), walk.sizes)
        found = walk.weights @ np.einsum("pi,ij,pj->p", masks, pairs, masks)
        assert found == pytest.approx((pairs.sum(axis=0) + pairs.sum(axis=1)) / 2)


@pytest.mark.parametrize("kernel", ["auto", "rbf"])
def test_of_many_classes_the_predicted_one_is_explained_unless_another_is_named(kernel):
    labels = np.array(["low", "mid", "top"])[np.digitize(Y, [-0.5, 0.5])]
    search = TunedSVC(kernel=kernel, **QUICK).fit(X, labels)

    def scores_of(rows):
        if kernel == "auto":
            return search.decision_function(rows)
        low_mid, low_top, mid_top = pairwise.decision_function(rows).T
        return np.c_[low_mid + low_top, mid_top - low_mid, -low_top - mid_top] / 2

    pairwise = deepcopy(search.best_estimator_).set_params(svm__decision_function_shape="ovo")
    given = np.searchsorted(search.classes_, search.predict(NEW))
    changes = scores_of(NEW) - search.base_value_
    assert search.explain(NEW).sum(axis=1) == pytest.approx(changes[range(len(NEW)), given])
    exact = shapley(lambda rows: scores_of(rows)[:, 1], NEW[0], np.median(X, axis=0))
    assert search.explain(NEW, of="mid")[0] == pytest.approx(exact, abs=5e-3)
    with pytest.raises(ValueError, match='must name a class: "low"'):
        search.explain(NEW, of="high")


def test_the_other_of_two_classes_turns_the_signs_and_several_targets_need_a_choice():
    search = TunedSVC(kernel="rbf", **QUICK).fit(X, np.where(Y > 0, "up", "down"))
    assert search.explain(NEW, of="down") == pytest.approx(-search.explain(NEW))
    search = TunedSVR(kernel="rbf", **QUICK).fit(X, np.c_[Y, 100 * X[:, 4]])
    found = search.explain(NEW, of=1)
    assert found.sum(axis=1) + search.base_value_[1] == pytest.approx(search.predict(NEW)[:, 1])
    assert np.abs(found).sum(axis=0).argmax() == 4
    with pytest.raises(ValueError, match="must name a target"):
        search.explain(NEW)


def test_a_linear_models_sparse_contributions_are_its_weights_times_the_values():
    words = sparse.random(600, 3000, density=0.01, format="csr", random_state=0)
    search = TunedSVC(kernel="linear", scale=None, **QUICK).fit(
        words, words[:, :500].sum(axis=1).A1 > 2.5
    )
    found = search.explain(words[:5])
    assert found.sum(axis=1) + search.base_value_ == pytest.approx(
        search.decision_function(words[:5])
    )
    assert found.toarray() == pytest.approx(words[:5].toarray() * search.coef_, abs=1e-9)


def test_the_typical_row_follows_the_weights():
    frame = pd.DataFrame({"a": np.r_[np.arange(90.0), [np.nan] * 30], "b": ["x"] * 80 + ["y"] * 40})
    y, weights = np.arange(120.0), np.r_[np.ones(80), np.full(40, 100)]
    for given_weights, typical in ((None, [44.0, "x"]), (weights, [np.nan, "y"])):
        search = TunedSVR(kernel="rbf", clean=False, **QUICK).fit(frame, y, given_weights)
        assert not search.explain(pd.DataFrame([typical], columns=["a", "b"])).any()


@pytest.fixture(scope="module")
def sales():
    random = np.random.default_rng(1)
    frame = pd.DataFrame(
        {
            "id": [f"S{k:04}" for k in range(300)],
            "town": random.choice(["Ayr", "Bath", "=Cork"], 300, p=[0.5, 0.3, 0.2]),
            "day": pd.to_datetime(random.integers(900, size=300), unit="D", origin="2020-01-01"),
            "size": np.where(random.random(300) < 0.1, np.nan, random.integers(40, 200, 300)),
            "notes": [
                f"a {w} place to live in {k}"
                for k, w in enumerate(random.choice(["grand", "shabby"], 300))
            ],
        }
    )
    price = 1000 * frame["size"].fillna(120) + 50_000 * (frame["town"] == "Bath")
    return frame, price + 80_000 * frame["notes"].str.contains("grand")


@pytest.mark.filterwarnings("ignore::svmtune.DataWarning")
def test_text_and_dates_are_one_column_each_in_the_library_and_the_command(sales, tmp_path):
    frame, price = sales
    frame.assign(price=price).to_csv(data := tmp_path / "sales.csv", index=False)
    command("tune", data, "--cv", 2, "-o", model := tmp_path / "model.svmt")
    search = svmtune.load(model)
    found = pd.DataFrame(search.explain(frame.iloc[:, ::-1]), columns=frame.columns)
    assert found.sum(axis=1).to_numpy() + search.base_value_ == pytest.approx(search.predict(frame))
    assert not found["id"].any()
    assert found["town"][frame["town"] == "Bath"].mean() == pytest.approx(50_000, rel=0.1)
    assert found["day"].abs().mean() < 0.05 * found["size"].abs().mean()
    by_word = found["notes"].groupby(frame["notes"].str.contains("grand")).mean()
    assert by_word[True] - by_word[False] == pytest.approx(80_000, rel=0.1)

    run = command("explain", model, data, "--keep", "id", "-o", tmp_path / "why.csv")
    table = pd.read_csv(tmp_path / "why.csv")
    assert [*table] == ["id", "prediction", "base_value", "town", "day", "size", "notes"]
    assert table.iloc[:, 3:].to_numpy() == pytest.approx(found.iloc[:, 1:].to_numpy(), abs=50)
    assert run.stdout.count("the model predicts") == 5
    words = command("explain", model, data).stdout
    assert 'because "town" is "Bath", and typically "Ayr"' in words
    assert 'from the words of "notes"' in words
    assert "Row 300: " in words


def test_what_cannot_be_explained_is_refused_with_the_reason(tmp_path):
    frame = pd.DataFrame(X)
    search = TunedSVR(kernel="rbf", preprocessor=FunctionTransformer(), **QUICK).fit(frame, Y)
    with pytest.raises(ValueError, match="no typical row"):
        search.explain(frame)
    assert not hasattr(search, "base_value_")
    svmtune.save(svmtune.SVR().fit(X, Y), tmp_path / "model")
    np.savetxt(tmp_path / "new.csv", NEW, delimiter=",")
    run = command("explain", tmp_path / "model", tmp_path / "new.csv")
    assert (run.exit_code, "no typical row" in run.stderr) == (2, True)


def test_a_gap_is_typical_of_a_column_that_is_mostly_empty():
    is_known = np.arange(301) % 4 == 0
    frame = pd.DataFrame(
        {"a": X[:, 0], "b": np.where(is_known, X[:, 1], np.nan), "c": np.where(is_known, "x", None)}
    )
    found = TunedSVR(kernel="rbf", **QUICK).fit(frame, Y).explain(frame)
    assert not found[~is_known, 1:].any()
    assert found[is_known, 1:].all()


def test_the_columns_of_a_frame_name_the_targets_in_a_file_too(tmp_path):
    targets = pd.DataFrame({"cost": Y, "weight": X[:, 4]})
    svmtune.save(TunedSVR(kernel="rbf", **QUICK).fit(X, targets), tmp_path / "model")
    search = svmtune.load(tmp_path / "model")
    assert np.array_equal(search.explain(NEW, of="weight"), search.explain(NEW, of=1))


def test_the_words_say_what_a_score_is_and_where_a_threshold_lies(tmp_path):
    labels = np.where(Y + np.random.default_rng(0).normal(size=301) > 1.5, "bad", "good")
    pd.DataFrame(X).add_prefix("x").assign(y=labels).to_csv(data := tmp_path / "a.csv", index=False)
    options = "--threshold", "recall=0.95", "--cv", 2, "-o", (model := tmp_path / "model")
    assert "Trade-off" in command("tune", data, *options).stdout
    search, words = svmtune.load(model), command("explain", model, data).stdout
    assert words.startswith("A score is the class's log-odds")
    assert f'predicts "bad" from a probability of {search.threshold_:.1%}.' in words
    judged = command("evaluate", model, data).stdout
    assert "Trade-off" in judged
    assert "no better" not in judged


def test_an_outliers_score_is_negative_in_words_too(tmp_path):
    search = TunedOneClassSVM(**QUICK).fit(X)
    assert "made-up" in search._repr_html_()
    svmtune.save(search, tmp_path / "model")
    np.savetxt(tmp_path / "far.csv", far := 9 * NEW[:2], delimiter=",")
    score = amount(search.decision_function(far)[0])
    words = command("explain", tmp_path / "model", tmp_path / "far.csv").stdout
    assert f"Row 1: the model predicts an outlier. The score for an inlier is {score}," in words
