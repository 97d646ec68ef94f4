"""What a `kernel=` stands for: one of the built-in kernels, or a formula."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple

from svmtune.kernels.formula.kernel import FormulaKernel, FormulaSource
from svmtune.kernels.formula.parser import parse_kernel
from svmtune.kernels.gram import GramSource
from svmtune.kernels.kernel import Kernel, Measure
from svmtune.kernels.points import FeaturePoints, Points
from svmtune.runtime.threads import Threads

# A Kernel and a GramSource, or a FormulaKernel and a FormulaSource; they always come as a pair.
AnyKernel = Any
Source = Any


class Family(NamedTuple):
    """A kernel without values for its parameters. A formula has no measure."""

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


def family(text: object) -> Family:
    if isinstance(text, str) and text in _BUILT_IN:
        return _BUILT_IN[text]
    if isinstance(text, str) and text.strip() and not text.strip().isidentifier():
        return Family(None, parse_kernel(text).constants)
    near = get_close_matches(str(text).lower(), _BUILT_IN, 1)
    hint = f" Did you mean {near[0]!r}?" if near else ""
    raise ValueError(
        f"Unknown kernel {text!r}.{hint} A kernel is one of {', '.join(_BUILT_IN)}, or a formula "
        "such as 'exp(-gamma*norm1(x-y))'."
    )


def make_kernel(text: str, params: Mapping[str, float]) -> AnyKernel:
    """`params` may hold others beside the kernel's own."""
    measure, names = family(text)
    values = {name: params[name] for name in names}
    return Kernel(text, **values) if measure else FormulaKernel(parse_kernel(text).bind(values))


def measure_of(kernel: AnyKernel) -> Measure | None:
    return None if isinstance(kernel, FormulaKernel) else family(kernel.name).measure


def open_source(points: Points, threads: Threads) -> Source:
    """What makes kernel matrices on the points, sharing the work among them."""
    if isinstance(points, FeaturePoints) and points.measure is None:
        return FormulaSource(points, threads)
    return GramSource(points, threads)
