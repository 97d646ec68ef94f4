"""What a column of times leaves open: its century, its unit, and the dates that stand for none."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from svmtune.data.times import DAY, SHORT_YEAR, TWO_PARTS, ZONE, Times

Spans = tuple[tuple[float, float], ...]  # Each from a start up to an end, in seconds.

_YEAR = 365.2425 * DAY
_SAMPLED = 10_000
_USUAL_LAST_YEAR, _LEAST_BREAK = 2035, 5


def _start_of(day: str) -> float:
    return float(np.datetime64(day, "s").astype(np.int64))


def _around(days: str) -> Spans:
    """These days in any zone."""
    return tuple((_start_of(day) - DAY / 2, _start_of(day) + 1.5 * DAY) for day in days.split())


# What databases and spreadsheets write for "no date". Years far from ours may also be slips.
_EARLY_CODES = (
    (-1e15, _start_of("1000-01-01")),
    *_around("1582-10-15 1601-01-01 1677-09-21 1753-01-01 1800-01-01 1899-12-30 1899-12-31"),
    *_around("1900-01-01 1901-01-01 1904-01-01 1969-12-31 1970-01-01"),
)
_LATE_CODES = (
    *_around("2079-06-06 2099-01-01 2099-12-31 2100-01-01 2199-12-31 2262-04-11"),
    (_start_of("2500-01-01"), 1e15),
)


@dataclass(frozen=True)
class TimeColumn:
    """How a training column's times were written, and where they lay."""

    notation: str
    first: float  # In seconds, as the next two are.
    median: float
    last: float
    no_dates: Spans = ()  # The usual codes that are far from the column's dates, and so are gaps.
    has_zone: bool = False
    has_century: bool = True  # If not, it was chosen.
    # How times such as 20:30 were read: as "minutes", or as "hours" if there were no others.
    two_parts: str = ""

    @property
    def is_clock(self) -> bool:
        return self.notation == "clock"

    @classmethod
    def fit(cls, times: Times) -> tuple[Self, np.ndarray]:
        """Describe a column, and return its seconds. The codes for no date are still among them."""
        seconds, two_parts, no_dates = times.seconds, "", Spans()
        is_known, is_short = np.isfinite(seconds), times.have(SHORT_YEAR | TWO_PARTS)
        is_open = bool(is_short.any() and is_short[is_known].all())
        if times.notation == "clock":
            if is_open:
                two_parts = "hours"
            elif is_short.any() and _are_minutes(seconds[is_short], seconds[is_known & ~is_short]):
                two_parts, seconds = "minutes", np.where(is_short, seconds / 60, seconds)
        else:
            if is_short.any():
                seconds = _up_to_year(_last_year(seconds, is_short), seconds, is_short)
            no_dates = _far_codes(seconds[is_known])
            is_known &= ~are_within(seconds, no_dates)
        known = seconds[is_known] if is_known.any() else np.zeros(1)
        column = cls(
            times.notation,
            first=float(known.min()),
            median=float(np.median(known[:: len(known) // _SAMPLED + 1])),
            last=float(known.max()),
            no_dates=no_dates,
            has_zone=bool(times.have(ZONE)[is_known].any()),
            has_century=times.notation == "clock" or not is_open,
            two_parts=two_parts,
        )
        return column, seconds

    @property
    def fills_century(self) -> bool:
        """Whether the dates leave no clear break at which two-digit years could be parted."""
        return not self.is_clock and self.last - self.first > (100 - _LEAST_BREAK) * _YEAR

    def in_own_century(self, times: Times) -> np.ndarray:
        """The seconds of later dates, in the hundred years around those of training."""
        seconds, is_short = times.seconds, times.have(SHORT_YEAR)
        if self.has_century and not is_short.any():
            return seconds
        first, last = _years(np.array([self.first, self.last])).tolist()
        end = max(last, (first + last + 100) // 2)
        moved = _up_to_year(end, seconds, np.isfinite(seconds))
        if not self.has_century:  # Dates that are written in full may show that the choice was off.
            fits = (moved > self.first - 10 * _YEAR) & (moved < self.last + 10 * _YEAR)
            is_short |= fits & ~are_within(seconds, self.no_dates) & (not self.fills_century)
        return np.where(is_short, moved, seconds)

    def unit_factor(self, times: Times) -> float | None:
        """What the `in_other_form` times must be multiplied by to be like those of training.

        None if there are none to tell by.
        """
        sizes = np.abs(times.seconds[self.in_other_form(times)])
        if not len(sizes := sizes[sizes > 0]):
            return None
        if self.two_parts == "minutes":
            return 1 / 60
        factor, size = 60 if self.two_parts else 1 / 60, float(np.median(sizes))
        if self.two_parts and self.last <= DAY and sizes.max() >= self.first:
            return 1  # They may well be times of day.
        usual = abs(self.median) or size
        return factor if abs(np.log(factor * size / usual)) < abs(np.log(size / usual)) else 1

    def in_other_form(self, times: Times) -> np.ndarray:
        """Which later times have two parts where training's had not, or the reverse."""
        return times.have(TWO_PARTS) != (self.two_parts == "hours")


def typed_times(values: np.ndarray, has_zone: bool = False) -> Times:
    """NumPy's moments or durations."""
    notation = "clock" if values.dtype.kind == "m" else "ymd"
    return Times(notation, seconds_of(values), np.full(len(values), ZONE * has_zone, np.uint8))


def seconds_of(values: np.ndarray) -> np.ndarray:
    """NumPy's moments as seconds since 1970, or its durations as seconds."""
    since = values - np.datetime64(0, "s") if values.dtype.kind == "M" else values
    return since / np.timedelta64(1, "s")


def are_within(seconds: np.ndarray, spans: Spans) -> np.ndarray:
    is_within = np.zeros(seconds.shape, bool)
    low, high = (end.reduce(seconds, axis=None, initial=np.nan) for end in (np.fmin, np.fmax))
    for start, end in spans:
        if start <= high and low < end:
            is_within |= (seconds >= start) & (seconds < end)
    return is_within


def _far_codes(seconds: np.ndarray) -> Spans:
    """The codes that lie years beyond the other dates, and further than these are apart."""
    rest = seconds[~are_within(seconds, _EARLY_CODES + _LATE_CODES)]
    if not len(rest):
        return ()
    first, last = rest.min(), rest.max()
    step = np.diff(np.sort(rest[:: len(rest) // _SAMPLED + 1])).max(initial=0)
    reach = max(5 * _YEAR, 3 * step)
    early = (span for span in _EARLY_CODES if span[1] < first - reach)
    return (*early, *(span for span in _LATE_CODES if span[0] > last + reach))


def _are_minutes(short: np.ndarray, full: np.ndarray) -> bool:
    """Whether times such as 59:30, beside others such as 1:00:30, are too long to be hours."""
    return bool(max(DAY, full.max()) < short.max() < 60 * 3600)


def _years(seconds: np.ndarray) -> np.ndarray:
    return np.floor(seconds).astype("M8[s]").astype("M8[Y]").astype(np.int64) + 1970


def _last_year(seconds: np.ndarray, is_short: np.ndarray) -> int:
    """The end of the hundred years in which a column with two-digit years is most compact."""
    short = np.unique(_years(seconds[is_short & (seconds != 0)]))  # 01/01/70 may be no date.
    full = _years(seconds[np.isfinite(seconds) & ~is_short])
    full = full[(full > 1900) & (full < 2099)]
    if not len(short):
        return _USUAL_LAST_YEAR
    ends = np.arange(1999, 2069)
    years = ends[:, None] - (ends[:, None] - short) % 100
    if len(full):
        years = np.column_stack([years, np.full(len(ends), np.median(full))])
    # A fixed year settles what is open, so that a file is read alike on any day.
    return int(ends[np.argmin(np.ptp(years, axis=1) + np.abs(ends - _USUAL_LAST_YEAR) / 100)])


def _up_to_year(last: int, seconds: np.ndarray, is_moved: np.ndarray) -> np.ndarray:
    """Move some dates by whole centuries, into the hundred years that end with `last`."""
    some, moved = seconds[is_moved], seconds.copy()
    months = np.floor(some).astype("M8[s]").astype("M8[M]")
    centuries = (last - 1970 - months.astype(np.int64) // 12) // 100
    shifted = months + (1200 * centuries).astype("m8[M]")
    moved[is_moved] += seconds_of(shifted) - seconds_of(months)
    return moved
