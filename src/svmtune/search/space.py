"""The values that a search may try, and the level of the work that each parameter changes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from numbers import Real
from typing import Any

import numpy as np

from svmtune.arguments import check_flag

# A value is a number, text or None. Any other choice, such as a dict, goes by a text label.
Params = dict[str, Any]
PREPROCESSOR = "preprocessor__"


class Level(IntEnum):
    """The levels of work from rows to a solution. Candidates that agree down to one share it."""

    FEATURES = 0
    DISTANCES = 1
    KERNEL = 2
    SOLVE = 3


_NUMBERS = {"C": Level.SOLVE, "epsilon": Level.SOLVE}
_CHOICES = {"scale": Level.FEATURES, "feature_weights": Level.FEATURES}
_CHOICES |= {"kernel": Level.DISTANCES, "class_weight": Level.SOLVE}
# A loss has its own range of C, and so a subspace and jobs of its own, as a kernel has.
_CHOICES |= {"loss": Level.DISTANCES}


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
    >>> Range(0.25, 16).at(0.5)
    2.0
    """

    low: float
    high: float
    log: bool = True

    def __post_init__(self) -> None:
        if not all(isinstance(end, Real) and math.isfinite(end) for end in (self.low, self.high)):
            raise ValueError(f"The ends of a Range must be finite numbers; got {self}.")
        check_flag("log", self.log)
        if self.low >= self.high:
            raise ValueError(f"A Range needs low < high; got {self}.")
        if self.log and self.low <= 0:
            raise ValueError(f"A logarithmic Range must be above 0; got {self}. Try log=False.")

    def at(self, position: float) -> float:
        """The value at a position along the range.

        Parameters
        ----------
        position : float
            0 for `low` and 1 for `high`.

        Returns
        -------
        float
        """
        if position in (0, 1):
            return float(self.high if position else self.low)
        if not self.log:
            return float(self.low + position * (self.high - self.low))
        low, high = math.log2(self.low), math.log2(self.high)
        return float(2 ** (low + position * (high - low)))


@dataclass(frozen=True)
class Distribution(Range):
    """A range in which equal steps hold equal probability."""

    quantiles: tuple[float, ...] = ()  # Evenly spaced, from `low` to `high`.

    def at(self, position: float) -> float:
        last = len(self.quantiles) - 1
        if all(isinstance(value, int) for value in self.quantiles):
            return self.quantiles[round(min(max(position, 0), 1) * last)]
        return float(np.interp(position * last, range(last + 1), self.quantiles))


Axis = Range | tuple[Any, ...]
Space = dict[str, Axis]


_NUMERIC = float, int, Range, Real  # The last includes the first two, but is slow to test.


def level_of(name: str, value: Any) -> Level:
    """The level that a parameter changes.

    A formula's constant may have any name, even "scale", so a number is never taken for a choice.
    """
    if name.startswith(PREPROCESSOR):
        return Level.FEATURES
    is_number = isinstance(value[0] if isinstance(value, tuple) else value, _NUMERIC)
    return (_NUMBERS if is_number else _CHOICES).get(name, Level.KERNEL)


def split_at(level: Level, values: dict) -> tuple[dict, dict]:
    """A space or a candidate as (its part above the level, the rest)."""
    above = {name: value for name, value in values.items() if level_of(name, value) < level}
    return above, {name: value for name, value in values.items() if name not in above}


def ascending(values: Sequence[Any]) -> list[Any]:
    """The numbers in order of size, and then the other choices as they were given."""
    return sorted(values, key=lambda value: value if isinstance(value, Real) else math.inf)


def value_at(axis: Axis, position: float) -> Any:
    """The value at a position from 0 to 1. A `Range` also extends beyond those."""
    if isinstance(axis, Range):
        return axis.at(position)
    return ascending(axis)[min(int(position * len(axis)), len(axis) - 1)]


def position_of(axis: Axis, value: Any) -> float:
    """The reverse of `value_at`."""
    if isinstance(axis, Distribution):
        return float(np.interp(value, axis.quantiles, np.linspace(0, 1, len(axis.quantiles))))
    if not isinstance(axis, Range):
        return (ascending(axis).index(value) + 0.5) / len(axis)
    low, high, at = (math.log2(x) if axis.log else x for x in (axis.low, axis.high, value))
    return (at - low) / (high - low)


def free_names(space: Space) -> list[str]:
    """The parameters that have more than one value."""
    return [name for name, axis in space.items() if isinstance(axis, Range) or len(axis) > 1]


def candidate_at(space: Space, positions: Sequence[float]) -> Params:
    """The candidate at a point of the unit cube, which has a dimension for each free parameter."""
    at = dict(zip(free_names(space), positions, strict=True))
    return {name: value_at(axis, at.get(name, 0)) for name, axis in space.items()}


def point_of(space: Space, candidate: Params) -> np.ndarray:
    """The reverse of `candidate_at`."""
    return np.array([position_of(space[name], candidate[name]) for name in free_names(space)])


def fixed_at(candidate: Params) -> Space:
    """The space that holds just this candidate."""
    return {name: (value,) for name, value in candidate.items()}
