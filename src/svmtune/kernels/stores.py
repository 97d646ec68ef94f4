"""A symmetric matrix that does not fit whole: as its lower half, or as the rows needed last."""

import numpy as np
from numpy.typing import DTypeLike

from svmtune.kernels.points import Rows
from svmtune.kernels.storage import ROW_TILE_WIDTH, TILE, Block, Room, runs, triangle_bytes
from svmtune.runtime.compiler import compiled
from svmtune.runtime.lanes import LANES, aligned_empty, padded
from svmtune.runtime.pointers import offset, pointers
from svmtune.runtime.threads import Threads


class Triangle:
    """Each pair once, which halves both the memory and the products."""

    def __init__(self, n: int, dtype: DTypeLike, block: Block, room: Room, threads: Threads):
        self.dtype, self.width = np.dtype(dtype), padded(n)
        self.working_rows = max(room.working_rows, room.triangle_rows * (self.dtype == np.float32))
        self._values = np.empty(n * (n + 1) // 2, dtype)
        self._columns = np.arange(self.width).clip(max=n - 1)

        def fill(tile: tuple[slice, slice]) -> None:
            rows, columns = tile
            with np.errstate(over="ignore"):
                lines = block(rows, columns).astype(dtype, copy=False)
            for row, line in enumerate(lines, rows.start):
                count = max(min(row + 1, columns.stop) - columns.start, 0)
                first = row * (row + 1) // 2 + columns.start
                self._values[first : first + count] = line[:count]

        strips = runs(0, n, TILE)
        threads.map(fill, [(s, span) for s in strips for span in runs(0, s.stop, ROW_TILE_WIDTH)])

    def fetch(self, rows: np.ndarray) -> np.ndarray:
        return rows.astype(np.int64)

    def take(self, slots: np.ndarray, columns: Rows) -> np.ndarray:
        """The columns must be whole vectors."""
        columns = self._columns[columns]
        out = np.empty((len(slots), len(columns)), self.dtype)
        _gather(self._values, slots, columns, out)
        return out

    peek = take


@compiled
def _gather(values: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """Both must be ascending. Each side of the diagonal is read along its own lines."""
    source, target, wanted, width = pointers(values), pointers(out), pointers(columns), len(columns)
    for a in range(len(rows)):
        row = rows[a]
        line = offset(source, row * (row + 1) // 2)
        for c in range(width):
            if wanted[c] > row:
                break
            target[a * width + c] = line[wanted[c]]
    for first in range(0, width, LANES):
        for a in range(len(rows)):
            row = rows[a]
            if row >= wanted[first + LANES - 1]:
                break
            for c in range(first, first + LANES):
                column = wanted[c]
                if column > row:
                    target[a * width + c] = source[column * (column + 1) // 2 + row]


class RowCache:
    """Rows are computed in blocks when they are asked for. It serves one job at a time."""

    def __init__(self, n: int, dtype: DTypeLike, block: Block, room: Room, threads: Threads):
        self.dtype, self.width, self.working_rows = np.dtype(dtype), padded(n), room.working_rows
        self._block, self._threads = block, threads
        capacity = max(room.cache_bytes // (self.width * self.dtype.itemsize), room.working_rows)
        self._values = aligned_empty((capacity, self.width), dtype)
        self._slots = np.full(n, -1)
        self._last_use, self._clock = np.zeros(capacity, int), 0

    def fetch(self, rows: np.ndarray) -> np.ndarray:
        """The slots of these distinct rows, until the next call."""
        self._clock += 1
        slots = self._slots[rows]
        self._last_use[slots[slots >= 0]] = self._clock
        if len(missing := rows[slots < 0]):
            freed = np.argsort(self._last_use, kind="stable")[: len(missing)]
            self._slots[np.isin(self._slots, freed)] = -1
            self._compute(missing, freed)
            self._slots[missing], self._last_use[freed] = freed, self._clock
        return self._slots[rows]

    def take(self, slots: np.ndarray, columns: slice) -> np.ndarray:
        return self._values[slots, columns]

    def peek(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """A block, without fetching its rows: few of a working set's are ever needed whole."""
        out, slots = np.empty((len(rows), len(columns)), self.dtype), self._slots[rows]
        for place in np.flatnonzero(slots >= 0):
            out[place] = self._values[slots[place]].take(columns)
        if (slots < 0).any():
            out[slots < 0] = self._block(rows[slots < 0], columns)
        return out

    def _compute(self, rows: np.ndarray, slots: np.ndarray) -> None:
        def fill(tile: tuple[slice, slice]) -> None:
            some, columns = tile
            self._values[slots[some], columns] = self._block(rows[some], columns)

        n = len(self._slots)
        self._values[slots, n:] = 0
        spans = runs(0, n, ROW_TILE_WIDTH)
        self._threads.map(
            fill, [(some, span) for some in runs(0, len(rows), TILE) for span in spans]
        )


Store = Triangle | RowCache


def open_store(n: int, dtype: DTypeLike, block: Block, room: Room, threads: Threads) -> Store:
    kind = Triangle if triangle_bytes(n, dtype) <= room.cache_bytes else RowCache
    return kind(n, dtype, block, room, threads)
