"""From a training table to a data set and its schema."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from svmtune.data.columns import (
    AmbiguousMark,
    Notation,
    category_codes,
    decimal_mark,
    different_labels,
    feature_numbers,
    find_categories,
    header_advice,
    holds_categories,
    is_filled,
    may_use_commas,
    missing_advice,
    not_a_number,
    read_labels,
    read_weights,
    refuse_infinite,
    report_unlabelled,
    with_times_spelled,
)
from svmtune.data.dates import as_seconds
from svmtune.data.gathering import Growing, as_matrix, on_lines, read_again
from svmtune.data.schema import MAX_CATEGORIES, Column, Dataset, Schema, describe
from svmtune.data.table import Block, Cells, Dialect, ReadOptions, Table
from svmtune.data.targets import label_pairs, stacked
from svmtune.data.values import likeness
from svmtune.messages import joined, listed, option, quoted, shown_column, warn

ID_FROM_ROWS = 20  # in fewer, values often differ by chance
STARTS_AS_NUMBER = re.compile(r"\W{0,3}\d")
TARGET_NAMES = ("class", "label", "target")


@dataclass(frozen=True)
class _Roles:
    """What each column of a training table is for."""

    targets: list[int]
    groups: int | None
    weights: int | None
    ignored: set[int]
    text: set[int]  # by the user's word
    features: list[int]
    drops_index: bool
    kept: list[int]


def read_training_table(table: Table, options: ReadOptions) -> Dataset:
    roles = _assign_roles(table, options)
    notation = Notation(missing=options.missing, is_given=options.decimal is not None)
    columns, unlabelled = _labelled_columns(table, roles, notation)
    lines = next(iter(columns.values())).lines
    written = table.as_written(Block(lines, {c: columns[c].values for c in roles.kept}), roles.kept)
    text = roles.text | table.declared_text
    voters = [c for c in (*roles.features, *roles.targets) if c not in text]
    if roles.weights is not None:
        voters.append(roles.weights)
    notation = replace(notation, decimal=_settle_decimal(table, columns, voters, options.decimal))

    targets = [_read_target(table, c, columns[c], roles, notation) for c in roles.targets]
    pairs = label_pairs(targets) if len(targets) > 1 else ()
    shown, labels = [columns[c].shown for c in roles.targets], set[str]()
    for column, target in zip(roles.targets, targets, strict=True):
        labels.update(different_labels(columns[column], target) if target.dtype.kind == "U" else ())
    y = stacked(targets, shown, pairs) if targets else np.ones(len(lines), int)
    if targets and not (options.targets or table.declared_targets):
        _warn_of(table, _doubt_target(table, roles, y))
    groups = None if roles.groups is None else _read_groups(columns[roles.groups], notation)
    weights = None if roles.weights is None else read_weights(columns[roles.weights], notation)
    coded, categories, units = _read_features(table, columns, roles, notation)
    kept = list(coded)
    two_valued = table.two_valued & categories.keys()
    X, has_gaps = as_matrix([coded.pop(column) for column in kept])

    def aside(column: int) -> Column:
        name = table.names[column] if table.names else None
        return Column(name, column - roles.drops_index)

    ignored = roles.ignored | (set(roles.features) - set(kept))
    if roles.weights is not None:
        ignored.add(roles.weights)  # A later file may then have the column or lack it.
    schema = Schema(
        n_features=len(kept),
        names=tuple(table.names[column] for column in kept) if table.names else None,
        categories={i: categories[column] for i, column in enumerate(kept) if column in categories},
        with_gaps=tuple(np.flatnonzero(has_gaps).tolist()),
        target=aside(roles.targets[0]) if targets else None,
        more_targets=tuple(map(aside, roles.targets[1:])),
        label_pairs=pairs,
        labels=tuple(sorted(labels)),
        groups=None if roles.groups is None else aside(roles.groups),
        ignored=tuple(map(aside, sorted(ignored))),
        decimal=notation.decimal,
        missing=tuple(options.missing),
        units={i: units[column] for i, column in enumerate(kept) if column in units},
        two_valued=tuple(i for i, column in enumerate(kept) if column in two_valued),
        dialect=Dialect.of(options, table.separator),
    )
    notes = ["index column dropped"] * roles.drops_index
    notes += report_unlabelled(table.source, unlabelled, table.unit)
    described = schema
    if roles.weights is not None:
        described = without_mention_of(aside(roles.weights), schema)
        notes.insert(0, weights_note(table, roles.weights))
    description = describe(table, notation, roles.targets, described, X, notes)
    return Dataset(X, y, schema, description, groups, lines, table.unit, written, weights=weights)


def weights_note(table: Table, column: int) -> str:
    return f"weights from column {shown_column(table.name(column))}"


def without_mention_of(weights: Column, schema: Schema) -> Schema:
    """Return a schema whose description does not call the column of weights ignored.

    A description skips columns with an empty name. This one must keep its position, since the
    features of a file without a header are numbered around it.
    """
    ignored = [replace(each, name="") if each == weights else each for each in schema.ignored]
    return replace(schema, ignored=tuple(ignored))


def _assign_roles(table: Table, options: ReadOptions) -> _Roles:
    if table.width < 2 and not options.no_target:
        raise ValueError(
            "there is only one column, but a table needs features and a target."
            + _separator_advice(table)
        )
    targets = [*dict.fromkeys(table.find(name, "target") for name in options.targets)]
    groups = None if options.groups is None else table.find(options.groups, "groups")
    weights = None if options.weights is None else table.find(options.weights, "weights")
    if weights is not None and weights == groups:
        raise ValueError(
            f"column {shown_column(table.name(weights))} holds the groups, so it cannot go to "
            f"{option('weights')}."
        )
    ignored = {table.find(name, "ignore") for name in options.ignore} - {groups, weights}
    has_labels = table.ends_in_labels and table.width - 1 not in ignored
    text = {table.find(name, "text") for name in options.text}
    aside = table.declared_aside - {*targets, *text, groups, weights}
    if not targets and (has_labels or not options.no_target):
        last = max(set(range(table.width)) - aside, default=table.width - 1)
        targets = [*table.declared_targets] or [last]
    ignored |= aside - {*targets}
    set_aside = {groups, weights, *ignored}
    for target in set_aside.intersection(targets):
        assert target is not None
        role = {groups: "groups", weights: "weights"}.get(target, "ignore")
        raise ValueError(
            f"column {shown_column(table.name(target))} is the target, so it cannot go to "
            f"{option(role)}. Choose another target{_such_as(table, set_aside)}."
        )
    drops_index = table.has_index and 0 not in (*targets, groups, weights)
    taken = {*targets, *set_aside}
    features = [column for column in range(drops_index, table.width) if column not in taken]
    kept = sorted({table.find(name, "keep") for name in options.keep})
    ignored = ignored - {0} if drops_index else ignored
    return _Roles(targets, groups, weights, ignored, text, features, drops_index, kept)


def _separator_advice(table: Table) -> str:
    """Return a sentence that names a mark which splits every line alike, if there is one."""
    block = next(table.read([0], as_written=[0]), None) if table.separator else None
    texts = (table.names or []) + (block.columns[0][:100].tolist() if block else [])
    for mark in dict.fromkeys(re.findall(r"[^\w.+\-\"\n]", texts[-1] if block else "")):
        if len({text.count(mark) for text in texts}) == 1:
            remedy = option("separator", {"\t": "tab", " ": "space"}.get(mark, mark))
            return f" If {quoted(mark)} separates them, give {remedy}."
    return ""


def _such_as(table: Table, taken: set[int | None]) -> str:
    """Return a clause that offers the last free column as the target."""
    free = [c for c in range(table.width) if c not in taken and (not table.names or table.names[c])]
    return f", such as {option('target', table.name(free[-1]))}" if len(free) > 1 else ""


def _wanted_as_written(table: Table, roles: _Roles) -> set[int]:
    """Return the columns whose spelling counts even if they hold only plain numbers."""
    further = {column for column in (roles.groups, roles.weights) if column is not None}
    return {*roles.kept, *roles.text, *table.declared_text, *further}


def _labelled_columns(
    table: Table, roles: _Roles, notation: Notation
) -> tuple[dict[int, Cells], np.ndarray]:
    """Return the columns in use, without the rows that lack a target, and those rows' lines."""
    used = {*roles.features, *roles.kept, *roles.targets}
    if not used:
        raise ValueError("every column is ignored.")
    used |= {column for column in (roles.groups, roles.weights) if column is not None}
    parts = {column: Growing() for column in used}
    lines, unlabelled, pointed = [], [], set[int]()
    for block in table.read(used, _wanted_as_written(table, roles)):
        keep = np.ones(len(block.lines), bool)
        for target in roles.targets:
            keep &= is_filled(table.cells(block, target), notation)
        unlabelled.append(block.lines[~keep])
        block = block.take(keep)
        lines.append(block.lines)
        pointed |= block.pointed
        for column in used if keep.any() else ():
            parts[column].add(block.columns[column])
    if not lines:
        raise ValueError("there is a header but no data.")
    if not len(kept := np.concatenate(lines)):
        if len(roles.targets) > 1:
            raise ValueError("no row has a value for every target.")
        name = shown_column(table.name(roles.targets[0]))
        others = _such_as(table, {*roles.targets, roles.groups, roles.weights, *roles.ignored})
        raise ValueError(f"the target, column {name}, has no values. Choose another{others}.")
    # Text far down a CSV's column shows that the numbers above it were needed as written.
    whole = read_again(table, [c for c in used if table.separator and parts[c].is_mixed], kept)
    pointed -= whole.keys()
    whole |= {column: parts.pop(column).whole() for column in used - whole.keys()}
    spell = (lambda c: read_again(table, [c], kept)[c]) if callable(table.blocks) else None
    joined_up = Block(kept, whole, spell, frozenset(pointed))
    columns = {column: table.cells(joined_up, column) for column in used}
    return columns, np.concatenate(unlabelled)


