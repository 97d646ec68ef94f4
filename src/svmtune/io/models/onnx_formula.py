"""A formula kernel as ONNX operators."""

from collections.abc import Callable
from functools import cache, partial, reduce

import numpy as np

from svmtune.io.models.kernel_forms import formula_of
from svmtune.io.models.onnx_graph import ROWS, Graph
from svmtune.kernels.catalogue import AnyKernel
from svmtune.kernels.formula.tree import Node


def _plain(operator: str) -> Callable[..., str]:
    return lambda g, *operands: g(operator, *operands)


def _cos(g: Graph, a: str) -> str:
    sine = g("Sin", g("Mul", a, 0.5))
    return g("Sub", 1.0, g("Mul", g("Mul", sine, sine), 2.0))


def _cosh(g: Graph, a: str) -> str:
    return g("Mul", g("Add", g("Exp", a), g("Exp", g("Neg", a))), 0.5)


def _softplus(g: Graph, a: str) -> str:
    small = g("Exp", g("Neg", g("Abs", a)))
    near_one = g("Add", small, 1.0)
    rounded_away = g("Div", g("Sub", small, g("Sub", near_one, 1.0)), near_one)
    return g("Add", g("Max", a, 0.0), g("Add", g("Log", near_one), rounded_away))


# Of a graph and matrices with a column a feature, or with one column. Runtimes have ONNX's own
# Cos, Cosh, Sinh and Softplus for float32 only.
OPERATIONS: dict[str, Callable[..., str]] = {
    **{op: _plain(op.title()) for op in ("neg", "abs", "sqrt", "exp", "log", "sin", "tanh")},
    "+": _plain("Add"),
    "*": _plain("Mul"),
    "/": lambda g, a, b: g("Where", g("Equal", b, 0.0), 0.0, g("Div", a, b)),
    "**": _plain("Pow"),
    "min": _plain("Min"),
    "max": _plain("Max"),
    "cos": _cos,
    "cosh": _cosh,
    "sinh": lambda g, a: g("Mul", g("Tanh", a), _cosh(g, a)),
    "sigmoid": lambda g, a: g("Reciprocal", g("Add", g("Exp", g("Neg", a)), 1.0)),
    "softplus": _softplus,
}


def formula_values(graph: Graph, kernel: AnyKernel, rows: str, vectors: np.ndarray) -> str:
    """(rows, vectors), a vector at a time: all at once would hold rows * vectors * features."""
    step, width = Graph("step"), vectors.shape[1]
    sides = {"x": rows, "y": step.input("vector", [1, width])}

    @cache
    def value(node: Node) -> str:
        g = step if "y" in node.sides else graph  # The rest is computed once, before the loop.
        if not node.args:
            return sides[node.name] if node.name else g.value(node.value)
        args = [*map(value, node.args)]
        if node.op == "sum":
            return g.sum(args[0], axis=1, keep=True)
        operation = partial(OPERATIONS[node.op], g)
        return reduce(operation, args) if len(args) > 1 else operation(*args)

    column = value(formula_of(kernel, width, OPERATIONS, "ONNX"))
    step.output("values", step.take(column, 0), [ROWS])
    scanned = graph("Scan", vectors[:, None], body=step.finished(), num_scan_inputs=1)
    return graph("Transpose", scanned)
