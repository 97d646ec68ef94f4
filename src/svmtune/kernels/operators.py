"""Kernel matrices as the solver reads them: whole, or a few rows at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from svmtune.kernels.builtin import FLOAT64_CEILING
from svmtune.kernels.storage import ROW_TILE_WIDTH, TILE, Store, runs
from svmtune.runtime.simd import LANES, aligned_empty, padded
from svmtune.runtime.threads import Threads

# Magnitudes outside these would overflow or vanish in the solver's float32 arithmetic.
_FLOAT32_FLOOR, _FLOAT32_CEILING = 1e-15, 1e15
_STRIP_VALUES = 1 << 19

Reading = Callable[[np.ndarray], np.ndarray]


class UnusableKernelError(ValueError):
    """No SVM can be fitted with these values of the kernel. A search goes on to others."""


@dataclass(frozen=True)
class MatrixOperator:
    """A kernel matrix, perhaps less a constant, with its rows padded to whole vectors."""

    values: np.ndarray
    peak: float  # The largest magnitude in it, or more where its entries are rougher than rounded.
    is_convex: bool

    @property
    def is_float64(self) -> bool:
        return self.values.dtype == np.float64

    def read(self, rows: np.ndarray, reading: Reading) -> np.ndarray:
        """A function of some rows, which gives a result for each."""
        return reading(self.values[rows])


@dataclass(frozen=True)
class RowOperator:
    """A kernel matrix that does not fit in memory. Rows become kernel values as they are read."""

    store: Store
    transform: Reading  # It may overwrite its argument.
    peak: float
    is_convex: bool
    threads: Threads

    @property
    def is_float64(self) -> bool:
        return self.store.dtype == np.float64

    @cached_property
    def _block(self) -> np.ndarray:
        """Kept between working sets, so that its pages stay mapped."""
        return aligned_empty((padded(self.store.working_rows) ** 2,), self.store.dtype)

    def read(self, rows: np.ndarray, reading: Reading) -> np.ndarray:
        distinct, places = np.unique(rows, return_inverse=True)
        parts, height = [], _STRIP_VALUES // self.store.width + 1
        for batch in runs(0, len(distinct), self.store.working_rows):
            slots = self.store.fetch(distinct[batch])
            strips = (slots[some] for some in runs(0, len(slots), height))
            parts += self.threads.map(lambda strip: reading(self.tile(strip, slice(None))), strips)
        return np.concatenate(parts)[places]

    def tile(self, slots: np.ndarray, columns: slice) -> np.ndarray:
        """Of ascending rows that the store has fetched. The columns must be whole vectors."""
        return self.transform(self.store.take(slots, columns))

    def among(self, rows: np.ndarray) -> MatrixOperator:
        """The whole matrix of one working set's ascending rows, until the next call."""
        columns = np.pad(rows, (0, -len(rows) % LANES), "edge")
        values = self._block[: len(rows) * len(columns)].reshape(len(rows), -1)

        def fill(some: slice) -> None:
            for span in runs(0, len(columns), ROW_TILE_WIDTH):
                values[some, span] = self.transform(self.store.peek(rows[some], columns[span]))

        self.threads.map(fill, runs(0, len(rows), TILE))
        values[:, len(rows) :] = 0
        return MatrixOperator(values, self.peak, self.is_convex)


KernelOperator = MatrixOperator | RowOperator


def entry_error(gram: KernelOperator) -> float:
    """The largest rounding error in an entry."""
    return float(np.finfo(np.float64 if gram.is_float64 else np.float32).epsneg) * gram.peak


def fits_float32(*magnitudes: float) -> bool:
    return all(size == 0 or _FLOAT32_FLOOR < size < _FLOAT32_CEILING for size in magnitudes)


def require_finite(kernel_name: str, values: np.ndarray) -> np.ndarray:
    if not np.abs(values).max() < FLOAT64_CEILING:
        raise UnusableKernelError(
            f"The kernel {kernel_name} overflows or is undefined on this data. Scale the features, "
            "or change the kernel's parameters."
        )
    return values
