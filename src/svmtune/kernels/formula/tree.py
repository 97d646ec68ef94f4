"""A formula as an immutable tree whose nodes are scalars or vectors."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

SIDES = frozenset("xy")
N_FEATURES = "d"
ELEMENTWISE = (
    *("abs", "sqrt", "exp", "log", "softplus", "sigmoid"),
    *("sin", "cos", "sinh", "cosh", "tanh"),
)
REDUCTIONS = {"sum": 1, "norm1": 1, "norm2": 1, "dot": 2}
# With the number of times that each uses its argument.
SHORTHANDS = {"sign": 2, "unit": 2, "centred": 2, "normalised": 3}
ARITIES = dict.fromkeys([*ELEMENTWISE, *SHORTHANDS], 1) | {"min": 2, "max": 2} | REDUCTIONS
# From one row's vector to another; further arguments are numbers. Constants may share these names.
OF_NEIGHBOURS = {"diff": 1, "smooth": 2, "sort": 1, "spectrum": 1, "pool": 3, "edges": 3}
_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, "neg": 3, "**": 4}
_ATOM = 5


@dataclass(frozen=True, order=True)
class Node:
    """A formula's node. `op` is "number", "name", "neg", an operator or a function."""

    op: str
    args: tuple["Node", ...] = ()
    name: str = ""
    value: float = 0.0
    names: frozenset[str] = field(init=False, repr=False, compare=False)
    _hash: int = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        own = frozenset([self.name] if self.op == "name" else ())
        object.__setattr__(self, "names", own.union(*[arg.names for arg in self.args]))
        # Of numbers alone, since the hash of text differs between processes, and this is pickled.
        parts = *(self.op + self.name).encode(), *[arg._hash for arg in self.args], self.value
        object.__setattr__(self, "_hash", hash(parts))

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def is_vector(self) -> bool:
        if self.op in REDUCTIONS:
            return False
        return self.name in SIDES or any(arg.is_vector for arg in self.args)

    @cached_property
    def operations(self) -> frozenset[str]:
        return frozenset([self.op]).union(*(arg.operations for arg in self.args))

    @property
    def mixes_features(self) -> bool:
        """Whether its value for one feature depends on other features."""
        return not self.operations.isdisjoint([*REDUCTIONS, *OF_NEIGHBOURS])

    @property
    def sides(self) -> frozenset[str]:
        """Which of x and y it depends on."""
        return self.names & SIDES

    @property
    def constants(self) -> tuple[str, ...]:
        """The names that can be tuned."""
        return tuple(sorted(self.names - SIDES - {N_FEATURES}))

    def substitute(self, replacements: Mapping[str, "Node"]) -> "Node":
        own = tuple([item for item in replacements.items() if item[0] in self.names])
        return _substituted(self, own) if own else self

    def bind(self, values: Mapping[str, float]) -> "Node":
        """The tree with numbers written in for some names."""
        return self.substitute({key: number(value) for key, value in values.items()})

    def __str__(self) -> str:
        """Text that parses back to this tree, with no more brackets than that needs."""
        if self.op == "name":
            return self.name
        if self.op == "number":
            return repr(self.value).removesuffix(".0")
        if self.op not in _PRECEDENCE:
            return f"{self.op}({', '.join(map(str, self.args))})"
        level = _PRECEDENCE[self.op]
        if self.op == "neg":
            return f"-{self.args[0]._bracketed_below(level)}"
        first, *rest = self.args
        if self.op == "**":
            return f"{first._bracketed_below(_ATOM)}**{rest[0]._bracketed_below(level - 1)}"
        parts = [first._bracketed_below(level), *(arg._bracketed_below(level + 1) for arg in rest)]
        return (f" {self.op} " if level == 1 else self.op).join(parts)

    def _bracketed_below(self, level: int) -> str:
        return f"({self})" if _PRECEDENCE.get(self.op, _ATOM) < level else str(self)


# Formulas repeat their parts, and a search its formulas. Equal nodes that are one object share
# what has been worked out about them, and compare at once.
_shared_node = lru_cache(maxsize=16384)(Node)


@lru_cache(maxsize=16384)
def _substituted(node: Node, replacements: tuple[tuple[str, Node], ...]) -> Node:
    if node.op == "name":
        return replacements[0][1]
    by_name = dict(replacements)
    args = tuple([arg.substitute(by_name) for arg in node.args])
    return _shared_node(node.op, args, "", node.value)


def apply(op: str, *args: Node) -> Node:
    return _shared_node(op, args, "", 0.0)


def variable(name: str) -> Node:
    return _shared_node("name", (), name, 0.0)


def number(value: float) -> Node:
    """A number's node. A negative number is the negation of a positive one, as in text."""
    magnitude = _shared_node("number", (), "", abs(float(value)))
    return apply("neg", magnitude) if value < 0 else magnitude


def joined(op: str, args: list[Node]) -> Node:
    """The sum or product of one or more nodes."""
    return args[0] if len(args) == 1 else apply(op, *args)
