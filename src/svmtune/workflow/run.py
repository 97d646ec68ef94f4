"""The workflow: check the data, search, refit the winner, and score it."""

import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from svmtune.data.findings import DataWarning, Finding
from svmtune.model.model import Model
from svmtune.model.predictions import Predictions
from svmtune.svm.variants import OneClass
from svmtune.tuning.in_time import needs_time, reserve_time, rows_in_time
from svmtune.tuning.metrics import shown
from svmtune.tuning.progress import Listener
from svmtune.tuning.result import ScoreSummary, SearchResult
from svmtune.tuning.search import tune
from svmtune.tuning.stopping import is_aborted, raise_if_aborted
from svmtune.workflow.expected import expected_score, needs_predictions
from svmtune.workflow.held_out import WinnerFolds, request_of_winner
from svmtune.workflow.importance import column_importances, of_columns_read
from svmtune.workflow.plan import Plan
from svmtune.workflow.refit import calibrated, fit_winner, with_intervals, with_threshold
from svmtune.workflow.score_checks import score_findings
from svmtune.workflow.scores import RowScore

_MOST_KNOWN_MARGINS = 200_000


class OutOfFold(NamedTuple):
    """Each row's prediction by the first fold that held it out, in the order of the rows."""

    predicted: Predictions
    rows: np.ndarray  # In the user's data.
    folds: np.ndarray


