"""The one way in which a candidate is fitted: for the refit, and for a fold of its own."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from svmtune.data.fingerprint import fingerprint
from svmtune.data.samples import take_rows
from svmtune.features.steps import apply_steps
from svmtune.kernels.points import Matrix
from svmtune.model.model import Model
from svmtune.runtime.threads import ONE_BLAS_THREAD, Deadline
from svmtune.search.space import Params
from svmtune.svm.fitting import SVMProblem
from svmtune.svm.reduced_set import reduced
from svmtune.svm.solvers import Solver
from svmtune.tuning.data import CVData
from svmtune.tuning.recipe import Recipe, kernel_at, setting_of
from svmtune.tuning.request import Request
from svmtune.tuning.solving import solve


class Training:
    """Some training rows, with a recipe's steps fitted to them. Its candidates share these."""

    def __init__(self, data: CVData, rows: np.ndarray, recipe: Recipe) -> None:
        self._data, self.rows, samples = data, rows, data.samples
        part = samples if np.array_equal(rows, np.arange(len(samples))) else samples.take(rows)
        self._unscaled, self.steps = recipe.fit_preprocessor(part)
        self._scaling = data.fit_scaling(recipe, self._unscaled, rows)
        self.steps += (self._scaling,) if self._scaling else ()
        self._y, self._weights = part.y, data.row_weights(recipe.class_weight, rows)
        self._divisions: dict[Any, Any] = {}

    def features_of(self, positions: np.ndarray) -> Matrix:
        """The features of other samples, such as the held-out ones."""
        return apply_steps(self.steps, take_rows(self._data.samples.X, positions))

    def some(self, count: int | None) -> np.ndarray:
        """The places of a stratified sample of the rows, or of all of them."""
        if count is None or count >= len(self.rows):
            return np.arange(len(self.rows))
        return np.sort(self._order[:count])

    def problem(self, request: Request, params: Params, count: int | None = None) -> SVMProblem:
        """A candidate's SVM, on all of the rows or on `count` of them."""
        recipe, samples = request.recipe.at(params), self._data.samples
        some = self.some(count)
        if self._data.is_precomputed:  # Its columns keep their places, so the rows must too.
            weights = np.bincount(self.rows[some], self._weights[some], len(samples))
            X, y, divisions = samples.X, samples.y, self._divisions
        elif len(some) == len(self.rows):
            X, y, weights, divisions = self._features, self._y, self._weights, self._divisions
        else:
            X, y, weights = self._scaled(self._unscaled[some]), self._y[some], self._weights[some]
            divisions = {}
        return SVMProblem(
            X=X,
            y=y,
            weights=weights,
            kernel=kernel_at(recipe, params, lambda: X, self._scaling),
            setting=setting_of(params, recipe.loss),
            formulation=recipe.formulation,
            tol=request.tol,
            divisions=divisions,
        )

    def model(
        self,
        request: Request,
        params: Params,
        solver: Solver,
        deadline: Deadline | None = None,
        count: int | None = None,
    ) -> Model:
        """A candidate's model. Its support vectors are numbered by their places in `rows`."""
        problem = self.problem(request, params, count)
        sizes = [request.max_support_vectors or len(problem.y)]
        return self.models(request, problem, solver, sizes, deadline, count)[0]

    def models(
        self,
        request: Request,
        problem: SVMProblem,
        solver: Solver,
        sizes: list[int],
        deadline: Deadline | None,
        count: int | None = None,
    ) -> list[Model]:
        """The model of one of its problems, cut down to each size if the request has a limit."""
        svm, svms = solve(problem, solver, request.resources, deadline), {}
        if limit := request.max_support_vectors:
            svm = svm.compact
            if smaller := [size for size in sizes if size < len(svm.support)]:
                with ONE_BLAS_THREAD:
                    cut = reduced(svm, problem, limit, smaller, request.resources.budget, deadline)
                svms = dict(zip(smaller, cut, strict=True))
        places = np.arange(len(problem.y)) if self._data.is_precomputed else self.some(count)
        return [
            Model(
                schema=self._data.samples.schema,
                steps=self.steps,
                svms=(replace(each, support=places[each.support]),),
                is_sparse=sparse.issparse(problem.X),
                n_jobs=request.resources.n_jobs,
            )
            for each in (svms.get(size, svm) for size in sizes)
        ]

    @cached_property
    def _features(self) -> Matrix:
        return self._scaled(self._unscaled)

    @cached_property
    def _order(self) -> np.ndarray:
        places = np.zeros(len(self._data), int)
        places[self.rows] = np.arange(len(self.rows))
        shuffled = places[self._data.in_stratified_order(self.rows, 0)]
        return shuffled[self._weights[shuffled] > 0]

    def _scaled(self, X: Matrix) -> Matrix:
        return self._scaling(X) if self._scaling else X


def fold_training(data: CVData, recipe: Recipe, fold: int) -> Training:
    """A fold's training rows. The latest are kept, for the next candidate and the next stage."""
    train = data.splits[fold][0]
    key = fingerprint([recipe.features_key, repr(recipe.class_weight), train])
    if data.kept.get("training", [None])[0] != key:
        data.kept.pop("training", None)  # The next need their memory.
        data.kept["training"] = key, Training(data, train, recipe)
    return data.kept["training"][1]


def has_one_class(data: CVData, recipe: Recipe, fold: int) -> bool:
    """Whether a fold of a classification trains on a single class, and so has no SVM."""
    train = data.splits[fold][0]
    classes = data.samples.y[train][data.row_weights(recipe.class_weight, train) > 0]
    return data.kind.task == "classification" and bool((classes == classes[:1]).all())


def fold_model(
    request: Request,
    data: CVData,
    params: Params,
    solver: Solver,
    fold: int,
    deadline: Deadline | None = None,
    count: int | None = None,
) -> Model | None:
    """Fit a candidate afresh to one fold, or to `count` of its rows. With one class, it is None.

    The latest model of the last fold is kept, since the winner's is needed again.
    """
    recipe, train = request.recipe.at(params), data.splits[fold][0]
    count = count if count and count < len(train) else None
    choices = recipe.kernel, recipe.features_key, recipe.loss, recipe.class_weight
    settings = choices, sorted(params.items()), solver, count, request.max_support_vectors
    key = fingerprint([repr(settings), train])
    if (kept := data.kept.get("model")) and kept[0] == key:
        return kept[1]
    if has_one_class(data, recipe, fold):
        return None
    model = fold_training(data, recipe, fold).model(request, params, solver, deadline, count)
    if fold == len(data.splits) - 1:
        data.kept["model"] = key, model
    return model
