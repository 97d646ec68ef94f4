"""A whole formula search: explore, tune the finalists, and compare them on fresh folds."""

from contextlib import suppress
from dataclasses import asdict, replace

import numpy as np

from svmtune.discovery.controller import RandomController, RecurrentController
from svmtune.discovery.exploration import Candidate, Explorer, with_step_limit
from svmtune.discovery.finals import ANY_FORMULA, Finalist, Finals
from svmtune.discovery.methods import METHODS, Settings
from svmtune.runtime.threads import StoppedError
from svmtune.search.space import Range, Space, value_at
from svmtune.svm.engine import DeviceError
from svmtune.tuning.checkpoint import NoCheckpointError
from svmtune.tuning.config import SearchConfig
from svmtune.tuning.data import CVData
from svmtune.tuning.metrics import shown
from svmtune.tuning.result import SearchResult
from svmtune.tuning.running import (
    TIME_LIMIT,
    Listener,
    open_log,
    raise_if_aborted,
    reason_for,
)
from svmtune.tuning.search import require_winner, result_of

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
    config: SearchConfig, data: CVData, listener: Listener, settings: Settings
) -> SearchResult:
    """Search for a kernel's formula."""
    if older := config.for_version_1():
        with suppress(NoCheckpointError):
            return discover(older, data, listener, settings)
    return _Discoverer(config, data, listener, settings).run()


class _Discoverer:
    def __init__(
        self, config: SearchConfig, data: CVData, listener: Listener, settings: Settings
    ) -> None:
        self._data, self._settings, self._listener = data, settings, listener
        self._method, self._given = METHODS[settings.grammar], config.subspaces[0].axes
        self._explored = explored = data.subsample(settings.search_rows, config.seed)
        explored.check(config)
        self._config = config = explored.with_scale_chosen(config)  # For every later step too.
        self._finals = Finals(config, self._method.smooths_accuracy, listener)
        self._explorer = Explorer(config, explored, self._method)

    def run(self) -> SearchResult:
        finals, explorer = self._finals, self._explorer
        baseline: list[Finalist] = []
        finalists: list[Finalist] = []
        try:
            first = [(name, self._given) for name in self._method.classics[:1]]
            baseline = finals.tuned(first, self._explored, 1)
            raise_if_aborted(finals.stop_reason)
            noise = sum(each.rewards.std() for each in baseline) / np.sqrt(
                len(self._explored.splits)
            )
            self._explore(_LENGTH_COST * noise)
            larger, common, n_repeats = self._fresh_folds()
            finalists = finals.compared(self._tuned(baseline, larger), common)
        except (KeyboardInterrupt, DeviceError) as stop:
            finals.stop_reason = reason_for(stop)
        if not finalists:  # What the exploration's own folds say will have to do.
            common, n_repeats, finalists = self._explored, 1, baseline + self._untuned(_N_FINALISTS)
        if not finalists:
            trials = [draw.candidate.trial for draw in explorer.history]
            require_winner(trials, finals.stop_reason, self._config)
        return self._result(finals.ranked(finalists, common, n_repeats), common)

    def _explore(self, length_cost: float) -> None:
        settings, method, explorer = self._settings, self._method, self._explorer
        random = np.random.default_rng([self._config.seed, 1])
        controller = RandomController(method.grammar, random)
        if settings.controller == "rnn":
            controller = RecurrentController(method.grammar, random, method.learning_rate)
        config = with_step_limit(self._finals.config_for(ANY_FORMULA), self._explored)
        purpose = [asdict(settings), self._given]
        try:
            with open_log(config, self._explored, purpose, time_share=_EXPLORING_SHARE) as log:
                explorer.run(controller, log, settings.n_candidates, length_cost, self._report)
        except StoppedError:
            self._finals.stop_reason = TIME_LIMIT

    def _report(self) -> None:
        done, metric = len(self._explorer.history), next(iter(self._config.metrics))
        words = f"{done} formulas"
        for best in self._untuned(1):
            words = f"best {shown(metric, best.trial.score)} of {words}: {best.formula}"
        self._listener(words, done, self._settings.n_candidates)

    def _fresh_folds(self) -> tuple[CVData, CVData, int]:
        """The rows of the finals, the same with fresh folds, and how often those were drawn."""
        splitter, count = self._data.splitter, _FINALS_GROWTH * self._settings.search_rows
        data = self._data.subsample(count, self._config.seed)
        repeats = range(1, _FRESH_REPEATS + 1) if splitter.can_reshuffle else [0]
        splits = [split for repeat in repeats for split in splitter.splits(data.rows, repeat)]
        common = data.subset(np.arange(len(data)), splits)
        common.check(self._config)
        return data, common, len(repeats)

    def _tuned(self, baseline: list[Finalist], data: CVData) -> list[Finalist]:
        ready, given = baseline if len(data) == len(self._explored) else [], self._given
        leaders = self._explorer.leaders(_N_FINALISTS)
        formulas = [(str(each.proposal.shape), _around(each) | given) for each in leaders]
        classics = [(name, given) for name in self._method.classics]
        # In the order that makes the most of a time limit.
        entries = (classics[:1] + formulas[:2] + classics[1:] + formulas[2:])[len(ready) :]
        tuned = ready + self._finals.tuned(entries, data, _TUNING_SHARE)
        raise_if_aborted(self._finals.stop_reason)
        if len(tuned) < len(ready) + len(entries):
            return (tuned or baseline) + self._untuned(2)
        return tuned

    def _untuned(self, count: int) -> list[Finalist]:
        leaders = self._explorer.leaders(count)
        return [self._finals.finalist(each.formula, each.trial) for each in leaders]

    def _result(self, board: list[Finalist], common: CVData) -> SearchResult:
        trials = [each.trial for each in board]
        return replace(
            result_of(self._config, common, trials, 0, self._finals.stop_reason),
            leaderboard=[each.standing for each in board],
            proposals=[draw.proposed for draw in self._explorer.history],
            n_search_rows=len(self._explored),
        )


def _around(candidate: Candidate) -> Space:
    axes = candidate.space
    return {
        name: Range(value_at(axes[name], at - _REACH), value_at(axes[name], at + _REACH))
        for name, at in candidate.proposal.positions.items()
    }
