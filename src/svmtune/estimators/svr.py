"""One support vector regressor."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from svmtune.estimators.svm import SVM
from svmtune.estimators.validation import new_data, training_samples
from svmtune.kernels.catalogue import KernelSpec
from svmtune.model.weights import row_weights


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
        return self._machine.predict(X, self.n_jobs)
