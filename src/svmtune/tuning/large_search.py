"""The search on large data: a pilot on a subsample, a choice of solver, and then all the rows.

docs/scaling.md describes it.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain

import numpy as np

from svmtune.features.map_learning import most_features
from svmtune.kernels.learned import LEARNED
from svmtune.runtime.threads import StoppedError
from svmtune.search.grid import Grid
from svmtune.search.job import Trial, best_trial, is_clearly_better
from svmtune.search.nested_swarm import NestedSwarm
from svmtune.search.space import Level, Params, Space, fixed_at, level_of, value_at
from svmtune.search.strategy import Strategy
from svmtune.svm.local import bytes_a_row, require_local_memory
from svmtune.svm.solvers import EXACT, Solver, highest_rank, local, low_rank, may_approximate
from svmtune.tuning.data import CVData
from svmtune.tuning.fitting import fold_training
from svmtune.tuning.fresh_fits import judging_rows
from svmtune.tuning.progress import Progress
from svmtune.tuning.ranges import whole_space
from svmtune.tuning.request import Request
from svmtune.tuning.running import run_strategies
from svmtune.tuning.schedule import climbs_can_correct, schedule_for
from svmtune.tuning.solver_choice import (
    EVEN_ROWS,
    EVEN_ROWS_OF_A_SEARCH,
    FIRST_RANK,
    JUDGING_ROWS,
    RACE_ROWS,
    RACE_TOL,
    WIDER_CELL_ROWS,
    Race,
)
from svmtune.tuning.stage import Stage, Task
from svmtune.tuning.staged_search import (
    Outcome,
    climb_from,
    explore,
    leaders_of,
    require_memory_for,
    run_schedule,
    shows_pattern,
)
from svmtune.tuning.stopping import STOPS, is_cut_short, raise_if_aborted, reason_for

# A pilot has so many rows if a climb can correct it, and otherwise more. It doubles while it has
# too few rows outside its commonest class.
_PILOT_ROWS, _MOST_PILOT_ROWS, _LEAST_RARE_ROWS = 2000, 8000, 60
_MOST_CLIMB_ROWS = 16_000  # For the exact and the low-rank solver.
# Of a climb, in standard errors. Most slight gains lead to a larger C, which slows exact fits.
_LEAST_GAIN, _LEAST_EXACT_GAIN = 0.03, 0.2
_CLEAR_LEAD, _FINE_LEAD = 1, 3  # In standard errors: of another kernel, and of a fine pattern.
# The look for a fine pattern: multiples of the top of gamma's range, and the place in other ranges.
_GAMMA_LADDER, _FINE_START = 4.0 ** np.arange(-3, 5), 0.4
_NEAR_THE_TOP = 1 / 16  # Of that range. A leader above it is a sign of such a pattern.


def pilot_for(request: Request, data: CVData) -> CVData | None:
    """The subsample that a search of large data starts on, or None if the exact solver is all."""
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
    """Whether the strategy leaves all the rows to a climb, rather than search them itself."""
    too_many = request.strategy._subsamples_above()
    return too_many is not None and (len(data) > too_many or request.strategy._may_start_coarsely())


class LargeSearch:
    """One run. `outcome` is the best result so far, which a time limit or Ctrl-C leaves."""

    def __init__(self, request: Request, data: CVData, pilot: CVData, progress: Progress) -> None:
        self._request, self._data, self._pilot, self._progress = request, data, pilot, progress
        self._narrows = _narrows(request, data)
        # What a fit in the time left should use, if the search is stopped now.
        self.solver = _named_solver(request, len(data)) or local()
        self.leader: Params | None = None

    @cached_property
    def scored(self) -> CVData:
        """All the rows, in the folds that score the winner."""
        may_skip_folds = self._narrows and self._request.may_skip_folds
        return self._data.enough_folds() if may_skip_folds else self._data

    @cached_property
    def _last_fold(self) -> CVData:
        return self.scored.last_folds(1)

    def run(self, learn_maps: Callable[[CVData], None]) -> Outcome:
        request, progress = self._request, self._progress
        self._require_memory()
        if not self._narrows and request.solver != "auto":
            return self._on_all_rows()
        if self.solver.rank and not request.rank:  # Until a higher one has been seen to pay.
            self.solver = low_rank(min(self.solver.rank, FIRST_RANK))
        if not self._narrows:  # The pilot only finds a candidate by which to judge the solvers.
            request = replace(request, strategy=NestedSwarm(), raises_errors=False)
        progress.begin_on(len(self._pilot))
        outcome = run_schedule(request, schedule_for(request, self._pilot), progress)
        leaders = {
            k: trial.params for k, trial in leaders_of(dict(enumerate(outcome.trials))).items()
        }
        if is_cut_short(outcome.stop_reason) or not leaders:
            return outcome
        progress.begin_on(len(self._data))
        try:
            number = self._choose(outcome, leaders, learn_maps)
            found = self._climb(number, self.solver) if self._narrows else self._on_all_rows()
        except STOPS as stop:
            return replace(outcome, stop_reason=reason_for(stop))
        if not any(found.trials):
            return replace(outcome, stop_reason=found.stop_reason)
        if not self._narrows:
            return found
        tried = [trial.params for trial in chain(*outcome.trials)] + found.dropped
        return replace(
            found,
            narrowed_on=[*outcome.narrowed_on, len(self._pilot)][
                : -1 if self._pilot is self._data else None
            ],
            dropped=outcome.dropped + tried,
            first_trials=outcome.first_trials,
        )

    def fine_pattern(self, outcome: Outcome) -> Outcome | None:
        """For data that is solved exactly: cells find the pattern, and all the rows score it."""
        try:
            if not (found := self._fine_pattern(outcome)):
                return None
            number, self.leader = found
            scored = self._climb(number, EXACT)
        except STOPS as stop:
            return replace(outcome, stop_reason=reason_for(stop))
        except MemoryError:  # The search has made sure only that the exact solver fits.
            return None
        return replace(
            scored,
            narrowed_on=[*outcome.narrowed_on, len(outcome.stage.data)],
            dropped=outcome.dropped + scored.dropped,
            first_trials=outcome.first_trials,
        )

    def _require_memory(self) -> None:
        """Refuse now what would not fit later. "auto" can always fall back on the local solver."""
        request, data, needs = self._request, self._data, []
        stages = [Stage(self._pilot, request.tol, keeps_margins=True)]
        if self.solver.rank:
            stages.append(Stage(self.scored, request.tol, self.solver))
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
                require_memory_for(self._request, [Stage(self.scored, self._request.tol, solver)])
        except MemoryError:
            return False
        return True

    def _choose(
        self, outcome: Outcome, leaders: dict[int, Params], learn_maps: Callable[[CVData], None]
    ) -> int:
        """Settle the solver and the leader, and return the leader's subspace."""
        request, count = self._request, RACE_ROWS
        first = max(leaders, key=lambda number: best_trial(outcome.trials[number]).score)
        self.leader = leaders[first]
        if fine := self._fine_pattern(outcome):
            first, self.leader = fine
            leaders[first], count = self.leader, len(self._data)  # It takes all the rows to show.
        for number, trials in enumerate(outcome.trials):
            # The pilot's map had few rows to learn from, so its defeat says little.
            if request.is_auto and request.kernels[number] == LEARNED and trials:
                leaders[number] = best_trial(trials).params
        if any(request.recipe.at(params).learned_map for params in leaders.values()):
            learn_maps(self.scored)
        race = self._race(leaders[first])
        if request.kernels[first] == "linear" and self._narrows:
            self.solver = EXACT
        elif request.solver == "auto" and not fine:
            even_rows = EVEN_ROWS if self._narrows else EVEN_ROWS_OF_A_SEARCH
            winner = race.winner(len(self._data), request.rank, even_rows)
            self.solver = winner if self._has_memory_for(winner) else local()
        elif self.solver.rank and not request.rank:
            self.solver = race.best_factor(len(self._data))
        if len(leaders) > 1 and self._narrows:
            scores = {first: race.scores(self.solver, count)}
            for number in leaders.keys() - {first}:
                scores[number] = self._race(leaders[number]).scores(self.solver, count)
            first = self._best_of(scores)
        self.leader = leaders[first]
        return first

    def _best_of(self, scores: dict[int, np.ndarray]) -> int:
        """As on small data, "auto" keeps the learned kernel unless another leads it clearly."""
        best = max(scores, key=lambda number: scores[number].mean())
        learned = [
            k for k in scores if self._request.is_auto and self._request.kernels[k] == LEARNED
        ]
        usual = max(learned or [best], key=lambda number: scores[number].mean())
        return best if is_clearly_better(scores[best], scores[usual], _CLEAR_LEAD) else usual

    def _race(self, params: Params) -> Race:
        request, data = self._request, self._last_fold
        training = fold_training(data, request.recipe.at(params), -1)
        return Race(
            problem_on=partial(training.problem, request, params),
            n_train=len(training.rows),
            judges=judging_rows(request, data, training, JUDGING_ROWS),
            resources=request.resources,
            deadline=request.deadline,
        )

    def _fine_pattern(self, outcome: Outcome) -> tuple[int, Params] | None:
        """Try narrow kernels in a few cells, if the subsample showed no pattern or a very fine one.

        Returns the subspace and the candidate, if one clearly beats the kernels of usual widths.
        """
        request, leader = self._request, best_trial([*chain(*outcome.trials)])
        has_cells = self.solver.name == "local" and request.resources.device == "cpu"
        if not (self._narrows and has_cells and request.formulation.is_plain):
            return None
        is_blind = not shows_pattern(request, outcome)
        for number, subspace in enumerate(request.subspaces):
            settled = request.strategy._own_ranges() | subspace.axes
            is_free = "gamma" not in settled and request.kernels[number] in ("rbf", "laplacian")
            if not (is_free and (is_blind or leader in outcome.trials[number])):
                continue
            space = whole_space(request.recipe, outcome.stage.data, settled)
            top = value_at(space["gamma"], 1.0)
            if is_blind or leader.params["gamma"] >= top * _NEAR_THE_TOP:
                start = {name: value_at(axis, _FINE_START) for name, axis in space.items()}
                ladder = fixed_at(start) | {"gamma": (*(top * _GAMMA_LADDER).tolist(),)}
                trials = self._coarse(self._cell_stage(), (Grid(), ladder))
                usual = best_trial([each for each in trials if each.params["gamma"] < top])
                if not usual.failure and is_clearly_better(
                    (best := best_trial(trials)).fold_scores, usual.fold_scores, _FINE_LEAD
                ):
                    return number, best.params
        return None

    def _climb(self, number: int, solver: Solver) -> Outcome:
        """Correct the leader for the rows that it now has, and score it as it will be delivered."""
        request, stage, start = self._request, self._climb_stage(), self.leader
        assert start
        # A smooth loss cannot judge class weights.
        moves = tuple(
            n for n, v in start.items() if level_of(n, v) >= Level.KERNEL and n != "class_weight"
        )
        least_gain = _LEAST_EXACT_GAIN if solver == EXACT else _LEAST_GAIN
        stage = replace(stage, task=Task.CLIMB, moves=moves, least_gain=least_gain)
        climb, steps = climb_from(request, stage, number, start, self._pilot)
        tried: list[Trial] = []
        if any(len(axis) > 1 for axis in steps.values() if isinstance(axis, tuple)):
            tried = self._coarse(stage, (climb, steps))
            ties = leaders_of({number: tried}, tie=least_gain * (solver == EXACT))
            self.leader = ties[number].params if ties else start
        assert self.leader
        stage = Stage(self.scored, request.tol, solver, keeps_margins=True)
        search = Grid(), fixed_at(self.leader)
        (found,), reason = run_strategies(request, stage, [search], self._progress)
        trials = [found * (k == number) for k in range(len(request.subspaces))]
        return Outcome(stage, trials, reason, dropped=[trial.params for trial in tried])

    def _climb_stage(self) -> Stage:
        if 0 < (self.solver.cell_rows or 0) <= WIDER_CELL_ROWS:
            return self._cell_stage()
        data, solver = self._last_fold, EXACT if self.solver.cell_rows else self.solver
        count = min(_MOST_CLIMB_ROWS, max(len(data) // 4, _MOST_PILOT_ROWS))
        if count < len(data):
            rows = np.concatenate(
                [
                    data.in_stratified_order(side, 0)[
                        : count * len(side) // sum(map(len, data.splits[0])) + 1
                    ]
                    for side in data.splits[0]
                ]
            )
            data = data.restricted(data.rows[np.unique(rows)])
        return Stage(data, max(self._request.tol, RACE_TOL), solver, is_coarse=True)

    def _cell_stage(self) -> Stage:
        return Stage(self._last_fold, max(self._request.tol, RACE_TOL), self.solver, is_coarse=True)

    def _coarse(self, stage: Stage, search: tuple[Strategy, Space]) -> list[Trial]:
        """The trials of a coarse stage. It raises whatever stops that."""
        (trials,), reason = run_strategies(self._request, stage, [search], self._progress)
        raise_if_aborted(reason)
        if is_cut_short(reason):
            raise StoppedError
        return trials

    def _on_all_rows(self) -> Outcome:
        stage = Stage(self._data, self._request.tol, self.solver, keeps_margins=True)
        return explore(self._request, stage, self._request.strategy, self._progress)


def _named_solver(request: Request, n_rows: int) -> Solver | None:
    if request.solver == "low-rank":
        return low_rank(min(request.rank or highest_rank(n_rows, request.resources.budget), n_rows))
    return local() if request.solver == "local" else None
