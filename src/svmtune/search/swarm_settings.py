"""The settings that all swarms share."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

from svmtune.search.space import Range, Space
from svmtune.search.strategy import Strategy

PAPER_SETTINGS: dict[str, Any] = {
    "first_inertia": 0.9,
    "last_inertia": 0.4,
    "cognitive": 2.0,
    "social": 2.0,
    "max_velocity": 0.1,
    "start": "random",
    "patience": None,
    "resolution": None,
    "ranges": "paper",
}
_PAPER_RANGES: Space = {"C": Range(2.0**-3, 2.0**10), "gamma": Range(2.0**-13, 2.0**-1)}


@dataclass(kw_only=True)
class SwarmStrategy(Strategy):
    """The settings that `NestedSwarm` documents and `Swarm` shares."""

    first_inertia: float = 0.4
    last_inertia: float = 0.2
    cognitive: float = 0.5
    social: float = 1.5
    max_velocity: float = 1.0
    start: str = "spread"
    patience: int | None = 1
    resolution: int | None = 24
    ranges: str = "data"

    def __post_init__(self) -> None:
        self._require_counts("patience", "resolution", optional=True)
        for name in ("first_inertia", "last_inertia", "cognitive", "social", "max_velocity"):
            value = getattr(self, name)
            if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
                raise ValueError(f"{name} must be a finite number, 0 or more; got {value!r}.")
        for name, choices in (("start", ("spread", "random")), ("ranges", ("data", "paper"))):
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} must be one of {choices}; got {getattr(self, name)!r}.")

    def _own_ranges(self) -> Space:
        return _PAPER_RANGES if self.ranges == "paper" else {}
