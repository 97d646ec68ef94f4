"""The check for numbers that stand for a missing value."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from svmtune.data.checks.changes import Changes
from svmtune.data.checks.evidence import set_rows_apart
from svmtune.data.checks.running_ids import marks_position
from svmtune.data.checks.table import USUAL_CODES, CheckedTable
from svmtune.data.findings import Finding
from svmtune.kernels.points import dense
from svmtune.messages import joined, option, shown_column

_TELLING = 3  # Standard errors.


def check_codes(table: CheckedTable, changes: Changes) -> Iterator[Finding]:
    """Values such as -9999, so far from a column's others that they squeeze those together."""
    sample, places = table.sample, [*range(-table.n_measured_targets, 0)]
    if len(sample):
        X = table.X
        if sparse.issparse(X):
            low, high = (dense(end(axis=0)).ravel() for end in (table.values.min, table.values.max))
        else:
            X = X if X.shape[1] == len(sample) else X[:, table.columns]
            low, high = np.fmin.reduce(X), np.fmax.reduce(X)
        ends = np.array([low, high])
        is_end = (sample == low[:, None]) | (sample == high[:, None])
        inner = np.where(is_end, np.nan, sample)
        first, last = np.fmin.reduce(inner, axis=1), np.fmax.reduce(inner, axis=1)
        is_apart = np.maximum(first - low, high - last) > 10 * (last - first)
        is_apart &= (is_end.sum(axis=1) > 3) & (last > first)
        is_listed = (ends[..., None] == USUAL_CODES).any(axis=(0, 2))
        places += np.flatnonzero((is_listed | is_apart) & ~table.is_text).tolist()
    # A code in a target costs its rows, and one in a feature its cells, so each has its finding.
    holders: dict[tuple[float, bool], dict[int, np.ndarray]] = {}
    for place in places:
        for code in _codes_in(values := table.column(place)):
            holders.setdefault((code, place < 0), {})[place] = values == code
    for (code, is_in_target), masks in holders.items():
        rows = np.flatnonzero(np.any([*masks.values()], axis=0))
        if is_in_target:
            yield _in_target(table, changes, code, rows)
            continue
        _read_as_gaps(table, changes, code, rows, [*masks])
        is_gap = {place: (table.columns[place], code) in changes.gap_codes for place in masks}
        for is_done in dict.fromkeys(is_gap.values()):
            some = [place for place in masks if is_gap[place] == is_done]
            rows = np.flatnonzero(np.any([masks[place] for place in some], axis=0))
            yield _in_features(table, changes, code, rows, some)


def _in_target(table: CheckedTable, changes: Changes, code: float, rows: np.ndarray) -> Finding:
    outcome = "If it is a code, remove those rows."
    # Any other value may be a real outcome, such as no sale at all.
    is_code = code in USUAL_CODES
    if is_code and _are_predictable(table, rows):
        is_code = False
        changes.real_targets.append(code)
        outcome = f"The features set its rows apart, so it may be real. {outcome}"
    if is_done := is_code and changes.leave_out(table, rows):
        changes.target_codes.append(code)
        outcome = f"{'That row was' if len(rows) == 1 else 'Those rows were'} left out."
    return Finding(
        kind="missing_code",
        message=f"{_cause(table, code, 'the target', rows)} {outcome}",
        columns=[],
        rows=table.numbers(rows),
        action="dropped_rows" if is_done else None,
    )


def _are_predictable(table: CheckedTable, rows: np.ndarray) -> bool:
    """Whether the features set some rows apart, and by more than being missing or consecutive."""

    def counts(place: int) -> bool:
        values = table.column(place)[rows]
        is_missing = np.isnan(values) | (np.isin(values, USUAL_CODES) & ~table.is_text[place])
        return is_missing.mean() < 0.5 and not marks_position(table, place)

    return set_rows_apart(table, filter(counts, range(len(table.columns))), rows)


