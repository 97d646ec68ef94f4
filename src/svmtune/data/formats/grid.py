"""The cells of some rows of a CSV, split and turned into numbers or text by Arrow."""

import csv
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from svmtune.data import arrow
from svmtune.data.formats.text import count_lines
from svmtune.data.header import Layout
from svmtune.data.table import Block, Row, Texts, Values

NEWLINE, SPACE, PLUS, MINUS, POINT, ZERO = b"\n +-.0"
PROBED_ROWS = 8


class Part(NamedTuple):
    block: Block
    text: set[int]  # the columns that came as text
    empty: list[tuple[int, bool]]  # each empty row's line, and whether that is blank


class Cells:
    """All the cells of some rows in one array, so that a wide table is no slower than a long one.

    The bytes at a cell's ends settle most questions about it.
    """

    def __init__(self, strings: Any, width: int, *, is_by_row: bool) -> None:
        self.strings, self.width, self.is_by_row = strings, width, is_by_row
        self.n_rows = len(strings) // width
        self.offsets, self.bytes = arrow.offsets_and_bytes(strings)
        self.lengths = np.diff(self.offsets)
        places = self.offsets.astype(np.intp)  # An empty cell gets its neighbours' bytes.
        self.first = self.bytes.take(places[:-1], mode="clip")
        places -= 1
        self.last = self.bytes.take(places[1:], mode="clip")

    def by_column(self, each: np.ndarray) -> np.ndarray:
        """Return a view of one value for each cell, with a column in each row."""
        return each.reshape(self.width, self.n_rows, order="F" if self.is_by_row else "C")

    def columns_of(self, places: np.ndarray) -> np.ndarray:
        return places % self.width if self.is_by_row else places // self.n_rows

    def taken(self, columns: Sequence[int], rows: np.ndarray | None = None) -> Any:
        """Return some columns' strings, one column after another."""
        if len(columns) == 1 and rows is None and not self.is_by_row:
            return self.strings.slice(columns[0] * self.n_rows, self.n_rows)
        down, across = (self.width, 1) if self.is_by_row else (1, self.n_rows)
        rows = np.arange(self.n_rows) if rows is None else rows
        places = across * np.array(columns, np.intp)[:, None] + down * rows
        return arrow.taken(self.strings, places.ravel())

    def may_have_spaces(self) -> bool:
        # As signed numbers, the bytes of all characters beyond ASCII are below a space too.
        return min(self.first.view(np.int8).min(), self.last.view(np.int8).min()) <= SPACE

    def have_leading_zeros(self) -> np.ndarray:
        """Return the places of the cells that start with a zero and a digit, after any sign."""
        is_pair = np.append((self.bytes[:-1] == ZERO) & (self.bytes[1:] - ZERO < 10), False)
        is_signed = (self.first == MINUS) | (self.first == PLUS)
        may_have = is_pair.take(self.offsets[:-1] + is_signed, mode="clip")
        return np.flatnonzero(may_have & (self.lengths > is_signed.view(np.int8) + 1))


