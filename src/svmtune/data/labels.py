"""Reads a column as labels, as groups or as weights."""

import re

import numpy as np

from svmtune.data.categories import are_codes, matcher
from svmtune.data.columns import (
    FEW_TEXTS,
    Notation,
    is_filled,
    missing_advice,
    not_a_number,
    refuse_infinite,
)
from svmtune.data.kinds import read_times
from svmtune.data.table import Cells
from svmtune.data.texts import Texts, as_texts
from svmtune.data.time_columns import TimeColumn, seconds_of
from svmtune.data.values import EXACT_INTEGER_LIMIT, cell_text, is_gap, likeness, spelling
from svmtune.messages import counted, joined, listed, option, quoted, warn

_CAPITAL_CODE = re.compile(r"(?!(YES|NO|TRUE|FALSE)$)[A-Z]{2,5}")
_MOST_SPELLED = 100
DURATION_ADVICE = "Write durations with hours, minutes and seconds, as in 00:20:30."


def has_label(cells: Cells, notation: Notation, is_na_a_class: bool) -> np.ndarray:
    """Whether each row has a target."""
    filled = is_filled(cells, notation)
    if is_na_a_class and "NA" not in notation.missing and isinstance(cells.values, Texts):
        filled |= cells.values.where("NA".__eq__)
    return filled


def are_capital_codes(cells: Cells) -> bool:
    """Whether the labels are like "EU" and "APAC", beside which "NA" is one too, and no gap."""
    if not isinstance(cells.values, Texts):
        return False
    labels = [text for text in cells.values.distinct[:FEW_TEXTS] if not is_gap(text)]
    return bool(labels) and all(map(_CAPITAL_CODE.fullmatch, labels))


def report_unlabelled(source: str, lines: np.ndarray, unit: str) -> list[str]:
    """Warn of the rows that were dropped, and return what the description says of them."""
    if not len(lines):
        return []
    note = f"{counted(len(lines), 'row')} without a target dropped"
    warn(source, f"{note}: {unit}{'s' * (len(lines) > 1)} {joined(map(str, lines))}.")
    return [note]


def read_labels(cells: Cells, notation: Notation, as_text: bool = False) -> np.ndarray:
    """Return numbers if every cell is one and they are no codes, or else text as it is written."""
    if isinstance(cells.values, np.ndarray) and cells.values.dtype.kind in "mM":
        is_duration = cells.values.dtype.kind == "m" and not as_text
        return seconds_of(cells.values) if is_duration else _text_labels(cells.as_written())
    numbers, is_word, units = notation.numbers(cells.values)
    if not as_text and len(units) < 2:
        refuse_infinite(cells, numbers)
        is_long_id = np.abs(numbers) >= EXACT_INTEGER_LIMIT
        if is_long_id.any():
            cells = cells.as_written()
        are_names = is_word.any() or (is_long_id.any() and _are_digits(cells))
        if not (are_names or are_codes(cells.values, numbers)):
            return ints_if_whole(numbers)
    return _text_labels(cells)


def numeric_labels(cells: Cells, notation: Notation, reason: str) -> np.ndarray:
    """Return a target that must be numbers, for this `reason`."""
    if isinstance(cells.values, np.ndarray) and cells.values.dtype.kind == "m":
        return seconds_of(cells.values)
    numbers, is_word, _ = notation.numbers(cells.values)
    if is_word.any():
        if (seconds := read_durations(cells, notation)) is not None:
            return seconds
        advice = f"{reason} Mend the cell{missing_advice(cells, is_word)}."
        if re.fullmatch(r"\d+:\d\d", str(cells.values[int(is_word.argmax())])):
            advice = f"{reason} {DURATION_ADVICE}"
        raise not_a_number(cells, is_word, notation, advice)
    refuse_infinite(cells, numbers)
    return ints_if_whole(numbers)


def read_durations(cells: Cells, notation: Notation) -> np.ndarray | None:
    """Return seconds if all are durations in a unit that is sure. That of 20:30 is not."""
    texts = cells.values
    if not (isinstance(texts, Texts) and len(texts) and re.match(r"[-+]?\d+(:| day)", texts[0])):
        return None
    times, is_unread = read_times(texts, "clock", notation)
    column, seconds = TimeColumn.fit(times)
    return None if is_unread.any() or column.two_parts == "hours" else seconds


