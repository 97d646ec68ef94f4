"""Read training and test data. Bad input raises a ValueError that is fit to print."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from svmtune.files import csv_data, libsvm, samples
from svmtune.files.dataset import CsvLayout, Dataset, LibsvmLayout
from svmtune.files.text import read_lines
from svmtune.files.values import listed


def read_training(source: str, target: str | None = None) -> Dataset:
    """Read a file or a `sample:` name; `target` is a CSV column's name or position."""
    with _errors_naming(source):
        if source.startswith(samples.PREFIX):
            if target is not None:
                raise ValueError("--target is for CSV files; a sample has its own labels.")
            return samples.read_sample(source.removeprefix(samples.PREFIX))
        lines = read_lines(source)
        if not _is_libsvm(source, lines):
            return csv_data.read_training(lines, target, source)
        if target is not None:
            raise ValueError("--target is for CSV files; in LIBSVM text the label comes first.")
        return libsvm.read_training(lines)


def read_test(source: str, training: Dataset) -> Dataset:
    """Read a file with its columns and labels lined up with those of `training`."""
    with _errors_naming(source):
        layout = training.layout
        if layout is None or source.startswith(samples.PREFIX):
            raise ValueError("--test needs two files; a sample has no test set and cannot be one.")
        lines = read_lines(source)
        is_libsvm = _is_libsvm(source, lines)
        if isinstance(layout, LibsvmLayout) and is_libsvm:
            test = libsvm.read_test(lines, training, layout, source)
        elif isinstance(layout, CsvLayout) and not is_libsvm:
            test = csv_data.read_test(lines, training, layout, source)
        else:
            expected = "CSV" if is_libsvm else "LIBSVM text"
            raise ValueError(f"the test file must be {expected}, as the training file is.")
    if unseen := np.setdiff1d(test.y, training.y).tolist():
        message = f"{source}: labels not in the training file count as errors: {listed(unseen)}."
        warnings.warn(message, stacklevel=2)
    return test


def _is_libsvm(source: str, lines: list[str]) -> bool:
    named_csv = source.lower().removesuffix(".gz").endswith((".csv", ".tsv"))
    return not named_csv and libsvm.looks_like_libsvm(lines)


@contextmanager
def _errors_naming(source: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from error
