"""Decides what kind a training column is, and codes it. Files and data frames both come here."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from svmtune.data.categories import are_codes, read_categories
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
from svmtune.data.times import AmbiguousDates, as_seconds, find_notation, find_times
from svmtune.data.values import is_number, likeness
from svmtune.messages import counted, listed, option, quoted, warn

_FEW_VALUES = 20  # So few are categories, whatever they look like.
_MOST_STRAY_WORDS, _STRAY_SHARE = 3, 0.1  # Of the different cells. More are no slips.
_MOST_DOUBTED = 10_000
_RARE_ROWS, _RARE_SHARE, _SENTENCE = 2, 0.2, 6
POSTAL_NAME = re.compile(r"(?i)(.*[\W_])?(zip|(zip|post|postal)[\W_]?code)")
_BOUND = re.compile(r"[<>≤≥]=?\s*+([-\d.,]++)|([\d.,]++)\+")  # Such as "<0.5" or "90+".
_WORD = re.compile(rf"[{UNSPACED}]{{3}}|[^\W\d_]\S*+")
_STARTS_AS_NUMBER = re.compile(r"\W{0,3}\d")


@dataclass(frozen=True)
class TypedColumn:
    kind: Kind
    values: np.ndarray  # Numbers, seconds or codes, with NaN for gaps.
    categories: Sequence[str] = ()
    unit: str = ""
    time_notation: str = ""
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
            notation = "clock" if values.dtype.kind == "m" else "ymd"
            return TypedColumn("date", seconds_of(values), time_notation=notation)
        if not (is_declared or isinstance(values, Texts)):
            return None
        texts, known = as_texts(values), None
        try:
            # Among many cells, the few spellings of a gap make no difference.
            if len(texts.distinct) > SAMPLED_CELLS:
                found, known = find_times(texts.distinct) or (None, None)
            else:
                found = find_notation([t for t in texts.distinct if not self.notation.is_gap(t)])
        except AmbiguousDates as doubt:
            if (found := self.date_order) is None:
                raise open_order(cells, doubt.example, self.table.is_file) from None
        if found is None and not is_declared:
            return None
        found = found or self.date_order or "ymd"
        seconds, is_unread = read_times(texts, found, self.notation, known)
        if np.isnan(seconds).all() and is_unread.any():
            row = int(is_unread.argmax())
            raise ValueError(
                f"{cells.place(row)}: {quoted(texts[row])} is no date or time. Write them as in "
                "2024-12-31 or 23:59:30."
            )
        if is_unread.any():
            self._warn(unread_cells(cells, is_unread, "date or time"))
        return TypedColumn("date", seconds, time_notation=found)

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
        if (
            len(categories) > 10
            and not are_digits
            and all(map(_STARTS_AS_NUMBER.match, categories))
        ):
            return (
                f"column {cells.shown} holds values such as {quoted(categories[0])}, which were "
                f"read as {len(categories):,} categories. Write them as plain numbers, or give "
                f"{option('ignore', cells.name)} or {option('text', cells.name)}."
            )
        return None if are_digits else doubt_spellings(cells, categories)

    def _declaring(self, cells: Cells, kind: Kind) -> str:
        if self.table.is_file:
            return option(KIND_OPTIONS[kind], cells.name)
        name = cells.name if isinstance(cells.name, str) else cells.name - 1
        return (
            f"a search column_kinds={{{json.dumps(name, ensure_ascii=False)}: {json.dumps(kind)}}}"
        )

    def _warn(self, words: str | None) -> None:
        if words:
            warn(self.table.source, words)


def with_kinds(schema: Schema, columns: Sequence[TypedColumn], declared: Sequence[int]) -> Schema:
    """Note in a schema what its features are."""

    def of_kind(*kinds: Kind) -> dict[int, TypedColumn]:
        return {feature: each for feature, each in enumerate(columns) if each.kind in kinds}

    return replace(
        schema,
        categories={f: each.categories for f, each in of_kind("category", "id").items()},
        units={f: each.unit for f, each in of_kind("number").items() if each.unit},
        times={f: each.time_notation for f, each in of_kind("date").items()},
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


def seconds_of(values: np.ndarray) -> np.ndarray:
    """NumPy's moments as seconds since 1970, or its durations as seconds."""
    since = values - np.datetime64(0, "s") if values.dtype.kind == "M" else values
    return since / np.timedelta64(1, "s")


def read_times(
    texts: Texts, written: str, notation: Notation, known: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's seconds, and whether its cell is neither a time nor a gap.

    `known` are the seconds of the different cells, if they have been read.
    """
    seconds = as_seconds(texts.distinct, written) if known is None else known
    if notation.missing:
        seconds[[*map(notation.is_gap, texts.distinct)]] = np.nan
    is_unread = np.isnan(seconds)
    unread = np.flatnonzero(is_unread)
    is_unread[unread] = [not notation.is_gap(texts.distinct[code]) for code in unread.tolist()]
    return texts.by_row(seconds), texts.by_row(is_unread)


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
    """Read words such as "90+" and "<0.5" as the numbers that they name."""

    def bare(text: str) -> str:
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
            pair = listed([seen[likeness(text)], text])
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
