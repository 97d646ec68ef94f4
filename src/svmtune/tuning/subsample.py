"""The rows that a search on large data runs on."""

import numpy as np

from svmtune.tuning.study import Plan

_ROWS_OF_EVERY_CLASS = 5


def subsample(plan: Plan, count: int) -> np.ndarray:
    """At random, in their own order, and by class. A larger count gives the same rows and more."""
    rows = plan.splitter.rows_in_use(plan.rows)
    shuffled = np.random.default_rng(plan.seed).permutation(rows)
    if not plan.recipe.is_regression:
        codes = np.unique(plan.samples.y[shuffled], return_inverse=True)[1]
        turns = np.empty(len(rows))
        for code, size in enumerate(np.bincount(codes)):
            ranks = np.arange(size)
            turns[codes == code] = np.where(
                ranks < _ROWS_OF_EVERY_CLASS, ranks - _ROWS_OF_EVERY_CLASS, ranks / size
            )
        shuffled = shuffled[np.argsort(turns, kind="stable")]
    return np.sort(shuffled[:count])
