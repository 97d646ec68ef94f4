"""Rows with their targets and weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class Samples:
    X: Any  # A matrix, or whatever the preprocessor takes.
    y: np.ndarray
    weights: np.ndarray | None = None
    frame: Any = None  # The data frame that X was read from. Scorers may want its names and index.

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: np.ndarray) -> "Samples":
        weights = None if self.weights is None else self.weights[rows]
        frame = None if self.frame is None else take_rows(self.frame, rows)
        return Samples(take_rows(self.X, rows), self.y[rows], weights, frame)


def take_rows(X: Any, rows: np.ndarray) -> Any:
    if isinstance(X, list | tuple):
        return [X[row] for row in rows]
    if sparse.issparse(X):
        return X.tocsr()[rows]
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]
