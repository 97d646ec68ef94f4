"""From a data set and options to a plan, and the search that runs it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from svmtune.cli.options import Discover, ScaleName, Searching, Tune
from svmtune.cli.scoring import choose_metrics, label_named
from svmtune.evaluation.folds import KFolds
from svmtune.evaluation.samples import Samples
from svmtune.files.data.dataset import Dataset
from svmtune.files.data.encoding import TableEncoding, needs_encoding
from svmtune.files.data.schema import Schema
from svmtune.files.data.values import listed, quoted
from svmtune.kernels.catalogue import family
from svmtune.kernels.kernel import Measure
from svmtune.model.weights import ClassWeight
from svmtune.runtime.resources import Resources
from svmtune.tuning.progress import Listener
from svmtune.tuning.recipe import Recipe
from svmtune.tuning.study import Plan, start_clock
from svmtune.tuning.tuner import Tuning, tune

# Above this, distances of their own for each fold would take gigabytes.
PER_FOLD_ENCODING_ROWS = 8000
_MAX_GRID_VALUES = 1000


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
    from svmtune.discovery.settings import Settings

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
