import numpy as np
import pytest
from data_files import (
    CSV,
    HEADERLESS,
    MIXED,
    Files,
    assert_equal,
    assert_holds,
    command_spelling,  # noqa: F401
)


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


def numbered(cell, n=30):
    return "a,b,kind\n" + "".join(f"{cell(i)},{i % 7},{i % 2}\n" for i in range(n))


def test_schema_and_description(files):
    content = (
        "note;site;size;colour;kind\nx;p;1,5;red;cat\ny;p;;blue;dog\nz;q;2;red;\nw;q;3;red;cat\n"
    )
    with pytest.warns(UserWarning, match="1 row without a target dropped: line 4"):
        data = files.train(content, ignore=("note",), groups="site")
    assert_holds(data, [[1.5, 1], [np.nan, 0], [3, 1]], ["cat", "dog", "cat"])
    assert data.groups.tolist() == ["p", "p", "q"]
    assert (data.schema.names, data.schema.categories) == (("size", "colour"), {1: ("blue", "red")})
    assert data.description == (
        'CSV, separator ";", decimal mark ",", target "kind", 1 gap, '
        'groups from column "site", 1 column ignored ("note"), 1 row without a target dropped'
    )


@pytest.mark.parametrize("target", ["kind", "2", "-2"])
def test_target_by_name_or_position(files, target):
    assert_holds(files.train("a,kind,b\n1,7,2\n3,8,4\n", target=target), [[1, 2], [3, 4]], [7, 8])


def test_position_that_also_appears_in_the_first_row_of_data(files):
    assert_holds(files.train("7,1,2\n8,3,4\n", target="1"), [[1, 2], [3, 4]], [7, 8])


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (CSV, {"target": "sort"}, 'no column "sort": the header holds "a", "b", "kind"'),
        (CSV, {"target": "0"}, "from 1 to 3"),
        (CSV, {"ignore": ("-4",)}, "Give --ignore"),
        (CSV, {"ignore": ("kind",)}, "is the target"),
        (CSV, {"ignore": ("a", "b")}, "no feature column"),
        (HEADERLESS, {"target": "cat"}, 'no column "cat"'),
        (MIXED, {"groups": "colour"}, 'line 4, column "colour": the group is missing'),
        ("a,kind\n1,\n2,NA\n", {}, "has no values"),
        (CSV + "1,1e999,cat\n", {}, '"1e999" is not a finite number'),
        (CSV + "1,2,inf\n", {}, 'line 5, column "kind": "inf" is not a finite number'),
        (CSV + "1,red,cat\n", {}, 'line 5, column "b": "red" is not a number'),
        (CSV + "1,1_2,cat\n", {}, "--text"),
        (CSV + "1,\x1b[2J\x9b,cat\n", {}, r'"\u001b[2J\x9b"'),
    ],
)
def test_bad_columns(files, content, options, cause):
    with files.refused(cause):
        files.train(content, **options)


def test_stray_word_is_settled_by_an_option(files):
    content = "a,kind\n1,cat\n-999,dog\nnone,cat\n1.0,dog\n"
    assert_equal(files.train(content, text=("a",)).X, [[1], [0], [2], [1]])
    data = files.train(content, missing=("none", "-999"))
    assert_equal(data.X, [[1], [np.nan], [np.nan], [1]])
    assert_equal(files.rows("a\n-999.0\n2\n", data.schema), [[np.nan], [2]])


@pytest.mark.parametrize(
    ("content", "doubt"),
    [
        (numbered(lambda i: f"{i % 12} {['kg', 'lb'][i % 2]}"), 'such as "0 kg"'),
        (numbered(lambda i: ["red", "Red"][i % 2]), "nearly alike"),
        (numbered(lambda i: ["red", "red."][i % 2]), "nearly alike"),
        (numbered(lambda i: ""), 'without any value were ignored: "a"'),
        (numbered(lambda i: 1) + "1,1,oops\n", 'line 32, column "kind": "oops" makes a target'),
    ],
    ids=range(5),
)
def test_suspect_columns(files, content, doubt):
    with pytest.warns(UserWarning, match=doubt):
        files.train(content)


