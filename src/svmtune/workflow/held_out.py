"""The winner on the rows that its folds held out: its margins there, and its models for them."""

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from svmtune.data.samples import Samples
from svmtune.model.model import Model
from svmtune.model.predictions import Predictions
from svmtune.svm.solvers import EXACT_ROWS
from svmtune.tuning.fitting import fold_model
from svmtune.tuning.fresh_fits import all_pair_margins
from svmtune.tuning.in_time import needs_time
from svmtune.tuning.request import Request
from svmtune.tuning.result import SearchResult
from svmtune.workflow.plan import Plan

_ENOUGH_ROWS = 2000  # For a score, a calibration or a threshold, where fits are slow.


class HeldOutMargins(NamedTuple):
    """The winner's margins on the held-out rows of some folds in turn."""

    positions: np.ndarray  # Among the search's samples. Repeated folds repeat them.
    folds: np.ndarray
    margins: np.ndarray

    def take(self, which: np.ndarray) -> "HeldOutMargins":
        return HeldOutMargins(self.positions[which], self.folds[which], self.margins[which])

    def read_by(self, model: Model, samples: Samples) -> Predictions:
        """The predictions that these margins give with the model's calibration and threshold."""
        return model.predictions_from(samples, self.positions, self.margins)


def request_of_winner(plan: Plan, result: SearchResult) -> Request:
    return replace(plan.request, recipe=result.recipe_of_best(plan.request.recipe))


class WinnerFolds:
    """What the winner kept from the search. A fold is fitted again where that is not enough."""

    def __init__(self, plan: Plan, result: SearchResult) -> None:
        self._plan, self._result, self._data = plan, result, plan.data
        self._request = request_of_winner(plan, result)

    @property
    def has_margins(self) -> bool:
        """Whether `margins` needs no further fit."""
        return self._kept_margins is not None or "margins" in vars(self)

    @property
    def _kept_margins(self) -> np.ndarray | None:
        result, data = self._result, self._data
        is_of_these = (result.n_rows, result.n_folds) == (len(data), len(data.splits))
        return result.best.margins if is_of_these else None

    @cached_property
    def margins(self) -> HeldOutMargins:
        """The margins of every fold. Where fits are slow, new ones cover only enough rows."""
        data, margins = self._data, self._kept_margins
        folds = [*range(len(data.splits))]
        if margins is None:
            is_slow = len(data) > EXACT_ROWS or needs_time(self._request, data)
            if is_slow and not self._plan.needs_every_row:
                folds = self.last_folds(_ENOUGH_ROWS)
            margins = np.concatenate([self.fresh_margins(fold) for fold in folds])
        held_out = [data.splits[fold][1] for fold in folds]
        numbers = np.repeat(folds, [len(test) for test in held_out])
        return HeldOutMargins(np.concatenate(held_out), numbers, margins)

    def last_folds(self, n_rows: int) -> list[int]:
        """Enough folds to hold out `n_rows`, from the end, where folds in time train on most."""
        sizes = [len(test) for _, test in self._data.splits]
        if self._result.n_trained:  # There is no time for another.
            return [len(sizes) - 1]
        count = int(np.searchsorted(np.cumsum(sizes[::-1]), n_rows)) + 1
        return [*range(len(sizes))][-count:]

    def model(self, fold: int, most_rows: int | None = None) -> Model | None:
        """The winner, fitted to one fold as the final model is. None if it has only one class.

        `most_rows` bounds a fit that the search has not made already.
        """
        result, count = self._result, self._result.n_trained
        if not (count or result.solver.cell_rows) and len(self._data) > (most_rows or math.inf):
            count = most_rows
        params, solver = result.best.params, result.solver
        return fold_model(self._request, self._data, params, solver, fold, count=count)

    def fresh_margins(self, fold: int) -> np.ndarray:
        data, labels = self._data, self._data.classes(self._request.recipe.class_weight)
        return all_pair_margins(self.model(fold), data, fold, data.splits[fold][1], labels)