class Workflow:
    """One run of a plan.

    It keeps whatever it has finished, so that a caller can still use that after Ctrl-C or an error.
    """

    def __init__(self, plan: Plan, listener: Listener = lambda words, done, total: None) -> None:
        self.plan, self._listener = plan, listener
        # Findings about the data. `result.findings` adds those about the score.
        self.findings: list[Finding] = []
        self.result: SearchResult | None = None
        self.model: Model | None = None
        self.pooled_scores: dict[str, RowScore] = {}
        self.refit_seconds = 0.0

    def run(self, after_search: Callable[[SearchResult], object] = lambda result: None) -> None:
        """Go through every step. `after_search` is called even if Ctrl-C ended the search."""
        plan = self.plan
        self.check()
        result = self.search()
        after_search(result)
        raise_if_aborted(result.stop_reason)
        if plan.settings.refit or plan.settings.return_out_of_fold or plan.pooled:
            self.refit()
            self.score()
            self.measure_importances()

    def check(self) -> None:
        """Warn of what would make the score mislead, while the user can still stop the search."""
        self.findings += self.plan.samples.findings or ()
        for finding in self.findings:
            warnings.warn(finding["message"], DataWarning, stacklevel=4)

    def search(self) -> SearchResult:
        plan = self.plan
        reserve_time(plan.request, plan.data)
        if formula_settings := plan.settings.formula_settings:
            from svmtune.discovery.discoverer import discover  # Few searches need it.

            result = discover(plan.request, plan.data, self._listener, formula_settings)
            if needs_time(plan.request, plan.data) and not is_aborted(result.stop_reason):
                request, params = request_of_winner(plan, result), result.best.params
                count, may_refit = rows_in_time(request, plan.data, params, result.solver)
                result = result if may_refit else replace(result, n_trained=count)
        else:
            result = tune(plan.request, plan.data, self._listener)
        self.result = result
        is_on_fewer_folds = result.n_rows == len(plan.data) and result.n_folds < len(
            plan.data.splits
        )
        if is_on_fewer_folds and not (plan.needs_every_row or formula_settings):
            self.plan = replace(plan, data=plan.data.last_folds(result.n_folds))
        if plan.needs_every_row:  # The other folds are fitted in full, whatever the time.
            plan.data.deadline = None
        if callable(choose := plan.settings.refit):
            result = replace(result, best_index=choose(result))
        self.result = self._with_findings(result)
        return self.result

    def refit(self) -> Model:
        """Fit the winner to all rows. If no threshold can be found, `model` is left without one."""
        plan, result, began = self.plan, self._finished_search, time.perf_counter()
        best = shown(result.metrics[0], result.best.score)
        self._listener(f"best {best}; fitting all rows", 1, 1)
        model = fit_winner(plan, result)
        if plan.request.is_calibrated:
            model = calibrated(model, plan, result, self._folds.margins)
        if plan.task.task == "regression" and not is_aborted(result.stop_reason):
            model = with_intervals(model, plan, self._folds.margins)
        try:
            if plan.threshold:
                model = with_threshold(model, plan.threshold, partial(self._held_out_by, model))
        except ValueError:
            self.model = model
            raise
        self.model, self.refit_seconds = model, time.perf_counter() - began
        return model

    def score(self) -> None:
        """Add any pooled scores and the expected score to the result."""
        plan, result = self.plan, self._finished_search
        assert self.model, "The refit comes first."
        if plan.pooled:
            predicted = self.out_of_fold().predicted
            scores = {
                name: RowScore.of("CV", name, plan.metrics[name], predicted) for name in plan.pooled
            }
            summaries = [
                ScoreSummary(s.metric, s.value, s.error, s.baseline) for s in scores.values()
            ]
            result = replace(result, pooled=summaries, is_chief_pooled=plan.metric in scores)
            self.pooled_scores = scores
        lacks_threshold = plan.threshold and not self.model.threshold
        # A score against made-up outliers says nothing of real ones.
        if "synthetic outliers" not in plan.traits and not lacks_threshold:
            is_worth_it = self._folds.has_margins or needs_predictions(plan, self.model)
            held = self._folds.margins if is_worth_it else None
            result = replace(result, expected=expected_score(plan, result, self.model, held))
        self.result = self._with_findings(result)

    def measure_importances(self) -> None:
        """Give the model its columns' importances, if the search could learn feature weights."""
        assert self.model, "The refit comes first."
        if self.plan.request.is_auto or self.model.has_learned_map:
            self._listener("measuring the importance of each column", 1, 1)
            importances = column_importances(self.plan, self._folds, self.model.svms[0].n_read)
            importances = of_columns_read(importances, self.model)
            self.model = replace(self.model, importances=importances)

    def out_of_fold(self) -> OutOfFold:
        """The winner's held-out margins, read with the model's calibration and threshold."""
        assert self.model, "The refit comes first."
        data, held = self.plan.data, self._folds.margins
        positions, firsts = np.unique(held.positions, return_index=True)
        predicted = self.model.predictions_from(data.samples, positions, held.margins[firsts])
        return OutOfFold(predicted, data.rows[positions], held.folds[firsts])

    @property
    def has_margins(self) -> bool:
        """Whether `out_of_fold` needs no further fit."""
        return self._folds.has_margins

    def known_margins(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Some held-out rows' targets and margins, unless they would take further fits."""
        if not self._folds.has_margins or "synthetic outliers" in self.plan.traits:
            return None
        held = self._folds.margins
        firsts = np.unique(held.positions, return_index=True)[1]
        held = held.take(firsts[:: held.margins.size // _MOST_KNOWN_MARGINS + 1])
        return self.plan.data.samples.y[held.positions], held.margins

    def _with_findings(self, result: SearchResult) -> SearchResult:
        plan = self.plan
        if plan.metric in plan.pooled:  # The search followed another score.
            about_score = self.pooled_scores[plan.metric].findings if self.pooled_scores else []
        else:
            about_score = score_findings(result, plan.data)
        if plan.threshold or plan.task is OneClass:  # A threshold may bring out the other class.
            about_score = [each for each in about_score if each["kind"] != "one_class"]
        return replace(result, findings=self.findings + about_score)

    @property
    def _finished_search(self) -> SearchResult:
        assert self.result, "The search comes first."
        return self.result

    @cached_property
    def _folds(self) -> WinnerFolds:
        return WinnerFolds(self.plan, self._finished_search)

    def _held_out_by(self, model: Model) -> Predictions:
        return self._folds.margins.read_by(model, self.plan.data.samples)
