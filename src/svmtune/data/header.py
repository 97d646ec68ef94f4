"""Where the table starts among the rows of a CSV or a sheet, and whether it has a header."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from itertools import chain, islice, takewhile, tee
from statistics import median_high

from svmtune.data import orange
from svmtune.data.schema import Schema
from svmtune.data.table import (
    INDEX_NAMES,
    Block,
    BlockReader,
    EmptyRows,
    ReadOptions,
    Row,
    Table,
    named,
    position,
    text_blocks,
)
from svmtune.data.values import is_number, is_word, meaning
from svmtune.messages import counted, option, quoted, warn

HEAD_ROWS = 100
COMMENT = re.compile(r"[#%|]|//")

# Whether a text comes again in a column, anywhere below a line.
Recurs = Callable[[str, int, int], bool]


@dataclass
class Layout:
    source: str
    separator: str | None  # None for a sheet
    top: "_Lookahead"  # from the table's first row on
    width: int
    has_header: bool
    lines_above: int  # the body starts below this line
    declared: orange.Declared | None
    has_notes: bool = False

    @property
    def unit(self) -> str:
        return "line" if self.separator else "row"

    @property
    def body_width(self) -> int:
        """The usual number of cells in a row, with any empty ones at its end."""
        return len(self.top.head[-1][1])

    def table(self, format: str, blocks: Iterator[Block] | BlockReader, empty: EmptyRows) -> Table:
        if not self.has_header:
            format += ", no header"
        elif self.top.line > 1:
            format += f", header on {self.unit} {self.top.line}"
        names = self.top.first if self.has_header else None
        table = Table(self.source, format, names, self.width, blocks, self.unit, empty=empty)
        table = replace(table, separator=self.separator)
        return self.declared.applied_to(table) if self.declared else table

    def fitted(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Give the body's rows the table's width, or refuse them."""
        width, unit, separator = self.width, self.unit, self.separator
        for line, cells in rows:
            if len(cells) != width:
                beyond = [cell for cell in cells[width:] if cell]
                # In a CSV, more cells than the header's mean a stray separator, not a note.
                is_note = self.has_header and (not separator or len(cells) == self.top.stored_width)
                if (beyond and not is_note) or (len(cells) < width and separator):
                    raise ValueError(
                        f"{unit} {line} has {counted(len(cells), 'cell')}, but {unit} "
                        f"{self.top.line} has {width}. {_ragged_remedy(self.top)}"
                    )
                if beyond and not self.has_notes:
                    self.has_notes, note = True, f"{quoted(beyond[0])} in {unit} {line}"
                    warn(
                        self.source,
                        f"cells right of the named columns were ignored, such as {note}.",
                    )
                cells = cells[:width] + [""] * (width - len(cells))
            yield line, cells


def find_layout(
    source: str,
    rows: Iterator[Row],
    options: ReadOptions,
    schema: Schema | None,
    separator: str | None = None,
    recurs: Recurs | None = None,
) -> Layout:
    """Find the table among the filled rows of a CSV or, without a `separator`, of a sheet."""
    first = list(islice(rows, 3))
    rows = chain(first, rows)
    if separator and options.header in (None, 1) and (found := orange.declared(source, first)):
        top = _Lookahead(chain(first[:1], (row for row in rows if row[0] > orange.LINES)))
        return Layout(source, separator, top, len(top.first), True, orange.LINES, found)
    top, titles, has_header = _locate_table(rows, options, schema, recurs)
    lines_above = top.line if has_header else top.line - 1 if titles else 0
    layout = Layout(source, separator, top, len(top.first), has_header, lines_above, None)
    unit = layout.unit
    if not has_header:
        # The last feature may be a gap in all the first rows.
        layout.width = min(top.stored_width, max(top.extent, schema.n_features if schema else 0))
        if unmarked := [line for line, cells in titles if not COMMENT.match(cells[0])]:
            warn(source, f"{unit} {unmarked[0]} holds a single text, and was taken for a title.")
    elif not options.header and _could_be_data(top.first, schema):
        warn(
            source,
            f"{unit} {top.line} holds numbers but was taken for a header; "
            f"if it is data, give {option('header', 0)}.",
        )
    return layout


def table_from_rows(
    source: str, format: str, rows: Iterator[Row], options: ReadOptions, schema: Schema | None
) -> Table:
    """Make a table of the rows of a sheet."""
    empty = EmptyRows()
    layout = find_layout(source, _filled(rows, empty), options, schema)
    empty.forget_up_to(layout.lines_above)
    body = layout.fitted(islice(layout.top.rows, layout.has_header, None))
    return layout.table(format, text_blocks(body, layout.width), empty)


