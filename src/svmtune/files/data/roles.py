"""Which columns of a training table are the target, the groups and the features."""

from collections import Counter
from dataclasses import dataclass

from svmtune.files.data.options import ReadOptions
from svmtune.files.data.table import Table, shown_column
from svmtune.files.data.values import is_word, listed


@dataclass(frozen=True)
class Roles:
    target: int
    groups: int | None
    ignored: set[int]
    text: set[int]  # by the user's word
    features: list[int]
    drops_index: bool


def assign_roles(table: Table, options: ReadOptions) -> Roles:
    refuse_repeated_names(table)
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
    return Roles(
        target, groups, ignored - {0} if drops_index else ignored, text, features, drops_index
    )


def refuse_repeated_names(table: Table) -> None:
    names = table.names or []
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        advice = "Rename them" if any(map(is_word, names)) else "If that is data, give --header 0"
        raise ValueError(f"the header has duplicate column names: {listed(repeated)}. {advice}.")
