"""What a `kernel=` stands for: one of the built-in kernels, a formula or a function."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np

from svmtune.kernels.builtin import Kernel
from svmtune.kernels.formula.kernel import FormulaKernel
from svmtune.kernels.formula.parser import parse_kernel
from svmtune.kernels.learned import FORMULA, LEARNED, LearnedKernel
from svmtune.kernels.points import FeaturePoints, Matrix, Measure, Rows, dense

KernelSpec = str | Callable[[Any, Any], Any]
AnyKernel = Any  # A Kernel, a FormulaKernel or a CallableKernel.


@dataclass(frozen=True)
class CallableKernel:
    """A user's function of two matrices as a kernel."""

    function: Callable[[Any, Any], Any]

    is_convex = False  # As far as anyone knows.

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    def block(self, points: FeaturePoints, rows: Rows, columns: Rows) -> np.ndarray:
        return self._between(points.vectors[rows], points.vectors[columns])

    def against(self, points: FeaturePoints, X: Matrix) -> np.ndarray:
        return self._between(X, points.vectors)

    def _between(self, left: Matrix, right: Matrix) -> np.ndarray:
        shape = left.shape[0], right.shape[0]
        if 0 in shape:
            return np.empty(shape)
        values = np.asarray(dense(self.function(left, right)), float)
        if values.shape != shape:
            raise ValueError(
                f"The kernel {self.name} must return a matrix of shape {shape} for {shape[0]} and "
                f"{shape[1]} rows; it returned shape {values.shape}."
            )
        return values


class Family(NamedTuple):
    """A kernel without values for its parameters. Only a built-in one has a measure."""

    measure: Measure | None
    parameters: tuple[str, ...]


_BUILT_IN = {
    "rbf": Family(Measure.SQUARED_DISTANCE, ("gamma",)),
    "laplacian": Family(Measure.MANHATTAN_DISTANCE, ("gamma",)),
    "linear": Family(Measure.CENTRED_DOT, ()),
    "poly": Family(Measure.DOT, ("gamma", "degree", "coef0")),
    "sigmoid": Family(Measure.DOT, ("gamma", "coef0")),
    "precomputed": Family(Measure.GIVEN, ()),
    LEARNED: Family(None, ()),  # Its constants are learned with its map, and not searched.
}

WRITTEN_OUT = {
    "rbf": "exp(-gamma*sum((x - y)**2))",
    "laplacian": "exp(-gamma*norm1(x - y))",
    "linear": "dot(x, y)",
    "poly": "(gamma*dot(x, y) + coef0)**degree",
    "sigmoid": "tanh(gamma*dot(x, y) + coef0)",
}


def family(text: object) -> Family:
    """The family that a `kernel=` names, or a ValueError that says what it could be."""
    if callable(text):
        return Family(None, ())
    if isinstance(text, str) and text in _BUILT_IN:
        return _BUILT_IN[text]
    if isinstance(text, str) and text.strip() and not text.strip().isidentifier():
        return Family(None, parse_kernel(text).constants)
    near = get_close_matches(str(text).lower(), _BUILT_IN, 1)
    hint = f" Did you mean {near[0]!r}?" if near else ""
    raise ValueError(
        f"Unknown kernel {text!r}.{hint} A kernel is one of {', '.join(_BUILT_IN)}, a formula "
        "such as 'exp(-gamma*norm1(x-y))', or in Python a function of two matrices."
    )


def make_kernel(text: KernelSpec, params: Mapping[str, float]) -> AnyKernel:
    """The kernel with values for its parameters. `params` may hold others too."""
    if callable(text):
        return CallableKernel(text)
    if text in (LEARNED, FORMULA):
        return LearnedKernel(parse_kernel(FORMULA), {n: params.get(n, 1.0) for n in "ab"}, FORMULA)
    measure, names = family(text)
    values = {name: params[name] for name in names}
    return Kernel(text, **values) if measure else FormulaKernel(parse_kernel(text), values, text)


def text_of(kernel: AnyKernel) -> str:
    """The name or the formula from which `make_kernel` makes this kernel again."""
    return kernel.text if isinstance(kernel, FormulaKernel) else kernel.name


def values_of(kernel: Kernel | FormulaKernel) -> dict[str, float]:
    if isinstance(kernel, FormulaKernel):
        return dict(kernel.values)
    return {name: getattr(kernel, name) for name in family(kernel.name).parameters}


def measure_of(kernel: AnyKernel) -> Measure | None:
    return family(kernel.name).measure if isinstance(kernel, Kernel) else None
