"""The two lines that Orange writes below a header: each column's type, and its flags."""

import re
from dataclasses import dataclass, replace

from svmtune.data.table import Row, Table

LINES = 3
# A list of values, set off by spaces, also declares categories.
_CATEGORIES = re.compile(r"d|discrete|\S+( \S+)+")
_OTHER_TYPES = {"", "c", "continuous", "s", "string", "text", "t", "time"}
_TARGET = {"class", "c"}
_ASIDE = {"meta", "m", "ignore", "i", "weight", "w"}


@dataclass(frozen=True)
class Declared:
    types: list[str]
    flags: list[set[str]]

    def applied_to(self, table: Table) -> Table:
        types, flags = self.types[: table.width], self.flags[: table.width]
        return replace(
            table,
            format=f"{table.format}, Orange's header",
            declared_text=frozenset(c for c, t in enumerate(types) if _CATEGORIES.fullmatch(t)),
            declared_targets=tuple(c for c, each in enumerate(flags) if each & _TARGET),
            declared_aside=frozenset(c for c, each in enumerate(flags) if each & _ASIDE),
        )


def declared(source: str, rows: list[Row]) -> Declared | None:
    """Return what a file's first filled rows declare, if they are Orange's."""
    by_line = dict(rows)
    names, types, cells = (by_line.get(line + 1, []) for line in range(LINES))
    # A flag such as "unit=kg" is only a remark.
    flags = [{word for word in re.split(r"(?<!\\) ", c) if word and "=" not in word} for c in cells]
    words = set().union(*flags)
    is_well_formed = (
        len(flags) <= len(types) == len(names)
        and all(each in _OTHER_TYPES or _CATEGORIES.fullmatch(each) for each in types)
        and not {"d", "discrete", *_OTHER_TYPES}.isdisjoint(filter(None, types))
        and words <= _TARGET | _ASIDE
    )
    # Single letters may be data, unless the file is named as Orange's and some flags are blank.
    is_named_so = source.lower().removesuffix(".gz").endswith(".tab")
    is_plain = any(len(word) > 1 for word in words) or (
        is_named_so and sum(map(bool, flags)) < len(names)
    )
    return Declared(types, flags) if is_well_formed and is_plain else None
