"""The cells of some rows of a CSV, split and turned into numbers or text by Arrow."""

import csv
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from svmtune.data import arrow
from svmtune.data.formats.text import count_lines
from svmtune.data.header import Layout
from svmtune.data.table import Block, Row, Texts, Values
from svmtune.data.values import as_number, is_gap

NEWLINE, SPACE, PLUS, MINUS, POINT, ZERO = b"\n +-.0"


class Part(NamedTuple):
    block: Block
    text: set[int]  # the columns that came as text
    empty: list[tuple[int, bool]]  # each empty row's line, and whether that is blank


class Cells:
    """Strings with the bytes at their ends, which settle most questions about them."""

    def __init__(self, strings: Any) -> None:
        self.strings = strings
        self.offsets, self.bytes = arrow.offsets_and_bytes(strings)
        self.lengths = np.diff(self.offsets)
        # An empty cell gets its neighbours' bytes.
        places = self.offsets.astype(np.intp)
        self.first = self.bytes.take(places[:-1], mode="clip")
        places -= 1
        self.last = self.bytes.take(places[1:], mode="clip")

    def may_have_spaces(self) -> bool:
        # As signed numbers, the bytes of all characters beyond ASCII are below a space too.
        return min(self.first.view(np.int8).min(), self.last.view(np.int8).min()) <= SPACE

    def have_leading_zeros(self) -> np.ndarray:
        """Return the places of the cells that start with a zero and a digit, after any sign."""
        is_signed = (self.first == MINUS) | (self.first == PLUS)
        found = []
        for n_signs, may_have in enumerate([self.first == ZERO, is_signed]):
            places = np.flatnonzero(may_have & (self.lengths > 1 + n_signs))
            starts = self.offsets.take(places).astype(np.intp) + n_signs
            are_so = (self.bytes.take(starts) == ZERO) & (self.bytes.take(starts + 1) - ZERO < 10)
            found.append(places[are_so])
        return np.concatenate(found)


