"""A fitted SVM: its support vectors, and what they say about new rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from scipy import sparse

from svmtune.kernels.catalogue import AnyKernel
from svmtune.kernels.operators import UnusableKernelError, block_products
from svmtune.kernels.points import FeaturePoints, Matrix, Points
from svmtune.kernels.storage import runs
from svmtune.runtime.threads import ONE_BLAS_THREAD, open_threads
from svmtune.svm.formulation import class_pairs, opponents, pair_number
from svmtune.svm.solvers import EXACT, LINEAR_SOLVER, Solver

# A margin this small is rounding error, which must not decide a vote.
TIE = 1e-12
# The margin by which a class that a fit has seen beats one that it has not.
UNOPPOSED = 2.0

_VALUES_PER_STRIP, _MOST_MARGINS = 1 << 19, 1 << 20


def strips(n_rows: int, width: int, n_pairs: int = 1) -> list[slice]:
    """Runs of rows whose kernel values, `width` to a row, stay near the cache.

    With very many class pairs the runs are shorter, so that their margins take little memory.
    """
    height = max(_VALUES_PER_STRIP // max(width, n_pairs), 128)
    return runs(0, n_rows, min(height, most_rows(n_pairs)))


def most_rows(n_pairs: int) -> int:
    """How many rows' margins to work out at a time, at most."""
    return max(_MOST_MARGINS // n_pairs, 1)


def pair_sums(kernel_rows: np.ndarray, starts: np.ndarray, dual_coef: np.ndarray) -> np.ndarray:
    """(rows, pairs): each class pair's margin without its intercept."""
    return by_pair(block_products(kernel_rows, starts, dual_coef))


def by_pair(products: np.ndarray) -> np.ndarray:
    """(rows, pairs): the sum of both classes' terms, from the `block_products` of the classes."""
    if len(products) == 2:  # One pair, or a line for each of several targets.
        return (products[0] + products[1]).T
    first, second = _places_of_terms(len(products))
    terms = products.reshape(2 * len(first), -1)
    return (terms.take(first, axis=0) + terms.take(second, axis=0)).T


def class_scores(margins: np.ndarray, n_classes: int) -> np.ndarray:
    """Votes won, plus under a third of a vote for the margins: scikit-learn's "ovr" scores."""
    signs, margins = _signs_of_classes(n_classes), np.where(np.abs(margins) > TIE, margins, 0).T
    votes, sums = (signs @ np.sign(margins) + (n_classes - 1)) / 2, signs @ margins
    return (votes + sums / (3 * (np.abs(sums) + 1))).T


def mean_margins(margins: np.ndarray, n_classes: int) -> np.ndarray:
    """(rows, classes): each class's mean margin over the others."""
    return (_signs_of_classes(n_classes) @ margins.T).T / (n_classes - 1)


def leads_of(margins: np.ndarray, labels: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The least margin of each row's own class over any other, or -1 if the model lacks it."""
    own = np.searchsorted(labels, truth).clip(max=len(labels) - 1)
    others = opponents(own, len(labels))
    margins = np.take_along_axis(margins.T, pair_number(own, others, len(labels)), axis=0)
    return np.where(labels[own] == truth, (np.sign(others - own) * margins).min(axis=0), -1)


@lru_cache(maxsize=4)
def _places_of_terms(n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each pair's two terms are, in a flattened array of (classes, classes - 1)."""
    first, second = class_pairs(n_classes).T
    return first * (n_classes - 1) + second - 1, second * (n_classes - 1) + first


@lru_cache(maxsize=4)
def _signs_of_classes(n_classes: int) -> sparse.csr_array:
    """(classes, pairs): 1 for a pair's first class, and -1 for its second."""
    pairs = class_pairs(n_classes)
    places = pairs.ravel(), np.arange(len(pairs)).repeat(2)
    return sparse.csr_array((np.tile([1.0, -1.0], len(pairs)), places))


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
    class_counts: np.ndarray | None = None  # Of the training rows. Older model files lack them.
    solver: Solver = EXACT
    is_multilabel: bool = False

    @property
    def n_read(self) -> int:
        """How many support vectors a prediction reads."""
        return len(self.support)

    @property
    def n_targets(self) -> int:
        return len(self.intercept) if self.labels is None else 1

    @cached_property
    def compact(self) -> "SVMModel":
        """A linear model with one vector of weights a class pair, in place of support vectors."""
        if self.solver != LINEAR_SOLVER or not isinstance(points := self.points, FeaturePoints):
            return self
        weights = pair_sums(points.vectors.T, self.starts, self.dual_coef).T
        weights = sparse.csr_matrix(weights) if sparse.issparse(points.vectors) else weights
        (first, second), n_classes = class_pairs(len(self.starts) - 1).T, len(self.starts) - 1
        return replace(
            self,
            points=replace(points, vectors=weights),
            support=np.arange(len(first)),
            starts=np.searchsorted(first, np.arange(n_classes + 1)),
            dual_coef=(np.arange(1, n_classes)[:, None] == second).astype(float),
        )

    @property
    def term_classes(self) -> np.ndarray:
        """The class number of each column of `dual_coef`."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def with_classes(self, labels: np.ndarray) -> Self:
        """The same model among more classes, which lose to all of its own."""
        own = np.searchsorted(labels, np.asarray(self.labels))
        if len(own) == len(labels):
            return self
        has_first, has_second = np.isin(class_pairs(len(labels)), own).T
        usual = UNOPPOSED * (has_first.astype(float) - has_second)
        intercept = np.multiply.outer(usual, np.ones(self.intercept.shape[1:]))
        steps, counts = np.zeros(len(usual), int), np.ones(len(labels), int)
        intercept[has_first & has_second], steps[has_first & has_second] = (
            self.intercept,
            self.steps,
        )
        counts[own] = 1 if self.class_counts is None else self.class_counts
        classes = self.term_classes
        others, dual_coef = (
            own[opponents(classes, len(own))],
            np.zeros((len(labels) - 1, len(classes))),
        )
        dual_coef[others - (others > own[classes]), np.arange(len(classes))] = self.dual_coef
        return replace(
            self,
            labels=labels,
            starts=self.starts[np.searchsorted(own, np.arange(len(labels) + 1))],
            dual_coef=dual_coef,
            intercept=intercept,
            steps=steps,
            class_counts=counts,
        )

    def margins(self, X: Matrix, n_jobs: int | None) -> np.ndarray:
        """(rows, pairs) of margins, positive for the first class of each pair."""
        return self.read(X, n_jobs, lambda margins: margins)

    def read(
        self, X: Matrix, n_jobs: int | None, reading: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Apply a function to the margins, a strip of rows at a time."""
        svm = self.compact

        def decide(rows: slice) -> np.ndarray:
            return reading(svm.strip_margins(X[rows]))

        first, *others = parts = strips(X.shape[0], max(len(svm.support), 16), len(svm.intercept))
        if not others:
            with ONE_BLAS_THREAD:
                return decide(first)
        with open_threads(n_jobs) as threads:
            return np.concatenate(threads.map(decide, parts))

    def strip_margins(self, X: Matrix) -> np.ndarray:
        """The margins of a few rows, on the caller's thread."""
        with np.errstate(all="ignore"):
            sums = pair_sums(self.kernel.against(self.points, X), self.starts, self.dual_coef)
        if not np.isfinite(sums).all():
            raise UnusableKernelError(
                f"The kernel {self.kernel.name} overflows on the rows to predict, or is "
                "undefined there: they are unlike the rows that it was trained on."
            )
        return sums + self.intercept
