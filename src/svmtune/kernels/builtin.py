"""The built-in kernels. Each is a function of one pairwise measure, such as a distance."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from svmtune.kernels.points import Matrix, Points, Rows
from svmtune.runtime.compiler import compiled, pointers, subroutine
from svmtune.runtime.simd import SIMD_WIDTH, load, low_bits_as_exponent, store

# Adding this rounds a float32 to a whole number and leaves it, with the exponent's bias of 127, in
# the low bits.
_ROUNDER = 1.5 * 2**23 + 127
_LOG2_E = 1 / math.log(2)
_LN2_HIGH = 355 / 512
_LN2_LOW = math.log(2) - _LN2_HIGH
# Nothing this small can move a margin, and denormal numbers would slow the solver a hundredfold.
_LOWEST_EXPONENT = -50.0

# Larger kernel values would overflow in the solver.
FLOAT64_CEILING = 1e290


@subroutine
def exp_less(exponents: Any, less: float) -> Any:
    """`exp(exponents) - less` for a float32 vector, to full precision for `less` of 0 or 1."""
    x = max(exponents, _LOWEST_EXPONENT)
    shifted = x * _LOG2_E + _ROUNDER
    whole = shifted - _ROUNDER
    r = x - whole * _LN2_HIGH - whole * _LN2_LOW
    series = 1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040)))))
    power_of_two = low_bits_as_exponent(shifted)
    return power_of_two * (r + r * r * series) + (power_of_two - less)


@compiled
def exponential(distances: np.ndarray, out: np.ndarray, gamma: float, less: float) -> None:
    """`exp(-gamma * distances) - less`."""
    source, target = pointers(distances), pointers(out)
    for k in range(0, len(distances), SIMD_WIDTH):
        store(target, k, exp_less(load(source, k) * -gamma, less))


def checked_parameter(name: str, value: Any) -> float:
    """The value of C or a kernel's parameter as a plain number, if it is valid."""
    if not isinstance(value, Real) or isinstance(value, bool) or not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number; got {value!r}.")
    number = float(value)
    if name == "degree":
        if number < 0 or not number.is_integer():
            raise ValueError(f"degree must be a whole number, 0 or more; got {value!r}.")
        return int(number)
    if name in ("C", "gamma") and number <= 0:
        raise ValueError(f"{name} must be above 0; got {value!r}.")
    if name == "epsilon" and number < 0:
        raise ValueError(f"epsilon must be 0 or more; got {value!r}.")
    return number


def checked_nu(value: Any) -> float:
    if not 0 < (nu := checked_parameter("nu", value)) <= 1:
        raise ValueError(f"nu must be above 0 and at most 1; got {value!r}.")
    return nu


def checked_tol(value: Any) -> float:
    if not 1e-12 <= (tol := checked_parameter("tol", value)) <= 1:
        raise ValueError(f"tol must be from 1e-12 to 1; got {value!r}.")
    return tol


@dataclass(frozen=True)
class Kernel:
    """A kernel with values for its parameters. Those it does not have are ignored."""

    name: str
    gamma: float = 1.0
    degree: float = 3
    coef0: float = 0.0

    @property
    def is_exponential(self) -> bool:
        return self.name in ("rbf", "laplacian")

    @property
    def is_measure(self) -> bool:
        """Whether the kernel is its measure, with nothing applied."""
        return self.name in ("linear", "precomputed")

    @property
    def is_convex(self) -> bool:
        """Whether the SVM has one optimum, so that where the solver starts does not matter."""
        return self.name != "sigmoid" and not (self.name == "poly" and self.coef0 < 0)

    def apply(self, measures: np.ndarray, out: np.ndarray, *, less_one: bool = False) -> np.ndarray:
        """Write the kernel's values into `out`, which may be `measures` itself.

        An exponential kernel can be asked for its values less one. Overflow gives infinities.
        """
        if self.is_exponential and measures.dtype == np.float32:
            exponential(measures.ravel(), out.ravel(), self.gamma, float(less_one))
            return out
        with np.errstate(all="ignore"):
            if self.is_exponential:
                np.multiply(measures, -self.gamma, out=out)
                return (np.expm1 if less_one else np.exp)(out, out=out)
            if self.is_measure:
                out[...] = measures
                return out
            base = np.multiply(measures, self.gamma, out=out)
            base += self.coef0
            if self.name == "sigmoid":
                return np.tanh(base, out=out)
            return raise_to(base.copy(), int(self.degree), out)

    def block(self, points: Points, rows: Rows, columns: Rows) -> np.ndarray:
        """The kernel between some of the points and some others."""
        measures = points.block(rows, columns)
        return self.apply(measures, measures)

    def against(self, points: Points, X: Matrix) -> np.ndarray:
        """The kernel between new rows and every point."""
        measures = points.against(X)
        return self.apply(measures, measures)


def raise_to(base: np.ndarray, exponent: int, out: np.ndarray) -> np.ndarray:
    """A whole power by repeated squaring, as `np.power` is not vectorised for negative bases."""
    out[...] = base if exponent else 1
    for bit in f"{exponent:b}"[1:]:
        out *= out
        if bit == "1":
            out *= base
    return out