@dataclass(frozen=True)
class Grid:
    """Stripped cells in one array, a column after another, so that a wide table is no slower."""

    cells: Cells
    width: int
    lines: np.ndarray  # of the rows, from 0
    empty: list[tuple[int, bool]]

    def part(self, start: int, used: Collection[int], text: Collection[int]) -> Part:
        """Return the `used` columns, as numbers where they are plain ones and not `text`."""
        empty = [(start + line, is_blank) for line, is_blank in self.empty]
        if not (n_rows := len(self.lines)):
            return Part(Block(self.lines, {}), set(), empty)
        strings = self.cells.strings

        def spell(column: int) -> Texts:
            return arrow.as_texts(strings.slice(column * n_rows, n_rows))

        numbers = self._numbers([column for column in used if column not in text])
        columns: dict[int, Values] = {c: numbers[c] if c in numbers else spell(c) for c in used}
        block = Block(start + self.lines, columns, spell, self._pointed(numbers))
        return Part(block, columns.keys() - numbers.keys(), empty)

    def _numbers(self, columns: list[int]) -> dict[int, np.ndarray]:
        """Return those of the columns that hold only gaps and plain, finite numbers."""
        cells, n_rows = self.cells, len(self.lines)
        is_plain = np.zeros(self.width, bool)
        # Arrow is slow to fail, and the first row shows most columns of text.
        firsts = arrow.taken(cells.strings, np.array(columns, int) * n_rows).to_pylist()
        is_plain[columns] = [as_number(text) is not None or is_gap(text) for text in firsts]
        if not is_plain.any():
            return {}
        is_number = ((cells.last - ZERO < 10) | (cells.last == POINT)) & (cells.lengths > 0)
        by_column = is_number.reshape(self.width, n_rows)
        others = np.flatnonzero(~by_column & is_plain[:, None])
        others = others[cells.lengths[others] > 0]
        is_plain[others[~arrow.are_gaps(arrow.taken(cells.strings, others))] // n_rows] = False
        is_plain[cells.have_leading_zeros() // n_rows] = False
        by_column[~is_plain] = False
        try:
            numbers = arrow.parsed(cells.strings, is_number).reshape(self.width, n_rows)
        except ValueError:
            numbers = np.full((self.width, n_rows), np.inf)
            for column in np.flatnonzero(is_plain).tolist():
                with suppress(ValueError):
                    strings = cells.strings.slice(column * n_rows, n_rows)
                    numbers[column] = arrow.parsed(strings, by_column[column])
        is_plain &= ~np.isinf(numbers).any(axis=1)
        return {column: numbers[column] for column in np.flatnonzero(is_plain).tolist()}

    def _pointed(self, columns: Iterable[int]) -> frozenset[int]:
        content, ends = self.cells.bytes.tobytes(), self.cells.offsets[:: len(self.lines)].tolist()
        return frozenset(c for c in columns if content.find(POINT, ends[c], ends[c + 1]) >= 0)


def release_memory() -> None:
    """Give back what the threads have freed, which no other thread would reuse."""
    arrow.POOL.release_unused()


def part_of_rows(
    rows: Iterable[Row], layout: Layout, used: Collection[int], text: Collection[int]
) -> Part:
    rows = list(rows)
    empty = [(line, not cells) for line, cells in rows if not any(cells)]
    filled = [*layout.fitted(row for row in rows if any(row[1]))]
    strings = arrow.as_strings(cells[c] for c in range(layout.width) for _, cells in filled)
    lines = np.array([line for line, _ in filled], int)
    return Grid(Cells(strings), layout.width, lines, empty).part(0, used, text)


def split(chunk: bytes, separator: str, width: int, stored_width: int) -> Grid | None:
    """Split whole rows of `stored_width` cells, of which all but the first `width` are empty.

    Return None for any other text, and wherever Python's csv module might read it differently.
    """
    if stored_width < width or (cells := _raw_cells(chunk, separator, stored_width)) is None:
        return None
    n_rows = len(cells.lengths) // stored_width
    lines = _lines(cells, n_rows, chunk, separator)
    if lines is None or cells.lengths.max() >= csv.field_size_limit():
        return None
    if cells.may_have_spaces():
        # Arrow takes a quote after a space for part of the text.
        if b' "' in chunk and arrow.matches(cells.strings, '^ +"').any():
            return None
        cells = Cells(arrow.stripped(cells.strings))
    has_text = cells.lengths.reshape(stored_width, n_rows) > 0
    if has_text[width:].any():
        return None
    is_filled, empty = has_text.any(axis=0), []
    if not is_filled.all():
        texts, blanks = chunk.split(b"\n"), b" " if separator == "\t" else b" \t"
        empty = [(line, not texts[line].strip(blanks)) for line in lines[~is_filled].tolist()]
        cells = Cells(arrow.taken(cells.strings, np.flatnonzero(np.tile(is_filled, width))))
    elif stored_width > width:
        cells = Cells(cells.strings.slice(0, width * n_rows))
    return Grid(cells, width, lines[is_filled], empty)


def _raw_cells(chunk: bytes, separator: str, width: int) -> Cells | None:
    if separator == " " and (
        b"\t" in chunk or b"  " in chunk or b"\n " in chunk or chunk.startswith(b" ")
    ):
        if b'"' in chunk or b"\t" in chunk:
            return None
        while b"  " in chunk:
            chunk = chunk.replace(b"  ", b" ")
        chunk = chunk.replace(b"\n ", b"\n").removeprefix(b" ")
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
    except ValueError:  # A row has another width, or the separator is beyond ASCII.
        return None
    batches = table.to_batches()
    parts = [batch.column(column) for column in range(width) for batch in batches]
    return Cells(pa.concat_arrays(parts, arrow.POOL)) if len(table) else None


@lru_cache(1)
def _columns(width: int) -> tuple[list[str], Any]:
    names = [*map(str, range(width))]
    kinds = dict.fromkeys(names, pa.string())
    return names, pyarrow.csv.ConvertOptions(check_utf8=False, column_types=kinds, null_values=[])


def _lines(cells: Cells, n_rows: int, chunk: bytes, separator: str) -> np.ndarray | None:
    """Return each row's first line, from 0, unless a quote seems to be left open."""
    if b'"' not in chunk:
        return np.arange(n_rows)
    breaks = np.flatnonzero(cells.bytes[: cells.offsets[-1]] == NEWLINE)
    if n_rows + len(breaks) != count_lines(chunk):
        return None
    columns, rows = np.divmod(np.searchsorted(cells.offsets, breaks, "right") - 1, n_rows)
    last = len(cells.lengths) // n_rows - 1
    for text in arrow.taken(cells.strings, last * n_rows + rows[columns == last]).to_pylist():
        if text.partition("\n")[2].count(separator) >= max(1, last):
            return None
    heights = 1 + np.bincount(rows, minlength=n_rows)
    return np.cumsum(heights) - heights
