"""Turns the solutions of some folds into scores."""

import math
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from svmtune.data.folds import Split, k_folds
from svmtune.kernels.operators import KernelOperator, MatrixOperator
from svmtune.model.predictions import Predictions
from svmtune.runtime.threads import Threads
from svmtune.search.job import Trial
from svmtune.search.space import Params
from svmtune.svm.calibration import fit_sigmoids, probabilities
from svmtune.svm.formulation import Classification, ClassWeight
from svmtune.svm.held_out import HeldOut
from svmtune.svm.ovo import Solutions
from svmtune.tuning.data import CVData
from svmtune.tuning.metrics import Metrics, best_constant, rehearse
from svmtune.tuning.request import Request
from svmtune.tuning.smooth_loss import (
    brier_losses,
    label_losses,
    loss_weights,
    part_scores,
    smooth_loss_of,
)
from svmtune.tuning.stage import Stage

_CALIBRATION_FOLDS = 5
_MOST_KEPT_MARGINS = 1 << 20  # Of one candidate.
_MOST_KEPT_CLASSES = 10  # With more, reading every pair's margin pays only for calibration.


class FoldScore(NamedTuple):
    """One candidate's scores on one fold."""

    scores: list[float]  # One for each metric.
    failure: str = ""
    converged: bool = True
    n_support: int = 0
    train_scores: Sequence[float] = ()
    only_class: int = -1  # The position of the class that every held-out row got, if one did.
    seconds: float = 0.0
    margins: Callable[[], np.ndarray] | None = None  # Reads those of the held-out rows.


class _HeldOutRows(NamedTuple):
    """The held-out rows of some folds, one after another, as the smooth loss takes them."""

    positions: np.ndarray  # In the solver's order.
    folds: np.ndarray
    targets: np.ndarray
    weights: np.ndarray


