"""Errors and warnings that name their file."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType

from svmtune.files.data.values import printable


def warn(source: str, message: str) -> None:
    warnings.warn(f"{source}: {message}", stacklevel=2)


@contextmanager
def errors_naming(source: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from error


@contextmanager
def library_errors(kind: str) -> Iterator[None]:
    """A damaged file can make a format's library raise almost anything."""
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
