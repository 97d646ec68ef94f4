"""Data frames with text, categories and gaps, as a `ColumnTransformer` would encode them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import svm
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from svmtune import SVC, SVR, TunedSVC, TunedSVR, load, save

GRID = {"C": [1, 10], "gamma": [0.2]}


def table(n_rows=120):
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "colour": random.choice(["red", "green", "blue"], n_rows),
            "size": random.normal(5, 2, n_rows),
            "grade": pd.Categorical(random.choice([1, 2, 3], n_rows)),
            "weight": random.normal(900, 300, n_rows),
        },
        index=random.permutation(n_rows) + 1000,
    )
    target = (X["size"] + 3 * (X["colour"] == "red") + random.normal(size=n_rows)).to_numpy()
    X.loc[random.random(n_rows) < 0.15, "size"] = np.nan
    X.loc[random.random(n_rows) < 0.15, "colour"] = np.nan
    return X, target, np.where(target > 6, "big", "small")


def encoder(*scalers):
    numbers = make_pipeline(SimpleImputer(strategy="median"), *scalers)
    texts = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    gaps = MissingIndicator(), ["size"]
    return make_column_transformer(
        (numbers, ["size", "weight"]), gaps, (texts, ["colour", "grade"])
    )


X, TARGET, LABELS = table()
MODELS = [
    (SVC(), LABELS),
    (SVR(), TARGET),
    (TunedSVC(search="grid", space=GRID, calibration="sigmoid"), LABELS),
    (TunedSVR(search="grid", space=GRID | {"epsilon": [0.1]}), TARGET),
]
each_model = pytest.mark.parametrize(("model", "y"), MODELS, ids=lambda m: type(m).__name__)


def outputs(model, rows):
    return getattr(model, "decision_function", model.predict)(rows)


def test_each_fold_is_encoded_from_its_training_rows_and_indicators_are_not_scaled():
    shared = {"cv": 3, "scoring": "r2"}
    ours = TunedSVR(search="grid", space=GRID | {"epsilon": [0.1]}, tol=1e-7, **shared)
    pipeline = make_pipeline(encoder(StandardScaler()), svm.SVR(tol=1e-7))
    theirs = GridSearchCV(pipeline, {f"svr__{n}": v for n, v in GRID.items()}, **shared)
    scores, expected = (s.fit(X, TARGET).cv_results_["mean_test_score"] for s in (ours, theirs))
    assert scores == pytest.approx(expected, abs=1e-5)
    assert ours.predict(X) == pytest.approx(theirs.predict(X), abs=1e-3)


def test_one_fit_is_that_on_the_encoded_table():
    ours = SVC(tol=1e-7).fit(X, LABELS)
    theirs = make_pipeline(encoder(), svm.SVC(tol=1e-7)).fit(X, LABELS)
    assert outputs(ours, X) == pytest.approx(outputs(theirs, X), abs=1e-3)


@each_model
def test_the_encoding_stays_with_the_model_and_the_frame_is_left_as_it_is(model, y, tmp_path):
    frame = X.copy()
    model = clone(model).fit(frame, y)
    expected = outputs(model, frame)
    pd.testing.assert_frame_equal(frame, X)
    assert [*model.feature_names_in_] == [*X]
    save(model, tmp_path / "model.svmt")
    for twin in (load(tmp_path / "model.svmt"), pickle.loads(pickle.dumps(model))):
        # A few rows lack some categories, and have other medians.
        assert outputs(twin, X.iloc[:3]) == pytest.approx(expected[:3])


@each_model
def test_a_new_category_is_pointed_out_and_a_missing_column_is_named(model, y):
    model = clone(model).fit(X, y)
    with pytest.warns(UserWarning, match="colour"):
        assert np.isfinite(outputs(model, X.iloc[:4].assign(colour="mauve"))).all()
    with pytest.raises(ValueError, match="weight"):
        model.predict(X.drop(columns="weight"))


def test_a_few_rows_are_predicted_as_they_are_among_many():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "small": random.normal(size=200).astype("float32"),
            "count": random.integers(5, size=200),
            "flag": random.random(200) > 0.5,
            "gappy": pd.array([None, 1, 2, 3] * 50, "Int64"),
            "text": random.choice(["a", "b", None], 200),
            "kind": pd.Categorical(random.choice(["x", "y"], 200)),
            "day": pd.to_datetime(random.integers(400, size=200), unit="D", utc=True),
        }
    )
    y = (
        frame["small"]
        + frame["count"]
        + frame["flag"]
        + (frame["text"] == "a")
        + frame["day"].dt.month
    )
    search = TunedSVR(cv=2, time=None, random_state=0).fit(frame, y)
    one_by_one = [search.predict(frame[row : row + 1])[0] for row in range(12)]
    assert one_by_one == pytest.approx(search.predict(frame)[:12], rel=1e-9)
