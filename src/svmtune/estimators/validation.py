"""Turns what users pass into the float64 arrays and CSR matrices that the engine takes."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from svmtune.kernels.catalogue import family
from svmtune.kernels.points import Matrix


def training_data(estimator: BaseEstimator, X: Any, y: Any) -> tuple[Matrix, np.ndarray]:
    family(estimator.kernel)
    X, y = validate_data(estimator, X, y, accept_sparse="csr", dtype=np.float64)
    _check_labels(y)
    if estimator.kernel == "precomputed":
        _check_kernel_matrix(X)
    return _canonical(X), y


def new_data(estimator: BaseEstimator, X: Any) -> Matrix:
    check_is_fitted(estimator)
    X = validate_data(estimator, X, accept_sparse="csr", dtype=np.float64, reset=False)
    return _canonical(X)


def with_input_tags(tags: Tags, kernel: Any) -> Tags:
    tags.input_tags.sparse = True
    tags.input_tags.pairwise = kernel == "precomputed"
    return tags


def _check_labels(y: np.ndarray) -> None:
    """Labels may be of any type that sorts, but fractions are taken for a regression target."""
    if y.dtype.kind == "f":
        check_classification_targets(y)
    elif y.dtype == object:
        try:
            np.unique(y)
        except TypeError as error:
            kinds = ", ".join(sorted({type(label).__name__ for label in y}))
            raise ValueError(f"The labels cannot be sorted, because they mix {kinds}.") from error


def _check_kernel_matrix(X: Matrix) -> None:
    if X.shape[0] != X.shape[1]:
        raise ValueError(f"A precomputed kernel must be a square matrix; got shape {X.shape}.")
    if abs(X - X.T).max() > 1e-5 * abs(X).max():
        raise ValueError("A precomputed kernel must be symmetric.")


def _canonical(X: Matrix) -> Matrix:
    if not sparse.issparse(X):
        return X
    X = sparse.csr_matrix(X, copy=not X.has_canonical_format)
    X.sum_duplicates()
    return X
