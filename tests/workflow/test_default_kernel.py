"""`kernel="auto"`, and the learned kernel in it, work with every other setting."""

import pickle
import time
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from clusters import assert_same_results, local_cluster
from gpus import emulated  # noqa: F401
from oracles import blobs, curve
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import fbeta_score, make_scorer, recall_score
from sklearn.model_selection import KFold

import svmtune
from svmtune import Range, TunedSVC, TunedSVR
from svmtune.data.findings import DataWarning
from svmtune.tuning import data as tuning_data
from svmtune.tuning.evaluator import CrossValidator

X, Y = blobs(90)
X3, Y3 = blobs(90, 3)
ROWS, TARGET = curve(90)
TARGET = TARGET + 2 * ROWS[:, 3]
LABELS = np.c_[Y, X[:, 0] > 0].astype(int)
NOISE = np.random.default_rng(0).normal(size=(90, 3000))
TEXTS = [f"{('dull', 'fine')[y]} film number{k % 7}" for k, y in enumerate(Y)]
both_kernels = pytest.mark.parametrize("kernel", ["auto", "learned"])


def svc(**settings):
    return TunedSVC(**{"cv": 2, "random_state": 0} | settings)


def svr(**settings):
    return TunedSVR(**{"cv": 2, "random_state": 0} | settings)


def outputs(model, X):
    names = ("predict_proba", "decision_function", "predict")
    return next(getattr(model, name)(X) for name in names if hasattr(model, name))


def highest(results):
    return int(results["mean_test_score"].argmax())


def with_gaps_and_text(X):
    table = pd.DataFrame(X, columns=[f"c{k}" for k in range(X.shape[1])])
    return table.assign(c0=table.c0.mask(table.index % 9 == 0), kind=["a", "b", "c"] * 30)


# A search, the arguments of its fit, and the least that it must score on those rows.
CASES = {
    "sample weights": (svc(), (X, Y, np.arange(90) % 4), 0.8),
    "class weights": (svc(class_weight="balanced"), (X3, Y3), 0.7),
    "listed class weights": (svc(space={"class_weight": [None, {0: 3}]}), (X, Y), 0.8),
    "given C": (svc(space={"C": 1}), (X, Y), 0.8),
    "range of C": (svr(space={"C": Range(0.1, 10), "epsilon": [0, 0.1]}), (ROWS, TARGET), 0.7),
    "listed scales": (svc(space={"scale": ["minmax", None]}), (X, Y), 0.8),
    "hinge": (svc(loss="hinge"), (X, Y), 0.8),
    "time": (svr(time=4), (np.c_[ROWS, np.arange(90)[::-1]], TARGET), 0.7),
    "leave-one-out": (svc(cv="leave-one-out"), (X[:14], Y[:14]), 0.5),
    "a class in one fold": (svc(cv=KFold(3)), (X, np.r_[2, 2, 2, Y[3:]]), 0.75),
    "a fold of one class": (svc(cv=KFold(2)), (X[:40], np.r_[Y[:20], [0] * 20]), 0.5),
    "ten rows": (svc(), (X[:10], np.arange(10) % 2), 0.5),
    "four rows": (svr(), (ROWS[:4], TARGET[:4]), -1),
    "constant columns": (svc(), (np.ones((30, 3)), np.arange(30) % 3 > 0), 0.6),
    "some constant columns": (svr(), (np.c_[np.zeros(90), ROWS], TARGET), 0.7),
    "one column": (svr(), (ROWS[:, :1], np.sin(ROWS[:, 0])), 0.95),
    "sparse": (svc(), (sparse.csr_matrix(X * (abs(X) > 0.5)), Y), 0.8),
    "wide": (svc(), (np.c_[NOISE, 4 * Y + NOISE[:, 0]], Y), 0.9),
    "wide and sparse": (svc(), (sparse.csr_array(np.c_[NOISE > 2, Y], dtype=float), Y), 0.9),
    "huge": (svr(), (ROWS * 1e100, TARGET * 1e50), 0.7),
    "tiny": (svr(), (ROWS * 1e-12, TARGET * 1e-50), 0.7),
    "offset": (svc(), (X + 1e9, Y), 0.8),
    "table": (svc(), (with_gaps_and_text(X), Y), 0.8),
    "several targets": (svr(), (ROWS, np.c_[TARGET, 1e4 * ROWS[:, 0]]), 0.7),
    "multilabel": (svc(), (X, LABELS), 0.7),
    "preprocessor": (
        svc(preprocessor=PCA(), space={"preprocessor__n_components": [3, 5]}),
        (X, Y),
        0.8,
    ),
    "raw text": (svc(preprocessor=TfidfVectorizer()), (TEXTS, Y), 0.99),
    "select": (svc(select=[2, 4]), (X, Y), 0.75),
    "pca": (svr(pca=4), (ROWS, TARGET), 0.7),
    "ranking metric": (svc(scoring="roc_auc"), (X, Y), 0.85),
    "probability metric": (svc(scoring="neg_log_loss"), (X3, Y3), -0.8),
    "scorer": (svc(scoring=make_scorer(fbeta_score, beta=2)), (X, Y), 0.8),
    "error metric": (svr(scoring="neg_mean_absolute_error"), (ROWS, TARGET), -1.5),
    "metrics": (
        svc(scoring=["f1", "accuracy"], refit="accuracy", return_train_score=True),
        (X, Y),
        0.8,
    ),
    "refit function": (svc(refit=highest), (X, Y), 0.8),
    "margin threshold": (svc(threshold=0.1), (X, Y), 0.8),
    "chosen threshold": (svc(threshold="f1", return_out_of_fold=True), (X, Y), 0.8),
    "size limit": (svc(max_support_vectors=10), (X, Y), 0.75),
    "low-rank": (svr(solver="low-rank", rank=40), (ROWS, TARGET), 0.7),
}


