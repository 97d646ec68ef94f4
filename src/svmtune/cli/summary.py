"""A search's result, for people and for programs."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from svmtune.cli.terminal import printable
from svmtune.data.findings import Finding
from svmtune.data.schema import Dataset
from svmtune.features.encoding import TableEncoding, needs_encoding
from svmtune.features.reduction import Reduction
from svmtune.features.scaling import public_name
from svmtune.messages import counted, joined, option, quoted, shown_column
from svmtune.model.model import Model
from svmtune.model.predictions import Predictions
from svmtune.report import lines as shared
from svmtune.report.lines import Counts, Lines
from svmtune.report.summary import (
    HELD_OUT,
    Summary,
    column_lines,
    error_lines,
    importances_of,
    selected_columns,
    trade_off_lines,
    uncontradicted,
)
from svmtune.svm.local import LocalSVM
from svmtune.svm.variants import OneClass
from svmtune.tuning.metrics import shown
from svmtune.tuning.recipe import Recipe
from svmtune.tuning.result import SearchResult
from svmtune.workflow.plan import Plan
from svmtune.workflow.run import Workflow
from svmtune.workflow.scores import Permutations, RowScore, Score

_ENOUGH_RECALL = 0.8
_FITTED = {True: "fitted per fold", False: "fitted once, on all training rows"}
_FOLD_RULES = {
    "copies": "with the copies of a row in one fold",
    "identifier": "with the rows of an identifier in one fold",
    "time": "in the order of time, each scored on later rows than it trained on",
    "shuffled": "shuffled, since the rows are sorted",
}
_REDUCTIONS = {"k": "the k with the highest F statistic", "n_components": "PCA to n_components"}


@dataclass
class Run:
    """One run of `tune` or `discover`. The later fields are filled in as it gets to them."""

    data: Dataset
    test: Dataset | None
    workflow: Workflow
    search_name: str
    task_was_picked: bool
    seconds: float = 0.0
    held_out: Predictions | None = None
    test_scores: list[RowScore] = field(default_factory=list)
    nested: Score | None = None
    permutations: Permutations | None = None

    @property
    def plan(self) -> Plan:
        return self.workflow.plan

    @property
    def result(self) -> SearchResult:
        assert self.workflow.result
        return self.workflow.result

    @property
    def model(self) -> Model | None:
        return self.workflow.model

    @property
    def recipe(self) -> Recipe:
        """The winner's."""
        return self.result.recipe_of_best(self.plan.request.recipe)

    @cached_property
    def counts(self) -> Counts:
        """The rows of each class. It is empty if the target has no classes."""
        return {} if self.plan.data.formulation.labels is None else shared.counts_of(self.data.y)

    @property
    def is_one_class(self) -> bool:
        return self.plan.task is OneClass

    @property
    def is_encoded(self) -> bool:
        """Whether the features are anything but the table's numbers as they stand."""
        first = self.model.steps[0] if self.model and self.model.steps else None
        has_logarithms = isinstance(first, TableEncoding) and bool(first.logarithms)
        return has_logarithms or needs_encoding(self.plan.samples.schema, self.data.X)

    @property
    def has_made_up_outliers(self) -> bool:
        return "synthetic outliers" in self.plan.traits

    @property
    def cv_scores(self) -> list[Score]:
        known = shared.fold_scores(self.result) | self.workflow.pooled_scores
        return [
            known[name] for name in dict.fromkeys([*self.plan.metrics, *known]) if name in known
        ]

    @property
    def findings(self) -> list[Finding]:
        return uncontradicted(self.result.findings, self.test_scores)

    @property
    def watched(self) -> Any:
        """The class whose recall and precision are shown."""
        return shared.rarest(self.counts) if self.positive is None else self.positive

    @property
    def positive(self) -> Any:
        """The class that a metric or the threshold is about, if any is."""
        return self.plan.settings.pos_label

    @property
    def predicted(self) -> tuple[Predictions | None, str]:
        """The fairest predictions that there are, and words for their rows."""
        if self.test_scores:
            return self.test_scores[0].predicted, "test rows"
        return (
            self.held_out,
            HELD_OUT + ", half of them made up" * self.has_made_up_outliers,
        )


