"""Prediction intervals: conformal ones, from the held-out errors of rows with like predictions."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np

# A bin has this share of the rows, or at least this many. Each overlaps its neighbours by half.
_BIN_SHARE, _LEAST_BIN_ROWS = 1 / 8, 100
_MOST_RANKS, _MOST_CHECKED_ROWS = 1000, 4000


@dataclass(frozen=True)
class Intervals:
    """The sizes of one target's held-out errors, in bins of the prediction."""

    centres: np.ndarray  # Each bin's median prediction, ascending.
    # (bins, ranks), ascending. A new error is within the k-th with a chance of k / (ranks + 1).
    errors: np.ndarray

    @classmethod
    def fit(cls, predictions: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> Self:
        order, n_rows = np.argsort(predictions, kind="stable"), len(truth)
        size = min(max(int(_BIN_SHARE * n_rows), _LEAST_BIN_ROWS), n_rows)
        starts = np.linspace(0, n_rows - size, math.ceil(2 * n_rows / size) - 1).astype(int)
        # Few rows carry most of the weight if it is uneven, and only so many ranks can be told.
        n_ranks = min(max(round(size * weights.mean() ** 2 / (weights**2).mean()), 1), _MOST_RANKS)
        shares = (np.arange(n_ranks) + 1 - 1e-6) / n_ranks
        centres, errors = [], []
        for rows in (order[start : start + size] for start in starts):
            sizes = np.abs(truth[rows] - predictions[rows])
            centres.append(np.median(predictions[rows]))
            errors.append(np.quantile(sizes, shares, weights=weights[rows], method="inverted_cdf"))
        # Between two bins the reach is interpolated, which may hold more rows than either bin does.
        # So each rank takes the errors of the one that does hold its share.
        some, table = order[:: n_rows // _MOST_CHECKED_ROWS + 1], np.array(errors)
        reaches = [np.interp(predictions[some], centres, each) for each in table.T]
        held = (np.abs(truth - predictions)[some] <= reaches) @ weights[some] / weights[some].sum()
        ranks = np.minimum(np.searchsorted(held, shares), np.arange(n_ranks))
        return cls(np.array(centres), table[:, ranks])

    def around(self, predictions: np.ndarray, level: float) -> np.ndarray:
        """(rows, 2) of lower and upper bounds."""
        reach = np.interp(predictions, self.centres, self.errors[:, self.rank_for(level)])
        return predictions[:, None] + reach[:, None] * [-1, 1]

    def rank_for(self, level: Any) -> int:
        """The column of `errors` for a level, or a ValueError if there is none."""
        if not (isinstance(level, Real) and 0 < float(level) < 1):
            raise ValueError(f"An interval's level is between 0 and 1, such as 0.9; got {level!r}.")
        n_ranks = self.errors.shape[1]
        if (rank := max(math.ceil(float(level) * (n_ranks + 1) - 1e-9), 1)) > n_ranks:
            most = math.floor(1000 * n_ranks / (n_ranks + 1)) / 1000
            raise ValueError(
                f"This model's held-out rows are too few for a level above {most:g}; got {level!r}."
            )
        return rank - 1

    def usual_error(self, share: float) -> float:
        """The size that this share of all the errors stay within."""
        return float(np.quantile(self.errors, share))
