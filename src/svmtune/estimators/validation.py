"""Turns what users pass into the float64 arrays and CSR matrices that the engine takes."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from svmtune.data.any_frame import as_frame, as_series, column_values, with_columns_named
from svmtune.data.findings import DataWarning
from svmtune.data.frames import code_table, is_raw_frame, read_frame, refuse_lone_texts
from svmtune.data.samples import Samples
from svmtune.data.schema import Schema
from svmtune.data.time_columns import seconds_of
from svmtune.estimators.encoders import TableEncoder
from svmtune.features.encoding import TableEncoding
from svmtune.kernels.catalogue import KernelSpec, family
from svmtune.kernels.points import Matrix, dense
from svmtune.model.far_rows import far_rows_message
from svmtune.model.model import Model
from svmtune.svm.variants import Multilabel, variant_of

_FITTED = ("_model", "_result", "_svm_params", "_classes", "_held_out", "_is_step")


def _forget_fit(estimator: BaseEstimator) -> None:
    """Remove the last fit, so that one which fails or is interrupted leaves nothing of it."""
    for name in [*vars(estimator)]:
        if name.endswith("_") or name in _FITTED:
            delattr(estimator, name)


def training_samples(
    estimator: BaseEstimator, X: Any, y: Any, sample_weight: Any, kernel: KernelSpec
) -> Samples:
    """Check what was passed to `fit`, and note the columns in the estimator."""
    _forget_fit(estimator)
    family(kernel)
    X, y = in_known_library(X), _with_own_type(y)
    if getattr(estimator, "preprocessor", None) is not None:  # It may take anything.
        return _unchecked_samples(estimator, X, y, sample_weight)
    refuse_lone_texts(X)
    kinds = getattr(estimator, "column_kinds", None)
    if kernel != "precomputed" and (is_raw_frame(X) or (kinds and not sparse.issparse(X))):
        samples = _unchecked_samples(estimator, X, y, sample_weight)
        schema, coded = read_frame(X, kinds)
        return replace(samples, X=coded, frame=X, schema=schema, origin="frame")
    frame, y = None if as_frame(X) is None else X, dense(y)
    X, y = validate_data(
        estimator, X, y, accept_sparse="csr", dtype=np.float64, multi_output=_is_many(y)
    )
    y, weights = _targets(estimator, y), _weights(sample_weight, len(y))
    if kernel == "precomputed":
        # A fault in the target is the plainer one, so it is reported first.
        variant_of(estimator._formulation, y).of(y if weights is None else y[weights > 0])
        _check_kernel_matrix(X)
    samples = Samples(canonical_matrix(X), y, weights, frame, schema=_plain_schema(estimator, X))
    if frame is None or kernel == "precomputed" or sparse.issparse(X):
        return samples
    return replace(samples, X=np.ascontiguousarray(X), origin="frame")


def _unchecked_samples(estimator: BaseEstimator, X: Any, y: Any, sample_weight: Any) -> Samples:
    """Samples with X as it is, which may hold text, categories or gaps."""
    validate_data(estimator, X, y, skip_check_array=True)
    y = check_array(dense(y), ensure_2d=False, dtype=None, input_name="y")
    y = y if _is_many(y) else column_or_1d(y, warn=True)
    check_consistent_length(X, y)
    weights = _weights(sample_weight, len(y))
    return Samples(X, _targets(estimator, y), weights, schema=_plain_schema(estimator, X))


def names_of_targets(y: Any) -> tuple[str, ...]:
    """The names of a data frame's columns, or that of a series, if they are text."""
    names: list[Any] = [*y.columns] if hasattr(y, "columns") else [getattr(y, "name", None)]
    return tuple(names) if all(isinstance(name, str) and name for name in names) else ()


def _plain_schema(estimator: BaseEstimator, X: Any) -> Schema:
    names = getattr(estimator, "feature_names_in_", None)
    schema = Schema.plain(getattr(estimator, "n_features_in_", 0), names)
    return replace(schema, sparse=sparse.issparse(X))


def new_rows(estimator: BaseEstimator, model: Model, X: Any) -> Any:
    """Check the rows to predict, and return them as the estimator's model takes them."""
    if model.steps and isinstance(model.steps[0], TableEncoding):
        return code_table(X, model.schema)
    first = next(iter(model.steps), None)
    is_free = model.schema.images or getattr(first, "takes_any_input", False)
    if not is_free and _is_clean_array(estimator, X):
        return X.astype(np.float64, copy=False)
    X = matched_by_name(estimator, X, preprocessor=getattr(first, "transformer", None))
    if is_free:
        return X
    if getattr(estimator, "kernel", None) == "precomputed":
        n_rows = estimator.n_features_in_
        if (width := check_array(X, accept_sparse=True, input_name="X").shape[1]) != n_rows:
            raise ValueError(
                f"X has {width} features, but {type(estimator).__name__} is expecting {n_rows} "
                "features as input: a precomputed kernel has a column for each training row."
            )
    X = validate_data(estimator, X, accept_sparse="csr", dtype=np.float64, reset=False)
    return canonical_matrix(X)


