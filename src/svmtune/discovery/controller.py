"""Controllers: they draw formulas as sequences of choices, and may learn from the rewards."""

from typing import Any, NamedTuple

import autograd.numpy as anp
import numpy as np
from autograd import grad

from svmtune.discovery.grammars import Grammar
from svmtune.tuning.metrics import Predictions

Weights = dict[str, Any]
_HIDDEN = 32
_MASKED = -1e9
# Adam's memories of the gradient and of its square.
_MOMENTUM, _SQUARES_MOMENTUM = 0.9, 0.999

# As a share of the typical lead.
_SOFTNESS = 0.1
_BASELINE_MEMORY = 0.8
_ELITE_SHARE = 0.25


class Batch(NamedTuple):
    choices: np.ndarray  # (formulas, choices)
    masks: list[np.ndarray]  # For each choice: (formulas, options).


class RandomController:
    """Every allowed option is as likely as any other."""

    def __init__(self, grammar: Grammar, random: np.random.Generator) -> None:
        self._grammar, self._random = grammar, random

    def draw(self, count: int) -> Batch:
        choices, masks = np.zeros((count, len(self._grammar.sizes)), int), []
        state = np.zeros((count, _HIDDEN))
        for step in range(choices.shape[1]):
            masks.append(
                np.array([self._grammar.allowed(made[:step].tolist()) for made in choices])
            )
            state, logits = self._logits(state, choices, step)
            # The largest logit after adding Gumbel noise is a draw from the softmax.
            noisy = logits + self._random.gumbel(size=masks[-1].shape)
            choices[:, step] = np.where(masks[-1], noisy, -np.inf).argmax(axis=1)
        return Batch(choices, masks)

    def learn(self, batch: Batch, advantages: np.ndarray, entropy_bonus: float) -> None:
        """It learns nothing."""

    def _logits(self, state: np.ndarray, choices: np.ndarray, step: int) -> tuple[Any, Any]:
        return state, 0.0


class RecurrentController(RandomController):
    """A GRU with a softmax for each choice, which is fed back as its next input."""

    def __init__(self, grammar: Grammar, random: np.random.Generator, learning_rate: float) -> None:
        super().__init__(grammar, random)
        self._learning_rate, self._n_updates = learning_rate, 0
        n_options = sum(grammar.sizes)
        self._starts = np.cumsum([0, *grammar.sizes])
        # With an output layer of zeros, it starts as the random controller.
        self.weights: Weights = {
            "inputs": random.normal(0, 1, (n_options + 1, 3 * _HIDDEN)),
            "recurrent": random.normal(0, _HIDDEN**-0.5, (_HIDDEN, 3 * _HIDDEN)),
            "outputs": np.zeros((_HIDDEN, n_options)),
            "biases": np.zeros(n_options),
        }
        self._moments = {name: np.zeros((2, *value.shape)) for name, value in self.weights.items()}

    def learn(self, batch: Batch, advantages: np.ndarray, entropy_bonus: float) -> None:
        """One step of Adam along the policy gradient."""
        gradients = grad(self.objective)(self.weights, batch, advantages, entropy_bonus)
        self._n_updates += 1
        for name, gradient in gradients.items():
            mean, squares = self._moments[name]
            mean += (1 - _MOMENTUM) * (gradient - mean)
            squares += (1 - _SQUARES_MOMENTUM) * (gradient**2 - squares)
            size = np.sqrt(squares / (1 - _SQUARES_MOMENTUM**self._n_updates)) + 1e-8
            self.weights[name] += (
                self._learning_rate * mean / (1 - _MOMENTUM**self._n_updates) / size
            )

    def objective(
        self, weights: Weights, batch: Batch, advantages: np.ndarray, entropy_bonus: float
    ) -> Any:
        """Its gradient is REINFORCE's estimate of the expected reward's, plus the entropy's."""
        state, total = np.zeros((len(advantages), _HIDDEN)), 0.0
        for step, mask in enumerate(batch.masks):
            state, logits = self._advance(weights, state, batch.choices, step)
            logits = anp.where(mask, logits, _MASKED)
            logits = logits - anp.max(logits, axis=1, keepdims=True)
            logs = logits - anp.log(anp.sum(anp.exp(logits), axis=1, keepdims=True))
            chosen = logs[np.arange(len(advantages)), batch.choices[:, step]]
            total += anp.dot(advantages, chosen) - entropy_bonus * anp.sum(anp.exp(logs) * logs)
        return total / len(advantages)

    def _logits(self, state: np.ndarray, choices: np.ndarray, step: int) -> tuple[Any, Any]:
        return self._advance(self.weights, state, choices, step)

    def _advance(
        self, weights: Weights, state: Any, choices: np.ndarray, step: int
    ) -> tuple[Any, Any]:
        previous = (
            self._starts[step - 1] + choices[:, step - 1] if step else np.full(len(choices), -1)
        )
        fed, kept = weights["inputs"][previous], anp.dot(state, weights["recurrent"])
        gates = 1 / (1 + anp.exp(-(fed + kept)[:, : 2 * _HIDDEN]))
        reset, update = gates[:, :_HIDDEN], gates[:, _HIDDEN:]
        fresh = anp.tanh(fed[:, 2 * _HIDDEN :] + reset * kept[:, 2 * _HIDDEN :])
        state = update * state + (1 - update) * fresh
        options = slice(self._starts[step], self._starts[step + 1])
        return state, anp.dot(state, weights["outputs"][:, options]) + weights["biases"][options]


def smooth_accuracy(predicted: Predictions) -> float:
    """Accuracy in which a row near the boundary counts in part, so that it is less noisy."""
    leads = predicted.leads()
    width = _SOFTNESS * np.abs(leads).mean() or 1.0
    return float(np.average((1 + np.tanh(leads / (2 * width))) / 2, weights=predicted.weights))


class PlainAdvantages:
    """The reward less its moving average. A failure earns the lowest reward seen so far."""

    def __init__(self) -> None:
        self._baseline: float | None = None
        self._lowest = np.inf

    def __call__(self, rewards: np.ndarray) -> np.ndarray:
        self._lowest = min(self._lowest, rewards.min(where=np.isfinite(rewards), initial=np.inf))
        if self._lowest == np.inf:
            return np.zeros(len(rewards))
        rewards = np.maximum(rewards, self._lowest)
        baseline = rewards.mean() if self._baseline is None else self._baseline
        self._baseline = _BASELINE_MEMORY * baseline + (1 - _BASELINE_MEMORY) * rewards.mean()
        return (rewards - baseline) / (rewards.std() or 1.0)


class EliteAdvantages:
    """Only the best of each batch are reinforced, since only the best formula will be used."""

    def __call__(self, rewards: np.ndarray) -> np.ndarray:
        threshold = np.quantile(rewards, 1 - _ELITE_SHARE, method="lower")
        is_elite = rewards > threshold
        return (is_elite - is_elite.mean()) / _ELITE_SHARE
