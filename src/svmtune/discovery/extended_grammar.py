"""One or two kernels, each a function of a distance or a similarity between mapped rows.

In the templates, `v` and `w` are rows, `m` is a measure, `a` is a scale and `p` is an exponent.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from svmtune.discovery.grammar import Proposal
from svmtune.kernels.formula.parser import parse
from svmtune.kernels.formula.tree import Node, variable
from svmtune.search.space import Range, Space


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

_parsed = cache(parse)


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
