"""One budget, and the same answers however the matrix is stored."""

import re
import tracemalloc

import numpy as np
import pytest
from commands import refusal
from hypothesis import given
from hypothesis import strategies as st
from oracles import blobs, curve, optimality_gap, regression_gap
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score

from svmtune import SVC, SVR, TunedSVC, TunedSVR
from svmtune.kernels.builtin import Kernel
from svmtune.kernels.points import Measure, prepare_points
from svmtune.kernels.sources import MeasuredSource
from svmtune.kernels.storage import MemoryBudget, RowCache, Triangle, gram_bytes
from svmtune.runtime import memory
from svmtune.runtime.threads import open_threads
from svmtune.svm.budget import MemoryPlan, Needs, plan_memory
from svmtune.svm.engine import Engine
from svmtune.svm.formulation import Classification
from svmtune.tuning import evaluator

BUDGETS = {"distances": MemoryBudget(0, 1 << 30, 96), "cache": MemoryBudget(0, 0, 96)}
GRID = {"C": [0.1, 3, 100], "gamma": [0.02, 0.3]}


@pytest.fixture(params=BUDGETS)
def squeeze(request, monkeypatch):
    """Once called, small data is stored as large data would be."""

    def plan(_, needs, *args, **keywords):
        return MemoryPlan(BUDGETS[request.param], 1, needs.n_views == 1)

    return lambda: monkeypatch.setattr(Engine, "plan", plan)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "settings",
    [
        {"gamma": 0.3, "C": 50},
        {"gamma": 0.001, "C": 1e4, "tol": 1e-8},
        {"kernel": "laplacian", "gamma": 0.2},
        {"kernel": "linear", "C": 10},
        {"kernel": "poly", "gamma": 0.2, "coef0": 1},
    ],
    ids=str,
)
def test_a_fit_on_rows_is_optimal(squeeze, settings, n_classes):
    squeeze()
    X, y = blobs(300, n_classes)
    model = SVC(**settings).fit(X, y)
    assert optimality_gap(model, X, y) < model.tol


def test_fits_on_rows_agree_with_scikit_learn(squeeze):
    squeeze()
    (X, y), weights = blobs(300), np.arange(300) % 4
    theirs = svm.SVC(gamma=0.3, tol=1e-6).fit(X, y, weights).decision_function(X)
    for kernel, rows in [
        ("rbf", X),
        ("rbf", sparse.hstack([X, sparse.csr_matrix((300, 2000))], "csr")),
        ("exp(-gamma*sum((x-y)**2))", X),
        (lambda A, B: rbf_kernel(A, B, gamma=0.3), X),
        ("precomputed", rbf_kernel(X, gamma=0.3)),
    ]:
        ours = SVC(kernel=kernel, gamma=0.3, tol=1e-6).fit(rows, y, weights)
        assert ours.decision_function(rows) == pytest.approx(theirs, abs=1e-4)


def test_regression_on_rows_is_optimal(squeeze):
    squeeze()
    X, y = curve(300)
    assert regression_gap(SVR(gamma=0.2, C=100).fit(X, y), X, y) < 2e-3 * y.std()


def test_rows_beyond_float32_are_held_in_float64(squeeze):
    squeeze()
    X, y = blobs(200)
    model = SVC(gamma=1e-41).fit(X * 1e20, y)
    assert optimality_gap(model, X * 1e20, y) < 1e-3


@pytest.mark.parametrize(
    ("search", "data"),
    [
        (TunedSVC(space=GRID, scale=None), blobs(300)),
        (TunedSVC(space=GRID, scale="standard", class_weight="balanced"), blobs(200, 3)),
        (TunedSVC(space=GRID, scale=None, scoring="top_k_accuracy"), blobs(200, 4)),
        (TunedSVR(space=GRID | {"epsilon": [0.1, 1]}, scale=None), curve(200)),
    ],
)
def test_a_search_on_rows_has_the_same_scores(squeeze, search, data):
    search = clone(search).set_params(search="grid", cv=3, tol=1e-5, refit=False)
    whole = search.fit(*data).cv_results_
    squeeze()
    in_rows = search.fit(*data).cv_results_
    assert in_rows["converged"].all()
    assert in_rows["mean_test_score"] == pytest.approx(whole["mean_test_score"], abs=1e-5)


