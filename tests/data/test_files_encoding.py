import io
import json
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from data_files import (
    LIBSVM,
    MIXED,
    MIXED_X,
    Files,
    assert_equal,
    command_spelling,  # noqa: F401
)
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_matrix

from svmtune.data.frames import code_table
from svmtune.data.schema import Schema
from svmtune.features.columns import OneHot
from svmtune.features.encoding import TableEncoding, needs_encoding
from svmtune.store.schema import schema_from_json, schema_to_json
from svmtune.store.steps import step_from_file, step_to_file


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


SCHEMA = Schema(3, ("a", "colour", "b"), {1: ("blue", "green", "red")})
TRAINING = np.array([[1, 2, np.nan], [np.nan, 0, np.nan], [5, np.nan, np.nan], [2, 2, np.nan]])
JUNK = [None, True, -1, 10**400, 1.5, float("nan"), "x", [], [[]], [{}], [-1], [0, 0], {}, {"a": 1}]


def test_encoding_knows_only_the_rows_it_was_fitted_on():
    encoding = TableEncoding.fit(SCHEMA, TRAINING)
    assert encoding == TableEncoding((0, 2), (2, 0), (OneHot(1, (0, 2), has_gap=True),))
    assert_equal(
        encoding([[np.nan, 2, 7], [3, 1, np.nan], [3, -1, 7], [3, np.nan, 7], [3, 0, 7]]),
        [[2, 7, 0, 1, 0], [3, 0, 0, 0, 0], [3, 7, 0, 0, 0], [3, 7, 0, 0, 1], [3, 7, 1, 0, 0]],
    )
    assert_equal(TableEncoding.fit(SCHEMA, TRAINING[:1])([[4, np.nan, 4]]), [[4, 4, 0]])


@given(st.lists(st.floats(allow_infinity=False), min_size=1))
def test_encoding_is_finite_and_survives_json(values):
    X = np.array(values)[:, None]
    encoding = TableEncoding.fit(Schema.plain(1), X)
    assert step_from_file(json.loads(json.dumps(step_to_file(encoding)[0])), {}, 1) == encoding
    assert np.isfinite(encoding(X)).all()
    assert_equal(encoding(X)[~np.isnan(X)], X[~np.isnan(X)])


@pytest.mark.parametrize("X", [[[1, 2]], [1, 2, 3], [[np.inf, 0, 0]]])
def test_encoding_refuses_other_input(X):
    with pytest.raises(ValueError, match=r"^X "):
        TableEncoding.fit(SCHEMA, TRAINING)(X)


def test_needs_encoding():
    assert needs_encoding(SCHEMA, np.zeros((1, 3)))
    assert needs_encoding(Schema.plain(3), TRAINING)
    assert not needs_encoding(Schema.plain(3), csr_matrix(np.eye(3)))


def damaged(content):
    """Yield copies with one value, at any depth, replaced by junk."""
    yield from JUNK
    if isinstance(content, dict | list):
        for key in content if isinstance(content, dict) else range(len(content)):
            for value in damaged(content[key]):
                copy = content.copy()
                copy[key] = value
                yield copy


def test_json_is_validated(files):
    content = "id,site,size,colour,kind\n1,p,1,red,cat\n2,q,,blue,dog\n"
    schema = files.train(content, ignore=("id",), groups="site", missing=("-",)).schema
    options = {"header": 2, "encoding": "cp1252", "decimal": ","}
    newer = files.train("t\nprice;kind\n$1;cat\n", **options).schema
    binary = Schema(1, categories={0: ("n", "y")}, two_valued=(0,))
    for original in (
        schema,
        newer,
        binary,
        files.train(LIBSVM).schema,
        TableEncoding.fit(SCHEMA, TRAINING),
    ):
        read, write = schema_from_json, schema_to_json
        if isinstance(original, TableEncoding):
            read, write = (
                (lambda content: step_from_file(content, {}, 3)),
                (lambda step: step_to_file(step)[0]),
            )
        content = json.loads(json.dumps(write(original)))
        assert read(content) == original
        for junk in damaged(content):
            with suppress(ValueError):
                kept = write(read(junk))
                assert kept == {key: junk[key] for key in junk if key in kept or junk[key]}
        with pytest.raises(ValueError, match="must have the fields"):
            read({"kind": "table"})
    with pytest.raises(ValueError, match='invalid "names"'):
        schema_from_json(schema_to_json(schema) | {"names": ["size"]})


def test_python_values_are_coded_as_the_file_was(files):
    schema = files.train(MIXED).schema
    frame = pd.read_csv(io.StringIO(MIXED), na_values="?")
    for raw in (
        frame,
        frame[["colour", "size"]].convert_dtypes(),
        frame.astype({"colour": "category"}),
        frame[["size", "colour"]].to_numpy(),
        [[1.5, "red"], [None, "blue"], ["1234.5", np.nan], [-4, " red"]],
    ):
        assert_equal(code_table(raw, schema), MIXED_X)
    assert_equal(code_table([[True, 2]], Schema.plain(2)), [[1, 2]])
    with pytest.warns(UserWarning, match='"pink"'):
        assert_equal(code_table([[1, "pink"]], schema), [[1, -1]])


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (pd.DataFrame({"size": [1]}), 'missing: "colour"'),
        ([[1, "red", "cat"]], "X has 3 columns"),
        ([[1]], "X has 1 column"),
        ([1, "red"], "a row for each case"),
        ([[1, "red"], [1]], "a row for each case"),
        ([["big", "red"]], '"big" is not a number. The model takes numbers here.$'),
    ],
)
def test_bad_python_values(files, raw, cause):
    with pytest.raises(ValueError, match=cause):
        code_table(raw, files.train(MIXED).schema)
