"""Searches on more than 10,000 rows: their solvers, their scores and their limits."""

import numpy as np
import pytest
from commands import result_of
from oracles import blobs, stop_on_all_rows
from scipy import sparse
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import KFold, cross_val_score

from svmtune import SVC, NestedSwarm, TunedSVC, TunedSVR, load, save
from svmtune.runtime import threads
from svmtune.svm.local import CellFitter
from svmtune.tuning.evaluator import CrossValidator
from svmtune.tuning.fresh_fits import FreshFits

N_ROWS = 10_500


def waves(n_rows=N_ROWS, seed=0):
    """Fine detail in two of three columns, which cells follow as well as one SVM does."""
    random = np.random.default_rng(seed)
    X = random.uniform(-3, 3, (n_rows, 3))
    return X, np.sin(4 * X[:, 0]) * np.cos(3 * X[:, 1]) + random.normal(0, 0.2, n_rows)


def wave_classes(n_rows=N_ROWS, seed=0):
    X, values = waves(n_rows, seed)
    return X, np.digitize(values, [-0.3, 0.3])


def rings(n_rows=N_ROWS, seed=0):
    """Smooth in many columns, so that every row helps to place the whole boundary."""
    X = np.random.default_rng(seed).normal(size=(n_rows, 40))
    return X, (X[:, :20] * X[:, 20:]).sum(axis=1) > 0


def checkerboard(n_rows, side, seed=0):
    X = np.random.default_rng(seed).random((n_rows, 2))
    return X, (X * side).astype(int).sum(axis=1) % 2


def stopped(*_):
    raise threads.StoppedError


@pytest.fixture(scope="module")
def default():
    return TunedSVC(random_state=0).fit(*wave_classes(26_000))


def test_the_default_is_local_and_its_scores_are_those_of_new_rows(default):
    X, y = wave_classes(30_000, seed=1)
    assert (default.solver_, default.n_splits_, default.narrowed_on_[-1]) == ("local", 2, 2000)
    assert default.best_score_ == pytest.approx(default.score(X, y), abs=0.01)
    assert default.expected_score_ == pytest.approx(default.score(X, y), abs=0.01)
    without_noise = np.digitize(np.sin(4 * X[:, 0]) * np.cos(3 * X[:, 1]), [-0.3, 0.3])
    assert 0.005 < np.ptp(default.expected_score_interval_) < 0.025
    assert default.score(X, y) > np.mean(without_noise == y) - 0.02
    chances = default.predict_proba(X)
    assert chances.max(axis=1).mean() == pytest.approx(default.score(X, y), abs=0.03)
    assert default.feature_importances_[2] < 0.02


def test_it_saves_and_its_pipeline_can_be_fitted_again(default, tmp_path):
    X, y = wave_classes(11_000, seed=1)
    save(default, tmp_path / "m")
    assert (load(tmp_path / "m").predict_proba(X) == default.predict_proba(X)).all()
    again = clone(default.best_estimator_).fit(X, y)
    assert again["svm"].solver_ == "local"
    assert again.score(*wave_classes(seed=2)) > 0.73


def test_one_svm_wins_where_cells_would_lose_accuracy():
    search, new = TunedSVC(kernel="rbf", random_state=0).fit(*rings()), rings(20_000, seed=1)
    assert search.solver_ == "exact"
    assert search.expected_score_ == pytest.approx(search.score(*new), abs=0.02)
    assert SVC(solver="auto", C=10).fit(*rings()).solver_ == "exact"
    assert SVC(solver="auto", gamma=3).fit(*wave_classes()).solver_ == "local"


def test_a_factor_wins_on_smooth_and_noisy_rows():
    random = np.random.default_rng(0)
    X = random.normal(size=(60_000, 12))
    y = X.sum(axis=1) + 2 * random.logistic(size=60_000) > 0
    assert SVC(solver="auto", loss="squared_hinge", gamma=0.02, C=3).fit(X, y).solver_ == "low-rank"


@pytest.mark.parametrize("scoring", [None, "roc_auc"])
def test_a_rare_class_is_ranked_as_well_as_one_svm_would(scoring):
    random = np.random.default_rng(1)
    X = random.normal(size=(80_000, 6))
    y = X[:, 0] + X[:, 1] + 0.4 * random.normal(size=80_000) > 3.7
    search = TunedSVC(scoring=scoring, random_state=0).fit(X[:18_000], y[:18_000])
    assert roc_auc_score(y[18_000:], search.decision_function(X[18_000:])) > 0.99


