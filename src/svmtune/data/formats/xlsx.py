"""Excel workbooks, through openpyxl."""

import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any

from svmtune.data.header import HEAD_ROWS, table_from_rows
from svmtune.data.schema import Schema
from svmtune.data.table import ReadOptions, Row, Table
from svmtune.data.values import cell_text
from svmtune.messages import import_extra, library_errors, listed, option, quoted

KIND = "xlsx"
# A cell with a formula and no value. One whose value is the empty text has the type "str".
_UNCALCULATED = re.compile(
    rb"""<(?:\w+:)?c(?![^>]*\st=["']str["'])(\s[^>]*+)?(?<!/)>\s*+"""
    rb"<(?:\w+:)?f\b[^>]*+>(?:[^<]*+</(?:\w+:)?f>)?\s*+"
    rb"(?:<(?:\w+:)?v\s*+(?:/>|></(?:\w+:)?v>)\s*+)?</(?:\w+:)?c>"
)
_CHUNK, _LONGEST_CELL = 2**20, 2**16


def read(source: str, options: ReadOptions, schema: Schema | None, files: ExitStack) -> Table:
    openpyxl = import_extra("openpyxl", "openpyxl")
    with library_errors(KIND), warnings.catch_warnings(action="ignore"):  # about lost styling
        file = files.enter_context(Path(source).open("rb"))  # noqa: SIM115
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
    sheet = _choose(book.worksheets, options.sheet, schema.dialect.sheet if schema else None)
    _refuse_uncalculated(sheet)
    format = f"xlsx, sheet {quoted(sheet.title)}"
    return table_from_rows(source, format, _rows(sheet), options, schema)


def _refuse_uncalculated(sheet: Any) -> None:
    """openpyxl shows such a cell as empty, and a second pass for formulas would double the time."""
    found, text = None, b""
    with library_errors(KIND), sheet._get_source() as xml:
        while not found and (chunk := xml.read(_CHUNK)):
            text = text[-_LONGEST_CELL:] + chunk
            found = _UNCALCULATED.search(text) if b"f>" in text else None
    if found:
        name = re.search(rb"""\sr=["'](\w+)""", found[1] or b"")
        cell = f"cell {name[1].decode()}" if name else "a cell"
        raise ValueError(
            f"{cell} of sheet {quoted(sheet.title)} has a formula that was never calculated, so "
            "it has no value. Open the workbook in Excel or LibreOffice, and save it again."
        )


def _choose(sheets: list[Any], wanted: str | None, usual: str | None) -> Any:
    titles = [sheet.title for sheet in sheets]
    if wanted is None and usual in titles:
        wanted = usual
    if wanted is not None:
        if wanted not in titles:
            raise ValueError(
                f"there is no sheet {quoted(wanted)}. {option('sheet')} takes {listed(titles)}."
            )
        return sheets[titles.index(wanted)]
    widths = {sheet: _width(sheet) for sheet in sheets if sheet.sheet_state == "visible"}
    # A sheet of a single column beside a wider one holds notes.
    least = 2 if max(widths.values(), default=0) > 1 else 1
    tables = [sheet for sheet, width in widths.items() if width >= least]
    if not tables:
        raise ValueError("every visible sheet is empty.")
    if len(tables) > 1:
        choices = listed(sheet.title for sheet in tables)
        example = option("sheet", tables[0].title)
        raise ValueError(f"several sheets hold tables: {choices}. Choose one, as in {example}.")
    return tables[0]


def _width(sheet: Any) -> int:
    filled = (sum(map(bool, cells)) for _, cells in _rows(sheet))
    return max(islice(filter(None, filled), HEAD_ROWS), default=0)


def _rows(sheet: Any) -> Iterator[Row]:
    with library_errors(KIND):
        sheet.reset_dimensions()  # some writers state them wrongly
        for number, values in enumerate(sheet.iter_rows(values_only=True), start=1):
            yield number, list(map(cell_text, values))
