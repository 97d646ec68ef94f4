"""The score to expect of the delivered model on new rows, from what the search has computed.

docs/expected-score.md explains the method, and says where its constants come from.
"""

import math
import warnings
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from svmtune.model.model import Model
from svmtune.model.predictions import Predictions
from svmtune.search.job import Trial, best_trial
from svmtune.svm.solvers import EXACT_ROWS
from svmtune.tuning.metrics import ABOUT_ONE_CLASS, has_name, is_of_margins
from svmtune.tuning.result import ExpectedScore, SearchResult
from svmtune.tuning.scoring import score_fold_of
from svmtune.workflow.held_out import HeldOutMargins
from svmtune.workflow.plan import Plan
from svmtune.workflow.refit import calibrated, with_threshold
from svmtune.workflow.scores import Z_95, RowScore, highest_possible, wilson_interval

_N_DRAWS = 200
# The share of Nadeau and Bengio's variance that moves candidates against each other. With all of
# it, the expected score on pure noise falls below chance.
_SELECTION_VARIANCE = 0.75
# The refit has more rows than a fold, so a model that learns will beat its folds. That cancels part
# of the optimism. What remains is the share of the baseline's error that is left, to this power.
_LEARNING_POWER = 3
# A score with no lower bound, or one from two folds, can swing so widely that noise of that size
# would make a poor candidate win. So the noise is held to this many times that of the leaders.
_MOST_NOISE, _N_LEADERS = 2, 10
_DECISION_PARTS = 5
_SHARES = ("accuracy", "precision", "recall", "f1", "jaccard", "roc_auc")


class _Measured(NamedTuple):
    """A cross-validated score of the delivered kind of model, with the search's optimism in it."""

    value: float
    baseline: float
    error: float  # The standard error, as if the folds were independent.
    reach: float  # Half the width of a 95% interval.


def needs_predictions(plan: Plan, model: Model) -> bool:
    """Whether the search's own scores are of another model than the one that is delivered."""
    decides_otherwise = plan.threshold or model.predicts_by_odds
    return plan.metric in plan.pooled or bool(decides_otherwise and not is_of_margins(plan.metric))


def expected_score(
    plan: Plan, result: SearchResult, model: Model, held: HeldOutMargins | None
) -> ExpectedScore:
    """The winner's held-out score, less what choosing it among many candidates has added."""
    measured = _measured(plan, result, model, held)
    perfect = 0.0 if plan.metric.startswith("neg_") else 1.0
    optimism = _optimism_of_search(plan, result, measured.error)
    if needs_predictions(plan, model):
        optimism *= _share_passed_on(result, measured)
    value, baseline = measured.value - optimism, measured.baseline
    if math.isfinite(baseline):
        if baseline < perfect and measured.value <= perfect:
            error_left = min((perfect - value) / (perfect - baseline), 1)
            value = measured.value - optimism * error_left**_LEARNING_POWER
        value = baseline + _beyond_chance(value - baseline, measured.error)
    low, high = value - measured.reach, value + measured.reach
    if count := _rows_behind_share(plan, model, held):  # Folds can agree by luck.
        value = min(max(value, 0), 1)
        ends = wilson_interval(value, count)
        low, high = max(min(ends[0], low), 0), max(ends[1], high)
    return ExpectedScore(value, low, min(high, highest_possible(plan.metric)), baseline)


def _is_share(metric: str) -> bool:
    return any(word in metric for word in _SHARES)


def _rows_behind_share(plan: Plan, model: Model, held: HeldOutMargins | None) -> int | None:
    """If the score is a share, such as accuracy or recall, how many rows it rests on."""
    data, name = plan.data, plan.metric
    if model.labels is None or not _is_share(name):
        return len(data) if name == "accuracy" else None
    y = data.samples.y if held is None else data.samples.y[np.unique(held.positions)]
    counts = np.unique(y, return_counts=True)[1]
    if name == "accuracy" or name.endswith(("_micro", "_weighted")):
        return len(y)
    if name == "precision" and held is not None:  # It may rest on a few rows that were picked.
        said = held.read_by(model, data.samples).values()
        counts = np.append(counts, [max(np.sum(said == label), 1) for label in model.labels])
    if name in ABOUT_ONE_CLASS or name == "roc_auc":
        return int(counts.min())
    return round(len(counts) ** 2 / (1 / counts).sum())  # It is a mean over the classes.


