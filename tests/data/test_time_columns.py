"""Codes for no date, centuries, zones and units, in training and in later rows."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from data_files import Files, assert_equal, command_spelling  # noqa: F401

from svmtune import SVR, load, save
from svmtune.data.frames import code_table, read_frame

DAYS = pd.date_range("2018-01-01", periods=100, freq="13D")
ISO = [*DAYS.strftime("%Y-%m-%d")]


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


def csv(cells):
    return pd.DataFrame({"x": cells, "y": np.arange(len(cells)) % 2}).to_csv(index=False)


def seconds(days):
    return np.array(days, "M8[s]").astype(float)


@pytest.mark.parametrize(
    "code",
    [
        "9999-12-31",
        "1900-01-01",
        "0001-01-01",
        "1899-12-30",
        "1753-01-01",
        "1970-01-01",
        "2099-12-31",
        "0219-03-04",
    ],
)
def test_a_code_for_no_date_is_a_gap(files, code):
    content, expected = csv([code] * 5 + ISO), [np.nan] * 5 + [*seconds(ISO)]
    with pytest.warns(UserWarning, match=f'"{code}" is no likely date.*4 other rows'):
        data = files.train(content)
    assert_equal(data.X[:, 0], expected)
    with pytest.warns(UserWarning, match="is no likely date"):
        assert_equal(files.rows(content, data.schema)[:, 0], expected)


@pytest.mark.parametrize(
    "days", [["1970-01-01", "1980-01-01", "1990-01-01"], ["1970-01-01", "1971-03-04"]]
)
def test_such_a_date_is_real_near_the_others(files, days):
    assert_equal(files.train(csv(days)).X[:, 0], seconds(days))


def test_a_saved_model_knows_codes_that_training_lacked(tmp_path):
    save(SVR(kernel="rbf").fit(pd.DataFrame({"x": ISO}), np.arange(100)), tmp_path / "m.svmt")
    with pytest.warns(UserWarning, match="no likely date|gaps where"):
        found = load(tmp_path / "m.svmt").predict(pd.DataFrame({"x": ["9999-12-31", None]}))
    assert found[0] == found[1]


@pytest.mark.parametrize(
    ("first", "last"), [(1922, 2005), (1940, 1960), (1995, 2045), (2019, 2024)]
)
def test_two_digit_years_get_their_century(files, first, last):
    days = pd.date_range(f"{first}-01-13", f"{last}-12-31", freq="59D")
    short, full = csv(days.strftime("%m/%d/%y")), csv(days)
    for training in (short, full):
        data = files.train(training)
        assert_equal(data.X[:, 0], seconds(days))
        for later in (short, full):
            assert_equal(files.rows(later, data.schema), data.X)


def test_full_years_agree_with_a_century_that_was_chosen_wrongly(files):
    days = pd.date_range("2050-01-13", periods=50, freq="59D")
    data = files.train(csv(days.strftime("%m/%d/%y")))
    assert_equal(files.rows(csv(days), data.schema), data.X)


def test_a_whole_century_of_short_years_gets_a_warning(files):
    with pytest.warns(UserWarning, match="where one century ends"):
        files.train(csv([f"03/14/{year:02}" for year in range(100)]))


def minutes(low, high, form):
    return csv([form.format(m, m % 60) for m in range(low, high)])


@pytest.mark.parametrize("low", [0, 20])
@pytest.mark.parametrize("forms", [("{}:{:02}", "00:{:02}:{:02}"), ("00:{:02}:{:02}", "{}:{:02}")])
def test_minutes_agree_in_either_form(files, forms, low):
    data = files.train(minutes(low, 45, forms[0]))
    with pytest.warns(UserWarning, match='column "x" is written otherwise'):
        np.testing.assert_allclose(files.rows(minutes(low, 45, forms[1]), data.schema), data.X)


def test_hours_agree_in_either_form(files):
    for high in (20, 45):
        data = files.train(minutes(5, high, "{}:{:02}"))
        assert_equal(files.rows(minutes(5, high, "{}:{:02}:00"), data.schema), data.X)


def test_what_may_be_times_of_day_only_gets_a_warning(files):
    data = files.train(minutes(15, 23, "{}:{:02}"))
    with pytest.warns(UserWarning, match='column "x" holds far shorter times'):
        assert files.rows("x\n00:20:30\n", data.schema) == 1230


def test_minutes_show_beside_hours(files):
    data = files.train(csv(["59:30", "1:00:30", "20:00"]))
    assert_equal(data.X[:, 0], [3570, 3630, 1200])
    assert_equal(files.rows("x\n10:00\n0:10:00\n", data.schema)[:, 0], [600, 600])


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_a_zone_on_one_side_only_gets_a_warning(files, library):
    plain, zoned = pd.DataFrame({"x": DAYS}), pd.DataFrame({"x": DAYS.tz_localize("Asia/Tokyo")})
    for training, later, words in [(plain, zoned, "a time zone"), (zoned, plain, "no time zone")]:
        table = training.assign(y=1)
        for schema in (
            read_frame(library(training))[0],
            files.train(table.to_csv(index=False)).schema,
            files.train(table.to_parquet(), "a.parquet").schema,
        ):
            code_table(library(training), schema)
            files.rows(training.to_parquet(), schema, "b.parquet")
            with pytest.warns(UserWarning, match=f'column "x" has {words}'):
                code_table(library(later), schema)


def test_declared_dates_get_the_notation_of_most_cells(files):
    cells = [*DAYS.strftime("%m/%d/%Y"), *(f"1/{d}/2011 - 2/2/2011" for d in range(1, 30))]
    with pytest.warns(UserWarning, match='"1/1/2011 - 2/2/2011" is no date'):
        data = files.train(csv(cells), date=("x",))
    assert_equal(data.X[:, 0], [*seconds(ISO), *[np.nan] * 29])
    assert files.train(csv(["Nov-22", "May-21"]), date=("x",)).X[0, 0] == seconds("2022-11-01")


def test_a_conflict_of_orders_is_named(files):
    with pytest.warns(UserWarning, match="mixes two orders|is no date") as caught:
        files.train(csv(["25/05/2022", "02/13/2022", "03/04/2022"]), date=("x",))
    assert '"02/13/2022" has the month first' in str(caught[0].message)


def test_a_duration_is_a_target_in_seconds(files):
    content = "x,y\n" + "".join(f"{m},02:{m:02}:10\n" for m in range(30))
    data = files.train(content)
    assert data.y.tolist() == [7210 + 60 * m for m in range(30)]
    assert files.test("x,y\n1,2:01:10\n", data).y.tolist() == [7270]
    with files.refused("Write durations with hours, minutes and seconds"):
        files.test("x,y\n1,2:01\n", data)
    assert files.train("x,y\n" + "1,08:00:00\n2,12:00:00\n" * 9).y[0] == "08:00:00"
