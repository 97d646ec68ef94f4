"""Sums over features that take few values, or mostly one, as pixels and counts do."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from svmtune.kernels.formula.interpreter import interpret
from svmtune.kernels.formula.program import Program, mirrored_and_masked
from svmtune.runtime.compiler import compiled, offset, pointers

Values = Any  # A float or an array.

_MAX_LEVELS = 256

# The share of usual values from which two passes over the others beat one pass over all.
_WORTH_TWO_PASSES = 0.65
_SAMPLE_ROWS = 15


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
    """Sum terms from a table, which has a finite term for each pair of levels."""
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


def sum_over_features(
    program: Program,
    xs: Sequence[np.ndarray],
    ys: Sequence[np.ndarray],
    pairs: Sequence[Values],
    shape: tuple[int, int, int],
) -> np.ndarray:
    """Run a program on the values of its inputs. `shape` is (left rows, right rows, features)."""
    n_rows, n_columns, n_features = shape
    x, y = np.reshape(xs, (-1, n_rows, n_features)), np.reshape(ys, (-1, n_columns, n_features))
    scalars = [np.broadcast_to(values, (n_rows, n_columns)) for values in pairs]
    if all(values.strides[0] == 0 for values in scalars):
        usual = _middle(_some_rows(x))
        return interpret(program, x, y, scalars, (x == usual).all(axis=0), usual)
    return _with_terms_of_their_own(program, x, y, scalars)


def _with_terms_of_their_own(
    program: Program, x: np.ndarray, y: np.ndarray, scalars: list[np.ndarray]
) -> np.ndarray:
    """Sum where no two pairs share a term, but a pair's features with two usual values do."""
    usual_x, usual_y = (_middle(_middle(_some_rows(each)), axis=2) for each in (x, y))
    in_x, in_y = (x == usual_x).all(axis=0), (y == usual_y).all(axis=0)
    if in_x.mean() + in_y.mean() < 2 * _WORTH_TWO_PASSES:
        return interpret(program, x, y, scalars, np.zeros_like(in_x))
    where_x_differs = interpret(program, x, y, scalars, in_x)
    masked = np.concatenate([np.broadcast_to(usual_x, x.shape), in_x[None]])
    turned = [values.T for values in scalars]
    where_y_alone_differs = interpret(mirrored_and_masked(program), y, masked, turned, in_y).T
    one_x, one_y = usual_x.repeat(len(in_x), axis=1), usual_y.repeat(len(in_y), axis=1)
    term = interpret(program, one_x, one_y, scalars, np.zeros((len(in_x), 1), bool))
    counts = in_x.astype(np.float32) @ in_y.T.astype(np.float32)
    return where_x_differs + where_y_alone_differs + np.where(counts > 0, counts * term, 0)


def _some_rows(layers: np.ndarray) -> np.ndarray:
    return layers[:, :: layers.shape[1] // _SAMPLE_ROWS + 1]


def _middle(layers: np.ndarray, axis: int = 1) -> np.ndarray:
    """A median that is one of the values. Any value that holds a majority is it."""
    return np.sort(layers, axis).take([layers.shape[axis] // 2], axis)
