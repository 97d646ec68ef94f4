"""A data set, and what a model remembers of its file to line later files up with it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from svmtune.data.columns import Notation
from svmtune.data.table import Dialect, Kind, Table
from svmtune.data.time_columns import TimeColumn
from svmtune.images.encoding import ImageEncoding
from svmtune.messages import counted, joined, quoted, shown_column

MAX_FEATURES = 50_000_001  # beyond this, one number a column is enough to exhaust memory


@dataclass(frozen=True)
class Column:
    """A column of the training file that is not a feature."""

    name: str | None
    position: int  # from 0, not counting an index column


@dataclass(frozen=True)
class Schema:
    """The training data's columns: their names, roles, categories and notation."""

    n_features: int
    names: tuple[str, ...] | None = None  # of the features
    categories: Mapping[int, Sequence[str]] = field(default_factory=dict)  # by feature
    with_gaps: tuple[int, ...] = ()  # the features that had gaps
    target: Column | None = None  # None for LIBSVM text and for a model fitted in Python
    labels: tuple[str, ...] = ()  # the target's values if text: they tell data from a header
    groups: Column | None = None
    ignored: tuple[Column, ...] = ()
    decimal: str = "."
    missing: tuple[str, ...] = ()
    first_index: int | None = None  # the LIBSVM index that became feature 0
    sparse: bool = False
    images: ImageEncoding | None = None  # then the features here are pixels
    units: Mapping[int, str] = field(default_factory=dict)  # such as "%" or "kg", by feature
    two_valued: tuple[int, ...] = ()  # text features that are encoded as one column
    dialect: Dialect = field(default_factory=Dialect)
    provenance: Mapping[str, str] = field(default_factory=dict)  # how the command was run on it
    more_targets: tuple[Column, ...] = ()
    label_pairs: tuple[tuple[Any, ...], ...] = ()  # if multilabel: each target's words for 0 and 1
    outliers: tuple[str, ...] = ()  # if one-class: the labels that stand for -1
    dropped: tuple[int, ...] = ()  # features that the model takes but never reads, such as ids
    gap_codes: tuple[tuple[int, float], ...] = ()  # features, each with a number that marks a gap
    target_codes: tuple[float, ...] = ()  # numbers that mark a missing target
    times: Mapping[int, TimeColumn] = field(default_factory=dict)  # by feature
    free_text: tuple[int, ...] = ()
    ids: tuple[int, ...] = ()  # those of `dropped` that are ids
    declared: tuple[int, ...] = ()  # features whose kind the user gave, and no check may change
    y_names: tuple[str, ...] = ()  # of the targets, if a frame or a series gave them in Python

    @classmethod
    def plain(cls, n_features: int, names: Iterable[str] | None = None) -> "Schema":
        """Return the schema of a model that was fitted in Python on numbers."""
        given = None if names is None else tuple(str(name).strip() for name in names)
        return cls(int(n_features), given)

    @property
    def targets(self) -> list[Column]:
        return [self.target, *self.more_targets] if self.target else []

    @property
    def set_aside(self) -> list[Column]:
        return [column for column in (*self.targets, self.groups, *self.ignored) if column]

    @cached_property
    def non_numeric(self) -> frozenset[int]:
        return frozenset({*self.categories, *self.times, *self.free_text})

    def kind_of(self, feature: int) -> Kind:
        if feature in self.ids:
            return "id"
        if feature in self.times:
            return "date"
        if feature in self.free_text:
            return "free text"
        return "category" if feature in self.categories else "number"

    def target_names(self, count: int) -> list[str]:
        names = [each.name or f"column {each.position + 1}" for each in self.targets]
        return names or [*self.y_names] or [f"target {number + 1}" for number in range(count)]

    def target_columns(self, y: np.ndarray) -> list[tuple[str, list]]:
        """Return several targets by name, and spelled as in the training file."""
        columns = y.T.tolist()
        for number, pair in enumerate(self.label_pairs):
            columns[number] = [pair[int(has_label)] for has_label in columns[number]]
        return [*zip(self.target_names(len(columns)), columns, strict=True)]

    def feature_name(self, feature: int) -> str | int:
        """Return the name, or without a header the position in the training file, from 1."""
        if self.names:
            return self.names[feature]
        for taken in sorted(column.position for column in self.set_aside):
            feature += taken <= feature
        return feature + 1


@dataclass(frozen=True)
class Dataset:
    # Floats, with categories as codes, times in seconds and gaps as NaN; `RowsWithText`; or images.
    X: Any
    y: np.ndarray
    schema: Schema
    description: str  # how the file was understood, for the user to check
    groups: np.ndarray | None = None
    lines: np.ndarray | None = None  # where each row is in a training table's file
    unit: str = "row"  # what those count: lines or rows
    kept: Mapping[str, list] = field(default_factory=dict)  # the columns of `ReadOptions.keep`
    weights: np.ndarray | None = None  # from the column of `ReadOptions.weights`
    # The target as it is written, if that has more classes than its numbers, as with 1.1 and 1.10.
    spelled_y: np.ndarray | None = None


def describe(
    table: Table,
    notation: Notation,
    targets: Sequence[int],
    schema: Schema,
    X: np.ndarray,
    notes: list[str],
) -> str:
    """Say how a table was understood, for the user to check."""
    parts = [table.format]
    if table.separator or notation.decimal != ".":
        parts.append(f"decimal mark {quoted(notation.decimal)}")
    if len(targets) != 1:
        names = joined(shown_column(table.name(target)) for target in targets)
        parts.append(f"targets {names}" if targets else "no target")
    elif not (table.ends_in_labels and targets[0] == table.width - 1):
        name = table.name(targets[0])
        parts.append(f"target {quoted(name)}" if isinstance(name, str) else f"target column {name}")
    if units := [f"{shown_column(schema.feature_name(i))} in {u}" for i, u in schema.units.items()]:
        parts.append(joined(units))
    if n_gaps := _count_gaps(X):
        parts.append(counted(n_gaps, "gap"))
    if schema.groups:
        parts.append(f"groups from column {_shown(schema.groups)}")
    if ignored := [_shown(column) for column in schema.ignored if column.name != ""]:
        parts.append(f"{counted(len(ignored), 'column')} ignored ({joined(ignored)})")
    return ", ".join(parts + notes)


def _count_gaps(X: np.ndarray) -> int:
    parts = np.array_split(X, X.size // 2**18 + 1)  # One mask of it all would add to the peak.
    return sum(int(np.count_nonzero(np.isnan(part))) for part in parts)


def _shown(column: Column) -> str:
    return shown_column(column.name or column.position + 1)
