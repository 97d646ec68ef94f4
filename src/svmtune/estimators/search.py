"""What the searching estimators share: fit, result attributes and prediction."""

import sys
import time
import warnings
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.stats import rankdata
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import check_cv
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.metaestimators import available_if

from svmtune.estimators.scorers import SINGLE, is_multimetric, metrics_for
from svmtune.estimators.svm import SVC, SVR, CalibratedSVC
from svmtune.estimators.validation import (
    as_features,
    checked_groups,
    new_data,
    raw_samples,
    training_samples,
    with_input_tags,
)
from svmtune.kernels.catalogue import KernelSpec, family
from svmtune.kernels.points import Matrix
from svmtune.runtime.resources import Resources
from svmtune.tuning.folds import FixedSplits, KFolds, Samples, Splitter, take_rows
from svmtune.tuning.metrics import Metrics, Predictions
from svmtune.tuning.progress import Listener
from svmtune.tuning.recipe import Recipe, Transform
from svmtune.tuning.result import SearchResult
from svmtune.tuning.running import INTERRUPTED
from svmtune.tuning.study import Plan, start_clock
from svmtune.tuning.tuner import Tuning


def cv_results(history: SearchResult, metrics: Sequence[str]) -> dict[str, Any]:
    """`metrics` are their names in the keys."""
    trials, n_folds = history.trials, history.n_folds
    params = [history.svm_params(index) for index in range(len(trials))]
    results: dict[str, Any] = {"params": params}
    flat = [{**given, **given.get("kernel_params", {})} for given in params]
    for name in sorted({name for each in flat for name in each} - {"kernel_params"}):
        values = [each.get(name, np.nan) for each in flat]
        results[f"param_{name}"] = np.ma.array(values, mask=[name not in each for each in flat])
    missing = np.full((len(metrics), n_folds), np.nan)
    all_scores = np.array([missing if trial.failure else trial.scores for trial in trials])
    for name, scores in zip(metrics, all_scores.swapaxes(0, 1), strict=True):
        results |= {f"split{fold}_test_{name}": column for fold, column in enumerate(scores.T)}
        means = np.array([row.mean() for row in scores])
        ranks = rankdata(np.where(np.isnan(means), np.inf, -means), method="min")
        results[f"mean_test_{name}"], results[f"std_test_{name}"] = means, scores.std(axis=1)
        results[f"rank_test_{name}"] = ranks.astype(np.int32)
    return results | {
        "mean_fit_time": np.array([trial.seconds for trial in trials]) / n_folds,
        "mean_n_support": np.array([trial.n_support for trial in trials]),
        "converged": np.array([trial.converged for trial in trials]),
        "failure": [trial.failure for trial in trials],
    }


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


def _is_refitted(search: "Search") -> bool:
    if not search.refit:
        raise AttributeError("With refit=False there is no model to predict with.")
    return True


def _is_classifier_with(calibration: str | None) -> Callable[["Search"], bool]:
    return lambda search: (
        is_classifier(search) and search.calibration == calibration and _is_refitted(search)
    )


