"""The cells of some rows of a CSV, turned into numbers or text by Arrow."""

from collections.abc import Collection
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np

from svmtune.data import arrow
from svmtune.data.categories import PHONE
from svmtune.data.formats.spans import Spans
from svmtune.data.table import Block
from svmtune.data.texts import Texts, Values

PLUS, MINUS, POINT, ZERO, NINE = b"+-.09"
PROBED_ROWS = 8


def block_of(spans: Spans, width: int, used: Collection[int], text: Collection[int]) -> Block:
    """Return the `used` columns, as numbers where they are plain ones and not `text`."""
    if not len(spans.lines):
        return Block(spans.lines, {})
    grid = _Grid(spans, width)
    is_plain = np.zeros(width, bool)
    is_plain[[*used]], is_plain[[*text]] = True, False
    numbers = grid.numbers(spans, is_plain)
    by_column, are_plain = [*numbers.T], is_plain.tolist()
    columns: dict[int, Values] = {c: by_column[c] if are_plain[c] else grid.spell(c) for c in used}
    pointed = grid.pointed(numbers, np.flatnonzero(is_plain)) if POINT in spans.content else ()
    return Block(spans.lines, columns, grid.spell, frozenset(pointed), numbers)


class _Grid:
    """All the cells in one array, so that a wide table is no slower than a long one."""

    def __init__(self, spans: Spans, width: int) -> None:
        self.strings = spans.strings
        self.n_rows, self.width = len(spans.lines), width
        self.doubles_quotes = spans.doubles_quotes

    def taken(self, columns: np.ndarray | list[int]) -> Any:
        """Return some columns' strings, one column after another."""
        rows = np.arange(0, len(self.strings), 2 * self.width)
        return arrow.taken(self.strings, (2 * np.asarray(columns)[:, None] + rows).ravel())

    def spell(self, column: int) -> Texts:
        distinct, codes = arrow.coded(self.taken([column]))
        if self.doubles_quotes and arrow.any_holds(distinct.array, '"'):
            distinct = arrow.Strings(arrow.replaced(distinct.array, '""', '"'))
        return Texts(distinct, codes)

    def numbers(self, spans: Spans, is_plain: np.ndarray) -> np.ndarray:
        """Return the matrix. Columns of more than finite numbers and gaps lose `is_plain`."""
        shape = self.n_rows, self.width
        if not is_plain.any():
            return np.zeros(shape)
        is_number, is_padded = (each.reshape(shape) for each in _looks(spans))
        is_plain[np.flatnonzero(is_padded) % self.width] = False
        gaps = np.flatnonzero(~is_number & is_plain)
        if len(filled := gaps[spans.has_text[gaps]]):
            words = filled[~arrow.are_gaps(arrow.taken(self.strings, 2 * filled))]
            is_plain[words % self.width] = False
        is_wanted = (is_number & is_plain).astype("<u2")  # A false byte comes after each cell's.
        try:
            numbers = arrow.parsed(self.strings, is_wanted.view(bool).ravel())[::2].reshape(shape)
            numbers = numbers.copy()
        except ValueError:  # Some word starts and ends as a number does.
            numbers = np.full(shape, np.inf)
            for column in np.flatnonzero(is_plain).tolist():
                with suppress(ValueError):
                    numbers[:, column] = arrow.parsed(self.taken([column]), is_number[:, column])
        numbers.ravel()[gaps] = np.nan
        is_plain[np.flatnonzero(np.isinf(numbers)) % self.width] = False
        numbers[:, ~is_plain] = 0
        return numbers

    def pointed(self, numbers: np.ndarray, columns: np.ndarray) -> list[int]:
        """Return those of the columns of numbers that are written with a point."""
        # A large fraction in the first rows saves a look at most such columns.
        top = np.abs(numbers[:PROBED_ROWS, columns])
        is_pointed = ((top > np.floor(top)) & (top > 0.01)).any(axis=0)
        if len(others := np.flatnonzero(~is_pointed)):
            strings = self.taken(columns[others])
            ends = arrow.offsets_and_bytes(strings)[0][:: self.n_rows].tolist()
            content = arrow.content(strings)
            is_pointed[others] = [content.find(POINT, *span) >= 0 for span in pairwise(ends)]
        return columns[is_pointed].tolist()


def _looks(spans: Spans) -> tuple[np.ndarray, np.ndarray]:
    """Tell which cells start and end as numbers do, and which start as codes do: 007 or +4479."""
    offsets, text = arrow.offsets_and_bytes(spans.strings)
    starts, first, last = offsets[:-1:2].astype(np.intp), spans.first, spans.last
    second, third = (text[min(n, len(text) - 1) :].take(starts, mode="clip") for n in (1, 2))
    is_number = (first - PLUS <= NINE - PLUS) & ((last - ZERO < 10) | (last == POINT))
    is_number &= spans.has_text
    is_padded = ((first == PLUS) | (first == MINUS)) & (second == ZERO) & (third - ZERO < 10)
    is_padded |= (first == ZERO) & (second - ZERO < 10)
    if len(signed := np.flatnonzero(first == PLUS)):
        signed = signed[offsets[2 * signed + 1] - starts[signed] > len("+1234567")]
        signed = signed[third[signed] - ZERO < 10]  # Not the +1.234E+05 of an instrument.
        is_padded[signed] |= arrow.matches(arrow.taken(spans.strings, 2 * signed), PHONE)
    return is_number, is_padded & is_number
