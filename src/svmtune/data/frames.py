"""Raw values from Python, coded as a file's would be: data frames, arrays and lists of rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix, issparse

from svmtune.arguments import is_whole
from svmtune.data.any_frame import (
    are_categories,
    as_frame,
    cells_by_column,
    column_names,
    column_values,
    holds_text,
    zoned_columns,
)
from svmtune.data.columns import Notation, decimal_mark
from svmtune.data.documents import with_documents
from svmtune.data.gathering import put_columns
from svmtune.data.kinds import POSTAL_NAME, ColumnTyper, documents_in, with_kinds
from svmtune.data.later import Coder
from svmtune.data.schema import Schema
from svmtune.data.table import COLUMN_KINDS, Block, Kind, ReadOptions, Table
from svmtune.data.texts import Texts, Values
from svmtune.data.values import cell_text
from svmtune.messages import counted, errors_naming, listed, shown_column


def is_raw_frame(X: Any) -> bool:
    """Tell a data frame with gaps or anything but numbers from one without, or no frame."""
    if any(POSTAL_NAME.fullmatch(str(name)) for name in getattr(as_frame(X), "columns", ())):
        return True
    if hasattr(X, "iloc") and X.ndim == 2:
        # pandas settles its numbers by whole blocks, which is quick and keeps sparse ones sparse.
        return bool(len(X)) and (
            any(dtype.kind not in "biufc" for dtype in X.dtypes) or bool(X.isna().any(axis=None))
        )
    if (frame := as_frame(X)) is None or not len(frame):
        return False
    if any(map(holds_text, frame.iter_columns())):
        return True
    columns = map(column_values, frame.iter_columns())
    return any(each.dtype.kind not in "biuf" or np.isnan(each).any() for each in columns)


def read_frame(X: Any, column_kinds: Any = None) -> tuple[Schema, Any]:
    """Return a table's schema, and its values as `Dataset.X` has them. Every column is a feature.

    Truth values are 0 and 1, and the dtype "category" makes categories.
    """
    names, columns = _named_columns(X)
    declared = _declared(column_kinds, names, len(columns))
    with errors_naming("X"):
        table = _table(X, names, len(columns), has_times=True)
        by_type = [] if (frame := as_frame(X)) is None else are_categories(frame)
        kinds: dict[int, Kind] = {c: "category" for c, holds in enumerate(by_type) if holds}
        kinds |= declared
        for column, values in enumerate(columns):
            if column not in kinds and isinstance(values, np.ndarray):
                _refuse_other_types(values, table.name(column))
        as_written = {column for column, kind in kinds.items() if kind != "number"}
        cells = [_cells(values, column in as_written) for column, values in enumerate(columns)]
        block = Block(np.arange(len(columns[0])) + 1, cells)
        by_column = [table.cells(block, column) for column in range(table.width)]
        voters = [each for column, each in enumerate(by_column) if column not in as_written]
        notation = Notation(decimal_mark(voters, is_file=False) or ".")
        typer = ColumnTyper(table, notation)
        typed = [typer(each, kinds.get(column)) for column, each in enumerate(by_column)]
    coded = np.empty((len(block.lines), table.width))
    put_columns([each.values for each in typed], coded)
    schema = Schema(
        table.width,
        None if names is None else tuple(names),
        with_gaps=tuple(c for c, each in enumerate(typed) if np.isnan(each.values).any()),
        decimal=notation.decimal,
    )
    return with_kinds(schema, typed, sorted(declared)), with_documents(coded, documents_in(typed))


def _declared(column_kinds: Any, names: list[str] | None, width: int) -> dict[int, Kind]:
    if column_kinds is None:
        return {}
    if not isinstance(column_kinds, Mapping):
        raise ValueError(f"column_kinds must be a dict of columns and kinds; got {column_kinds!r}.")
    declared = {}
    for column, kind in column_kinds.items():
        if kind not in COLUMN_KINDS:
            raise ValueError(
                f"A kind in column_kinds is one of {listed(COLUMN_KINDS)}; got {kind!r}."
            )
        if names and str(column).strip() in names:
            declared[names.index(str(column).strip())] = kind
        elif is_whole(column) and -width <= column < width:
            declared[int(column) % width] = kind
        else:
            known = f"X holds {listed(names)}" if names else f"X has {width} columns without names"
            raise ValueError(f"column_kinds names the column {column!r}, but {known}.")
    return declared


def code_table(data: Any, schema: Schema) -> Any:
    """Code raw values: a data frame by name, a 2-D array or a list of rows by position."""
    if issparse(data):
        if schema.non_numeric or data.shape[1:] != (schema.n_features,):
            raise ValueError(f"a sparse X needs a model of {data.shape[-1]} numeric features.")
        return csr_matrix(data, dtype=np.float64)
    names, columns = _named_columns(data)
    if not columns or not len(columns[0]):
        raise ValueError("X is empty.")
    table = _table(data, names, len(columns), has_times=bool(schema.times))
    if not (names and schema.names) and len(columns) - table.has_index != schema.n_features:
        found = counted(len(columns), "column")
        raise ValueError(f"X has {found}, but the model takes {schema.n_features}.")
    coder = Coder(table, schema, ReadOptions(), needs_target=False)
    used = {c: _cells(columns[c], feature in schema.non_numeric) for feature, c in coder.used}
    block = Block(np.arange(len(columns[0])) + 1, used)
    coder.settle_decimal(block, [])
    X = coder.code(block)
    coder.report()
    return X


def refuse_lone_texts(X: Any) -> None:
    """Refuse a series or a list of texts, which scikit-learn would only fail to make numbers of."""
    is_flat = isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1
    if is_flat and isinstance(next(iter(X), None), str):
        raise ValueError(
            'X is a single column of texts. Pass a data frame, such as pd.DataFrame({"text": X}).'
        )


def _table(X: Any, names: list[str] | None, width: int, *, has_times: bool) -> Table:
    zoned = zoned_columns(X) if has_times else frozenset()
    return Table("X", "table", names, width, iter(()), zoned=zoned, is_file=False)


def _refuse_other_types(values: np.ndarray, name: str | int) -> None:
    for kind in {*map(type, values)} if values.dtype == object else {values.dtype.type}:
        if issubclass(kind, (list, tuple, set, dict, np.ndarray, complex, np.complexfloating)):
            raise ValueError(
                f"column {shown_column(name)} holds a {kind.__name__}, not a real number or text."
            )


def _named_columns(data: Any) -> tuple[list[str] | None, Sequence[Values]]:
    if (frame := as_frame(data)) is None:
        return None, _columns(data)
    names, columns = column_names(frame), cells_by_column(frame)
    return None if names is None else [name.strip() for name in names], columns


def _columns(rows: Any) -> list[np.ndarray]:
    refuse_lone_texts(rows)
    values = np.asarray(rows, object if isinstance(rows, list | tuple) else None)
    if values.ndim != 2:
        raise ValueError("X must be a table with a row for each case, all of one length.")
    return list(values.T)


def _cells(values: Values, is_text: bool) -> Values:
    if isinstance(values, Texts) or values.dtype.kind in ("iufmM" if is_text else "biufmM"):
        return values
    cells = values.tolist()
    kinds = {*map(type, cells)} - {type(None)}
    if not is_text and kinds <= {bool, np.bool_, int, float}:
        cells = [int(cell) if isinstance(cell, bool | np.bool_) else cell for cell in cells]
    elif any(kind.__name__ == "Period" for kind in kinds):
        cells = [getattr(cell, "start_time", cell) for cell in cells]
    return Texts.of(map(cell_text, cells))
