"""The race's tables. A contestant that was ended leaves lower bounds, which are marked with >."""

from collections.abc import Callable, Iterable
from statistics import geometric_mean

import numpy as np

from benchmarks.harness import Row, print_table

Results = dict[str, dict[str, Row]]  # By set, then by contestant.
OUR_RBF, OUR_GRID = "rbf", "grid"
_SAME_GRID = ("loop", "GridSearchCV", "intelex")
_MISSING = "-"


def print_standings(results: Results, order: Iterable[str]) -> None:
    names = [name for name in order if any(name in rows for rows in results.values())]
    peers = [name for name in names if name not in (OUR_RBF, OUR_GRID)]
    print_table("Seconds to search and refit", _cells(results, names, "seconds", _seconds))
    for ours, rivals in ((OUR_RBF, peers), (OUR_GRID, [p for p in peers if p in _SAME_GRID])):
        if ours in names and rivals:
            title = f"How many times faster svmtune's {ours} search is"
            print_table(title, _speed_ups(results, ours, rivals))
    print_table(
        "Test accuracy in percent, or 100 R2. In brackets, the worst seed",
        _cells(results, names, "test", _test_score),
    )
    print_table("Peak memory in MB", _cells(results, names, "peak", _megabytes))
    if gaps := {name: row for name, rows in results.items() if (row := _gaps(rows))}:
        print_table("The largest gap from the CV scores of svmtune's grid", gaps)
    for set_name, rows in results.items():
        for name in (name for name, row in rows.items() if "failure" in row):
            print(f"\n{name} failed on {set_name}: {rows[name]['failure']}")


def _cells(
    results: Results, names: list[str], key: str, show: Callable[[Row], str]
) -> dict[str, Row]:
    return {
        set_name: {n: show(rows[n]) if key in rows.get(n, {}) else _MISSING for n in names}
        for set_name, rows in results.items()
    }


def _speed_ups(results: Results, ours: str, peers: list[str]) -> dict[str, Row]:
    table = {}
    for task in ("classification", "regression"):
        sets = {
            n: r
            for n, r in results.items()
            if any(row["is_regression"] for row in r.values()) == (task == "regression")
        }
        table |= {
            name: {peer: _mean_ratio([rows], ours, peer) for peer in peers}
            for name, rows in sets.items()
        }
        if sets:
            means = {peer: _mean_ratio([*sets.values()], ours, peer) for peer in peers}
            table[f"geometric mean, {task}"] = means
    return table


def _mean_ratio(sets: list[dict[str, Row]], ours: str, peer: str) -> str:
    timed = [rows for rows in sets if all("seconds" in rows.get(n, {}) for n in (ours, peer))]
    if not timed:
        return _MISSING
    ratio = geometric_mean(rows[peer]["seconds"] / rows[ours]["seconds"] for rows in timed)
    share = "" if len(timed) == len(sets) else f" ({len(timed)} of {len(sets)} sets)"
    return _mark(*(rows[peer] for rows in timed)) + _figure(ratio) + share


def _gaps(rows: dict[str, Row]) -> Row:
    scores = {name: np.array(row["cv_scores"]) for name, row in rows.items() if "cv_scores" in row}
    if (ours := scores.pop(OUR_GRID, None)) is None:
        return {}
    return {name: f"{np.abs(theirs - ours).max():.4f}" for name, theirs in scores.items()}


def _seconds(row: Row) -> str:
    return _mark(row) + _figure(row["seconds"])


def _megabytes(row: Row) -> str:
    return f"{_mark(row)}{row['peak'] / 1e6:.0f}"


def _test_score(row: Row) -> str:
    worst = f" ({100 * row['worst']:.2f})" if "worst" in row else ""
    return f"{100 * row['test']:.2f}{worst}"


def _mark(*rows: Row) -> str:
    return ">" if any(row.get("was_ended") for row in rows) else ""


def _figure(value: float) -> str:
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f}"
