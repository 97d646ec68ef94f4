"""Formula searches, from end to end."""

import re
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from oracles import blobs
from sklearn import svm
from sklearn.base import clone
from sklearn.datasets import load_digits, make_friedman1
from sklearn.model_selection import KFold

import svmtune
from svmtune import SVC, KernelSearchSVC, KernelSearchSVR, TunedSVC, TunedSVR, kernel_matrix
from svmtune.discovery.discoverer import _Discoverer
from svmtune.discovery.finals import Finalist
from svmtune.discovery.verdict import Comparison
from svmtune.kernels.formula.canonical import canonical
from svmtune.kernels.formula.parser import parse
from svmtune.search.job import Trial
from svmtune.tuning.evaluator import CrossValidator
from svmtune.tuning.ridge import RidgeValidator


def directions(rows=slice(240)):
    """The class lies in a row's direction, and the lengths vary wildly."""
    X, y = blobs(1240, n_features=8, seed=3)
    X = X * np.exp(np.random.default_rng(0).normal(0, 2.5, (len(X), 1)))
    return X[rows], y[rows]


@pytest.fixture(scope="module")
def found():
    return KernelSearchSVC(n_candidates=160, scale=None, random_state=0).fit(*directions())


def test_a_formula_wins_where_the_classic_kernels_are_wrong(found):
    tuned = TunedSVC(scale=None, random_state=0).fit(*directions())
    assert not found.is_classic_
    assert (
        found.score(*directions(slice(240, None)))
        > tuned.score(*directions(slice(240, None))) + 0.02
    )


def test_the_verdict_says_what_won_and_by_how_much(found):
    winner = found.leaderboard_[0]
    rival = next(e for e in found.leaderboard_ if f"tuned {e['classic']} " in winner["verdict"])
    assert winner["verdict"] == (
        f"A formula won, with accuracy {winner['score']:.2%} against {rival['score']:.2%} for the "
        f"tuned {rival['classic']} kernel, on 120 rows that the exploration did not see; the "
        "difference is beyond noise."
    )


@pytest.mark.usefixtures("short_finals")
@pytest.mark.parametrize("kind", ["number", "groups", "splits"])
def test_the_finals_score_no_row_that_the_exploration_saw(kind, monkeypatch):
    explored, scored, run = set(), set(), CrossValidator.run
    groups = np.arange(120) // (4 if kind == "groups" else 1)

    def spy(self, job, trials):
        data = self._data
        if job.formula:
            explored.update(groups[data.rows])
        elif data is finals[0]:
            scored.update(*(groups[data.rows[test]] for _, test in data.splits))
        run(self, job, trials)

    finals, begin = [], _Discoverer.run
    monkeypatch.setattr(_Discoverer, "run", lambda s: finals.append(s._comparison.data) or begin(s))
    monkeypatch.setattr(CrossValidator, "run", spy)
    search = KernelSearchSVC(n_candidates=5, cv=KFold(3) if kind == "splits" else 3, random_state=0)
    search.fit(*blobs(120), groups=groups if kind == "groups" else None)
    assert len(explored) == len(scored) == len({*groups}) // 2
    assert not explored & scored


@pytest.mark.usefixtures("short_finals")
def test_on_few_rows_the_verdict_admits_that_all_were_seen():
    search = KernelSearchSVC(n_candidates=5, random_state=0).fit(*blobs(30))
    assert search.n_search_rows_ == 30
    assert "on rows that the formulas were found on" in search.leaderboard_[0]["verdict"]


@pytest.mark.usefixtures("short_finals")
def test_formulas_stand_on_the_weights_that_auto_learns():
    X = np.random.default_rng(0).normal(size=(700, 12))
    y = X[:, 0] * X[:, 1] > 0  # The other ten features are noise.
    search = KernelSearchSVC(n_candidates=20, cv=3, random_state=0).fit(X[:300], y[:300])
    for each in search.cv_results_["params"]:
        assert each.get("feature_weights", each["kernel"]) == "learned"
    assert len(search.leaderboard_) > 2
    plain = TunedSVC(kernel="rbf", random_state=0).fit(X[:300], y[:300])
    assert search.score(X[300:], y[300:]) > plain.score(X[300:], y[300:]) + 0.05


