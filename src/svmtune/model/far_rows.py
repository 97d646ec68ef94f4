"""The check for new rows that lie beyond the reach of a model's kernel, or of its map."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from svmtune.data.samples import take_rows
from svmtune.features.learned_map import LearnedMap
from svmtune.features.steps import split_off_scaling
from svmtune.kernels.builtin import Kernel
from svmtune.kernels.points import FeaturePoints, dense
from svmtune.messages import counted, joined, shown_column
from svmtune.model.model import Model

_MOST_FAR_ROWS, _PREPROCESSED_STEP, _VANISHED = 128, 32, 1e-6
_SPREAD_ROWS = 128
# In widths of a column's map. Long tails reach the first now and then, but not in most rows.
_FAR_FOR_MOST, _FAR_FOR_ANY = 1, 10
_ADVICE = "Check the units, and look for codes of missing values."


def far_rows_message(model: Model, X: Any, names: Sequence[str | int] | None) -> str | None:
    """Say so if some rows lie where a learned map is constant, or where the kernel vanishes.

    `X` is what `model.predict` takes. Without `names`, its columns are counted from 0.
    """
    if model.schema.images:
        return None
    steps, last = split_off_scaling(model.steps)
    if isinstance(last, LearnedMap):
        return _beyond_map(replace(model, steps=steps), last, X, names)
    return _beyond_kernel(model, X, names)


def _beyond_map(
    before: Model, learned: LearnedMap, X: Any, names: Sequence[str | int] | None
) -> str | None:
    n_rows, sources = _count_rows(X), before.sources
    with np.errstate(all="ignore"):
        Z = before.features(X if sources is not None else _few_rows(X))
    low, high = learned.knots[learned.starts[:-1]], learned.knots[learned.starts[1:] - 1]
    least, most = (dense(end(axis=0)).ravel()[learned.columns] for end in (Z.min, Z.max))
    tried = np.flatnonzero(np.maximum(low - least, most - high) > _FAR_FOR_MOST * (high - low))
    values, low, high = dense(Z[:, learned.columns[tried]]), low[tried], high[tried]
    excess = np.maximum(low - values, values - high) / (high - low)
    is_out = excess > _FAR_FOR_MOST
    is_moved = (is_out.mean(axis=0) > 0.5) & (len(is_out) > 1)
    is_out = (is_out & is_moved) | (excess > _FAR_FOR_ANY)
    if not (count := round(is_out.any(axis=1).mean() * n_rows)):
        return None
    features = _worst_first(learned.columns[tried], is_out)
    start = _so_far(
        count, n_rows, sources is None, [] if sources is None else sources[features], names
    )
    return f"{start} that the model takes those values for the most extreme it knows. {_ADVICE}"


def _beyond_kernel(model: Model, X: Any, names: Sequence[str | int] | None) -> str | None:
    points, kernel, sources = model.svms[0].points, model.svms[0].kernel, model.sources
    can_vanish = not isinstance(kernel, Kernel) or kernel.is_exponential
    if not (can_vanish and isinstance(points, FeaturePoints) and len(points)):
        return None
    n_rows = _count_rows(X)
    if is_opaque := sources is None:
        X = _few_rows(X)
    elif _stays_in_range(model, points, X):
        return None
    with np.errstate(all="ignore"):
        Z, is_sparse = model.features(X), sparse.issparse(points.vectors)
        moved = sparse.csr_matrix(Z) if is_sparse else dense(Z) - points.origin
        norms = FeaturePoints(None, moved, points.origin).squared_norms
        if not len(outside := np.flatnonzero(norms > 2 * points.squared_norms.max())):
            return None
        tried = outside[:: len(outside) // _MOST_FAR_ROWS + 1]
        far = tried[np.abs(kernel.against(points, Z[tried])).max(axis=1) < _VANISHED]
    if not len(far):
        return None
    features = np.unique(moved[far].indices) if is_sparse else np.arange(Z.shape[1])
    # A narrow kernel vanishes between ordinary rows too. Those stay near the training range.
    is_out = _are_out_of_range(points.vectors[:, features], dense(moved[far][:, features]))
    if not (count := int(is_out.any(axis=1).sum())):
        return None
    positions = [] if sources is None else sources[_worst_first(features, is_out)]
    count = round(count * len(outside) / len(tried) * n_rows / Z.shape[0])
    start = _so_far(count, n_rows, is_opaque or len(tried) < len(outside), positions, names)
    return (
        f"{start} that the model returns its intercept, the same guess for any such row. {_ADVICE}"
    )


def _count_rows(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def _few_rows(X: Any) -> Any:
    """A preprocessor may cost more than the SVM, so it sees only a few rows again."""
    return take_rows(X, np.arange(0, _count_rows(X), _PREPROCESSED_STEP))


def _worst_first(features: np.ndarray, is_out: np.ndarray) -> np.ndarray:
    return features[np.argsort(-is_out.sum(axis=0), kind="stable")[: is_out.any(axis=0).sum()]]


def _so_far(
    count: int, n_rows: int, is_estimate: bool, positions: Any, names: Sequence[str | int] | None
) -> str:
    columns = [int(column) if names is None else names[column] for column in positions]
    where = f" in column{'s' * (len(columns) > 1)} {joined(map(shown_column, columns))}"
    about = "About " * (count < n_rows and is_estimate)
    return (
        f"{about}{count:,} of {counted(n_rows, 'row')} {'is' if count == 1 else 'are'} so far from "
        f"the training data{where * bool(columns)}"
    )


def _are_out_of_range(vectors: Any, values: np.ndarray) -> np.ndarray:
    low, high = (dense(end(axis=0)).ravel() for end in (vectors.min, vectors.max))
    excess = np.maximum(low - values, values - high)
    return excess > np.maximum(high - low, np.median(high - low))


def _stays_in_range(model: Model, points: FeaturePoints, X: Any) -> bool:
    """Clear many rows by those with a column's extremes, so that not all are transformed twice."""
    is_numbers = isinstance(X, np.ndarray) and X.dtype.kind == "f" and X.ndim == 2
    if not is_numbers or len(X) < 4 * (_SPREAD_ROWS + 2 * X.shape[1]):
        return False
    if sparse.issparse(points.vectors) or model.schema.gap_codes:  # A code may hide an extreme.
        return False
    extremes = [(end.reduce(X) == X).argmax(axis=0) for end in (np.fmin, np.fmax)]
    rows = np.concatenate([*extremes, np.arange(0, len(X), len(X) // _SPREAD_ROWS)])
    with np.errstate(all="ignore"):
        moved = dense(model.features(X[rows])) - points.origin
        return not _are_out_of_range(points.vectors, moved).any()
