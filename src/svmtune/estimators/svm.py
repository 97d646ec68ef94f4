"""One fit, with scikit-learn's names: `SVC`, `SVR`, `NuSVC`, `NuSVR` and `OneClassSVM`."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, OutlierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import _num_samples, check_is_fitted

from svmtune.arguments import is_whole
from svmtune.estimators.docstrings import documented
from svmtune.estimators.validation import new_rows, training_samples, warn_if_far, with_input_tags
from svmtune.features.encoding import TableEncoding
from svmtune.features.steps import Steps, apply_steps
from svmtune.kernels.builtin import checked_nu, checked_parameter, checked_tol
from svmtune.kernels.catalogue import AnyKernel, KernelSpec, family, make_kernel
from svmtune.kernels.learned import LEARNED
from svmtune.kernels.points import FeaturePoints, Matrix
from svmtune.model.model import Model
from svmtune.model.threshold import Threshold
from svmtune.runtime.resources import Resources
from svmtune.svm.fitting import NOT_CONVERGED, SVMProblem
from svmtune.svm.formulation import (
    Classification,
    ClassWeight,
    Formulation,
    Regression,
    check_class_weight,
    row_weights,
    weights_of_classes,
)
from svmtune.svm.local import LocalSVM
from svmtune.svm.model import SVMModel, pair_sums
from svmtune.svm.solvers import (
    CELL_ROWS,
    EXACT,
    Solver,
    check_solver,
    highest_rank,
    local,
    low_rank,
    may_approximate,
)
from svmtune.svm.variants import NuClassification, NuRegression, OneClass, variant_of
from svmtune.tuning.recipe import named_gamma, setting_of
from svmtune.tuning.solver_choice import solver_for_one_fit
from svmtune.tuning.solving import solve
from svmtune.workflow.refusals import refuse, traits_of
from svmtune.workflow.settings import Settings

DEFAULTS: dict[str, Any] = {"gamma": "scale", "degree": 3, "coef0": 0.0}


def resolve_kernel(text: KernelSpec, named: Mapping[str, Any], extra: Any, X: Matrix) -> AnyKernel:
    """The kernel, with its values from `extra` or else from `named`. X is the training data."""
    if text == LEARNED:
        raise ValueError('kernel="learned" is for a search, such as TunedSVC or TunedSVR.')
    names, extra = family(text).parameters, {} if extra is None else extra
    if not isinstance(extra, Mapping):
        raise ValueError(f"kernel_params must be a dict of a formula's constants; got {extra!r}.")
    if unknown := [name for name in extra if name not in names]:
        raise ValueError(f"The kernel {text!r} has no parameter {unknown[0]!r}.")
    given = {**named, **extra}
    if missing := [name for name in names if name not in given]:
        raise ValueError(f"The kernel {text!r} needs a value for {', '.join(missing)}.")
    if "gamma" in names and isinstance(given["gamma"], str):
        given["gamma"] = named_gamma(given["gamma"], X)
    return make_kernel(text, {name: checked_parameter(name, given[name]) for name in names})


def _support_vectors(svm: SVMModel, is_sparse: bool) -> Matrix:
    """The support vectors as the rows that they were, before the SVM centred them."""
    if not isinstance(points := svm.points, FeaturePoints):
        return np.empty((0, 0))
    vectors = points.vectors + points.origin if points.origin.any() else points.vectors
    return sparse.csr_matrix(vectors) if is_sparse else vectors


@dataclass(kw_only=True, repr=False, eq=False)
class SVM(BaseEstimator):
    """What the estimators of one fit share."""

    kernel: KernelSpec = "rbf"
    degree: int = 3
    gamma: float | str = "scale"
    coef0: float = 0.0
    kernel_params: Mapping[str, float] | None = None
    solver: str = "exact"
    rank: int | None = None
    cell_rows: int | None = None
    tol: float = 1e-3
    max_iter: int = -1
    n_jobs: int | None = None
    memory_limit: float | str | None = None
    device: str = "cpu"
    _formulation: ClassVar[type[Formulation]]

    @property
    def coef_(self) -> np.ndarray:
        """The weight of each feature in each class pair, for the linear kernel."""
        check_is_fitted(self)
        (svm,) = self._model.svms
        if self.kernel != "linear" or not isinstance(svm.points, FeaturePoints):
            raise AttributeError("coef_ exists only for the linear kernel.")
        return self._sign * pair_sums(svm.points.vectors.T, svm.starts, svm.dual_coef).T

    @documented
    def predict(self, X: Any) -> np.ndarray:
        """Predict the class or the value of each row.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        rows = self._rows(X)
        return self._current_model().predict(rows)

    def _rows(self, X: Any) -> Matrix:
        check_is_fitted(self)
        rows = new_rows(self, self._model, X)
        # A search warns for its own "svm" step, and a one-class model looks for far rows.
        if not (hasattr(self, "_is_step") or self._formulation is OneClass):
            warn_if_far(self._model, rows)
        return rows

    def _current_model(self) -> Model:
        """The fitted model, with the parameters that may be changed after the fit."""
        return replace(self._model, n_jobs=self.n_jobs)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Tags:
        return with_input_tags(super().__sklearn_tags__(), self.kernel)

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> Self:
        samples = training_samples(self, X, y, sample_weight, self.kernel)
        class_weight, limit = getattr(self, "class_weight", None), self.max_iter
        if not is_whole(limit) or not (int(limit) == -1 or int(limit) > 0):
            raise ValueError(f"max_iter must be -1 or a whole number above 0; got {limit!r}.")
        check_solver(self.solver, self.rank, self.cell_rows)
        usual = self._formulation.losses[0]
        loss = None if (given := getattr(self, "loss", usual)) == usual else given
        settings = Settings(
            kernel=self.kernel,
            solver=self.solver,
            device=self.device,
            class_weight=class_weight,
            loss=loss,
        )
        traits = traits_of(settings, self._formulation, samples)
        traits.pop("synthetic outliers", None)  # Only a search needs them.
        refuse(traits)
        formulation = variant_of(self._formulation, samples.y)
        if class_weight is not None:
            check_class_weight(class_weight, np.unique(samples.y))
        weights = row_weights(samples.y, samples.weights, class_weight)
        steps: Steps = ()
        if samples.is_table:
            steps = (TableEncoding.fit(samples.schema, samples.X[samples.counted_rows]),)
        X = apply_steps(steps, samples.X)
        own = {
            name: checked_parameter(name, getattr(self, name)) for name in formulation.parameters
        }
        setting = setting_of(own | ({"nu": checked_nu(own["nu"])} if "nu" in own else {}), loss)
        named = {name: getattr(self, name) for name in DEFAULTS}
        kept = X if weights.all() else X[np.flatnonzero(weights)]
        kernel = resolve_kernel(self.kernel, named, self.kernel_params, kept)
        problem = SVMProblem(
            X=X,
            y=samples.y,
            weights=weights,
            kernel=kernel,
            setting=setting,
            formulation=formulation,
            tol=checked_tol(self.tol),
            max_steps=None if limit == -1 else int(limit),
        )
        resources = Resources.for_one_fit(X, self.n_jobs, self.memory_limit, self.device)
        svm = solve(problem, self._solver_for(problem, resources), resources)
        self._adopt(Model(samples.schema, steps, (svm,), is_sparse=sparse.issparse(X)))
        if self.kernel != "precomputed":  # The model holds them centred, which rounds them.
            self.support_vectors_: Matrix = X[svm.support]
        if not svm.converged:
            warnings.warn(NOT_CONVERGED, ConvergenceWarning, stacklevel=3)
        return self

    def _solver_for(self, problem: SVMProblem, resources: Resources) -> Solver:
        n_rows, rank = int(np.count_nonzero(problem.weights)), self.rank and int(self.rank)
        if not may_approximate(self.solver, self.kernel, n_rows, self.device):
            return EXACT
        if self.solver == "auto":
            return solver_for_one_fit(problem, resources, rank)
        if self.solver == "local":
            return local(int(self.cell_rows or CELL_ROWS))
        return low_rank(rank or highest_rank(n_rows, resources.budget))

    def _adopt(self, model: Model) -> None:
        """Set the fitted attributes."""
        self._model, (svm,) = model, model.svms
        self.support_ = svm.support
        self.support_vectors_ = _support_vectors(svm, model.is_sparse)
        self.dual_coef_, self.intercept_ = self._sign * svm.dual_coef, self._sign * svm.intercept
        if isinstance(svm, LocalSVM):  # Each cell has its own.
            del self.dual_coef_, self.intercept_
        if self.kernel == "linear" and np.any(origin := getattr(svm.points, "origin", 0)):
            self.intercept_ -= self.coef_ @ origin
        self.solver_, self.rank_ = svm.solver.name, svm.solver.rank
        self.fit_status_ = int(not svm.converged)
        if svm.is_multilabel:
            self.classes_ = np.arange(svm.n_targets)
        if svm.labels is None:
            self.n_support_, self.n_iter_ = np.diff(svm.starts)[:1], int(svm.steps[0])
        else:
            self.classes_ = svm.labels
            self.n_support_, self.n_iter_ = np.diff(svm.starts), svm.steps  # type: ignore[assignment]

    @property
    def _sign(self) -> int:
        """scikit-learn turns the margin round when there are two classes."""
        labels = self._model.labels
        return -1 if labels is not None and len(labels) == 2 else 1


