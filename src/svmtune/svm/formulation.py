"""The formulations: how a target and its weights become the solver's dual problem."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np

from svmtune.wild import tamed

MAX_CLASSES = 1000
_MAX_TARGET = 1e150  # Its square must fit in a float64.
_FURTHEST_TARGET = 1e12  # In the solver's units.
BY_SIGN = 1.0  # As a `lower_bound`: each alpha has the sign of its row's target.

ClassWeight = Mapping[Any, float] | str | None


class Dual(NamedTuple):
    """A solution as LIBSVM lays it out, in the target's own units and with classes sorted."""

    support: np.ndarray  # The support vectors' rows in the engine's order, grouped by class.
    starts: np.ndarray
    dual_coef: np.ndarray
    intercept: np.ndarray
    steps: np.ndarray


def _within_float(value: float, unit: float) -> float:
    """A quotient that neither overflows nor vanishes."""
    return min(max(float(value) / unit, 1e-300), 1e300) if value else 0.0


class _ClassPairs:
    """What follows from a formulation's classes, `targets` and `lower_bound`.

    In each class pair, a row of the first class has its entry of `targets` as the wanted decision
    value, and an alpha from `lower_bound` to 1, times C and its weight. A row of the second class
    has the negatives of these. Arrays of shape (classes - 1, rows) have an entry for each pair
    that a row is in, as scikit-learn's `dual_coef_` does.
    """

    starts: np.ndarray  # Where each class's rows start, and where the last one's end.
    targets: np.ndarray
    unit: float  # Of the solver's targets, in the user's.
    lower_bound: ClassVar[float]
    is_plain: ClassVar[bool] = True  # Whether it is C-SVC or SVR, of one target.

    @staticmethod
    def trained(y: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Those of some training rows that a model learns from."""
        return rows

    @property
    def n_lines(self) -> int:
        """How many alphas a row has."""
        return self.n_classes - 1

    @property
    def n_classes(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def row_classes(self) -> np.ndarray:
        """The class number of each row, in the engine's order."""
        return np.repeat(np.arange(self.n_classes), np.diff(self.starts))

    @cached_property
    def row_pairs(self) -> np.ndarray:
        """(classes - 1, rows): the number of each class pair that a row is in."""
        own = self.row_classes
        return pair_number(own, opponents(own, self.n_classes), self.n_classes)

    def row_targets(self) -> np.ndarray:
        """(classes - 1, rows): the decision value that a row should have in each of its pairs."""
        return np.where(self._is_first(), self.targets, -self.targets)

    @cached_property
    def unit_box(self) -> tuple[np.ndarray, np.ndarray]:
        """(classes - 1, rows): the least and the greatest alpha, where C and the weight are 1."""
        is_first, lower = self._is_first(), self.lower_bound
        if lower == BY_SIGN:
            is_first, lower = self.targets[None] > 0, 0.0
        return np.where(is_first, lower, -1.0), np.where(is_first, 1.0, 0.0 - lower)

    def in_engine_units(self, value: float) -> float:
        """A value in the target's units as the solver takes it."""
        return _within_float(value, self.unit)

    def engine_C(self, C: float, is_squared: bool) -> float:
        """C as the solver takes it. Under a squared loss it has no unit."""
        return _within_float(C, 1.0 if is_squared else self.unit)

    def _is_first(self) -> np.ndarray:
        return opponents(self.row_classes, self.n_classes) > self.row_classes


@dataclass(frozen=True)
class Classification(_ClassPairs):
    """C-SVC, with rows grouped by class, and classes numbered as they first appear.

    Names play no part in that order, so renaming the classes cannot change a single rounding.
    """

    labels: np.ndarray  # Sorted.
    numbers: np.ndarray  # The engine's number for each of `labels`.
    order: np.ndarray  # The original index of each row.
    starts: np.ndarray
    targets: np.ndarray
    unit: float = 1.0
    task: ClassVar[str] = "classification"
    estimator: ClassVar[str] = "SVC"
    default_metric: ClassVar[str] = "accuracy"
    parameters: ClassVar[tuple[str, ...]] = ("C",)  # Those that leave the kernel matrix as it is.
    weightings: ClassVar[tuple[str, ...]] = ("class_weight",)
    losses: ClassVar[tuple[str, ...]] = ("hinge", "squared_hinge")  # The first is the default.
    lower_bound: ClassVar[float] = 0.0
    # Margins are about 1, so beyond this much rounding noise a float32 solution means little.
    noise_limit: ClassVar[float] = 0.1
    loose_tol: ClassVar[float] = 0.2  # On large data, a finer one hardly moves a score.

    @classmethod
    def of(cls, y: np.ndarray) -> "Classification":
        labels, first_rows, codes = np.unique(y, return_index=True, return_inverse=True)
        if len(labels) == 0:
            raise ValueError("Every class has a weight of zero.")
        if len(labels) < 2:
            raise ValueError(
                f"The target has only one class, {labels.tolist()[0]!r}; an SVM needs at least two."
            )
        if len(labels) > MAX_CLASSES:
            raise ValueError(
                f"The target has {len(labels):,} classes, and the limit is {MAX_CLASSES:,}: every "
                "pair of classes needs an SVM of its own."
            )
        numbers = np.argsort(np.argsort(first_rows))
        starts = np.concatenate([[0], np.cumsum(np.bincount(numbers[codes]))])
        order = np.argsort(numbers[codes], kind="stable")
        return cls(labels, numbers, order, starts, np.ones(len(y)))

    @staticmethod
    def strata(y: np.ndarray) -> np.ndarray | None:
        """What folds and subsamples keep in proportion."""
        return y

    def subset(self, rows: np.ndarray) -> "Classification":
        """The same problem on some ascending rows, in the engine's numbering."""
        starts = np.searchsorted(rows, self.starts)
        return replace(self, order=self.order[rows], starts=starts, targets=self.targets[rows])

    def labels_of(self, numbers: np.ndarray) -> np.ndarray:
        """The labels of the engine's class numbers."""
        return self.labels[np.argsort(self.numbers)[numbers]]

    def dual(self, alpha: np.ndarray, intercept: np.ndarray, steps: np.ndarray) -> Dual:
        """Renumber a solution's classes from the engine's order to their sorted one."""
        numbers, n_classes = self.numbers, self.n_classes
        sorted_classes = np.argsort(numbers)[self.row_classes]
        support = np.flatnonzero(alpha.any(axis=0))
        support = support[np.argsort(sorted_classes[support], kind="stable")]
        own = sorted_classes[support]
        others = opponents(own, n_classes)
        slots = numbers[others] - (numbers[others] > numbers[own])
        dual_coef = np.abs(alpha[slots, support]) * np.sign(others - own)
        first, second = numbers[class_pairs(n_classes)].T
        pairs = pair_number(first, second, n_classes)
        starts = np.searchsorted(own, np.arange(n_classes + 1))
        intercept = intercept[pairs] * np.sign(second - first)
        return Dual(support, starts, dual_coef, intercept, steps[pairs])


@dataclass(frozen=True)
class Regression(_ClassPairs):
    """Epsilon-SVR, on a standardised target, since the solver's tolerance is absolute.

    The `unit` is the standard deviation of the targets that are not wild.
    """

    starts: np.ndarray
    targets: np.ndarray
    centre: float
    unit: float
    task: ClassVar[str] = "regression"
    estimator: ClassVar[str] = "SVR"
    default_metric: ClassVar[str] = "r2"
    parameters: ClassVar[tuple[str, ...]] = ("C", "epsilon")
    weightings: ClassVar[tuple[str, ...]] = ()
    losses: ClassVar[tuple[str, ...]] = ("epsilon_insensitive", "squared_epsilon_insensitive")
    labels: ClassVar[None] = None
    lower_bound: ClassVar[float] = -1.0
    noise_limit: ClassVar[float] = 0.02
    loose_tol: ClassVar[float] = 0.1

    @classmethod
    def of(cls, y: np.ndarray) -> "Regression":
        if not np.abs(y).max() <= _MAX_TARGET:
            raise ValueError(f"Targets may be at most {_MAX_TARGET:g} in magnitude.")
        centre = float(np.median(y))
        unit = float(np.std(tamed(y) - centre)) or 1.0
        return cls(np.array([0, len(y), len(y)]), standardised(y, centre, unit), centre, unit)

    @staticmethod
    def strata(y: np.ndarray) -> np.ndarray | None:
        return None

    @property
    def order(self) -> np.ndarray:
        return np.arange(len(self.targets))

    def subset(self, rows: np.ndarray) -> "Regression":
        """The same problem on some ascending rows."""
        return replace(self, starts=np.searchsorted(rows, self.starts), targets=self.targets[rows])

    def in_own_units(self, values: np.ndarray) -> np.ndarray:
        """Decision values as predictions of the user's target."""
        return values * self.unit + self.centre

    def dual(self, alpha: np.ndarray, intercept: np.ndarray, steps: np.ndarray) -> Dual:
        """Scale a solution back to the target's own units."""
        support = np.flatnonzero(alpha[0])
        starts, dual_coef = np.searchsorted(support, self.starts), alpha[:, support] * self.unit
        return Dual(support, starts, dual_coef, self.in_own_units(intercept), steps)


Formulation = Classification | Regression


def standardised(y: np.ndarray, centre: Any, unit: Any) -> np.ndarray:
    """Targets as the solver takes them. Its steps are in float32, which a wild one could overflow.

    A target beyond the model's reach pulls with a force of C however far away it is, so bringing it
    nearer changes no solution. Under a squared loss, it ruins the model at either distance.
    """
    return (y - centre).clip(-_FURTHEST_TARGET * unit, _FURTHEST_TARGET * unit) / unit


def opponents(own: np.ndarray, n_classes: int) -> np.ndarray:
    """(classes - 1, rows): the other class of each pair that a row is in."""
    slots = np.arange(n_classes - 1)[:, None]
    return slots + (slots >= own)


@lru_cache(maxsize=8)
def class_pairs(n_classes: int) -> np.ndarray:
    """(0, 1), (0, 2), ... (1, 2), ...; a positive decision value favours a pair's first class."""
    return np.stack(np.triu_indices(n_classes, 1), axis=1)


def pair_number(one: np.ndarray, other: np.ndarray, n_classes: int) -> np.ndarray:
    """Where the pair of two classes stands in `class_pairs`."""
    first, second = np.minimum(one, other), np.maximum(one, other)
    return first * (2 * n_classes - first - 3) // 2 + second - 1


def check_class_weight(class_weight: ClassWeight, labels: np.ndarray) -> None:
    if class_weight is None or (isinstance(class_weight, str) and class_weight == "balanced"):
        return
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be 'balanced', a dict or None; got {class_weight!r}.")
    for label, weight in class_weight.items():
        if not (isinstance(weight, Real) and 0 <= float(weight) < math.inf):
            raise ValueError(f"The weight of class {label!r} must be 0 or more; got {weight!r}.")
    # A stray name is harmless where every class has its weight, as in a fold that lacks a class.
    known = set(labels.tolist())
    if (strays := [label for label in class_weight if label not in known]) and known - {
        *class_weight
    }:
        raise ValueError(f"class_weight names {strays[0]!r}, which is not a class of the target.")


def weights_of_classes(
    class_weight: ClassWeight, labels: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    if isinstance(class_weight, str):
        return counts.sum() / (len(counts) * counts)
    return np.array([(class_weight or {}).get(label, 1) for label in labels.tolist()], float)


def row_weights(y: np.ndarray, weights: np.ndarray | None, class_weight: ClassWeight) -> np.ndarray:
    """Sample weights times class weights. Rows of weight zero do not count towards "balanced"."""
    result = np.ones(len(y)) if weights is None else weights.copy()
    if class_weight is not None:
        kept = result > 0
        labels, codes, counts = np.unique(y[kept], return_inverse=True, return_counts=True)
        result[kept] *= weights_of_classes(class_weight, labels, counts)[codes]
    return result
