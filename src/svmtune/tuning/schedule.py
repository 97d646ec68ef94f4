"""The schedule of a search: its list of stages, which is made before any of them runs.

Most strategies have one stage, on all rows and folds. The nested swarm explores a subsample
coarsely instead, and a local search then corrects its winner on more and more rows.
"""

from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from svmtune.search.space import Level, free_names, split_at
from svmtune.search.strategy import Strategy
from svmtune.tuning.data import CVData
from svmtune.tuning.request import Request
from svmtune.tuning.smooth_loss import has_stand_in
from svmtune.tuning.stage import Stage, Task

_GROWTH = 4  # Of the rows, from one subsample to the next.
# A coarse start explores a subsample of between these sizes.
_FEWEST_EXPLORED_ROWS, _MOST_EXPLORED_ROWS = 250, 1000
_LEAST_ROWS_OF_SECOND_CLASS = 15  # With fewer, such a subsample is left out.
_ROWS_A_CLASS = 20  # With fewer on average, the first subsample takes only some of the classes.
# A coarse climb takes two folds, or as many as hold out this many rows.
_COARSE_CLIMB_HELD_OUT = 600
EXACT_CLIMB_ROWS = 4000  # Above this, the winner of a coarse climb is only scored.
_MOST_CLIMB_ROWS = 300_000
_MOST_RESTART_ROWS = 10_000


class _Effort(NamedTuple):
    """How much work goes into the stages before the last."""

    tol: float  # Of the coarse stages.
    least_gain: float  # Of a climb. Most slight gains lead to a larger C, which is slow to solve.


_QUICK, _THOROUGH = _Effort(tol=0.1, least_gain=0.2), _Effort(tol=0.03, least_gain=0.03)


class Schedule(NamedTuple):
    stages: list[Stage]
    first_strategy: Strategy  # That of the first stage.


def schedule_for(request: Request, data: CVData) -> Schedule:
    """Plan the stages of a search by the exact solver."""
    starts_coarsely = request.strategy._may_start_coarsely() and climbs_can_correct(request)
    subsamples = _subsamples(request, data, starts_coarsely)
    whole = Stage(data, request.tol, keeps_margins=True)
    if not subsamples:
        return Schedule([whole], request.strategy)

    # With the linear kernel, the swarm over C is all there is, and so it is not shortened.
    is_quick = starts_coarsely and any(kernel != "linear" for kernel in request.kernels)
    effort = _QUICK if is_quick else _THOROUGH
    stages = [Stage(subsamples[0], max(request.tol, effort.tol), is_coarse=True)]
    for rows in [*subsamples[1:], data]:
        stages += _climbs_on(rows, request, data, effort)
    if request.strategy._may_restart() and len(data) <= _MOST_RESTART_ROWS:
        stages.append(replace(whole, task=Task.RESTART))
    return Schedule(stages, request.strategy._shortened() if is_quick else request.strategy)


def _climbs_on(data: CVData, request: Request, whole: CVData, effort: _Effort) -> list[Stage]:
    """The stages on one number of rows: a coarse climb on few folds, and then scores on all."""
    reported = Stage(
        data=data,
        tol=request.tol,
        task=Task.CLIMB,
        least_gain=effort.least_gain,
        keeps_margins=data is whole,
    )
    held_out = np.cumsum([len(test) for _, test in data.splits])
    n_folds = max(int(np.searchsorted(held_out, _COARSE_CLIMB_HELD_OUT)) + 1, 2)
    if n_folds >= len(data.splits):
        return [reported]
    coarse = replace(
        reported,
        data=data.restricted(data.rows, slice(n_folds)),
        tol=max(request.tol, effort.tol),
        is_coarse=True,
        keeps_margins=False,
    )
    stages = [coarse] if len(data) <= _MOST_CLIMB_ROWS else []
    return [*stages, replace(reported, moves=_last_moves(request, len(data)))]


def _last_moves(request: Request, n_rows: int) -> tuple[str, ...] | None:
    """What a climb on all folds may still change, after a coarse one on the same rows."""
    # A smooth loss cannot judge class weights, and is only a guess at an unknown metric.
    has_weights = any("class_weight" in free_names(each.axes) for each in request.subspaces)
    weights = ("class_weight",) if has_weights else ()
    if n_rows > EXACT_CLIMB_ROWS:
        return weights
    return (request.formulation.parameters[0], *weights) if has_stand_in(request) else None


def climbs_can_correct(request: Request) -> bool:
    """Whether a local search can correct a coarse first stage.

    It cannot if the features are searched, since a climb keeps those that a subsample has chosen.
    """
    has_choice_of_features = any(
        free_names(split_at(Level.KERNEL, subspace.axes)[0]) for subspace in request.subspaces
    )
    return not (request.needs_every_score or has_choice_of_features)


def _subsamples(request: Request, data: CVData, starts_coarsely: bool) -> list[CVData]:
    """The subsamples that come before all the rows, the smallest first."""
    too_many = request.strategy._subsamples_above()
    if too_many is None:
        return []
    counts = [len(data)]
    while counts[-1] > (_MOST_EXPLORED_ROWS if starts_coarsely else too_many):
        counts.append(counts[-1] // _GROWTH)
    if starts_coarsely and _FEWEST_EXPLORED_ROWS < len(data) <= _MOST_EXPLORED_ROWS:
        counts.append(_FEWEST_EXPLORED_ROWS)
    subsamples = []
    for larger, count in pairwise(counts):
        with suppress(ValueError):  # Too few rows for these folds, groups or metrics.
            subsample = data.restricted(data.subsample(count, request.seed).rows)
            subsample.check(Stage(subsample, request.tol, is_coarse=True).scoring(request))
            second_class = np.sort(np.diff(subsample.formulation.starts))[-2]
            if larger > too_many or not 0 < second_class < _LEAST_ROWS_OF_SECOND_CLASS:
                subsamples.append(subsample)
    if starts_coarsely and counts[1:] and data.formulation.n_classes > counts[-1] // _ROWS_A_CLASS:
        # The SVM of a class pair knows of no other class, so a few whole classes can stand for all.
        with suppress(ValueError):
            rows = data.rows_of_few_classes(counts[-1], counts[-1] // _ROWS_A_CLASS, request.seed)
            (few := data.restricted(rows)).check(
                Stage(few, request.tol, is_coarse=True).scoring(request)
            )
            subsamples = [*(each for each in subsamples if len(each) > counts[-1]), few]
    return subsamples[::-1]
