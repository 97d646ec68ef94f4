"""Keeps the whole fit to the time limit, on data so large that the refit takes a while."""

import time
from contextlib import suppress
from dataclasses import replace

from svmtune.runtime.threads import StoppedError
from svmtune.search.job import Trial
from svmtune.svm.solvers import Solver
from svmtune.tuning.data import CVData
from svmtune.tuning.fitting import fold_training
from svmtune.tuning.fresh_fits import FreshFits
from svmtune.tuning.request import Request
from svmtune.tuning.stage import Stage

QUICK_ROWS = 4000  # Up to this many rows, what follows a search takes about a second at most.
_FIRST_ROWS, _MOST_GROWTH, _LEAST_GROWTH = 2000, 64, 1.3
_SAFE_SHARE = 0.75  # Of the time left, which one fit may be expected to take.
_AFTERWARDS = 0.04  # The share of the limit that is left for calibration and importances.


def needs_time(request: Request, data: CVData) -> bool:
    """Whether the time limit must leave some for what follows the search."""
    return request.deadline is not None and len(data) > QUICK_ROWS


def reserve_time(request: Request, data: CVData) -> None:
    """Keep up to half of the limit from the search. An exact fit takes quadratic time."""
    if (deadline := request.deadline) and needs_time(request, data):
        deadline.reserved = min(deadline.seconds / 2, (len(data) / QUICK_ROWS) ** 2)


def reserve_less(request: Request, data: CVData, job_seconds: float) -> None:
    """Once a job has scored all the rows, its time bounds that of the refit."""
    # Only the data with all the rows knows the deadline. A size limit needs further fits.
    if data.deadline and not request.max_support_vectors:
        data.deadline.reserved = min(data.deadline.reserved, 2 * job_seconds)


def fit_in_time(request: Request, data: CVData, best: Trial, solver: Solver) -> tuple[Stage, Trial]:
    """Fit a candidate to as many of the last fold's rows as the time left allows, and score it.

    Each fit foretells the time of the next. That very model is then delivered.
    """
    deadline, data = request.deadline, data.last_folds(1)
    assert deadline
    deadline.reserved = min(_AFTERWARDS * deadline.seconds, deadline.reserved)
    n_train = len(fold_training(data, request.recipe.at(best.params), -1).rows)
    power = 1 if solver.is_approximate else 2

    def scored(count: int, request: Request) -> tuple[Stage, Trial, float]:
        began = time.monotonic()
        stage = Stage(data, request.tol, solver, keeps_margins=True, count=count)
        (trial,) = FreshFits(request, stage).trials([best.params])
        return stage, replace(trial, elapsed=best.elapsed), time.monotonic() - began

    count = min(_FIRST_ROWS, n_train)
    stage, trial, seconds = scored(count, replace(request, deadline=None))
    with suppress(StoppedError):
        while count < n_train and not trial.failure:
            growth = (_SAFE_SHARE * max(deadline.seconds_left, 0) / seconds) ** (1 / power)
            if growth < _LEAST_GROWTH:
                break
            count = min(int(count * min(growth, _MOST_GROWTH)), n_train)
            stage, trial, seconds = scored(count, request)
    return stage, trial
