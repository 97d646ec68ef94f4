"""The first part of the workflow: checks the settings, and prepares the data and the folds."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from svmtune.arguments import check_flag, is_whole
from svmtune.data.folded import FoldedSamples
from svmtune.data.folds import Splitter, choose_splitter
from svmtune.data.samples import Samples
from svmtune.features.encoding import (
    PER_FOLD_ENCODING_ROWS,
    TablePreprocessor,
    needs_encoding,
)
from svmtune.features.reduction import Reduction, sizes_to_search
from svmtune.features.scaling import resolve_scale
from svmtune.features.steps import Steps
from svmtune.kernels.builtin import checked_tol
from svmtune.kernels.learned import LEARNED
from svmtune.runtime.resources import Resources
from svmtune.runtime.threads import Deadline
from svmtune.search.grid import Grid
from svmtune.search.nested_swarm import NestedSwarm
from svmtune.search.random_search import RandomSearch
from svmtune.search.space import PREPROCESSOR
from svmtune.search.strategy import Strategy
from svmtune.search.swarm import Swarm
from svmtune.svm.formulation import Classification, Formulation
from svmtune.svm.solvers import check_solver
from svmtune.svm.variants import Multilabel, variant_of
from svmtune.tuning.auto import AUTO, auto_space, suited_loss
from svmtune.tuning.checkpoint import CheckpointFolder
from svmtune.tuning.data import CVData
from svmtune.tuning.metrics import Metrics, is_of_margins
from svmtune.tuning.recipe import Recipe
from svmtune.tuning.request import Request
from svmtune.tuning.scorers import metrics_for
from svmtune.tuning.spaces import checked_space, grids_in
from svmtune.tuning.threshold import ThresholdRule
from svmtune.workflow.cleaning import cleaned
from svmtune.workflow.pooling import metrics_by_fold, metrics_to_pool, with_even_training
from svmtune.workflow.refusals import Traits, check_positive, refuse, traits_of
from svmtune.workflow.scores import check_rows
from svmtune.workflow.settings import Settings

STRATEGIES: dict[str, Callable[[], Strategy]] = {
    "npso": NestedSwarm,
    "pso": Swarm,
    "grid": Grid,
    "random": RandomSearch,
    "npso-paper": NestedSwarm.paper,
    "pso-paper": Swarm.paper,
}


@dataclass(frozen=True)
class Plan:
    """A run that is ready to start."""

    samples: Samples  # The values as they were given, with the checks' findings and remedies.
    settings: Settings
    task: type[Formulation]  # Classification, Regression or OneClass.
    traits: Traits
    first_steps: Steps  # Fitted once, to all the rows. `data` has been through them.
    data: CVData
    request: Request
    metrics: Metrics  # Those that the user asked for, the chief one first.
    pooled: list[str]  # Those of them that are scored on all folds together.
    threshold: ThresholdRule | None

    @property
    def metric(self) -> str:
        return next(iter(self.metrics))

    @property
    def needs_every_row(self) -> bool:
        """Whether each row must be predicted by a fold that held it out."""
        return bool(self.settings.return_out_of_fold or self.pooled)


def prepare(samples: Samples, settings: Settings, task: type[Formulation]) -> Plan:
    """Plan a run, or raise a ValueError that says why it cannot work. It starts the time limit."""
    deadline = _deadline(settings.time_limit)
    if isinstance(settings.cv, Iterator):  # The checks look at the folds too.
        settings = replace(settings, cv=[*settings.cv])
    samples = checked(samples, settings, task)
    refuse(traits := traits_of(settings, task, samples))
    if "synthetic outliers" in traits:
        provenance = {**samples.schema.provenance, "scored_against": "made-up outliers"}
        samples = replace(samples, schema=replace(samples.schema, provenance=provenance))
    formulation = _formulation(samples, settings, task)
    splitter = splitter_for(settings.cv, samples, settings, task)
    first_steps, searched, encoded = _with_encoding(samples, settings, task)
    data = CVData.of(encoded, splitter, formulation, settings.kernel == "precomputed")
    if "synthetic outliers" in traits:
        data = data.with_synthetic_outliers(settings.random_state)
    if "select or pca" in traits:
        searched = _with_reduction(searched, data)
    if _suits_squared_hinge(searched, data):
        searched = replace(searched, loss="squared_hinge")
    request = _request(searched, formulation, deadline)
    check_positive(settings.pos_label, data.formulation.labels)
    threshold = ThresholdRule.of(settings.threshold, settings.pos_label, request.is_calibrated)
    if threshold:
        threshold.positive(np.asarray(data.formulation.labels))
    metrics = request.metrics
    if pooled := metrics_to_pool(metrics, data):
        if any(map(is_of_margins, pooled)):
            data = with_even_training(data, settings.random_state)
        traits["pooled scores"] = f"a pooled {pooled[0]}"
        request = replace(request, metrics=metrics_by_fold(metrics, pooled, formulation))
        pooled_metrics = {name: metrics[name] for name in pooled}
        check_rows(pooled_metrics, data.samples, data.formulation.labels, "held-out")
    if pooled or samples.times is not None:  # The periods of time differ, so each one counts.
        request = replace(request, may_skip_folds=False)
    data.deadline = deadline
    data.check(request)
    return Plan(
        samples=samples,
        settings=settings,
        task=task,
        traits=traits,
        first_steps=first_steps,
        data=data,
        request=request,
        metrics=metrics,
        pooled=pooled,
        threshold=threshold,
    )


def checked(samples: Samples, settings: Settings, task: type[Formulation]) -> Samples:
    """The samples with the checks' findings and remedies, which any part of them then keeps to."""
    if samples.findings is not None:
        return samples
    traits = traits_of(settings, task, samples)
    traits.pop("text or gaps", None)  # The checks may drop the only column that has them.
    refuse(traits)
    formulation = _formulation(samples, settings, task)
    splitter = splitter_for(settings.cv, samples, settings, task)
    as_given = FoldedSamples.of(samples, splitter, formulation, settings.kernel == "precomputed")
    return cleaned(samples, settings, as_given)


