"""Each option that a message suggests is taken from its text and followed."""

import re
import shlex
import warnings

import numpy as np
import pytest
from data_files import (
    CSV,
    HEADERLESS,
    Files,
    X,
    Y,
    assert_equal,
    assert_holds,
    command_spelling,  # noqa: F401
    saved,
    workbook,
)

from svmtune.data.schema import Schema

OPTION = r"""--[a-z-]+ (?:"[^"]*"|'[^']*'|\d+)"""
ROWS = [["a", "b", "kind"], *([*row, label] for row, label in zip(X, Y, strict=True))]
NAN = np.nan


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


def advice(read):
    """The first warning's or error's remedies, each as the options that a shell would pass on."""
    with warnings.catch_warnings(action="error"), pytest.raises((ValueError, UserWarning)) as said:
        read()
    remedies = []
    for run in re.findall(rf"{OPTION}(?: {OPTION})*", str(said.value)):
        assert not re.search(r'"[^"]*[$`][^"]*"', run)
        words, options = shlex.split(run), {}
        for flag, value in zip(words[::2], words[1::2], strict=True):
            if (name := flag[2:]) in ("missing", "ignore", "text", "number"):
                options[name] = (*options.get(name, ()), value)
            else:
                options[name] = int(value) if name == "header" else value
        remedies.append(options)
    return remedies


def column(cell, n=30):
    return "a,b,kind\n" + "".join(f"{cell(i)},{i % 7},{i % 2}\n" for i in range(n))


def shape(*expected):
    return lambda data: data.X.shape == expected


def holds(X, y=Y):
    return lambda data: np.array_equal(data.X, X, equal_nan=True) and data.y.tolist() == y


def has_text(*features):
    return lambda data: tuple(data.schema.categories) == features


def has_gaps(count):
    return lambda data: np.isnan(data.X).sum() == count


WHOLE = holds(X)
ARFF = "@relation r\n@attribute kind {cat,dog}\n@attribute a real\n@attribute b real\n@data\n"
CLASS_FIRST = "cat,1.5,2\ndog,-3,400\ncat,5,0\n"
TRAINING = {  # the content, any options that it starts with, and the result of each remedy
    "separator": (CSV.replace(",", ":"), {}, [WHOLE]),
    "wrong separator": (CSV.replace(",", "\t"), {"separator": ";"}, [WHOLE]),
    "cp1252": (CSV.replace("a,", "é,").encode("cp1252"), {}, [WHOLE]),
    "utf-16": (CSV.encode("utf-16"), {}, [WHOLE]),
    "utf-16-le": (CSV.encode("utf-16-le"), {}, [WHOLE]),
    "wrong encoding": (CSV, {"encoding": "utf-16"}, [WHOLE]),
    "wide title": ("our,big,pet,survey\n" + CSV, {}, [WHOLE]),
    "two headers": (
        "in,May,2020\na,1,kind\n" + HEADERLESS,
        {},
        [has_gaps(1), has_gaps(1), shape(4, 2), WHOLE],
    ),
    "header or data": ("400,410,kind\n" + HEADERLESS, {}, [WHOLE, shape(4, 2)]),
    "numbers as header": ("0,1,2\n5,6,1\n", {}, [shape(2, 2)]),
    "repeated names": ("1,1,2\n5,6,1\n", {"header": 1}, [shape(2, 2)]),
    "either mark": ("a;y\n1,234;0\n", {}, [holds([[1.234]], [0]), holds([[1234]], [0])]),
    "one mark": ("a;y\n1.234;0\n2.345;0\n1,5;0\n", {}, [holds([[1234], [2345], [1.5]], [0] * 3)]),
    "wrong mark": (CSV, {"decimal": ","}, [WHOLE]),
    "both marks": ("a;b;y\n1,5;2.5;0\n3,5;4.5;1\n", {}, []),
    "stray words": (
        CSV + "1,no idea,cat\n2,$x`,dog\n",
        {},
        [has_gaps(2), has_gaps(2), has_text(1)],
    ),
    "many stray words": (
        column(lambda i: f"w{i}" if i < 5 else i / 4),
        {},
        [has_gaps(5), has_text(0)],
    ),
    "stray among many": (
        column(lambda i: "oops" if i == 9 else i + 0.5, 2100),
        {},
        [has_gaps(1), has_gaps(1), has_text(0)],
    ),
    "stray among amounts": (
        column(lambda i: f"${i % 20}" if i != 9 else "tba"),
        {},
        [has_gaps(1), has_gaps(1), has_text(0)],
    ),
    "infinity": (CSV + "1,inf,cat\n2,-inf,cat\n", {}, [has_gaps(2)]),
    "unnamed feature": ("a,,b,kind\n1.5,9,2,cat\n-3,9,400,dog\n5,9,0,cat\n", {}, [WHOLE]),
    "unnamed target": (
        CSV.replace("t\n", "t,1\n").replace("d\n", "d,\n").replace("g\n", "g,1\n"),
        {},
        [WHOLE],
    ),
    "empty target": (CSV.replace("\n", ",\n").replace("kind,", "kind,z"), {}, [WHOLE]),
    "ignored target": (
        CSV.replace("\n", ",9\n").replace("kind,9", "kind,z"),
        {"ignore": ("z",)},
        [WHOLE],
    ),
    "class first": ("label,a,b\n" + CLASS_FIRST, {}, [WHOLE]),
    "class first.arff": (ARFF + CLASS_FIRST, {}, [WHOLE]),
    "units": (column(lambda i: f"{i % 12} {['kg', 'lb'][i % 2]}"), {}, [shape(30, 1), has_text(0)]),
    "word in the target": (column(lambda i: 1) + "1,1,oops\n", {}, [shape(30, 2), shape(31, 2)]),
    "sheets.xlsx": (workbook(pets=ROWS, cars=ROWS[:2]), {}, [WHOLE]),
    "error.xlsx": (
        workbook(pets=[*ROWS, [1, "#REF!", "cat"]]),
        {},
        [has_gaps(1), has_gaps(1), has_text(1)],
    ),
}


