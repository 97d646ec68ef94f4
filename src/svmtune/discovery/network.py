"""The controller's recurrent network, and its policy gradient."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

Weights = dict[str, np.ndarray]
HIDDEN = 32
# Adam's memories of the gradient and of its square.
_MOMENTUM, _SQUARES_MOMENTUM = 0.9, 0.999


class Batch(NamedTuple):
    choices: np.ndarray  # (formulas, choices)
    masks: list[np.ndarray]  # For each choice: (formulas, options).


class _Step(NamedTuple):
    """One step of the network, with what its gradient needs."""

    fed: np.ndarray  # The options that were its input.
    before: np.ndarray
    reset: np.ndarray
    update: np.ndarray
    recalled: np.ndarray
    fresh: np.ndarray
    state: np.ndarray
    logits: np.ndarray


def new_weights(sizes: Sequence[int], random: np.random.Generator) -> Weights:
    """With an output layer of zeros, every option starts as likely as any other."""
    return {
        "inputs": random.normal(0, 1, (sum(sizes) + 1, 3 * HIDDEN)),
        "recurrent": random.normal(0, HIDDEN**-0.5, (HIDDEN, 3 * HIDDEN)),
        "outputs": np.zeros((HIDDEN, sum(sizes))),
        "biases": np.zeros(sum(sizes)),
    }


class Network:
    """A GRU with a softmax for each choice. It reads the last choice."""

    def __init__(self, sizes: Sequence[int], weights: Weights, learning_rate: float) -> None:
        self.weights, self._learning_rate, self._n_updates = weights, learning_rate, 0
        self._starts = np.cumsum([0, *sizes])
        self._moments = {name: np.zeros((2, *value.shape)) for name, value in weights.items()}

    def advance(self, state: np.ndarray, batch: Batch, step: int) -> _Step:
        """Read the choices before this step, and give the logits of its options."""
        weights, options = self.weights, self._options(step)
        fed = (
            self._starts[step - 1] + batch.choices[:, step - 1] if step else np.full(len(state), -1)
        )
        inputs = weights["inputs"][fed]
        kept = state @ weights["recurrent"]
        gates = (1 + np.tanh((inputs + kept)[:, : 2 * HIDDEN] / 2)) / 2
        reset, update, recalled = gates[:, :HIDDEN], gates[:, HIDDEN:], kept[:, 2 * HIDDEN :]
        fresh = np.tanh(inputs[:, 2 * HIDDEN :] + reset * recalled)
        after = update * state + (1 - update) * fresh
        logits = after @ weights["outputs"][:, options] + weights["biases"][options]
        return _Step(fed, state, reset, update, recalled, fresh, after, logits)

    def gradient(self, batch: Batch, advantages: np.ndarray, entropy_bonus: float) -> Weights:
        """REINFORCE's estimate of the expected reward's gradient, plus that of the entropy."""
        weights, state, steps = self.weights, np.zeros((len(advantages), HIDDEN)), []
        for number in range(len(batch.masks)):
            steps.append(self.advance(state, batch, number))
            state = steps[-1].state
        found = {name: np.zeros_like(value) for name, value in weights.items()}
        by_state = np.zeros_like(state)
        for number, step in reversed([*enumerate(steps)]):
            logs, options = log_chances(step.logits, batch.masks[number]), self._options(number)
            chances, is_chosen = np.exp(logs), np.eye(logs.shape[1])[batch.choices[:, number]]
            surprises = (chances * logs).sum(axis=1, keepdims=True) - logs
            by_logit = advantages[:, None] * (is_chosen - chances)
            by_logit = (by_logit + entropy_bonus * chances * surprises) / len(advantages)
            found["outputs"][:, options] = step.state.T @ by_logit
            found["biases"][options] = by_logit.sum(axis=0)
            by_state = by_state + by_logit @ weights["outputs"][:, options].T
            by_fresh = by_state * (1 - step.update) * (1 - step.fresh**2)
            by_gates = (
                by_fresh * step.recalled * step.reset * (1 - step.reset),
                by_state * (step.before - step.fresh) * step.update * (1 - step.update),
            )
            by_inputs = np.hstack([*by_gates, by_fresh])
            by_kept = np.hstack([*by_gates, by_fresh * step.reset])
            np.add.at(found["inputs"], step.fed, by_inputs)
            found["recurrent"] += step.before.T @ by_kept
            by_state = by_state * step.update + by_kept @ weights["recurrent"].T
        return found

    def learn(self, batch: Batch, advantages: np.ndarray, entropy_bonus: float) -> None:
        """One step of Adam along the policy gradient."""
        self._n_updates += 1
        for name, gradient in self.gradient(batch, advantages, entropy_bonus).items():
            mean, squares = self._moments[name]
            mean += (1 - _MOMENTUM) * (gradient - mean)
            squares += (1 - _SQUARES_MOMENTUM) * (gradient**2 - squares)
            size = np.sqrt(squares / (1 - _SQUARES_MOMENTUM**self._n_updates)) + 1e-8
            self.weights[name] += (
                self._learning_rate * mean / (1 - _MOMENTUM**self._n_updates) / size
            )

    def _options(self, step: int) -> slice:
        return slice(self._starts[step], self._starts[step + 1])


def log_chances(logits: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The log of a softmax. That of a masked option is very low, but finite."""
    logits = np.where(mask, logits, -1e9)
    logits -= logits.max(axis=1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