def check_settings(samples: Samples, settings: Settings, task: type[Formulation]) -> None:
    """Refuse what `prepare` would, as far as that shows before the features are computed."""
    refuse(traits_of(settings, task, samples))
    request = _request(
        settings, _formulation(samples, settings, task), _deadline(settings.time_limit)
    )
    ThresholdRule.of(settings.threshold, settings.pos_label, request.is_calibrated)


def splitter_for(
    cv: Any, samples: Samples, settings: Settings, task: type[Formulation]
) -> Splitter:
    strata = task.strata(samples.y) if samples.y.ndim == 1 else None
    return choose_splitter(
        cv, samples, strata, shuffle=settings.shuffle, seed=settings.random_state
    )


def strategy_named(search: Any) -> Strategy:
    if isinstance(search, Strategy):
        return search
    if not isinstance(search, str) or search not in STRATEGIES:
        names = ", ".join(STRATEGIES)
        raise ValueError(f"search must be one of {names}, or a strategy object; got {search!r}.")
    return STRATEGIES[search]()


def _formulation(
    samples: Samples, settings: Settings, task: type[Formulation]
) -> type[Formulation]:
    return variant_of(task, samples.y, has_nu=settings.has_nu)


def _with_encoding(
    samples: Samples, settings: Settings, task: type[Formulation]
) -> tuple[Steps, Settings, Samples]:
    """Decide whether a table is encoded once, or by each fold.

    Return any step that was fitted now, and the settings and the samples for the folds.
    """
    schema = samples.schema
    if settings.preprocessor or not (samples.is_table or schema.dropped or schema.gap_codes):
        return (), settings, samples
    table = TablePreprocessor(
        rescales=samples.is_table and settings.rescales_table,
        is_regression=task.task == "regression",
    )
    if table.rescales and schema.free_text:
        settings = replace(settings, scale=None)
    is_small = len(samples) <= PER_FOLD_ENCODING_ROWS and not schema.sparse
    if (is_needed := needs_encoding(schema, samples.X)) and is_small:
        return (), replace(settings, preprocessor=table), samples
    # A table without text or gaps gets the step too, since later rows may have gaps to fill.
    rows = samples.counted_rows
    encoding = table.encoding(samples if len(rows) == len(samples) else samples.take(rows))
    if encoding.logarithms and is_small:
        return (), replace(settings, preprocessor=table), samples
    if not (is_needed or schema.dropped or encoding.logarithms):
        return (encoding,), settings, samples
    # A user's scorer gets the rows as they were given.
    frame = samples.X if samples.origin == "array" and samples.frame is None else samples.frame
    return (encoding,), settings, replace(samples, X=encoding(samples.X), frame=frame)


def _suits_squared_hinge(settings: Settings, data: CVData) -> bool:
    """Whether it is the default search of a linear classifier on words, or on any sparse rows."""
    is_free = settings.kernel == "linear" and settings.search == "npso" and not settings.space
    has_words = sparse.issparse(data.samples.X) or bool(data.samples.schema.free_text)
    return is_free and has_words and not settings.loss and data.kind in (Classification, Multilabel)


