"""The commands and their options. Heavy imports wait until a command runs, to keep --help quick."""

import gc
import os
from enum import StrEnum
from typing import Annotated

import typer

from svmtune import __version__

_INTERRUPTED = 130

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)

SearchName = StrEnum("SearchName", ["npso", "pso", "grid", "random"])
ScaleName = StrEnum("ScaleName", ["auto", "standard", "minmax", "none"])


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"svmtune {__version__}")
        raise typer.Exit


@app.callback()
def _svmtune(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find the best SVM for a data set."""


@app.command()
def tune(
    data: Annotated[
        str,
        typer.Argument(
            metavar="DATA",
            help="A CSV or LIBSVM file, plain or gzipped; or sample:digits, sample:wine or "
            "sample:breast-cancer.",
        ),
    ],
    test: Annotated[
        str | None, typer.Option(metavar="FILE", help="Score the tuned model on this file.")
    ] = None,
    target: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="A CSV's label column, by name or position; by default the last."
        ),
    ] = None,
    kernel: Annotated[
        str,
        typer.Option(
            metavar="TEXT",
            help="rbf, linear, poly, sigmoid, laplacian, or a formula such as "
            "'exp(-gamma*norm1(x-y))'.",
        ),
    ] = "rbf",
    search: Annotated[
        SearchName, typer.Option(help="Nested swarms, one flat swarm, a grid or random draws.")
    ] = SearchName.npso,
    scale: Annotated[
        ScaleName, typer.Option(help="auto standardises unless the features share one range.")
    ] = ScaleName.auto,
    cv: Annotated[int, typer.Option(min=2, metavar="K", help="The number of folds.")] = 5,
    tol: Annotated[float, typer.Option(help="The solver's tolerance.")] = 1e-3,
    seed: Annotated[
        int, typer.Option(min=0, max=2**32 - 1, metavar="N", help="For the folds and the search.")
    ] = 0,
    n_jobs: Annotated[
        int | None, typer.Option(metavar="N", help="The number of threads; by default one a core.")
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Tune a classifier's C and kernel parameters by cross-validation."""
    from svmtune.cli import summary, terminal

    with terminal.plain_messages():
        # Imports make many objects and no garbage, so collecting during them only costs time.
        gc.disable()
        from svmtune.cli.tune import TuneOptions, run_tune

        gc.freeze()
        gc.enable()
        scaling = None if scale is ScaleName.none else scale.value
        options = TuneOptions(kernel, search.value, scaling, cv, tol, seed, n_jobs)
        result = run_tune(data, test, target, options)
    print(summary.as_json(result) if json else summary.as_text(result))


def main() -> None:
    try:
        app(prog_name="svmtune")
    except SystemExit as ending:
        if ending.code == _INTERRUPTED:
            os._exit(_INTERRUPTED)  # A normal exit would wait for a thread that is compiling.
        raise
    finally:
        gc.freeze()  # Or the interpreter spends a third of a second collecting on its way out.
