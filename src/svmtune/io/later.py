"""Tables that come after training, to test on or to predict, coded as the training table was."""

import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix, issparse

from svmtune.io.columns import (
    UNSEEN,
    Notation,
    category_codes,
    decimal_mark,
    ints_if_whole,
    is_filled,
    not_a_number,
    read_labels,
    refuse_infinite,
    report_unlabelled,
)
from svmtune.io.schema import Dataset, Schema, describe
from svmtune.io.table import INDEX_NAMES, TEXT, Block, Cells, ReadOptions, Table, shown_column
from svmtune.io.values import cell_text, counted, joined, listed, quoted, warn

ADVICE = " Mend the cell, or give it to --missing if it marks a gap."
SHOWN_CATEGORIES = 5


def read_table_blocks(table: Table, schema: Schema, options: ReadOptions) -> Iterator[np.ndarray]:
    coder, is_empty = _Coder(table, schema, options, needs_target=False), True
    for block in table.blocks:
        coder.settle_decimal(block, [])
        is_empty = False
        yield _as_trained(coder.code(block), schema)
    if is_empty:
        raise ValueError("there is a header but no data.")
    coder.report()


def read_test_table(
    table: Table, schema: Schema, options: ReadOptions, text_labels: bool
) -> Dataset:
    coder = _Coder(table, schema, options, needs_target=True)
    target = coder.match.target
    assert target is not None
    coded, targets, unlabelled = [], [], []
    for block in table.blocks:
        keep = is_filled(table.cells(block, target), coder.notation)
        unlabelled.append(block.lines[~keep])
        if keep.any():
            block = Block(block.lines[keep], [column[keep] for column in block.columns])
            targets.append(table.cells(block, target))
            coder.settle_decimal(block, [] if text_labels else targets[-1:])
            coded.append(coder.code(block))
    if not coded:
        raise ValueError(f"no row has a target in column {shown_column(table.name(target))}.")
    cells = replace(
        targets[0],
        values=np.concatenate([part.values for part in targets]),
        lines=np.concatenate([part.lines for part in targets]),
    )
    y = _labels(cells, coder.notation, text_labels)
    X = np.vstack(coded)
    coder.report()
    notes = report_unlabelled(table.source, np.concatenate(unlabelled), table.unit)
    description = describe(table, coder.notation, target, schema, X, notes)
    return Dataset(_as_trained(X, schema), y, schema, description)


def code_table(data: Any, schema: Schema) -> np.ndarray | csr_matrix:
    """Code raw values: a data frame by name, a 2-D array or a list of rows by position."""
    if issparse(data):
        if schema.categories or data.shape[1:] != (schema.n_features,):
            raise ValueError(f"a sparse X needs a model of {data.shape[-1]} numeric features.")
        return csr_matrix(data, dtype=np.float64)
    names, columns = _frame_columns(data) if hasattr(data, "iloc") else (None, _columns(data))
    if not columns or not len(columns[0]):
        raise ValueError("X is empty.")
    table = Table("X", "table", names, len(columns), iter(()))
    if not (names and schema.names) and len(columns) - table.has_index != schema.n_features:
        found = counted(len(columns), "column")
        raise ValueError(f"X has {found}, but the model takes {schema.n_features}.")
    coder = _Coder(table, schema, ReadOptions(), needs_target=False, advice="")
    for feature, column in enumerate(coder.match.features):
        columns[column] = _cells(columns[column], feature in schema.categories)
    block = Block(np.arange(len(columns[0])) + 1, columns)
    coder.settle_decimal(block, [])
    X = coder.code(block)
    coder.report()
    return X


