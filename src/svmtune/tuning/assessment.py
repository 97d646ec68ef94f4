"""How a search's winner does on rows that it was not fitted to."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from svmtune.runtime.threads import Deadline
from svmtune.tuning.folds import Split, take_rows
from svmtune.tuning.running import INTERRUPTED
from svmtune.tuning.study import Plan
from svmtune.tuning.tuner import Tuning


def nested_scores(
    plan: Plan, outer: Sequence[Split], search: Callable[[Plan], Tuning], calibrated: bool
) -> Iterator[float]:
    """A whole search on each outer fold's training rows, scored on the rows that it never saw."""
    for train, test in outer:
        deadline = plan.deadline and Deadline(plan.deadline.seconds)
        tuning = search(replace(plan, only=train, deadline=deadline))
        if tuning.history.stop_reason == INTERRUPTED:
            raise KeyboardInterrupt
        answers = tuning.refit(calibrated).answers(plan.samples, test)
        yield next(iter(plan.metrics.values()))(answers)


def held_out_predictions(tuning: Tuning) -> tuple[np.ndarray, np.ndarray]:
    """The truth on the search's held-out rows, and what the winner's settings predict there."""
    study, params = tuning.study, tuning.history.best.params
    samples, recipe = study.samples, study.recipe
    # Repeated folds would show each row several times.
    n_folds = np.searchsorted(np.cumsum([len(test) for _, test in study.splits]), len(samples)) + 1
    splits = [split for split in study.splits[:n_folds] if recipe.can_fit(samples, split[0])]
    predictions = [
        recipe.fit(samples, train, params).predict(take_rows(samples.X, test))
        for train, test in splits
    ]
    return np.concatenate([samples.y[test] for _, test in splits]), np.concatenate(predictions)
