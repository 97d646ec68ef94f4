"""Sums over features that skip work where the features have one usual value, as pixels do."""

from collections.abc import Sequence

import numpy as np

from svmtune.kernels.formula.interpreter import interpret
from svmtune.kernels.formula.program import Program, mirrored_and_masked
from svmtune.kernels.formula.rowwise import Values

# The share of usual values from which two passes over the others beat one pass over all.
_WORTH_TWO_PASSES = 0.65
_SAMPLE_ROWS = 15


def sum_over_features(
    program: Program,
    xs: Sequence[np.ndarray],
    ys: Sequence[np.ndarray],
    pairs: Sequence[Values],
    shape: tuple[int, int, int],
) -> np.ndarray:
    """From the values of the program's inputs. `shape` is (left rows, right rows, features)."""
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
    """No two pairs share a term, but within a pair all features with two usual values do."""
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
