"""One stage of a search: what it does, on which rows and folds, and how precisely."""

from dataclasses import dataclass, replace
from enum import Enum

from svmtune.kernels.points import Matrix
from svmtune.svm.solvers import EXACT, Solver
from svmtune.tuning.data import CVData
from svmtune.tuning.recipe import Recipe
from svmtune.tuning.request import Request

# On few rows, a scaling that has seen the held-out ones can inflate the score a lot.
PER_FOLD_SCALING_ROWS = 2000


class Task(Enum):
    EXPLORE = "run the strategy"
    CLIMB = "climb from the leaders"
    RESTART = "run the strategy again, if no pattern has shown"


@dataclass(frozen=True)
class Stage:
    """The conditions under which some candidates are cross-validated."""

    data: CVData  # Its rows and folds.
    tol: float
    solver: Solver = EXACT
    # A coarse stage only steers later ones, so its scores are never reported. Its folds share one
    # scaling, and it follows a smooth loss in place of the metric where there is one.
    is_coarse: bool = False
    task: Task = Task.EXPLORE
    moves: tuple[str, ...] | None = None  # The parameters that a climb may change; None for all.
    least_gain: float = 0.0  # A climb moves only if the score rises by this many standard errors.
    keeps_margins: bool = False  # Whether its leading candidates keep their held-out margins.
    max_steps: int | None = None  # For one solve.
    count: int | None = None  # If a fold's SVM trains on only so many of its rows, to save time.
    # Whether a least-squares SVM's leave-one-out predictions stand in for the folds' SVMs.
    by_ridge: bool = False

    @property
    def fits_afresh(self) -> bool:
        """Whether each fold has a fit of its own, like the final one, and so shares no matrix."""
        return self.solver.name == "local" or self.count is not None

    def __str__(self) -> str:
        task = self.task.value
        if self.moves is not None:
            task = f"climb in {' and '.join(self.moves)}" if self.moves else "score the leaders"
        kind = "coarse" if self.is_coarse else "reported"
        return (
            f"{len(self.data):,} rows, {len(self.data.splits)} folds, tol {self.tol:g}, "
            f"{self.solver.name} solver, {kind}: {task}"
        )

    def scoring(self, request: Request) -> Request:
        """The request with only the scores that this stage needs."""
        if not self.is_coarse:
            return request
        metrics = {request.metric: request.metrics[request.metric]}
        return replace(request, metrics=metrics, return_train_score=False)

    def scales_per_fold(self, recipe: Recipe) -> bool:
        """Whether each fold fits a scaling of its own to its training rows."""
        if recipe.learned_map:
            return True
        is_small = len(self.data) <= PER_FOLD_SCALING_ROWS and not self.is_coarse
        return bool(recipe.scale and (is_small or self.fits_afresh or recipe.preprocessor))

    def views(self, request: Request, recipe: Recipe) -> list[slice]:
        """The runs of folds that share their features and gamma: one fold each, or all."""
        count = len(self.data.splits)
        has_own_gamma = request.has_gamma_scale and len(self.data) <= PER_FOLD_SCALING_ROWS
        if recipe.preprocessor or self.scales_per_fold(recipe) or has_own_gamma:
            return [slice(fold, fold + 1) for fold in range(count)]
        return [slice(0, count)]

    def features(self, recipe: Recipe, view: slice) -> Matrix:
        """Every sample's features, as the folds of a view see them."""
        if recipe.preprocessor or self.scales_per_fold(recipe):
            return self.data.fold_features(recipe, view.start)
        return self.data.shared_features(recipe)
