"""Files that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Write beside the target, and put that in its place if all went well."""
    if is_stream(path):
        own = _own_output(path)
        with open(path if own is None else os.dup(own), "wb") as stream:  # noqa: PTH123
            yield stream
        return
    target = Path(path).resolve()
    draft = _draft_for(target)
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise _unwritable(path, error.strerror) from error
    finally:
        if draft.exists():
            draft.unlink()


def check_writable(path: PathLike) -> None:
    """Raise before the work if its result could not be written."""
    target = Path(path).resolve()
    if os.path.isdir(target):  # noqa: PTH112 (Path.is_dir raises for a name that is too long.)
        raise _unwritable(path, "it is a folder")
    try:
        if not is_stream(path):
            (draft := _draft_for(target)).touch(exist_ok=False)
            draft.unlink()
    except OSError as error:
        raise _unwritable(path, error.strerror) from error


def is_stream(path: PathLike) -> bool:
    """Tell a pipe or a device, which must be written to and never replaced."""
    return Path(path).is_char_device() or Path(path).is_fifo() or _own_output(path) is not None


def spreadsheet_safe(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell


def _own_output(path: PathLike) -> int | None:
    """Return the descriptor of standard output or error, if the path leads to where that goes."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(Path(path).stat(), os.fstat(descriptor)):
                return descriptor
    return None


def _draft_for(target: Path) -> Path:
    return target.parent / f".svmtune-{secrets.token_hex(6)}.part"


def _unwritable(path: PathLike, cause: str | None) -> OSError:
    return OSError(f"{os.fspath(path)} cannot be written: {str(cause).lower()}.")
