"""`best_estimator_`: a view of the fitted model as a scikit-learn pipeline, and the way back."""

from collections.abc import Sequence
from dataclasses import replace
from functools import wraps
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, is_regressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from svmtune.data.schema import Schema
from svmtune.estimators import svm as estimators
from svmtune.estimators.encoders import ImageEncoder, MapLearner, Projector, Reducer, TableEncoder
from svmtune.estimators.svm import SVM, CalibratedSVC, ThresholdSVC
from svmtune.estimators.transformer import TransformerStep
from svmtune.estimators.validation import matched_by_name
from svmtune.features.encoding import TableEncoding
from svmtune.features.learned_map import LearnedMap
from svmtune.features.projection import Projection
from svmtune.features.scaling import NUMERIC, Scaling, indicators
from svmtune.features.steps import Step, Steps, split_off_scaling
from svmtune.images.encoding import ImageEncoding
from svmtune.kernels.learned import LearnedKernel
from svmtune.model.model import Model
from svmtune.search.space import PREPROCESSOR
from svmtune.tuning.result import SearchResult
from svmtune.wild import tamed
from svmtune.workflow.settings import Settings


def _matching_names(name: str) -> Any:
    """The pipeline's method of this name, after a data frame's columns are put in order."""

    @available_if(lambda self: hasattr(super(SVMPipeline, self), name))
    @wraps(getattr(Pipeline, name))
    def method(self: "SVMPipeline", X: Any, *args: Any, **kwargs: Any) -> Any:
        X = matched_by_name(self, X, preprocessor=self._first_step())
        return getattr(super(SVMPipeline, self), name)(X, *args, **kwargs)

    return method


class SVMPipeline(Pipeline):
    """A pipeline that knows its input's columns although its first steps may be "passthrough".

    It matches a data frame's columns by name, as the search does.
    """

    _names: np.ndarray | None = None  # A user's preprocessor need not remember them.

    predict = _matching_names("predict")
    predict_proba = _matching_names("predict_proba")
    decision_function = _matching_names("decision_function")
    score = _matching_names("score")
    score_samples = _matching_names("score_samples")
    transform = _matching_names("transform")

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        seen = BaseEstimator()
        validate_data(seen, X, skip_check_array=True)
        self._names = getattr(seen, "feature_names_in_", None)
        return super().fit(X, y, **params)

    def set_output(self, *, transform: str | None = None) -> Self:
        super().set_output(transform=transform)
        if transform is not None and self.__sklearn_is_fitted__():
            self._expect_names(transform != "default")
        return self

    def _expect_names(self, are_given: bool) -> None:
        """Tell each step whether the one before gives a data frame, as a fit would have."""
        parts = [step for _, step in self.steps if step not in (None, "passthrough")]
        if isinstance(parts[0], Pipeline):
            parts[:1] = [step for _, step in parts[0].steps]
        for before, step in pairwise(parts):
            if isinstance(step, SVM | OneToOneFeatureMixin | MapLearner | Projector | Reducer):
                if are_given and hasattr(before, "get_feature_names_out"):
                    step.feature_names_in_ = before.get_feature_names_out()
                elif not are_given and hasattr(step, "feature_names_in_"):
                    del step.feature_names_in_

    @property
    def n_features_in_(self) -> int:
        return self._first_step().n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self._first_step().feature_names_in_ if self._names is None else self._names

    def _first_step(self) -> Any:
        return next((step for _, step in self.steps if step != "passthrough"), None)


class NumericScaler(StandardScaler):
    """A `StandardScaler` that ignores wild cells, and leaves columns of 0 and 1 as they are."""

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        super().fit(X, y, sample_weight)  # This checks X, and notes the names of its columns.
        given = X.tocsr() if sparse.issparse(X) else np.asarray(X, float)
        if (values := tamed(given)) is not given:
            plain = StandardScaler(with_mean=self.with_mean).fit(values, y, sample_weight)
            self.mean_, self.scale_, self.var_ = plain.mean_, plain.scale_, plain.var_
        is_kept = indicators(values)
        self.mean_[is_kept], self.scale_[is_kept], self.var_[is_kept] = 0, 1, 1
        return self


