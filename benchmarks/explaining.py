"""How fast and how near `explain` is, against SHAP, and how often prediction intervals hold."""

import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import suite
from benchmarks.harness import (
    THREADS,
    Row,
    each_row,
    median_time,
    parse_options,
    print_table,
    timed,
    with_mean,
)
from svmtune import TunedSVC, TunedSVR

EXPLAINED = ("cpu-act", "waveform", "pol", "segment")
BUSINESS = (
    "ames",
    "insurance",
    "loan-rate",
    "miami-housing",
    "sarah-diamonds",
    "stackoverflow",
    "white-wine",
)
_COLUMNS, _ROWS, _COMPARED_ROWS = 20, 1000, 20
_SAMPLE_COUNTS, _TRUE_SAMPLES = (64, 128, 256, 512, 1024, 2048, 4096), 40_000
_SPLITS, _MOST_TRAINING_ROWS = 3, 3000


def explanations(table: suite.Data) -> Row:
    """SHAP gets the same model and typical row, and the fewest samples that bring it as near.

    Nearness is to its own values from 40,000 samples. It is timed on the compared rows alone.
    """
    import shap

    X, X_new = (
        table.X[:, :_COLUMNS],
        np.resize(table.X_test[:, :_COLUMNS], (_ROWS, min(_COLUMNS, table.X.shape[1]))),
    )
    y = table.y if table.is_regression else table.y % 2
    model = (TunedSVR if table.is_regression else TunedSVC)(random_state=0, n_jobs=THREADS).fit(
        X, y
    )
    output = model.predict if table.is_regression else model.decision_function
    peer, some = shap.KernelExplainer(output, model._model.typical[None]), X_new[:_COMPARED_ROWS]
    values_at = partial(peer.shap_values, some, l1_reg=False, silent=True)
    truth = values_at(nsamples=_TRUE_SAMPLES)

    def error(found: np.ndarray) -> float:
        return 100 * float(np.linalg.norm(found - truth) / np.linalg.norm(truth))

    own_error = error(model.explain(some))
    seconds, _ = median_time(partial(model.explain, X_new))
    for count in _SAMPLE_COUNTS:
        theirs, found = timed(partial(values_at, nsamples=count))
        if error(found) <= own_error:
            break
    theirs *= _ROWS / _COMPARED_ROWS
    row = {"explain s": seconds, "error %": own_error, "SHAP s": theirs, "its samples": count}
    return row | {"its error %": error(found), "speed-up x": theirs / seconds}


def intervals(table: tuple[pd.DataFrame, np.ndarray]) -> Row:
    """The share of test rows within a 90% interval, over three random splits."""
    (X, y), hits = table, []
    for seed in range(_SPLITS):
        order = np.random.default_rng(seed).permutation(len(y))
        train, test = np.split(order, [min(2 * len(y) // 3, _MOST_TRAINING_ROWS)])
        model = TunedSVR(random_state=seed, n_jobs=THREADS).fit(X.iloc[train], y[train])
        lower, upper = model.predict_interval(X.iloc[test], 0.9).T
        is_inside = ((lower <= y[test]) & (y[test] <= upper))[np.argsort(lower + upper)]
        hits.append([100 * quarter.mean() for quarter in np.array_split(is_inside, 4)])
    quarters = np.mean(hits, axis=0)
    return {
        "all %": quarters.mean(),
        "worst quarter %": quarters.min(),
        "top quarter %": quarters[-1],
    }


def regressions(folders: Sequence[Path]) -> dict[str, tuple[pd.DataFrame, np.ndarray]]:
    found = {
        name: (pd.DataFrame(np.r_[each.X, each.X_test]), np.r_[each.y, each.y_test])
        for name, each in suite.tables(folders).items()
        if each.is_regression
    }
    for name in BUSINESS:
        frame = pd.read_csv(suite.locate(folders, f"{name}.csv"))
        found[name] = frame.iloc[:, :-1], frame.iloc[:, -1].to_numpy(float)
    return found


def main() -> None:
    options = parse_options(__doc__, ["explain", "intervals"])
    warnings.simplefilter("ignore")
    if "explain" in options.races:
        tables = {name: suite.tables(options.data)[name] for name in EXPLAINED}
        print_table("Explaining 1,000 rows", with_mean(each_row(explanations, tables)))
    if "intervals" in options.races:
        print_table("90% intervals", with_mean(each_row(intervals, regressions(options.data))))


if __name__ == "__main__":
    main()
