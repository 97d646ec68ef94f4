"""Translates the options of `tune` and `discover` into the workflow's settings."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from svmtune.cli.options import Discover, Outputs, ScaleName, Searching, TaskName, Tune
from svmtune.cli.space import grids_of, powers_of_two, settings_in, sizes_in, split_list
from svmtune.data.categories import matcher
from svmtune.data.folds import LEAVE_ONE_OUT
from svmtune.data.schema import Schema
from svmtune.data.values import as_number
from svmtune.discovery.methods import FormulaSettings
from svmtune.kernels.catalogue import family
from svmtune.kernels.points import Measure
from svmtune.messages import errors_naming, listed, quoted
from svmtune.search.grid import Grid
from svmtune.search.space import Range
from svmtune.search.strategy import Strategy
from svmtune.svm.formulation import ClassWeight
from svmtune.tuning.auto import AUTO
from svmtune.tuning.metrics import ABOUT_ONE_CLASS
from svmtune.tuning.spaces import grids_in
from svmtune.workflow.plan import strategy_named
from svmtune.workflow.settings import Settings

_SAME_NAMES = (
    "loss",
    "tol",
    "return_train_score",
    "time_limit",
    "checkpoint",
    "n_jobs",
    "memory_limit",
    "cluster",
)


def search_settings(method: Tune | Discover, options: Searching, outputs: Outputs) -> Settings:
    """The settings, apart from those that name classes, which `with_classes` adds."""
    if options.leave_one_out and options.cv is not None:
        raise ValueError("--cv cannot be used with --leave-one-out, which sets the folds itself.")
    powers = {"C": ("--log2c", options.log2c), "gamma": ("--log2g", getattr(method, "log2g", None))}
    axes: dict[str, tuple[str, Any]] = {
        name: (flag, powers_of_two(flag, text))
        for name, (flag, text) in powers.items()
        if text is not None
    }
    if isinstance(method, Tune):
        own = _tuning_settings(method, has_powers=bool(axes))
        if len(kernels := split_list(method.kernel)) > 1:
            axes["kernel"] = "--kernel", kernels
    else:
        own = _formula_settings(method)
    grids = grids_of(options.space or (), axes)
    for kernel in (own["kernel"], *(each for grid in grids for each in _listed(grid, "kernel"))):
        if kernel not in (None, AUTO) and family(kernel).measure is Measure.GIVEN:
            raise ValueError("--kernel precomputed is for the library; the command reads features.")
    names = scoring_names(options.scoring)
    return Settings(
        **own,
        **{name: getattr(options, name) for name in _SAME_NAMES},
        space=grids if len(grids) > 1 else grids[0] or None,
        cv=LEAVE_ONE_OUT if options.leave_one_out else options.cv or Settings.cv,
        shuffle=not options.no_shuffle,
        clean=not options.no_clean,
        scoring=names if len(names) > 1 else next(iter(names), None),
        refit=names[0] if len(names) > 1 else True,
        return_out_of_fold=outputs.out_of_fold is not None,
        scale=None if options.scale is ScaleName.none else options.scale.value,
        calibration=options.calibration.value if options.calibration else None,
        threshold=threshold_of(options.threshold),
        random_state=options.seed,
        device=options.device.value,
    )


def with_classes(
    settings: Settings, options: Searching, classes: np.ndarray | None, usual_positive: Any
) -> Settings:
    """Add the settings that name classes, with the labels as the data has them."""
    if classes is None:  # The workflow refuses these where they do not apply.
        return replace(settings, class_weight=options.class_weight, pos_label=options.positive)
    positive = positive_class(options.positive, classes)
    is_needed = (
        ABOUT_ONE_CLASS.keys() & scoring_names(options.scoring) or settings.threshold is not None
    )
    is_one_class = options.task is TaskName.one_class
    if positive is None and (is_one_class or (is_needed and len(classes) == 2)):
        positive = usual_positive
    grids = [dict(grid) for grid in grids_in(settings.space)]
    for grid in grids:
        if weightings := _listed(grid, "class_weight"):
            grid["class_weight"] = [_class_weight(each, classes) for each in weightings]
    return replace(
        settings,
        space=grids if len(grids) > 1 else grids[0] or None,
        class_weight=_class_weight(options.class_weight, classes),
        pos_label=positive,
    )


def with_time(settings: Settings, options: Searching, schema: Schema) -> Settings:
    """Add --time, which counts a file's columns from 1, where the library counts the features."""
    if options.time is None:
        return settings
    text = options.time.strip()
    if text in (schema.names or ()) or not text.isdecimal():
        return replace(settings, time=None if text == "none" else text)
    if schema.first_index is not None:
        feature = int(text) - schema.first_index
    else:
        aside = [column.position + 1 for column in schema.set_aside]
        feature = -1 if int(text) in aside else int(text) - 1 - sum(p < int(text) for p in aside)
    if not 0 <= feature < schema.n_features:
        raise ValueError(f"--time {text} names none of the features.")
    return replace(settings, time=schema.names[feature] if schema.names else feature)


