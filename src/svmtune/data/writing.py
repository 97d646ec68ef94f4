"""Files that appear whole or not at all."""

import csv
import errno
import io
import os
import re
import secrets
import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import BinaryIO

PathLike = str | os.PathLike[str]
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NEGATIVE_NUMBER = re.compile(r"-[\d.,]*\d([eE][-+]?\d+)?")
_MARKS = frozenset(",;\t")


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Write beside the target, and put that in its place if all went well."""
    if is_stream(path):
        own = _own_output(path)
        with open(path if own is None else os.dup(own), "wb") as stream:  # noqa: PTH123
            yield stream
        return
    target = _real(path)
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
    target = _real(path)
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


def is_same_file(one: PathLike, other: PathLike) -> bool:
    """Tell whether two names lead to one file, or would once it is written."""
    first, second = (Path(os.path.realpath(path)) for path in (one, other))
    with suppress(OSError):
        return first == second or _same_inode(first.stat(), second.stat())
    return str(first).casefold() == str(second).casefold() and _ignores_case(first.parent)


def csv_text(rows: Iterable[Sequence[object]], separator: str = ",") -> str:
    """Return rows as a CSV in which no spreadsheet finds a formula, whichever mark it splits at."""
    text = io.StringIO()
    bare = csv.writer(text, delimiter=separator, lineterminator="\n")
    quoting = csv.writer(text, bare.dialect, quoting=csv.QUOTE_NONNUMERIC)
    for row in rows:
        has_marks = any(isinstance(cell, str) and not _MARKS.isdisjoint(cell) for cell in row)
        (quoting if has_marks else bare).writerow(map(spreadsheet_safe, row))
    return text.getvalue()


def plain_csv_text(rows: Iterable[Sequence[object]], separator: str) -> str:
    """Return what `csv_text` does, several times as fast, for rows whose texts `are_plain`."""
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue()


def are_plain(texts: Collection[str]) -> bool:
    return _MARKS.isdisjoint("".join(texts)) and all(spreadsheet_safe(t) is t for t in texts)


def spreadsheet_safe(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_formula and not _NEGATIVE_NUMBER.fullmatch(str(cell)) else cell


def _own_output(path: PathLike) -> int | None:
    """Return the descriptor of standard output or error, if the path leads to where that goes."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if _same_inode(Path(path).stat(), os.fstat(descriptor)):
                return descriptor
    return None


def _same_inode(one: os.stat_result, other: os.stat_result) -> bool:
    """Compare two files. On Windows, NUL, the console and pipes all have the inode 0."""
    return one.st_ino != 0 and os.path.samestat(one, other)


def _real(path: PathLike) -> Path:
    target = Path(os.path.realpath(path))
    if os.path.islink(target):  # noqa: PTH114 (Path.is_symlink raises for a name that is too long.)
        raise _unwritable(path, os.strerror(errno.ELOOP))
    return target


def _ignores_case(folder: Path) -> bool:
    with suppress(OSError), NamedTemporaryFile(prefix=".svmtune-", dir=folder) as probe:
        return (folder / Path(probe.name).name.upper()).exists()
    return False


def _draft_for(target: Path) -> Path:
    return target.parent / f".svmtune-{secrets.token_hex(6)}.part"


def _unwritable(path: PathLike, cause: str | None) -> OSError:
    return OSError(f"{os.fspath(path)} cannot be written: {str(cause).lower()}.")
