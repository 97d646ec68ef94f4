"""A fitted SVM: its support vectors, and what they say about new rows."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from svmtune.kernels.catalogue import AnyKernel
from svmtune.kernels.operators import UnusableKernelError
from svmtune.kernels.points import Matrix, Points
from svmtune.kernels.storage import runs
from svmtune.runtime.threads import ONE_BLAS_THREAD, open_threads
from svmtune.svm.formulation import class_pairs
from svmtune.svm.voting import class_scores

_VALUES_PER_STRIP = 1 << 19


def strips(n_rows: int, width: int) -> list[slice]:
    """Runs of rows whose kernel values, `width` to a row, stay near the cache."""
    return runs(0, n_rows, max(_VALUES_PER_STRIP // max(width, 1), 128))


def pair_sums(kernel_rows: np.ndarray, starts: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(rows, duels): each duel's margin without its intercept."""
    pulls = np.array(
        [b[:, start:end] @ kernel_rows[:, start:end].T for start, end in pairwise(starts)]
    )
    first, second = class_pairs(len(pulls)).T
    return (pulls[first, second - 1] + pulls[second, first]).T


@dataclass(frozen=True)
class SVMModel:
    """Laid out as in LIBSVM: classes sorted, and support vectors grouped by class."""

    labels: np.ndarray | None  # None for regression, whose one margin is the prediction.
    kernel: AnyKernel
    points: Points
    support: np.ndarray  # Each support vector's row in the training data.
    starts: np.ndarray
    b: np.ndarray
    intercept: np.ndarray
    steps: np.ndarray
    converged: bool

    def margins(self, X: Matrix, n_jobs: int | None) -> np.ndarray:
        """(rows, duels), positive for the first class of each duel."""
        return self.read(X, n_jobs, lambda margins: margins)

    def decisions(self, X: Matrix, n_jobs: int | None) -> np.ndarray:
        """scikit-learn's `decision_function`: the second class's margin, or a score a class."""
        if (n_classes := len(self.starts) - 1) == 2:
            return -self.margins(X, n_jobs)[:, 0]
        return self.read(X, n_jobs, lambda margins: class_scores(margins, n_classes))

    def predict(self, X: Matrix, n_jobs: int | None) -> np.ndarray:
        if (labels := self.labels) is None:
            return self.margins(X, n_jobs)[:, 0]
        return labels[self.read(X, n_jobs, lambda m: class_scores(m, len(labels)).argmax(axis=1))]

    def read(
        self, X: Matrix, n_jobs: int | None, reading: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """A function of the margins, a strip of rows at a time."""

        def decide(rows: slice) -> np.ndarray:
            with np.errstate(all="ignore"):
                sums = pair_sums(self.kernel.against(self.points, X[rows]), self.starts, self.b)
            if not np.isfinite(sums).all():
                raise UnusableKernelError(
                    f"The kernel {self.kernel.name} overflows on the rows to predict, or is "
                    "undefined there: they are unlike the rows that it was trained on."
                )
            return reading(sums + self.intercept)

        first, *others = parts = strips(X.shape[0], max(len(self.support), len(self.intercept)))
        if not others:
            with ONE_BLAS_THREAD:
                return decide(first)
        with open_threads(n_jobs) as threads:
            return np.concatenate(threads.map(decide, parts))
