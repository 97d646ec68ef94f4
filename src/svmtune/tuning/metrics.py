"""Metrics of a model's predictions. Higher is better.

The common ones are computed here, since a call to one of scikit-learn's takes as long as a small
solve. Each gives the value of scikit-learn's scorer of the same name.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from svmtune.data.folds import Split
from svmtune.data.samples import Samples
from svmtune.messages import amount, option
from svmtune.model.predictions import Predictions, no_probabilities
from svmtune.wild import tamed

SINGLE = "score"  # The name of a metric that has none, and of the only one in `cv_results_`.
OF_ABSOLUTE_ERRORS = ("neg_mean_absolute_error", "neg_median_absolute_error")


Metric = Callable[[Predictions], float]
# By name. The first is the one that a search follows.
Metrics = Mapping[str, Metric]


def accuracy(predicted: Predictions) -> float:
    _classes(predicted)
    return predicted.mean(predicted.values() == predicted.truth)


def r2(predicted: Predictions) -> float:
    truth = predicted.truth
    if len(truth) < 2:
        return np.nan
    error = predicted.mean((truth - predicted.values()) ** 2)
    variance = predicted.mean((truth - predicted.mean(truth)) ** 2)
    return 1 - error / variance if variance > 0 else float(error == 0)


def _error(power: int, root: float, predicted: Predictions) -> float:
    errors = np.abs(predicted.truth.astype(float) - predicted.values().astype(float))
    return -(predicted.mean(errors**power) ** root)


def _classes(predicted: Predictions) -> np.ndarray:
    if predicted.classes is None:
        raise ValueError("it is a metric of classes, and this is regression.")
    return predicted.classes


def _counts(predicted: Predictions) -> np.ndarray:
    """For each true or predicted class: the weight of its hits, its rows and its guesses."""
    _classes(predicted)
    truth, values, weights = predicted.truth, predicted.values(), predicted.weights
    labels, codes = np.unique(np.concatenate([truth, values]), return_inverse=True)
    true, guessed = codes.reshape(2, -1)
    hits = (true == guessed) * (1 if weights is None else weights)
    parts = (true, hits), (true, weights), (guessed, weights)
    return np.array([np.bincount(each, size, len(labels)) for each, size in parts], float)


def _positive(predicted: Predictions, label: Any) -> Any:
    classes = _classes(predicted).tolist()
    if len(classes) > 2:
        raise ValueError(
            "it is for two classes, and the target is multiclass. Use one that averages over "
            "them, such as f1_macro or roc_auc_ovr."
        )
    if label is not None and label not in classes:
        raise ValueError(
            f"pos_label={label!r} is not a valid label: the classes are {classes}. Name one with "
            f"{option('pos_label')}."
        )
    return classes[-1] if label is None else label


def _ratio(part: Any, whole: Any) -> Any:
    return part / np.where(whole > 0, whole, 1)


# Of a class's hits, rows and guesses.
_RATIOS: dict[str, Callable[..., Any]] = {
    "precision": lambda hits, rows, guesses: _ratio(hits, guesses),
    "recall": lambda hits, rows, guesses: _ratio(hits, rows),
    "f1": lambda hits, rows, guesses: _ratio(2 * hits, rows + guesses),
    "jaccard": lambda hits, rows, guesses: _ratio(hits, rows + guesses - hits),
}


def _of_one_class(name: str, predicted: Predictions, positive: Any = 1) -> float:
    label = _positive(predicted, positive)
    is_true, is_guessed = predicted.truth == label, predicted.values() == label
    return float(_RATIOS[name](*map(predicted.mean, (is_true & is_guessed, is_true, is_guessed))))


def _averaged(name: str, average: str, predicted: Predictions) -> float:
    counts = _counts(predicted)
    weights = counts[1] if average == "weighted" else None
    return float(np.average(_RATIOS[name](*counts), weights=weights))


def _likelihood_ratio(sign: int, predicted: Predictions, positive: Any = None) -> float:
    label = _positive(predicted, positive)
    is_true, is_said = predicted.truth == label, (predicted.values() == label) == (sign > 0)
    above = predicted.mean(is_true & is_said) * predicted.mean(~is_true)
    below = predicted.mean(~is_true & is_said) * predicted.mean(is_true)
    return sign * above / below if below else np.nan


def _balanced_accuracy(predicted: Predictions) -> float:
    hits, rows, _ = _counts(predicted)
    return float(np.mean(hits[rows > 0] / rows[rows > 0]))


def _matthews(predicted: Predictions) -> float:
    hits, rows, guesses = _counts(predicted)
    total = rows.sum()
    spread = (total**2 - rows @ rows) * (total**2 - guesses @ guesses)
    is_one_sided = min(np.count_nonzero(rows), np.count_nonzero(guesses)) < 2
    return 0.0 if is_one_sided else float((hits.sum() * total - rows @ guesses) / np.sqrt(spread))


def curve(is_true: np.ndarray, values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """For each distinct value, falling: it, and the weight of true and false rows that reach it."""
    order = np.argsort(-values, kind="stable")
    ends = np.flatnonzero(np.diff(values[order], append=-np.inf))
    sides = (
        side[order] * (1 if weights is None else weights[order]) for side in (is_true, ~is_true)
    )
    return np.array([values[order][ends], *(np.cumsum(side)[ends] for side in sides)])


def _roc_auc(predicted: Predictions) -> float:
    is_true = predicted.truth == _positive(predicted, None)
    _, hits, false = curve(is_true, predicted.decisions(), predicted.weights)
    if not (hits[-1] and false[-1]):
        return np.nan
    return float(np.trapezoid(np.r_[0, hits], np.r_[0, false]) / (hits[-1] * false[-1]))


def _average_precision(predicted: Predictions, positive: Any = 1) -> float:
    classes, decisions = _classes(predicted), predicted.decisions()
    if len(classes) == 2:
        label = _positive(predicted, positive)
        classes, decisions = (
            np.array([label]),
            decisions[:, None] * (1 if label == classes[1] else -1),
        )
    areas = []
    for label, values in zip(classes, decisions.T, strict=True):
        _, hits, false = curve(predicted.truth == label, values, predicted.weights)
        areas.append(_ratio(np.diff(hits, prepend=0) @ _ratio(hits, hits + false), hits[-1]))
    return float(np.mean(areas))


def _log_loss(predicted: Predictions) -> float:
    is_own, least = predicted.truth[:, None] == _classes(predicted), np.finfo(float).eps
    return predicted.mean(np.log((predicted.probabilities() * is_own).sum(axis=1).clip(least)))


def _brier(predicted: Predictions) -> float:
    is_own = predicted.truth[:, None] == _classes(predicted)
    squares = ((predicted.probabilities() - is_own) ** 2).sum(axis=1)
    return -predicted.mean(squares) / (2 if is_own.shape[1] == 2 else 1)


# These take the label of the positive class.
ABOUT_ONE_CLASS: dict[str, Callable[..., float]] = {
    **{name: partial(_of_one_class, name) for name in _RATIOS},
    "average_precision": _average_precision,
    "positive_likelihood_ratio": partial(_likelihood_ratio, 1),
    "neg_negative_likelihood_ratio": partial(_likelihood_ratio, -1),
}
OWN_METRICS: Metrics = {
    "accuracy": accuracy,
    "balanced_accuracy": _balanced_accuracy,
    "matthews_corrcoef": _matthews,
    "roc_auc": _roc_auc,
    "neg_log_loss": _log_loss,
    "neg_brier_score": _brier,
    **ABOUT_ONE_CLASS,
    **{f"{n}_{a}": partial(_averaged, n, a) for n in _RATIOS for a in ("macro", "weighted")},
    "r2": r2,
    "neg_mean_absolute_error": partial(_error, 1, 1),
    "neg_mean_squared_error": partial(_error, 2, 1),
    "neg_root_mean_squared_error": partial(_error, 2, 0.5),
}


def best_constant(metric: str, y: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """A regression's baseline: the median for absolute errors, or a mean that ignores wild ones."""
    if metric not in OF_ABSOLUTE_ERRORS:
        return np.average(tamed(y), axis=0, weights=weights)
    weights = np.ones(len(y)) if weights is None else weights
    # Where the weight splits evenly between two values, the median is halfway, as NumPy's is.
    lower, upper = (
        sign * np.quantile(sign * y, 0.5, axis=0, weights=weights, method="inverted_cdf")
        for sign in (1.0, -1.0)
    )
    return (lower + upper) / 2


