"""Prints the tables of docs/benchmarks.md."""

import argparse
import platform
import sys
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean, mean

from threadpoolctl import threadpool_info

from benchmarks import races, suite
from svmtune import TunedSVC

RACES = {
    "grid": ("LIBSVM's grid against the precomputed loop", races.grid_race),
    "default": ("The default search against GridSearchCV", races.default_race),
    "random": ("The default search against as many random candidates", races.random_race),
    "threads": ("Two threads against one", races.threads_race),
}


def print_table(title: str, rows: dict[str, races.Row]) -> None:
    """In Markdown. The mean of times and ratios is geometric."""
    columns = [*next(iter(rows.values()))]
    if len(rows) > 1:
        means = {c: geometric_mean if c.endswith((" s", " x")) else mean for c in columns}
        rows = rows | {"mean": {c: means[c]([row[c] for row in rows.values()]) for c in columns}}
    lines = [["set", *columns], ["---"] + ["---:"] * len(columns)]
    lines += [[name, *(_shown(c, row[c]) for c in columns)] for name, row in rows.items()]
    print(f"\n{title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)


def _shown(column: str, value: float) -> str:
    return f"{value:.4f}" if "gap" in column else f"{value:.{0 if value > 100 else 2}f}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of data files")
    parser.add_argument("--sets", nargs="+", choices=suite.NAMES, default=suite.NAMES)
    choices = ["start-up", *RACES]
    parser.add_argument("--races", nargs="+", choices=choices, default=choices)
    options = parser.parse_args()
    sets = {name: suite.load(name, options.data) for name in options.sets}

    packages = ", ".join(f"{name} {version(name)}" for name in ("numba", "numpy", "scikit-learn"))
    blas = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    print(f"Python {platform.python_version()}, {packages}, BLAS kernels for {', '.join(blas)}")
    if "start-up" in options.races:
        print_table("Start-up", races.start_up(suite.locate(options.data, "heart_scale")))
    first = next(iter(sets.values()))
    for unit in (1, 1e20):  # Compile the float32 solver, then the float64 one.
        TunedSVC(scale=None).fit(first.X[::10] * unit, first.y[::10])
    for race in options.races:
        if race in RACES:
            title, measure = RACES[race]
            rows = {}
            for name, data in sets.items():
                rows[name] = measure(data)
                print(f"{race} {name}: {rows[name]}", file=sys.stderr, flush=True)
            print_table(title, rows)


if __name__ == "__main__":
    main()
