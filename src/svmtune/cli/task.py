"""Whether a file's target is for classification or regression, and whether it is fit for that."""

import warnings

import numpy as np

from svmtune.cli.options import TaskName
from svmtune.files.data.values import listed

_MOST_PLAIN_CLASSES = 20
_FEWEST_ROWS_OF_A_CLASS = 5


def pick_regression(y: np.ndarray, task: TaskName, n_folds: int, where: str) -> bool:
    labels, counts = np.unique(y, return_counts=True)
    is_regression = (
        _looks_measured(labels, counts) if task is TaskName.auto else task is TaskName.regression
    )
    if is_regression and y.dtype.kind not in "biuf":
        raise ValueError(f"{where}: regression needs a target of numbers, not {listed(labels)}.")
    if len(labels) == 1:
        kind = "value" if is_regression else "class"
        raise ValueError(f"{where}: there is only one {kind}, {listed(labels)}; an SVM needs two.")
    if not is_regression:
        _check_classes(labels, counts, n_folds, where)
    elif len(y) < 2 * n_folds:
        raise ValueError(f"{where}: there are only {len(y)} rows, too few for --cv {n_folds}.")
    return is_regression


def _looks_measured(labels: np.ndarray, counts: np.ndarray) -> bool:
    """Fractions are measurements. So are whole numbers with many values, some of them rare."""
    if labels.dtype.kind not in "iuf" or len(labels) <= 2:
        return False
    has_many = len(labels) > _MOST_PLAIN_CLASSES or 2 * len(labels) > counts.sum()
    return labels.dtype.kind == "f" or bool(has_many and counts.min() < _FEWEST_ROWS_OF_A_CLASS)


def _check_classes(labels: np.ndarray, counts: np.ndarray, n_folds: int, where: str) -> None:
    if len(labels) > 2 and 2 * len(labels) > counts.sum():
        raise ValueError(
            f"{where}: the target has {len(labels):,} different values in {counts.sum():,} rows, "
            "so it looks like an id or a measurement, not classes. --target picks another column."
        )
    if n_folds > counts.max():
        raise ValueError(
            f"{where}: the largest class has only {counts.max()} rows, too few for --cv {n_folds}."
        )
    if n_folds > counts.min():
        rare = listed(labels[counts < n_folds])
        warnings.warn(f"These classes have fewer rows than there are folds: {rare}.", stacklevel=1)
