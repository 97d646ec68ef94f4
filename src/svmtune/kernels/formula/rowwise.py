"""A canonical formula in plain NumPy, for the parts that need no loop over pairs of rows."""

from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from typing import Any

import numpy as np

from svmtune.kernels.formula.canonical import whole_power
from svmtune.kernels.formula.lookup import Levels, levels_of
from svmtune.kernels.formula.tree import Node, variable
from svmtune.kernels.kernel import raise_to

Values = Any  # A float or an array.


def divide(top: Values, bottom: Values) -> Values:
    """Guarded: dividing by zero gives zero."""
    quotient = np.divide(top, bottom)
    return quotient if np.all(bottom) else np.where(bottom == 0, 0.0, quotient)


_UNARY: dict[str, Callable[[Values], Values]] = {
    "neg": np.negative,
    "softplus": lambda a: np.maximum(a, 0) + np.log1p(np.exp(-np.abs(a))),
    "sigmoid": lambda a: 1 / (1 + np.exp(-a)),
}
_BINARY: dict[str, Callable[[Values, Values], Values]] = {
    "+": np.add,
    "*": np.multiply,
    "/": divide,
    "**": np.power,
    "min": np.minimum,
    "max": np.maximum,
}


def combine(node: Node, args: Sequence[Values]) -> Values:
    """An elementwise node's value, from those of its arguments."""
    if times := whole_power(node):
        return raise_to(args[0], times, np.empty(np.shape(args[0])))
    if node.op in _BINARY:
        return reduce(_BINARY[node.op], args)
    return (_UNARY.get(node.op) or getattr(np, node.op))(args[0])


def rowwise(node: Node, x: np.ndarray, y: np.ndarray) -> Values:
    """For the first row of x with the first of y, and so on: a row of the result for each."""
    return _remembering(node, {variable("x"): x, variable("y"): y})


def _remembering(node: Node, known: dict[Node, Values]) -> Values:
    if node.op == "number":
        return node.value
    if (values := known.get(node)) is None:
        args = [_remembering(arg, known) for arg in node.args]
        values = args[0].sum(axis=1, keepdims=True) if node.op == "sum" else combine(node, args)
        known[node] = values
    return values


class Strip:
    """Some rows. It keeps what was worked out for them, whether they stood for x or for y."""

    def __init__(self, rows: np.ndarray, levels: Callable[[], Levels | None] | None = None) -> None:
        self.rows = rows
        self.levels = levels or cache(partial(levels_of, rows))
        self._known: dict[Node, Values] = {}

    def values(self, node: Node) -> Values:
        """Of a node that depends on one row at most."""
        if node.op == "neg":
            return -self.values(node.args[0])
        node = node.substitute({"y": variable("x")})
        if node not in self._known:
            self._known[node] = rowwise(node, self.rows, self.rows)
        return self._known[node]

    def vectors(self, node: Node) -> np.ndarray:
        return np.ascontiguousarray(np.broadcast_to(self.values(node), self.rows.shape))
