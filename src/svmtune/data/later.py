"""Tables that come after training, to test on or to predict, coded as the training table was."""

from collections import Counter
from collections.abc import Collection, Iterator
from copy import copy
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from svmtune.data.categories import UNSEEN, category_codes, matcher
from svmtune.data.columns import (
    AmbiguousMark,
    Notation,
    Numbers,
    decimal_mark,
    header_advice,
    missing_advice,
    not_a_number,
    refuse_infinite,
    without_unit,
)
from svmtune.data.documents import Documents, stacked_rows, values_of, with_documents
from svmtune.data.gathering import put_numbers
from svmtune.data.kinds import (
    coded_documents,
    unread_cells,
    with_bounds,
)
from svmtune.data.labels import (
    are_text,
    has_label,
    numeric_labels,
    read_labels,
    read_weights,
    report_unlabelled,
)
from svmtune.data.later_times import LaterTimes
from svmtune.data.matching import (
    as_ignored,
    encoding_advice,
    match_columns,
    refuse_other_role,
    weights_by_name,
    weights_by_position,
)
from svmtune.data.schema import Dataset, Schema, describe
from svmtune.data.table import Block, Cells, NewRows, ReadOptions, Table
from svmtune.data.targets import stacked
from svmtune.data.texts import Texts, are_numbers, as_texts, concatenated
from svmtune.data.training import weights_note, without_mention_of
from svmtune.messages import (
    counted,
    joined,
    quoted,
    shown_column,
    warn,
    warn_of_empty,
)

SHOWN_CATEGORIES = 5


def read_table_blocks(table: Table, schema: Schema, options: ReadOptions) -> Iterator[NewRows]:
    coder, is_empty = Coder(table, schema, options, needs_target=False), True
    for block in coder.blocks():
        coder.settle_decimal(block, [])
        is_empty = False
        X = _as_trained(coder.code(block), schema)
        yield NewRows(X, block.lines, table.empty, kept=table.as_written(block, coder.kept))
    if is_empty:
        raise ValueError("there is a header but no data.")
    coder.report()
    warn_of_empty(table.source, table.unit, table.empty.lines)


def read_test_table(
    table: Table, schema: Schema, options: ReadOptions, classes: np.ndarray | None
) -> Dataset:
    weights_column = weights_by_name(table, schema, options.weights)
    coder = Coder(table, schema, options, needs_target=True, weights=weights_column)
    if weights_column is not None:
        refuse_other_role(table, coder.match, schema, weights_column)
    elif options.weights is not None:
        weights_column = weights_by_position(table, coder.match, schema, options.weights)
    columns, pairs = coder.match.targets, schema.label_pairs
    in_words = [isinstance(pair[0], str) for pair in pairs] or [are_text(classes)] * len(columns)
    is_na_a_class = "NA" in (*schema.labels, *([] if classes is None else classes.tolist()))
    coded, targets, weight_parts, unlabelled = [], [], [], []
    no_target = (*coder.notation.missing, *map(str, schema.target_codes))
    written = [] if weights_column is None else [weights_column]
    for block in coder.blocks(columns, written + [*columns] * any(in_words)):
        notation = replace(coder.notation, missing=no_target)
        keep = np.ones(len(block.lines), bool)
        for column in columns:
            keep &= has_label(table.cells(block, column), notation, is_na_a_class)
        unlabelled.append(block.lines[~keep])
        if keep.any():
            block = block.take(keep)
            found = [table.cells(block, column) for column in columns]
            voters = [] if any(in_words) else list(found)
            if weights_column is not None:
                weight_parts.append(_detached(table.cells(block, weights_column)))
                voters.append(weight_parts[-1])
            coder.settle_decimal(block, also=voters)
            targets.append([_detached(coder.notation.suited(cells)) for cells in found])
            coded.append(coder.code(block))
    shown, labels = [shown_column(table.name(column)) for column in columns], []
    if not coded:
        raise ValueError(f"no row has a target in column {' and '.join(shown)}.")
    for is_text, *parts in zip(in_words, *targets, strict=True):
        labels.append(_labels(_concatenated(parts), coder.notation, is_text))
    y = stacked(labels, shown, pairs)
    weights = read_weights(_concatenated(weight_parts), coder.notation) if weight_parts else None
    X = stacked_rows(coded)
    coder.report()
    notes = report_unlabelled(table.source, np.concatenate(unlabelled), table.unit)
    described = schema
    if weights_column is not None:
        notes.insert(0, weights_note(table, weights_column))
        if ignored := as_ignored(table, schema, weights_column):
            described = without_mention_of(ignored, schema)
    description = describe(table, coder.notation, columns, described, values_of(X), notes)
    return Dataset(_as_trained(X, schema), y, schema, description, weights=weights)


