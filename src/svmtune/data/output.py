"""Writes a table in the format that its file's name says. Text stays text in each."""

import math
import re
from bisect import bisect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from svmtune.data.reading import ARCHIVES, UNREAD_FORMATS
from svmtune.data.table import NewRows
from svmtune.data.writing import are_plain, atomic_write, csv_text, plain_csv_text
from svmtune.messages import errors_naming, import_extra, printable

Columns = Mapping[str, Sequence[Any]]  # Some rows, by column: text, numbers or None.

# Every cell of a row that answers a blank line. In text it is a blank line too, so that a reader
# skips either both or neither.
_BLANK = object()
_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_PARQUET = (".parquet", ".pq")
_UNWRITTEN = {*UNREAD_FORMATS, *ARCHIVES, ".gz", ".arff", ".npy", ".npz", ".html", ".xml"}
_UNWRITTEN |= {".xls", ".xlsm", ".xlsb", ".ods", ".numbers"}
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS, _SHEET_DIGITS = 2**20, 2**14, 2**15 - 1, 15


def names_a_table(path: str | None) -> bool:
    return _ending(path) in (*_SEPARATORS, *_PARQUET, ".xlsx")


def check_format(path: str | None) -> None:
    """Raise before the work if the name says a format that cannot be written."""
    with errors_naming(str(path)):
        if (ending := _ending(path)) in _UNWRITTEN:
            raise ValueError(f"{ending} files are not written. Use .csv, .tsv, .xlsx or .parquet.")
        if ending == ".xlsx":
            import_extra("openpyxl", "openpyxl")


def side_by_side(*parts: Iterable[tuple[object, Sequence[Any]]]) -> Columns:
    """Named columns as one table. A name that is taken gets an underscore."""
    columns: dict[str, Sequence[Any]] = {}
    for name, values in (column for part in parts for column in part):
        while str(name) in columns:
            name = f"{name}_"
        columns[str(name)] = values
    return columns


def lined_up(answers: Iterable[tuple[NewRows, Columns]]) -> Iterator[Columns]:
    """Yield the answers to a file's blocks, with an empty one in the place of each empty row."""
    start = 0
    for rows, columns in answers:
        end = bisect(rows.empty.lines, rows.lines[-1])
        if start < end:
            fillers = _fillers(rows.empty.are_blank[start:end])
            order = np.argsort(np.concatenate([rows.lines, rows.empty.lines[start:end]])).tolist()
            longer = {name: [*values, *fillers] for name, values in columns.items()}
            columns = {name: [values[row] for row in order] for name, values in longer.items()}
        start = end
        yield columns
    # A file without rows is refused when it is read, so there was a last block.
    if fillers := _fillers(rows.empty.are_blank[start:]):
        yield dict.fromkeys(columns, fillers)


def _fillers(are_blank: Iterable[int]) -> list[object]:
    return [_BLANK if is_blank else None for is_blank in are_blank]


def write_table(path: str, blocks: Iterable[Columns]) -> None:
    """Write a header, and then blocks with the same columns. The default format is CSV."""
    ending = _ending(path)
    with atomic_write(path) as file:
        if ending == ".xlsx":
            _write_sheet(file, blocks)
        elif ending in _PARQUET:
            _write_parquet(file, blocks)
        else:
            texts = as_csv(blocks, has_header=True, separator=_SEPARATORS.get(ending, ","))
            file.writelines(text.encode() for text in texts)


def as_csv(blocks: Iterable[Columns], has_header: bool, separator: str = ",") -> Iterator[str]:
    for number, block in enumerate(blocks):
        text = csv_text(_rows(dict.fromkeys(block, ()), has_header and not number), separator)
        if _is_plain(block):
            yield text + plain_csv_text(zip(*block.values(), strict=True), separator)
        else:
            yield text + csv_text(_rows(block, has_header=False), separator)


def _is_plain(block: Columns) -> bool:
    """Tell whether every cell can be written as it is."""
    texts: set[str] = set()
    for cells in block.values():
        if not (kinds := {*map(type, cells)}) <= {str, int, float, bool, type(None)}:
            return False
        if str in kinds:
            texts.update(cell for cell in {*cells} if isinstance(cell, str))
    return are_plain(texts) and not _CONTROLS.search("".join(texts))


def as_lines(blocks: Iterable[Columns]) -> Iterator[str]:
    """Spell one column without a header. An empty cell is `""`, since readers skip blank lines."""
    for block in blocks:
        [values] = block.values()
        if {*map(type, values)} <= {int, float}:
            lines = [*map(str, values)]
        else:  # There are few classes.
            lines = [*map(lru_cache(None, typed=True)(_as_line), values)]
        yield "\n".join([*lines, ""])


def _as_line(value: object) -> str:
    if value is _BLANK:
        return ""
    return '""' if value in (None, "") else printable(str(value))


def _ending(path: str | None) -> str:
    return Path(path or "").suffix.lower()


def _rows(block: Columns, has_header: bool) -> Iterator[list[Any]]:
    """The cells, with control characters spelled out."""
    for row in chain([[*block]] * has_header, zip(*block.values(), strict=True)):
        if row[0] is _BLANK:
            yield []
            continue
        yield [_CONTROLS.sub(_spelled, cell) if isinstance(cell, str) else cell for cell in row]


def _spelled(found: re.Match[str]) -> str:
    return printable(found[0])


def _write_sheet(file: BinaryIO, blocks: Iterable[Columns]) -> None:
    openpyxl = import_extra("openpyxl", "openpyxl")
    book = openpyxl.Workbook(write_only=True)

    def cell_of(value: Any) -> Any:
        is_long = isinstance(value, int) and abs(value) >= 10**_SHEET_DIGITS
        if isinstance(value, float) and not math.isfinite(value):
            return None
        if not (is_long or isinstance(value, str)):
            return value
        if len(text := str(value)) > _CELL_CHARACTERS:
            raise ValueError(f"A sheet's cell holds {_CELL_CHARACTERS:,} characters. Use .csv.")
        cell = openpyxl.cell.WriteOnlyCell(sheet, text)
        cell.data_type = "s"  # Or "=1+1" would be a formula.
        return cell

    with closing(book.create_sheet("svmtune")) as sheet:
        rows = (row for number, block in enumerate(blocks) for row in _rows(block, not number))
        for number, row in enumerate(rows):
            if number == _SHEET_ROWS or len(row) > _SHEET_COLUMNS:
                raise ValueError(
                    f"A sheet holds {_SHEET_ROWS:,} rows of {_SHEET_COLUMNS:,} cells. "
                    "Use .csv or .parquet."
                )
            sheet.append([*map(cell_of, row)])
    book.save(file)


def _write_parquet(file: BinaryIO, blocks: Iterable[Columns]) -> None:
    """The blocks are held to the end, since a later one may widen a column's type."""
    import pyarrow as pa
    import pyarrow.parquet

    from svmtune.data.arrow import from_list

    chunks: dict[str, list[Any]] = {}
    for block in blocks:
        for name, cells in block.items():
            # Parquet has no blank lines, and pandas gives those of the input no rows either.
            values = [cell for cell in cells if cell is not _BLANK]
            chunks.setdefault(name, []).append(from_list(values))
    columns = {}
    for name, parts in chunks.items():
        kinds = {str(part.type) for part in parts}
        widest = next((k for k in ("string", "double", "int64", "bool") if k in kinds), "null")
        columns[name] = pa.chunked_array([part.cast(widest) for part in parts])
    pyarrow.parquet.write_table(pa.Table.from_arrays([*columns.values()], [*columns]), file)
