"""A column's values: an array, or text that is coded by its different cells."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeGuard, overload

import numpy as np

from svmtune.data.values import cell_text


@dataclass(frozen=True, eq=False)
class Texts:
    """A column of text, coded so that work is done once for each different cell.

    >>> texts = Texts.of(["red", "", "blue", "red"])
    >>> texts.distinct, texts.codes.tolist(), texts[2], texts[2:].distinct
    (['red', '', 'blue'], [0, 1, 2, 0], 'blue', ['blue', 'red'])
    """

    distinct: Sequence[str]  # stripped, in the order of their first rows; each has a row
    codes: np.ndarray  # each row's place in `distinct`

    @classmethod
    def of(cls, cells: Iterable[str]) -> "Texts":
        places: dict[str, int] = {}
        codes = [places.setdefault(cell, len(places)) for cell in cells]
        return cls(list(places), np.array(codes, np.int32))

    def __len__(self) -> int:
        return len(self.codes)

    @overload
    def __getitem__(self, rows: int | np.integer) -> str: ...
    @overload
    def __getitem__(self, rows: slice | np.ndarray) -> "Texts": ...
    def __getitem__(self, rows: int | np.integer | slice | np.ndarray) -> "str | Texts":
        if isinstance(rows, int | np.integer):
            return self.distinct[int(self.codes[rows])]
        if isinstance(rows, slice) and rows == slice(None):
            return self
        used, firsts, codes = np.unique(self.codes[rows], return_index=True, return_inverse=True)
        order = np.argsort(firsts)
        return Texts(self.distinct_at(used[order]), np.argsort(order).astype(np.int32)[codes])

    def __iter__(self) -> Iterator[str]:
        return iter(self.tolist())

    def distinct_at(self, codes: np.ndarray) -> Sequence[str]:
        if isinstance(self.distinct, list | tuple):
            return [self.distinct[code] for code in codes.tolist()]
        from svmtune.data import arrow

        return arrow.Strings(arrow.taken(arrow.as_strings(self.distinct), codes))

    def tolist(self) -> list[str]:
        return np.array(list(self.distinct), object)[self.codes].tolist()

    def by_row(self, values: np.ndarray) -> np.ndarray:
        """Turn a value for each different cell into one for each row."""
        if len(values) and ((values == values[0]).all() or (values != values).all()):
            return np.full(len(self), values[0])
        return values.take(self.codes)

    def mapped(self, respell: Callable[[str], str]) -> "Texts":
        spelled = Texts.of(map(respell, self.distinct))
        return Texts(spelled.distinct, spelled.codes[self.codes])

    def where(self, holds: Callable[[str], object]) -> np.ndarray:
        """Return a mask of the rows of whose text something holds."""
        return self.by_row(np.array([bool(holds(text)) for text in self.distinct], bool))


Values = np.ndarray | Texts  # An array holds numbers, or Parquet's moments and durations.


def are_numbers(values: Values) -> TypeGuard[np.ndarray]:
    return isinstance(values, np.ndarray) and values.dtype.kind in "biuf"


def as_texts(values: Values) -> Texts:
    """Spell a column as a CSV would."""
    if isinstance(values, Texts):
        return values
    distinct, codes = np.unique(values, return_inverse=True)
    if values.dtype.kind in "mM":  # Nanoseconds would be listed as whole numbers.
        distinct = distinct.astype(f"{values.dtype.kind}8[us]")
    spelled = Texts.of(map(cell_text, distinct.tolist()))
    return Texts(spelled.distinct, spelled.codes[codes])


def concatenated(parts: Sequence[Values]) -> Values:
    if len(parts) == 1:
        return parts[0]
    if len(arrays := [part for part in parts if isinstance(part, np.ndarray)]) == len(parts):
        return np.concatenate(arrays)
    texts = [*map(as_texts, parts)]
    if all(isinstance(part.distinct, list) for part in texts):
        merged = Texts.of(text for part in texts for text in part.distinct)
    else:
        from svmtune.data import arrow

        merged = Texts(*arrow.merged(part.distinct for part in texts))
    starts = np.cumsum([0, *(len(part.distinct) for part in texts)])
    codes = np.empty(sum(map(len, texts)), np.int32)
    outs = np.split(codes, np.cumsum([*map(len, texts)]))
    for start, part, out in zip(starts, texts, outs, strict=False):
        merged.codes[start:].take(part.codes, out=out, mode="clip")
    return Texts(merged.distinct, codes)