def test_a_class_that_a_fold_lacks_changes_nothing(squeeze):
    X, y = blobs(200, 3)
    splits = [(np.flatnonzero(y[:150] != 1), np.arange(150, 200))]
    search = TunedSVC(search="grid", space=GRID, scale=None, cv=splits, tol=1e-5)
    whole = search.fit(X, y).cv_results_["mean_test_score"]
    squeeze()
    assert search.fit(X, y).cv_results_["mean_test_score"] == pytest.approx(whole)


@given(st.lists(st.sets(st.integers(0, 39), min_size=1, max_size=8), max_size=12))
def test_the_cache_always_gives_the_right_rows(requests):
    matrix = np.add.outer(np.arange(40.0) ** 2, np.arange(40.0))
    with open_threads(1) as threads:
        cache = RowCache(40, float, lambda r, c: matrix[r][:, c], MemoryBudget(0, 0, 8), threads)
        for rows in (np.array([*each]) for each in requests):
            assert (cache.peek(rows, np.arange(9)) == matrix[rows, :9]).all()
            assert (cache.take(cache.fetch(rows), slice(40)) == matrix[rows]).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n", [1, 17, 1700])
def test_a_triangle_gives_both_halves(n, dtype):
    random = np.random.default_rng(0)
    matrix = random.random((n, n)).astype(dtype)
    matrix += matrix.T
    with open_threads(2) as threads:
        store = Triangle(n, dtype, lambda r, c: matrix[r, c], MemoryBudget(0, 0, 8), threads)
    rows, columns = (np.sort(random.integers(n, size=size)) for size in (30, 48))
    assert (store.take(store.fetch(rows), columns) == matrix[rows][:, columns]).all()
    assert (store.take(np.arange(n), slice(None))[:, :n] == matrix).all()


def test_working_sets_do_not_swing_between_the_worst_rows(squeeze):
    """Here a few directions outweigh the rest, as they do in images."""
    random = np.random.default_rng(0)
    X = random.normal(size=(1200, 200)) / np.arange(1, 201) ** 0.7
    y = X[:, 5:].sum(axis=1) > 0
    whole = SVC(gamma=0.1, C=100).fit(X, y).n_iter_
    squeeze()
    assert SVC(gamma=0.1, C=100).fit(X, y).n_iter_ < 3 * whole


@pytest.mark.parametrize("n_jobs", [1, 4])
def test_a_search_and_its_refit_stay_within_the_limit(n_jobs):
    X, y = blobs(6000)
    search = TunedSVC(search="grid", space={"C": 1, "gamma": [0.1, 0.2]}, cv=2, n_jobs=n_jobs)
    search.fit(X[:100], y[:100])  # Compiling is no part of it.
    tracemalloc.start()
    search.set_params(memory_limit="100MB").fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6 < gram_bytes(6000)
    assert search.best_score_ > 0.9


def needs(n_rows, n_threads):
    return Needs(
        Classification.of(np.arange(n_rows) % 2), n_threads, 80 * n_rows, 5, keeps_measures=True
    )


def test_many_threads_share_one_budget():
    plan = plan_memory(needs(20_000, 64), 12 * 10**9, "")
    assert plan.budget.holds_whole(np.float32)
    assert 2 <= plan.jobs_at_once <= 12e9 // gram_bytes(20_000) - 1


def test_sizes_and_offsets_pass_32_bits():
    assert gram_bytes(60_000) == 14_400_000_000
    assert not plan_memory(needs(60_000, 2), 20 * 10**9, "").budget.holds_whole(np.float32)
    # Only the pages that are written take memory.
    n, last = 48_000, np.array([47_999])
    with open_threads(1) as threads:
        budget = MemoryBudget(0, gram_bytes(n) - 4 * n, 1)
        cache = RowCache(
            n, np.float32, lambda r, c: np.add.outer(r, np.arange(n)[c]), budget, threads
        )
        cache._last_use[:-1] = 1
        (slot,) = cache.fetch(last)
    assert slot * n > 2**31
    assert cache.peek(last, last) == 2 * last


@pytest.mark.parametrize("model", [SVC(), TunedSVC(search="grid", space={"C": 1, "gamma": 0.1})])
def test_the_amount_that_a_refusal_names_is_enough(model):
    X, y = blobs(2500)
    with pytest.raises(
        MemoryError, match=r"2,500 rows needs \d+ MB of memory, and may take 1 MB"
    ) as error:
        model.set_params(memory_limit=1e6).fit(X, y)
    needed = re.search(r"needs (\d+ MB)", str(error.value))[1]
    assert model.set_params(memory_limit=needed).fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize(
    ("solver", "limit"), [("exact", "500MB"), ("low-rank", "99MB"), ("auto", "99MB")]
)
def test_large_data_is_refused_before_any_subsample_is_searched(solver, limit, monkeypatch):
    monkeypatch.setattr(evaluator.CrossValidator, "run", lambda *_: pytest.fail("It began."))
    rows = np.arange(400_000)
    with pytest.raises(MemoryError, match=r"400,000 rows (in cells )?needs"):
        TunedSVC(solver=solver, memory_limit=limit).fit(rows[:, None], rows % 2)


