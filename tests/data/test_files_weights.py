"""A column of sample weights, in training files and in test files."""

import numpy as np
import pandas as pd
import pytest
from data_files import (
    LIBSVM,
    Files,
    X,
    Y,
    assert_equal,
    assert_holds,
    command_spelling,  # noqa: F401
    saved,
    workbook,
)

from svmtune.data import image_sets, table
from svmtune.data.reading import read_test
from svmtune.data.schema import Column
from svmtune.data.table import ReadOptions
from svmtune.store.schema import schema_from_json, schema_to_json

WEIGHTED = "a,w,b,kind\n1.5,2,2,cat\n-3,0,4e2,dog\n5,0.25,0,cat\n"
HEADERLESS = WEIGHTED.partition("\n")[2]
WEIGHTS = [2, 0, 0.25]


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


@pytest.mark.parametrize(
    ("content", "column", "name", "shown"),
    [
        (WEIGHTED, "w", "w", '"w"'),
        (WEIGHTED, "2", "w", '"w"'),
        (WEIGHTED, "-3", "w", '"w"'),
        (HEADERLESS, "2", None, "2"),
    ],
)
def test_the_column_of_weights_is_no_feature(files, content, column, name, shown):
    data = files.train(content, weights=column)
    assert_holds(data, X, Y)
    assert_equal(data.weights, WEIGHTS)
    assert data.schema.ignored == (Column(name, 1),)
    assert data.description.endswith(f", weights from column {shown}")
    assert "ignored" not in data.description
    assert schema_from_json(schema_to_json(data.schema)) == data.schema


def test_there_are_no_weights_unless_asked_for(files):
    data = files.train(WEIGHTED)
    assert data.weights is None
    assert files.test(WEIGHTED, data).weights is None


def test_other_columns_are_described_as_before(files):
    data = files.train("1,7,red,cat\n2,8,blue,dog\n3,9,red,cat\n", weights="1", ignore=("1", "2"))
    ending = "1 column ignored (2), weights from column 1"
    assert data.description.endswith(ending)


def test_typed_formats_give_floats(files):
    frame = pd.DataFrame({"a": [1.5, 2.5], "w": [3, 1], "kind": ["cat", "dog"]})
    contents = {
        "data.parquet": frame.to_parquet(),
        "data.xlsx": workbook(data=[list(frame), *frame.to_numpy().tolist()]),
        "data.npz": saved(np.savez, X=[[7, 3], [8, 1]], y=[0, 1]),
    }
    for name, content in contents.items():
        data = files.train(content, name, weights="2")
        assert_equal(data.weights, [3, 1])
        assert_equal(files.test(content, data, name, weights="2").weights, [3, 1])


def test_weights_alone_can_show_the_decimal_mark(files):
    content = "a;w;kind\n1;0,5;cat\n2;1.200,25;dog\n"
    data = files.train(content, weights="w")
    assert_equal(data.weights, [0.5, 1200.25])
    training = files.train("a,w,kind\n1,1,cat\n2,1,dog\n", weights="w")
    assert_equal(files.test(content, training, weights="w").weights, [0.5, 1200.25])


def test_a_row_without_a_target_needs_no_weight(files, monkeypatch):
    monkeypatch.setattr(table, "block_rows", lambda width: 2)
    content = WEIGHTED.replace("-3,", "9,,9,\n-3,")
    with pytest.warns(UserWarning, match="1 row without a target dropped: line 3"):
        data = files.train(content, weights="w")
    with pytest.warns(UserWarning, match="1 row without a target dropped: line 3"):
        test = files.test(content, data, weights="w")
    assert_equal(data.weights, WEIGHTS)
    assert_equal(test.weights, WEIGHTS)


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ("1", "", 'line 3, column "w": the weight is missing, and --weights needs one'),
        ("1", "NA", 'line 3, column "w": the weight is missing'),
        ("1", "99", 'line 3, column "w": the weight is missing'),
        ("1", "heavy", 'line 3, column "w": "heavy" is not a number. A weight is a finite'),
        ("1", "-0.5", 'line 3, column "w": "-0.5" is negative'),
        ("1", "inf", 'line 3, column "w": "inf" is infinite'),
        ("$1", "£2", 'column "w" mixes weights in "$", "£"'),
        ("0", "0.0", 'every weight in column "w" is 0'),
    ],
)
def test_bad_weights_are_refused(files, first, second, cause):
    content = f"a,w,b,kind\n1,{first},2,cat\n3,{second},4,dog\n"
    with files.refused(cause):
        files.train(content, weights="w", missing=("99",))
    training = files.train(WEIGHTED, weights="w", missing=("99",))
    with files.refused(cause):
        files.test(content, training, weights="w")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"weights": "kind"}, 'column "kind" is the target, so it cannot go to --weights'),
        ({"weights": "w", "target": "2"}, 'column "w" is the target, so it cannot go to --weights'),
        ({"weights": "w", "groups": "2"}, '"w" holds the groups, so it cannot go to --weights'),
        ({"weights": "mass"}, "Give --weights a name from the header"),
    ],
)
def test_the_column_must_exist_and_have_no_other_role(files, options, cause):
    with files.refused(cause):
        files.train(WEIGHTED, **options)