def _filled(rows: Iterator[Row], empty: EmptyRows) -> Iterator[Row]:
    """Yield the rows that hold anything, and note the others as far as the sheet's last value."""
    last_line = 0
    for line, cells in rows:
        if any(cells):
            last_line = line
            yield line, cells
        else:
            empty.add(line, is_blank=False)
    empty.forget_after(last_line)


def _could_be_data(names: list[str], schema: Schema | None) -> bool:
    if schema is not None and not schema.names:  # no names to check it against
        return any(map(is_number, names))
    return not any(map(is_word, names))


def _ragged_remedy(top: "_Lookahead") -> str:
    """Return what to do about a row of another width. A whole table may start lower down."""
    widths = [len(cells) for _, cells in top.head]
    start = max((n + 1 for n, width in enumerate(widths) if width != widths[-1]), default=0)
    if 0 < start < len(widths) - 1 and any(map(is_word, top.head[start][1])):
        line = top.head[start][0]
        below = top.after(start)
        if _holds_names(below) or sum(map(below.is_word_above_numbers, range(len(below.first)))):
            return f"Mend it, or give {option('header', line)} if that is the header."
    return "Mend it."


class _Lookahead:
    """The rows from some row on, which can be looked at without using them up."""

    def __init__(self, rows: Iterator[Row], search: Recurs | None = None) -> None:
        self.search = search  # Without it, a look at the whole file holds all its rows.
        self.rows = tee(rows, 1)[0]
        self.head = list(islice(copy(self.rows), HEAD_ROWS))
        if not self.head:
            raise ValueError("every cell is empty.")
        self.line, first = self.head[0]
        self.stored_width = len(first)
        extents = [_extent(cells) for _, cells in self.head]
        self.extent = max(extents)
        # A few cells right of a row of names are notes, not a column.
        are_notes = 2 * sum(extent > extents[0] for extent in extents) < len(extents) - 1
        is_named = (
            extents[0] < self.extent
            and are_notes
            and sum(map(is_word, first)) > sum(map(is_number, first))
        )
        self.first = first[: extents[0] if is_named else self.extent]

    def after(self, n_rows: int) -> "_Lookahead":
        return _Lookahead(islice(copy(self.rows), n_rows, None), self.search)

    def with_row_names(self) -> "_Lookahead | None":
        """Return the rows with the header that R leaves one cell short filled up, if it is so."""
        names, below = self.head[0][1], [cells for _, cells in self.head[1:]]
        names = names[: _extent(names)]
        firsts = [cells[0] for cells in below]
        if (
            below
            and all(map(is_word, names))
            and max(map(_extent, below)) == len(names) + 1 <= min(map(len, below))
            and self.stored_width < len(below[0])
            and len({*firsts}) == len(firsts)
            and (all(map(str.isdecimal, firsts)) or all(map(is_word, firsts)))
        ):
            rows = chain([(self.line, ["", *names])], islice(copy(self.rows), 1, None))
            return _Lookahead(rows, self.search)
        return None

    def recurs(self, column: int, whole_file: bool = False) -> bool:
        if whole_file and self.search:
            return self.recurs(column) or self.search(self.first[column], column, self.line)
        rows = islice(copy(self.rows), 1, None if whole_file else HEAD_ROWS)
        return any(cells[column : column + 1] == [self.first[column]] for _, cells in rows)

    def is_word_above_numbers(self, column: int) -> bool:
        if not is_word(self.first[column]):
            return False
        below = [cell for _, cells in self.head[1:] for cell in cells[column : column + 1]]
        return sum(map(is_number, below)) > sum(map(is_word, below))


def _locate_table(
    rows: Iterator[Row], options: ReadOptions, schema: Schema | None, search: Recurs | None
) -> tuple[_Lookahead, list[Row], bool]:
    """Return the rows from the table's first on, those above, and whether the first is a header."""
    if options.header:
        ahead = _Lookahead(_from_line(rows, options.header))
        return ahead.with_row_names() or ahead, [], True
    ahead = _Lookahead(rows, search)
    if options.header is None and schema and schema.names and (usual := schema.dialect.header):
        for n, (line, cells) in enumerate(takewhile(lambda row: row[0] <= usual, copy(ahead.rows))):
            if line == usual and set(schema.names) <= set(cells):
                below = ahead.after(n)
                return below.with_row_names() or below, [], True
    titles = ahead.head[: _count_remarks(ahead, schema)]
    rest = ahead.after(len(titles)) if titles else ahead
    if options.header == 0:
        return rest, titles, False
    if n_titles := _count_titles(rest):
        below = rest.after(n_titles)
        if _holds_names(below) if schema is None else _is_later_header(below, schema):
            return below, [], True
    # One name alone is more likely a title.
    if (filled := rest.with_row_names()) and (schema or len(filled.first) > 2):
        return filled, [], True
    if schema is None:
        return rest, titles, _is_training_header(rest, [*options.targets, "-1"][0].strip())
    return rest, titles, _is_later_header(rest, schema)


