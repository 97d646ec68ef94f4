"""The local solver: its cells, and their SVMs against LIBSVM's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import blobs, curve
from scipy import sparse
from sklearn import svm

from svmtune import SVC, SVR, NuSVC, load, save
from svmtune.store.archive import read_archive, write_archive
from svmtune.svm.cells import divide, merged
from svmtune.svm.model import UNOPPOSED


def wedges(n_rows, n_classes, seed=0):
    """Classes that lie side by side, so that most cells lack some."""
    X = np.random.default_rng(seed).uniform(-1, 1, (n_rows, 2))
    turns = (np.arctan2(*X.T) / (2 * np.pi) + 0.5) * n_classes
    return X, np.array([*"edcba"])[turns.astype(int).clip(max=n_classes - 1)]


@given(
    n_rows=st.integers(1, 1500),
    n_levels=st.sampled_from([2, 5, 10**6]),
    cell_rows=st.sampled_from([16, 50, 200]),
    is_sparse=st.booleans(),
)
def test_a_row_trains_the_cell_that_it_falls_in(n_rows, n_levels, cell_rows, is_sparse):
    X = np.unique(np.random.default_rng(n_rows).integers(n_levels, size=(n_rows, 9)), axis=0) * 0.1
    X = sparse.csr_matrix(X) if is_sparse else X
    tree, cells = divide(X, np.arange(X.shape[0]), cell_rows)
    assert tree.n_cells == len(cells)
    assert all(row in cells[cell] for row, cell in enumerate(tree.cells_of(X)))
    assert all(len(rows) == len({*rows}) <= cell_rows for rows in cells)


def test_the_overlap_is_a_fixed_share_at_any_size():
    X = np.random.default_rng(0).normal(size=(50_000, 4))
    for n_rows in (500, 5000, 50_000):
        cells = divide(X, np.arange(n_rows), 100)[1]
        assert sum(map(len, cells)) / n_rows == pytest.approx(1 / 0.6, abs=0.1)


def test_a_cell_borrows_the_nearest_rows_of_its_neighbours():
    cells = divide(np.arange(1000.0)[:, None], np.arange(1000), 100)[1]
    assert all(np.ptp(rows) == 99 for rows in cells)


def test_rare_categories_do_not_hide_a_feature_that_can_be_cut():
    X = np.c_[1000 * np.eye(100).repeat(10, axis=0), np.linspace(0, 1, 1000)]
    assert max(map(len, divide(X, np.arange(1000), 200)[1])) == 200


def test_rows_that_no_cut_divides_make_one_cell_of_a_bounded_size():
    tree, (rows,) = divide(sparse.identity(500, format="csr"), np.arange(500), 20)
    assert (tree.n_cells, len(rows)) == (1, 80)


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("matrix", [np.asarray, sparse.csr_matrix])
def test_each_cell_answers_as_libsvm_does_on_its_rows(n_classes, matrix):
    (X, y), (new, _) = wedges(900, n_classes), wedges(400, n_classes, seed=1)
    weights, settings = np.linspace(1, 2, 900) ** 2, {"C": 5, "gamma": 2, "tol": 1e-6}
    ours = SVC(solver="local", cell_rows=120, **settings).fit(matrix(X), y, weights)
    tree, cells = divide(X, np.arange(900), 120)
    margins, n_known = ours._model.margins(matrix(new)), []
    pairs = ours.classes_[np.transpose(np.triu_indices(n_classes, 1))]
    for number, rows in enumerate(cells):
        is_inside, is_known = tree.cells_of(new) == number, np.isin(pairs, y[rows])
        expected = np.tile(UNOPPOSED * (is_known @ [1, -1]), (is_inside.sum(), 1))
        n_known.append(len({*y[rows]}))
        if n_known[-1] > 1:
            theirs = svm.SVC(decision_function_shape="ovo", **settings)
            values = theirs.fit(X[rows], y[rows], weights[rows]).decision_function(new[is_inside])
            expected[:, is_known.all(axis=1)] = values if values.ndim > 1 else -values[:, None]
        assert margins[is_inside] == pytest.approx(expected, abs=1e-3)
    assert {1, 2} <= {*n_known}
    assert (X[ours.support_] == sparse.csr_matrix(ours.support_vectors_).toarray()).all()


def test_each_cell_of_a_regressor_answers_as_libsvm_does():
    (X, y), settings = curve(600), {"C": 40, "epsilon": 2, "gamma": 0.3, "tol": 1e-6}
    ours = SVR(solver="local", cell_rows=150, **settings).fit(X, 30 * y + 7).predict(X)
    tree, cells = divide(X, np.arange(600), 150)
    for number, rows in enumerate(cells):
        theirs, own = svm.SVR(**settings).fit(X[rows], 30 * y[rows] + 7), tree.cells_of(X) == number
        assert ours[own] == pytest.approx(theirs.predict(X[own]), abs=0.01)


def test_identical_rows_become_weights_and_give_the_same_model():
    random = np.random.default_rng(0)
    X = random.integers(4, size=(3000, 3)) * 1.0
    y = X.sum(axis=1) + random.normal(size=3000) > 4
    ours = SVC(solver="local", C=0.05, tol=1e-6).fit(X, y)
    theirs = svm.SVC(C=0.05, tol=1e-6).fit(X, y)
    assert ours.decision_function(X) == pytest.approx(theirs.decision_function(X), abs=1e-3)
    assert len(ours.support_) <= 2 * 4**3


@pytest.mark.parametrize(
    ("loss", "epsilon", "gap"),
    [("squared_epsilon_insensitive", 0, 1e-4), ("epsilon_insensitive", 0.1, 0.15)],
)
def test_the_targets_of_identical_rows_are_pooled(loss, epsilon, gap):
    random = np.random.default_rng(0)
    X = random.integers(3, size=(2500, 2)) * 1.0
    y = X.prod(axis=1) + random.exponential(size=2500)
    local, exact = (
        SVR(solver=solver, loss=loss, epsilon=epsilon, tol=1e-6).fit(X, y)
        for solver in ("local", "exact")
    )
    assert local.predict(X) == pytest.approx(exact.predict(X), abs=gap)
    assert len(local.support_) <= 5 * 9


def test_rows_that_differ_only_beside_a_huge_value_are_not_merged():
    X, y = np.array([[1e30, 0], [1e30, 1], [5, 5], [5, 5]]), np.zeros(4, int)
    assert merged(X, y, np.ones(4), None)[1].tolist() == [1, 1, 2, 0]


def test_the_model_is_the_same_on_any_threads_and_for_any_batch():
    X, y = blobs(2500, 3)
    one, three = (SVC(solver="local", cell_rows=100, n_jobs=n).fit(X, y) for n in (1, 3))
    assert (one.decision_function(X) == three.decision_function(X)).all()
    assert one.decision_function(X[7:8]) == pytest.approx(one.decision_function(X)[7:8])


def test_a_linear_kernel_needs_no_cells_and_a_cell_has_no_public_coefficients():
    X, y = blobs(300)
    model = SVC(solver="local", cell_rows=50, kernel="linear").fit(X, y)
    assert model.coef_ == pytest.approx(SVC(kernel="linear").fit(X, y).coef_)
    assert not hasattr(model.set_params(kernel="rbf").fit(X, y), "dual_coef_")


@pytest.mark.parametrize(
    ("model", "y", "reason"),
    [
        (SVC(cell_rows=100), [0, 1] * 10, "for the local solver"),
        (SVC(solver="local", cell_rows=3), [0, 1] * 10, "from 16 up"),
        (SVC(solver="local", rank=8), [0, 1] * 10, "for the low-rank solver"),
        (SVC(solver="local"), [0] * 20, "only one class"),
        (SVC(solver="local", kernel="precomputed"), [0, 1] * 10, "has no features"),
        (SVC(solver="local", device="cuda"), [0, 1] * 10, "Use the CPU"),
        (NuSVC(solver="local"), [0] * 18 + [1] * 2, "infeasible"),
    ],
)
def test_what_cannot_work_is_refused(model, y, reason):
    with pytest.raises(ValueError, match=reason):
        model.fit(np.eye(20), y)


def test_too_little_memory_is_refused_with_the_need():
    with pytest.raises(MemoryError, match=r"in cells needs \d+ MB"):
        SVC(solver="local", memory_limit="2MB").fit(*blobs(3000))


@pytest.fixture
def saved(tmp_path):
    X, y = wedges(600, 4)
    save(model := SVC(solver="local", cell_rows=80).fit(X, y), tmp_path / "m")
    return model, X, tmp_path / "m"


def test_a_saved_model_is_the_same(saved):
    model, X, path = saved
    assert (load(path).decision_function(X) == model.decision_function(X)).all()
    assert load(path).get_params() == model.get_params()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("cut_children", 0),
        ("cut_children", -999),
        ("cut_features", 2),
        ("members", 10**6),
        ("cell_starts", 1),
    ],
)
def test_a_damaged_tree_is_refused(saved, name, value):
    document, arrays = read_archive(path := saved[2])
    arrays[f"svms/0/{name}"] = damaged = arrays[f"svms/0/{name}"].copy()
    damaged.flat[0] = value
    write_archive(path, document, arrays)
    with pytest.raises(ValueError, match=name):
        load(path)
