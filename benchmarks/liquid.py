"""liquidSVM, with its own default grid and its own five folds."""

import sysconfig
import warnings
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import THREADS, Row
from benchmarks.isolation import Stopwatch
from benchmarks.rules import measure, toy_like
from benchmarks.suite import Data


def measure_default(stopwatch: Stopwatch, data: Data) -> Row:
    """It has no epsilon-insensitive loss, so it does regression by least squares."""
    sysconfig.get_config_vars()["SO"] = ".so"  # It finds its library by this, which Python dropped.
    with warnings.catch_warnings(action="ignore"):
        import liquidSVM

    def search(data: Data) -> Any:
        svm = liquidSVM.lsSVM if data.is_regression else liquidSVM.mcSVM
        return svm(data.X, data.y, threads=THREADS, random_seed=0)

    if not data.is_regression:  # Its predict fails on two classes unless one of them is 0.
        classes, y = np.unique(data.y, return_inverse=True)
        data = data._replace(y=y, y_test=np.searchsorted(classes, data.y_test))
    search(toy_like(data))
    return measure(stopwatch, data, partial(search, data))[0]
