"""From options to the files that a command reads and writes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from svmtune.cli.options import Columns, Notation
from svmtune.files.data.options import ReadOptions
from svmtune.files.writing import check_writable


def read_options(*groups: Notation | Columns) -> ReadOptions:
    given: dict[str, Any] = {
        name: value for group in groups for name, value in vars(group).items() if value is not None
    }
    given |= {name: tuple(value) for name, value in given.items() if isinstance(value, list)}
    return ReadOptions(**given)


def check_outputs(outputs: Sequence[str | None], inputs: Sequence[str | None]) -> None:
    """Before any work: each can be written, and would overwrite no input and no other output."""
    taken = {Path(path).resolve() for path in inputs if path}
    for path in (path for path in outputs if path is not None):
        check_writable(path)
        if Path(path).resolve() in taken and not Path(path).is_char_device():
            raise ValueError(f"{path} is named twice, so writing it would destroy the other file.")
        taken.add(Path(path).resolve())
