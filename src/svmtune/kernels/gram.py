"""Kernel matrices as the solver reads them: whole, or a few rows at a time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from svmtune.kernels.kernel import FLOAT64_CEILING
from svmtune.kernels.storage import RowCache, runs
from svmtune.runtime.lanes import aligned_empty, padded
from svmtune.runtime.threads import Threads

# Magnitudes outside these would overflow or vanish in the solver's float32 arithmetic.
_FLOAT32_FLOOR, _FLOAT32_CEILING = 1e-15, 1e15
_STRIP_VALUES = 1 << 19

Reading = Callable[[np.ndarray], np.ndarray]


class UnusableKernelError(ValueError):
    """No SVM can be fitted with these values of the kernel. A search goes on to others."""


@dataclass(frozen=True)
class Gram:
    """A kernel matrix, perhaps less a constant, with its rows padded to whole vectors."""

    values: np.ndarray
    peak: float  # The largest magnitude in it.
    is_convex: bool

    @property
    def is_float64(self) -> bool:
        return self.values.dtype == np.float64

    def read(self, rows: np.ndarray, reading: Reading) -> np.ndarray:
        """A function of some rows, which gives a result for each."""
        return reading(self.values[rows])


@dataclass(frozen=True)
class RowGram:
    """A kernel matrix that does not fit in memory. Rows become kernel values as they are read."""

    cache: RowCache
    transform: Reading  # It may overwrite its argument.
    peak: float
    is_convex: bool
    working_rows: int
    threads: Threads

    @property
    def is_float64(self) -> bool:
        return self.cache.values.dtype == np.float64

    def read(self, rows: np.ndarray, reading: Reading) -> np.ndarray:
        distinct, places = np.unique(rows, return_inverse=True)
        parts = []
        for batch in runs(0, len(distinct), self.working_rows):
            slots = self.cache.fetch(distinct[batch])
            strips = (slots[some] for some in self._strips(len(slots)))
            parts += self.threads.map(lambda strip: reading(self.tile(strip, slice(None))), strips)
        return np.concatenate(parts)[places]

    def tile(self, slots: np.ndarray, columns: slice) -> np.ndarray:
        """Of rows that the cache has fetched. The columns must be whole vectors."""
        return self.transform(self.cache.values[slots, columns])

    def among(self, rows: np.ndarray) -> Gram:
        """The whole matrix of at most `working_rows` rows."""
        slots, stored = self.cache.fetch(rows), self.cache.values
        columns = np.resize(rows, padded(len(rows)))
        values = aligned_empty((len(rows), len(columns)), stored.dtype)

        def fill(some: slice) -> None:
            values[some] = self.transform(stored[slots[some]].take(columns, axis=1))

        self.threads.map(fill, self._strips(len(rows)))
        values[:, len(rows) :] = 0
        return Gram(values, self.peak, self.is_convex)

    def _strips(self, count: int) -> list[slice]:
        return runs(0, count, _STRIP_VALUES // self.cache.values.shape[1] + 1)


AnyGram = Gram | RowGram


def entry_error(gram: AnyGram) -> float:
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
