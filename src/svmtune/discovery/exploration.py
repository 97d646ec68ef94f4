"""The reward loop: the controller proposes formulas, and each is scored on one kernel matrix."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple, Protocol

import numpy as np

from svmtune.discovery.grammars import Grammar, Proposal
from svmtune.kernels.catalogue import WRITTEN_OUT
from svmtune.kernels.formula.kernel import FormulaKernel
from svmtune.kernels.formula.parser import MAX_LENGTH
from svmtune.kernels.formula.tree import Node, variable
from svmtune.search.job import Job, Listed, Trial, best_trial
from svmtune.search.log import TrialLog
from svmtune.search.space import Axis, Level, Params, Range, Space, level_of, value_at
from svmtune.tuning.data import CVData
from svmtune.tuning.formula_ranges import Pairs, formula_space
from svmtune.tuning.ranges import for_weights, in_target_units
from svmtune.tuning.request import Request
from svmtune.tuning.result import Proposed
from svmtune.tuning.stage import Stage

# Where C is tried, in a derived range and in one that the user gave.
_DERIVED_C, _GIVEN_C = (3 / 16, 6 / 16, 9 / 16), (0.125, 0.375, 0.625, 0.875)
_PAIRS = 24  # They place a constant well enough, since its levels are far apart.
_STEPS_A_ROW = 100
_BATCH, _MOST_PROMOTED, _LEADERS = 20, 2, 10
_CLEAR_GAIN = 4  # In the cost of one operation.
_LONGEST = MAX_LENGTH * 3 // 4  # Its constants are still to be written in.

Choices = tuple[int, ...]
_Entry = tuple[Proposal, Space, Job]


@dataclass(frozen=True)
class Candidate:
    """A proposal that has been scored."""

    proposal: Proposal
    space: Space  # The ranges of its constants.
    trial: Trial  # At its best C. The parameters hold its constants too.
    reward: float
    is_on_all_rows: bool

    @property
    def merit(self) -> tuple[int, float]:
        """What candidates are ranked by. A reward on few rows does not compare with one on all."""
        return self.is_on_all_rows, self.reward

    @property
    def model(self) -> tuple[float, float]:
        """Formulas with the same score and number of support vectors pass for one model."""
        return round(self.trial.score, 4), self.trial.n_support

    @property
    def formula(self) -> str:
        return str(self.proposal.shape.bind(self.trial.params))


class Controller(Protocol):
    """Proposes formulas as a grammar's choices, and is told how they scored."""

    def ask(self, count: int) -> list[Choices]: ...

    def tell(self, candidates: Sequence[Candidate]) -> None: ...


class Draw(NamedTuple):
    """One proposal, as the history lists it."""

    batch: int
    candidate: Candidate

    @property
    def proposed(self) -> Proposed:
        trial = self.candidate.trial
        return Proposed(
            batch=self.batch,
            formula=self.candidate.formula,
            reward=None if trial.failure else float(self.candidate.reward),
            failure=trial.failure,
            elapsed=trial.elapsed,
        )


def rounded(params: Params) -> Params:
    """The parameters with short constants, since those are written into formulas."""
    return {
        name: float(f"{value:.3g}") if level_of(name, value) == Level.KERNEL else value
        for name, value in params.items()
    }


def with_step_limit(stage: Stage) -> Stage:
    """The stage with a limit on each solve. A formula that needs more steps is useless."""
    largest_pair = int(np.sort(np.diff(stage.data.formulation.starts))[-2:].sum())
    return replace(stage, max_steps=_STEPS_A_ROW * largest_pair + 2000)


