"""What a search tried and found, as plain data: for result attributes, files and reports."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, NotRequired, TypedDict

import numpy as np

from svmtune.data.findings import Finding
from svmtune.features.reduction import Reduction
from svmtune.kernels.catalogue import family, values_of
from svmtune.kernels.learned import FORMULA, LEARNED
from svmtune.model.model import Model
from svmtune.search.job import Trial
from svmtune.search.space import PREPROCESSOR, Level, Params, level_of
from svmtune.svm.solvers import EXACT, LINEAR_SOLVER, Solver
from svmtune.tuning.recipe import Recipe
from svmtune.tuning.request import Request
from svmtune.tuning.spaces import Choices

_OWN_NAMES = ("gamma", "degree", "coef0")  # Other constants of a kernel go into `kernel_params`.
_OF_FEATURES = ("scale", "feature_weights")


class Standing(TypedDict):
    """A row of a formula search's leaderboard."""

    formula: str
    classic: str | None
    score: float
    spread: float
    cost: float
    semidefinite: bool
    verdict: NotRequired[str]  # The winner's.


class Proposed(TypedDict):
    """One formula that the controller drew."""

    batch: int
    formula: str
    reward: float | None
    failure: str
    elapsed: float


class ScoreSummary(NamedTuple):
    """The winner's cross-validated score by one metric."""

    metric: str
    score: float
    error: float  # Its standard error.
    baseline: float  # The score of always predicting the commonest class or the mean.


class ExpectedScore(NamedTuple):
    """The score to expect of the delivered model on new rows, by the user's chief metric."""

    score: float
    low: float  # The ends of its 95% interval.
    high: float
    baseline: float  # What to expect of a constant guess.


@dataclass(frozen=True)
class SearchResult:
    """A finished search."""

    metrics: list[str]  # The first is the one that the search followed.
    n_folds: int
    n_rows: int  # Those that the scores come from.
    trials: list[Trial]
    best_index: int
    stop_reason: str
    scale: str | None  # What "auto" came to, for the candidates that name no scaling.
    scaled_per_fold: bool
    n_repeats: int = 1  # How many of the folds hold out the same row.
    narrowed_on: list[int] = field(default_factory=list)  # The sizes of earlier subsamples.
    dropped: list[Params] = field(default_factory=list)  # Scored only on fewer rows or folds.
    # Those of a coarse first stage. Their scores are in units of their own.
    first_trials: list[Trial] = field(default_factory=list)
    solver: Solver = EXACT  # The one that the scores come from, and that the refit uses.
    # If the time limit allowed no refit: the rows of the last fold's model, which is delivered.
    n_trained: int | None = None
    # Under a size limit: some numbers of support vectors, each with its score.
    sizes: list[list[float]] = field(default_factory=list)
    has_nu: bool = False  # As the formulation's parameter, and not as a formula's constant.
    loss: str | None = None  # The one that was given, for the candidates that name none.
    choices: Choices = field(default_factory=dict)
    n_combinations: int | None = None  # In the space, if it is all lists.
    baseline_scores: list[float] = field(default_factory=list)  # For each fold.
    # The metrics that were scored once, on the out-of-fold predictions of all the folds.
    pooled: list[ScoreSummary] = field(default_factory=list)
    is_chief_pooled: bool = False  # Whether the first of them is the user's chief metric.
    expected: ExpectedScore | None = None  # Known once there is a model.
    # Those of an earlier choice that led to `trials`. A model file does not keep them.
    earlier_trials: list[Trial] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    # The rest is for a formula search, whose trials are the rows of its leaderboard.
    leaderboard: list[Standing] = field(default_factory=list)
    proposals: list[Proposed] = field(default_factory=list)
    n_search_rows: int = 0

    @property
    def best(self) -> Trial:
        return self.trials[self.best_index]

    @property
    def summary(self) -> ScoreSummary:
        """The winner's score by the user's chief metric."""
        if self.pooled and self.is_chief_pooled:
            return self.pooled[0]
        return ScoreSummary(
            metric=self.metrics[0],
            score=self.best.score,
            error=self._error,
            baseline=float(np.mean(self.baseline_scores or np.nan)),
        )

    @property
    def _error(self) -> float:
        """One fold has no spread, so it takes a quarter of the expected score's 95% interval."""
        if self.n_folds == 1 and self.expected and np.isfinite(self.expected.low):
            return (self.expected.high - self.expected.low) / 4
        return self.best.error * self.n_repeats**0.5  # Repeats bring no new rows.

    @property
    def scale_of_best(self) -> str | None:
        """The winner's method of scaling."""
        chosen = self.best.params.get("scale", self.scale)
        chosen = chosen if level_of("scale", chosen) == Level.FEATURES else self.scale
        return self.choices.get("scale", {}).get(chosen, chosen)

    @property
    def is_weighted(self) -> bool:
        """Whether the winner has learned feature weights."""
        return self.best.params.get("feature_weights") == LEARNED

    def params(self, index: int) -> dict[str, Any]:
        """A candidate's parameters as users know them. The dropped ones come after the trials."""
        params: dict[str, Any] = {}
        count = len(self.trials)
        given = self.trials[index].params if index < count else self.dropped[index - count]
        for name, value in sorted(given.items()):
            has_own_name = name in _OWN_NAMES or (name == "nu" and self.has_nu)
            if level_of(name, value) == Level.KERNEL and not has_own_name:
                params.setdefault("kernel_params", {})[name] = value
            else:
                labels = {} if name == "scale" else self.choices.get(name, {})
                params[name] = labels.get(value, value)
        if self.loss:  # C means nothing without it.
            params.setdefault("loss", self.loss)
        if self.leaderboard:
            standing = self.leaderboard[index]
            params["kernel"] = standing["classic"] or standing["formula"]
        return params

    def recipe_of_best(self, recipe: Recipe) -> Recipe:
        """The search's recipe, with the winner's choices in place."""
        is_scaled_already = isinstance(recipe.preprocessor, Reduction)
        scale = None if is_scaled_already else self.scale
        recipe = replace(recipe, scale=scale, choices=self.choices)
        if self.leaderboard:
            recipe = replace(recipe, kernel=self.params(self.best_index)["kernel"])
        return recipe.at(self.best.params)

    def svm_params(self, request: Request, model: Model) -> dict[str, Any]:
        """The arguments of the `SVC` or `SVR` that is the winner."""
        recipe, params = self.recipe_of_best(request.recipe), self.params(self.best_index)
        own = {
            n: v
            for n, v in params.items()
            if n not in _OF_FEATURES and not n.startswith(PREPROCESSOR)
        }
        weightings = {name: getattr(recipe, name) for name in recipe.formulation.weightings}
        if not recipe.loss:  # A space may list None.
            own.pop("loss", None)
        if "kernel_params" in own:  # A grid also lists the constants of its other kernels.
            constants = family(recipe.kernel).parameters
            own["kernel_params"] = {n: v for n, v in own["kernel_params"].items() if n in constants}
        if recipe.kernel == LEARNED:
            own["kernel_params"] = values_of(model.svms[0].kernel)
            recipe = replace(recipe, kernel=FORMULA)
        if self.solver not in (EXACT, LINEAR_SOLVER):  # An `SVC` picks between those itself.
            own |= {"solver": self.solver.name, "rank": self.solver.rank}
        if self.solver.cell_rows:
            own["cell_rows"] = self.solver.cell_rows
        return own | weightings | {"kernel": recipe.kernel, "tol": request.tol}
