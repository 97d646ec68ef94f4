"""The formulations of the nu, one-class and many-target SVMs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from svmtune.kernels.points import Measure
from svmtune.svm.formulation import (
    BY_SIGN,
    Classification,
    Dual,
    Formulation,
    Regression,
    standardised,
)

_MOST_TARGETS = 1000


@dataclass(frozen=True)
class NuClassification(Classification):
    """nu-SVC. In each class pair it is C-SVC, at the C where `sum(abs(alpha))` is `C * nu * n`."""

    estimator = "NuSVC"
    parameters = ("nu",)
    is_plain = False


@dataclass(frozen=True)
class NuRegression(Regression):
    """nu-SVR. It is epsilon-SVR, at the epsilon where `sum(abs(alpha))` is `C * nu * n`."""

    estimator = "NuSVR"
    parameters = ("C", "nu")
    is_plain = False


@dataclass(frozen=True)
class OneClass(Classification):
    """The one-class SVM: a classifier of inliers (1) and outliers (-1) that trains on inliers."""

    task = "one-class"
    estimator = "OneClassSVM"
    default_metric = "balanced_accuracy"
    parameters = ("nu",)
    weightings = ()
    is_plain = False

    @classmethod
    def of(cls, y: np.ndarray) -> "OneClass":
        if not (count := np.count_nonzero(y > 0)):
            raise ValueError("A one-class SVM needs inliers, and every row is an outlier.")
        order, starts = np.argsort(y < 0, kind="stable"), np.array([0, count, len(y)])
        return cls(np.array([-1, 1]), np.array([1, 0]), order, starts, np.ones(len(y)))

    @staticmethod
    def trained(y: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return rows[y[rows] > 0]


@dataclass(frozen=True)
class ManyTargets(Regression):
    """Epsilon-SVR of each column of y. The rows keep their order, so all share a kernel matrix.

    `targets` has a line for each, as the solutions have. A target whose spread is far from the
    others' has C and epsilon times a power of ten.
    """

    units: Any = None
    is_plain = False

    @classmethod
    def of(cls, y: np.ndarray, scales: np.ndarray | None = None) -> "ManyTargets":
        """A part of a larger problem is given the `scales` of the whole."""
        if y.shape[1] > _MOST_TARGETS:
            raise ValueError(f"y has {y.shape[1]:,} targets, and the limit is {_MOST_TARGETS:,}.")
        each = [Regression.of(column) for column in y.T.astype(float)]
        centres, spreads = np.transpose([(one.centre, one.unit) for one in each])
        if scales is None:
            unit = float(np.median(spreads))
            units = unit * 10 ** np.round(np.log10(spreads / unit))
        else:
            unit = float(np.median(spreads / scales))
            units = unit * scales
        return cls(each[0].starts, standardised(y, centres, units).T.copy(), centres, unit, units)

    @property
    def order(self) -> np.ndarray:
        return np.arange(self.targets.shape[1])

    @property
    def n_lines(self) -> int:
        return len(self.targets)

    @cached_property
    def row_pairs(self) -> np.ndarray:
        return np.broadcast_to(np.arange(self.n_lines)[:, None], self.targets.shape)

    def row_targets(self) -> np.ndarray:
        return self.targets

    def in_own_units(self, values: np.ndarray) -> np.ndarray:
        return values * self.units + self.centre

    def dual(self, alpha: np.ndarray, intercept: np.ndarray, steps: np.ndarray) -> Dual:
        support = np.flatnonzero(alpha.any(axis=0))
        dual_coef = alpha[:, support] * self.units[:, None]
        starts = np.searchsorted(support, self.starts)
        return Dual(support, starts, dual_coef, self.in_own_units(intercept), steps)


@dataclass(frozen=True)
class Multilabel(ManyTargets):
    """C-SVC of each column of y, which says with 1 or 0 whether a row has that label."""

    task = "multilabel"
    estimator = "SVC"
    default_metric = "accuracy"
    parameters = ("C",)
    losses = Classification.losses
    lower_bound = BY_SIGN
    noise_limit = Classification.noise_limit

    @classmethod
    def of(cls, y: np.ndarray, scales: np.ndarray | None = None) -> "Multilabel":
        if not np.isin(y, (0, 1)).all():
            raise ValueError("A y of several columns must hold 0 or 1 for each label.")
        plain, count = ManyTargets.of(y), y.shape[1]
        return cls(plain.starts, 2.0 * y.T.copy() - 1, np.zeros(count), 1.0, np.ones(count))  # type: ignore[arg-type]


WITHOUT_NU: dict[Any, Any] = {NuClassification: Classification, NuRegression: Regression}


def variant_of(kind: type[Formulation], y: Any = None, has_nu: bool = False) -> type[Formulation]:
    """The formulation that a plain one becomes for several targets, or with nu."""
    if np.ndim(y) == 2 and np.shape(y)[1] > 1:
        return Multilabel if kind is Classification else ManyTargets
    return next((nu for nu, plain in WITHOUT_NU.items() if has_nu and plain is kind), kind)


def measure_for(formulation: type[Formulation], measure: Measure | None) -> Measure | None:
    """Centring the rows leaves a linear SVM as it is, unless it separates them from the origin."""
    return Measure.DOT if formulation is OneClass and measure is Measure.CENTRED_DOT else measure
