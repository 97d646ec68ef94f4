"""The same table gives the same search, whichever library holds it."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from commands import result_of
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from svmtune import SVR, TunedSVC, TunedSVR, load, nested_score, save

pytestmark = pytest.mark.filterwarnings("ignore::svmtune.DataWarning")

LIBRARIES = {
    "polars": pl.from_pandas,
    "lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "Arrow": pa.Table.from_pandas,
    "Arrow batch": pa.RecordBatch.from_pandas,
}
each_library = pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)

ORDER = np.random.default_rng(1).permutation(240)
WALKS = np.random.default_rng(0).normal(size=(240, 4)).cumsum(axis=0)[ORDER]
NUMBERS, Y = pd.DataFrame(WALKS[:, :3], columns=[*"abc"]), WALKS[:, 3]
DAYS = pd.Series(pd.date_range("2022-01-01", periods=120).repeat(2)[ORDER])
DATED = NUMBERS.assign(day=DAYS)
REPEATED = NUMBERS.assign(day=np.tile(pd.date_range("2022", periods=12, freq="MS"), 20))
TABLES = {
    "numbers": NUMBERS.assign(flag=NUMBERS.a > 0, count=[1, 2, 3] * 80),
    "datetimes": DATED,
    "dates": NUMBERS.assign(day=DAYS.dt.date.mask(DAYS < "2022-01-03", None)),
    "zoned": NUMBERS.assign(day=DAYS.dt.tz_localize("Asia/Tokyo")),
    "repeated": REPEATED,
    "text": NUMBERS.assign(colour=["red", None, "blue"] * 80),
    "categories": NUMBERS.assign(grade=pd.Categorical(["1", "2", "5"] * 80, ordered=True)),
    "gaps": NUMBERS.assign(
        c=NUMBERS.c.mask(NUMBERS.c > 1),
        count=pd.array([1, 2, 3, None] * 60, "Int64"),
        is_new=pd.array([True, False, None] * 80, "boolean"),
    ),
}
SPACE = {"C": 10, "gamma": 0.2, "epsilon": 0.05}


def search(**settings):
    return TunedSVR(search="grid", space=SPACE, n_jobs=1, random_state=0, **settings)


def actions(model):
    return [finding["action"] for finding in model.findings_ if finding["action"]]


@each_library
@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_a_search_is_that_of_the_pandas_frame(convert, table, tmp_path):
    X = convert(table)
    wanted, model = search().fit(table, Y), search().fit(X, Y)
    assert model.findings_ == wanted.findings_
    assert model.expected_score_ == pytest.approx(wanted.expected_score_)
    assert model.score(X, Y) == pytest.approx(wanted.score(table, Y))
    save(model, tmp_path / "model")
    for each in (model, wanted, load(tmp_path / "model")):
        assert_allclose(each.predict(X), wanted.predict(table))
    assert_allclose(nested_score(search(), X, Y, cv=2), nested_score(search(), table, Y, cv=2))


@each_library
def test_drifting_dates_order_the_folds(convert):
    for settings in ({}, {"preprocessor": make_column_transformer((StandardScaler(), [0, 1]))}):
        model = search(**settings).fit(convert(DATED), Y)
        assert (actions(model), model.best_score_ < 0) == (["time_order"], True)


@each_library
@pytest.mark.parametrize(
    "preprocessor",
    [None, make_column_transformer((StandardScaler(), ["a", "b"]), (OneHotEncoder(), ["kind"]))],
    ids=["encoded", "preprocessed"],
)
def test_importances_are_those_of_the_input_columns(convert, preprocessor):
    table = NUMBERS[:90].assign(kind=[*"xyz"] * 30)
    y = (table.a > table.a.median()) ^ (table.kind == "x")
    model = TunedSVC(kernel="auto", preprocessor=preprocessor, cv=2, n_jobs=1, random_state=0)
    wanted = model.fit(table, y).feature_importances_
    assert (wanted[[0, 3]] > 0.2).all()
    assert_allclose(model.fit(convert(table), y).feature_importances_, wanted)


@each_library
def test_unscaled_columns_are_named(convert):
    model = search(preprocessor=PCA(2)).fit(convert(NUMBERS.assign(b=NUMBERS.b * 1000)), Y)
    assert [each["columns"] for each in model.findings_ if each["kind"] == "unscaled"] == [["b"]]


@pytest.mark.parametrize(
    ("library", "kind"), [("polars", pl.DataFrame), ("lazy", pl.DataFrame), ("Arrow", pa.Table)]
)
def test_a_preprocessor_and_a_scorer_get_the_frame_in_its_own_type(library, kind):
    seen = set()

    def first_column(X):
        seen.add(type(X))
        return np.asarray(X["a"])[:, None]

    def scorer(estimator, X, y):
        seen.add(type(X))
        return -np.abs(estimator.predict(X) - y).mean()

    for table in (NUMBERS, DATED, TABLES["text"]):
        for preprocessor in (None, FunctionTransformer(first_column)):
            X = LIBRARIES[library](table)
            search(scoring=scorer, preprocessor=preprocessor).fit(X, Y).score(X, Y)
    assert seen == {kind}


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_labels_weights_and_groups_may_be_columns_of_the_library(convert):
    table = TABLES["text"]
    rest = pd.DataFrame(
        {"y": np.where(NUMBERS.a > NUMBERS.a.median(), "up", "down"), "w": ORDER % 3 + 1}
    )
    rest["g"] = [f"g{k % 20}" for k in ORDER]
    model, scores = TunedSVC(search="grid", space={"C": 1, "gamma": 1}, random_state=0), []
    for X, other in ((table, rest), (convert(table), convert(rest))):
        model.fit(X, other["y"], other["w"], groups=other["g"])
        scores.append((model.best_score_, model.score(X, other["y"], other["w"])))
    assert scores[0] == scores[1]


@each_library
@pytest.mark.parametrize("table", [TABLES["text"], DATED], ids=["text", "dates"])
def test_a_single_fit_takes_text_and_dates(convert, table):
    assert_allclose(SVR().fit(convert(table), Y).predict(table), SVR().fit(table, Y).predict(table))


def test_polars_does_not_need_pandas():
    code = """
