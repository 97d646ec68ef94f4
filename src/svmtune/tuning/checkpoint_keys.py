"""The keys under which a checkpoint files its jobs, in today's version and in the earlier ones."""

from collections.abc import Iterator
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from svmtune.data.fingerprint import fingerprint
from svmtune.features.scaling import NUMERIC, indicators
from svmtune.kernels.learned import FORMULA
from svmtune.kernels.points import Matrix, dense
from svmtune.runtime.threads import StoppedError
from svmtune.search.climb import Climb
from svmtune.search.job import Job
from svmtune.search.nested_swarm import NestedSwarm
from svmtune.svm.losses import is_squared
from svmtune.tuning.checkpoint import FeaturesKey
from svmtune.tuning.data import CVData
from svmtune.tuning.recipe import Recipe
from svmtune.tuning.request import Request
from svmtune.tuning.scoring import asks_for_probabilities
from svmtune.tuning.smooth_loss import smooth_loss_of
from svmtune.tuning.stage import Stage
from svmtune.wild import wild_cells


def checkpoint_key(request: Request, stage: Stage) -> str:
    """A fingerprint of all that a job's scores depend on, apart from the job itself.

    It says nothing of the strategy, the space, the seed or the schedule. So any search, in any
    release, reuses the jobs that it asks for, and a better search needs no new version.
    If the preprocessor is searched, or a map is learned, a job has features of its own: see
    `features_key_for` and `map_key_for`.
    """
    recipe = request.recipe
    has_features = not recipe.preprocessor_params
    settings = {
        "formulation": [recipe.formulation.task, *recipe.formulation.parameters],
        "scale": [recipe.scale, recipe.choices.get("scale")],
        "scales_per_fold": stage.scales_per_fold(replace(recipe, scale="standard")),
        "metrics": [*request.metrics],
        "train_scores": request.return_train_score,
        "smooth_loss": smooth_loss_of(request) if stage.is_coarse else None,
        "tol": stage.tol,
        "solver": [stage.solver.name, stage.solver.rank],
        "max_steps": stage.max_steps,
        "seen_by_feature_weights": None,  # The keys of stored checkpoints have it.
        "target_unit": f"{stage.data.formulation.unit:.6g}",  # That of `tol`.
    }
    if stage.by_ridge:
        settings["by_ridge"] = True
    if stage.fits_afresh:
        settings["fresh_fits"] = [stage.solver.cell_rows, stage.count, request.max_support_vectors]
    if is_squared(recipe.loss):  # A loss that the space lists is part of each job.
        settings["loss"] = recipe.loss
    # The name of a scaling does not say what it makes of these rows. Float32 drops its rounding.
    scaled = _some_features(request, stage.data).astype(np.float32) if has_features else None
    return fingerprint([settings, scaled, *_data_parts(request, stage.data, has_features)])


