"""Everything that a user can set about a search, under the library's names."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

from svmtune.discovery.methods import FormulaSettings
from svmtune.features.steps import Preprocessor
from svmtune.kernels.catalogue import KernelSpec, family
from svmtune.search.strategy import Strategy
from svmtune.svm.formulation import ClassWeight
from svmtune.tuning.auto import AUTO, leaves_kernel_open
from svmtune.tuning.result import SearchResult
from svmtune.tuning.scorers import needs_probabilities
from svmtune.tuning.spaces import listed_in


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The estimators and the command both fill this in.

    `help(TunedSVC)` describes the fields, and `help(KernelSearchSVC)` those of a formula search.
    The values are as the user gave them. `prepare` checks them.
    """

    # The data.
    column_kinds: Any = None  # A file's have been read already, from options of their own.
    clean: bool = True
    time: str | int | None = "auto"
    # The features.
    preprocessor: Preprocessor | None = None
    select: Any = None
    pca: Any = None
    scale: str | None = "auto"
    # The search. With None for the kernel, it searches for a formula.
    kernel: KernelSpec | None = AUTO
    search: str | Strategy = "npso"
    space: Any = None
    grammar: str = FormulaSettings.grammar
    controller: str = FormulaSettings.controller
    n_candidates: int = FormulaSettings.n_candidates
    search_rows: int = FormulaSettings.search_rows
    image_shape: tuple[int, int] | None = None
    # The scores.
    cv: Any = 5
    shuffle: bool = False
    scoring: Any = None
    pos_label: Any = None
    refit: bool | str | Callable[[SearchResult], int] = True  # A function picks the winner.
    return_train_score: bool = False
    return_out_of_fold: bool = False
    error_score: float | str = math.nan
    # The model.
    loss: str | None = None
    class_weight: ClassWeight = None
    calibration: str | None = None
    threshold: float | str | None = None
    solver: str = "auto"
    rank: int | None = None
    max_support_vectors: int | None = None
    tol: float = 1e-3
    # How it runs.
    random_state: int = 0
    time_limit: float | None = None
    checkpoint: str | os.PathLike[str] | None = None
    n_jobs: int | None = None
    memory_limit: float | str | None = None
    device: str = "cpu"
    cluster: Any = None

    @property
    def formula_settings(self) -> FormulaSettings | None:
        """Those of a formula search, checked; or None if a given kernel is tuned."""
        if self.kernel is not None:
            return None
        return FormulaSettings(**{f.name: getattr(self, f.name) for f in fields(FormulaSettings)})

    @property
    def is_auto(self) -> bool:
        return self.kernel == AUTO and leaves_kernel_open(self.search, self.space)

    @property
    def wants_probabilities(self) -> bool:
        """A number as the threshold is a margin unless calibration is asked for, "auto" or not."""
        is_unasked = self.is_auto and not isinstance(self.threshold, Real)
        return bool(is_unasked or self.calibration or needs_probabilities(self.scoring))

    @property
    def kernels(self) -> list[Any]:
        """The kernels that the space lists, or else the one kernel."""
        return listed_in(self.space, "kernel") or [self.kernel]

    @property
    def rescales_table(self) -> bool:
        """Whether `scale="auto"` may reshape a table's columns. A linear model must stay linear."""
        is_auto = self.scale == "auto" and not listed_in(self.space, "scale")
        return is_auto and "linear" not in self.kernels

    @property
    def losses(self) -> list[Any]:
        """The losses that are named, in the space too. A formula's constant is none of them."""
        kernels = [each for each in self.kernels if each not in (None, AUTO)]
        listed = listed_in(self.space, "loss")
        if listed and any("loss" in family(each).parameters for each in kernels):
            listed = []
        return [each for each in (self.loss, *listed) if each is not None]

    @property
    def has_nu(self) -> bool:
        """Whether the space has nu as the SVM's parameter, and not as a formula's constant."""
        if self.kernel is None or not listed_in(self.space, "nu"):
            return False
        return self.kernel == AUTO or "nu" not in family(self.kernel).parameters
