"""The two common sums over features that are no matrix product, between all pairs of rows."""

from typing import Any

import numpy as np

from svmtune.runtime.compiler import compiled, subroutine
from svmtune.runtime.lanes import LANES, absolute, aligned_empty, like, load, padded, total
from svmtune.runtime.pointers import offset, pointers

_ROWS_AT_ONCE = 4


def manhattan(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return _pairwise(left, right, of_minima=False)


def overlaps(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The sums of minima."""
    sums = _pairwise(left, right, of_minima=True)
    sums[np.isnan(left).any(axis=1)] = np.nan  # A vector minimum passes on NaN from the right only.
    return sums


def _pairwise(left: np.ndarray, right: np.ndarray, *, of_minima: bool) -> np.ndarray:
    lefts, rights = _padded(left), _padded(right)
    sums = np.empty((len(lefts), len(rights)))
    _sum_over_features(lefts, rights, of_minima, sums)
    return sums[: len(left), : len(right)]


def _padded(X: np.ndarray) -> np.ndarray:
    result = aligned_empty((len(X) + -len(X) % _ROWS_AT_ONCE, padded(X.shape[1])), float)
    result[: len(X), : X.shape[1]], result[len(X) :], result[:, X.shape[1] :] = X, 0, 0
    return result


@subroutine
def _term(a: Any, b: Any, of_minima: bool) -> Any:
    return min(a, b) if of_minima else absolute(a - b)


@compiled
def _sum_over_features(
    left: np.ndarray, right: np.ndarray, of_minima: bool, out: np.ndarray
) -> None:
    width = left.shape[1]
    for i in range(0, len(left), _ROWS_AT_ONCE):  # They stay in cache while `right` streams by.
        rows = offset(pointers(left), i * width)
        for j in range(len(right)):
            other = offset(pointers(right), j * width)
            s0 = s1 = s2 = s3 = like(rows, 0)
            for k in range(0, width, LANES):
                b = load(other, k)
                s0 += _term(load(rows, k), b, of_minima)
                s1 += _term(load(rows, width + k), b, of_minima)
                s2 += _term(load(rows, 2 * width + k), b, of_minima)
                s3 += _term(load(rows, 3 * width + k), b, of_minima)
            out[i, j], out[i + 1, j] = total(s0), total(s1)
            out[i + 2, j], out[i + 3, j] = total(s2), total(s3)
