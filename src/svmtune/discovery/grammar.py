"""What a controller chooses among."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from svmtune.kernels.formula.tree import Node
from svmtune.search.space import Space


@dataclass(frozen=True)
class Proposal:
    """A formula, and where each of its constants stands in its range, from 0 to 1."""

    shape: Node
    positions: dict[str, float] = field(default_factory=dict)
    ranges: Space = field(default_factory=dict)  # Those that are not derived from the data.
    length: int = 0  # The number of operations that were chosen.


class Grammar(Protocol):
    """A formula is a fixed number of choices. Whatever `allowed` lets through is a valid kernel."""

    @property
    def sizes(self) -> Sequence[int]:
        """The number of options at each choice."""

    def allowed(self, choices: Sequence[int]) -> np.ndarray:
        """A mask over the options that come after these choices."""

    def build(self, choices: Sequence[int]) -> Proposal: ...