def test_rows_that_no_cut_divides_are_not_left_to_one_sampled_cell():
    random = np.random.default_rng(0)
    X = sparse.random(N_ROWS, 3000, 0.003, "csr", random_state=random)
    assert SVC(solver="auto", C=0.1).fit(X, X @ random.normal(size=3000) > 0).solver_ == "exact"


@pytest.mark.parametrize("solver", ["local", "low-rank"])
def test_a_grids_scores_are_those_of_its_own_estimator_on_the_same_folds(solver):
    X, y = wave_classes(4000)
    space, cv = {"C": [0.3, 10], "gamma": [3]}, KFold(3)
    rank = {"rank": 200} if solver == "low-rank" else {}
    search = TunedSVC(search="grid", space=space, solver=solver, cv=cv, scale=None, **rank).fit(
        X, y
    )
    theirs = [
        cross_val_score(SVC(solver=solver, C=C, gamma=3, **rank), X, y, cv=cv).mean()
        for C in space["C"]
    ]
    gap = 0.03 if rank else 1e-12  # The folds of a search share their landmarks.
    assert search.cv_results_["mean_test_score"] == pytest.approx(theirs, abs=gap)


@pytest.mark.parametrize("search", ["grid", NestedSwarm(narrow_above=None, outer_generations=1)])
def test_other_strategies_get_the_chosen_solver_on_all_their_folds(search):
    space = {"C": [1, 10], "gamma": [4]}
    found = TunedSVC(search=search, space=space, cv=2, random_state=0).fit(*wave_classes(24_000))
    assert (found.solver_, found.n_splits_, found.narrowed_on_) == ("local", 2, [])
    assert len(found.cv_results_["params"]) == 2


def test_a_value_on_which_the_preprocessor_fails_loses_only_its_own_candidate():
    space = {"preprocessor__n_components": [2, 9], "C": 1, "gamma": 1}
    search = TunedSVC(search="grid", space=space, preprocessor=PCA(), solver="local", cv=2)
    with pytest.warns(UserWarning, match="1 of 2 candidates failed"):
        assert search.fit(*wave_classes(500)).best_params_["preprocessor__n_components"] == 2


@pytest.mark.parametrize(("n_rows", "side", "least"), [(20_000, 40, 0.87), (6000, 20, 0.87)])
def test_a_pattern_too_fine_for_any_subsample_is_found(n_rows, side, least):
    search = TunedSVC(random_state=0).fit(*checkerboard(n_rows, side))
    assert search.score(*checkerboard(10_000, side, seed=1)) > least
    assert not search.findings_


@pytest.mark.parametrize("kind", [TunedSVC, TunedSVR])
def test_noise_is_reported_as_noise_from_a_single_fold(kind):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(52_000, 2)), random.normal(size=52_000)
    search = kind(random_state=0).fit(X, y > 0 if kind is TunedSVC else y)
    assert search.n_splits_ == 1
    assert search.best_score_error_ > 0
    assert "no_better" in [each["kind"] for each in search.findings_]