@pytest.mark.parametrize(
    ("size", "count"),
    [
        ("8GB", 8e9),
        (" 1.5 gib", 1.5 * 2**30),
        ("512M", 512e6),
        ("2e9", 2e9),
        (1000, 1000),
        (2e9, 2e9),
    ],
)
def test_sizes_are_read(size, count):
    assert memory.bytes_named(size) == count


@pytest.mark.parametrize(
    "size", ["lots", "", "8 GBs", "-1GB", "1,5GB", 0, np.nan, np.inf, True, [1]]
)
def test_other_limits_are_refused(size):
    with pytest.raises(ValueError, match="memory_limit must be"):
        SVC(memory_limit=size).fit([[0], [1]], [0, 1])


def test_the_command_refuses_in_one_line():
    assert "needs" in refusal("tune", "sample:digits", "--memory-limit", "1MB")


@pytest.mark.parametrize(
    ("line", "root", "names"),
    [
        ("0::/job/step", "", ("memory.max", "memory.current", "inactive_file")),
        ("0::/job/step", "", ("memory.high", "memory.current", "inactive_file")),
        (
            "4:memory:/job/step",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_a_container_limits_the_default(line, root, names, tmp_path, monkeypatch):
    (tmp_path / "membership").write_text(f"3:cpu:/other\n{line}\n")
    for group, limit in [("job", 50_000_000), ("job/step", "max")]:
        (folder := tmp_path / root / group).mkdir(parents=True)
        (folder / "memory.max").write_text("90000000\n")
        (folder / names[0]).write_text(f"{limit}\n")
        (folder / names[1]).write_text("30000000\n")
        (folder / "memory.stat").write_text(f"anon 5\n{names[2]} 20000000\n")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")
    assert memory.spare_memory() == pytest.approx(0.7 * 40e6)


def test_wide_rows_lose_little_in_float32_products(squeeze):
    X, y = blobs(400, n_features=900)
    X = np.vstack([X, X[:50] + 1e-3]) + 1000
    y, gamma = np.r_[y, y[:50]], 1e-3
    points = prepare_points(Measure.SQUARED_DISTANCE, X, np.arange(len(X)))
    with open_threads(1) as threads:
        gram = MeasuredSource(points, MemoryBudget(4, 0, 0), threads, True).gram(
            Kernel("rbf", gamma)
        )
    errors = gram.values[:, : len(X)] - rbf_kernel(X - 1000, gamma=gamma)
    assert gram.peak > 2
    assert np.sqrt((errors**2).mean(axis=1)).max() < gram.entry_error
    squeeze()
    model = SVC(gamma=gamma, C=100, tol=1e-7).fit(X, y)
    assert optimality_gap(model, X - 1000, y) < 1e-7


@pytest.mark.parametrize("C", [1, 30, 1000])
@pytest.mark.parametrize("gamma", [1e-5, 1e-3])
def test_a_fit_on_float32_products_is_optimal_in_float64(C, gamma):
    X, y = blobs(500, n_features=900)
    y = np.where(np.arange(500) % 5, y, 1 - y)
    model = SVC(gamma=gamma, C=C).fit(X, y)
    assert optimality_gap(model, X, y) < model.tol


def test_far_clusters_are_multiplied_in_float64():
    X, y = blobs(200, n_features=300)
    X[::2] += 1000
    ours = TunedSVC(search="grid", space={"C": 10, "gamma": 1e-3}, scale=None).fit(X, y)
    assert ours.best_score_ == pytest.approx(
        cross_val_score(svm.SVC(C=10, gamma=1e-3), X, y).mean()
    )


def test_mostly_empty_rows_have_the_same_distances():
    X = sparse.random(60, 200, 0.03, random_state=0).toarray()
    points = prepare_points(Measure.SQUARED_DISTANCE, X, np.arange(60))
    expected = ((X[[7, 3], None] - X[:50]) ** 2).sum(axis=2)
    assert points.block(np.array([7, 3]), slice(50)) == pytest.approx(expected)
