"""Keeps the whole fit to the time limit, on data so large that the refit takes a while."""

import math
import time
from contextlib import suppress
from dataclasses import replace

import numpy as np

from svmtune.kernels.operators import UnusableKernelError
from svmtune.runtime.threads import Deadline, StoppedError
from svmtune.search.job import Trial
from svmtune.search.space import Params, value_at
from svmtune.svm.solvers import Solver
from svmtune.svm.variants import NuClassification
from svmtune.tuning.data import CVData
from svmtune.tuning.fitting import fold_model, fold_training
from svmtune.tuning.fresh_fits import FreshFits
from svmtune.tuning.ranges import whole_space
from svmtune.tuning.request import Request
from svmtune.tuning.stage import Stage

QUICK_ROWS = 4000  # Up to this many rows the refit is quick, and comes on top of the limit.
_FIRST_ROWS, _LEAST_ROWS, _LEAST_GROWTH = 1500, 200, 1.3
_STEP = 10  # The most that one fit should take, as a multiple of the one before.
_SAFE_SHARE = 0.7  # Of the time left, which one fit may be expected to take.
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


def rows_in_time(
    request: Request, data: CVData, params: Params, solver: Solver
) -> tuple[int, bool]:
    """Fit a candidate to as many of the last fold's rows as the time left allows.

    Each fit foretells the time of the next, and `fold_model` keeps the last. Returns its rows, and
    whether there is still time for a refit.
    """
    deadline, last = request.deadline, len(data.splits) - 1
    assert deadline
    deadline.reserved = min(_AFTERWARDS * deadline.seconds, deadline.reserved)
    n_train = len(fold_training(data, request.recipe.at(params), last).rows)
    power = 1 if solver.is_approximate else 2

    def seconds_for(count: int, deadline: Deadline | None) -> float:
        began = time.monotonic()
        fold_model(request, data, params, solver, last, deadline, count)
        return max(time.monotonic() - began, 1e-3)

    # The first fit must end, whatever the time, so it is too small to need cutting down.
    count = min(_FIRST_ROWS, n_train, max(request.max_support_vectors or n_train, _LEAST_ROWS))
    seconds = seconds_for(count, None)
    with suppress(StoppedError, UnusableKernelError):
        while True:
            growth = (_SAFE_SHARE * max(deadline.seconds_left, 0) / seconds) ** (1 / power)
            if count == n_train or growth < _LEAST_GROWTH:
                return count, growth > len(data) / count
            # A fit foretells only so far, and one that is stopped leaves just the one before.
            growth = min(growth, n_train / count)
            n_steps = math.ceil(power * math.log(growth) / math.log(_STEP))
            larger = min(math.ceil(count * growth ** (1 / n_steps)), n_train)
            seconds, count = seconds_for(larger, deadline), larger
    return count, False


def fit_in_time(
    request: Request, data: CVData, params: Params, solver: Solver
) -> tuple[Stage, Trial]:
    """Score the largest model that the time left allows.

    Unless a refit is in time too, the stage has a `count`, and that very model is delivered.
    """
    data, began = data.last_folds(1), time.monotonic()
    try:
        count, may_refit = rows_in_time(request, data, params, solver)
    except UnusableKernelError as error:
        return Stage(data, request.tol), Trial(params, failure=str(error))
    stage = Stage(data, request.tol, solver, keeps_margins=True, count=count)
    (trial,) = FreshFits(replace(request, deadline=None), stage).trials([params])
    stage = replace(stage, count=None) if may_refit else stage
    return stage, replace(trial, seconds=(seconds := time.monotonic() - began), elapsed=seconds)


def middle_candidate(request: Request, data: CVData) -> Params:
    """What to fit if the search has scored nothing in its share of the time."""
    space = whole_space(
        request.recipe, data, request.strategy._own_ranges() | request.subspaces[0].axes
    )
    middle = {name: value_at(axis, 0.5) for name, axis in space.items()}
    if request.formulation is NuClassification:
        sizes = np.diff(data.formulation.starts)
        lower = (value_at(space["nu"], position) for position in np.linspace(0.5, 0, 11).tolist())
        # This is half of the highest feasible nu, which leaves room for uneven folds and weights.
        safe = (nu for nu in lower if nu <= sizes.min() / (sizes.min() + sizes.max()))
        middle["nu"] = next(safe, value_at(space["nu"], 0))
    return middle
