"""A local model's margins as ONNX operators. Each row reads only the vectors of its own cell."""

import numpy as np
from onnx import TensorProto

from svmtune.exports.kernel_forms import formula_of
from svmtune.exports.onnx_formula import MAPS, OPERATIONS, one_value
from svmtune.exports.onnx_graph import ROWS, Graph
from svmtune.kernels.points import FeaturePoints, dense
from svmtune.svm.cells import Tree
from svmtune.svm.formulation import class_pairs
from svmtune.svm.local import LocalSVM


def local_margins(graph: Graph, svm: LocalSVM, rows: str) -> str:
    """(rows, class pairs). Each step of a loop adds the next vector of every row's cell."""
    points = svm.points
    assert isinstance(points, FeaturePoints)
    cells, n_pairs = _cells(graph, svm.tree, rows), len(svm.intercept)
    if points.origin.any():
        rows = graph("Sub", rows, points.origin[None])
    formula = formula_of(svm.kernel, dense(points.vectors), OPERATIONS | MAPS, "ONNX")
    firsts, ends = (
        graph("Gather", each, cells) for each in (svm.cell_starts[:-1], svm.cell_starts[1:])
    )
    # A cell with fewer vectors than the largest goes on with one further term, which is zero.
    members = np.r_[svm.members, 0].astype(np.int64)
    coefficients = np.pad(svm.dual_coef.T, ((0, 1), (0, 1)))
    classes = np.searchsorted(svm.starts, members, "right") - 1

    step = Graph("step")
    sums, number = step.input("sums", [ROWS, n_pairs]), step.input("number", [], np.int64)
    term = step("Add", firsts, number)
    term = step("Where", step("Less", term, ends), term, np.array([len(svm.members)], np.int64))
    vectors = step(
        "Gather", graph.value(formula.vectors), step("Gather", graph.value(members), term)
    )
    values = one_value(graph, step, formula, rows, lambda version: step.take(vectors, version))
    own = step("Gather", graph.value(coefficients), term)
    lines = step("Gather", _lines(len(svm.starts) - 1), step("Gather", graph.value(classes), term))
    added = step("Mul", step("GatherElements", own, lines, axis=1), values)
    step.output("next_sums", step("Add", sums, added), [ROWS, n_pairs])
    intercepts = graph("Gather", np.ascontiguousarray(svm.intercept.T), cells)
    numbers = np.arange(np.diff(svm.cell_starts).max(), dtype=np.int64)
    return graph("Scan", intercepts, numbers, body=step.finished(), num_scan_inputs=1)


def _lines(n_classes: int) -> np.ndarray:
    """(classes, pairs): a class's line of `dual_coef` for a pair, or one past the last."""
    (first, second), own = class_pairs(n_classes).T, np.arange(n_classes)[:, None]
    return np.select([own == first, own == second], [second - 1, first], n_classes - 1)


def _cells(graph: Graph, tree: Tree, rows: str) -> str:
    """(rows,): each row's cell. A cell is a node here too, whose two children are itself."""
    n_cuts, leaves = len(tree.features), np.arange(tree.n_cells) + len(tree.features)
    children = np.where(tree.children < 0, n_cuts - 1 - tree.children, tree.children)
    children_of = graph.value(np.r_[children.ravel(), leaves.repeat(2)].astype(np.int64))
    features = graph.value(np.pad(tree.features, (0, tree.n_cells)).astype(np.int64))
    thresholds = graph.value(np.pad(tree.thresholds, (0, tree.n_cells)))
    nodes = graph("Cast", graph("Greater", graph.take(rows, [0]), np.inf), to=TensorProto.INT64)
    for _ in range(tree.depth):
        values = graph("GatherElements", rows, graph("Gather", features, nodes), axis=1)
        is_above = graph("Greater", values, graph("Gather", thresholds, nodes))
        side = graph("Cast", is_above, to=TensorProto.INT64)
        nodes = graph("Gather", children_of, graph("Add", graph("Add", nodes, nodes), side))
    return graph("Sub", graph.take(nodes, 0), np.array([n_cuts], np.int64))
