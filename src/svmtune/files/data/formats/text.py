"""From a path to lines of text."""

import gzip
import zlib
from collections.abc import Generator
from typing import IO, Any

from svmtune.files.data.messages import unreadable
from svmtune.files.data.values import quoted

NOT_TEXT = "it is binary, packed or in another encoding. Give --encoding, such as cp1252 or utf-16."


class TextError(ValueError):
    """The file gives no text, as opposed to text that a format's library rejects."""


def open_packed(source: str, mode: str, encoding: str | None = None) -> IO[Any]:
    opener: Any = gzip.open if source.lower().endswith(".gz") else open
    return opener(source, mode, encoding=encoding)


def read_lines(source: str, encoding: str | None) -> Generator[str, None, None]:
    """Yield the lines of a plain or gzipped file, with every kind of line end as a newline."""
    encoding = encoding or "UTF-8"
    number, is_blank = 0, True
    try:
        with open_packed(source, "rt", encoding) as file:
            for number, line in enumerate(file, start=1):
                if "\0" in line:
                    raise TextError(f"line {number} holds NUL bytes: {NOT_TEXT}")
                line = line.removeprefix("\ufeff")
                is_blank = is_blank and not line.strip()
                yield line
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise TextError(f"this is not a valid gzip file ({error}).") from None
    except OSError as error:
        raise TextError(unreadable(error)) from None
    except UnicodeDecodeError as error:
        number += error.object.count(b"\n", 0, error.start) + 1  # text is decoded in chunks
        raise TextError(f"line {number} is not {encoding} text: {NOT_TEXT}") from None
    except LookupError:
        raise TextError(f"--encoding {quoted(encoding)} is not a known encoding.") from None
    if is_blank:
        raise TextError("the file is empty.")
