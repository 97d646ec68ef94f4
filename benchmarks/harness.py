"""What the benchmark commands share: options, clocks and tables."""

import argparse
import os
import platform
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean, mean, median
from typing import Any

from threadpoolctl import threadpool_info

THREADS = 2
Row = dict[str, Any]
_REPEATS = 3
_SECONDS_FOR_REPEATS = 10


def parse_options(
    about: str | None,
    races: Iterable[str],
    sets: Sequence[str] = (),
    more: Mapping[str, dict[str, Any]] | None = None,
) -> Any:
    """`more` has a command's own flags, each with its settings for `add_argument`."""
    parser, races = argparse.ArgumentParser(description=about), [*races]
    parser.add_argument("--data", type=Path, nargs="+", required=True, help="folders of data files")
    parser.add_argument("--races", nargs="+", choices=races, default=races)
    if sets:
        parser.add_argument("--sets", nargs="+", choices=sets, default=sets)
    for flag, settings in (more or {}).items():
        parser.add_argument(flag, **settings)
    options = parser.parse_args()
    packages = ", ".join(f"{name} {version(name)}" for name in ("numba", "numpy", "scikit-learn"))
    blas = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    print(f"Python {platform.python_version()}, {packages}, BLAS kernels for {', '.join(blas)}")
    return options


def keep_to_cores() -> None:
    """Hold the processes that start from here on to the same cores."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:THREADS])


def timed(run: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = run()
    return time.perf_counter() - began, result


def median_time(run: Callable[[], Any]) -> tuple[float, Any]:
    return repeated(lambda: timed(run))


def repeated(
    measure: Callable[[], tuple[float, Any]], enough: float = _SECONDS_FOR_REPEATS
) -> tuple[float, Any]:
    """The median of up to three timings, which stop once they add up to `enough` seconds."""
    times: list[float] = []
    while len(times) < _REPEATS and sum(times) < enough:
        result = None  # Free the last one first, or it would count towards the peak.
        seconds, result = measure()
        times.append(seconds)
    return median(times), result


def each_row(measure: Callable[[Any], Row], cases: Mapping[Any, Any]) -> dict[Any, Row]:
    """Rows can take minutes, so each goes to standard error as it comes."""
    rows = {}
    for name, case in cases.items():
        rows[name] = measure(case)
        print(f"{name}: {rows[name]}", file=sys.stderr, flush=True)
    return rows


def with_mean(rows: dict[Any, Row]) -> dict[Any, Row]:
    """The mean of times and ratios is geometric."""
    return rows | {
        "mean": {
            name: (geometric_mean if name.endswith((" s", " x")) else mean)(values)
            for name, values in _numeric_columns(rows).items()
        }
    }


def with_median(rows: dict[Any, Row]) -> dict[Any, Row]:
    return rows | {"median": {name: median(v) for name, v in _numeric_columns(rows).items()}}


def print_table(title: str, rows: Mapping[Any, Row]) -> None:
    """In Markdown."""
    columns = [*dict.fromkeys(column for row in rows.values() for column in row)]
    lines = [["", *columns], ["---"] + ["---:"] * len(columns)]
    for name, row in rows.items():
        lines.append([str(name), *(_shown(column, row.get(column, "")) for column in columns)])
    print(f"\n{title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)


def _numeric_columns(rows: Mapping[Any, Row]) -> dict[str, list[float]]:
    columns = {name: [row[name] for row in rows.values()] for name in next(iter(rows.values()))}
    return {name: values for name, values in columns.items() if not isinstance(values[0], str)}


def _shown(column: str, value: Any) -> str:
    if isinstance(value, str | int):
        return str(value)
    is_fine = any(word in column for word in ("gap", "R2", "reward"))
    return f"{value:.{4 if is_fine else 0 if value > 100 else 2}f}"