class _Coder:
    """A table's coder, a block at a time, with a bounded tally of what to warn of."""

    def __init__(
        self,
        table: Table,
        schema: Schema,
        options: ReadOptions,
        needs_target: bool,
        advice: str = ADVICE,
    ) -> None:
        self.table, self.schema = table, schema
        self._advice = "The model takes numbers here." + advice
        self.match = _match_columns(table, schema, options.target, needs_target)
        self.notation = Notation(options.decimal or ".", (*schema.missing, *options.missing))
        self._knows_decimal = options.decimal is not None
        self._unseen: dict[int, list[str]] = {}
        self._n_unseen: Counter[int] = Counter()
        self._n_gaps = np.zeros(schema.n_features, np.int64)

    def settle_decimal(self, block: Block, also: list[Cells]) -> None:
        if self._knows_decimal:
            return
        voters = [
            self.table.cells(block, column)
            for feature, column in enumerate(self.match.features)
            if feature not in self.schema.categories
        ]
        if mark := decimal_mark(voters + also, doubt_points=self.schema.decimal == ","):
            self.notation, self._knows_decimal = replace(self.notation, decimal=mark), True

    def code(self, block: Block) -> np.ndarray:
        by_feature = np.empty((self.schema.n_features, len(block.lines)))
        for feature, column in enumerate(self.match.features):
            cells = self.table.cells(block, column)
            if feature in self.schema.categories:
                by_feature[feature] = self._codes(feature, cells)
            else:
                by_feature[feature] = self._numbers(cells)
        self._n_gaps += np.isnan(by_feature).sum(axis=1)
        return np.ascontiguousarray(by_feature.T)

    def _codes(self, feature: int, cells: Cells) -> np.ndarray:
        codes, unseen = category_codes(cells.values, self.schema.categories[feature], self.notation)
        if unseen:
            shown = dict.fromkeys(self._unseen.get(feature, []) + unseen)
            self._unseen[feature] = list(shown)[: SHOWN_CATEGORIES + 1]
            self._n_unseen[feature] += int((codes == UNSEEN).sum())
        return codes

    def _numbers(self, cells: Cells) -> np.ndarray:
        numbers, is_word = self.notation.numbers(cells.values)
        if is_word.any():
            raise not_a_number(cells, is_word, self.notation, self._advice)
        refuse_infinite(cells, numbers)
        if self.schema.sparse and np.isnan(numbers).any():
            place = cells.place(int(np.isnan(numbers).argmax()))
            raise ValueError(f"{place}: the value is missing, and a sparse model fills no gaps.")
        return numbers

    def report(self) -> None:
        for feature, texts in self._unseen.items():
            shown = ", ".join(map(quoted, texts[:SHOWN_CATEGORIES]))
            warn(
                self.table.source,
                f"column {self._shown(feature)} has categories not seen in training, in "
                f"{counted(self._n_unseen[feature], 'row')}, which count as none of the known "
                f"ones: {shown}{' and more' * (len(texts) > SHOWN_CATEGORIES)}.",
            )
        new = np.setdiff1d(np.flatnonzero(self._n_gaps), self.schema.with_gaps).tolist()
        if new:
            counts = joined(
                f"{self._n_gaps[f]:,} in column {self._shown(f)}" for f in map(int, new)
            )
            warn(self.table.source, f"gaps where the training data had none were filled: {counts}.")

    def _shown(self, feature: int) -> str:
        return shown_column(self.table.name(self.match.features[feature]))


@dataclass(frozen=True)
class _Match:
    features: tuple[int, ...]
    target: int | None


def _match_columns(table: Table, schema: Schema, target: str | None, needs_target: bool) -> _Match:
    """Find the training columns. The user's `target` counts only if the schema has none."""
    given = table.find(target, "--target") if target and schema.target is None else None
    if table.names and schema.names:
        return _by_name(table, table.names, schema, given, needs_target)
    last = schema.n_features + len(schema.set_aside) - 1
    target_is_last = schema.target is None or schema.target.position == last
    if given is None and table.ends_in_labels and target_is_last:
        given = table.width - 1
    return _by_position(table, schema, given, needs_target)


def _by_name(
    table: Table, names: list[str], schema: Schema, target: int | None, needs_target: bool
) -> _Match:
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
    return _Match(tuple(features), found[0] if found else target)


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _by_position(table: Table, schema: Schema, target: int | None, needs_target: bool) -> _Match:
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
            matches.add(_Match(features, next((at[p] for p in label - omitted), target)))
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


def _labels(cells: Cells, notation: Notation, as_text: bool) -> np.ndarray:
    if as_text:
        return read_labels(cells, notation, as_text)
    numbers, is_word = notation.numbers(cells.values)
    if is_word.any():
        raise not_a_number(cells, is_word, notation, "The training labels are numbers.")
    refuse_infinite(cells, numbers)
    return ints_if_whole(numbers)


def _as_trained(X: np.ndarray, schema: Schema) -> np.ndarray | csr_matrix:
    return csr_matrix(X) if schema.sparse else X


def _frame_columns(frame: Any) -> tuple[list[str] | None, list[np.ndarray]]:
    if frame.ndim != 2:
        raise ValueError("X must be a table with a row for each case.")
    names = [str(name).strip() for name in frame.columns]
    columns = [
        series.to_numpy(object, na_value=None) if series.hasnans else series.to_numpy()
        for _, series in frame.items()
    ]
    is_numbered = list(frame.columns) == list(range(len(names)))  # pandas' stand-in for no names
    return None if is_numbered else names, columns


def _columns(rows: Any) -> list[np.ndarray]:
    values = np.asarray(rows, object if isinstance(rows, list | tuple) else None)
    if values.ndim != 2:
        raise ValueError("X must be a table with a row for each case, all of one length.")
    return list(values.T)


def _cells(values: np.ndarray, is_text: bool) -> np.ndarray:
    if values.dtype.kind in ("iuf" if is_text else "biuf"):
        return values
    cells = values.tolist()
    if not is_text:
        cells = [int(cell) if isinstance(cell, bool | np.bool_) else cell for cell in cells]
    return np.array(list(map(cell_text, cells)), TEXT)
