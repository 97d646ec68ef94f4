"""A search's result, for people and for programs."""

import json
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from svmtune.cli.config import PER_FOLD_ENCODING_ROWS, Method
from svmtune.cli.terminal import printable
from svmtune.io.encoding import needs_encoding
from svmtune.io.schema import Dataset
from svmtune.tuning.metrics import shown
from svmtune.tuning.recipe import Model
from svmtune.tuning.result import SearchResult
from svmtune.tuning.tuner import Tuning

_ENDINGS = {
    "stalled": "stopped when it stalled",
    "time_limit": "stopped at the time limit",
    "interrupted": "stopped by Ctrl-C",
}


@dataclass
class Run:
    """The later fields are filled in as the command gets to them."""

    data: Dataset
    test: Dataset | None
    method: Method
    tuning: Tuning
    task_was_picked: bool
    positive: Any
    seconds: float = 0.0
    model: Model | None = None
    test_predictions: np.ndarray | None = None
    test_score: float | None = None
    outer_scores: list[float] | None = None


def as_json(run: Run) -> str:
    return json.dumps(_facts(run), indent=2)


def as_text(run: Run) -> str:
    named = lines(run)
    width = max(14, *map(len, named))
    text = [f"{name:<{width}} {words}" for name, words in named.items()]
    return "\n".join(map(printable, text + _leaderboard(run.tuning.history)))


def lines(run: Run) -> dict[str, str]:
    facts, history = _facts(run), run.tuning.history
    metric = facts["metric"]
    shape = f"{facts['n_rows']:,} rows, {facts['n_features']:,} features"
    shape += f", {facts['n_classes']} classes" if facts["n_classes"] else ""
    fitted = {True: "fitted per fold", False: "fitted once, on all training rows"}
    named = {
        "Data": f"{shape} ({facts['read_as']})",
        "Task": facts["task"] + ", picked from the target (--task sets it)" * run.task_was_picked,
    }
    if (per_fold := facts["encoded_per_fold"]) is not None:
        named["Encoding"] = f"text one-hot and gaps filled by the median, {fitted[per_fold]}"
    named["Scaling"] = (
        f"{history.scale}, {fitted[history.scaled_per_fold]}" if history.scale else "none"
    )
    tried = f"{facts['n_candidates']:,} candidate{'s' * (facts['n_candidates'] != 1)}"
    ending = _ENDINGS.get(history.stop_reason, history.stop_reason)
    named["Search"] = f"{facts['search']}, {tried} in {run.seconds:.1f} s, {ending}"
    if history.leaderboard and history.n_search_rows < facts["n_rows"]:
        named["Subsample"] = (
            f"formulas were explored on {history.n_search_rows:,} rows "
            f"and compared on {history.n_rows:,}"
        )
    elif history.narrowed_on or history.n_rows < facts["n_rows"]:
        sizes = " and then ".join(f"{count:,}" for count in history.narrowed_on)
        narrowed = f"ranges were narrowed on {sizes} rows; " if sizes else ""
        named["Subsample"] = f"{narrowed}the scores are from {history.n_rows:,} rows"
    params = ", ".join(f"{name}={value:.6g}" for name, value in facts["best_params"].items())
    support = f" ({facts['n_support_vectors']:,} support vectors)" if run.model else ""
    named["Best"] = f"{facts['kernel']} kernel, {params}{support}"
    if facts.get("is_classic"):
        named["Formulas"] = "none clearly beat the tuned classic kernels"
        if all(each["classic"] for each in history.leaderboard):
            named["Formulas"] = "none reached the comparison with the classic kernels"
    if run.positive is not None:
        named["Positive class"] = f"{run.positive} (--positive sets it)"
    named[f"CV {metric}"] = _with_spread(metric, history.best.fold_scores, "folds")
    if run.outer_scores:
        named[f"Nested {metric}"] = _with_spread(metric, np.array(run.outer_scores), "outer folds")
    if run.test and run.test_score is not None:
        named[f"Test {metric}"] = (
            f"{shown(metric, run.test_score)} on {len(run.test.y):,} rows ({run.test.description})"
        )
    return named


def _with_spread(metric: str, scores: np.ndarray, folds: str) -> str:
    mean, spread = shown(metric, scores.mean()), shown(metric, scores.std())
    return f"{mean} (standard deviation {spread} over {len(scores)} {folds})"


def _leaderboard(history: SearchResult) -> list[str]:
    if not history.leaderboard:
        return []
    metric, row = history.metrics[0], "{:>9} {:>8} {:>8} {:>4}  {}".format
    note = "The winner is first. A lead counts only if it is steady across the folds."
    return ["", note, row("score", "spread", "cost (s)", "PSD", "formula")] + [
        row(
            shown(metric, each["score"]),
            shown(metric, each["spread"]),
            f"{each['cost']:.3f}",
            "yes" if each["semidefinite"] else "no",
            each["formula"] + (f"  [{each['classic']}]" if each["classic"] else ""),
        )
        for each in history.leaderboard
    ]


def _facts(run: Run) -> dict[str, Any]:
    """The keys of --json."""
    history, recipe, data, test = run.tuning.history, run.tuning.study.recipe, run.data, run.test
    has_score = run.test_score is not None and math.isfinite(run.test_score)
    facts = {
        "best_params": dict(sorted(history.best.params.items())),
        "cv_score": history.best.score,
        "cv_std": float(history.best.fold_scores.std()),
        "test_score": run.test_score if has_score else None,
        "outer_cv_score": float(np.mean(run.outer_scores)) if run.outer_scores else None,
        "outer_cv_scores": run.outer_scores,
        "metric": history.metrics[0],
        "positive": run.positive,
        "task": "regression" if recipe.is_regression else "classification",
        "kernel": recipe.kernel,
        "scale": history.scale,
        "scaled_per_fold": history.scaled_per_fold,
        "encoded_per_fold": len(data.y) <= PER_FOLD_ENCODING_ROWS
        if needs_encoding(data.schema, data.X)
        else None,
        "search": run.method.name,
        "stop_reason": history.stop_reason,
        "narrowed_on": history.narrowed_on,
        "n_scored_rows": history.n_rows,
        "n_rows": data.X.shape[0],
        "n_features": data.X.shape[1],
        "n_classes": None if recipe.is_regression else len(np.unique(data.y)),
        "n_folds": history.n_folds,
        "n_candidates": len(history.proposals if history.leaderboard else history.trials),
        "n_support_vectors": len(run.model.svm.support) if run.model else None,
        "n_test_rows": len(test.y) if test else None,
        "read_as": data.description,
        "test_read_as": test.description if test else None,
        "seconds": run.seconds,
    }
    if board := history.leaderboard:
        facts |= {"best_kernel": board[0]["formula"], "is_classic": bool(board[0]["classic"])}
        facts |= {"n_search_rows": history.n_search_rows, "n_finals_rows": history.n_rows}
        facts["leaderboard"] = board
    return facts
