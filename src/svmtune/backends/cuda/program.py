"""The CUDA source: the solver's, the records that the host shares with it, and a formula's."""

import re
from enum import IntEnum
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from svmtune.backends.cuda.device import MAX_THREADS, SLOTS
from svmtune.kernels.formula.canonical import whole_power
from svmtune.kernels.formula.tree import ELEMENTWISE, OF_NEIGHBOURS, Node
from svmtune.solver.path import BOUNDED_SHARE, MAX_GROWTH, WAYPOINT_TOL
from svmtune.solver.problem import FLOAT32_RIDGE, UNBOUNDED
from svmtune.solver.smo import RUNAWAY

WARP = 32
# The most SMO steps on one working set, and the columns that a thread then updates.
ROUND_STEPS, UPDATE_COLUMNS = 1024, 2
CHANGES_BYTES = 16 * (1 + SLOTS * MAX_THREADS)


def _read(*names: str) -> str:
    folder = files("svmtune.backends.cuda") / "source"
    return "\n".join((folder / f"{name}.cu").read_text() for name in names)


def _defined(**values: float) -> str:
    return "".join(f"#define {name} {value!r}\n" for name, value in values.items())


SOLVER = _defined(
    MAX_GROWTH=MAX_GROWTH,
    WAYPOINT_TOL=WAYPOINT_TOL,
    BOUNDED_SHARE=BOUNDED_SHARE,
    UNBOUNDED=UNBOUNDED,
    FLOAT32_RIDGE=FLOAT32_RIDGE,
    RUNAWAY=RUNAWAY,
    MAX_THREADS=MAX_THREADS,
    SLOTS=SLOTS,
    ROUND_STEPS=ROUND_STEPS,
    UPDATE_COLUMNS=UPDATE_COLUMNS,
    CHANGES_BYTES=CHANGES_BYTES,
) + _read("common", "block", "problem", "selection", "update", "smo", "solve", "readings")
_FILL = _read("common", "fill")
# As in the source.
Transform = IntEnum("Transform", "AS_STORED EXP EXP_LESS_ONE POWER TANH", start=0)


def _record(struct: str, **inner: np.dtype) -> np.dtype:
    """The NumPy type of a struct in the source. A pointer becomes a whole number."""
    body = SOLVER.split(f"struct {struct} {{")[1].split("};")[0]
    types = {"double": np.dtype(np.float64), "i64": np.dtype(np.int64), **inner}
    fields = re.findall(r"^ +(?:const |unsigned )?(\w+)(\*?) (\w+);", body, re.MULTILINE)
    return np.dtype([(name, types["i64" if star else kind]) for kind, star, name in fields])


MATRIX = _record("Matrix")
SOLVE = _record("Solve", Matrix=MATRIX)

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
    """A formula as CUDA source, into which no name or other text of the user's gets.

    Numbers are passed beside the source, so that tuning a constant compiles nothing new.
    """

    source: str
    numbers: np.ndarray
    reach: int  # A thread works out the square of so many rows and columns.
    cost: int  # Roughly, the operations for one feature of one pair.


def program_of(form: Node, reach: int, is_sparse: bool) -> Program:
    """The program of a canonical formula."""
    if form.operations & OF_NEIGHBOURS.keys():  # A thread sees one feature at a time.
        return COPY
    writer = _Writer()
    result = writer.expression(form)
    source = _completed([*writer.lines, f"EACH_PAIR results[p] = {result};"], reach, is_sparse)
    return Program(source, np.array([*writer.numbers, 0.0]), reach, writer.cost)


def _completed(lines: list[str], reach: int, is_sparse: bool) -> str:
    return "\n".join(
        [
            _defined(WARP=WARP, REACH=reach, IS_SPARSE=int(is_sparse)),
            _FILL,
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
    """Turns a formula's nodes into C++ expressions and loops."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.numbers: list[float] = []
        self.cost = 0
        self._sums: dict[Node, str] = {}

    def expression(self, node: Node) -> str:
        """The node's value for pair `p`. Each sum that it needs gets a loop of its own first."""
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
