"""CSV and TSV."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from svmtune.files.data.formats.grid import grid_table
from svmtune.files.data.options import ReadOptions
from svmtune.files.data.schema import Schema
from svmtune.files.data.table import Row, Table
from svmtune.files.data.values import quoted

# The comma loses a tie with the first two, between which it is a decimal mark.
SEPARATORS = "\t;,|"
SEP_LINE = re.compile(r'"?sep=([^"\n])"?[;,\s]*', re.IGNORECASE)  # Excel's convention


def read(source: str, lines: Iterator[str], options: ReadOptions, schema: Schema | None) -> Table:
    head = list(islice(lines, 100))
    if declared := SEP_LINE.fullmatch(head[0]):
        head[0] = "\n"
    separator = options.delimiter or (declared[1] if declared else _steadiest_separator(head))
    rows = _rows(chain(head, lines), separator)
    return grid_table(source, f"CSV, separator {quoted(separator)}", rows, options, schema)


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
