"""The result of a search, as a model file holds it under "history"."""

from typing import Any

from svmtune.search.job import Trial
from svmtune.store.fields import require
from svmtune.store.settings import settings_from_json, settings_to_json
from svmtune.store.svms import solver_from_json, solver_to_json
from svmtune.tuning.result import ExpectedScore, ScoreSummary, SearchResult


def result_to_json(result: SearchResult) -> dict[str, Any]:
    return {
        "metrics": result.metrics,
        "n_folds": result.n_folds,
        "n_repeats": result.n_repeats,
        "n_rows": result.n_rows,
        "trials": [trial.to_json() for trial in result.trials],
        "best_index": result.best_index,
        "stop_reason": result.stop_reason,
        "scale": result.scale,
        "scaled_per_fold": result.scaled_per_fold,
        "narrowed_on": result.narrowed_on,
        "dropped": result.dropped,
        "first_trials": [trial.to_json() for trial in result.first_trials],
        "solver": solver_to_json(result.solver),
        "n_trained": result.n_trained,
        "sizes": result.sizes,
        "has_nu": result.has_nu,
        "loss": result.loss,
        "choices": {name: settings_to_json(labels) for name, labels in result.choices.items()},
        "n_combinations": result.n_combinations,
        "baseline_scores": result.baseline_scores,
        "pooled": [
            {"metric": p.metric, "score": p.score, "error": p.error, "baseline": p.baseline}
            for p in result.pooled
        ],
        "is_chief_pooled": result.is_chief_pooled,
        "findings": result.findings,
        "leaderboard": result.leaderboard,
        "proposals": result.proposals,
        "n_search_rows": result.n_search_rows,
    }


def expected_to_json(expected: ExpectedScore | None) -> dict[str, Any] | None:
    if expected is None:
        return None
    return {
        "score": expected.score,
        "interval": [expected.low, expected.high],
        "baseline": expected.baseline,
    }


def _expected_from_json(content: dict[str, Any] | None) -> ExpectedScore | None:
    if content is None:
        return None
    low, high = map(float, content["interval"])
    return ExpectedScore(float(content["score"]), low, high, float(content["baseline"]))


def result_from_json(content: dict[str, Any], expected: dict[str, Any] | None) -> SearchResult:
    result = SearchResult(
        metrics=content["metrics"],
        n_folds=content["n_folds"],
        n_repeats=int(content.get("n_repeats", 1)),
        n_rows=content["n_rows"],
        trials=[*map(Trial.from_json, content["trials"])],
        best_index=content["best_index"],
        stop_reason=content["stop_reason"],
        scale=content["scale"],
        scaled_per_fold=content["scaled_per_fold"],
        narrowed_on=content["narrowed_on"],
        dropped=content["dropped"],
        first_trials=[*map(Trial.from_json, content["first_trials"])],
        solver=solver_from_json(content["solver"]),
        n_trained=content["n_trained"],
        sizes=content["sizes"],
        has_nu=content["has_nu"],
        loss=content.get("loss"),
        choices={name: settings_from_json(labels) for name, labels in content["choices"].items()},
        n_combinations=content["n_combinations"],
        baseline_scores=content["baseline_scores"],
        pooled=[
            ScoreSummary(each["metric"], each["score"], each["error"], each["baseline"])
            for each in content["pooled"]
        ],
        is_chief_pooled=content["is_chief_pooled"],
        expected=_expected_from_json(expected),
        findings=content["findings"],
        leaderboard=content["leaderboard"],
        proposals=content["proposals"],
        n_search_rows=content["n_search_rows"],
    )
    shape = len(result.metrics), result.n_folds
    require(all(t.failure or t.scores.shape == shape for t in result.trials), "model", "trials")
    require(not result.best.failure, "model", "best_index")
    return result
