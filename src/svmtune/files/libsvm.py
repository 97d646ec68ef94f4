"""LIBSVM text: a label, then index:value pairs, on each line."""

import io
import re
import warnings

import numpy as np
from scipy.sparse import csr_matrix, issparse

from svmtune.files.dataset import Dataset, LibsvmLayout
from svmtune.files.values import ints_if_whole, is_finite, quoted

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
    """Return the labels and a matrix whose column i is index i."""
    from sklearn.datasets import load_svmlight_file  # slow to import

    try:
        X, y = load_svmlight_file(io.BytesIO("".join(lines).encode()), zero_based=True)
    except (ValueError, OverflowError) as error:
        cause = str(error)
    else:
        if X.shape[1] <= MAX_INDEX + 1 and np.isfinite(X.data).all() and np.isfinite(y).all():
            return csr_matrix((X.data, X.indices, X.indptr), X.shape), ints_if_whole(y)
        cause = "a number is out of range"
    # scikit-learn gives no line numbers, so a slower second pass finds the fault.
    for number, line in enumerate(lines, start=1):
        if fault := _fault(line):
            raise ValueError(f"line {number}: {fault}.")
    raise ValueError(f"this is not valid LIBSVM text ({cause}).")


def _fault(line: str) -> str | None:
    # Split as bytes, like scikit-learn, for which a no-break space separates nothing.
    fields = [field.decode() for field in line.partition("#")[0].encode().split()]
    if not fields:
        return None
    label, *pairs = fields
    if ":" in label:
        return "the label is missing"
    if "," in label and all(map(is_finite, label.split(","))):
        return f"{quoted(label)} is several labels, and multilabel data is not supported"
    if not (label.isascii() and is_finite(label)):
        return f"the label {quoted(label)} is not a finite number"
    if pairs and pairs[0].startswith("qid:"):
        del pairs[0]
    previous = -1.0
    for pair in pairs:
        index, colon, value = pair.partition(":")
        if not (colon and pair.isascii() and index.removeprefix("+").isdigit()):
            return f"{quoted(pair)} is not an index:value pair"
        if float(index) > MAX_INDEX:
            return f"the index in {quoted(pair)} is above the limit of {MAX_INDEX:,}"
        if float(index) <= previous:
            return f"indices must increase, but {quoted(pair)} follows index {previous:.0f}"
        if not is_finite(value):
            return f"the value in {quoted(pair)} is not a finite number"
        previous = float(index)
    return None
