"""Reads one column as numbers."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from svmtune.data.table import Cells
from svmtune.data.texts import Texts, Values, as_texts
from svmtune.data.values import (
    EXACT_INTEGER_LIMIT,
    SMALL_LOSS,
    WORD_INITIALS,
    as_written_number,
    is_gap,
    is_number,
    meaning,
    split_unit,
)
from svmtune.messages import option, quoted

SAMPLED_CELLS = 200
MAX_ADVISED_WORDS = 3


FEW_TEXTS = 1000  # Up to here, Python reads a column's different cells as fast as Arrow.
# No number, gap or currency has a mark of a date or a time between digits, or these letters,
# or the form of a code such as "A-17".
_SURELY_WORD = r"[0-9][-:/][0-9]|_|[bcdghjmopqsvwx]|^(?:[A-Z]{1,2}|[A-Z]{4,})[-0-9]+$"
_IS_WORD_INITIAL = np.isin(np.arange(256), [*WORD_INITIALS.encode()])
MOST_BANDS = 10  # So few amounts may be categories, such as "0%", "1-50%" and "100%".
_WITH_UNIT = 0.9
_MEASUREMENT = re.compile(r"(?P<number>[-+]?[\d.,]++)\s*+(?P<unit>(?:°|[^\W\d_])[\w°/ ]{0,11}\.?)")


class Numbers(NamedTuple):
    """A column read as numbers."""

    values: np.ndarray  # NaN for gaps and words
    is_word: np.ndarray
    units: dict[str, int]  # each "%", currency or other unit, and the first row that has it


class AmbiguousMark(ValueError):
    """Numbers such as "1,234", whose `marks` could set off decimals or thousands."""

    def __init__(self, message: str, marks: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.marks = set(marks)


@dataclass(frozen=True)
class Notation:
    """How a file writes numbers and gaps."""

    decimal: str = "."
    missing: tuple[str, ...] = ()
    is_given: bool = False  # whether `decimal` is the user's word

    @cached_property
    def _gaps(self) -> set[float | str]:
        return {meaning(text.strip()) for text in self.missing}

    def is_gap(self, text: str) -> bool:
        return is_gap(text) or (bool(self.missing) and meaning(text) in self._gaps)

    def are_gaps(self, texts: Sequence[str]) -> np.ndarray:
        if len(texts) <= FEW_TEXTS or self.missing:
            return np.array([*map(self.is_gap, texts)], bool)
        from svmtune.data import arrow  # slow to import

        return arrow.are_gaps(arrow.as_strings(texts))

    def numbers(self, values: Values) -> Numbers:
        """Read a column. The numbers may be the very array that was given."""
        if (
            isinstance(values, Texts)
            or values.dtype.kind in "mM"
            or (self.missing and np.isinf(values).any())
        ):
            read = self._read(as_texts(values))
        else:
            read = Numbers(np.asarray(values, np.float64), np.zeros(len(values), bool), {})
        if codes := [gap for gap in self._gaps if type(gap) is float]:
            return read._replace(values=np.where(np.isin(read.values, codes), np.nan, read.values))
        return read

    def _read(self, texts: Texts) -> Numbers:
        units: dict[str, int] = {}
        numbers, is_word = np.full(len(texts.distinct), np.nan), np.zeros(len(texts.distinct), bool)
        left: Iterable[tuple[int, str]] = enumerate(texts.distinct)
        if len(texts.distinct) > FEW_TEXTS:
            from svmtune.data import arrow  # slow to import

            strings = arrow.as_strings(texts.distinct)
            is_word = _are_surely_words(strings)
            rest = np.flatnonzero(~is_word)
            numbers[rest] = arrow.plain_numbers(arrow.taken(strings, rest), self.decimal)
            rest = rest[np.isnan(numbers[rest])]
            is_word[rest] = arrow.matches(arrow.taken(strings, rest), _SURELY_WORD)
            # The user's word for a gap may look like anything.
            words = [gap for gap in self._gaps if isinstance(gap, str)]
            is_left = ~np.isfinite(numbers) & (~is_word | bool(words))
            codes = np.flatnonzero(is_left | (np.abs(numbers) >= EXACT_INTEGER_LIMIT) * bool(words))
            left = zip(codes.tolist(), arrow.Strings(arrow.taken(strings, codes)), strict=True)
        small_losses, has_losses = dict[int, int](), False
        for code, text in left:
            marks_gap = self.is_gap(text)
            number = np.nan if marks_gap else as_written_number(text, self.decimal)
            numbers[code], is_word[code] = np.nan if number is None else number, number is None
            if text[:1] == "(":
                has_losses |= number is not None
                if SMALL_LOSS.fullmatch(text):
                    small_losses[code] = -int(text[1])
            # Only a unit or a gap starts or ends with more than a digit and its sign.
            is_bare = text[-1:].isdigit() and text.lstrip("-")[:1].isdigit()
            if is_bare or marks_gap or number is None:
                continue
            if (unit := split_unit(text)[1]) and unit not in units:
                units[unit] = int((texts.codes == code).argmax())
        if small_losses and has_losses and (numbers >= 0).any():
            numbers[[*small_losses]], is_word[[*small_losses]] = [*small_losses.values()], False
        return Numbers(texts.by_row(numbers), texts.by_row(is_word), units)

    def suited(self, cells: Cells) -> Cells:
        """Return the cells as text if their points were wrongly taken for decimal marks."""
        return cells.as_written() if cells.has_points and self.decimal != "." else cells


def _are_surely_words(strings: Any) -> np.ndarray:
    """Tell by their first bytes, which is far quicker than a pattern. Some words are missed."""
    from svmtune.data import arrow  # slow to import

    offsets, data = arrow.offsets_and_bytes(strings)
    if arrow.any_holds(strings, "$"):
        return np.zeros(len(strings), bool)
    return _IS_WORD_INITIAL.take(data.take(offsets[:-1], mode="clip")) & (
        offsets[:-1] < offsets[1:]
    )


def may_use_commas(columns: Sequence[Cells]) -> bool:
    """Tell whether a point among these columns' numbers could be other than a decimal mark."""
    return _any_number_holds(columns, ",") or _any_number_holds(columns, "€")


