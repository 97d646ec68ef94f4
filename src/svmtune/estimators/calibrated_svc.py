"""The `svm` step of a search that was asked for probabilities."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from svmtune.estimators.svc import SVC
from svmtune.estimators.validation import new_data
from svmtune.kernels.catalogue import KernelSpec
from svmtune.model.weights import ClassWeight
from svmtune.tuning.recipe import Model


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
        return Model(None, None, self._machine, sigmoids, self.n_jobs).probabilities(X)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]
