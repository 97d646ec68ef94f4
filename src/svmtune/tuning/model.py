"""A fitted preprocessor, scaling and SVM, and the one way in which a candidate is fitted."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from svmtune.backends import open_engine
from svmtune.features.scaling import Scaling
from svmtune.kernels.catalogue import AnyKernel, KernelSpec, family, make_kernel
from svmtune.kernels.points import GivenPoints, Matrix
from svmtune.runtime.threads import Deadline
from svmtune.search.space import Params
from svmtune.svm.calibration import fit_sigmoids, probabilities
from svmtune.svm.fitting import fit_svm
from svmtune.svm.formulation import class_pairs, opponents, pair_number
from svmtune.svm.model import SVMModel
from svmtune.svm.ovo import Setting
from svmtune.tuning.config import SearchConfig, Transform
from svmtune.tuning.data import CVData
from svmtune.tuning.folds import Samples, Split, take_rows
from svmtune.tuning.metrics import Predictions
from svmtune.tuning.result import SearchResult


@dataclass(frozen=True)
class Model:
    """A fitted model that takes raw rows: what `best_estimator_` is, without scikit-learn."""

    transform: Transform | None
    scaling: Scaling | None
    svm: SVMModel
    sigmoids: np.ndarray | None = None  # A slope and an offset for each class pair, if calibrated.
    n_jobs: int | None = None
    is_sparse: bool = False  # Whether its features were, in training.

    def features(self, X: Any) -> Matrix:
        X = self.transform(X) if self.transform else X
        return self.scaling(X) if self.scaling else X

    def predict(self, X: Any) -> np.ndarray:
        if self.sigmoids is None or self.svm.labels is None:
            return self.svm.predict(self.features(X), self.n_jobs)
        return self.svm.labels[self.probabilities(X).argmax(axis=1)]

    def probabilities(self, X: Any) -> np.ndarray:
        sigmoids, n_classes = np.asarray(self.sigmoids), len(self.svm.starts) - 1
        return self.svm.read(
            self.features(X), self.n_jobs, lambda m: probabilities(m, sigmoids, n_classes)
        )

    def predictions(self, samples: Samples, rows: np.ndarray) -> Predictions:
        """Its output on some of the samples, for metrics."""
        X, svm = take_rows(samples.X, rows), self.svm

        def leads() -> np.ndarray:
            labels, truth = np.asarray(svm.labels), samples.y[rows]
            own = np.searchsorted(labels, truth).clip(max=len(labels) - 1)
            others = opponents(own, len(labels))
            margins = svm.margins(self.features(X), self.n_jobs).T
            margins = np.take_along_axis(margins, pair_number(own, others, len(labels)), axis=0)
            return np.where(labels[own] == truth, (np.sign(others - own) * margins).min(axis=0), -1)

        values = cache(lambda: self.predict(X))
        decisions = cache(lambda: svm.decisions(self.features(X), self.n_jobs))
        predicted = Predictions(samples, rows, svm.labels, values, decisions, leads=leads)
        if self.sigmoids is None:
            return predicted
        return replace(predicted, probabilities=cache(lambda: self.probabilities(X)))


def setting_of(params: Params) -> Setting:
    return Setting(params["C"], params.get("epsilon", 0.0))


def kernel_at(kernel: KernelSpec, params: Params, features: Callable[[], Matrix]) -> AnyKernel:
    """The kernel with a candidate's values. A `gamma` in words follows the training features."""
    if isinstance(name := params.get("gamma"), str) and "gamma" in family(kernel).parameters:
        params = params | {"gamma": named_gamma(name, features())}
    return make_kernel(kernel, params)


def named_gamma(name: str, X: Matrix) -> float:
    """What "scale" and "auto" stand for in scikit-learn."""
    if name == "auto":
        return 1 / X.shape[1]
    if name != "scale":
        raise ValueError(f"gamma must be 'scale', 'auto' or a number; got {name!r}.")
    with np.errstate(all="ignore"):
        variance = X.multiply(X).mean() - X.mean() ** 2 if sparse.issparse(X) else X.var()
    if not np.isfinite(variance):
        raise ValueError("The features are so large that their variance overflows. Scale them.")
    return 1 / (X.shape[1] * variance) if variance > 0 else 1.0


