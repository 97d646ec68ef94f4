"""CSV and TSV files: their separator, their layout, and their rows in blocks.

The text is split a chunk at a time, if its rows have one width. Python's csv module reads the top
of the file, where the header is sought, and any chunk that is not regular.
"""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from statistics import fmean

import numpy as np

from svmtune.data.ahead import done_ahead
from svmtune.data.formats.text import TextFile, count_lines, lines_of
from svmtune.data.header import Layout, find_layout
from svmtune.data.schema import Schema
from svmtune.data.table import (
    MAX_COLUMNS,
    TOO_WIDE,
    Block,
    EmptyRows,
    ReadOptions,
    Row,
    Table,
    block_rows,
)
from svmtune.data.texts import Texts
from svmtune.data.values import as_number, as_written_number, is_gap, is_number
from svmtune.messages import quoted

# The comma loses a tie with the first two, between which it is a decimal mark.
SEPARATORS = "\t;,|"
SPACES = re.compile(r"(?<![\s;,|]) ++(?![\s;,|])")
SEP_LINE = re.compile(r'"?sep=([^"\n])"?[;,\s]*', re.IGNORECASE)  # Excel's convention
QUOTED_OR_TAB = re.compile(r'("[^"]*")|\t')
CELL_BYTES = 2  # the fewest that a cell and its separator take, so no chunk exceeds a block
COLUMN_BYTES = 500  # of a chunk at least, since each of its columns takes some time
MOST_WIDE_BYTES = 2**24
MANY_CHUNKS, LONGER_CHUNKS = 100, 4  # Longer ones are quicker, and small beside a large table.
SPARE_ROOM = 1.25  # for rows that are shorter than the first ones
SEARCHED_BYTES = 2**18
LINES_OF_A_CELL = 100  # how far back the start of a row is sought

_Part = tuple[Block, list[tuple[int, bool]]]  # with `Spans.empty`


