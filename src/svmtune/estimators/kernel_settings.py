"""How a kernel's parameters are spelled in `SVC`: three have names of their own."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from svmtune.kernels.catalogue import AnyKernel, KernelSpec, family, make_kernel
from svmtune.kernels.kernel import checked_parameter
from svmtune.kernels.points import Matrix

DEFAULTS: dict[str, Any] = {"gamma": "scale", "degree": 3, "coef0": 0.0}


def resolve_kernel(text: KernelSpec, named: Mapping[str, Any], extra: Any, X: Matrix) -> AnyKernel:
    """The kernel, with its values from `extra` or else from `named`. X is the training data."""
    names, extra = family(text).parameters, {} if extra is None else extra
    if not isinstance(extra, Mapping):
        raise ValueError(f"kernel_params must be a dict of a formula's constants; got {extra!r}.")
    if unknown := [name for name in extra if name not in names]:
        raise ValueError(f"The kernel {text!r} has no parameter {unknown[0]!r}.")
    given = {**named, **extra}
    if missing := [name for name in names if name not in given]:
        raise ValueError(f"The kernel {text!r} needs a value for {', '.join(missing)}.")
    if "gamma" in names and isinstance(given["gamma"], str):
        given["gamma"] = _named_gamma(given["gamma"], X)
    return make_kernel(text, {name: checked_parameter(name, given[name]) for name in names})


def _named_gamma(name: str, X: Matrix) -> float:
    if name == "auto":
        return 1 / X.shape[1]
    if name != "scale":
        raise ValueError(f"gamma must be 'scale', 'auto' or a number; got {name!r}.")
    with np.errstate(all="ignore"):
        variance = X.multiply(X).mean() - X.mean() ** 2 if sparse.issparse(X) else X.var()
    if not np.isfinite(variance):
        raise ValueError("The features are so large that their variance overflows. Scale them.")
    return 1 / (X.shape[1] * variance) if variance > 0 else 1.0
