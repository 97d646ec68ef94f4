"""From a data set and options to the configuration of a search."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import numpy as np

from svmtune.cli.options import Discover, ScaleName, Searching, TaskName, Tune
from svmtune.io.encoding import TableEncoding, needs_encoding
from svmtune.io.schema import Dataset, Schema
from svmtune.io.values import listed, meaning, quoted
from svmtune.kernels.builtin import Measure
from svmtune.kernels.catalogue import family
from svmtune.runtime.resources import Resources
from svmtune.svm.formulation import ClassWeight
from svmtune.tuning.folds import KFolds, Samples
from svmtune.tuning.metrics import OWN_METRICS, Metric, Metrics, Predictions
from svmtune.tuning.progress import Listener
from svmtune.tuning.recipe import Recipe
from svmtune.tuning.study import Plan, start_clock
from svmtune.tuning.tuner import Tuning, tune

_MOST_PLAIN_CLASSES = 20
_FEWEST_ROWS_OF_A_CLASS = 5

_ABOUT_ONE_CLASS = (
    *("f1", "precision", "recall", "jaccard", "average_precision"),
    *("positive_likelihood_ratio", "neg_negative_likelihood_ratio"),
)

# Above this, distances of their own for each fold would take gigabytes.
PER_FOLD_ENCODING_ROWS = 8000
_MAX_GRID_VALUES = 1000


def pick_regression(y: np.ndarray, task: TaskName, n_folds: int, where: str) -> bool:
    labels, counts = np.unique(y, return_counts=True)
    is_regression = (
        _looks_measured(labels, counts) if task is TaskName.auto else task is TaskName.regression
    )
    if is_regression and y.dtype.kind not in "biuf":
        raise ValueError(f"{where}: regression needs a target of numbers, not {listed(labels)}.")
    if len(labels) == 1:
        kind = "value" if is_regression else "class"
        raise ValueError(f"{where}: there is only one {kind}, {listed(labels)}; an SVM needs two.")
    if not is_regression:
        _check_classes(labels, counts, n_folds, where)
    elif len(y) < 2 * n_folds:
        raise ValueError(f"{where}: there are only {len(y)} rows, too few for --cv {n_folds}.")
    return is_regression


def _looks_measured(labels: np.ndarray, counts: np.ndarray) -> bool:
    """Fractions are measurements. So are whole numbers with many values, some of them rare."""
    if labels.dtype.kind not in "iuf" or len(labels) <= 2:
        return False
    has_many = len(labels) > _MOST_PLAIN_CLASSES or 2 * len(labels) > counts.sum()
    return labels.dtype.kind == "f" or bool(has_many and counts.min() < _FEWEST_ROWS_OF_A_CLASS)


def _check_classes(labels: np.ndarray, counts: np.ndarray, n_folds: int, where: str) -> None:
    if len(labels) > 2 and 2 * len(labels) > counts.sum():
        raise ValueError(
            f"{where}: the target has {len(labels):,} different values in {counts.sum():,} rows, "
            "so it looks like an id or a measurement, not classes. --target picks another column."
        )
    if n_folds > counts.max():
        raise ValueError(
            f"{where}: the largest class has only {counts.max()} rows, too few for --cv {n_folds}."
        )
    if n_folds > counts.min():
        rare = listed(labels[counts < n_folds])
        warnings.warn(f"These classes have fewer rows than there are folds: {rare}.", stacklevel=1)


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
    answers = Predictions(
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

    def __call__(self, answers: Predictions) -> float:
        truth, sign = self._codes(answers.truth), -1 if self.is_reversed else 1
        return self.metric(
            Predictions(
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


@dataclass(frozen=True)
class Method:
    name: str
    kernel: str
    estimator: str  # The library's class for it, less "SVC" or "SVR".
    settings: dict[str, Any]  # That class's own parameters.
    run: Callable[[Plan, Listener], Tuning]


def choose_method(own: Tune | Discover, searching: Searching) -> Method:
    powers = {"C": ("--log2c", searching.log2c), "gamma": ("--log2g", getattr(own, "log2g", None))}
    space = {name: _powers_of_two(*given) for name, given in powers.items() if given[1] is not None}
    if isinstance(own, Tune):
        if family(own.kernel).measure is Measure.GIVEN:
            raise ValueError("--kernel precomputed is for the library; the command reads features.")
        search = own.search.value if own.search else "grid" if space else "npso"
        settings = {"kernel": own.kernel, "search": search, "space": space or None}
        return Method(
            search,
            own.kernel,
            "Tuned",
            settings,
            lambda plan, listener: tune(plan, search, space, listener),
        )
    from svmtune.discovery.discoverer import discover
    from svmtune.discovery.methods import Settings

    given = {
        name: getattr(value, "value", value)
        for name, value in vars(own).items()
        if value is not None
    }
    chosen = Settings(**given)
    return Method(
        f"{chosen.controller} controller, {chosen.grammar} grammar",
        "rbf",
        "KernelSearch",
        vars(chosen) | {"space": space or None},
        lambda plan, listener: discover(plan, chosen, space, listener),
    )


def make_plan(data: Dataset, kernel: str, is_regression: bool, options: Searching) -> Plan:
    if is_regression and (options.class_weight or options.calibration):
        raise ValueError(
            "--class-weight and --calibration are for classification, and this is regression."
        )
    X, y, preprocessor = data.X, data.y.astype(float) if is_regression else data.y, None
    if needs_encoding(data.schema, X) and len(y) <= PER_FOLD_ENCODING_ROWS:
        preprocessor = partial(_encode, data.schema)
    elif needs_encoding(data.schema, X):
        X = TableEncoding.fit(data.schema, X)(X)
    scale = None if options.scale is ScaleName.none else options.scale.value
    weights = _class_weight(options.class_weight, y)
    resources = Resources(
        options.n_jobs, options.memory_limit, options.device.value, options.cluster
    )
    return Plan(
        Samples(X, y),
        KFolds(
            options.cv, None if is_regression else y, data.groups, options.seed, shuffles_first=True
        ),
        Recipe(is_regression, kernel, scale, options.tol, resources, weights, preprocessor),
        choose_metrics(options, None if is_regression else np.unique(y)),
        options.seed,
        start_clock(options.time_limit),
        options.checkpoint,
    )


def _encode(schema: Schema, samples: Samples) -> tuple[np.ndarray, TableEncoding]:
    encoding = TableEncoding.fit(schema, samples.X)
    return encoding(samples.X), encoding


def _class_weight(text: str | None, y: np.ndarray) -> ClassWeight:
    if text is None or text == "balanced":
        return text
    classes, weights = np.unique(y), {}
    for pair in text.split(","):
        name, _, number = pair.rpartition("=")
        if (label := label_named(name, classes)) is None:
            raise ValueError(
                f"--class-weight is balanced, or pairs such as {classes[0]}=2 "
                f"with the classes {listed(classes)}; got {quoted(pair)}."
            )
        try:
            weights[label] = float(number)
        except ValueError:
            raise ValueError(f"--class-weight: {quoted(number)} is not a number.") from None
    return weights


def _powers_of_two(flag: str, text: Any) -> list[float]:
    """As grid.py reads `begin,end,step`: both ends are included."""
    try:
        begin, end, step = map(float, text.split(","))
        count = math.floor((end - begin) / step + 1e-9) + 1 if end != begin else 1
        if 1 <= count <= _MAX_GRID_VALUES and abs(begin) <= 500 and abs(end) <= 500:
            return [2 ** (begin + number * step) for number in range(count)]
    except (ValueError, ZeroDivisionError, OverflowError):
        pass
    raise ValueError(
        f"{flag} is begin,end,step, such as -5,15,2 or 3,-15,-2, with ends within 500 of zero and "
        f"at most {_MAX_GRID_VALUES:,} values; got {quoted(text)}."
    )
