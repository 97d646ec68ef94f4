"""The losses that stand in for a metric on few rows, where they tell candidates apart better."""

from functools import partial
from typing import NamedTuple

import numpy as np

from svmtune.kernels.points import Matrix
from svmtune.svm.model import SVMModel, leads_of
from svmtune.tuning.auto import SQUARED_HINGE
from svmtune.tuning.data import CVData
from svmtune.tuning.metrics import OWN_METRICS
from svmtune.tuning.request import Request

_PARTS = 8
# What a coarse stage follows in place of these metrics.
_SMOOTH_LOSSES = {
    **dict.fromkeys(
        ("accuracy", SQUARED_HINGE, "f1_weighted", "neg_log_loss", "neg_brier_score"), "brier"
    ),
    **dict.fromkeys(("balanced_accuracy", "matthews_corrcoef", "f1", "f1_macro"), "balanced"),
    **dict.fromkeys(("roc_auc", "average_precision"), "ranking"),
    **dict.fromkeys(("r2", "neg_mean_squared_error", "neg_root_mean_squared_error"), "squared"),
    "neg_mean_absolute_error": "absolute",
}
_SLOPES = np.array([1, 2, 4, 8, 16], np.float32)[:, None, None]  # For margins of unit size.
_FINE_SLOPES = (2 ** np.arange(-1, 9, 0.25, dtype=np.float32))[:, None, None]


def has_stand_in(request: Request) -> bool:
    """Whether the search's metric has a smooth loss that is known to rise and fall with it."""
    name, metric = next(iter(request.metrics.items()))
    is_own = metric is OWN_METRICS.get(name) or isinstance(metric, partial)  # As with `pos_label`.
    return name in _SMOOTH_LOSSES and (is_own or getattr(metric, "name", None) == name)


def smooth_loss_of(request: Request) -> str:
    """The loss that a coarse stage follows in place of the search's metric."""
    if has_stand_in(request):
        return _SMOOTH_LOSSES[request.metric]
    return "squared" if request.formulation.task == "regression" else "balanced"


def loss_weights(request: Request, data: CVData, rows: np.ndarray) -> np.ndarray:
    """What each of some held-out rows counts for in the request's smooth loss."""
    has_classes = data.formulation.labels is not None
    if has_classes and smooth_loss_of(request) in ("balanced", "ranking"):
        return data.row_weights("balanced", rows)
    takes_class_weight = request.metric == SQUARED_HINGE
    return data.row_weights(request.recipe.class_weight if takes_class_weight else None, rows)


def brier_losses(
    leads: np.ndarray, weights: np.ndarray, slopes: np.ndarray = _SLOPES
) -> np.ndarray:
    """(models, rows): the Brier score of each row's lead, at its model's best slope."""
    leads = leads / (np.sqrt((leads**2).mean(axis=1, keepdims=True)) + 1e-300)
    tried = (1 - np.tanh(slopes / 2 * leads.astype(np.float32))) ** 2 / 4
    return tried[(tried @ weights).argmin(axis=0), range(len(leads))]


def label_losses(leads: np.ndarray) -> np.ndarray:
    """The mean loss of each row's labels, which lie along the second axis."""
    return ((1 - np.tanh(leads)) ** 2).mean(axis=1)


def part_scores(losses: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Minus the mean loss in each of some parts, so that even one fold gives a standard error."""
    parts = np.arange(len(weights))[:, None] % _PARTS == np.arange(min(len(weights), _PARTS))
    return -(losses * weights) @ parts / (weights @ parts).clip(1e-300)


class JudgingRows(NamedTuple):
    """Held-out rows, which judge fitted SVMs by a smooth loss."""

    X: Matrix  # Their features.
    y: np.ndarray
    weights: np.ndarray
    loss: str | None = None  # None for the Brier score or the squared error.

    def take(self, rows: np.ndarray) -> "JudgingRows":
        return self._replace(X=self.X[rows], y=self.y[rows], weights=self.weights[rows])

    def scores(self, svm: SVMModel, n_jobs: int | None) -> np.ndarray:
        """Minus the SVM's mean loss in each part of the rows."""
        margins, labels = svm.margins(self.X, n_jobs), svm.labels
        if svm.is_multilabel:
            return part_scores(label_losses(margins * (2 * self.y - 1)), self.weights)
        if labels is None:
            errors = np.abs(margins - self.y.reshape(margins.shape))
            if self.y.ndim > 1:  # Each target counts alike, whatever its unit.
                errors /= np.where((spreads := self.y.std(axis=0)) > 0, spreads, np.inf)
            losses = errors if self.loss == "absolute" else errors**2
            return part_scores(losses.mean(axis=1), self.weights)
        if self.loss == "ranking" and len(labels) == 2:
            return part_scores(_misranked(margins[:, 0], self.y == labels[0]), self.weights)
        leads = leads_of(margins, labels, self.y)[None]
        return part_scores(brier_losses(leads, self.weights, _FINE_SLOPES)[0], self.weights)


def _misranked(margins: np.ndarray, is_first: np.ndarray) -> np.ndarray:
    """For each row, the share of the other class that outranks it. Their mean is 1 - AUC."""
    shares = np.empty(len(margins))
    for own, leads in ((is_first, margins), (~is_first, -margins)):
        others = np.sort(leads[~own])
        below = sum(others.searchsorted(leads[own], side) for side in ("left", "right")) / 2
        shares[own] = 1 - below / max(len(others), 1)
    return shares
