"""How fast a table is read, and how fast a model predicts."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from sklearn import svm

from benchmarks import reading, suite
from benchmarks.harness import THREADS, Row, median_time, parse_options, print_table
from svmtune import SVC


def predicting(folders: Sequence[Path]) -> dict[str, Row]:
    """scikit-learn predicts on one thread, so its rows are shared out between two."""
    data, settings = suite.load("mnist", folders), {"C": 10, "gamma": 0.02}
    model = SVC(n_jobs=THREADS, **settings).fit(data.X, data.y)
    peer = svm.SVC(break_ties=True, **settings).fit(data.X, data.y)
    ours, predictions = median_time(partial(model.predict, data.X_test))
    with ThreadPoolExecutor(THREADS) as pool:
        parts = np.array_split(data.X_test, THREADS)
        theirs, expected = median_time(lambda: np.concatenate([*pool.map(peer.predict, parts)]))
    row = {"svmtune s": ours, "scikit-learn s": theirs, "speed-up x": theirs / ours}
    return {"mnist": row | {"rows that differ": int((predictions != expected).sum())}}


def main() -> None:
    options = parse_options(__doc__, ["reading", "predicting"])
    if "reading" in options.races:
        print_table("Reading a table, against pandas", reading.measure())
    if "predicting" in options.races:
        print_table("Predicting 10,000 rows", predicting(options.data))


if __name__ == "__main__":
    main()
