"""A formula kernel as ONNX operators."""

from collections.abc import Callable
from functools import cache, partial, reduce

import numpy as np

from svmtune.exports.kernel_forms import Formula, formula_of
from svmtune.exports.onnx_graph import ROWS, Graph
from svmtune.kernels.catalogue import AnyKernel
from svmtune.kernels.formula.neighbours import EDGE_STEPS, image_shape, window_means, windows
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


def _diff(g: Graph, a: str, d: int) -> str:
    return g("Sub", g.take(a, np.minimum(np.arange(d) + 1, d - 1)), a)


def _smooth(g: Graph, a: str, d: int, radius: float) -> str:
    starts, ends = windows(d, radius)
    sums = g("CumSum", g("Pad", a, _integers(0, 1, 0, 0)), np.array(1, np.int64))
    return g("Div", g("Sub", g.take(sums, ends), g.take(sums, starts)), (ends - starts)[None] * 1.0)


def _spectrum(g: Graph, a: str, d: int) -> str:
    parts = g("DFT", g("Reshape", a, _integers(0, d, 1)), axis=1)
    return g("Sqrt", g("Div", g.sum(g("Mul", parts, parts), axis=2), d))


def _pool(g: Graph, a: str, d: int, radius: float, width: float) -> str:
    shape = image_shape(d, width)
    down, across = (window_means(length, radius) for length in shape)
    means = g("MatMul", g("MatMul", down, g("Reshape", a, _integers(0, *shape))), across.T)
    return g("Reshape", means, _integers(0, d))


def _edges(g: Graph, a: str, d: int, radius: float, width: float) -> str:
    shape = image_shape(d, width)
    (rows, columns), result = np.indices(shape).reshape(2, d), a
    for (row, column), (i, j) in EDGE_STEPS.items():
        neighbours = np.ravel_multi_index((rows + i, columns + j), shape, "clip")
        rises = _pool(g, g("Max", g("Sub", g.take(a, neighbours), a), 0.0), d, radius, width)
        result = g("Where", (rows % 2 == row) & (columns % 2 == column), rises, result)
    return result


def _integers(*values: int) -> np.ndarray:
    return np.array(values, np.int64)


# Of a graph, rows, their number of features, and the function's further arguments.
MAPS: dict[str, Callable[..., str]] = {
    "diff": _diff,
    "smooth": _smooth,
    "sort": lambda g, a, d: g("TopK", a, _integers(d), largest=0, n_results=2),
    "spectrum": _spectrum,
    "pool": _pool,
    "edges": _edges,
}


def formula_values(graph: Graph, kernel: AnyKernel, rows: str, vectors: np.ndarray) -> str:
    """(rows, vectors), a vector at a time: all at once would hold rows * vectors * features."""
    formula, step = formula_of(kernel, vectors, OPERATIONS | MAPS, "ONNX"), Graph("step")
    vector = step.input("vector", [*formula.vectors.shape[1:]])
    values = one_value(graph, step, formula, rows, lambda k: step.take(vector, [k], axis=0))
    step.output("values", step.take(values, 0), [ROWS])
    scanned = graph("Scan", formula.vectors, body=step.finished(), num_scan_inputs=1)
    return graph("Transpose", scanned)


def one_value(
    graph: Graph, step: Graph, formula: Formula, rows: str, version_of_y: Callable[[int], str]
) -> str:
    """(rows, 1), in the `step` of a loop: the kernel between each row and one support vector."""
    of_x = [rows]

    @cache
    def value(node: Node) -> str:
        g = step if "y" in node.sides else graph  # The rest is computed once, before the loop.
        if node.name:
            return of_x[int(node.value)] if g is graph else version_of_y(int(node.value))
        if not (args := [*map(value, node.args)]):
            return g.value(node.value)
        if node.op == "sum":
            return g.sum(args[0], axis=1, keep=True)
        operation = partial(OPERATIONS[node.op], g)
        return reduce(operation, args) if len(args) > 1 else operation(*args)

    for op, vector, sizes in formula.maps:
        of_x += [MAPS[op](graph, value(vector), formula.vectors.shape[2], *sizes)]
    return value(formula.form)
