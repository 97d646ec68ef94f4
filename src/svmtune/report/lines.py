"""The named lines that the summaries of a search, a saved model and an evaluation share."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from svmtune.data.findings import Finding
from svmtune.data.schema import Schema
from svmtune.data.table import COLUMN_KINDS, Kind
from svmtune.messages import counted, joined, printable, quoted, shown_column
from svmtune.model.model import Model
from svmtune.model.predictions import Predictions
from svmtune.report.error_plots import per_class, per_target
from svmtune.search.space import PREPROCESSOR
from svmtune.svm.formulation import Formulation
from svmtune.tuning.metrics import OF_ABSOLUTE_ERRORS, shown
from svmtune.tuning.progress import shown_params
from svmtune.tuning.result import SearchResult
from svmtune.tuning.scorers import needs_probabilities
from svmtune.workflow.scores import GivenScore, RowScore, Score

Lines = list[tuple[str, str]]
Counts = Mapping[Any, int]  # Each class's rows.

_LOPSIDED = 3  # The largest class over the smallest.
_GUESSES = {"regression": "the mean", "multilabel": "each label's commoner value"}
_KIND_TITLES = {
    "number": "Numbers",
    "category": "Categories",
    "date": "Dates, times",
    "free text": "Free text",
    "id": "Ids",
}
_ENDINGS = {
    "stalled": "finished once the score had levelled off",
    "time_limit": "stopped at the time limit",
    "interrupted": "stopped by Ctrl-C",
}


def as_text(lines: Lines) -> str:
    width = max(14, *(len(name) for name, _ in lines))
    return "\n".join(printable(f"{name:<{width}} {words}") for name, words in lines)


def as_json(facts: Mapping[str, Any]) -> str:
    return json.dumps(_finite(facts), indent=2, default=str)


def _finite(value: Any) -> Any:
    """JSON has no NaN and no infinity."""
    if isinstance(value, Mapping):
        return {name: _finite(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_finite, value)]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def counts_of(y: np.ndarray) -> Counts:
    return dict(zip(*(each.tolist() for each in np.unique(y, return_counts=True)), strict=True))


def rarest(counts: Counts) -> Any:
    return min(reversed([*counts]), key=counts.__getitem__, default=None)


def is_lopsided(counts: Counts) -> bool:
    return bool(counts) and max(counts.values()) >= _LOPSIDED * min(counts.values())


def class_facts(counts: Counts) -> list[dict[str, Any]] | None:
    return [{"label": label, "n_rows": count} for label, count in counts.items()] or None


def class_lines(counts: Counts) -> Lines:
    total = sum(counts.values())
    sizes = [f"{quoted(str(label))} {n:,} ({n / total:.1%})" for label, n in counts.items()]
    if len(counts) > 8:
        sizes = [f"from {min(counts.values()):,} to {max(counts.values()):,} rows each"]
    return [("Classes", joined(sizes))] if counts else []


def column_kinds(schema: Schema) -> dict[str, Kind] | None:
    """Each column's kind, by its name or its position from 1. None if the data was no table."""
    if schema.images or schema.sparse or schema.first_index is not None:
        return None
    return {str(schema.feature_name(f)): schema.kind_of(f) for f in range(schema.n_features)}


def kind_lines(schema: Schema) -> Lines:
    """A line for each kind of column that a table has."""
    if column_kinds(schema) is None:
        return []
    if not (schema.non_numeric or schema.ids):
        return [(_KIND_TITLES["number"], "every feature")]
    names: dict[Kind, list[str]] = {kind: [] for kind in COLUMN_KINDS}
    for feature in range(schema.n_features):
        names[schema.kind_of(feature)].append(shown_column(schema.feature_name(feature)))
    # Whatever is not named is a number, so the other kinds are listed in full.
    return [
        (_KIND_TITLES[kind], (joined if kind == "number" else ", ".join)(found))
        for kind, found in names.items()
        if found
    ]


def n_candidates(result: SearchResult) -> int:
    return len(result.proposals if result.leaderboard else [*result.trials, *result.dropped])


def search_line(name: str, result: SearchResult, seconds: float | None = None) -> tuple[str, str]:
    tried = counted(n_candidates(result), "candidate")
    if (result.n_combinations or 0) > n_candidates(result):
        tried += f" of the {result.n_combinations:,} listed"
    tried += "" if seconds is None else f" in {seconds:.1f} s"
    return "Search", f"{name}, {tried}, {_ENDINGS.get(result.stop_reason, result.stop_reason)}"


def best_params(result: SearchResult) -> dict[str, Any]:
    weightings = result.choices.get("class_weight", {})
    params = ({"loss": result.loss} if result.loss else {}) | result.best.params
    return {name: weightings.get(v, v) for name, v in sorted(params.items())}


def model_text(kernel: object, params: Mapping[str, Any], model: Model | None) -> str:
    plain = [("kernel", kernel), ("feature_weights", None), ("loss", None)]
    own = {n.removeprefix(PREPROCESSOR): v for n, v in params.items() if (n, v) not in plain}
    support = f" ({model.n_support:,} support vectors)" if model else ""
    return f"{kernel} kernel, {shown_params(own, 6)}{support}"


def threshold_facts(model: Model | None) -> dict[str, Any] | None:
    if not (model and model.threshold):
        return None
    return {
        "value": model.threshold.value,
        "of": "margin" if model.sigmoids is None else "probability",
        "positive": np.asarray(model.labels).tolist()[model.threshold.positive],
    }


