"""Predictions with so many classes that a row's margins take megabytes."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.utils.multiclass import _ovr_decision_function

from svmtune import SVC
from svmtune.svm.calibration import probabilities
from svmtune.svm.formulation import class_pairs
from svmtune.svm.model import class_scores


def test_a_thousand_classes_are_predicted_in_little_memory():
    X, y = np.random.default_rng(0).normal(size=(1000, 8)), np.arange(1000)
    model = SVC(C=100, n_jobs=1).fit(X, y)
    tracemalloc.start()
    predictions = model.predict(X[:40])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (predictions == y[:40]).all()
    assert peak < 150e6 < 8 * 40 * len(model.intercept_)


@given(st.integers(3, 30), st.integers(1, 5))
def test_class_scores_are_those_of_scikit_learn(n_classes, n_rows):
    margins = np.random.default_rng(n_classes).normal(size=(n_rows, len(class_pairs(n_classes))))
    expected = _ovr_decision_function(margins < 0, -margins, n_classes)
    assert class_scores(margins, n_classes) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("n_classes", [3, 400])
def test_coupling_recovers_the_probabilities_behind_the_pairs(n_classes):
    logits = np.random.default_rng(0).normal(size=(3, n_classes)) * [[0.1], [1], [2]]
    first, second = class_pairs(n_classes).T
    sigmoids = np.tile([1.0, 0.0], (len(first), 1))
    found = probabilities(logits[:, first] - logits[:, second], sigmoids, n_classes)
    expected = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    assert found == pytest.approx(expected, abs=1e-12)
