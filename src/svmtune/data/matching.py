"""Finds the training table's columns in a later table: by name, or else by position."""

from dataclasses import dataclass

from svmtune.data.schema import Column, Schema
from svmtune.data.table import INDEX_NAMES, Table, named, position
from svmtune.data.values import composed
from svmtune.messages import counted, listed, option, shown_column, warn


@dataclass(frozen=True)
class Match:
    features: tuple[int, ...]
    targets: tuple[int, ...]


def match_columns(
    table: Table,
    schema: Schema,
    targets: tuple[str, ...],
    further: dict[int, str],
    needs_target: bool,
) -> Match:
    """Find the training columns. The user's `targets` count only if the schema has none.

    The training file may have lacked the `further` columns. Each maps to the option naming it.
    """
    given = () if schema.target else tuple(table.find(name, "target") for name in targets)
    if table.names and schema.names:
        return _by_name(table, table.names, schema, given, list(further), needs_target)
    last = schema.n_features + len(schema.set_aside) - 1
    target_is_last = schema.target is None or schema.target.position == last
    if not (given or schema.more_targets) and table.ends_in_labels and target_is_last:
        given = (table.width - 1,)
    columns = [column for column in range(table.has_index, table.width) if column not in given]
    others = [column for column in columns if column not in further]
    matches = []
    for each in [others] * (others != columns) + [columns]:  # Training may have had them too.
        try:
            matches.append(_by_position(table, schema, each, given, needs_target))
        except ValueError:
            if each is columns and not matches:
                raise
    if matches[0].features != matches[-1].features:
        naming = " or ".join(option(name) for name in dict.fromkeys(further.values()))
        raise ValueError(
            f"without names in both files, it is unclear whether {naming} names a column "
            "of the training file or a further one. Give both files a header."
        )
    return matches[0]


def _by_name(
    table: Table,
    names: list[str],
    schema: Schema,
    targets: tuple[int, ...],
    further: list[int],
    needs_target: bool,
) -> Match:
    places = {composed(name): column for column, name in enumerate(names)}
    wanted = list(schema.names or ())
    for feature in schema.dropped:  # The table may lack a column that the model never reads.
        places.setdefault(composed(wanted[feature]), -1)
    if needs_target and not targets:
        if schema.target is None or schema.target.name is None:
            raise ValueError(
                f"the model does not know the target's column. Give {option('target')}."
            )
        wanted += [column.name or "" for column in schema.targets]
    if missing := [name for name in wanted if composed(name) not in places]:
        raise ValueError(
            f"these columns of the training file are missing: {listed(missing)}. "
            f"The header holds {listed(names)}.{encoding_advice(table, names)}"
        )
    columns = [places[composed(name)] for name in wanted]
    used = {*columns, *targets, *further}
    aside = {*INDEX_NAMES, *(column.name for column in schema.set_aside)}
    if extra := [name for i, name in enumerate(names) if i not in used and name not in aside]:
        warn(table.source, f"columns not in the training file were dropped: {listed(extra)}.")
    features, found = columns[: schema.n_features], columns[schema.n_features :]
    return Match(tuple(features), tuple(found) or targets)


def encoding_advice(table: Table, texts: list[str]) -> str:
    if table.assumed_encoding is None or all(map(str.isascii, texts)):
        return ""
    return (
        f" It was read as {table.assumed_encoding} text, like the training file. "
        f"If it is UTF-8, give {option('encoding', 'utf-8')}."
    )