def as_text(run: Run) -> str:
    return "\n".join([summary(run).as_text(), *map(printable, _leaderboard(run.result))])


def summary(run: Run) -> Summary:
    known, task = facts(run), run.plan.request.formulation
    scores = shared.expected_lines(run.result)
    scores += shared.baseline_lines(known["metric"], known["baseline_score"], task)
    scores += shared.score_lines(run.test_scores)
    scores += shared.score_lines([run.nested] if run.nested else [])
    scores += [("Permutations", run.permutations.text)] if run.permutations else []
    search = _search_lines(run, known)
    cv = shared.score_lines(run.cv_scores)
    for name, score in (known["train_scores"] or {}).items():
        cv.append((f"Train {name}", f"{shown(name, score)} on the folds' training rows"))
    if not run.result.expected:  # Then there is no fairer score to lead with.
        scores, cv = cv + scores, []
    return Summary(
        scores, _outcome_lines(run, known), run.findings, _data_lines(run, known), search + cv
    )


def _outcome_lines(run: Run, known: dict[str, Any]) -> Lines:
    found = error_lines(run.model, *run.predicted, run.plan.task)
    found += shared.made_up_lines(run.plan.samples.schema)
    if run.is_one_class:
        found += shared.outlier_lines(*run.predicted)
    elif len(run.counts) == 2 or shared.is_lopsided(run.counts):
        found += shared.recall_lines(run.predicted[0], run.watched, run.predicted[1])
    rule = run.plan.threshold
    chosen = f", chosen for {run.plan.settings.threshold}" if rule and rule.metric else ""
    if run.plan.request.is_auto and not run.plan.request.is_calibrated:
        chosen = " (--calibration sigmoid makes it a probability)"
    found += shared.threshold_lines(run.model, f"{chosen}; the CV score is without it")
    found += trade_off_lines(run.model, run.result, run.test_scores)
    return found + column_lines(run.model) + [("Advice", known["advice"])] * bool(known["advice"])


def _data_lines(run: Run, known: dict[str, Any]) -> Lines:
    shape = f"{known['n_rows']:,} rows, {known['n_features']:,} features"
    shape += f", {known['n_classes']} classes" if known["n_classes"] else ""
    picked = ", picked from the target (--task sets it)" * run.task_was_picked
    found = [("Data", f"{shape} ({known['read_as']})"), *shared.kind_lines(run.plan.samples.schema)]
    found += shared.class_lines(run.counts)
    signs = "; it predicts 1 for an inlier and -1 for an outlier" * run.is_one_class
    found += [("Task", known["task"] + picked + signs), *shared.label_lines(run.data.schema)]
    if rule := known["fold_rule"]:
        found.append(("Folds", f"{known['n_folds']:,}, {_FOLD_RULES[rule]}"))
    if (per_fold := known["encoded_per_fold"]) is not None:
        found.append(("Encoding", ", ".join([*_encoding_words(run), _FITTED[per_fold]])))
    scale = known["scale"]
    words = f"{scale}, {_FITTED[known['scaled_per_fold']]}" if scale else "none"
    if run.recipe.learned_map:
        learned = f"a learned map of each feature, {_FITTED[True]}"
        words = f"{scale} before the features are reduced, and then {learned}" if scale else learned
    elif run.plan.samples.schema.free_text and run.plan.settings.rescales_table:
        words = "the encoding standardises any numbers and dates, and not the words"
    found.append(("Scaling", words))
    if isinstance(reduction := run.plan.request.recipe.preprocessor, Reduction):
        steps = ", then ".join(_REDUCTIONS[name] for name in reduction.parameters)
        found.append(("Features", f"{steps}, {_FITTED[True]}"))
    return found + [("Test data", known["test_read_as"])] * bool(run.test)


