"""A model as a LIBSVM model, with svm-scale's range file and the names of the classes."""

import json
import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import sparse

from svmtune.exports.libsvm_steps import as_one_scaling, named_columns
from svmtune.features.encoding import TableEncoding
from svmtune.features.projection import Projection
from svmtune.kernels.catalogue import AnyKernel, measure_of, text_of, values_of
from svmtune.kernels.learned import LearnedKernel
from svmtune.kernels.points import GivenPoints
from svmtune.messages import option
from svmtune.model.model import Model
from svmtune.model.threshold import Threshold
from svmtune.svm.calibration import LEAST_CHANCE
from svmtune.svm.model import SVMModel, pair_sums

COMPANIONS = _RANGE, _LABELS = ".range", ".labels"
_KERNEL_TYPES = {
    "linear": "linear",
    "poly": "polynomial",
    "rbf": "rbf",
    "sigmoid": "sigmoid",
    "precomputed": "precomputed",
}
_MAX_LABEL = 2**31 - 1


def libsvm_files(model: Model) -> dict[str, bytes]:
    """The content of each file, by what it adds to the model's name."""
    _check_kernel(model.svms[0].kernel)
    model, schema = _threshold_at_zero(_without_class_weights(model)), model.schema
    first_index = 1 if schema.first_index is None else schema.first_index
    scaling, drift = _for_svm_scale(model, first_index)
    indices = first_index + (scaling.columns if scaling else np.arange(model.n_svm_features))
    labels = model.labels
    numbers = None if labels is None else _whole_labels(labels)
    files = {"": _model_lines(model, numbers, indices, drift)}
    if scaling:
        files[_RANGE] = _range_lines(scaling, first_index)
    if labels is not None and numbers is None:
        files[_LABELS] = iter([json.dumps(labels.tolist(), default=str, ensure_ascii=False)])
    if schema.with_gaps:
        warnings.warn(
            "LIBSVM reads a missing value as 0, where this model takes the column's median. Fill "
            "the gaps first. In training there were some in "
            f"{named_columns(schema, schema.with_gaps)}.{_indicator_advice(model, first_index)}",
            stacklevel=1,
        )
    return {end: b"".join(f"{line}\n".encode() for line in lines) for end, lines in files.items()}


def _indicator_advice(model: Model, first_index: int) -> str:
    encoding, schema = next(iter(model.steps), None), model.schema
    if not (isinstance(encoding, TableEncoding) and encoding.gap_indicators):
        return ""
    places = enumerate(encoding.gap_indicators, first_index + schema.n_features)
    marks = (f"{index}:1 for {named_columns(schema, [feature])}" for index, feature in places)
    return f" Mark each filled gap with a further feature: {', '.join(marks)}."


def _check_kernel(kernel: AnyKernel) -> None:
    if isinstance(kernel, LearnedKernel):
        raise ValueError(
            "LIBSVM has a fixed list of kernels, and this model's was learned. Train it with "
            f"{option('kernel', 'rbf')}, or export it to ONNX or C."
        )
    if measure_of(kernel) is None:
        raise ValueError(
            "LIBSVM has a fixed list of kernels, so it cannot run the formula "
            f"{text_of(kernel)!r}. Export it to ONNX or C."
        )
    if kernel.name not in _KERNEL_TYPES:
        raise ValueError(f"LIBSVM has no {kernel.name} kernel. Export this model to ONNX.")


def _without_class_weights(model: Model) -> Model:
    """LIBSVM does not weight its probabilities, but for two classes a threshold does the same."""
    if (weights := model.class_weights) is None or model.threshold:
        return model
    if len(weights) > 2:
        raise ValueError(
            "LIBSVM predicts the likeliest class, where this model weights the probabilities of "
            "its classes. Export it to ONNX or C, or train it without calibration."
        )
    return replace(model, threshold=Threshold(float(weights[0] / weights.sum()), positive=1))


def _threshold_at_zero(model: Model) -> Model:
    """The same classes and probabilities from a margin that changes sign at the threshold."""
    if not model.threshold:
        return model
    (value, positive), sigmoids = model.threshold, model.sigmoids
    cut = -value if positive else value
    if sigmoids is not None:
        slope, offset = sigmoids[0]
        if slope <= 0 or not LEAST_CHANCE < value <= 1 - LEAST_CHANCE:
            raise ValueError(
                "No margin gives this model's threshold as its probability, so LIBSVM cannot keep "
                "it. Export it to ONNX."
            )
        logit = math.log(value / (1 - value)) * (-1 if positive else 1)
        cut, sigmoids = (logit - offset) / slope, np.array([[slope, logit]])
    (svm,) = model.svms
    svm = replace(svm, intercept=svm.intercept - cut)
    return replace(model, svms=(svm,), sigmoids=sigmoids, threshold=None)


