"""Whole numbers as measurements or as classes."""

import numpy as np
import pytest
from commands import result_of, written
from scipy import sparse
from sklearn.datasets import load_digits, make_blobs

from svmtune import load
from svmtune.data.whole_targets import are_measurements, are_mostly_rare, has_order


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


@pytest.mark.parametrize(
    ("values", "counts"),
    [
        (range(1, 61), [23, 3, 4, 1, *[20, 9, 14, 30] * 14]),
        (range(10), [275, 246, 178, 84, 67, 27, 17, 12, 1, 2]),
        ([0, 1, 2, 3, 7, 12], [451, 34, 17, 19, 42, 38]),
        (np.arange(25) ** 2 + 100, [30] * 24 + [2]),
    ],
    ids=["ages", "counts", "banded counts", "codes"],
)
def test_amounts_are_measurements_unless_the_features_set_them_apart(values, counts):
    y = np.repeat(values, counts)
    assert are_measurements(np.random.default_rng(0).normal(size=(len(y), 6)), y)
    assert not are_measurements(make_blobs(counts, 6, shuffle=False, random_state=0)[0], y)


def test_equal_classes_need_no_features():
    y = np.arange(2000) % 100
    assert not are_measurements(np.random.default_rng(0).normal(size=(len(y), 6)), y)


@pytest.mark.parametrize(
    ("labels", "options", "task"),
    [
        ("1.1 1.10 1.2", [], "classification"),
        ("1.1 1.10 1.2", ["--task", "regression"], "regression"),
        ("1.5 1.50 2.25 3.5", [], "regression"),
        ("1.5 1.50 2.25 3.5", ["--task", "classification"], "classification"),
        ("1 1.0 1.5 2.5", [], "regression"),
    ],
)
def test_spellings_of_one_number_may_be_classes(tmp_path, labels, options, task):
    path, labels = tmp_path / "data.csv", labels.split()
    rows = (f"{i % len(labels) + i / 500},{labels[i % len(labels)]}\n" for i in range(60))
    path.write_text("x,y\n" + "".join(rows))
    fixed = "--kernel", "rbf", "--log2c", "3,3,1", "--log2g", "0,0,1", "--no-clean"
    model = tmp_path / "model.svmt"
    assert result_of("tune", path, "--test", path, "-o", model, *fixed, *options)["task"] == task
    if task == "classification":
        assert load(model).classes_.tolist() == labels
