"""The typical row, with which an explanation compares every other."""

from typing import Any

import numpy as np
from scipy import sparse

from svmtune.data.documents import RowsWithText, values_of
from svmtune.data.samples import Samples, take_rows

_MOST_ROWS = 5000


def typical_row(samples: Samples) -> np.ndarray | None:
    """Each column's median or commonest category, no words for free text, and 0 for sparse rows.

    A gap is typical where most numbers are missing, or no category is commoner.
    None if the rows are images, or something that only a user's preprocessor can read.
    """
    schema, rows = samples.schema, samples.counted_rows
    if sparse.issparse(X := samples.X):
        return np.zeros(X.shape[1])
    is_numbers = isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "biuf"
    if schema.images or not (is_numbers or isinstance(X, RowsWithText)):
        return None
    rows = np.random.default_rng(0).permutation(rows)[:_MOST_ROWS]
    values: Any = np.array(values_of(take_rows(X, rows)), float)
    weights = np.ones(len(rows)) if samples.weights is None else samples.weights[rows]
    for feature, code in schema.gap_codes:
        values[values[:, feature] == code, feature] = np.nan
    is_known = ~np.isnan(values)
    if samples.weights is None:
        places = ((is_known.sum(axis=0) - 1) // 2)[None]
        typical = np.take_along_axis(np.sort(values, axis=0), places, axis=0)[0]
    else:
        order = np.argsort(values, axis=0)
        totals = (weights[order] * np.take_along_axis(is_known, order, axis=0)).cumsum(axis=0)
        middles = np.take_along_axis(order, (totals < totals[-1] / 2).sum(axis=0)[None], axis=0)
        typical = np.take_along_axis(values, middles, axis=0)[0]
    gaps = weights @ ~is_known
    typical[gaps > weights.sum() / 2] = np.nan
    for feature in schema.categories:
        if (own := is_known[:, feature]).any():
            codes, members = np.unique(values[own, feature], return_inverse=True)
            totals = np.bincount(members, weights[own])
            typical[feature] = codes[totals.argmax()] if totals.max() >= gaps[feature] else np.nan
    typical[[*schema.free_text]] = np.nan
    typical[[*schema.dropped]] = 0  # An id is somebody's, and the model never reads it.
    return typical
