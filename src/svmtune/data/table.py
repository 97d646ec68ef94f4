"""The table that every format but LIBSVM text is read into, and the options for reading it."""

import re
from array import array
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any, Literal

import numpy as np

from svmtune.data.texts import Texts, Values
from svmtune.data.values import is_word
from svmtune.messages import listed, option, quoted, shown_column

SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}

BLOCK_CELLS = 200_000
MAX_COLUMNS = 1_000_000  # each costs about a kilobyte, however few the rows
TOO_WIDE = f"more than {MAX_COLUMNS:,} columns, which is the limit for a table."
INDEX_NAMES = ("", "Unnamed: 0")  # as pandas writes an index, and after one more round trip

# What a feature is. A "date" may also be a time of day or a duration.
Kind = Literal["number", "category", "date", "free text", "id"]
# The field of `ReadOptions` that declares each.
KIND_OPTIONS: dict[Kind, str] = {
    "number": "number",
    "category": "text",
    "date": "date",
    "free text": "free_text",
    "id": "id",
}
COLUMN_KINDS = tuple(KIND_OPTIONS)

Row = tuple[int, list[str]]  # a line number and its cells


@dataclass(frozen=True)
class ReadOptions:
    """The command's options for data files. A column is a name, or a position from 1 or -1."""

    target: str | tuple[str, ...] | None = None
    no_target: bool = False  # then a training table's last column is a feature too
    ignore: tuple[str, ...] = ()
    groups: str | None = None
    weights: str | None = None  # the column of sample weights
    keep: tuple[str, ...] = ()  # columns to hand back as they are written
    # These declare the kinds of some columns, whatever they look like.
    number: tuple[str, ...] = ()
    text: tuple[str, ...] = ()  # categories
    date: tuple[str, ...] = ()
    free_text: tuple[str, ...] = ()
    id: tuple[str, ...] = ()
    date_order: str | None = None
    missing: tuple[str, ...] = ()  # further spellings of a gap
    separator: str | None = None
    decimal: str | None = None
    header: int | None = None  # the header's line; 0 if there is none
    encoding: str | None = None
    sheet: str | None = None
    labels: str | None = None  # a file of labels for an IDX, npy or npz file
    test_labels: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f'{option("decimal")} is "." or ",", not {quoted(str(self.decimal))}.')
        if self.date_order not in (None, "dmy", "mdy"):
            given = quoted(str(self.date_order))
            raise ValueError(f'{option("date_order")} is "dmy" or "mdy", not {given}.')
        if self.header is not None and self.header < 0:
            raise ValueError(
                f"{option('header')} is a line number, or 0 for a file without a header."
            )
        if (mark := self.delimiter) is not None and (len(mark) != 1 or mark in '"\r\n'):
            raise ValueError(
                f'{option("separator")} is one character, "tab" or "space", not {quoted(mark)}.'
            )

    @property
    def targets(self) -> tuple[str, ...]:
        given = (self.target,) if isinstance(self.target, str) else self.target or ()
        return tuple(filter(None, given))

    @property
    def delimiter(self) -> str | None:
        return SEPARATOR_NAMES.get(self.separator or "", self.separator)

    def refuse_column_options(self, reason: str) -> None:
        roles = ("target", "ignore", "groups", "weights", "keep")
        for name in (*roles, *KIND_OPTIONS.values(), "missing", "date_order"):
            if getattr(self, name):
                raise ValueError(f"{option(name)} is for tables of columns, {reason}.")


@dataclass(frozen=True)
class Dialect:
    """How the training file was read, where a later file might not show it. None is the default."""

    separator: str | None = None
    decimal: str | None = None
    header: int | None = None
    encoding: str | None = None
    sheet: str | None = None

    @classmethod
    def of(cls, options: ReadOptions, found_separator: str | None = None) -> "Dialect":
        is_utf8 = re.fullmatch(r"(?i)utf[-_]?8([-_]sig)?", options.encoding or "utf8")
        return cls(
            options.delimiter or (None if found_separator == "," else found_separator),
            options.decimal,
            None if options.header == 1 else options.header,  # the names will show it
            None if is_utf8 else options.encoding,
            options.sheet,
        )


@dataclass(frozen=True)
class Block:
    lines: np.ndarray
    columns: Sequence[Values] | Mapping[int, Values]
    spell: Callable[[int], Values] | None = None  # gives a column as it is written
    pointed: frozenset[int] = frozenset()  # numbers for which a point was taken as the decimal mark
    matrix: np.ndarray | None = None  # all of a CSV's columns, with 0 for those that are no numbers

    def take(self, is_kept: np.ndarray) -> "Block":
        if is_kept.all():
            return self
        given, spell = self.columns, self.spell
        places = given if isinstance(given, Mapping) else range(len(given))
        return Block(
            self.lines[is_kept],
            {column: given[column][is_kept] for column in places},
            None if spell is None else lambda column: spell(column)[is_kept],
            self.pointed,
            None if self.matrix is None else self.matrix[is_kept],
        )


# Reads a file from its start. It takes the columns to read, and those of them to leave as written.
BlockReader = Callable[[Collection[int], Collection[int]], Iterator[Block]]


class EmptyRows:
    """The rows of a file that hold nothing, and so are in no block. It grows as that is read.

    A blank line is told from a row of empty cells, because many readers skip only the former.
    """

    def __init__(self) -> None:
        self.lines = array("q")
        self.are_blank = bytearray()

    def add(self, line: int, *, is_blank: bool) -> None:
        self.lines.append(line)
        self.are_blank.append(is_blank)

    def forget_up_to(self, line: int) -> None:
        end = bisect(self.lines, line)
        del self.lines[:end], self.are_blank[:end]

    def forget_after(self, line: int) -> None:
        start = bisect(self.lines, line)
        del self.lines[start:], self.are_blank[start:]


