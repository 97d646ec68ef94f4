"""Reads text as dates, times of day and durations, a column at a time."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

# "ymd" stands for every spelling that cannot be misread, "clock" for times without a date, and "my"
# for a month and a year such as Nov-22.
TIME_NOTATIONS = ("ymd", "dmy", "mdy", "my", "clock")
SHORT_YEAR, ZONE, TWO_PARTS = 1, 2, 4  # The traits of a spelling. 20:30 has two parts.
DAY = 86_400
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
_ZONE = r" ?(?P<utc>z|utc|gmt)?(?P<zone>[-+](?:[01]\d|2[0-3])(?::?[0-5]\d)?)?"
_CLOCK = rf"(?P<hour>\d\d?)(?::(?P<minute>[0-5]\d){_SECOND})?{_HALF}{_ZONE}"
_TIME = rf"(?:(?:t|:|,? +(?:at +)?){_CLOCK})?"
_MONTH_AND_YEAR = rf"{_NAME}[-/ ']+(?P<year>\d\d)"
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
    rf"{_Y}年{_M}月{_D}日",
]
_YEAR_LAST = rf"^{_WEEKDAY}{_NAME} +{_D} {_CLOCK} {_Y}$"  # As C's ctime writes it.
_PATTERNS = {
    notation: [f"^{_WEEKDAY}{date}{_TIME}$" for date in own + _PLAIN] + [_YEAR_LAST]
    for notation, own in [
        ("ymd", list[str]()),
        ("dmy", [rf"{_D}[-/]{_M}[-/]{_YY}"]),
        ("mdy", [rf"{_M}[-/]{_D}[-/]{_YY}"]),
        ("my", [_MONTH_AND_YEAR]),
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
_LIKE_DATE = re.compile(
    rf"(?i)\d\W{{0,2}}{_NAME}\b|\b{_NAME.replace('?P<month>', '')}\W{{0,2}}\d"
    r"|\b(?:19|20)\d\d(?:[-/]\d\d?[-/]\d|-?w\d)|\b\d\d?[-/.]\d\d?[-/.](?:19|20)\d\d\b"
    r"|\b\d\d?/\d\d?/\d\d\b"
)


class AmbiguousDates(ValueError):
    """The texts are dates whether the day or the month comes first."""

    def __init__(self, example: str) -> None:
        super().__init__(example)
        self.example = example


class Times(NamedTuple):
    notation: str
    seconds: np.ndarray  # as `as_seconds` gives them
    traits: np.ndarray  # a sum of those of each spelling

    def have(self, traits: int) -> np.ndarray:
        """Whether each time has any of some traits."""
        return (self.traits & traits > 0) & np.isfinite(self.seconds)


def looks_like_date(text: str) -> bool:
    """Whether a text holds something like a date, even if it cannot be read."""
    return bool(_LIKE_DATE.search(text))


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
    for notation in ("clock", "dmy", "my"):
        matched = [any(re.match(form, text) for form in _PATTERNS[notation]) for text in likely]
        if 2 * sum(matched) > len(sample):
            break
    else:
        return None
    if notation == "dmy":
        return _find_dates(texts, needed, _any_has_dots(likely))
    # Nov-22 may as well be a day, unless some number cannot be one.
    if notation == "my" and not any(re.search(r"\D(00|3[2-9]|[4-9]\d)$", text) for text in likely):
        return None
    times = as_times(texts, notation)
    return times if np.isfinite(times.seconds).sum() >= needed else None


def likeliest_times(texts: Sequence[str], date_order: str | None) -> Times:
    """Read cells that are known to be times, in the notation that takes most of them."""
    try:
        dates = _find_dates(texts, 0, _any_has_dots(texts[:_SAMPLE]))
    except AmbiguousDates:
        if date_order is None:
            raise
        dates = as_times(texts, date_order)
    assert dates
    found = dates, as_times(texts, "clock"), as_times(texts, "my")
    return max(found, key=lambda times: np.isfinite(times.seconds).sum())


def have_other_order(texts: Sequence[str], notation: str) -> np.ndarray:
    """Which texts are dates with the day and the month the other way round."""
    other = {"dmy": "mdy", "mdy": "dmy"}.get(notation)
    return np.isfinite(as_seconds(texts, other)) if other else np.zeros(len(texts), bool)


def _any_has_dots(texts: Sequence[str]) -> bool:
    return any(re.match(r"\d\d?\.\d", text) for text in texts)


def _is_season_or_ratio(text: str) -> bool:
    season = re.fullmatch(r"(\d{4})[-/](\d\d)", text)
    return (int(season[1]) + 1) % 100 == int(season[2]) if season else bool(re.match("1:.0$", text))


def _find_dates(texts: Sequence[str], needed: float, has_dots: bool) -> Times | None:
    from svmtune.data import arrow  # slow to import

    strings = arrow.as_strings(texts)
    _, seconds, traits = _read(strings, "ymd", _DOUBTFUL)
    rest = arrow.taken(strings, unread := np.flatnonzero(np.isnan(seconds)))
    dmy, mdy = _read(rest, "dmy", _DOUBTFUL), _read(rest, "mdy", _DOUBTFUL)
    is_dmy, is_mdy = np.isfinite(dmy.seconds), np.isfinite(mdy.seconds)
    n_dmy, n_mdy = is_dmy.sum(), is_mdy.sum()
    if len(texts) - len(rest) + max(n_dmy, n_mdy) < needed:
        return None
    if (is_dmy == is_mdy).all() and (differs := (dmy.seconds != mdy.seconds) & is_dmy).any():
        raise AmbiguousDates(texts[int(unread[differs.argmax()])])
    notation = "mdy" if n_mdy > n_dmy else "dmy" if n_dmy or has_dots else "ymd"
    _, seconds[unread], traits[unread] = mdy if notation == "mdy" else dmy
    doubtful = np.flatnonzero(np.isnan(seconds))
    _, seconds[doubtful], traits[doubtful] = _read(arrow.taken(strings, doubtful), notation, None)
    return Times(notation, seconds, traits)


def as_seconds(texts: Sequence[str], notation: str) -> np.ndarray:
    """Seconds since 1970, or for "clock" since midnight. A text that cannot be read gives NaN.

    >>> as_seconds(["2/1/1970", "1970-01-01 00:01", "31 Feb 1970"], "dmy").tolist()
    [86400.0, 60.0, nan]
    """
    return as_times(texts, notation).seconds


def as_times(texts: Sequence[str], notation: str) -> Times:
    from svmtune.data import arrow  # slow to import

    return _read(arrow.as_strings(texts), notation, None)


def _read(strings: Any, notation: str, refused: str | None) -> Times:
    from svmtune.data import arrow  # slow to import

    seconds, all_traits = np.full(len(strings), np.nan), np.zeros(len(strings), np.uint8)
    for start in range(0, len(strings), _BLOCK):
        block, out = strings[start : start + _BLOCK], seconds[start : start + _BLOCK]
        traits = all_traits[start : start + _BLOCK]
        if notation != "clock":
            traits[:] = _read_iso(block, out)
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
                parts = arrow.extracted(found, pattern)
                out[rows[is_found]], traits[rows[is_found]] = _from_parts(parts), _traits(parts)
            if is_found.all():
                break
            block, rows = arrow.taken(block, np.flatnonzero(~is_found)), rows[~is_found]
    return Times(notation, seconds, all_traits)


def _read_iso(block: Any, out: np.ndarray) -> int:
    """Fill out if Arrow's own parser, ten times as fast, takes every text that is long enough.

    Return their traits.
    """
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
                return ZONE * bool(kind.tz)
    return 0


def _traits(parts: Any) -> np.ndarray:
    from svmtune.data import arrow

    def length(name: str) -> np.ndarray:
        is_there = parts.type.get_field_index(name) >= 0
        return arrow.lengths(parts.field(name)) if is_there else np.zeros(len(parts), int)

    if parts.type.get_field_index("year") < 0:
        return TWO_PARTS * (length("second") + length("half") + length("days") == 0)
    return SHORT_YEAR * (length("year") == 2) + ZONE * (length("utc") + length("zone") > 0)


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
        return DAY * part("days") + part("sign", 1, lambda sign: int(sign + "1")) * clock
    month, day = part("month", 1, _month) + 3 * (part("quarter", 1) - 1), part("day", 1)
    months = (12 * (part("year", 0, _year) - 1970) + month - 1).astype(np.int64)
    first, end = np.array([months, months + 1], "M8[M]").astype("M8[D]").astype(np.int64)
    exists = (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - first) & (hour < 24)
    return np.where(exists, DAY * (first + day - 1) + clock, np.nan)


def _year(text: str) -> int:
    return int(text) if len(text) == 4 else 1969 + (int(text) - 69) % 100


def _month(text: str) -> int:
    return int(text) if text.isdigit() else _MONTHS.split().index(text[:3]) + 1


def _second(text: str) -> float:
    return float(text.replace(",", "."))


def _zone(text: str) -> int:
    return 3600 * int(text[:3]) + 60 * int(text[0] + (text[3:].lstrip(":") or "0"))
