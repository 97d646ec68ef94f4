"""The ONNX operators that take scaled rows to a margin for each duel."""

from itertools import pairwise

import numpy as np

from svmtune.files.models.onnx_graph import ROWS, Graph
from svmtune.kernels.points import GivenPoints, dense
from svmtune.model.layout import class_pairs
from svmtune.model.machine import Machine, duel_sums


def is_one_product(machine: Machine) -> bool:
    """Whether weights for each duel can stand in for the support vectors."""
    return machine.kernel.name == "linear" or not len(machine.support)


def margins(graph: Graph, machine: Machine, rows: str) -> str:
    """(rows, duels), as `Machine.margins`."""
    points = machine.points
    if isinstance(points, GivenPoints):
        values = graph("Sub", graph.take(rows, points.index), points.offset)
        sums = _duel_sums(graph, machine, values)
    else:
        if points.origin.any():
            rows = graph("Sub", rows, points.origin[None])
        if is_one_product(machine):
            sums = graph("MatMul", rows, duel_sums(points.vectors.T, machine.starts, machine.b))
        else:
            values = _kernel_values(graph, machine, rows, dense(points.vectors))
            sums = _duel_sums(graph, machine, values)
    return graph("Add", sums, machine.intercept[None])


def _kernel_values(graph: Graph, machine: Machine, rows: str, vectors: np.ndarray) -> str:
    kernel = machine.kernel
    if kernel.is_exponential:
        distances = _squared_distances if kernel.name == "rbf" else _manhattan_distances
        return graph("Exp", graph("Mul", distances(graph, rows, vectors), -kernel.gamma))
    base = graph("Add", graph("Mul", graph("MatMul", rows, vectors.T), kernel.gamma), kernel.coef0)
    return graph("Tanh", base) if kernel.name == "sigmoid" else graph("Pow", base, kernel.degree)


def _squared_distances(graph: Graph, rows: str, vectors: np.ndarray) -> str:
    products = graph("MatMul", rows, -2 * vectors.T)
    norms = graph.sum(graph("Mul", rows, rows), axis=1, keep=True)
    distances = graph("Add", graph("Add", products, norms), (vectors**2).sum(axis=1)[None])
    return graph("Max", distances, 0.0)


def _manhattan_distances(graph: Graph, rows: str, vectors: np.ndarray) -> str:
    """A support vector at a time: all at once would hold rows * vectors * features numbers."""
    step = Graph("step")
    differences = step("Sub", rows, step.input("vector", [vectors.shape[1]]))
    step.output("distances", step.sum(step("Abs", differences), axis=1), [ROWS])
    return graph("Transpose", graph("Scan", vectors, body=step.finished(), num_scan_inputs=1))


def _duel_sums(graph: Graph, machine: Machine, values: str) -> str:
    """A product for each class, since one matrix for all duels would be nearly all zeros."""
    if machine.labels is None:
        return graph("MatMul", values, machine.b.T)
    pulls = [
        graph("MatMul", graph.take(values, range(start, end)), machine.b[:, start:end].T)
        for start, end in pairwise(machine.starts)
    ]
    joined, width = graph("Concat", *pulls, axis=1), len(pulls) - 1
    first, second = class_pairs(len(pulls)).T
    return graph(
        "Add",
        graph.take(joined, first * width + second - 1),
        graph.take(joined, second * width + first),
    )
