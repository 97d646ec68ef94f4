"""Controllers: they draw formulas as sequences of choices, and may learn from the rewards."""

from bisect import bisect_left
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from svmtune.discovery.exploration import Candidate, Choices
from svmtune.discovery.grammars import Grammar
from svmtune.discovery.network import HIDDEN, Batch, Network, new_weights

_LEARNING_RATE, _ENTROPY_BONUS = 0.02, 0.2
_REINFORCE_ENTROPY_BONUS, _BASELINE_MEMORY = 0.02, 0.8
_QUEUE = 10  # The best formulas, on which the network is trained.
_DRAWS_A_PROPOSAL = 10
_BEST_KEPT, _LATEST_KEPT = 200, 200  # For the critic, whose time is cubic in their number.
_NOISE, _LENGTH_SCALE = 0.1, 0.6


class _Drawn(NamedTuple):
    choices: Choices
    parts: frozenset[Hashable]


class RandomController:
    """Every allowed option is as likely as any other."""

    def __init__(self, grammar: Grammar, random: np.random.Generator) -> None:
        self._grammar, self._random = grammar, random

    def draw(self, count: int) -> Batch:
        choices, state = np.zeros((count, len(self._grammar.sizes)), int), np.zeros((count, HIDDEN))
        batch = Batch(choices, [])
        for step in range(choices.shape[1]):
            batch.masks.append(mask := self._grammar.allowed(choices[:, :step]))
            state, logits = self._logits(state, batch, step)
            # The largest logit after adding Gumbel noise is a draw from the softmax.
            noisy = logits + self._random.gumbel(size=mask.shape)
            choices[:, step] = np.where(mask, noisy, -np.inf).argmax(axis=1)
        return batch

    def ask(self, count: int) -> list[Choices]:
        return [*map(tuple, self.draw(count).choices.tolist())]

    def tell(self, candidates: Sequence[Candidate]) -> None:
        """It learns nothing."""

    def _logits(self, state: np.ndarray, batch: Batch, step: int) -> tuple[Any, Any]:
        return state, 0.0


class RecurrentController(RandomController):
    """It draws from a network, which starts as the random controller."""

    def __init__(self, grammar: Grammar, random: np.random.Generator) -> None:
        super().__init__(grammar, random)
        self.network = Network(grammar.sizes, new_weights(grammar.sizes, random), _LEARNING_RATE)

    def _logits(self, state: np.ndarray, batch: Batch, step: int) -> tuple[Any, Any]:
        advanced = self.network.advance(state, batch, step)
        return advanced.state, advanced.logits


