"""Scores candidates by fits that are made just as the final one is, where folds share no matrix."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from svmtune.data.samples import take_rows
from svmtune.kernels.operators import UnusableKernelError
from svmtune.model.model import Model
from svmtune.model.predictions import Predictions
from svmtune.search.job import Job, Trial
from svmtune.search.space import Params
from svmtune.svm.calibration import class_codes, fit_sigmoids, probabilities
from svmtune.svm.cells import Tree
from svmtune.svm.formulation import class_pairs
from svmtune.svm.local import division_of
from svmtune.tuning.data import CVData
from svmtune.tuning.evaluator import preprocessor_failure
from svmtune.tuning.fitting import Training, fold_model, fold_training
from svmtune.tuning.request import Request
from svmtune.tuning.scoring import FoldScore, score_fold_of, trial_of
from svmtune.tuning.smooth_loss import JudgingRows, loss_weights, smooth_loss_of
from svmtune.tuning.solving import solve_cells
from svmtune.tuning.stage import Stage

_MOST_MARGINS = 1 << 22  # Of one fold, that are held at once.
_SAMPLED_CELLS, _SAMPLED_ROWS = 12, 2000  # At least so many cells, with so many held-out rows.


class FreshFits:
    """Runs the jobs of a stage that fits afresh. Their cells go to the threads or the cluster."""

    def __init__(self, request: Request, stage: Stage, *, calibrates: bool = True) -> None:
        self._request, self._stage, self._data = request, stage, stage.data
        self._calibrates = calibrates and request.is_calibrated
        self._judges: dict[Tree, JudgingRows] = {}

    def run(self, work: Sequence[tuple[Job, list[Trial]]]) -> Iterator[int]:
        for position, (job, trials) in enumerate(work):
            while asked := job.inner.ask():
                job.inner.tell(found := self.trials([each | job.params for each in asked]))
                trials += found
            yield position

    def trials(self, candidates: list[Params]) -> list[Trial]:
        """Score candidates that share their features, from the last fold, which is cached, back."""
        began = time.perf_counter()
        try:
            fold_training(self._data, self._request.recipe.at(candidates[0]), -1)
        except Exception as error:  # A user's transformer can raise anything.
            if not (failure := preprocessor_failure(self._request, candidates[0], error)):
                raise
            return [Trial(params, failure=failure) for params in candidates]
        try:
            if self._stage.is_coarse:
                found = [self._on_some_cells(params) for params in candidates]
            else:
                folds = reversed(range(len(self._data.splits)))
                by_fold = [[self._on_fold(params, k) for params in candidates] for k in folds]
                found = [[*each] for each in zip(*by_fold[::-1], strict=True)]
        except UnusableKernelError as error:
            return [Trial(params, failure=str(error)) for params in candidates]
        seconds = (time.perf_counter() - began) / len(candidates)
        return [trial_with_margins(*each, seconds) for each in zip(candidates, found, strict=True)]

    def _on_fold(self, params: Params, fold: int) -> FoldScore:
        request, stage, data = self._request, self._stage, self._data
        model = fold_model(request, data, params, stage.solver, fold, request.deadline, stage.count)
        return self.score(model, params, fold)

    def score(self, model: Model | None, params: Params, fold: int) -> FoldScore:
        """Score a fold's model, which is None if the fold trains on one class."""
        request, stage, data = self._request, self._stage, self._data
        train, test = data.splits[fold]
        labels = data.classes(request.recipe.at(params).class_weight)
        margins = cache(partial(all_pair_margins, model, data, fold, test, labels))
        is_few = labels is None or len(labels) ** 2 // 2 * len(test) <= _MOST_MARGINS
        if model is None:  # Its one class wins everywhere.
            held_out, trained = (_one_class(data, rows, train) for rows in (test, train))
        else:
            held_out, trained = (model.predictions(data.samples, rows) for rows in (test, train))
            if is_few and (labels is None or len(labels) == len(np.asarray(model.labels))):
                held_out = model.predictions_from(data.samples, test, margins())
        if self._calibrates and labels is not None:
            of_train = partial(all_pair_margins, model, data, fold, train, labels)
            chances = partial(_cross_calibrated, data, test, labels, margins)
            held_out = replace(held_out, probabilities=cache(partial(chances, margins)))
            trained = replace(trained, probabilities=cache(partial(chances, of_train)))
        score = score_fold_of(request.metrics, held_out, [trained] * request.return_train_score)
        return score._replace(
            converged=not model or model.converged,
            n_support=model.n_support if model else 0,
            margins=partial(np.asarray, margins()) if is_few and stage.keeps_margins else None,
        )

    def _on_some_cells(self, params: Params) -> list[FoldScore]:
        """A smooth loss of the held-out rows in a few cells, which cost far less than all."""
        request, cell_rows = self._request, self._stage.solver.cell_rows
        assert cell_rows
        training = fold_training(self._data, request.recipe.at(params), -1)
        problem = replace(training.problem(request, params), tol=self._stage.tol)
        tree = division_of(problem, cell_rows).tree
        enough = tree.n_cells * _SAMPLED_ROWS // len(self._data.splits[-1][1])
        count = max(_SAMPLED_CELLS, enough)
        numbers = np.unique(((np.arange(count) + 0.5) * tree.n_cells) // count)
        if tree not in self._judges:
            rows = judging_rows(request, self._data, training)
            is_inside = np.isin(tree.cells_of(rows.X), numbers)
            self._judges = {tree: rows.take(np.flatnonzero(is_inside)) if is_inside.any() else rows}
        here = replace(request.resources, cluster=None)
        svm = solve_cells(problem, cell_rows, here, request.deadline, numbers.astype(int).tolist())
        scores = self._judges[tree].scores(svm, here.n_jobs)
        return [FoldScore([score]) for score in scores.tolist()]


def trial_with_margins(params: Params, folds: Sequence[FoldScore], seconds: float) -> Trial:
    """The trial, with its held-out margins if every fold has kept them."""
    trial, readers = trial_of(params, folds, seconds), [f.margins for f in folds if f.margins]
    if len(readers) == len(folds) and not trial.failure:
        trial.margins = np.concatenate([read() for read in readers])
    return trial


def judging_rows(
    request: Request, data: CVData, training: Training, count: int | None = None, fold: int = -1
) -> JudgingRows:
    """The rows that a fold holds out, or `count` of them, as the training sees them."""
    rows = np.sort(data.in_stratified_order(data.splits[fold][1], 0)[:count])
    weights = loss_weights(request, data, rows)
    return JudgingRows(
        training.features_of(rows), data.samples.y[rows], weights, smooth_loss_of(request)
    )


def all_pair_margins(
    model: Model | None, data: CVData, fold: int, rows: np.ndarray, labels: np.ndarray | None
) -> np.ndarray:
    """A fold's margins for some rows. A class that it never saw loses by an infinite margin."""
    own = model.margins(take_rows(data.samples.X, rows)) if model else np.zeros((len(rows), 0))
    if labels is None:
        return own
    seen = model.labels if model else data.samples.y[data.splits[fold][0]]
    first, second = np.isin(labels, np.asarray(seen))[class_pairs(len(labels))].T
    if (first & second).all() and model:
        return own
    margins = np.tile(np.where(first, np.inf, -np.inf), (len(rows), 1))
    margins[:, first & second] = own if model else 0
    return margins


def _one_class(data: CVData, rows: np.ndarray, train: np.ndarray) -> Predictions:
    """The predictions of a fold that trains on a single class."""
    labels, y = np.asarray(data.formulation.labels), data.samples.y
    values = np.repeat(y[train[:1]], len(rows))
    decisions = np.where(values[:, None] == labels, 1.0, -1.0)
    decisions = decisions[:, 1] if len(labels) == 2 else decisions
    leads = np.where(y[rows] == values, 1.0, -1.0)
    return Predictions(data.samples, rows, labels, values.copy, decisions.copy, leads=leads.copy)


def _cross_calibrated(
    data: CVData,
    test: np.ndarray,
    labels: np.ndarray,
    held_out_margins: Callable[[], np.ndarray],
    wanted_margins: Callable[[], np.ndarray],
) -> np.ndarray:
    """Probabilities of even rows by sigmoids fitted to the odd held-out rows, and the reverse."""
    y, weights, known = data.samples.y[test], data.row_weights(None, test), held_out_margins()
    codes = class_codes(y, labels)
    widest = np.abs(known).max(where=np.isfinite(known), initial=1)
    wanted = wanted_margins().clip(-widest, widest)
    chances = np.empty((len(wanted), len(labels)))
    for half in (0, 1):
        own, others = slice(half, None, 2), slice(1 - half, None, 2)
        sigmoids = fit_sigmoids(known[others], codes[others], weights[others], len(labels))
        chances[own] = probabilities(wanted[own], sigmoids, len(labels))
    return chances


def by_fresh_fits(request: Request, data: CVData, trial: Trial) -> Trial:
    """Score a trial again. The fits are not calibrated, so a metric of probabilities fails."""
    (found,) = FreshFits(request, Stage(data, request.tol), calibrates=False).trials([trial.params])
    return found if found.failure else replace(found, seconds=trial.seconds, elapsed=trial.elapsed)