def _encoding_words(run: Run) -> list[str]:
    """What the model makes of the columns."""
    steps = run.model.steps if run.model else ()
    if not (steps and isinstance(encoding := steps[0], TableEncoding)):
        return []
    schema = run.plan.samples.schema
    n_pooled = sum(
        len(schema.categories[each.feature]) - len(each.codes)
        for each in encoding.one_hot
        if each.feature not in schema.two_valued
    )
    n_words = sum(each.width for each in encoding.words)
    logarithms = joined(shown_column(schema.feature_name(f)) for f, _ in encoding.logarithms)
    parts = {
        "categories one-hot"
        + f" with {n_pooled:,} rare ones pooled" * bool(n_pooled): encoding.one_hot,
        "times as position and cycles": encoding.times,
        f"TF-IDF of {counted(n_words, 'word')}": encoding.words,
        "gaps filled by the median" + " and marked" * bool(encoding.gap_indicators): {
            *schema.with_gaps
        }
        & {*encoding.numeric},
        f"the logarithm of {logarithms}": logarithms,
    }
    return [words for words, is_used in parts.items() if is_used]


def _search_lines(run: Run, known: dict[str, Any]) -> Lines:
    result = run.result
    found = [shared.search_line(known["search"], result, run.seconds)]
    n_counted = len(run.plan.samples.counted_rows)
    if (weights := run.data.weights) is not None and (n_weightless := int((weights == 0).sum())):
        found.append(
            ("Weights", f"the scores leave out {counted(n_weightless, 'row')} of weight 0")
        )
    if result.leaderboard and result.n_search_rows < n_counted:
        explored = f"formulas were explored on {result.n_search_rows:,} rows"
        scored = "compared on" if len(result.leaderboard) > 1 else "the winner scored on"
        found.append(("Subsample", f"{explored} and {scored} {result.n_rows:,}"))
    elif result.narrowed_on or result.n_rows < n_counted:
        sizes = " and then ".join(f"{count:,}" for count in result.narrowed_on)
        narrowed = f"ranges were narrowed on {sizes} rows; " if sizes else ""
        found.append(("Subsample", f"{narrowed}the scores are from {result.n_rows:,} rows"))
    if result.solver.rank:
        found.append(("Solver", f"low-rank, on a factor of rank {known['rank']:,}"))
    elif known["n_cells"]:
        found.append(
            ("Solver", f"local, with an SVM in each of {counted(known['n_cells'], 'cell')}")
        )
    if result.n_trained:
        trained = f"the time limit allowed a fit to {result.n_trained:,} of {n_counted:,} rows"
        found.append(("Trained on", f"{trained}, and the scores are that model's"))
    if (asked := run.plan.metric) != result.metrics[0]:
        found.append(("Followed", f"{result.metrics[0]} by fold, since one fold gives no {asked}"))
    found.append(("Best", shared.model_text(known["kernel"], known["best_params"], run.model)))
    if known.get("is_classic") and all(each["classic"] for each in result.leaderboard):
        found.append(("Formulas", "none became a finalist"))
    if result.sizes:
        scores = (f"{size:,.0f}: {shown(result.metrics[0], score)}" for size, score in result.sizes)
        found.append(("By size", f"CV {result.metrics[0]} by support vectors, {'; '.join(scores)}"))
    if run.positive is not None and not run.is_one_class:
        found.append(("Positive class", f"{run.positive} (--positive sets it)"))
    return found


def _advice(run: Run, figures: list[dict[str, Any]] | None) -> str | None:
    """What to do about a rare class that accuracy lets the model miss."""
    recipe, rare = run.recipe, shared.rarest(run.counts)
    is_plain = run.plan.metric == "accuracy" and not (
        recipe.class_weight or run.plan.threshold or run.is_one_class
    )
    is_found = any(e["label"] == rare and e["recall"] >= _ENOUGH_RECALL for e in figures or ())
    if is_found or not (is_plain and shared.is_lopsided(run.counts)):
        return None
    words = (
        f"Accuracy hides the errors on the rare class {quoted(str(rare))}. To find more of it, "
        "give --class-weight balanced --scoring balanced_accuracy"
    )
    if len(run.counts) == 2:
        words += f"; to set how much, add --threshold recall=0.8 {option('pos_label', str(rare))}"
    return words + "."