def decimal_mark(
    columns: Sequence[Cells], doubt_points: bool = False, is_file: bool = True
) -> str | None:
    """Return the mark that the numbers use, or None if none has one.

    "1.234" alone is taken as it stands, unless `doubt_points`; "1,234" alone is ambiguous.
    """
    if not doubt_points and not may_use_commas(columns):
        has_points = any(cells.has_points for cells in columns)
        return "." if has_points or _any_number_holds(columns, ".") else None
    columns = [cells.as_written() if cells.has_points else cells for cells in columns]
    votes: Counter[str] = Counter()
    doubts: Counter[str] = Counter()
    first_doubt = None
    for cells in filter(_is_mostly_numbers, columns):
        marked = np.flatnonzero(_holds_mark(cells.values))
        for row in marked[:SAMPLED_CELLS]:
            text = str(cells.values[row])
            fitting = [mark for mark in ".," if as_written_number(text, mark) is not None]
            if len(fitting) == 1 or (fitting and text.lstrip("-+(").startswith(("$", "£", "¥"))):
                votes[fitting[0]] += 1
            elif fitting:
                doubts["." if "." in text else ","] += 1
                first_doubt = first_doubt or f"{cells.place(row)}: in {quoted(text)}"
    # One stray cell must not turn a column of "1.234" into thousands.
    if votes[","] > votes["."] + doubts["."]:
        return ","
    if first_doubt is None or votes["."] >= max(1, doubts[","]):
        return "." if votes else None
    possible = [option("decimal", mark) for mark, other in (",.", ".,") if not votes[other]]
    remedy = (
        f"Give {' or '.join(possible)}." if possible and is_file else "Write the numbers plainly."
    )
    raise AmbiguousMark(
        f"{first_doubt} the mark could set off decimals or thousands. {remedy}", doubts
    )


def _any_number_holds(columns: Sequence[Cells], mark: str) -> bool:
    return any(_is_mostly_numbers(cells) for cells in columns if _any_holds(cells.values, mark))


def _any_holds(values: Values, mark: str) -> bool:
    if not isinstance(values, Texts):
        return False
    if isinstance(values.distinct, list):
        return any(mark in text for text in values.distinct)
    from svmtune.data import arrow  # slow to import

    return arrow.any_holds(arrow.as_strings(values.distinct), mark)


def _is_mostly_numbers(cells: Cells) -> bool:
    """Tell whether it is a column of text that mostly spells numbers."""
    if not isinstance(cells.values, Texts):
        return False
    sample = Counter(cells.values[:SAMPLED_CELLS])
    return sum(n if is_number(text) else -n for text, n in sample.items() if not is_gap(text)) >= 0


def refuse_infinite(cells: Cells, numbers: np.ndarray, takes_gaps: bool = True) -> None:
    if (is_infinite := np.isinf(numbers)).any():
        row = int(is_infinite.argmax())
        raise ValueError(
            f"{cells.place(row)}: {quoted(str(cells.values[row]))} is not a finite number. "
            f"Mend it{missing_advice(cells, is_infinite) * takes_gaps}."
        )


