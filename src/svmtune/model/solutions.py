"""Where the solutions of many duels are kept."""

from typing import NamedTuple

import numpy as np

from svmtune.runtime.compiler import subroutine
from svmtune.runtime.pointers import Pointer, offset


class Solutions(NamedTuple):
    """Every duel of every fold at several settings; the first two axes are setting and fold.

    A row meets each other class once, so `b` and `residual` have the shape of scikit-learn's
    `dual_coef_`: entry [j, row] belongs to its duel with the j-th of the other classes. The rest
    have an entry a duel. A row that is not trained on has a target of 0, so that not even the
    rounding of its margin knows its class.
    """

    b: np.ndarray
    residual: np.ndarray
    intercept: np.ndarray
    gap: np.ndarray
    noise: np.ndarray
    steps: np.ndarray


@subroutine
def against(values: Pointer, n_rows: int, own: int, other: int) -> Pointer:
    """Of one model's `b` or `residual`: what class `own` keeps for its duel with `other`."""
    return offset(values, (other - (other > own)) * n_rows)
