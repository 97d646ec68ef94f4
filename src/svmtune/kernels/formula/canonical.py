"""One spelling for formulas that differ only in order, signs or notation.

In the canonical form, sums and products are flat and sorted, repeated factors are powers, signs
stand as far out as they can, and `sum` is the only reduction. It uses only identities that hold for
all real numbers, so equal forms mean equal kernels; the converse need not hold.
"""

from collections import Counter
from functools import lru_cache

from svmtune.kernels.formula.tree import Node, apply, joined, number, variable

MAX_WHOLE_POWER = 64
_ONE, _TWO = number(1), number(2)
_ODD = ("sin", "sinh", "tanh")
_EVEN = ("cos", "cosh")
_NEVER_NEGATIVE = ("number", "abs", "sqrt", "exp", "cosh", "softplus", "sigmoid")


@lru_cache(maxsize=4096)  # Formulas repeat their parts, and a search its formulas.
def canonical(node: Node) -> Node:
    args = [canonical(arg) for arg in node.args]
    match node.op:
        case "name" | "number":
            return node
        case "neg":
            return negated(args[0])
        case "+":
            return _sum_of(args)
        case "-":
            return _sum_of([args[0], negated(args[1])])
        case "*":
            return _product(args)
        case "/":
            (flips_top, top), (flips_bottom, bottom) = map(_unsigned, args)
            return _signed(flips_top != flips_bottom, apply("/", top, bottom))
        case "**":
            return _power(*args)
        case "min" | "max":
            return args[0] if args[0] == args[1] else apply(node.op, *sorted(args))
        case "abs":
            return _absolute(args[0])
        case "sum" | "dot":
            return _reduced(_product(args))
        case "norm1":
            return _reduced(_absolute(args[0]))
        case "norm2" if args[0].is_vector:
            return apply("sqrt", _reduced(_power(args[0], _TWO)))
        case "norm2":
            return _absolute(args[0])
        case op if op in _ODD + _EVEN:
            flips, argument = _unsigned(args[0])
            if op in _EVEN and argument.op == "abs":
                argument = argument.args[0]
            return _signed(flips and op in _ODD, apply(op, argument))
    return apply(node.op, *args)


def is_symmetric(node: Node) -> bool:
    swapped = node.substitute({"x": variable("y"), "y": variable("x")})
    return canonical(swapped) == canonical(node)


def whole_power(node: Node) -> int:
    """The exponent of a power with a small, positive, whole one; else 0."""
    if node.op != "**" or node.args[1].op != "number":
        return 0
    exponent = node.args[1].value
    return int(exponent) if exponent.is_integer() and exponent <= MAX_WHOLE_POWER else 0


def negated(node: Node) -> Node:
    return node.args[0] if node.op == "neg" else apply("neg", node)


def _unsigned(node: Node) -> tuple[bool, Node]:
    return (True, node.args[0]) if node.op == "neg" else (False, node)


def _signed(is_negative: bool, node: Node) -> Node:
    return negated(node) if is_negative else node


def _sum_of(nodes: list[Node]) -> Node:
    terms = []
    for flips, node in map(_unsigned, nodes):
        terms += (
            [_signed(flips, term) for term in node.args]
            if node.op == "+"
            else [_signed(flips, node)]
        )
    # Of a sum and its negation, the one that sorts first stands for both.
    kept = sorted((node, flips) for flips, node in map(_unsigned, terms))
    turned = sorted((node, not flips) for node, flips in kept)
    chosen = [_signed(flips, node) for node, flips in min(kept, turned)]
    return _signed(turned < kept, apply("+", *chosen))


def _product(nodes: list[Node], exponent: int = 1) -> Node:
    """The product of the nodes, each to the power of `exponent`."""
    powers: Counter[Node] = Counter()
    is_negative = False
    for flips, node in map(_unsigned, nodes):
        is_negative ^= flips and exponent % 2 == 1
        for factor in node.args if node.op == "*" else [node]:
            base, times = (factor.args[0], n) if (n := whole_power(factor)) else (factor, 1)
            powers[base] += times * exponent
    factors = [_raised(base, times) for base, times in powers.items() if base != _ONE]
    return _signed(is_negative, joined("*", sorted(factors) or [_ONE]))


def _raised(base: Node, times: int) -> Node:
    if times % 2 == 0 and base.op == "abs":
        base = base.args[0]
    elif times % 2 == 0 and base.op == "sqrt" and _is_never_negative(base.args[0]):
        base, times = base.args[0], times // 2
    return base if times == 1 else apply("**", base, number(times))


def _power(base: Node, exponent: Node) -> Node:
    power = apply("**", base, exponent)
    return _product([base], times) if (times := whole_power(power)) else power


def _absolute(node: Node) -> Node:
    _, node = _unsigned(node)
    if node.op == "*":
        return _product([_absolute(factor) for factor in node.args])
    return node if _is_never_negative(node) else apply("abs", node)


def _reduced(node: Node) -> Node:
    flips, node = _unsigned(node)
    return _signed(flips, apply("sum", node) if node.is_vector else node)


def _is_never_negative(node: Node) -> bool:
    if times := whole_power(node):
        return times % 2 == 0 or _is_never_negative(node.args[0])
    if node.op in ("+", "*", "/", "sum", "min", "max"):
        return all(map(_is_never_negative, node.args))
    return node.op in _NEVER_NEGATIVE