def pipeline_view(
    model: Model, search: Any, result: SearchResult, svm_name: str, svm_params: dict[str, Any]
) -> Pipeline:
    """The model's steps and its SVM as fitted estimators, which share its numbers."""
    steps, scaling = split_off_scaling(model.steps)
    names: Sequence[str] | None = model.schema.names
    transformers, width = [], model.schema.n_features
    for step in steps:
        transformer = _view_of(step, width, model, search, result)
        if isinstance(transformer, Projector | Reducer):
            _set_names(transformer, names)
        transformers.append(transformer)
        names = step.names if isinstance(step, TransformerStep) else None
        width = step.n_features_out
    preprocessor = (
        make_pipeline(*transformers)
        if len(transformers) > 1
        else next(iter(transformers), "passthrough")
    )
    svm = _svm_view(model, svm_name, svm_params)
    # A reduction has done the scaling already, so only feature weights can follow it.
    method = None if _reduction_step(model, search) else result.scale_of_best
    scaler = _scaler_view(scaling, method, model, result) if scaling else "passthrough"
    _set_names(scaler if scaling else svm, names)
    pipeline = SVMPipeline([("preprocessor", preprocessor), ("scale", scaler), ("svm", svm)])
    if steps and isinstance(steps[0], TransformerStep):
        pipeline._names = getattr(search, "feature_names_in_", None)
    if get_config()["transform_output"] != "default":
        pipeline._expect_names(are_given=True)
    return pipeline


def _view_of(step: Step, width: int, model: Model, search: Any, result: SearchResult) -> Any:
    if isinstance(step, TransformerStep):
        return step.transformer
    if isinstance(step, TableEncoding):
        settings = Settings(
            kernel=getattr(search, "kernel", None), scale=search.scale, space=search.space
        )
        encoder = TableEncoder(model.schema, settings.rescales_table, is_regressor(search))
        encoder.encoding_ = step
        return encoder
    if isinstance(step, ImageEncoding):
        return ImageEncoder(step)
    if step is not _reduction_step(model, search):
        return Projector(step, width)
    chosen = {
        n.removeprefix(PREPROCESSOR): v
        for n, v in result.best.params.items()
        if n.startswith(PREPROCESSOR)
    }
    reducer = Reducer(search.scale, has_classes=model.labels is not None, sizes=chosen)
    reducer.step_, reducer.n_features_in_ = step, width
    return reducer


def _reduction_step(model: Model, search: Any) -> Step | None:
    """The step that `select` and `pca` fitted, if the search has either."""
    if all(getattr(search, name, None) is None for name in ("select", "pca")):
        return None
    return next((step for step in reversed(model.steps) if isinstance(step, Projection)), None)


def _scaler_view(
    scaling: Scaling | LearnedMap, method: str | None, model: Model, result: SearchResult
) -> Any:
    """A scaler that holds the scaling's numbers, and whose clone would fit the same ones."""
    scaler: Any
    # Older files hold their feature weights in a scaling.
    if isinstance(scaling, LearnedMap) or result.is_weighted:
        is_for_own_kernel = isinstance(model.svms[0].kernel, LearnedKernel)
        scaler = MapLearner(model.labels is not None, is_for_own_kernel)
        scaler.step_ = scaling
        scaler.n_features_in_ = getattr(scaling, "n_features_in", scaling.n_features_out)
        return scaler
    shift, divisor = scaling.shift, scaling.divisor
    fitted: dict[str, Any]
    if method == "minmax" and model.is_sparse:
        scaler, fitted = MaxAbsScaler(), {"scale_": divisor, "max_abs_": divisor}
    elif method == "minmax":
        scaler, fitted = MinMaxScaler(), {"scale_": 1 / divisor, "min_": -shift * (1 / divisor)}
        fitted |= {"data_min_": shift, "data_max_": shift + divisor, "data_range_": divisor}
    else:
        kind = NumericScaler if method == NUMERIC else StandardScaler
        scaler = kind(with_mean=not model.is_sparse)
        fitted = {"mean_": shift, "scale_": divisor, "var_": divisor**2}
    # scikit-learn's scalers delete n_samples_seen_ before they are fitted again.
    fitted |= {"n_features_in_": len(divisor), "n_samples_seen_": result.n_rows}
    for name, value in fitted.items():
        setattr(scaler, name, value)
    return scaler


def _svm_view(model: Model, name: str, params: dict[str, Any]) -> SVM:
    if model.threshold:
        params = params | {"threshold": tuple(model.threshold)}
    if model.sigmoids is not None:
        weights = None if model.class_weights is None else model.class_weights.tolist()
        params = params | {"sigmoids": model.sigmoids.tolist(), "decision_weights": weights}
        params["decides_by"] = model.decides_by
    svm, width = _svm_class(model, name)(**params), model.n_svm_features
    svm._adopt(Model(Schema(width), (), model.svms, is_sparse=model.is_sparse))
    svm.n_features_in_, svm._is_step = width, True
    return svm


