"""The grammars: what a controller chooses among, and the formulas that its choices build.

In the templates, `v` and `w` are rows, `m` is a measure, `a` is a scale and `p` is an exponent.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple, Protocol

import numpy as np

from svmtune.kernels.formula.parser import parse
from svmtune.kernels.formula.tree import Node, variable
from svmtune.search.space import Range, Space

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


@dataclass(frozen=True)
class Proposal:
    """A formula, and where each of its constants stands in its range, from 0 to 1."""

    shape: Node
    positions: dict[str, float] = field(default_factory=dict)
    ranges: Space = field(default_factory=dict)  # Those that are not derived from the data.
    length: int = 0  # The number of operations that were chosen.


class Grammar(Protocol):
    """A formula is a fixed number of choices. Whatever `allowed` lets through is a valid kernel."""

    @property
    def sizes(self) -> Sequence[int]:
        """The number of options at each choice."""

    def allowed(self, choices: Sequence[int]) -> np.ndarray:
        """A mask over the options that come after these choices."""

    def build(self, choices: Sequence[int]) -> Proposal: ...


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


class Step(NamedTuple):
    template: str
    exponents: Range | None = None


_FEATURE_MAPS = (
    Step("v"),
    Step("sign(v)*abs(v)**p", Range(0.2, 3)),
    Step("sign(v)*log(1 + a*abs(v))"),
    Step("tanh(a*v)"),
    Step("sin(a*v)"),
    Step("cos(a*v)"),
    Step("exp(-a*v**2)"),
    Step("softplus(a*v)"),
)
_ROW_MAPS = (*map(Step, ("v", "unit(v)", "centred(v)", "unit(centred(v))", "v/norm1(v)")),)
_DISTANCES = (Step("sum((v - w)**2)"), Step("norm1(v - w)"))
_SIMILARITIES = (Step("dot(v, w)"), Step("sum(min(v, w))"))
_OF_DISTANCE = (
    Step("exp(-a*m)"),
    Step("exp(-(a*m)**p)", Range(0.25, 1.5)),
    Step("1/(1 + a*m)**p", Range(0.25, 8)),
    Step("-m**p", Range(0.1, 1)),
)
_OF_SIMILARITY = (
    Step("m"),
    Step("max(m, 0)**p", Range(1, 8)),
    Step("max(1 + a*m, 0)**p", Range(1, 8)),
    Step("exp(a*m)"),
    Step("tanh(a*m)"),
)
_MEASURES, _OUTERS = _DISTANCES + _SIMILARITIES, _OF_DISTANCE + _OF_SIMILARITY
_FINISHES = (Step("m"), Step("normalised(m)"))
_JOINS = (Step("v"), Step("v + a*w"), Step("v*w"))
_LEVELS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)

# A choice is a step, or the level of the named constant in the latest step.
_KERNEL = (_FEATURE_MAPS, "a", "p", _ROW_MAPS, _MEASURES, _OUTERS, "a", "p", _FINISHES)
_CHOICES: tuple[Sequence[Step] | str, ...] = (*_KERNEL, _JOINS, "a", *_KERNEL)
_JOIN = len(_KERNEL)
_NAMES = {"a": "abcef", "p": "pqrs"}


class ExtendedGrammar:
    sizes = tuple(len(_LEVELS if isinstance(choice, str) else choice) for choice in _CHOICES)

    def allowed(self, choices: Sequence[int]) -> np.ndarray:
        """A choice that has no effect offers its first option alone."""
        options, choice = np.arange(self.sizes[len(choices)]), _CHOICES[len(choices)]
        steps = [
            kind[made]
            for kind, made in zip(_CHOICES, choices, strict=False)
            if not isinstance(kind, str)
        ]
        if len(choices) > _JOIN and choices[_JOIN] == 0:
            return options == 0
        if isinstance(choice, str):
            return options >= 0 if choice in _parsed(steps[-1].template).names else options == 0
        if choice is _OUTERS:
            return (options < len(_OF_DISTANCE)) == (steps[-1] in _DISTANCES)
        if choice is _FINISHES and steps[-1] in _OF_DISTANCE:
            return options == 0  # Its diagonal is constant already.
        return options >= 0

    def build(self, choices: Sequence[int]) -> Proposal:
        nodes: list[Node] = []
        positions: dict[str, float] = {}
        ranges: Space = {}
        names = {kind: iter(letters) for kind, letters in _NAMES.items()}
        used = choices[: _JOIN + 1] if choices[_JOIN] == 0 else choices
        for choice, made in zip(_CHOICES, used, strict=False):
            if not isinstance(choice, str):
                step = choice[made]
                nodes.append(_parsed(step.template))
            elif choice in nodes[-1].names:
                name = next(names[choice])
                nodes[-1] = nodes[-1].substitute({choice: variable(name)})
                positions[name] = _LEVELS[made]
                if choice == "p" and step.exponents:
                    ranges[name] = step.exponents
        first, join, second = nodes[:5], nodes[5], nodes[6:]
        shape = join.substitute(
            {"v": _kernel(*first)} | ({"w": _kernel(*second)} if second else {})
        )
        return Proposal(shape, positions, ranges, sum(bool(node.args) for node in nodes))


def _kernel(feature_map: Node, row_map: Node, measure: Node, outer: Node, finish: Node) -> Node:
    mapping = row_map.substitute({"v": feature_map})
    v, w = (mapping.substitute({"v": variable(side)}) for side in "xy")
    return finish.substitute({"m": outer.substitute({"m": measure.substitute({"v": v, "w": w})})})
