"""The fitted model: a list of steps, then one or more SVMs, calibration and a threshold."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from svmtune.data.samples import Samples, take_rows
from svmtune.data.schema import Schema
from svmtune.features.encoding import TableEncoding
from svmtune.features.learned_map import LearnedMap
from svmtune.features.steps import Steps, apply_steps, sources_of
from svmtune.kernels.points import Matrix
from svmtune.model.intervals import Intervals
from svmtune.model.predictions import Predictions
from svmtune.model.threshold import Threshold
from svmtune.svm.calibration import probabilities
from svmtune.svm.model import TIE, SVMModel, class_scores, leads_of, mean_margins
from svmtune.svm.solvers import Solver

_MOST_KEPT_PAIRS = 45  # With more, every output computes the margins again, to save memory.


@dataclass(frozen=True)
class Model:
    """Everything that turns rows into predictions.

    Its rows are those of `schema`, with text as category codes and gaps as NaN. The margins of its
    SVMs are added up, so all of them have the same classes and take the same features.
    """

    schema: Schema
    steps: Steps
    svms: tuple[SVMModel, ...]
    sigmoids: np.ndarray | None = None  # A slope and an offset for each class pair, if calibrated.
    threshold: Threshold | None = None
    # Without a threshold, a calibrated model predicts by each probability times its class's weight.
    class_weights: np.ndarray | None = None
    # What a calibrated model's `predict` and `decisions` both go by: "odds" or "margins".
    # With None, `predict` goes by the probabilities, and `decisions` gives the margins.
    decides_by: str | None = None
    importances: np.ndarray | None = None  # Each input column's share.
    typical: np.ndarray | None = None  # The row that explanations compare with.
    intervals: tuple[Intervals, ...] = ()  # For each target of a regression.
    is_sparse: bool = False  # Whether the SVMs' features were sparse in training.
    n_jobs: int | None = None

    @property
    def labels(self) -> np.ndarray | None:
        """The sorted classes. None for regression and for several targets."""
        return self.svms[0].labels

    @property
    def n_targets(self) -> int:
        return self.svms[0].n_targets

    @property
    def is_multilabel(self) -> bool:
        return self.svms[0].is_multilabel

    @property
    def solver(self) -> Solver:
        return self.svms[0].solver

    @property
    def predicts_by_odds(self) -> bool:
        return self.sigmoids is not None and bool(self.threshold or self.decides_by != "margins")

    @property
    def has_learned_map(self) -> bool:
        return any(isinstance(step, LearnedMap) for step in self.steps)

    @property
    def n_support(self) -> int:
        return sum(len(svm.support) for svm in self.svms)

    @property
    def converged(self) -> bool:
        return all(svm.converged for svm in self.svms)

    @property
    def fills_gaps(self) -> bool:
        """Whether its rows may hold NaN."""
        return any(isinstance(step, TableEncoding) for step in self.steps)

    @property
    def n_svm_features(self) -> int:
        """The number of features that reach the SVMs."""
        return self.steps[-1].n_features_out if self.steps else self.schema.n_features

    @property
    def sources(self) -> np.ndarray | None:
        """The input column behind each of those features, or None if a step mixes columns."""
        return sources_of(self.steps, self.schema.n_features)

    def features(self, X: Any) -> Matrix:
        return apply_steps(self.steps, X)

    def margins(self, X: Any) -> np.ndarray:
        """(rows, class pairs), positive for the first class of each pair; or (rows, targets)."""
        return self._read(X, lambda margins: margins)

    def predict(self, X: Any) -> np.ndarray:
        return self._read(X, self._values_from)

    def decisions(self, X: Any) -> np.ndarray:
        """scikit-learn's `decision_function`: the second class's margin, or a score a class."""
        return self._read(X, self.decisions_from)

    def probabilities(self, X: Any) -> np.ndarray:
        return self._read(X, self._probabilities_from)

    def check_level(self, level: float) -> None:
        """Refuse a prediction interval that this model cannot give."""
        if self.labels is not None or self.is_multilabel:
            raise ValueError("Prediction intervals are for regression. Classes have probabilities.")
        if not self.intervals:
            raise ValueError(
                "This model has no held-out errors to give intervals by. Only a finished search "
                "keeps them, since svmtune 0.5, and they are lost if its SVM is fitted again."
            )
        self.intervals[0].rank_for(level)

    def bounds_around(self, predictions: np.ndarray, level: float) -> np.ndarray:
        """(rows, 2) of lower and upper bounds, or for several targets (rows, targets, 2)."""
        self.check_level(level)
        by_target = zip(self.intervals, predictions.reshape(len(predictions), -1).T, strict=True)
        bounds = np.stack([each.around(values, level) for each, values in by_target], axis=1)
        return bounds if self.n_targets > 1 else bounds[:, 0]

    def predictions(self, samples: Samples, rows: np.ndarray) -> Predictions:
        """The outputs for some of the samples. Each is computed when a metric first asks for it."""
        X = take_rows(samples.X, rows)
        if len(self.svms[0].intercept) > _MOST_KEPT_PAIRS:
            return self._predictions(samples, rows, partial(self._read, X))
        margins = cache(partial(self.margins, X))
        return self._predictions(samples, rows, lambda reading: reading(margins()))

    def predictions_from(
        self, samples: Samples, rows: np.ndarray, margins: np.ndarray
    ) -> Predictions:
        """Apply this model's calibration and threshold to margins that other fits gave."""
        if self.labels is not None:  # A class that a fit never saw loses by an infinite margin.
            widest = np.abs(margins).max(where=np.isfinite(margins), initial=1)
            margins = margins.clip(-widest, widest)
        return self._predictions(samples, rows, lambda reading: reading(margins))

    def classes_from(self, chances: np.ndarray) -> np.ndarray:
        """The classes for rows with these probabilities, if it `predicts_by_odds`."""
        labels = np.asarray(self.labels)
        if self.threshold:
            return labels[self.threshold.choose(chances)]
        weights = 1 if self.class_weights is None else self.class_weights
        return labels[(chances * weights).argmax(axis=1)]

    def _predictions(
        self, samples: Samples, rows: np.ndarray, read: Callable[[Any], np.ndarray]
    ) -> Predictions:
        def leads() -> np.ndarray:
            return leads_of(read(np.asarray), np.asarray(self.labels), samples.y[rows])

        predicted = Predictions(
            samples=samples,
            rows=rows,
            classes=self.labels,
            values=cache(lambda: read(self._values_from)),
            decisions=cache(lambda: read(self.decisions_from)),
            leads=leads,
        )
        if self.sigmoids is None:
            return predicted
        return replace(predicted, probabilities=cache(lambda: read(self._probabilities_from)))

    def _read(self, X: Any, reading: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        features = self.features(X)
        if len(self.svms) == 1:  # It goes strip by strip, since many classes have many margins.
            return self.svms[0].read(features, self.n_jobs, reading)
        return reading(np.sum([svm.margins(features, self.n_jobs) for svm in self.svms], axis=0))

    def _values_from(self, margins: np.ndarray) -> np.ndarray:
        if self.is_multilabel:
            return (margins > 0).astype(int)
        if self.labels is None:
            return margins if self.n_targets > 1 else margins[:, 0]
        if self.predicts_by_odds:
            return self.classes_from(self._probabilities_from(margins))
        if self.threshold:
            return self.labels[self.threshold.choose(self.decisions_from(margins))]
        if len(self.labels) == 2:
            return self.labels[(margins[:, 0] < -TIE).astype(np.intp)]
        return self.labels[class_scores(margins, len(self.labels)).argmax(axis=1)]

    def decisions_from(self, margins: np.ndarray) -> np.ndarray:
        """What `decisions` gives for rows with these margins."""
        if self.labels is None:
            return margins if self.n_targets > 1 else margins[:, 0]
        if self.decides_by == "odds":
            return self._log_odds_from(margins)
        return -margins[:, 0] if len(self.labels) == 2 else class_scores(margins, len(self.labels))

    def smooth_decisions_from(self, margins: np.ndarray) -> np.ndarray:
        """As `decisions_from`, but never votes, which jump where one pair of classes turns."""
        if self.labels is None or len(self.labels) == 2 or self.decides_by == "odds":
            return self.decisions_from(margins)
        return mean_margins(margins, len(self.labels))

    def _log_odds_from(self, margins: np.ndarray) -> np.ndarray:
        """The second class's log-odds, or each class's log-probability, with its class weight."""
        weights = np.ones(len(np.asarray(self.labels)))
        weights = weights if self.class_weights is None else self.class_weights
        if len(weights) > 2:
            return np.log((self._probabilities_from(margins) * weights).clip(1e-300))
        ((slope, offset),) = np.asarray(self.sigmoids)  # Probabilities are clipped, and so may tie.
        return np.log(weights[1] / weights[0]) - (slope * margins[:, 0] + offset)

    def _probabilities_from(self, margins: np.ndarray) -> np.ndarray:
        return probabilities(margins, np.asarray(self.sigmoids), len(np.asarray(self.labels)))
