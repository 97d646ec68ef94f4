"""Lines of text, and the CSV and TSV files that are made of them."""

import csv
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from itertools import chain, islice
from typing import IO, Any

from svmtune.io.header import table_from_rows
from svmtune.io.schema import Schema
from svmtune.io.table import ReadOptions, Row, Table
from svmtune.io.values import quoted, unreadable

NOT_TEXT = "it is binary, packed or in another encoding. Give --encoding, such as cp1252 or utf-16."

# The comma loses a tie with the first two, between which it is a decimal mark.
SEPARATORS = "\t;,|"
SEP_LINE = re.compile(r'"?sep=([^"\n])"?[;,\s]*', re.IGNORECASE)  # Excel's convention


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


def read_csv(
    source: str, lines: Iterator[str], options: ReadOptions, schema: Schema | None
) -> Table:
    head = list(islice(lines, 100))
    if declared := SEP_LINE.fullmatch(head[0]):
        head[0] = "\n"
    separator = options.delimiter or (declared[1] if declared else _steadiest_separator(head))
    rows = _rows(chain(head, lines), separator)
    return table_from_rows(source, f"CSV, separator {quoted(separator)}", rows, options, schema)


def _steadiest_separator(head: list[str]) -> str:
    unquoted = [re.sub(r'"[^"]*"', "x", line).strip() for line in head]

    def lines_in_agreement(mark: str) -> int:
        counts = Counter(line.count(mark) for line in unquoted if mark in line)
        return max(counts.values(), default=0)

    best = max(SEPARATORS, key=lines_in_agreement)
    return best if lines_in_agreement(best) else ","


def _rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            # An open quote in the last cell swallows whole rows and leaves the width right.
            if reader.line_num > line and row[-1].partition("\n")[2].count(separator) >= max(
                1, len(row) - 1
            ):
                raise ValueError(f"line {line} runs into the next: a quote may be left open.")
            yield line, list(map(str.strip, row))
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line} is not valid CSV ({error}).") from None
