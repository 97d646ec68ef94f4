"""A model as an ONNX model.

It uses plain operators, because ONNX's own SVM operators keep float32 coefficients, which lose the
margin at a large C.
"""

import json
from functools import partial, reduce
from itertools import pairwise

import numpy as np
from onnx import TensorProto, helper

from svmtune import __version__
from svmtune.data.schema import Schema
from svmtune.exports.kernel_forms import is_one_product, n_step_numbers
from svmtune.exports.onnx_cells import local_margins
from svmtune.exports.onnx_formula import formula_values
from svmtune.exports.onnx_graph import ROWS, Graph
from svmtune.exports.onnx_steps import add_step
from svmtune.kernels.points import FeaturePoints, GivenPoints, dense
from svmtune.model.model import Model
from svmtune.svm.calibration import LEAST_CHANCE
from svmtune.svm.formulation import class_pairs, pair_number
from svmtune.svm.local import LocalSVM
from svmtune.svm.model import TIE, SVMModel, pair_sums

# Fixed, because the onnx package's defaults run ahead of what runtimes load.
_OPSET, _IR_VERSION = 17, 8
_MAX_BYTES = 2e9  # A little under protobuf's limit, to leave room for the operators.


def margins(graph: Graph, svm: SVMModel, rows: str) -> str:
    """(rows, class pairs), as `SVMModel.margins`."""
    if isinstance(svm, LocalSVM):
        return local_margins(graph, svm, rows)
    points = svm.points
    if isinstance(points, GivenPoints):
        values = graph("Sub", graph.take(rows, points.index), points.offset)
        sums = _pair_sums(graph, svm, values)
    else:
        if points.origin.any():
            rows = graph("Sub", rows, points.origin[None])
        if is_one_product(svm):
            sums = graph("MatMul", rows, pair_sums(points.vectors.T, svm.starts, svm.dual_coef))
        else:
            values = _kernel_values(graph, svm, rows, dense(points.vectors))
            sums = _pair_sums(graph, svm, values)
    return graph("Add", sums, svm.intercept[None])


def _kernel_values(graph: Graph, svm: SVMModel, rows: str, vectors: np.ndarray) -> str:
    kernel = svm.kernel
    if kernel.name == "rbf":
        return graph("Exp", graph("Mul", _squared_distances(graph, rows, vectors), -kernel.gamma))
    if kernel.name not in ("poly", "sigmoid"):
        return formula_values(graph, kernel, rows, vectors)
    base = graph("Add", graph("Mul", graph("MatMul", rows, vectors.T), kernel.gamma), kernel.coef0)
    return graph("Tanh", base) if kernel.name == "sigmoid" else graph("Pow", base, kernel.degree)


def _squared_distances(graph: Graph, rows: str, vectors: np.ndarray) -> str:
    products = graph("MatMul", rows, -2 * vectors.T)
    norms = graph.sum(graph("Mul", rows, rows), axis=1, keep=True)
    distances = graph("Add", graph("Add", products, norms), (vectors**2).sum(axis=1)[None])
    return graph("Max", distances, 0.0)


def _pair_sums(graph: Graph, svm: SVMModel, values: str) -> str:
    """A product for each class, since one matrix for all pairs would be nearly all zeros."""
    if svm.labels is None:
        return graph("MatMul", values, svm.dual_coef.T)
    pulls = [
        graph("MatMul", graph.take(values, range(start, end)), svm.dual_coef[:, start:end].T)
        for start, end in pairwise(svm.starts)
    ]
    joined, width = graph("Concat", *pulls, axis=1), len(pulls) - 1
    first, second = class_pairs(len(pulls)).T
    return graph(
        "Add",
        graph.take(joined, first * width + second - 1),
        graph.take(joined, second * width + first),
    )


