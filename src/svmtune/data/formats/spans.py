"""Finds where each cell of some CSV text starts and ends, without copying any.

A few passes of NumPy over the bytes take less time than Arrow's CSV reader, which also spends
time on each column of each chunk.
"""

import csv
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from svmtune.data import arrow

NEWLINE, SPACE, QUOTE = b'\n "'


class Spans(NamedTuple):
    """The stripped cells of the rows that hold anything, row after row. A mark follows each."""

    content: bytes
    strings: Any  # see `arrow.spanned`
    has_text: np.ndarray
    first: np.ndarray  # each cell's first byte. An empty cell has any.
    last: np.ndarray
    lines: np.ndarray  # of the rows
    empty: list[tuple[int, bool]]  # each other row's line, and whether that is blank
    doubles_quotes: bool = False


def joined(cells: Iterable[str], lines: np.ndarray, empty: list[tuple[int, bool]]) -> Spans:
    """Return the spans of cells that are already split and stripped."""
    parts = [cell.encode() for cell in cells]
    lengths = np.fromiter(map(len, parts), np.intp, len(parts))
    ends = np.cumsum(lengths + 1) - 1
    content, starts = b"\n".join([*parts, b""]), ends - lengths
    strings = arrow.spanned(content, starts, ends)
    return Spans(content, strings, lengths > 0, *_outer_bytes(content, starts, ends), lines, empty)


def split(chunk: bytes, line: int, separator: str, width: int, stored_width: int) -> Spans | None:
    """Split whole rows of `stored_width` cells, of which all but the first `width` are empty.

    Return None for any other text, and wherever Python's csv module might read it differently.
    """
    is_odd = separator.isalnum() or not separator.isascii() or (separator == " " and b"\t" in chunk)
    if is_odd or stored_width < width:
        return None
    chunk = chunk if chunk.endswith(b"\n") else chunk + b"\n"
    text, mark, has_quotes = np.frombuffer(chunk, np.uint8), ord(separator), b'"' in chunk
    is_mark = (text == mark) | (text == NEWLINE)
    quoted = _quoted_marks(text == QUOTE, is_mark) if has_quotes else None
    if quoted is not None:
        is_mark[quoted] = False
    ends = np.flatnonzero(is_mark)
    starts = np.empty_like(ends)
    starts[0] = 0
    np.add(ends[:-1], 1, out=starts[1:])
    if separator == " ":  # A run of spaces is one separator.
        is_cell = (starts < ends) | (text.take(ends) == NEWLINE)
        starts, ends = starts[is_cell], ends[is_cell]
    lasts = np.flatnonzero(text.take(ends) == NEWLINE)
    counts, lines = np.diff(lasts, prepend=-1), np.arange(len(lasts))
    if counts.max() > stored_width or _has_long_cell(starts, ends, lasts):
        return None
    if quoted is not None:
        breaks, marks = (quoted[text[quoted] == each] for each in (NEWLINE, mark))
        if _swallows_rows(starts[lasts], ends[lasts], counts, breaks, marks):
            return None
        lines += np.searchsorted(breaks, starts[lasts - counts + 1])
        opened = np.flatnonzero(text.take(starts) == QUOTE)
        starts[opened] += 1
        ends[opened] -= 1
    first, last = _strip(chunk, starts, ends)
    has_text, empty = starts < ends, []
    if has_quotes and quoted is None and ((first == QUOTE) & has_text).any():
        return None  # Quotes such as that of 5" are plain text only if no cell starts with one.
    is_filled = np.logical_or.reduceat(has_text, lasts - counts + 1)
    if (counts[is_filled] < stored_width).any():
        return None
    cells = [has_text, starts, ends, first, last]
    if not is_filled.all():
        texts, blanks = chunk.split(b"\n"), b" " if separator == "\t" else b" \t"
        empty = [(line + n, not texts[n].strip(blanks)) for n in lines[~is_filled].tolist()]
        is_kept = is_filled.repeat(counts)
        cells = [each[is_kept] for each in cells]
    if stored_width > width:
        if cells[0].reshape(-1, stored_width)[:, width:].any():
            return None
        cells = [each.reshape(-1, stored_width)[:, :width].ravel() for each in cells]
    has_text, starts, ends, first, last = cells
    strings = arrow.spanned(chunk, starts, ends)
    lines = line + lines[is_filled]
    return Spans(chunk, strings, has_text, first, last, lines, empty, quoted is not None)


