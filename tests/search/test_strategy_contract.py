"""What every strategy must do, whether built in or a user's own."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from oracles import blobs, curve
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import svmtune
from svmtune import Grid, NestedSwarm, RandomSearch, Range, Strategy, Swarm, TunedSVC, TunedSVR


@dataclass
class Draws(Strategy):
    """A user's strategy, from public names alone."""

    n_rounds: int = 3

    def search(self, space, evaluate, seed):
        random = np.random.default_rng(seed)

        def draw(axis):
            is_range = isinstance(axis, Range)
            return axis.at(random.random()) if is_range else axis[random.integers(len(axis))]

        for _ in range(self.n_rounds):
            evaluate([{name: draw(axis) for name, axis in space.items()} for _ in range(4)])


STRATEGIES = [Grid(), NestedSwarm(), RandomSearch(), Swarm(), Draws()]
SPACE = {"C": Range(0.5, 8), "gamma": [0.02, 0.1, 0.5]}
X, Y = blobs(80)
each_strategy = pytest.mark.parametrize("strategy", STRATEGIES, ids=lambda s: type(s).__name__)


def fit(strategy, **params):
    params = {"space": SPACE, "cv": 3, "random_state": 0} | params
    return TunedSVC(search=strategy, **params).fit(X, Y)


def trials(search):
    return search.cv_results_["params"], search.cv_results_["mean_test_score"].tolist()


def test_every_public_strategy_is_under_contract():
    public = [getattr(svmtune, name) for name in svmtune.__all__]
    kinds = {each for each in public if isinstance(each, type) and issubclass(each, Strategy)}
    assert kinds - {type(strategy) for strategy in STRATEGIES} == {Strategy}


@each_strategy
def test_it_keeps_to_the_space_and_its_winner_scores_as_reported(strategy):
    search = fit(strategy, tol=1e-6)
    candidates, scores = trials(search)
    assert all(0.5 <= each["C"] <= 8 and each["gamma"] in SPACE["gamma"] for each in candidates)
    assert search.best_score_ == max(scores) > search.baseline_score_
    assert search.best_score_ == pytest.approx(
        cross_val_score(search.best_estimator_, X, Y, cv=3).mean()
    )
    assert search.stop_reason_ in ("completed", "stalled")


@each_strategy
def test_a_seed_gives_one_result_on_any_threads_in_clones_and_pickles(strategy):
    before = strategy.get_params()
    first = trials(fit(strategy, n_jobs=1))
    assert trials(fit(clone(strategy), n_jobs=2)) == first
    assert trials(fit(pickle.loads(pickle.dumps(strategy)))) == first
    assert strategy.get_params() == before
    assert {f"search__{name}" for name in before} <= TunedSVC(search=strategy).get_params().keys()


@each_strategy
def test_it_resumes_from_half_a_checkpoint(strategy, tmp_path):
    unbroken = trials(fit(strategy, checkpoint=tmp_path))
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    assert trials(fit(strategy, checkpoint=tmp_path)) == unbroken
    assert [*tmp_path.iterdir()] == [file]


@each_strategy
def test_it_searches_choices(strategy):
    space = {
        "kernel": ["linear", "rbf"],
        "class_weight": [None, {0: 2}],
        "C": [1],
        "gamma": ["scale"],
    }
    candidates, _ = trials(fit(strategy, space=space))
    assert {each["kernel"] for each in candidates} == {"linear", "rbf"}
    assert all(each["class_weight"] in space["class_weight"] for each in candidates)


@each_strategy
def test_it_tunes_a_regression(strategy):
    space = {"C": [3, 30], "epsilon": [0.1, 0.5], "gamma": Range(0.05, 0.2)}
    assert TunedSVR(search=strategy, space=space, random_state=0).fit(*curve(80)).best_score_ > 0.7


@each_strategy
def test_it_goes_on_where_candidates_fail(strategy):
    with pytest.warns(UserWarning, match="candidates failed"):
        search = fit(
            strategy,
            kernel="poly",
            space={"C": [1, 2], "gamma": [0.1, 1e200], "degree": [3], "coef0": [1]},
        )
    assert search.best_params_["gamma"] == 0.1
