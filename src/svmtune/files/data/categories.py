"""Text columns as category codes."""

from collections.abc import Sequence

import numpy as np

from svmtune.files.data.notation import Notation, distinct
from svmtune.files.data.values import meaning

UNSEEN = -1


def find_categories(values: np.ndarray, notation: Notation) -> tuple[str, ...]:
    """Return one spelling of each category, sorted so that the rows' order does not matter."""
    texts = [text for text in distinct(values)[0] if not notation.is_gap(text)]
    return tuple(sorted({_key(text): text for text in sorted(texts)}.values()))


def category_codes(
    values: np.ndarray, categories: Sequence[str], notation: Notation
) -> tuple[np.ndarray, list[str]]:
    """Return the codes, with NaN for gaps, and the texts that are no category."""
    known = {_key(text): code for code, text in enumerate(categories)}
    texts, places = distinct(values)
    codes = [np.nan if notation.is_gap(text) else known.get(_key(text), UNSEEN) for text in texts]
    unseen = [text for text, code in zip(texts, codes, strict=True) if code == UNSEEN]
    return np.array(codes, float)[places], unseen


def _key(text: str) -> float | str:
    """Each program writes truth values in its own case."""
    return text.lower() if text.lower() in ("true", "false") else meaning(text)
