"""The searching estimators: tuning or formula search, for classes, regression or outliers."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, OutlierMixin, RegressorMixin
from sklearn.utils.validation import _num_samples

from svmtune.discovery.methods import FormulaSettings
from svmtune.estimators.docstrings import documented
from svmtune.estimators.search import Search
from svmtune.kernels.catalogue import KernelSpec
from svmtune.search.strategy import Strategy
from svmtune.svm.formulation import Classification, ClassWeight, Regression
from svmtune.svm.variants import OneClass
from svmtune.tuning.auto import AUTO
from svmtune.tuning.result import SearchResult
from svmtune.workflow.plan import Plan


@dataclass(kw_only=True, repr=False, eq=False)
class _Tuned(Search):
    kernel: KernelSpec = AUTO
    search: str | Strategy = "npso"
    solver: str = "auto"
    rank: int | None = None
    max_support_vectors: int | None = None
    select: Any = None
    pca: Any = None


@dataclass(kw_only=True, repr=False, eq=False)
class _KernelSearch(Search):
    grammar: str = FormulaSettings.grammar
    controller: str = FormulaSettings.controller
    n_candidates: int = FormulaSettings.n_candidates
    search_rows: int = FormulaSettings.search_rows
    image_shape: tuple[int, int] | None = None

    def _adopt_result(self, result: SearchResult) -> None:
        super()._adopt_result(result)
        self.leaderboard_, self.history_ = result.leaderboard, result.proposals
        best = result.leaderboard[result.best_index]
        self.best_kernel_, self.is_classic_ = best["formula"], best["classic"] is not None
        self.verdict_ = result.leaderboard[0].get("verdict", "")
        self.n_search_rows_, self.n_finals_rows_ = result.n_search_rows, result.n_rows


@documented
@dataclass(kw_only=True, repr=False, eq=False)
class TunedSVC(ClassifierMixin, _Tuned):
    """A classifier that learns its kernel, and finds its C, by cross-validation.

    {parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    threshold_ : float or None
        The value that `threshold` came to.
    {search_attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> model = TunedSVC(random_state=0).fit(*load_wine(return_X_y=True))
    >>> model.best_params_["loss"], model.best_score_ > 0.95
    ('squared_hinge', True)
    """

    loss: str | None = None
    class_weight: ClassWeight = None
    calibration: str | None = None
    threshold: float | str | None = None
    pos_label: Any = None
    _formulation = Classification
    score = Search.score


@documented
@dataclass(kw_only=True, repr=False, eq=False)
class TunedSVR(RegressorMixin, _Tuned):
    """A regressor that learns its kernel, and finds its C and epsilon, by cross-validation.

    Epsilon is in the target's units, and so is C unless the loss is squared.

    {parameters}

    Attributes
    ----------
    {search_attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> model = TunedSVR(random_state=0).fit(*load_diabetes(return_X_y=True))
    >>> model.best_params_["loss"], model.best_score_ > 0.48
    ('squared_epsilon_insensitive', True)
    """

    loss: str | None = None
    _formulation = Regression
    score = Search.score


@documented
@dataclass(kw_only=True, repr=False, eq=False)
class TunedOneClassSVM(OutlierMixin, _Tuned):
    """An outlier detector that finds its nu and kernel parameters by cross-validation.

    It trains on the inliers alone, and by default follows the balanced accuracy. If no outlier is
    labelled, it makes some up, uniformly in a ball around the data (Tax and Duin, 2001).

    {parameters}

    Attributes
    ----------
    {search_attributes}

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> X, _ = make_moons(200, noise=0.05, random_state=0)
    >>> TunedOneClassSVM(random_state=0).fit(X).predict([[0, 1], [3, 3]])
    array([ 1, -1])
    """

    pos_label: Any = None
    _formulation = OneClass

    @documented
    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, groups: Any = None, **params: Any
    ) -> Self:
        """Search, and refit the winner. Any y is 1 for an inlier and -1 for an outlier.

        {parameters}

        Returns
        -------
        self
        """
        return super().fit(X, y, sample_weight, groups=groups, **params)

    def _prepare(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, metadata: dict[str, Any]
    ) -> Plan:
        y = np.ones(_num_samples(X), int) if y is None else np.ravel(y)
        if not np.isin(y, (-1, 1)).all():
            raise ValueError("y must be 1 for an inlier and -1 for an outlier, or None.")
        return super()._prepare(X, y.astype(int), sample_weight, groups, metadata)

    @documented
    def score_samples(self, X: Any) -> np.ndarray:
        """The margins without the intercept. Lower is more unusual.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return self.decision_function(X) + self.best_estimator_["svm"].offset_


@documented
@dataclass(kw_only=True, repr=False, eq=False)
class KernelSearchSVC(ClassifierMixin, _KernelSearch):
    """A classifier that finds its kernel's formula with a recurrent controller (Ayush and Sinha).

    {parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    threshold_ : float or None
        The value that `threshold` came to.
    {formula_attributes}
    {search_attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> found = KernelSearchSVC(n_candidates=40, random_state=0).fit(*load_iris(return_X_y=True))
    >>> found.leaderboard_[0]["formula"] == found.best_kernel_
    True
    """

    loss: str | None = None
    class_weight: ClassWeight = None
    calibration: str | None = None
    threshold: float | str | None = None
    pos_label: Any = None
    _formulation = Classification
    score = Search.score


@documented
@dataclass(kw_only=True, repr=False, eq=False)
class KernelSearchSVR(RegressorMixin, _KernelSearch):
    """A regressor that finds its kernel's formula with a recurrent controller (Ayush and Sinha).

    {parameters}

    Attributes
    ----------
    {formula_attributes}
    {search_attributes}
    """

    loss: str | None = None
    _formulation = Regression
    score = Search.score
