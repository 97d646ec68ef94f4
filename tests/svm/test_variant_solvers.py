"""nu, one class and several targets, on every solver and through the stages of a search."""

import numpy as np
import pytest
from oracles import blobs, curve
from sklearn import svm
from sklearn.datasets import make_blobs, make_moons
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.model_selection import cross_val_score

import svmtune
from svmtune import SVC, SVR, NuSVC, NuSVR, OneClassSVM, Range, TunedOneClassSVM, TunedSVC, TunedSVR

APPROXIMATE = [{"solver": "local", "cell_rows": 400}, {"solver": "low-rank", "rank": 200}]
MOONS, SIDES = make_moons(2500, noise=0.3, random_state=0)


def reloaded(model, folder):
    svmtune.save(model, folder / "model")
    return svmtune.load(folder / "model")


def noisy(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(1150, 2))
    y = X[:, 0] + X[:, 1] ** 2 / 2 + random.normal(size=len(X)) * [0.3, 1][seed % 2] > 0.5
    return X[:150], y[:150], X[150:], y[150:]


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
@pytest.mark.parametrize("seed", range(6))
def test_a_nu_below_the_overlap_of_the_classes_still_gives_a_useful_model(kernel, seed):
    X, y, *test = noisy(seed)
    ours, theirs = (each.NuSVC(nu=0.3, kernel=kernel).fit(X, y) for each in (svmtune, svm))
    assert ours.score(*test) > max(theirs.score(*test) - 0.03, 0.6)


def test_class_weights_with_nu_are_weights_of_the_rows():
    X, y = MOONS[:300], SIDES[:300]
    ours = NuSVC(nu=0.4, class_weight={0: 1, 1: 2}).fit(X, y)
    theirs = svm.NuSVC(nu=0.4).fit(X, y, sample_weight=1.0 + y)
    assert ours.decision_function(X) == pytest.approx(theirs.decision_function(X), abs=0.01)


@pytest.mark.parametrize(("kernel", "limit"), [("rbf", "64MB"), ("linear", None)])
def test_nu_takes_many_classes_without_a_whole_matrix(kernel, limit):
    X, y = blobs(4200, 3)
    params = {"nu": 0.61, "kernel": kernel, "decision_function_shape": "ovo"}
    ours, theirs = NuSVC(memory_limit=limit, **params).fit(X, y), svm.NuSVC(**params).fit(X, y)
    assert ours.decision_function(X) == pytest.approx(theirs.decision_function(X), abs=0.05)


def test_a_linear_one_class_model_needs_no_matrix():
    X = blobs(4200)[0] + 3
    ours, theirs = (each.OneClassSVM(kernel="linear", nu=0.1).fit(X) for each in (svmtune, svm))
    assert ours.solver_ == "linear"
    assert ours.coef_ == pytest.approx(theirs.coef_, rel=0.01)
    assert ours.offset_ == pytest.approx(theirs.offset_, rel=0.01)


@pytest.mark.parametrize("solver", APPROXIMATE)
def test_an_approximate_nu_model_agrees_with_libsvm(solver, tmp_path):
    ours, theirs = NuSVC(nu=0.3, **solver).fit(MOONS, SIDES), svm.NuSVC(nu=0.3).fit(MOONS, SIDES)
    assert np.mean(reloaded(ours, tmp_path).predict(MOONS) == theirs.predict(MOONS)) > 0.97
    y = np.sin(2 * MOONS[:, 0]) + np.random.default_rng(0).normal(0, 0.3, len(MOONS))
    ours, theirs = NuSVR(nu=0.3, **solver).fit(MOONS, y), svm.NuSVR(nu=0.3).fit(MOONS, y)
    assert np.abs(ours.predict(MOONS) - theirs.predict(MOONS)).mean() < 0.05
    if solver["solver"] == "local":
        # A row is in several cells, and counts if it is a support vector in any.
        assert 1 < len(ours.support_) / len(theirs.support_) < 1.6


@pytest.mark.parametrize("nu", [0.1, 0.5, 0.8])
def test_a_local_nu_model_is_right_where_its_cells_hardly_mix(nu):
    X, y = make_blobs(5000, n_features=5, centers=10, cluster_std=2, random_state=0)
    local, theirs = NuSVC(nu=nu, solver="local", cell_rows=500), svm.NuSVC(nu=nu)
    scores = [each.fit(X[:4000], y[:4000]).score(X[4000:], y[4000:]) for each in (local, theirs)]
    assert scores[0] > scores[1] - (0.03 if nu <= 0.5 else 0.06)


def test_one_class_is_never_local_and_finds_a_distant_clump():
    random = np.random.default_rng(0)
    X = np.r_[random.normal(size=(10_200, 2)), 8 + 0.3 * random.normal(size=(300, 2))]
    with pytest.raises(ValueError, match="accept its own rows"):
        OneClassSVM(solver="local").fit(X)
    search = TunedOneClassSVM(space={"nu": 0.1, "gamma": 0.1}, scale=None, random_state=0).fit(X)
    assert search.solver_ != "local"
    assert (search.predict(X[-300:]) == -1).all()
    assert np.mean(search.predict(X) == -1) == pytest.approx(0.1, abs=0.01)


def test_a_spent_time_limit_falls_back_on_a_feasible_nu():
    X = np.random.default_rng(0).normal(size=(4500, 3))
    search = TunedSVC(space={"nu": Range(0.01, 0.9)}, time_limit=1e-4).fit(X, X[:, 0] > 1.9)
    assert search.best_params_["nu"] < 0.05


