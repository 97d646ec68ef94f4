"""From lines of CSV to rows of cells."""

import csv
import re
from collections.abc import Iterator

# The comma comes last and so loses a tie: between semicolons it is a decimal mark.
SEPARATORS = "\t;,"


class Table:
    """Rows are split as they are asked for, since a string a cell takes many times the file."""

    def __init__(self, lines: list[str]) -> None:
        self._lines = lines
        opening = [re.sub(r'"[^"]*"', "x", line).strip() for line in lines[:100]]
        self._separator = max(SEPARATORS, key=lambda mark: sum(mark in line for line in opening))
        self.first_line, self.first_row = next(self._filled_rows(), (0, []))
        if not self.first_row:
            raise ValueError("every cell is empty.")
        while not self.first_row[-1]:
            self.first_row.pop()
        self.width = len(self.first_row)
        if self.width < 2:
            raise ValueError(
                f"line {self.first_line} has one cell. A CSV needs features and a label, separated "
                "by commas, semicolons or tabs, with no title above; LIBSVM text needs index:value."
            )

    def rows(self, skip_first: bool) -> Iterator[tuple[int, list[str]]]:
        """Yield each row's line number and its `width` cells."""
        for line, cells in self._filled_rows():
            if len(cells) < self.width or any(cells[self.width :]):
                raise ValueError(
                    f"line {line} has {len(cells)} cell{'s' * (len(cells) > 1)}, "
                    f"but line {self.first_line} has {self.width}."
                )
            if not (skip_first and line == self.first_line):
                yield line, cells[: self.width]

    def _filled_rows(self) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(self._lines, delimiter=self._separator, skipinitialspace=True)
        line = 1
        try:
            for row in reader:
                cells = list(map(str.strip, row))
                if any(cells):
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise ValueError(f"line {line} is not valid CSV ({error}).") from None
