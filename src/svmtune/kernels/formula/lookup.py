"""Sums over features that take few values, such as pixels or counts, from a table of all terms."""

from typing import NamedTuple

import numpy as np

from svmtune.runtime.compiler import compiled
from svmtune.runtime.pointers import offset, pointers

_MAX_LEVELS = 256


class Levels(NamedTuple):
    """Some rows, as positions in the list of their distinct values."""

    values: np.ndarray
    codes: np.ndarray
    usual: int  # The commonest code.


def levels_of(rows: np.ndarray) -> Levels | None:
    if len(np.unique(rows.flat[: 16 * _MAX_LEVELS])) > _MAX_LEVELS:  # Saves sorting them all.
        return None
    values, counts = np.unique(rows, return_counts=True)
    if not 0 < len(values) <= _MAX_LEVELS:
        return None
    return Levels(values, np.searchsorted(values, rows).astype(np.uint8), int(counts.argmax()))


def looked_up_sums(table: np.ndarray, left: Levels, right: Levels) -> np.ndarray:
    """`table` has a finite term for each left value with each right one."""
    sums = (left.codes == left.usual).astype(float) @ table[left.usual].take(right.codes).T
    lefts, columns = (np.ascontiguousarray(codes) for codes in (left.codes, right.codes.T))
    places = np.empty(len(columns), np.int64)
    _add_unusual_terms(np.ascontiguousarray(table), lefts, left.usual, columns, places, sums)
    return sums


@compiled
def _add_unusual_terms(
    table: np.ndarray,
    left: np.ndarray,
    usual: int,
    columns: np.ndarray,
    places: np.ndarray,
    sums: np.ndarray,
) -> None:
    terms, codes = pointers(table), pointers(columns)
    n_levels, width = table.shape[1], columns.shape[1]
    for i in range(len(left)):
        row, out, count = left[i], offset(pointers(sums), i * width), 0
        for feature in range(len(row)):
            places[count] = feature
            count += row[feature] != usual
        # Four features at a time, so that the sums are read and written a quarter as often.
        for n in range(0, count - 3, 4):
            a, b, c, d = places[n], places[n + 1], places[n + 2], places[n + 3]
            ta, tb = offset(terms, row[a] * n_levels), offset(terms, row[b] * n_levels)
            tc, td = offset(terms, row[c] * n_levels), offset(terms, row[d] * n_levels)
            ca, cb = offset(codes, a * width), offset(codes, b * width)
            cc, cd = offset(codes, c * width), offset(codes, d * width)
            for j in range(width):
                out[j] += (ta[ca[j]] + tb[cb[j]]) + (tc[cc[j]] + td[cd[j]])
        for n in range(count - count % 4, count):
            ta, ca = offset(terms, row[places[n]] * n_levels), offset(codes, places[n] * width)
            for j in range(width):
                out[j] += ta[ca[j]]
