"""From the rows of cells in a CSV or a sheet to a table."""

from collections.abc import Iterator
from itertools import islice

from svmtune.files.data import header
from svmtune.files.data.messages import warn
from svmtune.files.data.options import ReadOptions
from svmtune.files.data.schema import Schema
from svmtune.files.data.table import Row, Table, text_blocks
from svmtune.files.data.values import counted, is_number, is_word


def grid_table(
    source: str,
    format: str,
    rows: Iterator[Row],
    options: ReadOptions,
    schema: Schema | None,
    is_sheet: bool = False,
) -> Table:
    opening, has_header = header.locate((row for row in rows if any(row[1])), options, schema)
    unit, width = "row" if is_sheet else "line", len(opening.first)
    if not has_header:
        format += ", no header"
        if schema:  # the last feature may be a gap in all the opening rows
            width = max(width, min(opening.stored_width, schema.n_features))
    elif opening.line > 1:
        format += f", header on {unit} {opening.line}"
    if has_header and not options.header and _could_be_data(opening.first, schema):
        warn(
            source,
            f"{unit} {opening.line} holds numbers but was taken for a header; "
            "if it is data, give --header 0.",
        )
    advice = "Mend it, or give --header" + " or --separator" * (not is_sheet)
    first = f"{unit} {opening.line} has {width}. {advice}."
    body = _of_width(islice(opening.rows, has_header, None), width, unit, first, pad=is_sheet)
    names = opening.first if has_header else None
    return Table(source, format, names, width, text_blocks(body, width), unit)


def _could_be_data(names: list[str], schema: Schema | None) -> bool:
    if schema is not None and not schema.names:  # no names to check it against
        return any(map(is_number, names))
    return not any(map(is_word, names))


def _of_width(rows: Iterator[Row], width: int, unit: str, first: str, pad: bool) -> Iterator[Row]:
    for line, cells in rows:
        if len(cells) != width:
            if any(cells[width:]) or (len(cells) < width and not pad):
                raise ValueError(f"{unit} {line} has {counted(len(cells), 'cell')}, but {first}")
            cells = cells[:width] + [""] * (width - len(cells))
        yield line, cells
