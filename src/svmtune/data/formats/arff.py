"""Weka's ARFF, through liac-arff, with each line first rewritten in the dialect that it knows."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from svmtune.data.formats.text import TextError
from svmtune.data.table import Row, Table, text_blocks
from svmtune.data.values import as_number, cell_text
from svmtune.messages import import_extra, printable, warn

QUOTED = r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+\""""
# A percent sign that ends a bare value, as in {5%,10%}, starts no comment.
COMMENT = re.compile(rf"""({QUOTED})|(?<![^\s'"}}])%.*|%\s++[^,}}].*""")
BLANKS = re.compile(rf"({QUOTED})|(?<![\s,{{])\s++(?![,}}])")
ATTRIBUTE = re.compile(rf"(?i)@attribute\s++({QUOTED}|[^\s{{]++)\s*+(.*)")
WEIGHT = re.compile(r"\{\s*+([^\s,{}]++)\s*+\}$")


def read(source: str, lines: Iterator[str]) -> Table:
    arff = import_extra("arff", "liac-arff")
    number = 0

    def plain_lines() -> Iterator[str]:
        nonlocal number
        in_data = is_weighted = False
        for line in lines:
            number += 1
            line = (COMMENT.sub(r"\1", line) if "%" in line else line).strip()
            if not in_data:
                in_data = line.lower().startswith("@data")
                yield _declaration(line)
                continue
            if (weight := WEIGHT.search(line, 1)) and as_number(weight[1]) is not None:
                line = line[: weight.start()].rstrip().removesuffix(",")
                if not is_weighted and as_number(weight[1]) != 1:
                    is_weighted = True
                    warn(source, f"the rows' weights, as on line {number}, were ignored.")
            yield line if line.startswith("{") else _with_commas(line)

    @contextmanager
    def errors() -> Iterator[None]:
        try:
            yield
        except arff.ArffException as error:
            cause = printable(re.sub(r",? (at|in) line %d", "", error.message)[:150]).rstrip(".")
            raise ValueError(f"line {number} is not valid ARFF ({cause}).") from None
        except (TextError, Warning):
            raise
        except Exception as error:  # the library lets its own slips through
            raise ValueError(f"line {number} is not valid ARFF.") from error

    def rows() -> Iterator[Row]:
        with errors():
            for values in content["data"]:
                yield number, list(map(cell_text, values))

    with errors():
        content = arff.load(plain_lines(), return_type=arff.DENSE_GEN)
    names = [name.strip() for name, _ in content["attributes"]]
    nominal = {i: kind for i, (_, kind) in enumerate(content["attributes"]) if type(kind) is list}
    two_valued = frozenset(column for column, values in nominal.items() if len(values) == 2)
    blocks = text_blocks(rows(), len(names))
    return Table(source, "ARFF", names, len(names), blocks, "line", frozenset(nominal), two_valued)


def _declaration(line: str) -> str:
    """Rewrite a line of the header.

    liac-arff knows no ranges and no dates, and cuts off an integer's fraction, which Weka keeps.
    """
    if line.lower().startswith("@relation"):
        return "@relation data"
    if not (attribute := ATTRIBUTE.fullmatch(line)):
        return line
    name, kind = attribute.groups()
    if kind.startswith("{"):
        kind = _with_commas(kind) if kind.endswith("}") else "unclosed"
    elif re.fullmatch(r"(?i)(integer|real|numeric)\s*([\[(].*)?", kind):
        kind = "numeric"
    elif re.match(r"(?i)date\b", kind):
        kind = "string"
    return f"@attribute {name} {kind}"


def _with_commas(values: str) -> str:
    """Put a comma where only spaces or tabs part two values."""
    return BLANKS.sub(lambda found: found[1] or ",", values)
