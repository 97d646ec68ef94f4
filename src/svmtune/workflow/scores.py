"""Scores with their 95% intervals."""

import math
import warnings
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from svmtune.data.findings import Finding, no_better, one_class
from svmtune.data.samples import Samples
from svmtune.messages import errors_naming, listed
from svmtune.model.predictions import Predictions, are_labels
from svmtune.tuning.metrics import (
    ABOUT_ONE_CLASS,
    OWN_METRICS,
    SINGLE,
    Metric,
    Metrics,
    best_constant,
    has_name,
    is_of_margins,
    shown,
)
from svmtune.tuning.result import SearchResult

Z_95 = 1.959964
_FEWEST_RESAMPLES, _RESAMPLED_ROWS = 200, 10**7
# A part needs enough rows of every class for its score to be nearly normal.
_MOST_PARTS, _FEWEST_PARTS, _PART_ROWS_A_CLASS = 200, 20, 25


@dataclass(frozen=True)
class Score:
    """The mean of some folds' scores."""

    kind: str  # "CV", "Nested", "Expected" or "Test".
    metric: str
    folds: np.ndarray
    n_rows: int
    n_repeats: int = field(default=1, kw_only=True)

    @property
    def value(self) -> float:
        return float(self.folds.mean())

    @property
    def error(self) -> float:
        """The standard error, as `SearchResult.summary` has it."""
        return float(self.folds.std() / math.sqrt(len(self.folds) / self.n_repeats))

    @cached_property
    def interval(self) -> tuple[float, float]:
        """Student's interval. Folds can agree by luck, so for accuracy it is at least Wilson's."""
        from scipy.special import stdtrit

        if (freedom := len(self.folds) - 1) < 1:
            return math.nan, math.nan
        reach = float(stdtrit(freedom, 0.975) * self.error * math.sqrt(1 + 1 / freedom))
        low, high = self.value - reach, self.value + reach
        if self.metric == "accuracy":
            ends = wilson_interval(self.value, self.n_rows)
            low, high = max(min(low, ends[0]), 0), max(high, ends[1])
        return low, min(high, highest_possible(self.metric))

    @property
    def interval_text(self) -> str:
        if not np.isfinite(self.interval).all():
            return "too few rows for an interval"
        return "95% interval " + " to ".join(shown(self.metric, end) for end in self.interval)


