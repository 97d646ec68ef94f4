"""Turns the solutions of some folds into scores."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from svmtune.kernels.operators import KernelOperator, MatrixOperator
from svmtune.runtime.threads import Threads
from svmtune.search.job import Params, Trial
from svmtune.svm.formulation import Classification
from svmtune.svm.held_out import HeldOut
from svmtune.svm.ovo import Solutions
from svmtune.tuning.experiment import Experiment
from svmtune.tuning.metrics import Metrics, Predictions


class FoldScore(NamedTuple):
    """Of one setting on one fold."""

    scores: list[float]  # One for each metric.
    converged: bool
    n_support: int
    failure: str


class FoldScorer:
    def __init__(self, experiment: Experiment, threads: Threads) -> None:
        self._samples, self._folds, self._metrics = (
            experiment.samples,
            experiment.folds,
            experiment.metrics,
        )
        self._formulation, self._tol, self._threads = (
            experiment.formulation,
            experiment.tol,
            threads,
        )
        self._classes = (
            self._formulation.labels if isinstance(self._formulation, Classification) else None
        )

    def verdicts(
        self, gram: KernelOperator, view: slice, solutions: Solutions
    ) -> list[tuple[FoldScore, ...]]:
        """For each setting, a verdict from each fold of the view."""
        formulation, weights = self._formulation, self._folds.weights[view]
        is_sound = (solutions.gap < self._tol) & (solutions.noise <= formulation.noise_limit)

        def judge_fold(place: int) -> list[FoldScore]:
            self._threads.check()
            fold = view.start + place
            rows, (_, test) = self._folds.held_out[fold], self._folds.splits[fold]
            held_out = HeldOut(gram, formulation, weights, solutions, place, rows)
            parts = held_out.predictions, held_out.decisions, held_out.leads
            supports = (solutions.b[:, place] != 0).any(axis=1).sum(axis=1).tolist()
            verdicts = []
            for slot, converged in enumerate(is_sound[:, place]):
                outputs = (partial(part, slot) for part in parts)
                answers = Predictions(self._samples, test, self._classes, *outputs)
                scores, failure = score_answers(self._metrics, answers)
                verdicts.append(FoldScore(scores, bool(converged.all()), supports[slot], failure))
            return verdicts

        # With one duel there are no votes to count, and nothing worth handing to other threads.
        # A cache of rows serves one fold at a time.
        each = (
            self._threads.map
            if formulation.n_classes > 2 and isinstance(gram, MatrixOperator)
            else map
        )
        return [*zip(*each(judge_fold, range(len(weights))), strict=True)]


def score_answers(metrics: Metrics, answers: Predictions) -> tuple[list[float], str]:
    """The scores, or the reason why there are none."""
    scores = []
    for name, metric in metrics.items():
        try:
            with np.errstate(all="ignore"):  # What is not finite is reported below.
                scores.append(metric(answers))
        except Exception as error:  # A user's scorer can raise anything.
            return [], f"Scoring by {name} failed with {type(error).__name__}: {error}"
    if not np.isfinite(scores[0]):
        return [], f"Scoring by {next(iter(metrics))} gave {scores[0]}."
    return scores, ""


def trial_of(params: Params, verdicts: Sequence[FoldScore], seconds: float) -> Trial:
    if failure := next((verdict.failure for verdict in verdicts if verdict.failure), ""):
        return Trial(params, failure=failure, seconds=seconds)
    return Trial(
        params,
        np.transpose([verdict.scores for verdict in verdicts]).copy(),
        all(verdict.converged for verdict in verdicts),
        sum(verdict.n_support for verdict in verdicts) / len(verdicts),
        seconds,
    )
