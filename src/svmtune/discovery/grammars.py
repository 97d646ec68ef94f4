"""The grammars: what a controller chooses among, and the formulas that its choices build.

In the templates, `x`, `v` and `w` are rows, `m` is a measure, `a` a scale and `p` an exponent.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache, reduce
from itertools import accumulate
from operator import add
from typing import Any, NamedTuple, Protocol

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

    def allowed(self, choices: np.ndarray) -> np.ndarray:
        """For each row of choices so far, a mask over the options that come next."""

    def build(self, choices: Sequence[int]) -> Proposal: ...

    def parts(self, choices: Sequence[int]) -> frozenset[Hashable]:
        """The choices that have an effect, each with its place in the formula."""


class _Type(NamedTuple):
    is_vector: bool
    uses_rows: bool


class PaperGrammar:
    """Three units, each of which becomes an operand for the next."""

    sizes = tuple(
        size
        for n in range(len(OPERANDS), len(OPERANDS) + N_UNITS)
        for size in (n, n, len(UNARY), len(UNARY), len(BINARY))
    )

    def allowed(self, choices: np.ndarray) -> np.ndarray:
        place, rows = choices.shape[1], map(tuple, choices.tolist())
        start, size = place - place % _CHOICES_A_UNIT, self.sizes[place]
        return np.array([_mask(_types(made[:start]), made[start:], size) for made in rows])

    def build(self, choices: Sequence[int]) -> Proposal:
        return Proposal(_operands(choices)[-1])

    def parts(self, choices: Sequence[int]) -> frozenset[Hashable]:
        def of_operand(operand: int, path: str) -> Iterator[Hashable]:
            if (unit := operand - len(OPERANDS)) < 0:
                yield path, OPERANDS[operand]
                return
            *made, binary = choices[_CHOICES_A_UNIT * unit :][:_CHOICES_A_UNIT]
            yield path, BINARY[binary]
            for k, side in enumerate("a" if BINARY[binary] == "a" else "ab"):
                yield path + side, made[2 + k]
                yield from of_operand(made[k], path + side)

        return frozenset(of_operand(len(OPERANDS) + N_UNITS - 1, ""))


def _operands(choices: Sequence[int]) -> list[Node]:
    """The paper's, and then each finished unit."""
    operands = [*map(_parsed, OPERANDS)]
    for end in range(_CHOICES_A_UNIT, len(choices) + 1, _CHOICES_A_UNIT):
        first, second, of_first, of_second, binary = choices[end - _CHOICES_A_UNIT : end]
        a = _parsed(UNARY[of_first]).substitute({"a": operands[first]})
        b = _parsed(UNARY[of_second]).substitute({"a": operands[second]})
        operands.append(_parsed(BINARY[binary]).substitute({"a": a, "b": b}))
    return operands


@lru_cache(maxsize=4096)
def _types(choices: tuple[int, ...]) -> tuple[_Type, ...]:
    """Those of the operands after some whole units."""
    if not choices:
        return tuple(_Type(node.is_vector, bool(node.sides)) for node in map(_parsed, OPERANDS))
    types, (first, second, *functions) = (
        _types(choices[:-_CHOICES_A_UNIT]),
        choices[-_CHOICES_A_UNIT:],
    )
    unit = _type_of(types[first], types[second], *functions)
    assert unit
    return *types, unit


@lru_cache(maxsize=16384)
def _mask(types: tuple[_Type, ...], begun: tuple[int, ...], size: int) -> np.ndarray:
    """The options with which a unit that begins so can be well typed."""
    if not begun:
        return np.array([_mask(types, (first,), size).any() for first in range(size)])
    is_last = len(types) == len(OPERANDS) + N_UNITS - 1
    units = ((*begun, option) for option in range(size))
    return np.array([_can_apply(types[u[0]], types[u[1]], u[2:], is_last) for u in units])


@cache
def _can_apply(a: _Type, b: _Type, functions: tuple[int, ...], is_last: bool) -> bool:
    """The last unit must be a scalar of the rows."""
    if len(functions) < 3:
        options = range(len(UNARY if len(functions) < 2 else BINARY))
        return any(_can_apply(a, b, (*functions, option), is_last) for option in options)
    unit = _type_of(a, b, *functions)
    return unit is not None and (not is_last or (unit.uses_rows and not unit.is_vector))


def _type_of(a: _Type, b: _Type, of_a: int, of_b: int, binary: int) -> _Type | None:
    a_is_norm, b_is_norm = UNARY[of_a].startswith("norm"), UNARY[of_b].startswith("norm")
    if (a_is_norm and not a.is_vector) or (b_is_norm and not b.is_vector):
        return None
    a_is_vector, b_is_vector = a.is_vector and not a_is_norm, b.is_vector and not b_is_norm
    if BINARY[binary] == "dot(a,b)":
        return _Type(False, True) if a_is_vector and b_is_vector else None
    uses_b = BINARY[binary] != "a"
    return _Type(a_is_vector or (uses_b and b_is_vector), a.uses_rows or (uses_b and b.uses_rows))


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
_DISTANCES = (
    Step("sum((v - w)**2)"),
    Step("norm1(v - w)"),
    Step("sum((sqrt(abs(v)) - sqrt(abs(w)))**2)"),  # Hellinger.
    Step("sum((v - w)**2/(abs(v) + abs(w)))"),  # Chi-squared.
)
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
_OUTERS = _OF_DISTANCE + _OF_SIMILARITY
_FINISHES = (Step("m"), Step("normalised(m)"))
_JOINS = (Step("v"), Step("v + a*w"), Step("v*w"))
_LEVELS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
_NAMES = {"a": "abcef", "p": "pqrs"}

