"""The check for rows that drift over a column of dates, and the option `time`."""

import re
from collections.abc import Iterator

import numpy as np

from svmtune.data.checks.changes import Changes
from svmtune.data.checks.table import CheckedTable, is_serial, ranks_of, roughness
from svmtune.data.findings import Action, Finding
from svmtune.data.folds import TimeFolds
from svmtune.kernels.points import dense
from svmtune.messages import NONE, listed, option, quoted, shown_column

_BIRTH_NAME = re.compile(r"(?i).*(birth|born).*|(.*[\W_])?dob")  # New rows have no later ones.
_LEAST_DATES = 6
_LEAST_TREND, _STRONG_TREND = 0.3, 0.4


def use_time_column(table: CheckedTable, changes: Changes, time: str | int) -> None:
    """Order the folds by the column that the user named."""
    column = _column_named(table, time)
    shown, kind = (
        shown_column(table.names[column] if table.names else time),
        table.schema.kind_of(column),
    )
    if kind not in ("number", "date"):
        raise ValueError(
            f"{option('time')} needs numbers, or dates such as 2024-12-31, but column {shown} "
            f"holds {quoted(next(iter(table.schema.categories.get(column, ())), kind))}."
        )
    times = _times(table, column)
    if len(np.unique(times[np.isfinite(times)])) < 2:
        raise ValueError(f"{option('time')} needs a column that varies, and {shown} does not.")
    # A date has cycles, and its position stops at the last one. A number would run on.
    if kind == "number" and not changes.has_preprocessor:
        if table.X.shape[1] == 1:
            raise ValueError(f"Column {shown} orders the folds, and there is no feature beside it.")
        changes.dropped.add(column)
        changes.time_columns.add(column)
    changes.set_aside.add(column)
    changes.order_by(table, times)


def check_dates(
    table: CheckedTable, changes: Changes, is_original: np.ndarray
) -> Iterator[Finding]:
    """Dates over which the rows drift, so that shuffled folds would be scored on their past."""
    for place in np.flatnonzero(table.is_text).tolist():
        name, column = table.name(place), int(table.columns[place])
        trained = table.schema.times.get(column)
        if not trained or trained.is_clock or _BIRTH_NAME.fullmatch(str(name)):
            continue
        times = _times(table, column)
        rows = table.shuffled[(is_original & np.isfinite(times))[table.shuffled]]
        order = rows[times[rows].argsort(kind="stable")]
        may_drift = changes.times is None and len(np.unique(times[rows])) >= _LEAST_DATES
        if may_drift and _drifts(table, order):
            changes.set_aside.add(column)
            yield from _drift(table, changes, place, times)


def _column_named(table: CheckedTable, time: str | int) -> int:
    width = table.X.shape[1]
    if isinstance(time, str) and time.strip() in table.names:
        return table.names.index(time.strip())
    if isinstance(time, int | np.integer) and not isinstance(time, bool) and -width <= time < width:
        return int(time) % width
    known = f"The features are {listed(table.names)}." if table.names else "They have no names."
    if not width:
        known = "With a preprocessor, X must be a data frame or an array of numbers."
    raise ValueError(f"{option('time', time)} names none of the features. {known}")


def _times(table: CheckedTable, column: int) -> np.ndarray:
    """A column's numbers or seconds. Rows without any come before all the others."""
    values = np.asarray(dense(table.X[:, [column]]), float).ravel()
    return np.where(np.isnan(values), -np.inf, values)


def _drifts(table: CheckedTable, order: np.ndarray) -> bool:
    """Whether the target depends on time, and either has a trend or can be dated by a feature.

    A season alone is no drift: it comes again, and no feature lets a model look it up.
    """
    if len(order) < _LEAST_DATES:
        return False
    trend = abs(np.corrcoef(np.arange(len(order)), ranks_of(table.y[order]))[0, 1])
    # Neighbours show a trend only by its square, which few rows cannot tell from chance.
    if not (trend > max(4 / np.sqrt(len(order)), _LEAST_TREND) or table.target_follows(order)):
        return False
    if trend > _STRONG_TREND:
        return True
    columns = (table.column(place)[order] for place in np.flatnonzero(~table.is_text).tolist())
    return any(is_serial(roughness(values), len(order)) for values in columns)


def _drift(
    table: CheckedTable, changes: Changes, place: int, times: np.ndarray
) -> Iterator[Finding]:
    name, column = table.name(place), int(table.columns[place])
    message = f"The rows drift over the dates in column {shown_column(name)}."
    can_order = changes.may_choose_folds and changes.n_folds is not None
    if can_order and changes.n_folds and table.labels is not None:
        train, _ = TimeFolds(changes.n_folds, times).splits(np.arange(len(times)))[-1]
        can_order = len(np.unique(table.y[train])) > 1  # Or no fold could learn anything.
    action: Action | None = None
    if can_order:
        changes.order_by(table, times)
        action = "time_order"
        message += (
            " Each fold is scored on later rows than it was trained on. If new rows will not be "
            f"later ones, give {option('time', NONE)}."
        )
    elif all(times[train].max() <= times[test].min() for train, test in table.data.splits):
        return  # The user's own folds run in the order of time already.
    else:
        if changes.drop(table, column):  # It would let the model look its neighbours up.
            changes.time_columns.add(column)
            action = "dropped_column"
            message += " It is no feature, since these folds cannot tell how long a trend holds."
        message += (
            " The folds train on later rows than they score, so the score is too high for future "
            f"rows. For folds in the order of time, give {option('time', name)}."
        )
    yield Finding(kind="drift", message=message, columns=[name], rows=[], action=action)
