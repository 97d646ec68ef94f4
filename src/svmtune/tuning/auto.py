"""What `kernel="auto"` searches, and which of its winners it keeps."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from svmtune.search.job import Trial, best_trial

AUTO = "auto"
LEARNED = "learned"
_KINDS = {"kernel": ["rbf", "laplacian"], "feature_weights": [None, LEARNED]}
# The lead, in standard errors of the difference over the folds, that another kernel needs, and that
# learned weights need. Those have far more freedom to fit the noise.
_KERNEL_LEAD, _WEIGHTS_LEAD = 0.5, 2.0


def auto_space(space: Any) -> Any:
    """The user's space, with the kinds of SVM added wherever it does not list its own."""
    if isinstance(space, list | tuple):
        return [*map(auto_space, space)]
    return _KINDS | dict(space or {}) if space is None or isinstance(space, Mapping) else space


def auto_winner(trials: list[Trial]) -> Trial:
    """The plain RBF's best, unless another kind leads it clearly. Choosing on noise loses."""
    kinds: list[list[Trial]] = [[], [], []]
    for trial in (trial for trial in trials if not trial.failure):
        kinds[2 if trial.params["feature_weights"] else trial.params["kernel"] != "rbf"].append(
            trial
        )
    holder = best_trial(next(filter(None, kinds)))
    for kind, lead in zip(kinds[1:], (_KERNEL_LEAD, _WEIGHTS_LEAD), strict=True):
        gains = (best := best_trial(kind or [holder])).fold_scores - holder.fold_scores
        if gains.mean() > lead * gains.std() / np.sqrt(len(gains)):
            holder = best
    return holder
