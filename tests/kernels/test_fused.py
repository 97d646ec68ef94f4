"""The matrices that one compiled loop writes, against scikit-learn's in float64."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import pairwise

from svmtune.kernels.builtin import Kernel
from svmtune.kernels.catalogue import make_kernel, measure_of
from svmtune.kernels.direct_source import open_source
from svmtune.kernels.points import prepare_points
from svmtune.kernels.sources import NarrowSource
from svmtune.kernels.storage import MemoryBudget
from svmtune.runtime.threads import open_threads


def source_of(kernel, X, threads):
    points = prepare_points(measure_of(kernel), X, np.arange(len(X)))
    return open_source(points, MemoryBudget(8, 1 << 30, 256), threads, allows_float32=True)


@given(
    name=st.sampled_from(["rbf", "laplacian", "poly", "sigmoid"]),
    n_rows=st.integers(20, 90),
    width=st.integers(1, 60),
    gamma=st.floats(1e-4, 3),
    offset=st.sampled_from([0, 1]),
)
def test_a_matrix_is_within_its_stated_error_and_the_same_each_time(
    name, n_rows, width, gamma, offset
):
    X = np.random.default_rng(n_rows).normal(size=(n_rows, width))
    kernel = Kernel(name, gamma / width, degree=2, coef0=1)
    X += 1e6 * offset * kernel.is_exponential
    exact = pairwise.pairwise_kernels(
        X - X[0] * kernel.is_exponential,
        metric=name,
        filter_params=True,
        gamma=gamma / width,
        degree=2,
        coef0=1,
    )
    with open_threads(1) as threads:
        source = source_of(kernel, X, threads)
        first, *later = (source.gram(kernel) for _ in range(3))
    errors = first.values[:, :n_rows] - exact
    errors -= round(errors.mean()) * kernel.is_exponential  # It may be stored less one.
    assert np.abs(errors).max() <= 16 * first.entry_error
    for each in later:
        assert np.array_equal(each.values[:, :n_rows], first.values[:, :n_rows])


def test_tight_clusters_far_apart_are_measured_in_float64():
    X = np.random.default_rng(0).normal(size=(200, 3))
    with open_threads(1) as threads:
        assert isinstance(source_of(Kernel("rbf"), X, threads), NarrowSource)
        X[:100] += 1e5
        gram = source_of(Kernel("rbf"), X, threads).gram(Kernel("rbf"))
    assert gram.values[:100, :100] == pytest.approx(
        pairwise.rbf_kernel(X[:100] - 1e5, gamma=1), abs=1e-4
    )


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("exp(-g*sum((x - y)**2))", Kernel("rbf", 0.5)),
        ("exp(-norm2(y - x)**2/(2*g**2))", Kernel("rbf", 2.0)),
        ("exp(-norm1(x - y)/g)", Kernel("laplacian", 2.0)),
        ("exp(g*sum((x - y)**2))", None),
        ("exp(-g/sum((x - y)**2))", None),
        ("exp(-g*norm2(x - y))", None),
        ("exp(-g*norm1(x - y)*sum((x - y)**2))", None),
        ("exp(-g*sum((x - y)**4))", None),
        ("2*exp(-g*sum((x - y)**2))", None),
    ],
)
def test_a_formula_is_taken_for_a_built_in_kernel_only_if_it_is_one(text, same):
    assert make_kernel(text, {"g": 0.5}).built_in == same
