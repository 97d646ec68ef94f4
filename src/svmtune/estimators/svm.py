"""One fit, with scikit-learn's names: `SVC` and `SVR`."""

import warnings
from collections.abc import Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_regressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from svmtune.backends import fit_solver
from svmtune.estimators.validation import new_data, training_samples, with_input_tags
from svmtune.kernels.builtin import checked_parameter, checked_tol
from svmtune.kernels.catalogue import AnyKernel, KernelSpec, family, make_kernel
from svmtune.kernels.points import FeaturePoints, Matrix
from svmtune.runtime.resources import Resources
from svmtune.svm.fitting import NOT_CONVERGED, fit_svm
from svmtune.svm.formulation import ClassWeight, check_class_weight, row_weights
from svmtune.svm.model import SVMModel, pair_sums
from svmtune.svm.ovo import Setting
from svmtune.tuning.folds import Samples
from svmtune.tuning.recipe import Model

DEFAULTS: dict[str, Any] = {"gamma": "scale", "degree": 3, "coef0": 0.0}


def resolve_kernel(text: KernelSpec, named: Mapping[str, Any], extra: Any, X: Matrix) -> AnyKernel:
    """The kernel, with its values from `extra` or else from `named`. X is the training data."""
    names, extra = family(text).parameters, {} if extra is None else extra
    if not isinstance(extra, Mapping):
        raise ValueError(f"kernel_params must be a dict of a formula's constants; got {extra!r}.")
    if unknown := [name for name in extra if name not in names]:
        raise ValueError(f"The kernel {text!r} has no parameter {unknown[0]!r}.")
    given = {**named, **extra}
    if missing := [name for name in names if name not in given]:
        raise ValueError(f"The kernel {text!r} needs a value for {', '.join(missing)}.")
    if "gamma" in names and isinstance(given["gamma"], str):
        given["gamma"] = _named_gamma(given["gamma"], X)
    return make_kernel(text, {name: checked_parameter(name, given[name]) for name in names})


def _named_gamma(name: str, X: Matrix) -> float:
    if name == "auto":
        return 1 / X.shape[1]
    if name != "scale":
        raise ValueError(f"gamma must be 'scale', 'auto' or a number; got {name!r}.")
    with np.errstate(all="ignore"):
        variance = X.multiply(X).mean() - X.mean() ** 2 if sparse.issparse(X) else X.var()
    if not np.isfinite(variance):
        raise ValueError("The features are so large that their variance overflows. Scale them.")
    return 1 / (X.shape[1] * variance) if variance > 0 else 1.0


