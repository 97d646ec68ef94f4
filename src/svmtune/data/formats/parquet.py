"""Parquet, through pyarrow."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from svmtune.data.table import Block, Table, Texts, Values, block_rows
from svmtune.data.values import EXACT_INTEGER_LIMIT, cell_text
from svmtune.messages import import_extra, library_errors

KIND = "Parquet"


def read(source: str, files: ExitStack) -> Table:
    parquet = import_extra("pyarrow.parquet", "parquet")
    types = import_extra("pyarrow.types", "parquet")
    with library_errors(KIND):
        stream = files.enter_context(Path(source).open("rb"))  # noqa: SIM115
        # With a buffer, a large row group is not loaded whole.
        file = parquet.ParquetFile(stream, buffer_size=2**16, pre_buffer=False)
        fields = list(file.schema_arrow)
        index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    # pandas stores its index last, where it would pass for the target.
    order = [i for i, field in enumerate(fields) if not field.name.startswith("__index_level_")]
    order.sort(key=lambda i: fields[i].name not in index)
    if not order:
        raise ValueError("there are no columns.")
    kinds = [fields[i].type for i in order]
    numeric = [types.is_integer(kind) or types.is_floating(kind) for kind in kinds]
    text = frozenset(column for column, kind in enumerate(kinds) if types.is_dictionary(kind))
    names = [fields[i].name.strip() for i in order]
    return Table(source, KIND, names, len(names), _blocks(file, order, numeric), declared_text=text)


def _blocks(file: Any, order: list[int], numeric: list[bool]) -> Iterator[Block]:
    start = 1
    with library_errors(KIND):
        for batch in file.iter_batches(block_rows(len(order)), use_threads=False):
            columns = list(map(_column, map(batch.column, order), numeric))
            yield Block(np.arange(start, start + len(batch)), columns)
            start += len(batch)


def _column(values: Any, is_numeric: bool) -> Values:
    if is_numeric:
        numbers = values.to_numpy(zero_copy_only=False)
        # A gap makes floats of whole numbers, which would round long ids.
        has_lost_digits = values.null_count and (np.abs(numbers) >= EXACT_INTEGER_LIMIT).any()
        if not (has_lost_digits and "int" in str(values.type)):
            return numbers
    return Texts.of(map(cell_text, values.to_pylist()))
