"""Reads text as dates, times of day and durations, a column at a time."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

# "ymd" stands for every spelling that cannot be misread, "clock" for times without a date.
TIME_NOTATIONS = ("ymd", "dmy", "mdy", "clock")
_DAY = 86_400
_SAMPLE = 100
_BLOCK = 16_384  # One odd text sends only its own block down the slow path.
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
# These patterns suit both Python and Arrow's RE2, and expect small letters.
_NAME = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_D, _M, _Y, _YY = (
    r"(?P<day>\d\d?)",
    r"(?P<month>\d\d?)",
    r"(?P<year>\d{4})",
    r"(?P<year>\d{4}|\d\d)",
)
_SECOND = r"(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?"
_HALF = r" ?(?P<half>[ap]\.?m\.?)?"
_ZONE = r" ?(?:z|utc|gmt)?(?P<zone>[-+](?:[01]\d|2[0-3])(?::?[0-5]\d)?)?"
_TIME = rf"(?:(?:t|,? +)(?P<hour>\d\d?)(?::(?P<minute>[0-5]\d){_SECOND})?{_HALF}{_ZONE})?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_PLAIN = [
    rf"{_Y}[-/.]{_M}[-/.]{_D}",
    rf"{_D}\.{_M}\.{_YY}",
    rf"{_D}(?:st|nd|rd|th|\.)?[-/ ]?{_NAME},?[-/ ]?{_YY}",
    rf"{_NAME}[-/ ]+{_D}(?:st|nd|rd|th)?[-/, ]+{_YY}",
    rf"{_Y}[-/ ]{_NAME}(?:[-/ ]{_D})?",
    rf"{_NAME},?[-/ ]?{_Y}",
    rf"{_Y}[-/]{_M}",
    rf"{_M}[-/]{_Y}",
    rf"{_Y}[- ]?q(?P<quarter>[1-4])",
    rf"q(?P<quarter>[1-4])[-/ ]{_Y}",
    rf"{_Y}(?P<month>\d\d)(?P<day>\d\d)",
]
_PATTERNS = {
    notation: [f"^{_WEEKDAY}{date}{_TIME}$" for date in own + _PLAIN]
    for notation, own in [
        ("ymd", list[str]()),
        ("dmy", [rf"{_D}[-/]{_M}[-/]{_YY}"]),
        ("mdy", [rf"{_M}[-/]{_D}[-/]{_YY}"]),
    ]
}
_PATTERNS["clock"] = [
    rf"^(?P<sign>[-+])?(?P<hour>\d+):(?P<minute>[0-5]\d){_SECOND}{_HALF}$",
    rf"^(?P<days>-?\d+) days?(?:,? \+?(?P<hour>\d\d?):(?P<minute>[0-5]\d){_SECOND})?$",
]
# Every pattern starts so. This one takes a hundredth of their time to compile.
_START = rf"[-+\d]|q\d|mon|tue|wed|thu|fri|sat|sun|{_MONTHS.replace(' ', '|')}"
# Readable if the column is known to hold dates, but no sign that it does: plain numbers, versions
# such as 10.1.12, and codes or fractions with an unlikely year.
_DOUBTFUL = (
    r"^(?:[-+]?[\d.]\d*[.,]?\d*|\d\.\d\d?\.\d\d|\d\d\.\d\.\d\d"
    r"|(?:\d\d?[-/])?(?:[03-9]\d|1[0-5]|2[3-9])\d\d(?:[-/]\d\d?|\.\d\d?\.\d\d?)?)$"
)


class AmbiguousDates(ValueError):
    """The texts are dates whether the day or the month comes first."""

    def __init__(self, example: str) -> None:
        super().__init__(example)
        self.example = example


class Times(NamedTuple):
    notation: str
    seconds: np.ndarray  # as `as_seconds` gives them


def find_notation(texts: Sequence[str]) -> str | None:
    """The notation of nearly all of a column's different cells, or None if they are no times.

    >>> find_notation(["4/3/21", "4/13/21"]), find_notation(["1.2.3", "10.1.12"])
    ('mdy', None)
    """
    return found.notation if (found := find_times(texts)) else None


def find_times(texts: Sequence[str]) -> Times | None:
    """As `find_notation`, with the seconds that it had to read."""
    sample = [text.strip().lower() for text in texts[:: len(texts) // _SAMPLE + 1]]
    if 2 * sum(bool(re.match(_START, text)) for text in sample) <= len(sample):
        return None
    likely = [" ".join(text.split()) for text in sample if re.search(r"\d", text)]
    likely = [text for text in likely if not re.match(_DOUBTFUL, text)]
    if 2 * len(likely) <= len(sample) or all(map(_is_season_or_ratio, likely)):
        return None
    needed = min(0.9 * len(texts), len(texts) - (len(texts) >= 4))
    for notation in ("clock", "dmy"):
        matched = [any(re.match(form, text) for form in _PATTERNS[notation]) for text in likely]
        if 2 * sum(matched) > len(sample):
            break
    else:
        return None
    if notation == "clock":
        seconds = as_seconds(texts, notation)
        return Times(notation, seconds) if np.isfinite(seconds).sum() >= needed else None
    return _find_dates(texts, needed, any(re.match(r"\d\d?\.\d", text) for text in likely))


def _is_season_or_ratio(text: str) -> bool:
    season = re.fullmatch(r"(\d{4})[-/](\d\d)", text)
    return (int(season[1]) + 1) % 100 == int(season[2]) if season else bool(re.match("1:.0$", text))


def _find_dates(texts: Sequence[str], needed: float, has_dots: bool) -> Times | None:
    from svmtune.data import arrow  # slow to import

    strings = arrow.as_strings(texts)
    seconds = _read(strings, "ymd", _DOUBTFUL)
    rest = arrow.taken(strings, unread := np.flatnonzero(np.isnan(seconds)))
    dmy, mdy = _read(rest, "dmy", _DOUBTFUL), _read(rest, "mdy", _DOUBTFUL)
    n_dmy, n_mdy = np.isfinite(dmy).sum(), np.isfinite(mdy).sum()
    if len(texts) - len(rest) + max(n_dmy, n_mdy) < needed:
        return None
    if n_dmy == n_mdy and (differs := (dmy != mdy) & np.isfinite(dmy)).any():
        raise AmbiguousDates(texts[int(unread[differs.argmax()])])
    notation = "mdy" if n_mdy > n_dmy else "dmy" if n_dmy or has_dots else "ymd"
    seconds[unread] = mdy if notation == "mdy" else dmy
    doubtful = np.flatnonzero(np.isnan(seconds))
    seconds[doubtful] = _read(arrow.taken(strings, doubtful), notation, None)
    return Times(notation, seconds)


def as_seconds(texts: Sequence[str], notation: str) -> np.ndarray:
    """Seconds since 1970, or for "clock" since midnight. A text that cannot be read gives NaN.

    >>> as_seconds(["2/1/1970", "1970-01-01 00:01", "31 Feb 1970"], "dmy").tolist()
    [86400.0, 60.0, nan]
    """
    from svmtune.data import arrow  # slow to import

    return _read(arrow.as_strings(texts), notation, None)


def _read(strings: Any, notation: str, refused: str | None) -> np.ndarray:
    from svmtune.data import arrow  # slow to import

    seconds = np.full(len(strings), np.nan)
    for start in range(0, len(strings), _BLOCK):
        block, out = strings[start : start + _BLOCK], seconds[start : start + _BLOCK]
        if notation != "clock":
            _read_iso(block, out)
        if not len(rows := np.flatnonzero(np.isnan(out))):
            continue
        block = arrow.taken(block, rows)
        for space in "\xa0\u202f":
            block = arrow.replaced(block, space, " ")
        block = arrow.call("ascii_lower", arrow.call("ascii_trim_whitespace", block))
        for pattern in filter(None, [refused, *_PATTERNS[notation]]):
            is_found = arrow.matches(block, pattern)
            if is_found.any() and pattern is not refused:
                found = arrow.taken(block, np.flatnonzero(is_found))
                out[rows[is_found]] = _from_parts(arrow.extracted(found, pattern))
            if is_found.all():
                break
            block, rows = arrow.taken(block, np.flatnonzero(~is_found)), rows[~is_found]
    return seconds


def _read_iso(block: Any, out: np.ndarray) -> None:
    """Fill out if Arrow's own parser, ten times as fast, takes every text that is long enough."""
    import pyarrow as pa

    from svmtune.data import arrow

    is_long = arrow.lengths(block) >= len("1970-01-01")  # A gap is not.
    block, first = arrow.only(block, is_long), int(is_long.argmax())
    for unit, per_second in [("us", 1e6), ("ns", 1e9)]:
        for kind in (pa.timestamp(unit), pa.timestamp(unit, "UTC")):
            with suppress(pa.ArrowInvalid):
                arrow.cast(block[first : first + 1], kind)  # It goes on to the end after an error.
                ticks = arrow.to_numpy(arrow.cast(block, kind), np.int64)
                np.divide(ticks, per_second, out=out, where=is_long)
                return