def _with_reduction(settings: Settings, data: CVData) -> Settings:
    """Turn `select` and `pca` into a preprocessor, and their sizes into axes of the space."""
    first, samples = settings.preprocessor, data.samples
    features = first.fit(samples, {})[0] if first else samples.X
    n_rows = min(len(train) for train, _ in data.splits)
    sizes = sizes_to_search(settings.select, settings.pca, n_rows, features.shape[1])
    reduction = Reduction(
        first=first,
        scale=resolve_scale(settings.scale, settings.kernel, features),
        has_classes=data.formulation.labels is not None,
        largest={name: max(values) for name, values in sizes.items()},
    )
    axes = {PREPROCESSOR + name: values for name, values in sizes.items()}
    space = [{**grid, **axes} for grid in grids_in(settings.space)]
    # If the features were scaled again, the faintest components would count as much as the first.
    return replace(settings, preprocessor=reduction, space=space, scale=None)


def _request(
    settings: Settings, formulation: type[Formulation], deadline: Deadline | None
) -> Request:
    _check_values(settings)
    is_auto = settings.is_auto and formulation.task != "one-class"
    kernel = "rbf" if settings.kernel == AUTO else settings.kernel
    strategy = strategy_named(settings.search)
    metrics = metrics_for(settings.scoring, settings.refit, formulation, settings.pos_label)
    space, loss, metric = settings.space, settings.loss, next(iter(metrics))
    if is_auto:
        space = auto_space(space, loss or suited_loss(formulation, metric))
    elif LEARNED in settings.kernels and "nu" not in formulation.parameters:
        loss = loss or suited_loss(formulation, metric)
    subspaces, choices = checked_space(
        space=space,
        kernel=kernel,
        formulation=formulation,
        preprocessor_names=settings.preprocessor.parameters if settings.preprocessor else (),
        is_grid=isinstance(strategy, Grid),
    )
    recipe = Recipe(
        formulation=formulation,
        kernel=kernel or "rbf",  # A formula search begins with the RBF kernel.
        scale=settings.scale,
        class_weight=settings.class_weight,
        loss=loss,
        preprocessor=settings.preprocessor,
        choices=choices,
    )
    can_calibrate = formulation.task == "classification"
    limit = settings.max_support_vectors
    has_usual_folds = is_whole(settings.cv) and settings.cv == Settings.cv
    return Request(
        recipe=recipe,
        strategy=strategy,
        subspaces=subspaces,
        is_auto=is_auto,
        metrics=metrics,
        is_calibrated=can_calibrate and settings.wants_probabilities,
        return_train_score=bool(settings.return_train_score),
        needs_every_score=callable(settings.refit),
        raises_errors=settings.error_score == "raise",
        tol=checked_tol(settings.tol),
        solver="exact" if kernel is None else settings.solver,
        rank=None if settings.rank is None else int(settings.rank),
        may_skip_folds=has_usual_folds and not settings.return_out_of_fold,
        max_support_vectors=None if limit is None else int(limit),
        seed=settings.random_state,
        deadline=deadline,
        resources=Resources(
            n_jobs=settings.n_jobs,
            memory_limit=settings.memory_limit,
            device=settings.device,
            cluster=settings.cluster,
        ),
        checkpoint=None if settings.checkpoint is None else CheckpointFolder(settings.checkpoint),
    )


def _check_values(settings: Settings) -> None:
    """Refuse the values that mean nothing, where nothing else looks at them before the search."""
    for name in ("shuffle", "return_train_score", "return_out_of_fold"):
        check_flag(name, getattr(settings, name))
    if settings.calibration not in (None, "sigmoid"):
        raise ValueError(f"calibration must be 'sigmoid' or None; got {settings.calibration!r}.")
    if not (isinstance(settings.error_score, Real) or settings.error_score == "raise"):
        raise ValueError(f"error_score must be 'raise' or a number; got {settings.error_score!r}.")
    limit = settings.max_support_vectors
    if limit is not None and not (is_whole(limit) and int(limit) > 0):
        raise ValueError(f"max_support_vectors must be a whole number above 0; got {limit!r}.")
    check_solver(settings.solver, settings.rank)
    _ = settings.formula_settings  # They check themselves.


def _deadline(time_limit: Any) -> Deadline | None:
    if time_limit is None:
        return None
    if not (isinstance(time_limit, Real) and 0 < float(time_limit) <= math.inf):
        raise ValueError(f"time_limit must be a number of seconds above 0; got {time_limit!r}.")
    return Deadline(float(time_limit))
