"""A model's summary: first what a reader decides by, and then how it came about."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

from svmtune.data.findings import Finding
from svmtune.data.schema import Schema
from svmtune.features.projection import Projection
from svmtune.features.scaling import public_name
from svmtune.features.steps import sources_of
from svmtune.kernels.catalogue import text_of, values_of
from svmtune.kernels.learned import LEARNED, LearnedKernel
from svmtune.messages import amount, counted, joined, printable, quoted, shown_column
from svmtune.model.model import Model
from svmtune.model.predictions import Predictions
from svmtune.report import lines as shared
from svmtune.report.lines import Lines
from svmtune.store.record import Record, formulation_of
from svmtune.store.settings import settings_from_json
from svmtune.svm.formulation import Formulation
from svmtune.svm.losses import is_squared
from svmtune.svm.variants import OneClass
from svmtune.tuning.metrics import ABOUT_ONE_CLASS, OWN_METRICS, shown
from svmtune.tuning.result import SearchResult
from svmtune.workflow.scores import RowScore

HELD_OUT = "held-out rows of the folds"
_SHOWN_COLUMNS, _LEAST_IMPORTANCE = 5, 0.005


@dataclass(frozen=True)
class Summary:
    """Named lines, in the order in which they are shown."""

    scores: Lines  # What to expect, beside the baseline and any test.
    outcome: Lines  # The errors, and the columns that matter.
    findings: Sequence[Finding]
    data: Lines  # How it was read.
    search: Lines

    def as_text(self) -> str:
        lead = shared.with_findings(self.scores + self.outcome, self.findings)
        lines = shared.as_text(lead + self.data + self.search).split("\n")
        return "\n".join([*lines[: len(lead)], *[""] * bool(lead), *lines[len(lead) :]])

    def as_html(self) -> str:
        """For a notebook, which needs no template library."""

        def table(lines: Lines) -> str:
            row = '<tr><th style="text-align:left">{}</th><td style="text-align:left">{}</td></tr>'
            rows = (row.format(*(escape(printable(text)) for text in line)) for line in lines)
            # Otherwise a notebook would take the text between two dollar signs for a formula.
            return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(rows)}</table>'

        lead = table(shared.with_findings(self.scores + self.outcome, self.findings))
        rest = table(self.data + self.search)
        return f"{lead}<details><summary>The data and the search</summary>{rest}</details>"


def column_name(schema: Schema, column: int) -> str:
    """What a column is called. Without a header, a table's is its place in the training file."""
    if schema.names:
        return schema.names[column]
    is_table = schema.target and shared.column_kinds(schema) is not None
    return f"column {schema.feature_name(column)}" if is_table else f"feature {column + 1}"


def importances_of(model: Model | None) -> dict[str, float] | None:
    """Each column's importance, the largest first."""
    if not model or (shares := model.importances) is None:
        return None
    schema = model.schema if len(shares) == model.schema.n_features else Schema(len(shares))
    named = ((column_name(schema, column), share) for column, share in enumerate(shares.tolist()))
    return dict(sorted(named, key=lambda each: -each[1]))


def selected_columns(model: Model | None) -> list[str] | None:
    """The columns that have a feature among the selected ones, if the model selects any."""
    for number, step in enumerate(model.steps if model and not model.schema.images else ()):
        if isinstance(step, Projection) and len(step.columns) < step.n_features_in:
            assert model
            sources = sources_of(model.steps[:number], model.schema.n_features)
            if sources is not None:
                return [
                    column_name(model.schema, c) for c in np.unique(sources[step.columns]).tolist()
                ]
    return None


def column_lines(model: Model | None) -> Lines:
    shares = (importances_of(model) or {}).items()
    leading = [f"{name} {share:.0%}" for name, share in shares if share >= _LEAST_IMPORTANCE]
    lines = [("Importance", ", ".join(leading[:_SHOWN_COLUMNS]))] if leading else []
    if model and (selected := selected_columns(model)):
        share = f"{len(selected):,} of {counted(model.schema.n_features, 'column')}"
        lines.append(("Selected", f"{share}: {joined(selected)}"))
    return lines


