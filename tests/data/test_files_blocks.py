"""CSV files of many chunks, and what the readers hand over."""

import csv
import io
import os
import random
import sys
import threading
from contextlib import ExitStack
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
from data_files import (
    CSV,
    Files,
    X,
    Y,
    assert_equal,
    assert_holds,
    command_spelling,  # noqa: F401
)
from pyarrow import parquet

from svmtune.data.formats import parquet as parquet_format
from svmtune.data.formats.delimited import read_csv
from svmtune.data.formats.text import TextFile
from svmtune.data.reading import read_training
from svmtune.data.table import ReadOptions
from svmtune.data.texts import Texts
from svmtune.data.values import is_gap

NUMBERS = ["1", "-2.5", "1.10", "3e2", "0", ".5", "+4", "", "NA", "?", " 7 "]
WORDS = ["red", "a b", "é", "x,y;z", "two\nlines", 'say "no"', "07", "1-2", "\xa0pad", "inf", ""]


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr("svmtune.data.table.BLOCK_CELLS", 1)


def table_of(source, **options):
    return read_csv(TextFile(source, None), ReadOptions(**options), None)


def random_text(chance, separator, width):
    def spelled(cell):
        if is_quoted or separator in cell or "\n" in cell or (separator == " " and not cell):
            return padding + '"' + cell.replace('"', '""') + '"'
        return padding + cell

    is_quoted, padding = chance.random() < 0.2, " " * (chance.random() < 0.2)
    shares_of_words = chance.choices([0, 0, 0.01, 1], k=width)
    lines = [separator.join(f"c{column}" for column in range(width))]
    for _ in range(chance.randrange(1, 400)):
        cells = [chance.choice(WORDS if chance.random() < s else NUMBERS) for s in shares_of_words]
        lines.append(separator.join(map(spelled, cells)))
        if chance.random() < 0.02:
            lines.append(chance.choice(["", " ", '""', separator.join(['""'] * width)]))
    return "\n".join(lines) + "\n" * chance.randrange(3)


@pytest.mark.parametrize("seed", range(60))
def test_cells_and_lines_are_those_of_the_csv_module(files, seed):
    chance = random.Random(seed)
    separator, width = chance.choice(",;\t| "), chance.randint(2, 6)
    text = random_text(chance, separator, width)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    expected, line = {}, 1
    for row in reader:
        if line > 1 and any(cells := [cell.strip() for cell in row]):
            expected[line] = cells
        line = reader.line_num + 1
    source = files.write(text.replace("\n", chance.choice(["\n", "\r\n", "\r"])))
    table, lines = table_of(source, separator=separator, header=1), []
    for block in table.read(range(width), as_written=[0]):
        lines += block.lines.tolist()
        for column in range(width):
            cells = [expected[line][column] for line in block.lines]
            assert table.cells(block, column).as_written().values.tolist() == cells
            if not isinstance(values := block.columns[column], Texts):
                assert column > 0
                assert "07" not in cells
                assert_equal(values, [np.nan if is_gap(cell) else float(cell) for cell in cells])
    assert lines == [*expected]


@pytest.mark.parametrize("cell", ["02134", "-01", "inf", "1e999", "nan(1)", "1_0", "0x1", "5%"])
def test_only_plain_numbers_arrive_as_numbers(files, cell):
    [block] = table_of(files.write(f"a,b\n1,1\n{cell},0.5\n")).read([0, 1], as_written=[])
    assert block.columns[0].tolist() == ["1", cell]
    assert_equal(block.columns[1], [1, 0.5])


LATE_WORDS = "code,kind\n" + "1.10,cat\n" * 200 + "x,dog\n" * 300


def test_numbers_above_late_words_keep_their_spelling(files):
    assert files.train(LATE_WORDS).schema.categories == {0: ("1.10", "x")}


@pytest.mark.skipif(sys.platform == "win32", reason="It has no named pipes of this kind.")
def test_a_pipe_can_be_read_twice(files):
    os.mkfifo(path := files.folder / "pipe")
    writer = threading.Thread(target=path.write_text, args=[LATE_WORDS])
    writer.start()
    assert read_training(str(path)).schema.categories == {0: ("1.10", "x")}
    writer.join()


def test_late_decimal_commas_make_thousands_of_earlier_points(files):
    data = files.train("a;b;kind\n1.500;1;cat\n" + "2;1;cat\n" * 300 + "2;0,5;dog\n" * 5)
    assert_equal(data.X[[0, -1]], [[1500, 1], [2, 0.5]])


@pytest.mark.parametrize("mark", ".,")
def test_many_different_texts_are_read_as_few_are(files, mark):
    cells = [f"{number}{mark}25" for number in range(2000)] + ["NA", "none", f"1 000{mark}5"]
    data = files.train("a;y\n" + "".join(f"{cell};1\n" for cell in cells), missing=("none",))
    assert_equal(data.X[:, 0], [*np.arange(2000) + 0.25, np.nan, np.nan, 1000.5])


@pytest.mark.parametrize("cell", ['5" disk', '"a"b', '"a" ', 'a""b', ' "a,b"', '"""a"""'])
@pytest.mark.parametrize("shift", [0, *range(56, 66)])
def test_odd_quotes_are_read_as_the_csv_module_does(files, cell, shift):
    rows = f"{'x' * shift},{cell}\n" * 2
    [block] = table_of(files.write("a,b\n" + rows), header=1).read([1], as_written=[1])
    expected = [row[1].strip() for row in csv.reader(io.StringIO(rows), skipinitialspace=True)]
    assert block.columns[1].tolist() == expected


