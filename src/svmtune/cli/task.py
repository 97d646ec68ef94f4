"""Picks the task for a file's target, and refuses a target that does not suit it."""

import re
import warnings
from dataclasses import replace

import numpy as np

from svmtune.cli.options import Searching, TaskName
from svmtune.cli.settings import scoring_names
from svmtune.data.samples import Samples
from svmtune.data.schema import Dataset
from svmtune.data.targets import as_one_class
from svmtune.data.whole_targets import are_measurements, are_mostly_rare
from svmtune.messages import errors_naming, listed, quoted
from svmtune.svm.formulation import Classification, Formulation, Regression
from svmtune.svm.variants import OneClass
from svmtune.workflow.settings import Settings

_REGRESSION_METRICS = (
    "r2",
    "explained_",
    "neg_mean_",
    "neg_median_",
    "neg_root_",
    "neg_max_",
    "max_",
    "d2_absolute",
)


def with_task(data: Dataset, options: Searching, where: str) -> tuple[Dataset, type[Formulation]]:
    """Return the data with y as its task takes it, and that task."""
    n_folds, y = 2 if options.leave_one_out else options.cv or Settings.cv, data.y
    if options.task is TaskName.one_class:
        with errors_naming(where):
            if y.ndim > 1:
                raise ValueError("--task one-class takes one --target, or none.")
            data = as_one_class(data, options.outlier or ())
            if (n_inliers := (data.y > 0).sum()) < 2 * n_folds:
                raise ValueError(f"there are only {n_inliers} inliers, too few for --cv {n_folds}.")
            if 0 < (n_outliers := (data.y < 0).sum()) < n_folds:
                raise ValueError(
                    f"there are only {n_outliers} outliers, too few for --cv {n_folds}."
                )
        return data, OneClass
    if y.ndim == 1:
        task = options.task
        if task is TaskName.regression and y.dtype.kind == "U" and np.strings.isdecimal(y).all():
            y = y.astype(float)  # Leading zeros made them look like codes.
            data = replace(data, y=y, schema=replace(data.schema, labels=()))
        if (spelled := data.spelled_y) is not None and _are_classes(spelled, task, options):
            labels, y = tuple(np.unique(spelled).tolist()), spelled
            data = replace(data, y=y, schema=replace(data.schema, labels=labels))
        if task is TaskName.auto:
            task = TaskName.regression if _is_measured(data, options) else TaskName.classification
        return data, pick_task(y, task, n_folds, where)
    is_multilabel = bool(data.schema.label_pairs) and options.task is not TaskName.regression
    if options.task is TaskName.classification and not is_multilabel:
        raise ValueError(f"{where}: as classes, several targets must each hold two values.")
    columns = data.schema.target_columns(y)
    for (name, values), codes in zip(columns, y.T, strict=True):
        column = codes if is_multilabel else np.array(values)
        pick_task(column, TaskName.regression, n_folds, f"{where}, target {quoted(name)}")
    if is_multilabel:
        return data, Classification
    y = np.column_stack([values for _, values in columns]).astype(float)
    return replace(data, y=y, schema=replace(data.schema, label_pairs=())), Regression


def pick_task(y: np.ndarray, task: TaskName, n_folds: int, where: str) -> type[Formulation]:
    """Classification or regression, if the target is fit for it."""
    labels, counts = np.unique(y, return_counts=True)
    is_measured = task is TaskName.regression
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


def _are_classes(spelled: np.ndarray, task: TaskName, options: Searching) -> bool:
    """Whether labels such as 1.1 and 1.10 number sections, and are not of mixed precision."""
    if task is not TaskName.auto or _asks_for_classes(options):
        return task is not TaskName.regression
    labels = np.unique(spelled).tolist()
    found = [re.fullmatch(r"\d+(?:\.(0|[1-9]\d*))?", label) for label in labels]
    # A section 1.50 would come with dozens of others.
    return all(each and int(each[1] or 0) < 10 + len(labels) for each in found)


def _is_measured(data: Dataset, options: Searching) -> bool:
    """Fractions are measurements. So are whole numbers that seldom repeat or look like amounts."""
    labels, counts = np.unique(data.y, return_counts=True)
    if labels.dtype.kind not in "iuf" or len(labels) <= 2:
        return False
    if labels.dtype.kind == "f" or are_mostly_rare(counts):
        return True
    if data.schema.images is not None or _asks_for_classes(options):
        return False
    return are_measurements(data.X, data.y, data.schema.non_numeric)


def _asks_for_classes(options: Searching) -> bool:
    """Whether any option is one that only a classifier takes."""
    given = options.class_weight, options.calibration, options.threshold, options.positive
    return (
        any(each is not None for each in given)
        or any("class_weight" in each for each in options.space or ())
        or not all(name.startswith(_REGRESSION_METRICS) for name in scoring_names(options.scoring))
    )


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


def samples_of(data: Dataset, task: type[Formulation]) -> Samples:
    return Samples(
        X=data.X,
        y=data.y.astype(float) if task is Regression else data.y,
        weights=data.weights,
        groups=data.groups,
        schema=data.schema,
        origin="file",
    )