def _count_remarks(ahead: _Lookahead, schema: Schema | None) -> int:
    """Count the first rows that are a comment or a lone text, above a table of several columns."""
    lower = [cells for _, cells in ahead.head[len(ahead.head) // 2 :]]
    width = median_high(map(len, lower))
    if max(map(_extent, lower)) < 2:
        return 0
    # A row that lacks all but its first value is data, and so is one that starts like the others.
    known = {*schema.categories.get(0, ()), *schema.labels, *(schema.names or ())} if schema else ()
    are_marked = COMMENT.match(lower[-1][0])

    def is_remark(row: Row) -> bool:
        cells = row[1]
        if not is_word(cells[0]) or cells[0] in known:
            return False
        if COMMENT.match(cells[0]) and not are_marked:
            return len(cells) != width or _extent(cells) == 1
        return len(cells) == 1

    return len([*takewhile(is_remark, ahead.head[:-1])])


def _from_line(rows: Iterator[Row], wanted: int) -> Iterator[Row]:
    row = next((row for row in rows if row[0] >= wanted), None)
    if row is None or row[0] != wanted:
        raise ValueError(f"{option('header')} is {wanted}, but no row starts on that line.")
    yield row
    yield from rows


def _extent(cells: list[str]) -> int:
    return next(n for n in range(len(cells), 0, -1) if cells[n - 1])


def _count_titles(ahead: _Lookahead) -> int:
    """Count the first rows that end short of the table's last column."""
    extents = [_extent(cells) for _, cells in ahead.head]
    lower = sorted(extents[len(extents) // 2 :])
    full = lower[3 * len(lower) // 4]  # not the longest, which may end in a note
    return next(n for n, extent in enumerate(extents) if extent >= full)


def _holds_names(ahead: _Lookahead) -> bool:
    words = [column for column, cell in enumerate(ahead.first) if is_word(cell)]
    return 2 * len(words) > sum(map(bool, ahead.first)) and not any(map(ahead.recurs, words))


def _is_training_header(ahead: _Lookahead, target: str) -> bool:
    first = ahead.first
    if (column := named(target, first)) is not None:
        with suppress(ValueError):  # This mostly saves a look at the whole file.
            if target != "-1" and _has_header(ahead, column):
                return True
        if is_word(target) and not ahead.recurs(column, whole_file=True):
            return True
        if target != "-1" and _has_header(ahead, column):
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
        # A lone word among empty cells is more likely a slip in a row of data.
        if names_numbers and (len(features) == len(columns) or not ahead.recurs(target)):
            return True
        n_recurring = sum(map(ahead.recurs, [*columns, target]))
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
    if schema.dialect.header == 0:  # only names above numbers show a header plainly
        return len(words) == len(first) and len(schema.non_numeric) < schema.n_features
    if any(is_word(cell) and cell in schema.labels for cell in first):
        return False
    if len(first) > 2 and (_counts(first) or (len(first) > 3 and _counts(first[:-1]))):
        return True
    if len(words) < len(first):
        is_whole = len(first) == schema.n_features + len(schema.set_aside)
        if schema.target and is_whole and not schema.non_numeric and len(ahead.head) > 1:
            with suppress(ValueError):  # an ambiguous row that fits the training file is data
                return _has_header(ahead, schema.target.position + has_index)
        if first == ["0", "1"] and not schema.names:
            raise _ambiguous(ahead, "pandas numbers its columns in this way")
        return sum(map(ahead.is_word_above_numbers, range(len(ahead.first)))) > 1
    if len(schema.non_numeric) == schema.n_features and not schema.names:
        raise _ambiguous(ahead, "it holds no category of the training file")
    return True


def _counts(cells: list[str]) -> bool:
    return bool(cells) and cells == [str(number) for number in range(len(cells))]


def _ambiguous(ahead: _Lookahead, reason: str) -> ValueError:
    return ValueError(
        f"line {ahead.line} could be a header or data: {reason}. "
        f"Give {option('header', ahead.line)} if it is a header, "
        f"or {option('header', 0)} if it is data."
    )