def _class_scores(graph: Graph, margins: str, n_classes: int) -> str:
    """(rows, classes), as `class_scores`."""
    is_clear = graph("Greater", graph("Abs", margins), TIE)
    table = _pair_table(graph, graph("Where", is_clear, margins, 0.0), n_classes)
    balance = graph.sum(graph("Sign", table), axis=2)  # Wins less losses.
    votes = graph("Div", graph("Add", balance, n_classes - 1), 2.0)
    sums = graph.sum(table, axis=2)
    damping = graph("Mul", graph("Add", graph("Abs", sums), 1.0), 3.0)
    return graph("Add", votes, graph("Div", sums, damping))


def _probabilities(graph: Graph, margins: str, sigmoids: np.ndarray, n_classes: int) -> str:
    """(rows, classes), as `calibration.probabilities`."""
    slopes, offsets = sigmoids.T[:, None]
    odds_against = graph("Exp", graph("Sub", graph("Mul", margins, -slopes), offsets))
    chances = graph("Reciprocal", graph("Add", odds_against, 1.0))
    chances = graph("Clip", chances, np.array(LEAST_CHANCE), np.array(1 - LEAST_CHANCE))
    beats = graph("Add", _pair_table(graph, chances, n_classes), np.tri(n_classes, k=-1))
    products = graph("Mul", beats, graph("Transpose", beats, perm=[0, 2, 1]))
    squares = graph.sum(graph("Mul", beats, beats), axis=1, keep=True)
    system = graph("Add", graph("Sub", 1.0, products), graph("Mul", squares, np.eye(n_classes)))
    shares = graph("Max", _solve_for_ones(graph, system, n_classes), 0.0)
    return graph("Div", shares, graph.sum(shares, axis=1, keep=True))


def _pair_table(graph: Graph, values: str, n_classes: int) -> str:
    """(rows, classes, classes): each pair's value above the diagonal, and its negative below."""
    own, other = np.indices((n_classes, n_classes))
    pairs = np.where(own == other, 0, pair_number(own, other, n_classes))
    return graph("Mul", graph.take(values, pairs), np.sign(other - own).astype(float))


def _solve_for_ones(graph: Graph, system: str, size: int) -> str:
    """ONNX has no solver. The system is positive definite, so Gauss-Jordan needs no pivoting."""
    # A column of ones is appended, and ends up as the solution.
    table = graph("Pad", system, np.array([0, 0, 0, 0, 0, 1], np.int64), np.array(1.0))
    for k, unit in enumerate(np.eye(size)):
        row = graph.take(table, [k])
        row = graph("Div", row, graph.take(row, [k], axis=2))
        factors = graph("Sub", graph.take(table, [k], axis=2), unit[:, None])
        table = graph("Sub", table, graph("Mul", factors, row))
    return graph.take(table, size, axis=2)


def onnx_file(model: Model) -> bytes:
    _check_size(model)
    graph = Graph("svm")
    rows = graph.input("X", [ROWS, model.schema.n_features])
    n_faults = _count_faults(graph, rows, allows_nan=model.fills_gaps)
    # Runtimes differ in what they make of NaN in a sort or a maximum, so they are given none.
    rows = graph("Where", graph("Equal", n_faults, 0.0), rows, 0.0)
    for step in model.steps:
        rows = add_step(step, graph, rows)
    each = [margins(graph, svm, rows) for svm in model.svms]
    total = reduce(partial(graph, "Add"), each)
    n_faults = graph("Add", n_faults, _count_faults(graph, total, allows_nan=False))
    _add_outputs(graph, model, total, has_answer=graph("Equal", n_faults, 0.0))
    proto = helper.make_model(
        graph.finished(),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="svmtune",
        producer_version=__version__,
    )
    helper.set_model_props(proto, _metadata(model.schema, model.labels))
    return proto.SerializeToString()


