"""What a search is asked to do. It stays the same through all of the search's stages."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from svmtune.kernels.catalogue import KernelSpec
from svmtune.runtime.resources import Resources
from svmtune.runtime.threads import Deadline
from svmtune.search.strategy import Strategy
from svmtune.svm.formulation import Formulation
from svmtune.tuning.checkpoint import CheckpointFolder
from svmtune.tuning.metrics import Metrics
from svmtune.tuning.recipe import Recipe
from svmtune.tuning.spaces import Subspace


@dataclass(frozen=True)
class Request:
    """The user's settings, checked and in the terms that a search works with."""

    recipe: Recipe  # For whatever a candidate does not choose itself.
    strategy: Strategy
    subspaces: list[Subspace]
    is_auto: bool  # Whether the subspaces are the kinds of SVM that `kernel="auto"` tries.
    metrics: Metrics
    is_calibrated: bool
    return_train_score: bool
    needs_every_score: (
        bool  # A function will pick the winner, so no candidate may be dropped early.
    )
    raises_errors: bool  # Whether a candidate that fails ends the search.
    tol: float
    solver: str  # One of `SOLVER_OPTIONS`.
    rank: int | None  # For the low-rank solver, if the user fixed it.
    may_skip_folds: bool  # Whether large data may be scored on only as many folds as it needs.
    max_support_vectors: int | None
    seed: int
    deadline: Deadline | None
    checkpoint: CheckpointFolder | None
    resources: Resources

    @property
    def formulation(self) -> type[Formulation]:
        return self.recipe.formulation

    @property
    def metric(self) -> str:
        """The name of the metric that the search follows."""
        return next(iter(self.metrics))

    @property
    def kernels(self) -> list[KernelSpec]:
        """The kernel of each subspace."""
        return [self.recipe.at(each.fixed).kernel for each in self.subspaces]

    @cached_property
    def has_gamma_scale(self) -> bool:
        """Whether the space lists `gamma="scale"`, which depends on the training rows."""
        gammas = (each.axes.get("gamma") for each in self.subspaces)
        return any(isinstance(axis, tuple) and "scale" in axis for axis in gammas)

    def with_recipe(self, **changes: Any) -> Self:
        return replace(self, recipe=replace(self.recipe, **changes))
