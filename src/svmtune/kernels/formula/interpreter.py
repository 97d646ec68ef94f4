"""Runs a program for every pair of rows and every feature, and sums over the features.

It is compiled once, whatever the formula. Each instruction handles one feature of one left row
against a run of right rows, so that dispatch is cheap and the registers stay in the first cache.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from svmtune.kernels.formula.program import KINDS, OF_X, OF_Y, REGISTER, Op, Program
from svmtune.runtime.compiler import Pointer, compiled, offset, pointers, subroutine
from svmtune.runtime.simd import (
    SIMD_WIDTH,
    absolute,
    aligned_empty,
    exponent_bits,
    largest,
    like,
    load,
    low_bits_as_exponent,
    padded,
    rounded,
    select,
    square_root,
    store,
)

Simd = Any
# Up to here, multiples of the two leading parts of pi are exact.
MAX_ANGLE = 1e6
_PI_PARTS = (3.1415926534682512, 1.2154201012607932e-10, 4.044532497591901e-21)
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_LOG2_E, _ROOT_2 = 1 / math.log(2), math.sqrt(2)
# Adding this to a whole number puts it, with the exponent's bias, in the low bits.
_BIASED = 1.5 * 2**52 + 1023
# Taylor series, highest term first.
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(13, 1, -1))
_SINE_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(10, 0, -1))
_ATANH_SERIES = tuple(1 / (2 * k + 1) for k in range(10, 0, -1))

_RUN = 384
# So many features of a run fit in the second cache, where they stay while the left rows go by.
_FEATURES_AT_ONCE = 48


@subroutine
def _polynomial(x: Simd, coefficients: tuple[float, ...]) -> Simd:
    result = x * coefficients[0] + coefficients[1]
    for k in range(2, len(coefficients)):
        result = result * x + coefficients[k]
    return result


@subroutine
def _is_odd(whole: Simd) -> Simd:
    """1 where a whole number is odd, else 0."""
    return absolute(whole - 2 * rounded(whole * 0.5))


@subroutine
def exp(x: Simd, less: float) -> Simd:
    """`exp(x) - less`, to full relative precision for `less` of 0 or 1."""
    held = min(709.0, max(-708.0, x))
    whole = rounded(held * _LOG2_E)
    r = held - whole * _LN2_HIGH - whole * _LN2_LOW
    scale = select(x < -708.0, 0, low_bits_as_exponent(whole + _BIASED))
    result = scale * (r + r * r * _polynomial(r, _EXP_SERIES)) + (scale - less)
    return select(x > 709.0, np.inf, result)


@subroutine
def log(x: Simd) -> Simd:
    held = min(1e307, x)
    whole = exponent_bits(held * _ROOT_2) - 1023
    mantissa = held * low_bits_as_exponent(_BIASED - whole)
    s = (mantissa - 1) / (mantissa + 1)
    result = whole * _LN2_HIGH + (
        2 * (s + s * s * s * _polynomial(s * s, _ATANH_SERIES)) + whole * _LN2_LOW
    )
    result = select(x > 0, result, select(x != 0, x * np.nan, -np.inf))
    return select(x > 1e307, np.inf, result)


@subroutine
def power(base: Simd, exponent: Simd) -> Simd:
    size = exp(select(absolute(base) != 1, exponent * log(absolute(base)), 0), 0.0)
    is_fraction = rounded(exponent) != exponent
    of_fraction = select(base > -np.inf, np.nan, size)
    of_negative = select(is_fraction, of_fraction, select(_is_odd(exponent) > 0, 0 - size, size))
    return select(exponent != 0, select(base < 0, of_negative, size), 1)


@subroutine
def sine(x: Simd, half_turns: float) -> Simd:
    """`sin(x + half_turns * pi)`, for x up to MAX_ANGLE."""
    whole = rounded(x * (1 / np.pi) + half_turns)
    turns = whole - half_turns
    r = x - turns * _PI_PARTS[0] - turns * _PI_PARTS[1] - turns * _PI_PARTS[2]
    result = r + r * (r * r) * _polynomial(r * r, _SINE_SERIES)
    return select(_is_odd(whole) > 0, 0 - result, result)


@subroutine
def softplus(x: Simd) -> Simd:
    small = exp(0 - absolute(x), 0.0)
    near_one = 1 + small
    # The last term puts back what adding 1 rounded away.
    return max(0, x) + log(near_one) + (small - (near_one - 1)) / near_one


@subroutine
def sinh(x: Simd) -> Simd:
    grown = exp(absolute(x), 1.0)
    size = (grown + select(grown < np.inf, grown / (grown + 1), 1)) * 0.5
    return select(x < 0, 0 - size, size)


@subroutine
def cosh(x: Simd) -> Simd:
    grown = exp(absolute(x), 0.0)
    return (grown + 1 / grown) * 0.5


@subroutine
def tanh(x: Simd) -> Simd:
    grown = exp(min(80.0, 2 * absolute(x)), 1.0)
    size = grown / (grown + 2)
    return select(x < 0, 0 - size, size)


class Frame(NamedTuple):
    """A program with its inputs and buffers."""

    code: Pointer
    tables: Pointer
    xs: Pointer  # (inputs, rows, features), with the stand-in row first.
    is_usual: Pointer  # (rows, features)
    ys: Pointer  # (inputs, features, width)
    pairs: Pointer  # (inputs, rows, width)
    registers: Pointer  # (registers, width)
    spares: Pointer  # Space for two vectors.
    usual_terms: Pointer  # (features at once, width)
    sums: Pointer  # (rows, width)
    places: Pointer  # (features at once)
    n_instructions: int
    n_rows: int
    n_features: int
    width: int


def interpret(
    program: Program,
    xs: np.ndarray,
    ys: np.ndarray,
    pairs: Sequence[np.ndarray],
    skipped: np.ndarray,
    stand_in: np.ndarray | None = None,
) -> np.ndarray:
    """Sum a program's result over the features, for every pair of rows.

    `xs` and `ys` are (inputs, rows, features), and `skipped` is (left rows, features).

    A skipped feature adds nothing, or else the term of `stand_in`, which is like one row of `xs`.
    """
    (n_rows, n_features), n_columns = skipped.shape, ys.shape[1]
    result = np.empty((n_rows, n_columns))
    x_stack = np.empty((len(xs), 1 + n_rows, n_features))
    x_stack[:, :1], x_stack[:, 1:] = 0 if stand_in is None else stand_in, xs
    is_usual = np.empty((1 + n_rows, n_features), np.uint8)
    is_usual[0], is_usual[1:] = stand_in is None, skipped
    pairs = [np.vstack([values[:1], values]) for values in pairs]
    for start in range(0, n_columns, _RUN):
        run = slice(start, start + _RUN)
        count = min(_RUN, n_columns - start)
        width = padded(count)
        y_stack = _padded_stack([values[run].T for values in ys], n_features, width)
        pair_stack = _padded_stack([values[:, run] for values in pairs], 1 + n_rows, width)
        heights = program.n_registers, 2, _FEATURES_AT_ONCE, 1 + n_rows
        registers, spares, terms, sums = (aligned_empty((each, width), float) for each in heights)
        sums[:] = 0
        inputs = program.code, program.tables, x_stack, is_usual, y_stack, pair_stack
        buffers = registers, spares, terms, sums, np.empty(_FEATURES_AT_ONCE, np.int64)
        frame = Frame(*inputs, *buffers, len(program.code), 1 + n_rows, n_features, width)
        for first in range(0, n_features, _FEATURES_AT_ONCE):
            _run(frame, first, min(first + _FEATURES_AT_ONCE, n_features))
        result[:, run] = sums[1:, :count]
    return result


def _padded_stack(layers: list[np.ndarray], height: int, width: int) -> np.ndarray:
    stack = aligned_empty((len(layers), height, width), float)
    for out, layer in zip(stack, layers, strict=True):
        out[:, : layer.shape[1]], out[:, layer.shape[1] :] = layer, layer[:, -1:]
    return stack


@subroutine
def _locate(
    frame: Frame, operand: int, row: int, feature: int, spare: Pointer
) -> tuple[Pointer, int]:
    """Where an operand's values are, and their stride: 0 where one value serves the whole run."""
    kind, index = operand % KINDS, operand // KINDS
    if kind == REGISTER:
        return offset(frame.registers, index * frame.width), 1
    if kind == OF_Y:
        return offset(frame.ys, (index * frame.n_features + feature) * frame.width), 1
    if kind == OF_X:
        store(spare, 0, frame.xs[(index * frame.n_rows + row) * frame.n_features + feature])
        return spare, 0
    return offset(frame.pairs, (index * frame.n_rows + row) * frame.width), 1


