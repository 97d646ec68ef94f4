"""Parquet, through pyarrow."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet, types

from svmtune.data import arrow
from svmtune.data.ahead import done_ahead
from svmtune.data.table import Block, Table, Texts, Values, block_rows
from svmtune.data.values import EXACT_INTEGER_LIMIT, cell_text
from svmtune.messages import library_errors

KIND = "Parquet"
WIDE, WIDE_BLOCKS = 50, 4  # Each column of a block takes time, so many get longer blocks.


def read(source: str, files: ExitStack) -> Table:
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
    text = frozenset(c for c, i in enumerate(order) if types.is_dictionary(fields[i].type))
    names = [fields[i].name.strip() for i in order]
    blocks = partial(_blocks, file, order)
    return Table(source, KIND, names, len(names), blocks, declared_text=text)


def _blocks(
    file: Any, order: list[int], used: Collection[int], as_written: Collection[int]
) -> Iterator[Block]:
    names, used = file.schema_arrow.names, sorted(used, key=order.__getitem__)
    wanted = [names[order[column]] for column in used]
    # A column is asked for by its path, which is not its name if that is empty or has a point.
    are_paths = all(name and "." not in name for name in wanted)
    n_rows = block_rows(len(names)) * (1 if len(names) < WIDE else WIDE_BLOCKS)

    def convert(batch: Any) -> tuple[int, dict[int, Values]]:
        arrays = batch.columns if are_paths else [batch.column(order[c]) for c in used]
        return len(batch), {
            c: _column(a, c in as_written) for c, a in zip(used, arrays, strict=True)
        }

    start = 1
    with library_errors(KIND):
        batches = file.iter_batches(n_rows, columns=wanted if are_paths else None)
        for count, columns in done_ahead(partial(convert, batch) for batch in batches):
            yield Block(np.arange(start, start + count), columns)
            start += count


def _column(array: Any, as_written: bool) -> Values:
    kind = array.type
    if types.is_floating(kind) or types.is_integer(kind):
        letter = "f" if types.is_floating(kind) else "i" if types.is_signed_integer(kind) else "u"
        numbers = arrow.to_numpy(array, f"{letter}{kind.byte_width}")
        if not array.null_count:
            return numbers
        numbers = np.where(arrow.are_valid(array), numbers, np.nan)
        # A gap makes floats of whole numbers, which would round long ids.
        if letter == "f" or not (np.abs(numbers) >= EXACT_INTEGER_LIMIT).any():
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
    if types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if types.is_string(array.type) or types.is_large_string(array.type):
        if array.null_count:
            nothing = pc.cast(arrow.as_strings([""]), array.type, memory_pool=arrow.POOL)
            array = pc.coalesce(array, nothing[0], memory_pool=arrow.POOL)
        coded = Texts(*arrow.coded(array))
        stripped = arrow.stripped(strings := arrow.as_strings(coded.distinct))
        if stripped.equals(strings):
            return coded
        spelled = Texts(*arrow.coded(stripped))
        return Texts(spelled.distinct, spelled.codes[coded.codes])
    if types.is_timestamp(array.type) and array.type.unit == "ns":
        with suppress(pa.ArrowInvalid):  # Listing nanoseconds imports pandas.
            array = array.cast(pa.timestamp("us", array.type.tz))
    try:
        encoded = array.dictionary_encode(null_encoding="encode")
    except pa.ArrowNotImplementedError:  # as for lists
        return Texts.of(map(cell_text, array.to_pylist()))
    spelled = Texts.of(map(cell_text, encoded.dictionary.to_pylist()))
    return Texts(spelled.distinct, spelled.codes[arrow.to_numpy(encoded.indices, np.int32)])