def _some_features(request: Request, data: CVData) -> Matrix:
    return data.shared_features(request.recipe)[:: len(data) // 64 + 1]


def features_key_for(request: Request, stage: Stage) -> FeaturesKey:
    """What fingerprints the output of a searched preprocessor, at each job's own values.

    Two preprocessors may agree at some values and not at others, so no one value can stand for all.
    """
    if not request.recipe.preprocessor_params:
        return lambda job: None
    known: dict[str, str] = {}

    def features_key(job: Job) -> str:
        recipe = request.recipe.at(job.params)
        if (values := repr(recipe.preprocessor_params)) not in known:
            known[values] = _key_or_failure(_features(recipe, stage.data))
        return known[values]

    return features_key


def map_key_for(request: Request, stage: Stage) -> FeaturesKey:
    """What fingerprints the maps that a job's folds learn.

    So no job is reused if the learner has changed, or the rows beyond the stage's that it saw.
    """
    known: dict[str, str] = {}

    def map_key(job: Job) -> str | None:
        if not (recipe := request.recipe.at(job.params)).learned_map:
            return None
        if recipe.features_key not in known:
            known[recipe.features_key] = _key_or_failure(_maps(recipe, stage.data))
        return known[recipe.features_key]

    return map_key


def _key_or_failure(parts: Iterator[Any]) -> str:
    try:
        return fingerprint(parts)
    except StoppedError:
        raise
    except Exception as error:  # A user's transformer can raise anything.
        return fingerprint([repr(error)])


def _maps(recipe: Recipe, data: CVData) -> Iterator[Any]:
    yield FORMULA
    for fold in range(len(data.splits)):
        X, learned = data.with_map(recipe, fold)
        yield from (getattr(learned, each.name) for each in fields(learned))
        if recipe.preprocessor:  # It too was fitted to the rows that the map saw.
            yield X


def _features(recipe: Recipe, data: CVData) -> Iterator[Any]:
    for fold in range(len(data.splits) if recipe.preprocessor else 1):
        yield data.preprocessed(recipe, fold)


def _data_parts(request: Request, data: CVData, has_features: bool = True) -> Iterator[Any]:
    """The rows, folds, metrics and kernels. A user's function is known by what it returns."""
    samples, labels, recipe = data.samples, data.formulation.labels, request.recipe
    yield [f"{score:.9g}" for score in data.rehearse(request)]
    if labels is None:
        yield samples.y
    else:
        yield from (labels.tolist(), np.searchsorted(labels, samples.y))
    yield from (samples.weights, data.fold_weights(data.splits, recipe.class_weight))
    yield from (data.positions[test] for _, test in data.splits)
    if has_features:
        yield from _features(recipe, data)
    some = _some_features(request, data)
    for kernel in (recipe.kernel, *recipe.choices.get("kernel", {}).values()):
        yield np.asarray(dense(kernel(some, some))) if callable(kernel) else kernel


def earlier_files(folder: Path, request: Request, stage: Stage, purpose: Any) -> list[Path]:
    """The files in which versions 1 to 3 kept the jobs of this stage.

    Their keys also held the seed and the `purpose`: a list of strategies with their spaces, the
    settings and the space of a formula search's exploration, or the word "finals".
    """
    if not any(folder.glob("v[123]-*.jsonl")) or _was_scored_otherwise(request, stage.data):
        return []
    if is_squared(request.recipe.loss) or stage.fits_afresh or stage.by_ridge:
        return []
    recipe, data_parts = request.recipe, [*_data_parts(request, stage.data)]
    has_class_weights = recipe.class_weight or "class_weight" in recipe.choices
    if has_class_weights and asks_for_probabilities(request, stage.data):
        return []  # Their probabilities were tilted by the class weights.
    extras: list[Any] = ["with the training rows' scores"] if request.return_train_score else []
    extras += ["rough"] if stage.is_coarse else []
    extras += [stage.solver.rank] if stage.solver.rank else []
    described = _as_earlier_versions_described(purpose)

    def file(version: int, scale: str | None) -> Path:
        settings = [described, request.seed, scale, stage.tol, [*request.metrics]]
        return folder / f"v{version}-{fingerprint([settings, *data_parts, *extras])}.jsonl"

    files = [file(version, recipe.scale) for version in (3, 2, 1)]
    # Version 1 standardised indicators too, which makes no difference where there are none.
    if recipe.scale == NUMERIC and not indicators(stage.data.preprocessed(recipe, 0)).any():
        files.append(file(1, "standard"))
    return files


def _was_scored_otherwise(request: Request, data: CVData) -> bool:
    """Whether versions 1 to 3 may have had other features or units, under the very same key.

    They took wild values for ordinary ones, and their keys left out what "auto" in a space chose.
    """
    if request.recipe.choices.get("scale") == {"auto": NUMERIC}:
        return True
    columns = [] if data.is_precomputed else [data.preprocessed(request.recipe, 0)]
    columns += [data.samples.y] if data.kind.task == "regression" else []
    parts: list[Any] = [slice(None), *(train for train, _ in data.splits)]
    if any(len(wild_cells(each[rows]).rows) for each in columns for rows in parts):
        return True
    return data.parent is not None and _was_scored_otherwise(request, data.parent.data)


def _as_earlier_versions_described(purpose: Any) -> Any:
    if isinstance(purpose, str):
        return purpose
    if isinstance(purpose, tuple):
        formula_settings, space = purpose
        settings = {name: v for name, v in vars(formula_settings).items() if v is not None}
        if settings["controller"] == "reinforce":  # That is what "rnn" meant in version 1.
            settings["controller"] = "rnn"
        return [settings, space]
    described = []
    for strategy, space in purpose:
        name, settings = type(strategy).__name__, strategy.get_params()
        if isinstance(strategy, NestedSwarm):
            del settings["narrow_above"]
            settings["outer_generations"] = strategy.outer_generations or 4
            settings["inner_generations"] = strategy.inner_generations or 3
        elif isinstance(strategy, Climb):
            name = "BriefClimb" if strategy.least_gain == 0.2 else "Climb"
            settings["least_gain"] = None
        described += [name, settings, space]
    return described
