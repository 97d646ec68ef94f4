"""Scores for what a model says about rows that it was not trained on. Higher is better."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from svmtune.tuning.folds import Samples, Split, take_rows


@dataclass(frozen=True)
class Predictions:
    """One model's output on some of the samples. Each part is worked out only if asked for."""

    samples: Samples
    rows: np.ndarray | slice
    classes: np.ndarray | None
    predictions: Callable[[], np.ndarray]
    decisions: Callable[[], np.ndarray]  # As from scikit-learn's `decision_function`.
    # The margin of each row's own class in its closest duel.
    leads: Callable[[], np.ndarray] = lambda: np.empty(0)

    @property
    def truth(self) -> np.ndarray:
        return self.samples.y[self.rows]

    @property
    def weights(self) -> np.ndarray | None:
        return None if self.samples.weights is None else self.samples.weights[self.rows]

    @property
    def X(self) -> Any:
        X = self.samples.X if self.samples.frame is None else self.samples.frame
        return X if isinstance(self.rows, slice) else take_rows(X, self.rows)


Metric = Callable[[Predictions], float]
# By name. The first is the one that a search follows.
Metrics = Mapping[str, Metric]


def accuracy(answers: Predictions) -> float:
    return float(np.average(answers.predictions() == answers.truth, weights=answers.weights))


def r2(answers: Predictions) -> float:
    """As in scikit-learn, also for a single row or a constant target."""
    truth, weights = answers.truth, answers.weights
    if len(truth) < 2:
        return np.nan
    error = np.average((truth - answers.predictions()) ** 2, weights=weights)
    variance = np.average((truth - np.average(truth, weights=weights)) ** 2, weights=weights)
    return float(1 - error / variance) if variance > 0 else float(error == 0)


# The defaults need no scikit-learn, whose scorers take as long as a small solve.
OWN_METRICS: Metrics = {"accuracy": accuracy, "r2": r2}


def shown(metric: str, score: float) -> str:
    return f"{score:.2%}" if metric.endswith("accuracy") else f"{score:.4g}"


def rehearse(
    metrics: Metrics, samples: Samples, splits: Sequence[Split], classes: np.ndarray | None
) -> list[float]:
    """Score made-up answers on every fold, so that a metric that cannot work fails at once."""
    scores, random, ordered = [], np.random.RandomState(0), np.sort(samples.y)
    for fold, (_, rows) in enumerate(splits):
        answers = _made_up(samples, rows, classes, ordered, random)
        for name, metric in metrics.items():
            try:
                with warnings.catch_warnings(action="ignore"):
                    scores.append(metric(answers))
            except (ValueError, AttributeError, TypeError) as error:
                raise ValueError(_refusal(fold, answers, name, str(error))) from error
            if np.isnan(scores[-1]):
                reason = "it is undefined there. Use fewer folds, or another metric."
                raise ValueError(_refusal(fold, answers, name, reason))
    return scores


def _refusal(fold: int, answers: Predictions, metric: str, reason: str) -> str:
    count = len(answers.truth)
    words = f"Fold {fold}, with {count:,} held-out row{'s' * (count > 1)}, "
    words += f"cannot be scored by {metric}: {reason}"
    if answers.classes is not None and len(absent := np.setdiff1d(answers.classes, answers.truth)):
        words += f" The fold holds out no row of the class {absent.tolist()[0]!r}."
    return words


def _made_up(
    samples: Samples,
    rows: np.ndarray,
    classes: np.ndarray | None,
    ordered: np.ndarray,
    random: np.random.RandomState,
) -> Predictions:
    """A checkpoint tells scorers apart by these. So the errors are lopsided, or precision would
    equal recall, and the margins are of all sizes."""
    predictions = samples.y[rows]
    guesses = np.prod(random.random_sample((2, len(predictions[::2]))), axis=0)
    predictions[::2] = ordered[(guesses * len(ordered)).astype(int)]
    width = 1 if classes is None or len(classes) == 2 else len(classes)
    noise = 8 * np.prod(random.random_sample((2, len(rows), width)) * 2 - 1, axis=0)
    decisions = noise[:, 0] if width == 1 else noise
    return Predictions(
        samples, rows, classes, lambda: predictions, lambda: decisions, lambda: noise[:, 0]
    )
