"""A canonical formula in plain NumPy, for the parts that need no loop over pairs of rows."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from svmtune.kernels.formula.canonical import whole_power
from svmtune.kernels.formula.tree import Node
from svmtune.kernels.kernel import raise_to

Values = Any  # A float or an array.


def divide(top: Values, bottom: Values) -> Values:
    """Guarded: dividing by zero gives zero."""
    return np.where(bottom == 0, 0.0, np.divide(top, bottom))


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
    if node.op == "number":
        return node.value
    if node.op == "name":
        return x if node.name == "x" else y
    args = [rowwise(arg, x, y) for arg in node.args]
    return args[0].sum(axis=1, keepdims=True) if node.op == "sum" else combine(node, args)
