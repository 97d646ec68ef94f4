"""How values, columns, files and options are named in errors and warnings."""

import json
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from itertools import islice
from types import ModuleType


def quoted(text: str) -> str:
    """Make a file's text fit for a one-line message, with nothing that a terminal acts on."""
    shown = json.dumps(text if len(text) <= 40 else text[:37] + "...", ensure_ascii=False)
    return printable(shown)


NONE = object()  # For `option`: the value None, as opposed to no value.


def _as_keyword(name: str, value: object = None) -> str:
    if value is NONE or isinstance(value, bool):
        return f"{name}={None if value is NONE else value}"
    return name if value is None else f"{name}={json.dumps(value, ensure_ascii=False)}"


Spelling = Callable[[str, object], str]
_SPELLING: ContextVar[Spelling] = ContextVar("spelling", default=_as_keyword)


@contextmanager
def options_spelled_by(spelling: Spelling) -> Iterator[None]:
    """Change how `option` spells. The command does so, and nothing below it knows a flag."""
    token = _SPELLING.set(spelling)
    try:
        yield
    finally:
        _SPELLING.reset(token)


def option(name: str, value: object = None) -> str:
    """Spell an option, and any value for it, as the user would type them.

    >>> option("class_weight", "balanced")
    'class_weight="balanced"'
    """
    return _SPELLING.get()(name, value)


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def joined(parts: Iterable[str]) -> str:
    shown = ", ".join(islice(parts := iter(parts), 8))
    return f"{shown} and {rest:,} more" if (rest := sum(1 for _ in parts)) else shown


def listed(texts: Iterable[object]) -> str:
    return joined(quoted(str(text)) for text in texts)


def amount(value: float, digits: int = 3) -> str:
    """A number as people write it: with commas, and with an exponent only if it is extreme.

    >>> amount(9263.4), amount(0.012345), amount(-1.5e-9)
    ('9,260', '0.0123', '-1.5e-09')
    """
    text = f"{value:.{digits}g}"
    return f"{float(text):,.0f}" if 1000 <= abs(float(text)) < 1e15 else text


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


def import_extra(module: str, package: str) -> ModuleType:
    """A module of an optional library. The advice names the `package` that pip knows it by."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ValueError(f"this needs another library: pip install {package}") from error


def shown_column(name: str | int) -> str:
    return quoted(name) if isinstance(name, str) else str(name)
