"""Read data to train on, test on or predict. Bad input raises a ValueError that is fit to print."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_matrix

from svmtune.files.data import image_sets, labels, later_table, training_table
from svmtune.files.data.dataset import Dataset
from svmtune.files.data.formats import libsvm, samples
from svmtune.files.data.formats.opening import opened
from svmtune.files.data.options import ReadOptions
from svmtune.files.data.schema import Schema
from svmtune.files.data.table import Table

__all__ = ["Dataset", "ReadOptions", "Schema", "read_rows", "read_test", "read_training"]

DEFAULTS = ReadOptions()


def read_training(source: str, options: ReadOptions = DEFAULTS) -> Dataset:
    """Read a file or a `sample:` name."""
    with opened(source, options, schema=None, needs_labels=True) as content:
        if isinstance(content, Table):
            return training_table.read(content, options)
        for flag in ("target", "ignore", "groups", "text", "missing"):
            if getattr(options, flag):
                raise ValueError(f"--{flag} is for tables of columns, and this is LIBSVM text.")
        return libsvm.read_training(content)


def read_test(
    source: str, schema: Schema, classes: np.ndarray | None, options: ReadOptions = DEFAULTS
) -> Dataset:
    """Line a file up with the training file, whose labels are `classes` (None for regression)."""
    if source.startswith(samples.PREFIX):
        raise ValueError(f"{source}: a sample cannot be a test set. Give --test a file.")
    read = image_sets.read_test if schema.images else _read_test_rows
    test = read(source, schema, classes, options)
    return replace(test, y=labels.match_classes(test.y, classes, source))


def _read_test_rows(
    source: str, schema: Schema, classes: np.ndarray | None, options: ReadOptions
) -> Dataset:
    with opened(source, options, schema, needs_labels=True) as content:
        if isinstance(content, Table):
            return later_table.read_test(content, schema, options, labels.are_text(classes))
        return libsvm.read_test(content, schema)


def read_rows(
    source: str, schema: Schema, options: ReadOptions = DEFAULTS
) -> Iterator[np.ndarray | csr_matrix]:
    """Yield a file's rows in blocks. Warnings about its values come after the last block."""
    with opened(source, options, schema, needs_labels=False) as content:
        if isinstance(content, Table):
            yield from later_table.read_blocks(content, schema, options)
        else:
            yield from (X for X, _ in libsvm.read_blocks(content, schema, needs_labels=False))
