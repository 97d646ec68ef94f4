"""Every candidate of a search, as a CSV."""

import csv
import io
from collections.abc import Iterator
from typing import Any

from svmtune.io.writing import PathLike, atomic_write, spreadsheet_safe
from svmtune.tuning.result import SearchResult


def write_results(result: SearchResult, path: PathLike) -> None:
    rows = [*_trial_rows(result), *({"stage": "search", **row} for row in result.proposals)]
    columns = [*dict.fromkeys(name for row in rows for name in row)]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(spreadsheet_safe, columns))
    writer.writerows([spreadsheet_safe(row.get(name)) for name in columns] for row in rows)
    with atomic_write(path) as file:
        file.write(text.getvalue().encode())


def _trial_rows(result: SearchResult) -> Iterator[dict[str, Any]]:
    for index, trial in enumerate(result.trials):
        row: dict[str, Any] = {}
        if result.leaderboard:
            standing = result.leaderboard[index]
            row = {"stage": "finals", "formula": standing["formula"]}
            row |= {"cost": standing["cost"], "semidefinite": standing["semidefinite"]}
        row |= {f"param_{name}": value for name, value in sorted(trial.params.items())}
        for name, scores in zip(result.metrics, trial.scores, strict=False):
            row |= {f"mean_{name}": scores.mean(), f"std_{name}": scores.std()}
            row |= {f"fold{fold + 1}_{name}": score for fold, score in enumerate(scores)}
        yield row | {
            "is_best": index == result.best_index,
            "converged": trial.converged,
            "n_support": None if trial.failure else trial.n_support,
            "elapsed": trial.elapsed,
            "failure": trial.failure,
        }
