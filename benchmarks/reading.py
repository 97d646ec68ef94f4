"""The time and the peak memory of reading a table, against pandas's.

Each reading has a process of its own. Neither figure includes the imports. It needs Linux.
"""

import argparse
import gc
import json
import re
import subprocess
import sys
import warnings
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

FORMATS = ("csv", "parquet")
PART_CELLS = 200_000
ROW_GROUP_BYTES = 2**27


def _numbers(random: np.random.Generator, rows: np.ndarray, width: int = 20) -> pd.DataFrame:
    return pd.DataFrame(random.normal(size=(len(rows), width)).round(4)).add_prefix("x")


def _pixels(random: np.random.Generator, rows: np.ndarray) -> pd.DataFrame:
    shape = len(rows), 784
    return pd.DataFrame(random.integers(256, size=shape) * (random.random(shape) < 0.2)).add_prefix(
        "x"
    )


def _mixed(random: np.random.Generator, rows: np.ndarray) -> pd.DataFrame:
    frame = _numbers(random, rows, 12)
    frame.iloc[:, :4] = frame.iloc[:, :4].mask(random.random((len(rows), 4)) < 0.05)
    return frame.assign(
        count=random.integers(1000, size=len(rows)),
        colour=random.choice(["red", "green", "blue", None], len(rows)),
        city=random.choice([f"Town {number}" for number in range(200)], len(rows)),
        note=random.choice(["late, twice", 'said "no"', "called\nback", "none"], len(rows)),
    )


def _with_ids(random: np.random.Generator, rows: np.ndarray) -> pd.DataFrame:
    return _mixed(random, rows).assign(id=[f"customer-{row:09}" for row in rows])


def _with_times(random: np.random.Generator, rows: np.ndarray) -> pd.DataFrame:
    return _mixed(random, rows).assign(at=np.datetime64("2020-01-01", "us") + rows * 7_000_000)


TABLES: dict[str, Callable[[np.random.Generator, np.ndarray], pd.DataFrame]] = {
    "numbers": _numbers,
    "hundred": lambda random, rows: _numbers(random, rows, 100),
    "wide": lambda random, rows: _numbers(random, rows, 784),
    "pixels": _pixels,
    "mixed": _mixed,
    "ids": _with_ids,
    "times": _with_times,
}


def measure(
    sizes: Sequence[float] = (10,),
    tables: Sequence[str] = (*TABLES,),
    formats: Sequence[str] = FORMATS,
    repeats: int = 5,
) -> dict[str, dict[str, float]]:
    """Return a table row for each file. `sizes` are in megabytes."""
    rows = {}
    for size, table, format in product(sizes, tables, formats):
        with TemporaryDirectory() as folder:
            path = Path(folder, f"{table}.{format}")
            _write(table, path, size * 1e6)
            costs = [[_cost(who, path) for who in ("svmtune", "pandas")] for _ in range(repeats)]
        (seconds, cpu, megabytes), (their_seconds, their_cpu, their_megabytes) = (
            map(median, zip(*each, strict=True)) for each in zip(*costs, strict=True)
        )
        rows[f"{path.name}, {size:g} MB"] = {
            "svmtune ms": 1000 * seconds,
            "pandas ms": 1000 * their_seconds,
            "time x": seconds / their_seconds,
            "CPU x": cpu / their_cpu,
            "svmtune MB": megabytes,
            "pandas MB": their_megabytes,
            "memory x": megabytes / their_megabytes,
        }
    return rows


def _write(table: str, path: Path, n_bytes: float) -> None:
    """Write a file of about that size. For Parquet, it is the size of the table in memory."""
    random = np.random.default_rng(0)
    step = PART_CELLS // TABLES[table](random, np.arange(1)).shape[1]

    def part(number: int) -> pd.DataFrame:
        frame = TABLES[table](random, np.arange(step) + number * step)
        return frame.assign(label=random.choice(["no", "yes"], step))

    if path.suffix == ".csv":
        with path.open("w") as file:
            for number in range(sys.maxsize):
                part(number).to_csv(file, index=False, header=not number)
                if file.tell() >= n_bytes:
                    return
    first = pa.Table.from_pandas(part(0))
    n_parts, in_group = max(1, round(n_bytes / first.nbytes)), ROW_GROUP_BYTES // first.nbytes
    with parquet.ParquetWriter(path, first.schema) as writer:
        for start in range(0, n_parts, in_group):
            parts = map(part, range(start, min(start + in_group, n_parts)))
            writer.write_table(pa.concat_tables(map(pa.Table.from_pandas, parts)))


def _cost(reader: str, path: Path) -> list[float]:
    command = [sys.executable, "-m", "benchmarks.reading", "--read", reader, str(path)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def _read(reader: str, source: str) -> tuple[float, float, float]:
    """Return the seconds, those of all threads, and the megabytes that the peak added."""
    import pyarrow.dataset  # noqa: F401 (Both readers import some modules only when called.)

    from svmtune.data.formats import grid, parquet  # noqa: F401
    from svmtune.data.reading import read_training

    theirs = pd.read_csv if source.endswith(".csv") else pd.read_parquet
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts afresh.
    before, start, cpu = _peak(), perf_counter(), process_time()
    with warnings.catch_warnings(action="ignore"):
        (read_training if reader == "svmtune" else theirs)(source)
    return perf_counter() - start, process_time() - cpu, _peak() - before


def _peak() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", type=float, default=[10], help="in megabytes")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=[*TABLES])
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--read", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.read:
        print(json.dumps(_read(*options.read)))
        return

    from benchmarks.harness import print_table

    rows = measure(options.sizes, options.tables, options.formats, options.repeats)
    print_table("Reading a table, against pandas", rows)


if __name__ == "__main__":
    main()
