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

from svmtune.data.values import GAPS

try:  # The public module takes as long to import as the rest of pyarrow, to wrap every function.
    import pyarrow._compute as pc
except ImportError:
    import pyarrow.compute as pc

# Arrow's own allocator keeps tens of megabytes for each thread, and NumPy cannot reuse them.
POOL = pa.system_memory_pool()
SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))  # those of `str.strip`
_LISTED_AT_ONCE = 10_000
_PROBED = 16


def call(function: str, *arrays: Any, options: Any = None) -> Any:
    """Call one of Arrow's compute functions."""
    return pc.call_function(function, arrays, options, POOL)


def cast(array: Any, kind: Any) -> Any:
    return call("cast", array, options=pc.CastOptions.safe(kind))


class Strings(Sequence[str]):
    """Texts that stay in Arrow, where a million of them take no million objects."""

    def __init__(self, array: Any) -> None:
        self.array = array

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, place: Any) -> Any:
        if not isinstance(place, slice):
            return self.array[place].as_py()
        return taken(self.array, np.arange(*place.indices(len(self)))).to_pylist()

    def __iter__(self) -> Iterator[str]:
        for start in range(0, len(self), _LISTED_AT_ONCE):
            yield from self.array.slice(start, _LISTED_AT_ONCE).to_pylist()


def as_strings(texts: Iterable[str]) -> Any:
    if isinstance(texts, Strings):
        return texts.array
    cells = [text.encode(errors="replace") for text in texts]
    offsets = np.cumsum([0, *map(len, cells)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(cells))]
    return pa.Array.from_buffers(pa.string(), len(cells), buffers)


def spanned(text: bytes, starts: np.ndarray, ends: np.ndarray) -> Any:
    """Return strings that are views of a text: each span, and then what lies before the next."""
    offsets = np.empty(2 * len(starts) + 1, np.int32)
    offsets[:-1:2], offsets[1::2], offsets[-1] = starts, ends, len(text)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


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
            array = cast(array, pa.bool_()) if bool in kinds else array
    if array is None:
        array = as_strings("" if cell is None else str(cell) for cell in cells)
    return only(array, np.array([cell is not None for cell in cells]))


def only(array: Any, is_valid: np.ndarray) -> Any:
    """Return a view with a null for each of the other values."""
    bits = np.append(np.zeros(array.offset, bool), is_valid) if array.offset else is_valid
    buffers = [pa.py_buffer(np.packbits(bits, bitorder="little")), *array.buffers()[1:]]
    return pa.Array.from_buffers(array.type, len(array), buffers, offset=array.offset)


def dtype_of(kind: Any) -> np.dtype:
    """Return NumPy's type for one of Arrow's types of numbers."""
    letter = "f" if pa.types.is_floating(kind) else "i" if pa.types.is_signed_integer(kind) else "u"
    return np.dtype(f"{letter}{kind.byte_width}")


def to_numpy(array: Any, dtype: Any) -> np.ndarray:
    """Return a view of the values, in which a null is any number."""
    values = np.frombuffer(array.buffers()[1] or b"", dtype, array.offset + len(array))
    return values[array.offset :]


def to_mask(array: Any) -> np.ndarray:
    bits = np.frombuffer(array.buffers()[1] or b"", np.uint8)
    return np.unpackbits(bits, bitorder="little")[array.offset :][: len(array)].view(bool)


def are_valid(array: Any) -> np.ndarray:
    return to_mask(call("is_valid", array))


def taken(array: Any, places: np.ndarray) -> Any:
    return call("take", array, from_numpy(places))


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


def lengths(strings: Any) -> np.ndarray:
    """Return each string's number of bytes."""
    return np.diff(offsets_and_bytes(strings)[0])


def any_holds(strings: Any, part: str) -> bool:
    """Tell whether any string holds a character."""
    offsets, data = offsets_and_bytes(strings)
    starts = range(offsets[0], end := offsets[-1], 2**18)  # No copy of it all is made.
    wanted = part.encode()
    return any(wanted in data[at : min(at + 2**18 + 3, end)].tobytes() for at in starts)


def stripped(strings: Any, function: str = "utf8_trim") -> Any:
    return call(function, strings, options=pc.TrimOptions(SPACES))


def replaced(strings: Any, old: str, new: str) -> Any:
    return call("replace_substring", strings, options=pc.ReplaceSubstringOptions(old, new))


