"""What the checks may change, and what they have changed."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from svmtune.data.checks.table import CheckedTable
from svmtune.data.folds import Split, TimeFolds
from svmtune.data.samples import FoldRule, Samples

_LEAST_GROUPS = 10


@dataclass(kw_only=True)
class Changes:
    """The checks' remedies. Rows are numbered as in the user's data, and columns as in X."""

    may_drop_rows: bool = False
    may_change_columns: bool = False
    may_choose_folds: bool = False
    has_preprocessor: bool = False  # A user's, which may make features of any column.
    has_unbounded_kernel: bool = False  # Its values grow with a row's distance from the others.
    n_folds: int | None = None  # If the user gave a number of folds.
    is_shuffled: bool = False

    left_out: list[int] = field(default_factory=list)
    dropped: set[int] = field(default_factory=set)
    time_columns: set[int] = field(default_factory=set)  # Those of `dropped` that are no ids.
    set_aside: set[int] = field(default_factory=set)  # Ids and dates, even if they must stay.
    gap_codes: set[tuple[int, float]] = field(default_factory=set)  # Columns, each with a code.
    target_codes: list[float] = field(default_factory=list)
    # Targets that look like codes, but that the features predict.
    real_targets: list[float] = field(default_factory=list)
    fold_rule: FoldRule | None = None
    groups: np.ndarray | None = None
    times: np.ndarray | None = None

    def leave_out(self, table: CheckedTable, rows: np.ndarray) -> bool:
        """Leave some of the table's rows out if that is allowed, and return whether it is."""
        if self.may_drop_rows:
            self.left_out += table.data.rows[rows].tolist()
        return self.may_drop_rows

    def drop(self, table: CheckedTable, column: int) -> bool:
        """Make a column no feature if that is allowed, and return whether it is none."""
        is_free = self.may_change_columns and column not in table.schema.declared
        if is_free and len(self.dropped) + 1 < table.X.shape[1]:
            self.dropped.add(column)
        return column in self.dropped

    def group(self, table: CheckedTable, keys: np.ndarray, rule: FoldRule) -> bool:
        """Keep the table's rows of each key in one fold if that can be, and return whether so."""
        if not self.may_choose_folds or self.times is not None:
            return False
        if self.groups is not None:
            earlier = representatives(self.groups[table.data.rows])
            keys = connected(
                len(keys), np.tile(np.arange(len(keys)), 2), np.r_[earlier, representatives(keys)]
            )
        keys = representatives(keys)
        # A class within one group could never be both trained on and scored.
        is_confined = (table.groups_per_class(keys) < 2) & (
            table.groups_per_class(np.arange(len(keys))) > 1
        )
        if len(np.unique(keys)) < _LEAST_GROUPS or is_confined.any():
            return False
        self.groups, self.fold_rule = table.for_all_rows(keys), rule
        return True

    def order_by(self, table: CheckedTable, times: np.ndarray) -> None:
        self.times, self.fold_rule = table.for_all_rows(times), "time"

    def crossing(self, table: CheckedTable, keys: np.ndarray) -> np.ndarray:
        """Whether each row is held out by a fold that trains on another row with its key."""
        crosses = np.zeros(len(keys), bool)
        for train, test in self._splits(table):
            is_seen = np.zeros(len(keys), bool)
            is_seen[keys[train]] = True
            crosses[test] |= is_seen[keys[test]]
        return crosses

    def _splits(self, table: CheckedTable) -> list[Split]:
        if self.times is None or self.n_folds is None:
            return table.data.splits
        return TimeFolds(self.n_folds, self.times).splits(table.data.rows)

    def with_columns_noted(self, samples: Samples) -> Samples:
        """Note the changes in the schema. The model's first step will make them."""
        if not (self.dropped or self.gap_codes or self.target_codes):
            return samples
        schema = samples.schema
        gap_codes = sorted(each for each in self.gap_codes if each[0] not in self.dropped)
        with_gaps = {*schema.with_gaps, *(column for column, _ in gap_codes)}
        schema = replace(
            schema,
            dropped=tuple(sorted(self.dropped)),
            gap_codes=tuple(gap_codes),
            ids=tuple(sorted(self.dropped - self.time_columns)),
            target_codes=tuple(self.target_codes),
            with_gaps=tuple(sorted(with_gaps - self.dropped)),
            categories=_without(schema.categories, self.dropped),
            free_text=tuple(each for each in schema.free_text if each not in self.dropped),
            units=_without(schema.units, self.dropped),
            two_valued=tuple(each for each in schema.two_valued if each not in self.dropped),
        )
        return replace(samples, schema=schema)

    def with_rows_noted(self, samples: Samples) -> Samples:
        """Note which rows count, and how folds are to be drawn from them or from any part."""
        return replace(
            samples,
            groups=samples.groups if self.groups is None else self.groups,
            times=self.times,
            is_left_out=np.isin(np.arange(len(samples)), self.left_out) if self.left_out else None,
            fold_rule=self.fold_rule,
        )


def representatives(keys: np.ndarray) -> np.ndarray:
    """For each row, the first row that has its key."""
    _, firsts, codes = np.unique(keys, return_index=True, return_inverse=True)
    return firsts[codes]


def connected(n_rows: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A key for each row, which all rows share that a chain of the given pairs links."""
    from scipy.sparse.csgraph import connected_components  # Most data never needs it.

    links = sparse.coo_matrix((np.ones(len(first), bool), (first, second)), (n_rows, n_rows))
    return connected_components(links, directed=False)[1]


def _without(by_column: Any, columns: Collection[int]) -> dict[int, Any]:
    return {column: value for column, value in by_column.items() if column not in columns}
