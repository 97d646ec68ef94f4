"""Text read as dates and times, against Python's datetime."""

import random
import subprocess
import sys
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest

from svmtune.data.times import AmbiguousDates, as_seconds, find_notation

DATES = {
    "ymd": "%Y-%m-%d|%Y/%m/%d|%Y.%m.%d|%d %b %Y|%d-%b-%y|%B %d, %Y|%a, %d %b %Y|%d%b%Y|%Y-%b-%d",
    "dmy": "%d.%m.%Y|%d.%m.%y|%d/%m/%y|%d-%m-%Y",
    "mdy": "%m/%d/%Y|%m-%d-%y",
}
TIMES = ["", " %H:%M", "T%H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", "T%H:%M:%S%z", " %H:%M GMT"]


def seconds(moment):
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


@pytest.mark.parametrize("time", TIMES)
@pytest.mark.parametrize(
    ("notation", "date"), [(key, date) for key, dates in DATES.items() for date in dates.split("|")]
)
def test_random_moments_are_read_as_strptime_reads_them(notation, date, time):
    rng = random.Random(date + time)
    zones = [timezone(timedelta(minutes=minutes)) for minutes in (-570, -30, 0, 120, 345)]
    moments = [datetime.fromtimestamp(rng.uniform(0, 4e9), rng.choice(zones)) for _ in range(100)]
    texts = [moment.strftime(date + time) for moment in moments]
    expected = [seconds(datetime.strptime(text, date + time)) for text in texts]
    assert find_notation(texts) == notation
    np.testing.assert_allclose(as_seconds(texts, notation), expected, rtol=0, atol=2e-6)
    # A stray word takes ISO dates off the fast path.
    mixed = as_seconds([*texts, "später"], notation)
    np.testing.assert_allclose(mixed, [*expected, np.nan], rtol=0, atol=2e-6)


@pytest.mark.parametrize("notation", ["ymd", "dmy", "mdy"])
@pytest.mark.parametrize(
    ("texts", "moment"),
    [
        ("2021/3/4|4.3.2021|4.3.21|March 4th, 2021|4 MAR 2021|20210304", (2021, 3, 4)),
        ("2021-03|03/2021|Mar-2021|March 2021", (2021, 3, 1)),
        ("2021-Q2|2021Q2|Q2 2021", (2021, 4, 1)),
        ("2021-03-04T15:05+02:00|2021-03-04 13:05Z|2021-03-04 13:05 UTC", (2021, 3, 4, 13, 5)),
        ("Mar 4, 2021, 1:05\u202fPM|2021-03-04 13:05:00.000000000", (2021, 3, 4, 13, 5)),
    ],
)
def test_spellings_that_cannot_be_misread_agree(texts, moment, notation):
    for text in texts.split("|"):
        assert as_seconds([text], notation) == seconds(datetime(*moment)), text


def test_moments_that_do_not_exist_are_nan():
    texts = ["2021-02-31", "29.02.2100", "2021-13", "0/1/21", "2021-03-04 25:00", "", "13:05"]
    assert np.isnan(as_seconds([*texts, "2021-03-04 13:05 PM"], "dmy")).all()
    assert as_seconds([], "ymd").shape == (0,)


def test_clocks_and_durations():
    known = {"13:05": 47100, "01:30:59.5": 5459.5, "123:04:05": 443045, "1:05 PM": 47100}
    known |= {"12:00 am": 0, "-00:05:00": -300}
    for length in (0, 3723, 93784.25, -300, -200000):
        known |= {str(kind(seconds=length)): length for kind in (timedelta, pd.Timedelta)}
    assert find_notation(list(known)) == "clock"
    assert as_seconds(list(known), "clock").tolist() == list(known.values())


@pytest.mark.parametrize(
    "texts",
    [
        "",
        "red green may march",
        "2021 2022",
        "20210131 20210201",
        "02134 02135",
        "1.10 2021.03",
        "1.2.3 10.1.12 1.10.11",
        "10-19 20-29",
        "2009-10 2010-11 2011-12",
        "2019-20 2020-21",
        "2000-2010 2010-2020",
        "1/2 3/4",
        "1/1000 1/2000 1/4000",
        "4711-01 4711-02",
        "3:1 2:0",
        "1:10 1:20 1:50",
        "10.1.12.13 192.168.0.1",
        "2021-03-04 2021-03-05 soon",
        "2021-02-30 2021-02-31",
    ],
)
def test_lookalikes_are_no_dates(texts):
    assert find_notation(texts.split()) is None


def test_a_few_odd_cells_are_allowed():
    days = [f"2021-03-{day:02}" for day in range(1, 28)]
    assert find_notation([*days[:3], "soon"]) == find_notation([*days, *"abc"]) == "ymd"
    assert find_notation([*days, *"abcd"]) is None


def test_the_order_of_day_and_month_is_not_guessed():
    with pytest.raises(AmbiguousDates) as caught:
        find_notation(["01/01/2021", "03/04/2021", "2021-05-06"])
    assert caught.value.example == "03/04/2021"
    assert find_notation(["01/01/2021", "01/01/2022"]) == "dmy"


def test_long_columns_keep_their_order():
    moments = np.arange(40_000) * 1001
    texts = moments.astype("M8[s]").astype(str).tolist()
    texts[20_000] = "soon"
    expected = np.where(np.arange(40_000) == 20_000, np.nan, moments)
    np.testing.assert_array_equal(as_seconds(texts, "ymd"), expected)


def test_words_do_not_import_pyarrow_and_dates_do_not_import_pandas():
    code = """
import sys
from svmtune.data.times import find_notation
assert not any(map(find_notation, [["red", "blue"], ["1", "2.5"], ["A-1", "B-2"]]))
assert "pyarrow" not in sys.modules
assert all(map(find_notation, [["2021-03-04"], ["13/3/21 1:05 PM", "4 Mar 2021"], ["13:05"]]))
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