def _by_position(
    table: Table, schema: Schema, columns: list[int], targets: tuple[int, ...], needs_target: bool
) -> Match:
    """Accept the training file's columns with or without its target and those it set aside."""
    aside = {column.position for column in schema.set_aside}
    label = {column.position for column in schema.targets}
    full = schema.n_features + len(aside)
    omissions = [] if targets else [set(), aside - label]
    if targets or not needs_target:
        omissions += [label, aside]
    matches = set()
    for omitted in omissions:
        if full - len(omitted) == len(columns):
            at = dict(zip((p for p in range(full) if p not in omitted), columns, strict=True))
            features = tuple(column for p, column in at.items() if p not in aside)
            found = tuple(at[each.position] for each in schema.targets if each.position in at)
            matches.add(Match(features, found or targets))
    if len({match.features for match in matches}) > 1:
        raise ValueError(
            "without names in both files, it is unclear which of the training file's columns are "
            f"left out. Give all {full} columns, or only the {schema.n_features} features."
        )
    if not matches or (needs_target and not targets and not label):
        advice = ""
        if needs_target and schema.first_index is not None:
            advice = " Write it as LIBSVM text, like the training file."
        elif not label and not targets and len(columns) == full + 1:
            example = option("target", table.name(columns[-1]))
            advice = f" If one is the target, name it, as in {example}."
        raise ValueError(
            f"it has {counted(table.width - table.has_index, 'column')}, but the training file "
            f"has {counted(schema.n_features, 'feature')} and a target.{advice}"
        )
    return matches.pop()


def weights_by_name(table: Table, schema: Schema, wanted: str | None) -> int | None:
    """Return the column that the header names as `wanted`, if there is one."""
    if wanted is None or table.names is None:
        return None
    names = [composed(name) for name in table.names]
    name = composed(wanted.strip())
    column = named(name, names)
    # A file may lack the weights, and have a feature that is named like them.
    is_feature = (
        column is not None and name not in names and table.names[column] in (schema.names or ())
    )
    return None if is_feature else column


def refuse_other_role(table: Table, match: Match, schema: Schema, weights: int) -> None:
    if weights in match.targets:
        role = "is the target"
    elif weights in match.features:
        role = "is a feature of the model"
    elif schema.groups and _is_same_column(table, schema, weights, trained=schema.groups):
        role = "holds the groups"
    else:
        return
    shown = shown_column(table.name(weights))
    raise ValueError(f"column {shown} {role}, so it cannot go to {option('weights')}.")


def weights_by_position(table: Table, match: Match, schema: Schema, wanted: str) -> int | None:
    """Return the column of weights, if the table is laid out as the training file was."""
    if not _has_full_layout(table, match, schema):
        return None
    wanted = wanted.strip()
    for trained in schema.ignored:
        if trained.name is not None and trained.name.casefold() == wanted.casefold():
            # A header that lacks the name has something else in that place.
            return None if table.names else trained.position
    column = position(wanted, table.width)
    if column is not None and as_ignored(table, schema, column):
        return column
    if column is not None or table.names is None:
        warn(
            table.source,
            f"no weights were read, since {option('weights', wanted)} names no column here that "
            "was set aside for them in training.",
        )
    return None


def _has_full_layout(table: Table, match: Match, schema: Schema) -> bool:
    """Tell whether a table has all the training file's columns, and in the same order."""
    full = schema.n_features + len(schema.set_aside)
    if table.width - table.has_index != full:
        return False
    aside = {column.position for column in schema.set_aside}
    expected = [place for place in range(full) if place not in aside]
    expected += [target.position for target in schema.targets]
    found = [column - table.has_index for column in (*match.features, *match.targets)]
    return found == expected


def as_ignored(table: Table, schema: Schema, column: int) -> Column | None:
    """Return the ignored column of the training file that this one stands for, if any."""
    for trained in schema.ignored:
        if _is_same_column(table, schema, column, trained=trained):
            return trained
    return None


def _is_same_column(table: Table, schema: Schema, column: int, trained: Column) -> bool:
    """Compare by name if both files have names, and by position if both have the same width."""
    if table.names and trained.name is not None:
        return composed(table.names[column]) == composed(trained.name)
    is_as_wide = table.width - table.has_index == schema.n_features + len(schema.set_aside)
    return is_as_wide and column - table.has_index == trained.position
