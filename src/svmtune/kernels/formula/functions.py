"""Float64 elementary functions on vector registers. NaN and infinity behave as in NumPy."""

import math
from typing import Any

import numpy as np

from svmtune.runtime.compiler import inlined, subroutine
from svmtune.runtime.lanes import absolute, exponent_bits, low_bits_as_exponent, rounded, select

Lanes = Any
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


@inlined
def _polynomial(x: Lanes, coefficients: tuple[float, ...]) -> Lanes:
    result = x * coefficients[0] + coefficients[1]
    for k in range(2, len(coefficients)):
        result = result * x + coefficients[k]
    return result


@subroutine
def _is_odd(whole: Lanes) -> Lanes:
    """1 or 0."""
    return absolute(whole - 2 * rounded(whole * 0.5))


@subroutine
def exp(x: Lanes, less: float) -> Lanes:
    """`exp(x) - less`, to full relative precision for `less` of 0 or 1."""
    held = min(709.0, max(-708.0, x))
    whole = rounded(held * _LOG2_E)
    r = held - whole * _LN2_HIGH - whole * _LN2_LOW
    scale = select(x < -708.0, 0, low_bits_as_exponent(whole + _BIASED))
    result = scale * (r + r * r * _polynomial(r, _EXP_SERIES)) + (scale - less)
    return select(x > 709.0, np.inf, result)


@subroutine
def log(x: Lanes) -> Lanes:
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
def power(base: Lanes, exponent: Lanes) -> Lanes:
    size = exp(select(absolute(base) != 1, exponent * log(absolute(base)), 0), 0.0)
    is_fraction = rounded(exponent) != exponent
    of_fraction = select(base > -np.inf, np.nan, size)
    of_negative = select(is_fraction, of_fraction, select(_is_odd(exponent) > 0, 0 - size, size))
    return select(exponent != 0, select(base < 0, of_negative, size), 1)


@subroutine
def sine(x: Lanes, half_turns: float) -> Lanes:
    """`sin(x + half_turns * pi)`, for x up to MAX_ANGLE."""
    whole = rounded(x * (1 / np.pi) + half_turns)
    turns = whole - half_turns
    r = x - turns * _PI_PARTS[0] - turns * _PI_PARTS[1] - turns * _PI_PARTS[2]
    result = r + r * (r * r) * _polynomial(r * r, _SINE_SERIES)
    return select(_is_odd(whole) > 0, 0 - result, result)


@subroutine
def softplus(x: Lanes) -> Lanes:
    small = exp(0 - absolute(x), 0.0)
    near_one = 1 + small
    # The last term puts back what adding 1 rounded away.
    return max(0, x) + log(near_one) + (small - (near_one - 1)) / near_one


@subroutine
def sinh(x: Lanes) -> Lanes:
    grown = exp(absolute(x), 1.0)
    size = (grown + select(grown < np.inf, grown / (grown + 1), 1)) * 0.5
    return select(x < 0, 0 - size, size)


@subroutine
def cosh(x: Lanes) -> Lanes:
    grown = exp(absolute(x), 0.0)
    return (grown + 1 / grown) * 0.5


@subroutine
def tanh(x: Lanes) -> Lanes:
    grown = exp(min(80.0, 2 * absolute(x)), 1.0)
    size = grown / (grown + 2)
    return select(x < 0, 0 - size, size)
