"""Time and peak memory on large data. Every row is measured in a fresh process."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from sklearn.datasets import load_svmlight_file
from sklearn.model_selection import StratifiedKFold

from benchmarks import contestants, suite
from benchmarks.harness import THREADS, Row, each_row, keep_to_cores, parse_options, print_table
from benchmarks.isolation import Stopwatch, in_own_process, peak_bytes
from svmtune import TunedSVC
from svmtune.images import GaborFeatures, augment
from svmtune.runtime.memory import bytes_named

_LIMIT, _LEEWAY = "2GB", "0.5GB"
FLAGS = {
    "--kernel": {"default": "auto"},
    "--rows": {"type": int, "nargs": "+", "default": [2000, 6000, 20_000, 60_000]},
    "--verbose": {"action": "store_true", "help": "show each search's progress"},
}


def faces(stopwatch: Stopwatch, folders: Sequence[Path], tuner: TunedSVC, n_rows: int) -> Row:
    """The peak is the whole process's, from its start to the end of the refit."""
    contestants.warm_up()
    originals, labels, test_images, y_test = suite.faces(folders, n_rows)
    gabor = GaborFeatures(n_jobs=THREADS).fit(originals)

    def features() -> tuple:
        copies = n_rows / len(originals) - 1
        images, y, groups = augment(originals, labels, copies, random_state=0, n_jobs=THREADS)
        return gabor.transform(images), y, groups

    feature_seconds, (X, y, groups) = stopwatch.time(features)
    seconds, _ = stopwatch.time(partial(tuner.fit, X, y, groups=groups))
    return {
        "features s": feature_seconds,
        "search s": seconds - tuner.refit_time_,
        "refit s": tuner.refit_time_,
        "peak GB": peak_bytes() / 1e9,
        "solver": tuner.solver_,
        "expected %": 100 * tuner.expected_score_,
        "test %": 100 * tuner.score(gabor.transform(test_images), y_test),
        **{n: f"{v:.3g}" if isinstance(v, float) else v for n, v in tuner.best_params_.items()},
    }


def limit(stopwatch: Stopwatch, folders: Sequence[Path], tuner: TunedSVC, name: str) -> Row:
    """The folds are shuffled, as the command's are."""
    contestants.warm_up()
    X, y = load_svmlight_file(suite.locate(folders, name))
    tuner.set_params(memory_limit=_LIMIT, cv=StratifiedKFold(5, shuffle=True, random_state=0))
    seconds, _ = stopwatch.time(partial(tuner.fit, X, y))
    data_bytes = sum(part.nbytes for part in (X.data, X.indices, X.indptr, y))
    return {
        "rows": len(y),
        "search and refit s": seconds,
        "peak GB": peak_bytes() / 1e9,
        "allowed GB": (bytes_named(_LIMIT) + data_bytes + bytes_named(_LEEWAY)) / 1e9,
        "CV %": 100 * tuner.best_score_,
    }


def main() -> None:
    options = parse_options(__doc__, ["faces", "limit"], ["a9a", "w8a"], FLAGS)
    keep_to_cores()
    contestants.warm_up()  # Or the compiler's memory would count towards the first peak.
    tuner = TunedSVC(
        kernel=options.kernel, random_state=0, n_jobs=THREADS, verbose=int(options.verbose)
    )
    if "faces" in options.races:
        measure = partial(in_own_process, faces, options.data, tuner)
        sizes = {f"{n_rows:,} rows": n_rows for n_rows in options.rows}
        print_table("The search on Gabor faces", each_row(measure, sizes))
    if "limit" in options.races:
        measure = partial(in_own_process, limit, options.data, tuner)
        sets = {name: name for name in options.sets}
        print_table(f'The search with memory_limit="{_LIMIT}"', each_row(measure, sets))


if __name__ == "__main__":
    main()
