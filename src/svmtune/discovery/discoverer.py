"""A whole formula search: explore, tune the finalists, and compare them on fresh folds."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from svmtune.discovery.controller import RandomController, RecurrentController
from svmtune.discovery.exploration import Candidate, Explorer, step_limit
from svmtune.discovery.finals import ANY_FORMULA, Contest, Finalist
from svmtune.discovery.methods import METHODS, Settings
from svmtune.runtime.threads import StoppedError
from svmtune.search.space import Range, Space, value_at
from svmtune.tuning.metrics import shown
from svmtune.tuning.progress import Listener
from svmtune.tuning.ranges import checked_space
from svmtune.tuning.running import INTERRUPTED, TIME_LIMIT
from svmtune.tuning.study import Plan, Study
from svmtune.tuning.subsample import subsample
from svmtune.tuning.tuner import Tuning, require_winner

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


def discover(
    plan: Plan, settings: Settings, space: Mapping[str, Any] | None, listener: Listener
) -> Tuning:
    given = checked_space("linear", space, plan.recipe.is_regression, owner="A formula search")
    return _Discoverer(plan, settings, given, listener).run()


class _Discoverer:
    def __init__(self, plan: Plan, settings: Settings, given: Space, listener: Listener) -> None:
        self._settings, self._given, self._listener = settings, given, listener
        self._method = METHODS[settings.grammar]
        self._search_rows = subsample(plan, settings.search_rows)
        # What "auto" makes of the scaling must hold for every stage.
        self._plan = plan = replace(plan, recipe=Study(plan, self._search_rows).recipe)
        self._contest = Contest(plan, self._method.smooths_accuracy, listener)
        self._study = self._contest.study(ANY_FORMULA, self._search_rows)
        self._explorer = Explorer(self._study, self._method, given)

    def run(self) -> Tuning:
        contest, explorer = self._contest, self._explorer
        baseline: list[Finalist] = []
        finalists: list[Finalist] = []
        try:
            first = [(name, self._given) for name in self._method.classics[:1]]
            baseline = contest.tuned(first, self._search_rows, 1)
            contest.raise_if_interrupted()
            noise = sum(each.rewards.std() for each in baseline) / np.sqrt(len(self._study.splits))
            self._explore(_LENGTH_COST * noise)
            common, n_repeats = self._fresh_folds()
            finalists = contest.compared(self._tuned(baseline, common.rows), common)
        except KeyboardInterrupt:
            contest.stop_reason = INTERRUPTED
        if not finalists:  # What the exploration's own folds say will have to do.
            common, n_repeats, finalists = self._study, 1, baseline + self._untuned(_N_FINALISTS)
        if not finalists:
            trials = [draw.candidate.trial for draw in explorer.history]
            require_winner(trials, contest.stop_reason, self._plan)
        return self._result(contest.ranked(finalists, common, n_repeats), common)

    def _explore(self, length_cost: float) -> None:
        settings, method, explorer = self._settings, self._method, self._explorer
        random = np.random.default_rng([self._plan.seed, 1])
        controller = RandomController(method.grammar, random)
        if settings.controller == "rnn":
            controller = RecurrentController(method.grammar, random, method.learning_rate)
        key, max_steps = [asdict(settings), self._given], step_limit(self._study)
        try:
            with self._study.open(key, time_share=_EXPLORING_SHARE, max_steps=max_steps) as log:
                explorer.run(controller, log, settings.n_candidates, length_cost, self._report)
        except StoppedError:
            self._contest.stop_reason = TIME_LIMIT

    def _report(self) -> None:
        done, metric = len(self._explorer.history), next(iter(self._plan.metrics))
        words = f"{done} formulas"
        for best in self._untuned(1):
            words = f"best {shown(metric, best.trial.score)} of {words}: {best.formula}"
        self._listener(words, done, self._settings.n_candidates)

    def _fresh_folds(self) -> tuple[Study, int]:
        """For the finals, and how many times they were drawn."""
        splitter = self._plan.splitter
        rows = subsample(self._plan, _FINALS_GROWTH * self._settings.search_rows)
        repeats = range(1, _FRESH_REPEATS + 1) if splitter.can_reshuffle else [0]
        splits = [split for repeat in repeats for split in splitter.splits(rows, repeat)]
        return self._contest.study(ANY_FORMULA, rows, splits), len(repeats)

    def _tuned(self, baseline: list[Finalist], rows: np.ndarray) -> list[Finalist]:
        ready, given = baseline if len(rows) == len(self._search_rows) else [], self._given
        leaders = self._explorer.leaders(_N_FINALISTS)
        formulas = [(str(each.proposal.shape), _around(each) | given) for each in leaders]
        classics = [(name, given) for name in self._method.classics]
        # In the order that makes the most of a time limit.
        entries = (classics[:1] + formulas[:2] + classics[1:] + formulas[2:])[len(ready) :]
        tuned = ready + self._contest.tuned(entries, rows, _TUNING_SHARE)
        self._contest.raise_if_interrupted()
        if len(tuned) < len(ready) + len(entries):
            return (tuned or baseline) + self._untuned(2)
        return tuned

    def _untuned(self, count: int) -> list[Finalist]:
        leaders = self._explorer.leaders(count)
        return [self._contest.finalist(each.formula, each.trial) for each in leaders]

    def _result(self, board: list[Finalist], common: Study) -> Tuning:
        plan = replace(self._plan, recipe=replace(self._plan.recipe, kernel=board[0].kernel))
        study = Study(plan, common.rows, common.splits)
        history = replace(
            study.history([each.trial for each in board], 0, self._contest.stop_reason),
            leaderboard=[each.standing for each in board],
            proposals=[draw.proposed for draw in self._explorer.history],
            n_search_rows=len(self._search_rows),
        )
        return Tuning(study, history)


def _around(candidate: Candidate) -> Space:
    axes = candidate.space
    return {
        name: Range(value_at(axes[name], at - _REACH), value_at(axes[name], at + _REACH))
        for name, at in candidate.proposal.positions.items()
    }
