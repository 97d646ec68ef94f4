"""Everything that goes to standard error: progress, warnings and errors."""

import io
import re
import shlex
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Column

from svmtune import messages

BAD_INPUT = 2
# The options whose flag is not the library's name for them.
_FLAGS = {
    "pos_label": "--positive",
    "return_out_of_fold": "--out-of-fold",
}

_TAKE_OUR_WORDS = ("kernel", "solver", "device", "class_weight")  # They need no quotes.


def printable(text: object) -> str:
    """Spell out control characters, so that a file's text cannot steer the terminal."""
    return messages.printable(str(text))


@contextmanager
def plain_messages() -> Iterator[None]:
    """Print one line for each warning, and one line with exit status 2 for bad input.

    Messages that name an option spell it as a flag.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Redirected, Windows would write its own code page, which lacks most letters.
            encoding = None if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    with warnings.catch_warnings(), messages.options_spelled_by(as_flag):
        warnings.showwarning = lambda message, *_, **__: _say("Warning", message)
        try:
            yield
        except BrokenPipeError:
            raise  # The reader has left, as `head` does, and Typer ends quietly.
        except OSError as error:
            _say("Error", f"{error.filename}: {error.strerror}." if error.filename else error)
            raise typer.Exit(BAD_INPUT) from None
        except (ValueError, MemoryError) as error:
            _say("Error", str(error) or "Out of memory.")
            raise typer.Exit(BAD_INPUT) from None


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a function of (text, done, total). Off a terminal, nothing is drawn."""
    console = Console(stderr=True)
    text = TextColumn(
        "{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1)
    )
    columns = SpinnerColumn(), BarColumn(bar_width=16), TimeElapsedColumn(), text
    with Progress(
        *columns, console=console, transient=True, expand=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("measuring distances", total=None)
        yield lambda words, done, total: bar.update(
            task, description=words, completed=done, total=total
        )


def _say(kind: str, message: object) -> None:
    print(f"{kind}: {printable(message)}", file=sys.stderr)


def as_flag(name: str, value: object = None) -> str:
    """Spell an option as a flag, which can be copied from a message into a shell."""
    flag = _FLAGS.get(name, "--" + name.replace("_", "-"))
    if value is None:
        return flag
    if value is messages.NONE:
        return f"{flag} none"
    if value is False:
        return "--no-" + flag.removeprefix("--")
    if (name, value) == ("cv", "leave-one-out"):
        return "--leave-one-out"
    if not isinstance(value, str) or name in _TAKE_OUR_WORDS:
        return f"{flag} {value}"
    if not value.isprintable() or len(value) > 200:
        return f"{flag} with that text"
    return f"{flag} {shlex.quote(value)}" if re.search(r'["$`\\!]', value) else f'{flag} "{value}"'
