"""Ranges for a formula's constants, from the part that each plays and the sizes around it."""

import numpy as np

from svmtune.kernels.formula.blocks import rowwise
from svmtune.kernels.formula.kernel import FormulaKernel
from svmtune.kernels.formula.tree import Node
from svmtune.kernels.points import Matrix, dense
from svmtune.search.space import Axis, Params, Range, Space, value_at

# A constant's term runs over these multiples of what it is added to, or of 1.
_TERM_SIZES = np.array([2.0**-5, 2.0**3])
_EXPONENTS = Range(0.25, 4)
_DEGREES = (2, 3, 4)
_PAIRS = 64


def formula_space(
    tree: Node, X: Matrix, given: Space | None = None, positions: Params | None = None
) -> Space:
    """Ranges for C and the constants, from the inside out. Earlier ones stand at `positions`."""
    given, positions = given or {}, positions or {}
    random = np.random.default_rng(0)
    x, y = (dense(X[random.integers(X.shape[0], size=_PAIRS)]) for _ in "xy")
    values = dict.fromkeys(tree.constants, 1.0)

    def evaluate(node: Node, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return rowwise(FormulaKernel(node.bind(values)).form(X.shape[1]), left, right)

    def axis_for(name: str, path: list[Node]) -> Axis:
        term, parent = _enclosing_term(path)
        if name == "degree":
            return _DEGREES
        if parent and parent.op == "**" and term is parent.args[1] and not term.sides:
            return _EXPONENTS
        wanted = _TERM_SIZES
        if parent and parent.op in ("+", "-", "min", "max"):
            sibling = parent.args[term is parent.args[0]]
            wanted = wanted * _size(evaluate(sibling, x, y))
        at_one, at_two = (_size(evaluate(term.bind({name: value}), x, y)) for value in (1, 2))
        power = np.log2(at_two / at_one)
        ends = np.sort((wanted / at_one) ** (1 / power)) if abs(power) > 0.1 else _TERM_SIZES
        return Range(*(ends if 1e-290 < ends[0] < ends[1] < 1e290 else _TERM_SIZES).tolist())

    space: Space = {}
    paths = {name: _path_to(tree, name) for name in tree.constants}
    with np.errstate(all="ignore"):
        # Exponents first, since every size depends on them; then factors before what is added.
        for name in sorted(paths, key=lambda name: _turn(paths[name])):
            space[name] = given.get(name) or axis_for(name, paths[name])
            values[name] = value_at(space[name], positions.get(name, 0.5))
        typical = _size(evaluate(tree, x, x) + evaluate(tree, y, y) - 2 * evaluate(tree, x, y))
    return {"C": Range(2**-3 / typical, 2**13 / typical)} | dict(sorted(space.items()))


def _path_to(node: Node, name: str) -> list[Node]:
    """From the first place where the name stands, up to the root."""
    inner = next((arg for arg in node.args if name in arg.names), None)
    return [*(_path_to(inner, name) if inner else []), node]


def _enclosing_term(path: list[Node]) -> tuple[Node, Node | None]:
    """The largest product or quotient that the constant scales, and what holds that."""
    term, *ancestors = path
    for parent in ancestors:
        is_base = parent.op == "**" and term is parent.args[0] and not parent.args[1].sides
        if not (is_base or parent.op in ("*", "/", "neg")):
            return term, parent
        term = parent
    return term, None


def _turn(path: list[Node]) -> tuple[int, int]:
    term, parent = _enclosing_term(path)
    is_exponent = parent is not None and parent.op == "**" and not term.sides
    return (0 if is_exponent else 1 if term.sides else 2), -len(path)


def _size(values: np.ndarray) -> float:
    sizes = np.abs(np.ravel(values))
    sizes = sizes[(sizes > 1e-280) & (sizes < 1e280)]
    return float(np.median(sizes)) if len(sizes) else 1.0
