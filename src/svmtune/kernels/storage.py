"""Storage for a symmetric matrix: whole, as its lower triangle, or as a cache of rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from svmtune.kernels.points import Rows
from svmtune.runtime.compiler import compiled, offset, pointers
from svmtune.runtime.simd import SIMD_WIDTH, aligned_empty, padded
from svmtune.runtime.threads import Threads

TILE = 384
# Scattered rows are gathered anew for each tile, so theirs are wider.
ROW_TILE_WIDTH = 4 * TILE

BlockFunction = Callable[[Rows, Rows], np.ndarray]


class MemoryBudget(NamedTuple):
    """The memory that one kernel matrix may take."""

    widest: int  # It is held whole if its entries have at most this many bytes.
    cache_bytes: int  # For its lower half or some of its rows, if it is not.
    working_rows: int  # How many rows the solver then works on at a time.
    triangle_rows: int = 0  # How many fit beside a lower half in float32.

    def holds_whole(self, dtype: DTypeLike) -> bool:
        return np.dtype(dtype).itemsize <= self.widest


def gram_bytes(n_rows: int, dtype: DTypeLike = np.float32) -> int:
    return n_rows * padded(n_rows) * np.dtype(dtype).itemsize


def triangle_bytes(n_rows: int, dtype: DTypeLike = np.float32) -> int:
    return n_rows * (n_rows + 1) // 2 * np.dtype(dtype).itemsize


def runs(start: int, end: int, length: int) -> list[slice]:
    """Cut a range into slices of that length, and a shorter last one."""
    return [slice(first, min(first + length, end)) for first in range(start, end, length)]


def tiled(
    n: int, dtype: DTypeLike, block: Callable[[slice, slice], np.ndarray], threads: Threads
) -> tuple[np.ndarray, np.ndarray]:
    """A symmetric matrix from its upper tiles, and its least and greatest values."""
    matrix = aligned_empty((n, padded(n)), dtype)
    matrix[:, n:] = 0

    def fill(tile: tuple[slice, slice]) -> tuple[float, float]:
        rows, columns = tile
        values = block(rows, columns)
        with np.errstate(over="ignore"):
            matrix[rows, columns] = values
        if rows != columns:
            matrix[columns, rows] = matrix[rows, columns].T
        return values.min(), values.max()

    edges = runs(0, n, TILE)
    tiles = [(rows, columns) for k, rows in enumerate(edges) for columns in edges[k:]]
    ends = np.array(threads.map(fill, tiles))
    return matrix, np.array([ends.min(), ends.max()])


class Triangle:
    """The lower half of a matrix, which halves both the memory and the products."""

    def __init__(
        self, n: int, dtype: DTypeLike, block: BlockFunction, budget: MemoryBudget, threads: Threads
    ):
        self.dtype, self.n_rows, self.width = np.dtype(dtype), n, padded(n)
        self.working_rows = max(
            budget.working_rows, budget.triangle_rows * (self.dtype == np.float32)
        )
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
        """A block of the matrix. The columns must be whole SIMD vectors."""
        columns = self._columns[columns]
        out = np.empty((len(slots), len(columns)), self.dtype)
        _gather(self._values, slots, columns, out)
        return out

    peek = take


@compiled
def _gather(values: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """Copy out ascending rows and columns, reading each side of the diagonal along its lines."""
    source, target, wanted, width = pointers(values), pointers(out), pointers(columns), len(columns)
    for a in range(len(rows)):
        row = rows[a]
        line = offset(source, row * (row + 1) // 2)
        for c in range(width):
            if wanted[c] > row:
                break
            target[a * width + c] = line[wanted[c]]
    for first in range(0, width, SIMD_WIDTH):
        for a in range(len(rows)):
            row = rows[a]
            if row >= wanted[first + SIMD_WIDTH - 1]:
                break
            for c in range(first, first + SIMD_WIDTH):
                column = wanted[c]
                if column > row:
                    target[a * width + c] = source[column * (column + 1) // 2 + row]


class RowCache:
    """The rows that were needed last, computed on demand. It serves one job at a time."""

    def __init__(
        self, n: int, dtype: DTypeLike, block: BlockFunction, budget: MemoryBudget, threads: Threads
    ):
        self.dtype, self.n_rows, self.width = np.dtype(dtype), n, padded(n)
        self.working_rows, self._block, self._threads = budget.working_rows, block, threads
        capacity = max(
            budget.cache_bytes // (self.width * self.dtype.itemsize), budget.working_rows
        )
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

        n = self.n_rows
        self._values[slots, n:] = 0
        spans = runs(0, n, ROW_TILE_WIDTH)
        self._threads.map(
            fill, [(some, span) for some in runs(0, len(rows), TILE) for span in spans]
        )


Store = Triangle | RowCache


def open_store(
    n: int, dtype: DTypeLike, block: BlockFunction, budget: MemoryBudget, threads: Threads
) -> Store:
    kind = Triangle if triangle_bytes(n, dtype) <= budget.cache_bytes else RowCache
    return kind(n, dtype, block, budget, threads)
