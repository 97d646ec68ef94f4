"""Whether a formula is gaining on the incumbent, which decides if a search on a table goes on."""

from collections.abc import Sequence

import numpy as np

from svmtune.discovery.exploration import with_step_limit
from svmtune.discovery.finals import Finalist
from svmtune.kernels.points import Matrix, dense
from svmtune.search.job import Trial, is_clearly_better
from svmtune.tuning.data import CVData
from svmtune.tuning.request import Request
from svmtune.tuning.running import open_log
from svmtune.tuning.stage import Stage

_MOST_ROWS = 800  # To train on, and as many to score.
_LEAD = 1  # In standard errors.
_ALIKE = 0.5
_MOST_COLUMNS = 4096  # Sparse rows may be too wide to make dense.
_FARTHEST = 4  # So many channels of a series may take turns.


def is_gaining(
    formulas: Sequence[Finalist], incumbent: Finalist, request: Request, data: CVData, seen: CVData
) -> bool:
    """Whether one leads in two trials, of which the cheap one mostly settles it.

    In the first, all train on `seen` rows, and a smooth loss is measured on others. A learned
    kernel may do badly on so few rows, so the second has all the rows and the user's metric.
    """
    order = data.in_stratified_order(np.arange(len(data)), request.seed)
    is_seen = np.isin(data.rows[order], seen.rows)
    sides = [np.sort(order[side][:_MOST_ROWS]) for side in (is_seen, ~is_seen)]
    positions = np.union1d(*sides)
    train, test = (np.searchsorted(positions, side) for side in sides)
    first = Stage(data.subset(positions, [(train, test)]), request.tol, is_coarse=True)
    for stage in (first, Stage(data, request.tol)):
        formulas = formulas and _leading(formulas, incumbent, request, with_step_limit(stage))
    return bool(formulas)


def _leading(
    formulas: Sequence[Finalist], incumbent: Finalist, request: Request, stage: Stage
) -> Sequence[Finalist]:
    def scored(each: Finalist) -> Trial:
        with open_log(request.with_recipe(kernel=each.kernel), stage, "early stop") as evaluate:
            return evaluate([each.trial.params])[0]

    if (bar := scored(incumbent)).failure:
        return formulas
    trials = zip(formulas, map(scored, formulas), strict=True)
    return [
        each
        for each, trial in trials
        if not trial.failure and is_clearly_better(trial.fold_scores, bar.fold_scores, _LEAD)
    ]


def has_like_neighbours(X: Matrix) -> bool:
    """Whether most columns rise with a neighbour, as in a series, a spectrum or an image."""
    rows = dense(X[:: X.shape[0] // _MOST_ROWS + 1, :_MOST_COLUMNS])
    rows = rows[:, np.ptp(rows, axis=0) > 0]
    rows = rows / np.abs(rows).max(axis=0)
    rows = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    by_lag = ((rows[:, lag:] * rows[:, :-lag]).mean(axis=0) for lag in range(1, _FARTHEST + 1))
    return any(2 * np.sum(correlations > _ALIKE) > len(correlations) for correlations in by_lag)
