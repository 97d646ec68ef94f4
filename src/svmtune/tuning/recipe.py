"""A preprocessor, a scaling and an SVM, as `best_estimator_` has them, without scikit-learn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from svmtune.backends import fit_solver
from svmtune.features.scaling import Scaling
from svmtune.kernels.catalogue import KernelSpec, make_kernel
from svmtune.kernels.points import Matrix
from svmtune.runtime.resources import Resources
from svmtune.runtime.threads import Deadline
from svmtune.search.job import Params
from svmtune.svm.calibration import fit_sigmoids, probabilities
from svmtune.svm.fitting import fit_svm
from svmtune.svm.formulation import ClassWeight, class_pairs, opponents, pair_number, row_weights
from svmtune.svm.model import SVMModel
from svmtune.tuning.cross_validation import setting_of
from svmtune.tuning.folds import Samples, Split, take_rows
from svmtune.tuning.metrics import Predictions

Transform = Callable[[Any], Matrix]
# Fits itself to some samples. Gives their features, and the function for other rows.
Preprocessor = Callable[[Samples], tuple[Matrix, Transform]]


@dataclass(frozen=True)
class Model:
    transform: Transform | None
    scaling: Scaling | None
    svm: SVMModel
    sigmoids: np.ndarray | None = None  # A slope and an offset for each duel, if calibrated.
    n_jobs: int | None = None

    def features(self, X: Any) -> Matrix:
        X = self.transform(X) if self.transform else X
        return self.scaling(X) if self.scaling else X

    def predict(self, X: Any) -> np.ndarray:
        if self.sigmoids is None or self.svm.labels is None:
            return self.svm.predict(self.features(X), self.n_jobs)
        return self.svm.labels[self.probabilities(X).argmax(axis=1)]

    def probabilities(self, X: Any) -> np.ndarray:
        sigmoids, n_classes = np.asarray(self.sigmoids), len(self.svm.starts) - 1
        return self.svm.read(
            self.features(X), self.n_jobs, lambda m: probabilities(m, sigmoids, n_classes)
        )

    def answers(self, samples: Samples, rows: np.ndarray) -> Predictions:
        X, svm = take_rows(samples.X, rows), self.svm

        def leads() -> np.ndarray:
            labels, truth = np.asarray(svm.labels), samples.y[rows]
            own = np.searchsorted(labels, truth).clip(max=len(labels) - 1)
            others = opponents(own, len(labels))
            margins = svm.margins(self.features(X), self.n_jobs).T
            margins = np.take_along_axis(margins, pair_number(own, others, len(labels)), axis=0)
            return np.where(labels[own] == truth, (np.sign(others - own) * margins).min(axis=0), -1)

        predictions = cache(lambda: self.predict(X))
        decisions = cache(lambda: svm.decisions(self.features(X), self.n_jobs))
        return Predictions(samples, rows, svm.labels, predictions, decisions, leads)


@dataclass(frozen=True)
class Recipe:
    """Everything about a fit except the parameters that are searched."""

    is_regression: bool
    kernel: KernelSpec
    scale: str | None
    tol: float
    resources: Resources
    class_weight: ClassWeight = None
    preprocessor: Preprocessor | None = None

    def fit(
        self, samples: Samples, rows: np.ndarray, params: Params, deadline: Deadline | None = None
    ) -> Model:
        """To some of the rows."""
        is_all = np.array_equal(rows, np.arange(len(samples)))
        part = samples if is_all else samples.take(rows)
        X, y, weights = part.X, part.y, row_weights(part.y, part.weights, self.class_weight)
        X, transform = self.preprocessor(part) if self.preprocessor else (X, None)
        scaling = Scaling.fit(self.scale, X) if self.scale else None
        if self.kernel == "precomputed":  # Its columns keep their places, so the rows must too.
            X, y, weights = samples.X, samples.y, np.bincount(rows, weights, len(samples))
        svm = fit_svm(
            scaling(X) if scaling else X,
            y,
            weights,
            make_kernel(self.kernel, params),
            setting_of(params),
            is_regression=self.is_regression,
            tol=self.tol,
            resources=self.resources,
            solve=fit_solver(self.resources),
            deadline=deadline,
        )
        return Model(transform, scaling, svm, n_jobs=self.resources.n_jobs)

    def can_fit(self, samples: Samples, rows: np.ndarray) -> bool:
        """Whether the rows hold the two classes that a classifier needs."""
        return self.is_regression or len(self.classes(samples, rows)) > 1

    def classes(self, samples: Samples, rows: np.ndarray) -> np.ndarray:
        y, weights = samples.y[rows], None if samples.weights is None else samples.weights[rows]
        return np.unique(y[row_weights(y, weights, self.class_weight) > 0])

    def sigmoids(
        self, samples: Samples, fitted: np.ndarray, splits: Sequence[Split], params: Params
    ) -> np.ndarray:
        """Calibrate on each fold's held-out margins, for a model of the `fitted` rows."""
        labels = self.classes(samples, fitted)
        n_pairs = len(class_pairs(len(labels)))
        margins = [np.full((len(test), n_pairs), np.nan) for _, test in splits]
        for (train, test), out in zip(splits, margins, strict=True):
            if self.can_fit(samples, train):
                model = self.fit(samples, train, params)
                present = np.searchsorted(labels, self.classes(samples, train))
                first, second = present[class_pairs(len(present))].T
                duels = pair_number(first, second, len(labels))
                features = model.features(take_rows(samples.X, test))
                out[:, duels] = model.svm.margins(features, model.n_jobs)
        rows = np.concatenate([test for _, test in splits])
        truth = samples.y[rows]
        codes = np.where(np.isin(truth, labels), np.searchsorted(labels, truth), -1)
        # Without the class weights, the sigmoids would undo them in `predict`.
        weights = row_weights(samples.y, samples.weights, self.class_weight)[rows]
        return fit_sigmoids(np.concatenate(margins), codes, weights, len(labels))
