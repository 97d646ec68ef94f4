"""A canonical formula between every row of one block and every row of another.

What depends on one row is computed once a row. A sum over features goes to BLAS if it is a dot
product or a squared distance, of the rows or of any maps of them. Manhattan distances and sums of
minima have a loop of their own. The rest is looked up if the features take few values, or else
goes to the interpreter.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial, reduce

import numpy as np

from svmtune.kernels.builtin import raise_to
from svmtune.kernels.formula.canonical import whole_power
from svmtune.kernels.formula.neighbours import FUNCTIONS
from svmtune.kernels.formula.program import PLACES, compile_program
from svmtune.kernels.formula.sums import (
    Levels,
    Values,
    levels_of,
    looked_up_sums,
    sum_over_features,
)
from svmtune.kernels.formula.tree import SIDES, Node, apply, joined, variable
from svmtune.kernels.points import Measure, central_row, manhattan, overlaps, pairwise

# A squared distance below this share of the squared lengths is rounding error.
_CANCELLED = 1e-14


def divide(top: Values, bottom: Values) -> Values:
    """Guarded division: dividing by zero gives zero."""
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
    """The value of any node but a sum, from those of its arguments."""
    if times := whole_power(node):
        return raise_to(args[0], times, np.empty(np.shape(args[0])))
    if node.op in FUNCTIONS:
        return FUNCTIONS[node.op](args[0], *map(float, args[1:]))
    if node.op in _BINARY:
        return reduce(_BINARY[node.op], args)
    return (_UNARY.get(node.op) or getattr(np, node.op))(args[0])


def rowwise(node: Node, x: np.ndarray, y: np.ndarray) -> Values:
    """Evaluate a node on the first rows of x and y, on their second rows, and so on."""
    return remembering(node, {variable("x"): x, variable("y"): y})


def remembering(node: Node, known: dict[Node, Values]) -> Values:
    """Evaluate a node from the known values of x and y, and add its parts to those."""
    if node.op == "number":
        return node.value
    if (values := known.get(node)) is None:
        args = [remembering(arg, known) for arg in node.args]
        values = args[0].sum(axis=1, keepdims=True) if node.op == "sum" else combine(node, args)
        known[node] = values
    return values


class Strip:
    """Some rows. It keeps what was worked out for them, whether they stood for x or for y."""

    def __init__(self, rows: np.ndarray, levels: Callable[[], Levels | None] | None = None) -> None:
        self.rows = rows
        self.levels = levels or cache(partial(levels_of, rows))
        self._known: dict[Node, Values] = {}

    @property
    def n_bytes(self) -> int:
        """The memory of what it has kept."""
        return sum(getattr(values, "nbytes", 0) for values in self._known.values())

    def values(self, node: Node) -> Values:
        """The values of a node that depends on one row at most."""
        if node.op == "neg":
            return -self.values(node.args[0])
        node = node.substitute({"y": variable("x")})
        if node not in self._known:
            # Of the parts, only those that are slow to work out are kept for other nodes.
            known = self._known | {variable("x"): self.rows}
            self._known[node] = remembering(node, known)
            self._known |= {part: v for part, v in known.items() if part.op in FUNCTIONS}
        return self._known[node]

    def vectors(self, node: Node) -> np.ndarray:
        return np.ascontiguousarray(np.broadcast_to(self.values(node), self.rows.shape))


class Block:
    """Evaluates formulas between two strips of rows.

    `remembered` may stand in for `summed`, to share its results among formulas.
    """

    def __init__(
        self,
        left: Strip,
        right: Strip,
        remembered: Callable[[Node], np.ndarray] | None = None,
    ) -> None:
        self._left, self._right, self._remembered = left, right, remembered
        self._shape = len(left.rows), len(right.rows)

    def evaluate(self, formula: Node) -> np.ndarray:
        """The formula's values, which may be read-only, and need not be finite."""
        with np.errstate(all="ignore"):
            return np.broadcast_to(self._scalar(formula), self._shape)

    def summed(self, vector: Node) -> np.ndarray:
        """The sum over features of a vector that depends on both rows."""
        if vector.op == "*" and (halves := self._halves(vector)):
            return pairwise(Measure.DOT, *halves)
        is_squared_sum = whole_power(vector) == 2 and vector.args[0].op == "+"
        if is_squared_sum and (halves := self._halves(vector.args[0])):
            return _squared_distances(halves[0], -halves[1])
        if (
            vector.op == "abs"
            and vector.args[0].op == "+"
            and (halves := self._halves(vector.args[0]))
        ):
            return manhattan(halves[0], -halves[1])
        if vector.op == "min" and (halves := self._halves(vector)):
            return overlaps(*halves)
        left, right = self._left.levels(), self._right.levels()
        if left and right and not vector.mixes_features:
            table = _table(vector, left, right)
            if np.isfinite(table).all():
                return looked_up_sums(table, left, right)
        return self._interpreted(vector, left, right)

    def _interpreted(self, vector: Node, left: Levels | None, right: Levels | None) -> np.ndarray:
        program, places = compile_program(vector, bool(left and right)), {}
        if left and right and program.tabulated:
            tables = np.array([_table(node, left, right) for node in program.tabulated])
            program = program._replace(tables=tables.ravel())
            for node in (node for node in program.x_inputs if node.op == PLACES):
                places[node] = (node.value * len(left.values) + left.codes) * len(right.values)
            places |= {node: right.codes for node in program.y_inputs if node.op == PLACES}
        xs, ys = (
            [places[node] if node in places else strip.vectors(node) for node in inputs]
            for strip, inputs in ((self._left, program.x_inputs), (self._right, program.y_inputs))
        )
        pairs = [self._scalar(node) for node in program.pair_inputs]
        return sum_over_features(program, xs, ys, pairs, (*self._shape, self._left.rows.shape[1]))

    def _scalar(self, node: Node) -> Values:
        """A scalar node's values, which broadcast to the block's shape."""
        if node.sides != SIDES:
            return self._right.values(node).T if "y" in node.sides else self._left.values(node)
        if node.op == "sum":
            return self._sum(node.args[0])
        return combine(node, [self._scalar(arg) for arg in node.args])

    def _sum(self, node: Node) -> Values:
        """Sum over features, taking factors out so that what is left is simpler and shared more."""
        if not node.is_vector:
            return self._scalar(node) * self._left.rows.shape[1]
        if node.sides != SIDES:
            return self._scalar(apply("sum", node))
        if node.op in ("+", "neg"):
            return combine(node, [self._sum(arg) for arg in node.args])
        if node.op == "/" and not node.args[1].is_vector:
            return divide(self._sum(node.args[0]), self._scalar(node.args[1]))
        if node.op == "*" and (scalars := [arg for arg in node.args if not arg.is_vector]):
            vectors = [arg for arg in node.args if arg.is_vector]
            return self._scalar(joined("*", scalars)) * self._sum(joined("*", vectors))
        return (self._remembered or self.summed)(node)

    def _halves(self, node: Node) -> tuple[np.ndarray, np.ndarray] | None:
        """An operation's part without y and its part in y, if no argument has both rows."""
        if any(arg.sides == SIDES for arg in node.args):
            return None
        of_x = joined(node.op, [arg for arg in node.args if "y" not in arg.sides])
        of_y = joined(node.op, [arg for arg in node.args if "y" in arg.sides])
        return self._left.vectors(of_x), self._right.vectors(of_y)


def _table(vector: Node, left: Levels, right: Levels) -> np.ndarray:
    return rowwise(vector, left.values[:, None], right.values[None])


def _squared_distances(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Squared distances, exactly zero between equal rows: a root would magnify any rounding."""
    origin = np.nan_to_num(central_row(right), posinf=0, neginf=0)
    left, right = left - origin, right - origin
    distances = pairwise(Measure.SQUARED_DISTANCE, left, right)
    distances[distances < _CANCELLED * np.einsum("ij,ij->i", right, right)] = 0
    return distances
