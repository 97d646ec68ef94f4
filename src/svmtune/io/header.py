"""From the rows of a CSV or a sheet to a table: where it starts, and whether it has a header."""

from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from itertools import islice, tee

from svmtune.io.schema import Schema
from svmtune.io.table import INDEX_NAMES, ReadOptions, Row, Table, position, text_blocks
from svmtune.io.values import counted, is_number, is_word, meaning, quoted, warn

HEAD_ROWS = 100


def table_from_rows(
    source: str,
    format: str,
    rows: Iterator[Row],
    options: ReadOptions,
    schema: Schema | None,
    is_sheet: bool = False,
) -> Table:
    ahead, has_header = _locate_table((row for row in rows if any(row[1])), options, schema)
    unit, width = "row" if is_sheet else "line", len(ahead.first)
    if not has_header:
        format += ", no header"
        if schema:  # the last feature may be a gap in all the first rows
            width = max(width, min(ahead.stored_width, schema.n_features))
    elif ahead.line > 1:
        format += f", header on {unit} {ahead.line}"
    if has_header and not options.header and _could_be_data(ahead.first, schema):
        warn(
            source,
            f"{unit} {ahead.line} holds numbers but was taken for a header; "
            "if it is data, give --header 0.",
        )
    advice = "Mend it, or give --header" + " or --separator" * (not is_sheet)
    first = f"{unit} {ahead.line} has {width}. {advice}."
    body = _of_width(islice(ahead.rows, has_header, None), width, unit, first, pad=is_sheet)
    names = ahead.first if has_header else None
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


class _Lookahead:
    """The rows from some row on, which can be looked at without using them up."""

    def __init__(self, rows: Iterator[Row]) -> None:
        self.rows = tee(rows, 1)[0]
        self.head = list(islice(copy(self.rows), HEAD_ROWS))
        if not self.head:
            raise ValueError("every cell is empty.")
        self.line, first = self.head[0]
        self.stored_width = len(first)
        self.first = first[: max(_extent(cells) for _, cells in self.head)]

    def after(self, n_rows: int) -> "_Lookahead":
        return _Lookahead(islice(copy(self.rows), n_rows, None))

    def recurs(self, column: int, whole_file: bool = False) -> bool:
        rows = islice(copy(self.rows), 1, None if whole_file else HEAD_ROWS)
        return any(cells[column : column + 1] == [self.first[column]] for _, cells in rows)

    def is_word_above_numbers(self, column: int) -> bool:
        if not is_word(self.first[column]):
            return False
        below = [cell for _, cells in self.head[1:] for cell in cells[column : column + 1]]
        return sum(map(is_number, below)) > sum(map(is_word, below))


def _locate_table(
    rows: Iterator[Row], options: ReadOptions, schema: Schema | None
) -> tuple[_Lookahead, bool]:
    """Return the rows from the table's first on, and whether that is a header."""
    if options.header:
        ahead = _Lookahead(_from_line(rows, options.header))
        return ahead, True
    ahead = _Lookahead(rows)
    if options.header == 0:
        return ahead, False
    if n_titles := _count_titles(ahead):
        below = ahead.after(n_titles)
        if _holds_names(below) if schema is None else _is_later_header(below, schema):
            return below, True
    if schema is None:
        return ahead, _is_training_header(ahead, (options.target or "-1").strip())
    return ahead, _is_later_header(ahead, schema)


def _from_line(rows: Iterator[Row], wanted: int) -> Iterator[Row]:
    row = next((row for row in rows if row[0] >= wanted), None)
    if row is None or row[0] != wanted:
        raise ValueError(f"--header is {wanted}, but no row starts on that line.")
    yield row
    yield from rows


def _extent(cells: list[str]) -> int:
    return next(n for n in range(len(cells), 0, -1) if cells[n - 1])


