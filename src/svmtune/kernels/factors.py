"""Kernel matrices as a product `G @ G.T`: the rows themselves, or a Nystrom factor of low rank."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse

from svmtune.kernels.catalogue import AnyKernel
from svmtune.kernels.operators import (
    KernelOperator,
    MatrixOperator,
    UnusableKernelError,
    require_finite,
)
from svmtune.kernels.points import FeaturePoints, Matrix, dense, squared_norms
from svmtune.kernels.sources import Source
from svmtune.kernels.storage import TILE, runs, tiled
from svmtune.runtime.simd import aligned_empty, padded
from svmtune.runtime.threads import Threads

LINEAR = 0  # As a rank: the rows are the factor, and nothing is approximated.
WORKING_ROWS = 2048
_JITTER = 1e-6  # On the landmarks' diagonal. Less would blow up the float32 rounding of the factor.
_FILLED = 0.25  # Above this share of non-zeros, dense rows are the faster.


@dataclass(frozen=True)
class Nystrom:
    """A row's features: `(kernel(row, landmarks) - means) @ whitening`."""

    landmarks: np.ndarray  # Positions among the points.
    means: np.ndarray
    whitening: np.ndarray


@dataclass(frozen=True)
class FactorOperator(KernelOperator):
    """The matrix `G @ G.T`, which is never formed. A dense G is padded to whole SIMD vectors."""

    G: Matrix
    threads: Threads
    nystrom: Nystrom | None = None
    is_convex = True
    is_float64 = True  # Or if not, more digits would not make it any less approximate.
    working_rows = WORKING_ROWS

    @cached_property
    def diagonal(self) -> np.ndarray:
        return squared_norms(self.G).astype(float)

    @cached_property
    def peak(self) -> float:  # type: ignore[override]
        return float(self.diagonal.max())

    def sample(self) -> np.ndarray:
        some = self.G[:: self.G.shape[0] // 32 + 1]
        return dense(some @ some.T)

    def products(self, rows: np.ndarray, starts: np.ndarray, coefs: np.ndarray) -> np.ndarray:
        some = self.G[rows]
        return np.array(
            [(some @ self.weights(slice(*e), coefs).T).T for e in pairwise(starts)], float
        )

    def weights(self, rows: slice, coefs: np.ndarray) -> np.ndarray:
        """(len(coefs), features): the sum of some rows of G, each times its coefficient."""
        return (self.G[rows].T @ coefs[:, rows].T.astype(self.G.dtype)).T

    def among(self, rows: np.ndarray) -> MatrixOperator:
        """The whole matrix of one working set."""
        some = self.G[rows].astype(float, copy=False)
        values, _ = tiled(len(rows), float, lambda a, b: dense(some[a] @ some[b].T), self.threads)
        return MatrixOperator(values, self.peak, self.is_convex)


class FactorSource(Source):
    """The source of factors. Its landmarks are drawn without a look at any target."""

    points: FeaturePoints

    def __init__(
        self, points: FeaturePoints, rank: int, threads: Threads, is_centred: bool
    ) -> None:
        self._is_centred = is_centred
        self.points, self._rank, self._threads = points, rank, threads

    def gram(self, kernel: AnyKernel, *, last: bool = False) -> FactorOperator:
        if self._rank == LINEAR:
            require_finite(kernel.name, self._linear.diagonal)
            return self._linear
        from scipy.linalg import LinAlgError, cholesky, solve_triangular  # Slow to import.

        points, count = self.points, len(self.points)
        chosen = np.sort(np.random.default_rng(0).permutation(count)[: self._rank])
        landmarks = points.subset(chosen)
        among = require_finite(kernel.name, kernel.block(landmarks, slice(None), slice(None)))
        identity, means = np.eye(len(among)), among.mean(axis=0) * self._is_centred
        try:
            upper = cholesky(among + _JITTER * among.diagonal().mean() * identity)
        except LinAlgError:
            raise UnusableKernelError(
                f"The kernel {kernel.name} is indefinite on this data, so it has no factor. "
                "Use the exact solver."
            ) from None
        whitening = solve_triangular(upper, identity).astype(np.float32)
        G = aligned_empty((count, padded(len(among))), np.float32)
        G[:, len(among) :] = 0

        def fill(rows: slice) -> None:
            X = points.vectors[rows]
            values = kernel.against(landmarks, X if sparse.issparse(X) else X + points.origin)
            # Centred features leave the SVM as it is, and coordinate descent converges sooner.
            centred = np.subtract(require_finite(kernel.name, values), means, out=values)
            G[rows, : len(among)] = centred.astype(np.float32) @ whitening

        self._threads.map(fill, runs(0, count, TILE))
        return FactorOperator(G, self._threads, Nystrom(chosen, means, whitening))

    def float64_gram(self, kernel: AnyKernel) -> FactorOperator:
        return self.gram(kernel)

    @cached_property
    def _linear(self) -> FactorOperator:
        if sparse.issparse(X := self.points.vectors):
            return FactorOperator(X, self._threads)
        G = aligned_empty((len(X), padded(X.shape[1])), float)
        G[:, : X.shape[1]], G[:, X.shape[1] :] = X, 0
        return FactorOperator(G, self._threads)


def is_worth_sparsity(X: Matrix) -> bool:
    """Whether a linear model should keep rows sparse."""
    return sparse.issparse(X) and X.nnz < _FILLED * X.shape[0] * X.shape[1]
