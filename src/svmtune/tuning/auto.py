"""What `kernel="auto"` searches, and which of its winners it keeps."""

from dataclasses import replace
from functools import partial
from typing import Any

from svmtune.kernels.learned import LEARNED
from svmtune.model.predictions import Predictions
from svmtune.search.job import Trial, best_trial, is_clearly_better
from svmtune.search.space import PREPROCESSOR
from svmtune.svm.formulation import ClassWeight, Formulation, row_weights
from svmtune.tuning.metrics import accuracy
from svmtune.tuning.request import Request
from svmtune.tuning.spaces import grids_in

AUTO = "auto"
SQUARED_HINGE = "held-out squared hinge"
_OF_ANY_KERNEL = ("C", "epsilon", "class_weight", "scale", "loss")
_RBF_LEAD = 1  # In standard errors of the difference over the folds.


def leaves_kernel_open(search: Any, space: Any) -> bool:
    """Whether "auto" may choose. Another search, or a space with gamma, is meant for the RBF."""
    names = {str(name) for grid in grids_in(space) for name in grid}
    are_general = all(name in _OF_ANY_KERNEL or name.startswith(PREPROCESSOR) for name in names)
    return isinstance(search, str) and search == "npso" and are_general


def suited_loss(formulation: type[Formulation], metric: str) -> str:
    """The squared loss, unless the metric is an absolute error, which the plain one aims at."""
    plain, squared = formulation.losses
    return plain if "absolute" in metric else squared


def auto_space(space: Any, loss: str) -> list[dict[str, Any]]:
    """The user's space with both kernels, and with this loss unless it lists its own."""
    kinds = {"kernel": ["rbf", LEARNED], "loss": [loss]}
    return [kinds | dict(grid) for grid in grids_in(space)]


def squared_hinge(predicted: Predictions, class_weight: ClassWeight = None) -> float:
    """Minus the squared hinge loss of each row's class against its closest rival.

    Rows count by their class weight. Otherwise the search would pick a kernel so narrow that the
    class weights have no effect on the model.
    """
    losses = (1 - predicted.leads().clip(-10, 1)) ** 2
    if class_weight is not None:
        losses = losses * row_weights(predicted.samples.y, None, class_weight)[predicted.rows]
    return -predicted.mean(losses)


def with_smooth_metric(request: Request) -> Request:
    """Follow the squared hinge in place of accuracy, which is too noisy to choose by."""
    is_accuracy = next(iter(request.metrics.values())) is accuracy
    if not (request.is_auto and is_accuracy) or request.needs_every_score:
        return request
    metric = partial(squared_hinge, class_weight=request.recipe.class_weight)
    return replace(request, metrics={SQUARED_HINGE: metric, **request.metrics})


def without_smooth_metric(trial: Trial) -> Trial:
    if trial.failure:
        return trial
    return replace(trial, scores=trial.scores[1:], train_scores=trial.train_scores[1:])


def auto_winner(trials: list[Trial]) -> Trial:
    """The best learned kernel, unless the RBF kernel leads it clearly."""
    scored = [trial for trial in trials if not trial.failure]
    learned = [trial for trial in scored if trial.params["kernel"] == LEARNED]
    incumbent, best = best_trial(learned or scored), best_trial(scored)
    return (
        best if is_clearly_better(best.fold_scores, incumbent.fold_scores, _RBF_LEAD) else incumbent
    )
