"""What `SVC` and `SVR` share."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_regressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from svmtune.estimators.kernel_settings import DEFAULTS, resolve_kernel
from svmtune.estimators.validation import with_input_tags
from svmtune.evaluation.samples import Samples
from svmtune.kernels.kernel import checked_parameter, checked_tol
from svmtune.kernels.points import FeaturePoints, Matrix
from svmtune.model.duels import Setting
from svmtune.model.fitting import NOT_CONVERGED, fit_machine
from svmtune.model.machine import Machine, duel_sums
from svmtune.runtime.resources import Resources
from svmtune.tuning.hardware import fit_solver


class SVM(BaseEstimator):
    _machine: Machine

    @property
    def coef_(self) -> np.ndarray:
        """The weight of each feature in each duel, for the linear kernel."""
        check_is_fitted(self)
        machine = self._machine
        if self.kernel != "linear" or not isinstance(machine.points, FeaturePoints):
            raise AttributeError("coef_ exists only for the linear kernel.")
        return self._sign * duel_sums(machine.points.vectors.T, machine.starts, machine.b).T

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_machine")

    def __sklearn_tags__(self) -> Tags:
        return with_input_tags(super().__sklearn_tags__(), self.kernel)

    def _fit(self, samples: Samples, weights: np.ndarray, epsilon: Any = 0.0) -> None:
        limit, X = self.max_iter, samples.X
        if not isinstance(limit, Integral) or not (int(limit) == -1 or int(limit) > 0):
            raise ValueError(f"max_iter must be -1 or a whole number above 0; got {limit!r}.")
        setting = Setting(checked_parameter("C", self.C), checked_parameter("epsilon", epsilon))
        named = {name: getattr(self, name) for name in DEFAULTS}
        kept = X if weights.all() else X[np.flatnonzero(weights)]
        resources = Resources(self.n_jobs, self.memory_limit, self.device)
        machine = fit_machine(
            X,
            samples.y,
            weights,
            resolve_kernel(self.kernel, named, self.kernel_params, kept),
            setting,
            is_regression=is_regressor(self),
            tol=checked_tol(self.tol),
            resources=resources,
            solve=fit_solver(resources),
            max_steps=None if limit == -1 else int(limit),
        )
        self._adopt(
            machine, np.empty((0, 0)) if self.kernel == "precomputed" else X[machine.support]
        )
        if not machine.converged:
            warnings.warn(NOT_CONVERGED, ConvergenceWarning, stacklevel=3)

    def _adopt(self, machine: Machine, support_vectors: Matrix) -> None:
        """Set the fitted attributes."""
        self._machine = machine
        self.support_, self.support_vectors_ = machine.support, support_vectors
        self.dual_coef_, self.intercept_ = self._sign * machine.b, self._sign * machine.intercept
        if self.kernel == "linear" and isinstance(machine.points, FeaturePoints):
            self.intercept_ -= self.coef_ @ machine.points.origin
        self.fit_status_ = int(not machine.converged)
        if machine.labels is None:
            self.n_support_, self.n_iter_ = np.diff(machine.starts)[:1], int(machine.steps[0])
        else:
            self.classes_ = machine.labels
            self.n_support_, self.n_iter_ = np.diff(machine.starts), machine.steps  # type: ignore[assignment]

    @property
    def _sign(self) -> int:
        """scikit-learn turns the margin round when there are two classes."""
        labels = self._machine.labels
        return -1 if labels is not None and len(labels) == 2 else 1