import sys
class Missing:
    def find_spec(self, name, *_):
        if name == "pandas":
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Missing())
import polars as pl
from svmtune import TunedSVC
X = pl.DataFrame({"a": [1.0, float("nan"), None] * 10, "b": ["x", "y"] * 15})
X = X.with_columns(day=pl.date(2024, 1, pl.int_range(1, 31)), c=pl.col("b").cast(pl.Categorical))
model = TunedSVC(search="grid", space={"C": 9, "gamma": 1}, n_jobs=1).fit(X, X["b"])
assert model.score(X, X["b"]) == 1
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("clean", [True, False])
@pytest.mark.parametrize(
    "table",
    [DATED, REPEATED, *(each.assign(day=each.day.dt.to_period("M")) for each in (DATED, REPEATED))],
    ids=["drifting", "repeated", "four months", "repeated months"],
)
def test_dates_are_read_as_the_command_reads_them(table, clean, tmp_path):
    table.assign(y=Y).to_csv(tmp_path / "a.csv", index=False)
    options = ["-o", str(tmp_path / "model"), *["--no-clean"] * (not clean)]
    options += ["--search", "grid", *(f"--space={k}={v}" for k, v in SPACE.items())]
    result_of("tune", str(tmp_path / "a.csv"), *options)
    wanted, model = load(tmp_path / "model"), search(clean=clean, shuffle=True).fit(table, Y)
    found = [[(f["kind"], f["action"]) for f in each.findings_] for each in (model, wanted)]
    assert found[0] == found[1]
    assert model.best_score_ == pytest.approx(wanted.best_score_)
    assert_allclose(model.predict(table), wanted.predict(table), atol=1e-6)


@pytest.mark.parametrize("length", ["W", "Q", "Y"])
def test_a_period_counts_as_its_start(length):
    periods = DAYS.mask(ORDER < 60, DAYS - pd.Timedelta(days=400)).dt.to_period(length)
    tables = NUMBERS.assign(day=periods), NUMBERS.assign(day=periods.dt.start_time)
    assert_allclose(*(search().fit(table, Y).predict(table) for table in tables))