@dataclass(frozen=True)
class Grid:
    """Rows that hold anything, with their cells stripped."""

    cells: Cells
    lines: np.ndarray  # of the rows, from 0
    empty: list[tuple[int, bool]]

    def part(self, start: int, used: Collection[int], text: Collection[int]) -> Part:
        """Return the `used` columns, as numbers where they are plain ones and not `text`."""
        empty = [(start + line, is_blank) for line, is_blank in self.empty]
        if not len(self.lines):
            return Part(Block(self.lines, {}), set(), empty)

        def spell(column: int) -> Texts:
            return Texts(*arrow.coded(self.cells.taken([column])))

        is_plain = np.zeros(self.cells.width, bool)
        is_plain[[*used]], is_plain[[*text]] = True, False
        numbers, is_plain = self._numbers(is_plain)
        plain = np.flatnonzero(is_plain)
        columns: dict[int, Values] = dict(zip(plain.tolist(), numbers[plain], strict=True))
        others = {column for column in used if column not in columns}
        columns |= {column: spell(column) for column in others}
        block = Block(start + self.lines, columns, spell, self._pointed(numbers, plain))
        return Part(block, others, empty)

    def _numbers(self, is_plain: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the numbers by column, and which of the columns hold only finite ones and gaps."""
        cells = self.cells
        if not is_plain.any():
            return np.empty((cells.width, 0)), is_plain
        is_number = ((cells.last - ZERO < 10) | (cells.last == POINT)) & (cells.lengths > 0)
        is_other = ~is_number & (cells.lengths > 0)
        cells.by_column(is_other)[~is_plain] = False
        if len(others := np.flatnonzero(is_other)):
            words = others[~arrow.are_gaps(arrow.taken(cells.strings, others))]
            is_plain[cells.columns_of(words)] = False
        is_plain[cells.columns_of(cells.have_leading_zeros())] = False
        cells.by_column(is_number)[~is_plain] = False
        try:
            numbers = cells.by_column(arrow.parsed(cells.strings, is_number))
        except ValueError:  # Some word ends in a digit.
            numbers = np.full((cells.width, cells.n_rows), np.inf)
            for column in np.flatnonzero(is_plain).tolist():
                with suppress(ValueError):
                    is_wanted = cells.by_column(is_number)[column]
                    numbers[column] = arrow.parsed(cells.taken([column]), is_wanted)
        if (is_infinite := np.isinf(numbers)).any():
            is_plain &= ~is_infinite.any(axis=1)
        return numbers, is_plain

    def _pointed(self, numbers: np.ndarray, columns: np.ndarray) -> frozenset[int]:
        """Return those of the columns of numbers that are written with a point."""
        if not len(columns) or not (self.cells.bytes == POINT).any():
            return frozenset()
        # A large fraction in the first rows saves a look at most such columns.
        top = np.abs(numbers[columns, :PROBED_ROWS])
        is_pointed = ((top % 1 > 0) & (top > 0.01)).any(axis=1)
        if len(others := np.flatnonzero(~is_pointed)):
            strings = self.cells.taken(columns[others].tolist())
            ends = arrow.offsets_and_bytes(strings)[0][:: self.cells.n_rows].tolist()
            content, ends = arrow.content(strings), [end - ends[0] for end in ends]
            is_pointed[others] = [content.find(POINT, *span) >= 0 for span in pairwise(ends)]
        return frozenset(columns[is_pointed].tolist())


def release_memory() -> None:
    """Give back what the threads have freed, which no other thread would reuse."""
    arrow.POOL.release_unused()


def part_of_rows(
    rows: Iterable[Row], layout: Layout, used: Collection[int], text: Collection[int]
) -> Part:
    rows = list(rows)
    empty = [(line, not cells) for line, cells in rows if not any(cells)]
    filled = [*layout.fitted(row for row in rows if any(row[1]))]
    strings = arrow.as_strings(cell for _, cells in filled for cell in cells)
    lines = np.array([line for line, _ in filled], int)
    return Grid(Cells(strings, layout.width, is_by_row=True), lines, empty).part(0, used, text)


def split(chunk: bytes, separator: str, width: int, stored_width: int) -> Grid | None:
    """Split whole rows of `stored_width` cells, of which all but the first `width` are empty.

    Return None for any other text, and wherever Python's csv module might read it differently.
    """
    if stored_width < width or (cells := _raw_cells(chunk, separator, stored_width)) is None:
        return None
    lines = _lines(cells, chunk, separator)
    if lines is None or cells.lengths.max() >= csv.field_size_limit():
        return None
    if cells.may_have_spaces():
        # Arrow takes a quote after a space for part of the text.
        if b' "' in chunk and arrow.matches(cells.strings, '^ +"').any():
            return None
        cells = Cells(arrow.stripped(cells.strings), stored_width, is_by_row=cells.is_by_row)
    has_text = cells.by_column(cells.lengths > 0)
    if has_text[width:].any():
        return None
    is_filled, empty = has_text.any(axis=0), []
    if not is_filled.all():
        texts, blanks = chunk.split(b"\n"), b" " if separator == "\t" else b" \t"
        empty = [(line, not texts[line].strip(blanks)) for line in lines[~is_filled].tolist()]
    if empty or stored_width > width:
        cells = Cells(cells.taken(range(width), np.flatnonzero(is_filled)), width, is_by_row=False)
    return Grid(cells, lines[is_filled], empty)


def _raw_cells(chunk: bytes, separator: str, width: int) -> Cells | None:
    if separator == " " and (
        b"\t" in chunk or b"  " in chunk or b"\n " in chunk or chunk.startswith(b" ")
    ):
        if b'"' in chunk or b"\t" in chunk:
            return None
        while b"  " in chunk:
            chunk = chunk.replace(b"  ", b" ")
        chunk = chunk.replace(b"\n ", b"\n").removeprefix(b" ")
    if not separator.isascii():
        return None
    return _split_bare(chunk, separator, width) or _split_quoted(chunk, separator, width)


def _split_bare(chunk: bytes, separator: str, width: int) -> Cells | None:
    """Split at every mark. On 784 columns, Arrow's CSV reader takes five times as long."""
    if b'"' in chunk:
        return None
    length = len(chunk) - chunk.endswith(b"\n")
    ends, content = np.array([0, length], np.int32), chunk.replace(b"\n", separator.encode())
    whole = pa.Array.from_buffers(pa.string(), 1, [None, *map(pa.py_buffer, (ends, content))])
    strings = pc.split_pattern(whole, separator, memory_pool=arrow.POOL).values
    if len(strings) != width * count_lines(chunk):
        return None
    cells = Cells(strings, width, is_by_row=True)
    firsts = np.arange(width, len(strings), width)  # Each cell before them had one mark after it.
    marks = np.frombuffer(chunk, np.uint8)[cells.offsets[firsts] + firsts - 1]
    return cells if (marks == NEWLINE).all() else None


def _split_quoted(chunk: bytes, separator: str, width: int) -> Cells | None:
    names, as_strings = _columns(width)
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(chunk),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(chunk) + 1, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False
            ),
            as_strings,
            arrow.POOL,
        )
    except ValueError:  # A row has another width.
        return None
    batches = table.to_batches()
    parts = [batch.column(column) for column in range(width) for batch in batches]
    return (
        Cells(pa.concat_arrays(parts, arrow.POOL), width, is_by_row=False) if len(table) else None
    )


@lru_cache(1)
def _columns(width: int) -> tuple[list[str], Any]:
    names = [*map(str, range(width))]
    kinds = dict.fromkeys(names, pa.string())
    return names, pyarrow.csv.ConvertOptions(check_utf8=False, column_types=kinds, null_values=[])


def _lines(cells: Cells, chunk: bytes, separator: str) -> np.ndarray | None:
    """Return each row's first line, from 0, unless a quote seems to be left open."""
    n_rows, last = cells.n_rows, cells.width - 1
    if b'"' not in chunk:
        return np.arange(n_rows)
    breaks = np.flatnonzero(cells.bytes[: cells.offsets[-1]] == NEWLINE)
    if n_rows + len(breaks) != count_lines(chunk):
        return None
    columns, rows = np.divmod(np.searchsorted(cells.offsets, breaks, "right") - 1, n_rows)
    for text in cells.taken([last], rows[columns == last]).to_pylist():
        if text.partition("\n")[2].count(separator) >= max(1, last):
            return None
    heights = 1 + np.bincount(rows, minlength=n_rows)
    return np.cumsum(heights) - heights
