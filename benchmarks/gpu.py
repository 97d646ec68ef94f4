"""The GPU back end: a generation of the paper's search, the default search, and against the CPU."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks import suite
from benchmarks.harness import Row, each_row, median_time, parse_options, print_table, timed
from svmtune import KernelSearchSVC, TunedSVC
from svmtune.backends.cuda import device, engine
from svmtune.backends.cuda.solver import Request, advance
from svmtune.runtime.threads import thread_count

Folders = Sequence[Path]
ALL_ROWS, RATIO_ROWS, FORMULA_ROWS = 60_000, 20_000, 1500
WIDE_FEATURES, N_FORMULAS, N_FOLDS = 5856, 200, 10
GENERATION = {"gamma": np.logspace(-13, -1, 10, base=2), "C": np.logspace(-3, 10, 6, base=2)}
_COPIED_BYTES = 1 << 30


def odd_against_even(folders: Folders, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    data = suite.load("fashion-mnist", folders, n_rows)
    return data.X, data.y % 2


def generation(folders: Folders) -> dict[str, Row]:
    """The whole time counts the upload, the distances and the scoring too."""
    X, y = odd_against_even(folders, ALL_ROWS)
    spent = []

    def bytes_read(requests: list[Request]) -> int:
        solves = np.concatenate([request.solves for request in requests])
        return int(solves["reads"] @ (4 + 4 * solves["matrix"]["is_float64"]))

    def counted(requests: list[Request]) -> list[Request]:
        before = bytes_read(requests)
        seconds, finished = timed(lambda: advance(requests))
        spent.append((seconds, bytes_read(requests) - before))
        return finished

    with patch.object(engine, "advance", counted):
        whole, _ = timed(lambda: _generation("cuda").fit(X, y))
    solving, n_bytes = np.sum(spent, axis=0)
    row = {"whole s": whole, "solving s": solving, "rows read, GB/s": n_bytes / solving / 1e9}
    return {f"{len(y):,} rows": row | {"a plain copy, GB/s": bandwidth() / 1e9}}


def default_search(folders: Folders) -> dict[str, Row]:
    """The features are fixed random maps of the pixels."""
    X, y = odd_against_even(folders, ALL_ROWS)
    X = np.tanh(X @ np.random.default_rng(0).normal(0, 0.1, (X.shape[1], WIDE_FEATURES)))
    seconds, search = timed(lambda: TunedSVC(device="cuda", random_state=0).fit(X, y))
    row = {
        "with the refit, s": seconds,
        "candidates": len(search.cv_results_["params"]),
        "cross-validated %": 100 * search.best_score_,
    }
    return {f"{len(y):,} x {WIDE_FEATURES:,}": row}


def against_cpu(folders: Folders) -> dict[str, Row]:
    X, y = odd_against_even(folders, RATIO_ROWS)
    gpu_seconds, on_gpu = median_time(lambda: _generation("cuda").fit(X, y))
    cpu_seconds, on_cpu = median_time(lambda: _generation("cpu").fit(X, y))
    differences = on_gpu.cv_results_["mean_test_score"] - on_cpu.cv_results_["mean_test_score"]
    row = {"GPU s": gpu_seconds, "CPU s": cpu_seconds, "speed-up x": cpu_seconds / gpu_seconds}
    return {f"{len(y):,} rows": row | {"largest score difference": np.abs(differences).max()}}


def formulas(folders: Folders) -> dict[str, Row]:
    """Compiling each formula counts, unless an earlier run left it in CuPy's cache."""
    data, n_train = suite.load("fashion-mnist", folders, FORMULA_ROWS), FORMULA_ROWS * 2 // 3
    split = [(np.arange(n_train), np.arange(n_train, FORMULA_ROWS))]
    search = KernelSearchSVC(grammar="paper", controller="random", n_candidates=N_FORMULAS)
    search.set_params(space={"C": 1}, cv=split, scale=None, refit=False, random_state=0)

    def measure(name: str) -> Row:
        history = search.set_params(device=name).fit(data.X, data.y).history_
        distinct = {each["formula"] for each in history}
        return {"formulas a second": len(distinct) / max(each["elapsed"] for each in history)}

    return each_row(measure, {"GPU": "cuda", "CPU": "cpu"})


def bandwidth() -> float:
    """Bytes read and written each second, by a copy within the card."""
    import cupy

    source, target = cupy.zeros((2, _COPIED_BYTES), np.uint8)

    def copy() -> None:
        cupy.copyto(target, source)
        cupy.cuda.get_current_stream().synchronize()

    return 2 * _COPIED_BYTES / median_time(copy)[0]


def card() -> str:
    import cupy

    runtime = cupy.cuda.runtime
    return runtime.getDeviceProperties(runtime.getDevice())["name"].decode()


def _generation(name: str) -> Any:
    return TunedSVC(
        search="grid", space=GENERATION, cv=N_FOLDS, scale=None, refit=False, device=name
    )


RACES: dict[str, tuple[str, Callable[[Folders], dict[str, Row]]]] = {
    "generation": ("10 gammas, 6 values of C and 10 folds", generation),
    "default": ("The default search", default_search),
    "cpu": ("That generation against the CPU", against_cpu),
    "formulas": ("Scoring random formulas of the paper's grammar", formulas),
}


def main() -> None:
    options = parse_options(__doc__, RACES)
    try:
        device.require_gpu()
    except ValueError as error:
        raise SystemExit(str(error)) from None
    print(f"{card()}, {thread_count(None)} CPU threads")
    rows, labels = [[row] for row in range(30)], [0, 1] * 15
    for name in ("cuda", "cpu"):  # Compile before any clock starts.
        for kernel in ("rbf", "sum(cos(x-y)) - norm1(x-y)"):
            TunedSVC(kernel=kernel, search="grid", space={"C": 1}, device=name).fit(rows, labels)
    for race in options.races:
        title, measure = RACES[race]
        print_table(title, measure(options.data))


if __name__ == "__main__":
    main()
