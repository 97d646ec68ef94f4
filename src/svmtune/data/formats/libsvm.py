"""LIBSVM text: a label, then index:value pairs, on each line."""

import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from math import isfinite, nan
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix, vstack

from svmtune.data.labels import ints_if_whole
from svmtune.data.schema import MAX_FEATURES, Dataset, Schema
from svmtune.data.table import BLOCK_CELLS, Dialect, EmptyRows, NewRows, ReadOptions
from svmtune.data.values import as_number, is_finite
from svmtune.messages import quoted, warn, warn_of_empty

DESCRIPTION = "LIBSVM text"
DENSE_FROM = 0.1  # share of the cells that are stored
MAX_INDEX = MAX_FEATURES - 1
LABEL_THEN_PAIR = re.compile(r"\s*+[^\s#;]++(?<!,)\s++(?:qid|-?\d++):[^\s,;:]*+(?!\S)")
SEPARATED = re.compile(r"[^#]*[,;]")


@dataclass(frozen=True)
class LibsvmText:
    source: str
    lines: Iterator[str]


class _Parsed(NamedTuple):
    X: np.ndarray | csr_matrix
    y: np.ndarray
    lines: np.ndarray


def looks_like_libsvm(head: list[str], schema: Schema | None) -> bool:
    if any(map(LABEL_THEN_PAIR.match, head)):
        return True
    # Rows to predict may each be a lone label or a lone pair.
    expected = schema is not None and schema.first_index is not None
    return (
        expected
        and all(len(line.partition("#")[0].split()) < 2 for line in head)
        and not any(map(SEPARATED.match, head))
    )


def read_training(text: LibsvmText, options: ReadOptions) -> Dataset:
    [(by_index, y, _)] = _parse(text.lines, needs_labels=True, block_rows=None)
    if by_index.nnz == 0:
        raise ValueError("no line has a feature.")
    first_index = min(1, int(by_index.indices.min()))
    X = by_index[:, first_index:]
    sparse = X.nnz / (X.shape[0] * X.shape[1]) < DENSE_FROM
    dialect = Dialect(encoding=Dialect.of(options).encoding)
    schema = Schema(X.shape[1], first_index=first_index, sparse=sparse, dialect=dialect)
    return Dataset(X if sparse else X.toarray(), ints_if_whole(y), schema, DESCRIPTION)


def read_test(text: LibsvmText, schema: Schema) -> Dataset:
    blocks, labels, _ = zip(*_read_blocks(text, schema, needs_labels=True), strict=True)
    X = vstack(blocks, format="csr") if schema.sparse else np.vstack(blocks)
    return Dataset(X, ints_if_whole(np.concatenate(labels)), schema, DESCRIPTION)


def read_rows(text: LibsvmText, schema: Schema) -> Iterator[NewRows]:
    """Yield rows to predict. Without labels, a blank line may have been meant as a row of zeros."""
    empty, last_line = EmptyRows(), 0

    def noting_blanks() -> Iterator[str]:
        for number, line in enumerate(text.lines, start=1):
            if line.isspace():
                empty.add(number, is_blank=True)
            yield line

    for block in _read_blocks(replace(text, lines=noting_blanks()), schema, needs_labels=False):
        last_line = block.lines[-1]
        yield NewRows(block.X, block.lines, empty)
    empty.forget_after(last_line)
    warn_of_empty(text.source, "line", empty.lines)


def _read_blocks(text: LibsvmText, schema: Schema, needs_labels: bool) -> Iterator[_Parsed]:
    """Yield rows with their columns as in the training file."""
    if schema.target is not None or schema.non_numeric:
        raise ValueError("this is LIBSVM text, but the training file was a table of columns.")
    first = 1 if schema.first_index is None else schema.first_index
    end, dropped = first + schema.n_features, False
    block_rows = BLOCK_CELLS if schema.sparse else max(1, 5 * BLOCK_CELLS // schema.n_features)
    for by_index, y, lines in _parse(text.lines, needs_labels, block_rows):
        if schema.first_index is None and (by_index.indices == 0).any():
            raise ValueError("it uses index 0, but a model fitted in Python takes indices from 1.")
        n_stored = by_index.nnz
        by_index.resize(len(y), end)
        X = by_index[:, first:]
        dropped |= X.nnz < n_stored
        yield _Parsed(X if schema.sparse else X.toarray(), y, lines)
    if dropped:
        span = f"{first} to {end - 1}"
        warn(text.source, f"features outside the training file's indices, {span}, were dropped.")


def _parse(
    lines: Iterable[str], needs_labels: bool, block_rows: int | None
) -> Iterator[tuple[csr_matrix, np.ndarray, np.ndarray]]:
    """Yield matrices whose column i is index i, with labels and lines; one if `block_rows` is None.

    scikit-learn's reader gives no line numbers, and takes longer to import than a small search.
    """
    split = ((number, line.partition("#")[0].split()) for number, line in enumerate(lines, start=1))
    rows, is_empty = (row for row in split if row[1]), True
    while (block := _parse_block(rows, needs_labels, block_rows))[1].size:
        is_empty = False
        yield block
    if is_empty:
        raise ValueError("there are only comments.")


def _parse_block(
    rows: Iterator[tuple[int, list[str]]], needs_labels: bool, block_rows: int | None
) -> tuple[csr_matrix, np.ndarray, np.ndarray]:
    lines = array("q")
    labels, indices, values, ends = array("d"), array("i"), array("d"), array("q", [0])
    for number, fields in rows:
        try:
            label = fields.pop(0) if needs_labels or ":" not in fields[0] else ""
            labels.append(_label(label) if needs_labels else nan)
            pairs = fields[1:] if fields and fields[0].startswith("qid:") else fields
            if len(row := dict(map(_feature, pairs))) < len(pairs):
                [(index, _)] = Counter(index for index, _ in map(_feature, pairs)).most_common(1)
                raise ValueError(f"index {index} is repeated")
            indices.extend(row)
            values.extend(row.values())
        except ValueError as error:
            raise ValueError(f"line {number}: {error}.") from None
        ends.append(len(values))
        lines.append(number)
        if block_rows and (len(labels) == block_rows or len(values) >= BLOCK_CELLS):
            break
    shape = len(labels), max(indices, default=0) + 1
    X = csr_matrix((values, indices, ends), shape)
    X.sort_indices()
    return X, np.array(labels), np.array(lines)


def _label(text: str) -> float:
    if ":" in text:
        raise ValueError("the label is missing")
    if "," in text and all(map(is_finite, text.split(","))):
        raise ValueError(f"{quoted(text)} is several labels, and multilabel data is not supported")
    if not is_finite(text):
        raise ValueError(f"the label {quoted(text)} is not a finite number")
    return float(text)


def _feature(pair: str) -> tuple[int, float]:
    digits, colon, text = pair.partition(":")
    if not (colon and digits.removeprefix("+").isdecimal()):
        raise ValueError(f"{quoted(pair)} is not an index:value pair")
    if len(digits) > 20 or (index := int(digits)) > MAX_INDEX:
        raise ValueError(f"the index in {quoted(pair)} is above the limit of {MAX_INDEX:,}")
    if (value := as_number(text)) is None or not isfinite(value):
        raise ValueError(f"the value in {quoted(pair)} is not a finite number")
    return index, value
