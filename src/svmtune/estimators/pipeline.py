"""A fitted model as a scikit-learn pipeline: `best_estimator_`, after a refit or from a file."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler
from sklearn.utils.validation import validate_data

from svmtune.estimators import svm as estimators
from svmtune.estimators.svm import SVM, CalibratedSVC, ThresholdSVC
from svmtune.features.scaling import NUMERIC, Scaling, indicators
from svmtune.kernels.points import FeaturePoints
from svmtune.tuning.model import Model
from svmtune.tuning.result import SearchResult


class SVMPipeline(Pipeline):
    """A pipeline that knows its input's columns although its first steps may be "passthrough"."""

    @property
    def n_features_in_(self) -> int:
        return self._first_step().n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self._first_step().feature_names_in_

    def _first_step(self) -> Any:
        return next((step for _, step in self.steps if step != "passthrough"), None)


class NumericScaler(StandardScaler):
    """A `StandardScaler` that leaves columns of nothing but 0 and 1 as they are."""

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        super().fit(X, y, sample_weight)
        is_kept = indicators(X.tocsr() if sparse.issparse(X) else np.asarray(X))
        self.mean_[is_kept], self.scale_[is_kept], self.var_[is_kept] = 0, 1, 1
        return self


class WeightedScaler(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """A scaling, and then a weight for each feature that is learned from the target."""

    def __init__(self, method: str | None, has_classes: bool) -> None:
        self.method, self.has_classes = method, has_classes

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=float, multi_output=True)
        return self.adopt(
            Scaling.fit_weighted(self.method, X, y, self.has_classes, np.ones(len(y)))
        )

    def adopt(self, scaling: Scaling) -> Self:
        self.scaling_, self.n_features_in_ = scaling, len(scaling.shift)
        return self

    def transform(self, X: Any) -> Any:
        return self.scaling_(validate_data(self, X, accept_sparse="csr", dtype=float, reset=False))


def pipeline_of(
    model: Model,
    preprocessor: Any,
    result: SearchResult,
    name: str,
    svm_params: dict[str, Any],
    names: Sequence[str] | None,
    width: int,
) -> Pipeline:
    """`name` is the SVM's class. `names` and `width` are those of the preprocessor's output."""
    if model.threshold:
        svm_params = svm_params | {"threshold": tuple(model.threshold)}
    if model.sigmoids is not None:
        svm: SVM = CalibratedSVC(sigmoids=model.sigmoids.tolist(), **svm_params)
    elif model.threshold:
        svm = ThresholdSVC(**svm_params)
    else:
        svm = getattr(estimators, name)(**svm_params)
    adopt_model(svm, model)
    svm.n_features_in_, svm._is_step = width, True
    scaler = _scaler(result, model) if model.scaling else "passthrough"
    if names is not None:
        (scaler if model.scaling else svm).feature_names_in_ = np.array(names, object)  # type: ignore[union-attr]
    return SVMPipeline([("preprocessor", preprocessor), ("scale", scaler), ("svm", svm)])


def adopt_model(svm: SVM, model: Model) -> None:
    """Give an estimator the fitted attributes of a model."""
    points, vectors = model.svm.points, np.empty((0, 0))
    if isinstance(points, FeaturePoints):
        vectors = (
            points.vectors if sparse.issparse(points.vectors) else points.vectors + points.origin
        )
        vectors = sparse.csr_matrix(vectors) if model.is_sparse else vectors
    svm._adopt(model.svm, vectors)


def scaling_of(scaler: Any) -> Scaling | None:
    """The numbers of a pipeline's "scale" step."""
    if isinstance(scaler, WeightedScaler):
        return scaler.scaling_
    if isinstance(scaler, MinMaxScaler):
        divisor = np.where(scaler.scale_ == 1, 1, scaler.data_range_)
        return Scaling(scaler.data_min_.astype(float), divisor.astype(float))
    if isinstance(scaler, StandardScaler | MaxAbsScaler):
        shift = scaler.mean_ if getattr(scaler, "with_mean", False) else 0 * scaler.scale_
        return Scaling(shift.astype(float), scaler.scale_.astype(float))
    return None


def _scaler(result: SearchResult, model: Model) -> Any:
    """A fitted scaler with the model's very numbers, so that predictions round the same way."""
    assert model.scaling
    shift, divisor = model.scaling.shift, model.scaling.divisor
    method = result.scale_of_best
    if result.is_weighted:
        return WeightedScaler(method, model.svm.labels is not None).adopt(model.scaling)
    if method == "minmax":
        scaler = MaxAbsScaler() if model.is_sparse else MinMaxScaler()
    else:
        has_indicators = method == NUMERIC and ((shift == 0) & (divisor == 1)).any()
        scaler = (NumericScaler if has_indicators else StandardScaler)(
            with_mean=not model.is_sparse
        )
    scaler.fit(np.array([shift, shift + divisor]))
    if isinstance(scaler, MinMaxScaler):
        scaler.scale_, scaler.data_range_ = 1 / divisor, divisor
        scaler.min_ = -shift * scaler.scale_
    else:
        scaler.scale_ = divisor
    if isinstance(scaler, StandardScaler):
        scaler.mean_, scaler.var_ = shift, divisor**2
    return scaler
