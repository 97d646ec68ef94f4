"""What is the same for every contestant: the grid, and how a search is measured."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score, r2_score

from benchmarks.harness import Row, repeated
from benchmarks.isolation import Stopwatch, forget_peak, peak_bytes
from benchmarks.suite import Data

CACHE_MB = 1000  # Several times the suite's largest kernel matrix.
OPTUNA_TRIALS = 50
_LIBSVM_GRID = {"C": 2.0 ** np.arange(-5, 16, 2), "gamma": 2.0 ** np.arange(-15, 4, 2)}
_REGRESSION_GRID = {
    "C": 2.0 ** np.arange(-3, 8, 2),
    "epsilon": 2.0 ** np.arange(-5, 0, 2),
    "gamma": 2.0 ** np.arange(-7, 2, 2),
}


def grid_for(data: Data) -> dict[str, np.ndarray]:
    return _REGRESSION_GRID if data.is_regression else _LIBSVM_GRID


def measure(stopwatch: Stopwatch, data: Data, search: Callable[[], Any]) -> tuple[Row, Any]:
    """`search` tunes, refits and returns a model. Time and memory leave the test rows out."""
    forget_peak()
    seconds, model = repeated(partial(stopwatch.time, search))
    peak, metric = peak_bytes(), r2_score if data.is_regression else accuracy_score
    test = float(metric(data.y_test, model.predict(data.X_test)))
    return {"seconds": seconds, "peak": peak, "test": test}, model


def toy_like(data: Data) -> Data:
    """A few rows of the same kind, to warm up on."""
    X, y = np.random.default_rng(0).random((100, 4)).astype(data.X.dtype), np.arange(100) % 2
    return Data(X, y, X, y, data.is_regression)