@pytest.mark.parametrize("name", TRAINING)
def test_advice_on_a_training_file(files, name):
    content, given, checks = TRAINING[name]
    remedies = advice(lambda: files.train(content, name, **given))
    assert len(remedies) == len(checks)
    for remedy, check in zip(remedies, checks, strict=True):
        with warnings.catch_warnings(action="error"):
            warnings.filterwarnings(
                "ignore", ".*(without a target|without any value|read as a gap)"
            )
            assert check(files.train(content, name, **given | remedy))


LATER = {  # the training file and its options, the later file, and its rows after each remedy
    "word": (CSV, {}, "a,b\n1,2\nnone,2\n", [[[1, 2], [NAN, 2]]]),
    "infinity": (CSV, {}, "a,b\n1,inf\n", [[[1, NAN]]]),
    "no gaps in LIBSVM text": ("1 1:1 2:2\n", {}, "1,2\nnone,2\n", []),
    "header or data": (HEADERLESS, {}, "0,1\n5,6\n", [[[5, 6]], [[0, 1], [5, 6]]]),
    "header": (HEADERLESS, {}, "a,2020\n5,6\n", [[[NAN, 2020], [5, 6]], [[5, 6]]]),
    "mark": (CSV, {}, "a;b\n1,234;2\n", [[[1.234, 2]], [[1234, 2]]]),
    "encoding": (CSV.encode("utf-16"), {"encoding": "utf-16"}, CSV, [X]),
    "garbled name": ("é,y\n1,0\n".encode("cp1252"), {"encoding": "cp1252"}, "é\n5\n", [[[5]]]),
    "garbled category": ("a,y\né,0\n".encode("cp1252"), {"encoding": "cp1252"}, "a\né\n", [[[0]]]),
}


@pytest.mark.parametrize("name", LATER)
def test_advice_on_a_file_to_predict(files, name):
    training, options, content, expected = LATER[name]
    schema = files.train(training, **options).schema
    remedies = advice(lambda: files.rows(content, schema))
    assert len(remedies) == len(expected)
    for remedy, rows in zip(remedies, expected, strict=True):
        with warnings.catch_warnings(action="error"):
            warnings.filterwarnings("ignore", ".*were filled")
            assert_equal(files.rows(content, schema, **remedy), rows)


@pytest.mark.parametrize(
    ("content", "rows"),
    [(CSV + "1,none,cat\n", 4), (CSV.replace("dog", "dög").encode("cp1252"), 3)],
)
@pytest.mark.filterwarnings("ignore:.*(were filled|count as errors)")
def test_advice_on_a_test_file_suits_the_training_file_too(files, content, rows):
    [remedy] = advice(lambda: files.test(content, files.train(CSV)))
    assert_holds(training := files.train(CSV, **remedy), X, Y)
    assert len(files.test(content, training, **remedy).y) == rows


def test_advice_on_the_target_for_a_model_from_python(files):
    [remedy] = advice(lambda: files.rows(CSV, Schema.plain(2)))
    assert_equal(files.rows(CSV, Schema.plain(2), **remedy), X)


def test_advice_that_names_only_the_option(files):
    images, labels = saved(np.save, np.array(X)[:, None]), files.write(saved(np.save, Y), "y.npy")
    training = files.train(images, "X.npy", labels=labels)
    for read, value in [
        (lambda **more: files.train(images, "X.npy", **more), labels),
        (lambda **more: files.test(images, training, "X.npy", **more), labels),
        (lambda **more: files.train(CSV, **{"target": "sort"} | more), "3"),
    ]:
        with pytest.raises(ValueError, match="Give --") as said:
            read()
        name = re.search(r"Give --(\S+)", str(said.value))[1].replace("-", "_")
        assert_holds(read(**{name: value}), X, Y)
