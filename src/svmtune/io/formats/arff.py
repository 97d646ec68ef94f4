"""Weka's ARFF, through liac-arff."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from svmtune.io.formats.text import TextError
from svmtune.io.table import Row, Table, text_blocks
from svmtune.io.values import cell_text, import_extra, printable

# liac-arff cuts the fraction off an "integer", which Weka keeps, and knows no "date".
RETYPED = re.compile(r"""(?i)(\s*@attribute\s+(?:'.*'|".*"|\S+)\s+)(?:(integer)\s*|date\b.*\s*)""")


def read(source: str, lines: Iterator[str]) -> Table:
    arff = import_extra("arff", "arff")
    number = 0

    def counted_lines() -> Iterator[str]:
        nonlocal number
        for line in lines:
            number += 1
            if retyped := RETYPED.fullmatch(line):
                line = retyped[1] + ("numeric" if retyped[2] else "string")
            yield line.replace("\t", " ") if line.lstrip().startswith("@") else line

    @contextmanager
    def errors() -> Iterator[None]:
        try:
            yield
        except arff.ArffException as error:
            cause = printable(re.sub(r",? (at|in) line %d", "", error.message)[:150]).rstrip(".")
            raise ValueError(f"line {number} is not valid ARFF ({cause}).") from None
        except TextError:
            raise
        except Exception as error:  # the library lets its own slips through
            raise ValueError(f"line {number} is not valid ARFF.") from error

    def rows() -> Iterator[Row]:
        with errors():
            for values in content["data"]:
                yield number, list(map(cell_text, values))

    with errors():
        content = arff.load(counted_lines(), return_type=arff.DENSE_GEN)
    names = [name.strip() for name, _ in content["attributes"]]
    text = frozenset(i for i, (_, kind) in enumerate(content["attributes"]) if type(kind) is list)
    return Table(source, "ARFF", names, len(names), text_blocks(rows(), len(names)), "line", text)