@pytest.mark.parametrize(
    ("settings", "groups", "n_splits"),
    [
        ({"cv": 4}, None, 4),
        ({"return_out_of_fold": True}, None, 5),
        ({}, np.arange(26_000) // 9, 5),
    ],
)
def test_every_fold_is_scored_where_a_few_would_not_do(settings, groups, n_splits):
    search = TunedSVR(kernel="rbf", random_state=0, **settings).fit(*waves(26_000), groups=groups)
    assert search.n_splits_ == n_splits


def test_a_metric_of_probabilities_and_training_scores():
    search = TunedSVC(
        scoring="neg_log_loss", solver="local", return_train_score=True, random_state=0
    )
    X, y = wave_classes(20_000, seed=1)
    loss = log_loss(y, search.fit(*wave_classes(5000)).predict_proba(X))
    assert search.best_score_ == pytest.approx(-loss, abs=0.04)
    assert search.cv_results_["mean_train_score"][0] > search.best_score_


def test_weights_sparse_rows_and_a_threshold():
    X, values = waves(6000)
    weights = np.where(np.arange(6000) % 3, 1.0, 0.0)
    y = np.where(weights > 0, values > 0.6, values < 0.6)  # The weightless rows would mislead.
    search = TunedSVC(solver="local", scoring="f1", threshold="f1", class_weight="balanced")
    search.set_params(random_state=0).fit(sparse.csr_matrix(X), y, weights)
    new, values = waves(20_000, seed=1)
    assert search.expected_score_ == pytest.approx(search.score(new, values > 0.6), abs=0.04)
    assert weights[search.best_estimator_["svm"].support_].all()


def test_a_size_limit_gives_one_small_svm(tmp_path):
    search = TunedSVC(kernel="rbf", solver="local", max_support_vectors=40, cv=2, random_state=0)
    X, y = checkerboard(3000, 3)
    save(search.fit(X, y), tmp_path / "m")
    assert len(load(tmp_path / "m").best_estimator_["svm"].support_) <= 40
    assert search.best_score_ == pytest.approx(search.score(*checkerboard(5000, 3, 1)), abs=0.03)


def test_it_is_the_same_on_any_threads_and_resumes_from_a_checkpoint(tmp_path, monkeypatch):
    X, y = waves()
    first = TunedSVR(cv=2, random_state=0, n_jobs=1, checkpoint=tmp_path).fit(X, y)
    monkeypatch.setattr(CrossValidator, "run", lambda *_: pytest.fail("A job ran again."))
    monkeypatch.setattr(FreshFits, "trials", lambda *_: pytest.fail("A job ran again."))
    again = clone(first).set_params(n_jobs=3).fit(X, y)
    assert again.expected_score_ == first.expected_score_
    assert (again.predict(X) == first.predict(X)).all()


@pytest.fixture
def clock(monkeypatch):
    """A clock that only the fit of a cell moves, by a second."""

    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

    fit, ticking = CellFitter._fit, Clock()

    def timed_fit(fitter, rows):
        ticking.now += 1
        if ticking.deadline.seconds_left < 0:
            raise threads.StoppedError
        return fit(fitter, rows)

    class Deadline(threads.Deadline):
        def __init__(self, seconds):
            super().__init__(seconds)
            ticking.deadline = self

    monkeypatch.setattr(CellFitter, "_fit", timed_fit)
    monkeypatch.setattr("svmtune.workflow.plan.Deadline", Deadline)
    for module in ("runtime.threads", "tuning.in_time", "tuning.running"):
        monkeypatch.setattr(f"svmtune.{module}.time", ticking)
    return ticking


@pytest.mark.parametrize("settings", [{}, {"max_support_vectors": 60}], ids=["plain", "small"])
def test_a_time_limit_covers_the_whole_fit_and_delivers_the_scored_model(clock, settings, tmp_path):
    search = TunedSVC(kernel="rbf", solver="local", time_limit=40, n_jobs=1, **settings)
    X, y = wave_classes(60_000)
    search.set_params(random_state=0).fit(X, y)
    assert 20 < clock.now <= 40
    assert search.stop_reason_ == "time_limit"
    assert 5000 < search._result.n_trained < 48_000
    _, test = clone(search)._prepare(X, y, None, None, {}).data.splits[-1]
    assert search.best_score_ == pytest.approx(search.score(X[test], y[test]), abs=1e-12)
    save(search, tmp_path / "m")
    assert load(tmp_path / "m")._result.n_trained == search._result.n_trained


@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize("solver", ["local", "exact"])
def test_a_model_of_one_fold_knows_the_classes_that_the_fold_held_out(solver, monkeypatch):
    monkeypatch.setattr("svmtune.tuning.in_time._SAFE_SHARE", 0)
    monkeypatch.setattr(FreshFits, "run", stopped)
    stop_on_all_rows(monkeypatch, 5000)
    X, y = blobs(5000, 4)
    y[-10:] = np.arange(-5, 5) * 10 + 5  # Ten classes of one row, on both sides of the others.
    search = TunedSVC(solver=solver, time_limit=1000, random_state=0).fit(X, y)
    assert search._result.n_trained
    assert search.predict_proba(X).shape == (5000, 14)
    assert search.score(X, y) == pytest.approx(search.best_score_, abs=0.05)


def test_an_ample_time_limit_changes_nothing(default):
    search = clone(default).set_params(time_limit=10_000).fit(*wave_classes(26_000))
    assert search.stop_reason_ == "completed"
    assert search.expected_score_ == default.expected_score_


def test_the_command_names_the_cells_and_reports_on_them(tmp_path):
    X, y = wave_classes(52_000)
    np.savetxt(data := tmp_path / "d.csv", np.c_[X, y], "%.5g", ",", header="a,b,c,y", comments="")
    model, page = tmp_path / "m.svmt", tmp_path / "p.html"
    result = result_of("tune", data, "-o", model, "--report", page)
    assert (result["solver"], result["n_folds"]) == ("local", 1)
    assert result["n_cells"] > 40
    assert f"local, with an SVM in each of {result['n_cells']} cells" in page.read_text()
    assert result_of("evaluate", model, data)["test_score"] > result["cv_score"]
