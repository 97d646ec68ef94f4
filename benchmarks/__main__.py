"""Races the tuning of classifiers and regressors against the strongest peers."""

from functools import partial
from pathlib import Path

from benchmarks import anatomy, contestants, races, suite
from benchmarks.harness import each_row, keep_to_cores, parse_options, print_table, with_mean
from benchmarks.isolation import in_own_process
from benchmarks.race import CONTESTANTS, is_installed, run_race

OWN_RACES = {
    "random": ("The default search against as many random candidates", races.random_race),
    "threads": ("Two threads against one", races.threads_race),
}
FLAGS = {
    "--contestants": {"nargs": "*", "choices": [*CONTESTANTS], "default": [*CONTESTANTS]},
    "--patience": {"type": float, "metavar": "SECONDS", "help": "end a peer that takes longer"},
    "--record": {"type": Path, "metavar": "FILE", "help": "gather several runs' results in JSON"},
    "--rows": {"type": int, "default": suite.ROWS, "help": "the most training rows of a set"},
}


def main() -> None:
    set_names = (*suite.CLASSIFICATION, suite.FACES, *suite.REGRESSION)
    race_names = ["peers", "fit", "anatomy", "start-up", *OWN_RACES]
    options = parse_options(__doc__, race_names, set_names, FLAGS)
    keep_to_cores()
    sets = {name: suite.load(name, options.data, options.rows) for name in options.sets}
    contestants.warm_up()
    if "peers" in options.races:
        run_race(sets, options.contestants, options.patience, options.record)
    if "fit" in options.races and is_installed("intelex"):
        rows = each_row(partial(in_own_process, races.fit_race), sets)
        print_table("One fit against scikit-learn-intelex's", rows)
    if "anatomy" in options.races:
        print_table("The default search on one thread", each_row(anatomy.anatomy, sets))
        print_table("One thread reading an array", anatomy.bandwidth())
    if "start-up" in options.races:
        print_table("Start-up", races.start_up(suite.locate(options.data, "heart_scale")))
    chosen = {name: data for name, data in sets.items() if name in suite.CLASSIFICATION}
    for race, (title, measure) in OWN_RACES.items():
        if race in options.races and chosen:
            print_table(title, with_mean(each_row(measure, chosen)))


if __name__ == "__main__":
    main()
