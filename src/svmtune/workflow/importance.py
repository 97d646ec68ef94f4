"""Each input column's importance to the winner, measured on rows that its folds held out."""

import math
from dataclasses import replace

import numpy as np
from scipy import sparse

from svmtune.data.any_frame import as_frame
from svmtune.data.documents import RowsWithText
from svmtune.data.samples import take_rows
from svmtune.data.schema import Schema
from svmtune.features.steps import apply_steps, sources_of, split_off_scaling
from svmtune.model.importance import MOST_COLUMNS, rises_in_loss
from svmtune.model.model import Model
from svmtune.workflow.held_out import WinnerFolds
from svmtune.workflow.plan import Plan

_MOST_ROWS, _FEWEST_ROWS, _MOST_TRAINING_ROWS = 600, 100, 10_000
_KERNEL_VALUES = 10**7  # For all the columns together. It bounds the time.


def column_importances(plan: Plan, folds: WinnerFolds, n_support: int) -> np.ndarray:
    """Each column's share of the rise in loss. A rise that chance could give counts as none."""
    data, random = plan.data, np.random.default_rng(plan.settings.random_state)
    X = plan.samples.X
    is_array = isinstance(X, np.ndarray | RowsWithText) or sparse.issparse(X)
    is_table = X.ndim == 2 if is_array else as_frame(X) is not None
    n_columns = X.shape[1] if is_table else 0
    n_rows = _KERNEL_VALUES // (min(n_columns or MOST_COLUMNS, MOST_COLUMNS) * max(n_support, 1))
    n_rows = min(max(n_rows, _FEWEST_ROWS), _MOST_ROWS)
    rises: dict[int, list[np.ndarray]] = {}
    weights: dict[int, list[np.ndarray]] = {}
    for fold in reversed(folds.last_folds(n_rows)):
        if (model := folds.model(fold, _MOST_TRAINING_ROWS)) is None:
            continue
        test = random.permutation(data.splits[fold][1])[:n_rows]
        donors = random.choice(len(data), len(test))
        model = replace(model, steps=(*plan.first_steps, *model.steps))
        rows, given = (take_rows(X, data.rows[each]) for each in (test, donors))
        first_steps, _ = split_off_scaling(model.steps)
        if not is_table or (
            X.shape[1] > MOST_COLUMNS and sources_of(first_steps, X.shape[1]) is None
        ):
            # A preprocessor's input has no columns, or too many to try, so its output stands in.
            rows, given = (apply_steps(first_steps, each) for each in (rows, given))
            model = replace(model, steps=model.steps[len(first_steps) :])
        n_columns = rows.shape[1]
        model = replace(model, schema=Schema(n_columns))
        for column, rise in rises_in_loss(model, rows, data.samples.y[test], given).items():
            rises.setdefault(column, []).append(rise)
            weights.setdefault(column, []).append(data.row_weights(None, test))
    importances = np.zeros(n_columns)
    for column, parts in rises.items():
        rise, weight = np.concatenate(parts), np.concatenate(weights[column])
        rise *= weight / weight.mean()
        importances[column] = max(rise.mean() - rise.std() / math.sqrt(len(rise)), 0)
    return importances / (importances.sum() or 1)


def of_columns_read(importances: np.ndarray, model: Model) -> np.ndarray:
    """The shares without the columns that a fold has selected, but the final model has not."""
    if len(importances) != model.schema.n_features or (sources := model.sources) is None:
        return importances
    importances = importances * np.isin(np.arange(len(importances)), sources)
    return importances / (importances.sum() or 1)
