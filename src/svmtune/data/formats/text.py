"""Text files of any encoding, plain or gzipped, as lines or as chunks of UTF-8."""

import codecs
import gzip
import io
import os
import zlib
from collections.abc import Generator, Iterator
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np

from svmtune.messages import option, quoted, unreadable

MAX_LINE = 100_000_000  # characters
BINARY = "the file is binary or packed, and in no format that svmtune reads."
CHUNK_BYTES = 2**13
PIPE_BYTES = 2**16


class TextError(ValueError):
    """The file gives no text, as opposed to text that a format's library rejects."""


def open_packed(source: str) -> IO[bytes]:
    opener: Any = gzip.open if source.lower().endswith(".gz") else open
    return opener(source, "rb")


class TextFile:
    """Text that can be read from its start any number of times, even from a pipe.

    Every kind of line end becomes a newline.
    """

    def __init__(self, source: str, encoding: str | None) -> None:
        self.source, self._encoding = source, encoding or "UTF-8"
        is_file = os.path.isfile(source)  # noqa: PTH113 (Path raises for a name that is too long.)
        # On macOS, /dev/stdin goes on where it was, even if it leads to a file.
        self._can_reopen = is_file and not source.startswith(("/dev/stdin", "/dev/fd/"))
        self.n_bytes = Path(source).stat().st_size if is_file else 0
        self._opened: list[Generator[bytes, None, None]] = []
        self._kept: list[bytes] = []  # what a pipe has given

    def close(self) -> None:
        for chunks in self._opened:
            chunks.close()

    def lines(self, *, is_last_time: bool = False) -> Iterator[str]:
        return chain.from_iterable(map(lines_of, self.chunks(is_last_time=is_last_time)))

    def chunks(
        self, size: int = CHUNK_BYTES, line: int = 1, *, is_last_time: bool = False
    ) -> Iterator[bytes]:
        """Yield whole lines from `line` on, about `size` bytes at a time."""
        parts, n_bytes, to_skip = [], 0, line - 1
        for part in self._parts(size, is_last_time):
            if to_skip:
                *skipped, part = part.split(b"\n", to_skip)
                to_skip -= len(skipped)
            if part and not to_skip:
                parts.append(part)
                n_bytes += len(part)
            if 2 * n_bytes > size:
                yield b"".join(parts)
                parts, n_bytes = [], 0
        if parts:
            yield b"".join(parts)

    def _parts(self, size: int, is_last_time: bool) -> Iterator[bytes]:
        if self._can_reopen:
            self._opened.append(_chunks(self.source, self._encoding, size))
            yield from self._opened[-1]
            return
        if not self._opened:
            self._opened.append(_chunks(self.source, self._encoding, PIPE_BYTES))
        place = 0
        while True:
            if place < len(self._kept):
                part = self._kept[place]
            elif not (part := next(self._opened[0], b"")):
                return
            elif not is_last_time:
                self._kept.append(part)
            place += 1
            yield part


def lines_of(chunk: bytes) -> Iterator[str]:
    return map(bytes.decode, io.BytesIO(chunk))


def count_lines(chunk: bytes) -> int:
    n_ends = np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n"))  # quicker than `count`
    return int(n_ends) + (chunk[-1:] not in b"\n")


def _chunks(source: str, encoding: str, size: int) -> Generator[bytes, None, None]:
    line, is_blank = 1, True
    begun: list[bytes] = []  # the start of a line
    try:
        for part in chain(_as_utf8(source, encoding, size), [None]):
            end = 0 if part is None else part.rfind(b"\n") + 1
            if part is not None and not end:
                begun.append(part)
                # The start of an endless line must be refused before it fills the memory.
                if b"\0" in part or len(begun) * size > MAX_LINE:
                    _check(b"".join(begun), line)
                continue
            chunk = b"".join([*begun, memoryview(part or b"")[:end]])
            begun = [(part or b"")[end:]]
            _check(chunk, line)
            if not chunk.isascii():  # Files that were joined each bring their mark.
                chunk = chunk.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")
            line += count_lines(chunk)
            is_blank = is_blank and not chunk.decode().strip()
            if chunk:
                yield chunk
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise TextError(f"this is not a valid gzip file ({error}).") from None
    except OSError as error:
        raise TextError(unreadable(error)) from None
    except UnicodeError as error:
        given = getattr(error, "object", b"")
        given = given if isinstance(given, bytes) else b""
        line += given.count(b"\n", 0, getattr(error, "start", 0))
        cause = _encoding_advice(encoding, given[: getattr(error, "start", 0) + 2**13])
        raise TextError(f"line {line} is not {encoding} text: {cause}") from None
    except LookupError:
        named = f"{option('encoding')} {quoted(encoding)}"
        raise TextError(f"{named} is not a known encoding.") from None
    if is_blank:
        raise TextError("the file is empty.")


def _as_utf8(source: str, encoding: str, size: int) -> Iterator[bytes]:
    with open_packed(source) as file:
        io.TextIOWrapper(io.BytesIO(), encoding)  # It refuses codecs that are not for text.
        is_utf8 = codecs.lookup(encoding).name == "utf-8"
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), True)
        while part := file.read(size):
            is_ready = is_utf8 and part.isascii() and b"\r" not in part
            if is_ready and decoder.getstate() == (b"", 0):
                yield part
            else:
                yield decoder.decode(part).encode()
        yield decoder.decode(b"", final=True).encode()


def _check(chunk: bytes, start: int) -> None:
    if b"\0" not in chunk and len(chunk) <= MAX_LINE:
        return
    for number, line in enumerate(lines_of(chunk), start):
        if "\0" in line:
            is_wide = number == 1 and set(line[1:8:2]) == {"\0"} and "\0" not in line[:8:2]
            cause = f"give {option('encoding', 'utf-16-le')}." if is_wide else BINARY
            raise TextError(f"line {number} holds NUL bytes: {cause}")
        if len(line) > MAX_LINE:
            raise TextError(f"line {number} is over the limit of {MAX_LINE:,} characters.")


def _encoding_advice(encoding: str, chunk: bytes) -> str:
    if chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and "16" not in encoding:
        return f"give {option('encoding', 'utf-16')}."
    if not codecs.lookup(encoding).name.startswith("utf-8"):
        return f"give its encoding, such as {option('encoding', 'utf-8')}."
    if b"\0" in chunk:
        return BINARY
    return f"give its encoding, such as {option('encoding', 'cp1252')}."