def _beyond_chance(lead: Any, error: float) -> Any:
    """A lead, shrunk to nothing if it is within its error and hardly at all if it is far beyond."""
    size = float(np.sum(np.square(lead)))
    return lead * -math.expm1(-size / (2 * error**2)) if error > 0 else lead


def _measured(
    plan: Plan, result: SearchResult, model: Model, held: HeldOutMargins | None
) -> _Measured:
    folds, baseline = result.best.fold_scores, result.summary.baseline
    if held is None:
        return _from_folds(plan, folds, float(folds.mean()), baseline)
    metric, is_pooled = plan.metrics[plan.metric], plan.metric in plan.pooled
    predicted = _delivered_predictions(plan, result, model, held)
    n_rows, numbers = len(np.unique(held.positions)), np.unique(held.folds)
    if needs_predictions(plan, model) and not is_pooled:
        with warnings.catch_warnings(action="ignore"):
            parts = (predicted.take(held.folds == fold) for fold in numbers)
            scored = [score_fold_of({plan.metric: metric}, part).scores for part in parts]
        folds = np.concatenate(scored) if any(scored) else np.full(1, np.nan)
    by_folds = _from_folds(plan, folds, float(folds.mean()), baseline)
    if not (is_pooled or has_name(metric)):  # A user's function is only ever given a whole fold.
        return by_folds
    # One score of all the rows is steadier than a mean over small folds, and an R2 is not biased.
    whole = RowScore.of("CV", plan.metric, metric, _with_likely_shares(predicted))
    # Two or three large folds are too few for a spread, so their rows give the error.
    is_part = plan.request.may_skip_folds and EXACT_ROWS <= n_rows < len(plan.data)
    if is_pooled or is_part or len(numbers) == 1:
        plain = RowScore.of("CV", plan.metric, metric, predicted)
        error = replace(plain, most_resamples=_N_DRAWS).error
        reach = Z_95 * error * math.sqrt(2 if is_pooled else 1)  # Folds share their training rows.
        return _Measured(whole.value, whole.baseline, error, reach)
    if is_of_margins(plan.metric) or n_rows < len(plan.data):
        return by_folds
    return by_folds._replace(value=whole.value, baseline=whole.baseline)


def _from_folds(plan: Plan, folds: np.ndarray, value: float, baseline: float) -> _Measured:
    from scipy.special import stdtrit  # Slow to import.

    if (count := len(folds)) < 2:
        return _Measured(value, baseline, math.nan, math.nan)
    spread = float(folds.std(ddof=1))
    reach = float(stdtrit(count - 1, 0.975)) * spread * math.sqrt(_variance_factor(plan, count))
    return _Measured(value, baseline, spread / math.sqrt(count), reach)


def _variance_factor(plan: Plan, n_folds: int) -> float:
    """The variance of a mean of folds over that of one fold (Nadeau and Bengio, 2003).

    It is more than 1 / n_folds, because the folds share their training rows.
    """
    n_train, n_test = (sum(map(len, side)) for side in zip(*plan.data.splits, strict=True))
    return 1 / n_folds + n_test / n_train


def _delivered_predictions(
    plan: Plan, result: SearchResult, model: Model, held: HeldOutMargins
) -> Predictions:
    """The held-out predictions, each by a calibration and a threshold that did not see its row."""
    samples, rule = plan.data.samples, plan.threshold
    predicted = held.read_by(model, samples)
    # Refitting the calibration is slow with many classes, so it is skipped once time has run out.
    checks_odds = model.predicts_by_odds and not result.n_trained
    if is_of_margins(plan.metric) or not (checks_odds or (rule and rule.metric)):
        return predicted
    # The parts are stratified. Otherwise a calibration would lean away from its own part's classes.
    ranks = samples.y.argsort(kind="stable").argsort()
    values, parts = predicted.values().copy(), ranks[held.positions] % _DECISION_PARTS
    for part in np.unique(parts):
        others, own = held.take(parts != part), model
        with suppress(ValueError):  # The other rows lack a class, or do not reach the level.
            if plan.request.is_calibrated:
                own = calibrated(own, plan, result, others)
            if rule:
                own = with_threshold(own, rule, partial(others.read_by, own, samples))
            values[parts == part] = held.take(parts == part).read_by(own, samples).values()
    return replace(predicted, values=values.copy)