@both_kernels
@pytest.mark.parametrize("case", CASES)
def test_it_fits_and_is_kept(case, kernel, tmp_path):
    search, data, least = CASES[case]
    search, rows = clone(search).set_params(kernel=kernel).fit(*data), data[0]
    assert search.score(*data) >= least
    expected = outputs(search, rows)
    assert np.isfinite(expected).all()
    np.testing.assert_array_equal(outputs(pickle.loads(pickle.dumps(search)), rows), expected)
    np.testing.assert_allclose(outputs(search.best_estimator_, rows), expected)
    if case != "raw text":  # A model file cannot hold that transformer.
        svmtune.save(search, tmp_path / "model")
        np.testing.assert_allclose(outputs(svmtune.load(tmp_path / "model"), rows), expected)


@pytest.mark.parametrize(
    "case", ["class weights", "table", "sparse", "several targets", "multilabel", "pca"]
)
@pytest.mark.parametrize(
    "learned", [{"kernel": "learned"}, {"space": {"feature_weights": "learned"}}]
)
def test_a_clone_of_the_best_estimator_fits_the_same_model(case, learned):
    search, data, _ = CASES[case]
    best = clone(search).set_params(**learned).fit(*data).best_estimator_
    again = clone(best).fit(*data)
    np.testing.assert_allclose(outputs(again, data[0]), outputs(best, data[0]), 0.01, 0.02)


@both_kernels
def test_a_constant_target_is_predicted(kernel):
    assert svr(kernel=kernel).fit(ROWS, np.full(90, 7.0)).predict(ROWS) == pytest.approx(7)


@pytest.mark.parametrize("class_weight", [None, {0: 3}])
@pytest.mark.parametrize("data", [(X, Y), (X3, Y3)])
def test_the_decisions_agree_with_the_predictions(data, class_weight, tmp_path):
    search, rows = svc(class_weight=class_weight).fit(*data), NOISE.reshape(-1, X.shape[1])[:2000]
    svmtune.save(search, tmp_path / "model")
    for model in (search, search.best_estimator_, svmtune.load(tmp_path / "model")):
        decisions = model.decision_function(rows)
        classes = decisions > 0 if decisions.ndim == 1 else decisions.argmax(axis=1)
        np.testing.assert_array_equal(classes, search.predict(rows))


def test_groups_are_not_learned():
    groups = np.arange(180) // 3
    rows = NOISE[groups, :5] + 0.01 * NOISE[:, 5:15].reshape(180, 5)
    assert svr(cv=3).fit(rows, NOISE[groups, 20], groups=groups).best_score_ < 0.1


def test_without_a_refit_the_scores_are_the_metrics_own():
    search = svc(refit=False, scoring=["accuracy", "f1"]).fit(X, Y)
    names = {name for name in search.cv_results_ if name.startswith("mean_test")}
    assert names == {"mean_test_accuracy", "mean_test_f1"}
    assert not hasattr(search, "predict_proba")