def _in_features(
    table: CheckedTable, changes: Changes, code: float, rows: np.ndarray, places: list[int]
) -> Finding:
    codes = {(column, code) for column in table.columns[places].tolist()}
    if is_done := codes <= changes.gap_codes:
        outcome = "It is read as a gap, in new rows too."
    elif table.has_options:  # The option holds for every column.
        is_shared = code in np.delete(table.sample, places, axis=0) or (table.targets == code).any()
        remedy = "empty those cells" if is_shared else f"give {option('missing')} {code:.15g}"
        outcome = f"If it is a code, {remedy}."
    else:
        filling = "a typical value" if table.is_file else "NaN in a data frame"
        outcome = f"If it is a code, replace it with {filling}."
    names = [table.name(place) for place in places]
    where = f"column{'s' * (len(names) > 1)} {joined(map(shown_column, names))}"
    return Finding(
        kind="missing_code",
        message=f"{_cause(table, code, where, rows)} {outcome}",
        columns=names,
        rows=table.numbers(rows),
        action="read_as_gap" if is_done else None,
    )


def _read_as_gaps(
    table: CheckedTable, changes: Changes, code: float, rows: np.ndarray, places: list[int]
) -> None:
    """Make a code a gap in those columns where that hides nothing from the model."""
    # Sparse rows do not store their zeros, so there is nothing to fill.
    if not changes.may_change_columns or (code == 0 and sparse.issparse(table.X)):
        return
    # An unusual value may be real, such as a dose of zero. If so, it shows in the target.
    if code not in USUAL_CODES and _difference(table, rows) > 2:
        return
    for place in places:
        values = table.column(place)
        # A column has one indicator, so the code must say what its other gaps say.
        gaps = np.flatnonzero(np.isnan(values) | np.isin(values, _codes_in(values)))
        if _difference(table, np.flatnonzero(values == code), gaps) <= _TELLING:
            changes.gap_codes.add((int(table.columns[place]), code))


def _difference(table: CheckedTable, rows: np.ndarray, among: np.ndarray | None = None) -> float:
    """By how many standard errors some rows' mean rank, or share of a class, is off."""
    among = np.arange(len(table)) if among is None else among
    if table.labels is None:
        ranks = table.ranks[among]
        own, usual, spread = table.ranks[rows].mean(), ranks.mean(), ranks.std()
    else:
        own, usual = (
            np.bincount(table.y[each], minlength=len(table.labels)) / len(each)
            for each in (rows, among)
        )
        spread = np.sqrt(usual * (1 - usual))
    error = spread * np.sqrt(1 / len(rows) - 1 / len(among))
    return float(np.max(np.where(error > 1e-12, np.abs(own - usual) / error, 0)))


def _cause(table: CheckedTable, code: float, where: str, rows: np.ndarray) -> str:
    return (
        f"The value {code:.15g} in {where} ({table.shown_rows(rows)}) lies far from all the "
        "others, like a code for a missing value. As a number it drowns the real values."
    )


def _codes_in(values: np.ndarray) -> list[float]:
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) < 3:
        return []
    is_listed, is_end = np.zeros((2, len(distinct)), bool)
    ends = np.r_[:3, -3:0]
    is_listed[ends] = (distinct[ends, None] == USUAL_CODES).any(axis=1)
    is_listed &= (counts > 1) | (np.abs(distinct) > 900)  # One 99 may well be a count.
    is_end[[0, -1]] = (counts[[0, -1]] >= 3) & (len(distinct) >= 12)
    if len(rest := distinct[~(is_listed | is_end)]) < 2:
        return []
    gaps = np.maximum(rest[0] - distinct, distinct - rest[-1]) / (rest[-1] - rest[0])
    # A column that is mostly one value has a long tail, and a cap on that tail is no gap.
    has_tail = 2 * counts.max() > counts.sum()
    # Amounts have longer tails than small counts do.
    beyond_tail = 100 if rest[-1] >= 100 else 10
    least = np.where((distinct < 0) & (rest[0] >= 0), 1, beyond_tail if has_tail else 2)
    is_code = (is_listed & (gaps > least)) | (is_end & (gaps > 10))
    # Where most rows have the code, the column works as an indicator, and little is lost.
    return distinct[is_code].tolist() if 2 * counts[is_code].sum() < counts.sum() else []