def _quoted_marks(is_quote: np.ndarray, is_mark: np.ndarray) -> np.ndarray | None:
    """Return the places of the marks that have an odd number of quotes before them.

    Return None unless every quote is at an end of a cell, or is doubled between two that are.
    """
    quotes, marks = _as_bits(is_quote), _as_bits(is_mark)
    one, top = np.uint64(1), np.uint64(63)
    within = quotes.copy()
    for shift in one << np.arange(6, dtype=np.uint64):
        within ^= within << shift
    within[1:] ^= -np.bitwise_xor.accumulate(within[:-1] >> top)
    bare = ~(within | quotes | marks)
    beside = (bare << one) | (bare >> one)
    beside[1:] |= bare[:-1] >> top
    beside[:-1] |= bare[1:] << top
    if within[-1] >> top or (beside & quotes).any():
        return None
    return np.flatnonzero(
        np.unpackbits((within & marks).view(np.uint8), bitorder="little").view(bool)
    )


def _as_bits(mask: np.ndarray) -> np.ndarray:
    """Pack a mask into words, so that one step works on 64 bytes."""
    packed = np.packbits(mask, bitorder="little")
    return np.append(packed, np.zeros(-len(packed) % 8, np.uint8)).view("<u8")


def _has_long_cell(starts: np.ndarray, ends: np.ndarray, lasts: np.ndarray) -> bool:
    limit = csv.field_size_limit()
    return np.diff(ends[lasts], prepend=0).max() >= limit and (ends - starts).max() >= limit


def _swallows_rows(
    starts: np.ndarray, ends: np.ndarray, counts: np.ndarray, breaks: np.ndarray, marks: np.ndarray
) -> bool:
    """Tell whether a row's last cell holds a whole row after a line break, as if left open."""
    if not (len(breaks) and len(marks)):
        return False
    below = np.append(breaks, ends[-1])[np.searchsorted(breaks, starts)]
    rows = np.flatnonzero(below < ends)
    n_marks = np.searchsorted(marks, ends[rows]) - np.searchsorted(marks, below[rows])
    return bool((n_marks >= np.maximum(1, counts[rows] - 1)).any())


def _outer_bytes(
    chunk: bytes, starts: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    shifted = np.frombuffer(b"\n" + chunk, np.uint8)
    return shifted[1:].take(starts), shifted.take(ends)


def _strip(chunk: bytes, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Move the cells' bounds past any spaces, and return their first and last bytes."""
    first, last = _outer_bytes(chunk, starts, ends)
    has_text = starts < ends
    if (is_padded := (first == SPACE) & has_text).any():  # One space is usual, and quick to skip.
        starts += is_padded
        has_text, first = starts < ends, np.frombuffer(chunk, np.uint8).take(starts)
    # As signed numbers, the bytes of all characters beyond ASCII are below a space too.
    lowest = np.minimum(first.view(np.int8), last.view(np.int8))
    if len(cells := np.flatnonzero((lowest <= SPACE) & has_text)):
        strings = arrow.taken(arrow.spanned(chunk, starts, ends), 2 * cells)
        strings = arrow.stripped(strings, "utf8_ltrim")
        starts[cells] = ends[cells] - arrow.lengths(strings)
        ends[cells] = starts[cells] + arrow.lengths(arrow.stripped(strings))
        first[cells], last[cells] = _outer_bytes(chunk, starts[cells], ends[cells])
    return first, last
