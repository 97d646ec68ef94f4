"""--scoring and --positive: scikit-learn's scorers, on labels as files have them."""

import math
import warnings
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from svmtune.cli.options import Searching
from svmtune.evaluation.metrics import OWN_METRICS, Answers, Metric, Metrics
from svmtune.evaluation.samples import Samples
from svmtune.files.data.values import listed, meaning, quoted

_ABOUT_ONE_CLASS = (
    *("f1", "precision", "recall", "jaccard", "average_precision"),
    *("positive_likelihood_ratio", "neg_negative_likelihood_ratio"),
)


def label_named(text: str, classes: np.ndarray) -> Any:
    """None if there is no such class."""
    return {meaning(str(label)): label for label in classes.tolist()}.get(meaning(text.strip()))


def positive_class(options: Searching, classes: np.ndarray | None) -> Any:
    """None unless the metric is about one class of two."""
    if classes is None or len(classes) > 2 or options.scoring not in _ABOUT_ONE_CLASS:
        if options.positive is not None:
            raise ValueError("--positive is for two classes and a --scoring such as f1 or recall.")
        return None
    if options.positive is None:
        return classes.tolist()[-1]
    if (label := label_named(options.positive, classes)) is None:
        raise ValueError(f"--positive is one of {listed(classes)}; got {quoted(options.positive)}.")
    return label


def choose_metrics(options: Searching, classes: np.ndarray | None) -> Metrics:
    default, positive = "r2" if classes is None else "accuracy", positive_class(options, classes)
    if options.scoring in (None, default):
        return {default: OWN_METRICS[default]}
    from svmtune.estimators.scorers import metrics_for  # It imports scikit-learn.

    metrics = metrics_for(options.scoring, classes is None)
    if classes is None:
        return metrics
    is_reversed = positive is not None and positive == classes[0]
    return {name: _OnCodes(metric, classes, is_reversed) for name, metric in metrics.items()}


def check_test_rows(metrics: Metrics, truth: np.ndarray, classes: np.ndarray | None) -> None:
    """Before the search, by scoring made-up answers."""
    ((name, metric),) = metrics.items()
    unseen = truth[:0] if classes is None else np.setdiff1d(truth, classes)

    def refuse(reason: object) -> NoReturn:
        raise ValueError(f"The test rows cannot be scored by {name}: {reason}") from None

    def decisions() -> np.ndarray:
        if len(unseen):
            raise ValueError(f"the model has no margin for the class {listed(unseen)}.")
        is_own = (truth[:, None] == classes).astype(float)
        return is_own[:, 1] if is_own.shape[1] == 2 else is_own

    if name in _ABOUT_ONE_CLASS and len(unseen):
        refuse(f"it is for two classes, and they also have {listed(unseen)}.")
    mixed = np.roll(truth, 1)  # Some metrics are undefined where nothing is wrong.
    answers = Answers(
        Samples(truth[:, None], truth), slice(None), classes, lambda: mixed, decisions
    )
    try:
        with warnings.catch_warnings(action="ignore"):
            score = metric(answers)
    except ValueError as error:
        refuse(error)
    if math.isnan(score):
        refuse("they are too few, or lack a class.")


@dataclass(frozen=True)
class _OnCodes:
    """scikit-learn takes the label 1 for the positive class, and fractions for measurements."""

    metric: Metric
    classes: np.ndarray
    is_reversed: bool

    def __call__(self, answers: Answers) -> float:
        truth, sign = self._codes(answers.truth), -1 if self.is_reversed else 1
        return self.metric(
            Answers(
                Samples(truth[:, None], truth),
                slice(None),
                np.sort(self._codes(np.asarray(answers.classes))),
                lambda: self._codes(answers.predictions()),
                lambda: sign * answers.decisions(),
            )
        )

    def _codes(self, labels: np.ndarray) -> np.ndarray:
        """Labels that training never saw come after the others."""
        codes = np.searchsorted(self.classes, labels)
        is_unseen = ~np.isin(labels, self.classes)
        codes[is_unseen] = len(self.classes) + np.unique(labels[is_unseen], return_inverse=True)[1]
        return 1 - codes if self.is_reversed else codes