@pytest.mark.parametrize(
    ("column", "role"),
    [("kind", "is the target"), ("a", "is a feature of the model"), ("w", "holds the groups")],
)
def test_a_test_file_takes_no_weights_from_a_column_with_another_role(files, column, role):
    training = files.train(WEIGHTED, groups="w")
    with files.refused(f'column "{column}" {role}, so it cannot go to --weights'):
        files.test(WEIGHTED, training, weights=column)


def test_libsvm_text_and_images_have_no_column_of_weights(files):
    cause = "--weights is for tables of columns"
    with files.refused(cause):
        files.train(LIBSVM, weights="1")
    with files.refused(cause):
        files.test(LIBSVM, files.train(LIBSVM), weights="1")
    source = files.write(saved(np.savez, X=np.zeros((2, 8, 8), np.uint8), y=[0, 1]), "images.npz")
    with files.refused(cause):
        image_sets.read_training(source, ReadOptions(weights="1"), gabor=False)
    images = image_sets.read_training(source, ReadOptions(), gabor=False)
    with files.refused(cause):
        read_test(source, images.schema, images.y, ReadOptions(weights="1"))


@pytest.mark.parametrize(
    ("training", "column", "content", "shown"),
    [
        (WEIGHTED, "w", "kind,b,a,w\ndog,2,1,7\n", '"w"'),
        (WEIGHTED, "w", "1,7,2,dog\n", "2"),
        (WEIGHTED, "2", "a,w,b,kind\n1,7,2,dog\n", '"w"'),
        (WEIGHTED, "-3", ",a,w,b,kind\n0,1,7,2,dog\n", '"w"'),
        (HEADERLESS, "2", "1,7,2,dog\n", "2"),
        (HEADERLESS, "2", "a,w,b,kind\n1,7,2,dog\n", '"w"'),
        (WEIGHTED, "w", "a,b,kind\n1,2,dog\n", None),
        (WEIGHTED, "w", "1,2,dog\n", None),
        (WEIGHTED, "2", "a,b,kind\n1,2,dog\n", None),
        (WEIGHTED, "2", "w,a,b,kind\n7,1,2,dog\n", None),
        (HEADERLESS, "2", "1,2,dog\n", None),
    ],
)
def test_a_test_file_has_weights_by_name_or_in_the_same_layout(
    files, training, column, content, shown
):
    test = files.test(content, files.train(training, weights=column), weights=column)
    assert_holds(test, [[1, 2]], ["dog"])
    if shown is None:
        assert test.weights is None
        assert "weights" not in test.description
    else:
        assert_equal(test.weights, [7])
        assert test.description.endswith(f", weights from column {shown}")
        assert "ignored" not in test.description


@pytest.mark.parametrize("header", ["a,b,kind\n", ""])
def test_a_test_file_may_have_weights_that_training_lacked(files, header):
    training = files.train(header + "1,2,cat\n3,4,dog\n5,6,cat\n")
    test = files.test(WEIGHTED, training, weights="w")
    assert_holds(test, X, Y)
    assert_equal(test.weights, WEIGHTS)


def test_another_column_in_the_place_of_the_weights_is_not_taken_for_them(files):
    training = files.train(WEIGHTED, weights="w")
    with pytest.warns(UserWarning, match='were dropped: "id"'):
        test = files.test("a,id,b,kind\n1,7,2,dog\n", training, weights="w")
    assert test.weights is None


def test_the_position_of_a_feature_gives_a_warning_and_no_weights(files):
    training = files.train(HEADERLESS, weights="2")
    with pytest.warns(UserWarning, match='no weights were read, since --weights "1" names no'):
        assert files.test(HEADERLESS, training, weights="1").weights is None


@pytest.mark.parametrize("content", ["a,b\n1,2\n", "a,w,b\n1,?,2\n", "1,2\n", "1,-7,2,dog\n"])
def test_a_file_to_predict_may_have_the_column_or_lack_it(files, content):
    schema = files.train(WEIGHTED, weights="w").schema
    assert_equal(files.rows(content, schema), [[1, 2]])
