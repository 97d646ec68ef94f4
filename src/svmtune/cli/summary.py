"""A search's result, for people and for programs."""

import json
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from svmtune.cli.config import Method
from svmtune.cli.terminal import printable
from svmtune.features.scaling import public_name
from svmtune.io.encoding import PER_FOLD_ENCODING_ROWS, needs_encoding
from svmtune.io.schema import Dataset
from svmtune.tuning.config import SearchConfig
from svmtune.tuning.data import CVData
from svmtune.tuning.metrics import shown
from svmtune.tuning.model import Model
from svmtune.tuning.result import SearchResult
from svmtune.tuning.running import shown_params

_ENDINGS = {
    "stalled": "finished once the score had levelled off",
    "time_limit": "stopped at the time limit",
    "interrupted": "stopped by Ctrl-C",
}


@dataclass
class Run:
    """One run of `tune` or `discover`. The later fields are filled in as it gets to them."""

    data: Dataset
    test: Dataset | None
    method: Method
    params: dict[str, Any]
    config: SearchConfig
    folds: CVData
    result: SearchResult
    task_was_picked: bool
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
    return "\n".join(map(printable, text + _leaderboard(run.result)))


def lines(run: Run) -> dict[str, str]:
    facts, result = _facts(run), run.result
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
    scale = facts["scale"]
    named["Scaling"] = f"{scale}, {fitted[result.scaled_per_fold]}" if scale else "none"
    tried = f"{facts['n_candidates']:,} candidate{'s' * (facts['n_candidates'] != 1)}"
    if (result.n_combinations or 0) > facts["n_candidates"]:
        tried += f" of the {result.n_combinations:,} listed"
    ending = _ENDINGS.get(result.stop_reason, result.stop_reason)
    named["Search"] = f"{facts['search']}, {tried} in {run.seconds:.1f} s, {ending}"
    if result.leaderboard and result.n_search_rows < facts["n_rows"]:
        named["Subsample"] = (
            f"formulas were explored on {result.n_search_rows:,} rows "
            f"and compared on {result.n_rows:,}"
        )
    elif result.narrowed_on or result.n_rows < facts["n_rows"]:
        sizes = " and then ".join(f"{count:,}" for count in result.narrowed_on)
        narrowed = f"ranges were narrowed on {sizes} rows; " if sizes else ""
        named["Subsample"] = f"{narrowed}the scores are from {result.n_rows:,} rows"
    params = shown_params(
        {n: v for n, v in facts["best_params"].items() if (n, v) != ("kernel", facts["kernel"])}, 6
    )
    support = f" ({facts['n_support_vectors']:,} support vectors)" if run.model else ""
    named["Best"] = f"{facts['kernel']} kernel, {params}{support}"
    if facts.get("is_classic"):
        named["Formulas"] = "none clearly beat the tuned classic kernels"
        if all(each["classic"] for each in result.leaderboard):
            named["Formulas"] = "none reached the comparison with the classic kernels"
    if facts["positive"] is not None:
        named["Positive class"] = f"{facts['positive']} (--positive sets it)"
    named[f"CV {metric}"] = _with_spread(metric, result.best.fold_scores, "folds")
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


def _leaderboard(result: SearchResult) -> list[str]:
    if not result.leaderboard:
        return []
    metric, row = result.metrics[0], "{:>9} {:>8} {:>8} {:>4}  {}".format
    note = "The winner is first. A lead counts only if it is steady across the folds."
    return ["", note, row("score", "spread", "cost (s)", "PSD", "formula")] + [
        row(
            shown(metric, each["score"]),
            shown(metric, each["spread"]),
            f"{each['cost']:.3f}",
            "yes" if each["semidefinite"] else "no",
            each["formula"] + (f"  [{each['classic']}]" if each["classic"] else ""),
        )
        for each in result.leaderboard
    ]


def _facts(run: Run) -> dict[str, Any]:
    """The keys of --json."""
    result, config, data, test = (
        run.result,
        run.result.config_of_best(run.config),
        run.data,
        run.test,
    )
    labels = run.folds.formulation.labels
    has_score = run.test_score is not None and math.isfinite(run.test_score)
    facts = {
        "best_params": dict(sorted(result.best.params.items())),
        "cv_score": result.best.score,
        "cv_std": float(result.best.fold_scores.std()),
        "test_score": run.test_score if has_score else None,
        "outer_cv_score": float(np.mean(run.outer_scores)) if run.outer_scores else None,
        "outer_cv_scores": run.outer_scores,
        "metric": result.metrics[0],
        "positive": getattr(run.params["scoring"], "pos_label", None),
        "task": config.formulation.task,
        "kernel": config.kernel,
        "scale": public_name(config.scale),
        "scaled_per_fold": result.scaled_per_fold,
        "encoded_per_fold": len(data.y) <= PER_FOLD_ENCODING_ROWS
        if needs_encoding(data.schema, data.X)
        else None,
        "search": run.method.name,
        "stop_reason": result.stop_reason,
        "narrowed_on": result.narrowed_on,
        "n_scored_rows": result.n_rows,
        "n_rows": data.X.shape[0],
        "n_features": data.X.shape[1],
        "n_classes": None if labels is None else len(labels),
        "n_folds": result.n_folds,
        "n_candidates": len(result.proposals if result.leaderboard else result.trials),
        "n_support_vectors": len(run.model.svm.support) if run.model else None,
        "n_test_rows": len(test.y) if test else None,
        "read_as": data.description,
        "test_read_as": test.description if test else None,
        "seconds": run.seconds,
    }
    if board := result.leaderboard:
        facts |= {"best_kernel": board[0]["formula"], "is_classic": bool(board[0]["classic"])}
        facts |= {"n_search_rows": result.n_search_rows, "n_finals_rows": result.n_rows}
        facts["leaderboard"] = board
    return facts
