"""Joins a table's blocks into whole columns and a matrix, with few copies."""

from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np

from svmtune.data.table import Block, Table
from svmtune.data.texts import Texts, Values, are_numbers, concatenated

_TILE_CELLS, _TILE_COLUMNS = 2**15, 32  # A tile stays in the cache while it is turned.
_MANY_CELLS = 2**23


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


class Features:
    """Some columns side by side as floats. One that is not numbers has a place kept for it."""

    def __init__(self, columns: Sequence[int], expected_rows: int) -> None:
        self.columns = np.array(columns, np.intp)
        self.X, self._n_rows = np.empty((0, len(columns))), 0
        # Room made at once gets huge pages, which are quicker. What stays unused costs nothing.
        if expected_rows * len(columns) > _MANY_CELLS:
            with suppress(MemoryError, ValueError):  # A damaged file may claim any size.
                self.X = np.empty((expected_rows, len(columns)))
        self.has_gaps = np.zeros(len(columns), bool)
        self.has_infinities = np.zeros(len(columns), bool)

    def add(self, block: Block) -> None:
        start, self._n_rows = self._n_rows, self._n_rows + len(block.lines)
        if self._n_rows > len(self.X):
            self._resize(max(self._n_rows, len(self.X) + len(self.X) // 16))
        put_numbers(block, self.columns, rows := self.X[start : self._n_rows])
        self._note_odd_cells(rows)

    def finish(self) -> None:
        self._resize(self._n_rows)

    def keep(self, is_kept: np.ndarray) -> None:
        """Drop some rows, in place."""
        kept, step = np.flatnonzero(is_kept), _TILE_CELLS // (len(self.columns) + 1) + 1
        self.has_gaps[:] = self.has_infinities[:] = False
        whole, self.X = self.X, self.X[: len(kept)]
        for start in range(0, len(kept), step):
            self.X[start : start + step] = rows = whole[kept[start : start + step]]
            self._note_odd_cells(rows)

    def _resize(self, n_rows: int) -> None:
        # The allocator moves the pages of a large array without copying them. No view is left.
        self.X.resize((n_rows, len(self.columns)), refcheck=False)

    def _note_odd_cells(self, rows: np.ndarray) -> None:
        if not (is_finite := np.isfinite(rows)).all():
            odd = np.flatnonzero(~is_finite)
            columns, is_gap = odd % len(self.columns), np.isnan(rows.take(odd))
            self.has_gaps[columns[is_gap]] = self.has_infinities[columns[~is_gap]] = True


def put_numbers(block: Block, columns: np.ndarray, out: np.ndarray) -> None:
    """Fill a matrix with some of a block's columns, and with 0 for those that are not numbers."""
    if block.matrix is not None:
        block.matrix.take(columns, axis=1, out=out, mode="clip")
        return
    zeros = np.zeros(len(out))
    found = [block.columns[column] for column in columns.tolist()]
    put_columns([each if are_numbers(each) else zeros for each in found], out)


def put_columns(columns: Sequence[np.ndarray], out: np.ndarray) -> None:
    step = _TILE_CELLS // max(1, min(len(columns), _TILE_COLUMNS))
    for top in range(0, len(out), step):
        rows = slice(top, top + step)
        for left in range(0, len(columns), _TILE_COLUMNS):
            some = slice(left, left + _TILE_COLUMNS)
            out[rows, some] = np.array([column[rows] for column in columns[some]], np.float64).T


def read_whole(
    table: Table, columns: Collection[int], as_written: Collection[int], features: Features
) -> tuple[Block, set[int]]:
    """Return all the rows of some columns, and those columns that are only in `features`."""
    parts: dict[int, Growing] = {}
    lines, pointed, mixed = Growing(), set[int](), set[int]()
    numeric: set[int] | None = None
    for block in table.read(columns, as_written):
        if numeric is None:
            numeric = {c for c in features.columns.tolist() if are_numbers(block.columns[c])}
            numeric -= {*as_written}
            parts = {column: Growing() for column in columns if column not in numeric}
        mixed.update(column for column in numeric if type(block.columns[column]) is Texts)
        lines.add(block.lines)
        features.add(block)
        pointed |= block.pointed
        for column, part in parts.items():
            part.add(block.columns[column])
    if numeric is None:
        raise ValueError("there is a header but no data.")
    features.finish()
    all_lines = np.asarray(lines.whole())
    # Text far down a column shows that the numbers above it were needed as written.
    mixed.update(column for column, part in parts.items() if table.separator and part.is_mixed)
    whole = read_again(table, mixed, all_lines)
    whole |= {column: parts.pop(column).whole() for column in [*parts] if column not in mixed}
    spell = (lambda c: read_again(table, [c], all_lines)[c]) if callable(table.blocks) else None
    return Block(all_lines, whole, spell, frozenset(pointed - mixed)), numeric - mixed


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
