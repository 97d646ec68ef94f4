"""Races the tuning of classifiers and regressors against the strongest peers."""

from functools import partial
from pathlib import Path

from benchmarks import anatomy, contestants, races, suite
from benchmarks.harness import each_row, keep_to_cores, parse_options, print_table, with_mean
from benchmarks.isolation import in_own_process
from benchmarks.race import CONTESTANTS, is_installed, run_race

OWN_RACES = {
    "own-grid": ("The RBF search against svmtune's own grid", races.grid_race),
    "random": ("Random search, for as long as it takes to match the swarms", races.random_race),
    "threads": ("Two threads against one", races.threads_race),
}
_QUICK_SETS, _QUICK_ROWS = ["splice", "a1a", "letter", "abalone"], 700
_QUICK_CONTESTANTS = ("rbf", "grid", "GridSearchCV")
FLAGS = {
    "--contestants": {"nargs": "*", "choices": [*CONTESTANTS], "default": [*CONTESTANTS]},
    "--patience": {"type": float, "metavar": "SECONDS", "help": "end a peer that takes longer"},
    "--record": {"type": Path, "metavar": "FILE", "help": "gather several runs' results in JSON"},
    "--quick": {"action": "store_true", "help": "a few small sets and peers, in under 3 minutes"},
    "--rows": {"type": int, "default": suite.ROWS, "help": "the most training rows of a set"},
}


def main() -> None:
    set_names = (*suite.CLASSIFICATION, suite.FACES, *suite.REGRESSION, suite.TABLES)
    race_names = ["peers", "fit", "anatomy", "start-up", *OWN_RACES]
    options = parse_options(__doc__, race_names, set_names, FLAGS)
    keep_to_cores()
    if options.quick:
        options.sets, options.rows, options.races = _QUICK_SETS, _QUICK_ROWS, ["peers"]
        options.contestants = [name for name in options.contestants if name in _QUICK_CONTESTANTS]
    names = [name for name in options.sets if name != suite.TABLES]
    sets = {name: suite.load(name, options.data, options.rows) for name in names}
    if suite.TABLES in options.sets:
        sets |= {name: suite.standardised(t) for name, t in suite.tables(options.data).items()}
    contestants.warm_up()
    if "peers" in options.races:
        run_race(sets, options.contestants, options.patience, options.record)
    if "fit" in options.races and is_installed("intelex"):
        rows = each_row(partial(in_own_process, races.fit_race), sets)
        print_table("One fit against scikit-learn-intelex's", rows)
    if "anatomy" in options.races:
        print_table("The RBF search on one thread", each_row(anatomy.anatomy, sets))
        print_table("One thread reading an array", anatomy.bandwidth())
    if "start-up" in options.races:
        print_table("Start-up", races.start_up(suite.locate(options.data, "heart_scale")))
    for race, (title, measure) in OWN_RACES.items():
        if race in options.races:
            print_table(title, with_mean(each_row(measure, sets)))


if __name__ == "__main__":
    main()
