"""The search on large data: a pilot on a subsample, a choice of solver, and then all the rows.

docs/scaling.md describes it.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from svmtune.features.map_learning import most_features
from svmtune.kernels.learned import LEARNED
from svmtune.search.job import Trial, best_trial
from svmtune.search.nested_swarm import NestedSwarm
from svmtune.search.space import Params
from svmtune.svm.local import bytes_a_row, require_local_memory
from svmtune.svm.solvers import EXACT, Solver, highest_rank, local, low_rank, may_approximate
from svmtune.svm.variants import OneClass
from svmtune.tuning.auto import auto_winner
from svmtune.tuning.data import CVData
from svmtune.tuning.fitting import fold_training
from svmtune.tuning.fresh_fits import judging_rows
from svmtune.tuning.full_density import FullDensity
from svmtune.tuning.progress import Progress
from svmtune.tuning.request import Request
from svmtune.tuning.schedule import climbs_can_correct, schedule_for
from svmtune.tuning.solver_choice import (
    EVEN_ROWS,
    EVEN_ROWS_OF_A_SEARCH,
    FIRST_RANK,
    JUDGING_ROWS,
    RACE_ROWS,
    Race,
)
from svmtune.tuning.stage import Stage
from svmtune.tuning.staged_search import (
    Outcome,
    explore,
    leaders_of,
    require_memory_for,
    run_schedule,
)
from svmtune.tuning.stopping import STOPS, is_cut_short, reason_for

# A pilot starts at the most rows if no climb can correct it. Otherwise it starts small, and doubles
# while it has too few rows outside its commonest class.
_PILOT_ROWS, _MOST_PILOT_ROWS, _LEAST_RARE_ROWS = 2000, 8000, 60


def pilot_for(request: Request, data: CVData) -> CVData | None:
    """The subsample that the search starts on, or None if only the exact solver may run."""
    device = request.resources.device
    if not any(may_approximate(request.solver, k, len(data), device) for k in request.kernels):
        return None
    is_correctable = not _narrows(request, data) or climbs_can_correct(request)
    count = _PILOT_ROWS if is_correctable else _MOST_PILOT_ROWS
    count = min(count, request.strategy._subsamples_above() or count)
    while count < len(data):
        try:
            pilot = data.subsample(count, request.seed)
            pilot.check(request)
        except ValueError:  # Too few rows for these folds, groups or metrics.
            count *= 2
            continue
        n_rare = count - np.diff(pilot.formulation.starts).max()
        if not 0 < n_rare < _LEAST_RARE_ROWS or count >= _MOST_PILOT_ROWS:
            return pilot
        count *= 2
    return data if request.solver != "auto" else None


def _narrows(request: Request, data: CVData) -> bool:
    """Whether the strategy runs only on a subsample, and a climb then corrects its winner."""
    too_many = request.strategy._subsamples_above()
    return too_many is not None and (len(data) > too_many or request.strategy._may_start_coarsely())


class LargeSearch:
    """One run, which keeps its best guesses at the solver and the winner as it goes."""

    def __init__(self, request: Request, data: CVData, pilot: CVData, progress: Progress) -> None:
        self._request, self._data, self._pilot, self._progress = request, data, pilot, progress
        self._narrows = _narrows(request, data)
        # All the rows, in the folds that score the winner.
        self._scored = data.enough_folds() if self._narrows and request.may_skip_folds else data
        # The best guesses so far, for a fit in the time left if the search is stopped.
        self._has_cells = request.formulation is not OneClass
        self._solver = _named_solver(request, len(data)) or (local() if self._has_cells else EXACT)
        self._leader: Params | None = None

    def run(self, learn_maps: Callable[[CVData], None]) -> Outcome:
        self._require_memory()
        is_settled = not self._narrows and self._request.solver != "auto"
        outcome = self._on_all_rows() if is_settled else self._after_pilot(learn_maps)
        return replace(outcome, solver=self._solver, leader=self._leader)

    def _after_pilot(self, learn_maps: Callable[[CVData], None]) -> Outcome:
        request, progress = self._request, self._progress
        if self._solver.rank and not request.rank:  # Until a higher one has been seen to pay.
            self._solver = low_rank(min(self._solver.rank, FIRST_RANK))
        if not self._narrows:  # The pilot only finds a candidate by which to judge the solvers.
            request = replace(request, strategy=NestedSwarm(), raises_errors=False)
        progress.begin_on(len(self._pilot))
        piloted = run_schedule(request, schedule_for(request, self._pilot), progress)
        leaders = {
            k: best.params for k, best in leaders_of(dict(enumerate(piloted.trials))).items()
        }
        if is_cut_short(piloted.stop_reason) or not leaders:
            return piloted
        progress.begin_on(len(self._data))
        progress.still_at_edge = ()  # Whatever follows is not held to the pilot's ranges.
        steps = FullDensity(self._request, self._scored, piloted, progress)
        try:
            number = self._choose(piloted, leaders, steps, learn_maps)
            if not self._narrows:
                found = self._on_all_rows()
                return (
                    found if any(found.trials) else replace(piloted, stop_reason=found.stop_reason)
                )
            solver = self._solver
            climbed = steps.climb(number, leaders[number], solver, is_exact=solver == EXACT)
        except STOPS as stop:
            return replace(piloted, stop_reason=reason_for(stop))
        self._leader = climbed[0].params
        return steps.score(number, climbed, solver)

    def _require_memory(self) -> None:
        """Refuse now what would not fit later. "auto" can always fall back on the local solver."""
        request, data, needs = self._request, self._data, []
        stages = [Stage(self._pilot, request.tol, keeps_margins=True)]
        if self._solver.rank:
            stages.append(Stage(self._scored, request.tol, self._solver))
        else:
            features = self._pilot.preprocessed(request.recipe, 0)
            size = bytes_a_row(features)
            if LEARNED in request.kernels:
                size = max(size, 8 * most_features(features.shape[1]))
            # The last fold's model is kept until the refit has been made.
            sizes = len(data), size, data.formulation.n_classes, request.resources.budget
            needs.append(partial(require_local_memory, *sizes, n_models=2))
        require_memory_for(request, stages, needs)

    def _has_memory_for(self, solver: Solver) -> bool:
        try:
            if not solver.cell_rows:
                require_memory_for(self._request, [Stage(self._scored, self._request.tol, solver)])
        except MemoryError:
            return False
        return True

    def _choose(
        self,
        outcome: Outcome,
        leaders: dict[int, Params],
        steps: FullDensity,
        learn_maps: Callable[[CVData], None],
    ) -> int:
        """Settle the solver, bring `leaders` up to date, and return the best one's subspace."""
        request, count = self._request, RACE_ROWS
        first = max(leaders, key=lambda number: best_trial(outcome.trials[number]).score)
        self._leader = leaders[first]
        if fine := self._narrows and not self._solver.rank and steps.fine_pattern():
            first, self._leader = fine
            leaders[first], count = self._leader, len(self._data)  # It takes all the rows to show.
        for number, trials in enumerate(outcome.trials):
            # The pilot's map had few rows to learn from, so its defeat says little.
            if request.is_auto and request.kernels[number] == LEARNED and trials:
                leaders[number] = best_trial(trials).params
        if any(request.recipe.at(params).learned_map for params in leaders.values()):
            learn_maps(self._scored)
        if self._narrows and not self._has_cells and request.solver == "auto":
            # More rows may call for a narrower kernel than any factor can follow.
            leaders[first] = steps.climb(first, leaders[first], EXACT, is_exact=True)[0].params
        race = self._race(leaders[first])
        if request.kernels[first] == "linear" and self._narrows:
            self._solver = EXACT
        elif request.solver == "auto" and not fine:
            even_rows = EVEN_ROWS if self._narrows else EVEN_ROWS_OF_A_SEARCH
            winner = race.winner(len(self._data), request.rank, even_rows)
            smallest = local() if self._has_cells else low_rank(FIRST_RANK)
            self._solver = winner if self._has_memory_for(winner) else smallest
        elif self._solver.rank and not request.rank:
            self._solver = race.best_factor(len(self._data))
        if len(leaders) > 1 and self._narrows:
            scores = {first: race.scores(self._solver, count)}
            for number in leaders.keys() - {first}:
                scores[number] = self._race(leaders[number]).scores(self._solver, count)
            numbers = {Trial(leaders[k], parts[None]): k for k, parts in scores.items()}
            first = numbers[(auto_winner if request.is_auto else best_trial)([*numbers])]
        self._leader = leaders[first]
        return first

    def _race(self, params: Params) -> Race:
        request, data = self._request, self._scored.last_folds(1)
        training = fold_training(data, request.recipe.at(params), -1)
        return Race(
            problem_on=partial(training.problem, request, params),
            n_train=len(training.rows),
            judges=judging_rows(request, data, training, JUDGING_ROWS),
            resources=request.resources,
            deadline=request.deadline,
        )

    def _on_all_rows(self) -> Outcome:
        stage = Stage(self._data, self._request.tol, self._solver, keeps_margins=True)
        return explore(self._request, stage, self._request.strategy, self._progress)


def _named_solver(request: Request, n_rows: int) -> Solver | None:
    if request.solver == "low-rank":
        return low_rank(min(request.rank or highest_rank(n_rows, request.resources.budget), n_rows))
    return local() if request.solver == "local" else None
