"""A record as an ONNX model, from gaps and scaling to the label.

It uses plain operators, because ONNX's own SVM operators keep float32 coefficients, which lose the
margin at a large C.
"""

import json

import numpy as np
from onnx import TensorProto, helper

from svmtune import __version__
from svmtune.files.data.encoding import TableEncoding
from svmtune.files.data.schema import Schema
from svmtune.files.models.onnx_classes import class_scores, probabilities
from svmtune.files.models.onnx_graph import ROWS, Graph
from svmtune.files.models.onnx_margins import is_one_product, margins
from svmtune.files.models.record import Record
from svmtune.kernels.catalogue import measure_of
from svmtune.kernels.points import FeaturePoints
from svmtune.tuning.recipe import Model

# Fixed, because the onnx package's defaults run ahead of what runtimes load.
_OPSET, _IR_VERSION = 17, 8
_MAX_BYTES = 2e9  # A little under protobuf's limit, to leave room for the operators.


def onnx_file(record: Record) -> bytes:
    _check(record)
    model, graph = record.model, Graph("svm")
    rows = graph.input("X", [ROWS, record.schema.n_features])
    if record.encoding:
        rows = _encoded(graph, record.encoding, rows)
    if model.scaling:
        rows = graph("Sub", rows, model.scaling.shift[None])
        rows = graph("Div", rows, model.scaling.divisor[None])
    _add_outputs(graph, model, margins(graph, model.machine, rows))
    proto = helper.make_model(
        graph.finished(),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="svmtune",
        producer_version=__version__,
    )
    helper.set_model_props(proto, _metadata(record.schema, model.machine.labels))
    return proto.SerializeToString()


def _check(record: Record) -> None:
    machine = record.model.machine
    if measure_of(machine.kernel) is None:
        raise ValueError(
            "The ONNX export covers the built-in kernels only, and this model's is the formula "
            f"{record.svm['kernel']!r}."
        )
    width = len(machine.points.origin) if isinstance(machine.points, FeaturePoints) else 0
    if is_one_product(machine):
        size = 8 * width * (len(machine.intercept) + 3)
    else:
        size = 8 * ((width + 2) * (len(machine.support) + 3) + machine.b.size)
    if size > _MAX_BYTES:
        raise ValueError(
            f"As dense matrices this model takes {size / 1e9:,.1f} GB, and an ONNX file holds "
            "2 GB. A LIBSVM model stays sparse, and has no limit."
        )


def _encoded(graph: Graph, encoding: TableEncoding, rows: str) -> str:
    parts = []
    if encoding.numeric:
        numbers = graph.take(rows, encoding.numeric)
        parts.append(graph("Where", graph("IsNaN", numbers), np.array([encoding.medians]), numbers))
    for text in encoding.one_hot:
        codes = graph.take(rows, [text.feature])
        tests = [graph("Equal", codes, np.array([text.codes], float))] if text.codes else []
        tests += [graph("IsNaN", codes)] if text.has_gap else []
        parts += [graph("Cast", test, to=TensorProto.DOUBLE) for test in tests]
    return graph("Concat", *parts, axis=1)


def _add_outputs(graph: Graph, model: Model, duels: str) -> None:
    if model.machine.labels is None:
        graph.output("prediction", graph.take(duels, 0), [ROWS])
        return
    labels = _storable(model.machine.labels)
    if model.sigmoids is None:
        name, scores = "decision", class_scores(graph, duels, len(labels))
    else:
        name, scores = "probabilities", probabilities(graph, duels, model.sigmoids, len(labels))
    winners = graph("ArgMax", scores, axis=1, keepdims=0)
    graph.output("prediction", graph("Gather", labels, winners), [ROWS], labels.dtype)
    if name == "decision" and len(labels) == 2:
        graph.output(name, graph("Neg", graph.take(duels, 0)), [ROWS])
    else:
        graph.output(name, scores, [ROWS, len(labels)])


def _storable(labels: np.ndarray) -> np.ndarray:
    """Numbers and booleans as they are, and anything else as text, which ONNX takes as objects."""
    values = np.array(labels.tolist()) if labels.dtype == object else labels
    return values if values.dtype.kind in "biuf" else values.astype(str).astype(object)


def _metadata(schema: Schema, labels: np.ndarray | None) -> dict[str, str]:
    """What a caller needs to build the input and to read the output."""
    entries = {
        "features": schema.names,
        "categories": dict(schema.categories),
        "classes": None if labels is None else _storable(labels).tolist(),
    }
    return {key: json.dumps(value) for key, value in entries.items() if value}
