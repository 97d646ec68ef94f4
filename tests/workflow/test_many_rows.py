"""Intervals of scores on so many rows that a bootstrap would take long."""

import numpy as np
import pytest

from svmtune.data.samples import Samples
from svmtune.model.predictions import Predictions
from svmtune.tuning.metrics import OWN_METRICS
from svmtune.workflow.scores import RowScore, wilson_interval

N_ROWS = 60_000


def recall_of(n_positive):
    truth = (np.arange(N_ROWS) < n_positive).astype(int)
    guesses = np.where(np.arange(N_ROWS) % 5, truth, 1 - truth)
    samples, classes = Samples(truth[:, None], truth), np.array([0, 1])
    predicted = Predictions(samples, np.arange(N_ROWS), classes, lambda: guesses, lambda: guesses)
    return RowScore.of("Test", "recall", OWN_METRICS["recall"], predicted)


@pytest.mark.parametrize("n_positive", [20_000, 100], ids=["from parts", "too rare for parts"])
def test_the_interval_of_a_share_is_close_to_wilsons(n_positive):
    low, high = wilson_interval(0.8, n_positive)
    assert recall_of(n_positive).interval == pytest.approx((low, high), abs=(high - low) / 6)
