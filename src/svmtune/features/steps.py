"""The two interfaces between raw rows and an SVM: a fitted step, and what fits steps."""

from collections.abc import Collection, Mapping
from typing import Any, Protocol

import numpy as np

from svmtune.data.samples import Samples
from svmtune.features.learned_map import LearnedMap
from svmtune.features.scaling import Scaling
from svmtune.kernels.points import Matrix


class Step(Protocol):
    """One fitted map from rows to features. A model applies its steps in order."""

    @property
    def n_features_out(self) -> int: ...

    @property
    def sources(self) -> np.ndarray | None:
        """The input column that each feature comes from, or None if features mix columns."""

    def __call__(self, X: Any) -> Matrix: ...


Steps = tuple[Step, ...]


class Preprocessor(Protocol):
    """Fits the steps that come before the scaling. Each fold of a search fits its own."""

    @property
    def parameters(self) -> Collection[str]:
        """The names that a search may vary."""

    def fit(self, samples: Samples, params: Mapping[str, Any]) -> tuple[Matrix, Steps]:
        """Return the samples' features, and the steps that give those of other rows."""


def apply_steps(steps: Steps, X: Any) -> Matrix:
    for step in steps:
        X = step(X)
    return X


def sources_of(steps: Steps, n_columns: int) -> np.ndarray | None:
    """The input column behind each feature of the last step, or None if any step mixes columns."""
    columns = np.arange(n_columns)
    for step in steps:
        if step.sources is None:
            return None
        columns = columns[step.sources]
    return columns


def split_off_scaling(steps: Steps) -> tuple[Steps, Scaling | LearnedMap | None]:
    """The steps before a final scaling or learned map, and that step if there is one."""
    if steps and isinstance(last := steps[-1], Scaling | LearnedMap):
        return steps[:-1], last
    return steps, None
