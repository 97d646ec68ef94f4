"""scikit-learn's scorers as metrics, by way of a stand-in for the model that a fold would have."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names

from svmtune.tuning.metrics import OWN_METRICS, Metric, Metrics, Predictions

SINGLE = "score"  # The name in `cv_results_` where there is one metric.


def metrics_for(scoring: Any, is_regression: bool, is_weighted: bool = False) -> Metrics:
    default = "r2" if is_regression else "accuracy"
    if not is_multimetric(scoring):
        scoring = default if scoring is None else scoring
        scoring = {scoring if isinstance(scoring, str) else SINGLE: scoring}
    elif not isinstance(scoring, Mapping):
        names = sorted(scoring, key=str) if isinstance(scoring, set) else scoring
        scoring = {name: name for name in names if isinstance(name, str)} if names else {}
        if len(scoring) < len(names):
            raise ValueError(
                "A list for scoring must hold different names. Use a dict for callables."
            )
    if not scoring or not all(isinstance(name, str) for name in scoring):
        raise ValueError("scoring must name at least one metric, and names must be text.")
    return {name: _metric(name, scorer, default, is_weighted) for name, scorer in scoring.items()}


def is_multimetric(scoring: Any) -> bool:
    return isinstance(scoring, list | tuple | set | Mapping)


def _metric(name: str, scorer: Any, default: str, is_weighted: bool) -> Metric:
    if isinstance(scorer, str):
        if scorer == default:
            return OWN_METRICS[default]
        if scorer not in (known := get_scorer_names()):
            near = get_close_matches(scorer, known, 1)
            hint = (
                f"Did you mean {near[0]!r}?" if near else "See sklearn.metrics.get_scorer_names()."
            )
            raise ValueError(f"Unknown scoring {scorer!r}. {hint}")
        scorer = get_scorer(scorer)
    if not (callable(scorer) and _takes_three(scorer)):
        raise ValueError(
            f"A scoring is a name or a function (estimator, X, y); got {scorer!r}. A metric of "
            "(y_true, y_pred) needs sklearn.metrics.make_scorer around it."
        )
    # make_scorer's objects take weights in their signature even where their function does not.
    parameters = inspect.signature(getattr(scorer, "_score_func", scorer)).parameters
    takes_weights = "sample_weight" in parameters
    if is_weighted and not takes_weights:
        warnings.warn(
            f"The scoring {name} takes no sample_weight, so it is unweighted.", stacklevel=2
        )
    return _Scorer(scorer, takes_weights)


def _takes_three(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind_partial("estimator", "X", "y")
    except TypeError:
        return False
    return True


@dataclass(frozen=True)
class _Scorer:
    function: Callable[..., Any]
    takes_weights: bool

    def __call__(self, answers: Predictions) -> float:
        X, weights = answers.X, answers.weights
        stand_in = (_Regressor if answers.classes is None else _Classifier)(answers, X)
        extra = {"sample_weight": weights} if self.takes_weights and weights is not None else {}
        try:
            with config_context(skip_parameter_validation=True):
                score = self.function(stand_in, X, answers.truth, **extra)
        except AttributeError as error:
            raise AttributeError(
                "a search gives its scorers predictions and margins, but no probabilities and no "
                f"fitted attributes ({error})"
            ) from error
        if isinstance(score, Mapping):
            raise TypeError("it gave several scores. Pass a dict of scorers instead.")
        return float(score)


class _StandIn(BaseEstimator):
    def __init__(self, answers: Predictions, X: Any) -> None:
        self.answers, self.X = answers, X

    def predict(self, X: Any) -> np.ndarray:
        return self._answer(self.answers.predictions, X)

    def _answer(self, output: Callable[[], np.ndarray], X: Any) -> np.ndarray:
        if X is not self.X:
            raise ValueError("a scorer can ask only about the very X that it was given.")
        return output().copy()


class _Regressor(RegressorMixin, _StandIn):
    pass


class _Classifier(ClassifierMixin, _StandIn):
    @property
    def classes_(self) -> np.ndarray | None:
        return self.answers.classes

    def decision_function(self, X: Any) -> np.ndarray:
        return self._answer(self.answers.decisions, X)