@subroutine
def _arithmetic(op: int, a: Pointer, i: int, b: Pointer, j: int, out: Pointer, width: int) -> None:
    """Run an operation so cheap that it needs a loop of its own. `i` and `j` are the strides."""
    if op == Op.ADD:
        for k in range(0, width, SIMD_WIDTH):
            store(out, k, load(a, k * i) + load(b, k * j))
    elif op == Op.SUBTRACT:
        for k in range(0, width, SIMD_WIDTH):
            store(out, k, load(a, k * i) - load(b, k * j))
    elif op == Op.MULTIPLY:
        for k in range(0, width, SIMD_WIDTH):
            store(out, k, load(a, k * i) * load(b, k * j))
    elif op == Op.ABS:
        for k in range(0, width, SIMD_WIDTH):
            store(out, k, absolute(load(a, k)))
    elif op == Op.NEG:
        for k in range(0, width, SIMD_WIDTH):
            store(out, k, 0 - load(a, k))
    else:
        for k in range(0, width, SIMD_WIDTH):
            first, second = load(a, k * i), load(b, k * j)
            chosen = min(first, second) if op == Op.MIN else max(first, second)
            store(out, k, select(first != first, first, chosen))  # NaN wins, as in NumPy.


@subroutine
def _trigonometry(op: int, a: Pointer, out: Pointer, width: int) -> None:
    sizes = like(a, 0)
    for k in range(0, width, SIMD_WIDTH):
        value = load(a, k)
        sizes = max(absolute(value), sizes)
        store(out, k, sine(value, 0.0 if op == Op.SIN else 0.5))
    if largest(sizes) > MAX_ANGLE:
        for k in range(width):
            if abs(a[k]) > MAX_ANGLE:
                out[k] = np.sin(a[k]) if op == Op.SIN else np.cos(a[k])