@dataclass(frozen=True)
class NewRows:
    """A block of rows to predict, with what it takes to put each answer in its row's place."""

    X: Any  # As `Dataset.X` is.
    lines: np.ndarray
    empty: EmptyRows  # The whole file's, which are known at least as far as this block's end.
    kept: Mapping[str, list] = field(default_factory=dict)  # the columns of `ReadOptions.keep`


@dataclass(frozen=True)
class Cells:
    """Some rows of one column, with their place in the file."""

    values: Values
    lines: np.ndarray
    name: str | int  # a position from 1 if there is no header
    unit: str
    from_csv: bool = False
    spell: Callable[[], Values] | None = None
    has_points: bool = False  # see `Block.pointed`
    has_zone: bool = False  # see `Table.zoned`

    def as_written(self) -> "Cells":
        """Return a CSV's numbers or Parquet's times as text. It may read the file again."""
        if self.spell is None or isinstance(self.values, Texts):
            return self
        return replace(self, values=self.spell(), spell=None, has_points=False)

    @property
    def shown(self) -> str:
        return shown_column(self.name)

    def place(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]}, column {self.shown}"


@dataclass(frozen=True)
class Table:
    source: str
    format: str  # opens the description
    names: list[str] | None
    width: int
    blocks: Iterator[Block] | BlockReader  # for `read`
    unit: str = "row"  # what a message calls a row
    declared_text: frozenset[int] = frozenset()
    two_valued: frozenset[int] = frozenset()  # those of `declared_text` that can take no third
    zoned: frozenset[int] = frozenset()  # typed moments with a zone, which arrive in UTC
    ends_in_labels: bool = False  # the last column came from an array of labels
    declared_targets: tuple[int, ...] = ()
    declared_aside: frozenset[int] = frozenset()  # no features, by the file's word
    separator: str | None = None  # of a CSV
    empty: EmptyRows = field(default_factory=EmptyRows)
    expected_rows: int = 0  # to make room for; there may be more or fewer
    assumed_encoding: str | None = None  # the training file's, if this was read in it unasked
    is_file: bool = True  # Values from Python have no options for reading that could be advised.

    def __post_init__(self) -> None:
        if self.width > MAX_COLUMNS:
            raise ValueError(f"there are {TOO_WIDE}")
        names = self.names or []
        if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
            fix = "Rename them"
            if self.is_file and not any(map(is_word, names)):
                fix = f"If that is data, give {option('header', 0)}"
            raise ValueError(f"the header has duplicate column names: {listed(repeated)}. {fix}.")

    @property
    def has_index(self) -> bool:
        return self.names is not None and self.names[0] in INDEX_NAMES

    def name(self, column: int) -> str | int:
        return (self.names[column] if self.names else "") or column + 1

    def read(self, used: Collection[int], as_written: Collection[int]) -> Iterator[Block]:
        """Yield blocks with at least the `used` columns. Only a `BlockReader` can do so twice.

        A CSV's column is text if it is wanted `as_written`, and so are Parquet's times. Otherwise
        each block of a CSV has numbers where its cells are plain numbers or gaps.
        """
        return self.blocks(used, as_written) if callable(self.blocks) else self.blocks

    def cells(self, block: Block, column: int) -> Cells:
        return Cells(
            block.columns[column],
            block.lines,
            self.name(column),
            self.unit,
            from_csv=self.separator is not None,
            spell=None if block.spell is None else partial(block.spell, column),
            has_points=column in block.pointed,
            has_zone=column in self.zoned,
        )

    def as_written(self, block: Block, columns: Iterable[int]) -> dict[str, list]:
        """Return some columns by name, for writing out again. A missing number is None."""
        return {
            str(self.name(c)) if self.names else f"column {c + 1}": [
                cell if cell == cell else None for cell in block.columns[c].tolist()
            ]
            for c in columns
        }

    def find(self, wanted: str, option_name: str) -> int:
        """Return the column that an option names."""
        wanted = wanted.strip()
        if (column := named(wanted, self.names or [])) is not None:
            return column
        if (column := position(wanted, self.width)) is None:
            known = f"the header holds {listed(self.names)}" if self.names else "there is no header"
            raise ValueError(
                f"there is no column {quoted(wanted)}: {known}. Give {option(option_name)} a name "
                f"from the header, or a position from 1 to {self.width}."
            )
        return column


def named(wanted: str, names: list[str]) -> int | None:
    """Return the column of that name, or else the only one whose name differs just in case."""
    if wanted in names:
        return names.index(wanted)
    alike = [column for column, name in enumerate(names) if name.casefold() == wanted.casefold()]
    return alike[0] if len(alike) == 1 else None


def position(text: str, width: int) -> int | None:
    if not re.fullmatch(r"[-+]?\d{1,9}", text) or not 1 <= abs(int(text)) <= width:
        return None
    return int(text) - 1 if int(text) > 0 else width + int(text)


def block_rows(width: int) -> int:
    return max(100, BLOCK_CELLS // width)


def text_blocks(rows: Iterable[Row], width: int) -> Iterator[Block]:
    """Pack rows into arrays, since a Python string a cell takes many times the file."""
    rows = iter(rows)
    while True:
        lines, cells = [], []
        for line, row in islice(rows, block_rows(width)):
            lines.append(line)
            cells += row
        if not lines:
            return
        yield Block(np.array(lines), [Texts.of(cells[i::width]) for i in range(width)])
