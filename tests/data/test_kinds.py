"""Each column gets the same kind and the same values from a file as from any data frame."""

import datetime as dt
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from data_files import Files, assert_equal, command_spelling  # noqa: F401
from hypothesis import given
from hypothesis import strategies as st

from svmtune import SVC, TunedSVR
from svmtune.data.frames import code_table, read_frame

N = 60
ROWS = range(N)
DAYS = pd.date_range("2021-03-04", periods=N)
SECONDS = DAYS.to_numpy("M8[s]").astype(float)
COLUMNS = {
    "plain numbers": ("number", [f"{i / 4}" for i in ROWS]),
    "top-coded": ("number", [f"{i}" if i < 50 else "50+" for i in ROWS]),
    "padded amounts": ("number", [f"{i * 7:04d}" for i in ROWS]),
    "words": ("category", ["red", "light blue", ""] * 20),
    "few numbers and a bound": ("category", ["0", "1", "2", "3+"] * 15),
    "padded codes": ("category", ["02134", "10001", "00501"] * 20),
    "tickets": ("category", [f"{i}" if i % 4 else f"PC {i}" for i in ROWS]),
    "versions": ("category", ["1.2.3", "10.1.12", "2.0.1"] * 20),
    "dates": ("date", [*DAYS.strftime("%d %b %Y")]),
    "two months and a gap": ("date", ["Jan-2018", "Feb-2018", ""] * 20),
    "clock": ("date", [f"{i % 24:02d}:{i:02d}" for i in ROWS]),
    "names": ("free text", [f"Smith{chr(97 + i % 26)}{'x' * (i // 26)}, Mr. John" for i in ROWS]),
    "tags": ("free text", [f"perl;go{'x' * (i % 7)};c{'y' * (i // 7)}" for i in ROWS]),
    "phones": ("category", [f"0{7350441546 + 9871 * i}" for i in ROWS]),
    "phones abroad": ("category", [f"+{447937753002 + 9871 * i}" for i in ROWS]),
    "long padded amounts": ("number", [f"{i**5:010d}" for i in ROWS]),
    "signed amounts": ("number", [f"+{i**5}" for i in ROWS]),
    "sizes": ("category", ["10-12-14", "8-10-12", "6-8-10"] * 20),
    "ctime": ("date", [*DAYS.strftime("%a %b %e %H:%M:%S %Y")]),
    "web log": ("date", [*DAYS.strftime("%d/%b/%Y:%H:%M:%S +0000")]),
    "months of the nineties": ("date", ["Nov-98", "Dec-99", "Jan-01"] * 20),
    "days or months": ("category", ["Nov-21", "Dec-22", "Jan-23"] * 20),
    "Chinese": ("free text", [f"这个商品很好{chr(0x4E00 + i)}" for i in ROWS]),
}


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


def csv(cells, name="x"):
    return pd.DataFrame({name: cells, "y": np.arange(len(cells)) % 2}).to_csv(index=False)


@pytest.mark.parametrize("case", COLUMNS)
@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_file_and_a_frame_agree_on_the_kind(files, case, library):
    kind, cells = COLUMNS[case]
    data, frame = files.train(csv(cells)), library({"x": [cell or None for cell in cells]})
    schema, X = read_frame(frame)
    assert data.schema.kind_of(0) == schema.kind_of(0) == kind
    assert data.schema.categories == schema.categories
    assert_equal(np.asarray(X), np.asarray(data.X))
    assert_equal(np.asarray(code_table(frame, data.schema)), np.asarray(X))
    assert_equal(files.rows(csv(cells), data.schema), np.asarray(X))


