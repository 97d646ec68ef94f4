"""From a searching estimator's parameters and the arguments of `fit`, to a plan."""

import warnings
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import clone, is_regressor
from sklearn.model_selection import check_cv
from sklearn.utils import check_random_state

from svmtune.estimators.scorers import is_multimetric, metrics_for
from svmtune.estimators.validation import as_features, checked_groups, raw_samples, training_samples
from svmtune.evaluation.folds import FixedSplits, KFolds, Splitter
from svmtune.evaluation.metrics import Metrics
from svmtune.evaluation.samples import Samples
from svmtune.kernels.catalogue import KernelSpec, family
from svmtune.kernels.points import Matrix
from svmtune.runtime.resources import Resources
from svmtune.tuning.recipe import Recipe, Transform
from svmtune.tuning.study import Plan, start_clock


def make_plan(
    search: Any, kernel: KernelSpec, X: Any, y: Any, sample_weight: Any, groups: Any
) -> Plan:
    deadline, is_regression = start_clock(search.time_limit), is_regressor(search)
    resources = Resources(search.n_jobs, search.memory_limit, search.device, search.cluster)
    preprocessor = None
    if search.preprocessor is None:
        samples = training_samples(search, X, y, sample_weight, kernel)
    else:
        family(kernel)
        if kernel == "precomputed" or not hasattr(search.preprocessor, "fit_transform"):
            raise ValueError("preprocessor must be a transformer, and the kernel not precomputed.")
        samples = raw_samples(search, X, y, sample_weight)
        preprocessor = _Preprocessor(search.preprocessor, get_config())
    class_weight = None if is_regression else search.class_weight
    recipe = Recipe(
        is_regression, kernel, search.scale, search.tol, resources, class_weight, preprocessor
    )
    metrics = metrics_for(search.scoring, is_regression, samples.weights is not None)
    seed = _seed(search.random_state, search.checkpoint is not None)
    splitter = _splitter(search.cv, samples, groups, is_regression, seed)
    metrics = _refit_metric_first(metrics, search.refit, is_multimetric(search.scoring))
    return Plan(samples, splitter, recipe, metrics, seed, deadline, search.checkpoint)


@dataclass(frozen=True)
class _Preprocessor:
    transformer: Any
    config: dict[str, Any]  # scikit-learn's is per thread, and a fold may be fitted on any.

    def __call__(self, samples: Samples) -> tuple[Matrix, Transform]:
        with config_context(**self.config):
            fitted = clone(self.transformer)
            features = fitted.fit_transform(samples.X, samples.y)
        return as_features(features), partial(self._transform, fitted)

    def _transform(self, fitted: Any, X: Any) -> Matrix:
        with config_context(**self.config):
            return as_features(fitted.transform(X))


def _seed(random_state: Any, has_checkpoint: bool) -> int:
    random = check_random_state(random_state)
    if isinstance(random_state, int | np.integer):
        return int(random_state)  # As it is, so that --seed means the same.
    if random_state is None and has_checkpoint:
        return 0  # A new seed would start a new search, and never resume.
    return int(random.randint(2**31, dtype=np.int64))


def _splitter(cv: Any, samples: Samples, groups: Any, is_regression: bool, seed: int) -> Splitter:
    groups = None if groups is None else checked_groups(groups, samples.y)
    if cv is None or isinstance(cv, Integral):
        n_folds = check_cv(cv).get_n_splits()
        return KFolds(
            n_folds, None if is_regression else samples.y, groups, seed, shuffles_first=False
        )
    y = samples.y if is_regression else np.unique(samples.y, return_inverse=True)[1]
    splitter = check_cv(cv)
    with warnings.catch_warnings():
        # Splits that ignore the groups are refused below, which says more than this warning.
        warnings.filterwarnings("ignore", "The groups parameter is ignored")
        splits = [*splitter.split(samples.X, y, groups)]
    return FixedSplits(splits, len(samples), groups)


def _refit_metric_first(metrics: Metrics, refit: Any, is_several: bool) -> Metrics:
    if isinstance(refit, str) and refit in metrics:
        return {refit: metrics[refit], **metrics}
    if callable(refit) or (isinstance(refit, bool | np.bool_) and not (refit and is_several)):
        return metrics
    first = "False" if is_several else "True or False"
    raise ValueError(
        f"refit must be {first}, a function, or the metric to follow ({', '.join(metrics)}); "
        f"got {refit!r}."
    )
