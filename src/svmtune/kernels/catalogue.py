"""What a `kernel=` stands for: one of the built-in kernels, a formula or a function."""

from collections.abc import Callable, Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple

from svmtune.kernels.builtin import Kernel, Measure
from svmtune.kernels.formula.kernel import FormulaKernel
from svmtune.kernels.formula.parser import parse_kernel
from svmtune.kernels.points import FeaturePoints, Points
from svmtune.kernels.sources import CallableKernel, DirectSource, MeasuredSource
from svmtune.kernels.storage import Room
from svmtune.runtime.threads import Threads

KernelSpec = str | Callable[[Any, Any], Any]
# A Kernel comes with a MeasuredSource; a FormulaKernel or CallableKernel with a DirectSource.
AnyKernel = Any
Source = Any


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
}

WRITTEN_OUT = {
    "rbf": "exp(-gamma*sum((x - y)**2))",
    "laplacian": "exp(-gamma*norm1(x - y))",
    "linear": "dot(x, y)",
    "poly": "(gamma*dot(x, y) + coef0)**degree",
    "sigmoid": "tanh(gamma*dot(x, y) + coef0)",
}


def family(text: object) -> Family:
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
    """`params` may hold others beside the kernel's own."""
    if callable(text):
        return CallableKernel(text)
    measure, names = family(text)
    values = {name: params[name] for name in names}
    return Kernel(text, **values) if measure else FormulaKernel(parse_kernel(text), values)


def values_of(kernel: Kernel | FormulaKernel) -> dict[str, float]:
    if isinstance(kernel, FormulaKernel):
        return dict(kernel.values)
    return {name: getattr(kernel, name) for name in family(kernel.name).parameters}


def measure_of(kernel: AnyKernel) -> Measure | None:
    return family(kernel.name).measure if isinstance(kernel, Kernel) else None


def open_source(points: Points, room: Room, threads: Threads, *, is_rough: bool) -> Source:
    """What makes kernel matrices on the points, sharing the work among them."""
    if isinstance(points, FeaturePoints) and points.measure is None:
        return DirectSource(points, room, threads)
    return MeasuredSource(points, room, threads, is_rough)