def test_a_postal_code_is_a_category_even_as_a_number(files):
    codes = [98178, 98125, 98028] * 20
    assert files.train(csv(codes, "Zip Code")).schema.kind_of(0) == "category"
    assert read_frame(pd.DataFrame({"zipcode": codes}))[0].kind_of(0) == "category"
    assert files.train(csv(codes, "price")).schema.kind_of(0) == "number"


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y",
        "%B %d, %Y",
        "%B %d, %Y at %I:%M %p",
        "%a %b %d %H:%M:%S %Y",
        "%Y年%m月%d日",
        "%d/%b/%Y:01:00:00 +0100",
        "%Y-%m-%dT01:00+01:00",
    ],
)
def test_spellings_of_dates_agree(files, form):
    assert_equal(files.train(csv(DAYS.strftime(form))).X[:, 0], SECONDS)
    schema = files.train(csv(DAYS.tz_localize("UTC") if "+" in form else DAYS)).schema
    assert_equal(files.rows(csv(DAYS.strftime(form)), schema)[:, 0], SECONDS)


@pytest.mark.parametrize("library", [lambda frame: frame, pl.from_pandas, pa.table])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (DAYS, SECONDS),
        (DAYS.date, SECONDS),
        (DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo"), SECONDS),
        (pd.to_timedelta([90, None, 86_401], "s"), [90, np.nan, 86_401]),
        ([dt.time(1, 2, 3), None, dt.time(23)], [3723, np.nan, 82_800]),
    ],
)
def test_typed_times_are_seconds_in_frames_and_in_parquet(files, library, values, expected):
    frame = pd.DataFrame({"x": values})
    assert_equal(read_frame(library(frame))[1][:, 0], expected)
    assert_equal(files.train(frame.assign(y=1).to_parquet(), "a.parquet").X[:, 0], expected)


def test_an_open_order_of_day_and_month_is_never_guessed(files):
    content = csv(["03/04/2021", "05/04/2021", "01/02/2021"])
    with files.refused("the day or the month comes first. Give --date-order"):
        files.train(content)
    for order, first in (("dmy", "2021-04-03"), ("mdy", "2021-03-04")):
        data = files.train(content, date_order=order)
        assert data.X[0, 0] == pd.Timestamp(first).timestamp()
        assert_equal(files.rows(content, data.schema), data.X)
    with files.refused('"04/25/2021" is no date with the day first'):
        files.rows(
            csv(["04/03/2021"] * 50 + ["04/25/2021"]), files.train(content, date_order="dmy").schema
        )
    with files.refused("the day or the month comes first"):
        files.rows(content, files.train(csv(DAYS)).schema)


def test_a_word_among_dates_is_a_gap(files):
    content = csv([*DAYS.strftime("%Y-%m-%d")[:-1], "never"])
    with pytest.warns(UserWarning, match='line 61, column "x": "never" is no date'):
        data = files.train(content)
    with pytest.warns(UserWarning, match='"never" is no date'):
        assert_equal(files.rows(content, data.schema)[:, 0], [*SECONDS[:-1], np.nan])


@pytest.mark.parametrize(
    ("option", "kind"),
    [
        ("number", "number"),
        ("text", "category"),
        ("date", "date"),
        ("free_text", "free text"),
        ("id", "id"),
    ],
)
def test_each_kind_can_be_declared(files, option, kind):
    frame = pd.DataFrame({"zip": [20210304, 20210305] * 5, "b": 1.5})
    data = files.train(frame.assign(y=1).to_csv(index=False), **{option: ("zip",)})
    schema, X = read_frame(frame, {"zip": kind})
    assert data.schema.kind_of(0) == schema.kind_of(0) == kind
    assert_equal(np.asarray(X), np.asarray(data.X))


def test_declarations_that_cannot_hold_are_refused(files):
    with files.refused("given to both --text and --date"):
        files.train(csv(DAYS), text=("x",), date=("x",))
    with files.refused('"red" is no date or time'):
        files.train(csv(["red", "blue"]), date=("x",))
    with files.refused("is the target, so it cannot go to --id"):
        files.train(csv(DAYS), id=("y",))
    for kinds in ({"z": "date"}, {"x": "words"}, ["x"]):
        with pytest.raises(ValueError, match="column_kinds"):
            read_frame(pd.DataFrame({"x": [1, 2]}), kinds)


