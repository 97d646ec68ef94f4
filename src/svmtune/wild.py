"""The one definition of a wild value, for the cells of a column and for targets alike.

A value is wild if it is one of very few, and lies several whole ranges of all the other values
beyond them. The longer a tail those others have of their own, the further out it must lie, so the
largest of some incomes or insurance claims is not wild.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

# In fewer values, any gap may be chance. A column's usual value, such as 0, counts only once.
_LEAST_VALUES = 16
_RANGES = 4  # The least gap between a wild value and the others, in ranges of those.
_RANGES_IF_MOSTLY_ONE = 100  # Such a column is all tail, like an edge pixel or a word's count.
_BULK = 0.9  # The share of the values against whose range a tail is measured.
_CELLS_AT_ONCE = 1 << 20


class WildCells(NamedTuple):
    """Where the wild values of a matrix are, column by column."""

    rows: np.ndarray
    columns: np.ndarray
    medians: np.ndarray  # Of each cell's column.


def most_wild(n_values: int) -> int:
    """How many of a column's values can be wild. More are a part of the data, however far out."""
    return math.isqrt(n_values) // 4 + 1


def wild_cells(X: Any) -> WildCells:
    """The wild values in the columns of an array or a CSR matrix. A vector is one column."""
    X = X[:, None] if X.ndim == 1 else X
    found = [WildCells(np.empty(0, int), np.empty(0, int), np.empty(0))]
    if X.shape[0] > _LEAST_VALUES:
        with np.errstate(all="ignore"):  # A gap that overflows is wide enough.
            suspects = _sparse_suspects(X) if sparse.issparse(X) else _dense_suspects(X)
            width = _CELLS_AT_ONCE // X.shape[0] + 1
            for start in range(0, len(suspects), width):
                part = X[:, (some := suspects[start : start + width])]
                cells = _wild_in((part.toarray() if sparse.issparse(X) else part).T.astype(float))
                found.append(cells._replace(columns=some[cells.columns]))
    return WildCells(*map(np.concatenate, zip(*found, strict=True)))


def tamed(X: Any, cells: WildCells | None = None) -> Any:
    """A copy for taking statistics, with its column's median in place of each wild value.

    If there is none, it is X itself.
    """
    rows, columns, medians = wild_cells(X) if cells is None else cells
    if not len(rows):
        return X
    if not sparse.issparse(X):
        X = X.astype(float)
        X[(rows, columns)[: X.ndim]] = medians
        return X
    # Sums leave the structure to SciPy, which matters where a zero is the wild value.
    wild = sparse.csr_matrix((np.ravel(X[rows, columns]), (rows, columns)), X.shape)
    return X - wild + sparse.csr_matrix((medians, (rows, columns)), X.shape)


def _wild_in(columns: np.ndarray) -> WildCells:
    """The definition itself, for an array of shape (columns, rows)."""
    count, each = columns.shape[1], np.arange(len(columns))[:, None]
    medians = np.partition(columns, count // 2)[:, [count // 2]]
    outwards = columns[each, np.argsort(np.abs(columns - medians), kind="stable")]
    lows, highs = np.minimum.accumulate(outwards, axis=1), np.maximum.accumulate(outwards, axis=1)
    ranges = highs - lows  # Of the values up to each.
    last = np.arange(count - most_wild(count), count) - 1  # Where the ordinary values may end.
    gaps = np.maximum(lows[:, last] - outwards[:, last + 1], outwards[:, last + 1] - highs[:, last])
    # The median counts only once, so that a column of mostly zeros is judged by its other values.
    repeats = np.count_nonzero(columns == medians, axis=1, keepdims=True) - 1
    bulk = repeats + (_BULK * (last - repeats)).astype(int)
    # The root leaves a slip of three decimal places wild even in a log-normal column.
    tails = np.sqrt(ranges[:, last] / ranges[each, bulk])
    least = np.where(2 * (repeats + 1) > count, _RANGES_IF_MOSTLY_ONE, _RANGES)
    is_end = (gaps > least * tails * ranges[:, last]) & (last - repeats + 1 >= _LEAST_VALUES)
    ends = np.where(is_end.any(axis=1), last[is_end.argmax(axis=1)], count - 1)[:, None]
    found, rows = np.nonzero((columns < lows[each, ends]) | (columns > highs[each, ends]))
    return WildCells(rows, found, medians[found, 0])


def _may_be_wild(n_far: np.ndarray, n_unusual: np.ndarray, most: int) -> np.ndarray:
    """Whether few values are far from the usual one, and enough others are ordinary."""
    return (n_far <= most) & (n_unusual - n_far >= _LEAST_VALUES - 1)


def _dense_suspects(X: np.ndarray) -> np.ndarray:
    """The columns that may hold a wild value, which are few.

    Seen from any ordinary value, the other ordinary ones are within one range, and a wild one is
    more than `_RANGES` away. So very few values come within that factor of the furthest.
    """
    most = most_wild(len(X))
    some = X[:: max(len(X) // (8 * most), 1)].astype(float)
    usual = np.sort(some, axis=0)[len(some) // 2]
    reach = np.maximum(X.max(axis=0) - usual, usual - X.min(axis=0)) / _RANGES
    # A few rows clear most columns.
    columns = np.flatnonzero((reach > 0) & ((np.abs(some - usual) > reach).sum(axis=0) <= most))
    if not len(columns):
        return columns
    n_far, n_unusual = np.zeros((2, len(columns)), int)
    for rows in np.array_split(X, len(X) * len(columns) // _CELLS_AT_ONCE + 1):
        distances = np.abs(rows[:, columns] - usual[columns])
        n_far += np.count_nonzero(distances > reach[columns], axis=0)
        n_unusual += np.count_nonzero(distances, axis=0)
    return columns[_may_be_wild(n_far, n_unusual, most)]


def _sparse_suspects(X: Any) -> np.ndarray:
    """The same for a sparse matrix, where 0 is an ordinary value unless a column is nearly full."""
    (n_rows, width), most, sizes = X.shape, most_wild(X.shape[0]), np.abs(X.data)
    n_unusual, reach = np.bincount(X.indices[sizes > 0], minlength=width), np.zeros(width)
    np.maximum.at(reach, X.indices, sizes)
    reach /= _RANGES
    n_far = np.bincount(X.indices[sizes > reach[X.indices]], minlength=width)
    is_suspect = _may_be_wild(n_far, n_unusual, most)
    if len(full := np.flatnonzero(n_rows - n_unusual <= most)):
        is_suspect[full[_dense_suspects(X[:, full].toarray())]] = True
    return np.flatnonzero(is_suspect)