@dataclass(kw_only=True, repr=False, eq=False)
class _Classifier(ClassifierMixin, SVM):
    class_weight: ClassWeight = None
    decision_function_shape: str = "ovr"

    @property
    def class_weight_(self) -> np.ndarray:
        """What C was multiplied by for each class."""
        check_is_fitted(self)
        if (counts := self._model.svms[0].class_counts) is None and self.class_weight == "balanced":
            raise AttributeError("This model's file does not hold the sizes of its classes.")
        return weights_of_classes(self.class_weight, self.classes_, np.asarray(counts))

    @documented
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the classifier.

        {parameters}

        Returns
        -------
        self
        """
        if (shape := self.decision_function_shape) not in ("ovr", "ovo"):
            raise ValueError(f"decision_function_shape must be 'ovr' or 'ovo'; got {shape!r}.")
        return self._fit(X, y, sample_weight)

    @documented
    def decision_function(self, X: Any) -> np.ndarray:
        """The margins of some rows.

        {parameters}

        Returns
        -------
        ndarray
            For two classes, a margin that is positive for `classes_[1]`. For more, a score for
            each class ("ovr") or a margin for each pair of classes ("ovo").
        """
        rows = self._rows(X)
        if len(self.classes_) > 2 and self.decision_function_shape == "ovo":
            return self._current_model().margins(rows)
        return self._current_model().decisions(rows)


@dataclass(kw_only=True, repr=False, eq=False)
class _Regressor(RegressorMixin, SVM):
    C: float = 1.0

    @documented
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the regressor.

        {parameters}

        Returns
        -------
        self
        """
        return self._fit(X, y, sample_weight)