def shown(metric: str, score: float) -> str:
    """A score as people read it."""
    if metric == "r2":  # A baseline's is about zero, and its further digits are noise.
        score = round(score, 4) + 0.0
    return f"{score:.2%}" if metric.endswith("accuracy") else amount(score, 4)


def rehearse(
    metrics: Metrics,
    samples: Samples,
    splits: Sequence[Split],
    classes: np.ndarray | None,
    on_probabilities: Callable[[], object] | None = None,
) -> list[float]:
    """Score made-up predictions on every fold, so that a metric that cannot work fails at once.

    The predictions have probabilities only if `on_probabilities` is given. It is called whenever a
    metric asks for them.
    """
    scores, random, ordered = [], np.random.RandomState(0), np.sort(samples.y, axis=0)
    for fold, (_, rows) in enumerate(splits):
        predicted = _made_up(samples, rows, classes, ordered, random, on_probabilities)
        for name, metric in metrics.items():
            try:
                with warnings.catch_warnings(action="ignore"):
                    scores.append(metric(predicted))
            except (ValueError, AttributeError, TypeError) as error:
                raise ValueError(_refusal(fold, predicted, name, str(error))) from error
            if np.isnan(scores[-1]):
                reason = "it is undefined there. Use fewer folds, or another metric."
                raise ValueError(_refusal(fold, predicted, name, reason))
    return scores


