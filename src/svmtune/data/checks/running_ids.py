"""The check for columns that give each row a number or a name of its own."""

import re
from collections.abc import Iterator

import numpy as np

from svmtune.data.checks.changes import Changes
from svmtune.data.checks.evidence import others_tell_target
from svmtune.data.checks.table import ID_NAME, LEAST_ROWS, TIME_NAME, CheckedTable, ranks_of
from svmtune.data.findings import Finding
from svmtune.data.kinds import declaring, how_to_rewrite
from svmtune.messages import option, quoted, shown_column

# A measurement may be called so too, as a price index is, so the values must look like a count.
_COUNTER_NAME = re.compile(r"(?i)(.*[\W_])?(index|no|nr|number|row|unnamed: 0)\.?")
_TWO_WORDS = re.compile(r"[^\W\d_]{3}[\W_]+[^\W\d_]{3}")
_EXPECTED_TIES = 9  # The chance of none is then one in 8,000.
_FIRST_YEAR, _LAST_YEAR = 1700, 2100


def check_running_ids(
    table: CheckedTable, changes: Changes, is_original: np.ndarray
) -> Iterator[Finding]:
    """Ids of single rows. New rows have other values, so a model can only be misled by them."""
    if len(rows := np.flatnonzero(is_original)) < LEAST_ROWS or table.X.shape[1] < 2:
        return
    is_whole = ~(table.sample % 1 > 0).any(axis=1)
    some = np.sort(table.block(table.sampled[is_original[table.sampled]]), axis=0)
    is_varied = (some[1:] > some[:-1]).mean(axis=0) > 0.5
    places = np.flatnonzero(is_whole & is_varied).tolist()
    places = [place for place in places if table.columns[place] not in changes.set_aside]
    counters = [p for p in places if not table.is_text[p] and _is_counter(table.column(p)[rows])]
    for place in places:
        name, values = str(table.name(place)), table.column(place)[rows]
        column, kind = int(table.columns[place]), table.kind(place)
        are_own = len(np.unique(values)) >= 0.9 * len(values)
        if column in table.schema.declared or kind == "date":
            if are_own and kind in ("id", "date"):  # Copies may differ in nothing else.
                changes.set_aside.add(column)
        elif table.is_text[place]:
            # A user's preprocessor may well make features of any text.
            is_read = not changes.has_preprocessor or column in changes.dropped
            if is_read and are_own and (kind == "category" or ID_NAME.fullmatch(name)):
                yield _finding(table, changes, place, is_sure=True)
        elif _is_named_id(name, values):
            yield _finding(table, changes, place, is_sure=True)
        # Many such columns are ranks, or the design of an experiment.
        elif place in counters and len(counters) <= 2 and not _is_time(name, values):
            order = rows[values.argsort()]
            if not table.y.any():  # One class.
                is_sure = True
            elif _sorts_target(table, order):
                # A swept setting does so too. If nothing else tells the target, it is all there is.
                is_sure = not _has_even_steps(table, order) and others_tell_target(table, place)
            else:
                is_sure = not _tells_target(table, order)
            yield _finding(table, changes, place, is_sure=is_sure)


def marks_position(table: CheckedTable, place: int) -> bool:
    """Whether a column is an id or a time, in which any run of rows would lie together."""
    name, values = str(table.name(place)), table.column(place)
    if ID_NAME.fullmatch(name) or TIME_NAME.fullmatch(name):
        return True
    if table.is_text[place]:
        return table.kind(place) == "date" or len(np.unique(values)) >= 0.9 * len(values)
    return not np.isnan(values).all() and _is_counter(values)


def _is_named_id(name: str, values: np.ndarray) -> bool:
    if ID_NAME.fullmatch(name):
        return _all_differ(values)
    return bool(_COUNTER_NAME.fullmatch(name)) and _is_counter(values)


def _all_differ(values: np.ndarray) -> bool:
    values = values[~np.isnan(values)]
    return not (values % 1).any() and len(np.unique(values)) == len(values)


def _is_counter(values: np.ndarray) -> bool:
    """Whether whole numbers all differ, although measurements in so narrow a range would tie."""
    known = values[~np.isnan(values)]
    return _all_differ(known) and bool(len(known) ** 2 / (2 * np.ptp(known)) >= _EXPECTED_TIES)


def _is_time(name: str, values: np.ndarray) -> bool:
    are_years = np.nanmin(values) >= _FIRST_YEAR and np.nanmax(values) <= _LAST_YEAR
    return bool(are_years or TIME_NAME.fullmatch(name))


def _sorts_target(table: CheckedTable, order: np.ndarray) -> bool:
    """Whether the rows were numbered after they had been sorted by their target."""
    steps = np.diff(table.y[order])
    if table.labels is None:
        return bool((steps >= 0).all() or (steps <= 0).all())
    return int(np.count_nonzero(steps)) < len(table.labels)


def _has_even_steps(table: CheckedTable, order: np.ndarray) -> bool:
    """Whether each step of a regression target is much like the last, as along a smooth curve.

    Between sorted random values, the steps' difference over their sum is uniform from 0 to 1.
    """
    if table.labels is not None:
        return False
    steps = np.abs(np.diff(table.column(-1)[order]))
    return bool(np.nanmean(np.abs(np.diff(steps)) / (steps[1:] + steps[:-1])) < 0.3)


def _tells_target(table: CheckedTable, order: np.ndarray) -> bool:
    """Whether the target has a trend along an order of the rows, or is smooth in it."""
    trend = np.corrcoef(np.arange(len(order)), ranks_of(table.y[order]))[0, 1]
    return abs(trend) > max(3 / np.sqrt(len(order)), 0.1) or table.target_follows(order)


def _finding(table: CheckedTable, changes: Changes, place: int, *, is_sure: bool) -> Finding:
    name, column = table.name(place), int(table.columns[place])
    changes.set_aside.add(column)
    message = (
        f"Column {shown_column(name)} looks like an id: it gives the rows values of their own, "
        "which new rows will not have."
    )
    if is_dropped := is_sure and changes.drop(table, column):
        message += " It is no feature."
    else:
        remedy = f"give {option('ignore', name)}" if table.has_options else "leave it out"
        message += f" Unless it is a measurement, {remedy}."
    texts = table.schema.categories.get(column, ())
    if found := how_to_rewrite(texts):
        message += f" If values such as {quoted(found[0])} matter, write them {found[1]}."
    elif texts and np.mean([bool(_TWO_WORDS.search(text)) for text in texts[:100]]) > 0.5:
        message += f" If its words matter, give {declaring(name, 'free text', table.is_file)}."
    return Finding(
        kind="running_id",
        message=message,
        columns=[name],
        rows=[],
        action="dropped_column" if is_dropped else None,
    )
