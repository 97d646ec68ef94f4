"""Jobs and their trials: what passes between a strategy and a back end."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any, Protocol

import numpy as np

from svmtune.search.space import Params


def _no_scores() -> np.ndarray:
    return np.empty((0, 0))


@dataclass(eq=False)
class Trial:
    """One candidate's cross-validation. A failed one has no scores, and says why."""

    params: Params
    scores: np.ndarray = field(default_factory=_no_scores)  # (metrics, folds)
    converged: bool = False
    n_support: float = np.nan  # The mean over the folds.
    seconds: float = 0.0  # Its share of the time of those that were solved with it.
    failure: str = ""
    elapsed: float = 0.0  # Seconds from the start of the search to its end.
    train_scores: np.ndarray = field(default_factory=_no_scores)  # If they were asked for.
    scoring_seconds: float = 0.0  # The part of `seconds` that went on scoring.
    predicts_one_class: bool = False  # For every held-out row.
    # The margins of each fold's held-out rows in turn, as `SVMModel.margins` gives them. Only the
    # leading candidates keep them.
    margins: np.ndarray | None = None

    def to_json(self) -> dict[str, Any]:
        """The trial as checkpoints and model files hold it, without its margins."""
        return {
            "params": self.params,
            "scores": self.scores.tolist(),
            "converged": self.converged,
            "n_support": self.n_support,
            "seconds": self.seconds,
            "failure": self.failure,
            "elapsed": self.elapsed,
            "train_scores": self.train_scores.tolist(),
            "scoring_seconds": self.scoring_seconds,
            "predicts_one_class": self.predicts_one_class,
        }

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Trial":
        """The reverse of `to_json`. The last three keys may be absent."""
        return cls(
            params=dict(content["params"]),
            scores=np.array(content["scores"], float),
            converged=content["converged"],
            n_support=content["n_support"],
            seconds=content["seconds"],
            failure=content["failure"],
            elapsed=content["elapsed"],
            train_scores=np.array(content.get("train_scores", _no_scores()), float),
            scoring_seconds=content.get("scoring_seconds", 0.0),
            predicts_one_class=content.get("predicts_one_class", False),
        )

    @property
    def fold_scores(self) -> np.ndarray:
        """Each fold's score, by the metric that the search follows."""
        return self.scores[0]

    @cached_property
    def score(self) -> float:
        """The mean of `fold_scores`, or minus infinity if the candidate failed."""
        return -np.inf if self.failure else float(self.fold_scores.sum() / self.scores.shape[1])

    @cached_property
    def error(self) -> float:
        """The standard error of `score`."""
        if self.failure:
            return 0.0
        return float(self.fold_scores.std() / np.sqrt(len(self.fold_scores)))


class InnerSearch(Protocol):
    """A search over the parameters of the level SOLVE, on one kernel matrix."""

    def ask(self) -> list[Params]:
        """The next candidates to score; none when the search is over."""

    def tell(self, trials: Sequence[Trial]) -> None:
        """Take their trials, in the same order."""


@dataclass
class Listed:
    """The inner search that tries a fixed list."""

    candidates: list[Params]

    def ask(self) -> list[Params]:
        return self.candidates

    def tell(self, trials: Sequence[Trial]) -> None:
        self.candidates = []


@dataclass(frozen=True)
class Job:
    """One kernel matrix, and the search that runs on it. Plain data, so that it can travel."""

    params: Params  # Those above the level SOLVE.
    inner: InnerSearch
    formula: str = ""  # In place of the search's own kernel.


class Evaluator(Protocol):
    """Runs jobs on one machine."""

    jobs_at_once: int  # As many as fit in memory.

    def prepare(self, job: Job) -> object:
        """Compute the job's features and distances now, while every thread is free to help."""

    def run(self, job: Job, trials: list[Trial]) -> None:
        """Append the job's trials as they come."""


# A back end. It fills each job's list with trials, and yields the job's position when it ends.
Runner = Callable[[Sequence[tuple[Job, list[Trial]]]], Iterator[int]]


def best_trial(trials: Sequence[Trial]) -> Trial:
    """The highest score. Ties go to the smoothest model: the lowest C, then the lowest gamma."""
    highest = max(trial.score for trial in trials)
    return min((trial for trial in trials if trial.score == highest), key=_smoothness)


def is_clearly_better(
    scores: np.ndarray, rival_scores: np.ndarray, n_errors: float, n_repeats: float = 1
) -> bool:
    """Whether the mean lead over the same folds is more than `n_errors` of its standard errors.

    Folds that were repeated `n_repeats` times reuse their rows, so repeats do not lower the error.
    """
    leads = scores - rival_scores
    return bool(leads.mean() > n_errors * leads.std() / np.sqrt(len(leads) / n_repeats))


def _smoothness(trial: Trial) -> list[tuple[str, Any]]:
    return sorted(item for item in trial.params.items() if isinstance(item[1], Real))
