"""Raw values from Python, coded as the training file was."""

from typing import Any

import numpy as np
from scipy.sparse import csr_matrix, issparse

from svmtune.files.data.later_table import Coder
from svmtune.files.data.options import ReadOptions
from svmtune.files.data.schema import Schema
from svmtune.files.data.table import TEXT, Block, Table
from svmtune.files.data.values import cell_text, counted


def code_table(data: Any, schema: Schema) -> np.ndarray | csr_matrix:
    if issparse(data):
        if schema.categories or data.shape[1:] != (schema.n_features,):
            raise ValueError(f"a sparse X needs a model of {data.shape[-1]} numeric features.")
        return csr_matrix(data, dtype=np.float64)
    names, columns = _frame_columns(data) if hasattr(data, "iloc") else (None, _columns(data))
    if not columns or not len(columns[0]):
        raise ValueError("X is empty.")
    table = Table("X", "table", names, len(columns), iter(()))
    if not (names and schema.names) and len(columns) - table.has_index != schema.n_features:
        found = counted(len(columns), "column")
        raise ValueError(f"X has {found}, but the model takes {schema.n_features}.")
    coder = Coder(table, schema, ReadOptions(), needs_target=False, advice="")
    for feature, column in enumerate(coder.match.features):
        columns[column] = _cells(columns[column], feature in schema.categories)
    block = Block(np.arange(len(columns[0])) + 1, columns)
    coder.settle_decimal(block, [])
    X = coder.code(block)
    coder.report()
    return X


def _frame_columns(frame: Any) -> tuple[list[str] | None, list[np.ndarray]]:
    if frame.ndim != 2:
        raise ValueError("X must be a table with a row for each case.")
    names = [str(name).strip() for name in frame.columns]
    columns = [
        series.to_numpy(object, na_value=None) if series.hasnans else series.to_numpy()
        for _, series in frame.items()
    ]
    is_numbered = list(frame.columns) == list(range(len(names)))  # pandas' stand-in for no names
    return None if is_numbered else names, columns


def _columns(rows: Any) -> list[np.ndarray]:
    values = np.asarray(rows, object if isinstance(rows, list | tuple) else None)
    if values.ndim != 2:
        raise ValueError("X must be a table with a row for each case, all of one length.")
    return list(values.T)


def _cells(values: np.ndarray, is_text: bool) -> np.ndarray:
    if values.dtype.kind in ("iuf" if is_text else "biuf"):
        return values
    cells = values.tolist()
    if not is_text:
        cells = [int(cell) if isinstance(cell, bool | np.bool_) else cell for cell in cells]
    return np.array(list(map(cell_text, cells)), TEXT)
