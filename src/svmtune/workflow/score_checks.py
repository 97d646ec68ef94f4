"""Findings about the score that a search reached."""

import numpy as np

from svmtune.data.findings import Finding, no_better, one_class
from svmtune.model.predictions import Predictions
from svmtune.tuning.data import CVData
from svmtune.tuning.metrics import OWN_METRICS, shown
from svmtune.tuning.result import SearchResult

_CLEAR_LEAD = 2  # Of the expected score over the baseline, in standard errors.
_CLEAR_AUC = 4  # In standard errors, with room for the luck of the best candidate.


def score_findings(result: SearchResult, data: CVData | None = None) -> list[Finding]:
    """Say so if the winner has not shown that it beats the baseline, or predicts one class only."""
    found, (metric, score, _, baseline) = [], result.summary
    if _may_be_luck(result):
        advice = "It needs more rows, or features that say more about the target."
        if data and metric == "accuracy" and (auc := _clear_auc(result, data)):
            advice = (
                f"Yet it ranks the rows well, with an AUC of {auc:.2f}, so score it by roc_auc, "
                "and use its probabilities or a threshold."
            )
        luck = ", a lead that picking the best candidate can give by chance"
        evidence = (
            f"its CV {metric} is {shown(metric, score)} against the baseline's "
            f"{shown(metric, baseline)}{luck if score > baseline + 1e-9 else ''}. {advice}"
        )
        found.append(no_better(evidence))
    elif metric == "r2" and result.expected and result.expected.score < 0:
        # Where the target drifts, a model can beat the training rows' mean and still be useless.
        r2 = shown(metric, result.expected.score)
        found.append(
            no_better(f"its expected r2 is {r2}, where the new rows' own mean would get 0.")
        )
    if result.best.predicts_one_class:
        message = (
            "The model predicts one class for every held-out row. If the other classes matter, "
            "balance the class weights and score by balanced_accuracy."
        )
        found.append(one_class(message))
    return found


def _clear_auc(result: SearchResult, data: CVData) -> float | None:
    """The held-out AUC of two classes, if chance could not give it."""
    labels, margins = data.formulation.labels, result.best.margins
    if labels is None or len(labels) != 2 or margins is None:
        return None
    rows = np.concatenate([test for _, test in data.splits])
    rows, firsts = np.unique(rows, return_index=True)  # Repeated folds add no evidence.
    decisions = -margins[firsts, 0]
    held = Predictions(data.samples, rows, labels, values=decisions.copy, decisions=decisions.copy)
    auc, count = OWN_METRICS["roc_auc"](held), int(np.sum(held.truth == labels[0]))
    error = np.sqrt((len(rows) + 1) / max(12 * count * (len(rows) - count), 1))  # Mann-Whitney's.
    return auc if auc - 0.5 > _CLEAR_AUC * error else None


def _may_be_luck(result: SearchResult) -> bool:
    best = result.best
    if len(result.baseline_scores) != len(best.fold_scores):
        return False
    gains = best.fold_scores - result.baseline_scores
    # On small folds the baseline alone can swing widely, which says nothing against a model.
    error = min(gains.std(), best.fold_scores.std()) / np.sqrt(max(len(gains) - 1, 1))
    if result.metrics[0].endswith("accuracy") and 0 < best.score < 1:  # Folds may agree by luck.
        error = max(error, np.sqrt(best.score * (1 - best.score) / result.n_rows))
    # The best of k lucky draws. Candidates are so alike that more than 30 add little.
    luck = np.sqrt(2 * np.log(np.clip(len(result.trials) + len(result.dropped), 2, 30)))
    if gains.mean() <= luck * error + 1e-9 * abs(best.score):
        return True
    if (expected := result.expected) is None:
        return False
    has_much_optimism = best.score - expected.score > error
    is_near_baseline = abs(expected.score - expected.baseline) <= _CLEAR_LEAD * error
    return bool(has_much_optimism and is_near_baseline)
