"""`loss` in searches: their scores, their results, their files and their refusals."""

import numpy as np
import pytest
from oracles import blobs, curve
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold

import svmtune
from svmtune import SVC, SVR, KernelSearchSVR, TunedOneClassSVM, TunedSVC, TunedSVR

HINGE, TUBE = "squared_hinge", "squared_epsilon_insensitive"
PLAIN = {"search": "grid", "scale": None, "cv": KFold(3), "tol": 1e-6, "clean": False}


@pytest.mark.parametrize(
    ("n_rows", "n_classes", "kernel", "limit"),
    [
        (200, 0, "rbf", None),
        (200, 2, "rbf", None),
        (200, 4, "rbf", None),
        (1200, 0, "rbf", None),
        (1800, 3, "rbf", None),
        (2400, 0, "rbf", "28MB"),
        (4200, 0, "linear", None),
        (4200, 3, "linear", None),
    ],
)
def test_scores_are_those_of_fresh_fits(n_rows, n_classes, kernel, limit):
    X, y = blobs(n_rows, n_classes) if n_classes else curve(n_rows)
    space = {"C": [0.01, 1, 100]} | ({"gamma": [0.1]} if kernel == "rbf" else {})
    if n_classes:
        tuned, single = TunedSVC(loss=HINGE), SVC(loss=HINGE)
        space["class_weight"] = [None, "balanced"]
    else:
        tuned, single, space["epsilon"] = TunedSVR(loss=TUBE), SVR(loss=TUBE), [0, 0.5]
    tuned.set_params(space=space, kernel=kernel, memory_limit=limit, n_jobs=1, **PLAIN)
    ours = tuned.set_params(return_train_score=True).fit(X, y).cv_results_
    single.set_params(kernel=kernel, tol=1e-6)
    fresh = GridSearchCV(single, space, cv=KFold(3), return_train_score=True).fit(X, y).cv_results_
    for name in ("mean_test_score", "mean_train_score"):
        np.testing.assert_allclose(ours[name], fresh[name], atol=1e-5)


def test_a_space_may_list_losses():
    X, y = curve()
    space = {"C": [1, 30], "epsilon": [0.1], "gamma": [0.1], "loss": ["epsilon_insensitive", TUBE]}
    ours = TunedSVR(space=space, **PLAIN).fit(X, y)
    fresh = GridSearchCV(SVR(tol=1e-6), space, cv=KFold(3)).fit(X, y)
    assert ours.cv_results_["params"] == fresh.cv_results_["params"]
    scores = (each.cv_results_["mean_test_score"] for each in (ours, fresh))
    np.testing.assert_allclose(*scores, atol=1e-5)


@pytest.mark.parametrize(
    "search",
    [
        TunedSVC(loss=HINGE, calibration="sigmoid", threshold="f1"),
        TunedSVC(space={"loss": [HINGE]}, kernel="auto"),
        TunedSVR(loss="epsilon_insensitive", space=[{"loss": TUBE}, {"C": 1e-3}]),
        KernelSearchSVR(loss=TUBE, n_candidates=20),
    ],
)
def test_the_winner_keeps_its_loss(search, tmp_path):
    loss, (X, y) = (HINGE, blobs()) if isinstance(search, TunedSVC) else (TUBE, curve())
    search = clone(search).set_params(random_state=0).fit(X, y)
    svmtune.save(search, tmp_path / "model.svmt")
    for each in (search, svmtune.load(tmp_path / "model.svmt")):
        assert each.best_params_["loss"] == each.best_estimator_["svm"].loss == loss
        again = clone(each.best_estimator_).fit(X, y)
        np.testing.assert_allclose(again.predict(X), search.predict(X), atol=0.01)


def test_none_in_a_space_is_the_usual_loss():
    search = TunedSVC(loss=HINGE, space={"loss": [None]}, random_state=0).fit(*blobs())
    assert search.best_estimator_["svm"].loss == "hinge"


def test_under_a_squared_loss_only_epsilon_follows_the_targets_unit():
    X, y = curve(1500)
    small, large = (TunedSVR(loss=TUBE, random_state=0).fit(X, y * unit) for unit in (1, 1024))
    assert small.narrowed_on_
    assert small.best_score_ > 0.97
    assert large.best_params_["C"] == pytest.approx(small.best_params_["C"])
    assert large.best_params_["epsilon"] == pytest.approx(1024 * small.best_params_["epsilon"])


def test_the_low_rank_solver_scores_as_the_exact_one():
    given = PLAIN | {"loss": TUBE, "space": {"C": [0.1, 100], "epsilon": 0.1, "gamma": 0.05}}
    exact = TunedSVR(**given).fit(*curve(900))
    rough = TunedSVR(solver="low-rank", rank=256, **given).fit(*curve(900))
    scores = (each.cv_results_["mean_test_score"] for each in (exact, rough))
    np.testing.assert_allclose(*scores, atol=0.003)


def test_a_size_limit_holds():
    search = TunedSVC(loss=HINGE, max_support_vectors=12, random_state=0).fit(*blobs())
    assert len(search.best_estimator_["svm"].support_) <= 12
    assert search.best_score_ > 0.8


def test_a_checkpoint_tells_losses_apart(tmp_path):
    given = PLAIN | {"space": {"C": 1, "epsilon": 0.1, "gamma": 0.1}, "checkpoint": tmp_path}
    losses = None, "epsilon_insensitive", TUBE, TUBE
    scores = [TunedSVR(loss=loss, **given).fit(*curve()).best_score_ for loss in losses]
    assert scores[0] == scores[1] != scores[2] == scores[3]
    assert len([*tmp_path.iterdir()]) == 2


def test_the_threads_do_not_change_the_scores():
    given = PLAIN | {"loss": TUBE, "space": {"C": [1, 1000], "epsilon": 0.1, "gamma": 0.03}}
    one, two = (TunedSVR(n_jobs=n, **given).fit(*curve(1500)).cv_results_ for n in (1, 2))
    assert one["mean_test_score"].tolist() == two["mean_test_score"].tolist()


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (SVC(loss=TUBE), "loss must be 'hinge' or 'squared_hinge'"),
        (SVR(loss="hinge"), "loss must be 'epsilon_insensitive' or"),
        (TunedSVR(space={"loss": [TUBE, HINGE]}), "loss must be"),
        (TunedSVC(space={"loss": [2]}), "loss must be"),
        (TunedSVC(loss=HINGE, space={"nu": 0.3}), "loss cannot be used with nu"),
        (TunedOneClassSVM(space={"loss": HINGE}), "loss cannot be used with a one-class"),
    ],
)
def test_what_cannot_work_is_refused(model, words):
    X, y = blobs(60)
    with pytest.raises(ValueError, match=words):
        model.fit(X, 2 * y - 1)
