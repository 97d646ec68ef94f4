"""Writes a canonical formula as CUDA source. No name or other text of the user's gets into it."""

from typing import NamedTuple

import numpy as np

from svmtune.backends.cuda.program import PAIRS
from svmtune.kernels.formula.canonical import whole_power
from svmtune.kernels.formula.tree import ELEMENTWISE, Node

_SIDES = {"x": "X", "y": "Y"}
_FUNCTIONS = {name: name for name in ELEMENTWISE} | {
    "abs": "fabs",
    "neg": "-",
    "/": "divide",
    "**": "pow",
    "min": "lesser",
    "max": "greater",
}


class Program(NamedTuple):
    """Numbers are passed beside the source, so that tuning a constant compiles nothing new."""

    source: str
    numbers: np.ndarray
    reach: int  # A thread works out the square of so many rows and columns.
    cost: int  # Roughly, the operations for one feature of one pair.


def program_of(form: Node, reach: int, is_sparse: bool) -> Program:
    writer = _Writer()
    result = writer.expression(form)
    source = _completed([*writer.lines, f"EACH_PAIR results[p] = {result};"], reach, is_sparse)
    return Program(source, np.array([*writer.numbers, 0.0]), reach, writer.cost)


def _completed(lines: list[str], reach: int, is_sparse: bool) -> str:
    return "\n".join(
        [
            f"#define REACH {reach}",
            f"#define IS_SPARSE {is_sparse:d}",
            PAIRS,
            "__device__ __forceinline__",
            "void formula(const Tile& tile, const double* numbers, double* results) {",
            *(f"    {line}" for line in lines),
            "}\n",
        ]
    )


# For values that only the host can work out: they come in place of the numbers.
COPY = Program(
    _completed(["results[0] = numbers[tile.top * tile.n + tile.columns[0]];"], 1, False),
    np.zeros(1),
    reach=1,
    cost=1,
)


class _Writer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.numbers: list[float] = []
        self.cost = 0
        self._sums: dict[Node, str] = {}

    def expression(self, node: Node) -> str:
        """For pair `p`. Each sum that it needs gets a loop of its own first."""
        self.cost += 1 if node.op not in _FUNCTIONS or node.op in ("neg", "abs") else 20
        if node.op == "name":
            return _SIDES[node.name]
        if node.op == "number":
            self.numbers.append(node.value)
            return f"numbers[{len(self.numbers) - 1}]"
        if node.op == "sum":
            return self._sums.get(node) or self._sum(node)
        if times := whole_power(node):
            return f"whole_power({self.expression(node.args[0])}, {times:d})"
        args = [self.expression(arg) for arg in node.args]
        if node.op in ("+", "*"):
            return f"({f' {node.op} '.join(args)})"
        return f"{_FUNCTIONS[node.op]}({', '.join(args)})"

    def _sum(self, node: Node) -> str:
        term = self.expression(node.args[0])
        name = f"sum{len(self._sums)}"
        self.lines += [
            f"double {name}[PAIRS] = {{}};",
            f"for (Walk walk(tile); walk.next();) EACH_PAIR {name}[p] += walk.times * {term};",
        ]
        self._sums[node] = f"{name}[p]"
        return self._sums[node]