def error_lines(
    model: Model | None, predicted: Predictions | None, rows_are: str, task: type[Formulation]
) -> Lines:
    """How far off a prediction is, in the target's units; or how many are wrong."""
    if not model or task is OneClass:
        return []
    if model.n_targets > 1:
        return shared.target_lines(shared.target_figures(predicted, model.schema), rows_are)
    if predicted and predicted.classes is not None:
        n_wrong, n_rows = (
            np.count_nonzero(predicted.values() != predicted.truth),
            len(predicted.truth),
        )
        return [("Errors", f"wrong on {n_wrong:,} of the {n_rows:,} {rows_are}")]
    if predicted:
        half, most = np.quantile(np.abs(predicted.truth - predicted.values()), [0.5, 0.9]).tolist()
    elif model.intervals:
        half, most = map(model.intervals[0].usual_error, (0.5, 0.9))
        rows_are = HELD_OUT
    else:
        return []
    name = model.schema.target.name if model.schema.target else "".join(model.schema.y_names)
    truth = quoted(name) if name else "value"
    words = f"half of the predictions are within {amount(half)} of the true {truth}"
    return [("Errors", f"{words}, and nine in ten within {amount(most)}, on the {rows_are}")]


def trade_off_lines(
    model: Model | None, result: SearchResult | None, tests: Sequence[RowScore]
) -> Lines:
    """Why a model that does as it was asked may be less accurate than a constant guess."""
    leads = [each.value - each.baseline for each in tests[:1] if each.metric == "accuracy"]
    if result and result.expected and result.summary.metric == "accuracy":
        leads.append(result.expected.score - result.summary.baseline)
    words = "the threshold gives up accuracy, so judge the model by its recall and precision"
    return [("Trade-off", words)] if model and model.threshold and min(leads, default=1) < 0 else []


def findings_of(model: Model, test: RowScore) -> list[Finding]:
    """With a threshold, a model is useless only if it does no better than chance on each class."""
    if model.threshold and test.metric == "accuracy":
        name = "balanced_accuracy"
        return RowScore.of(test.kind, name, OWN_METRICS[name], test.predicted).findings
    return test.findings


def summary_of(
    record: Record,
    tests: Sequence[RowScore] = (),
    held_out: Predictions | None = None,
    watched: Any = None,
) -> Summary:
    """The summary of a finished model. `watched` is the class whose recall is shown."""
    model, result, task = record.model, record.result, formulation_of(record)
    scores, findings = shared.expected_lines(result), [*result.findings] if result else []
    if result:
        # Without an expected score, there is no fairer one than the folds' to lead with.
        scores = scores or shared.score_lines([*shared.fold_scores(result).values()])[:1]
        scores += shared.baseline_lines(result.summary.metric, result.summary.baseline, task)
    predicted, rows_are = (tests[0].predicted, "test rows") if tests else (held_out, HELD_OUT)
    if tests:
        scores += shared.score_lines(tests)
        findings = uncontradicted(findings, tests) + findings_of(model, tests[0])
    outcome = error_lines(model, predicted, rows_are, task)
    if task is OneClass:
        outcome += shared.made_up_lines(model.schema) * (not tests)
        outcome += shared.outlier_lines(predicted, rows_are)
    else:
        outcome += shared.recall_lines(predicted, watched, rows_are)
    outcome += shared.threshold_lines(model) + trade_off_lines(model, result, tests)
    outcome += column_lines(model)
    return Summary(scores, outcome, findings, _data_lines(record), _search_lines(record))


def uncontradicted(findings: Sequence[Finding], tests: Sequence[RowScore]) -> list[Finding]:
    """The search's findings, without those that the test rows contradict."""
    doubts = {"no_better", "one_class"} if tests else set()
    doubts -= {each["kind"] for score in tests[:1] for each in score.findings}
    return [each for each in findings if each["kind"] not in doubts]


