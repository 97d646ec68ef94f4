"""The checks for columns from which the target can be looked up."""

from collections.abc import Iterator

import numpy as np

from svmtune.data.checks.changes import Changes, representatives
from svmtune.data.checks.evidence import others_identify_groups
from svmtune.data.checks.table import ID_NAME, LEAST_ROWS, CheckedTable
from svmtune.data.findings import Action, Finding
from svmtune.messages import counted, option, shown_column

_MOST_SUSPECTS = 8
_SAME_TARGET = 0.02  # Of the loss that chance gives.


def check_telling_columns(
    table: CheckedTable, changes: Changes, is_original: np.ndarray
) -> Iterator[Finding]:
    """Columns from which the target can be looked up: identifiers, and the target in disguise."""
    rows, sample, some = table.shuffled, table.sample, table.sampled
    if not is_original.all():  # Among copies, every column would pass for an identifier.
        rows = rows[is_original[rows]]
        sample = table.block(some := rows[: len(some)]).T
    if not len(sample) or len(rows) < LEAST_ROWS:
        return
    equal, overall, _, n_equal = _neighbour_losses(table, sample, some)
    is_named = np.array([bool(ID_NAME.fullmatch(str(table.name(p)))) for p in range(len(sample))])
    is_named |= np.isin(table.columns, table.schema.ids)
    losses = np.fmin(np.where(n_equal >= 10, equal - 0.5 * is_named, 1), overall)
    suspects = [p for p in np.argsort(losses)[:_MOST_SUSPECTS].tolist() if losses[p] < 0.3]
    counts = np.bincount(table.y[rows])
    # With few rows outside the commonest value, one of many columns fits them by chance.
    if len(rows) - counts.max() < 5 + 1.5 * np.log(table.X.shape[1]):
        return
    most, identifiers, leaks, n_smooth = 0.005 if table.labels is None else 0.05, [], [], 0
    for place in suspects:
        values, is_text = table.column(place), table.is_text[place]
        equal, overall, unequal, n_equal = _neighbour_losses(table, values[None, rows], rows)[:, 0]
        distinct, sizes = np.unique(values, return_counts=True)
        is_label = is_text or not (distinct % 1 > 0).any()
        has_many = len(distinct) >= 10 and sizes.max() <= 0.25 * len(values)
        # A measurement tells of the rows with values near its own. An identifier does not.
        is_arbitrary = equal < 0.2 and len(distinct) > 2 * len(counts) * (table.labels is not None)
        is_arbitrary = is_arbitrary and (unequal > 0.5 or (is_text and table.kind(place) != "date"))
        is_repeated = n_equal >= max(LEAST_ROWS, len(rows) / 4)
        is_identifier = is_arbitrary or (is_named[place] and equal < 0.7)
        if is_label and has_many and is_repeated and is_identifier:
            # A real category may fix the target too, but then its rows differ in other ways.
            fixes_target = equal < _SAME_TARGET and len(distinct) >= LEAST_ROWS
            is_sure = is_named[place] or (fixes_target and others_identify_groups(table, place))
            identifiers.append((is_named[place], is_sure, len(distinct), place))
        elif overall <= most and not is_text:
            leaks.append(place)
            n_smooth += len(distinct) > len(counts)
        elif n_equal >= 0.8 * len(rows) and equal <= most:
            leaks.append(place)
    if identifiers:
        _, is_sure, _, place = max(identifiers)
        yield from _identifier(table, changes, place, is_sure=is_sure)
    # If that many measurements each tell the target, the problem is merely easy.
    if table.X.shape[1] > 1 and 2 * n_smooth < min(table.X.shape[1], _MOST_SUSPECTS):
        yield from (_leak(table, table.name(place)) for place in sorted(leaks))


def _neighbour_losses(table: CheckedTable, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """How much the target differs between rows that are neighbours in each column's order.

    Chance gives 1. For each column: the loss between equal values, that between all neighbours,
    that between unequal ones, and the number of equal pairs. The rows must be in random order.
    """
    values = np.where(np.isnan(values), np.finfo(float).max, values)
    order = values.argsort(axis=1)
    values = np.sort(values, axis=1)
    is_equal = values[:, 1:] == values[:, :-1]
    if table.labels is None:
        ranks = table.ranks[rows]
        losses, chance = np.diff(ranks[order]) ** 2, 2 * ranks.var()
        least = (np.diff(np.sort(ranks)) ** 2).sum()
    else:
        shares, y = np.bincount(table.y[rows]) / len(rows), table.y[rows][order]
        losses, chance = y[:, 1:] != y[:, :-1], 1 - shares @ shares
        least = np.count_nonzero(shares) - 1
    n_equal, total, equal = (
        is_equal.sum(axis=1),
        losses.sum(axis=1),
        (losses * is_equal).sum(axis=1),
    )
    means = (
        equal / n_equal,
        (total - least) / len(rows),
        (total - equal) / (len(rows) - 1 - n_equal),
    )
    return np.array([*(mean / chance for mean in means), n_equal])


def _identifier(
    table: CheckedTable, changes: Changes, place: int, *, is_sure: bool
) -> Iterator[Finding]:
    """Make an identifier the groups, or else warn if the folds part its rows."""
    name, values = table.name(place), table.column(place)
    is_gap = np.isnan(values)
    keys = np.where(is_gap, np.arange(len(values)), representatives(values))
    distinct = np.unique(values[~is_gap])
    message = (
        f"Column {shown_column(name)} looks like an identifier: rows that share one of its "
        f"{counted(len(distinct), 'value')} have much the same target"
    )
    action: Action | None = None
    if is_sure and changes.group(table, keys, "identifier"):
        # Scattered numbers may be a fact about each patient, such as an income, and so a feature.
        is_mere_label = (
            table.kind(place) in ("category", "id", "free text")
            or ID_NAME.fullmatch(str(name))
            or np.ptp(distinct) < 2 * len(distinct)
        )
        is_dropped = is_mere_label and changes.drop(table, int(table.columns[place]))
        action = "grouped_and_dropped" if is_dropped else "grouped"
        dropped = ", and it is no feature" * bool(is_dropped)
        message += (
            f". Each value's rows were kept in one fold{dropped}, so the score is for new values "
            f"of it. If new rows will have these same values, give {option('clean', False)}."
        )
    elif (share := changes.crossing(table, keys).mean()) >= 0.25:
        remedy = "take it out of X and pass it to fit as groups="
        if table.has_options:
            remedy = f"give {option('groups', name)}"
        elif table.is_file:
            remedy = f"give {option('groups')}, in a CSV"
        message += (
            f", and {share:.0%} of the rows share theirs with another fold. The score is too high "
            f"for new values of it. If new rows will have such values, as with an id, {remedy}."
        )
    else:
        return
    yield Finding(kind="identifier", message=message, columns=[name], rows=[], action=action)


def _leak(table: CheckedTable, name: str | int) -> Finding:
    remedy = f"give {option('ignore', name)}" if table.has_options else "remove it"
    message = (
        f"Column {shown_column(name)} gives the target away: it alone predicts it almost "
        "perfectly, so the score says little about the other columns. If it is not known before "
        f"the target is, {remedy}."
    )
    return Finding(kind="leak", message=message, columns=[name], rows=[], action=None)