def missing_advice(cells: Cells, is_bad: np.ndarray) -> str:
    """Return a clause with the options that make gaps of the bad cells, if they are few."""
    words = _distinct(cells.values[is_bad])[0]
    if len(words) > MAX_ADVISED_WORDS:
        return ""
    return f", or give {' '.join(option('missing', word) for word in words)} if it marks a gap"


def not_a_number(cells: Cells, is_word: np.ndarray, notation: Notation, advice: str) -> ValueError:
    row = int(is_word.argmax())
    text = str(cells.values[row])
    if is_number(text):
        other = replace(notation, decimal=",."[notation.decimal == ","])
        advice = f"The decimal mark is {quoted(notation.decimal)}. Mend the cell"
        if notation.is_given and not other.numbers(cells.values).is_word.any():
            advice += f", or give {option('decimal', other.decimal)}"
        advice += "."
    return ValueError(f"{cells.place(row)}: {quoted(text)} is not a number. {advice}")


def header_advice(cells: Cells, is_word: np.ndarray) -> str:
    """Return a sentence for a column whose only word is at the top of a CSV."""
    if cells.from_csv and is_word[0] and is_word.sum() == 1 and cells.lines[0] < 100:
        return f" If this line is a header, give {option('header', int(cells.lines[0]))}."
    return ""


def feature_numbers(cells: Cells, notation: Notation) -> Numbers:
    """Read a training column as numbers. Many different ones may all have one unit, as "5 kg"."""
    numbers = notation.numbers(cells.values)
    words = cells.values[np.flatnonzero(numbers.is_word)[:SAMPLED_CELLS]].tolist()
    units = Counter(found["unit"] for word in words if (found := _MEASUREMENT.fullmatch(str(word))))
    unit, count = next(iter(units.most_common(1)), ("", 0))
    if not unit or count < _WITH_UNIT * len(words):  # A few others are stray words among numbers.
        return numbers
    texts = without_unit(cells.values, unit)
    bare = notation.numbers(texts)
    misread = [text for text in _distinct(texts[bare.is_word])[0] if is_number(text)]
    n_different = len(np.unique(bare.values[np.isfinite(bare.values)])) + len(misread)
    if n_different <= MOST_BANDS or bare.units:
        return numbers
    if misread:
        row = int(as_texts(texts).where(misread[0].__eq__).argmax())
        other = ",."[notation.decimal == ","]
        advice = f", or give {option('decimal', other)} if every number has it" * cells.from_csv
        raise ValueError(
            f"{cells.place(row)}: {quoted(str(cells.values[row]))} has another decimal mark than "
            f"{quoted(notation.decimal)}. Mend the column{advice}."
        )
    return bare._replace(units={unit: int(numbers.is_word.argmax())})


def without_unit(values: Values, unit: str) -> Values:
    def bare(text: str) -> str:
        found = _MEASUREMENT.fullmatch(text)
        return found["number"] if found and found["unit"] == unit else text

    return values.mapped(bare) if isinstance(values, Texts) else values


def is_filled(cells: Cells, notation: Notation) -> np.ndarray:
    values = cells.values
    if isinstance(values, np.ndarray) and not notation.missing:
        return ~np.isnan(values)
    if isinstance(values, np.ndarray) and values.dtype.kind == "f":
        return ~np.isnan(notation.numbers(values).values)
    texts = as_texts(values)
    return texts.by_row(~notation.are_gaps(texts.distinct))


def different_labels(cells: Cells, y: np.ndarray) -> list[str]:
    """Return the classes of text that `read_labels` made, sorted, without sorting every row."""
    if isinstance(cells.values, Texts):
        codes, n_different = cells.values.codes, len(cells.values.distinct)
        end = int((codes == n_different - 1).argmax()) + 1  # Each has come by this row.
        rows = np.empty(n_different, np.intp)
        rows[codes[:end]] = np.arange(end)
        y = y[rows]
    return np.unique(y).tolist()


def _distinct(values: Values) -> tuple[Sequence[str], np.ndarray]:
    """Return a column's different cells as text, and the place of each cell among them."""
    texts = as_texts(values)
    return texts.distinct, texts.codes


def _holds_mark(values: Values) -> np.ndarray:
    texts = as_texts(values)
    if len(texts.distinct) <= FEW_TEXTS:
        return texts.where(lambda text: "," in text or "." in text)
    from svmtune.data import arrow  # slow to import

    return arrow.matches(arrow.as_strings(texts.distinct), "[,.]")[texts.codes]
