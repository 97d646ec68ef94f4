"""From a path to lines of text."""

import gzip
import io
import zlib
from pathlib import Path

NOT_TEXT = "it is binary, packed or in another encoding. Save it as UTF-8 CSV or LIBSVM text."


def read_lines(source: str) -> list[str]:
    """Return the lines of a plain or gzipped file, with every kind of line end as a newline."""
    try:
        content = Path(source).read_bytes()
        if source.lower().endswith(".gz"):
            content = gzip.decompress(content)
        text = content.decode("utf-8-sig")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"this is not a valid gzip file ({error}).") from None
    except OSError as error:
        cause = "it is a folder" if isinstance(error, IsADirectoryError) else error.strerror
        raise ValueError(f"the file cannot be read ({str(cause).lower()}).") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8 text: {NOT_TEXT}") from None
    if "\0" in text:
        raise ValueError(f"the file holds NUL bytes: {NOT_TEXT}")
    if not text or text.isspace():
        raise ValueError("the file is empty.")
    return io.StringIO(text, newline=None).readlines()
