"""`save`, `load` and `export`: fitted estimators as records, and back."""

import os
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils.validation import check_is_fitted

from svmtune.data.writing import PathLike
from svmtune.estimators.encoders import Reducer, TableEncoder
from svmtune.estimators.storable import storable
from svmtune.estimators.svm import (
    SVC,
    SVM,
    SVR,
    CalibratedSVC,
    NuSVC,
    NuSVR,
    OneClassSVM,
    ThresholdSVC,
)
from svmtune.estimators.tuned import (
    KernelSearchSVC,
    KernelSearchSVR,
    TunedOneClassSVM,
    TunedSVC,
    TunedSVR,
)
from svmtune.exports.export import export_model
from svmtune.store.model_file import read_record, write_record
from svmtune.store.record import Record
from svmtune.store.settings import settings_from_json, settings_to_json

_SEARCHES = (TunedOneClassSVM, TunedSVC, TunedSVR, KernelSearchSVC, KernelSearchSVR)
_KINDS = (SVC, SVR, NuSVC, NuSVR, OneClassSVM, CalibratedSVC, ThresholdSVC, *_SEARCHES)
_ESTIMATORS: dict[str, Any] = {kind.__name__: kind for kind in _KINDS}


def save(model: Any, path: PathLike) -> None:
    """Write a fitted svmtune estimator to one file, which holds no code and no pickle.

    The file appears whole or not at all. A model with a callable kernel is refused, since that
    is code. A `preprocessor` may be `GaborFeatures`, scikit-learn's linear scalers, its column
    selectors, `PCA`, `TruncatedSVD`, or a `Pipeline` of those.

    Parameters
    ----------
    model : estimator
        One of svmtune's, fitted or loaded.
    path : path
        Where it goes.
    """
    write_record(record_of(model), path)


def load(path: PathLike) -> Any:
    """The estimator that `save` or `svmtune tune -o` wrote, ready to predict.

    Parameters
    ----------
    path : path
        A model file of any release.

    Returns
    -------
    estimator
        Of the class that was saved.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     save(SVC().fit([[0], [1]], ["no", "yes"]), f"{folder}/model.svmt")
    ...     load(f"{folder}/model.svmt").predict([[0.9]])
    array(['yes'], dtype='<U3')
    """
    record = read_record(path)
    try:
        return _estimator(record)
    except (KeyError, TypeError, IndexError, AttributeError, ValueError) as error:
        raise ValueError(
            f"{os.fspath(path)} cannot be loaded: it is damaged ({error!r})."
        ) from error


def record_of(estimator: Any) -> Record:
    """All that a model file holds of a fitted estimator."""
    name = next((kind.__name__ for kind in type(estimator).__mro__ if kind in _KINDS), None)
    if name is None:
        raise ValueError(f"Expected one of svmtune's estimators; got {type(estimator).__name__}.")
    check_is_fitted(estimator)
    settings = settings_to_json(estimator.get_params(deep=False))
    if isinstance(estimator, SVM):
        return Record(name, settings, settings, estimator._current_model())
    if not hasattr(estimator, "_model"):
        raise ValueError("This search has no model, because it was not refitted.")
    model = storable(estimator._current_model())
    svm_params = settings_to_json(estimator._current_svm_params())
    return Record(name, settings, svm_params, model, estimator._result)


def _estimator(record: Record) -> Any:
    kind, model = _ESTIMATORS[record.estimator], record.model
    # The command stores all of its settings, and each estimator has only some of them.
    own = {each.name for each in fields(kind)}
    estimator = kind(**settings_from_json({n: v for n, v in record.settings.items() if n in own}))
    if isinstance(estimator, SVM):
        estimator._adopt(model)
    elif record.result is None:
        raise ValueError("a search has no history")
    else:
        estimator._adopt_result(record.result)
        estimator._adopt_model(model, settings_from_json(record.svm_params))
        estimator.preprocessor = _preprocessor_for_another_fit(estimator.best_estimator_)
    estimator.n_features_in_ = model.schema.n_features
    if model.schema.names:
        estimator.feature_names_in_ = np.array(model.schema.names, object)
    return estimator


def _preprocessor_for_another_fit(pipeline: Pipeline) -> Any:
    """The model's first steps, unfitted. `select` and `pca` add their own step again."""
    first = pipeline["preprocessor"]
    parts = [part for _, part in first.steps] if isinstance(first, Pipeline) else [first]
    parts = [clone(part) for part in parts if not isinstance(part, str | Reducer)]
    schema = parts[0].schema if len(parts) == 1 and isinstance(parts[0], TableEncoder) else None
    if schema and not (schema.target or "data" in schema.provenance):  # It was fitted in Python.
        return None  # The search made this step itself, and will check and encode the rows again.
    return make_pipeline(*parts) if len(parts) > 1 else next(iter(parts), None)


def export(model: Any, path: PathLike, to: str) -> list[Path]:
    """Write a fitted estimator, with its scaling, for LIBSVM, an ONNX runtime or a C compiler.

    Parameters
    ----------
    model : estimator
        One of svmtune's, fitted or loaded.
    path : path
        Where the model goes. For LIBSVM, a scaled model also gets svm-scale's range file, named
        `path` + ".range", and labels that are not integers are listed in `path` + ".labels".
    to : {"libsvm", "onnx", "c"}
        "c" writes one C99 file. ONNX needs `pip install onnx`.

    Returns
    -------
    list of pathlib.Path
        The files written, the model first.

    Raises
    ------
    ValueError
        If the format cannot express the model. The message says why, and nothing is written.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from svmtune import SVC
    >>> model = SVC().fit([[0], [1]], ["no", "yes"])
    >>> with TemporaryDirectory() as folder:
    ...     [file.name for file in export(model, f"{folder}/model", to="libsvm")]
    ['model', 'model.labels']
    """
    return export_model(record_of(model).model, path, to)
