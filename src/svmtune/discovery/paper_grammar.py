"""Ayush and Sinha's grammar: units `binary(unary(a), unary(b))`, each an operand for the next."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from svmtune.discovery.grammar import Proposal
from svmtune.kernels.formula.parser import parse
from svmtune.kernels.formula.tree import Node

OPERANDS = ("abs(x-y)", "x+y", "(x-y)**2", "norm1(x-y)", "norm2(x-y)", "dot(x,y)", "x*y", "d")
UNARY = (
    *("a", "-a", "a**2", "abs(a)", "a**3", "sqrt(abs(a))", "exp(a)", "sin(a)", "cos(a)"),
    *("sinh(a)", "cosh(a)", "tanh(a)", "norm1(a)", "norm2(a)", "max(a,0)", "min(a,0)"),
    *("softplus(a)", "sigmoid(a)"),
)
# The paper's list has no division, but its result does.
BINARY = ("a+b", "a-b", "dot(a,b)", "a*b", "max(a,b)", "min(a,b)", "exp(-abs(a-b))", "a", "a/b")
N_UNITS = 3
_CHOICES_A_UNIT = 5  # Two operands, a unary function for each, and the binary one.

_parsed = cache(parse)


class _Type(NamedTuple):
    is_vector: bool
    uses_rows: bool


class PaperGrammar:
    @property
    def sizes(self) -> list[int]:
        counts = range(len(OPERANDS), len(OPERANDS) + N_UNITS)
        return [size for n in counts for size in (n, n, len(UNARY), len(UNARY), len(BINARY))]

    def allowed(self, choices: Sequence[int]) -> np.ndarray:
        operands, made = _operands(choices), len(choices) % _CHOICES_A_UNIT
        types = tuple(_Type(node.is_vector, bool(node.sides)) for node in operands)
        is_last = len(operands) == len(OPERANDS) + N_UNITS - 1
        begun = tuple(choices[len(choices) - made :])
        options = range(self.sizes[len(choices)])
        return np.array([_can_finish(types, (*begun, option), is_last) for option in options])

    def build(self, choices: Sequence[int]) -> Proposal:
        return Proposal(_operands(choices)[-1])


def _operands(choices: Sequence[int]) -> list[Node]:
    """The paper's, and then each finished unit."""
    operands = [*map(_parsed, OPERANDS)]
    for end in range(_CHOICES_A_UNIT, len(choices) + 1, _CHOICES_A_UNIT):
        first, second, of_first, of_second, binary = choices[end - _CHOICES_A_UNIT : end]
        a = _parsed(UNARY[of_first]).substitute({"a": operands[first]})
        b = _parsed(UNARY[of_second]).substitute({"a": operands[second]})
        operands.append(_parsed(BINARY[binary]).substitute({"a": a, "b": b}))
    return operands


def _can_finish(types: tuple[_Type, ...], begun: tuple[int, ...], is_last: bool) -> bool:
    """Whether a unit that begins so can be well typed. The last must be a scalar of the rows."""
    if len(begun) == 1:
        return any(_can_finish(types, (*begun, second), is_last) for second in range(len(types)))
    return _can_apply(types[begun[0]], types[begun[1]], begun[2:], is_last)


@cache
def _can_apply(a: _Type, b: _Type, functions: tuple[int, ...], is_last: bool) -> bool:
    if len(functions) < 3:
        options = range(len(UNARY if len(functions) < 2 else BINARY))
        return any(_can_apply(a, b, (*functions, option), is_last) for option in options)
    a_is_norm, b_is_norm = (UNARY[function].startswith("norm") for function in functions[:2])
    if (a_is_norm and not a.is_vector) or (b_is_norm and not b.is_vector):
        return False
    a_is_vector, b_is_vector = a.is_vector and not a_is_norm, b.is_vector and not b_is_norm
    if (binary := BINARY[functions[2]]) == "dot(a,b)":
        return a_is_vector and b_is_vector
    uses_b = binary != "a"
    is_vector = a_is_vector or (uses_b and b_is_vector)
    return not is_last or (not is_vector and (a.uses_rows or (uses_b and b.uses_rows)))
