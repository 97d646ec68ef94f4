"""What the controller is rewarded with, and how rewards become advantages."""

import numpy as np

from svmtune.evaluation.metrics import Answers

# As a share of the typical lead.
_SOFTNESS = 0.1
_BASELINE_MEMORY = 0.8
_ELITE_SHARE = 0.25


def smooth_accuracy(answers: Answers) -> float:
    """Accuracy in which a row near the boundary counts in part, so that it is less noisy."""
    leads = answers.leads()
    width = _SOFTNESS * np.abs(leads).mean() or 1.0
    return float(np.average((1 + np.tanh(leads / (2 * width))) / 2, weights=answers.weights))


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
