"""Search, then refit."""

import sys
import time
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import check_cv
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metaestimators import available_if

from svmtune.estimators.kernel_settings import as_svc_params
from svmtune.estimators.results import cv_results
from svmtune.estimators.svc import SVC
from svmtune.estimators.validation import new_data, training_data, with_input_tags
from svmtune.search.strategy import Strategy
from svmtune.tuning.tuner import Progress, tune


def _is_refitted(search: "TunedSVC") -> bool:
    if not search.refit:
        raise AttributeError("With refit=False there is no model to predict with.")
    return True


class TunedSVC(ClassifierMixin, BaseEstimator):
    """Find the C and kernel parameters with the best cross-validated accuracy, and refit with them.

    Parameters
    ----------
    kernel : {"rbf", "linear", "poly", "sigmoid", "laplacian", "precomputed"} or a formula
        By default "rbf". The constants of a formula, such as "exp(-a*norm1(x-y))", are searched.
    search : {"npso", "pso", "grid", "random"} or a strategy, default="npso"
        The names stand for `NestedSwarm()`, `Swarm()`, `Grid()` and `RandomSearch()`.
    space : dict, optional
        For "C" or a parameter of the kernel: a `Range`, a sequence of values, or one value. What is
        left out gets a range derived from the data.
    cv : int, splitter or iterable of splits, default=5
        As in scikit-learn: a number means stratified folds, not shuffled.
    scale : {"auto", "standard", "minmax"} or None, default="auto"
        "auto" standardises unless the features already share one range.
    refit : bool, default=True
    tol : float, default=1e-3
    random_state : int or RandomState, optional
        A seed gives one result at any `n_jobs`.
    n_jobs : int, optional
        The number of threads, by default one a core.
    verbose : int, default=0
        Above 0, prints the best so far to standard error after each kernel matrix.

    Attributes
    ----------
    best_params_, best_score_, best_index_, cv_results_, n_splits_, refit_time_, classes_
        As in `GridSearchCV`. `best_params_` belongs to the "svm" step of `best_estimator_`.
    best_estimator_ : Pipeline
        The steps "preprocessor", "scale" and "svm". It takes raw input.
    scale_ : {"standard", "minmax"} or None
        The scaling that was used.
    scaled_per_fold_ : bool
        Whether each fold had a scaling of its own. Above 2,000 rows they share one.
    stop_reason_ : str
        "stalled" or "completed".

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> model = TunedSVC(random_state=0).fit(*load_wine(return_X_y=True))
    >>> model.scale_, model.best_score_ > 0.98
    ('standard', True)
    """

    def __init__(
        self,
        *,
        kernel: str = "rbf",
        search: str | Strategy = "npso",
        space: Mapping[str, Any] | None = None,
        cv: Any = 5,
        scale: str | None = "auto",
        refit: bool = True,
        tol: float = 1e-3,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.kernel = kernel
        self.search = search
        self.space = space
        self.cv = cv
        self.scale = scale
        self.refit = refit
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any) -> Self:
        """Search on rows X, or on a square kernel matrix if the kernel is "precomputed"."""
        if not isinstance(self.refit, bool | np.bool_):
            raise ValueError(f"refit must be True or False; got {self.refit!r}.")
        rows, y = training_data(self, X, y)
        classes, codes = np.unique(y, return_inverse=True)
        splits = [*check_cv(self.cv, codes, classifier=True).split(rows, codes)]
        tuning = tune(
            rows,
            y,
            splits,
            kernel=self.kernel,
            search=self.search,
            space=self.space,
            scale=self.scale,
            tol=self.tol,
            seed=self._seed(),
            n_jobs=self.n_jobs,
            listener=self._report,
        )
        self.classes_, self.n_splits_ = classes, len(splits)
        self.cv_results_ = cv_results(tuning.trials)
        self.best_index_ = tuning.trials.index(tuning.best)
        self.best_params_ = as_svc_params(tuning.best.params)
        self.best_score_ = tuning.best.score
        self.stop_reason_ = tuning.stop_reason
        self.scale_, self.scaled_per_fold_ = tuning.recipe.scale, tuning.scaled_per_fold
        self._is_sparse = sparse.issparse(rows)
        for stale in ("best_estimator_", "refit_time_"):
            if hasattr(self, stale):
                delattr(self, stale)
        if self.refit:
            began = time.perf_counter()
            # Named columns stay with the pipeline, which then checks them as this estimator does.
            raw = X if hasattr(self, "feature_names_in_") else rows
            self.best_estimator_ = self._pipeline().fit(raw, y)
            self.refit_time_ = time.perf_counter() - began
        return self

    @available_if(_is_refitted)
    def predict(self, X: Any) -> np.ndarray:
        """The class of each row."""
        X = self._raw(X)
        return self.best_estimator_.predict(X)

    @available_if(_is_refitted)
    def decision_function(self, X: Any) -> np.ndarray:
        """As `SVC.decision_function`."""
        X = self._raw(X)
        return self.best_estimator_.decision_function(X)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "best_params_")

    def __sklearn_tags__(self) -> Tags:
        return with_input_tags(super().__sklearn_tags__(), self.kernel)

    def _raw(self, X: Any) -> Any:
        rows = new_data(self, X)
        if sparse.issparse(rows) and not self._is_sparse:
            return rows.toarray()  # A scaler that was fitted on dense rows shifts them.
        return X if hasattr(self, "feature_names_in_") else rows

    def _seed(self) -> int:
        random = check_random_state(self.random_state)
        if isinstance(self.random_state, int | np.integer):
            return int(self.random_state)  # As it is, so that --seed means the same.
        return int(random.randint(2**31, dtype=np.int64))

    def _report(self, progress: Progress) -> None:
        if self.verbose:
            print(f"[TunedSVC] {progress}", file=sys.stderr)

    def _pipeline(self) -> Pipeline:
        scaler = {
            "standard": StandardScaler(with_mean=not self._is_sparse),
            "minmax": MaxAbsScaler() if self._is_sparse else MinMaxScaler(),
            None: "passthrough",
        }[self.scale_]
        svm = SVC(kernel=self.kernel, tol=self.tol, n_jobs=self.n_jobs, **self.best_params_)
        return Pipeline([("preprocessor", "passthrough"), ("scale", scaler), ("svm", svm)])