def _settle_decimal(
    table: Table, columns: dict[int, Cells], voters: list[int], given: str | None
) -> str:
    """Return the decimal mark. Columns whose points may not be one are replaced by their text."""
    pointed = [column for column, cells in columns.items() if cells.has_points]
    if given == "." or not (given or may_use_commas([columns[c] for c in voters])):
        return "."
    lines = next(iter(columns.values())).lines
    if pointed and not given:
        # Further points could only confirm a point, so the first block mostly settles it.
        block = on_lines(next(table.read(pointed, as_written=pointed)), lines)
        sample = columns | {column: table.cells(block, column) for column in pointed}
        with suppress(AmbiguousMark):
            if decimal_mark([sample[c] for c in voters]) == ".":
                return "."
    for column, texts in read_again(table, pointed, lines).items():
        columns[column] = replace(columns[column], values=texts, has_points=False)
    return given or decimal_mark([columns[c] for c in voters]) or "."


def _read_target(
    table: Table, target: int, cells: Cells, roles: _Roles, notation: Notation
) -> np.ndarray:
    if table.names and not table.names[target] and target > 0:
        others = _such_as(table, {roles.groups, roles.weights, *roles.ignored})
        raise ValueError(
            f"column {cells.shown} has no name. Name it, or choose another target{others}"
            + f" {option('ignore', cells.name)}" * bool(others)
            + "."
        )
    # A declared class such as "5%" keeps its spelling.
    is_spelled = target in table.declared_text and notation.numbers(cells.values).units
    y = read_labels(cells, notation, as_text=target in roles.text or bool(is_spelled))
    if y.dtype.kind == "U" and target not in roles.text | table.declared_text:
        _warn_of(table, _doubt_text_labels(cells, notation.numbers(cells.values).is_word, y))
    return y


