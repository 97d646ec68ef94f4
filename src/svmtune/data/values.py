"""What one cell means."""

import math
import re
import unicodedata
from datetime import datetime, time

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
# "(1)" numbers an item. A closing minus needs decimals: "2-" may be a grade, "18-" an age band.
BARE_LOSS = re.compile(rf"\((?!\d\))\s*+({DIGITS})\)|(\d[\d.,'\s]*[.,]\d+)-")
SMALL_LOSS = re.compile(r"\([0-9]\)")  # So this is a loss only beside other amounts.
# No number or gap starts with one of these, unless its currency is a dollar such as "R$".
WORD_INITIALS = "BDFHKLMOPQRSTVWXYZabcdefghjlmopqrstuvwxy"
WITH_POINT = re.compile(r"(-?\d+)\.0")
ODD_SPACE = re.compile("[\xa0\u1680\u2000-\u200a\u202f\u205f\u3000]")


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
    if loss := BARE_LOSS.fullmatch(text):
        return "-" + (loss[1] or loss[2]).rstrip(), ""
    amount = AMOUNTS[0].fullmatch(text) or AMOUNTS[1].fullmatch(text)
    if not amount or text.count("(") != text.count(")"):
        return text, ""
    # Accountants put a loss in brackets, and write a dash for zero.
    number = (amount["sign"] + amount["rest"]).replace("(", "-").rstrip(")").rstrip()
    return "0" if number == "-" else number, amount["unit"]


def as_written_number(text: str, decimal: str) -> float | None:
    """Read a number as people write it, with the given decimal mark and perhaps a unit."""
    if text[:1] in WORD_INITIALS and "$" not in text:
        return None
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


def composed(text: str) -> str:
    """Return the text with each accent encoded in the usual way, and with plain spaces."""
    return text if text.isascii() else ODD_SPACE.sub(" ", unicodedata.normalize("NFC", text))


def meaning(text: str) -> float | str:
    """Return a key shared by "1" and "1.0", and by the ways to encode an accent or a space."""
    number = as_number(text)
    if number is not None and abs(number) < EXACT_INTEGER_LIMIT:
        return number
    return composed(text)


def spelling(text: str) -> str:
    """Return the key of a category or a label. Programs differ in how they write 1 and true.

    >>> [spelling(text) for text in ("1.0", "TRUE", "1.10", "07")]
    ['1', 'true', '1.10', '07']
    """
    if whole := WITH_POINT.fullmatch(text):
        return whole[1]
    return text.lower() if text.lower() in ("true", "false") else composed(text)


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
