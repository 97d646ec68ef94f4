"""A permutation test: how often shuffled targets reach the nested score."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from svmtune.arguments import is_whole
from svmtune.data.samples import Samples
from svmtune.data.schema import Schema
from svmtune.features.scaling import Scaling, resolve_scale
from svmtune.kernels.points import dense
from svmtune.runtime.threads import thread_count
from svmtune.svm.formulation import Formulation
from svmtune.svm.variants import OneClass
from svmtune.tuning.metrics import Metric
from svmtune.tuning.spaces import grids_in, listed_in
from svmtune.workflow.nested import draw_outer_splits, predict_outer_folds
from svmtune.workflow.plan import Plan
from svmtune.workflow.refusals import refuse
from svmtune.workflow.scores import Permutations
from svmtune.workflow.settings import Settings

# A search over only these depends on the rows through nothing but their dot products.
_OF_DOT_PRODUCTS = {"C", "epsilon", "nu", "gamma", "class_weight", "loss"}


def check_permutations(plan: Plan, n_permutations: Any) -> None:
    refuse(plan.traits | {"permutations": "a permutation test"})
    if not (is_whole(n_permutations) and int(n_permutations) > 0):
        raise ValueError(f"n_permutations must be a whole number above 0; got {n_permutations!r}.")


def permutation_test(
    plan: Plan, cv: Any, n_permutations: int, random: np.random.Generator
) -> Permutations:
    """Run a nested cross-validation on the true target, and on each shuffle of it."""
    from joblib import Parallel, delayed  # Slow to import.

    samples, settings = _with_fewer_columns(plan)
    settings = replace(settings, n_jobs=1, checkpoint=None)  # The shuffles run in parallel instead.
    rows, targets = samples.counted_rows, [samples.y]
    groups = None if samples.groups is None else samples.groups[rows]
    for _ in range(n_permutations):
        targets.append(y := samples.y.copy())
        y[rows] = shuffled(y[rows], groups, random)
    metric = plan.metrics[plan.metric]
    score, *others = Parallel(thread_count(plan.settings.n_jobs))(
        delayed(_mean_score)(replace(samples, y=y), settings, plan.task, cv, metric)
        for y in targets
    )
    # Nothing is as high as NaN, so it would pass for the strongest evidence.
    if np.isnan([score, *others]).any():
        target = "the target" if np.isnan(score) else "a shuffle of the target"
        raise ValueError(
            f"There is no p-value, since an outer fold's {plan.metric} is undefined for {target}. "
            "Use fewer outer folds, or another metric."
        )
    pvalue = (1 + np.sum(np.array(others) >= score - 1e-12)) / (1 + n_permutations)
    return Permutations(plan.metric, score, np.array(others), float(pvalue))


def _mean_score(
    samples: Samples, settings: Settings, task: type[Formulation], cv: Any, metric: Metric
) -> float:
    with warnings.catch_warnings(action="ignore"):  # Shuffled targets would give thousands.
        splits = draw_outer_splits(samples, settings, task, cv)
        return float(np.mean([*map(metric, predict_outer_folds(samples, settings, task, splits))]))


def _with_fewer_columns(plan: Plan) -> tuple[Samples, Settings]:
    """Replace wide rows by as few columns as there are rows, with the same dot products.

    They are scaled first, once for all folds. A scaling sees no target, so the test stays exact.
    """
    samples, settings, recipe = plan.data.samples, plan.settings, plan.request.recipe
    X, searched = samples.X, {name for grid in grids_in(settings.space) for name in grid}
    has_named_gamma = any(isinstance(each, str) for each in listed_in(settings.space, "gamma"))
    is_possible = (
        settings.kernel in ("rbf", "linear")
        and searched <= _OF_DOT_PRODUCTS
        and not (recipe.preprocessor or has_named_gamma)  # "scale" and "auto" count the columns.
        and plan.task is not OneClass  # Its origin and its scaling are its own.
        and len(samples) == len(plan.samples)
    )
    if not is_possible or X.shape[1] <= X.shape[0]:
        return plan.samples, settings
    if method := resolve_scale(settings.scale, settings.kernel, X):
        X = Scaling.fit(method, X)(X)
    X = X if sparse.issparse(X) else X - X.mean(axis=0)
    values, vectors = np.linalg.eigh(dense(X @ X.T))
    X = vectors * np.sqrt(values.clip(0))
    narrow = replace(samples, X=X, schema=Schema(X.shape[1]), origin="array")
    return narrow, replace(settings, scale=None)


def shuffled(y: np.ndarray, groups: np.ndarray | None, random: np.random.Generator) -> np.ndarray:
    """Shuffle targets within each group or, if each group has one target, among the groups."""
    if groups is None:
        return random.permutation(y)
    _, firsts, codes = np.unique(groups, return_index=True, return_inverse=True)
    if (y == y[firsts][codes]).all():
        return random.permutation(y[firsts])[codes]
    result = np.empty_like(y)
    result[np.argsort(codes, kind="stable")] = y[np.lexsort((random.random(len(y)), codes))]
    return result
