"""A formula with values for its constants, and its matrices."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from svmtune.kernels.formula.blocks import Block
from svmtune.kernels.formula.canonical import canonical
from svmtune.kernels.formula.tree import N_FEATURES, Node
from svmtune.kernels.gram import (
    TILE,
    Gram,
    UnusableKernelError,
    fits_float32,
    require_finite,
    tiled,
)
from svmtune.kernels.points import FeaturePoints, Matrix, Rows, dense
from svmtune.runtime.threads import Threads

MAX_FEATURES = 100_000
_PROBE_ROWS = 48
# The sums kept for other formulas: as many as make this many matrices, within this many bytes.
_KEPT_MATRICES, _KEPT_BYTES = 4, 256 << 20


@dataclass(frozen=True)
class FormulaKernel:
    tree: Node

    # Nothing in the text promises it, so a winner is always scored again by fresh fits.
    is_convex = False

    @property
    def name(self) -> str:
        return str(self.tree)

    def form(self, n_features: int) -> Node:
        """As the evaluator takes it."""
        if n_features > MAX_FEATURES:
            raise ValueError(
                f"A formula takes {MAX_FEATURES:,} features at most, not {n_features:,}."
            )
        return canonical(self.tree.bind({N_FEATURES: n_features}))

    def block(self, points: FeaturePoints, rows: Rows, columns: Rows) -> np.ndarray:
        return self.between(points.vectors[rows], points.vectors[columns])

    def against(self, points: FeaturePoints, X: Matrix) -> np.ndarray:
        return self.between(X, points.vectors)

    def between(self, left: Matrix, right: Matrix) -> np.ndarray:
        form, left = self.form(left.shape[1]), dense(left)
        result = np.empty((len(left), right.shape[0]))
        for start in range(0, right.shape[0], TILE):
            columns = slice(start, start + TILE)
            result[:, columns] = Block(left, dense(right[columns])).evaluate(form)
        return result


class FormulaSource:
    """Makes formulas' matrices on some points, sharing the sums over features among them."""

    def __init__(self, points: FeaturePoints, threads: Threads) -> None:
        self.points = points
        self._threads = threads
        side = -(-len(points) // TILE)
        kept = min(_KEPT_MATRICES * side * (side + 1) // 2, _KEPT_BYTES // (8 * TILE**2))
        vectors = points.vectors

        def summed(vector: Node, top: int, first: int) -> np.ndarray:
            left, right = vectors[top : top + TILE], vectors[first : first + TILE]
            return Block(dense(left), dense(right)).summed(vector)

        self._summed: Callable[..., np.ndarray] = lru_cache(kept)(summed)

    def gram(self, kernel: FormulaKernel, *, last: bool = False) -> Gram:
        """In float32 if that can hold it."""
        gram = self._gram(kernel, np.dtype(np.float32))
        return gram if fits_float32(gram.peak) else self.float64_gram(kernel)

    def float64_gram(self, kernel: FormulaKernel) -> Gram:
        return self._gram(kernel, np.dtype(np.float64))

    def _gram(self, kernel: FormulaKernel, dtype: np.dtype) -> Gram:
        vectors = self.points.vectors
        form = kernel.form(vectors.shape[1])
        # A few rows show most faults at once, and a constant to take off, which saves digits.
        some = slice(None, None, len(self.points) // _PROBE_ROWS + 1)
        probe = require_finite(kernel.name, kernel.block(self.points, some, some))
        offset = max(probe.min(), 0)

        def block(rows: slice, columns: slice) -> np.ndarray:
            left, right = dense(vectors[rows]), dense(vectors[columns])
            tile = Block(left, right, lambda node: self._summed(node, rows.start, columns.start))
            return require_finite(kernel.name, tile.evaluate(form)) - offset

        matrix, extremes = tiled(len(self.points), dtype, block, self._threads)
        if np.ptp(extremes) <= 1e-14 * np.abs(extremes + offset).max():
            raise UnusableKernelError(f"The kernel {kernel.name} is constant on this data.")
        return Gram(matrix, float(np.abs(extremes).max()), _looks_convex(probe))


def _looks_convex(sample: np.ndarray) -> bool:
    """Whether it is positive semidefinite for coefficients that sum to zero."""
    centred = sample - sample.mean(axis=0)
    centred -= centred.mean(axis=1, keepdims=True)
    return bool(np.linalg.eigvalsh(centred)[0] >= -1e-10 * np.abs(sample).max())
