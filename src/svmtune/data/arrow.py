"""Between Arrow's arrays and NumPy's. It is slow to import, so import it where it is used.

Everything goes through buffers, since `pa.array`, `pa.scalar`, `to_numpy` and a Python value
given to a compute function all import pandas if that is installed.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from svmtune.data.values import GAPS

# Arrow's own allocator keeps tens of megabytes for each thread, and NumPy cannot reuse them.
POOL = pa.system_memory_pool()
SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))  # those of `str.strip`
_LISTED_AT_ONCE = 10_000


class Strings(Sequence[str]):
    """Texts that stay in Arrow, where a million of them take no million objects."""

    def __init__(self, array: Any) -> None:
        self.array = array

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, place: Any) -> Any:
        found = self.array[place]
        return found.to_pylist() if isinstance(place, slice) else found.as_py()

    def __iter__(self) -> Iterator[str]:
        for start in range(0, len(self), _LISTED_AT_ONCE):
            yield from self[start : start + _LISTED_AT_ONCE]


def as_strings(texts: Iterable[str]) -> Any:
    if isinstance(texts, Strings):
        return texts.array
    cells = [text.encode(errors="replace") for text in texts]
    offsets = np.cumsum([0, *map(len, cells)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(cells))]
    return pa.Array.from_buffers(pa.string(), len(cells), buffers)


def from_numpy(values: np.ndarray) -> Any:
    buffers = [None, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def from_list(cells: list[Any]) -> Any:
    """Return numbers, truth values or text, with a null for each None. A mixture is text."""
    kinds = {*map(type, cells)} - {type(None)}
    if not kinds:
        return pa.nulls(len(cells))
    array = None
    if kinds <= {int, float} or kinds == {bool}:
        numbers = [0 if cell is None else cell for cell in cells]
        with suppress(OverflowError):
            array = from_numpy(np.array(numbers, np.float64 if float in kinds else np.int64))
            array = array.cast(pa.bool_()) if bool in kinds else array
    if array is None:
        array = as_strings("" if cell is None else str(cell) for cell in cells)
    return _only(array, np.array([cell is not None for cell in cells]))


def _only(array: Any, is_valid: np.ndarray) -> Any:
    valid = pa.py_buffer(np.packbits(is_valid, bitorder="little"))
    return pa.Array.from_buffers(array.type, len(array), [valid, *array.buffers()[1:]])


def to_numpy(array: Any, dtype: Any) -> np.ndarray:
    """Return a view of the values, in which a null is any number."""
    values = np.frombuffer(array.buffers()[1] or b"", dtype, array.offset + len(array))
    return values[array.offset :]


def to_mask(array: Any) -> np.ndarray:
    bits = np.frombuffer(array.buffers()[1] or b"", np.uint8)
    return np.unpackbits(bits, bitorder="little")[array.offset :][: len(array)].view(bool)


def are_valid(array: Any) -> np.ndarray:
    return to_mask(pc.is_valid(array, memory_pool=POOL))


def taken(array: Any, places: np.ndarray) -> Any:
    return pc.take(array, from_numpy(places), memory_pool=POOL)


def offsets_and_bytes(strings: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return where each string starts and the last one ends, and at least one byte."""
    _, offsets, data = strings.buffers()
    kind = np.int64 if pa.types.is_large_string(strings.type) else np.int32
    ends = np.frombuffer(offsets, kind, strings.offset + len(strings) + 1)[strings.offset :]
    return ends, np.frombuffer(data or b"0", np.uint8)


def content(strings: Any) -> bytes:
    """Return the strings one after another."""
    offsets, data = offsets_and_bytes(strings)
    return data[offsets[0] : offsets[-1]].tobytes()


def stripped(strings: Any) -> Any:
    return pc.utf8_trim(strings, SPACES, memory_pool=POOL)


def matches(strings: Any, pattern: str) -> np.ndarray:
    return to_mask(pc.match_substring_regex(strings, pattern, memory_pool=POOL))


def are_gaps(strings: Any) -> np.ndarray:
    lowered = pc.ascii_lower(strings, memory_pool=POOL)
    return to_mask(pc.is_in(lowered, value_set=_gaps(), memory_pool=POOL))


@cache
def _gaps() -> Any:
    return as_strings(GAPS)


def parsed(strings: Any, is_wanted: np.ndarray) -> np.ndarray:
    """Return the wanted strings as numbers and the others as NaN. A word raises a ValueError."""
    if strings.offset:
        strings = pa.concat_arrays([strings], POOL)
    if not (are_all_wanted := is_wanted.all()):
        strings = _only(strings, is_wanted)
    numbers = to_numpy(pc.cast(strings, pa.float64(), memory_pool=POOL), np.float64)
    return numbers if are_all_wanted else np.where(is_wanted, numbers, np.nan)


def plain_numbers(strings: Any, decimal: str) -> np.ndarray:
    """Return the numbers that have only digits, a sign and a decimal mark. NaN marks the rest."""
    is_plain = matches(strings, rf"^-?[0-9]+([{decimal}][0-9]+)?([eE][-+]?[0-9]+)?$")
    if decimal != ".":
        strings = pc.replace_substring(strings, decimal, ".", memory_pool=POOL)
    return parsed(strings, is_plain)


def coded(strings: Any) -> tuple[Strings, np.ndarray]:
    """Return the different strings, and each one's place among them. None may be null."""
    found = pc.dictionary_encode(strings, memory_pool=POOL)
    return Strings(found.dictionary), to_numpy(found.indices, np.int32)


def merged(parts: Iterable[Sequence[str]]) -> tuple[Strings, np.ndarray]:
    """Code several lists of texts as one column, which may exceed 2 GB."""
    arrays = [pc.cast(as_strings(part), pa.large_string(), memory_pool=POOL) for part in parts]
    chunks = pc.dictionary_encode(pa.chunked_array(arrays), memory_pool=POOL).chunks
    codes = np.concatenate([to_numpy(chunk.indices, np.int32) for chunk in chunks])
    return Strings(chunks[-1].dictionary), codes
