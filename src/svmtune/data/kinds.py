"""Decides what kind a training column is, and codes it. Files and data frames both come here."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from svmtune.data.categories import are_codes, are_phone_numbers, read_categories
from svmtune.data.columns import (
    MOST_BANDS,
    SAMPLED_CELLS,
    Notation,
    Numbers,
    feature_numbers,
    header_advice,
    missing_advice,
    not_a_number,
    refuse_infinite,
)
from svmtune.data.documents import UNSPACED, Documents
from svmtune.data.schema import Schema
from svmtune.data.table import KIND_OPTIONS, Cells, Kind, Table
from svmtune.data.texts import Texts, Values, as_texts
from svmtune.data.time_columns import TimeColumn, are_within, typed_times
from svmtune.data.times import (
    SHORT_YEAR,
    AmbiguousDates,
    Times,
    as_times,
    find_times,
    have_other_order,
    likeliest_times,
    looks_like_date,
)
from svmtune.data.values import SMALL_LOSS, is_number, likeness
from svmtune.messages import counted, listed, option, quoted, warn

_FEW_VALUES = 20  # So few are categories, whatever they look like.
_MOST_STRAY_WORDS, _STRAY_SHARE = 3, 0.1  # Of the different cells. More are no slips.
_MOST_DOUBTED = 10_000
_RARE_ROWS, _RARE_SHARE, _SENTENCE = 2, 0.2, 6
POSTAL_NAME = re.compile(r"(?i)(.*[\W_])?(zip|(zip|post|postal)[\W_]?code)")
_BOUND = re.compile(r"[<>≤≥]=?\s*+([-\d.,]++)|([\d.,]++)\+")  # Such as "<0.5" or "90+".
_WORD = re.compile(rf"[{UNSPACED}]{{3}}|[^\W\d_][^\s,;|]*+")  # Tags are words too.
_THREE_SIZES = re.compile(r"\d\d?-\d\d?-\d\d")
_STARTS_AS_NUMBER = re.compile(r"\W{0,3}\d")


@dataclass(frozen=True)
class TypedColumn:
    kind: Kind
    values: np.ndarray  # Numbers, seconds or codes, with NaN for gaps.
    categories: Sequence[str] = ()
    unit: str = ""
    time: TimeColumn | None = None
    documents: Documents | None = None


@dataclass(frozen=True)
class ColumnTyper:
    """Types the columns of one table."""

    table: Table
    notation: Notation
    date_order: str | None = None

    def __call__(self, cells: Cells, declared: Kind | None) -> TypedColumn:
        if declared in ("category", "id"):  # The checks read an id's values before they drop it.
            return replace(self._categories(cells), kind=declared)
        if declared == "free text":
            codes, documents = coded_documents(cells.values, self.notation)
            return TypedColumn("free text", codes, documents=documents)
        if declared in ("date", None) and (times := self._times(cells, declared == "date")):
            return times
        if declared is None and are_phone_numbers(cells.values, self.notation):
            return self._categories(cells)
        numbers = feature_numbers(cells, self.notation)
        if declared or _may_have_bounds(numbers):
            numbers = with_bounds(cells, numbers, self.notation)
        if declared is None and not _are_measurements(cells, numbers):
            return self._text(cells)
        if numbers.is_word.any():
            if declared is None:
                advice = self._stray_word_advice(cells, numbers.is_word)
                raise not_a_number(cells, numbers.is_word, self.notation, advice)
            self._warn(unread_cells(cells, numbers.is_word, "number"))
        if len(numbers.units) > 1:
            raise ValueError(f"column {cells.shown} mixes {listed(numbers.units)}. Use one unit.")
        refuse_infinite(cells, numbers.values, takes_gaps=self.table.is_file)
        return TypedColumn("number", numbers.values, unit=next(iter(numbers.units), ""))

    def _categories(self, cells: Cells) -> TypedColumn:
        return TypedColumn("category", *read_categories(cells.as_written().values, self.notation))

    def _text(self, cells: Cells) -> TypedColumn:
        if isinstance(cells.values, Texts) and _is_free_text(cells.values, self.notation):
            return self(cells, "free text")
        column = self._categories(cells)
        self._warn(self._doubt_categories(cells, column.categories))
        return column

    def _times(self, cells: Cells, is_declared: bool) -> TypedColumn | None:
        values = cells.values
        if isinstance(values, np.ndarray) and values.dtype.kind in "mM":
            return self._time_column(cells, typed_times(values, cells.has_zone))
        if not (is_declared or isinstance(values, Texts)):
            return None
        texts = as_texts(values)
        if (found := self._find_times(cells, texts, is_declared)) is None:
            return None
        known = found if len(found.seconds) == len(texts.distinct) else None
        times, is_unread = read_times(texts, found.notation, self.notation, known)
        if np.isnan(times.seconds).all() and is_unread.any():
            row = int(is_unread.argmax())
            raise ValueError(
                f"{cells.place(row)}: {quoted(texts[row])} is no date or time. Write them as in "
                "2024-12-31 or 23:59:30."
            )
        if is_unread.any():
            self._warn(_mixed_orders(cells, texts, is_unread, found.notation))
            self._warn(unread_cells(cells, is_unread, "date or time"))
        return self._time_column(cells, times)

    def _find_times(self, cells: Cells, texts: Texts, is_declared: bool) -> Times | None:
        some = texts.distinct
        if len(some) <= SAMPLED_CELLS:  # Among more, the few spellings of a gap make no difference.
            some = [text for text in some if not self.notation.is_gap(text)]
        try:
            found = find_times(some)
            return likeliest_times(some, self.date_order) if is_declared and not found else found
        except AmbiguousDates as doubt:
            if self.date_order:
                return as_times(some, self.date_order)
            if is_declared:
                raise open_order(cells, doubt.example, self.table.is_file) from None
            if len(some) <= MOST_BANDS and all(map(_THREE_SIZES.fullmatch, some)):
                return None
            error = open_order(cells, doubt.example, self.table.is_file)
            remedy = self._declaring(cells, "category")
            raise ValueError(f"{error} If they are no dates, give {remedy}.") from None

    def _time_column(self, cells: Cells, times: Times) -> TypedColumn:
        column, seconds = TimeColumn.fit(times)
        if (is_code := are_within(seconds, column.no_dates)).any():
            self._warn(no_date_cells(cells, is_code))
            seconds = np.where(is_code, np.nan, seconds)
        if column.fills_century and times.have(SHORT_YEAR).any():
            first, last = (
                np.datetime64(int(s), "s").astype("M8[Y]") for s in (column.first, column.last)
            )
            self._warn(
                f"column {cells.shown} has years of two digits that do not show where one century "
                f"ends. The dates were read as {first} to {last}. Write the years in full."
            )
        return TypedColumn("date", seconds, time=column)

    def _stray_word_advice(self, cells: Cells, is_word: np.ndarray) -> str:
        mend = missing_advice(cells, is_word) * self.table.is_file
        return (
            f"The column is mostly numbers. Mend the cell{mend}. To read every word as a gap, give "
            f"{self._declaring(cells, 'number')}; if it holds categories, give "
            f"{self._declaring(cells, 'category')}.{header_advice(cells, is_word)}"
        )

    def _doubt_categories(self, cells: Cells, categories: Sequence[str]) -> str | None:
        n_rows = len(cells.values)
        are_ids = n_rows >= _FEW_VALUES and len(categories) >= 0.9 * n_rows  # The checks say so.
        if are_ids or not self.table.is_file or len(categories) > _MOST_DOUBTED:
            return None
        are_digits = all(map(str.isdecimal, categories))
        if len(categories) > MOST_BANDS and (found := how_to_rewrite(categories)):
            return (
                f"column {cells.shown} holds values such as {quoted(found[0])}, which were read as "
                f"{len(categories):,} categories. Write them {found[1]}, or give "
                f"{option('ignore', cells.name)} or {option('text', cells.name)}."
            )
        return None if are_digits else doubt_spellings(cells, categories)

    def _declaring(self, cells: Cells, kind: Kind) -> str:
        is_position = not (self.table.is_file or isinstance(cells.name, str))
        return declaring(
            int(cells.name) - 1 if is_position else cells.name, kind, self.table.is_file
        )

    def _warn(self, words: str | None) -> None:
        if words:
            warn(self.table.source, words)


def declaring(column: str | int, kind: Kind, is_file: bool) -> str:
    """The option that gives a column a kind."""
    if is_file:
        return option(KIND_OPTIONS[kind], column)
    return f"a search column_kinds={{{json.dumps(column, ensure_ascii=False)}: {json.dumps(kind)}}}"


def how_to_rewrite(texts: Sequence[str]) -> tuple[str, str] | None:
    """If categories look like dates or numbers: one that is unreadable, and how to write it."""
    some = texts[:: len(texts) // SAMPLED_CELLS + 1]
    if 2 * len(dates := [*filter(looks_like_date, some)]) > len(some):
        return dates[int(np.isfinite(as_times(dates, "mdy").seconds).argmin())], "as in 2024-12-31"
    odd = next((text for text in some if not is_number(text)), None)
    return (odd, "as plain numbers") if odd and all(map(_STARTS_AS_NUMBER.match, some)) else None


def with_kinds(schema: Schema, columns: Sequence[TypedColumn], declared: Sequence[int]) -> Schema:
    """Note in a schema what its features are."""

    def of_kind(*kinds: Kind) -> dict[int, TypedColumn]:
        return {feature: each for feature, each in enumerate(columns) if each.kind in kinds}

    return replace(
        schema,
        categories={f: each.categories for f, each in of_kind("category", "id").items()},
        units={f: each.unit for f, each in of_kind("number").items() if each.unit},
        times={f: each.time for f, each in enumerate(columns) if each.time},
        free_text=tuple(of_kind("free text")),
        ids=tuple(of_kind("id")),
        declared=tuple(declared),
    )


def documents_in(columns: Sequence[TypedColumn]) -> Mapping[int, Documents]:
    return {feature: each.documents for feature, each in enumerate(columns) if each.documents}


def coded_documents(values: Values, notation: Notation) -> tuple[np.ndarray, Documents]:
    texts = as_texts(values)
    return np.where(notation.are_gaps(texts.distinct)[texts.codes], np.nan, texts.codes), Documents(
        texts.distinct
    )


def read_times(
    texts: Texts, written: str, notation: Notation, known: Times | None = None
) -> tuple[Times, np.ndarray]:
    """Each row's time, and whether its cell is neither a time nor a gap.

    `known` are the times of the different cells, if they have been read.
    """
    _, seconds, traits = known or as_times(texts.distinct, written)
    if notation.missing:
        seconds[[*map(notation.is_gap, texts.distinct)]] = np.nan
    is_unread = np.isnan(seconds)
    unread = np.flatnonzero(is_unread)
    is_unread[unread] = [not notation.is_gap(texts.distinct[code]) for code in unread.tolist()]
    return Times(written, texts.by_row(seconds), texts.by_row(traits)), texts.by_row(is_unread)


def _mixed_orders(cells: Cells, texts: Texts, is_unread: np.ndarray, written: str) -> str | None:
    unread = texts[is_unread].distinct
    if not (is_other := have_other_order(unread, written)).any():
        return None
    read, other = ("day", "month") if written == "dmy" else ("month", "day")
    return (
        f"column {cells.shown} mixes two orders. It was read with the {read} first, but "
        f"{quoted(unread[int(is_other.argmax())])} has the {other} first. Dates that fit both "
        "orders may be misread. Write them all as in 2024-12-31."
    )


def no_date_cells(cells: Cells, is_code: np.ndarray) -> str:
    return unread_cells(cells, is_code, "likely date beside the others")


def open_order(cells: Cells, example: str, is_file: bool) -> ValueError:
    remedy = f"Give {option('date_order', 'dmy')} or {option('date_order', 'mdy')}."
    return ValueError(
        f"column {cells.shown} holds dates such as {quoted(example)}, and none of them shows "
        "whether the day or the month comes first. "
        + (remedy if is_file else "Convert the column to a type of dates, or write the year first.")
    )


def unread_cells(cells: Cells, is_unread: np.ndarray, what: str) -> str:
    row, count = int(is_unread.argmax()), int(is_unread.sum())
    return (
        f"{cells.place(row)}: {quoted(str(cells.values[row]))} is no {what}, and was read as a gap"
        + f", as in {counted(count - 1, 'other row')}" * (count > 1)
        + "."
    )


def with_bounds(cells: Cells, numbers: Numbers, notation: Notation) -> Numbers:
    """Read words such as "90+", "<0.5" and "(5)" as the numbers that they name."""

    def bare(text: str) -> str:
        if SMALL_LOSS.fullmatch(text):
            return f"-{text[1]}"
        return "".join(found.groups("")) if (found := _BOUND.fullmatch(text)) else ""

    if not len(rows := np.flatnonzero(numbers.is_word)):
        return numbers
    values, is_word = numbers.values.copy(), numbers.is_word.copy()
    values[rows] = notation.numbers(as_texts(cells.values[rows]).mapped(bare)).values
    is_word[rows] = np.isnan(values[rows])
    return Numbers(values, is_word, numbers.units)


def _may_have_bounds(numbers: Numbers) -> bool:
    """Whether a column has enough numbers to be measurements that were cut off at an end."""
    n_words = int(np.count_nonzero(numbers.is_word))
    return 0 < 2 * n_words < len(numbers.is_word) and len(np.unique(numbers.values)) > MOST_BANDS


def doubt_spellings(cells: Cells, texts: Sequence[str]) -> str | None:
    seen: dict[float | str, str] = {}
    for text in texts:
        if seen.setdefault(likeness(text), text) != text:
            both = seen[likeness(text)], text
            # A message cuts long texts short, so these start near their difference.
            n_same = next(
                (k for k, (a, b) in enumerate(zip(*both, strict=False)) if a != b), len(text)
            )
            start = max(0, n_same - 15) * (len(text) > 35)
            pair = listed("..." * bool(start) + each[start:] for each in both)
            return f"column {cells.shown} keeps apart values that are spelled nearly alike: {pair}."
    return None


def _are_measurements(cells: Cells, numbers: Numbers) -> bool:
    """Tell numbers, which may have stray words among them, from codes and other text."""
    values, is_word, units = numbers
    if len(units) > 1:
        return False
    if not is_word.any():
        return not are_codes(cells.values, values, bool(POSTAL_NAME.fullmatch(str(cells.name))))
    finite, first = values[np.isfinite(values)], str(cells.values[int(is_word.argmax())])
    if is_word.sum() > len(finite) and not is_number(first):
        return False
    words = as_texts(cells.values[is_word])
    if all(map(is_number, words.distinct)):  # They have the other decimal mark.
        return True
    if is_word.sum() > len(finite):
        return False
    n_different = len(np.unique(finite))
    if units:
        return n_different > MOST_BANDS
    if n_different <= _FEW_VALUES and np.bincount(words.codes).min() > 1:
        return False  # A word that recurs among a few numbers is one more category, as "none" is.
    # Ticket or part numbers have letters in many forms, and no fractions.
    are_stray = len(words.distinct) <= max(_MOST_STRAY_WORDS, _STRAY_SHARE * n_different)
    return are_stray or bool((finite % 1).any())


def _is_free_text(texts: Texts, notation: Notation) -> bool:
    """Whether the cells have several words, and are sentences or too varied to be categories."""
    if len(texts.distinct) <= _FEW_VALUES:
        return False
    step = len(texts.distinct) // SAMPLED_CELLS + 1
    some = [texts.distinct[code] for code in range(0, len(texts.distinct), step)]
    n_words = np.median([len(_WORD.findall(text)) for text in some if not notation.is_gap(text)])
    counts = np.bincount(texts.codes)
    n_filled = len(texts) - counts.max()  # The commonest is often a gap, or "none".
    is_varied = counts[counts <= _RARE_ROWS].sum() >= _RARE_SHARE * n_filled
    return bool(n_words >= _SENTENCE or (n_words >= 2 and is_varied))
