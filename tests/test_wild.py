"""The definition of a wild value, on columns whose answer is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from svmtune import wild
from svmtune.wild import _wild_in, most_wild, tamed, wild_cells

ORDINARY = {
    "normal": lambda random, size: random.normal(70, 10, size),
    "uniform": lambda random, size: random.uniform(-1, 1, size),
    "counts": lambda random, size: random.poisson(3, size).astype(float),
    "doses": lambda random, size: random.uniform(0.1, 0.5, size) * (random.random(size) < 0.4),
}


def places(X):
    cells = wild_cells(X)
    return sorted(zip(cells.rows.tolist(), cells.columns.tolist(), strict=True))


@given(
    seed=st.integers(0, 10**6),
    n_rows=st.integers(100, 1500),
    kind=st.sampled_from(sorted(ORDINARY)),
    unit=st.sampled_from([1e-100, 1.0, -3.0, 1e100]),
)
def test_just_the_planted_values_are_wild_in_any_unit_and_layout(seed, n_rows, kind, unit):
    random = np.random.default_rng(seed)
    X = ORDINARY[kind](random, (n_rows, 3))
    assert tamed(X) is X
    rows = random.permutation(n_rows)[: random.integers(1, most_wild(n_rows) + 1)]
    X[rows, 1] = random.choice([-1, 1], len(rows)) * 10 ** random.uniform(4, 30, len(rows))
    X *= unit
    assert places(X) == places(sparse.csr_matrix(X)) == [(row, 1) for row in sorted(rows)]
    assert (tamed(X) == tamed(sparse.csr_matrix(X)).toarray()).all()
    assert np.count_nonzero(tamed(X) != X) == len(rows)


def test_the_screen_passes_over_no_wild_value():
    random = np.random.default_rng(0)
    X = random.standard_cauchy((60, 400)) ** 3 * (random.random((60, 400)) < random.random(400))
    X[:, ::2] += 1000
    with np.errstate(all="ignore"):
        slowly = sorted(zip(*_wild_in(X.T)[:2], strict=True))
    assert len(slowly) > 50
    assert places(X) == places(sparse.csr_matrix(X)) == slowly


def test_long_tails_are_seldom_wild_but_a_slip_of_three_places_in_one_is():
    X = np.random.default_rng(0).lognormal(size=(400, 200))
    assert len(places(X)) <= 1
    X[0] = 1000
    assert len(places(X)) >= 190


@pytest.mark.parametrize(
    "column",
    [
        np.r_[np.zeros(399), 1e6],
        np.r_[np.zeros(380), np.ones(19), 60],
        np.r_[np.linspace(0, 1, 380), np.full(20, 1e6)],
        np.r_[np.arange(9), 1e6],
        np.ones(400),
    ],
    ids=["a rare value", "an edge pixel", "a group", "few rows", "constant"],
)
def test_what_is_not_wild(column):
    assert tamed(column) is column


def test_a_zero_that_a_sparse_matrix_does_not_store_can_be_wild():
    X = np.random.default_rng(0).normal(1000, 1, (100, 2))
    X[3, 0] = 0
    assert tamed(sparse.csr_matrix(X))[3, 0] == pytest.approx(1000, abs=1)


def test_rare_words_are_no_suspects_but_a_wild_count_among_them_is_found():
    X = sparse.random(20_000, 3000, density=0.0015, format="lil", random_state=0)
    X.data = np.array([[1 + value for value in row] for row in X.data], object)
    X[7, 11] = 1e9
    assert wild._sparse_suspects(X.tocsr()).tolist() == [11]
    assert [each.tolist() for each in wild_cells(X.tocsr())[:2]] == [[7], [11]]