@pytest.mark.parametrize(
    ("settings", "y", "before", "after"),
    [
        ({}, Y, True, True),
        ({}, LABELS, True, False),
        ({"threshold": 0}, Y, False, False),
        ({"space": {"gamma": 0.1}}, Y, False, False),
        ({"kernel": "learned"}, Y, False, False),
    ],
)
def test_it_says_whether_it_has_probabilities(settings, y, before, after):
    search = svc(**settings)
    assert hasattr(search, "predict_proba") == before
    assert hasattr(search.fit(X, y), "predict_proba") == after
    assert hasattr(search.best_estimator_, "predict_proba") == after


@pytest.mark.parametrize("settings", [{"kernel": "learned"}, {"space": {"kernel": ["learned"]}}])
def test_a_learned_kernel_has_the_squared_loss_unless_another_is_named(settings):
    assert svc(**settings).fit(X, Y).best_params_["loss"] == "squared_hinge"
    assert svc(loss="hinge", **settings).fit(X, Y).best_params_["loss"] == "hinge"


def test_a_learned_kernel_needs_a_search():
    with pytest.raises(ValueError, match="is for a search"):
        svmtune.SVC(kernel="learned").fit(X, Y)
    with pytest.raises(ValueError, match="is for a search"):
        svmtune.kernel_matrix("learned", X)


def test_a_learned_kernel_takes_nu():
    assert svc(kernel="learned", space={"nu": [0.3, 0.5]}).fit(X, Y).best_score_ > 0.75


def test_a_memory_limit_changes_nothing():
    free, tight = (svr(kernel="learned", memory_limit=n).fit(*curve(700)) for n in (None, "40MB"))
    assert tight.best_score_ == pytest.approx(free.best_score_, abs=1e-3)


@pytest.mark.parametrize("n_rows", [90, 400])
def test_a_time_limit_that_the_maps_use_up_still_gives_a_result(n_rows, monkeypatch):
    search, learn = svc(time_limit=1000), tuning_data.learn_map
    plan = search._prepare(*blobs(n_rows), None, None, {})

    def learn_slowly(*arguments, **options):
        plan.request.deadline.seconds = 1e-9
        time.sleep(0.1)  # The limit is looked at only now and then.
        return learn(*arguments, **options)

    monkeypatch.setattr(search, "_prepare", lambda *_: plan)
    monkeypatch.setattr(tuning_data, "learn_map", learn_slowly)
    assert search.fit(*blobs(n_rows)).stop_reason_ == "time_limit"
    assert search.score(*blobs(n_rows)) > 0.7


@pytest.mark.parametrize("n_jobs_done", [1, 5])
def test_ctrl_c_keeps_the_results_so_far(n_jobs_done, monkeypatch):
    run, lives = CrossValidator.run, iter(range(n_jobs_done))

    def run_or_stop(*job):
        if next(lives, None) is None:
            raise KeyboardInterrupt
        return run(*job)

    monkeypatch.setattr(CrossValidator, "run", run_or_stop)
    with pytest.raises(KeyboardInterrupt):
        (search := svc(n_jobs=1)).fit(X, Y)
    assert search.stop_reason_ == "interrupted"
    assert 0.4 < search.best_score_ <= 1


@pytest.fixture
def kernels_run(monkeypatch):
    kernels, run = set(), CrossValidator.run

    def noted(self, job, *rest):
        kernels.add(job.params.get("feature_weights") or job.params.get("kernel"))
        return run(self, job, *rest)

    monkeypatch.setattr(CrossValidator, "run", noted)
    return kernels


@pytest.mark.parametrize("space", [None, {"feature_weights": "learned"}])
def test_a_checkpoint_is_resumed_but_not_by_another_learner(
    space, tmp_path, kernels_run, monkeypatch
):
    search, data = svc(checkpoint=tmp_path, space=space), blobs(300)
    first = clone(search).fit(*data)
    kernels_run.clear()
    assert_same_results(search.fit(*data), first)
    np.testing.assert_array_equal(outputs(search, X), outputs(first, X))
    assert not kernels_run
    learn = tuning_data.learn_map

    def learn_otherwise(*arguments, **options):
        learned = learn(*arguments, **options)
        return replace(learned, values=0.9 * learned.values)

    monkeypatch.setattr(tuning_data, "learn_map", learn_otherwise)
    search.fit(*data)
    assert kernels_run == {"learned"}


@pytest.mark.parametrize(("search", "data"), [(svc(), blobs(300, 3)), (svr(), curve(300))])
def test_the_threads_do_not_change_the_result(search, data):
    one, three = (clone(search).set_params(n_jobs=n).fit(*data) for n in (1, 3))
    assert_same_results(one, three)
    np.testing.assert_array_equal(outputs(one, data[0]), outputs(three, data[0]))


