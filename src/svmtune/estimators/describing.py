"""A fitted search as a summary for a notebook, and as the report's page."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from svmtune import __version__
from svmtune.data.samples import Samples
from svmtune.estimators.validation import new_rows
from svmtune.model.predictions import Predictions
from svmtune.report.lines import fold_scores
from svmtune.report.page import Page, cards_of
from svmtune.report.summary import HELD_OUT, Summary, positive_of, summary_of
from svmtune.store.record import Record
from svmtune.store.settings import settings_to_json
from svmtune.svm.variants import OneClass
from svmtune.workflow.scores import RowScore, check_rows

if TYPE_CHECKING:
    from svmtune.estimators.search import Search


def summary_of_search(search: "Search", tests: list[RowScore]) -> Summary:
    record = _record(search)
    return summary_of(record, tests, _held_out(search, record), positive_of(record))


def page_of(search: "Search", X: Any, y: Any) -> Page:
    model, tests, rows = search._fitted_model(), [], None
    if X is not None:
        predicted, metrics = search._predictions(X, y, None, {})
        check_rows(metrics, predicted.samples, model.labels, "test")
        predicted = replace(predicted, rows=np.arange(len(predicted.truth)))
        tests = [RowScore.of("Test", *each, predicted) for each in metrics.items()]
        rows = new_rows(search, model, X)
    record, result = _record(search), search._result
    return Page(
        summary=summary_of_search(search, tests),
        cards=cards_of(result, tests, fold_scores(result)[result.metrics[0]]),
        provenance={"version": f"svmtune {__version__}"} | dict(model.schema.provenance),
        model=model,
        result=result,
        predicted=tests[0].predicted if tests else _held_out(search, record),
        predicted_are="test rows" if tests else HELD_OUT,
        positive=positive_of(record),
        rows=rows,
    )


def _record(search: "Search") -> Record:
    """What the summary reads of it. Unlike a model file's, its model may hold a user's code."""
    strategy = getattr(search, "search", "formulas")
    settings = {"search": strategy if isinstance(strategy, str) else type(strategy).__name__}
    settings |= settings_to_json({"pos_label": getattr(search, "pos_label", None)})
    name = "TunedOneClassSVM" if search._formulation is OneClass else type(search).__name__
    return Record(name, settings, {}, search._fitted_model(), search._result)


def _held_out(search: "Search", record: Record) -> Predictions | None:
    if (
        kept := getattr(search, "_held_out", None)
    ) is None or record.model.svms is not search._model.svms:
        return None
    y, margins = kept
    return record.model.predictions_from(Samples(y[:, None], y), np.arange(len(y)), margins)