def refit(config: SearchConfig, data: CVData, result: SearchResult) -> Model:
    """The search's winner, fitted to all the rows and calibrated if that was asked for."""
    config, params = result.config_of_best(config), result.best.params
    model = fit_candidate(config, data, np.arange(len(data)), params)
    support = data.rows[model.svm.support]  # Counting the rows of weight zero too.
    svm = replace(model.svm, support=support)
    if isinstance(svm.points, GivenPoints):
        svm = replace(svm, points=replace(svm.points, index=support))
    sigmoids = _sigmoids(config, data, params) if config.calibration else None
    return replace(model, svm=svm, sigmoids=sigmoids)


def fit_candidate(
    config: SearchConfig,
    data: CVData,
    rows: np.ndarray,
    params: Params,
    deadline: Deadline | None = None,
) -> Model:
    """One candidate, fitted to some of the rows. `config` holds its choices."""
    samples, weights = data.samples, data.row_weights(config.class_weight, rows)
    part = samples if np.array_equal(rows, np.arange(len(samples))) else samples.take(rows)
    (X, transform), y = config.fit_preprocessor(part), part.y
    scaling = Scaling.fit(config.scale, X) if config.scale else None
    X = scaling(X) if scaling else X
    if config.kernel == "precomputed":  # Its columns keep their places, so the rows must too.
        X, y, weights = samples.X, samples.y, np.bincount(rows, weights, len(samples))
    kernel = kernel_at(config.kernel, params, lambda: X)
    with open_engine(config.resources, deadline) as engine:
        svm = fit_svm(
            *(X, y, weights, kernel, setting_of(params)),
            formulation=config.formulation,
            tol=config.tol,
            engine=engine,
        )
    return Model(transform, scaling, svm, None, config.resources.n_jobs, sparse.issparse(X))


def fold_models(
    config: SearchConfig,
    data: CVData,
    splits: Sequence[Split],
    params: Params,
    deadline: Deadline | None = None,
) -> Iterator[Model | None]:
    """A fresh fit for each fold, or None where its training rows hold only one class."""
    for train, _ in splits:
        strata = config.formulation.strata(data.samples.y[train])
        kept = data.row_weights(config.class_weight, train) > 0
        can_fit = strata is None or len(np.unique(strata[kept])) > 1
        yield fit_candidate(config, data, train, params, deadline) if can_fit else None


def held_out_predictions(
    config: SearchConfig, data: CVData, result: SearchResult
) -> tuple[np.ndarray, np.ndarray]:
    """The truth on the held-out rows, and what the winner's settings predict there."""
    # Repeated folds would show each row several times.
    n_folds = np.searchsorted(np.cumsum([len(test) for _, test in data.splits]), len(data)) + 1
    splits, samples = data.splits[:n_folds], data.samples
    models = fold_models(result.config_of_best(config), data, splits, result.best.params)
    found = [
        (samples.y[test], model.predict(take_rows(samples.X, test)))
        for model, (_, test) in zip(models, splits, strict=True)
        if model
    ]
    truth, values = map(np.concatenate, zip(*found, strict=True))
    return truth, values


def _sigmoids(config: SearchConfig, data: CVData, params: Params) -> np.ndarray:
    """Platt's sigmoid for each class pair, from each fold's held-out margins."""
    # Without the class weights, the sigmoids would undo them in `predict`.
    y, weights, splits = data.samples.y, data.row_weights(config.class_weight), data.splits
    labels, margins = np.unique(y[weights > 0]), []
    for model, (_, test) in zip(fold_models(config, data, splits, params), splits, strict=True):
        margins.append(np.full((len(test), len(class_pairs(len(labels)))), np.nan))
        if model:
            present = np.searchsorted(labels, np.asarray(model.svm.labels))
            first, second = present[class_pairs(len(present))].T
            pairs = pair_number(first, second, len(labels))
            features = model.features(take_rows(data.samples.X, test))
            margins[-1][:, pairs] = model.svm.margins(features, model.n_jobs)
    rows = np.concatenate([test for _, test in splits])
    codes = np.where(np.isin(y[rows], labels), np.searchsorted(labels, y[rows]), -1)
    return fit_sigmoids(np.concatenate(margins), codes, weights[rows], len(labels))