@pytest.mark.parametrize("width", [6, 20])
def test_on_a_table_it_ends_early_with_the_default_model(width):
    X, y = make_friedman1(400, width, noise=0.3, random_state=0)
    search, tuned = (kind(random_state=0).fit(X, y) for kind in (KernelSearchSVR, TunedSVR))
    assert (len(search.history_), search.is_classic_) == (60, True)
    assert search.leaderboard_[0]["verdict"].endswith("so the search ended early.")
    assert search.best_score_ == tuned.best_score_
    assert search.predict_interval(X) == pytest.approx(tuned.predict_interval(X))


@pytest.mark.usefixtures("short_finals")
@pytest.mark.parametrize("kind", ["with an indicator", "of four channels in turn"])
def test_on_a_series_it_does_not_end_early(kind):
    random = np.random.default_rng(0)
    channels = random.normal(size=(60, 24, 1 if kind == "with an indicator" else 4)).cumsum(axis=1)
    X = channels.reshape(60, -1)
    y = X.sum(axis=1) > 0
    if kind == "with an indicator":  # As a pixel at the rim of an image is.
        X[:, 0] = X[:, 0] > 0
    search = KernelSearchSVC(n_candidates=80, cv=2, random_state=0).fit(X, y)
    assert len(search.history_) == 80


def finalist(kernel, scores, tuning_reward):
    return Finalist(kernel, Trial({}, np.array([scores])), np.array(scores), tuning_reward)


def test_an_incumbent_that_a_formula_beats_yields_to_a_higher_classic_kernel():
    incumbent = finalist("rbf", [0.80, 0.84, 0.82], 0.8)
    unsteady = finalist("laplacian", [0.95, 0.78, 0.86], 0.9)
    formula = finalist("dot(x, y)**2", [0.84, 0.87, 0.86], 0.9)
    winner = Comparison(None, n_unseen=50).winner
    assert winner([incumbent, unsteady]) is incumbent
    assert winner([incumbent, formula]) is formula
    assert winner([incumbent, unsteady, formula]) is unsteady


def test_a_classic_winner_is_compared_with_the_highest_formula():
    finalists = [
        finalist("rbf", [0.80, 0.84, 0.82], 0.8),
        finalist("dot(x, y)", [0.79, 0.85, 0.79], 0.9),
        finalist("dot(x, y)**2", [0.86, 0.80, 0.83], 0.7),
    ]
    comparison = Comparison(None, n_unseen=50)
    assert comparison.sentence(comparison.winner(finalists), finalists, "accuracy") == (
        "The rbf kernel won, with accuracy 82.00% against 83.00% for the formula that scored "
        "highest, on 50 rows that the exploration did not see; the difference is within noise. "
        "Although a formula scored higher, that can be luck among so many. "
        "To win, a kernel must be the best of its kind in the tuning, and then lead clearly."
    )
    finalists.append(finalist("laplacian", [0.90, 0.78, 0.84], 0.85))
    finalists.append(finalist("rbf", [0.92, 0.78, 0.84], 0.82))
    sentence = comparison.sentence(comparison.winner(finalists), finalists, "accuracy")
    assert sentence.startswith("The rbf kernel won")
    assert "Although a formula and the laplacian kernel scored higher" in sentence


@pytest.mark.usefixtures("short_finals")
@pytest.mark.parametrize(("n_groups", "n_folds"), [(3, 3), (None, 9)])
def test_the_same_rows_count_once_in_the_standard_error(n_groups, n_folds, tmp_path):
    X, y = make_friedman1(90, noise=1, random_state=0)
    search = KernelSearchSVR(n_candidates=4, cv=3, random_state=0)
    search.fit(X, y, groups=n_groups and np.arange(90) % n_groups)
    assert search.n_splits_ == n_folds
    spread = search.cv_results_["std_test_score"][search.best_index_]
    assert search.best_score_error_ == pytest.approx(spread / np.sqrt(3))
    svmtune.save(search, tmp_path / "model.svmt")
    assert svmtune.load(tmp_path / "model.svmt").best_score_error_ == search.best_score_error_


@pytest.mark.usefixtures("short_finals")
def test_the_exploration_ends_when_nothing_gains(monkeypatch):
    monkeypatch.setattr("svmtune.discovery.discoverer._LEAST_PATIENCE", 1)
    search = KernelSearchSVC(n_candidates=120, cv=2, random_state=0).fit(*blobs(30))
    rewards = np.array([each["reward"] for each in search.history_], float)
    assert 60 <= len(rewards) < 120
    assert np.nanmax(rewards) < np.nanmax(rewards[:-40]) + 0.02


