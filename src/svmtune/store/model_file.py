"""Writes a record to a model file, and reads it back. docs/model-files.md describes the format."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from svmtune.data.writing import PathLike
from svmtune.images.encoding import ImageEncoding
from svmtune.kernels.builtin import checked_parameter
from svmtune.model.intervals import Intervals
from svmtune.model.model import Model
from svmtune.model.threshold import Threshold
from svmtune.store.archive import read_archive, write_archive
from svmtune.store.fields import Arrays, checked_array, require
from svmtune.store.history import expected_to_json, result_from_json, result_to_json
from svmtune.store.record import Record
from svmtune.store.schema import schema_from_json, schema_to_json
from svmtune.store.steps import step_from_file, step_to_file
from svmtune.store.svms import svm_from_file, svm_to_file
from svmtune.store.upgrade import upgrade

_WHAT = "model"


def write_record(record: Record, path: PathLike) -> None:
    model = record.model
    document: dict[str, Any] = {
        "expected_score": expected_to_json(record.result.expected if record.result else None),
        "estimator": record.estimator,
        "settings": record.settings,
        "svm_params": record.svm_params,
        "schema": schema_to_json(model.schema),
        "steps": [],
        "svms": [],
        "is_sparse": model.is_sparse,
        "threshold": model.threshold
        and {"value": model.threshold.value, "positive": model.threshold.positive},
        "history": record.result and result_to_json(record.result),
    }
    schema_from_json(document["schema"])  # A file must never be written that cannot be read.
    arrays: Arrays = {}
    parts = {"steps": map(step_to_file, model.steps), "svms": map(svm_to_file, model.svms)}
    for key, stored in parts.items():
        for number, (content, own) in enumerate(stored):
            document[key].append(content)
            arrays |= {f"{key}/{number}/{name}": array for name, array in own.items()}
    if model.sigmoids is not None:
        arrays["sigmoids"] = model.sigmoids
    if model.decides_by:
        document["decides_by"] = model.decides_by
    if model.class_weights is not None:
        arrays["class_weights"] = model.class_weights
    if model.importances is not None:
        arrays["importances"] = model.importances
    if model.typical is not None:  # Of sparse rows it is wide, and nearly all zeros.
        columns = np.flatnonzero(model.typical)
        arrays |= {"typical_columns": columns, "typical_values": model.typical[columns]}
    if model.intervals:
        arrays["interval_centres"] = np.array([each.centres for each in model.intervals])
        arrays["interval_errors"] = np.array([each.errors for each in model.intervals])
    write_archive(path, document, arrays)


def read_record(path: PathLike) -> Record:
    """Read a model file of any version."""
    try:
        document, arrays = upgrade(*read_archive(path))
        return Record(
            estimator=str(document["estimator"]),
            settings=dict(document["settings"]),
            svm_params=dict(document["svm_params"]),
            model=_model(document, arrays),
            result=document["history"]
            and result_from_json(document["history"], document["expected_score"]),
        )
    except ValueError as error:
        cause = str(error).removesuffix(".")
    except (KeyError, TypeError, IndexError, AttributeError, OverflowError) as error:
        cause = f"it is damaged ({type(error).__name__}: {error})"
    raise ValueError(f"{os.fspath(path)} cannot be loaded: {cause}.")


def _model(document: dict[str, Any], arrays: Arrays) -> Model:
    schema, steps = schema_from_json(document["schema"]), []
    width = schema.n_features
    for content, own in _parts(document, arrays, "steps"):
        steps.append(step := step_from_file(content, own, width))
        width = step.n_features_out
    if steps and isinstance(steps[0], ImageEncoding):
        schema = replace(schema, images=steps[0])
    svms = [svm_from_file(content, own, width) for content, own in _parts(document, arrays, "svms")]
    labels, n_pairs = svms[0].labels, len(svms[0].intercept)
    for other in svms[1:]:
        is_alike = len(other.intercept) == n_pairs and np.array_equal(other.labels, labels)  # type: ignore[arg-type]
        require(is_alike, _WHAT, "svms")

    def array_if_present(name: str, *shape: int) -> np.ndarray | None:
        return checked_array(arrays, name, "f", *shape) if name in arrays else None

    return Model(
        schema=schema,
        steps=tuple(steps),
        svms=tuple(svms),
        sigmoids=array_if_present("sigmoids", n_pairs, 2),
        threshold=_threshold(document["threshold"], labels),
        class_weights=array_if_present("class_weights", 0 if labels is None else len(labels)),
        decides_by=document.get("decides_by") if "sigmoids" in arrays else None,
        importances=array_if_present("importances", len(arrays.get("importances", ()))),
        typical=_typical(arrays, schema.n_features),
        intervals=_intervals(arrays, svms[0].n_targets),
        is_sparse=bool(document["is_sparse"]),
    )


def _typical(arrays: Arrays, width: int) -> np.ndarray | None:
    if "typical_columns" not in arrays:
        return None
    values, typical = arrays["typical_values"], np.zeros(width)
    columns = checked_array(arrays, "typical_columns", "i", len(values))
    # A gap is a typical value too.
    require(values.dtype.kind == "f" and not np.isinf(values).any(), _WHAT, "typical_values")
    require(bool(((columns >= 0) & (columns < width)).all()), _WHAT, "typical_columns")
    typical[columns] = values
    return typical


def _intervals(arrays: Arrays, n_targets: int) -> tuple[Intervals, ...]:
    if "interval_errors" not in arrays:
        return ()
    _, n_bins, n_ranks = arrays["interval_errors"].shape
    require(n_bins > 0 and n_ranks > 0, _WHAT, "interval_errors")
    centres = checked_array(arrays, "interval_centres", "f", n_targets, n_bins)
    errors = checked_array(arrays, "interval_errors", "f", n_targets, n_bins, n_ranks)
    return tuple(map(Intervals, centres, errors))


def _parts(document: dict[str, Any], arrays: Arrays, key: str) -> Iterator[tuple[Any, Arrays]]:
    """Each entry of "steps" or "svms", with its own arrays."""
    by_folder: dict[str, Arrays] = {}
    for name, array in arrays.items():
        folder, _, own_name = name.rpartition("/")
        by_folder.setdefault(folder, {})[own_name] = array
    for number, content in enumerate(document[key]):
        yield content, by_folder.get(f"{key}/{number}", {})


def _threshold(content: Any, labels: np.ndarray | None) -> Threshold | None:
    if content is None:
        return None
    is_binary = labels is not None and len(labels) == 2
    require(is_binary and content["positive"] in (0, 1), _WHAT, "threshold")
    return Threshold(checked_parameter("threshold", content["value"]), int(content["positive"]))
