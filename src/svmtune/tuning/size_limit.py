"""The last step of a search with `max_support_vectors`: scoring models that keep to the limit."""

from contextlib import suppress
from dataclasses import replace

from svmtune.runtime.memory import require_memory
from svmtune.runtime.threads import StoppedError
from svmtune.search.job import Trial, best_trial
from svmtune.svm.reduced_set import least_bytes
from svmtune.svm.solvers import Solver
from svmtune.tuning.auto import SQUARED_HINGE, without_smooth_metric
from svmtune.tuning.data import CVData
from svmtune.tuning.fresh_fits import by_fresh_fits
from svmtune.tuning.progress import Progress
from svmtune.tuning.request import Request

_MOST_HALVINGS = 4
_OTHER_SIZES = 1 / 4, 1 / 2, 2  # As multiples of the limit.


def require_memory_for_limit(request: Request, data: CVData) -> None:
    """Refuse before the search a limit that the memory is too little to reach."""
    if (limit := request.max_support_vectors) and limit < len(data):
        needed = least_bytes(len(data), data.formulation.n_classes, limit)
        require_memory(needed, request.resources.budget, f"Choosing {limit:,} support vectors")


def within_size_limit(
    request: Request, data: CVData, best: Trial, solver: Solver, progress: Progress
) -> tuple[list[Trial], list[list[float]]]:
    """Score the winner when it is cut down to the limit, for as long as the time limit allows.

    Few vectors need a wider kernel, so gamma is halved for as long as that scores better. Return
    these trials, and the best one's [support vectors, score] at some other sizes.
    """
    limit = request.max_support_vectors or 0
    progress.listener(f"scoring models of {limit:,} support vectors", 1, 1)
    given = {name for subspace in request.subspaces for name in subspace.axes}
    movable = best.params.keys() - given
    trials: list[Trial] = []
    # A stage that fits afresh has scored the winner within the limit already.
    shown = [best] if best.n_support > limit or not solver.cell_rows else []
    with suppress(StoppedError):
        trials.append(by_fresh_fits(request, data, best, solver))
        while (
            "gamma" in movable
            and len(trials) <= _MOST_HALVINGS
            and trials[-1] is best_trial(trials)
        ):
            params = dict(trials[-1].params)
            params["gamma"] /= 2
            if "C" in movable:
                params["C"] *= 2
            trials.append(by_fresh_fits(request, data, replace(best, params=params), solver))
        shown.append(winner := best_trial(trials))
        for count in {max(round(share * limit), 1) for share in _OTHER_SIZES} - {limit}:
            if (count < best.n_support or solver.cell_rows) and not winner.failure:
                smaller = replace(request, max_support_vectors=count)
                shown.append(by_fresh_fits(smaller, data, winner, solver))
    of_user = without_smooth_metric if request.metric == SQUARED_HINGE else lambda trial: trial
    return trials, sorted([t.n_support, of_user(t).score] for t in shown if not t.failure)
