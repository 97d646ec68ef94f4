"""The controller and the verdict that a checkpoint of version 1 is resumed with."""

from collections.abc import Sequence

import numpy as np

from svmtune.discovery.controller import RecurrentController
from svmtune.discovery.exploration import Candidate, Choices
from svmtune.discovery.finals import Finalist
from svmtune.discovery.grammars import Grammar, PaperGrammar
from svmtune.discovery.verdict import Comparison

_ENTROPY_BONUS, _BASELINE_MEMORY, _ELITE_SHARE = 0.02, 0.8, 0.25


class PolicyGradientController(RecurrentController):
    """One step of REINFORCE for each batch."""

    def __init__(self, grammar: Grammar, random: np.random.Generator) -> None:
        self._is_paper = isinstance(grammar, PaperGrammar)
        super().__init__(grammar, random, 0.02 if self._is_paper else 0.01)
        self._models: set[tuple[float, float]] = set()
        self._baseline: float | None = None
        self._lowest = np.inf

    def ask(self, count: int) -> list[Choices]:
        self._batch = self.draw(count)
        return [*map(tuple, self._batch.choices.tolist())]

    def tell(self, candidates: Sequence[Candidate]) -> None:
        rewards, weights = np.array([each.reward for each in candidates]), np.zeros(len(candidates))
        counts = np.array([not self._is_paper or self._is_new(each) for each in candidates])
        if counts.sum() > 1:
            weights[counts] = (self._leads if self._is_paper else _elite)(rewards[counts])
        self.learn(self._batch, weights, _ENTROPY_BONUS)

    def _is_new(self, candidate: Candidate) -> bool:
        trial, n_before = candidate.trial, len(self._models)
        self._models.add((trial.score, trial.n_support))
        return bool(trial.failure) or len(self._models) > n_before

    def _leads(self, rewards: np.ndarray) -> np.ndarray:
        """The reward less its moving average. A failure earns the lowest reward seen so far."""
        self._lowest = min(self._lowest, rewards.min(where=np.isfinite(rewards), initial=np.inf))
        if self._lowest == np.inf:
            return np.zeros(len(rewards))
        rewards = np.maximum(rewards, self._lowest)
        baseline = rewards.mean() if self._baseline is None else self._baseline
        self._baseline = _BASELINE_MEMORY * baseline + (1 - _BASELINE_MEMORY) * rewards.mean()
        return (rewards - baseline) / (rewards.std() or 1.0)


def _elite(rewards: np.ndarray) -> np.ndarray:
    is_elite = rewards > np.quantile(rewards, 1 - _ELITE_SHARE, method="lower")
    return (is_elite - is_elite.mean()) / _ELITE_SHARE


def winner(comparison: Comparison, finalists: Sequence[Finalist]) -> Finalist:
    """The first classic kernel holds the title. The best may take it, and then the best formula."""
    classics = [each for each in finalists if each.is_classic]
    champion = classics[0] if classics else None
    for group in filter(None, (classics, [each for each in finalists if not each.is_classic])):
        best = max(group, key=lambda each: each.rewards.mean())
        if champion is None or (
            comparison.leads(best.rewards, champion.rewards, 1.5)
            and best.trial.score > champion.trial.score
        ):
            champion = best
    assert champion is not None
    return champion
