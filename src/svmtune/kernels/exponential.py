"""The vectorised float32 exponential that turns distances into a kernel matrix."""

import math

import numpy as np

from svmtune.runtime.compiler import compiled
from svmtune.runtime.lanes import LANES, load, low_bits_as_exponent, store
from svmtune.runtime.pointers import pointers

# Adding this rounds a float32 to a whole number and leaves it, with the exponent's bias of 127, in
# the low bits.
_ROUNDER = 1.5 * 2**23 + 127
_LOG2_E = 1 / math.log(2)
_LN2_HIGH = 355 / 512
_LN2_LOW = math.log(2) - _LN2_HIGH
# Nothing this small can move a margin, and denormal numbers would slow the solver a hundredfold.
_LOWEST_EXPONENT = -50.0


@compiled
def exponential(distances: np.ndarray, out: np.ndarray, gamma: float, less: float) -> None:
    """`exp(-gamma * distances) - less`, to full relative precision for `less` of 0 or 1."""
    source, target = pointers(distances), pointers(out)
    for k in range(0, len(distances), LANES):
        x = max(load(source, k) * -gamma, _LOWEST_EXPONENT)
        shifted = x * _LOG2_E + _ROUNDER
        whole = shifted - _ROUNDER
        r = x - whole * _LN2_HIGH - whole * _LN2_LOW
        series = 1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040)))))
        power_of_two = low_bits_as_exponent(shifted)
        store(target, k, power_of_two * (r + r * r * series) + (power_of_two - less))