def _leaderboard(result: SearchResult) -> list[str]:
    if not result.leaderboard:
        return []
    metric, row = result.metrics[0], "{:>9} {:>8} {:>8} {:>4}  {}".format
    notes = (
        f"The winner is first. The score is the {metric}.",
        "The spread is how much the score varies between the folds.",
        "The cost is the seconds to compare a million pairs of rows.",
        "PSD (positive semidefinite) says that training is sure to find the best fit.",
    )
    rows = [
        row(
            shown(metric, each["score"]),
            shown(metric, each["spread"]),
            f"{each['cost']:.3f}",
            "yes" if each["semidefinite"] else "no",
            each["formula"]
            + f"  [{each['classic']}]" * (each["classic"] not in (None, each["formula"])),
        )
        for each in result.leaderboard
    ]
    heading = row("score", "spread", "cost (s)", "PSD", "formula")
    return ["", *notes, heading, *rows, "", result.leaderboard[0]["verdict"]]


def facts(run: Run) -> dict[str, Any]:
    """The keys of --json."""
    result, data, test, nested = run.result, run.data, run.test, run.nested
    recipe = run.recipe
    cv, labels = run.cv_scores[0], run.plan.data.formulation.labels
    trained = zip(result.metrics, result.best.train_scores, strict=False)
    figures, shuffled = shared.class_figures(run.predicted[0]), run.permutations
    known = {
        **shared.expected_facts(result),
        "best_params": shared.best_params(result),
        "cv_score": cv.value,
        "cv_std": None if isinstance(cv, RowScore) else float(cv.folds.std()),
        "cv_standard_error": cv.error,
        "baseline_score": result.summary.baseline,
        "test_score": run.test_scores[0].value if run.test_scores else None,
        "test_interval": run.test_scores[0].interval if run.test_scores else None,
        "outer_cv_score": nested and nested.value,
        "outer_cv_scores": nested.folds.tolist() if type(nested) is Score else None,
        "pvalue": shuffled and shuffled.pvalue,
        "permutation_scores": shuffled and shuffled.scores.tolist(),
        "metric": cv.metric,
        "cv_scores": {each.metric: each.value for each in run.cv_scores},
        "test_scores": {each.metric: each.value for each in run.test_scores} or None,
        "train_scores": {name: float(s.mean()) for name, s in trained if len(s)} or None,
        "pooled": [*run.workflow.pooled_scores],
        "positive": run.positive,
        "threshold": shared.threshold_facts(run.model),
        "classes": shared.class_facts(run.counts),
        "per_class": figures,
        "per_target": shared.target_figures(run.predicted[0], data.schema),
        "made_up_outliers": run.has_made_up_outliers,
        "sizes": [{"n_support_vectors": size, "cv_score": score} for size, score in result.sizes],
        "advice": _advice(run, figures),
        "findings": run.findings,
        "feature_importances": importances_of(run.model),
        "selected_columns": selected_columns(run.model),
        "task": recipe.formulation.task,
        "kernel": recipe.kernel,
        "scale": public_name(result.scale_of_best),
        "scaled_per_fold": result.scaled_per_fold,
        "column_kinds": shared.column_kinds(run.plan.samples.schema),
        "encoded_per_fold": not run.plan.first_steps if run.is_encoded else None,
        "search": run.search_name,
        "solver": (run.model or result).solver.name,
        "rank": result.solver.rank,
        "n_cells": svm.tree.n_cells
        if isinstance(svm := run.model and run.model.svms[0], LocalSVM)
        else None,
        "n_trained_rows": result.n_trained,
        "stop_reason": result.stop_reason,
        "narrowed_on": result.narrowed_on,
        "n_scored_rows": result.n_rows,
        "n_rows": data.X.shape[0],
        "n_features": data.X.shape[1],
        "n_classes": None if labels is None or run.is_one_class else len(labels),
        "n_folds": result.n_folds,
        "fold_rule": run.plan.samples.fold_rule,
        "n_candidates": shared.n_candidates(result),
        "n_combinations": result.n_combinations,
        "n_support_vectors": run.model.n_support if run.model else None,
        "n_test_rows": len(test.y) if test else None,
        "read_as": data.description,
        "test_read_as": test.description if test else None,
        "seconds": run.seconds,
    }
    if board := result.leaderboard:
        known |= {"best_kernel": board[0]["formula"], "is_classic": bool(board[0]["classic"])}
        known |= {"n_search_rows": result.n_search_rows, "n_finals_rows": result.n_rows}
        known["leaderboard"] = board
    return known