def spelled_labels(cells: Cells, y: np.ndarray) -> np.ndarray | None:
    """Return a target of few numbers as text, if that keeps apart such as 1.1 and 1.10."""
    if y.dtype.kind != "f" or len(some := np.unique(y[:FEW_TEXTS])) > _MOST_SPELLED:
        return None
    can_be_spelled = cells.from_csv or isinstance(cells.values, Texts)
    if not (can_be_spelled and (some % 1).any()) or len(numbers := np.unique(y)) > _MOST_SPELLED:
        return None
    written = cells.as_written()
    n_spellings = len({*map(spelling, as_texts(written.values).distinct)})
    return _text_labels(written) if n_spellings > len(numbers) else None


def _text_labels(cells: Cells) -> np.ndarray:
    texts = as_texts(cells.values)
    if cells.from_csv and (is_broken := texts.where(lambda text: "\n" in text)).any():
        place = cells.place(int(is_broken.argmax()))
        raise ValueError(
            f"{place}: the label runs over several lines, so a quote may be left open."
        )
    first = {spelling(text): text for text in reversed([*texts.distinct])}
    return np.array([first[spelling(text)] for text in texts.distinct]).take(texts.codes)


def read_weights(cells: Cells, notation: Notation) -> np.ndarray:
    """Return sample weights, which are finite, at least 0, and not all 0."""
    weights, is_word, units = notation.numbers(cells.values)
    rule = "A weight is a finite number of 0 or more."
    if is_word.any():
        raise not_a_number(cells, is_word, notation, advice=rule)
    if (is_missing := np.isnan(weights)).any():
        place = cells.place(int(is_missing.argmax()))
        raise ValueError(
            f"{place}: the weight is missing, and {option('weights')} needs one for every row."
        )
    for fault, is_bad in (("infinite", np.isinf(weights)), ("negative", weights < 0)):
        if is_bad.any():
            row = int(is_bad.argmax())
            text = quoted(str(cells.values[row]))
            raise ValueError(f"{cells.place(row)}: {text} is {fault}. {rule}")
    if len(units) > 1:
        raise ValueError(f"column {cells.shown} mixes weights in {listed(units)}. Use one unit.")
    if not weights.any():
        raise ValueError(f"every weight in column {cells.shown} is 0, so no row would count.")
    return weights


def ints_if_whole(labels: np.ndarray) -> np.ndarray:
    whole = (labels == np.rint(labels)) & (np.abs(labels) < EXACT_INTEGER_LIMIT)
    return labels.astype(np.int64) if whole.all() else labels


def _are_digits(cells: Cells) -> bool:
    return all(text.lstrip("+-").isdecimal() for text in as_texts(cells.values).distinct)


def are_text(classes: np.ndarray | None) -> bool:
    return classes is not None and classes.dtype.kind not in "iuf"


def match_classes(y: np.ndarray, classes: np.ndarray | None, source: str) -> np.ndarray:
    """Spell test labels as the training file does, and report those it lacks."""
    if classes is None:
        return y
    if are_text(classes):
        are_truth_values = classes.dtype == bool  # as a model from Python may have
        classes = np.unique(classes.astype(str))
        y = _respelled(y, classes.tolist(), source)
        if are_truth_values and np.isin(y, classes).all():
            return y == "True"
    if unseen := np.setdiff1d(y, classes).tolist():
        warn(source, f"labels not in the training file count as errors: {listed(unseen)}.")
    return y


def _respelled(y: np.ndarray, classes: list[str], source: str) -> np.ndarray:
    place_of = matcher(classes)
    alike: dict[float | str, list[str]] = {}
    for name in classes:
        alike.setdefault(likeness(name), []).append(name)
    found, codes = np.unique(y, return_inverse=True)
    spelled, matches = [], []
    for label in map(cell_text, found.tolist()):
        if (place := place_of(label)) is not None:
            label = classes[place]
        elif len(near := alike.get(likeness(label), [])) == 1:
            matches.append(f"{quoted(label)} as {quoted(near[0])}")
            label = near[0]
        spelled.append(label)
    if matches:
        warn(source, f"labels were matched despite case or a full stop: {joined(matches)}.")
    return np.array(spelled)[codes]