class Explorer:
    """Scores a controller's proposals on a few rows, and the best of them on all its rows."""

    def __init__(
        self, request: Request, data: CVData, grammar: Grammar, classics: Sequence[str]
    ) -> None:
        self._data, self._grammar = data, grammar
        self._pairs = Pairs(data.shared_features(request.recipe), _PAIRS)
        self._given = request.subspaces[0].axes  # The user's values for C and epsilon.
        self._loss = request.recipe.loss
        self._classics = [WRITTEN_OUT[name] for name in classics]
        self.history: list[Draw] = []
        self._candidates: dict[Node, Candidate] = {}  # By canonical form.
        self._forms: dict[Choices, Node] = {}
        self._models: set[tuple[float, float]] = set()  # Of the promoted, on the few rows.
        self._promoted: list[tuple[float, float]] = []  # The best: rewards on all rows and on few.

    def run(
        self,
        controller: Controller,
        logs: Sequence[TrialLog],
        n_candidates: int,
        length_cost: float,
        patience: int,
        on_batch: Callable[[], bool],
    ) -> None:
        """Draw, score and learn. The last log has all the rows, and one before it has few.

        Each operation in a formula takes `length_cost` off its reward. It ends early after
        `patience` proposals without a clear gain, or when `on_batch` returns False.
        """
        highest, gained_at = -np.inf, 0
        for number, start in enumerate(range(0, n_candidates, _BATCH)):
            draws = controller.ask(min(_BATCH, n_candidates - start))
            new = self._new(draws)
            self._score(new, logs[0], length_cost, is_on_all_rows=len(logs) == 1)
            if len(logs) > 1:
                self._promote(new, logs[1], length_cost)
            candidates = [self._candidates[self._forms[choices]] for choices in draws]
            self.history += [Draw(number, candidate) for candidate in candidates]
            controller.tell(candidates)
            if not on_batch():
                return
            best = max((each.reward for each in candidates if each.is_on_all_rows), default=-np.inf)
            if best > highest + _CLEAR_GAIN * length_cost:
                highest, gained_at = best, len(self.history)
            if len(self.history) - gained_at >= patience:
                return

    def leaders(self, count: int) -> list[Candidate]:
        """The best candidate of each of the best shapes. Of equals, the shortest comes first."""
        scored = [each for each in self._candidates.values() if not each.trial.failure]
        leaders: dict[Node, Candidate] = {}
        scored.sort(key=lambda each: each.merit, reverse=True)
        for _, equals in groupby(scored, key=lambda each: each.merit):
            for candidate in sorted(equals, key=lambda each: len(each.formula)):
                # Those enter the finals under their own names.
                shape = candidate.proposal.shape
                if str(shape.substitute({"a": variable("gamma")})) not in self._classics:
                    leaders.setdefault(shape, candidate)
            if len(leaders) >= count:
                break
        return [*leaders.values()][:count]

    def _new(self, draws: list[Choices]) -> dict[Node, _Entry]:
        """Formulas that are equal, or that were drawn before, are scored once."""
        new: dict[Node, _Entry] = {}
        for choices in dict.fromkeys(draw for draw in draws if draw not in self._forms):
            proposal = self._grammar.build(choices)
            if len(str(proposal.shape)) > _LONGEST:
                form, trial = proposal.shape, Trial({}, failure="The formula is too long.")
                self._candidates[form] = Candidate(proposal, {}, trial, -np.inf, False)
            else:
                space, job = self._job(proposal)
                form = FormulaKernel(proposal.shape.bind(job.params)).form(self._pairs.n_features)
                if form not in self._candidates:
                    new.setdefault(form, (proposal, space, job))
            self._forms[choices] = form
        return new

    def _promote(self, new: dict[Node, _Entry], log: TrialLog, length_cost: float) -> None:
        """Score on all rows the best of those that beat half the leaders on the few."""
        on_few = {form: self._candidates[form].reward for form in new}
        promoted: dict[Node, _Entry] = {}
        bar = np.median([few for _, few in self._promoted] or -np.inf)
        for form in sorted(new, key=on_few.__getitem__, reverse=True):
            model = self._candidates[form].model
            if on_few[form] > bar and model not in self._models and len(promoted) < _MOST_PROMOTED:
                self._models.add(model)
                promoted[form] = new[form]
        self._score(promoted, log, length_cost, is_on_all_rows=True)
        rewards = {(self._candidates[form].reward, on_few[form]) for form in promoted}
        self._promoted = sorted(rewards.union(self._promoted))[-_LEADERS:]

    def _score(
        self, entries: dict[Node, _Entry], log: TrialLog, length_cost: float, is_on_all_rows: bool
    ) -> None:
        n_before = len(log.results)
        try:
            log.run([replace(job, inner=copy(job.inner)) for _, _, job in entries.values()])
        finally:  # Those that were finished count, even if the search is stopped.
            results = zip(entries.items(), log.results[n_before:], strict=False)
            for (form, (proposal, space, _)), trials in results:
                if trials:
                    trial = _best_converged(trials)
                    reward = trial.score - length_cost * proposal.length
                    counts = is_on_all_rows and not trial.failure
                    self._candidates[form] = Candidate(proposal, space, trial, reward, counts)

    def _job(self, proposal: Proposal) -> tuple[Space, Job]:
        data, given = self._data, self._given
        space = formula_space(proposal.shape, self._pairs, proposal.ranges, proposal.positions)
        space = in_target_units(space, data.formulation, self._loss)
        space = for_weights(space, data.samples.weights) | given
        constants = {name: value_at(space[name], at) for name, at in proposal.positions.items()}
        values = _values(space["C"], _GIVEN_C if "C" in given else _DERIVED_C)
        settings = [{"C": value} for value in values]
        if "epsilon" in space:
            epsilons = _values(space["epsilon"], (0.5,))
            settings = [each | {"epsilon": epsilon} for each in settings for epsilon in epsilons]
        return space, Job(rounded(constants), Listed(settings), str(proposal.shape))


def _values(axis: Axis, positions: tuple[float, ...]) -> list[float]:
    return [value_at(axis, at) for at in positions] if isinstance(axis, Range) else [*axis]


def _best_converged(trials: list[Trial]) -> Trial:
    if converged := [trial for trial in trials if trial.converged]:
        return best_trial(converged)
    return replace(trials[0], failure=trials[0].failure or "The solver does not converge.")
