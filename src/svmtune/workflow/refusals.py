"""The combinations that cannot work. Each is refused before any work is done."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from svmtune.data.folds import LEAVE_ONE_OUT, is_leave_one_out
from svmtune.data.samples import Samples
from svmtune.features.encoding import needs_encoding
from svmtune.kernels.learned import LEARNED
from svmtune.messages import option
from svmtune.search.space import PREPROCESSOR
from svmtune.svm.formulation import Formulation
from svmtune.svm.variants import OneClass
from svmtune.tuning.scorers import needs_probabilities
from svmtune.tuning.spaces import grids_in, listed_in
from svmtune.workflow.settings import Settings

# The traits that a run has, each with the words that name it in a message.
Traits = dict[str, str]

_OF_CLASSES = ("class weights", "calibration", "threshold")
# Each row has a trait, the traits that cannot be used with it, and the reason or the remedy.
REFUSED: list[tuple[str, tuple[str, ...], str]] = [
    ("regression", (*_OF_CLASSES, "positive class"), "The target has no classes."),
    (
        "several targets",
        ("formula search", "select", *_OF_CLASSES, "positive class", "size limit", "nu"),
        "Train a model for each target.",
    ),
    (
        "one class",
        ("formula search", "learned kernel", "feature weights", "select", *_OF_CLASSES),
        "It trains on the inliers alone, so it has no target to learn from.",
    ),
    (
        "synthetic outliers",
        ("text or gaps", "sparse rows", "preprocessor", "pca", "precomputed"),
        "Making them up takes dense rows of numbers, with no text and no gaps. Label real ones.",
    ),
    (
        "synthetic outliers",
        ("nested", "permutations", "leave-one-out", "out-of-fold"),
        "Label some real outliers.",
    ),
    (
        "precomputed",
        ("preprocessor", "select", "pca", "feature weights", "size limit", "approximate"),
        "It has no features.",
    ),
    ("precomputed", ("other kernels",), "X is either a kernel matrix or features."),
    (
        "column kinds",
        ("preprocessor", "precomputed", "sparse rows"),
        "svmtune types the columns only of a table that it encodes itself.",
    ),
    ("time", ("groups", "splitter", "leave-one-out"), "The order of time decides the folds."),
    ("time", ("precomputed", "images"), "There is no column to take the time from."),
    ("size limit", ("probability metric",), "The small models of the folds are not calibrated."),
    ("size limit", ("refit function",), "The size limit picks the winner."),
    ("select or pca", ("searched features",), "Only the number of features is searched then."),
    ("nu", ("loss",), "Only an SVM with C has a choice of loss."),
    ("one class", ("loss",), "Only an SVM with C has a choice of loss."),
    ("one class", ("local",), "Each cell would accept its own rows, however rare they are."),
    ("cuda", ("nu", "one class", "several targets", "approximate", "cluster"), "Use the CPU."),
    ("permutations", ("leave-one-out",), "The test needs a score for each fold."),
    ("permutations", ("pooled scores",), "The test needs a score for each fold."),
]


def refuse(traits: Traits) -> None:
    """Raise a ValueError if any two of the traits cannot be used together."""
    for trait, others, reason in REFUSED:
        if trait in traits and (found := [traits[other] for other in others if other in traits]):
            words = " and ".join(found)
            # Plain words begin the sentence with a capital, and an option keeps its spelling.
            words = words[0].upper() + words[1:] if " " in found[0] else words
            raise ValueError(f"{words} cannot be used with {traits[trait]}. {reason}")


def traits_of(settings: Settings, task: type[Formulation], samples: Samples) -> Traits:
    """The traits that follow from the settings and the samples.

    A run gains "pooled scores", "nested" and "permutations" later, if it has them. A loss that
    the task lacks is refused at once.
    """
    losses = _checked_losses(settings, task)
    if not isinstance(settings.time, str | Integral | None):
        raise ValueError(f"{option('time')} must be a column's name or position, 'auto' or None.")
    searched = {name for grid in grids_in(settings.space) for name in grid}
    kernels = {kernel == "precomputed" for kernel in (settings.kernel, *settings.kernels)}
    asks_probabilities = needs_probabilities(settings.scoring)
    is_one_class, has_several = task is OneClass, samples.y.ndim > 1
    reductions = [option(name) for name in ("select", "pca") if getattr(settings, name) is not None]
    of_features = sorted(n for n in searched if n == "scale" or str(n).startswith(PREPROCESSOR))
    is_table = samples.is_table and not settings.preprocessor

    def given(name: str) -> tuple[bool, str]:
        return getattr(settings, name) is not None, option(name)

    def set_to(name: str, value: str) -> tuple[bool, str]:
        return getattr(settings, name) == value, option(name, value)

    candidates = {
        "regression": (task.task == "regression" and not has_several, "regression"),
        "several targets": (has_several, "several targets"),
        "one class": (is_one_class, "a one-class SVM"),
        "synthetic outliers": (has_synthetic_outliers(task, samples.y), "made-up outliers"),
        "nu": (not is_one_class and (settings.has_nu or "nu" in task.parameters), "nu"),
        "text or gaps": (is_table and needs_encoding(samples.schema, samples.X), "text or gaps"),
        "sparse rows": (sparse.issparse(samples.X), "sparse rows"),
        "formula search": (settings.kernel is None, "a formula search"),
        "learned kernel": (LEARNED in settings.kernels, option("kernel", LEARNED)),
        "precomputed": (True in kernels, "a precomputed kernel"),
        "other kernels": (False in kernels, "other kernels"),
        "feature weights": (any(listed_in(settings.space, "feature_weights")), "feature_weights"),
        "preprocessor": given("preprocessor"),
        "column kinds": (bool(settings.column_kinds), option("column_kinds")),
        "select": given("select"),
        "pca": given("pca"),
        "select or pca": (bool(reductions), " and ".join(reductions)),
        "searched features": (bool(of_features), f"a search over {' and '.join(of_features)}"),
        "loss": (bool(losses), option("loss")),
        "class weights": given("class_weight"),
        "calibration": (
            bool(settings.calibration) or (asks_probabilities and has_several),
            option("calibration"),
        ),
        "probability metric": (asks_probabilities, "a metric of probabilities"),
        "threshold": given("threshold"),
        "positive class": given("pos_label"),
        "size limit": given("max_support_vectors"),
        "refit function": (callable(settings.refit), f"a function for {option('refit')}"),
        "leave-one-out": (is_leave_one_out(settings.cv), option("cv", LEAVE_ONE_OUT)),
        "time": (settings.time not in ("auto", None), option("time")),
        "groups": (samples.groups is not None and not samples.has_found_groups, option("groups")),
        "splitter": (
            not isinstance(settings.cv, Integral | str | None),
            f"a splitter for {option('cv')}",
        ),
        "images": (bool(samples.schema.images), "the pixels of images"),
        "out-of-fold": (settings.return_out_of_fold, option("return_out_of_fold")),
        "approximate": (
            settings.solver in ("low-rank", "local"),
            option("solver", settings.solver),
        ),
        "local": set_to("solver", "local"),
        "cuda": set_to("device", "cuda"),
        "cluster": given("cluster"),
    }
    return {trait: words for trait, (holds, words) in candidates.items() if holds}


def _checked_losses(settings: Settings, task: type[Formulation]) -> list[Any]:
    for loss in settings.losses if task is not OneClass else ():
        if not (isinstance(loss, str) and loss in task.losses):
            names = " or ".join(map(repr, task.losses))
            raise ValueError(f"{option('loss')} must be {names} for {task.task}; got {loss!r}.")
    return settings.losses


def check_positive(pos_label: Any, labels: np.ndarray | None) -> None:
    """Refuse a positive class that the target lacks, even if no metric would look for it."""
    if pos_label is not None and labels is not None and pos_label not in labels.tolist():
        raise ValueError(
            f"{option('pos_label')} must be one of {labels.tolist()}; got {pos_label!r}."
        )


def has_synthetic_outliers(task: type[Formulation], y: np.ndarray) -> bool:
    """Whether a one-class search has no labelled outliers, and so is scored on made-up ones."""
    return task is OneClass and bool((y > 0).all())
