"""The GPU back end: its time on large data, and its time and scores beside the CPU's."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from benchmarks import contestants, suite
from benchmarks.harness import Row, each_row, median_time, parse_options, print_table, timed
from svmtune import KernelSearchSVC, TunedSVC, TunedSVR
from svmtune.backends.cuda import device
from svmtune.images import GaborFeatures, augment
from svmtune.runtime.threads import thread_count

Folders = Sequence[Path]
ALL_ROWS, SIZES, FORMULA_ROWS = 60_000, (5000, 20_000), 1500
N_FORMULAS, N_FOLDS = 50, 10
GENERATION = {"gamma": np.logspace(-13, -1, 10, base=2), "C": np.logspace(-3, 10, 6, base=2)}
FORMULA = "exp(-gamma*norm1(x-y))"
_SCORED_SETS = ("svmguide1", "splice", "a1a", "dna", "usps", "letter", *suite.REGRESSION)
_LARGER_SETS = {"usps": 7291, "letter": 15_000, "a9a": 10_000, "cpusmall": 6144}


def odd_against_even(folders: Folders, n_rows: int) -> suite.Data:
    data = suite.load("fashion-mnist", folders, n_rows)
    return data._replace(y=data.y % 2, y_test=data.y_test % 2)


def generation(folders: Folders) -> dict[str, Row]:
    """The time counts the checks, the upload, the distances and the scoring too."""
    data = odd_against_even(folders, ALL_ROWS)
    seconds, search = median_time(lambda: _generation().fit(data.X, data.y))
    return {f"{ALL_ROWS:,} rows": {"s": seconds, "CV %": 100 * search.best_score_}}


def rbf_search(folders: Folders) -> dict[str, Row]:
    """On the augmented faces of `benchmarks.scale`."""
    originals, labels, test_images, y_test = suite.faces(folders, ALL_ROWS)
    images, y, groups = augment(originals, labels, ALL_ROWS / len(originals) - 1, random_state=0)
    X = (gabor := GaborFeatures().fit(originals)).transform(images)
    search = TunedSVC(kernel="rbf", device="cuda", random_state=0)
    row = {
        "search and refit s": timed(partial(search.fit, X, y, groups=groups))[0],
        "refit s": search.refit_time_,
        "CV %": 100 * search.best_score_,
        "test %": 100 * search.score(gabor.transform(test_images), y_test),
    }
    return {f"{len(y):,} x {X.shape[1]:,}": row}


def against_cpu(folders: Folders) -> dict[str, Row]:
    def measure(case: tuple[Any, suite.Data]) -> Row:
        (ours, on_gpu), (theirs, on_cpu) = (
            median_time(partial(clone(case[0]).set_params(device=name).fit, *case[1][:2]))
            for name in ("cuda", "cpu")
        )
        row = {"GPU s": ours, "CPU s": theirs, "speed-up x": theirs / ours}
        return row | {"CV gap": on_gpu.best_score_ - on_cpu.best_score_}

    cases = {}
    for n_rows in SIZES:
        data = odd_against_even(folders, n_rows)
        cases[f"generation, {n_rows:,} rows"] = _generation(), data
        cases[f"rbf, {n_rows:,} rows"] = TunedSVC(kernel="rbf", random_state=0), data
    for name, n_rows in _LARGER_SETS.items():
        data = suite.load(name, folders, n_rows)
        tuner = TunedSVR if data.is_regression else TunedSVC
        cases[f"rbf, {name}, {len(data.y):,} rows"] = tuner(kernel="rbf", random_state=0), data
    return each_row(measure, cases)


def scores(folders: Folders) -> dict[str, Row]:
    """The race's grid on both devices: how far the cross-validated scores are apart."""

    def measure(case: tuple[suite.Data, dict[str, Any], Any]) -> Row:
        data, settings, weights = case
        (ours, on_gpu), (theirs, on_cpu) = (
            timed(partial(search.fit, data.X, data.y, weights))
            for search in (
                contestants.grid_tuner(data).set_params(device=name, n_jobs=None, **settings)
                for name in ("cuda", "cpu")
            )
        )
        gaps = on_gpu.cv_results_["mean_test_score"] - on_cpu.cv_results_["mean_test_score"]
        tests = [each.score(data.X_test, data.y_test) for each in (on_gpu, on_cpu)]
        row = {"GPU s": ours, "CPU s": theirs, "largest CV gap": np.abs(gaps).max()}
        return row | {"test gap": tests[0] - tests[1]}

    cases: dict[str, Any] = {name: (suite.load(name, folders), {}, None) for name in _SCORED_SETS}
    dna = cases["dna"][0]
    cases["dna, weights"] = dna, {}, np.random.default_rng(0).choice([0, 0.5, 1, 3], len(dna.y))
    cases["dna, a formula"] = dna, {"kernel": FORMULA}, None
    return each_row(measure, cases)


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


def card() -> str:
    import cupy

    runtime = cupy.cuda.runtime
    return runtime.getDeviceProperties(runtime.getDevice())["name"].decode()


def warm_up() -> None:
    """Compile before any clock starts."""
    contestants.warm_up()
    rows, labels = [[row] for row in range(30)], [0, 1] * 15
    for name in ("cuda", "cpu"):
        for kernel in ("rbf", FORMULA):
            TunedSVC(kernel=kernel, search="grid", space={"C": 1}, device=name).fit(rows, labels)


def _generation() -> Any:
    settings = {"cv": N_FOLDS, "scale": None, "refit": False, "device": "cuda"}
    return TunedSVC(kernel="rbf", search="grid", space=GENERATION, **settings)


RACES: dict[str, tuple[str, Callable[[Folders], dict[str, Row]]]] = {
    "generation": ("10 gammas, 6 values of C and 10 folds", generation),
    "rbf": ("The RBF search on Gabor faces", rbf_search),
    "cpu": ("Against all the CPU's cores", against_cpu),
    "scores": ("The race's grid on both devices", scores),
    "formulas": ("Scoring random formulas of the paper's grammar", formulas),
}


def main() -> None:
    options = parse_options(__doc__, RACES)
    try:
        device.require_gpu()
    except ValueError as error:
        raise SystemExit(str(error)) from None
    print(f"{card()}, {thread_count(None)} CPU threads")
    warm_up()
    for race in options.races:
        title, measure = RACES[race]
        print_table(title, measure(options.data))


if __name__ == "__main__":
    main()
