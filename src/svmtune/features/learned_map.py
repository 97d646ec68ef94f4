"""The step that a learned kernel is computed on: a monotone map of each column, and some sums."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse

from svmtune.kernels.points import Matrix, dense
from svmtune.runtime.compiler import compiled, offset, pointers

_CELLS_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class LearnedMap:
    """Piecewise-linear maps of some columns, which are constant beyond their outermost knots.

    The features are each column's first map, then any second one, then linear combinations of the
    second ones. `shift` is added to them all, and gives them the signs that the kernel goes by.
    """

    n_features_in: int
    columns: np.ndarray
    starts: np.ndarray  # Where each column's knots start, and where the last one's end.
    knots: np.ndarray
    values: np.ndarray  # (1 or 2 maps, knots)
    combinations: np.ndarray  # (columns, combinations)
    shift: np.ndarray
    amplitudes: tuple[float, float]  # The kernel's `a` and `b`.

    @property
    def n_features_out(self) -> int:
        return len(self.shift)

    @property
    def sources(self) -> np.ndarray | None:
        return None if self.combinations.size else np.tile(self.columns, len(self.values))

    @property
    def kernel_values(self) -> dict[str, float]:
        return dict(zip("ab", self.amplitudes, strict=True))

    def __call__(self, X: Matrix) -> np.ndarray:
        features = np.empty((X.shape[0], self.n_features_out))
        height, n_mapped = _CELLS_AT_ONCE // len(self.columns) + 1, self.n_mapped
        for start in range(0, X.shape[0], height):
            rows = np.ascontiguousarray(dense(X[start : start + height][:, self.columns]), float)
            out = features[start : start + height]
            _interpolate(rows, self.starts, self.knots, self.values, self._slopes, out)
            if self.combinations.size:
                out[:, n_mapped:] = out[:, len(self.columns) : n_mapped] @ self.combinations
        features += self.shift
        return features

    @property
    def n_mapped(self) -> int:
        """The number of features before the combinations."""
        return len(self.values) * len(self.columns)

    @cached_property
    def _slopes(self) -> np.ndarray:
        """Each map's slope from each knot on."""
        slopes = np.zeros(self.values.shape)
        for start, end in pairwise(self.starts):
            rises = np.diff(self.values[:, start:end])
            slopes[:, start : end - 1] = rises / np.diff(self.knots[start:end])
        return slopes

    def as_ramps(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, sparse.csc_array, np.ndarray]:
        """The maps as `(clip(X[:, columns], lows, highs) - lows) @ slopes + first_values`."""
        owners = np.arange(len(self.columns)).repeat(np.diff(self.starts) - 1)
        lows = np.delete(np.arange(len(self.knots)), self.starts[1:] - 1)
        places = np.arange(len(lows)), owners
        slopes = sparse.hstack([sparse.csc_array((each[lows], places)) for each in self._slopes])
        first_values = self.values[:, self.starts[:-1]].ravel()
        ends = self.knots[lows], self.knots[lows + 1]
        return self.columns[owners], *ends, sparse.csc_array(slopes), first_values


@compiled
def _interpolate(
    rows: np.ndarray,
    starts: np.ndarray,
    knots: np.ndarray,
    values: np.ndarray,
    slopes: np.ndarray,
    out: np.ndarray,
) -> None:
    width, n_knots = rows.shape[1], len(knots)
    for i in range(len(rows)):
        row, features = offset(pointers(rows), i * width), offset(pointers(out), i * out.shape[1])
        for j in range(width):
            first, last = pointers(starts)[j], pointers(starts)[j + 1] - 1
            x, at = min(max(row[j], pointers(knots)[first]), pointers(knots)[last]), first
            for k in range(first + 1, last + 1):
                at += x >= pointers(knots)[k]
            for m in range(len(values)):
                rise = pointers(slopes)[m * n_knots + at] * (x - pointers(knots)[at])
                features[m * width + j] = pointers(values)[m * n_knots + at] + rise
