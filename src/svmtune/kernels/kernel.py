"""The built-in kernels. Each is a function of one pairwise measure, such as a distance."""

import math
from dataclasses import dataclass
from enum import Enum, auto
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from svmtune.kernels.exponential import exponential

if TYPE_CHECKING:
    from svmtune.kernels.points import Matrix, Points, Rows

# Larger kernel values would overflow in the solver.
FLOAT64_CEILING = 1e290


class Measure(Enum):
    SQUARED_DISTANCE = auto()
    MANHATTAN_DISTANCE = auto()
    DOT = auto()
    CENTRED_DOT = auto()
    GIVEN = auto()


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
            base = measures * self.gamma + self.coef0
            if self.name == "sigmoid":
                return np.tanh(base, out=out)
            return raise_to(base, int(self.degree), out)

    def block(self, points: "Points", rows: "Rows", columns: "Rows") -> np.ndarray:
        """The kernel between some of the points and some others."""
        measures = points.block(rows, columns)
        return self.apply(measures, measures)

    def against(self, points: "Points", X: "Matrix") -> np.ndarray:
        """The kernel between new rows and every point."""
        measures = points.against(X)
        return self.apply(measures, measures)


def raise_to(base: np.ndarray, exponent: int, out: np.ndarray) -> np.ndarray:
    """By repeated squaring: `np.power` is not vectorised for negative bases."""
    out[...] = base if exponent else 1
    for bit in f"{exponent:b}"[1:]:
        out *= out
        if bit == "1":
            out *= base
    return out