def _check_size(model: Model) -> None:
    size = 8 * n_step_numbers(model)
    for svm in model.svms:
        width = len(svm.points.origin) if isinstance(svm.points, FeaturePoints) else 0
        if is_one_product(svm):
            size += 8 * width * (len(svm.intercept) + 3)
        else:
            size += 8 * ((width + 2) * (len(svm.support) + 3) + svm.dual_coef.size)
        size += 24 * len(svm.members) if isinstance(svm, LocalSVM) else 0
    if size > _MAX_BYTES:
        other = " A LIBSVM model stays sparse, and has no limit." * (model.solver.name != "local")
        raise ValueError(
            f"As dense matrices this model takes {size / 1e9:,.1f} GB, and an ONNX file holds "
            f"2 GB.{other}"
        )


def _count_faults(graph: Graph, values: str, *, allows_nan: bool) -> str:
    """(rows, 1): how many of a row's values are infinite, or are NaN where that is not allowed."""
    is_fault = graph("Equal", graph("Abs", values), np.inf)
    if not allows_nan:
        is_fault = graph("Or", is_fault, graph("IsNaN", values))
    return graph.sum(graph("Cast", is_fault, to=TensorProto.DOUBLE), axis=1, keep=True)


def _add_outputs(graph: Graph, model: Model, margins: str, has_answer: str) -> None:
    """`has_answer` is (rows, 1). Where it is false, numbers are NaN and the label is no class."""
    margins = graph("Where", has_answer, margins, np.nan)
    if model.labels is None:
        graph.output("prediction", graph.take(margins, 0), [ROWS])
        return
    labels = _storable(model.labels)
    if model.sigmoids is None:
        name, scores = "decision", _class_scores(graph, margins, len(labels))
    else:
        name, scores = "probabilities", _probabilities(graph, margins, model.sigmoids, len(labels))
    weights = model.class_weights
    weighted = scores if weights is None else graph("Mul", scores, weights[None])
    if name == "probabilities" and not model.predicts_by_odds:
        weighted = _class_scores(graph, margins, len(labels))
    winners = graph("ArgMax", weighted, axis=1, keepdims=0)
    if model.threshold:
        value, positive = model.threshold
        if model.sigmoids is None:
            outputs = graph("Neg", margins) if positive else margins
        else:
            outputs = graph.take(scores, [positive])
        is_positive = graph.take(graph("GreaterOrEqual", outputs, value), 0)
        winners = graph("Where", is_positive, np.array([positive]), np.array([1 - positive]))
    winners = graph("Where", graph.take(has_answer, 0), winners, np.array([len(labels)]))
    answers = np.append(labels, np.array([_no_class(labels)], labels.dtype))
    graph.output("prediction", graph("Gather", answers, winners), [ROWS], labels.dtype)
    if name == "decision" and len(labels) == 2:
        graph.output(name, graph("Neg", graph.take(margins, 0)), [ROWS])
    else:
        graph.output(name, graph("Where", has_answer, scores, np.nan), [ROWS, len(labels)])


def _no_class(labels: np.ndarray) -> float | str:
    """What stands for no answer in the labels' type. Truth values have none to spare."""
    by_kind: dict[str, float | str] = {"f": np.nan, "b": False, "O": ""}
    if labels.dtype.kind in by_kind:
        return by_kind[labels.dtype.kind]
    limits = np.iinfo(labels.dtype)
    values = range(limits.min, limits.max + 1)
    inwards = values if limits.min else values[::-1]
    return next((value for value in inwards if value not in labels), inwards[0])


def _storable(labels: np.ndarray) -> np.ndarray:
    """Numbers and booleans as they are, and anything else as text, which ONNX takes as objects."""
    values = np.array(labels.tolist()) if labels.dtype == object else labels
    return values if values.dtype.kind in "biuf" else values.astype(str).astype(object)


def _metadata(schema: Schema, labels: np.ndarray | None) -> dict[str, str]:
    """What a caller needs to build the input and to read the output."""
    entries = {
        "features": schema.names,
        "categories": {feature: list(names) for feature, names in schema.categories.items()},
        "seconds": sorted(schema.times),
        "classes": None if labels is None else _storable(labels).tolist(),
    }
    return {key: json.dumps(value) for key, value in entries.items() if value}
