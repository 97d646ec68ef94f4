"""What the searching estimators share: fit, refit, result attributes and prediction."""

import sys
import time
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from svmtune.estimators.calibrated_svc import CalibratedSVC
from svmtune.estimators.planning import make_plan
from svmtune.estimators.results import cv_results
from svmtune.estimators.scorers import SINGLE, is_multimetric, metrics_for
from svmtune.estimators.svc import SVC
from svmtune.estimators.svr import SVR
from svmtune.estimators.validation import new_data, with_input_tags
from svmtune.evaluation.metrics import Answers
from svmtune.evaluation.samples import Samples, take_rows
from svmtune.kernels.catalogue import KernelSpec
from svmtune.tuning.history import History
from svmtune.tuning.progress import Listener
from svmtune.tuning.running import INTERRUPTED
from svmtune.tuning.study import Plan
from svmtune.tuning.tuner import Tuning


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
        return metric(Answers(samples, slice(None), classes, lambda: predictions, decisions))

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

    def _adopt(self, history: History) -> None:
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
