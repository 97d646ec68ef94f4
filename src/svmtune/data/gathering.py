"""Joins a table's blocks into whole columns, and columns into a matrix, with few copies."""

from collections.abc import Collection, Sequence
from functools import partial

import numpy as np

from svmtune.data.ahead import done_ahead
from svmtune.data.table import Block, Table, Texts, Values, concatenated

_TILE_ROWS, _TILE_COLUMNS = 2048, 32  # A tile stays in the cache while it is turned.
_CELLS_A_JOB = 2**18


class Growing:
    """A column that is read a block at a time.

    Numbers go into one buffer, which the allocator extends in place. A list of parts would hold
    them twice while they are joined.
    """

    def __init__(self) -> None:
        self._parts: list[Values] = []
        self._buffer = bytearray()
        self._dtype: np.dtype | None = None

    def add(self, values: Values) -> None:
        if isinstance(values, Texts):
            self._close_buffer()
            self._parts.append(values)
            return
        if self._dtype is None or values.dtype != self._dtype:
            self._close_buffer()
            self._dtype = values.dtype
        self._buffer += np.ascontiguousarray(values).view(np.uint8).data

    def _close_buffer(self) -> None:
        if self._dtype is not None:
            self._parts.append(np.frombuffer(self._buffer, self._dtype))
            self._buffer, self._dtype = bytearray(), None

    @property
    def is_mixed(self) -> bool:
        """Whether some blocks gave numbers and others text."""
        self._close_buffer()
        return len({isinstance(part, Texts) for part in self._parts}) > 1

    def whole(self) -> Values:
        self._close_buffer()
        return concatenated(self._parts)


def read_whole(table: Table, columns: Collection[int], as_written: Collection[int]) -> Block:
    """Return all the rows of some columns."""
    parts = {column: Growing() for column in columns}
    line_parts, pointed = [], set[int]()
    for block in table.read(columns, as_written):
        line_parts.append(block.lines)
        pointed |= block.pointed
        for column in columns:
            parts[column].add(block.columns[column])
    if not line_parts:
        raise ValueError("there is a header but no data.")
    lines = np.concatenate(line_parts)
    # Text far down a CSV's column shows that the numbers above it were needed as written.
    whole = read_again(table, [c for c in columns if table.separator and parts[c].is_mixed], lines)
    pointed -= whole.keys()
    whole |= {column: parts.pop(column).whole() for column in columns if column not in whole}
    spell = (lambda c: read_again(table, [c], lines)[c]) if callable(table.blocks) else None
    return Block(lines, whole, spell, frozenset(pointed))


def read_again(table: Table, columns: Collection[int], lines: np.ndarray) -> dict[int, Values]:
    """Return some columns as they are written, in the rows that start on these lines."""
    if not columns:
        return {}
    growing = {column: Growing() for column in columns}
    for block in table.read(columns, as_written=columns):
        block = on_lines(block, lines)
        for column in columns:
            growing[column].add(block.columns[column])
    return {column: growing.pop(column).whole() for column in columns}


def on_lines(block: Block, lines: np.ndarray) -> Block:
    return block.take(lines.take(np.searchsorted(lines, block.lines), mode="clip") == block.lines)


def as_matrix(columns: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns side by side, and whether each has a gap."""
    X = np.empty((len(columns[0]), len(columns)))
    step = max(_TILE_ROWS, _CELLS_A_JOB // len(columns))

    def fill(start: int) -> np.ndarray:
        has_gaps, end = np.zeros(len(columns), bool), min(start + step, len(X))
        for top in range(start, end, _TILE_ROWS):
            rows = slice(top, min(top + _TILE_ROWS, end))
            for left in range(0, len(columns), _TILE_COLUMNS):
                some = slice(left, left + _TILE_COLUMNS)
                tile = np.array([column[rows] for column in columns[some]])
                X[rows, some] = tile.T
                has_gaps[some] |= np.isnan(tile).any(axis=1)
        return has_gaps

    found = done_ahead(partial(fill, start) for start in range(0, len(X), step))
    return X, np.any([*found], axis=0)
