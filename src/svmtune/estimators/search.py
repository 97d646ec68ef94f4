"""What the searching estimators share: scikit-learn's conventions, on top of the workflow."""

import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, fields, replace
from functools import cache
from numbers import Integral
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import get_scorer
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.metaestimators import available_if

from svmtune.data.findings import DataWarning
from svmtune.data.samples import Samples
from svmtune.estimators.cv_results import cv_results
from svmtune.estimators.docstrings import documented
from svmtune.estimators.pipeline import model_of, pipeline_view
from svmtune.estimators.transformer import TransformerPreprocessor, unscaled_findings
from svmtune.estimators.validation import (
    checked_groups,
    in_known_library,
    names_of_targets,
    new_rows,
    training_samples,
    warn_if_far,
    with_input_tags,
)
from svmtune.features.scaling import public_name
from svmtune.kernels.points import dense
from svmtune.model.explanation import Explainer
from svmtune.model.model import Model
from svmtune.model.predictions import Predictions
from svmtune.svm.fitting import NOT_CONVERGED
from svmtune.svm.formulation import Formulation
from svmtune.svm.variants import OneClass, variant_of
from svmtune.tuning.auto import AUTO
from svmtune.tuning.metrics import ABOUT_ONE_CLASS, SINGLE, Metrics
from svmtune.tuning.result import ExpectedScore, SearchResult
from svmtune.tuning.scorers import is_multimetric, metrics_for, scorers_by_name
from svmtune.tuning.sklearn_scorers import WEIGHTS, ScorerMetric, requests_of
from svmtune.workflow.plan import Plan, prepare
from svmtune.workflow.pooling import STAND_INS
from svmtune.workflow.run import OutOfFold, Workflow
from svmtune.workflow.settings import Settings

_LOCAL = ("n_jobs", "memory_limit", "device")
# A `Model` holds these itself.
_IN_THE_MODEL = ("threshold", "sigmoids", "decision_weights", "decides_by")


def _is_refitted(search: "Search") -> bool:
    if not search.refit:
        raise AttributeError("With refit=False there is no model to predict with.")
    return True


def _has_margins(search: "Search") -> bool:
    return (is_classifier(search) or search._formulation is OneClass) and _is_refitted(search)


def _is_regression(search: "Search") -> bool:
    return is_regressor(search) and _is_refitted(search)


def _has_probabilities(search: "Search") -> bool:
    if hasattr(search, "_model"):
        return _has_margins(search) and search._model.sigmoids is not None
    names = ("calibration", "scoring", "search", "space", "threshold")
    given = {name: getattr(search, name) for name in names if hasattr(search, name)}
    settings = Settings(kernel=getattr(search, "kernel", None), **given)
    return _has_margins(search) and is_classifier(search) and settings.wants_probabilities


