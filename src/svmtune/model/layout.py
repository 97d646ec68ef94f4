"""The order in which the engine keeps classes and rows, and the units of its targets."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

MAX_CLASSES = 1000
_MAX_TARGET = 1e150  # Its square must fit in a float64.


@dataclass(frozen=True)
class ClassLayout:
    """Rows grouped by class, and classes numbered as they first appear.

    Names play no part in that order, so renaming the classes cannot change a single rounding.
    """

    labels: np.ndarray  # Sorted.
    numbers: np.ndarray  # The engine's number for each of `labels`.
    order: np.ndarray  # The original index of each row.
    starts: np.ndarray  # Where each class starts, and where the last one ends.
    unit: ClassVar[float] = 1.0
    # Margins are about 1, so beyond this much rounding noise a float32 solution means little.
    noise_limit: ClassVar[float] = 0.1

    @classmethod
    def of(cls, y: np.ndarray) -> "ClassLayout":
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

    @property
    def n_classes(self) -> int:
        return len(self.labels)

    @property
    def row_classes(self) -> np.ndarray:
        """The class number of each row, in the engine's order."""
        return np.repeat(np.arange(self.n_classes), np.diff(self.starts))

    def subset(self, rows: np.ndarray) -> "ClassLayout":
        """Of some ascending rows, in the engine's numbering."""
        return replace(self, order=self.order[rows], starts=np.searchsorted(rows, self.starts))


@dataclass(frozen=True)
class RegressionLayout:
    """Rows as they come. Targets are standardised, since the solver's tolerance is absolute."""

    targets: np.ndarray
    centre: float
    unit: float
    n_classes: ClassVar[int] = 2
    noise_limit: ClassVar[float] = 0.02

    @classmethod
    def of(cls, y: np.ndarray) -> "RegressionLayout":
        if not np.abs(y).max() <= _MAX_TARGET:
            raise ValueError(f"Targets may be at most {_MAX_TARGET:g} in magnitude.")
        centre = float(np.median(y))
        unit = float(np.std(y - centre)) or 1.0
        return cls((y - centre) / unit, centre, unit)

    @property
    def order(self) -> np.ndarray:
        return np.arange(len(self.targets))

    @property
    def starts(self) -> np.ndarray:
        return np.array([0, len(self.targets), len(self.targets)])

    def subset(self, rows: np.ndarray) -> "RegressionLayout":
        return replace(self, targets=self.targets[rows])


Layout = ClassLayout | RegressionLayout


def layout_of(y: np.ndarray, is_regression: bool) -> Layout:
    return RegressionLayout.of(y) if is_regression else ClassLayout.of(y)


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
