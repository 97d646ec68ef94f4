"""The order in which the engine keeps classes and rows."""

from dataclasses import dataclass

import numpy as np

MAX_CLASSES = 1000


@dataclass(frozen=True)
class ClassLayout:
    """Rows grouped by class, and classes numbered as they first appear.

    Names play no part in that order, so renaming the classes cannot change a single rounding.
    """

    labels: np.ndarray  # Sorted.
    numbers: np.ndarray  # The engine's number for each of `labels`.
    order: np.ndarray  # The original index of each row.
    starts: np.ndarray  # Where each class starts, and where the last one ends.

    @classmethod
    def of(cls, y: np.ndarray) -> "ClassLayout":
        labels, first_rows, codes = np.unique(y, return_index=True, return_inverse=True)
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


def class_pairs(n_classes: int) -> np.ndarray:
    """(0, 1), (0, 2), ... (1, 2), ...: the duels. A positive margin favours the first class."""
    return np.stack(np.triu_indices(n_classes, 1), axis=1)


def pair_number(one: np.ndarray, other: np.ndarray, n_classes: int) -> np.ndarray:
    """Where the duel of two classes stands in `class_pairs`."""
    first, second = np.minimum(one, other), np.maximum(one, other)
    return first * (2 * n_classes - first - 3) // 2 + second - 1
