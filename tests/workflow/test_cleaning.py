"""What the workflow does about its findings: the folds that it draws, and what it leaves out."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import datasets
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.model_selection import KFold, StratifiedKFold, TimeSeriesSplit
from sklearn.preprocessing import StandardScaler

from svmtune import DataWarning, TunedOneClassSVM, TunedSVC, TunedSVR, load, save
from svmtune.data.folds import DealtGroups, TimeFolds
from svmtune.discovery.verdict import Comparison
from svmtune.tuning.scoring import _inner_splits
from svmtune.workflow.nested import _part, outer_splits
from svmtune.workflow.plan import prepare

seeds, few = st.integers(0, 2**16), settings(max_examples=12)
FORMS = [np.asarray, sparse.csr_matrix]


def search(y, **params):
    """A search of one point."""
    kind, own = (TunedSVR, {"epsilon": 0.05}) if y.dtype.kind == "f" else (TunedSVC, {})
    space = {"C": 10, "gamma": 0.2} | own
    return kind(search="grid", space=space, n_jobs=1, random_state=0, **params)


def plan_of(X, y, weights=None, groups=None, **params):
    return search(y, **params)._prepare(X, y, weights, groups, {})


def done(found):
    findings = found.findings_ if hasattr(found, "findings_") else found.samples.findings
    return {each["kind"]: each["action"] for each in findings if each["kind"] != "no_better"}


def straddle(keys, splits):
    return any(len(np.intersect1d(keys[train], keys[test])) for train, test in splits)


def assert_same_folds(splits, others):
    assert [test.tolist() for _, test in splits] == [test.tolist() for _, test in others]


def signal(n_rows=200, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 3))
    return random, X, X[:, 0] + X[:, 1] + 0.1 * random.normal(size=n_rows)


def walks(n_rows=240):
    values = np.random.default_rng(0).normal(size=(n_rows, 4)).cumsum(axis=0)
    days = pd.date_range("2022-01-01", periods=n_rows // 2).repeat(2)
    order = np.random.default_rng(1).permutation(n_rows)
    frame = pd.DataFrame(values[:, :3], columns=[*"abc"]).assign(day=days)
    return frame.iloc[order], values[order, 3]


@pytest.mark.parametrize("name", ["iris", "wine", "digits", "breast_cancer", "diabetes"])
def test_the_toy_sets_keep_scikit_learns_folds(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    plan = plan_of(X, y)
    assert (done(plan), plan.first_steps) == ({}, ())
    splitter = KFold() if name == "diabetes" else StratifiedKFold()
    assert_same_folds(plan.data.splits, splitter.split(X, y))


@given(seeds, st.integers(20, 400), st.sampled_from([1, 2, 5, 70]), st.booleans(), st.booleans())
def test_nothing_is_done_to_clean_random_data(seed, n_rows, width, is_regression, is_mixed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, width))
    y = X[:, 0] + X[:, -1] + random.normal(size=n_rows)
    if is_mixed:  # A year, a price, a count, a capped value and some flags.
        whole = random.integers([1950, 10**5], [2020, 10**6], (n_rows, 2))
        rest = random.poisson(3, n_rows), random.exponential(40, n_rows).round().clip(0, 99)
        X = np.column_stack([X, whole, *rest, random.random((n_rows, 4)) < 0.3])
    y = y if is_regression else (y > np.median(y)).astype(int)
    assert not any(done(plan_of(X, y)).values())


@pytest.mark.parametrize("noise", [0, 0.01])
def test_copies_do_not_reward_memorising(noise):
    X, y = datasets.make_classification(4600, 20, n_informative=4, flip_y=0.3, random_state=0)
    random = np.random.default_rng(0)
    rows = random.integers(600, size=1800)
    copied = X[rows] + noise * random.normal(size=(1800, 20))
    with pytest.warns(DataWarning, match="kept in one fold"):
        model = TunedSVC(random_state=0, n_jobs=1).fit(copied, y[rows])
    assert model.best_score_ == pytest.approx(0.77, abs=0.035)
    assert model.score(X[600:], y[600:]) > 0.73


@few
@given(seeds, st.sampled_from([0, 0.01]), st.sampled_from([8, 1200]), st.sampled_from(FORMS))
def test_copies_never_straddle_folds(seed, noise, width, form):
    random = np.random.default_rng(seed)
    X = random.normal(size=(120, width)) * (random.random((120, width)) < 40 / width)
    rows = random.integers(120, size=360)
    X = X[rows] + noise * random.normal(size=(360, width)) * (X[rows] != 0)
    y = random.normal(size=120)
    plan = plan_of(form(X), (y if seed % 2 else (y > 0).astype(int))[rows])
    assert done(plan) == {"near_copies" if noise else "copies": "grouped"}
    assert not straddle(rows, plan.data.splits)


def test_copies_are_found_behind_a_running_id():
    random, X, y = signal()
    rows = random.integers(200, size=400)
    plan = plan_of(np.c_[X[rows], np.arange(400)], y[rows])
    assert done(plan) == {"running_id": "dropped_column", "copies": "grouped"}


@pytest.mark.parametrize(("n_clusters", "n_classes"), [(4, 2), (30, 30)])
def test_tight_clusters_that_make_up_the_classes_are_no_near_copies(n_clusters, n_classes):
    X, y = datasets.make_blobs(300, 10, centers=n_clusters, cluster_std=0.05, random_state=0)
    assert not any(done(plan_of(X, y % n_classes)).values())


@pytest.mark.parametrize("trait", ["copies", "time"])
def test_every_later_split_keeps_to_the_grouping_or_the_order(trait):
    random, X, y = signal(80)
    keys = random.integers(80, size=240)
    X, y = X[keys], (y[keys] > 0).astype(int)
    plan = plan_of(np.c_[X, keys], y, time=3) if trait == "time" else plan_of(X, y)
    data, outer = plan.data, outer_splits(plan, 3, "cv")
    train = outer[-1][0]
    inner = prepare(_part(plan.samples, plan.settings, train, train), plan.settings, plan.task)
    some = data.subsample(120, seed=0)
    for rows, splits in [
        (data.rows, data.splits),
        (data.rows, outer),
        (train, inner.data.splits),
        (some.rows, some.splits),
        (data.rows, _inner_splits(data, data.splits[-1][0])),
        (data.rows, Comparison.on_fresh_folds(data).data.splits),
    ]:
        own = keys[rows]
        assert not straddle(own, splits)
        assert trait == "copies" or all(own[a].max() < own[b].min() for a, b in splits)


def test_the_users_own_folds_and_groups_are_respected():
    random, X, y = signal(100)
    rows = random.integers(100, size=300)
    X, y, theirs = X[rows], y[rows], [*KFold(3).split(rows)]
    for cv in (KFold(3), iter(theirs)):
        plan = plan_of(X, y, cv=cv)
        assert done(plan) == {"copies": None}
        assert_same_folds(plan.data.splits, theirs)
    assert done(plan_of(X, y, groups=np.arange(300) % 9)) == {"copies": None}
    assert_same_folds(outer_splits(plan_of(X, y), KFold(3), "cv"), theirs)
    assert len(plan_of(X, y, cv=7).data.splits) == 7


@given(seeds, st.integers(2, 7))
def test_dealt_groups_are_whole_and_the_folds_even(seed, n_folds):
    random = np.random.default_rng(seed)
    groups = random.integers(100, size=400)
    classes = random.integers(3, size=100)[groups]
    splits = DealtGroups(n_folds, classes, groups, seed).splits(np.arange(400))
    assert not straddle(groups, splits)
    assert sorted(np.concatenate([test for _, test in splits])) == [*range(400)]
    counts = np.array([np.bincount(classes[test], minlength=3) for _, test in splits])
    assert np.ptp(counts, axis=0).max() <= np.bincount(groups).max()


@given(st.integers(8, 99), st.integers(2, 7))
def test_folds_in_time_are_those_of_scikit_learn(n_rows, n_folds):
    rows = np.arange(n_rows)
    assert_same_folds(TimeFolds(n_folds, rows).splits(rows), TimeSeriesSplit(n_folds).split(rows))


def test_a_category_with_a_strong_effect_stays_a_feature():
    random, X, y = signal(600)
    town = random.integers(30, size=600)
    frame = pd.DataFrame(X, columns=[*"abc"]).assign(town=[f"town{k}" for k in town])
    assert not any(done(plan_of(frame, y + 6 * random.normal(size=30)[town])).values())


@pytest.mark.parametrize("by", ["target", "column"])
def test_sorted_rows_are_shuffled(by):
    X, y = datasets.make_friedman1(1500, noise=0.5, random_state=0)
    order = (y if by == "target" else X[:, 3])[:500].argsort()
    model = TunedSVR(random_state=0, n_jobs=1).fit(X[order], y[order])
    assert done(model) == {f"sorted_{by}": "shuffled"}
    assert model.best_score_ == pytest.approx(model.score(X[500:], y[500:]), abs=0.03)


def test_a_series_in_time_is_never_shuffled():
    values = np.random.default_rng(0).normal(size=(300, 4)).cumsum(axis=0)
    for X in (values[:, :3], np.c_[values[:, :3], np.arange(300) / 7]):
        assert plan_of(X, values[:, 3]).samples.fold_rule is None


@pytest.mark.parametrize(
    "spelled",
    [
        lambda days: days,
        lambda days: days.dt.tz_localize("Asia/Tokyo"),
        lambda days: days.dt.date,
        lambda days: days.dt.to_period("D"),
        lambda days: days.dt.strftime("%Y/%m/%d"),
        lambda days: days.mask(days < "2022-01-03"),
    ],
)
def test_drifting_rows_of_a_frame_are_scored_in_time_order(spelled):
    frame, y = walks()
    days, frame = frame.day.to_numpy(), frame.assign(day=spelled(frame.day))
    splits = plan_of(frame, y).data.splits
    assert [days[train].max() < days[test].min() for train, test in splits] == [True] * 5
    assert_same_folds(plan_of(frame, y, time="day", clean=False).data.splits, splits)
    model = search(y).fit(frame, y)
    assert (done(model), model.best_score_ < 0) == ({"drift": "time_order"}, True)
    assert "day_position" in model.best_estimator_["preprocessor"].get_feature_names_out()


def test_classes_drift_too_even_if_the_first_fold_has_one_date_and_one_class():
    frame, y = walks()
    labels = (y > np.median(y)).astype(int)
    labels[frame.day < "2022-01-21"] = 0
    frame["day"] = frame.day - pd.to_timedelta((frame.day.dt.day_of_year - 1) % 20, "D")
    model = search(labels, scoring="neg_brier_score").fit(frame, labels)
    assert done(model)["drift"] == "time_order"


def test_time_order_can_be_forbidden_and_needs_drift():
    frame, y = walks()
    text = frame.assign(day=frame.day.astype(str))
    assert plan_of(text, y, time=None).samples.times is None
    assert done(plan_of(text, y, clean=False))["drift"] is None
    assert done(plan_of(text, signal(240)[2])) == done(plan_of(frame, signal(240)[2])) == {}


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({"time": "b", "cv": KFold()}, "splitter for cv cannot be used with time"),
        ({"time": "b", "cv": "leave-one-out"}, "cannot be used with time"),
        ({"time": "z"}, 'time="z" names none of the features'),
        ({"time": 9}, "time=9 names none"),
        ({"time": "day"}, 'needs numbers, or dates such as 2024-12-31, but column "day" holds "x"'),
        ({"time": "a"}, "needs a column that varies"),
        ({"clean": "no"}, "clean must be True or False"),
    ],
)
def test_a_time_that_cannot_work_is_refused(params, words):
    frame, y = walks()
    with pytest.raises(ValueError, match=words):
        plan_of(frame.assign(day="x", a=1), y, **params)


@pytest.mark.parametrize("form", FORMS)
def test_a_running_number_on_rows_sorted_by_class_is_no_feature(form):
    _, X, y = signal(400)
    y, ids = (y > 0).astype(int), np.arange(400)
    order = np.r_[y[:200].argsort(), 200:400]
    X, y = form(np.c_[ids, X[order]]), y[order]
    model = search(y).fit(X[:200], y[:200])
    assert done(model) == {"running_id": "dropped_column"}
    assert model.score(X[200:], y[200:]) > 0.92
    assert model._model.is_sparse == sparse.issparse(X)


@pytest.mark.parametrize("start", [0, 1900])
def test_a_counter_with_an_effect_of_its_own_stays(start):
    _, X, y = signal(100)
    steps = np.arange(100)
    assert plan_of(np.c_[start + steps, X], y + steps / 10).samples.schema.dropped == ()


def test_ids_are_dropped_for_one_class_and_for_several_targets():
    _, X, y = signal()
    X = np.c_[np.arange(200), X]
    assert done(plan_of(X, np.c_[y, -y])) == {"running_id": "dropped_column"}
    model = TunedOneClassSVM(search="grid", space={"nu": 0.1, "gamma": 0.2}, n_jobs=1).fit(X)
    np.testing.assert_array_equal(model.predict(X), model.predict(X + np.array([500, 0, 0, 0])))


def test_an_unusual_value_is_a_gap_only_if_it_tells_nothing():
    random, X, y = signal()
    is_zero = np.arange(200) % 5 == 0
    far = np.where(is_zero, 0, random.uniform(1990, 2020, 200))
    assert done(plan_of(np.c_[X, far], y)) == {"missing_code": "read_as_gap"}
    assert done(plan_of(np.c_[X, far], y + 2 * is_zero)) == {"missing_code": None}
    assert done(plan_of(X, far)) == {"missing_code": None}


@pytest.mark.parametrize("is_weighted", [False, True])
def test_rows_that_are_left_out_count_for_nothing_and_the_rest_keep_their_numbers(is_weighted):
    random, X, y = signal(100)
    X, y, weights = X + 9, y + 9, random.uniform(1, 2, 102) if is_weighted else None
    rows = np.r_[0:50, 51:101]
    dirty = np.vstack([X[:50], X[:1] + 1, X[50:], X.sum(axis=0) + X[0] + 1])
    target = np.r_[y[:50], -999, y[50:], y.sum() - 999]
    model = search(y, return_out_of_fold=True).fit(dirty, target, weights)
    plain = search(y).fit(X, y, weights[rows] if is_weighted else None)
    assert done(model) == {"totals": "dropped_rows", "missing_code": "dropped_rows"}
    assert model.best_score_ == plain.best_score_
    assert model.out_of_fold_["row"].tolist() == rows.tolist()
    support = [each.best_estimator_["svm"].support_ for each in (model, plain)]
    assert support[0].tolist() == rows[support[1]].tolist()
    assert (plan_of(dirty, target, weights).data.samples.weights is None) != is_weighted


@pytest.mark.parametrize("form", [*FORMS, lambda X: pd.DataFrame(X, columns=[*"iabc"])])
def test_a_cleaned_model_is_saved_cloned_and_fitted_again(form, tmp_path):
    _, X, y = signal()
    X = np.c_[np.arange(200), X]
    X[::20, 1] = -9999
    before, with_gaps = X.copy(), X.copy()
    with_gaps[:, 0], with_gaps[::20, 1] = 7, np.nan
    model = search(y).fit(form(X), y)
    np.testing.assert_array_equal(X, before)
    assert done(model) == {"missing_code": "read_as_gap", "running_id": "dropped_column"}
    save(model, tmp_path / "model")
    loaded, expected = load(tmp_path / "model"), model.predict(form(with_gaps))
    assert loaded.findings_ == model.findings_
    again = load(tmp_path / "model").fit(form(X), y)
    assert (again.findings_, again.best_score_) == (model.findings_, model.best_score_)
    pipeline = model.best_estimator_
    for each in (model, loaded, again, pipeline, clone(pipeline).fit(form(X), y)):
        np.testing.assert_allclose(each.predict(form(X)), expected, atol=0.02)
    assert set(done(search(y, clean=False).fit(form(X), y)).values()) == {None}


def test_a_users_preprocessor_gets_its_columns_as_they_are_but_in_suitable_folds():
    frame, y = walks()
    frame.iloc[::30, 0] = -9999
    preprocessor = make_column_transformer((StandardScaler(), [0, 1, 2]))
    model = search(y, preprocessor=preprocessor).fit(frame, y)
    assert done(model) == {"missing_code": None, "drift": "time_order"}


def test_a_precomputed_kernel_is_cleaned_by_its_target():
    _, X, y = signal()
    X, y = X[y.argsort()], np.sort(y)
    y[0] = -9999
    space = {"C": 1, "epsilon": 0.1}
    model = TunedSVR(kernel="precomputed", search="grid", space=space).fit(X @ X.T, y)
    assert done(model) == {"missing_code": "dropped_rows", "sorted_target": "shuffled"}
    assert model.score(X[1:] @ X.T, y[1:]) > 0.98
