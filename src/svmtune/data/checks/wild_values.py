"""The checks for wild cells and wild targets, as `svmtune.wild` defines them."""

from collections.abc import Collection, Iterator

import numpy as np
from scipy import sparse

from svmtune.data.checks.changes import Changes
from svmtune.data.checks.table import CheckedTable
from svmtune.data.findings import Finding
from svmtune.kernels.points import Matrix, dense
from svmtune.messages import shown_column
from svmtune.wild import wild_cells

_SHOWN = 5
_LEAST_GROUP = 3  # Two rows may well be alike by chance.
_MOST_WILD_ROWS = 0.1  # Each of many columns may have wild values in rows of its own.


def check_wild_targets(table: CheckedTable, changes: Changes) -> Iterator[Finding]:
    """Regression targets far beyond all the others, which nothing in their rows explains."""
    if not table.n_measured_targets:
        return
    rows, targets, _ = wild_cells(table.targets)
    is_wild = ~np.isin(table.targets[rows, targets], changes.real_targets)
    rows, targets = rows[is_wild], targets[is_wild]
    explained = [
        each for each in np.unique(targets) if _are_a_group(table.X, rows[targets == each])
    ]
    rows, targets = (part[~np.isin(targets, explained)] for part in (rows, targets))
    rows, firsts = np.unique(rows, return_index=True)
    if not 0 < len(rows) <= _MOST_WILD_ROWS * len(table):
        return
    is_one, values = len(rows) == 1, table.targets[rows, targets[firsts]]
    outcome = "Correct any mistake."
    if is_dropped := changes.leave_out(table, rows):
        outcome = f"{'It was' if is_one else 'They were'} left out, so the score is for the others."
    yield Finding(
        kind="wild_target",
        message=(
            f"In {table.shown_rows(rows)}, the target lies far beyond all the others "
            f"({_listed(values)}). One such row's error can decide the whole score. {outcome}"
        ),
        columns=[],
        rows=table.numbers(rows),
        action="dropped_rows" if is_dropped else None,
    )


def check_wild_cells(
    table: CheckedTable, changes: Changes, with_codes: Collection[str | int]
) -> Iterator[Finding]:
    """Cells far beyond the rest of their column. Columns `with_codes` have a finding already."""
    if table.schema.images or not table.X.shape[1]:
        return
    rows, columns, _ = wild_cells(_with_gaps_filled(table.X))
    names = {
        column: name
        for column in np.unique(columns).tolist()
        if column not in table.schema.non_numeric
        and (name := table.column_name(column)) not in with_codes
    }
    rows, columns = (part[np.isin(columns, [*names])] for part in (rows, columns))
    if not len(rows):
        return
    values, rows = np.ravel(table.X[rows, columns])[np.argsort(rows)], np.unique(rows)
    should_go = changes.has_unbounded_kernel and len(rows) <= _MOST_WILD_ROWS * len(table)
    outcome = "The automatic scaling ignores such values. Correct any mistake."
    if is_dropped := should_go and changes.leave_out(table, rows):
        outcome = "Such a row would pull this kernel's model far off, so it was left out."
    where = ", ".join(map(shown_column, [*names.values()][:_SHOWN]))
    yield Finding(
        kind="wild_cell",
        message=(
            f"In {table.shown_rows(rows)}, a value lies far beyond the rest of column"
            f"{'s' * (len(names) > 1)} {where} ({_listed(values)}). {outcome}"
        ),
        columns=[*names.values()],
        rows=table.numbers(rows),
        action="dropped_rows" if is_dropped else None,
    )


def _listed(values: np.ndarray) -> str:
    return ", ".join(f"{value:.15g}" for value in values[:_SHOWN])


def _are_a_group(X: Matrix, rows: np.ndarray) -> bool:
    """Whether a rare flag, word or dose sets the rows apart, so that a model can learn of them."""
    if len(rows) < _LEAST_GROUP:
        return False
    columns = np.arange(X.shape[1])
    if sparse.issparse(X):  # A column that is zero in any of these rows sets nothing apart.
        columns, X = np.flatnonzero(X[rows].getnnz(axis=0) == len(rows)), X.tocsc()
    for column in columns:
        values = dense(X[:, [column]]).ravel()
        n_alike = np.count_nonzero((values >= values[rows].min()) & (values <= values[rows].max()))
        # In a running number or a time, a burst of errors would pass for a group.
        if 0 < n_alike <= 2 * len(rows) and 2 * len(np.unique(values)) < len(values):
            return True
    return False


def _with_gaps_filled(X: Matrix) -> Matrix:
    """A gap counts as the median that will fill it."""
    if sparse.issparse(X) or not len(with_gaps := np.flatnonzero(np.isnan(X.min(axis=0)))):
        return X
    X = X.copy()
    for values in (X[:, column] for column in with_gaps):
        known = values[~np.isnan(values)]
        values[np.isnan(values)] = np.median(known) if len(known) else 0
    return X
