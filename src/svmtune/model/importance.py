"""Permutation importance: how much a model's loss on held-out rows rises without each column."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from svmtune.data.any_frame import as_frame
from svmtune.data.documents import values_of
from svmtune.features.learned_map import LearnedMap
from svmtune.features.steps import apply_steps, sources_of
from svmtune.kernels.builtin import Kernel
from svmtune.kernels.catalogue import measure_of
from svmtune.kernels.learned import LearnedKernel, distances, parts_of
from svmtune.kernels.points import FeaturePoints, Measure, dense
from svmtune.model.model import Model
from svmtune.svm.local import LocalSVM
from svmtune.svm.model import leads_of, pair_sums

MOST_COLUMNS = 300  # Of more, only those with the most weight in the model are tried.
_METRICS: dict[Measure | None, str] = {
    Measure.SQUARED_DISTANCE: "sqeuclidean",
    Measure.MANHATTAN_DISTANCE: "cityblock",
}


def rises_in_loss(model: Model, X: Any, y: np.ndarray, donors: Any) -> dict[int, np.ndarray]:
    """For each column, each row's rise in loss when it takes that value from its donor row."""
    loss = _losses(model, model.margins(X), y)
    (svm, *others), sources = model.svms, model.sources
    is_dense = not (model.is_sparse and model.fills_gaps)  # A table's words are slow in `cdist`.
    if isinstance(svm, LocalSVM):
        changed = _margins_in_cells(model, X, donors)
    elif not others and isinstance(svm.kernel, LearnedKernel):
        changed = _margins_by_learned_distances(model, X, donors)
    elif sources is not None and is_dense and not others and measure_of(svm.kernel) in _METRICS:
        changed = _margins_by_distances(model, X, donors, sources)
    else:
        changed = _margins_by_predicting(model, X, donors)
    return {column: _losses(model, margins, y) - loss for column, margins in changed}


