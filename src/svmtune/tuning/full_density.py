"""The steps that correct a subsample's leader for all the rows, without a search on all of them."""

from dataclasses import replace
from itertools import chain

import numpy as np

from svmtune.runtime.threads import StoppedError
from svmtune.search.grid import Grid
from svmtune.search.job import Trial, best_trial, is_clearly_better
from svmtune.search.space import Level, Params, Space, fixed_at, level_of, value_at
from svmtune.search.strategy import Strategy
from svmtune.svm.solvers import EXACT, Solver, local
from svmtune.svm.variants import OneClass
from svmtune.tuning.data import CVData
from svmtune.tuning.progress import Progress
from svmtune.tuning.ranges import whole_space
from svmtune.tuning.request import Request
from svmtune.tuning.running import run_strategies
from svmtune.tuning.solver_choice import RACE_TOL, WIDER_CELL_ROWS
from svmtune.tuning.stage import Stage, Task
from svmtune.tuning.staged_search import Outcome, climb_from, leaders_of, shows_pattern
from svmtune.tuning.stopping import STOPS, is_cut_short, raise_if_aborted, reason_for

# A climb without cells takes a quarter of the rows, within these bounds.
_FEWEST_CLIMB_ROWS, _MOST_CLIMB_ROWS = 8000, 16_000
# Of a climb, in standard errors. Most slight gains lead to a larger C, which slows exact fits.
_LEAST_GAIN, _LEAST_EXACT_GAIN = 0.03, 0.2
_KERNEL_REACH = 8  # In steps. So many more rows can call for a far narrower kernel.
# The look for a fine pattern: multiples of the top of gamma's range, and the place in other ranges.
_GAMMA_LADDER, _FINE_START = 4.0 ** np.arange(-3, 5), 0.4
_NEAR_THE_TOP = 1 / 16  # Of that range. A leader above it is a sign of such a pattern.
_FINE_LEAD = 3  # In standard errors.


class FullDensity:
    """What follows a search on a subsample. `data` has all the rows, in the folds to score."""

    def __init__(self, request: Request, data: CVData, before: Outcome, progress: Progress) -> None:
        self._request, self._data, self._before, self._progress = request, data, before, progress

    def fine_pattern(self) -> tuple[int, Params] | None:
        """Try narrow kernels in a few cells, if the subsample showed no pattern or a very fine one.

        Returns the subspace and the candidate, if one clearly beats the kernels of usual widths.
        """
        request, before = self._request, self._before
        if request.formulation is OneClass:  # It has no cells.
            return None
        leader, is_blind = best_trial([*chain(*before.trials)]), not shows_pattern(request, before)
        for number, subspace in enumerate(request.subspaces):
            settled = request.strategy._own_ranges() | subspace.axes
            is_free = "gamma" not in settled and request.kernels[number] in ("rbf", "laplacian")
            if not (is_free and (is_blind or leader in before.trials[number])):
                continue
            space = whole_space(request.recipe, before.stage.data, settled)
            top = value_at(space["gamma"], 1.0)
            if is_blind or leader.params["gamma"] >= top * _NEAR_THE_TOP:
                start = {name: value_at(axis, _FINE_START) for name, axis in space.items()}
                ladder = fixed_at(start) | {"gamma": (*(top * _GAMMA_LADDER).tolist(),)}
                trials = self._steer(self._coarse_stage(local()), Grid(), ladder)
                best = best_trial(trials)
                usual = best_trial([each for each in trials if each.params["gamma"] < top])
                if not usual.failure and is_clearly_better(
                    best.fold_scores, usual.fold_scores, _FINE_LEAD
                ):
                    return number, best.params
        return None

    def climb(self, number: int, start: Params, solver: Solver, *, is_exact: bool) -> list[Trial]:
        """A coarse climb in one subspace. Its first trial is the one to keep.

        `is_exact` says whether the exact solver will have to fit that.
        """
        # A smooth loss cannot judge class weights.
        moves = [name for name, value in start.items() if level_of(name, value) >= Level.KERNEL]
        stage = replace(
            self._coarse_stage(solver),
            task=Task.CLIMB,
            moves=tuple(name for name in moves if name != "class_weight"),
            least_gain=_LEAST_EXACT_GAIN if is_exact else _LEAST_GAIN,
        )
        climb, steps = climb_from(
            self._request, stage, number, start, self._before.stage.data, _KERNEL_REACH
        )
        if all(isinstance(axis, tuple) and len(axis) == 1 for axis in steps.values()):
            return [Trial(start)]
        tried = self._steer(stage, climb, steps)
        leaders = leaders_of({number: tried}, tie=stage.least_gain * is_exact)
        return [leaders.get(number) or Trial(start), *tried]

    def score(self, number: int, climbed: list[Trial], solver: Solver) -> Outcome:
        """Score a climb's winner as it will be delivered, or if stopped keep the outcome before."""
        request, before = self._request, self._before
        stage = Stage(self._data, request.tol, solver, keeps_margins=True)
        search = Grid(), fixed_at(climbed[0].params)
        (found,), reason = run_strategies(request, stage, [search], self._progress)
        if not found:
            return replace(before, stop_reason=reason)
        sizes = [*before.narrowed_on, len(before.stage.data)]
        return Outcome(
            stage=stage,
            trials=[found if k == number else [] for k in range(len(request.subspaces))],
            stop_reason=reason,
            narrowed_on=[size for size in sizes if size < len(self._data)],
            dropped=before.dropped + [trial.params for trial in chain(*before.trials, climbed)],
            first_trials=before.first_trials,
        )

    def _coarse_stage(self, solver: Solver) -> Stage:
        """A few cells if they are small enough, and otherwise a subsample."""
        data, tol = self._data.last_folds(1), max(self._request.tol, RACE_TOL)
        if 0 < (solver.cell_rows or 0) <= WIDER_CELL_ROWS:
            return Stage(data, tol, solver, is_coarse=True)
        share = np.clip(len(data) // 4, _FEWEST_CLIMB_ROWS, _MOST_CLIMB_ROWS) / len(data)
        if share < 1:
            sides = (data.in_stratified_order(side, 0) for side in data.splits[0])
            rows = np.concatenate([side[: int(share * len(side)) + 1] for side in sides])
            data = data.restricted(data.rows[np.unique(rows)])
        return Stage(data, tol, EXACT if solver.cell_rows else solver, is_coarse=True)

    def _steer(self, stage: Stage, strategy: Strategy, space: Space) -> list[Trial]:
        """The trials of a coarse stage. It raises whatever stops that."""
        (trials,), reason = run_strategies(
            self._request, stage, [(strategy, space)], self._progress
        )
        raise_if_aborted(reason)
        if is_cut_short(reason):
            raise StoppedError
        return trials


def by_fine_pattern(
    request: Request, data: CVData, progress: Progress, before: Outcome
) -> Outcome | None:
    """For the exact solver: cells find and tune such a pattern, and all the rows then score it."""
    if request.resources.device != "cpu":
        return None
    steps = FullDensity(request, data, before, progress)
    try:
        if not (found := steps.fine_pattern()):
            return None
        climbed = steps.climb(*found, local(), is_exact=True)
    except STOPS as stop:
        return replace(before, stop_reason=reason_for(stop))
    except MemoryError:  # The search has made sure only that the exact solver fits.
        return None
    return steps.score(found[0], climbed, EXACT)
