"""From text to a checked tree. Python's parser reads the syntax, and nothing is evaluated."""

import ast
import threading
from difflib import get_close_matches
from functools import lru_cache

from svmtune.kernels.formula.canonical import is_symmetric
from svmtune.kernels.formula.tree import (
    ARITIES,
    N_FEATURES,
    OF_NEIGHBOURS,
    SHORTHANDS,
    SIDES,
    Node,
    apply,
    number,
    variable,
)

MAX_LENGTH = 1000
MAX_DEPTH = 50
MAX_WRITTEN_SIZE = 5000
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}
_CALLS = ARITIES | OF_NEIGHBOURS
_RESERVED = ("C", "epsilon")
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} deep"


@lru_cache(maxsize=4096)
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
            # A new row may be negative with itself, where no training row was.
            roots = (apply("sqrt", apply("abs", each)) for each in (at_x, at_y))
            return apply("/", inner, apply("*", *roots))
    return apply(node.op, *args)


def written_size(node: Node) -> int:
    """About how many nodes `written_out` would give, without the cost of making them."""
    return 1 + SHORTHANDS.get(node.op, 1) * sum(map(written_size, node.args))


# Python 3.11 counts a tree's depth in one place for all threads, and fails if two parse at once.
_PARSING = threading.Lock()


class _Fault(Exception):
    def __init__(self, reason: str, column: int) -> None:
        self.reason, self.column = reason, column


@lru_cache(maxsize=256)
def parse_kernel(text: str) -> Node:
    """The tree of a formula that is fit to be a kernel."""
    tree = parse(text)
    if missing := SIDES - tree.sides:
        fault = f"it does not use {' or '.join(sorted(missing))}"
    elif tree.is_vector:
        fault = "it gives a vector, not one number. Reduce it with sum, norm1, norm2 or dot"
    elif written_size(tree) > MAX_WRITTEN_SIZE:
        fault = f"with its shorthands written out, it has over {MAX_WRITTEN_SIZE:,} parts"
    elif not is_symmetric(written_out(tree)):
        fault = "it is not symmetric. Swapping x and y must give the same formula"
    else:
        return tree
    raise ValueError(f"The formula {text!r} is no kernel: {fault}.")


def parse(text: str) -> Node:
    if len(text) > MAX_LENGTH:
        raise ValueError(f"A formula may have {MAX_LENGTH:,} characters; this has {len(text):,}.")
    line = " ".join(text.split())
    try:
        return _convert(_syntax_tree(line), depth=1)
    except _Fault as fault:
        rest = line[fault.column :]
        place = f"character {fault.column + 1}, {rest[:24]!r}" if rest else "its end"
        raise ValueError(f"The formula {line!r} has a fault at {place}: {fault.reason}.") from None


def _syntax_tree(line: str) -> ast.expr:
    for column, character in enumerate(line):
        if not (character.isascii() and (character.isalnum() or character in "_+-*/(),. ")):
            hint = ". Write a power as **" if character == "^" else ""
            raise _Fault(f"{character!r} is not allowed{hint}", column)
    try:
        with _PARSING:
            return ast.parse(line, mode="eval").body
    except SyntaxError as error:
        raise _Fault(error.msg, error.offset - 1 if error.offset else len(line)) from None
    except (RecursionError, MemoryError):
        raise _Fault(_TOO_DEEP, 0) from None


def _convert(source: ast.expr, depth: int) -> Node:
    if depth > MAX_DEPTH:
        raise _Fault(_TOO_DEEP, source.col_offset)
    match source:
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            if not value < 1e308:
                raise _Fault("the number is too large", source.col_offset)
            return number(value)
        case ast.Name(id=name) if name in _RESERVED:
            raise _Fault(f"{name} belongs to the SVM, not to its kernel", source.col_offset)
        case ast.Name(id=name) if name in ARITIES:
            raise _Fault(f"{name} is a function, and needs brackets", source.col_offset)
        case ast.Name(id=name):
            return variable(name)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return apply("neg", _convert(operand, depth + 1))
        case ast.UnaryOp(op=ast.UAdd(), operand=operand):
            return _convert(operand, depth + 1)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            return apply(_OPERATORS[type(op)], *(_convert(arg, depth + 1) for arg in (left, right)))
        case ast.Call(func=ast.Name(id=name), args=args, keywords=[]):
            _check_call(name, len(args), source.col_offset)
            call = apply(name, *(_convert(arg, depth + 1) for arg in args))
            if name in OF_NEIGHBOURS:
                _check_neighbours(call, source.col_offset)
            return call
    raise _Fault("only numbers, names, functions and + - * / ** are allowed", source.col_offset)


def _check_call(name: str, n_args: int, column: int) -> None:
    if name not in _CALLS:
        near = get_close_matches(name, _CALLS, 1)
        hint = f"Perhaps you meant {near[0]}" if near else f"There are {', '.join(sorted(_CALLS))}"
        raise _Fault(f"there is no function {name}. {hint}", column)
    if n_args != _CALLS[name]:
        wanted = ("one argument", "two arguments", "three arguments")[_CALLS[name] - 1]
        raise _Fault(f"{name} takes {wanted}, not {n_args}", column)


def _check_neighbours(call: Node, column: int) -> None:
    vector, *sizes = call.args
    if not vector.is_vector or vector.sides == SIDES:
        raise _Fault(f"{call.op} takes a vector of x alone or of y alone", column)
    if any(size.sides for size in sizes):
        raise _Fault(f"only the first argument of {call.op} may use x or y", column)
