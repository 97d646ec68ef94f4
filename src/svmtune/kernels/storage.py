"""The room that a symmetric matrix may take, and whole ones made from tiles."""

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
    cache_bytes: int  # For its lower half or some of its rows, if it is not.
    working_rows: int  # How many rows the solver then works on at a time.
    triangle_rows: int = 0  # How many there is room for beside a lower half in float32.

    def holds_whole(self, dtype: DTypeLike) -> bool:
        return np.dtype(dtype).itemsize <= self.widest


def gram_bytes(n_rows: int, dtype: DTypeLike = np.float32) -> int:
    return n_rows * padded(n_rows) * np.dtype(dtype).itemsize


def triangle_bytes(n_rows: int, dtype: DTypeLike = np.float32) -> int:
    return n_rows * (n_rows + 1) // 2 * np.dtype(dtype).itemsize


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
