"""The seam between the strategies and the engine."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

Params = dict[str, float]


class InnerSearch(Protocol):
    """A search over the parameters that leave the kernel matrix as it is."""

    def ask(self) -> list[Params]:
        """The next settings to score; none when the search is over."""

    def tell(self, trials: Sequence["Trial"]) -> None:
        """What became of them, in order."""


@dataclass
class Listed:
    """The inner search that tries a fixed list."""

    settings: list[Params]

    def ask(self) -> list[Params]:
        return self.settings

    def tell(self, trials: Sequence["Trial"]) -> None:
        self.settings = []


@dataclass(frozen=True)
class Job:
    """One kernel matrix, and the search that runs on it. Plain data, so that it can travel."""

    kernel_params: Params
    inner: InnerSearch
    formula: str = ""  # In place of the back end's own formula.


@dataclass(frozen=True, eq=False)
class Trial:
    """One candidate's cross-validation. A failed one has no scores, and says why."""

    params: Params
    scores: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))  # (metrics, folds)
    converged: bool = False
    n_support: float = np.nan  # The mean over the folds.
    seconds: float = 0.0  # Its share of the time of those that were solved with it.
    failure: str = ""
    elapsed: float = 0.0  # Seconds from the start of the search to its end.

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"scores": self.scores.tolist()}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Trial":
        return replace(cls(**content), scores=np.array(content["scores"], float))

    @property
    def fold_scores(self) -> np.ndarray:
        """By the metric that the search follows."""
        return self.scores[0]

    @property
    def score(self) -> float:
        return -np.inf if self.failure else float(self.fold_scores.mean())

    @property
    def error(self) -> float:
        """The standard error of its score."""
        if self.failure:
            return 0.0
        return float(self.fold_scores.std() / np.sqrt(len(self.fold_scores)))


class Backend(Protocol):
    def run(self, jobs: Sequence[Job]) -> list[list[Trial]]:
        """Each job's trials, in the jobs' order, whatever order they ran in."""


def best_trial(trials: Sequence[Trial]) -> Trial:
    """The highest score. Ties go to the smoothest model: the lowest C, then the lowest gamma."""
    return min(trials, key=lambda trial: (-trial.score, sorted(trial.params.items())))
