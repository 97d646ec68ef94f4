"""Reads data to train on, test on or predict. Bad input raises a ValueError fit to print."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from svmtune.data import image_sets
from svmtune.data.formats import arff, arrays, libsvm, xlsx
from svmtune.data.formats.delimited import read_csv
from svmtune.data.formats.libsvm import LibsvmText
from svmtune.data.formats.text import TextError, TextFile
from svmtune.data.labels import match_classes
from svmtune.data.later import read_table_blocks, read_test_table
from svmtune.data.schema import Dataset, Schema
from svmtune.data.table import Dialect, NewRows, ReadOptions, Table
from svmtune.data.targets import signs
from svmtune.data.training import read_training_table
from svmtune.images.pictures import is_named_as_image
from svmtune.messages import errors_naming, option

SNIFFED_LINES = 1000
DEFAULTS = ReadOptions()
SHARED_OPTIONS = ("separator", "decimal", "header", "encoding", "sheet")
UNREAD_FORMATS = {
    ending: name
    for name, endings in {
        "MATLAB": ".mat",
        "R": ".rds .rda .rdata",
        "SPSS": ".sav",
        "Stata": ".dta",
        "SAS": ".sas7bdat .xpt",
        "HDF5": ".h5 .hdf5",
        "Arrow": ".feather .arrow",
        "pickle": ".pkl .pickle .joblib",
        "SQLite": ".sqlite .db",
        "PDF": ".pdf",
        "JSON": ".json .jsonl .ndjson",
    }.items()
    for ending in endings.split()
}
ARCHIVES = (".zip", ".7z", ".rar", ".tar", ".tar.gz", ".tgz", ".bz2", ".xz", ".zst")


def read_training(source: str, options: ReadOptions = DEFAULTS) -> Dataset:
    """Read a file or a `sample:` name, and work out its schema."""
    with _opened(source, options, schema=None, needs_labels=True) as content:
        if isinstance(content, Table):
            return read_training_table(content, options)
        options.refuse_column_options("and this is LIBSVM text")
        return libsvm.read_training(content, options)


def read_test(
    source: str, schema: Schema, classes: np.ndarray | None, options: ReadOptions = DEFAULTS
) -> Dataset:
    """Line a file up with the training file, whose labels are `classes` (None for regression)."""
    if source.startswith(arrays.SAMPLE_PREFIX):
        raise ValueError(f"{source}: a sample cannot be a test set. Give a file.")
    read = image_sets.read_test if schema.images else _read_test_rows
    classes = np.array(schema.outliers) if schema.outliers else classes
    test = _with_shared_options(partial(read, source, schema, classes), options)
    if schema.outliers:
        return replace(test, y=signs(test.y, schema.outliers))
    return replace(test, y=match_classes(test.y, classes, source))


def _with_shared_options(read: Callable[[ReadOptions], Dataset], options: ReadOptions) -> Dataset:
    """Read a test file. Options that only the training file needed give way to it."""
    try:
        return read(options)
    except ValueError as error:
        relaxed = replace(options, separator=None, decimal=None, header=None, sheet=None)
        if relaxed != options:
            with suppress(ValueError):
                return read(relaxed)
        if not _names_shared_option(str(error)):
            raise
        caveat = "An option holds for both files, so if they differ in this, save them alike."
        raise ValueError(f"{error} {caveat}") from error


def _names_shared_option(message: str) -> bool:
    """Tell whether a message names an option that holds for the training and the test file."""
    # An option is sought as it is spelled before a value, since "header" alone is a plain word.
    openings = [option(name, value=0).removesuffix("0") for name in SHARED_OPTIONS]
    return any(opening in message for opening in openings)


def _read_test_rows(
    source: str, schema: Schema, classes: np.ndarray | None, options: ReadOptions
) -> Dataset:
    with _opened(source, options, schema, needs_labels=True) as content:
        if isinstance(content, Table):
            return read_test_table(content, schema, options, classes)
        ReadOptions(weights=options.weights).refuse_column_options("and this is LIBSVM text")
        return libsvm.read_test(content, schema)


def read_rows(source: str, schema: Schema, options: ReadOptions = DEFAULTS) -> Iterator[NewRows]:
    """Yield a file's rows in blocks. Warnings about its values come after the last block."""
    with _opened(source, options, schema, needs_labels=False) as content:
        if isinstance(content, Table):
            yield from read_table_blocks(content, schema, options)
        else:
            ReadOptions(keep=options.keep).refuse_column_options("and this is LIBSVM text")
            yield from libsvm.read_rows(content, schema)


@contextmanager
def _opened(
    source: str, options: ReadOptions, schema: Schema | None, needs_labels: bool
) -> Iterator[Table | LibsvmText]:
    """Open a training file, or with `schema` a later one. Errors inside get the file's name."""
    with errors_naming(source), ExitStack() as files:
        labels, labels_option = options.labels, "labels"
        if schema is not None:
            labels, labels_option = options.test_labels, "test_labels"
        if arrays.NAME.fullmatch(source):
            yield arrays.read(source, labels, labels_option if needs_labels else None)
        elif labels and needs_labels:
            raise ValueError(
                f"{option(labels_option)} is for npy, npz and IDX files; "
                "this one has its own labels."
            )
        else:
            yield _open_self_contained(source, options, schema, files)


def _open_self_contained(
    source: str, options: ReadOptions, schema: Schema | None, files: ExitStack
) -> Table | LibsvmText:
    name = source.lower()
    if source.startswith(arrays.SAMPLE_PREFIX):
        return arrays.read_sample(source)
    if name.endswith((".xlsx", ".xlsm")):
        return xlsx.read(source, options, schema, files)
    if name.endswith((".parquet", ".pq")):
        from svmtune.data.formats import parquet  # slow to import

        return parquet.read(source, files)
    if name.endswith((".xls", ".ods", ".numbers")):
        raise ValueError("this kind of spreadsheet is not supported. Save it as xlsx or CSV.")
    if is_named_as_image(name):
        raise ValueError(
            "this is an image, not a table. A model of images is trained on a folder with a "
            f"subfolder for each class, or on an array with {option('features')}."
        )
    usual = schema.dialect if schema else Dialect()
    text = files.enter_context(closing(TextFile(source, options.encoding or usual.encoding)))
    ending, rest = Path(name.removesuffix(".gz")).suffix, text.lines(is_last_time=True)
    is_csv = ending in (".csv", ".tsv") or options.separator or usual.separator == " "
    head = _first_lines(source, islice(text.lines(), 1 if is_csv else SNIFFED_LINES))
    if ending == ".arff":
        table = arff.read(source, rest)
    elif not is_csv and libsvm.looks_like_libsvm(head, schema):
        return LibsvmText(source, rest)
    else:
        table = read_csv(text, options, schema)
    return table if options.encoding else replace(table, assumed_encoding=usual.encoding)


def _first_lines(source: str, lines: Iterator[str]) -> list[str]:
    """Return the first lines, or name the format of a file that holds no table as text."""
    name = source.lower()
    format = UNREAD_FORMATS.get(Path(name.removesuffix(".gz")).suffix)
    unread = f"{format} files are not read. Save the data as CSV, Parquet or npz."
    try:
        head = list(lines)
    except TextError as error:
        if not Path(source).is_file() or not (format or name.endswith(ARCHIVES)):
            raise
        raise ValueError(unread if format else "this is an archive. Unpack it first.") from error
    if format == "JSON" and head[0].lstrip().startswith(("{", "[")):
        raise ValueError(unread)
    return head
