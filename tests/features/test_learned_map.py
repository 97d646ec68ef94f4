"""The learned kernel's gradients against finite differences, and its map against the formula."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import make_friedman1
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import LeaveOneOut as Splitter
from sklearn.model_selection import cross_val_predict

from svmtune.features.map_learning import Examples, learn_map
from svmtune.features.map_objective import Objective, Parameters
from svmtune.kernels.catalogue import make_kernel
from svmtune.kernels.formula.kernel import FormulaKernel
from svmtune.kernels.learned import FORMULA, distances, parts_of
from svmtune.kernels.leave_one_out import LeaveOneOut

X, Y = make_friedman1(300, 8, noise=0.5, random_state=0)


def learned(X, y, is_for_own_kernel=True, **more):
    examples = Examples(X, y, has_classes=y.dtype.kind != "f", shares=np.ones(len(y)))
    return learn_map(examples._replace(**more), is_for_own_kernel=is_for_own_kernel)


def test_the_residuals_are_those_of_leaving_each_row_out():
    K = np.exp(-np.abs(X[:90, None] - X[:90]).sum(axis=2))
    refitted = cross_val_predict(KernelRidge(0.1, kernel="precomputed"), K, Y[:90], cv=Splitter())
    residuals = LeaveOneOut(K + 0.1 * np.eye(90), Y[:90, None]).residuals
    np.testing.assert_allclose(residuals[:, 0], Y[:90] - refitted, atol=1e-9)
    with pytest.raises(np.linalg.LinAlgError):
        LeaveOneOut(K - np.eye(90), Y[:90, None])


@pytest.mark.parametrize(
    ("n_targets", "has_classes"), [(1, False), (2, False), (2, True), (3, True)]
)
def test_the_gradient_is_that_of_the_loss(n_targets, has_classes):
    random, owners = np.random.default_rng(n_targets), np.array([0, 0, 0, 1, 2, 2])
    targets = random.normal(size=(50, n_targets))
    if has_classes:
        targets = np.eye(n_targets)[targets.argmax(axis=1)] - 1 / n_targets
    objective = Objective(random.random((50, 6)), owners, targets, has_classes)
    shapes = (2, 6), (2, 3), 3, 2, (3, 2), 1, 1, 1, n_targets
    at, rows = Parameters(*(0.5 * random.normal(size=each) for each in shapes)), np.arange(3, 48)

    def loss(step):
        return objective.loss_and_gradient(at.like(at.flat() + step), rows)[0]

    slopes = [(loss(step) - loss(-step)) / 2e-6 for step in 1e-6 * np.eye(len(at.flat()))]
    assert objective.loss_and_gradient(at, rows)[1].flat() == pytest.approx(slopes, abs=1e-5)


@given(st.integers(0, 99), st.integers(1, 20), st.integers(1, 40))
def test_the_fast_kernel_is_its_formula_on_any_rows(seed, width, n_rows):
    left, right = np.random.default_rng(seed).normal(size=(2, n_rows, width))
    kernel = make_kernel(FORMULA, {"a": 2.0, "b": 0.5})
    expected = FormulaKernel(kernel.shape, kernel.values).between(left, right)
    np.testing.assert_allclose(kernel.between(left, right), expected, atol=1e-12)
    np.testing.assert_allclose(
        kernel.at(*distances(*parts_of(left, right, np.float32))), expected, rtol=1e-5
    )


def test_the_maps_are_monotone_and_keep_their_signs_on_any_row():
    step, rows = learned(X, Y), np.random.default_rng(0).normal(0.5, 2, (500, 8))
    features = step(np.sort(rows, axis=0))
    assert (np.diff(features[:, :16], axis=0) >= -1e-12).all()
    assert (step(rows)[:, :8] >= 0).all()
    assert (step(rows)[:, 8:] <= 1e-12).all()
    columns, lows, highs, slopes, first_values = step.as_ramps()
    by_ramps = (rows[:, columns].clip(lows, highs) - lows) @ slopes + first_values
    np.testing.assert_allclose(step(rows)[:, :16], by_ramps + step.shift[:16], atol=1e-12)


def test_columns_of_noise_get_little_weight():
    spreads = learned(X, Y, is_for_own_kernel=False)(X).std(axis=0)
    # The other true columns act gently, which a small weight is enough for.
    assert spreads[:2].min() > 2 * spreads[5:].max()


def test_units_and_sparsity_change_nothing():
    factors = 2.0 ** np.arange(-40, 40, 10)
    expected = learned(X, Y)(X)
    np.testing.assert_allclose(learned(X * factors, 64 * Y)(X * factors), expected, atol=1e-9)
    rows = sparse.csr_matrix(X)
    np.testing.assert_allclose(learned(rows, Y)(rows), expected, atol=1e-9)


def test_rows_of_weight_zero_are_not_learned_from():
    shares = np.arange(300) % 3 * 1.0
    steps = (learned(X, np.where(shares, Y, other), shares=shares) for other in (Y, -Y))
    np.testing.assert_array_equal(*(step(X) for step in steps))


def test_of_many_columns_the_telling_ones_are_kept():
    rows = np.random.default_rng(0).normal(size=(200, 900))
    step = learned(rows, (rows[:, 700] + rows[:, 3] > 0).astype(int))
    assert {3, 700} < set(step.columns.tolist())
    assert len(step.columns) < 300


def test_of_many_columns_no_rare_one_is_picked_for_a_fluke():
    random = np.random.default_rng(0)
    rows = np.c_[X, random.random((300, 400)) < 0.01]
    assert learned(rows, Y).columns.tolist() == [*range(8)]
