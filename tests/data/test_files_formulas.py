"""Workbooks with formulas."""

import re
import zipfile

import openpyxl
import pytest

from svmtune.data.reading import read_training
from svmtune.data.table import ReadOptions


def read(path, cell=None):
    book = openpyxl.Workbook()
    for row in [["a", "b", "y"], [1, 2, "u"], [3, "=A3*2", "v"], [5, 7, "u"]]:
        book.active.append(row)
    book.save(path)
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, re.sub(rb'<c r="B3".*?</c>', cell, part) if cell else part)
    return read_training(str(path), ReadOptions())


@pytest.mark.parametrize("cell", [None, b'<c r="B3" t="n"><f>A3*2</f></c>'])
def test_a_formula_without_a_value_is_refused(tmp_path, cell):
    with pytest.raises(ValueError, match=r"cell B3 of sheet .* never calculated.* save it again"):
        read(tmp_path / "book.xlsx", cell)


def test_saved_values_are_read_and_empty_text_is_a_gap(tmp_path):
    assert read(tmp_path / "a.xlsx", b'<c r="B3"><f>A3*2</f><v>6</v></c>').X[1, 1] == 6
    data = read(tmp_path / "b.xlsx", b'<c r="B3" t="str"><f>""</f><v></v></c>')
    assert data.schema.with_gaps == (1,)
