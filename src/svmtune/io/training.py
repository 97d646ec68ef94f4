"""From a training table to a data set and its schema."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from svmtune.io.columns import (
    Notation,
    category_codes,
    decimal_mark,
    find_categories,
    is_filled,
    not_a_number,
    read_labels,
    refuse_infinite,
    report_unlabelled,
)
from svmtune.io.encoding import check_width
from svmtune.io.schema import Column, Dataset, Schema, describe
from svmtune.io.table import Cells, ReadOptions, Table, shown_column
from svmtune.io.values import is_number, joined, likeness, listed, quoted, warn

ID_FROM_ROWS = 20  # in fewer, values often differ by chance
ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|key|index|no|nr)\.?)|.*[a-z](Id|ID)")
STARTS_AS_NUMBER = re.compile(r"\W{0,3}\d")
ID_ADVICE = "looks like an id, which tells a model nothing or leaks the target. Consider --ignore."

STRAY_WORD = (
    "The column is mostly numbers: mend the cell, give it to --missing if it marks a gap, "
    "or give the column to --text."
)


@dataclass(frozen=True)
class _Roles:
    """What each column of a training table is for."""

    target: int
    groups: int | None
    ignored: set[int]
    text: set[int]  # by the user's word
    features: list[int]
    drops_index: bool


def read_training_table(table: Table, options: ReadOptions) -> Dataset:
    roles = _assign_roles(table, options)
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
    notes += report_unlabelled(table.source, unlabelled, table.unit)
    description = describe(table, notation, roles.target, schema, X, notes)
    return Dataset(X, y, schema, description, groups)


def _assign_roles(table: Table, options: ReadOptions) -> _Roles:
    if table.width < 2:
        raise ValueError(
            "there is only one column, but a table needs features and a target. "
            "If they are not separated by commas, semicolons, tabs or bars, give --separator."
        )
    target = table.find(options.target, "--target") if options.target else table.width - 1
    groups = None if options.groups is None else table.find(options.groups, "--groups")
    ignored = {table.find(name, "--ignore") for name in options.ignore} - {groups}
    if target in (groups, *ignored):
        raise ValueError(
            f"column {shown_column(table.name(target))} is the target, so it cannot go to "
            "--ignore or --groups. Choose the target with --target."
        )
    drops_index = table.has_index and 0 not in (target, groups)
    taken = {target, groups, *ignored}
    features = [column for column in range(drops_index, table.width) if column not in taken]
    text = {table.find(name, "--text") for name in options.text}
    return _Roles(
        target, groups, ignored - {0} if drops_index else ignored, text, features, drops_index
    )


def _labelled_columns(
    table: Table, roles: _Roles, notation: Notation
) -> tuple[dict[int, Cells], np.ndarray]:
    """Return the columns in use, without the rows that lack a target, and those rows' lines."""
    used = [*roles.features, roles.target, *([] if roles.groups is None else [roles.groups])]
    parts: dict[int, list[np.ndarray]] = {column: [] for column in used}
    lines, unlabelled = [], []
    for block in table.blocks:
        keep = is_filled(table.cells(block, roles.target), notation)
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


def _read_target(table: Table, cells: Cells, roles: _Roles, notation: Notation) -> np.ndarray:
    if table.names and not table.names[roles.target] and roles.target > 0:
        raise ValueError(f"column {cells.shown} has no name. Name it, or choose with --target.")
    y = read_labels(cells, notation, as_text=roles.target in roles.text)
    if y.dtype.kind == "U" and roles.target not in roles.text | table.declared_text:
        _warn_of(table, _doubt_text_labels(cells, notation.numbers(cells.values)[1], y))
    return y


def _read_groups(cells: Cells, notation: Notation) -> np.ndarray:
    if not (filled := is_filled(cells, notation)).all():
        place = cells.place(int(filled.argmin()))
        raise ValueError(f"{place}: the group is missing, and --groups needs one for every row.")
    return read_labels(cells, notation)


def _read_features(
    table: Table, columns: dict[int, Cells], roles: _Roles, notation: Notation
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
            _warn_of(table, _doubt_numbers(cells, values))
        else:
            categories[column] = found
            _warn_of(table, None if is_declared else _doubt_text(cells, found))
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


def _warn_of(table: Table, doubt: str | None) -> None:
    if doubt:
        warn(table.source, doubt)


def _doubt_numbers(cells: Cells, numbers: np.ndarray) -> str | None:
    if len(numbers) < ID_FROM_ROWS or (numbers != np.rint(numbers)).any():
        return None
    is_named = ID_NAME.fullmatch(str(cells.name)) is not None
    is_packed = numbers.max() - 1.1 * len(numbers) < numbers.min()  # a count, with few left out
    # Most columns fail on their first rows, which spares sorting them whole.
    if (is_named or is_packed) and _all_differ(numbers[:100]) and _all_differ(numbers):
        return f"column {cells.shown} {ID_ADVICE}"
    return None


def _doubt_text(cells: Cells, categories: Sequence[str]) -> str | None:
    if len(categories) > 10 and all(map(STARTS_AS_NUMBER.match, categories)):
        return (
            f"column {cells.shown} holds values such as {quoted(categories[0])}, which were read "
            f"as {len(categories):,} categories. Write them as plain numbers, or give the column "
            "to --ignore or --text."
        )
    if len(cells.values) >= ID_FROM_ROWS and len(categories) >= 0.9 * len(cells.values):
        return f"column {cells.shown} {ID_ADVICE}"
    return _doubt_spelling(cells, categories)


def _doubt_text_labels(cells: Cells, is_word: np.ndarray, y: np.ndarray) -> str | None:
    if 0 < is_word.mean() < 0.5:
        row = int(is_word.argmax())
        return (
            f"{cells.place(row)}: {quoted(str(cells.values[row]))} makes a target of mostly "
            "numbers into classes of text. Give it to --missing if it marks a gap, or give the "
            "column to --text."
        )
    return _doubt_spelling(cells, np.unique(y).tolist())


def _doubt_spelling(cells: Cells, texts: Sequence[str]) -> str | None:
    first: dict[float | str, str] = {}
    for text in texts:
        if (other := first.setdefault(likeness(text), text)) != text:
            pair = listed([other, text])
            return f"column {cells.shown} keeps apart values that are spelled nearly alike: {pair}."
    return None


def _all_differ(numbers: np.ndarray) -> bool:
    return len(np.unique(numbers)) == len(numbers)
