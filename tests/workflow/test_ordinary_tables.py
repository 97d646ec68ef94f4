"""Tables as users have them are learned, saved and exported with no option."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from commands import refusal, result_of, svmtune
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from test_export_formulas import FORMATS, exported

from svmtune import SVC, SVR, TunedSVC, TunedSVR, export, load, save
from svmtune.data.frames import code_table, read_frame
from svmtune.features.encoding import TableEncoding

ONE = {"search": "grid", "space": {"C": 10, "gamma": 0.1}}


def seasons(random, n=800):
    day = pd.Timestamp("2021-01-01") + pd.to_timedelta(random.permutation(1000)[:n], unit="D")
    y = 30 * np.sin(2 * np.pi * day.day_of_year / 365) + 25 * (day.day_of_week > 4)
    return pd.DataFrame({"day": day.strftime("%d %b %Y")}), y + random.normal(0, 3, n)


def hours(random, n=800):
    minutes = random.integers(1440, size=n)
    clock = [f"{each // 60}:{each % 60:02d}" for each in minutes]
    return pd.DataFrame({"at": clock}), np.cos(minutes / 229) + random.normal(0, 0.05, n)


def reviews(random, n=800):
    y, filler = random.choice(["good", "bad"], n), [f"word{i}" for i in range(30)]
    telling = {"good": ["great", "lovely", "fast"], "bad": ["broken", "late", "awful"]}
    texts = [" ".join([*random.choice(filler, 7), *random.choice(telling[v], 2)]) for v in y]
    return pd.DataFrame({"review": texts, "price": random.normal(900, 300, n)}), y


def zip_codes(random, n=800):
    which = random.integers(40, size=n)
    y = random.normal(0, 50, 40)[which] + random.normal(0, 5, n)
    return pd.DataFrame({"area": [f"{each * 701:05d}" for each in which]}), y


def telling_gaps(random, n=800):
    X, is_gap = pd.DataFrame(random.normal(size=(n, 3)), columns=[*"abc"]), random.random(n) < 0.3
    return X.assign(c=X.c.mask(is_gap)), np.where(X.a + 3 * is_gap > 1, "late", "paid")


def long_tails(random, n=800):
    z = random.normal(size=(n, 3))
    return pd.DataFrame(np.exp(2.5 * z + 6), columns=[*"abc"]), np.where(
        z[:, 0] > z[:, 2], "a", "b"
    )


def amounts_that_add_up(random, n=800):
    X = pd.DataFrame(np.exp(1.3 * random.normal(size=(n, 2))), columns=[*"ab"])
    return X, X.a + X.b


def many_categories(random, n=5000):
    X = pd.DataFrame({"shop": [f"s{each}" for each in random.integers(2500, size=n)]})
    return X.assign(a=(a := random.normal(size=n))), np.where(a > 0, "a", "b")


@pytest.mark.parametrize(
    ("make", "least"),
    [
        (seasons, 0.97),
        (hours, 0.99),
        (reviews, 0.99),
        (zip_codes, 0.98),
        (telling_gaps, 0.96),
        (long_tails, 0.96),
    ],
)
def test_the_command_learns_saves_and_predicts(make, least, tmp_path):
    X, y = make(np.random.default_rng(0))
    train, test, model = (tmp_path / name for name in ("train.csv", "test.csv", "model"))
    X.assign(y=y)[:600].to_csv(train, index=False)
    X.assign(y=y)[600:].to_csv(test, index=False)
    result = result_of("tune", train, "--test", test, "-o", model)
    assert result["test_score"] > least
    assert result_of("evaluate", model, test)["test_score"] == result["test_score"]
    assert result_of("info", model)["column_kinds"] == result["column_kinds"]
    assert len(svmtune("predict", model, test).stdout.splitlines()) == 200
    assert load(model).score(X[600:], y[600:]) == pytest.approx(result["test_score"])


def test_the_summary_and_info_name_each_kind(tmp_path):
    random = np.random.default_rng(0)
    (X, y), days = reviews(random, 200), seasons(random, 200)[0].day
    X = X.assign(day=days, shop=random.choice([*"ab"], 200), key=range(200), y=y)
    X.to_csv(data := tmp_path / "a.csv", index=False)
    summary = svmtune("tune", data, "-o", tmp_path / "model").stdout
    lines = [
        'Numbers "price"',
        'Categories "shop"',
        'Dates, times "day"',
        'Free text "review"',
        'Ids "key"',
    ]
    for text in (summary, svmtune("info", tmp_path / "model").stdout):
        assert set(lines) <= {" ".join(line.split()) for line in text.splitlines()}
    kinds = result_of("tune", data, "--number", "key", "--id", "shop")["column_kinds"]
    assert (kinds["key"], kinds["shop"]) == ("number", "id")
    for to in ("libsvm", "onnx", "c"):
        assert 'words, as this model does in "review"' in refusal(
            "export", tmp_path / "model", "--to", to, "-o", tmp_path / "out"
        )


def test_the_features_of_free_text_are_scikit_learns():
    texts = reviews(np.random.default_rng(0), 60)[0].review + " great GREAT once"
    train, new = texts[:40].where(lambda each: each.index != 3, ""), texts[40:] + " unknown"
    encoder = SVC().fit(train.to_frame(), np.arange(40) % 2)._model
    theirs = TfidfVectorizer(sublinear_tf=True, min_df=2).fit(train)
    ours = encoder.features(code_table(new.to_frame(), encoder.schema))
    np.testing.assert_allclose(ours, theirs.transform(new).toarray())


def test_a_fold_knows_only_the_words_and_dates_of_its_training_rows():
    days = pd.date_range("2020-01-01", periods=6)
    frame = pd.DataFrame({"text": ["a b", "a b", "a c", "d d", "d e", "d"], "day": days})
    schema, X = read_frame(frame, {"text": "free text"})
    encoding = TableEncoding.fit(schema, X[:3])
    assert encoding.words[0].words == ("a", "b")
    np.testing.assert_array_equal(encoding(X[3:]), [[1, 0, 0]] * 3)


def test_no_logarithm_is_taken_where_the_target_follows_the_amounts():
    X, y = amounts_that_add_up(np.random.default_rng(0))
    steps = (TunedSVR(**ONE).fit(X, each)._model.steps[0] for each in (y, np.log(X.a * X.b)))
    assert [len(step.logarithms) for step in steps] == [0, 2]
    assert not TunedSVR(scale="standard", **ONE).fit(X, np.log(y))._model.steps[0].logarithms


def test_rare_categories_are_pooled_and_a_wide_encoding_is_sparse():
    X, _ = many_categories(np.random.default_rng(0), 9000)
    schema, coded = read_frame(X)
    features = TableEncoding.fit(schema, coded)(coded)
    counts = X.shop.map(X.shop.value_counts())
    assert sparse.issparse(features)
    assert features.shape[1] == 1 + X.shop[counts >= 3].nunique()
    np.testing.assert_array_equal(features[:, 1:].sum(axis=1).A1, counts >= 3)


@pytest.mark.parametrize("make", [seasons, reviews, telling_gaps, long_tails])
def test_the_pipeline_is_cloned_saved_and_named(make, tmp_path):
    X, y = make(np.random.default_rng(0), 150)
    kind = TunedSVC if np.asarray(y).dtype.kind == "U" else TunedSVR
    search = kind(**ONE).fit(X, y, sample_weight=np.ones(150))
    save(search, tmp_path / "model")

    def outputs(model):
        return getattr(model, "decision_function", model.predict)(X)

    again = clone(search.best_estimator_).set_output(transform="pandas").fit(X, y)
    for each in (load(tmp_path / "model"), load(tmp_path / "model").fit(X, y), again):
        np.testing.assert_allclose(outputs(each), outputs(search), atol=0.02)
    features = search.best_estimator_.set_output(transform="pandas")[:-1].transform(X)
    assert [*features] == search.best_estimator_[:-1].get_feature_names_out().tolist()
    assert all(name.startswith(tuple(X)) for name in features)
    np.testing.assert_array_equal(search.best_estimator_.predict(X), search.predict(X))


@pytest.mark.parametrize("to", FORMATS)
def test_exports_take_times_gaps_and_logarithms(to, tmp_path):
    random = np.random.default_rng(0)
    X, y = seasons(random, 200)
    X = X.assign(
        at=hours(random, 200)[0]["at"], a=long_tails(random, 200)[0].a - 5, b=[*"uv"] * 100
    )
    X = X.mask(random.random(X.shape) < 0.1)
    model = TunedSVR(**ONE).fit(X[:150], y[:150])
    assert model._model.steps[0].logarithms
    rows = code_table(X, model._model.schema)
    rows[:5, 0] += 1e8  # Later than any training date.
    np.testing.assert_allclose(
        exported(model._model, tmp_path, to, rows), model._model.predict(rows)
    )
    with pytest.raises(ValueError, match=r'dates and times, as this model does in "day", "at"'):
        export(model, tmp_path / "m", to="libsvm")


@pytest.mark.parametrize(
    "y",
    [
        pd.Series([0, 5] * 20, dtype="Int64"),
        pd.Series([False, True] * 20, dtype="boolean"),
        pl.Series([False, True] * 20),
    ],
)
def test_labels_keep_their_type(y):
    X = pd.DataFrame({"a": [0.0, 1.0] * 20})
    for model in (SVC(), TunedSVC(clean=False, **ONE)):
        with warnings.catch_warnings(action="ignore"):
            predicted = model.fit(X, y).predict(X).tolist()
        assert [(each, type(each)) for each in predicted] == [
            (each, type(each)) for each in y.to_list()
        ]


def test_a_duration_as_the_target_counts_in_seconds():
    X = pd.DataFrame({"a": np.arange(30.0)})
    y = pd.Series(pd.to_timedelta(X.a, unit="min"))
    np.testing.assert_allclose(SVR().fit(X, y).predict(X), SVR().fit(X, 60 * X.a).predict(X))


@pytest.mark.parametrize("model", [SVR(), TunedSVR(**ONE)], ids=["one fit", "search"])
def test_a_gap_is_filled_although_the_training_frame_had_none(model):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), columns=[*"ab"])
    model.fit(X, X.a + X.b)
    with pytest.warns(UserWarning, match="gaps where the training data had none"):
        predicted = model.predict(X.assign(a=np.nan))
    np.testing.assert_allclose(predicted, model.predict(X.assign(a=X.a.median())))


@pytest.mark.parametrize("settings", [{}, {"pca": 2}, {"select": 2}, {"kernel": "linear"}])
def test_an_array_pipeline_has_names_and_frames_as_output(settings):
    X = np.random.default_rng(0).normal(size=(60, 4)) * [1, 10, 100, 1]
    search = TunedSVC(search="grid", space={"C": 1}, **settings).fit(X, X[:, 0] + X[:, 3] > 0)
    expected, pipeline = search.predict(X), search.best_estimator_.set_output(transform="pandas")
    assert [*pipeline[:-1].transform(X)] == pipeline[:-1].get_feature_names_out().tolist()
    assert pipeline.predict(X).tolist() == search.predict(X).tolist() == expected.tolist()


def test_frames_as_the_configured_output_give_no_warning():
    X, y = telling_gaps(np.random.default_rng(0), 100)
    with config_context(transform_output="pandas"):
        for rows in (X, X.fillna(0).to_numpy()):
            search = TunedSVC(scale="standard", pca=2, **ONE).fit(rows, y)
            assert search.best_estimator_.predict(rows).tolist() == search.predict(rows).tolist()
