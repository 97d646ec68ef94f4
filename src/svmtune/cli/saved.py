"""`svmtune evaluate` and `svmtune info`: questions to a saved model."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from svmtune import __version__
from svmtune.cli import lines as shared
from svmtune.cli.files import check_outputs
from svmtune.cli.lines import Lines
from svmtune.cli.options import Cutoff, Evaluating, as_flags
from svmtune.cli.predict import (
    check_gaps,
    formulation_of,
    positive_of,
    warns_of_far_rows,
    with_cutoff,
)
from svmtune.cli.settings import scoring_names
from svmtune.data.findings import Finding
from svmtune.data.labels import ints_if_whole
from svmtune.data.reading import read_test
from svmtune.data.samples import Samples
from svmtune.data.table import ReadOptions
from svmtune.features.projection import Projection
from svmtune.features.scaling import public_name
from svmtune.kernels.catalogue import text_of, values_of
from svmtune.kernels.learned import LEARNED, LearnedKernel
from svmtune.messages import counted, joined, quoted, shown_column
from svmtune.report import page
from svmtune.store.model_file import read_record
from svmtune.store.record import Record
from svmtune.store.settings import settings_from_json
from svmtune.svm.losses import is_squared
from svmtune.svm.variants import Multilabel, OneClass
from svmtune.tuning.metrics import Metrics, shown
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
    watched = positive_of(record, cutoff.positive)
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
    counts = {} if classes is None else shared.counts_of(data.y)
    findings = _training_rows(record, source, len(data.y)) + scores[0].findings
    per_target = shared.target_figures(predicted, record.model.schema)
    lines = [
        ("Model", _model_text(record)),
        *shared.label_lines(record.model.schema),
        *shared.threshold_lines(model),
        *shared.class_lines(counts),
        *shared.score_lines(scores, data.description),
        *shared.baseline_lines(scores[0].metric, baseline, formulation),
        *shared.target_lines(per_target, "test rows"),
    ]
    if formulation is OneClass:
        lines += shared.outlier_lines(predicted, "test rows")
    else:
        lines += shared.recall_lines(predicted, watched, "test rows")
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
    messages = [each["message"] for each in findings]
    text = shared.as_text(lines + [("Finding", message) for message in messages])
    print(shared.as_json(facts) if options.json else text, flush=True)
    if options.report:
        made = {"model": Path(model_file).name, **record.model.schema.provenance}
        made |= {"test_data": Path(source).name, "test_options": as_flags(cutoff, reading)}
        made["evaluated_by"] = f"svmtune {__version__}"
        content = page.Page(scores[0], lines, made, messages, predicted=predicted, positive=watched)
        page.write_page(
            options.report, replace(content, targets=record.model.schema.target_names(count))
        )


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
    counts = _class_counts(record)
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
        "kernel": _kernel_name(record),
        "best_params": _params(record),
        "n_support_vectors": model.n_support,
        "calibration": None if model.sigmoids is None else "sigmoid",
        "threshold": shared.threshold_facts(model),
        "metric": summary and summary.metric,
        "cv_score": summary and summary.score,
        "cv_standard_error": summary and summary.error,
        "baseline_score": summary and summary.baseline,
        "n_scored_rows": result and result.n_rows,
        "findings": result.findings if result else [],
    }
    print(shared.as_json(facts) if wants_json else shared.as_text(_info_lines(record, facts)))


def _info_lines(record: Record, facts: dict[str, Any]) -> Lines:
    schema, result, counts = record.model.schema, record.result, _class_counts(record)
    features = counted(schema.n_features, "feature")
    if schema.images:
        kind = "Gabor features" if schema.images.bank else "pixels"
        features = "{} of grey images, {} wide and {} high".format(kind, *schema.images.shape[::-1])
    features += f": {joined(map(quoted, schema.names))}" if schema.names else ""
    is_reduced = any(isinstance(step, Projection) for step in record.model.steps)
    reduced = f"; {record.model.n_svm_features:,} reach the SVM" * is_reduced
    lines = shared.expected_lines(result)
    lines += [("Model", _model_text(record)), ("Task", f"{facts['task']} ({record.estimator})")]
    lines += [(n.capitalize().replace("_", " "), v or "none") for n, v in schema.provenance.items()]
    if targets := facts["targets"]:
        lines.append(("Target" + "s" * (len(targets) > 1), joined(map(shown_column, targets))))
    lines += shared.label_lines(schema)
    lines.append(("Features", features + reduced))
    lines += shared.kind_lines(schema)
    if None in counts.values():
        lines.append(("Classes", joined(quoted(str(label)) for label in counts)))
    else:
        lines += shared.class_lines(counts)
    if scalings := [
        *filter(None, [facts["scale"], "a learned map" * record.model.has_learned_map])
    ]:
        lines.append(("Scale", ", and then ".join(scalings)))
    if facts["calibration"]:
        cut = ", and --threshold is one" * (len(counts) == 2)
        lines.append(("Calibration", f"{facts['calibration']}; it gives probabilities{cut}"))
    lines += shared.threshold_lines(record.model)
    if result:
        search = "formulas" if result.leaderboard else record.settings.get("search", "custom")
        name = search["class"] if isinstance(search, dict) else search
        lines.append(shared.search_line(f"{name} on {result.n_rows:,} rows", result))
        lines += [
            (f"Pooled {each.metric}", shown(each.metric, each.score)) for each in result.pooled
        ]
        lines += shared.score_lines([*shared.fold_scores(result).values()])
        lines += shared.baseline_lines(
            facts["metric"], facts["baseline_score"], formulation_of(record)
        )
    return shared.with_findings(lines, facts["findings"])


def _class_counts(record: Record) -> dict[Any, Any]:
    """Older files lack the counts, and a one-class model saw no outlier, so each is None."""
    labels, counts = record.model.labels, record.model.svms[0].class_counts
    if labels is None or counts is None or formulation_of(record) is OneClass:
        return dict.fromkeys([] if labels is None else labels.tolist())
    return dict(zip(labels.tolist(), counts.tolist(), strict=True))


def _params(record: Record) -> dict[str, Any]:
    if record.result:
        return shared.best_params(record.result)
    own: dict[str, Any] = {
        name: record.svm_params[name]
        for name in ("C", "epsilon", "nu")
        if name in record.svm_params
    }
    if is_squared(loss := record.svm_params.get("loss")):
        own["loss"] = loss
    return own | values_of(record.model.svms[0].kernel)


def _kernel_name(record: Record) -> str:
    """A learned kernel's formula is always the same, and says nothing without its map."""
    kernel = record.model.svms[0].kernel
    return (
        LEARNED
        if isinstance(kernel, LearnedKernel) and record.model.has_learned_map
        else text_of(kernel)
    )


def _model_text(record: Record) -> str:
    return shared.model_text(_kernel_name(record), _params(record), record.model)