def test_a_low_rank_one_class_model_keeps_its_rows_and_rejects_far_ones(tmp_path):
    solver = APPROXIMATE[1]
    model = reloaded(OneClassSVM(nu=0.1, gamma=2, **solver).fit(MOONS), tmp_path)
    theirs = svm.OneClassSVM(nu=0.1, gamma=2).fit(MOONS)
    assert np.mean(model.predict(MOONS) == theirs.predict(MOONS)) > 0.9
    assert (model.predict(np.array([[4, 0], [-3, 1], [0, 3], [0.5, -3]])) == -1).all()
    assert model.score_samples(MOONS) - model.offset_ == pytest.approx(
        model.decision_function(MOONS)
    )


@pytest.mark.parametrize("solver", APPROXIMATE)
def test_several_targets_get_the_approximate_model_of_each(solver, tmp_path):
    labels = np.c_[SIDES, MOONS[:, 0] > 1.5, MOONS[:, 1] > 0]
    together = reloaded(SVC(**solver).fit(MOONS, labels), tmp_path).predict(MOONS)
    apart = np.transpose([SVC(**solver).fit(MOONS, each).predict(MOONS) for each in labels.T])
    assert np.mean(together == apart) > 0.995
    values = np.c_[np.sin(MOONS), 1000 * MOONS[:, 0].clip(0)]
    model, exact = (SVR(epsilon=0.02, **each).fit(MOONS, values) for each in (solver, {}))
    errors = np.abs(reloaded(model, tmp_path).predict(MOONS) - exact.predict(MOONS))
    assert (errors.mean(axis=0) < 0.05 * values.std(axis=0)).all()


@pytest.mark.parametrize("solver", ["local", "low-rank"])
@pytest.mark.parametrize(
    ("search", "y", "least"),
    [
        (TunedSVC(space={"nu": Range(0.2, 0.6)}), SIDES, 0.89),
        (TunedSVR(space={"nu": Range(0.2, 0.6)}), MOONS.prod(axis=1), 0.95),
        (TunedOneClassSVM(), 2 * SIDES - 1, 0.8),
        (TunedOneClassSVM(), None, 0.65),
        (TunedSVC(kernel="rbf"), np.c_[SIDES, MOONS[:, 0] > 1], 0.87),
        (TunedSVR(kernel="rbf"), np.sin(MOONS) * [1, 1000], 0.95),
    ],
)
def test_a_search_takes_either_approximate_solver(search, y, least, solver):
    solver = "low-rank" if isinstance(search, TunedOneClassSVM) else solver
    search.set_params(solver=solver, cv=2, random_state=0).fit(MOONS, y)
    assert search.solver_ == solver
    assert search.best_score_ > least
    if y is not None:
        assert search.score(MOONS, y) == pytest.approx(search.best_score_, abs=0.04)


F2 = make_scorer(fbeta_score, beta=2)


@pytest.mark.parametrize(
    ("settings", "theirs"),
    [
        ({"kernel": "poly"}, svm.SVC(kernel="poly")),
        ({"kernel": "rbf", "scoring": F2}, svm.SVC()),
        ({"kernel": "rbf", "space": {"C": [0.1, 1, 10]}}, svm.SVC()),
        ({"kernel": "rbf", "space": {"class_weight": [None, "balanced", {0: 3, 1: 1}]}}, svm.SVC()),
        ({"space": {"nu": Range(0.3, 0.9)}}, svm.NuSVC()),
    ],
)
def test_every_search_starts_on_a_subsample_and_reports_exact_scores(settings, theirs):
    X, y = MOONS[:1200], SIDES[:1200]
    search = TunedSVC(scale=None, random_state=0, **settings).fit(X, y)
    assert search.narrowed_on_ == [300]
    scores = cross_val_score(theirs.set_params(**search.best_params_), X, y, scoring=search.scoring)
    assert search.best_score_ == pytest.approx(scores.mean(), abs=0.003)
    assert search.best_score_ > 0.88


def test_the_last_climb_compares_every_class_weight_by_the_metric():
    weights = [{0: 1, 1: 1}, {0: 5, 1: 1}, {0: 9, 1: 1}, {0: 1, 1: 9}]
    search = TunedSVC(
        kernel="rbf", space={"class_weight": weights}, scoring="recall", random_state=0
    )
    assert search.fit(MOONS[:1200], SIDES[:1200]).best_params_["class_weight"] == weights[-1]


def test_the_last_climb_never_takes_nu_past_its_range():
    X, _ = curve(1200)
    search = TunedOneClassSVM(scoring="precision", random_state=0).fit(X)
    assert max(each["nu"] for each in search.cv_results_["params"]) <= 0.9


def test_many_small_classes_are_steered_by_a_few_and_all_are_scored():
    random = np.random.default_rng(0)
    y = np.arange(1200) % 60
    X = 2 * random.normal(size=(60, 8))[y] + random.normal(size=(1200, 8))
    search = TunedSVC(kernel="rbf", scale=None, random_state=0).fit(X, y)
    assert search.narrowed_on_ == [300]
    theirs = cross_val_score(svm.SVC(break_ties=True, **search.best_params_), X, y).mean()
    assert search.best_score_ == pytest.approx(theirs, abs=0.003)
    assert search.best_score_ > cross_val_score(svm.SVC(), X, y).mean() - 0.02
