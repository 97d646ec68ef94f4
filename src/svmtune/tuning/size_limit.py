"""The last step of a search with `max_support_vectors`: scoring models that keep to the limit."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from svmtune.kernels.operators import UnusableKernelError
from svmtune.kernels.storage import gram_bytes
from svmtune.model.model import Model
from svmtune.runtime.memory import require_memory
from svmtune.runtime.resources import Resources
from svmtune.runtime.threads import StoppedError, open_threads, thread_count
from svmtune.search.job import Trial
from svmtune.search.space import Params
from svmtune.svm.reduced_set import least_bytes
from svmtune.svm.solvers import EXACT, Solver
from svmtune.tuning.auto import SQUARED_HINGE, without_smooth_metric
from svmtune.tuning.data import CVData
from svmtune.tuning.fitting import Training, fold_training, has_one_class
from svmtune.tuning.fresh_fits import FreshFits, judging_rows, trial_with_margins
from svmtune.tuning.progress import Progress
from svmtune.tuning.request import Request
from svmtune.tuning.schedule import EXACT_CLIMB_ROWS
from svmtune.tuning.scoring import FoldScore
from svmtune.tuning.solver_choice import JUDGING_ROWS, RACE_TOL
from svmtune.tuning.stage import Stage

_MOST_HALVINGS, _JUDGED_ROWS = 4, 600
_MATRICES_A_FIT = 8  # In float32 ones, with room for float64 and for the choice of vectors.
_OTHER_SIZES = 1 / 4, 1 / 2, 2  # As multiples of the limit.


def require_memory_for_limit(request: Request, data: CVData) -> None:
    """Refuse before the search a limit that the memory is too little to reach."""
    if (limit := request.max_support_vectors) and limit < len(data):
        needed = least_bytes(len(data), data.formulation.n_classes, limit)
        require_memory(needed, request.resources.budget, f"Choosing {limit:,} support vectors")


def within_size_limit(
    request: Request, data: CVData, best: Trial, solver: Solver, progress: Progress
) -> tuple[list[Trial], list[list[float]]]:
    """Score the winner when it is cut down to the limit, unless the time limit comes first.

    Return that trial in a list, and its [support vectors, score] at some other sizes.
    """
    limit = request.max_support_vectors or 0
    progress.listener(f"scoring models of {limit:,} support vectors", 1, 1)
    others = {max(round(share * limit), 1) for share in _OTHER_SIZES} - {limit}
    sizes = [limit, *(size for size in others if size < best.n_support or solver.cell_rows)]
    fits = _SmallFits(request, data, solver)
    try:
        params = fits.widened(best.params)
        trials = fits.trials(params, sizes)
    except StoppedError:
        return [], []
    except UnusableKernelError as error:
        return [Trial(best.params, failure=str(error))], []
    # A stage that fits afresh has scored the winner within the limit already.
    shown = [*trials, *[best] * (best.n_support > limit or not solver.cell_rows)]
    of_user = without_smooth_metric if request.metric == SQUARED_HINGE else lambda trial: trial
    winner = replace(trials[0], elapsed=best.elapsed + trials[0].seconds)
    return [winner], sorted([t.n_support, of_user(t).score] for t in shown if not t.failure)


class _SmallFits:
    """Fits folds as the final model is fitted. Small folds run side by side, on a thread each."""

    def __init__(self, request: Request, data: CVData, solver: Solver) -> None:
        self._request, self._data, self._solver = request, data, solver
        resources, self._at_once = request.resources, 1
        needed = _MATRICES_A_FIT * gram_bytes(len(data))
        needed += least_bytes(
            len(data), data.formulation.n_classes, request.max_support_vectors or 0
        )
        if resources.device == "cpu" and solver == EXACT and len(data) <= EXACT_CLIMB_ROWS:
            self._at_once = max(min(thread_count(resources.n_jobs), resources.budget // needed), 1)

    def widened(self, params: Params) -> Params:
        """Few vectors need a wider kernel, so halve gamma for as long as that lowers the loss."""
        given = {name for subspace in self._request.subspaces for name in subspace.axes}
        if "gamma" not in (movable := params.keys() - given):
            return params
        factors = {name: by for name, by in (("gamma", 0.5), ("C", 2)) if name in movable}
        score = self._smooth_score(params)
        for _ in range(_MOST_HALVINGS):
            wider = params | {name: params[name] * by for name, by in factors.items()}
            if not (new_score := self._smooth_score(wider)) > score:
                break
            params, score = wider, new_score
        return params

    def trials(self, params: Params, sizes: list[int]) -> list[Trial]:
        """A trial for each size."""
        stage = Stage(self._data, self._request.tol, self._solver, keeps_margins=True)
        scorer, began = FreshFits(self._request, stage, calibrates=False), time.perf_counter()

        def score(request: Request, fold: int) -> list[FoldScore]:
            models: Sequence[Model | None] = [None] * len(sizes)
            if training := self._training(params, fold):
                problem = training.problem(request, params)
                models = training.models(request, problem, self._solver, sizes, request.deadline)
            return [scorer.score(model, params, fold) for model in models]

        by_fold = self._each(score, range(len(self._data.splits)))
        seconds = time.perf_counter() - began
        return [trial_with_margins(params, each, seconds) for each in zip(*by_fold, strict=True)]

    def _smooth_score(self, params: Params) -> float:
        """Minus the smooth loss on as many of the last folds as hold out enough rows."""
        data, sizes = self._data, [self._request.max_support_vectors or 0]

        def score(request: Request, fold: int) -> float:
            if not (training := self._training(params, fold)):
                return 0.0
            problem = training.problem(request, params)
            problem = replace(problem, tol=max(problem.tol, RACE_TOL))
            (model,) = training.models(request, problem, self._solver, sizes, request.deadline)
            judges = judging_rows(request, data, training, JUDGING_ROWS, fold)
            return float(judges.scores(model.svms[0], request.resources.n_jobs).mean())

        held_out = np.cumsum([len(test) for _, test in reversed(data.splits)])
        n_folds = int(np.searchsorted(held_out, _JUDGED_ROWS)) + 1
        return sum(self._each(score, range(len(data.splits))[-n_folds:]))

    def _training(self, params: Params, fold: int) -> Training | None:
        data, recipe = self._data, self._request.recipe.at(params)
        if has_one_class(data, recipe, fold):
            return None
        if self._at_once > 1:
            return Training(data, data.splits[fold][0], recipe)
        return fold_training(data, recipe, fold)

    def _each(self, function: Callable[[Request, int], Any], folds: range) -> list[Any]:
        request, at_once = self._request, self._at_once
        if at_once == 1:
            return [function(request, fold) for fold in folds]

        def alone(fold: int) -> Any:
            resources = Resources(n_jobs=1, memory_limit=request.resources.budget // at_once)
            return function(replace(request, resources=resources), fold)

        request.resources.latest.clear()
        with open_threads(at_once) as threads:
            return threads.map(alone, folds)
