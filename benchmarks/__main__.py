"""Races the tuning of classifiers and regressors against scikit-learn."""

from benchmarks import races, suite
from benchmarks.harness import each_row, parse_options, print_table, with_mean
from svmtune import TunedSVC

RACES = {
    "grid": ("LIBSVM's grid against the precomputed loop", races.grid_race),
    "default": ("The default search against GridSearchCV", races.default_race),
    "random": ("The default search against as many random candidates", races.random_race),
    "threads": ("Two threads against one", races.threads_race),
    "regression": ("Regression against the precomputed loop", races.regression_race),
}


def main() -> None:
    options = parse_options(__doc__, ["start-up", *RACES], suite.CLASSIFICATION + suite.REGRESSION)
    sets = {name: suite.load(name, options.data) for name in options.sets}
    if "start-up" in options.races:
        print_table("Start-up", races.start_up(suite.locate(options.data, "heart_scale")))
    for unit in (1, 1e20):  # Compile the float32 solver, then the float64 one.
        TunedSVC(scale=None).fit([[row * unit] for row in range(30)], [0, 1, 2] * 10)
    for race in (race for race in options.races if race in RACES):
        title, measure = RACES[race]
        names = suite.REGRESSION if race == "regression" else suite.CLASSIFICATION
        if chosen := {name: data for name, data in sets.items() if name in names}:
            print_table(title, with_mean(each_row(measure, chosen)))


if __name__ == "__main__":
    main()