@dataclass(kw_only=True, repr=False, eq=False)
class Search(BaseEstimator):
    """A search by cross-validation, and then a refit of its winner."""

    space: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None
    cv: Any = 5
    shuffle: bool = False
    column_kinds: Mapping[str | int, str] | None = None
    clean: bool = True
    time: str | int | None = "auto"
    scoring: Any = None
    refit: bool | str | Callable[[dict[str, Any]], int] = True
    scale: str | None = "auto"
    preprocessor: Any = None
    tol: float = 1e-3
    return_train_score: bool = False
    return_out_of_fold: bool = False
    error_score: float | str = np.nan
    time_limit: float | None = None
    checkpoint: str | PathLike[str] | None = None
    random_state: int | np.random.RandomState | None = None
    n_jobs: int | None = None
    memory_limit: float | str | None = None
    device: str = "cpu"
    cluster: Any = None
    verbose: int = 0
    _formulation: ClassVar[type[Formulation]]
    # With metadata routing, groups must never be left behind unasked.
    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    @documented
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, **params: Any
    ) -> Self:
        """Search, and refit the winner. After Ctrl-C the results so far are there, but no model.

        {parameters}

        Returns
        -------
        self
        """
        plan = self._prepare(X, y, sample_weight, groups, params)
        workflow = Workflow(plan, self._report)
        workflow.findings += unscaled_findings(self.preprocessor, plan.samples.X)
        try:
            workflow.run()
        finally:
            if (result := workflow.result) is not None:
                self._adopt_result(result)
                if (classes := plan.data.classes(plan.settings.class_weight)) is not None:
                    self._classes = classes
        assert result
        if (result.n_combinations or 0) > len(result.trials):
            self._report(f"tried {len(result.trials):,} of the {result.n_combinations:,} listed")
        if self.return_out_of_fold:
            self.out_of_fold_ = _out_of_fold_columns(workflow.out_of_fold())
        if self.refit and (model := workflow.model):
            local = {name: getattr(self, name) for name in _LOCAL}
            self._adopt_model(model, result.svm_params(plan.request, model) | local)
            self._held_out = workflow.known_margins()
            self.refit_time_ = workflow.refit_seconds
            if not model.converged:
                warnings.warn(NOT_CONVERGED, ConvergenceWarning, stacklevel=2)
        for finding in result.findings[len(workflow.findings) :]:
            warnings.warn(finding["message"], DataWarning, stacklevel=2)
        return self

    @available_if(_is_refitted)
    @documented
    def predict(self, X: Any) -> np.ndarray:
        """Predict the class or the value of each row.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return self._ask(Model.predict, X)

    @available_if(_has_margins)
    @documented
    def decision_function(self, X: Any) -> np.ndarray:
        """The margins of some rows.

        {parameters}

        Returns
        -------
        ndarray
            For two classes, a margin that is positive for `classes_[1]`. For more, a score a class.
            Where `kernel="auto"` predicts by probabilities, they are log-odds or log-probabilities
            instead, with any class weights, so that they agree with `predict`.
        """
        return self._ask(self._decisions, X)

    @available_if(_has_probabilities)
    @documented
    def predict_proba(self, X: Any) -> np.ndarray:
        """The probabilities of the classes, in the order of `classes_`.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        return self._ask(Model.probabilities, X)

    @available_if(_is_regression)
    @documented
    def predict_interval(self, X: Any, level: float = 0.9) -> np.ndarray:
        """Bounds between which each row's true value lies, with a chance of about `level`.

        They come from the held-out errors of training rows with like predictions.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The lower and the upper bound. For several targets, (n_rows, n_targets, 2).
        """
        return self._ask(lambda model, rows: model.bounds_around(model.predict(rows), level), X)

    @available_if(_is_refitted)
    @documented
    def explain(self, X: Any, of: Any = None) -> Any:
        """Each column's contribution to each row's prediction, or to its `decision_function`.

        They are Shapley values against a typical row, and add up to that output less
        `base_value_`. A column of text or dates is one column. Where `decision_function` counts
        the votes of many classes, the output is the class's mean margin over the others.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows, n_features_in_)
            In the order of the training columns. If X is sparse, it is a `csr_array`.
        """
        return self._ask(lambda model, rows: Explainer(model).contributions(rows, of), X)

    @property
    def base_value_(self) -> Any:
        """The output for the typical row: a number, or one for each class or target."""
        if getattr(getattr(self, "_model", None), "typical", None) is None:
            raise AttributeError("base_value_ needs a refitted search that can explain.")
        return Explainer(self._current_model()).base_value

    @documented
    def score(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> float:
        """Score some rows by the metric that the search followed.

        {parameters}

        Returns
        -------
        float
        """
        predicted, metrics = self._predictions(X, y, sample_weight, params)
        return next(iter(metrics.values()))(predicted)

    @property
    def classes_(self) -> np.ndarray:
        """The classes of `best_estimator_`, or else those that the search saw."""
        if hasattr(getattr(self, "best_estimator_", None), "classes_"):
            return self.best_estimator_.classes_
        if not hasattr(self, "_classes"):
            raise AttributeError(f"This {type(self).__name__} has no classes_.")
        return self._classes

    @property
    def coef_(self) -> np.ndarray:
        """The weight of each feature that reaches the "svm" step, if the winner is linear."""
        return self.best_estimator_["svm"].coef_

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each input column's share of the held-out importance, after `kernel="auto"`."""
        if (shares := getattr(getattr(self, "_model", None), "importances", None)) is None:
            raise AttributeError("feature_importances_ needs a refitted search with kernel='auto'.")
        return shares

    @property
    def scorer_(self) -> Any:
        """The scorer, or a dict of them, as in `GridSearchCV`."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} has no scorer_ yet. Call fit first.")
        positive, scorers = getattr(self, "pos_label", None), {}
        for name, scorer in scorers_by_name(self.scoring, self._formulation).items():
            is_about_one = (
                positive is not None and isinstance(scorer, str) and scorer in ABOUT_ONE_CLASS
            )
            scorers[name] = (
                _PositiveScorer(scorer, positive) if is_about_one else get_scorer(scorer)
            )
        return scorers if is_multimetric(self.scoring) else next(iter(scorers.values()))

    def get_metadata_routing(self) -> Any:
        """What the search asks of metadata routing: its own requests, and those of its scorers.

        Returns
        -------
        MetadataRequest or MetadataRouter
        """
        scorers = scorers_by_name(self.scoring, self._formulation)
        # Weights under their own name are the search's request. Under an alias they are not.
        asking = {
            name: scorer
            for name, scorer in scorers.items()
            if any(
                key != WEIGHTS or isinstance(alias, str)
                for key, alias in requests_of(scorer).items()
            )
        }
        if not asking:
            return super().get_metadata_routing()
        router = MetadataRouter(type(self).__name__).add_self_request(self)
        mapping = (
            MethodMapping().add(caller="fit", callee="score").add(caller="score", callee="score")
        )
        return router.add(method_mapping=mapping, **{f"scorer {n}": s for n, s in asking.items()})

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
        tags = with_input_tags(super().__sklearn_tags__(), getattr(self, "kernel", None))
        if hasattr(self.preprocessor, "__sklearn_tags__"):
            tags.input_tags = get_tags(self.preprocessor).input_tags
        return tags

    def _predictions(
        self, X: Any, y: Any, sample_weight: Any, params: dict[str, Any]
    ) -> tuple[Predictions, Metrics]:
        """The outputs for some labelled rows, and the metrics, the one that it followed first."""
        X = in_known_library(X)  # A lazy frame may give its rows in another order each time.
        values = self.predict(X)
        y = np.ravel(y) if values.ndim == 1 else np.asarray(dense(y), values.dtype)
        if len(y) != len(values):
            raise ValueError(f"X has {len(values)} rows, but y has {len(y)}.")
        if values.dtype.kind == "U" and y.dtype.kind in "biu":
            y = y.astype(str)  # The command keeps truth values and huge numbers as text.
        formulation = variant_of(self._formulation, values)
        metrics = metrics_for(self.scoring, False, formulation, getattr(self, "pos_label", None))
        _check_metadata(metrics, sample_weight, params)
        metrics = dict(sorted(metrics.items(), key=lambda each: each[0] != self.refit))
        weights = None if sample_weight is None else np.asarray(sample_weight, float)
        predicted = Predictions(
            samples=Samples(X, y, weights, metadata=params),
            rows=slice(None),
            classes=self._current_model().labels,
            values=lambda: values,
            decisions=cache(lambda: self.decision_function(X)),
        )
        if hasattr(self, "predict_proba"):
            predicted = replace(predicted, probabilities=cache(lambda: self.predict_proba(X)))
        return predicted, metrics

    def _page(self, X_test: Any, y_test: Any) -> Any:
        from svmtune.estimators.describing import page_of

        return page_of(self, X_test, y_test)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        """What a notebook shows: a fitted search's summary, and then scikit-learn's diagram."""
        bundle = super()._repr_mimebundle_(**options)
        if "text/html" in bundle and hasattr(self, "_model"):
            from svmtune.estimators.describing import summary_of_search

            with suppress(ValueError):  # The user has put something else in `best_estimator_`.
                bundle["text/html"] = summary_of_search(self, []).as_html() + bundle["text/html"]
        return bundle

    @property
    def _repr_html_(self) -> Callable[[], str]:
        """Some notebooks ask for this instead. scikit-learn's exists only if it draws diagrams."""
        return super()._repr_html_ and (lambda: self._repr_mimebundle_()["text/html"])

    def _report(self, words: str, done: int = 0, total: int = 0) -> None:
        if self.verbose:
            print(f"[{type(self).__name__}] {words}", file=sys.stderr)

    def _prepare(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, metadata: dict[str, Any]
    ) -> Plan:
        """Translate the parameters and the arguments of `fit` into a plan."""
        params = {each.name: getattr(self, each.name) for each in fields(self)}
        del params["verbose"]
        params["random_state"] = _seed(self.random_state, self.checkpoint is not None)
        kernel = params.setdefault("kernel", None)  # A formula search has none.
        samples = training_samples(
            self, X, y, sample_weight, "rbf" if kernel in (AUTO, None) else kernel
        )
        if self.preprocessor is not None:
            if not hasattr(self.preprocessor, "fit_transform"):
                raise ValueError("preprocessor must be a transformer.")
            params["preprocessor"] = TransformerPreprocessor(self.preprocessor, get_config())
        if callable(self.refit):
            params["refit"] = self._index_by_refit
        groups = None if groups is None else checked_groups(groups, samples.y)
        schema = replace(samples.schema, y_names=names_of_targets(y))
        samples = replace(samples, groups=groups, metadata=metadata, schema=schema)
        plan = prepare(samples, Settings(**params), self._formulation)
        _check_metadata(plan.metrics, sample_weight, metadata)
        return plan

    def _index_by_refit(self, result: SearchResult) -> int:
        """Ask the function `refit` which candidate wins."""
        assert callable(self.refit)
        index = self.refit(self._cv_results(result))
        if not (isinstance(index, Integral) and 0 <= int(index) < len(result.trials)):
            raise ValueError(
                f"refit must return the index of a candidate with scores; it gave {index!r}."
            )
        if failure := result.trials[int(index)].failure:
            raise ValueError(f"refit chose candidate {index}, which failed. {failure}")
        return int(index)

    def _is_multimetric(self, result: SearchResult) -> bool:
        """Whether `cv_results_` names its metrics, as it must if one stands in for another."""
        followed, asked = result.metrics[0], scorers_by_name(self.scoring, self._formulation)
        has_stand_in = followed in STAND_INS.values() and followed not in asked
        return is_multimetric(self.scoring) or len(result.metrics) > 1 or has_stand_in

    def _cv_results(self, result: SearchResult) -> dict[str, Any]:
        error_score = np.nan if isinstance(self.error_score, str) else self.error_score
        names = result.metrics if self._is_multimetric(result) else [SINGLE]
        return cv_results(result, names, error_score)

    def _adopt_result(self, result: SearchResult) -> None:
        """Set the attributes that describe the search."""
        self._result = result
        self.multimetric_, self.cv_results_ = self._is_multimetric(result), self._cv_results(result)
        self.best_index_, self.best_params_ = result.best_index, result.params(result.best_index)
        _, self.best_score_, self.best_score_error_, self.baseline_score_ = result.summary
        expected = result.expected or ExpectedScore(np.nan, np.nan, np.nan, np.nan)
        self.expected_score_ = expected.score
        self.expected_score_interval_ = expected.low, expected.high
        self.pooled_scores_ = {each.metric: each.score for each in result.pooled}
        self.findings_ = result.findings
        self.n_splits_, self.stop_reason_ = result.n_folds, result.stop_reason
        self.narrowed_on_ = result.narrowed_on
        self.solver_, self.rank_ = result.solver.name, result.solver.rank
        self.scale_ = public_name(result.scale_of_best)
        self.scaled_per_fold_ = result.scaled_per_fold

    def _adopt_model(self, model: Model, svm_params: dict[str, Any]) -> None:
        """Set the attributes that describe the model. `svm_params` are those of its "svm" step."""
        self._model, self._svm_params = model, svm_params
        self.best_estimator_ = pipeline_view(model, self, self._result, self._svm_name, svm_params)
        self.solver_ = model.solver.name
        if model.labels is not None:
            self._classes = model.labels
            self.threshold_ = model.threshold.value if model.threshold else None

    @property
    def _svm_name(self) -> str:
        return variant_of(self._formulation, has_nu=self._result.has_nu).estimator

    def _current_model(self) -> Model:
        """The model that `best_estimator_` holds now. `_model` is the one that it began with."""
        model = model_of(self.best_estimator_, self._model, self._svm_name)
        return replace(model, n_jobs=self.n_jobs)

    def _current_svm_params(self) -> dict[str, Any]:
        """The winner's parameters, with any that were changed in the "svm" step since."""
        svm = self.best_estimator_[-1]
        defaults = type(svm)().get_params()
        return {
            name: value
            for name, value in svm.get_params(deep=False).items()
            if name not in _IN_THE_MODEL and (name in self._svm_params or value != defaults[name])
        }

    def _decisions(self, model: Model, rows: Any) -> np.ndarray:
        shape = getattr(self.best_estimator_[-1], "decision_function_shape", None)
        has_many_classes = model.labels is not None and len(model.labels) > 2
        return model.margins(rows) if shape == "ovo" and has_many_classes else model.decisions(rows)

    def _fitted_model(self) -> Model:
        if not hasattr(self, "_model"):
            advice = "Call fit first."
            if hasattr(self, "best_params_"):
                advice = (
                    "It was interrupted, or its refit failed; best_params_ has the best so far."
                )
            raise NotFittedError(f"This {type(self).__name__} has no model yet. {advice}")
        return self._current_model()

    def _ask(self, output: Callable[[Model, Any], np.ndarray], X: Any) -> np.ndarray:
        """One of the model's outputs for the user's rows."""
        model = self._fitted_model()
        rows = new_rows(self, model, X)
        answers = output(model, rows)
        if self._formulation is not OneClass:  # Far rows are what that looks for.
            warn_if_far(model, rows)
        return answers


@dataclass(frozen=True)
class _PositiveScorer:
    """A scorer such as "f1", about the class that `pos_label` names."""

    name: str
    pos_label: Any

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        weights = None if sample_weight is None else np.asarray(sample_weight, float)
        predicted = Predictions(
            samples=Samples(X, np.ravel(y), weights),
            rows=slice(None),
            classes=estimator.classes_,
            values=lambda: estimator.predict(X),
            decisions=lambda: estimator.decision_function(X),
        )
        return ABOUT_ONE_CLASS[self.name](predicted, positive=self.pos_label)


def _out_of_fold_columns(found: OutOfFold) -> dict[str, np.ndarray]:
    predicted = found.predicted
    columns = {"row": found.rows, "fold": found.folds, "prediction": predicted.values()}
    if predicted.classes is not None:
        columns["decision"] = predicted.decisions()
    if predicted.has_probabilities:
        columns["probabilities"] = predicted.probabilities()
    return columns


def _check_metadata(metrics: Metrics, sample_weight: Any, metadata: Mapping[str, Any]) -> None:
    routes = {name: m.routes for name, m in metrics.items() if isinstance(m, ScorerMetric)}
    if unwanted := metadata.keys() - {key for each in routes.values() for key in each.values()}:
        raise TypeError(
            f"Got the unexpected argument {min(unwanted)!r}. A scorer gets metadata if routing is "
            "on, and it has asked for that with set_score_request."
        )
    for name in (
        name for name in routes if sample_weight is not None and WEIGHTS not in routes[name]
    ):
        warnings.warn(
            f"The scoring {name} takes no sample_weight, so it is unweighted.", stacklevel=2
        )


def _seed(random_state: Any, has_checkpoint: bool) -> int:
    random = check_random_state(random_state)
    if isinstance(random_state, int | np.integer):
        return int(random_state)  # As it is, so that the command's seed means the same.
    if random_state is None and has_checkpoint:
        return 0  # A new seed would start a new search, and never resume.
    return int(random.randint(2**31, dtype=np.int64))
