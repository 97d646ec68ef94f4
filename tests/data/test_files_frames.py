import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from data_files import (
    MIXED,
    MIXED_X,
    Files,
    assert_equal,
    command_spelling,  # noqa: F401
)

from svmtune.data.frames import code_table, is_raw_frame, read_frame
from svmtune.data.schema import Schema
from svmtune.store.schema import schema_from_json, schema_to_json

NAN = np.nan


def test_a_frame_is_read_as_its_file_is(tmp_path):
    frame = pd.read_csv(io.StringIO(MIXED), na_values="?").drop(columns="kind")
    schema, X = read_frame(frame)
    assert_equal(X, MIXED_X)
    assert schema.categories == Files(tmp_path).train(MIXED).schema.categories
    assert schema_from_json(schema_to_json(schema)) == schema
    assert_equal(
        Files(tmp_path).rows(
            MIXED.replace(",kind", ",").replace(",cat", ",").replace(",dog", ","), schema
        ),
        MIXED_X,
    )


@pytest.mark.parametrize(
    ("values", "dtype", "coded", "categories"),
    [
        ([True, None, False], "boolean", [1, NAN, 0], None),
        ([True, None, False], object, [1, NAN, 0], None),
        ([7, None, 5], "Int64", [7, NAN, 5], None),
        ([7.5, None, 5], "Float32", [7.5, NAN, 5], None),
        ([7.5, None, 5], "double[pyarrow]", [7.5, NAN, 5], None),
        ([7.5, NAN, 5], pd.SparseDtype(float), [7.5, NAN, 5], None),
        ([None, None, None], object, [NAN] * 3, None),
        (["7.5%", None, "5%"], object, [7.5, NAN, 5], None),
        (["b", None, "a"], "string", [1, NAN, 0], ("a", "b")),
        (["b", None, "a"], "category", [1, NAN, 0], ("a", "b")),
        ([7, 7, 5], "category", [1, 1, 0], ("5", "7")),
        ([7, None, 5], "category", [1, NAN, 0], ("5", "7")),
        ([True, False, True], "category", [1, 0, 1], ("False", "True")),
        (["b", True, "a"], object, [2, 0, 1], ("True", "a", "b")),
        (pd.cut([1, 1, 3], [0, 2, 4]), "category", [0, 0, 1], ("(0, 2]", "(2, 4]")),
    ],
)
@pytest.mark.parametrize("names", [["flag", "x"], [0, 1], [5, 9]])
def test_dtypes(values, dtype, coded, categories, names):
    frame = pd.DataFrame({0: [True, False, True], 1: pd.Series(values, dtype=dtype)})
    frame = frame.set_axis(names, axis=1).set_axis([9, 9, 4])
    assert is_raw_frame(frame)
    schema, X = read_frame(frame)
    assert_equal(X, np.column_stack([[1, 0, 1], coded]))
    assert schema.categories.get(1) == categories
    assert_equal(code_table(frame, schema), X)
    assert_equal(code_table(frame[2:], schema), X[2:])


def test_plain_numbers_are_no_raw_frame():
    frame = pd.DataFrame({"a": [1.5, np.inf], "b": [True, False], "d": [1, 2]})
    for X in (frame, frame.convert_dtypes(), frame[:0], frame.a, np.array([[NAN]]), [["red"]]):
        assert not is_raw_frame(X)


def test_truth_values_in_a_file_suit_a_model_of_a_frame(tmp_path):
    schema, _ = read_frame(pd.DataFrame({"tame": [True, False], "size": [1, NAN]}))
    assert_equal(Files(tmp_path).rows("tame,size\nTRUE,1\nfalse,2\n", schema), [[1, 1], [0, 2]])


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ([[1], [2], [3]], "holds a list"),
        ([1, "two", 3], '"two" is not a number.*"x": "category"'),
        ([1, np.inf, NAN], "is not a finite number"),
        (["1,234", "2,345", None], "decimals or thousands"),
    ],
)
def test_bad_columns(values, cause):
    frame = pd.DataFrame({"x": values})
    assert is_raw_frame(frame)
    with pytest.raises(ValueError, match=f'^X: .*column "x".*{cause}') as said:
        read_frame(frame)
    assert "--" not in str(said.value)


def test_repeated_numbers_as_names_get_no_advice_about_a_header():
    frame = pd.DataFrame([["red", 2]], columns=[7, 7])
    message = r'duplicate column names: "7"\. Rename them\.$'
    with pytest.raises(ValueError, match=message):
        read_frame(frame)
    with pytest.raises(ValueError, match=message):
        code_table(frame, Schema.plain(2))


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([["size", "red"], [1, "red"]], "is not a number"),
        ([[np.inf, "red"]], "is not a finite number"),
        ([["1,234", "red"]], "decimals or thousands"),
        ([["1,5", "red"], ["2,5", "red"], ["3.5", "red"]], "The decimal mark is"),
        ([[1, "red", "cat"]], "has 3 columns"),
        (pd.DataFrame({"größe": [1], "colour": ["red"]}), "are missing"),
    ],
)
def test_rows_from_python_get_no_advice_about_options_for_files(tmp_path, rows, cause):
    schema = Files(tmp_path).train(MIXED).schema
    with pytest.raises(ValueError, match=cause) as said:
        code_table(rows, schema)
    assert "--" not in str(said.value)


CELLS = ["red", None, " blue\xa0", "blue", "NA", "é"]


@pytest.mark.parametrize(
    "frame_of",
    [
        lambda cells: pd.DataFrame({"a": cells}),
        lambda cells: pd.DataFrame({"a": cells}, dtype=object),
        lambda cells: pd.DataFrame({"a": pd.Categorical(cells, ["unused", *{*cells} - {None}])}),
        lambda cells: pl.DataFrame({"a": cells}),
        lambda cells: pl.DataFrame({"a": cells}, {"a": pl.Categorical}),
        lambda cells: pa.table({"a": pa.chunked_array([cells[:2], cells[2:]])}),
        lambda cells: pa.table({"a": pa.array(["unused", *cells]).dictionary_encode()[1:]}),
    ],
)
def test_a_long_column_of_text_is_read_as_a_short_one_is(frame_of):
    schema, X = read_frame(frame_of(CELLS))
    long_schema, long_X = read_frame(long := frame_of(CELLS * 200))
    assert long_schema == schema
    assert_equal(long_X, np.tile(X, (200, 1)))
    assert_equal(code_table(long, schema), long_X)


def test_a_long_column_of_objects_may_end_in_other_types():
    frame = pd.DataFrame({"a": ["red"] * 2000 + [7.0, b"blue"]}, dtype=object)
    assert read_frame(frame)[0].categories == {0: ("7", "blue", "red")}