def _svm_class(model: Model, name: str) -> type[SVM]:
    if model.sigmoids is not None:
        return CalibratedSVC
    return ThresholdSVC if model.threshold else getattr(estimators, name)


def _set_names(estimator: Any, names: Sequence[str] | None) -> None:
    if names is not None:
        estimator.feature_names_in_ = np.array(names, object)


def model_of(pipeline: Any, searched: Model, svm_name: str) -> Model:
    """The model that a view of `searched` holds now. The user may have changed or refitted it."""
    svm_class = _svm_class(searched, svm_name)
    if not (isinstance(pipeline, SVMPipeline) and type(svm := pipeline[-1]) is svm_class):
        raise ValueError(
            f"best_estimator_ is no longer the search's pipeline with its {svm_class.__name__}. "
            "Use best_estimator_ itself, or fit the search again."
        )
    check_is_fitted(svm)
    if _has_other_columns(pipeline, searched):
        raise ValueError(
            "best_estimator_ was fitted again on other columns than the search had. "
            "Use best_estimator_ itself, or fit the search again."
        )
    if (steps := _steps_of(pipeline, searched)) is None:
        whole = Pipeline(pipeline.steps[:-1])
        steps = (TransformerStep(whole, get_config(), svm.n_features_in_, None),)
    last = svm._current_model()
    return replace(
        last,
        # An SVM that was given a raw table has encoded it.
        schema=last.schema if last.steps and not steps else searched.schema,
        steps=(*steps, *last.steps),
        importances=searched.importances,
        typical=searched.typical,
        intervals=searched.intervals if last.svms is searched.svms else (),
    )


def _has_other_columns(pipeline: SVMPipeline, searched: Model) -> bool:
    schema, first = searched.schema, next(iter(searched.steps), None)
    if isinstance(first, TableEncoding | ImageEncoding):  # These keep their schema in a refit.
        return False
    names = getattr(pipeline, "feature_names_in_", None)
    if schema.names and names is not None:
        return Schema.plain(len(names), names).names != schema.names
    if isinstance(first, TransformerStep):  # It may count its input in a way of its own.
        return False
    return getattr(pipeline, "n_features_in_", schema.n_features) != schema.n_features


def _steps_of(pipeline: SVMPipeline, searched: Model) -> Steps | None:
    """The steps before the SVM, or None if the user has put in parts that no step stands for."""
    if len(pipeline) != 3:
        return None
    preprocessor, scaler, svm = (part for _, part in pipeline.steps)
    earlier, _ = split_off_scaling(searched.steps)
    is_chain = len(earlier) > 1 and isinstance(preprocessor, Pipeline)
    views = [part for _, part in preprocessor.steps] if is_chain else [preprocessor]
    views = [view for view in (*views, scaler) if view not in (None, "passthrough")]
    steps = [*map(_step_of, views)]
    if earlier and isinstance(first := earlier[0], TransformerStep):
        if not (views and views[0] is first.transformer):
            return None
        steps[0] = replace(first, n_features_out=getattr([*views, svm][1], "n_features_in_", 0))
    known = tuple(step for step in steps if step is not None)
    return known if len(known) == len(steps) else None


def _step_of(view: Any) -> Step | None:
    """The reverse of `_view_of` and `_scaler_view`. None if it is no such view, or not fitted."""
    kind = type(view)
    if attribute := _STEP_ATTRIBUTES.get(kind):
        return getattr(view, attribute, None)
    if getattr(view, "scale_", None) is None or getattr(view, "clip", False):
        return None
    if kind in (StandardScaler, NumericScaler) and view.with_mean:
        return Scaling(view.mean_, view.scale_)
    if kind in (StandardScaler, NumericScaler, MaxAbsScaler):
        return Scaling(np.zeros(len(view.scale_)), view.scale_)
    if kind is MinMaxScaler and view.feature_range == (0, 1):
        # A constant column has no range, and a scale of 1.
        return Scaling(view.data_min_, np.where(view.scale_ == 1, 1.0, view.data_range_))
    return None


# Where each of svmtune's own transformers keeps its step.
_STEP_ATTRIBUTES: dict[type, str] = {
    TableEncoder: "encoding_",
    ImageEncoder: "encoding",
    Projector: "step",
    Reducer: "step_",
    MapLearner: "step_",
}