def _with_likely_shares(predicted: Predictions) -> Predictions:
    """Weight the rows to even out differences in class size that chance could explain.

    If one class is the commonest by chance, a model that leans to it scores too well on these rows.
    """
    samples = predicted.samples
    if predicted.classes is None or samples.weights is not None:
        return predicted
    _, codes, counts = np.unique(samples.y, return_inverse=True, return_counts=True)
    shares, even = counts / len(samples), 1 / len(counts)
    chance = 2 * math.sqrt((1 - even) / len(samples))  # Twice the usual length of `shares - even`.
    likely = even + _beyond_chance(shares - even, chance)
    if np.allclose(likely, shares, rtol=1e-6):
        return predicted
    return replace(predicted, samples=replace(samples, weights=(likely / shares)[codes]))


def _optimism_of_search(plan: Plan, result: SearchResult, error: float) -> float:
    optimism = _optimism(plan, result.trials, result.best, error)
    if earlier := result.earlier_trials:
        optimism = max(optimism, _optimism(plan, earlier, best_trial(earlier), error))
    return optimism


def _optimism(plan: Plan, trials: list[Trial], winner: Trial, error: float) -> float:
    """How much the winner's score owes to its having been chosen.

    Noise like that of the scores is added to them to choose a candidate, and the same noise is
    subtracted to score it. The two are then independent, so the score is not flattered (Oliveira,
    Lei and Tibshirani, 2021).
    """
    scores = np.array([trial.fold_scores for trial in trials if not trial.failure])
    means, n_folds = scores.mean(axis=1), scores.shape[1]
    random = np.random.default_rng(0)
    if n_folds > 1:  # A random contrast of the folds varies as the scores do, and as much together.
        contrasts = random.normal(size=(_N_DRAWS, n_folds))
        contrasts -= contrasts.mean(axis=1, keepdims=True)
        contrasts /= np.linalg.norm(contrasts, axis=1, keepdims=True)
        size = math.sqrt(_SELECTION_VARIANCE * _variance_factor(plan, n_folds))
        if not _is_share(plan.metric) or n_folds == 2:
            spreads = np.maximum(scores.std(axis=1), 1e-100)
            leaders = np.argsort(-means, kind="stable")[: min(_N_LEADERS, len(means) // 4 + 1)]
            size *= np.minimum(_MOST_NOISE * spreads[leaders].max() / spreads, 1)
        noise = size * np.einsum("df,tf->dt", contrasts, scores)  # `@` would wake BLAS's threads.
    else:  # With one split, the candidates near the best show how much their scores differ by luck.
        near = means[~(means < means.max() - 2 * error)]
        noise = random.normal(scale=near.std(), size=(_N_DRAWS, len(means)))
    noise = np.concatenate([noise, -noise])
    chosen = (means + noise).argmax(axis=1)
    unflattered = means[chosen] - noise[np.arange(len(chosen)), chosen]
    return max(winner.score - float(unflattered.mean()), 0.0)


def _share_passed_on(result: SearchResult, measured: _Measured) -> float:
    """How much of the search's optimism reaches a score that the search did not follow.

    It is the ratio of the two scores' leads over their baselines. The ratio of their standard
    errors bounds it, since the search's lead may be near zero.
    """
    lead = result.best.score - float(np.mean(result.baseline_scores or np.nan))
    own_lead = measured.value - measured.baseline
    most = measured.error / result.best.error if result.best.error > 0 else 1.0
    share = float(np.clip(own_lead / lead, -most, most)) if lead > 0 else 0.0
    return share if math.isfinite(share) else 0.0
