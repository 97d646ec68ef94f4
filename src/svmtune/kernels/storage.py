"""Symmetric matrices in memory: whole, or as the rows that were needed last."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from svmtune.kernels.points import Rows
from svmtune.runtime.lanes import aligned_empty, padded
from svmtune.runtime.threads import Threads

TILE = 384
# Scattered rows are gathered anew for each tile, so theirs are wider.
ROW_TILE_WIDTH = 4 * TILE

Block = Callable[[Rows, Rows], np.ndarray]


class Room(NamedTuple):
    """What one kernel matrix may take."""

    widest: int  # It is held whole if its entries have at most this many bytes.
    cache_bytes: int  # For its rows, if it is not.
    working_rows: int  # How many of those the solver then works on at a time.

    def holds_whole(self, dtype: DTypeLike) -> bool:
        return np.dtype(dtype).itemsize <= self.widest


def gram_bytes(n_rows: int, dtype: DTypeLike = np.float32) -> int:
    return n_rows * padded(n_rows) * np.dtype(dtype).itemsize


def runs(start: int, end: int, length: int) -> list[slice]:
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
            stored = values.astype(dtype, copy=False)
        matrix[rows, columns], matrix[columns, rows] = stored, stored.T
        return values.min(), values.max()

    edges = runs(0, n, TILE)
    tiles = [(rows, columns) for k, rows in enumerate(edges) for columns in edges[k:]]
    ends = np.array(threads.map(fill, tiles))
    return matrix, np.array([ends.min(), ends.max()])


class RowCache:
    """Rows of a matrix, computed in blocks when they are asked for. It serves one job at a time."""

    def __init__(self, n: int, dtype: DTypeLike, block: Block, room: Room, threads: Threads):
        self._block, self._threads = block, threads
        capacity = max(room.cache_bytes * n // gram_bytes(n, dtype), room.working_rows)
        if capacity >= n:
            self.values, self._slots = tiled(n, dtype, block, threads)[0], np.arange(n)
        else:
            self.values = aligned_empty((capacity, padded(n)), dtype)
            self._slots = np.full(n, -1)
        self._last_use, self._clock = np.zeros(len(self.values), int), 0

    def fetch(self, rows: np.ndarray) -> np.ndarray:
        """Where these distinct rows stand in `values`, until the next call."""
        self._clock += 1
        slots = self._slots[rows]
        self._last_use[slots[slots >= 0]] = self._clock
        if len(missing := rows[slots < 0]):
            freed = np.argsort(self._last_use, kind="stable")[: len(missing)]
            self._slots[np.isin(self._slots, freed)] = -1
            self._compute(missing, freed)
            self._slots[missing], self._last_use[freed] = freed, self._clock
        return self._slots[rows]

    def _compute(self, rows: np.ndarray, slots: np.ndarray) -> None:
        def fill(tile: tuple[slice, slice]) -> None:
            some, columns = tile
            self.values[slots[some], columns] = self._block(rows[some], columns)

        n = len(self._slots)
        self.values[slots, n:] = 0
        spans = runs(0, n, ROW_TILE_WIDTH)
        self._threads.map(
            fill, [(some, span) for some in runs(0, len(rows), TILE) for span in spans]
        )
