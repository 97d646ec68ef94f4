"""A CSV of numeric features and one label column."""

import warnings
from array import array
from math import isfinite

import numpy as np

from svmtune.files import csv_header
from svmtune.files.csv_table import Table
from svmtune.files.dataset import CsvLayout, Dataset
from svmtune.files.values import (
    is_finite,
    is_gap,
    is_number_with_comma,
    is_word,
    label_array,
    listed,
    quoted,
)


def read_training(lines: list[str], target: str | None, source: str) -> Dataset:
    table = Table(lines)
    column, header = csv_header.locate_target(table, target)
    features = csv_header.feature_columns(table, column, header)
    if not features:
        raise ValueError("there is no feature column beside the target.")
    return _read(table, header, features, column, source)


def read_test(lines: list[str], training: Dataset, layout: CsvLayout, source: str) -> Dataset:
    table = Table(lines)
    classes = np.unique(training.y).tolist() if training.y.dtype.kind == "U" else []
    positions = {name: column for column, name in enumerate(table.first_row)}
    names = [*layout.feature_names, layout.target_name] if layout.target_name is not None else []
    missing = [name for name in names if name not in positions]
    header = bool(names) and not missing
    target = min(layout.target_position, table.width - 1)
    header = header or csv_header.has_header(table, target, classes)

    if header and names:
        if missing:
            raise ValueError(f"these columns of the training file are missing: {listed(missing)}.")
        *features, target = (positions[name] for name in names)
        if extra := sorted(positions.keys() - {*names, *csv_header.INDEX_NAMES}):
            message = f"{source}: columns not in the training file were dropped: {listed(extra)}."
            warnings.warn(message, stacklevel=2)
    else:
        target += header and table.first_row[0] in csv_header.INDEX_NAMES
        features = csv_header.feature_columns(table, target, header)
        if len(features) != training.X.shape[1] or target >= table.width:
            raise ValueError(
                f"line {table.first_line} has {table.width} columns, but the training file has "
                f"{training.X.shape[1] + 1} (its features and the target)."
            )
    return _read(table, header, features, target, source, classes, numeric_labels=not classes)


def _read(
    table: Table,
    header: bool,
    features: list[int],
    target: int,
    source: str,
    classes: list[str] | None = None,
    numeric_labels: bool = False,
) -> Dataset:
    names = table.first_row

    def place(line: int, column: int) -> str:
        return f"line {line}, column {quoted(names[column]) if header else column + 1}"

    if header:
        csv_header.check_names(table, source)
    values, labels = array("d"), []
    for line, cells in table.rows(skip_first=header):
        numbers = _finite_numbers([cells[column] for column in features])
        if numbers is None:
            column = next(column for column in features if not is_finite(cells[column]))
            raise ValueError(f"{place(line, column)}: {_feature_fault(cells[column])}.")
        if fault := _label_fault(cells[target], numeric_labels):
            raise ValueError(f"{place(line, target)}: {fault}.")
        values.fromlist(numbers)
        labels.append(cells[target])
    if not labels:
        raise ValueError("there is a header but no data.")

    has_index = header and names[0] in csv_header.INDEX_NAMES and 0 not in (target, *features)
    if header:
        description = f"CSV, target {quoted(names[target])}" + ", index column dropped" * has_index
    else:
        description = f"CSV without a header, target column {target + 1}"
    layout = CsvLayout(
        feature_names=tuple(names[column] for column in features) if header else (),
        target_name=names[target] if header else None,
        target_position=target - has_index,
    )
    X = np.frombuffer(values).reshape(len(labels), len(features))
    return Dataset(X, label_array(labels, classes or ()), description, layout)


def _finite_numbers(cells: list[str]) -> list[float] | None:
    """Apply `is_finite` and convert, a row at a time: several times faster than by the cell."""
    try:
        numbers = list(map(float, cells))
    except ValueError:
        return None
    return numbers if all(map(isfinite, numbers)) and "_" not in "".join(cells) else None


def _label_fault(label: str, must_be_number: bool) -> str | None:
    if is_gap(label):
        return "the label is missing" + f" ({quoted(label)})" * bool(label)
    if "\n" in label:
        return "the label runs over several lines, so a quote may be left open"
    if is_word(label):
        mismatch = f"the label {quoted(label)} is text, but the training labels are numbers"
        return mismatch if must_be_number else None
    return None if is_finite(label) else f"the label {quoted(label)} is not a finite number"


def _feature_fault(cell: str) -> str:
    if is_gap(cell):
        shown = f" ({quoted(cell)})" * bool(cell)
        return f"the value is missing{shown}. Fill the gap or remove the row"
    if not is_word(cell):
        return f"{quoted(cell)} is not a finite number"
    if is_number_with_comma(cell):
        return f"{quoted(cell)} has a comma. Use a decimal point and no thousands separator"
    return (
        f"{quoted(cell)} is not a number. Encode or remove text columns, "
        "or give this one to --target if it holds the labels"
    )