def _count_titles(ahead: _Lookahead) -> int:
    """Count the first rows that end short of the table's last column."""
    extents = [_extent(cells) for _, cells in ahead.head]
    full = max(extents[len(extents) // 2 :])
    return next(n for n, extent in enumerate(extents) if extent >= full)


def _holds_names(ahead: _Lookahead) -> bool:
    words = [column for column, cell in enumerate(ahead.first) if is_word(cell)]
    return 2 * len(words) > sum(map(bool, ahead.first)) and not any(map(ahead.recurs, words))


def _is_training_header(ahead: _Lookahead, target: str) -> bool:
    first = ahead.first
    if target in first:
        named = first.index(target)
        if is_word(target) and not ahead.recurs(named, whole_file=True):
            return True
        if target != "-1" and _has_header(ahead, named):
            return True
    if (column := position(target, len(first))) is None:
        return _holds_names(ahead)  # only to word the error that follows
    return _has_header(ahead, column)


def _has_header(ahead: _Lookahead, target: int) -> bool:
    first, label = ahead.first, ahead.first[target]
    start = int(first[0] in INDEX_NAMES)
    columns = [column for column in range(start, len(first)) if column != target]
    features = [first[column] for column in columns if first[column]]
    names_numbers = any(map(ahead.is_word_above_numbers, columns))
    if features and all(map(is_word, features)):
        n_recurring = sum(map(ahead.recurs, [*columns, target]))
        # A lone word among empty cells is more likely a slip in a row of data.
        if names_numbers and (len(features) == len(columns) or not ahead.recurs(target)):
            return True
        if ahead.is_word_above_numbers(target) or (is_word(label) and not n_recurring):
            return True
        if not is_word(label) or 2 * n_recurring > len(features):
            return False
        raise _ambiguous(ahead, "some of its cells come again below and some do not")
    if not is_word(label):
        # Two features of 0 and 1 are common in data, so then the label must fit the count too.
        return _counts(first[start:]) or (_counts(features) and len(features) > 2)
    if ahead.recurs(target, whole_file=True):
        return False
    if _counts(features) or names_numbers or not columns:
        return True
    raise _ambiguous(ahead, f"it has no feature names, but {quoted(label)} labels no other row")


def _is_later_header(ahead: _Lookahead, schema: Schema) -> bool:
    """Decide from the training file, since a file to predict may have a single row."""
    has_index = ahead.first[0] in INDEX_NAMES
    first = ahead.first[has_index:]
    known = {
        meaning(text) for texts in (schema.labels, *schema.categories.values()) for text in texts
    }
    words = [cell for cell in first if is_word(cell) and meaning(cell) not in known]
    if schema.names and (set(schema.names) <= set(first) or set(schema.names) & set(words)):
        return True
    if any(is_word(cell) and cell in schema.labels for cell in first):
        return False
    if len(first) > 2 and (_counts(first) or (len(first) > 3 and _counts(first[:-1]))):
        return True
    if len(words) < len(first):
        is_whole = len(first) == schema.n_features + len(schema.set_aside)
        if schema.target and is_whole and not schema.categories and len(ahead.head) > 1:
            with suppress(ValueError):  # an ambiguous row that fits the training file is data
                return _has_header(ahead, schema.target.position + has_index)
        if first == ["0", "1"] and not schema.names:
            raise _ambiguous(ahead, "pandas numbers its columns in this way")
        return sum(map(ahead.is_word_above_numbers, range(len(ahead.first)))) > 1
    if len(schema.categories) == schema.n_features and not schema.names:
        raise _ambiguous(ahead, "it holds no category of the training file")
    return True


def _counts(cells: list[str]) -> bool:
    return bool(cells) and cells == [str(number) for number in range(len(cells))]


def _ambiguous(ahead: _Lookahead, reason: str) -> ValueError:
    return ValueError(
        f"line {ahead.line} could be a header or data: {reason}. "
        f"Give --header {ahead.line} if it is a header, or --header 0 if it is data."
    )
