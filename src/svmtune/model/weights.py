"""What each row's C is multiplied by."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

ClassWeight = Mapping[Any, float] | str | None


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
