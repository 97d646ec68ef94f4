"""The values that a search may try."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from svmtune.search.job import Params


@dataclass(frozen=True)
class Range:
    """An interval to search.

    Parameters
    ----------
    low, high : float
        Its ends, in the parameter's own units.
    log : bool, default=True
        Whether the search moves by ratios rather than by differences.

    Examples
    --------
    >>> Range(0.1, 1000)
    Range(low=0.1, high=1000, log=True)
    """

    low: float
    high: float
    log: bool = True

    def __post_init__(self) -> None:
        if not all(isinstance(end, Real) and math.isfinite(end) for end in (self.low, self.high)):
            raise ValueError(f"The ends of a Range must be finite numbers; got {self}.")
        if self.low >= self.high:
            raise ValueError(f"A Range needs low < high; got {self}.")
        if self.log and self.low <= 0:
            raise ValueError(f"A logarithmic Range must be above 0; got {self}. Try log=False.")


Axis = Range | tuple[float, ...]
Space = dict[str, Axis]

# The parameters that leave the kernel matrix as it is.
_INNER = ("C", "epsilon")


def split_by_level(values: dict) -> tuple[dict, dict]:
    """A space or a setting as (the kernel's part, the rest)."""
    outer = {name: value for name, value in values.items() if name not in _INNER}
    return outer, {name: value for name, value in values.items() if name in _INNER}


def value_at(axis: Axis, position: float) -> float:
    """The value at a position from 0 to 1. A `Range` also extends beyond those."""
    if not isinstance(axis, Range):
        return sorted(axis)[min(int(position * len(axis)), len(axis) - 1)]
    if position in (0, 1):
        return float(axis.high if position else axis.low)
    if not axis.log:
        return float(axis.low + position * (axis.high - axis.low))
    low, high = math.log2(axis.low), math.log2(axis.high)
    return float(2 ** (low + position * (high - low)))


def position_of(axis: Range, value: float) -> float:
    low, high, at = (math.log2(x) if axis.log else x for x in (axis.low, axis.high, value))
    return (at - low) / (high - low)


def free_names(space: Space) -> list[str]:
    """The parameters that have more than one value."""
    return [name for name, axis in space.items() if isinstance(axis, Range) or len(axis) > 1]


def point_of(space: Space, setting: Params) -> np.ndarray:
    """The reverse of `setting_at`."""

    def position(axis: Axis, value: float) -> float:
        if isinstance(axis, Range):
            return position_of(axis, value)
        return (sorted(axis).index(value) + 0.5) / len(axis)

    return np.array([position(space[name], setting[name]) for name in free_names(space)])


def setting_at(space: Space, positions: Sequence[float]) -> Params:
    """The setting at a point of the unit cube, which has a dimension for each free parameter."""
    at = dict(zip(free_names(space), positions, strict=True))
    return {name: value_at(axis, at.get(name, 0)) for name, axis in space.items()}
