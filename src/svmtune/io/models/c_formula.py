"""A kernel as a C function of a row `x` and a support vector `y`."""

from functools import reduce
from itertools import count

from svmtune.io.models.kernel_forms import formula_of
from svmtune.kernels.catalogue import AnyKernel
from svmtune.kernels.formula.canonical import whole_power
from svmtune.kernels.formula.tree import Node

# An operand is a variable, an element or a number, so it needs no brackets and is cheap to repeat.
OPERATIONS = {
    **{op: op + "({0})" for op in ("sqrt", "exp", "log", "sin", "cos", "sinh", "cosh", "tanh")},
    "+": "{0} + {1}",
    "*": "{0} * {1}",
    "/": "{1} == 0 ? 0 : {0} / {1}",
    "**": "pow({0}, {1})",
    "neg": "-{0}",
    "abs": "fabs({0})",
    "min": "{0} < {1} || isnan({0}) ? {0} : {1}",
    "max": "{0} > {1} || isnan({0}) ? {0} : {1}",
    "sigmoid": "1 / (1 + exp(-{0}))",
    "softplus": "fmax({0}, 0) + log1p(exp(-fabs({0})))",
}


def kernel_function(kernel: AnyKernel, width: int) -> str:
    body = _Block(count())
    result = body.value(formula_of(kernel, width, OPERATIONS, "C"))
    lines = "".join(f"    {line}\n" for line in [*body.lines, f"return {result};"])
    return f"static double kernel(const double *x, const double *y)\n{{\n{lines}}}"


class _Block:
    """The statements of the function, or of a loop over features inside that `outer` block."""

    def __init__(self, numbers: "count[int]", outer: "_Block | None" = None) -> None:
        self.lines: list[str] = []
        self._numbers, self._outer = numbers, outer
        self._known: dict[Node, str] = {}

    def value(self, node: Node) -> str:
        if not node.args:
            return f"{node.name}[i]" if node.name else self._assigned(repr(node.value))
        if self._outer and not node.is_vector:
            return self._outer.value(node)
        if node not in self._known:
            self._known[node] = self._sum(*node.args) if node.op == "sum" else self._applied(node)
        return self._known[node]

    def _applied(self, node: Node) -> str:
        op, args = ("*", [node.args[0]] * 2) if whole_power(node) == 2 else (node.op, node.args)
        operands = [*map(self.value, args)]

        def applied(*some: str) -> str:
            return self._assigned(OPERATIONS[op].format(*some))

        return reduce(applied, operands) if len(operands) > 1 else applied(*operands)

    def _sum(self, vector: Node) -> str:
        loop = _Block(self._numbers, self)
        term, total = loop.value(vector), self._assigned("0")
        inside = [f"    {line}" for line in [*loop.lines, f"{total} += {term};"]]
        self.lines += ["for (long i = 0; i < WIDTH; i++) {", *inside, "}"]
        return total

    def _assigned(self, expression: str) -> str:
        name = f"t{next(self._numbers)}"
        self.lines.append(f"double {name} = {expression};")
        return name
