"""Turns the solutions of some folds into scores."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from svmtune.evaluation.experiment import Experiment
from svmtune.evaluation.job import Params, Trial
from svmtune.evaluation.metrics import Answers, Metrics
from svmtune.kernels.gram import AnyGram, Gram
from svmtune.model.held_out import HeldOut
from svmtune.model.layout import ClassLayout
from svmtune.model.solutions import Solutions
from svmtune.runtime.threads import Threads


class Verdict(NamedTuple):
    """Of one setting on one fold."""

    scores: list[float]  # One for each metric.
    converged: bool
    n_support: int
    failure: str


class Judge:
    def __init__(self, experiment: Experiment, threads: Threads) -> None:
        self._samples, self._folds, self._metrics = (
            experiment.samples,
            experiment.folds,
            experiment.metrics,
        )
        self._layout, self._tol, self._threads = experiment.layout, experiment.tol, threads
        self._classes = self._layout.labels if isinstance(self._layout, ClassLayout) else None

    def verdicts(
        self, gram: AnyGram, view: slice, solutions: Solutions
    ) -> list[tuple[Verdict, ...]]:
        """For each setting, a verdict from each fold of the view."""
        layout, weights = self._layout, self._folds.weights[view]
        is_sound = (solutions.gap < self._tol) & (solutions.noise <= layout.noise_limit)

        def judge_fold(place: int) -> list[Verdict]:
            self._threads.check()
            fold = view.start + place
            rows, (_, test) = self._folds.held_out[fold], self._folds.splits[fold]
            held_out = HeldOut(gram, layout, weights, solutions, place, rows)
            parts = held_out.predictions, held_out.decisions, held_out.leads
            supports = (solutions.b[:, place] != 0).any(axis=1).sum(axis=1).tolist()
            verdicts = []
            for slot, converged in enumerate(is_sound[:, place]):
                outputs = (partial(part, slot) for part in parts)
                answers = Answers(self._samples, test, self._classes, *outputs)
                scores, failure = score_answers(self._metrics, answers)
                verdicts.append(Verdict(scores, bool(converged.all()), supports[slot], failure))
            return verdicts

        # With one duel there are no votes to count, and nothing worth handing to other threads.
        # A cache of rows serves one fold at a time.
        each = self._threads.map if layout.n_classes > 2 and isinstance(gram, Gram) else map
        return [*zip(*each(judge_fold, range(len(weights))), strict=True)]


def score_answers(metrics: Metrics, answers: Answers) -> tuple[list[float], str]:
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


def trial_of(params: Params, verdicts: Sequence[Verdict], seconds: float) -> Trial:
    if failure := next((verdict.failure for verdict in verdicts if verdict.failure), ""):
        return Trial(params, failure=failure, seconds=seconds)
    return Trial(
        params,
        np.transpose([verdict.scores for verdict in verdicts]).copy(),
        all(verdict.converged for verdict in verdicts),
        sum(verdict.n_support for verdict in verdicts) / len(verdicts),
        seconds,
    )