@pytest.mark.parametrize("groups", [None, np.arange(400) // 2])
def test_most_formulas_are_dropped_on_few_rows(groups, monkeypatch):
    sizes = Counter()
    for kind in (CrossValidator, RidgeValidator):

        def counted_run(self, job, trials, run=kind.run):
            sizes[type(self), len(self._data)] += bool(job.formula)
            run(self, job, trials)

        monkeypatch.setattr(kind, "run", counted_run)
    search = KernelSearchSVC(grammar="paper", n_candidates=60, space={"C": 1}, cv=2, random_state=0)
    search.fit(*blobs(400), groups=groups)
    # To leave one row out would leave the rest of its group in.
    assert sizes[RidgeValidator if groups is None else CrossValidator, 150] > 50
    assert 2 <= sizes[CrossValidator, 400] <= 6
    assert search.best_score_ > 0.85


@pytest.mark.usefixtures("short_finals")
def test_series_are_told_apart_by_a_frequency_at_any_phase():
    random, y = np.random.default_rng(0), np.arange(400) % 2
    X = np.sin(np.arange(64) * (1 + 0.3 * y[:, None]) + random.uniform(0, 7, (400, 1)))
    X += random.normal(0, 1.2, X.shape)
    X[:, :2] /= 10  # So that tuning would standardise.
    search = KernelSearchSVC(n_candidates=100, random_state=0).fit(X[:80], y[:80])
    tuned = TunedSVC(random_state=0).fit(X[:80], y[:80])
    assert (search.scale_, tuned.scale_) == (None, "standard")
    assert sorted(search.best_params_) == ["C", "kernel"]
    assert "spectrum(" in search.best_kernel_
    assert search.score(X[80:], y[80:]) > tuned.score(X[80:], y[80:]) + 0.05


@pytest.mark.usefixtures("short_finals")
def test_an_image_shape_brings_pooling_and_must_fit():
    X, y = (part[:60] for part in load_digits(n_class=2, return_X_y=True))
    search = KernelSearchSVC(n_candidates=10, cv=2, random_state=0)
    search.image_shape = (8, 8)
    proposed = " ".join(each["formula"] for each in search.fit(X, y).history_)
    assert re.search(r"pool\(x, ., 8\)", proposed)
    assert re.search(r"edges\(x, ., 8\)", proposed)
    for shape, message in (((8, 9), "there are 64 features"), (64, "a height and a width")):
        search.image_shape = shape
        with pytest.raises(ValueError, match=message):
            search.fit(X, y)


def test_the_winners_text_is_the_model(found):
    X, y = directions()
    again = SVC(kernel=found.best_kernel_, C=found.best_params_["C"]).fit(X, y)
    np.testing.assert_array_equal(again.decision_function(X), found.decision_function(X))
    np.testing.assert_array_equal(
        clone(found.best_estimator_).fit(X, y).predict(X), again.predict(X)
    )


def test_the_leaderboard_has_each_classic_kernel_once_and_knows_definiteness(found):
    board, X = found.leaderboard_, directions()[0]
    classics = sorted(each["classic"] for each in board if each["classic"])
    assert classics == ["laplacian", "learned", "linear", "poly", "rbf", "sigmoid"]
    assert [each["score"] for each in board] == found.cv_results_["mean_test_score"].tolist()
    assert found.n_splits_ == 15
    for each in board:
        assert each["cost"] > 0
        if each["classic"] == "learned":  # It has no matrix without its map.
            assert each["semidefinite"]
            continue
        values = np.linalg.eigvalsh(kernel_matrix(each["formula"], X))
        assert each["semidefinite"] == (values[0] > -1e-10 * values[-1])


def test_a_classic_kernel_is_returned_when_nothing_beats_it():
    X, y = blobs(80)
    search = KernelSearchSVC(n_candidates=20, random_state=0).fit(X + 20 * y[:, None], y)
    assert search.is_classic_
    assert search.best_score_ == 1
    tuned = TunedSVC(kernel="auto", random_state=0).fit(X + 20 * y[:, None], y)
    np.testing.assert_array_equal(search._model.margins(X), tuned._model.margins(X))


def test_paper_mode_rewards_what_scikit_learn_scores_at_c_of_1():
    X, y = load_digits(return_X_y=True)
    X, y, train, held_out = X[:300] / 16, y[:300], np.arange(200), np.arange(200, 300)
    search = KernelSearchSVC(grammar="paper", space={"C": 1}, cv=[(train, held_out)], scale=None)
    search.set_params(n_candidates=100, random_state=0).fit(X, y)
    compared = 0
    for each in search.history_:
        assert (each["reward"] is None) == bool(each["failure"])
        matrix = kernel_matrix(each["formula"], X) if each["reward"] else -np.eye(1)
        if np.linalg.eigvalsh(matrix)[0] > -1e-9 and 0.1 < np.ptp(matrix) < 1e6:
            peer = svm.SVC(kernel="precomputed", break_ties=True).fit(matrix[:200, :200], y[:200])
            assert each["reward"] == pytest.approx(
                peer.score(matrix[200:, :200], y[200:]), abs=0.011
            )
            compared += 1
    assert compared >= 3
    assert any("is constant" in each["failure"] for each in search.history_)


def test_equal_formulas_are_scored_once(monkeypatch):
    jobs, run = [], CrossValidator.run

    def counted_run(self, job, trials):
        jobs.extend([job] * bool(job.formula))
        run(self, job, trials)

    monkeypatch.setattr(CrossValidator, "run", counted_run)
    search = KernelSearchSVC(grammar="paper", n_candidates=200, cv=2, random_state=0)
    search.fit(*blobs(30))
    forms = [canonical(parse(job.formula)) for job in jobs]
    assert len(forms) == len({*forms}) < len(search.history_) == 200


def test_a_seed_gives_one_result_at_any_number_of_threads():
    one, two = (
        KernelSearchSVC(n_candidates=40, random_state=1, n_jobs=n).fit(*blobs(80, 3))
        for n in (1, 2)
    )
    assert [each["reward"] for each in one.history_] == [each["reward"] for each in two.history_]
    assert (one.best_params_, one.best_score_) == (two.best_params_, two.best_score_)


def test_large_data_is_searched_on_a_subsample_and_fitted_whole():
    X, y = make_friedman1(400, 5, noise=0.3, random_state=0)
    search = KernelSearchSVR(n_candidates=20, search_rows=50, random_state=0).fit(X[:300], y[:300])
    assert (search.n_search_rows_, search.n_finals_rows_) == (50, 100)
    assert len(search.best_estimator_["svm"].support_) > 100
    assert search.score(X[300:], y[300:]) > 0.9


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"grammar": "mine"}, "grammar must be one of extended, paper"),
        ({"controller": "lstm"}, "controller must be one of rnn, reinforce, random"),
        ({"n_candidates": 0}, "n_candidates must be a whole number"),
        ({"search_rows": 2.5}, "search_rows must be a whole number"),
        ({"space": {"gamma": 1}}, "no parameter 'gamma'"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        KernelSearchSVC(**settings).fit(*blobs(40))


@pytest.mark.parametrize("grammar", ["paper", "extended"])
def test_the_papers_training_scores_every_formula_on_all_rows(grammar, monkeypatch, short_finals):
    sizes, run = set(), CrossValidator.run

    def watched(evaluator, job, trials):
        if job.formula:
            sizes.add(len(evaluator._data))
        run(evaluator, job, trials)

    monkeypatch.setattr(CrossValidator, "run", watched)
    search = KernelSearchSVC(grammar=grammar, controller="reinforce", n_candidates=24, cv=2)
    search.set_params(space={"C": 1}, random_state=0).fit(*blobs(800, 2))
    assert (len(search.history_), sizes) == (24, {search.n_search_rows_})


def test_a_table_is_encoded_once_for_the_exploration(monkeypatch):
    X, y = blobs(200)
    frame = pd.DataFrame(X).add_prefix("x").assign(town=np.resize([*"abc", None], 200))
    screened, run = [], RidgeValidator.run
    monkeypatch.setattr(RidgeValidator, "run", lambda *job: screened.append(run(*job)))
    search = KernelSearchSVC(random_state=0).fit(frame, y)
    assert len(screened) > 50
    assert search.best_score_ == TunedSVC(random_state=0).fit(frame, y).best_score_