class FoldScorer:
    """Says which fits a view of the folds needs, and scores their solutions."""

    def __init__(self, request: Request, stage: Stage, threads: Threads) -> None:
        self._request, self._stage, self._threads = request, stage, threads
        self._data = data = stage.data
        self._weights: dict[tuple[int, int, str], np.ndarray] = {}
        self._held_out: dict[tuple[int, int], _HeldOutRows] = {}
        self._keeps_margins: dict[str, bool] = {}  # By class weight.
        self._loss = smooth_loss_of(request) if stage.is_coarse else None
        # A metric of probabilities needs held-out margins from inside each fold's training rows.
        is_calibrated = not self._loss and asks_for_probabilities(request, data)
        self._inner = [
            _inner_splits(data, train) if is_calibrated else [] for train, _ in data.splits
        ]

    def splits(self, view: slice) -> list[Split]:
        """The view's folds, and after them those that calibrate each."""
        return self._data.splits[view] + [split for inner in self._inner[view] for split in inner]

    def weights(self, view: slice, class_weight: ClassWeight) -> np.ndarray:
        """The solver's weights for `splits(view)`."""
        if (key := (view.start, view.stop, repr(class_weight))) not in self._weights:
            self._weights[key] = self._data.fold_weights(self.splits(view), class_weight)
        return self._weights[key]

    def scores(
        self,
        gram: KernelOperator,
        view: slice,
        class_weight: ClassWeight,
        solutions: Solutions,
        is_kept: bool,
    ) -> list[tuple[FoldScore, ...]]:
        """For each setting in the solutions, its score on each fold of the view.

        `is_kept` says that the matrix and the solutions stay in memory until the job ends.
        """
        request, data, formulation = self._request, self._data, self._data.formulation
        if self._loss:
            scores = self._smooth_scores(view, solutions).tolist()
            return [tuple(FoldScore([score]) for score in each) for each in scores]
        splits, weights = self.splits(view), self.weights(view, class_weight)
        is_sound = (solutions.violation < self._stage.tol) & (
            solutions.noise <= formulation.noise_limit
        )
        is_converged = np.asarray(is_sound.reshape(*is_sound.shape[:2], -1).all(axis=2))
        ends = np.cumsum([view.stop - view.start, *map(len, self._inner[view])])
        offers_margins = is_kept and self._may_keep_margins(class_weight)

        def output(fit: int, rows: np.ndarray) -> HeldOut:
            return HeldOut(gram, formulation, weights, solutions, fit, data.positions[rows])

        def score_fold(fit: int) -> list[FoldScore]:
            self._threads.check()
            sides = splits[fit][::-1] if request.return_train_score else splits[fit][1:]
            outputs = [(rows, output(fit, rows)) for rows in sides]
            inner = [(splits[k][1], output(k, splits[k][1])) for k in range(*ends[fit : fit + 2])]
            supports = (solutions.alpha[:, fit] != 0).any(axis=1).sum(axis=1).tolist()
            found, read_margins = [], outputs[0][1].model_margins
            for slot, converged in enumerate(is_converged[:, fit].tolist()):
                began = time.perf_counter()
                test, *train = (self._predictions(*o, inner, slot) for o in outputs)
                found.append(
                    score_fold_of(request.metrics, test, train)._replace(
                        converged=converged,
                        n_support=supports[slot],
                        seconds=time.perf_counter() - began,
                        margins=partial(read_margins, slot) if offers_margins else None,
                    )
                )
            return found

        # With two classes there are no votes to count, and nothing worth handing to other threads.
        # A cache of rows serves one fold at a time.
        is_parallel = formulation.n_classes > 2 and isinstance(gram, MatrixOperator)
        folds = (self._threads.map if is_parallel else map)(score_fold, range(ends[0]))
        return [*zip(*folds, strict=True)]

    def _may_keep_margins(self, class_weight: ClassWeight) -> bool:
        """Whether the margins are few enough, and every fold's fit knows every class."""
        if (key := repr(class_weight)) not in self._keeps_margins:
            data, formulation = self._data, self._data.formulation
            n_pairs = formulation.n_lines * formulation.n_classes // 2
            n_margins = n_pairs * sum(len(test) for _, test in data.splits)
            is_allowed = self._stage.keeps_margins and n_margins <= _MOST_KEPT_MARGINS
            is_allowed &= formulation.n_classes <= _MOST_KEPT_CLASSES or self._request.is_calibrated
            if is_allowed and formulation.task == "classification":
                weights = data.fold_weights(data.splits, class_weight)
                is_allowed = bool(np.add.reduceat(weights, formulation.starts[:-1], axis=1).all())
            self._keeps_margins[key] = is_allowed
        return self._keeps_margins[key]

    def _smooth_scores(self, view: slice, solutions: Solutions) -> np.ndarray:
        """(settings, parts): minus the loss, which for classes is a Brier score."""
        formulation = self._data.formulation
        if (key := (view.start, view.stop)) not in self._held_out:
            self._held_out[key] = self._held_out_rows(view)
        at, folds, targets, weights = self._held_out[key]
        # (rows, classes - 1, settings). A held-out row's residual is minus its decision value.
        values = solutions.intercept.T[formulation.row_pairs[:, at].T, folds[:, None]]
        values -= solutions.residual.T[at, :, folds]
        if formulation.task == "regression":
            losses = (np.abs(values - targets) ** (2 if self._loss == "squared" else 1)).mean(1).T
        elif formulation.labels is None:
            losses = label_losses(values * targets).T
        else:
            if self._loss == "ranking" and formulation.n_classes == 2:  # It ignores the intercept.
                values -= np.average(values, 0, weights)
            losses = brier_losses((values * targets).min(axis=1).T, weights)
        return part_scores(losses, weights)

    def _held_out_rows(self, view: slice) -> _HeldOutRows:
        data, formulation, splits = self._data, self._data.formulation, self._data.splits[view]
        rows = np.concatenate([test for _, test in splits])
        at, sizes = data.positions[rows], [len(test) for _, test in splits]
        weights = loss_weights(self._request, data, rows)
        folds, targets = np.repeat(range(len(splits)), sizes), formulation.row_targets()[:, at]
        return _HeldOutRows(at, folds, targets.T[..., None], weights)

    def _predictions(
        self,
        rows: np.ndarray,
        output: HeldOut,
        inner: list[tuple[np.ndarray, HeldOut]],
        slot: int,
    ) -> Predictions:
        data, formulation = self._data, self._data.formulation
        values, decisions = partial(output.predictions, slot), partial(output.decisions, slot)
        predicted = Predictions(
            data.samples,
            rows,
            formulation.labels,
            values,
            decisions,
            leads=partial(output.leads, slot),
        )
        if not inner:
            return predicted

        @cache
        def calibrated() -> np.ndarray:
            assert isinstance(formulation, Classification)
            train = np.concatenate([some for some, _ in inner])
            sigmoids = fit_sigmoids(
                np.concatenate([each.margins(slot) for _, each in inner]),
                formulation.row_classes[data.positions[train]],
                data.row_weights(None, train),
                formulation.n_classes,
            )
            chances = probabilities(output.margins(slot), sigmoids, formulation.n_classes)
            return chances[:, formulation.numbers]

        return replace(predicted, probabilities=calibrated)


