"""A table to test on or to predict, coded as the training file was."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_matrix

from svmtune.files.data import labels
from svmtune.files.data.categories import UNSEEN, category_codes
from svmtune.files.data.dataset import Dataset
from svmtune.files.data.description import describe
from svmtune.files.data.matching import match_columns
from svmtune.files.data.messages import warn
from svmtune.files.data.notation import Notation, decimal_mark, not_a_number, refuse_infinite
from svmtune.files.data.options import ReadOptions
from svmtune.files.data.schema import Schema
from svmtune.files.data.table import Block, Cells, Table, shown_column
from svmtune.files.data.values import counted, joined, quoted

ADVICE = " Mend the cell, or give it to --missing if it marks a gap."
SHOWN_CATEGORIES = 5


class Coder:
    """Codes a table a block at a time, and keeps a bounded tally of what to report."""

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
        self.match = match_columns(table, schema, options.target, needs_target)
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


def read_blocks(table: Table, schema: Schema, options: ReadOptions) -> Iterator[np.ndarray]:
    coder, is_empty = Coder(table, schema, options, needs_target=False), True
    for block in table.blocks:
        coder.settle_decimal(block, [])
        is_empty = False
        yield _stored(coder.code(block), schema)
    if is_empty:
        raise ValueError("there is a header but no data.")
    coder.report()


def read_test(table: Table, schema: Schema, options: ReadOptions, text_labels: bool) -> Dataset:
    coder = Coder(table, schema, options, needs_target=True)
    target = coder.match.target
    assert target is not None
    coded, targets, unlabelled = [], [], []
    for block in table.blocks:
        keep = labels.is_filled(table.cells(block, target), coder.notation)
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
    notes = labels.report_unlabelled(table.source, np.concatenate(unlabelled), table.unit)
    description = describe(table, coder.notation, target, schema, X, notes)
    return Dataset(_stored(X, schema), y, schema, description)


def _labels(cells: Cells, notation: Notation, as_text: bool) -> np.ndarray:
    if as_text:
        return labels.read_labels(cells, notation, as_text)
    numbers, is_word = notation.numbers(cells.values)
    if is_word.any():
        raise not_a_number(cells, is_word, notation, "The training labels are numbers.")
    refuse_infinite(cells, numbers)
    return labels.ints_if_whole(numbers)


def _stored(X: np.ndarray, schema: Schema) -> np.ndarray | csr_matrix:
    return csr_matrix(X) if schema.sparse else X
