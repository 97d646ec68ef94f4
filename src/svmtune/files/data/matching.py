"""Which columns of a later table are the training file's features and target."""

import unicodedata
from dataclasses import dataclass

from svmtune.files.data.messages import warn
from svmtune.files.data.roles import refuse_repeated_names
from svmtune.files.data.schema import Schema
from svmtune.files.data.table import INDEX_NAMES, Table
from svmtune.files.data.values import counted, listed


@dataclass(frozen=True)
class Match:
    features: tuple[int, ...]
    target: int | None


def match_columns(table: Table, schema: Schema, target: str | None, needs_target: bool) -> Match:
    """`target` is the user's word, which counts only where the schema has no target column."""
    refuse_repeated_names(table)
    given = table.find(target, "--target") if target and schema.target is None else None
    if table.names and schema.names:
        return _by_name(table, table.names, schema, given, needs_target)
    if (
        given is None
        and table.ends_in_labels
        and (schema.target is None or _ends_in_target(schema))
    ):
        given = table.width - 1
    return _by_position(table, schema, given, needs_target)


def _ends_in_target(schema: Schema) -> bool:
    last = schema.n_features + len(schema.set_aside) - 1
    return schema.target is not None and schema.target.position == last


def _by_name(
    table: Table, names: list[str], schema: Schema, target: int | None, needs_target: bool
) -> Match:
    places = {_composed(name): column for column, name in enumerate(names)}
    wanted = list(schema.names or ())
    if needs_target and target is None:
        if schema.target is None or schema.target.name is None:
            raise ValueError("the model does not know the target's column. Give --target.")
        wanted.append(schema.target.name)
    if missing := [name for name in wanted if _composed(name) not in places]:
        raise ValueError(
            f"these columns of the training file are missing: {listed(missing)}. "
            f"The header holds {listed(names)}."
        )
    columns = [places[_composed(name)] for name in wanted]
    used, aside = {*columns, target}, {*INDEX_NAMES, *(column.name for column in schema.set_aside)}
    if extra := [name for i, name in enumerate(names) if i not in used and name not in aside]:
        warn(table.source, f"columns not in the training file were dropped: {listed(extra)}.")
    features, found = columns[: schema.n_features], columns[schema.n_features :]
    return Match(tuple(features), found[0] if found else target)


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _by_position(table: Table, schema: Schema, target: int | None, needs_target: bool) -> Match:
    """Accept the training file's columns with or without its target and those it set aside."""
    columns = [column for column in range(table.has_index, table.width) if column != target]
    aside = {column.position for column in schema.set_aside}
    label = {schema.target.position} if schema.target else set()
    full = schema.n_features + len(aside)
    omissions = [set(), aside - label] if target is None else []
    if target is not None or not needs_target:
        omissions += [label, aside]
    matches = set()
    for omitted in omissions:
        if full - len(omitted) == len(columns):
            at = dict(zip((p for p in range(full) if p not in omitted), columns, strict=True))
            features = tuple(column for p, column in at.items() if p not in aside)
            matches.add(Match(features, next((at[p] for p in label - omitted), target)))
    if len({match.features for match in matches}) > 1:
        raise ValueError(
            "without names in both files, it is unclear which of the training file's columns are "
            f"left out. Give all {full} columns, or only the {schema.n_features} features."
        )
    if not matches or (needs_target and target is None and not label):
        advice = "" if label else " If one is the target, give --target."
        raise ValueError(
            f"it has {counted(table.width - table.has_index, 'column')}, but the training file "
            f"has {counted(schema.n_features, 'feature')} and a target.{advice}"
        )
    return matches.pop()