def _detached(cells: Cells) -> Cells:
    """Return cells that keep neither their block's text nor its matrix in memory."""
    return replace(cells, values=copy(cells.values), spell=None)


def _concatenated(parts: list[Cells]) -> Cells:
    values = concatenated([part.values for part in parts])
    lines = np.concatenate([part.lines for part in parts])
    return replace(parts[0], values=values, lines=lines)


class Coder:
    """A table's coder, a block at a time, with a bounded tally of what to warn of."""

    def __init__(
        self,
        table: Table,
        schema: Schema,
        options: ReadOptions,
        needs_target: bool,
        weights: int | None = None,
    ) -> None:
        self.table, self.schema = table, schema
        self.kept = [table.find(name, "keep") for name in options.keep]
        further = dict.fromkeys(self.kept, "keep")
        if weights is not None:
            further[weights] = "weights"
        self.match = match_columns(table, schema, options.targets, further, needs_target)
        # Each feature that the model reads, with its column.
        self.used = [
            each for each in enumerate(self.match.features) if each[0] not in schema.dropped
        ]
        # A dropped feature may have no column, so it borrows one until it is set to 0.
        self._columns = np.full(schema.n_features, self.used[0][1] if self.used else 0)
        self._columns[[f for f, _ in self.used]] = [column for _, column in self.used]
        self._dropped = sorted(schema.dropped)
        self._special = {*schema.non_numeric, *schema.units}
        self._knows_decimal = options.decimal is not None
        missing = (*schema.missing, *options.missing)
        self.notation = Notation(options.decimal or ".", missing, self._knows_decimal)
        self._matchers = cache(lambda feature: matcher(schema.categories[feature]))
        self._times = {
            feature: LaterTimes(trained, options.date_order, table.is_file)
            for feature, trained in schema.times.items()
        }
        self._unread: dict[int, str] = {}  # A warning of the first cells that became gaps.
        self._fractions: set[int] = set()
        self._unseen: dict[int, list[str]] = {}
        self._n_unseen: Counter[int] = Counter()
        self._n_gaps = np.zeros(schema.n_features, np.int64)

    def blocks(
        self, further: Collection[int] = (), written: Collection[int] = ()
    ) -> Iterator[Block]:
        """Read the features, the kept columns, `further` ones, and some as they are `written`."""
        as_written = {*self.kept, *written}
        as_written |= {
            column for feature, column in self.used if feature in self.schema.non_numeric
        }
        return self.table.read({*as_written, *further, *(c for _, c in self.used)}, as_written)

    def settle_decimal(self, block: Block, also: list[Cells]) -> None:
        if self._knows_decimal:
            return
        voters = [
            self.table.cells(block, column)
            for feature, column in self.used
            if (type(block.columns[column]) is Texts or column in block.pointed)
            and feature not in self.schema.non_numeric
        ]
        usual, dialect = self.schema.decimal, self.schema.dialect
        try:
            mark = decimal_mark(voters + also, usual == ",", self.table.is_file)
        except AmbiguousMark as doubt:
            # Thousands are assumed only on the user's word, since a slip would be a thousandfold.
            is_alike = self.table.separator in (None, dialect.separator or ",")
            if not (is_alike and (dialect.decimal or doubt.marks == {usual})):
                raise
            mark = usual
        if mark:
            self.notation, self._knows_decimal = replace(self.notation, decimal=mark), True

    def code(self, block: Block) -> Any:
        """Return the block's rows as `Dataset.X` has them."""
        schema, documents = self.schema, dict[int, Documents]()
        X = np.empty((len(block.lines), schema.n_features))
        if self.used:
            put_numbers(block, self._columns, X)
        X[:, self._dropped] = 0
        is_usual = not (self.notation.missing or schema.sparse or np.isinf(X).any())
        doubted = block.pointed if self.notation.decimal != "." else ()
        for feature, column in self.used:
            is_plain = feature not in self._special and column not in doubted
            if is_usual and is_plain and are_numbers(block.columns[column]):
                continue
            cells = self.notation.suited(self.table.cells(block, column))
            if feature in schema.categories:
                X[:, feature] = self._codes(feature, cells)
            elif feature in schema.times:
                X[:, feature] = self._times[feature](cells, self.notation)
            elif feature in schema.free_text:
                X[:, feature], found = coded_documents(cells.values, self.notation)
                origin = f"{self.table.source}, column {cells.shown}"
                documents[feature] = replace(found, origin=origin)
            else:
                X[:, feature] = self._numbers(feature, cells)
        features = np.flatnonzero(np.isnan(X)) % schema.n_features
        self._n_gaps += np.bincount(features, minlength=schema.n_features)
        return with_documents(X, documents)

    def _codes(self, feature: int, cells: Cells) -> np.ndarray:
        codes, unseen = category_codes(cells.values, self._matchers(feature), self.notation)
        if unseen:
            shown = dict.fromkeys(self._unseen.get(feature, []) + unseen)
            self._unseen[feature] = list(shown)[: SHOWN_CATEGORIES + 1]
            self._n_unseen[feature] += int((codes == UNSEEN).sum())
        return codes

    def _numbers(self, feature: int, cells: Cells) -> np.ndarray:
        numbers, is_word, units = self.notation.numbers(cells.values)
        if is_word.any():
            numbers, is_word, units = with_bounds(
                cells, Numbers(numbers, is_word, units), self.notation
            )
        if is_word.any() and (unit := self.schema.units.get(feature)):
            numbers, is_word, units = self.notation.numbers(without_unit(cells.values, unit))
        if is_word.any():  # A data frame's truth values were fitted as 0 and 1.
            lowered = as_texts(cells.values).mapped(str.lower)
            for number, word in enumerate(("false", "true")):
                rows = lowered.where(word.__eq__)
                numbers[rows], is_word[rows] = number, False
        schema = self.schema
        takes_gaps = self.table.is_file and bool(
            schema.target or schema.categories or schema.with_gaps
        )
        if is_word.any() and feature in schema.declared:
            self._unread.setdefault(feature, unread_cells(cells, is_word, "number"))
        elif is_word.any():
            trained = schema.units.get(feature)
            advice = f"The model takes {f'amounts in {trained}' if trained else 'numbers'} here."
            if takes_gaps:
                advice += f" Mend the cell{missing_advice(cells, is_word)}."
            if not (schema.names or self.table.names):
                advice += header_advice(cells, is_word)
            raise not_a_number(cells, is_word, self.notation, advice)
        refuse_infinite(cells, numbers, takes_gaps)
        self._check_units(feature, cells, numbers, units)
        if self.schema.sparse and np.isnan(numbers).any():
            place = cells.place(int(np.isnan(numbers).argmax()))
            raise ValueError(f"{place}: the value is missing, and a sparse model fills no gaps.")
        return numbers

    def _check_units(
        self, feature: int, cells: Cells, numbers: np.ndarray, units: dict[str, int]
    ) -> None:
        """Refuse another unit. A sum may gain its currency, but 12% could be 12 or 0.12."""
        trained = self.schema.units.get(feature)
        for unit, row in units.items():
            if unit != trained and (trained or unit == "%"):
                raise ValueError(
                    f"{cells.place(row)}: {quoted(str(cells.values[row]))} is in {unit}, but the "
                    f"model takes {f'amounts in {trained}' if trained else 'plain numbers'} here."
                )
        if trained == "%" and not units and 0 < np.nanmax(np.abs(numbers), initial=0) <= 1:
            self._fractions.add(feature)

    def report(self) -> None:
        of_times = [words for times in self._times.values() for words in times.doubts.values()]
        for words in (*self._unread.values(), *of_times):
            warn(self.table.source, words)
        for feature in sorted(self._fractions):
            warn(
                self.table.source,
                f"column {self._shown(feature)} was in % in training, so 0.5 was read as 0.5%. "
                "If these are fractions, multiply them by 100.",
            )
        for feature, texts in self._unseen.items():
            shown = ", ".join(map(quoted, texts[:SHOWN_CATEGORIES]))
            warn(
                self.table.source,
                f"column {self._shown(feature)} has categories not seen in training, in "
                f"{counted(self._n_unseen[feature], 'row')}, which count as none of the known "
                f"ones: {shown}{' and more' * (len(texts) > SHOWN_CATEGORIES)}."
                + encoding_advice(self.table, texts),
            )
        new = sorted({*np.flatnonzero(self._n_gaps).tolist()} - {*self.schema.with_gaps})
        if new:
            counts = joined(
                f"{self._n_gaps[f]:,} in column {self._shown(f)}" for f in map(int, new)
            )
            warn(self.table.source, f"gaps where the training data had none were filled: {counts}.")

    def _shown(self, feature: int) -> str:
        return shown_column(self.table.name(self.match.features[feature]))


def _labels(cells: Cells, notation: Notation, as_text: bool) -> np.ndarray:
    if as_text:
        return read_labels(cells, notation, as_text)
    return numeric_labels(cells, notation, "The training labels are numbers.")


def _as_trained(X: Any, schema: Schema) -> Any:
    return csr_matrix(X) if schema.sparse else X
