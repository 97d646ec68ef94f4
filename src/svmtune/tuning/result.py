"""What a search tried and found, as plain data: for result attributes, files and reports."""

from dataclasses import dataclass, field
from typing import Any, TypedDict

from svmtune.search.job import Trial

_OWN_NAMES = ("C", "epsilon", "gamma", "degree", "coef0")


class Standing(TypedDict):
    """A row of a formula search's leaderboard."""

    formula: str
    classic: str | None
    score: float
    spread: float
    cost: float
    semidefinite: bool


class Proposed(TypedDict):
    """One formula that the controller drew."""

    batch: int
    formula: str
    reward: float | None
    failure: str
    elapsed: float


@dataclass(frozen=True)
class SearchResult:
    metrics: list[str]  # The first is the one that the search followed.
    n_folds: int
    n_rows: int  # Those that the scores come from.
    trials: list[Trial]
    best_index: int
    stop_reason: str
    scale: str | None
    scaled_per_fold: bool
    narrowed_on: list[int] = field(default_factory=list)  # The sizes of earlier subsamples.
    # The rest is for a formula search, whose trials are the rows of its leaderboard.
    leaderboard: list[Standing] = field(default_factory=list)
    proposals: list[Proposed] = field(default_factory=list)
    n_search_rows: int = 0

    @property
    def best(self) -> Trial:
        return self.trials[self.best_index]

    def svm_params(self, index: int) -> dict[str, Any]:
        """A trial's parameters as arguments for `SVC` or `SVR`."""
        params = sorted(self.trials[index].params.items())
        result: dict[str, Any] = {name: value for name, value in params if name in _OWN_NAMES}
        if constants := {name: value for name, value in params if name not in _OWN_NAMES}:
            result["kernel_params"] = constants
        if self.leaderboard:
            result["kernel"] = (
                self.leaderboard[index]["classic"] or self.leaderboard[index]["formula"]
            )
        return result
