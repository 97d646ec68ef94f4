"""The seam between the strategies and the engine."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

Params = dict[str, float]


class InnerSearch(Protocol):
    """A search over the parameters that leave the kernel matrix as it is."""

    def ask(self) -> list[Params]:
        """The next settings to score; none when the search is over."""

    def tell(self, scores: Sequence[float]) -> None:
        """Their scores, in order. Higher is better, and a failure is minus infinity."""


@dataclass(frozen=True)
class Job:
    """One kernel matrix, and the search that runs on it. Plain data, so that it can travel."""

    kernel_params: Params
    inner: InnerSearch


@dataclass(frozen=True, eq=False)
class Trial:
    """One candidate's cross-validation. A failed one has NaN scores and says why."""

    params: Params
    fold_scores: np.ndarray
    converged: bool = False
    seconds: float = 0.0
    failure: str = ""

    @property
    def score(self) -> float:
        return -np.inf if self.failure else float(self.fold_scores.mean())


class Backend(Protocol):
    def run(self, jobs: Sequence[Job]) -> list[list[Trial]]:
        """Each job's trials, in the jobs' order, whatever order they ran in."""


def best_trial(trials: Sequence[Trial]) -> Trial:
    """The highest score. Ties go to the smoothest model: the lowest C, then the lowest gamma."""
    return min(trials, key=lambda trial: (-trial.score, sorted(trial.params.items())))
