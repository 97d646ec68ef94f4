"""From a training table to a data set and its schema."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from svmtune.data.columns import (
    AmbiguousMark,
    Notation,
    decimal_mark,
    different_labels,
    is_filled,
    may_use_commas,
    missing_advice,
)
from svmtune.data.documents import with_documents
from svmtune.data.gathering import Features, on_lines, read_again, read_whole
from svmtune.data.kinds import (
    POSTAL_NAME,
    ColumnTyper,
    TypedColumn,
    documents_in,
    doubt_spellings,
    with_kinds,
)
from svmtune.data.labels import (
    DURATION_ADVICE,
    are_capital_codes,
    has_label,
    numeric_labels,
    read_durations,
    read_labels,
    read_weights,
    report_unlabelled,
    spelled_labels,
)
from svmtune.data.schema import Column, Dataset, Schema, describe
from svmtune.data.table import KIND_OPTIONS, Block, Cells, Dialect, Kind, ReadOptions, Table
from svmtune.data.targets import label_pairs, stacked
from svmtune.data.texts import Texts, Values
from svmtune.messages import joined, option, quoted, shown_column, warn

TARGET_NAMES = ("class", "label", "target")


@dataclass(frozen=True)
class _Roles:
    """What each column of a training table is for."""

    targets: list[int]
    groups: int | None
    weights: int | None
    ignored: set[int]
    kinds: dict[int, Kind]  # by the user's word
    features: list[int]
    drops_index: bool
    kept: list[int]

    @property
    def text(self) -> set[int]:
        """The columns that the user declared as anything but numbers."""
        return {column for column, kind in self.kinds.items() if kind != "number"}


def read_training_table(table: Table, options: ReadOptions) -> Dataset:
    roles = _assign_roles(table, options)
    notation = Notation(missing=options.missing, is_given=options.decimal is not None)
    matrix = Features(roles.features, table.expected_rows)
    columns, plain, unlabelled = _labelled_columns(table, roles, notation, matrix)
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
    is_open = len(targets) == 1 and roles.targets[0] not in roles.kinds
    spelled = spelled_labels(columns[roles.targets[0]], y) if is_open else None
    if targets and not (options.targets or table.declared_targets):
        _warn_of(table, _doubt_target(table, roles, y))
    groups = None if roles.groups is None else _read_groups(columns[roles.groups], notation)
    weights = None if roles.weights is None else read_weights(columns[roles.weights], notation)
    typer = ColumnTyper(table, notation, options.date_order)
    typed = _read_features(columns, plain, roles, typer, matrix)
    kept, features = list(typed), list(typed.values())
    two_valued = {c for c in table.two_valued & typed.keys() if typed[c].kind == "category"}
    X, has_gaps = matrix.X, matrix.has_gaps
    if len(kept) < len(roles.features):
        is_kept = np.isin(roles.features, kept)
        X, has_gaps = X.compress(is_kept, axis=1), has_gaps[is_kept]

    def aside(column: int) -> Column:
        name = table.names[column] if table.names else None
        return Column(name, column - roles.drops_index)

    ignored = roles.ignored | (set(roles.features) - set(kept))
    if roles.weights is not None:
        ignored.add(roles.weights)  # A later file may then have the column or lack it.
    schema = Schema(
        n_features=len(kept),
        names=tuple(table.names[column] for column in kept) if table.names else None,
        with_gaps=tuple(np.flatnonzero(has_gaps).tolist()),
        target=aside(roles.targets[0]) if targets else None,
        more_targets=tuple(map(aside, roles.targets[1:])),
        label_pairs=pairs,
        labels=tuple(sorted(labels)),
        groups=None if roles.groups is None else aside(roles.groups),
        ignored=tuple(map(aside, sorted(ignored))),
        decimal=notation.decimal,
        missing=tuple(options.missing),
        two_valued=tuple(i for i, column in enumerate(kept) if column in two_valued),
        dialect=Dialect.of(options, table.separator),
    )
    schema = with_kinds(schema, features, [i for i, c in enumerate(kept) if c in roles.kinds])
    notes = ["index column dropped"] * roles.drops_index
    notes += report_unlabelled(table.source, unlabelled, table.unit)
    described = schema
    if roles.weights is not None:
        described = without_mention_of(aside(roles.weights), schema)
        notes.insert(0, weights_note(table, roles.weights))
    description = describe(table, notation, roles.targets, described, X, notes)
    rows = with_documents(X, documents_in(features))
    return Dataset(
        rows, y, schema, description, groups, lines, table.unit, written, weights, spelled
    )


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
    kinds = _declared_kinds(table, options)
    aside = table.declared_aside - {*targets, *kinds, groups, weights}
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
    for target in targets:
        if kinds.get(target, "number") not in ("number", "category"):
            raise ValueError(
                f"column {shown_column(table.name(target))} is the target, so it cannot go to "
                f"{option(KIND_OPTIONS[kinds[target]])}. Choose another with {option('target')}."
            )
    drops_index = table.has_index and 0 not in (*targets, groups, weights)
    taken = {*targets, *set_aside}
    features = [column for column in range(drops_index, table.width) if column not in taken]
    kept = sorted({table.find(name, "keep") for name in options.keep})
    ignored = ignored - {0} if drops_index else ignored
    return _Roles(targets, groups, weights, ignored, kinds, features, drops_index, kept)


def _declared_kinds(table: Table, options: ReadOptions) -> dict[int, Kind]:
    kinds: dict[int, Kind] = {}
    for kind, name in KIND_OPTIONS.items():
        for column in (table.find(wanted, name) for wanted in getattr(options, name)):
            if (other := kinds.setdefault(column, kind)) != kind:
                raise ValueError(
                    f"column {shown_column(table.name(column))} is given to both "
                    f"{option(KIND_OPTIONS[other])} and {option(name)}."
                )
    return kinds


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
    postal = (c for c in roles.features if POSTAL_NAME.fullmatch(str(table.name(c))))
    return {*roles.kept, *roles.text, *table.declared_text, *further, *postal}


def _labelled_columns(
    table: Table, roles: _Roles, notation: Notation, matrix: Features
) -> tuple[dict[int, Cells], set[int], np.ndarray]:
    """Read the columns in use, without the rows that lack a target.

    Return them, those of them that are views of the matrix, and the dropped rows' lines.
    """
    used = {*roles.features, *roles.kept, *roles.targets}
    if not used:
        raise ValueError("every column is ignored.")
    used |= {column for column in (roles.groups, roles.weights) if column is not None}
    whole, plain = read_whole(table, used, _wanted_as_written(table, roles), matrix)
    keep = np.ones(len(whole.lines), bool)
    for cells in (table.cells(whole, target) for target in roles.targets):
        keep &= has_label(cells, notation, is_na_a_class=are_capital_codes(cells))
    if not keep.any():
        if len(roles.targets) > 1:
            raise ValueError("no row has a value for every target.")
        name = shown_column(table.name(roles.targets[0]))
        others = _such_as(table, {*roles.targets, roles.groups, roles.weights, *roles.ignored})
        raise ValueError(f"the target, column {name}, has no values. Choose another{others}.")
    if not keep.all():
        matrix.keep(keep)
    labelled = whole.take(keep)
    found: dict[int, Values] = dict(zip(roles.features, matrix.X.T, strict=True))
    found |= {column: labelled.columns[column] for column in used - plain}
    labelled = replace(labelled, columns=found)
    return {column: table.cells(labelled, column) for column in used}, plain, whole.lines[~keep]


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
    if roles.kinds.get(target) == "number":
        return numeric_labels(cells, notation, f"It is given to {option('number')}.")
    may_be_timed = target not in roles.text | table.declared_text and _are_varied(cells.values)
    if may_be_timed and (seconds := read_durations(cells, notation)) is not None:
        return seconds
    y = read_labels(cells, notation, as_text=target in roles.text or bool(is_spelled))
    if y.dtype.kind == "U" and target not in roles.text | table.declared_text:
        _warn_of(table, _doubt_text_labels(cells, notation.numbers(cells.values).is_word, y))
    return y


def _are_varied(values: Values) -> bool:
    """Whether texts are too many to be classes, as a few times of day may be."""
    return isinstance(values, Texts) and len(values.distinct) > np.clip(len(values) / 5, 10, 100)


def _read_groups(cells: Cells, notation: Notation) -> np.ndarray:
    if not (filled := is_filled(cells, notation)).all():
        place = cells.place(int(filled.argmin()))
        raise ValueError(
            f"{place}: the group is missing, and {option('groups')} needs one for every row."
        )
    return read_labels(cells, notation)


def _read_features(
    columns: dict[int, Cells], plain: set[int], roles: _Roles, typer: ColumnTyper, matrix: Features
) -> dict[int, TypedColumn]:
    """Return the features that have any value, and complete the matrix."""
    table, typed, empty = typer.table, {}, []
    for place, column in enumerate(roles.features):
        cells, kind = columns.pop(column), roles.kinds.get(column)
        is_unnamed = table.names is not None and not table.names[column]
        if is_unnamed and is_filled(cells, typer.notation).any():
            remedy = option("ignore", cells.name)
            raise ValueError(f"column {cells.shown} has no name. Name it, or give {remedy}.")
        is_binary = column in table.two_valued and {*cells.values.tolist()} <= {"0", "1", ""}
        if column in table.declared_text and not is_binary:
            kind = kind or "category"
        values, is_ready = matrix.X[:, place], column in plain and type(cells.values) is not Texts
        # A pass down one column of the matrix is slow, so finite numbers are left as they are.
        if is_ready and not (typer.notation.missing or matrix.has_infinities[place]):
            found = TypedColumn("number", values)
        else:
            found = typer(cells, kind)
            values[:], matrix.has_gaps[place] = found.values, np.isnan(found.values).any()
            found = replace(found, values=values)
        if not np.isnan(found.values[0]) or not np.isnan(found.values).all():
            typed[column] = found
        elif not is_unnamed:
            empty.append(cells.shown)
    if all(each.kind == "id" for each in typed.values()):
        raise ValueError("there is no feature column with values beside the target.")
    if empty:
        warn(table.source, f"columns without any value were ignored: {joined(empty)}.")
    return typed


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


def _doubt_text_labels(cells: Cells, is_word: np.ndarray, y: np.ndarray) -> str | None:
    if _are_varied(cells.values) and re.fullmatch(r"\d+:\d\d", str(y[0])):
        return (
            f"{cells.place(0)}: {quoted(str(y[0]))} could be hours or minutes, so the target was "
            f"read as classes of text. {DURATION_ADVICE}"
        )
    if 0 < is_word.mean() < 0.5:
        row = int(is_word.argmax())
        return (
            f"{cells.place(row)}: {quoted(str(cells.values[row]))} makes a target of mostly "
            f"numbers into classes of text. Mend it{missing_advice(cells, is_word)}. "
            f"If they are classes, give {option('text', cells.name)}."
        )
    return doubt_spellings(cells, different_labels(cells, y))