class SVM(BaseEstimator):
    _svm_model: SVMModel

    @property
    def coef_(self) -> np.ndarray:
        """The weight of each feature in each duel, for the linear kernel."""
        check_is_fitted(self)
        svm = self._svm_model
        if self.kernel != "linear" or not isinstance(svm.points, FeaturePoints):
            raise AttributeError("coef_ exists only for the linear kernel.")
        return self._sign * pair_sums(svm.points.vectors.T, svm.starts, svm.b).T

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_svm_model")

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
        svm = fit_svm(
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
        self._adopt(svm, np.empty((0, 0)) if self.kernel == "precomputed" else X[svm.support])
        if not svm.converged:
            warnings.warn(NOT_CONVERGED, ConvergenceWarning, stacklevel=3)

    def _adopt(self, svm: SVMModel, support_vectors: Matrix) -> None:
        """Set the fitted attributes."""
        self._svm_model = svm
        self.support_, self.support_vectors_ = svm.support, support_vectors
        self.dual_coef_, self.intercept_ = self._sign * svm.b, self._sign * svm.intercept
        if self.kernel == "linear" and isinstance(svm.points, FeaturePoints):
            self.intercept_ -= self.coef_ @ svm.points.origin
        self.fit_status_ = int(not svm.converged)
        if svm.labels is None:
            self.n_support_, self.n_iter_ = np.diff(svm.starts)[:1], int(svm.steps[0])
        else:
            self.classes_ = svm.labels
            self.n_support_, self.n_iter_ = np.diff(svm.starts), svm.steps  # type: ignore[assignment]

    @property
    def _sign(self) -> int:
        """scikit-learn turns the margin round when there are two classes."""
        labels = self._svm_model.labels
        return -1 if labels is not None and len(labels) == 2 else 1


class SVC(ClassifierMixin, SVM):
    """A support vector classifier with scikit-learn's names, on svmtune's solver.

    Many classes are handled one against one, and tied votes go by margin.

    Parameters
    ----------
    C : float, default=1.0
        The penalty on margin violations.
    kernel : {"rbf", "linear", "poly", "sigmoid", "laplacian", "precomputed"}, formula or callable
        By default "rbf". A formula is text such as "exp(-gamma*norm1(x-y))". A callable takes two
        matrices of rows and returns the kernel between them; several threads may call it at once.
    degree : int, default=3
    gamma : {"scale", "auto"} or float, default="scale"
        "scale" is `1 / (n_features * X.var())`, and "auto" is `1 / n_features`.
    coef0 : float, default=0.0
    kernel_params : dict, optional
        Values for a formula's constants, other than `gamma`, `degree` and `coef0`.
    class_weight : dict or "balanced", optional
        What C is multiplied by for each class. "balanced" is in inverse proportion to its rows.
    tol : float, default=1e-3
        The largest violation of the optimality conditions, against the float64 kernel.
    max_iter : int, default=-1
        The most steps in one solve. -1 means a million, plus 500 for each row.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
    n_jobs : int, optional
        The number of threads, by default one a core.
    memory_limit : int or str, optional
        Bytes, or text such as "8GB", for all threads together. By default 70% of what
        the machine or its container has free.
    device : {"cpu", "cuda"}, default="cpu"
        "cuda" runs on an NVIDIA GPU, and needs the extra `cuda`.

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

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: KernelSpec = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        kernel_params: Mapping[str, float] | None = None,
        class_weight: ClassWeight = None,
        tol: float = 1e-3,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        n_jobs: int | None = None,
        memory_limit: float | str | None = None,
        device: str = "cpu",
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.n_jobs = n_jobs
        self.memory_limit = memory_limit
        self.device = device

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to rows X, or to a square kernel matrix if the kernel is "precomputed".

        A row's weight multiplies its C, and a weight of zero leaves it out.
        """
        if (shape := self.decision_function_shape) not in ("ovr", "ovo"):
            raise ValueError(f"decision_function_shape must be 'ovr' or 'ovo'; got {shape!r}.")
        samples = training_samples(self, X, y, sample_weight, self.kernel)
        check_class_weight(self.class_weight, np.unique(samples.y))
        self._fit(samples, row_weights(samples.y, samples.weights, self.class_weight))
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """For two classes, a margin that is positive for `classes_[1]`.

        For more, a score for each class ("ovr") or a margin for each pair of classes ("ovo").
        """
        X = new_data(self, X)
        if len(self.classes_) > 2 and self.decision_function_shape == "ovo":
            return self._svm_model.margins(X, self.n_jobs)
        return self._svm_model.decisions(X, self.n_jobs)

    def predict(self, X: Any) -> np.ndarray:
        """The class of each row."""
        X = new_data(self, X)
        return self._svm_model.predict(X, self.n_jobs)


class SVR(RegressorMixin, SVM):
    """A support vector regressor with scikit-learn's names, on svmtune's solver.

    Parameters
    ----------
    C : float, default=1.0
        The penalty on errors beyond `epsilon`.
    epsilon : float, default=0.1
        Errors up to this size, in the target's units, cost nothing.
    tol : float, default=1e-3
        The largest violation of the optimality conditions, in standard deviations of the target.
    kernel, degree, gamma, coef0, kernel_params, max_iter, n_jobs, memory_limit, device
        As in `SVC`.

    Attributes
    ----------
    support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_, n_iter_, fit_status_
        As in `sklearn.svm.SVR`.

    Examples
    --------
    >>> model = SVR(kernel="linear", C=10, epsilon=0).fit([[0], [1], [2]], [1, 3, 5])
    >>> model.predict([[4]]).round(2)
    array([9.])
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        kernel: KernelSpec = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        kernel_params: Mapping[str, float] | None = None,
        tol: float = 1e-3,
        max_iter: int = -1,
        n_jobs: int | None = None,
        memory_limit: float | str | None = None,
        device: str = "cpu",
    ) -> None:
        self.C = C
        self.epsilon = epsilon
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.memory_limit = memory_limit
        self.device = device

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """As `SVC.fit`."""
        samples = training_samples(self, X, y, sample_weight, self.kernel)
        self._fit(samples, row_weights(samples.y, samples.weights, None), self.epsilon)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The value for each row."""
        X = new_data(self, X)
        return self._svm_model.predict(X, self.n_jobs)


class CalibratedSVC(SVC):
    """An `SVC` with probabilities in place of margins.

    Its `sigmoids` are a slope and an offset for each pair of classes. They are a parameter, since
    they come from a search's folds, so that a clone which is fitted again is the same model.
    """

    def __init__(
        self,
        *,
        sigmoids: Any = None,
        C: float = 1.0,
        kernel: KernelSpec = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        kernel_params: Mapping[str, float] | None = None,
        class_weight: ClassWeight = None,
        tol: float = 1e-3,
        max_iter: int = -1,
        n_jobs: int | None = None,
        memory_limit: float | str | None = None,
        device: str = "cpu",
    ) -> None:
        super().__init__(
            C=C, kernel=kernel, degree=degree, gamma=gamma, coef0=coef0, tol=tol, n_jobs=n_jobs,
            kernel_params=kernel_params, class_weight=class_weight, max_iter=max_iter,
            memory_limit=memory_limit, device=device,
        )  # fmt: skip
        self.sigmoids = sigmoids

    @property
    def decision_function(self) -> Any:
        raise AttributeError("A calibrated model has predict_proba in place of decision_function.")

    def predict_proba(self, X: Any) -> np.ndarray:
        """(rows, classes)."""
        X, sigmoids = new_data(self, X), np.array(self.sigmoids, float)
        if sigmoids.shape != (len(self.intercept_), 2):
            raise ValueError("This model was calibrated for other classes than it was fitted to.")
        return Model(None, None, self._svm_model, sigmoids, self.n_jobs).probabilities(X)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]