Steps = Sequence[Step]


def series_steps(length: int) -> list[Steps]:
    """The choices for features in a sequence: smoothing, differences, and what to keep of them."""
    radii = _radii(length / 16, 4)
    kept = [f"smooth({part}, {r})" for part in ("abs(x)", "spectrum(x)") for r in radii[1::2]]
    choices = (
        ["x", *(f"smooth(x, {r})" for r in radii)],
        ["x", "diff(x)", "diff(diff(x))"],
        ["x", "sort(x)", "spectrum(x)", *kept],
    )
    return [[*map(Step, options)] for options in choices]


def image_steps(height: int, width: int) -> list[Steps]:
    """The one choice for pixels: to pool them or their edges, and how widely."""
    radii = _radii(min(height, width) / 8, 3)
    pooled = [f"{name}(x, {r}, {width})" for name in ("pool", "edges") for r in radii]
    return [[*map(Step, ["x", *pooled])]]


def _radii(largest: float, count: int) -> list[int]:
    return sorted({round(r) for r in np.geomspace(1, max(largest, 2), count)})


class ExtendedGrammar:
    """One kernel, or the sum or product of two. Each maps the rows, and then measures them."""

    def __init__(self, first_steps: Sequence[Steps] = ()) -> None:
        maps: Sequence[Steps | str] = (*first_steps, _FEATURE_MAPS, "a", "p", _ROW_MAPS)
        # A choice is a step, or the level of the named constant in the latest step.
        measures: Steps = (*_DISTANCES, *_SIMILARITIES)
        kernel: Sequence[Steps | str] = (*maps, measures, _OUTERS, "a", "p", _FINISHES)
        self._choices: Sequence[Steps | str] = (*kernel, _JOINS, "a", *kernel)
        self._join = len(kernel)
        self.sizes = [len(_LEVELS if isinstance(each, str) else each) for each in self._choices]
        self._starts = [0, *accumulate(self.sizes)]

    def allowed(self, choices: np.ndarray) -> np.ndarray:
        """A choice that has no effect offers its first option alone."""
        place = choices.shape[1]
        masks = np.ones((len(choices), self.sizes[place]), bool)
        if steps := [k for k in range(place) if not isinstance(self._choices[k], str)]:
            after_each = [self._after(step, place) for step in self._choices[steps[-1]]]
            masks = np.array(after_each)[choices[:, steps[-1]]]
        if place > self._join:
            masks[choices[:, self._join] == 0] = np.arange(self.sizes[place]) == 0
        return masks

    def _after(self, latest: Any, place: int) -> np.ndarray:
        """The mask at this place, given the latest step."""
        options, choice = np.arange(self.sizes[place]), self._choices[place]
        if isinstance(choice, str):
            return options >= 0 if choice in _parsed(latest.template).names else options == 0
        if choice is _OUTERS:
            return (options < len(_OF_DISTANCE)) != (latest in _SIMILARITIES)
        if choice is _FINISHES and latest in _OF_DISTANCE:
            return options == 0  # Its diagonal is constant already.
        return options >= 0

    def build(self, choices: Sequence[int]) -> Proposal:
        nodes: list[Node] = []
        positions: dict[str, float] = {}
        ranges: Space = {}
        names = {kind: iter(letters) for kind, letters in _NAMES.items()}
        used = choices[: self._join + 1] if choices[self._join] == 0 else choices
        for choice, made in zip(self._choices, used, strict=False):
            if not isinstance(choice, str):
                step = choice[made]
                nodes.append(_parsed(step.template))
            elif choice in nodes[-1].names:
                name = next(names[choice])
                nodes[-1] = nodes[-1].substitute({choice: variable(name)})
                positions[name] = _LEVELS[made]
                if choice == "p" and step.exponents:
                    ranges[name] = step.exponents
        count = sum(not isinstance(each, str) for each in self._choices[: self._join])
        first, join, second = nodes[:count], nodes[count], nodes[count + 1 :]
        shape = join.substitute({"v": _kernel(first)} | ({"w": _kernel(second)} if second else {}))
        return Proposal(shape, positions, ranges, sum(bool(node.args) for node in nodes))

    def parts(self, choices: Sequence[int]) -> frozenset[Hashable]:
        # As numbers, since so many pairs would keep the garbage collector busy.
        return frozenset(map(add, choices, self._starts))


def _kernel(steps: list[Node]) -> Node:
    *maps, measure, outer, finish = steps
    mapping = reduce(
        lambda inner, step: step.substitute({"v": inner, "x": inner}), maps, _parsed("x")
    )
    v, w = mapping, mapping.substitute({"x": variable("y")})
    return finish.substitute({"m": outer.substitute({"m": measure.substitute({"v": v, "w": w})})})