def _read_groups(cells: Cells, notation: Notation) -> np.ndarray:
    if not (filled := is_filled(cells, notation)).all():
        place = cells.place(int(filled.argmin()))
        raise ValueError(
            f"{place}: the group is missing, and {option('groups')} needs one for every row."
        )
    return read_labels(cells, notation)


def _read_features(
    table: Table, columns: dict[int, Cells], roles: _Roles, notation: Notation
) -> tuple[dict[int, np.ndarray], dict[int, tuple[str, ...]], dict[int, str]]:
    """Return the coded features that have any value, and their categories and units."""
    coded, categories, units, empty = {}, {}, {}, []
    for column in roles.features:
        cells = with_times_spelled(columns.pop(column))
        is_unnamed = table.names is not None and not table.names[column]
        if is_unnamed and is_filled(cells, notation).any():
            remedy = option("ignore", cells.name)
            raise ValueError(f"column {cells.shown} has no name. Name it, or give {remedy}.")
        is_binary = column in table.two_valued and {*cells.values.tolist()} <= {"0", "1", ""}
        is_declared = column in roles.text or (column in table.declared_text and not is_binary)
        numbers = None if is_declared else feature_numbers(cells, notation)
        if numbers is None or holds_categories(cells, numbers):
            found = find_categories(cells.values, notation)
            if found:
                coded[column] = category_codes(cells.values, found, notation)[0]
                categories[column] = found
                _warn_of(table, None if is_declared else _doubt_text(cells, found))
        elif numbers.is_word.any():
            advice = _stray_word_advice(cells, numbers.is_word)
            raise not_a_number(cells, numbers.is_word, notation, advice)
        elif not np.isnan(numbers.values).all():
            refuse_infinite(cells, numbers.values)
            coded[column] = numbers.values
            if numbers.units:
                [units[column]] = numbers.units
        if column not in coded and not is_unnamed:
            empty.append(cells.shown)
    if not coded:
        raise ValueError("there is no feature column with values beside the target.")
    if empty:
        warn(table.source, f"columns without any value were ignored: {joined(empty)}.")
    return coded, categories, units


