"""Functions that stand for a longer formula, in which their argument appears several times."""

from svmtune.kernels.formula.tree import N_FEATURES, SHORTHANDS, Node, apply, variable


def written_out(node: Node) -> Node:
    if not node.args:
        return node
    args = [written_out(arg) for arg in node.args]
    inner = args[0]
    match node.op:
        case "sign":
            return apply("/", inner, apply("abs", inner))
        case "unit":
            return apply("/", inner, apply("norm2", inner))
        case "centred" if inner.is_vector:
            return apply("-", inner, apply("/", apply("sum", inner), variable(N_FEATURES)))
        case "centred":
            return apply("-", inner, inner)
        case "normalised":
            at_x, at_y = (inner.substitute({old: variable(new)}) for old, new in ("yx", "xy"))
            return apply("/", inner, apply("*", apply("sqrt", at_x), apply("sqrt", at_y)))
    return apply(node.op, *args)


def written_size(node: Node) -> int:
    """About how many nodes `written_out` would give, without the cost of making them."""
    return 1 + SHORTHANDS.get(node.op, 1) * sum(map(written_size, node.args))
