"""Warnings about columns that can be read, but probably not as the user meant."""

import re
from collections.abc import Sequence

import numpy as np

from svmtune.files.data.table import Cells
from svmtune.files.data.values import likeness, listed, quoted

ID_FROM_ROWS = 20  # in fewer, values often differ by chance
ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|key|index|no|nr)\.?)|.*[a-z](Id|ID)")
STARTS_AS_NUMBER = re.compile(r"\W{0,3}\d")
ID_ADVICE = "looks like an id, which tells a model nothing or leaks the target. Consider --ignore."


def about_numbers(cells: Cells, numbers: np.ndarray) -> str | None:
    if len(numbers) < ID_FROM_ROWS or (numbers != np.rint(numbers)).any():
        return None
    is_named = ID_NAME.fullmatch(str(cells.name)) is not None
    is_packed = numbers.max() - 1.1 * len(numbers) < numbers.min()  # a count, with few left out
    # Most columns fail on their first rows, which spares sorting them whole.
    if (is_named or is_packed) and _all_differ(numbers[:100]) and _all_differ(numbers):
        return f"column {cells.shown} {ID_ADVICE}"
    return None


def about_text(cells: Cells, categories: Sequence[str]) -> str | None:
    if len(categories) > 10 and all(map(STARTS_AS_NUMBER.match, categories)):
        return (
            f"column {cells.shown} holds values such as {quoted(categories[0])}, which were read "
            f"as {len(categories):,} categories. Write them as plain numbers, or give the column "
            "to --ignore or --text."
        )
    if len(cells.values) >= ID_FROM_ROWS and len(categories) >= 0.9 * len(cells.values):
        return f"column {cells.shown} {ID_ADVICE}"
    return _about_spelling(cells, categories)


def about_text_labels(cells: Cells, is_word: np.ndarray, y: np.ndarray) -> str | None:
    if 0 < is_word.mean() < 0.5:
        row = int(is_word.argmax())
        return (
            f"{cells.place(row)}: {quoted(str(cells.values[row]))} makes a target of mostly "
            "numbers into classes of text. Give it to --missing if it marks a gap, or give the "
            "column to --text."
        )
    return _about_spelling(cells, np.unique(y).tolist())


def _about_spelling(cells: Cells, texts: Sequence[str]) -> str | None:
    first: dict[float | str, str] = {}
    for text in texts:
        if (other := first.setdefault(likeness(text), text)) != text:
            pair = listed([other, text])
            return f"column {cells.shown} keeps apart values that are spelled nearly alike: {pair}."
    return None


def _all_differ(numbers: np.ndarray) -> bool:
    return len(np.unique(numbers)) == len(numbers)