def _stray_word_advice(cells: Cells, is_word: np.ndarray) -> str:
    if len({*cells.values.tolist()}) > MAX_CATEGORIES:
        other = f"To leave it out, give {option('ignore', cells.name)}."
    else:
        other = f"If it holds categories, give {option('text', cells.name)}."
    return (
        f"The column is mostly numbers. Mend the cell{missing_advice(cells, is_word)}. {other}"
        + header_advice(cells, is_word)
    )


def _warn_of(table: Table, doubt: str | None) -> None:
    if doubt:
        warn(table.source, doubt)


def _doubt_target(table: Table, roles: _Roles, y: np.ndarray) -> str | None:
    """Doubt the last column as the target where the first looks like the class."""
    if not (table.names and roles.features) or table.ends_in_labels:
        return None
    first, name = roles.features[0], table.names[-1]
    is_only_nominal = table.declared_text == {first} == {0} and table.format == "ARFF"
    looks_so = is_only_nominal or table.names[first].lower() in TARGET_NAMES
    if looks_so and y.dtype.kind != "U" and name.lower() not in TARGET_NAMES:
        return (
            f"the target is the last column, {quoted(name)}. If it is meant to be the first, "
            f"give {option('target', table.name(first))}."
        )
    return None


def _doubt_text(cells: Cells, categories: Sequence[str]) -> str | None:
    if len(cells.values) >= ID_FROM_ROWS and len(categories) >= 0.9 * len(cells.values):
        return None  # The checks of the data report ids, and dates too.
    if len(categories) > 10 and all(map(STARTS_AS_NUMBER.match, categories)):
        if as_seconds(categories) is not None:
            return None
        return (
            f"column {cells.shown} holds values such as {quoted(categories[0])}, which were read "
            f"as {len(categories):,} categories. Write them as plain numbers, or give "
            f"{option('ignore', cells.name)} or {option('text', cells.name)}."
        )
    return _doubt_spelling(cells, categories)


def _doubt_text_labels(cells: Cells, is_word: np.ndarray, y: np.ndarray) -> str | None:
    if 0 < is_word.mean() < 0.5:
        row = int(is_word.argmax())
        return (
            f"{cells.place(row)}: {quoted(str(cells.values[row]))} makes a target of mostly "
            f"numbers into classes of text. Mend it{missing_advice(cells, is_word)}. "
            f"If they are classes, give {option('text', cells.name)}."
        )
    return _doubt_spelling(cells, different_labels(cells, y))


def _doubt_spelling(cells: Cells, texts: Sequence[str]) -> str | None:
    first: dict[float | str, str] = {}
    for text in texts:
        if (other := first.setdefault(likeness(text), text)) != text:
            pair = listed([other, text])
            return f"column {cells.shown} keeps apart values that are spelled nearly alike: {pair}."
    return None
