"""What the user can say about a data file."""

from dataclasses import dataclass

from svmtune.files.data.values import quoted

SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class ReadOptions:
    """Each field is a flag of the command. A column is a name, or a position from 1 or -1."""

    target: str | None = None
    ignore: tuple[str, ...] = ()
    groups: str | None = None
    text: tuple[str, ...] = ()  # columns of categories, whatever they look like
    missing: tuple[str, ...] = ()  # further spellings of a gap
    separator: str | None = None
    decimal: str | None = None
    header: int | None = None  # the header's line; 0 if there is none
    encoding: str | None = None
    sheet: str | None = None
    labels: str | None = None  # a file of labels for an IDX, npy or npz file
    test_labels: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f'--decimal is "." or ",", not {quoted(str(self.decimal))}.')
        if self.header is not None and self.header < 0:
            raise ValueError("--header is a line number, or 0 for a file without a header.")
        if (mark := self.delimiter) is not None and (len(mark) != 1 or mark in '"\r\n'):
            raise ValueError(f'--separator is one character, "tab" or "space", not {quoted(mark)}.')

    @property
    def delimiter(self) -> str | None:
        return SEPARATOR_NAMES.get(self.separator or "", self.separator)