def threshold_lines(model: Model | None, note: str = "") -> Lines:
    if not (cut := threshold_facts(model)):
        return []
    label = quoted(str(cut["positive"]))
    return [("Threshold", f"{label} from a {cut['of']} of {cut['value']:.6g}{note}")]


def fold_scores(result: SearchResult) -> dict[str, Score]:
    pairs = zip(result.metrics, result.best.scores, strict=True)
    return {
        name: Score("CV", name, scores, result.n_rows, n_repeats=result.n_repeats)
        for name, scores in pairs
    }


def expected_lines(result: SearchResult | None) -> Lines:
    if not (result and (score := GivenScore.expected_of(result))):
        return []
    value = f"{shown(score.metric, score.value)} {score.metric}"
    return [("Expected", f"{value} on new rows, {score.interval_text}")]


def expected_facts(result: SearchResult | None) -> dict[str, Any]:
    expected = result.expected if result else None
    return {
        "expected_score": expected and expected.score,
        "expected_score_interval": expected and [expected.low, expected.high],
    }


def with_findings(lines: Lines, findings: Sequence[Finding]) -> Lines:
    """A leak may make the first line, the score, worthless, so it comes next. The rest go last."""
    leaks = [("Finding", each["message"]) for each in findings if each["kind"] == "leak"]
    others = [("Finding", each["message"]) for each in findings if each["kind"] != "leak"]
    return lines[:1] + leaks + lines[1:] + others


def score_lines(
    scores: Sequence[Score],
) -> Lines:
    """The first score in full, and the others in short."""
    lines = [(f"{each.kind} {each.metric}", shown(each.metric, each.value)) for each in scores]
    for first in scores[:1]:
        if not isinstance(first, RowScore) and len(first.folds) == 1:
            more = " on the rows that one fold holds out"
        elif not isinstance(first, RowScore):
            spread, error = (shown(first.metric, x) for x in (first.folds.std(), first.error))
            folds = f"{len(first.folds)} {'outer ' * (first.kind == 'Nested')}folds"
            more = f" (standard deviation {spread} over {folds}), standard error {error}"
        elif first.kind != "Test":
            more = f" pooled over the folds, {first.interval_text}"
        else:
            more = f" on {first.n_rows:,} rows, {first.interval_text}"
        lines[0] = lines[0][0], lines[0][1] + more
    return lines


def baseline_lines(metric: str, score: float, formulation: type[Formulation]) -> Lines:
    guess = _GUESSES.get(formulation.task, "the commonest class")
    guess = "the median" if guess == "the mean" and metric in OF_ABSOLUTE_ERRORS else guess
    guess = "each class's share" if needs_probabilities(metric) else guess
    words = f"{shown(metric, score)} {metric}, by always answering {guess}"
    return [("Baseline", words)] if math.isfinite(score) else []


def class_figures(predicted: Predictions | None) -> list[dict[str, Any]] | None:
    if predicted is None or predicted.classes is None:
        return None
    return per_class(predicted.truth, predicted.values())


def target_figures(predicted: Predictions | None, schema: Schema) -> list[dict[str, Any]] | None:
    if predicted is None or (truth := predicted.truth).ndim == 1:
        return None
    return per_target(truth, predicted.values(), schema.target_names(truth.shape[1]))


def target_lines(figures: list[dict[str, Any]] | None, rows_are: str) -> Lines:
    if not figures:
        return []
    metric = "r2" if "r2" in figures[0] else "f1"
    scores = joined(f"{quoted(each['target'])} {each[metric]:.3f}" for each in figures)
    return [("Each target", f"{metric} on the {rows_are}: {scores}")]


def label_lines(schema: Schema) -> Lines:
    """What the model's 1 and -1, or 1 and 0, stand for."""
    if schema.outliers:
        return [("Outliers", f"the rows labelled {joined(map(quoted, schema.outliers))}")]
    named = zip(schema.target_names(0), schema.label_pairs, strict=False)
    labels = joined(f"{quoted(name)} is {quoted(str(pair[1]))}" for name, pair in named)
    return [("Labels", labels)] if labels else []


def outlier_lines(predicted: Predictions | None, rows_are: str) -> Lines:
    """How a one-class model fares on each side."""
    names = {1: ("Inliers kept", "inliers"), -1: ("Outliers found", "outliers")}
    return [
        (
            name,
            f"{own['recall']:.1%}: {own['n_found']:,} of the {own['n_rows']:,} {rows} "
            f"in the {rows_are}",
        )
        for label, (name, rows) in names.items()
        for own in class_figures(predicted) or ()
        if own["label"] == label
    ]


def made_up_lines(schema: Schema) -> Lines:
    words = "the scores are against as many made-up ones, uniform in a ball around the rows"
    return [("No outliers", words)] * ("scored_against" in schema.provenance)


def recall_lines(predicted: Predictions | None, label: Any, rows_are: str) -> Lines:
    """How one class fares."""
    lines = []
    for own in (each for each in class_figures(predicted) or () if each["label"] == label):
        name, precision = quoted(str(label)), own["precision"]
        found = f"found {own['n_found']:,} of the {own['n_rows']:,} {name} in the {rows_are}"
        right = f"none: {name} was never predicted"
        if precision is not None:
            right = f"{precision:.1%} of the rows predicted as {name} were right"
        lines += [("Recall", f"{own['recall']:.1%}: {found}"), ("Precision", right)]
    return lines