class Search(BaseEstimator):
    # With metadata routing, groups must never be left behind unasked.
    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Search on rows X, or on a square kernel matrix if the kernel is "precomputed".

        `sample_weight` weighs both the fits and the scores. No one of the `groups` is ever on both
        sides of a split. After Ctrl-C, the results so far are there, but nothing is refitted.
        """
        calibration = self.calibration if is_classifier(self) else None
        if calibration not in (None, "sigmoid"):
            raise ValueError(f"calibration must be 'sigmoid' or None; got {calibration!r}.")
        plan = make_plan(self, self._kernel, X, y, sample_weight, groups)
        tuning = self._search(plan, self._report)
        self._keep_results(tuning)
        if self.stop_reason_ == INTERRUPTED:
            raise KeyboardInterrupt
        if self.refit:
            began = time.perf_counter()
            # Named columns stay with the pipeline, which then checks them as this estimator does.
            raw = X if hasattr(self, "feature_names_in_") else plan.samples.X
            self.best_estimator_ = self._refitted(tuning, raw, plan, calibration)
            self.refit_time_ = time.perf_counter() - began
        return self

    @available_if(_is_refitted)
    def predict(self, X: Any) -> np.ndarray:
        """The class or the value of each row."""
        return self._ask("predict", X)

    @available_if(_is_classifier_with(None))
    def decision_function(self, X: Any) -> np.ndarray:
        """As `SVC.decision_function`."""
        return self._ask("decision_function", X)

    @available_if(_is_classifier_with("sigmoid"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, in the order of `classes_`."""
        return self._ask("predict_proba", X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """By the metric that the search followed."""
        predictions, y = self.predict(X), np.ravel(y)
        if len(y) != len(predictions):
            raise ValueError(f"X has {len(predictions)} rows, but y has {len(y)}.")
        if predictions.dtype.kind == "U" and y.dtype.kind in "biu":
            y = y.astype(str)  # The command keeps truth values and huge numbers as text.
        metrics = metrics_for(self.scoring, not is_classifier(self), sample_weight is not None)
        metric = metrics.get(self.refit if isinstance(self.refit, str) else "") or next(
            iter(metrics.values())
        )

        def decisions() -> np.ndarray:
            pipeline = self.best_estimator_
            return SVC.decision_function(pipeline[-1], pipeline[:-1].transform(self._raw(X)))

        weights = None if sample_weight is None else np.asarray(sample_weight, float)
        samples, classes = Samples(X, y, weights), getattr(self, "classes_", None)
        return metric(Predictions(samples, slice(None), classes, lambda: predictions, decisions))

    def __sklearn_clone__(self) -> Self:
        """A Dask client cannot be copied, so clones share it."""
        twin = super(Search, copy(self)).__sklearn_clone__()
        twin.cluster = self.cluster
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """A Dask client cannot be pickled, so its scheduler's address stands in for it."""
        state = super().__getstate__()
        if hasattr(self.cluster, "scheduler"):  # A closed client's is None.
            return state | {"cluster": getattr(self.cluster.scheduler, "address", None)}
        return state

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "best_params_")

    def __sklearn_tags__(self) -> Tags:
        tags = with_input_tags(super().__sklearn_tags__(), self._kernel)
        if hasattr(self.preprocessor, "__sklearn_tags__"):
            tags.input_tags = get_tags(self.preprocessor).input_tags
        return tags

    @property
    def _kernel(self) -> KernelSpec:
        raise NotImplementedError

    def _search(self, plan: Plan, listener: Listener) -> Tuning:
        raise NotImplementedError

    def _report(self, words: str, done: int, total: int) -> None:
        if self.verbose:
            print(f"[{type(self).__name__}] {words}", file=sys.stderr)

    def _keep_results(self, tuning: Tuning) -> None:
        study, history = tuning.study, tuning.history
        if is_classifier(self):
            self.classes_ = study.recipe.classes(study.plan.samples, study.plan.rows)
        self._adopt(history)
        if callable(self.refit):
            index = self.refit(self.cv_results_)
            if not (isinstance(index, Integral) and 0 <= int(index) < len(history.trials)):
                raise ValueError(f"refit must return the index of a candidate; it gave {index!r}.")
            if failure := history.trials[int(index)].failure:
                raise ValueError(f"refit chose candidate {index}, which failed. {failure}")
            self._adopt(replace(history, best_index=int(index)))

    def _adopt(self, history: SearchResult) -> None:
        """Set the result attributes."""
        self._history = history
        self.multimetric_ = is_multimetric(self.scoring) or len(history.metrics) > 1
        self.cv_results_ = cv_results(history, history.metrics if self.multimetric_ else [SINGLE])
        self.best_index_, self.best_score_ = history.best_index, history.best.score
        self.best_params_ = history.svm_params(history.best_index)
        self.n_splits_, self.stop_reason_ = history.n_folds, history.stop_reason
        self.narrowed_on_ = history.narrowed_on
        self.scale_, self.scaled_per_fold_ = history.scale, history.scaled_per_fold

    def _refitted(self, tuning: Tuning, X: Any, plan: Plan, calibration: str | None) -> Pipeline:
        """Step by step, since weights reach a pipeline's steps differently under routing."""
        y, weights, kept = plan.samples.y, plan.samples.weights, plan.rows
        # A precomputed kernel is not transformed, and its rows must keep matching its columns.
        drops_rows = len(kept) < len(y) and self._kernel != "precomputed"
        features = take_rows(X, kept) if drops_rows else X
        preprocessor: Any = "passthrough"
        if self.preprocessor is not None:
            preprocessor = clone(self.preprocessor)
            features = preprocessor.fit_transform(features, y[kept])
        self._is_sparse = sparse.issparse(features)
        scaler = self._scaler()
        features = scaler.fit_transform(features) if self.scale_ else features
        if drops_rows:
            # Any row can stand in for one of weight zero, so that `support_` counts them all.
            features = take_rows(features, np.searchsorted(kept[:-1], np.arange(len(y))))
        svm = self._svm(tuning, calibration).fit(features, y, weights)
        return Pipeline([("preprocessor", preprocessor), ("scale", scaler), ("svm", svm)])

    def _svm(self, tuning: Tuning, calibration: str | None) -> SVC | SVR:
        settings = {"kernel": self._kernel, "tol": self.tol, **self.best_params_}
        settings |= {name: getattr(self, name) for name in ("n_jobs", "memory_limit", "device")}
        if not is_classifier(self):
            return SVR(**settings)
        if calibration is None:
            return SVC(class_weight=self.class_weight, **settings)
        sigmoids = tuning.sigmoids(self._history.best.params, settings["kernel"]).tolist()
        return CalibratedSVC(sigmoids=sigmoids, class_weight=self.class_weight, **settings)

    def _scaler(self) -> Any:
        return {
            "standard": StandardScaler(with_mean=not self._is_sparse),
            "minmax": MaxAbsScaler() if self._is_sparse else MinMaxScaler(),
            None: "passthrough",
        }[self.scale_]

    def _ask(self, method: str, X: Any) -> np.ndarray:
        X = self._raw(X)
        return getattr(self.best_estimator_, method)(X)

    def _raw(self, X: Any) -> Any:
        if not hasattr(self, "best_estimator_"):
            advice = "Call fit first."
            if hasattr(self, "best_params_"):
                advice = (
                    "It was interrupted, or its refit failed; best_params_ has the best so far."
                )
            raise NotFittedError(f"This {type(self).__name__} has no model yet. {advice}")
        if self.preprocessor is not None:
            return X
        rows = new_data(self, X)
        if sparse.issparse(rows) and not self._is_sparse:
            return rows.toarray()  # A scaler that was fitted on dense rows shifts them.
        return X if hasattr(self, "feature_names_in_") else rows