def asks_for_probabilities(request: Request, data: CVData) -> bool:
    calls: list[bool] = []
    if request.is_calibrated:
        labels = data.formulation.labels
        rehearse(request.metrics, data.samples, data.splits[:1], labels, lambda: calls.append(True))
    return bool(calls)


def _inner_splits(data: CVData, train: np.ndarray) -> list[Split]:
    """Folds of one fold's training rows, as `CalibratedClassifierCV` would draw them."""
    samples, y, groups = data.samples, data.samples.y, data.samples.groups
    most = np.unique(y[train], return_counts=True)[1].max()
    most = most if groups is None else min(most, len(np.unique(groups[train])))
    if most < 2:
        raise ValueError("A metric of probabilities needs more rows or groups to calibrate on.")
    if (times := samples.times) is not None and (times[train] == times[train[0]]).all():
        samples = replace(samples, times=None)  # The first fold may train on a single date.
    folds = k_folds(min(_CALIBRATION_FOLDS, most), samples, y, shuffle=False, seed=0)
    return [(train[inner], train[held_out]) for inner, held_out in folds.splits(train)]


def score_fold_of(
    metrics: Metrics, test: Predictions, train: Sequence[Predictions] = ()
) -> FoldScore:
    """The scores of a fold's held-out rows and of any training rows, or why there are none."""
    scores: list[float] = []
    for predicted in (test, *train):
        for name, metric in metrics.items():
            try:
                with np.errstate(all="ignore"):  # What is not finite is reported below.
                    scores.append(metric(predicted))
            except Exception as error:  # A user's scorer can raise anything.
                return FoldScore(
                    [], f"Scoring by {name} failed with {type(error).__name__}: {error}"
                )
    if not math.isfinite(scores[0]):
        return FoldScore([], f"Scoring by {next(iter(metrics))} gave {scores[0]}.")
    only_class = -1
    if test.classes is not None and not np.count_nonzero((values := test.values()) != values[0]):
        only_class = test.classes.tolist().index(values[0])
    count = len(metrics)
    return FoldScore(scores[:count], train_scores=scores[count:], only_class=only_class)


def trial_of(params: Params, folds: Sequence[FoldScore], seconds: float) -> Trial:
    if failure := next((fold.failure for fold in folds if fold.failure), ""):
        return Trial(params, failure=failure, seconds=seconds)
    return Trial(
        params,
        np.transpose([fold.scores for fold in folds]).copy(),
        all(fold.converged for fold in folds),
        sum(fold.n_support for fold in folds) / len(folds),
        seconds,
        train_scores=np.transpose([fold.train_scores for fold in folds]),
        scoring_seconds=min(sum(fold.seconds for fold in folds), seconds),
        predicts_one_class=all(fold.only_class == folds[0].only_class >= 0 for fold in folds),
    )


def baseline_scores(request: Request, data: CVData) -> list[float]:
    """Each fold's score for predicting its training rows' commonest class, mean or median."""
    y, labels, scores = data.samples.y, data.formulation.labels, []
    first = dict([next(iter(request.metrics.items()))])
    for train, test in data.splits:
        weights, count = data.row_weights(None, train), len(test)
        shares: np.ndarray
        if labels is None:
            guess, shares = best_constant(request.metric, y[train], weights)[None], np.ones(1)
            guess = guess.round().astype(int) if data.formulation.task == "multilabel" else guess
        else:
            shares = np.bincount(np.searchsorted(labels, y[train]), weights, len(labels))
            guess = labels[shares.argmax() :][:1]
        outputs = (
            np.repeat(guess, count, axis=0),
            np.zeros((count, len(shares)) if len(shares) > 2 else (count, *y.shape[1:])),
            np.tile(shares / shares.sum(), (count, 1)),
        )
        predicted = Predictions(data.samples, test, labels, *(each.copy for each in outputs))
        if labels is not None:  # These are the constant margins with the least squared hinge.
            own = shares[np.searchsorted(labels, y[test])]
            rival = np.where(own == shares.max(), np.sort(shares)[-2], shares.max())
            predicted = replace(predicted, leads=((own - rival) / (own + rival)).copy)
        with warnings.catch_warnings(action="ignore"):  # A constant leaves some metrics undefined.
            scores += score_fold_of(first, predicted).scores or [np.nan]
    return scores
