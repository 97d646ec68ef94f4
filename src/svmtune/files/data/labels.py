"""The target column, and test labels lined up with the training file's classes."""

import numpy as np

from svmtune.files.data.messages import warn
from svmtune.files.data.notation import Notation, distinct, refuse_infinite
from svmtune.files.data.table import Cells
from svmtune.files.data.values import (
    EXACT_INTEGER_LIMIT,
    cell_text,
    counted,
    joined,
    likeness,
    listed,
    meaning,
    quoted,
)


def ints_if_whole(labels: np.ndarray) -> np.ndarray:
    whole = (labels == np.rint(labels)) & (np.abs(labels) < EXACT_INTEGER_LIMIT)
    return labels.astype(np.int64) if whole.all() else labels


def is_filled(cells: Cells, notation: Notation) -> np.ndarray:
    texts, codes = distinct(cells.values)
    return np.array([not notation.is_gap(text) for text in texts])[codes]


def report_unlabelled(source: str, lines: np.ndarray, unit: str) -> list[str]:
    """Warn of the rows that were dropped, and return what the description says of them."""
    if not len(lines):
        return []
    note = f"{counted(len(lines), 'row')} without a target dropped"
    warn(source, f"{note}: {unit}{'s' * (len(lines) > 1)} {joined(map(str, lines))}.")
    return [note]


def read_labels(cells: Cells, notation: Notation, as_text: bool = False) -> np.ndarray:
    """Return numbers if every cell is one, else text with one spelling a class."""
    numbers, is_word = notation.numbers(cells.values)
    if not as_text:
        refuse_infinite(cells, numbers)
        is_long_id = np.abs(numbers) >= EXACT_INTEGER_LIMIT
        if not is_word.any() and not (is_long_id.any() and _are_digits(cells)):
            return ints_if_whole(numbers)
    texts, codes = distinct(cells.values)
    if broken := [code for code, text in enumerate(texts) if "\n" in text]:
        place = cells.place(int((codes == broken[0]).argmax()))
        raise ValueError(
            f"{place}: the label runs over several lines, so a quote may be left open."
        )
    spelling = {meaning(text): text for text in reversed(texts)}
    return np.array([spelling[meaning(text)] for text in texts])[codes]


def _are_digits(cells: Cells) -> bool:
    return all(text.lstrip("+-").isdecimal() for text in distinct(cells.values)[0])


def are_text(classes: np.ndarray | None) -> bool:
    return classes is not None and classes.dtype.kind not in "iuf"


def match_classes(y: np.ndarray, classes: np.ndarray | None, source: str) -> np.ndarray:
    """Spell test labels as the training file does, and report those it lacks."""
    if classes is None:
        return y
    if are_text(classes):
        classes = np.unique(classes.astype(str))
        y = _respelled(y, classes.tolist(), source)
    if unseen := np.setdiff1d(y, classes).tolist():
        warn(source, f"labels not in the training file count as errors: {listed(unseen)}.")
    return y


def _respelled(y: np.ndarray, classes: list[str], source: str) -> np.ndarray:
    exact = {meaning(name): name for name in classes}
    alike: dict[float | str, list[str]] = {}
    for name in classes:
        alike.setdefault(likeness(name), []).append(name)
    found, codes = np.unique(y, return_inverse=True)
    spelled, matches = [], []
    for label in map(cell_text, found.tolist()):
        if meaning(label) not in exact and len(near := alike.get(likeness(label), [])) == 1:
            matches.append(f"{quoted(label)} as {quoted(near[0])}")
            label = near[0]
        spelled.append(exact.get(meaning(label), label))
    if matches:
        warn(source, f"labels were matched despite case or a full stop: {joined(matches)}.")
    return np.array(spelled)[codes]
