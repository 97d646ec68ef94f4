"""What one cell means, and how it and its file are named in a message."""

import json
import math
import re
import shlex
import unicodedata
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, time
from importlib import import_module
from itertools import islice
from types import ModuleType

GAPS = {"", "?", "na", "n/a", "#n/a", "<na>", "nan", "null"}
EXACT_INTEGER_LIMIT = 2**53  # from here on, different whole numbers share one float
GROUPED = {  # by decimal mark: a number with thousands separators
    mark: re.compile(rf"([-+]?[1-9]\d?\d?([{other}'\s])\d{{3}}(?:\2\d{{3}})*)([{mark}]\d*)?")
    for mark, other in (".,", ",.")
}
CURRENCY = (
    r"[A-Z]{0,2}\$|[¢£¥฿\u20a0-\u20c0\uffe1\uffe5]|AUD|CAD|CHF|CNY|EUR|GBP|INR|JPY|USD|kr\.?|zł"
)
DIGITS = r"[.,]?\d[\d.,'\s]*+"
AMOUNTS = [
    re.compile(rf"(?P<sign>[-+(]?)(?P<unit>{CURRENCY})\s*+(?P<rest>[-+(]?{DIGITS}\)?|-)"),
    re.compile(rf"(?P<sign>[-+(]?)(?P<rest>{DIGITS})(?P<unit>%|{CURRENCY})\)?"),
]


def as_number(text: str) -> float | None:
    try:
        return None if "_" in text else float(text)  # float() alone reads "1_2" as 12
    except ValueError:
        return None


def split_unit(text: str) -> tuple[str, str]:
    """Return a percentage or a sum of money without its unit, and the unit, which may be empty.

    >>> split_unit("12.5 %"), split_unit("($1,200)"), split_unit("7")
    (('12.5', '%'), ('-1,200', '$'), ('7', ''))
    """
    text = text.replace("\N{MINUS SIGN}", "-")
    amount = AMOUNTS[0].fullmatch(text) or AMOUNTS[1].fullmatch(text)
    if not amount or text.count("(") != text.count(")"):
        return text, ""
    # Accountants put a loss in brackets, and write a dash for zero.
    number = (amount["sign"] + amount["rest"]).replace("(", "-").rstrip(")").rstrip()
    return "0" if number == "-" else number, amount["unit"]


def as_written_number(text: str, decimal: str) -> float | None:
    """Read a number as people write it, with the given decimal mark and perhaps a unit."""
    text = split_unit(text)[0]
    if grouped := GROUPED[decimal].fullmatch(text):
        text = text.replace(grouped[2], "")
    if decimal == "," and "." in text:
        return None
    return as_number(text.replace(decimal, "."))


def is_number(text: str) -> bool:
    return any(as_written_number(text, mark) is not None for mark in ".,") and not is_gap(text)


def is_gap(text: str) -> bool:
    return text.lower() in GAPS


def is_word(text: str) -> bool:
    return not is_gap(text) and not is_number(text)


def is_finite(text: str) -> bool:
    number = as_number(text)
    return number is not None and math.isfinite(number)


def meaning(text: str) -> float | str:
    """Return a key shared by "1" and "1.0", and by the two ways to encode an accent."""
    number = as_number(text)
    if number is not None and abs(number) < EXACT_INTEGER_LIMIT:
        return number
    return unicodedata.normalize("NFC", text)


def likeness(text: str) -> float | str:
    """Return a key shared by spellings that differ in case, letter width or a closing full stop."""
    return meaning(unicodedata.normalize("NFKC", text).removesuffix(".").casefold())


def cell_text(value: object) -> str:
    """Spell a value of a typed format as a CSV would."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, datetime) and value.time() == time() and value.tzinfo is None:
        value = value.date()  # Sheets have no other way to hold a date.
    if isinstance(value, float) and value.is_integer() and abs(value) < EXACT_INTEGER_LIMIT:
        return f"{value:.0f}"
    return "" if value is None else str(value).strip()


def quoted(text: str) -> str:
    """Make a file's text fit for a one-line message, with nothing that a terminal acts on."""
    shown = json.dumps(text if len(text) <= 40 else text[:37] + "...", ensure_ascii=False)
    return printable(shown)


def flag(name: str, value: str | int) -> str:
    """Spell an option so that it can be copied from a message into a shell."""
    if isinstance(value, int):
        return f"{name} {value}"
    if not value.isprintable() or len(value) > 200:
        return f"{name} with that text"
    return f"{name} {shlex.quote(value)}" if re.search(r'["$`\\!]', value) else f'{name} "{value}"'


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def joined(parts: Iterable[str]) -> str:
    shown = ", ".join(islice(parts := iter(parts), 8))
    return f"{shown} and {rest:,} more" if (rest := sum(1 for _ in parts)) else shown


def listed(texts: Iterable[object]) -> str:
    return joined(quoted(str(text)) for text in texts)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def warn(source: str, message: str) -> None:
    warnings.warn(f"{source}: {message}", stacklevel=2)


def warn_of_empty(source: str, unit: str, lines: Sequence[int]) -> None:
    if lines:
        places = f"{unit}{'s' * (len(lines) > 1)} {joined(map(str, lines))}"
        warn(source, f"{counted(len(lines), 'empty row')} got no prediction: {places}.")


@contextmanager
def errors_naming(source: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from error


@contextmanager
def library_errors(kind: str) -> Iterator[None]:
    """Turn whatever a format's library raises on a damaged file into a ValueError."""
    try:
        yield
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            raise ValueError(unreadable(error)) from error
        cause = printable(str(error).partition("\n")[0][:150]) or type(error).__name__
        raise ValueError(f"this is not a valid {kind} file ({cause}).") from error


def unreadable(error: OSError) -> str:
    cause = "it is a folder" if isinstance(error, IsADirectoryError) else error.strerror
    return f"the file cannot be read ({str(cause).lower()})."


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise ValueError(f'this needs an extra: pip install "svmtune[{extra}]".') from error
