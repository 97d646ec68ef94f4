"""Each kind of step in the terms of svm-scale, which can only drop, shift and divide columns."""

from collections.abc import Iterable
from functools import reduce, singledispatch

from svmtune.data.schema import Schema
from svmtune.features.encoding import TableEncoding
from svmtune.features.learned_map import LearnedMap
from svmtune.features.projection import Projection
from svmtune.features.scaling import Scaling
from svmtune.features.steps import Step
from svmtune.messages import listed, option
from svmtune.model.model import Model


def as_one_scaling(model: Model) -> Projection | None:
    """All the model's steps as one projection without a matrix, or None if they change nothing."""
    parts = [_for_svm_scale(step, model.schema) for step in model.steps]
    scalings = [part for part in parts if part is not None]
    return reduce(Projection.then, scalings) if scalings else None


def named_columns(schema: Schema, features: Iterable[int]) -> str:
    return listed([schema.feature_name(feature) for feature in features])


@singledispatch
def _for_svm_scale(step: Step, schema: Schema) -> Projection | None:
    raise ValueError(f"svm-scale cannot express the step {type(step).__name__}.")


@_for_svm_scale.register
def _table(step: TableEncoding, schema: Schema) -> Projection | None:
    lacking = {
        "encode categories": [text.feature for text in step.one_hot],
        "encode dates and times": [time.feature for time in step.times],
        "read a code as a missing value": [feature for feature, _ in step.gap_codes],
        "take the logarithm": [feature for feature, _ in step.logarithms],
    }
    if needs := [
        f"{what}, as this model does in {named_columns(schema, dict.fromkeys(features))}"
        for what, features in lacking.items()
        if features
    ]:
        remedy = f", or train it with {option('scale', 'standard')}"
        remedy *= len(needs) == 1 and bool(step.logarithms)
        raise ValueError(f"LIBSVM cannot {', or '.join(needs)}. Export it to ONNX or C{remedy}.")
    if not step.dropped:
        return None
    width = step.n_features_in + len(step.gap_indicators)  # The user adds those after the columns.
    return Projection.of(width, columns=[*step.numeric, *range(step.n_features_in, width)])


@_for_svm_scale.register
def _projection(step: Projection, schema: Schema) -> Projection:
    if step.matrix is not None:
        raise ValueError(
            "svm-scale cannot combine columns, as this model's PCA or SVD does. Export it to ONNX."
        )
    return step


@_for_svm_scale.register
def _scaling(step: Scaling, schema: Schema) -> Projection:
    return Projection.of(step.n_features_out, shift=step.shift, divisor=step.divisor)


@_for_svm_scale.register
def _learned_map(step: LearnedMap, schema: Schema) -> Projection:
    raise ValueError(
        "svm-scale cannot bend a column, as this model's learned map does. Train it with "
        f"{option('kernel', 'rbf')} and no feature_weights, or export it to ONNX or C."
    )
