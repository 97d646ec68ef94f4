"""The option `threshold`: a given value, or a rule that chooses one on held-out outputs."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np

from svmtune.tuning.metrics import curve

# Of the weights of true and false positives, and of all positives and negatives.
_TO_MAXIMISE = {
    "accuracy": lambda tp, fp, p, n: (tp + n - fp) / (p + n),
    "balanced_accuracy": lambda tp, fp, p, n: (tp / p + 1 - fp / n) / 2,
    "f1": lambda tp, fp, p, n: 2 * tp / (p + tp + fp),
    "jaccard": lambda tp, fp, p, n: tp / (p + fp),
    "matthews_corrcoef": lambda tp, fp, p, n: (
        (tp * n - fp * p) / np.sqrt(p * n * (tp + fp) * (p + n - tp - fp)).clip(1e-300)
    ),
}


@dataclass(frozen=True)
class ThresholdRule:
    """What a `threshold=` asks for: a value, a metric to maximise, or a recall or precision."""

    metric: str | None
    level: float | None
    pos_label: Any

    @classmethod
    def of(cls, threshold: Any, pos_label: Any, is_calibrated: bool) -> Self | None:
        if threshold is None:
            return None
        if isinstance(threshold, Real) and math.isfinite(threshold):
            if is_calibrated and not 0 < float(threshold) < 1:
                raise ValueError(
                    "The model gives probabilities, so threshold is a probability, from 0 to 1; "
                    f"got {threshold}."
                )
            return cls(None, float(threshold), pos_label)
        metric, _, level = str(threshold).partition("=")
        if threshold in [*_TO_MAXIMISE]:
            return cls(metric, None, pos_label)
        is_number = level.replace(".", "", 1).isdecimal()
        if metric in ("recall", "precision") and is_number and 0 < float(level) <= 1:
            return cls(metric, float(level), pos_label)
        raise ValueError(
            f"threshold must be a number, a metric to maximise ({', '.join(_TO_MAXIMISE)}), or a "
            f"wanted level such as 'recall=0.8' or 'precision=0.9'; got {threshold!r}."
        )

    def positive(self, labels: np.ndarray) -> int:
        """The position of the positive class, or an error if these classes take no threshold."""
        classes = labels.tolist()
        if len(classes) != 2:
            raise ValueError(f"A threshold is for two classes, and there are {len(classes)}.")
        return 1 if self.pos_label is None else classes.index(self.pos_label)

    def chosen(self, is_true: np.ndarray, outputs: np.ndarray, weights: np.ndarray | None) -> float:
        """The value that does best on held-out outputs, halfway between two of them."""
        values, tp, fp = curve(is_true, outputs, weights)
        if not (tp[-1] and fp[-1]):
            raise ValueError("A threshold cannot be chosen: the held-out rows lack a class.")
        if self.metric == "recall":
            best = (tp / tp[-1] >= self.level).argmax()
        elif self.metric == "precision":
            precisions = tp / (tp + fp)
            if not (is_enough := precisions >= self.level).any():
                raise ValueError(
                    f"No threshold gives a precision of {self.level:g}; the highest on held-out "
                    f"rows is {precisions.max():.3f}."
                )
            best = (tp * is_enough).argmax()
        else:
            best = _TO_MAXIMISE[str(self.metric)](tp, fp, tp[-1], fp[-1]).argmax()
        return float(values[best : best + 2].mean())
