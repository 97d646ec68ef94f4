"""From a training table to a data set and its schema."""

from dataclasses import replace

import numpy as np

from svmtune.files.data import labels, suspects
from svmtune.files.data.categories import category_codes, find_categories
from svmtune.files.data.dataset import Dataset
from svmtune.files.data.description import describe
from svmtune.files.data.encoding import check_width
from svmtune.files.data.messages import warn
from svmtune.files.data.notation import Notation, decimal_mark, not_a_number, refuse_infinite
from svmtune.files.data.options import ReadOptions
from svmtune.files.data.roles import Roles, assign_roles
from svmtune.files.data.schema import Column, Schema
from svmtune.files.data.table import Cells, Table, shown_column
from svmtune.files.data.values import is_number, joined

STRAY_WORD = (
    "The column is mostly numbers: mend the cell, give it to --missing if it marks a gap, "
    "or give the column to --text."
)


def read(table: Table, options: ReadOptions) -> Dataset:
    roles = assign_roles(table, options)
    notation = Notation(missing=options.missing)
    columns, unlabelled = _labelled_columns(table, roles, notation)
    text = roles.text | table.declared_text
    voters = [columns[c] for c in (*roles.features, roles.target) if c not in text]
    notation = replace(notation, decimal=options.decimal or decimal_mark(voters) or ".")

    y = _read_target(table, columns[roles.target], roles, notation)
    groups = None if roles.groups is None else _read_groups(columns[roles.groups], notation)
    coded, categories = _read_features(table, columns, roles, notation)
    X = np.empty((len(y), len(coded)))
    kept = list(coded)
    for start in range(0, len(kept), 64):  # a column at a time would stride through all of X
        part = [coded.pop(column) for column in kept[start : start + 64]]
        X[:, start : start + 64] = np.array(part).T

    def aside(column: int) -> Column:
        name = table.names[column] if table.names else None
        return Column(name, column - roles.drops_index)

    schema = Schema(
        n_features=len(kept),
        names=tuple(table.names[column] for column in kept) if table.names else None,
        categories={i: categories[column] for i, column in enumerate(kept) if column in categories},
        with_gaps=tuple(np.flatnonzero(np.isnan(X).any(axis=0)).tolist()),
        target=aside(roles.target),
        labels=tuple(np.unique(y).tolist()) if y.dtype.kind == "U" else (),
        groups=None if roles.groups is None else aside(roles.groups),
        ignored=tuple(map(aside, sorted(roles.ignored | set(roles.features) - set(kept)))),
        decimal=notation.decimal,
        missing=tuple(options.missing),
    )
    check_width(schema)
    notes = ["index column dropped"] * roles.drops_index
    notes += labels.report_unlabelled(table.source, unlabelled, table.unit)
    description = describe(table, notation, roles.target, schema, X, notes)
    return Dataset(X, y, schema, description, groups)


def _labelled_columns(
    table: Table, roles: Roles, notation: Notation
) -> tuple[dict[int, Cells], np.ndarray]:
    """Return the columns in use, without the rows that lack a target, and those rows' lines."""
    used = [*roles.features, roles.target, *([] if roles.groups is None else [roles.groups])]
    parts: dict[int, list[np.ndarray]] = {column: [] for column in used}
    lines, unlabelled = [], []
    for block in table.blocks:
        keep = labels.is_filled(table.cells(block, roles.target), notation)
        rows = slice(None) if keep.all() else keep
        lines.append(block.lines[rows])
        unlabelled.append(block.lines[~keep])
        for column in used:
            parts[column].append(block.columns[column][rows])
    if not lines:
        raise ValueError("there is a header but no data.")
    if not len(kept := np.concatenate(lines)):
        name = shown_column(table.name(roles.target))
        raise ValueError(f"the target, column {name}, has no values. Choose one with --target.")
    columns = {
        c: Cells(np.concatenate(parts.pop(c)), kept, table.name(c), table.unit) for c in used
    }
    return columns, np.concatenate(unlabelled)


def _read_target(table: Table, cells: Cells, roles: Roles, notation: Notation) -> np.ndarray:
    if table.names and not table.names[roles.target] and roles.target > 0:
        raise ValueError(f"column {cells.shown} has no name. Name it, or choose with --target.")
    y = labels.read_labels(cells, notation, as_text=roles.target in roles.text)
    if y.dtype.kind == "U" and roles.target not in roles.text | table.declared_text:
        _report(table, suspects.about_text_labels(cells, notation.numbers(cells.values)[1], y))
    return y


def _read_groups(cells: Cells, notation: Notation) -> np.ndarray:
    if not (filled := labels.is_filled(cells, notation)).all():
        place = cells.place(int(filled.argmin()))
        raise ValueError(f"{place}: the group is missing, and --groups needs one for every row.")
    return labels.read_labels(cells, notation)


def _read_features(
    table: Table, columns: dict[int, Cells], roles: Roles, notation: Notation
) -> tuple[dict[int, np.ndarray], dict[int, tuple[str, ...]]]:
    """Return the coded features that have any value, and the categories of those with text."""
    coded, categories, empty = {}, {}, []
    for column in roles.features:
        cells = columns.pop(column)
        is_declared = column in roles.text or column in table.declared_text
        values, found = _read_feature(cells, is_declared, notation)
        is_unnamed = table.names is not None and not table.names[column]
        if np.isnan(values).all():
            empty += [cells.shown] * (not is_unnamed)
            continue
        if is_unnamed:
            raise ValueError(f"column {cells.shown} has no name. Name it, or give it to --ignore.")
        coded[column] = values
        if found is None:
            _report(table, suspects.about_numbers(cells, values))
        else:
            categories[column] = found
            _report(table, None if is_declared else suspects.about_text(cells, found))
    if not coded:
        raise ValueError("there is no feature column with values beside the target.")
    if empty:
        warn(table.source, f"columns without any value were ignored: {joined(empty)}.")
    return coded, categories


def _read_feature(
    cells: Cells, is_text: bool, notation: Notation
) -> tuple[np.ndarray, tuple[str, ...] | None]:
    if not is_text:
        numbers, is_word = notation.numbers(cells.values)
        if not is_word.any():
            refuse_infinite(cells, numbers)
            return numbers, None
        # Numbers with the other decimal mark are no categories either.
        if is_word.sum() <= np.isfinite(numbers).sum() or all(
            map(is_number, cells.values[is_word])
        ):
            raise not_a_number(cells, is_word, notation, STRAY_WORD)
    categories = find_categories(cells.values, notation)
    return category_codes(cells.values, categories, notation)[0], categories


def _report(table: Table, doubt: str | None) -> None:
    if doubt:
        warn(table.source, doubt)