def _data_lines(record: Record) -> Lines:
    model, schema, counts = record.model, record.model.schema, class_counts(record)
    features = counted(schema.n_features, "feature")
    if schema.images:
        kind = "Gabor features" if schema.images.bank else "pixels"
        features = "{} of grey images, {} wide and {} high".format(kind, *schema.images.shape[::-1])
    features += f": {joined(map(quoted, schema.names))}" if schema.names else ""
    is_reduced = any(isinstance(step, Projection) for step in model.steps)
    lines = [("Task", f"{formulation_of(record).task} ({record.estimator})")]
    if targets := [each.name or each.position + 1 for each in schema.targets]:
        lines.append(("Target" + "s" * (len(targets) > 1), joined(map(shown_column, targets))))
    lines += shared.label_lines(schema)
    lines.append(("Features", features + f"; {model.n_svm_features:,} reach the SVM" * is_reduced))
    lines += shared.kind_lines(schema)
    if None in counts.values():
        lines.append(("Classes", joined(quoted(str(label)) for label in counts)))
    else:
        lines += shared.class_lines(counts)
    scale = public_name(record.result.scale_of_best) if record.result else None
    if scalings := [*filter(None, [scale, "a learned map" * model.has_learned_map])]:
        lines.append(("Scale", ", and then ".join(scalings)))
    return lines


def _search_lines(record: Record) -> Lines:
    model, result = record.model, record.result
    lines = [("Model", shared.model_text(kernel_name(record), params_of(record), model))]
    if model.sigmoids is not None:
        cut = ", and a threshold is one" * (len(model.sigmoids) == 1)
        lines.append(("Calibration", f"sigmoid; it gives probabilities{cut}"))
    if result:
        search = "formulas" if result.leaderboard else record.settings.get("search", "custom")
        name = search["class"] if isinstance(search, dict) else search
        lines.append(shared.search_line(f"{name} on {result.n_rows:,} rows", result))
        lines += [
            (f"Pooled {each.metric}", shown(each.metric, each.score)) for each in result.pooled
        ]
        lines += shared.score_lines([*shared.fold_scores(result).values()])[not result.expected :]
    return lines


def class_counts(record: Record) -> dict[Any, Any]:
    """Older files lack the counts, and a one-class model saw no outlier, so each is None."""
    labels, counts = record.model.labels, record.model.svms[0].class_counts
    if labels is None or counts is None or formulation_of(record) is OneClass:
        return dict.fromkeys([] if labels is None else labels.tolist())
    return dict(zip(labels.tolist(), counts.tolist(), strict=True))


def params_of(record: Record) -> dict[str, Any]:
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


def kernel_name(record: Record) -> str:
    """A learned kernel's formula is always the same, and says nothing without its map."""
    kernel = record.model.svms[0].kernel
    return (
        LEARNED
        if isinstance(kernel, LearnedKernel) and record.model.has_learned_map
        else text_of(kernel)
    )


def positive_of(record: Record, given: Any = None) -> Any:
    """The class that a threshold, a metric or the recall is about: by default the rarest."""
    model, counts = record.model, record.model.svms[0].class_counts
    if given is not None or model.labels is None:
        return given
    labels = model.labels.tolist()
    if model.threshold:
        return labels[model.threshold.positive]
    if (searched := record.settings.get("pos_label")) is not None:
        return settings_from_json({"pos_label": searched})["pos_label"]
    if formulation_of(record) is OneClass:
        return -1
    if 1 in labels and ABOUT_ONE_CLASS.keys() & (record.result.metrics if record.result else ()):
        return 1  # A search in the library scored that class, as scikit-learn does.
    # Older files lack the counts.
    return (
        labels[-1]
        if counts is None
        else shared.rarest(dict(zip(labels, counts.tolist(), strict=True)))
    )