def _is_clean_array(estimator: BaseEstimator, X: Any) -> bool:
    """Whether scikit-learn's checks, which take longer than one row's prediction, would pass X."""
    if not (type(X) is np.ndarray and X.dtype.kind in "fiu" and X.itemsize <= 8 and X.size):
        return False
    has_width = X.shape[1:] == (getattr(estimator, "n_features_in_", None),)
    return has_width and "feature_names_in_" not in vars(estimator) and bool(np.isfinite(X).all())


def matched_by_name(estimator: BaseEstimator, X: Any, preprocessor: Any) -> Any:
    """Give a data frame the columns that the estimator was fitted on, in their order."""
    while isinstance(preprocessor, Pipeline):
        preprocessor = preprocessor.steps[0][1]
    names = getattr(estimator, "feature_names_in_", None)
    # These find their columns by name, and know which they can do without. Others may not.
    if names is None or isinstance(preprocessor, ColumnTransformer | TableEncoder):
        return in_known_library(X)
    return with_columns_named(X, names)


def in_known_library(X: Any) -> Any:
    """Collect a lazy frame, and make a record batch a table, whose names scikit-learn can see."""
    return X if (frame := as_frame(X)) is None else frame.to_native()


def warn_if_far(model: Model, rows: Any) -> None:
    if message := far_rows_message(model, rows, model.schema.names):
        warnings.warn(message, DataWarning, stacklevel=4)


def checked_groups(groups: Any, y: np.ndarray) -> np.ndarray:
    groups = column_or_1d(groups)
    check_consistent_length(y, groups)
    for row, group in enumerate(groups.tolist()):
        # NaN equals nothing, so it would never count as shared. pandas' NA gives no truth value.
        is_itself = group == group
        if group is None or not (isinstance(is_itself, bool | np.bool_) and is_itself):
            raise ValueError(f"groups has no value for row {row}. Give it a group of its own.")
    return _sortable(groups, "groups")


def with_input_tags(tags: Tags, kernel: Any) -> Tags:
    tags.input_tags.sparse = True
    tags.input_tags.pairwise = kernel == "precomputed"
    return tags


def _with_own_type(y: Any) -> Any:
    """A column's values as NumPy has them. scikit-learn would make floats of nullable labels."""
    if (series := as_series(y)) is None:
        return y
    if series.null_count():
        row = int(series.is_null().to_numpy().argmax())
        raise ValueError(f"y has no value for row {row}: it is null or NaN. Leave such rows out.")
    values = column_values(series)
    if values.dtype.kind == "m":
        return seconds_of(values)
    is_plain = values.dtype == object and {*map(type, values)} <= {int, bool}
    return np.array(values.tolist()) if is_plain else values


def _is_many(y: Any) -> bool:
    shape = np.asarray(y).shape
    return len(shape) == 2 and shape[1] > 1


def _targets(estimator: BaseEstimator, y: np.ndarray) -> np.ndarray:
    """Labels may be of any type that sorts, but fractions are taken for a regression target."""
    if is_regressor(estimator):
        return check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
    if y.ndim == 2:
        return (Multilabel.of(y).targets.T > 0).astype(int)
    if y.dtype.kind == "f":
        check_classification_targets(y)
    return _sortable(y, "labels")


def _sortable(values: np.ndarray, name: str) -> np.ndarray:
    try:
        if values.dtype == object:
            np.unique(values)
    except TypeError as error:
        kinds = ", ".join(sorted({type(value).__name__ for value in values}))
        raise ValueError(f"The {name} cannot be sorted, because they mix {kinds}.") from error
    return values


def _weights(given: Any, n_rows: int) -> np.ndarray | None:
    if given is None:
        return None
    given = np.full(n_rows, given) if np.isscalar(given) else given
    weights = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight must have shape ({n_rows},); got {weights.shape}.")
    if weights.min() < 0:
        raise ValueError(f"sample_weight must not be negative; row {weights.argmin()} is.")
    if not weights.any():
        raise ValueError("sample_weight is zero for every row; some weight must be non-zero.")
    return weights


def _check_kernel_matrix(X: Matrix) -> None:
    if X.shape[0] != X.shape[1]:
        raise ValueError(f"A precomputed kernel must be a square matrix; got shape {X.shape}.")
    if abs(X - X.T).max() > 1e-5 * abs(X).max():
        raise ValueError("A precomputed kernel must be symmetric.")


def canonical_matrix(X: Matrix) -> Matrix:
    if not sparse.issparse(X):
        return X
    X = sparse.csr_matrix(X, copy=not X.has_canonical_format)
    X.sum_duplicates()
    return X
