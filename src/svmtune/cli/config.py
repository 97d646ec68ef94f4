"""From a data set and options to the configuration of a search."""

import math
import warnings
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from svmtune.cli.options import Discover, ScaleName, Searching, TaskName, Tune
from svmtune.io.encoding import for_search
from svmtune.io.schema import Dataset
from svmtune.io.values import listed, meaning, quoted
from svmtune.kernels.catalogue import family
from svmtune.kernels.points import Measure
from svmtune.svm.formulation import Classification, ClassWeight, Formulation, Regression
from svmtune.tuning.config import SearchConfig
from svmtune.tuning.data import CVData
from svmtune.tuning.folds import KFolds, Samples
from svmtune.tuning.metrics import ABOUT_ONE_CLASS, Metrics, PositiveScorer, Predictions
from svmtune.tuning.result import SearchResult
from svmtune.tuning.running import Listener
from svmtune.tuning.search import tune

_MOST_PLAIN_CLASSES = 20
_FEWEST_ROWS_OF_A_CLASS = 5

_MAX_GRID_VALUES = 1000


def pick_formulation(y: np.ndarray, task: TaskName, n_folds: int, where: str) -> type[Formulation]:
    """Classification or regression, if the target is fit for it."""
    labels, counts = np.unique(y, return_counts=True)
    is_measured = (
        _looks_measured(labels, counts) if task is TaskName.auto else task is TaskName.regression
    )
    if is_measured and y.dtype.kind not in "biuf":
        raise ValueError(f"{where}: regression needs a target of numbers, not {listed(labels)}.")
    if len(labels) == 1:
        kind = "value" if is_measured else "class"
        raise ValueError(f"{where}: there is only one {kind}, {listed(labels)}; an SVM needs two.")
    if not is_measured:
        _check_classes(labels, counts, n_folds, where)
        return Classification
    if len(y) < 2 * n_folds:
        raise ValueError(f"{where}: there are only {len(y)} rows, too few for --cv {n_folds}.")
    return Regression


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
    """The class that some text names, or None."""
    return {meaning(str(label)): label for label in classes.tolist()}.get(meaning(text.strip()))


def positive_class(options: Searching, classes: np.ndarray | None) -> Any:
    """The class that the metric is about, or None if it is not about one class of two."""
    if classes is None or len(classes) > 2 or options.scoring not in ABOUT_ONE_CLASS:
        if options.positive is not None:
            raise ValueError("--positive is for two classes and a --scoring such as f1 or recall.")
        return None
    if options.positive is None:
        return classes.tolist()[-1]
    if (label := label_named(options.positive, classes)) is None:
        raise ValueError(f"--positive is one of {listed(classes)}; got {quoted(options.positive)}.")
    return label


def check_test_rows(metrics: Metrics, truth: np.ndarray, classes: np.ndarray | None) -> None:
    """Refuse test rows that the metric cannot score, by trying it on made-up predictions."""
    ((name, metric),) = metrics.items()
    unseen = truth[:0] if classes is None else np.setdiff1d(truth, classes)

    def refuse(reason: object) -> NoReturn:
        raise ValueError(f"The test rows cannot be scored by {name}: {reason}") from None

    def decisions() -> np.ndarray:
        if len(unseen):
            raise ValueError(f"the model has no margin for the class {listed(unseen)}.")
        is_own = (truth[:, None] == classes).astype(float)
        return is_own[:, 1] if is_own.shape[1] == 2 else is_own

    if name in ABOUT_ONE_CLASS and len(unseen):
        refuse(f"it is for two classes, and they also have {listed(unseen)}.")
    mixed = np.roll(truth, 1)  # Some metrics are undefined where nothing is wrong.

    def probabilities() -> np.ndarray:
        decisions()
        count = 1 if classes is None else len(classes)
        return np.full((len(truth), count), 1 / count)

    samples = Samples(truth[:, None], truth)
    predicted = Predictions(samples, slice(None), classes, lambda: mixed, decisions, probabilities)
    try:
        with warnings.catch_warnings(action="ignore"):
            score = metric(predicted)
    except ValueError as error:
        refuse(error)
    if math.isnan(score):
        refuse("they are too few, or lack a class.")


@dataclass(frozen=True)
class Method:
    """The estimator that does what a command does, and the parameters that are its own."""

    name: str  # For the summary.
    estimator: str  # Its class, less "SVC" or "SVR".
    params: dict[str, Any]

    @classmethod
    def of(cls, own: Tune | Discover, searching: Searching) -> "Method":
        powers = {
            "C": ("--log2c", searching.log2c),
            "gamma": ("--log2g", getattr(own, "log2g", None)),
        }
        space = {
            name: _powers_of_two(*given) for name, given in powers.items() if given[1] is not None
        }
        if isinstance(own, Tune):
            if family(own.kernel).measure is Measure.GIVEN:
                raise ValueError(
                    "--kernel precomputed is for the library; the command reads features."
                )
            search = own.search.value if own.search else "grid" if space else "npso"
            return cls(
                search, "Tuned", {"kernel": own.kernel, "search": search, "space": space or None}
            )
        from svmtune.discovery.methods import Settings

        given = {name: getattr(value, "value", value) for name, value in vars(own).items()}
        chosen = Settings(**{name: value for name, value in given.items() if value is not None})
        name = f"{chosen.controller} controller, {chosen.grammar} grammar"
        return cls(name, "KernelSearch", vars(chosen) | {"space": space or None})

    def search(self, config: SearchConfig, data: CVData, listener: Listener) -> SearchResult:
        if "kernel" in self.params:
            return tune(config, data, listener)
        from svmtune.discovery.discoverer import discover
        from svmtune.discovery.methods import Settings

        return discover(config, data, listener, Settings.of(self.params))


def estimator_params(
    dataset: Dataset, formulation: type[Formulation], method: Method, options: Searching
) -> dict[str, Any]:
    """The options as the parameters of the method's estimator. The model file keeps these."""
    strata = formulation.strata(dataset.y)
    positive = positive_class(options, None if strata is None else np.unique(strata))
    params = method.params | {
        "cv": KFolds(options.cv, strata, dataset.groups, options.seed, shuffles_first=True),
        "scoring": options.scoring
        if positive is None
        else PositiveScorer(str(options.scoring), positive),
        "refit": True,
        "scale": None if options.scale is ScaleName.none else options.scale.value,
        "return_train_score": False,
        "error_score": np.nan,
        "random_state": options.seed,
        "device": options.device.value,
    }
    for name in ("tol", "time_limit", "checkpoint", "n_jobs", "memory_limit", "cluster"):
        params[name] = getattr(options, name)
    if strata is not None:
        params["class_weight"] = _class_weight(options.class_weight, strata)
        params["calibration"] = options.calibration and options.calibration.value
    elif options.class_weight or options.calibration:
        raise ValueError(
            "--class-weight and --calibration are for classification, and this is regression."
        )
    return params


def configure(
    dataset: Dataset, formulation: type[Formulation], params: dict[str, Any]
) -> tuple[SearchConfig, CVData]:
    """What the estimator with these parameters would search, and on what."""
    (X, encoder), y = for_search(dataset.schema, dataset.X), dataset.y
    config = SearchConfig.of(formulation, params, encoder)
    y = y.astype(float) if formulation.strata(y) is None else y
    return config, CVData.of(config, Samples(X, y, groups=dataset.groups), params["cv"])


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