@dataclass(frozen=True)
class RowScore(Score):
    """One score of many rows' predictions: test rows, or those of all folds pooled."""

    function: Metric
    predicted: Predictions
    most_resamples: int = 1000

    @classmethod
    def of(cls, kind: str, name: str, metric: Metric, predicted: Predictions) -> "RowScore":
        score = np.array([metric(predicted)])
        if has_name(metric):  # Only a user's own function could look at X.
            samples = predicted.samples
            predicted = replace(
                predicted, samples=replace(samples, X=samples.y[:, None], frame=None)
            )
        return cls(kind, name, score, len(predicted.truth), metric, predicted)

    @property
    def error(self) -> float:
        return (self.interval[1] - self.interval[0]) / (2 * Z_95)

    @cached_property
    def interval(self) -> tuple[float, float]:
        """Wilson's interval for accuracy, or else a bootstrap's, which draws groups whole."""
        predicted, random = self.predicted, np.random.default_rng(0)
        groups, members = predicted.samples.groups, None
        if groups is not None:
            groups = groups[predicted.rows]
            members = [np.flatnonzero(groups == each) for each in np.unique(groups)]
        elif self.metric == "accuracy" and predicted.weights is None:
            return wilson_interval(self.value, self.n_rows)
        elif ends := self._interval_from_parts(random):
            return ends
        scores, count = [], self.n_rows if members is None else len(members)
        affordable = max(_RESAMPLED_ROWS // self.n_rows, _FEWEST_RESAMPLES)
        for _ in range(min(affordable, self.most_resamples)):
            drawn = random.integers(count, size=count)
            rows = drawn if members is None else np.concatenate([members[k] for k in drawn])
            # A draw that lacks a class has no score.
            with warnings.catch_warnings(action="ignore"), suppress(ValueError):
                scores.append(self.function(predicted.take(rows)))
        if count < 2 or not (scores := [*filter(math.isfinite, scores)]):
            return math.nan, math.nan
        low, high = np.quantile(scores, [0.025, 0.975]).tolist()
        return low, high

    def _interval_from_parts(self, random: np.random.Generator) -> tuple[float, float] | None:
        """Student's interval from the scores of disjoint parts, if the rows are very many.

        It costs one score of all the rows, where a bootstrap costs hundreds.
        """
        from scipy.special import stdtrit

        predicted = self.predicted
        if self.n_rows <= _RESAMPLED_ROWS // _FEWEST_RESAMPLES or self.metric not in OWN_METRICS:
            return None
        if (truth := predicted.truth).ndim > 1:
            return None
        classes = () if predicted.classes is None else predicted.classes
        counts = [np.count_nonzero(truth == label) for label in classes]
        if counts and not is_of_margins(self.metric):
            guesses = (np.count_nonzero(predicted.values() == label) for label in classes)
            counts += filter(None, guesses)
        n_parts = min(_MOST_PARTS, min(counts, default=self.n_rows) // _PART_ROWS_A_CLASS)
        if n_parts < _FEWEST_PARTS:
            return None
        parts = np.array_split(random.permutation(self.n_rows), n_parts)
        with warnings.catch_warnings(action="ignore"):
            scores = np.array([self.function(_part(predicted, rows)) for rows in parts])
        if not np.isfinite(scores).all():
            return None
        reach = float(stdtrit(n_parts - 1, 0.975) * scores.std() / math.sqrt(n_parts - 1))
        return self.value - reach, min(self.value + reach, highest_possible(self.metric))

    @cached_property
    def baseline(self) -> float:
        """The score of these rows' commonest class, or of their mean or median."""
        with warnings.catch_warnings(action="ignore"):  # A constant leaves some metrics undefined.
            return self.function(_constant(self.metric, self.predicted))

    @property
    def findings(self) -> list[Finding]:
        found, values = [], self.predicted.values()
        if self.interval[0] <= self.baseline or self.value <= self.baseline:
            evidence = (
                f"its {self.metric} is {shown(self.metric, self.value)} ({self.interval_text}) "
                f"against the baseline's {shown(self.metric, self.baseline)} on the same rows."
            )
            found.append(no_better(evidence))
        truth = self.predicted.truth
        is_mixed = self.predicted.classes is not None and (truth != truth.flat[0]).any()
        if is_mixed and (values == values[0]).all():
            found.append(one_class("The model predicts one class for every row."))
        return found


@dataclass(frozen=True)
class GivenScore(Score):
    """A score whose interval was worked out elsewhere."""

    ends: tuple[float, float]

    @classmethod
    def expected_of(cls, result: SearchResult) -> "GivenScore | None":
        if not (expected := result.expected):
            return None
        value, ends = np.array([expected.score]), (expected.low, expected.high)
        return cls("Expected", result.summary.metric, value, result.n_rows, ends)

    @cached_property
    def interval(self) -> tuple[float, float]:
        return self.ends


@dataclass(frozen=True)
class Permutations:
    """A nested score, and those of the same search on shuffled targets."""

    metric: str
    score: float
    scores: np.ndarray
    pvalue: float

    @property
    def text(self) -> str:
        count = len(self.scores)
        return (
            f"p = {self.pvalue:.3g}: {round(self.pvalue * (count + 1)) - 1:,} of {count:,} with a "
            f"shuffled target reached the nested {self.metric} of {shown(self.metric, self.score)}"
            f"; their mean is {shown(self.metric, self.scores.mean())}"
        )


def _part(predicted: Predictions, which: np.ndarray) -> Predictions:
    """Do as `Predictions.take`, without a pass over all the samples."""
    if isinstance(predicted.rows, slice):
        return predicted.take(which)
    names = ("values", "decisions", "probabilities")[: 2 + predicted.has_probabilities]
    parts: dict[str, Any] = {n: lambda n=n: getattr(predicted, n)()[which] for n in names}
    return replace(predicted, rows=predicted.rows[which], **parts)


def _constant(metric: str, predicted: Predictions) -> Predictions:
    truth, classes = predicted.truth, predicted.classes
    if classes is None:
        means = np.full(truth.shape, best_constant(metric, truth, predicted.weights))
        guess = (means > 0.5).astype(int) if are_labels(truth) else means
        return replace(predicted, values=guess.copy, decisions=means.copy)
    shares = np.array([predicted.mean(truth == label) for label in classes])
    return replace(
        predicted,
        values=lambda: np.repeat(classes[[shares.argmax()]], len(truth)),
        decisions=lambda: np.zeros((len(truth), len(shares)) if len(shares) > 2 else len(truth)),
        probabilities=lambda: np.tile(shares, (len(truth), 1)),
    )


def highest_possible(metric: str) -> float:
    if metric.startswith("neg_"):
        return 0
    return math.inf if "ratio" in metric or metric == SINGLE else 1


def wilson_interval(share: float, count: int) -> tuple[float, float]:
    middle = share + Z_95**2 / (2 * count)
    reach = Z_95 * math.sqrt(share * (1 - share) / count + (Z_95 / (2 * count)) ** 2)
    low, high = ((middle + side * reach) / (1 + Z_95**2 / count) for side in (-1, 1))
    return max(low, 0.0), min(high, 1.0)


def check_rows(metrics: Metrics, samples: Samples, classes: np.ndarray | None, what: str) -> None:
    """Refuse rows that a metric cannot score, by trying it on made-up predictions."""
    for name, metric in metrics.items():
        with errors_naming(f"The {what} rows cannot be scored by {name}"):
            _try_metric(name, metric, samples, classes)


def _try_metric(name: str, metric: Metric, samples: Samples, classes: np.ndarray | None) -> None:
    truth = samples.y
    unseen = truth[:0] if classes is None else np.setdiff1d(truth, classes)

    def decisions() -> np.ndarray:
        if len(unseen):
            raise ValueError(f"the model has no margin for the class {listed(unseen)}.")
        if truth.ndim > 1:
            return truth.astype(float)
        is_own = (truth[:, None] == classes).astype(float)
        return is_own[:, 1] if is_own.shape[1] == 2 else is_own

    if name in ABOUT_ONE_CLASS and len(unseen):
        raise ValueError(f"it is for two classes, and they also have {listed(unseen)}.")
    mixed = np.roll(truth, 1, axis=0)  # Some metrics are undefined where nothing is wrong.

    def probabilities() -> np.ndarray:
        decisions()
        count = 1 if classes is None else len(classes)
        return np.full((len(truth), count), 1 / count)

    predicted = Predictions(samples, slice(None), classes, lambda: mixed, decisions, probabilities)
    with warnings.catch_warnings(action="ignore"):
        score = metric(predicted)
    if math.isnan(score):
        raise ValueError("they are too few, or lack a class.")