def matches(strings: Any, pattern: str) -> np.ndarray:
    options = pc.MatchSubstringOptions(pattern)
    return to_mask(call("match_substring_regex", strings, options=options))


def extracted(strings: Any, pattern: str) -> Any:
    """Return a struct of the pattern's named groups."""
    return call("extract_regex", strings, options=pc.ExtractRegexOptions(pattern))


def are_gaps(strings: Any) -> np.ndarray:
    is_gap = lengths(strings) <= max(map(len, GAPS))
    if len(short := np.flatnonzero(is_gap)):
        lowered = call("ascii_lower", taken(strings, short))
        is_gap[short] = to_mask(call("is_in", lowered, options=_gaps()))
    return is_gap


@cache
def _gaps() -> Any:
    return pc.SetLookupOptions(as_strings(GAPS))


def parsed(strings: Any, is_wanted: np.ndarray) -> np.ndarray:
    """Return the wanted strings as numbers, and the others as any. A word raises a ValueError."""
    return to_numpy(cast(only(strings, is_wanted), pa.float64()), np.float64)


def plain_numbers(strings: Any, decimal: str) -> np.ndarray:
    """Return the numbers that have only digits, a sign and a decimal mark. NaN marks the rest."""
    is_plain = matches(strings, rf"^-?[0-9]+([{decimal}][0-9]+)?([eE][-+]?[0-9]+)?$")
    if decimal != ".":
        strings = replaced(strings, decimal, ".")
    return np.where(is_plain, parsed(strings, is_plain), np.nan)


def encoded(array: Any) -> tuple[Any, np.ndarray]:
    """Return the different values in the order of their first rows, and each one's place there."""
    found = call("dictionary_encode", array, options=pc.DictionaryEncodeOptions("encode"))
    return found.dictionary, to_numpy(found.indices, np.int32)


def coded(strings: Any) -> tuple[Strings, np.ndarray]:
    """Return the different strings, and each one's place among them. None may be null."""
    # Ids and timestamps often rise, which shows that all differ in a tenth of the time of hashing.
    if _rise(strings[:_PROBED]) and _rise(strings):
        return Strings(strings), np.arange(len(strings), dtype=np.int32)
    distinct, codes = encoded(strings)
    return Strings(distinct), codes


def _rise(strings: Any) -> bool:
    return bool(to_mask(call("less", strings[:-1], strings[1:])).all())


def merged(parts: Iterable[Sequence[str]]) -> tuple[Strings, np.ndarray]:
    """Code several lists of texts as one column, which may exceed 2 GB."""
    return coded(pa.concat_arrays([cast(as_strings(p), pa.large_string()) for p in parts], POOL))


def holds_text(kind: Any) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string())


def coded_text(array: Any) -> tuple[Strings, np.ndarray]:
    """Code strings, or a dictionary of them, as stripped cells. A null is an empty one."""
    if pa.types.is_dictionary(array.type):
        return _coded_dictionary(array)
    if array.null_count:
        array = call("coalesce", array, cast(as_strings([""]), array.type)[0])
    distinct, places = coded(array)
    if _may_have_spaces(distinct.array):
        distinct, further = coded(stripped(distinct.array))
        places = further.take(places)
    return distinct, places


def _coded_dictionary(array: Any) -> tuple[Strings, np.ndarray]:
    kind, null = array.type.index_type, len(array.dictionary)
    codes = to_numpy(array.indices, dtype_of(kind)).astype(np.intp)
    if array.null_count:
        codes[~are_valid(array.indices)] = null
    firsts = np.full(null + 1, len(codes))
    np.minimum.at(firsts, codes, np.arange(len(codes)))
    used = np.flatnonzero(firsts < len(codes))
    used = used[np.argsort(firsts[used])]
    distinct, places = coded_text(
        call("take", array.dictionary, only(from_numpy(used), used < null))
    )
    recoded = np.empty(null + 1, np.int32)
    recoded[used] = places
    return distinct, recoded.take(codes)


def _may_have_spaces(strings: Any) -> bool:
    offsets, data = offsets_and_bytes(strings)
    signed = data.view(np.int8)  # So the bytes of characters beyond ASCII are below a space too.
    ends = offsets[:-1], offsets[1:] - 1
    return any((signed.take(each, mode="clip") <= ord(" ")).any() for each in ends)
