"""Whole numbers as measurements or as classes."""

import numpy as np
import pytest
from commands import result_of, written
from scipy import sparse
from sklearn.datasets import load_digits, make_blobs

from svmtune.data.whole_targets import are_mostly_rare, has_order


def grades(n_values):
    X = np.random.default_rng(0).uniform(size=(400, 3))
    return X, (X[:, 0] * n_values).astype(int)


@pytest.mark.parametrize("n_values", [8, 19, 48])
def test_an_order_shows_in_numbers_sparse_rows_and_text(n_values):
    X, y = grades(n_values)
    assert has_order(sparse.csr_matrix(X), y)
    assert has_order(np.where(X[:, ::-1] < 0.1, np.nan, X), y)
    assert has_order(np.array([2.0, 0, 3, 1])[(X[:, :1] * 4).astype(int)], y, [0])
    assert not has_order(X, np.random.default_rng(0).permutation(n_values)[y])


@pytest.mark.parametrize("n_classes", [4, 5, 10, 26, 100])
def test_numbered_classes_have_no_order(n_classes):
    assert not has_order(*make_blobs(2000, 6, centers=n_classes, random_state=0))


def test_digits_and_codes_with_a_rare_one_are_classes():
    assert not has_order(*load_digits(return_X_y=True))
    assert not are_mostly_rare(np.array([30] * 24 + [2]))


def test_a_bell_needs_no_features():
    y = np.repeat(np.arange(3, 9), [10, 53, 681, 638, 199, 18])
    assert has_order(np.zeros((len(y), 1)), y)


@pytest.mark.parametrize(
    ("options", "task"),
    [
        ([], "regression"),
        (["--scoring", "r2"], "regression"),
        (["--scoring", "accuracy"], "classification"),
        (["--class-weight", "balanced"], "classification"),
    ],
)
def test_a_classifiers_options_keep_the_classes(tmp_path, options, task):
    X, y = grades(8)
    path = written(tmp_path, X, y=y)
    assert result_of("tune", path, "--log2c", "0,0,1", "--log2g", "0,0,1", *options)["task"] == task
