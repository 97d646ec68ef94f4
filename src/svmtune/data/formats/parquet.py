"""Parquet, through pyarrow."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet, types

from svmtune.data import arrow
from svmtune.data.ahead import done_ahead
from svmtune.data.table import Block, Table, block_rows
from svmtune.data.texts import Texts, Values
from svmtune.data.values import EXACT_INTEGER_LIMIT, cell_text
from svmtune.messages import library_errors

KIND = "Parquet"
# Each column of a block takes time, so many get longer blocks.
WIDE, NARROW_BLOCKS, WIDE_BLOCKS = 50, 2, 4
SMALL_DICTIONARY = 2**15  # bytes


def read(source: str, files: ExitStack) -> Table:
    with library_errors(KIND):
        stream = files.enter_context(Path(source).open("rb"))  # noqa: SIM115
        # With a buffer, a large row group is not loaded whole.
        opened = partial(parquet.ParquetFile, stream, buffer_size=2**16, pre_buffer=False)
        schema = (file := opened()).schema_arrow
        fields, index = list(schema), (schema.pandas_metadata or {}).get("index_columns", [])
        if coded := _stored_as_codes(file.metadata, fields):
            file = opened(metadata=file.metadata, read_dictionary=coded)
    # pandas stores its index last, where it would pass for the target.
    order = [i for i, field in enumerate(fields) if not field.name.startswith("__index_level_")]
    order.sort(key=lambda i: fields[i].name not in index)
    if not order:
        raise ValueError("there are no columns.")
    text = frozenset(c for c, i in enumerate(order) if types.is_dictionary(fields[i].type))
    names = [fields[i].name.strip() for i in order]
    blocks = partial(_blocks, file, order)
    return Table(
        source,
        KIND,
        names,
        len(names),
        blocks,
        declared_text=text,
        zoned=frozenset(c for c, i in enumerate(order) if getattr(fields[i].type, "tz", None)),
        expected_rows=file.metadata.num_rows,
    )


def _stored_as_codes(metadata: Any, fields: list[Any]) -> list[int]:
    """Return the columns of text with few values, which are quicker to read as they are stored."""
    if not metadata.num_row_groups or metadata.num_columns != len(fields):
        return []
    group = metadata.row_group(0)
    if group.num_rows < min(metadata.num_rows, _block_rows(len(fields))):
        return []  # Each group has a dictionary of its own, and so would end a block.
    chunks = {i: group.column(i) for i, field in enumerate(fields) if arrow.holds_text(field.type)}
    return [
        i
        for i, chunk in chunks.items()
        if chunk.has_dictionary_page
        and chunk.data_page_offset - chunk.dictionary_page_offset < SMALL_DICTIONARY
    ]


def _block_rows(width: int) -> int:
    return block_rows(width) * (NARROW_BLOCKS if width < WIDE else WIDE_BLOCKS)


def _blocks(
    file: Any, order: list[int], used: Collection[int], as_written: Collection[int]
) -> Iterator[Block]:
    names, used = file.schema_arrow.names, sorted(used, key=order.__getitem__)
    wanted = [names[order[column]] for column in used]
    # A column is asked for by its path, which is not its name if that is empty or has a point.
    are_paths = all(name and "." not in name for name in wanted)

    def read_all() -> Iterator[Block]:
        start = 1
        paths = wanted if are_paths else None
        for batch in file.iter_batches(_block_rows(len(names)), columns=paths, use_threads=False):
            arrays = batch.columns if are_paths else [batch.column(order[c]) for c in used]
            columns = {c: _column(a, c in as_written) for c, a in zip(used, arrays, strict=True)}
            yield Block(np.arange(start, start := start + len(batch)), columns)

    # One thread reads the next block while the caller works on this one. Arrow's own threads
    # would cost more memory and time than they save on so few rows.
    jobs = repeat(partial(next, read_all(), None))
    with library_errors(KIND), closing(done_ahead(jobs, threads=1)) as blocks:
        while block := next(blocks):
            yield block


def _column(array: Any, as_written: bool) -> Values:
    kind = array.type
    if types.is_floating(kind) or types.is_integer(kind):
        numbers = arrow.to_numpy(array, arrow.dtype_of(kind))
        if not array.null_count:
            return numbers
        numbers = np.where(arrow.are_valid(array), numbers, np.nan)
        # A gap makes floats of whole numbers, which would round long ids.
        if types.is_floating(kind) or not (np.abs(numbers) >= EXACT_INTEGER_LIMIT).any():
            return numbers
    elif not as_written and (dtype := _time_dtype(kind)):
        times = arrow.to_numpy(array, f"i{kind.byte_width}").astype(np.int64).view(dtype)
        if array.null_count:
            times[~arrow.are_valid(array)] = "NaT"
        return times
    return _texts(array)


def _time_dtype(kind: Any) -> str | None:
    if types.is_timestamp(kind):
        return f"datetime64[{kind.unit}]"  # Arrow holds UTC, whatever the zone.
    if types.is_date(kind):
        return "datetime64[D]" if types.is_date32(kind) else "datetime64[ms]"
    return f"timedelta64[{kind.unit}]" if types.is_time(kind) or types.is_duration(kind) else None


def _texts(array: Any) -> Texts:
    if arrow.holds_text(array.type):
        return Texts(*arrow.coded_text(array))
    if types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if types.is_timestamp(array.type) and array.type.unit == "ns":
        with suppress(pa.ArrowInvalid):  # Listing nanoseconds imports pandas.
            array = arrow.cast(array, pa.timestamp("us", array.type.tz))
    try:
        distinct, codes = arrow.encoded(array)
    except pa.ArrowNotImplementedError:  # as for lists
        return Texts.of(map(cell_text, array.to_pylist()))
    spelled = Texts.of(map(cell_text, distinct.to_pylist()))
    return Texts(spelled.distinct, spelled.codes[codes])
