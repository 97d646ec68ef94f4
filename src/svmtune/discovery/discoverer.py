"""A whole formula search: explore, tune the finalists, and compare them on fresh folds."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from svmtune.discovery.controller import RandomController, RecurrentController
from svmtune.discovery.exploration import Candidate, Draw, Explorer, rounded, step_limit
from svmtune.discovery.finals import Finalist, formula_of, winner
from svmtune.discovery.methods import METHODS
from svmtune.discovery.reward import smooth_accuracy
from svmtune.discovery.subsample import subsample
from svmtune.evaluation.job import Trial, best_trial
from svmtune.evaluation.metrics import accuracy, shown
from svmtune.kernels.catalogue import WRITTEN_OUT
from svmtune.runtime.threads import ONE_BLAS_THREAD, StoppedError
from svmtune.search.nested_swarm import NestedSwarm
from svmtune.search.space import Range, Space, split_by_level, value_at
from svmtune.search.strategy import COMPLETED, score_settings
from svmtune.tuning.finalists import by_fresh_fits
from svmtune.tuning.ranges import checked_space
from svmtune.tuning.study import Plan, Study
from svmtune.tuning.tuner import (
    INTERRUPTED,
    TIME_LIMIT,
    Listener,
    Progress,
    Tuning,
    reason_for,
    require_winner,
    run_strategy,
)

_CONTROLLERS = ("rnn", "random")
_N_FINALISTS = 6
_FRESH_REPEATS = 3
# The finals use this many times the rows of the exploration, if there are so many.
_FINALS_GROWTH = 2
# Each stage ends when this share of the time limit is used.
_EXPLORING_SHARE, _TUNING_SHARE = 0.6, 0.85
# What each operation costs a formula, in standard errors of the first classic kernel's reward.
_LENGTH_COST = 0.08
# How far the swarm may move a constant, as a share of its range.
_REACH = 0.25
_FINALIST_SWARM = NestedSwarm(outer_particles=6, outer_generations=3, inner_generations=2)
_REWARD = "smoothed accuracy"


@dataclass(frozen=True)
class Settings:
    grammar: str = "extended"
    controller: str = "rnn"
    n_candidates: int = 1200
    search_rows: int = 1500

    def __post_init__(self) -> None:
        for name, choices in (("grammar", (*METHODS,)), ("controller", _CONTROLLERS)):
            if (value := getattr(self, name)) not in choices:
                raise ValueError(f"{name} must be one of {', '.join(choices)}; got {value!r}.")
        for name, least in (("n_candidates", 1), ("search_rows", 20)):
            if not (isinstance(value := getattr(self, name), Integral) and int(value) >= least):
                raise ValueError(f"{name} must be a whole number, {least} or more; got {value!r}.")


def discover(
    plan: Plan, settings: Settings, space: Mapping[str, Any] | None, listener: Listener
) -> Tuning:
    given = checked_space("linear", space, plan.recipe.is_regression, owner="A formula search")
    return _Discoverer(plan, settings, given, listener).run()


class _Discoverer:
    def __init__(self, plan: Plan, settings: Settings, given: Space, listener: Listener) -> None:
        self._plan, self._settings, self._given, self._listener = plan, settings, given, listener
        self._method = METHODS[settings.grammar]
        self._smooths = (
            self._method.smooths_accuracy and next(iter(plan.metrics.values())) is accuracy
        )
        reward = {_REWARD: smooth_accuracy} if self._smooths else {}
        # Formulas follow the reward. Classic kernels follow the metric, just as when tuned alone.
        self._formula_metrics, self._classic_metrics = (
            reward | {**plan.metrics},
            {**plan.metrics} | reward,
        )
        self._search_rows = subsample(plan, settings.search_rows)
        self._finals_rows = subsample(plan, _FINALS_GROWTH * settings.search_rows)
        self._stop_reason = COMPLETED

    def run(self) -> Tuning:
        # Any formula will do for a back end on which every job brings its own.
        study = self._study("dot(x, y)", self._search_rows)
        self._plan = replace(
            self._plan, recipe=replace(self._plan.recipe, scale=study.recipe.scale)
        )
        explorer, baseline, n_repeats = None, [], 1
        finalists: list[Finalist] = []
        try:
            classics = self._method.classics[:1]
            baseline = self._tuned([(name, self._given) for name in classics], self._search_rows, 1)
            noise = sum(each.rewards.std() for each in baseline) / np.sqrt(len(study.splits))
            explorer = Explorer(study, self._method, self._given, _LENGTH_COST * noise)
            self._explore(explorer, study)
            study, finalists, n_repeats = self._finals(_leaders(explorer), baseline)
        except KeyboardInterrupt:
            self._stop_reason = INTERRUPTED
        if not finalists:  # What the exploration's own folds say will have to do.
            study, n_repeats = self._study("dot(x, y)", self._search_rows), 1
            leaders = _leaders(explorer) if explorer else []
            finalists = baseline + [self._finalist(each.formula, each.trial) for each in leaders]
        if not finalists:
            trials = [draw.candidate.trial for draw in explorer.history] if explorer else []
            require_winner(trials, self._stop_reason, self._plan)
        return self._result(study, finalists, n_repeats, explorer.history if explorer else [])

    def _explore(self, explorer: Explorer, study: Study) -> None:
        settings, method = self._settings, self._method
        random = np.random.default_rng([self._plan.seed, 1])
        controller = RandomController(method.grammar, random)
        if settings.controller == "rnn":
            controller = RecurrentController(method.grammar, random, method.learning_rate)

        def report() -> None:
            words = f"{len(explorer.history)} formulas"
            for best in _leaders(explorer)[:1]:
                score = shown(
                    next(iter(self._plan.metrics)), self._finalist("", best.trial).trial.score
                )
                words = f"best {score} of {words}: {best.formula}"
            self._listener(words, len(explorer.history), settings.n_candidates)

        key = [asdict(settings), self._given]
        try:
            with study.open(
                key, time_share=_EXPLORING_SHARE, max_steps=step_limit(study)
            ) as ledger:
                explorer.run(controller, ledger, settings.n_candidates, report)
        except StoppedError:
            self._stop_reason = TIME_LIMIT

    def _finals(
        self, leaders: list[Candidate], baseline: list[Finalist]
    ) -> tuple[Study, list[Finalist], int]:
        """Those that there was time to compare, and how often their folds were drawn."""
        rows, given = self._finals_rows, self._given
        ready = baseline if len(rows) == len(self._search_rows) else []
        formulas = [(str(each.proposal.shape), _around(each) | given) for each in leaders]
        classics = [(name, given) for name in self._method.classics[len(ready) :]]
        # In the order that makes the most of a time limit.
        entries = [
            *classics[: 1 - len(ready)],
            *formulas[:2],
            *classics[1 - len(ready) :],
            *formulas[2:],
        ]
        tuned = ready + self._tuned(entries, rows, _TUNING_SHARE)
        if len(tuned) < len(ready) + len(entries):
            untuned = [self._finalist(each.formula, each.trial) for each in leaders[:2]]
            tuned = (tuned or baseline) + untuned
        splitter = self._plan.splitter
        repeats = range(1, _FRESH_REPEATS + 1) if splitter.can_reshuffle else [0]
        splits = [split for repeat in repeats for split in splitter.splits(rows, repeat)]
        finalists: list[Finalist] = []
        try:
            for each in {each.formula: each for each in tuned}.values():
                self._listener(f"comparing {each.formula}", len(finalists), len(tuned))
                with self._study(each.kernel, rows, splits).open("finals") as ledger:
                    (trial,) = score_settings([each.trial.params], ledger)
                finalists += [] if trial.failure else [self._finalist(each.kernel, trial)]
        except StoppedError:
            self._stop_reason = TIME_LIMIT
        return self._study("dot(x, y)", rows, splits), finalists, len(repeats)

    def _tuned(
        self, entries: list[tuple[str, Space]], rows: np.ndarray, time_share: float
    ) -> list[Finalist]:
        tuned = []
        for number, (kernel, space) in enumerate(entries):
            self._listener(f"tuning {kernel}", number, len(entries))
            study, is_classic = self._study(kernel, rows), kernel in WRITTEN_OUT
            swarm = NestedSwarm() if is_classic else _FINALIST_SWARM
            max_steps = None if is_classic else step_limit(study)
            outcome = run_strategy(study, swarm, space, Progress(), time_share, max_steps)
            trials = [trial for trial in outcome.trials if is_classic or trial.converged]
            if trials and not (best := best_trial(trials)).failure:
                tuned.append(self._finalist(kernel, best))
            if outcome.stop_reason == INTERRUPTED:
                raise KeyboardInterrupt
            if outcome.stop_reason == TIME_LIMIT:
                self._stop_reason = TIME_LIMIT
                break
        return tuned

    def _result(
        self, study: Study, finalists: list[Finalist], n_repeats: int, draws: list[Draw]
    ) -> Tuning:
        with ONE_BLAS_THREAD:
            finalists = [each.inspected(study.features) for each in finalists]
        best = winner(finalists, n_repeats)
        # An indefinite kernel's score depends on where the solver starts, so it must win again.
        fresh: set[str] = set()
        try:
            while not (
                best.is_semidefinite or best.kernel in fresh or self._stop_reason == INTERRUPTED
            ):
                own = self._study(best.kernel, study.rows, study.splits)
                trial = by_fresh_fits(best.trial, own)
                if trial.failure and len(finalists) == 1:
                    raise ValueError(f"No candidate could be scored. {trial.failure}")
                again = (
                    []
                    if trial.failure
                    else [
                        replace(
                            self._finalist(best.kernel, trial),
                            is_semidefinite=False,
                            cost=best.cost,
                        )
                    ]
                )
                finalists = [
                    new for each in finalists for new in (again if each is best else [each])
                ]
                fresh.add(best.kernel)
                best = winner(finalists, n_repeats)
        except (StoppedError, KeyboardInterrupt) as error:
            self._stop_reason = reason_for(error)
        board = sorted(finalists, key=lambda each: (each is not best, -each.trial.score))
        study = self._study(best.kernel, study.rows, study.splits, self._plan.metrics)
        history = replace(
            study.history([each.trial for each in board], 0, self._stop_reason),
            leaderboard=[each.standing for each in board],
            proposals=[draw.proposed for draw in draws],
            n_search_rows=len(self._search_rows),
        )
        return Tuning(study, history)

    def _study(
        self, kernel: str, rows: np.ndarray, splits: Any = None, metrics: Any = None
    ) -> Study:
        metrics = metrics or (
            self._classic_metrics if kernel in WRITTEN_OUT else self._formula_metrics
        )
        plan = replace(
            self._plan, recipe=replace(self._plan.recipe, kernel=kernel), metrics=metrics
        )
        return Study(plan, rows, splits)

    def _finalist(self, kernel: str, trial: Trial) -> Finalist:
        """With a formula's constants written in, and the reward set apart from the metrics."""
        place = -1 if kernel in WRITTEN_OUT else 0
        rewards = trial.scores[place if self._smooths else 0]
        if self._smooths:
            trial = replace(trial, scores=np.delete(trial.scores, place, axis=0))
        if kernel and kernel not in WRITTEN_OUT:
            constants, own = split_by_level(trial.params)
            kernel, trial = formula_of(kernel, rounded(constants)), replace(trial, params=own)
        return Finalist(kernel, trial, rewards)


def _leaders(explorer: Explorer) -> list[Candidate]:
    """The best candidate of each of the best shapes. Of equals, the shortest comes first."""
    scored = [each for each in explorer.candidates.values() if not each.trial.failure]
    leaders: dict[Any, Candidate] = {}
    for candidate in sorted(scored, key=lambda each: (-each.reward, len(each.formula))):
        leaders.setdefault(candidate.proposal.shape, candidate)
        if len(leaders) == _N_FINALISTS:
            break
    return [*leaders.values()]


def _around(candidate: Candidate) -> Space:
    axes = candidate.space
    return {
        name: Range(value_at(axes[name], at - _REACH), value_at(axes[name], at + _REACH))
        for name, at in candidate.proposal.positions.items()
    }
