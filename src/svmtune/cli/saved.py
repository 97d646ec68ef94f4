"""`svmtune evaluate` and `svmtune info`: questions to a saved model."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from svmtune import __version__
from svmtune.cli.files import check_outputs
from svmtune.cli.options import Cutoff, Evaluating, as_flags
from svmtune.cli.predict import check_gaps, warns_of_far_rows, with_cutoff
from svmtune.cli.settings import positive_class, scoring_names
from svmtune.data.findings import Finding
from svmtune.data.labels import ints_if_whole
from svmtune.data.reading import read_test
from svmtune.data.samples import Samples
from svmtune.data.table import ReadOptions
from svmtune.features.scaling import public_name
from svmtune.messages import counted, quoted
from svmtune.report import lines as shared
from svmtune.report import page
from svmtune.report.summary import (
    Summary,
    class_counts,
    findings_of,
    importances_of,
    kernel_name,
    params_of,
    positive_of,
    selected_columns,
    summary_of,
)
from svmtune.store.model_file import read_record
from svmtune.store.record import Record, formulation_of
from svmtune.store.settings import settings_from_json
from svmtune.svm.variants import Multilabel, OneClass
from svmtune.tuning.metrics import Metrics
from svmtune.tuning.scorers import metrics_for, needs_probabilities, scorers_by_name
from svmtune.workflow.scores import RowScore, check_rows


def run_evaluate(
    model_file: str, source: str, options: Evaluating, cutoff: Cutoff, reading: ReadOptions
) -> None:
    check_outputs([options.report], [model_file, source, options.labels])
    if options.report:
        page.check_available()
    record = read_record(model_file)
    formulation = formulation_of(record)
    if options.outlier and formulation is not OneClass:
        raise ValueError("--outlier is for a one-class model.")
    if options.outlier:
        schema = replace(record.model.schema, outliers=tuple(options.outlier))
        record = replace(record, model=replace(record.model, schema=schema))
    model, classes = with_cutoff(record, cutoff), record.model.labels
    watched = positive_of(record, positive_class(cutoff.positive, classes))
    positive = watched if classes is not None and len(classes) == 2 else None
    metrics = _metrics(record, options.scoring, positive)
    reading = replace(reading, weights=options.weights)
    try:
        data = read_test(
            source, model.schema, classes, replace(reading, test_labels=options.labels)
        )
    except ValueError as error:
        raise ValueError(str(error).replace("--test-labels", "--labels")) from None
    if options.weights and data.weights is None:
        raise ValueError(f"{source}: there is no column {quoted(options.weights)} for --weights.")
    check_gaps(model, data.X, source)
    if (count := model.n_targets) != data.y[0].size:
        raise ValueError(f"The model has {counted(count, 'target')}. Give --target once for each.")
    if formulation is Multilabel:
        data = replace(data, y=ints_if_whole(data.y))
    if formulation is not OneClass:
        warns_of_far_rows(model, data.X, source)
    samples = Samples(data.X, data.y, data.weights)
    check_rows(metrics, samples, classes, "test")
    predicted = model.predictions(samples, np.arange(len(data.y)))
    scores = [RowScore.of("Test", name, metric, predicted) for name, metric in metrics.items()]
    baseline = scores[0].baseline
    findings = _training_rows(record, source, len(data.y)) + findings_of(model, scores[0])
    per_target = shared.target_figures(predicted, record.model.schema)
    record = replace(record, model=model)
    known = summary_of(record, scores, watched=watched)
    test_classes = shared.class_lines({} if classes is None else shared.counts_of(data.y))
    summary = Summary(
        scores=shared.score_lines(scores)
        + shared.baseline_lines(scores[0].metric, baseline, formulation)
        + shared.expected_lines(record.result),
        outcome=known.outcome,
        findings=findings,
        data=[("Test data", data.description), *shared.label_lines(model.schema), *test_classes],
        search=known.search[:1],
    )
    facts = {
        "metric": scores[0].metric,
        "test_score": scores[0].value,
        "test_interval": scores[0].interval,
        "test_scores": {each.metric: each.value for each in scores},
        "baseline_score": baseline,
        "positive": positive,
        "threshold": shared.threshold_facts(model),
        "per_class": shared.class_figures(predicted),
        "per_target": per_target,
        "findings": findings,
        "n_test_rows": len(data.y),
        "test_read_as": data.description,
    }
    print(shared.as_json(facts) if options.json else summary.as_text(), flush=True)
    if options.report:
        made = {"model": Path(model_file).name, **model.schema.provenance}
        made |= {"test_data": Path(source).name, "test_options": as_flags(cutoff, reading)}
        made["evaluated_by"] = f"svmtune {__version__}"
        content = page.Page(
            summary=summary,
            cards=page.cards_of(None, scores),
            provenance=made,
            model=model,
            predicted=predicted,
            positive=watched,
        )
        page.write_page(options.report, content)


def _metrics(record: Record, text: str | None, positive: Any) -> Metrics:
    """The metrics that --scoring lists, or else the search's."""
    model, classes, formulation = record.model, record.model.labels, formulation_of(record)
    own = settings_from_json({n: record.settings.get(n) for n in ("scoring", "refit")})
    scorers = scorers_by_name(scoring_names(text) or own["scoring"], formulation)
    if needs_probabilities(scorers) and classes is not None and model.sigmoids is None:
        raise ValueError(
            "This --scoring needs probabilities. Train a classifier with --calibration sigmoid."
        )
    first = own["refit"] if text is None and own["refit"] in scorers else False
    return metrics_for(scorers, first, formulation, positive)


def _training_rows(record: Record, source: str, n_rows: int) -> list[Finding]:
    is_as_long = record.result and record.result.n_rows == n_rows
    if not (is_as_long and record.model.schema.provenance.get("data") == Path(source).name):
        return []
    message = (
        "The training file had this name and as many rows. A score on the rows that a model was "
        "trained on is too high."
    )
    return [Finding(kind="training_rows", message=message, columns=[], rows=[], action=None)]


def run_info(model_file: str, wants_json: bool) -> None:
    record = read_record(model_file)
    model, schema, result = record.model, record.model.schema, record.result
    counts = class_counts(record)
    summary = result.summary if result else None
    targets = [each.name or each.position + 1 for each in schema.targets]
    facts = {
        **shared.expected_facts(result),
        "estimator": record.estimator,
        "task": formulation_of(record).task,
        "provenance": schema.provenance or None,
        "target": next(iter(targets), None),
        "targets": targets,
        "n_targets": model.n_targets,
        "outliers": schema.outliers,
        "n_features": schema.n_features,
        "features": schema.names,
        "column_kinds": shared.column_kinds(schema),
        "classes": shared.class_facts(counts),
        "scale": result and public_name(result.scale_of_best),
        "kernel": kernel_name(record),
        "best_params": params_of(record),
        "n_support_vectors": model.n_support,
        "calibration": None if model.sigmoids is None else "sigmoid",
        "threshold": shared.threshold_facts(model),
        "metric": summary and summary.metric,
        "cv_score": summary and summary.score,
        "cv_standard_error": summary and summary.error,
        "baseline_score": summary and summary.baseline,
        "n_scored_rows": result and result.n_rows,
        "feature_importances": importances_of(model),
        "selected_columns": selected_columns(model),
        "findings": result.findings if result else [],
    }
    made = [(n.capitalize().replace("_", " "), v or "none") for n, v in schema.provenance.items()]
    known = summary_of(record)
    print(shared.as_json(facts) if wants_json else replace(known, data=made + known.data).as_text())