def _losses(model: Model, margins: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The squared error, or for classes the squared hinge, which is steadier than a count."""
    if model.labels is not None:
        return (1 - leads_of(margins, model.labels, y)).clip(0) ** 2
    targets = y.reshape(len(y), -1)
    if model.is_multilabel:
        return ((1 - margins * (2 * targets - 1)).clip(0) ** 2).mean(axis=1)
    # Each target counts alike, whatever its units.
    units = np.abs(model.svms[0].dual_coef).max(axis=1, initial=0) if model.n_targets > 1 else 1
    return (((margins - targets) / np.where(units, units, 1)) ** 2).mean(axis=1)


def _margins_by_predicting(model: Model, X: Any, donors: Any) -> Iterator[tuple[int, np.ndarray]]:
    for column, changed in _with_donated_values(X, donors, _likeliest_columns(model, X.shape[1])):
        yield column, model.margins(changed)


def _margins_in_cells(model: Model, X: Any, donors: Any) -> Iterator[tuple[int, np.ndarray]]:
    """The same margins from one pass over the cells, for the rows that a column changes."""
    (svm,), own = model.svms, model.features(X)
    columns, rows, features = _likeliest_columns(model, X.shape[1]), [], []
    for _, changed in _with_donated_values(X, donors, columns):
        changed = model.features(changed)
        rows.append(np.flatnonzero(np.ravel((changed != own).sum(axis=1))))
        features.append(changed[rows[-1]])
    stack = partial(sparse.vstack, format="csr") if sparse.issparse(own) else np.vstack
    found = svm.margins(stack([own, *features]), model.n_jobs)
    usual, *parts = np.split(found, np.cumsum([own.shape[0], *map(len, rows[:-1])]))
    for column, some, part in zip(columns, rows, parts, strict=True):
        margins = usual.copy()
        margins[some] = part
        yield column, margins


def _margins_by_learned_distances(
    model: Model, X: Any, donors: Any
) -> Iterator[tuple[int, np.ndarray]]:
    """The same margins for a learned kernel, where a column changes only a few of the features."""
    (svm,), (*first_steps, learned) = model.svms, model.steps
    assert isinstance(learned, LearnedMap)
    assert isinstance(svm.points, FeaturePoints)
    own, given = (
        dense(apply_steps(tuple(first_steps), each)[:, learned.columns]) for each in (X, donors)
    )
    narrow = replace(learned, columns=np.arange(len(learned.columns)))
    features, vectors = narrow(own), svm.points.vectors
    manhattans, squares = distances(*parts_of(features, vectors, np.float32))
    unit, coefficients = _in_float32(svm.dual_coef)
    sources = sources_of(tuple(first_steps), X.shape[1])

    def changes() -> Iterator[tuple[int, np.ndarray]]:
        if sources is None:
            for column, changed in _with_donated_values(X, donors, range(X.shape[1])):
                yield column, model.features(changed)
        else:
            for column in np.unique(sources[learned.columns]).tolist():
                yield column, narrow(np.where(sources[learned.columns] == column, given, own))

    for column, changed in changes():
        moved = (changed != features).any(axis=0)
        before, after = (
            distances(*parts_of(each[:, moved], vectors[:, moved], np.float32))
            for each in (features, changed)
        )
        values = svm.kernel.at(manhattans + after[0] - before[0], squares + after[1] - before[1])
        yield column, unit * pair_sums(values, svm.starts, coefficients) + svm.intercept


def _in_float32(values: np.ndarray) -> tuple[float, np.ndarray]:
    """A unit, and the values in it. A target's own units may be beyond float32."""
    unit = float(np.abs(values).max(initial=1e-300))
    return unit, (values / unit).astype(np.float32)


def _with_donated_values(X: Any, donors: Any, columns: Iterable[int]) -> Iterator[tuple[int, Any]]:
    frame, given = as_frame(X), as_frame(donors)
    for column in columns:
        if sparse.issparse(X):
            only = sparse.diags_array((np.arange(X.shape[1]) == column).astype(float))
            changed = sparse.csr_matrix(X + (donors - X) @ only)
        elif hasattr(X, "iloc"):
            changed = X.copy()
            changed.isetitem(column, donors.iloc[:, column].array)
        elif frame is not None and given is not None:
            changed = frame.with_columns(given[:, column]).to_native()
        else:
            changed = X.copy() if isinstance(X, np.ndarray) else replace(X, values=X.values.copy())
            values_of(changed)[:, column] = values_of(donors)[:, column]
        yield column, changed


def _margins_by_distances(
    model: Model, X: Any, donors: Any, sources: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
    """The same margins for an RBF or Laplacian kernel, where a column is one term of a distance."""
    from scipy.spatial.distance import cdist  # Slow to import.

    (svm,), own, given = model.svms, model.features(X), model.features(donors)
    kernel, points = svm.kernel, svm.points
    assert isinstance(kernel, Kernel)
    assert isinstance(points, FeaturePoints)
    metric = _METRICS[measure_of(kernel)]
    exponents = np.log(kernel.against(points, own).clip(1e-300)).astype(np.float32)
    unit, coefficients = _in_float32(svm.dual_coef)
    for column in _likeliest_columns(model, X.shape[1]):
        features = np.flatnonzero(sources == column)
        if not (len(features) and len(points)):
            continue
        vectors = dense(points.vectors[:, features]) + points.origin[features]
        both = np.vstack([dense(own[:, features]), dense(given[:, features])])
        distinct, codes = np.unique(both, axis=0, return_inverse=True)
        terms = (kernel.gamma * cdist(distinct, vectors, metric)).astype(np.float32)
        before, after = codes.reshape(2, -1)
        values = terms[before]
        values -= terms[after]
        values += exponents
        np.exp(values.clip(-80, 0, out=values), out=values)
        yield column, unit * pair_sums(values, svm.starts, coefficients) + svm.intercept


def _likeliest_columns(model: Model, n_columns: int) -> list[int]:
    if n_columns <= MOST_COLUMNS:
        return [*range(n_columns)]
    svm, sources = model.svms[0], model.sources
    if isinstance(learned := model.steps[-1] if model.steps else None, LearnedMap):
        before = sources_of(model.steps[:-1], n_columns)
        return np.unique(np.asarray(before)[learned.columns]).tolist()
    assert sources is not None
    if isinstance(svm, LocalSVM):
        svm = svm.cell(int(np.diff(svm.cell_starts).argmax()))
    assert isinstance(svm.points, FeaturePoints)
    # The weights that a linear model with the same coefficients would have.
    weights = pair_sums(svm.points.vectors.T, svm.starts, svm.dual_coef)
    by_column = np.bincount(sources, (weights**2).sum(axis=1), n_columns)
    return np.sort(np.argsort(-by_column, kind="stable")[:MOST_COLUMNS]).tolist()