def search_name(method: Tune | Discover, settings: Settings) -> str:
    """What the summary calls the search."""
    if isinstance(method, Discover):
        return f"{settings.controller} controller, {settings.grammar} grammar"
    if method.search:
        return method.search.value
    return "grid" if isinstance(strategy_named(settings.search), Grid) else "npso"


def scoring_names(text: str | None) -> list[str]:
    return [] if text is None else [*dict.fromkeys(split_list(text))]


def _tuning_settings(method: Tune, has_powers: bool) -> dict[str, Any]:
    search: str | Strategy = (
        method.search.value if method.search else "grid" if has_powers else "npso"
    )
    if method.search_param:
        with errors_naming("--search-param"):
            search = strategy_named(search).set_params(**settings_in(method.search_param))
    return {
        "kernel": split_list(method.kernel)[0],
        "search": search,
        "solver": method.solver.value,
        "rank": method.rank,
        "max_support_vectors": method.max_support_vectors,
        "select": sizes_in("--select", method.select),
        "pca": sizes_in("--pca", method.pca),
    }


def _formula_settings(method: Discover) -> dict[str, Any]:
    given = {n: getattr(v, "value", v) for n, v in vars(method).items() if v is not None}
    if method.image_shape is not None:
        if not (sides := re.fullmatch(r"(\d{1,9})[x,](\d{1,9})", method.image_shape)):
            raise ValueError(f"--image-shape is such as 28x28; got {quoted(method.image_shape)}.")
        given["image_shape"] = tuple(map(int, sides.groups()))
    return {"kernel": None} | vars(FormulaSettings(**given))


def label_named(text: str, classes: np.ndarray) -> Any:
    """The class that some text names, or None."""
    place = matcher([*map(str, classes.tolist())])(text.strip())
    return None if place is None else classes.tolist()[place]


def positive_class(text: str | None, classes: np.ndarray | None) -> Any:
    """The class that --positive names, or None if it is not given."""
    if text is None:
        return None
    if classes is None or len(classes) > 2:
        raise ValueError("--positive is for a target of two classes.")
    if (label := label_named(text, classes)) is None:
        raise ValueError(f"--positive is one of {listed(classes)}; got {quoted(text)}.")
    return label


def threshold_of(text: str | None) -> float | str | None:
    return text if text is None or (number := as_number(text)) is None else number


def _listed(grid: Mapping[str, Any], name: str) -> list[Any]:
    if isinstance(values := grid.get(name, []), Range):
        raise ValueError(f"--space takes a list of choices for {name}, not a range.")
    return values


def _class_weight(given: Any, classes: np.ndarray) -> ClassWeight:
    """Read class weights from pairs such as "yes=5,no=1", or from a dict of JSON."""
    if given is None or given == "balanced":
        return given
    weights = {}
    pairs = [f"{k}={v}" for k, v in given.items()] if isinstance(given, dict) else None
    for pair in pairs or str(given).split(","):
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