@subroutine
def _function(op: int, a: Pointer, i: int, b: Pointer, j: int, out: Pointer, width: int) -> None:
    for k in range(0, width, SIMD_WIDTH):
        value, other = load(a, k * i), load(b, k * j)
        if op == Op.DIVIDE:
            value = select(other != 0, value / other, 0)
        elif op == Op.SQRT:
            value = square_root(value)
        elif op == Op.EXP:
            value = exp(value, 0.0)
        elif op == Op.POWER:
            value = power(value, other)
        elif op == Op.LOG:
            value = log(value)
        elif op == Op.SOFTPLUS:
            value = softplus(value)
        elif op == Op.SIGMOID:
            value = 1 / (1 + exp(0 - value, 0.0))
        elif op == Op.SINH:
            value = sinh(value)
        elif op == Op.COSH:
            value = cosh(value)
        else:
            value = tanh(value)
        store(out, k, value)


@subroutine
def _add_usual_terms(frame: Frame, row: int, first_feature: int, end_feature: int) -> None:
    sums, is_usual = (
        offset(frame.sums, row * frame.width),
        offset(frame.is_usual, row * frame.n_features),
    )
    places, count = frame.places, 0
    for feature in range(first_feature, end_feature):
        places[count] = (feature - first_feature) * frame.width
        count += is_usual[feature]
    for k in range(0, frame.width, SIMD_WIDTH):
        value = load(sums, k)
        for number in range(count):
            value += load(frame.usual_terms, places[number] + k)
        store(sums, k, value)


@compiled
def _run(arrays: Frame, first_feature: int, end_feature: int) -> None:
    frame = pointers(arrays)
    width, out = frame.width, frame.registers
    for row in range(frame.n_rows):
        sums = offset(frame.sums, row * width)
        for feature in range(first_feature, end_feature):
            if frame.is_usual[row * frame.n_features + feature]:
                continue
            for number in range(frame.n_instructions):
                line = offset(frame.code, 4 * number)
                op, out = line[0], offset(frame.registers, line[1] * width)
                a, i = _locate(frame, line[2], row, feature, frame.spares)
                b, j = _locate(frame, line[3], row, feature, offset(frame.spares, SIMD_WIDTH))
                if op < Op.LOOKUP:
                    _arithmetic(op, a, i, b, j, out, width)
                elif op == Op.LOOKUP:
                    for k in range(width):
                        out[k] = frame.tables[int(a[k * i] + b[k * j])]
                elif (op == Op.SIN) | (op == Op.COS):
                    _trigonometry(op, a, out, width)
                else:
                    _function(op, a, i, b, j, out, width)
            kept = offset(frame.usual_terms, (feature - first_feature) * width)
            for k in range(0, width, SIMD_WIDTH):
                if row == 0:
                    store(kept, k, load(out, k))
                else:
                    store(sums, k, load(sums, k) + load(out, k))
        if not frame.is_usual[first_feature]:  # Or there is no stand-in.
            _add_usual_terms(frame, row, first_feature, end_feature)