@pytest.mark.parametrize(("first", "rest"), [("1", "1.00000000"), ("1.00000000", "1")])
def test_the_first_rows_may_mislead_about_the_size(files, monkeypatch, first, rest):
    monkeypatch.setattr("svmtune.data.gathering._MANY_CELLS", 0)
    rows = [f"{row},{first if row < 100 else rest},a\n" for row in range(900)]
    data = files.train("n,x,y\n" + "".join(rows))
    assert_equal(data.X, np.column_stack([np.arange(900), np.ones(900)]))


def test_dropped_rows_take_their_gaps_and_infinities_along(files):
    source = str(files.folder / "a.parquet")
    table = pa.table({"a": [1, None, 3], "b": [4, np.inf, 6], "y": ["no", None, "yes"]})
    parquet.write_table(table, source)
    with pytest.warns(UserWarning, match="without a target"):
        data = read_training(source)
    assert_equal(data.X, [[1, 4], [3, 6]])
    assert data.schema.with_gaps == ()


def test_postal_codes_take_no_further_pass(files, monkeypatch):
    monkeypatch.setattr("svmtune.data.gathering.read_again", lambda _, columns, __: dict(columns))
    data = files.train("zip,work_zip,y\n" + "10001,94103,a\n94103,10001,b\n" * 5)
    assert data.schema.categories == dict.fromkeys([0, 1], ("10001", "94103"))


def test_a_late_ragged_row_is_named_by_its_line(files):
    with files.refused("line 902 has 2 cells, but line 1 has 3"):
        files.train("a,note,kind\n" + '1,"two\nlines",cat\n\n' * 300 + "1,cat\n")


def test_parquet_times_arrive_as_times_and_can_be_spelled(files):
    moment = datetime(2020, 1, 2, 3, tzinfo=UTC)
    columns = {
        "at": pa.array([moment, None], pa.timestamp("ns", "+01:00")),
        "day": [date(2020, 1, 2), None],
        "span": [timedelta(hours=1), None],
        "y": [0, 1],
    }
    parquet.write_table(pa.table(columns), source := str(files.folder / "a.parquet"))
    with ExitStack() as stack:
        [block] = parquet_format.read(source, stack).read(range(3), as_written=[])
    expected = np.datetime64("2020-01-02T03"), np.datetime64("2020-01-02"), np.timedelta64(1, "h")
    assert tuple(values[0] for values in block.columns.values()) == expected
    assert all(np.isnat(values[1]) for values in block.columns.values())
    spelled = [("2020-01-02 04:00:00+01:00",), ("2020-01-02",), ("1:00:00",)]
    schema = read_training(source, ReadOptions(text=("at", "day", "span"))).schema
    assert [*schema.categories.values()] == spelled


ORANGE = (
    "kind\ta\tb\tsize\tname\tjunk\nd\tc\tc\td\ts\tc\nclass\t\t\t\tmeta\tignore\n"
    "cat\t1.5\t2\t10\tTom\t0\ndog\t-3\t400\t9\tRex\t0\ncat\t5\t0\t10\tBo\t1\n"
)


def test_orange_declares_the_columns(files):
    data = files.train(ORANGE, "pets.tab")
    assert_holds(data, np.column_stack([X, [0, 1, 0]]), Y)
    assert data.schema.categories == {2: ("10", "9")}
    assert [column.name for column in data.schema.ignored] == ["name", "junk"]
    assert data.lines.tolist() == [4, 5, 6]
    assert_holds(files.test(ORANGE, data, "test.tab"), data.X, Y)
    assert files.train(ORANGE, "pets.tab", target="junk").y.tolist() == [0, 0, 1]


def test_orange_may_have_no_flags(files):
    assert_holds(
        files.train(CSV.replace("kind", "kind\nc,c,d\n,,").replace(",", "\t"), "a.tab"), X, Y
    )


@pytest.mark.parametrize("name", ["a.tab", "a.tsv"])
def test_letters_of_data_are_not_orange(files, name):
    assert len(files.train("cap\tkind\nc\td\nc\tm\nx\td\n", name).y) == 3


def test_spaces_and_tabs_may_be_mixed(files):
    content = '1.5   2\t"small car"\n-3    ?\t"van"\n5     0\t"van"\n'
    data = files.train(content, "cars.data", target="1")
    assert_holds(data, [[2, 0], [np.nan, 1], [0, 1]], [1.5, -3, 5])
    assert_holds(files.test(content, data), data.X, [1.5, -3, 5])


@pytest.mark.parametrize("cell", ["1 234", "New York"])
def test_spaces_in_a_cell_leave_tabs_as_the_separator(files, cell):
    assert files.train(f"{cell}\t1\n{cell}\t2\n").X.shape == (2, 1)


def test_a_column_option_may_differ_in_case(files):
    assert_holds(files.train(CSV.replace("kind", "KIND"), target="kind"), X, Y)
    twice = "Price,PRICE,size\n1,2,3\n4,5,6\n"
    assert files.train(twice, target="PRICE").y.tolist() == [2, 5]
    with files.refused('no column "price"'):
        files.train(twice, target="price")
    training = files.train(twice, weights="SIZE", target="1")
    assert files.test(twice, training, weights="SIZE").weights.tolist() == [3, 6]
