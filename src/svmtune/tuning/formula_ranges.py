"""Ranges for a formula's constants, from the part that each plays and the sizes around it."""

import numpy as np

from svmtune.kernels.formula.blocks import remembering
from svmtune.kernels.formula.kernel import FormulaKernel
from svmtune.kernels.formula.sums import Values
from svmtune.kernels.formula.tree import OF_NEIGHBOURS, Node, variable
from svmtune.kernels.points import Matrix, dense
from svmtune.search.space import Axis, Params, Range, Space, value_at

# A constant's term runs over these multiples of what it is added to, or of 1.
_TERM_SIZES = np.array([2.0**-5, 2.0**3])
_EXPONENTS = Range(0.25, 4)
_DEGREES = (2, 3, 4)
_LARGEST_RADIUS = 4
_PAIRS, _MOST_KEPT = 64, 200


class Pairs:
    """Some random pairs of rows, on which the sizes of formulas' terms are measured."""

    def __init__(self, X: Matrix, count: int = _PAIRS) -> None:
        random, self.n_features = np.random.default_rng(0), X.shape[1]
        self._kept: dict[Node, Values] = {
            variable(side): dense(X[random.integers(X.shape[0], size=count)]) for side in "xy"
        }

    def known(self) -> dict[Node, Values]:
        """What a formula's evaluation can start from."""
        return dict(self._kept)

    def keep(self, known: dict[Node, Values]) -> None:
        """Keep for later formulas the parts that are slow to work out."""
        if len(self._kept) < _MOST_KEPT:
            self._kept |= {node: each for node, each in known.items() if node.op in OF_NEIGHBOURS}


def formula_space(
    tree: Node, pairs: Pairs, given: Space | None = None, positions: Params | None = None
) -> Space:
    """Ranges for C and the constants, from the inside out. Earlier ones stand at `positions`."""
    given, positions, known = given or {}, positions or {}, pairs.known()
    values = dict.fromkeys(tree.constants, 1.0)

    def evaluate(node: Node) -> np.ndarray:
        return remembering(FormulaKernel(node.bind(values)).form(pairs.n_features), known)

    def axis_for(name: str, path: list[Node]) -> Axis:
        term, parent = _enclosing_term(path)
        if name == "degree":
            return _DEGREES
        if parent and parent.op in OF_NEIGHBOURS and not term.sides:
            if term is not parent.args[1]:
                raise ValueError(f"Write the image's width as a number in place of {name}.")
            return Range(
                0.5, max(pairs.n_features / 8 if parent.op == "smooth" else 0, _LARGEST_RADIUS)
            )
        if parent and parent.op == "**" and term is parent.args[1] and not term.sides:
            return _EXPONENTS
        wanted = _TERM_SIZES
        if parent and parent.op in ("+", "-", "min", "max"):
            sibling = parent.args[term is parent.args[0]]
            wanted = wanted * _size(evaluate(sibling))
        at_one, at_two = (_size(evaluate(term.bind({name: value}))) for value in (1, 2))
        power = np.log2(at_two / at_one)
        ends = np.sort((wanted / at_one) ** (1 / power)) if abs(power) > 0.1 else _TERM_SIZES
        return Range(*(ends if 1e-290 < ends[0] < ends[1] < 1e290 else _TERM_SIZES).tolist())

    space: Space = {}
    paths = {name: _path_to(tree, name) for name in tree.constants}
    with np.errstate(all="ignore"):
        # Exponents and radii first, since sizes depend on them; then factors before what is added.
        for name in sorted(paths, key=lambda name: _turn(paths[name])):
            space[name] = given.get(name) or axis_for(name, paths[name])
            values[name] = value_at(space[name], positions.get(name, 0.5))
        form = FormulaKernel(tree.bind(values)).form(pairs.n_features)
        at_x, at_y = (form.substitute({old: variable(new)}) for old, new in ("yx", "xy"))
        typical = _size(remembering(at_x, known) + remembering(at_y, known) - 2 * evaluate(tree))
    pairs.keep(known)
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
    is_first = parent is not None and parent.op in ("**", *OF_NEIGHBOURS) and not term.sides
    return (0 if is_first else 1 if term.sides else 2), -len(path)


def _size(values: np.ndarray) -> float:
    sizes = np.abs(np.ravel(values))
    sizes = sizes[(sizes > 1e-280) & (sizes < 1e280)]
    sizes.sort()  # NumPy's own median takes several times as long.
    return float(sizes[len(sizes) // 2] + sizes[(len(sizes) - 1) // 2]) / 2 if len(sizes) else 1.0
