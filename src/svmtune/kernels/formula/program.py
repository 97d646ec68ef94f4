"""Turns the vector inside a sum into instructions for the interpreter."""

from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from svmtune.kernels.formula.canonical import whole_power
from svmtune.kernels.formula.tree import SIDES, Node, joined, variable

# An operand is `KINDS * index + kind`.
REGISTER, OF_X, OF_Y, OF_PAIR = range(KINDS := 4)

Op = IntEnum(
    "Op",
    "ADD SUBTRACT MULTIPLY MIN MAX NEG ABS LOOKUP DIVIDE POWER SQRT EXP LOG SOFTPLUS SIGMOID SIN "
    "COS SINH COSH TANH",
)
_OPERATORS = {"+": "ADD", "*": "MULTIPLY", "/": "DIVIDE", "**": "POWER"}
_CHEAPER_THAN_A_TABLE = {"name", "number", "+", "*", "neg", "abs", "min", "max"}
# An input that holds a row's places in a table. Its `value` says which table.
PLACES = "places"


class Program(NamedTuple):
    """Rows of (operation, register to write, operand, operand). The last row gives the result.

    The inputs are the largest subtrees that need no loop over both pairs and features.
    """

    code: np.ndarray
    n_registers: int
    x_inputs: list[Node]
    y_inputs: list[Node]
    pair_inputs: list[Node]
    tabulated: list[Node]  # Parts of one feature of each row, which are looked up.
    tables: np.ndarray = np.empty(0)  # Their values, which depend on the data.


@lru_cache(maxsize=256)
def compile_program(vector: Node, has_tables: bool) -> Program:
    builder = _Builder(has_tables)
    builder.operand(vector)
    of_x, of_y, of_pair = builder.inputs.values()
    code = np.array(builder.code, np.int64)
    return Program(code, builder.n_registers, of_x, of_y, of_pair, builder.tabulated)


def mirrored_and_masked(program: Program) -> Program:
    """The program with x and y swapped, and one more input of y's: a mask of terms to keep."""
    code, kinds = program.code.copy(), program.code[:, 2:] % KINDS
    code[:, 2:] += (OF_Y - OF_X) * ((kinds == OF_X).astype(int) - (kinds == OF_Y))
    result, mask = KINDS * code[-1, 1] + REGISTER, KINDS * len(program.x_inputs) + OF_Y
    # Unlike a product, the guarded division also drops a term that is not finite.
    code = np.vstack([code, (Op.DIVIDE, code[-1, 1], result, mask)])
    return program._replace(code=code, x_inputs=program.y_inputs, y_inputs=program.x_inputs)


def _kind(node: Node) -> int:
    if not node.is_vector:
        return OF_PAIR
    if node.sides == SIDES:
        return REGISTER
    return OF_X if "x" in node.sides else OF_Y


class _Builder:
    def __init__(self, has_tables: bool) -> None:
        self._has_tables = has_tables
        self.tabulated: list[Node] = []
        self.code: list[tuple[int, int, int, int]] = []
        self.inputs: dict[int, list[Node]] = {OF_X: [], OF_Y: [], OF_PAIR: []}
        self.n_registers = 0
        self._free: list[int] = []

    def operand(self, node: Node) -> int:
        """Emit whatever computes the node, and say where its value is."""
        if (kind := _kind(node)) != REGISTER:
            if node not in self.inputs[kind]:
                self.inputs[kind].append(node)
            return KINDS * self.inputs[kind].index(node) + kind
        if self._has_tables and not node.mixes_features and node.operations - _CHEAPER_THAN_A_TABLE:
            self.tabulated.append(node)
            of_x = Node(PLACES, (variable("x"),), value=len(self.tabulated) - 1.0)
            of_y = Node(PLACES, (variable("y"),))
            return self._emit(Op.LOOKUP, self.operand(of_x), self.operand(of_y))
        if times := whole_power(node):
            return self._power(self.operand(node.args[0]), times)
        op = Op[_OPERATORS.get(node.op) or node.op.upper()]
        first, *others = _grouped(node) if node.op in ("+", "*") else node.args
        result = self.operand(first)
        if not others:
            return self._emit(op, result, result)
        for other in others:
            if op == Op.ADD and other.op == "neg":
                result = self._emit(Op.SUBTRACT, result, self.operand(other.args[0]))
            else:
                result = self._emit(op, result, self.operand(other))
        return result

    def _power(self, base: int, times: int) -> int:
        """Emit a whole power, by repeated squaring."""
        result = base
        for bit in f"{times:b}"[1:]:
            result = self._emit(Op.MULTIPLY, result, result, keep=base)
            if bit == "1":
                result = self._emit(Op.MULTIPLY, result, base, keep=base)
        self._release({base} - {result})
        return result

    def _emit(self, op: int, first: int, second: int, keep: int = -1) -> int:
        if not self._free:
            self._free.append(self.n_registers)
            self.n_registers += 1
        register = self._free.pop()
        self.code.append((op, register, first, second))
        self._release({first, second} - {keep})
        return KINDS * register + REGISTER

    def _release(self, operands: set[int]) -> None:
        self._free += [place // KINDS for place in sorted(operands) if place % KINDS == REGISTER]


def _grouped(node: Node) -> list[Node]:
    """A sum's or product's arguments, with those that can be one input joined."""
    groups = ([arg for arg in node.args if _kind(arg) == kind] for kind in (OF_X, OF_Y, OF_PAIR))
    both_sides = [arg for arg in node.args if _kind(arg) == REGISTER]
    return both_sides + [joined(node.op, group) for group in groups if group]
