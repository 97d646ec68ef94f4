"""The reward loop: the controller proposes formulas, and each is scored on one kernel matrix."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from svmtune.discovery.controller import RandomController
from svmtune.discovery.grammars import Proposal
from svmtune.discovery.methods import Method
from svmtune.kernels.catalogue import WRITTEN_OUT
from svmtune.kernels.formula.kernel import FormulaKernel
from svmtune.kernels.formula.tree import Node, variable
from svmtune.search.job import Job, Listed, Trial, best_trial
from svmtune.search.log import TrialLog
from svmtune.search.space import Axis, Params, Range, Space, value_at
from svmtune.tuning.config import SearchConfig
from svmtune.tuning.data import CVData
from svmtune.tuning.formula_ranges import formula_space
from svmtune.tuning.ranges import for_weights, in_target_units
from svmtune.tuning.result import Proposed

# Where C is tried, in a derived range and in one that the user gave.
_DERIVED_C, _GIVEN_C = (3 / 16, 6 / 16, 9 / 16), (0.125, 0.375, 0.625, 0.875)
_STEPS_A_ROW = 100


@dataclass(frozen=True)
class Candidate:
    """A proposal that has been scored."""

    proposal: Proposal
    space: Space  # The ranges of its constants.
    trial: Trial  # At its best C. The parameters hold its constants too.
    reward: float

    @property
    def formula(self) -> str:
        return str(self.proposal.shape.bind(self.trial.params))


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
            reward=None if trial.failure else self.candidate.reward,
            failure=trial.failure,
            elapsed=trial.elapsed,
        )


def rounded(params: Params) -> Params:
    """The parameters with short constants, since those are written into formulas."""
    return {
        name: value if name in ("C", "epsilon") else float(f"{value:.3g}")
        for name, value in params.items()
    }


def with_step_limit(config: SearchConfig, data: CVData) -> SearchConfig:
    """The configuration with a limit on each solve. A formula that needs more is useless."""
    largest_pair = int(np.sort(np.diff(data.formulation.starts))[-2:].sum())
    return replace(config, max_steps=_STEPS_A_ROW * largest_pair + 2000)


class Explorer:
    """Scores a controller's proposals, and teaches it with their rewards."""

    def __init__(self, config: SearchConfig, data: CVData, method: Method) -> None:
        self._data, self._features, self._method = data, data.typical_features(config), method
        self._given = config.subspaces[0].axes  # The user's values for C and epsilon.
        self._classics = [WRITTEN_OUT[name] for name in method.classics]
        self.history: list[Draw] = []
        self._candidates: dict[Node, Candidate] = {}  # By canonical form.
        self._models: set[tuple[float, float]] = set()
        self._known: dict[tuple[int, ...], Candidate] = {}

    def run(
        self,
        controller: RandomController,
        log: TrialLog,
        n_candidates: int,
        length_cost: float,
        on_batch: Callable[[], None],
    ) -> None:
        """Draw, score and learn. Each operation in a formula takes `length_cost` off its reward."""
        method, advantages = self._method, self._method.advantages()
        for number, start in enumerate(range(0, n_candidates, method.batch_size)):
            batch = controller.draw(min(method.batch_size, n_candidates - start))
            candidates = self._score([*map(tuple, batch.choices.tolist())], log, length_cost)
            self.history += [Draw(number, candidate) for candidate in candidates]
            rewards = np.array([candidate.reward for candidate in candidates])
            counts = np.array([method.learns_from_repeats or self._is_new(c) for c in candidates])
            weights = np.zeros(len(rewards))
            weights[counts] = advantages(rewards[counts]) if counts.sum() > 1 else 0
            controller.learn(batch, weights, method.entropy_bonus)
            on_batch()

    def leaders(self, count: int) -> list[Candidate]:
        """The best candidate of each of the best shapes. Of equals, the shortest comes first."""
        scored = [each for each in self._candidates.values() if not each.trial.failure]
        leaders: dict[Node, Candidate] = {}
        for candidate in sorted(scored, key=lambda each: (-each.reward, len(each.formula))):
            # Those enter the finals under their own names.
            shape = candidate.proposal.shape
            if str(shape.substitute({"a": variable("gamma")})) not in self._classics:
                leaders.setdefault(shape, candidate)
            if len(leaders) == count:
                break
        return [*leaders.values()]

    def _is_new(self, candidate: Candidate) -> bool:
        """Formulas with the same score and number of support vectors pass for one model."""
        trial, n_before = candidate.trial, len(self._models)
        self._models.add((trial.score, trial.n_support))
        return bool(trial.failure) or len(self._models) > n_before

    def _score(
        self, draws: list[tuple[int, ...]], log: TrialLog, length_cost: float
    ) -> list[Candidate]:
        """Formulas that are equal, or that were drawn before, are scored once."""
        forms: dict[tuple[int, ...], Node] = {}
        new: dict[Node, tuple[Proposal, Space, Job]] = {}
        for choices in dict.fromkeys(draw for draw in draws if draw not in self._known):
            proposal = self._method.grammar.build(choices)
            space, job = self._job(proposal)
            kernel = FormulaKernel(proposal.shape.bind(job.params))
            forms[choices] = form = kernel.form(self._features.shape[1])
            if form not in self._candidates:
                new.setdefault(form, (proposal, space, job))
        n_before = len(log.results)
        try:
            log.run([job for _, _, job in new.values()])
        finally:  # Those that were finished count, even if the search is stopped.
            results = zip(new.items(), log.results[n_before:], strict=False)
            for (form, (proposal, space, _)), trials in results:
                if trials:
                    trial = _best_converged(trials)
                    reward = trial.score - length_cost * proposal.length
                    self._candidates[form] = Candidate(proposal, space, trial, reward)
        self._known |= {choices: self._candidates[form] for choices, form in forms.items()}
        return [self._known[choices] for choices in draws]

    def _job(self, proposal: Proposal) -> tuple[Space, Job]:
        data, given = self._data, self._given
        space = formula_space(proposal.shape, self._features, proposal.ranges, proposal.positions)
        space = for_weights(in_target_units(space, data.formulation), data.samples.weights) | given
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
