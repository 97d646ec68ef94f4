"""Spellings of a cell that mean the same."""

import pytest

from svmtune.data.reading import read_test, read_training
from svmtune.data.table import ReadOptions
from svmtune.data.values import as_written_number, is_word


def test_a_loss_needs_no_currency():
    texts = ["(13.20)", "( 13.2 )", "13.20-", "(1,200)", "1,200.50-"]
    assert [as_written_number(text, ".") for text in texts] == [-13.2] * 3 + [-1200, -1200.5]
    assert as_written_number("(1.200,5)", ",") == -1200.5
    assert all(
        map(is_word, ["2-", "(1)", "(13.20", "()", "(-1)", "(0, 5]", "(0, 5)", "(a)", "1.5-2.5"])
    )


@pytest.mark.parametrize("space", "\xa0\u2009\u202f\u3000")
def test_odd_spaces_are_spaces(tmp_path, space):
    text = "net sum,home town,y\n(1.5),New York,a b\n2.5,Rome,c\n(3.5),New York,a b\n"
    (tmp_path / "a.csv").write_text(text.replace("w Y", f"w{space}Y", 1), "utf-8")
    (tmp_path / "b.csv").write_text(text.replace(" ", space), "utf-8")
    data = read_training(str(tmp_path / "a.csv"), ReadOptions())
    later = read_test(str(tmp_path / "b.csv"), data.schema, data.y, ReadOptions())
    assert data.X.tolist() == later.X.tolist() == [[-1.5, 0], [2.5, 1], [-3.5, 0]]
    assert later.y.tolist() == data.y.tolist()