def test_codes_stay_as_written_and_match_without_their_zeros(files):
    data = files.train(csv(["1.1", "1.10", "02134", "7", "7.0"]), text=("x",))
    assert data.schema.categories == {0: ("02134", "1.1", "1.10", "7.0")}
    assert_equal(files.rows("x\n1.10\n1.1\n2134\n7\n", data.schema)[:, 0], [2, 1, 0, 3])


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (["EU", "NA", "APAC"], {}),
        (["01", "07", "10"], {}),
        (["1.1", "1.10", "2"], {"text": ("y",)}),
    ],
)
def test_labels_stay_as_written(files, labels, options):
    content = "x,y\n" + "".join(f"{i},{label}\n" for i, label in enumerate(labels * 2))
    data = files.train(content, **options)
    assert data.y.tolist() == files.test(content, data).y.tolist() == labels * 2


@pytest.mark.parametrize(
    ("labels", "missing"), [("yes no", ()), ("YES NO", ()), ("EU US", ("NA",))]
)
def test_na_is_otherwise_a_missing_target(files, labels, missing):
    content = "x,y\n" + "".join(f"1,{label}\n" for label in [*labels.split(), "NA"])
    with pytest.warns(UserWarning, match="1 row without a target"):
        assert files.train(content, missing=missing).y.tolist() == labels.split()


@given(
    st.lists(
        st.sampled_from([cell for _, cells in COLUMNS.values() for cell in cells[:4]]), min_size=1
    )
)
def test_training_rows_are_coded_alike_when_they_come_again(cells):
    frame = pd.DataFrame({"x": cells})
    schema, X = read_frame(frame, {"x": "category"})
    assert_equal(code_table(frame, schema), X)


@pytest.mark.parametrize(
    "cells", [["(5)", "(13)", "7"], ["(5)", *map(str, range(20))]], ids=["losses", "many"]
)
def test_a_small_loss_is_negative_among_amounts(files, cells):
    data = files.train(csv(cells))
    assert data.X[0, 0] == files.rows("x\n(5)\n", data.schema)[0, 0] == -5


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        ([f"2022-W{i + 10}" for i in range(20)], "Write them as in 2024-12-31"),
        ([f"{i + 1}-Nov" for i in range(20)], "Write them as in 2024-12-31"),
        (["1", *(f"{i}, {i + 3}, 8" for i in range(2, 20))], 'such as "10, 13, 8"'),
        ([f"{'Face to face, ' * 4}{end}" for end in ("sms", "SMS")], r'SMS", "\.\.\..*sms"'),
    ],
)
def test_doubtful_categories_get_advice_that_fits(files, cells, words):
    with pytest.warns(UserWarning, match=words):
        files.train(csv(cells * 3))


def test_a_lone_column_of_texts_is_told_to_be_a_frame():
    texts = ["good film", "bad film"] * 5
    for X in (texts, pd.Series(texts), pl.Series(texts), np.array(texts)):
        with pytest.raises(ValueError, match="Pass a data frame"):
            SVC(kernel="rbf").fit(X, [0, 1] * 5)


def test_later_text_without_a_known_word_gets_a_warning():
    frame = pd.DataFrame({"x": COLUMNS["names"][1]})
    model = SVC(kernel="rbf").fit(frame, np.arange(N) % 2)
    model.predict(pd.DataFrame({"x": ["unheard of", "John"]}))
    with pytest.warns(UserWarning, match='column "x": the model knows none of its words'):
        model.predict(pd.DataFrame({"x": ["unheard of", "A-17"]}))


def findings(cells):
    x = np.random.default_rng(0).normal(size=(2, len(cells)))
    frame = pd.DataFrame({"t": cells, "x": x[0]})
    search = TunedSVR(kernel="rbf", n_jobs=1)
    with warnings.catch_warnings(action="ignore"):
        return search.fit(frame, x[0] + 0.5 * x[1]).findings_


def test_free_text_is_in_no_order():
    words = np.random.default_rng(0).choice(["red", "fox", "ran", "off", "far"], (200, 8))
    assert findings([*map(" ".join, words)]) == []


def test_an_id_of_words_may_be_free_text():
    [finding] = findings([f"ann{i}.smith@mail.com" for i in range(100)])
    assert '{"t": "free text"}' in finding["message"]