@documented
@dataclass(kw_only=True, repr=False, eq=False)
class SVC(_Classifier):
    """A support vector classifier with scikit-learn's names, on svmtune's solver.

    Many classes are handled one against one, and tied votes go by margin.

    {parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    class_weight_ : ndarray of shape (n_classes,)
        What C was multiplied by for each class.
    {svm_attributes}

    Examples
    --------
    >>> SVC(kernel="linear").fit([[0], [1], [4], [5]], ["no", "no", "yes", "yes"]).predict([[3]])
    array(['yes'], dtype='<U3')
    """

    C: float = 1.0
    loss: str = "hinge"
    _formulation = Classification


@documented
@dataclass(kw_only=True, repr=False, eq=False)
class SVR(_Regressor):
    """A support vector regressor with scikit-learn's names, on svmtune's solver.

    {parameters}

    Attributes
    ----------
    {svm_attributes}

    Examples
    --------
    >>> model = SVR(kernel="linear", C=10, epsilon=0).fit([[0], [1], [2]], [1, 3, 5])
    >>> model.predict([[4]]).round(2)
    array([9.])
    """

    epsilon: float = 0.1
    loss: str = "epsilon_insensitive"
    _formulation = Regression


@documented
@dataclass(kw_only=True, repr=False, eq=False)
class NuSVC(_Classifier):
    """A support vector classifier with `nu` in place of C, and scikit-learn's names.

    {parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    {svm_attributes}
    """

    nu: float = 0.5
    _formulation = NuClassification


