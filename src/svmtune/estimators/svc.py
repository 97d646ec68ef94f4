"""One support vector classifier."""

import warnings
from collections.abc import Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from svmtune.estimators.kernel_settings import DEFAULTS, resolve_kernel
from svmtune.estimators.validation import new_data, training_data, with_input_tags
from svmtune.kernels.kernel import checked_parameter, checked_tol
from svmtune.kernels.points import FeaturePoints
from svmtune.model.fitting import NOT_CONVERGED, fit_machine
from svmtune.model.machine import Machine, duel_sums


class SVC(ClassifierMixin, BaseEstimator):
    """A support vector classifier with scikit-learn's names, on svmtune's solver.

    Many classes are handled one against one, and tied votes go by margin.

    Parameters
    ----------
    C : float, default=1.0
        The penalty on margin violations.
    kernel : {"rbf", "linear", "poly", "sigmoid", "laplacian", "precomputed"} or a formula
        By default "rbf". A formula is text such as "exp(-gamma*norm1(x-y))".
    degree : int, default=3
    gamma : {"scale", "auto"} or float, default="scale"
        "scale" is `1 / (n_features * X.var())`, and "auto" is `1 / n_features`.
    coef0 : float, default=0.0
    kernel_params : dict, optional
        Values for a formula's constants, other than `gamma`, `degree` and `coef0`.
    tol : float, default=1e-3
        The largest violation of the optimality conditions, against the float64 kernel.
    max_iter : int, default=-1
        The most steps in one solve. -1 means a million, plus 500 for each row.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
    n_jobs : int, optional
        The number of threads, by default one a core. It never changes the result.

    Attributes
    ----------
    classes_, support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_, n_iter_, \
fit_status_
        As in `sklearn.svm.SVC`.

    Examples
    --------
    >>> SVC(kernel="linear").fit([[0], [1], [4], [5]], ["no", "no", "yes", "yes"]).predict([[3]])
    array(['yes'], dtype='<U3')
    """

    _machine: Machine
    classes_: np.ndarray

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        kernel_params: Mapping[str, float] | None = None,
        tol: float = 1e-3,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.tol = tol
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to rows X, or to a square kernel matrix if the kernel is "precomputed"."""
        X, y = training_data(self, X, y)
        if not isinstance(self.max_iter, Integral) or not (
            self.max_iter == -1 or self.max_iter > 0
        ):
            raise ValueError(
                f"max_iter must be -1 or a whole number above 0; got {self.max_iter!r}."
            )
        if self.decision_function_shape not in ("ovr", "ovo"):
            shape = self.decision_function_shape
            raise ValueError(f"decision_function_shape must be 'ovr' or 'ovo'; got {shape!r}.")
        penalty, tol = checked_parameter("C", self.C), checked_tol(self.tol)
        max_steps = None if self.max_iter == -1 else int(self.max_iter)
        named = {name: getattr(self, name) for name in DEFAULTS}
        kernel = resolve_kernel(self.kernel, named, self.kernel_params, X)
        machine = fit_machine(X, y, kernel, penalty, tol, max_steps=max_steps, n_jobs=self.n_jobs)
        self._machine = machine
        self.classes_ = machine.labels
        self.support_ = machine.support
        is_given = self.kernel == "precomputed"
        self.support_vectors_ = np.empty((0, 0)) if is_given else X[machine.support]
        self.n_support_ = np.diff(machine.starts)
        self.dual_coef_ = self._sign * machine.b
        self.intercept_ = self._sign * machine.intercept
        if self.kernel == "linear" and isinstance(machine.points, FeaturePoints):
            self.intercept_ -= self.coef_ @ machine.points.origin
        self.n_iter_ = machine.steps
        self.fit_status_ = int(not machine.converged)
        if not machine.converged:
            warnings.warn(NOT_CONVERGED, ConvergenceWarning, stacklevel=2)
        return self

    @property
    def coef_(self) -> np.ndarray:
        """The weight of each feature in each duel, for the linear kernel."""
        check_is_fitted(self)
        machine = self._machine
        if machine.kernel.name != "linear" or not isinstance(machine.points, FeaturePoints):
            raise AttributeError("coef_ exists only for the linear kernel.")
        return self._sign * duel_sums(machine.points.vectors.T, machine.starts, machine.b).T

    def decision_function(self, X: Any) -> np.ndarray:
        """For two classes, a margin that is positive for `classes_[1]`.

        For more, a score for each class ("ovr") or a margin for each pair of classes ("ovo").
        """
        X = new_data(self, X)
        if len(self.classes_) == 2:
            return -self._machine.margins(X, self.n_jobs)[:, 0]
        if self.decision_function_shape == "ovo":
            return self._machine.margins(X, self.n_jobs)
        return self._machine.scores(X, self.n_jobs)

    def predict(self, X: Any) -> np.ndarray:
        """The class of each row."""
        X = new_data(self, X)
        return self._machine.predict(X, self.n_jobs)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_machine")

    def __sklearn_tags__(self) -> Tags:
        return with_input_tags(super().__sklearn_tags__(), self.kernel)

    @property
    def _sign(self) -> int:
        """scikit-learn turns the margin round when there are two classes."""
        return -1 if len(self.classes_) == 2 else 1