def _from_parts(parts: Any) -> np.ndarray:
    from svmtune.data import arrow

    def part(name: str, absent: float = 0, read: Callable[[str], float] = float) -> np.ndarray:
        if parts.type.get_field_index(name) < 0:
            return np.full(len(parts), absent)
        distinct, codes = arrow.coded(parts.field(name))
        return np.array([read(text) if text else absent for text in distinct])[codes]

    hour, half = part("hour"), part("half", -1, lambda text: 12 * (text[0] == "p"))
    hour = np.where(half < 0, hour, np.where(hour <= 12, hour % 12 + half, np.nan))
    clock = 3600 * hour + 60 * part("minute") + part("second", 0, _second) - part("zone", 0, _zone)
    if parts.type.get_field_index("year") < 0:
        return _DAY * part("days") + part("sign", 1, lambda sign: int(sign + "1")) * clock
    month, day = part("month", 1, _month) + 3 * (part("quarter", 1) - 1), part("day", 1)
    months = (12 * (part("year", 0, _year) - 1970) + month - 1).astype(np.int64)
    first, end = np.array([months, months + 1], "M8[M]").astype("M8[D]").astype(np.int64)
    exists = (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - first) & (hour < 24)
    return np.where(exists, _DAY * (first + day - 1) + clock, np.nan)


def _year(text: str) -> int:
    return int(text) if len(text) == 4 else 1969 + (int(text) - 69) % 100


def _month(text: str) -> int:
    return int(text) if text.isdigit() else _MONTHS.split().index(text[:3]) + 1


def _second(text: str) -> float:
    return float(text.replace(",", "."))


def _zone(text: str) -> int:
    return 3600 * int(text[:3]) + 60 * int(text[0] + (text[3:].lstrip(":") or "0"))