@documented
@dataclass(kw_only=True, repr=False, eq=False)
class NuSVR(_Regressor):
    """A support vector regressor with `nu` in place of epsilon, and scikit-learn's names.

    {parameters}

    Attributes
    ----------
    {svm_attributes}
    """

    nu: float = 0.5
    _formulation = NuRegression


@documented
@dataclass(kw_only=True, repr=False, eq=False)
class OneClassSVM(OutlierMixin, SVM):
    """An outlier detector with scikit-learn's names. It predicts 1 for inliers and -1 for outliers.

    {parameters}

    Attributes
    ----------
    offset_ : ndarray of shape (1,)
        What `decision_function` takes off `score_samples`.
    {svm_attributes}

    Examples
    --------
    >>> OneClassSVM(nu=0.3, gamma=0.1).fit([[0], [1], [2], [3], [4]]).predict([[2], [9]])
    array([ 1, -1])
    """

    nu: float = 0.5
    _formulation = OneClass

    @documented
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn where the rows lie. Any y is ignored.

        {parameters}

        Returns
        -------
        self
        """
        return self._fit(X, np.ones(_num_samples(X), int), sample_weight)

    @documented
    def decision_function(self, X: Any) -> np.ndarray:
        """The margins of some rows, which are negative for outliers.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        rows = self._rows(X)
        return self._current_model().decisions(rows)

    @documented
    def score_samples(self, X: Any) -> np.ndarray:
        """The margins without the intercept. Lower is more unusual.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return self.decision_function(X) + self.offset_

    def _adopt(self, model: Model) -> None:
        super()._adopt(model)
        self.offset_, self.n_support_ = -self.intercept_, self.n_support_.sum(keepdims=True)
        self.n_iter_ = int(model.svms[0].steps[0])
        del self.classes_


@dataclass(kw_only=True, repr=False, eq=False)
class ThresholdSVC(SVC):
    """An `SVC` with a decision threshold: the `svm` step of a search that was asked for one.

    Its `threshold` is a value, and the position of the class that must reach it.
    """

    threshold: Any = None
    nu: float | None = None  # In place of C, after a search over it.

    @property
    def _formulation(self) -> Any:  # type: ignore[override]
        return variant_of(Classification, has_nu=self.nu is not None)

    def _current_model(self) -> Model:
        threshold = self.threshold and Threshold(*self.threshold)
        if threshold and len(self.classes_) > 2:
            raise ValueError(f"A threshold is for two classes, and there are {len(self.classes_)}.")
        return replace(super()._current_model(), threshold=threshold)


@dataclass(kw_only=True, repr=False, eq=False)
class CalibratedSVC(ThresholdSVC):
    """An `SVC` with probabilities: the `svm` step of a search that was asked for them.

    Its `sigmoids` are a slope and an offset for each pair of classes. They are a parameter, since
    they come from a search's folds, so that a clone which is fitted again is the same model.
    """

    sigmoids: Any = None
    decision_weights: Any = None  # What `predict` multiplies each class's probability by.
    decides_by: str | None = None  # What both `predict` and `decision_function` go by.

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, in the order of `classes_`."""
        rows = self._rows(X)
        return self._current_model().probabilities(rows)

    def _current_model(self) -> Model:
        sigmoids = np.array(self.sigmoids, float)
        if sigmoids.shape != (len(self._model.svms[0].intercept), 2):
            raise ValueError("This model was calibrated for other classes than it was fitted to.")
        weights = None if self.decision_weights is None else np.array(self.decision_weights, float)
        return replace(
            super()._current_model(),
            sigmoids=sigmoids,
            class_weights=weights,
            decides_by=self.decides_by,
        )