class GuidedController(RecurrentController):
    """It is trained on the best formulas so far, and a critic picks among its draws.

    The training is that of Abolafia and others (2018). The critic is a Gaussian process.
    """

    def __init__(self, grammar: Grammar, random: np.random.Generator) -> None:
        super().__init__(grammar, random)
        self._asked: list[_Drawn] = []
        self._known: set[frozenset[Hashable]] = set()
        # One formula for each model, or the network would learn endless disguises of one.
        self._models: dict[Hashable, tuple[tuple[int, float], _Drawn]] = {}

    def ask(self, count: int) -> list[Choices]:
        draws = super().ask(_DRAWS_A_PROPOSAL * count)
        drawn = [_Drawn(made, self._grammar.parts(made)) for made in draws]
        new = [*{each.parts: each for each in drawn if each.parts not in self._known}.values()]
        # A few bypass the critic, so that it learns of its own mistakes.
        if (rest := new[count // 5 :]) and len(self._models) > 1:
            new[count // 5 :] = [rest[k] for k in np.argsort(-self._promise(rest), kind="stable")]
        self._asked = (new + drawn)[:count]
        self._known |= {each.parts for each in self._asked}
        return [each.choices for each in self._asked]

    def tell(self, candidates: Sequence[Candidate]) -> None:
        for drawn, each in zip(self._asked, candidates, strict=True):
            model = drawn.parts if each.trial.failure else each.model
            if model not in self._models or each.merit > self._models[model][0]:
                self._models[model] = each.merit, drawn
        ranked = sorted(self._models.items(), key=lambda item: item[1][0], reverse=True)
        kept = {*[*self._models][-_LATEST_KEPT:], *(model for model, _ in ranked[:_BEST_KEPT])}
        self._models = {model: each for model, each in self._models.items() if model in kept}
        queue = [each for _, each in ranked[: min(_QUEUE, len(ranked) // 4)]]
        if best := [drawn for (_, reward), drawn in queue if reward > -np.inf]:
            choices = np.array([each.choices for each in best])
            masks = [self._grammar.allowed(choices[:, :step]) for step in range(choices.shape[1])]
            self.network.learn(Batch(choices, masks), np.ones(len(best)), _ENTROPY_BONUS)

    def _promise(self, new: list[_Drawn]) -> np.ndarray:
        """The critic's estimate of how each would rank, plus one standard deviation."""
        merits, known = zip(*self._models.values(), strict=True)
        ordered = sorted(merits)
        # Squared, since the order of the good formulas matters most.
        targets = np.array([bisect_left(ordered, merit) for merit in merits]) ** 2.0
        targets = (targets - targets.mean()) / (targets.std() or 1.0)
        kernel = self._similarities([*known, *new], len(known))
        factor = np.linalg.cholesky(kernel[:, : len(known)] + _NOISE * np.eye(len(known)))
        columns = np.column_stack([targets, kernel[:, len(known) :]])
        fitted, across = np.hsplit(solve_triangular(factor, columns, lower=True), [1])
        return (fitted * across).sum(axis=0) + np.sqrt(1 - (across**2).sum(axis=0))

    def _similarities(self, formulas: list[_Drawn], n_rows: int) -> np.ndarray:
        """Of the first few formulas to all: it falls with the parts that two do not share."""
        numbers: dict[Hashable, int] = {}
        rows = [[numbers.setdefault(part, len(numbers)) for part in f.parts] for f in formulas]
        has = np.zeros((len(rows), len(numbers)))
        for row, own in zip(has, rows, strict=True):
            row[own] = 1
        sizes = has.sum(axis=1)
        unshared = sizes[:n_rows, None] + sizes - 2 * has[:n_rows] @ has.T
        return np.exp(-unshared / (_LENGTH_SCALE * len(self._grammar.sizes)))


class ReinforceController(RecurrentController):
    """The paper's training: one step of plain policy gradient (REINFORCE) for each batch."""

    def __init__(self, grammar: Grammar, random: np.random.Generator) -> None:
        super().__init__(grammar, random)
        self._models: set[tuple[float, float]] = set()
        self._baseline: float | None = None
        self._lowest_reward = np.inf

    def ask(self, count: int) -> list[Choices]:
        self._batch = self.draw(count)
        return [*map(tuple, self._batch.choices.tolist())]

    def tell(self, candidates: Sequence[Candidate]) -> None:
        rewards = np.array([each.reward for each in candidates])
        # A model earns its reward once, or the network would learn endless disguises of one.
        is_new = np.array([self._is_new(each) for each in candidates])
        advantages = np.zeros(len(candidates))
        if is_new.sum() > 1:
            advantages[is_new] = self._advantages(rewards[is_new])
        self.network.learn(self._batch, advantages, _REINFORCE_ENTROPY_BONUS)

    def _is_new(self, candidate: Candidate) -> bool:
        model = candidate.trial.score, candidate.trial.n_support
        is_new = bool(candidate.trial.failure) or model not in self._models
        self._models.add(model)
        return is_new

    def _advantages(self, rewards: np.ndarray) -> np.ndarray:
        """The rewards less their moving average. A failure earns the lowest reward seen so far."""
        lowest = rewards.min(where=np.isfinite(rewards), initial=np.inf)
        self._lowest_reward = min(self._lowest_reward, lowest)
        if self._lowest_reward == np.inf:
            return np.zeros(len(rewards))
        rewards = np.maximum(rewards, self._lowest_reward)
        baseline = rewards.mean() if self._baseline is None else self._baseline
        self._baseline = _BASELINE_MEMORY * baseline + (1 - _BASELINE_MEMORY) * rewards.mean()
        return (rewards - baseline) / (rewards.std() or 1.0)