def test_a_cluster_gives_the_same_result():
    data = blobs(300)
    with local_cluster(1) as client:
        assert_same_results(svc(cluster=client).fit(*data), svc().fit(*data))


@pytest.mark.usefixtures("emulated")
@pytest.mark.parametrize(("search", "data"), [(svc(), (X, Y)), (svr(), (ROWS, TARGET))])
def test_a_gpu_gives_the_same_result(search, data):
    given = {"space": {"C": 1} | ({} if is_classifier(search) else {"epsilon": 0.1}), "tol": 1e-5}
    cpu, gpu = (clone(search).set_params(device=d, **given).fit(*data) for d in ("cpu", "cuda"))
    assert gpu.best_params_ == pytest.approx(cpu.best_params_)
    np.testing.assert_allclose(outputs(gpu, data[0]), outputs(cpu, data[0]), atol=0.01)


def test_nested_scores_and_permutations_see_the_pattern():
    assert svmtune.nested_score(svc(), X, Y, cv=2).mean() > 0.7
    assert svmtune.permutation_test(svc(n_jobs=1), X, Y, cv=2, n_permutations=2).pvalue == 1 / 3


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, with_gaps_and_text])
@pytest.mark.parametrize(
    "learned", [{"kernel": "learned"}, {"space": {"feature_weights": "learned"}}]
)
def test_values_far_beyond_a_map_get_a_warning(form, learned, recwarn):
    search, far = svc(**learned).fit(form(X), Y), X.copy()
    recwarn.clear()
    search.predict(form(1.5 * X))
    assert not recwarn.list
    far[:3, 2] = -9999
    with pytest.warns(DataWarning, match='^3 of 90 rows .* column (2|"c2") that .* most extreme'):
        search.predict(form(far))
    far[:, 1] += 4 * np.ptp(X[:, 1])
    with pytest.warns(DataWarning, match='^90 of 90 rows .* columns (1, 2|"c1", "c2") '):
        search.predict(form(far))


RARE_X, RARE_Y = make_classification(
    3000, 8, n_informative=3, weights=[0.92], class_sep=0.6, random_state=0
)


@pytest.mark.parametrize(
    "settings", [{"class_weight": "balanced"}, {"scoring": "f1"}, {"scoring": "recall"}], ids=str
)
def test_unasked_probabilities_leave_the_scored_decisions_alone(settings, tmp_path):
    with warnings.catch_warnings(action="ignore"):
        search = svc(**settings).fit(RARE_X[:600], RARE_Y[:600])
    svmtune.save(search, tmp_path / "m.svmt")
    new = RARE_X[600:]
    by_margins = search._model.margins(new)[:, 0] < 0
    for model in (search, search.best_estimator_, svmtune.load(tmp_path / "m.svmt")):
        assert (model.predict(new) == by_margins).all()
        assert ((model.decision_function(new) > 0) == by_margins).all()
        assert model.predict_proba(new)[:, 1].mean() == pytest.approx(RARE_Y.mean(), abs=0.03)


def test_class_weights_are_not_tuned_away():
    with warnings.catch_warnings(action="ignore"):
        search = svc(class_weight="balanced").fit(RARE_X[:600], RARE_Y[:600])
    found = search.predict(RARE_X[600:])
    assert min(recall_score(RARE_Y[600:], found, average=None)) > 0.5


def test_an_absolute_error_gets_the_plain_loss():
    search = svr(scoring="neg_mean_absolute_error").fit(ROWS, TARGET)
    assert search.best_params_["loss"] == "epsilon_insensitive"


def test_a_model_that_only_ranks_well_is_not_blamed_on_the_data():
    random = np.random.default_rng(0)
    rows = random.uniform(size=(1000, 2))
    with pytest.warns(DataWarning) as caught:  # No row is more likely rare than not.
        svc().fit(rows, random.uniform(size=1000) < 0.3 * rows[:, 0] ** 2)
    assert any("ranks the rows well" in str(each.message) for each in caught)


def test_a_slight_gain_in_squared_hinge_does_not_use_up_the_widenings(monkeypatch):
    random = np.random.default_rng(0)
    noise = random.normal(size=(100, 5)), random.permutation(100) % 2

    def count_candidates():
        with warnings.catch_warnings(action="ignore"):
            return len(TunedSVC(random_state=0).fit(*noise).cv_results_["params"])

    usual = count_candidates()
    monkeypatch.setattr("svmtune.tuning.running._LEAST_LEADS", {})
    assert usual < count_candidates()