def _for_svm_scale(model: Model, first_index: int) -> tuple[Projection | None, np.ndarray | float]:
    """The scaling to write, and how far it leaves each feature from where the model has it.

    svm-scale skips index 0 in a row that omits it, so that feature can be divided but not shifted.
    """
    if (scaling := as_one_scaling(model)) is None:
        return None, 0.0
    left_out = np.where(scaling.columns + first_index == 0, scaling.shift, 0)
    if left_out.any() and (name := model.svms[0].kernel.name) not in ("linear", "rbf"):
        raise ValueError(
            f"svm-scale cannot shift the feature with index 0, and the {name} kernel cannot make "
            "up for that. Train on a file whose indices start from 1, or export to ONNX."
        )
    return replace(scaling, shift=scaling.shift - left_out), left_out / scaling.divisor


def _range_lines(scaling: Projection, first_index: int) -> Iterator[str]:
    """svm-scale maps each span to [0, 1] without clipping, so any shift and divisor make a span."""
    yield from ("x", "0 1")
    spans = np.zeros((scaling.n_features_in, 2))  # It drops a feature whose span is empty.
    spans[scaling.columns] = np.column_stack([scaling.shift, scaling.shift + scaling.divisor])
    for index, span in enumerate(spans, first_index):
        yield f"{index} {_joined(span)}"


def _whole_labels(labels: np.ndarray) -> np.ndarray | None:
    """The labels as C ints, if that is what they are."""
    values = np.array(labels.tolist())
    if values.dtype.kind in "iuf" and all(
        v % 1 == 0 and abs(v) <= _MAX_LABEL for v in values.tolist()
    ):
        return values.astype(int)
    return None


def _model_lines(
    model: Model, numbers: np.ndarray | None, indices: np.ndarray, drift: np.ndarray | float
) -> Iterator[str]:
    (svm,) = model.svms
    n_classes = len(svm.starts) - 1
    vectors, excess = _support_vectors(svm, indices, drift)
    intercept = svm.intercept - pair_sums(excess[None], svm.starts, svm.dual_coef)[0]
    yield f"svm_type {'epsilon_svr' if svm.labels is None else 'c_svc'}"
    yield f"kernel_type {_KERNEL_TYPES[svm.kernel.name]}"
    for name, value in values_of(svm.kernel).items():
        yield f"{name} {int(value) if name == 'degree' else float(value)}"
    yield f"nr_class {n_classes}"
    yield f"total_sv {len(svm.support)}"
    yield f"rho {_joined(-intercept)}"
    if svm.labels is not None:
        yield f"label {_joined(np.arange(n_classes) if numbers is None else numbers)}"
        if model.sigmoids is not None:  # LIBSVM's sigmoid is 1 / (1 + exp(A * margin + B)).
            yield f"probA {_joined(-model.sigmoids[:, 0])}"
            yield f"probB {_joined(-model.sigmoids[:, 1])}"
        yield f"nr_sv {_joined(np.diff(svm.starts))}"
    yield "SV"
    for coefficients, vector in zip(svm.dual_coef.T, vectors, strict=True):
        yield f"{_joined(coefficients)} {vector}"


def _support_vectors(
    svm: SVMModel, indices: np.ndarray, drift: np.ndarray | float
) -> tuple[Iterator[str], np.ndarray]:
    """Each one as text, and by how much LIBSVM's kernel values with it exceed the machine's."""
    points, excess = svm.points, np.zeros(len(svm.support))
    if isinstance(points, GivenPoints):
        return (f"0:{row + 1}" for row in points.index), excess + points.offset
    vectors, origin = points.vectors, points.origin + drift
    if svm.kernel.name == "linear":
        # These stay centred: far from the origin, their products would cancel to noise.
        excess = vectors @ origin
    elif origin.any():
        vectors = np.asarray(vectors + origin[None])
    return _pairs(sparse.csr_matrix(vectors), indices), excess


def _pairs(vectors: sparse.csr_matrix, indices: np.ndarray) -> Iterator[str]:
    for start, end in pairwise(vectors.indptr):
        own, values = indices[vectors.indices[start:end]], vectors.data[start:end]
        order = own.argsort()
        yield " ".join(map("{}:{}".format, own[order].tolist(), values[order].tolist()))


def _joined(values: np.ndarray) -> str:
    """Python's shortest form of a float reads back to the same bits."""
    return " ".join(map(str, values.tolist()))
