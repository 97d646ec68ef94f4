"""Reads a column as categories, and matches a later table's cells to them."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from svmtune.data.columns import FEW_TEXTS, SAMPLED_CELLS, Notation
from svmtune.data.texts import Texts, Values, as_texts
from svmtune.data.values import meaning, spelling

UNSEEN = -1  # the code of a category that training did not have
MOST_SORTED = 50_000  # More are ids, or nearly all pooled, and would be slow to go through.
_PADDED = r"^0[0-9]+$"
PHONE = r"^(?:\+|00?)[1-9][0-9]{7,14}$"


def are_codes(cells: Values, numbers: np.ndarray, is_named_so: bool = False) -> bool:
    """Whether a column's numbers are whole, repeat, and have leading zeros or a code's name."""
    if not (is_named_so or (isinstance(cells, Texts) and _any_is_padded(cells.distinct))):
        return False
    known = numbers[np.isfinite(numbers)]
    are_whole = not ((known < 0) | (known % 1 > 0)).any()
    return bool(len(known) and are_whole and 2 * len(np.unique(known)) <= len(known))


def are_phone_numbers(cells: Values, notation: Notation) -> bool:
    """Whether all are long, and start with a plus or a zero. Padded amounts vary in their zeros."""
    if not isinstance(cells, Texts):
        return False
    some = [text for text in cells.distinct[:SAMPLED_CELLS] if not notation.is_gap(text)]
    # 00 is the code for abroad if all have it.
    are_alike = len({text.startswith("00") for text in some}) == 1
    return len(some) > 1 and are_alike and all(re.match(PHONE, text) for text in some)


def _any_is_padded(texts: Sequence[str]) -> bool:
    if len(texts) <= FEW_TEXTS:
        return any(re.match(_PADDED, text) for text in texts)
    from svmtune.data import arrow  # slow to import

    return bool(arrow.matches(arrow.as_strings(texts), _PADDED).any())


def read_categories(values: Values, notation: Notation) -> tuple[np.ndarray, Sequence[str]]:
    """Return each row's code, with NaN for a gap, and one spelling of each category.

    They are sorted, so that the order of the rows does not matter.
    """
    texts = as_texts(values)
    if len(texts.distinct) > MOST_SORTED:
        is_known = ~notation.are_gaps(texts.distinct)
        codes = np.where(is_known, is_known.cumsum() - 1, np.nan)
        known = texts.distinct if is_known.all() else texts.distinct_at(np.flatnonzero(is_known))
        return codes.take(texts.codes), known
    keys = {text: spelling(text) for text in texts.distinct}
    known = sorted(text for text in keys if not notation.is_gap(text))
    categories = tuple(sorted({keys[text]: text for text in known}.values()))
    places = {keys[name]: place for place, name in enumerate(categories)}
    code_of = dict.fromkeys(keys, np.nan) | {text: places[keys[text]] for text in known}
    return np.array([*code_of.values()], float).take(texts.codes), categories


def category_codes(
    values: Values, place_of: Callable[[str], int | None], notation: Notation
) -> tuple[np.ndarray, list[str]]:
    """Return the codes, with NaN for gaps, and the texts that are no category."""
    texts = as_texts(values)
    codes = [np.nan if notation.is_gap(text) else place_of(text) for text in texts.distinct]
    unseen = [text for text, code in zip(texts.distinct, codes, strict=True) if code is None]
    return np.array([UNSEEN if code is None else code for code in codes], float)[
        texts.codes
    ], unseen


def matcher(names: Sequence[str]) -> Callable[[str], int | None]:
    """A function that gives a text's place among some categories or classes.

    A number that is spelled otherwise matches if only one of them is that number, since programs
    drop the zero from "02134" and from "1.10".
    """
    exact = {spelling(name): place for place, name in enumerate(names)}
    by_number: dict[float | str, int | None] = {}
    for place, name in enumerate(names):
        if isinstance(number := meaning(name), float):
            by_number[number] = None if number in by_number else place

    def place_of(text: str) -> int | None:
        place = exact.get(spelling(text))
        return by_number.get(meaning(text)) if place is None and by_number else place

    return place_of