def _refusal(fold: int, predicted: Predictions, metric: str, reason: str) -> str:
    count, classes = len(predicted.truth), predicted.classes
    words = f"Fold {fold}, with {count:,} held-out row{'s' * (count > 1)}, "
    words += f"cannot be scored by {metric}: {reason}"
    if classes is not None and len(absent := np.setdiff1d(classes, predicted.truth)):
        words += f" The fold holds out no row of the class {absent.tolist()[0]!r}."
    return words


def _made_up(
    samples: Samples,
    rows: np.ndarray,
    classes: np.ndarray | None,
    ordered: np.ndarray,
    random: np.random.RandomState,
    on_probabilities: Callable[[], object] | None,
) -> Predictions:
    """Predictions on which different metrics give different scores.

    A checkpoint tells scorers apart by those scores. So the errors are lopsided, or precision would
    equal recall, and the margins are of all sizes.
    """
    values = samples.y[rows]
    guesses = np.prod(random.random_sample((2, len(values[::2]))), axis=0)
    values[::2] = ordered[(guesses * len(ordered)).astype(int)]
    width = values[0].size if classes is None else 1 if len(classes) == 2 else len(classes)
    noise = 8 * np.prod(random.random_sample((2, len(rows), width)) * 2 - 1, axis=0)

    def probabilities() -> np.ndarray:
        assert on_probabilities
        on_probabilities()
        odds = np.exp(noise if width > 1 else noise * [0, 1])
        return odds / odds.sum(axis=1, keepdims=True)

    return Predictions(
        samples=samples,
        rows=rows,
        classes=classes,
        values=lambda: values,
        decisions=lambda: noise[:, 0] if width == 1 else noise,
        probabilities=probabilities if on_probabilities else no_probabilities,
        leads=lambda: noise[:, 0],
    )


def is_of_margins(name: str) -> bool:
    """Whether the metric reads margins or probabilities, so that no threshold changes it."""
    return (
        name.startswith(("roc_auc", "average_precision")) or "log_loss" in name or "brier" in name
    )


def has_name(metric: Metric) -> bool:
    """Whether it is a metric that is known by name, and not a user's function."""
    return bool(getattr(metric, "name", True))
