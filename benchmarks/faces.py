"""The nested-swarm paper's Table 1, on augmented Gabor faces, with the same time for each method.

The labels are gender as FairFace's annotators perceived it. No method sees the test rows.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from benchmarks import contestants, suite
from benchmarks.harness import THREADS, Row, each_row, parse_options, print_table, timed
from benchmarks.suite import Data
from svmtune import SVC, Grid, NestedSwarm, Swarm, TunedSVC
from svmtune.images import augment
from svmtune.search.job import Job, Trial, best_trial
from svmtune.search.space import Params, Space, value_at
from svmtune.search.strategy import Strategy

_PAPER_RANGES = NestedSwarm.paper()._own_ranges()
_FOLDS, _SEED = 10, 0
_COPIES = 2  # The paper turns 20,000 images into 60,000.
_C_POINTS, _GAMMA_HALVINGS = 27, 8
# C, gamma and test accuracy.
_PUBLISHED = {
    "grid": "3.482, 0.0017, 96.91",
    "flat": "8.918, 0.0011, 97.23",
    "nested": "4.875, 0.00143, 97.30",
}
FLAGS = {
    "--rows": {"type": int, "default": 6000, "help": "training rows, a third of them originals"},
    "--seconds": {"type": float, "default": 60, "help": "the time limit of each method"},
}


class Problem(NamedTuple):
    data: Data
    groups: np.ndarray
    folds: list[tuple[np.ndarray, np.ndarray]]
    seconds: float

    def search(self, strategy: Strategy, space: Space) -> list[Trial]:
        tuner = TunedSVC(
            kernel="rbf", search=strategy, space=space, cv=self.folds, scale=None, refit=False
        )
        tuner.set_params(time_limit=self.seconds, random_state=_SEED, n_jobs=THREADS)
        results = tuner.fit(self.data.X, self.data.y, groups=self.groups).cv_results_
        pairs = zip(results["params"], results["mean_test_score"], strict=True)
        return [Trial(params, np.array([[score]])) for params, score in pairs]


def grid(problem: Problem) -> list[Trial]:
    """Each round of gammas halves the gaps, so the ranges are covered whenever time runs out."""
    rounds = (np.linspace(0, 1, 2**k + 1) for k in range(1, _GAMMA_HALVINGS + 1))
    positions = {"C": np.linspace(0, 1, _C_POINTS), "gamma": dict.fromkeys(np.hstack([*rounds]))}
    space = {
        name: tuple(value_at(axis, position) for position in positions[name])
        for name, axis in _PAPER_RANGES.items()
    }
    return problem.search(Grid(), space)


def without_reuse(problem: Problem) -> list[Trial]:
    backend = Afresh(problem)
    with suppress(TimeoutError):
        # A tuner seeds its first pass like this, so the candidates are the nested swarm's.
        NestedSwarm.paper().search(_PAPER_RANGES, backend, (_SEED, 0))
    return backend.trials


class Afresh:
    """A back end that gives each candidate a search of its own, so that nothing carries over.

    The folds of one candidate still share its matrix. The candidate under way at the end counts.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem = problem._replace(seconds=np.inf)
        self._end = time.perf_counter() + problem.seconds
        self.trials: list[Trial] = []

    def run(self, jobs: Sequence[Job]) -> list[list[Trial]]:
        """With no matrix to keep, jobs can take turns, and a short search sees every gamma."""
        turns = [*zip(*map(self._trials, jobs), strict=True)]
        return [[*trials] for trials in zip(*turns, strict=True)]

    def _trials(self, job: Job) -> Iterator[Trial]:
        while settings := job.inner.ask():
            trials = []
            for setting in settings:
                trials.append(self._score(setting | job.params))
                yield trials[-1]
            job.inner.tell(trials)

    def _score(self, params: Params) -> Trial:
        if time.perf_counter() > self._end:
            raise TimeoutError
        self.trials += self._problem.search(Grid(), {name: (params[name],) for name in params})
        return self.trials[-1]


METHODS: dict[str, Callable[[Problem], list[Trial]]] = {
    "grid": grid,
    "flat": partial(Problem.search, strategy=Swarm.paper(), space=_PAPER_RANGES),
    "nested": partial(Problem.search, strategy=NestedSwarm.paper(), space=_PAPER_RANGES),
    "nested-no-reuse": without_reuse,
}


def measure(problem: Problem, method: str) -> Row:
    seconds, trials = timed(partial(METHODS[method], problem))
    best, data = best_trial(trials), problem.data
    model = SVC(n_jobs=THREADS, **best.params).fit(data.X, data.y)
    return {
        "C": f"{best.params['C']:.4g}",
        "gamma": f"{best.params['gamma']:.3g}",
        "CV %": 100 * best.score,
        "test %": 100 * float(model.score(data.X_test, data.y_test)),
        "candidates": len(trials),
        "gammas": len({trial.params["gamma"] for trial in trials}),
        "search s": seconds,
        "paper's C, gamma, test %": _PUBLISHED.get(method, ""),
    }


def main() -> None:
    options = parse_options(__doc__, METHODS, more=FLAGS)
    originals, labels, *test = suite.faces(options.data, options.rows // (1 + _COPIES))
    images, y, groups = augment(originals, labels, _COPIES, random_state=_SEED)
    data = suite.gabor_data(images, y, *test)
    folds = StratifiedGroupKFold(_FOLDS, shuffle=True, random_state=_SEED).split(data.X, y, groups)
    problem = Problem(data, groups, [*folds], options.seconds)
    contestants.warm_up()
    rows = each_row(partial(measure, problem), {method: method for method in options.races})
    print_table(
        f"{len(y):,} rows of {data.X.shape[1]:,} features, {options.seconds:g} s each", rows
    )


if __name__ == "__main__":
    main()
