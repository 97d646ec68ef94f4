"""Whether a CSV's first row is a header, and which column is the target."""

import re
import warnings
from collections import Counter
from collections.abc import Collection

from svmtune.files.csv_table import Table
from svmtune.files.values import is_number_with_comma, is_word, listed, quoted

INDEX_NAMES = ("", "Unnamed: 0")  # as pandas writes an index, and after one more round trip
NUMERIC_HEADER = "holds only numbers but was taken for a header; if it is data, add a header."


def locate_target(table: Table, target: str | None) -> tuple[int, bool]:
    """Return the target's column and whether the first row is a header."""
    column = table.width - 1
    if target is not None:
        target = target.strip()
        is_position = re.fullmatch(r"[-+]?\d{1,9}", target) is not None
        if target in table.first_row:
            named = table.first_row.index(target)
            if (is_word(target) and not _recurs(table, named)) or has_header(table, named):
                return named, True
        if not is_position or not 1 <= abs(int(target)) <= table.width:
            raise ValueError(
                f"there is no column {quoted(target)}: line {table.first_line} holds "
                f"{listed(table.first_row)}. Give --target a name from the header, or a position "
                f"from 1 to {table.width}."
            )
        column = int(target) - 1 if int(target) > 0 else table.width + int(target)
    return column, has_header(table, column)


def has_header(table: Table, target: int, classes: Collection[str] = ()) -> bool:
    label = table.first_row[target]
    features = [table.first_row[column] for column in feature_columns(table, target, True)]
    if features and all(map(_is_name, features)):
        return True
    counts_from_zero = features == _counting(len(features))
    if not is_word(label):
        # Two features of 0 and 1 are common in data, so then the label must fit the count too.
        cells = table.first_row[1:] if table.first_row[0] in INDEX_NAMES else table.first_row
        return cells == _counting(len(cells)) or (counts_from_zero and len(features) > 2)
    if label in classes or _recurs(table, target):
        return False
    if counts_from_zero or any(map(_is_name, features)):
        return True
    raise ValueError(
        f"line {table.first_line} could be a header or data: it has no feature names, but "
        f"{quoted(label)} labels no other row. If it is a header, give that name to --target; "
        "if not, add a header."
    )


def feature_columns(table: Table, target: int, header: bool) -> list[int]:
    start = 1 if header and table.first_row[0] in INDEX_NAMES else 0
    return [column for column in range(start, table.width) if column != target]


def check_names(table: Table, source: str) -> None:
    names = table.first_row
    only_numbers = not any(map(is_word, names))
    if "" in names[1:]:
        raise ValueError(f"line {table.first_line}: column {names.index('', 1) + 1} has no name.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        advice = f" The line {NUMERIC_HEADER}" * only_numbers
        raise ValueError(
            f"line {table.first_line}: duplicate column names: {listed(repeated)}.{advice}"
        )
    if only_numbers:
        warnings.warn(f"{source}: line {table.first_line} {NUMERIC_HEADER}", stacklevel=2)


def _is_name(cell: str) -> bool:
    return is_word(cell) and not is_number_with_comma(cell)


def _counting(length: int) -> list[str]:
    return [str(number) for number in range(length)]


def _recurs(table: Table, column: int) -> bool:
    cell = table.first_row[column]
    return any(cells[column] == cell for _, cells in table.rows(skip_first=True))
