"""The formulations: how a target and its weights become the solver's quadratic programme."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np

MAX_CLASSES = 1000
_MAX_TARGET = 1e150  # Its square must fit in a float64.

ClassWeight = Mapping[Any, float] | str | None


@dataclass(frozen=True)
class Classification:
    """Rows grouped by class, and classes numbered as they first appear.

    Names play no part in that order, so renaming the classes cannot change a single rounding.
    """

    labels: np.ndarray  # Sorted.
    numbers: np.ndarray  # The engine's number for each of `labels`.
    order: np.ndarray  # The original index of each row.
    starts: np.ndarray  # Where each class starts, and where the last one ends.
    task: ClassVar[str] = "classification"
    estimator: ClassVar[str] = "SVC"
    default_metric: ClassVar[str] = "accuracy"
    parameters: ClassVar[tuple[str, ...]] = ("C",)  # Those that leave the kernel matrix as it is.
    unit: ClassVar[float] = 1.0
    # Margins are about 1, so beyond this much rounding noise a float32 solution means little.
    noise_limit: ClassVar[float] = 0.1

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
        return cls(labels, numbers, np.argsort(numbers[codes], kind="stable"), starts)

    @staticmethod
    def strata(y: np.ndarray) -> np.ndarray | None:
        """What folds and subsamples keep in proportion."""
        return y

    @property
    def n_classes(self) -> int:
        return len(self.labels)

    @property
    def row_classes(self) -> np.ndarray:
        """The class number of each row, in the engine's order."""
        return np.repeat(np.arange(self.n_classes), np.diff(self.starts))

    def subset(self, rows: np.ndarray) -> "Classification":
        """Of some ascending rows, in the engine's numbering."""
        return replace(self, order=self.order[rows], starts=np.searchsorted(rows, self.starts))


@dataclass(frozen=True)
class Regression:
    """Rows as they come. Targets are standardised, since the solver's tolerance is absolute."""

    targets: np.ndarray
    centre: float
    unit: float
    task: ClassVar[str] = "regression"
    estimator: ClassVar[str] = "SVR"
    default_metric: ClassVar[str] = "r2"
    parameters: ClassVar[tuple[str, ...]] = ("C", "epsilon")
    labels: ClassVar[None] = None
    n_classes: ClassVar[int] = 2
    noise_limit: ClassVar[float] = 0.02

    @classmethod
    def of(cls, y: np.ndarray) -> "Regression":
        if not np.abs(y).max() <= _MAX_TARGET:
            raise ValueError(f"Targets may be at most {_MAX_TARGET:g} in magnitude.")
        centre = float(np.median(y))
        unit = float(np.std(y - centre)) or 1.0
        return cls((y - centre) / unit, centre, unit)

    @staticmethod
    def strata(y: np.ndarray) -> np.ndarray | None:
        return None

    @property
    def order(self) -> np.ndarray:
        return np.arange(len(self.targets))

    @property
    def starts(self) -> np.ndarray:
        return np.array([0, len(self.targets), len(self.targets)])

    def subset(self, rows: np.ndarray) -> "Regression":
        return replace(self, targets=self.targets[rows])


Formulation = Classification | Regression


def formulation_of(y: np.ndarray, is_regression: bool) -> Formulation:
    return Regression.of(y) if is_regression else Classification.of(y)


def opponents(own: np.ndarray, n_classes: int) -> np.ndarray:
    """(classes - 1, rows): the classes that each row meets, in the order of its duels."""
    slots = np.arange(n_classes - 1)[:, None]
    return slots + (slots >= own)


def class_pairs(n_classes: int) -> np.ndarray:
    """(0, 1), (0, 2), ... (1, 2), ...: the duels. A positive margin favours the first class."""
    return np.stack(np.triu_indices(n_classes, 1), axis=1)


def pair_number(one: np.ndarray, other: np.ndarray, n_classes: int) -> np.ndarray:
    """Where the duel of two classes stands in `class_pairs`."""
    first, second = np.minimum(one, other), np.maximum(one, other)
    return first * (2 * n_classes - first - 3) // 2 + second - 1


def row_pairs(formulation: Formulation) -> np.ndarray:
    """(classes - 1, rows): the number of each duel that a row is in."""
    own = np.repeat(np.arange(formulation.n_classes), np.diff(formulation.starts))
    return pair_number(own, opponents(own, formulation.n_classes), formulation.n_classes)


def row_targets(formulation: Formulation) -> np.ndarray:
    """(classes - 1, rows): the margin that a row should have in each of its duels."""
    if isinstance(formulation, Regression):
        return formulation.targets[None]
    return np.sign(
        opponents(formulation.row_classes, formulation.n_classes) - formulation.row_classes
    )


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
