"""The squared losses: no upper bound on alpha, and `1 / (2 * C * weight)` on the diagonal."""

import numpy as np

from svmtune.kernels.operators import KernelOperator, UnusableKernelError
from svmtune.solver.problem import UNBOUNDED


def is_squared(loss: object) -> bool:
    return isinstance(loss, str) and loss.startswith("squared_")


def box_and_ridge(
    unit_lo: np.ndarray, unit_hi: np.ndarray, C: float, squared: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The bounds of alpha and each one's ridge, rounded just as the compiled solver's are."""
    ridge = np.zeros(unit_lo.shape)
    if not squared:
        return C * unit_lo, C * unit_hi, ridge
    with np.errstate(over="ignore", divide="ignore"):
        np.divide(0.5, C * np.maximum(unit_hi, -unit_lo), out=ridge, where=unit_lo < unit_hi)
    return UNBOUNDED * np.sign(unit_lo), UNBOUNDED * np.sign(unit_hi), ridge.clip(max=UNBOUNDED)


def explain_runaway(gram: KernelOperator) -> None:
    """Refuse a kernel on which alpha grew without end, unless float32 rounding may be the cause."""
    if gram.is_float64 or not gram.is_convex:
        raise UnusableKernelError(
            "The kernel matrix is indefinite on this data, and a squared loss then has no optimum. "
            "Use a smaller C, another kernel, or the loss that is not squared."
        )
