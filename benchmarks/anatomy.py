"""Where a search's time goes on one thread, and how fast its solver reads the kernel matrix."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from statistics import median
from typing import Any
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import contestants
from benchmarks.harness import Row, timed
from benchmarks.suite import Data
from svmtune.kernels.sources import MeasuredSource
from svmtune.svm import ovo
from svmtune.tuning.scoring import FoldScorer

_PARTS = {
    "distances": (MeasuredSource, "__init__"),
    "kernel matrices": (MeasuredSource, "gram"),
    "solver": (ovo, "solve_pairs"),
    "scoring": (FoldScorer, "scores"),
}
_ARRAY_BYTES = {"1 GB": 10**9, "36 MB": 36 * 10**6, "256 kB": 256 * 10**3}
_BYTES_A_TIMING, _TIMINGS = 10**9, 7


def anatomy(data: Data) -> Row:
    """Of the RBF search with its refit, summed over the seeds."""
    seconds, bytes_read = Counter(), Counter()

    def clocked(part: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **keywords: Any) -> Any:
            began = time.perf_counter()
            result = function(*args, **keywords)
            seconds[part] += time.perf_counter() - began
            if part == "solver":
                tally = args[0].workspace.entries_read
                bytes_read[part] += int(tally[0]) * args[0].problem.gram.itemsize
                tally[0] = 0
            return result

        return call

    with ExitStack() as patches:
        for part, (owner, name) in _PARTS.items():
            patches.enter_context(patch.object(owner, name, clocked(part, getattr(owner, name))))
        searches = (partial(contestants.our_rbf, data, seed, 1) for seed in contestants.SEEDS)
        whole = sum(timed(search)[0] for search in searches)
    shares = {part: seconds[part] for part in _PARTS} | {"the rest": whole - seconds.total()}
    return {
        "one search s": whole / len(contestants.SEEDS),
        **{f"{part} %": round(100 * share / whole) for part, share in shares.items()},
        "solver's rows, GB/s": bytes_read["solver"] / seconds["solver"] / 1e9,
    }


def bandwidth() -> dict[str, Row]:
    """What one thread reads by BLAS: from memory, from a matrix of 3,000 rows, and from cache."""

    def speed(n_bytes: int) -> float:
        rows, weights = np.ones((n_bytes // 4000, 1000), np.float32), np.ones(1000, np.float32)
        passes = range(_BYTES_A_TIMING // n_bytes)
        times = (timed(lambda: [rows @ weights for _ in passes])[0] for _ in range(_TIMINGS))
        return len(passes) * n_bytes / median(times) / 1e9

    with threadpool_limits(1):
        return {name: {"GB/s": speed(n_bytes)} for name, n_bytes in _ARRAY_BYTES.items()}