@pytest.mark.parametrize("cell", ["{}", "case{}", "7-{}", "2020-01-01 00:{:02d}"])
def test_ids_and_dates_are_left_to_the_checks(files, cell):
    assert files.train(numbered(cell.format)).X.shape == (30, 2)


@pytest.mark.parametrize(
    ("labels", "y"),
    [
        (["1", "1.0", "-2"], [1, 1, -2]),
        (["0.5", "1"], [0.5, 1.0]),
        (["0,5", "1"], [0.5, 1.0]),
        (["1", "other", "1.0", "other"], ["1", "other", "1", "other"]),
        (["1_2", "12"], ["1_2", "12"]),
        (["caf\u00e9", "cafe\u0301"], ["caf\u00e9"] * 2),
        ([str(2**53), str(2**53 + 1)], [str(2**53), str(2**53 + 1)]),
        (["<script>", "=1+1"], ["<script>", "=1+1"]),
    ],
)
def test_labels(files, labels, y):
    data = files.train("a;kind\n" + "".join(f"7;{label}\n" for label in labels))
    assert_holds(data, [[7]] * len(y), y)


@pytest.mark.parametrize(
    ("cells", "numbers", "unit"),
    [
        (["12.5%", "-3 %", "0", "100%"], [12.5, -3, 0, 100], "%"),
        (["12,5%", "1\u00a0200 %"], [12.5, 1200], "%"),
        (
            ["$1,200.50", "-$3", "$-4", "($5.25)", "$ (6)", "$ -"],
            [1200.5, -3, -4, -5.25, -6, 0],
            "$",
        ),
        (["£1,200", "£7"], [1200, 7], "£"),
        (["1.200,50 €", "€3", "\N{MINUS SIGN}4€"], [1200.5, 3, -4], "€"),
        (["R$ 1.200,50", "R$ 3"], [1200.5, 3], "R$"),
        (["CHF 1'200.50", "3 CHF"], [1200.5, 3], "CHF"),
    ],
)
def test_percentages_and_money_are_numbers(files, cells, numbers, unit):
    content = "a;y\n" + "".join(f"{cell};{cell}\n" for cell in cells)
    data, X = files.train(content), [[number] for number in numbers]
    assert_equal(data.X, X)
    assert (data.y.tolist(), data.schema.units) == (numbers, {0: unit})
    assert f'"a" in {unit}' in data.description
    assert_equal(files.rows(content, data.schema), X)
    assert files.test(content, data).y.tolist() == numbers


@pytest.mark.parametrize(
    "cells", [["$1", "€2"], ["$", "$$"], ["0%", "1-50%", "100%"], ["(1)", "(2)"]]
)
def test_text_that_only_looks_like_amounts(files, cells):
    data = files.train("a,y\n" + "".join(f"{cell},{cell}\n" for cell in cells), text=("y",))
    assert (data.schema.categories, data.schema.units) == ({0: tuple(sorted(cells))}, {})


def test_a_later_file_may_not_change_the_unit(files):
    schema = files.train("share,price,size,y\n5%,$2,1,0\n").schema
    assert_equal(files.rows("12,3,$4\n", schema), [[12, 3, 4]])
    with pytest.warns(UserWarning, match='"share" was in % in training'):
        assert_equal(files.rows("share,price,size\n0.12,3,4\n", schema), [[0.12, 3, 4]])
    with files.refused('"€3" is in €, but the model takes amounts in $'):
        files.rows("12%,€3,4\n", schema)
    with files.refused('"4%" is in %, but the model takes plain numbers'):
        files.rows("12%,$3,4%\n", schema)
    with files.refused("decimals or thousands"):
        files.train("a;y\n1.200 €;1\n")


def test_a_model_that_took_amounts_for_categories_still_does(files):
    content = "a,y\n12.5%,$1\n7%,$2\n"
    data = files.train(content, text=("a", "y"))
    assert_holds(files.test(content, data), [[0], [1]], ["$1", "$2"])
