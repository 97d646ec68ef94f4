"""One support vector classifier."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from svmtune.estimators.svm import SVM
from svmtune.estimators.validation import new_data, training_samples
from svmtune.kernels.catalogue import KernelSpec
from svmtune.model.weights import ClassWeight, check_class_weight, row_weights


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
            return self._machine.margins(X, self.n_jobs)
        return self._machine.decisions(X, self.n_jobs)

    def predict(self, X: Any) -> np.ndarray:
        """The class of each row."""
        X = new_data(self, X)
        return self._machine.predict(X, self.n_jobs)
