"""What a candidate's model is made from: its choices of features and kernel, and its numbers."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from svmtune.data.samples import Samples
from svmtune.features.learned_map import LearnedMap
from svmtune.features.scaling import NUMERIC
from svmtune.features.steps import Preprocessor, Steps
from svmtune.kernels.catalogue import AnyKernel, KernelSpec, family, make_kernel
from svmtune.kernels.learned import LEARNED
from svmtune.kernels.points import Matrix
from svmtune.search.space import PREPROCESSOR, Level, Params, level_of
from svmtune.svm.formulation import ClassWeight, Formulation
from svmtune.svm.losses import is_squared
from svmtune.svm.ovo import Setting
from svmtune.tuning.spaces import Choices
from svmtune.wild import tamed

_CHOSEN = ("kernel", "scale", "feature_weights", "class_weight", "loss")


@dataclass(frozen=True)
class Recipe:
    """The choices behind a candidate, as opposed to its numbers, such as C and gamma."""

    formulation: type[Formulation]
    kernel: KernelSpec
    scale: str | None = None
    class_weight: ClassWeight = None
    loss: str | None = None  # None for the formulation's default.
    feature_weights: str | None = None
    preprocessor: Preprocessor | None = None
    preprocessor_params: Params = field(default_factory=dict)
    choices: Choices = field(default_factory=dict)  # What the text labels in a candidate stand for.

    def at(self, params: Params) -> Self:
        """The recipe with a candidate's choices in place of its own."""
        chosen: dict[str, Any] = {
            name: self._value_of(name, value)
            for name, value in params.items()
            if name in _CHOSEN and level_of(name, value) != Level.KERNEL
        }
        if own := {name: value for name, value in params.items() if name.startswith(PREPROCESSOR)}:
            chosen["preprocessor_params"] = own
        return replace(self, **chosen) if chosen else self

    @property
    def learned_map(self) -> str | None:
        """What a map is learned for, in place of the scaling: "kernel", "weights" or nothing."""
        return "kernel" if self.kernel == LEARNED else "weights" if self.feature_weights else None

    @property
    def features_key(self) -> str:
        """Text that is equal for recipes that give the same features."""
        return repr((self.preprocessor_params, self.learned_map or self.scale))

    def fit_preprocessor(self, samples: Samples) -> tuple[Matrix, Steps]:
        """Return the samples' unscaled features, and the steps that give those of other rows."""
        if self.preprocessor is None:
            return samples.X, ()
        params = {
            name.removeprefix(PREPROCESSOR): self._value_of(name, value)
            for name, value in self.preprocessor_params.items()
        }
        return self.preprocessor.fit(samples, params)

    def _value_of(self, name: str, label: Any) -> Any:
        return self.choices.get(name, {}).get(label, label)


def setting_of(params: Params, loss: str | None) -> Setting:
    numbers = params.get("C", 1.0), params.get("epsilon", 0.0), params.get("nu", 0.0)
    return Setting(*numbers, is_squared(loss))


def kernel_at(
    recipe: Recipe, params: Params, features: Callable[[], Matrix], last_step: object = None
) -> AnyKernel:
    """The kernel with a candidate's values, or with those that the `last_step` has learned.

    `features` is called if gamma is "scale" or "auto".
    """
    if recipe.kernel == LEARNED and isinstance(last_step, LearnedMap):
        params = last_step.kernel_values
    if isinstance(name := params.get("gamma"), str) and "gamma" in family(recipe.kernel).parameters:
        # A scaling that ignores a wild cell leaves it large enough to be all of the variance.
        X = tamed(features()) if recipe.scale == NUMERIC else features()
        params = params | {"gamma": named_gamma(name, X)}
    return make_kernel(recipe.kernel, params)


def named_gamma(name: str, X: Matrix) -> float:
    """What "scale" and "auto" stand for in scikit-learn."""
    if name == "auto":
        return 1 / X.shape[1]
    if name != "scale":
        raise ValueError(f"gamma must be 'scale', 'auto' or a number; got {name!r}.")
    with np.errstate(all="ignore"):
        variance = X.multiply(X).mean() - X.mean() ** 2 if sparse.issparse(X) else X.var()
    if not np.isfinite(variance):
        raise ValueError("The features are so large that their variance overflows. Scale them.")
    return 1 / (X.shape[1] * variance) if variance > 0 else 1.0
