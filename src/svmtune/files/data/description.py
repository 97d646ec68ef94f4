"""One line on how a table was understood."""

import numpy as np

from svmtune.files.data.notation import Notation
from svmtune.files.data.schema import Column, Schema
from svmtune.files.data.table import Table, shown_column
from svmtune.files.data.values import counted, joined, quoted


def describe(
    table: Table, notation: Notation, target: int, schema: Schema, X: np.ndarray, notes: list[str]
) -> str:
    parts = [table.format]
    if table.format.startswith("CSV") or notation.decimal != ".":
        parts.append(f"decimal mark {quoted(notation.decimal)}")
    if not (table.ends_in_labels and target == table.width - 1):
        name = table.name(target)
        parts.append(f"target {quoted(name)}" if isinstance(name, str) else f"target column {name}")
    if schema.categories:
        names = joined(shown_column(schema.feature_name(i)) for i in schema.categories)
        parts.append(f"{counted(len(schema.categories), 'text column')} ({names})")
    if n_gaps := int(np.isnan(X).sum()):
        parts.append(counted(n_gaps, "gap"))
    if schema.groups:
        parts.append(f"groups from column {_shown(schema.groups)}")
    if ignored := [_shown(column) for column in schema.ignored if column.name != ""]:
        parts.append(f"{counted(len(ignored), 'column')} ignored ({joined(ignored)})")
    return ", ".join(parts + notes)


def _shown(column: Column) -> str:
    return shown_column(column.name or column.position + 1)
