"""A fitted SVM: its support vectors, and what they say about new rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from svmtune.kernels.catalogue import AnyKernel
from svmtune.kernels.operators import UnusableKernelError, block_products
from svmtune.kernels.points import Matrix, Points
from svmtune.kernels.storage import runs
from svmtune.runtime.threads import ONE_BLAS_THREAD, open_threads
from svmtune.svm.formulation import class_pairs

# A margin this small is rounding error, which must not decide a vote.
TIE = 1e-12

_VALUES_PER_STRIP = 1 << 19


def strips(n_rows: int, width: int) -> list[slice]:
    """Runs of rows whose kernel values, `width` to a row, stay near the cache."""
    return runs(0, n_rows, max(_VALUES_PER_STRIP // max(width, 1), 128))


def pair_sums(kernel_rows: np.ndarray, starts: np.ndarray, dual_coef: np.ndarray) -> np.ndarray:
    """(rows, pairs): each class pair's margin without its intercept."""
    return by_pair(block_products(kernel_rows, starts, dual_coef))


def by_pair(products: np.ndarray) -> np.ndarray:
    """(rows, pairs): the sum of both classes' terms, from the `block_products` of the classes."""
    first, second = class_pairs(len(products)).T
    return (products[first, second - 1] + products[second, first]).T


def class_scores(margins: np.ndarray, n_classes: int) -> np.ndarray:
    """Votes won, plus under a third of a vote for the margins: scikit-learn's "ovr" scores."""
    votes, sums = np.zeros((2, n_classes, len(margins)))
    for (first, second), margin in zip(class_pairs(n_classes), margins.T, strict=True):
        margin = np.where(np.abs(margin) > TIE, margin, 0)
        vote = (np.sign(margin) + 1) / 2
        votes[first] += vote
        votes[second] += 1 - vote
        sums[first] += margin
        sums[second] -= margin
    return (votes + sums / (3 * (np.abs(sums) + 1))).T


@dataclass(frozen=True)
class SVMModel:
    """A fitted SVM, laid out as in LIBSVM: classes sorted, and support vectors grouped by class.

    Its margins are the decision values of its class pairs.
    """

    labels: np.ndarray | None  # None for regression, whose one margin is the prediction.
    kernel: AnyKernel
    points: Points
    support: np.ndarray  # Each support vector's row in the training data.
    starts: np.ndarray
    dual_coef: np.ndarray
    intercept: np.ndarray
    steps: np.ndarray
    converged: bool

    def margins(self, X: Matrix, n_jobs: int | None) -> np.ndarray:
        """(rows, pairs) of margins, positive for the first class of each pair."""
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
        """Apply a function to the margins, a strip of rows at a time."""

        def decide(rows: slice) -> np.ndarray:
            with np.errstate(all="ignore"):
                values = self.kernel.against(self.points, X[rows])
                sums = pair_sums(values, self.starts, self.dual_coef)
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
