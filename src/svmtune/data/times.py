"""Reads text as dates, times of day and durations, a column at a time."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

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


def find_notation(texts: Sequence[str]) -> str | None:
    """The notation of nearly all of a column's different cells, or None if they are no times.

    >>> find_notation(["4/3/21", "4/13/21"]), find_notation(["1.2.3", "10.1.12"])
    ('mdy', None)
    """
    sample = [text.strip().lower() for text in texts[:: len(texts) // _SAMPLE + 1]]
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
        return notation if np.isfinite(as_seconds(texts, notation)).sum() >= needed else None
    return _date_notation(texts, needed, any(re.match(r"\d\d?\.\d", text) for text in likely))


def _is_season_or_ratio(text: str) -> bool:
    season = re.fullmatch(r"(\d{4})[-/](\d\d)", text)
    return (int(season[1]) + 1) % 100 == int(season[2]) if season else bool(re.match("1:.0$", text))


def _date_notation(texts: Sequence[str], needed: float, has_dots: bool) -> str | None:
    unread = np.isnan(_read(texts, "ymd", _DOUBTFUL))
    rest = [texts[i] for i in np.flatnonzero(unread).tolist()]
    dmy, mdy = _read(rest, "dmy", _DOUBTFUL), _read(rest, "mdy", _DOUBTFUL)
    n_dmy, n_mdy = np.isfinite(dmy).sum(), np.isfinite(mdy).sum()
    if len(texts) - len(rest) + max(n_dmy, n_mdy) < needed:
        return None
    if n_dmy != n_mdy:
        return "dmy" if n_dmy > n_mdy else "mdy"
    if (differs := (dmy != mdy) & np.isfinite(dmy)).any():
        raise AmbiguousDates(rest[differs.argmax()])
    return "dmy" if n_dmy or has_dots else "ymd"


def as_seconds(texts: Sequence[str], notation: str) -> np.ndarray:
    """Seconds since 1970, or for "clock" since midnight. A text that cannot be read gives NaN.

    >>> as_seconds(["2/1/1970", "1970-01-01 00:01", "31 Feb 1970"], "dmy").tolist()
    [86400.0, 60.0, nan]
    """
    return _read(texts, notation, None)


def _read(texts: Sequence[str], notation: str, refused: str | None) -> np.ndarray:
    import pyarrow.compute as pc

    seconds = np.full(len(texts), np.nan)
    for start in range(0, len(texts), _BLOCK):
        block, out = _as_arrow(texts[start : start + _BLOCK]), seconds[start : start + _BLOCK]
        if notation != "clock" and _read_iso(block, out):
            continue
        block, rows = pc.ascii_lower(pc.ascii_trim_whitespace(block)), np.arange(len(out))
        for pattern in filter(None, [refused, *_PATTERNS[notation]]):
            found = pc.match_substring_regex(block, pattern)
            is_found = _as_numpy(found.cast("uint8"), bool)
            if is_found.any() and pattern is not refused:
                out[rows[is_found]] = _from_parts(pc.extract_regex(block.filter(found), pattern))
            if is_found.all():
                break
            block, rows = block.filter(pc.invert(found)), rows[~is_found]
    return seconds


def _read_iso(block: Any, out: np.ndarray) -> bool:
    """Fill out and return True if Arrow's own parser, ten times as fast, takes every text."""
    import pyarrow as pa

    for unit, per_second in [("us", 1e6), ("ns", 1e9)]:
        for kind in (pa.timestamp(unit), pa.timestamp(unit, "UTC")):
            with suppress(pa.ArrowInvalid):
                block[:1].cast(kind)  # A cast goes on to the end after an error.
                out[:] = _as_numpy(block.cast(kind), np.int64) / per_second
                return True
    return False


def _from_parts(parts: Any) -> np.ndarray:
    def part(name: str, absent: float = 0, read: Callable[[str], float] = float) -> np.ndarray:
        if parts.type.get_field_index(name) < 0:
            return np.full(len(parts), absent)
        coded = parts.field(name).dictionary_encode()
        values = [read(text) if text else absent for text in coded.dictionary.to_pylist()]
        return np.array(values)[_as_numpy(coded.indices, np.int32)]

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


# Arrow's own conversions import pandas, which takes longer than the rest of the command's start.
def _as_arrow(texts: Sequence[str]) -> Any:
    import pyarrow as pa

    ends = np.cumsum([0, *map(len, texts)], dtype=np.int64)
    joined = "".join(texts).replace("\xa0", " ").replace("\u202f", " ")
    letters = joined.encode("ascii", "replace")  # One byte a letter keeps the ends right.
    buffers = [None, pa.py_buffer(ends), pa.py_buffer(letters)]
    return pa.Array.from_buffers(pa.large_string(), len(texts), buffers)


def _as_numpy(array: Any, dtype: type) -> np.ndarray:
    return np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))[array.offset :]
