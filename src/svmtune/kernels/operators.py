"""Kernel operators: what is asked of a kernel matrix, and the two kinds that the CPU has."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import ClassVar

import numpy as np

from svmtune.kernels.builtin import FLOAT64_CEILING
from svmtune.kernels.storage import ROW_TILE_WIDTH, TILE, Store, runs
from svmtune.runtime.simd import SIMD_WIDTH, aligned_empty, padded
from svmtune.runtime.threads import Threads

# Magnitudes outside these would overflow or vanish in the solver's float32 arithmetic.
_FLOAT32_FLOOR, _FLOAT32_CEILING = 1e-15, 1e15
_STRIP_VALUES = 1 << 19
_SAMPLE_ROWS = 32


class UnusableKernelError(ValueError):
    """No SVM can be fitted with these values of the kernel. A search goes on to others."""


class KernelOperator(ABC):
    """A kernel matrix, perhaps less a constant, which leaves the SVM as it is.

    This is all that code above a solver knows of it, however and wherever it is stored.
    """

    peak: float  # The largest magnitude in it, or more where its entries are rougher than rounded.
    is_convex: bool
    # Whether several threads may ask for products at once, and gain by it.
    is_parallel: ClassVar[bool] = False

    @property
    @abstractmethod
    def is_float64(self) -> bool:
        """Whether its entries have double precision."""

    @abstractmethod
    def sample(self) -> np.ndarray:
        """The matrix among a few evenly spaced rows."""

    @abstractmethod
    def products(self, rows: np.ndarray, starts: np.ndarray, coefs: np.ndarray) -> np.ndarray:
        """The `block_products` of some rows, in float64."""

    @property
    def entry_error(self) -> float:
        """The largest rounding error in an entry."""
        return float(np.finfo(np.float64 if self.is_float64 else np.float32).epsneg) * self.peak

    @cached_property
    def curvature(self) -> float:
        """The dual's second derivative along a typical SMO step."""
        return curvature_of(self.sample().astype(float))


def curvature_of(sample: np.ndarray) -> float:
    """The mean squared distance, in the kernel's space, between the rows of a kernel matrix."""
    return float(2 * abs(np.diagonal(sample).mean() - sample.mean()))


def block_products(values: np.ndarray, starts: np.ndarray, coefs: np.ndarray) -> np.ndarray:
    """(blocks, len(coefs), len(values)): `coefs @ values.T`, for each block of columns apart.

    `starts` has each block's first column, and then the end of the last block.
    """
    out = np.empty((len(starts) - 1, len(coefs), values.shape[0]))
    for block, (start, end) in zip(out, pairwise(starts), strict=True):
        block[:] = coefs[:, start:end] @ values[:, start:end].T
    return out


@dataclass(frozen=True)
class MatrixOperator(KernelOperator):
    """A whole kernel matrix in memory, with its rows padded to whole SIMD vectors."""

    values: np.ndarray
    peak: float
    is_convex: bool
    is_parallel = True

    @property
    def is_float64(self) -> bool:
        return self.values.dtype == np.float64

    def sample(self) -> np.ndarray:
        stride = max(len(self.values) // _SAMPLE_ROWS, 1)
        return self.values[::stride, : len(self.values) : stride]

    def products(self, rows: np.ndarray, starts: np.ndarray, coefs: np.ndarray) -> np.ndarray:
        return block_products(self.values[rows], starts, coefs)


@dataclass(frozen=True)
class RowOperator(KernelOperator):
    """A kernel matrix that does not fit in memory. Rows become kernel values as they are read."""

    store: Store
    transform: Callable[[np.ndarray], np.ndarray]  # It may overwrite its argument.
    peak: float
    is_convex: bool
    threads: Threads

    @property
    def is_float64(self) -> bool:
        return self.store.dtype == np.float64

    @property
    def working_rows(self) -> int:
        return self.store.working_rows

    @cached_property
    def _block(self) -> np.ndarray:
        """The buffer of a working set's matrix, which is kept so that its pages stay mapped."""
        return aligned_empty((padded(self.store.working_rows) ** 2,), self.store.dtype)

    def sample(self) -> np.ndarray:
        rows = np.linspace(0, self.store.n_rows - 1, _SAMPLE_ROWS).astype(int)
        return self.among(np.unique(rows)).sample()

    def products(self, rows: np.ndarray, starts: np.ndarray, coefs: np.ndarray) -> np.ndarray:
        def multiply(slots: np.ndarray) -> np.ndarray:
            return block_products(self.tile(slots, slice(None)), starts, coefs)

        distinct, places = np.unique(rows, return_inverse=True)
        parts, height = [], _STRIP_VALUES // self.store.width + 1
        for batch in runs(0, len(distinct), self.store.working_rows):
            slots = self.store.fetch(distinct[batch])
            parts += self.threads.map(multiply, (slots[s] for s in runs(0, len(slots), height)))
        return np.concatenate(parts, axis=-1)[..., places]

    def tile(self, slots: np.ndarray, columns: slice) -> np.ndarray:
        """Kernel values of ascending rows that the store has fetched, in whole SIMD vectors."""
        return self.transform(self.store.take(slots, columns))

    def among(self, rows: np.ndarray) -> MatrixOperator:
        """The whole matrix of one working set's ascending rows, until the next call."""
        columns = np.pad(rows, (0, -len(rows) % SIMD_WIDTH), "edge")
        values = self._block[: len(rows) * len(columns)].reshape(len(rows), -1)

        def fill(some: slice) -> None:
            for span in runs(0, len(columns), ROW_TILE_WIDTH):
                values[some, span] = self.transform(self.store.peek(rows[some], columns[span]))

        self.threads.map(fill, runs(0, len(rows), TILE))
        values[:, len(rows) :] = 0
        return MatrixOperator(values, self.peak, self.is_convex)


def fits_float32(*magnitudes: float) -> bool:
    """Whether the solver's float32 arithmetic can work with numbers of these sizes."""
    return all(size == 0 or _FLOAT32_FLOOR < size < _FLOAT32_CEILING for size in magnitudes)


def require_finite(kernel_name: str, values: np.ndarray) -> np.ndarray:
    if not float(np.abs(values).max()) < FLOAT64_CEILING:
        raise UnusableKernelError(
            f"The kernel {kernel_name} overflows or is undefined on this data. Scale the features, "
            "or change the kernel's parameters."
        )
    return values
