"""Scaling followed by an SVM, as `best_estimator_` has it, but without scikit-learn."""

from dataclasses import dataclass

import numpy as np

from svmtune.evaluation.job import Params
from svmtune.evaluation.scaling import Scaling
from svmtune.kernels.catalogue import make_kernel
from svmtune.kernels.points import Matrix
from svmtune.model.fitting import fit_machine
from svmtune.model.machine import Machine


@dataclass(frozen=True)
class Classifier:
    scaling: Scaling | None
    machine: Machine
    n_jobs: int | None

    def accuracy(self, X: Matrix, y: np.ndarray) -> float:
        predicted = self.machine.predict(self.scaling(X) if self.scaling else X, self.n_jobs)
        return float(np.mean(predicted == y))


@dataclass(frozen=True)
class Recipe:
    """Everything about a fit except the parameters that are searched."""

    kernel: str
    scale: str | None
    tol: float
    n_jobs: int | None

    def fit(self, X: Matrix, y: np.ndarray, params: Params) -> Classifier:
        scaling = Scaling.fit(self.scale, X) if self.scale else None
        kernel = make_kernel(self.kernel, params)
        scaled = scaling(X) if scaling else X
        machine = fit_machine(scaled, y, kernel, params["C"], self.tol, n_jobs=self.n_jobs)
        return Classifier(scaling, machine, self.n_jobs)
