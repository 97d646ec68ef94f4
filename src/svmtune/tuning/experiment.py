"""All that a back end needs to cross-validate jobs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from svmtune.kernels.catalogue import KernelSpec, family
from svmtune.kernels.points import Matrix, Points, prepare_points
from svmtune.svm.formulation import Formulation
from svmtune.tuning.folds import Folds, Samples
from svmtune.tuning.metrics import Metrics

# Given a fold's training rows, every row's features as that fold sees them.
FoldFeatures = Callable[[np.ndarray], Matrix]


@dataclass(frozen=True)
class Experiment:
    """With `fold_features`, every fold has distances of its own; without, all share those of X."""

    X: Matrix
    fold_features: FoldFeatures | None
    samples: Samples
    formulation: Formulation
    folds: Folds
    kernel: KernelSpec
    metrics: Metrics
    tol: float
    max_steps: int | None

    @property
    def views(self) -> list[slice]:
        """The runs of folds that see the same features."""
        count = len(self.folds)
        return [slice(k, k + 1) for k in range(count)] if self.fold_features else [slice(0, count)]

    def points(self, view: slice) -> Points:
        """Every row as the view's folds see it, in the engine's order."""
        X = self.fold_features(self.folds.splits[view.start][0]) if self.fold_features else self.X
        return prepare_points(family(self.kernel).measure, X, self.formulation.order)
