"""Reads a later table's column of times so that it agrees with the training column."""

import re
from collections.abc import Sequence

import numpy as np

from svmtune.data.columns import Notation
from svmtune.data.kinds import no_date_cells, open_order, read_times, unread_cells
from svmtune.data.table import Cells
from svmtune.data.texts import as_texts
from svmtune.data.time_columns import TimeColumn, are_within, typed_times
from svmtune.data.times import (
    SHORT_YEAR,
    ZONE,
    AmbiguousDates,
    Times,
    find_notation,
    have_other_order,
)
from svmtune.messages import option, quoted

_MOST_SLIPS = 0.1  # The share of a column of dates that may be unreadable.


class LaterTimes:
    """One column's reader. What the first block settles holds for the others."""

    def __init__(self, trained: TimeColumn, date_order: str | None, is_file: bool) -> None:
        self._trained, self._is_file = trained, is_file
        has_order = trained.notation not in ("clock", "my")
        self._written = date_order if has_order and date_order else trained.notation
        self._factor: float | None = None
        self.doubts: dict[str, str] = {}  # The first warning of each kind.

    def __call__(self, cells: Cells, notation: Notation) -> np.ndarray:
        times, trained = self._read(cells, notation), self._trained
        if trained.is_clock:
            return self._in_trained_unit(cells, times)
        seconds = trained.in_own_century(times)
        if (is_code := are_within(seconds, trained.no_dates)).any():
            self.doubts.setdefault("code", no_date_cells(cells, is_code))
            seconds = np.where(is_code, np.nan, seconds)
        if trained.has_century and trained.fills_century and times.have(SHORT_YEAR).any():
            self.doubts["century"] = (
                f"column {cells.shown} has years of two digits, which may be read in the wrong "
                "century, since the training dates span a whole one. Write the years in full."
            )
        is_known = np.isfinite(seconds)
        if is_known.any() and times.have(ZONE)[is_known].any() != trained.has_zone:
            now, then = ("no", "one") if trained.has_zone else ("a", "none")
            self.doubts["zone"] = (
                f"column {cells.shown} has {now} time zone, and had {then} in training. Times "
                "without one count as UTC, so local times are off by their zone's hours."
            )
        return seconds

    def _in_trained_unit(self, cells: Cells, times: Times) -> np.ndarray:
        trained = self._trained
        self._factor = self._factor or trained.unit_factor(times)
        if self._factor in (None, 1):
            return times.seconds
        if trained.two_parts == "hours" and trained.last <= 24 * 3600:
            self.doubts["unit"] = (
                f"column {cells.shown} holds far shorter times than in training, where those such "
                "as 20:30 were read as hours and minutes. If they were minutes and seconds, write "
                "these in the same way."
            )
            return times.seconds
        if trained.two_parts != "minutes":
            self.doubts["unit"] = (
                f"column {cells.shown} is written otherwise than in training. Times such as 20:30 "
                "were taken for minutes and seconds, since that makes the two alike."
            )
        return np.where(trained.in_other_form(times), times.seconds * self._factor, times.seconds)

    def _read(self, cells: Cells, notation: Notation) -> Times:
        values, written = cells.values, self._written
        what = "time or duration" if written == "clock" else "date"
        if isinstance(values, np.ndarray) and values.dtype.kind == "mM"[written != "clock"]:
            return typed_times(values, cells.has_zone)
        texts = as_texts(values)
        times, is_unread = read_times(texts, written, notation)
        if not is_unread.any():
            return times
        unread = texts[is_unread].distinct
        if written == "ymd" and (order := self._order_of(cells, unread)) in ("dmy", "mdy"):
            self._written = order
            return self._read(cells, notation)
        # A word such as "never" is a gap. Digits are a time in some other notation, or a slip.
        has_digits = texts.where(lambda text: re.search("[1-9]", text)) & is_unread
        if has_digits.sum() > _MOST_SLIPS * len(texts) or have_other_order(unread, written).any():
            row = int(has_digits.argmax())
            order = {"dmy": " with the day first", "mdy": " with the month first"}.get(written, "")
            remedy = f" If this file's order differs, give {option('date_order')}."
            raise ValueError(
                f"{cells.place(row)}: {quoted(texts[row])} is no {what}{order}, as the model takes "
                f"here.{remedy * bool(order and self._is_file)}"
            )
        self.doubts.setdefault("unread", unread_cells(cells, is_unread, what))
        return times

    def _order_of(self, cells: Cells, texts: Sequence[str]) -> str | None:
        try:
            return find_notation(texts)
        except AmbiguousDates as doubt:
            raise open_order(cells, doubt.example, self._is_file) from None
