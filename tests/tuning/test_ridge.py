"""The leave-one-out screen of formulas, against fits that do leave each row out."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from svmtune.tuning.ridge import RidgePath


@given(st.integers(0, 99), st.floats(0.01, 100), st.booleans())
def test_the_outputs_are_those_of_ridge_regression_without_the_row(seed, ridge, is_weighted):
    random = np.random.default_rng(seed)
    X, Y = random.normal(3, 1, (12, 5)), random.normal(5, 1, (12, 2))
    weights = random.uniform(0.2, 3, 12) if is_weighted else np.ones(12)
    expected = [
        Ridge(ridge).fit(X[others], Y[others], weights[others]).predict(X[~others])[0]
        for others in ~np.eye(12, dtype=bool)
    ]
    squares = (X**2).sum(axis=1)
    # With an intercept, minus half the squared distance is the same kernel.
    for matrix in (X @ X.T, X @ X.T - (squares + squares[:, None]) / 2):
        found, _ = RidgePath(matrix, Y, weights).left_out(ridge)
        assert found == pytest.approx(np.array(expected))


def test_a_negated_kernel_gives_no_more_than_the_mean_of_the_others():
    X, y = np.random.default_rng(0).normal(size=(2, 9, 1))
    found, freedom = RidgePath(-X @ X.T, y, np.ones(9)).left_out(0.1)
    assert found == pytest.approx((y.sum() - y) / 8)
    assert freedom == pytest.approx(1)
