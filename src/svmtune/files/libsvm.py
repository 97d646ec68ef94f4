"""LIBSVM text: a label, then index:value pairs, on each line."""

import re
import warnings
from array import array
from math import isfinite

import numpy as np
from scipy.sparse import csr_matrix, issparse

from svmtune.files.dataset import Dataset, LibsvmLayout
from svmtune.files.values import as_number, ints_if_whole, is_finite, quoted

DESCRIPTION = "LIBSVM text"
DENSE_FROM = 0.1  # share of the cells that are stored
MAX_INDEX = 50_000_000  # beyond this, one number a column is enough to exhaust memory
LABEL_THEN_PAIR = re.compile(r"\s*+[^\s#;]++(?<!,)\s++(?:qid|-?\d++):[^\s,;:]*+(?!\S)")


def looks_like_libsvm(lines: list[str]) -> bool:
    return any(map(LABEL_THEN_PAIR.match, lines))


def read_training(lines: list[str]) -> Dataset:
    by_index, y = _parse(lines)
    if by_index.nnz == 0:
        raise ValueError("no line has a feature.")
    layout = LibsvmLayout(first_index=min(1, int(by_index.indices.min())))
    X = by_index[:, layout.first_index :]
    is_dense = X.nnz / (X.shape[0] * X.shape[1]) >= DENSE_FROM
    return Dataset(X.toarray() if is_dense else X, y, DESCRIPTION, layout)


def read_test(lines: list[str], training: Dataset, layout: LibsvmLayout, source: str) -> Dataset:
    by_index, y = _parse(lines)
    n_stored = by_index.nnz
    end = layout.first_index + training.X.shape[1]
    by_index.resize(len(y), end)
    X = by_index[:, layout.first_index :]
    if X.nnz < n_stored:
        warnings.warn(
            f"{source}: features outside the training file's indices, "
            f"{layout.first_index} to {end - 1}, were dropped.",
            stacklevel=2,
        )
    return Dataset(X if issparse(training.X) else X.toarray(), y, DESCRIPTION, layout)


def _parse(lines: list[str]) -> tuple[csr_matrix, np.ndarray]:
    """Return a matrix whose column i is index i, and the labels.

    scikit-learn's reader gives no line numbers, and takes longer to import than a small search.
    """
    labels, indices, values, ends = array("d"), array("i"), array("d"), array("q", [0])
    for number, line in enumerate(lines, start=1):
        if not (fields := line.partition("#")[0].split()):
            continue
        try:
            labels.append(_label(fields[0]))
            previous = -1
            for pair in fields[2:] if fields[1:] and fields[1].startswith("qid:") else fields[1:]:
                previous, value = _feature(pair, previous)
                indices.append(previous)
                values.append(value)
        except ValueError as error:
            raise ValueError(f"line {number}: {error}.") from None
        ends.append(len(values))
    shape = len(labels), max(indices, default=0) + 1
    return csr_matrix((values, indices, ends), shape), ints_if_whole(np.array(labels))


def _label(text: str) -> float:
    if ":" in text:
        raise ValueError("the label is missing")
    if "," in text and all(map(is_finite, text.split(","))):
        raise ValueError(f"{quoted(text)} is several labels, and multilabel data is not supported")
    if not is_finite(text):
        raise ValueError(f"the label {quoted(text)} is not a finite number")
    return float(text)


def _feature(pair: str, previous: int) -> tuple[int, float]:
    digits, colon, text = pair.partition(":")
    if not (colon and digits.removeprefix("+").isdecimal()):
        raise ValueError(f"{quoted(pair)} is not an index:value pair")
    if len(digits) > 20 or (index := int(digits)) > MAX_INDEX:
        raise ValueError(f"the index in {quoted(pair)} is above the limit of {MAX_INDEX:,}")
    if index <= previous:
        raise ValueError(f"indices must increase, but {quoted(pair)} follows index {previous}")
    if (value := as_number(text)) is None or not isfinite(value):
        raise ValueError(f"the value in {quoted(pair)} is not a finite number")
    return index, value
