"""What a piece of text means: a number, a gap or a class label."""

import json
import math
import re
import unicodedata
from collections.abc import Iterable

import numpy as np

GAPS = {"", "?", "na", "n/a", "#n/a", "<na>", "nan", "null"}
EXACT_INTEGER_LIMIT = 2**53  # from here on, different whole numbers share one float


def as_number(text: str) -> float | None:
    try:
        return None if "_" in text else float(text)  # float() alone reads "1_2" as 12
    except ValueError:
        return None


def is_gap(text: str) -> bool:
    return text.lower() in GAPS


def is_word(text: str) -> bool:
    return as_number(text) is None and not is_gap(text)


def is_number_with_comma(text: str) -> bool:
    return re.fullmatch(r"[-+]?[\d.]*,[\d.,]+([eE][-+]?\d+)?", text) is not None


def is_finite(text: str) -> bool:
    number = as_number(text)
    return number is not None and math.isfinite(number)


def quoted(text: str) -> str:
    """Make a file's text fit for a one-line message."""
    return json.dumps(text if len(text) <= 40 else text[:37] + "...", ensure_ascii=False)


def listed(texts: Iterable[object]) -> str:
    shown = [quoted(str(text)) for text in texts]
    return ", ".join(shown[:8]) + (f" and {len(shown) - 8} more" if len(shown) > 8 else "")


def label_meaning(label: str) -> float | str:
    """Return a key shared by "1" and "1.0", and by the two ways to encode an accent."""
    number = as_number(label)
    if number is not None and abs(number) < EXACT_INTEGER_LIMIT:
        return number
    return unicodedata.normalize("NFC", label)


def ints_if_whole(labels: np.ndarray) -> np.ndarray:
    whole = (labels == np.rint(labels)) & (np.abs(labels) < EXACT_INTEGER_LIMIT)
    return labels.astype(np.int64) if whole.all() else labels


def label_array(labels: list[str], text_classes: Iterable[str] = ()) -> np.ndarray:
    """Return numbers if every label and class is one, else text with one spelling a class."""
    meanings = {label: label_meaning(label) for label in dict.fromkeys([*text_classes, *labels])}
    if not any(isinstance(meaning, str) for meaning in meanings.values()):
        return ints_if_whole(np.array([meanings[label] for label in labels]))
    first_spelling = {meaning: label for label, meaning in reversed(meanings.items())}
    return np.array([first_spelling[meanings[label]] for label in labels])
