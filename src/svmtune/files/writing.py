"""Files that appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Write beside the target, and put that in its place if all went well."""
    if Path(path).is_char_device() or Path(path).is_fifo():  # Such as /dev/stdout.
        with Path(path).open("wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    draft = _draft_for(target)
    try:
        with draft.open("xb") as file:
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
    """Find out now what would otherwise be found after the work."""
    target = Path(path).resolve()
    if os.path.isdir(target):  # noqa: PTH112 (Path.is_dir raises for a name that is too long.)
        raise _unwritable(path, "it is a folder")
    try:
        if target.is_file() or not target.exists():
            (draft := _draft_for(target)).touch(exist_ok=False)
            draft.unlink()
    except OSError as error:
        raise _unwritable(path, error.strerror) from error


def spreadsheet_safe(cell: object) -> object:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    return (
        f"'{cell}"
        if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS)
        else cell
    )


def _draft_for(target: Path) -> Path:
    return target.parent / f".svmtune-{secrets.token_hex(6)}.part"


def _unwritable(path: PathLike, cause: str | None) -> OSError:
    return OSError(f"{os.fspath(path)} cannot be written: {str(cause).lower()}.")