def read_csv(text: TextFile, options: ReadOptions, schema: Schema | None) -> Table:
    head = list(islice(text.lines(), 100))
    if declared := SEP_LINE.fullmatch(head[0]):
        head[0] = "\n"
    separator = options.delimiter or (declared[1] if declared else _find_separator(head, schema))

    def rows() -> Iterator[Row]:
        return _rows(chain(head[:1], islice(text.lines(), 1, None)), separator)

    def recurs(cell: str, column: int, line: int) -> bool:
        return _may_recur(text, cell) and any(
            cells[column : column + 1] == [cell] for number, cells in rows() if number > line
        )

    filled = (row for row in rows() if any(row[1]))
    layout = find_layout(text.source, filled, options, schema, separator, recurs)
    start = next((line for line, _ in rows() if line > layout.lines_above), None)
    body = _Body(text, layout, separator, start, bool(declared), EmptyRows(), schema is None)
    table = layout.table(f"CSV, separator {quoted(separator)}", body.blocks, body.empty)
    line_bytes = max(fmean(map(len, head[len(head) // 2 :])), CELL_BYTES * layout.width)
    return replace(table, expected_rows=int(SPARE_ROOM * text.n_bytes / line_bytes))


def _may_recur(text: TextFile, cell: str) -> bool:
    """Tell whether a text stands alone twice in the file, which is far quicker than parsing it."""
    word = re.escape(cell.encode())
    pattern = re.compile(word + rb"(?<![0-9A-Za-z]" + word + rb")(?![0-9A-Za-z])")
    found = chain.from_iterable(map(pattern.finditer, text.chunks(SEARCHED_BYTES)))
    return not {'"', "\n"}.isdisjoint(cell) or len([*islice(found, 2)]) == 2


def _find_separator(head: list[str], schema: Schema | None) -> str:
    """Return the mark that most lines hold equally often. The training file's wins a tie."""
    lines = [re.sub(r'"[^"]*"', "x", line).strip() for line in head if line.strip()]

    def lines_in_agreement(mark: str) -> int:
        if mark == " ":  # runs of them, but not those that pad another separator
            counts = [SPACES.subn("", line, MAX_COLUMNS)[1] for line in lines]
        else:
            counts = [line.count(mark) for line in lines]
        return max(Counter(filter(None, counts)).values(), default=0)

    usual = schema.dialect.separator if schema else None
    best = max((usual or "") + SEPARATORS, key=lines_in_agreement)
    agreeing = lines_in_agreement(best)
    if schema and schema.n_features == 1:  # the file may be one column, and have no separator
        are_numbers = all(as_written_number(line, ",") is not None for line in lines if "," in line)
        if not agreeing or (usual and best == "," == schema.decimal and are_numbers):
            return usual or ","
    if 2 * agreeing < len(lines) <= 2 * lines_in_agreement(" "):
        return " "
    if best == "\t" != usual and agreeing and _mixes_spaces_and_tabs(lines):
        return " "
    return best if agreeing else ","


def _mixes_spaces_and_tabs(lines: list[str]) -> bool:
    """Tell whether the tabs leave several numbers in one cell, and blanks split all lines alike."""

    def holds_numbers(cell: str) -> bool:
        parts = cell.split()
        are_numbers = all(as_number(part) is not None or is_gap(part) for part in parts)
        return len(parts) > 1 and are_numbers and not is_number(cell)  # as "1 234" is

    if not any(" " in line for line in lines) or len({len(line.split()) for line in lines}) > 1:
        return False
    return 2 * sum(any(map(holds_numbers, line.split("\t"))) for line in lines) > len(lines)


def _rows(lines: Iterable[str], separator: str, start: int = 1) -> Iterator[Row]:
    """Yield each row's line and cells. A blank line has no cells, whereas `""` is one."""
    latest, mark = "", None if separator == " " else separator

    def checked() -> Iterator[str]:
        nonlocal latest
        for number, latest in enumerate(lines, start):
            if len(latest) > MAX_COLUMNS and len(latest.split(mark, MAX_COLUMNS)) > MAX_COLUMNS:
                raise ValueError(f"line {number} has {TOO_WIDE}")
            if separator == " " and "\t" in latest:
                latest = QUOTED_OR_TAB.sub(lambda found: found[1] or " ", _without_end_tabs(latest))
            yield latest

    reader = csv.reader(checked(), delimiter=separator, skipinitialspace=True)
    blanks = " \n" if separator == "\t" else " \t\n"
    line = start
    try:
        for row in reader:
            following = start + reader.line_num
            # An open quote in the last cell swallows whole rows and leaves the width right.
            if following > line + 1 and row[-1].partition("\n")[2].count(separator) >= max(
                1, len(row) - 1
            ):
                raise ValueError(f"line {line} runs into the next: a quote may be left open.")
            is_blank = following == line + 1 and not latest.strip(blanks)
            yield line, [] if is_blank else list(map(str.strip, row))
            line = following
    except csv.Error as error:
        raise ValueError(f"line {line} is not valid CSV ({error}).") from None


def _without_end_tabs(line: str) -> str:
    return line.rstrip("\t\n") + "\n"


@dataclass
class _Body:
    """The rows below the header."""

    text: TextFile
    layout: Layout
    separator: str
    start: int | None  # the first line, if there is one
    has_sep_line: bool
    empty: EmptyRows
    is_for_training: bool  # A later file is read only once.
    was_read: bool = False

    def blocks(self, used: Collection[int], as_written: Collection[int]) -> Iterator[Block]:
        from svmtune.data import arrow  # slow to import
        from svmtune.data.formats import grid, spans

        empty, self.was_read = EmptyRows() if self.was_read else self.empty, True
        width, text = self.layout.width, set(as_written)

        def read(line: int, chunk: bytes, text: set[int]) -> tuple[int, bytes, _Part | None]:
            found = spans.split(chunk, line, self.separator, width, self.layout.body_width)
            return line, chunk, found and (grid.block_of(found, width, used, text), found.empty)

        def read_slowly(rows: list[Row]) -> _Part:
            empty = [(line, not cells) for line, cells in rows if not any(cells)]
            filled = [*self.layout.fitted(row for row in rows if any(row[1]))]
            lines = np.array([line for line, _ in filled], int)
            found = spans.joined((cell for _, cells in filled for cell in cells), lines, empty)
            return grid.block_of(found, width, used, text), empty

        # A column that has held text stays text, which saves trying it as numbers.
        jobs = (partial(read, line, chunk, set(text)) for line, chunk in self._chunks(empty))
        last_line = 0
        with closing(done_ahead(jobs)) as results:
            for line, chunk, part in results:
                further = (each[1] for each in results)
                block, skipped = part or read_slowly([*self._irregular_rows(line, chunk, further)])
                for number, is_blank in skipped:
                    empty.add(number, is_blank=is_blank)
                    last_line = last_line if is_blank else number
                if len(block.lines):
                    last_line = max(last_line, int(block.lines[-1]))
                    text.update(c for c in used if type(block.columns[c]) is Texts)
                    yield block
        arrow.POOL.release_unused()  # No other thread would reuse what these have freed.
        empty.forget_after(last_line)  # As pandas reads it, a CSV ends at its last line with cells.

    def _chunks(self, empty: EmptyRows) -> Iterator[tuple[int, bytes]]:
        """Yield the text in chunks that most likely end with a row, each with its first line."""
        if self.start is None:
            return
        if self.has_sep_line and self.start == 1:
            empty.add(1, is_blank=True)
        line, width, rest = max(self.start, 1 + self.has_sep_line), self.layout.width, b""
        size = CELL_BYTES * width * block_rows(width)
        if width > 100:
            size = max(size, min(COLUMN_BYTES * width, MOST_WIDE_BYTES))
        if self.is_for_training and self.text.n_bytes > MANY_CHUNKS * size:
            size *= LONGER_CHUNKS
        for chunk in self.text.chunks(size, line, is_last_time=not self.is_for_training):
            chunk = rest + chunk
            end = _end_of_rows(chunk) if 2 * len(chunk) > size else len(chunk)  # the last is short
            chunk, rest = chunk[:end], chunk[end:]
            yield line, chunk
            line += count_lines(chunk)
        if rest:
            yield line, rest

    def _irregular_rows(self, line: int, chunk: bytes, further: Iterator[bytes]) -> Iterator[Row]:
        """Yield a chunk's rows, and those of further ones until a row ends where a chunk does."""
        is_at_end = False

        def lines() -> Iterator[str]:
            nonlocal is_at_end
            for each in chain([chunk], further):
                *others, last = lines_of(each)
                is_at_end = False
                yield from others
                is_at_end = True
                yield last

        for row in _rows(lines(), self.separator, line):
            yield row
            if is_at_end:
                return


def _end_of_rows(chunk: bytes) -> int:
    """Return the last end of a line that has an even number of quotes before it, if one is near."""
    if b'"' not in chunk:
        return len(chunk)
    end, n_quotes = len(chunk), np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord('"'))
    for _ in range(LINES_OF_A_CELL):
        if not n_quotes % 2:
            return end or len(chunk)
        start = chunk.rfind(b"\n", 0, end - 1) + 1
        end, n_quotes = start, n_quotes - chunk.count(b'"', start, end)
    return len(chunk)
