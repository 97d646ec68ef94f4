"""Raw values from Python, coded as a file's would be: data frames, arrays and lists of rows."""

from datetime import date, time, timedelta
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix, issparse

from svmtune.data.any_frame import are_categories, as_frame, column_names, column_values
from svmtune.data.columns import (
    Notation,
    category_codes,
    decimal_mark,
    feature_numbers,
    find_categories,
    holds_categories,
    not_a_number,
    refuse_infinite,
)
from svmtune.data.dates import as_seconds
from svmtune.data.later import Coder
from svmtune.data.schema import Schema
from svmtune.data.table import Block, ReadOptions, Table, Texts, Values
from svmtune.data.values import cell_text
from svmtune.messages import counted, errors_naming, shown_column

STRAY_WORD = 'The column is mostly numbers. Mend the cell, or give the column the dtype "category".'


def is_raw_frame(X: Any) -> bool:
    """Tell a data frame with text, categories or gaps from one of plain numbers, or no frame."""
    if hasattr(X, "iloc") and X.ndim == 2:
        # pandas settles its numbers by whole blocks, which is quick and keeps sparse ones sparse.
        if X.isna().any(axis=None):
            return True
        X = X.iloc[:, [dtype.kind not in "biufc" for dtype in X.dtypes]]
    if (frame := as_frame(X)) is None or not len(frame):
        return False
    if any(are_categories(frame)):
        return True
    columns = map(column_values, frame.iter_columns())
    try:
        return any(np.isnan(values.astype(float, copy=False)).any() for values in columns)
    except (TypeError, ValueError):
        return True


def read_frame(X: Any, takes_dates: bool = False) -> tuple[Schema, np.ndarray]:
    """Return a data frame's schema, and its values with text as codes and gaps as NaN.

    Every column is a feature. Truth values are 0 and 1, and the dtype "category" is text. If it
    `takes_dates`, they are text as well, as in a file.
    """
    with errors_naming("X"):
        frame = as_frame(X)
        assert frame is not None
        names, columns = _named_columns(X)
        table = Table("X", "table", names, len(columns), iter(()), is_file=False)
        declared = are_categories(frame)
        for column, values in enumerate(columns):
            if takes_dates and _holds_dates(values):
                declared[column] = True
            elif not declared[column]:
                _refuse_other_types(values, table.name(column))
        block = Block(np.arange(len(frame)) + 1, [*map(_cells, columns, declared)])
        by_column = [table.cells(block, column) for column in range(table.width)]
        voters = [cells for cells, is_text in zip(by_column, declared, strict=True) if not is_text]
        notation = Notation(decimal_mark(voters, is_file=False) or ".")
        by_feature, categories, units = np.empty(frame.shape[::-1]), {}, {}
        for column, cells in enumerate(by_column):
            numbers = None if declared[column] else feature_numbers(cells, notation)
            if numbers is None or holds_categories(cells, numbers):
                texts = _cells(columns[column], is_text=True)
                categories[column] = find_categories(texts, notation)
                by_feature[column] = category_codes(texts, categories[column], notation)[0]
                continue
            if numbers.is_word.any():
                raise not_a_number(cells, numbers.is_word, notation, STRAY_WORD)
            refuse_infinite(cells, numbers.values, takes_gaps=False)
            by_feature[column] = numbers.values
            if numbers.units:
                [units[column]] = numbers.units
        schema = Schema(
            table.width,
            None if names is None else tuple(names),
            categories,
            with_gaps=tuple(np.flatnonzero(np.isnan(by_feature).any(axis=1)).tolist()),
            decimal=notation.decimal,
            units=units,
        )
        return schema, np.ascontiguousarray(by_feature.T)


def _holds_dates(values: np.ndarray) -> bool:
    """Periods count if they are written as dates, as months are, and quarters are not."""
    if values.dtype != object:
        return False
    first = next((value for value in values if value is not None), None)
    is_period = type(first).__name__ == "Period"
    return as_seconds([str(first)]) is not None if is_period else isinstance(first, date)


def code_table(data: Any, schema: Schema) -> np.ndarray | csr_matrix:
    """Code raw values: a data frame by name, a 2-D array or a list of rows by position."""
    if issparse(data):
        if schema.categories or data.shape[1:] != (schema.n_features,):
            raise ValueError(f"a sparse X needs a model of {data.shape[-1]} numeric features.")
        return csr_matrix(data, dtype=np.float64)
    names, columns = _named_columns(data)
    if not columns or not len(columns[0]):
        raise ValueError("X is empty.")
    table = Table("X", "table", names, len(columns), iter(()), is_file=False)
    if not (names and schema.names) and len(columns) - table.has_index != schema.n_features:
        found = counted(len(columns), "column")
        raise ValueError(f"X has {found}, but the model takes {schema.n_features}.")
    coder = Coder(table, schema, ReadOptions(), needs_target=False)
    used = {c: _cells(columns[c], feature in schema.categories) for feature, c in coder.used}
    block = Block(np.arange(len(columns[0])) + 1, used)
    coder.settle_decimal(block, [])
    X = coder.code(block)
    coder.report()
    return X


def _refuse_other_types(values: np.ndarray, name: str | int) -> None:
    kinds = {*map(type, values)} if values.dtype == object else {values.dtype.type}
    column = f"column {shown_column(name)}"
    for kind in kinds:
        if kind.__name__ == "Period":
            raise ValueError(
                f"{column} holds periods. Turn them into numbers that bear on the target, or for "
                "a search into dates with .dt.start_time, or leave the column out."
            )
        if issubclass(kind, (date, time, timedelta, np.datetime64, np.timedelta64)):
            raise ValueError(
                f"{column} holds dates or times. Turn them into numbers that bear on the target, "
                "such as an age in days or the month, or leave the column out."
            )
        if issubclass(kind, (list, tuple, set, dict, np.ndarray, complex, np.complexfloating)):
            raise ValueError(f"{column} holds a {kind.__name__}, not a real number or text.")


def _named_columns(data: Any) -> tuple[list[str] | None, list[np.ndarray]]:
    if (frame := as_frame(data)) is None:
        return None, _columns(data)
    names, columns = column_names(frame), [*map(column_values, frame.iter_columns())]
    return None if names is None else [name.strip() for name in names], columns


def _columns(rows: Any) -> list[np.ndarray]:
    values = np.asarray(rows, object if isinstance(rows, list | tuple) else None)
    if values.ndim != 2:
        raise ValueError("X must be a table with a row for each case, all of one length.")
    return list(values.T)


def _cells(values: np.ndarray, is_text: bool) -> Values:
    if values.dtype.kind in ("iuf" if is_text else "biuf"):
        return values
    cells = values.tolist()
    if not is_text:
        cells = [int(cell) if isinstance(cell, bool | np.bool_) else cell for cell in cells]
    return Texts.of(map(cell_text, cells))
