"""The commands. Heavy imports wait until one runs, to keep --help quick."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated

import typer

from svmtune import __version__
from svmtune.cli.options import (
    Columns,
    Cutoff,
    Discover,
    Evaluating,
    ExportFormat,
    Imaging,
    Notation,
    Outputs,
    Searching,
    Tune,
    spread_groups,
    typer_option,
)

_INTERRUPTED = 130

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)

_DATA_HELP = (
    "A CSV, TSV, xlsx, Parquet, ARFF, LIBSVM, npy, npz or IDX file; a folder with a subfolder of "
    "images for each class; or sample:digits, sample:wine, sample:breast-cancer or sample:diabetes."
)
Data = Annotated[str, typer.Argument(metavar="DATA", help=_DATA_HELP)]
ModelFile = Annotated[
    str, typer.Argument(metavar="MODEL", help="A file from tune -o or discover -o.")
]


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
@spread_groups
def tune(
    data: Data,
    outputs: Outputs,
    method: Tune,
    searching: Searching,
    notation: Notation,
    columns: Columns,
    imaging: Imaging,
) -> None:
    """Learn or tune a kernel, and tune C, by cross-validation."""
    _search(data, outputs, method, searching, notation, columns, imaging)


@app.command()
@spread_groups
def discover(
    data: Data,
    outputs: Outputs,
    method: Discover,
    searching: Searching,
    notation: Notation,
    columns: Columns,
    imaging: Imaging,
) -> None:
    """Search for a kernel formula that beats the learned and the classic kernels."""
    _search(data, outputs, method, searching, notation, columns, imaging)


@app.command()
@spread_groups
def predict(
    model: ModelFile,
    data: Annotated[
        list[str],
        typer.Argument(
            metavar="DATA", help="A data file. For a model of images, any image files or folders."
        ),
    ],
    *,
    output: Annotated[
        str | None,
        typer_option("FILE", "Text, or .csv, .tsv, .xlsx or .parquet.", "--output", "-o"),
    ] = None,
    keep: Annotated[
        list[str] | None, typer_option("COLUMN", "Put a column, such as an id, first. Repeatable.")
    ] = None,
    probabilities: Annotated[
        bool, typer_option(None, "Print a CSV with each class's probability.", "--probabilities")
    ] = False,
    interval: Annotated[
        float | None,
        typer_option(
            "LEVEL", "Print a CSV with bounds that hold this share of true values, such as 0.9."
        ),
    ] = None,
    paths: Annotated[
        bool, typer_option(None, "Print a CSV with each image's path first.", "--paths")
    ] = False,
    cutoff: Cutoff,
    notation: Notation,
) -> None:
    """Print a prediction for each row or image."""
    from svmtune.cli.terminal import plain_messages

    with plain_messages():
        with _quick_imports():
            from svmtune.cli.files import read_options
            from svmtune.cli.predict import run_predict
        reading = replace(read_options(notation), keep=tuple(keep or ()))
        run_predict(model, data, output, probabilities, interval, paths, cutoff, reading)


@app.command()
@spread_groups
def explain(
    model: ModelFile,
    data: Annotated[str, typer.Argument(metavar="DATA", help="A data file.")],
    *,
    output: Annotated[
        str | None,
        typer_option(
            "FILE", "Write every contribution: .csv, .tsv, .xlsx or .parquet.", "--output", "-o"
        ),
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer_option("COLUMN", "Name each row by a column, such as an id. Repeatable."),
    ] = None,
    of: Annotated[str | None, typer_option("NAME", "The class or the target to explain.")] = None,
    notation: Notation,
) -> None:
    """Say how much each column adds to each row's prediction."""
    from svmtune.cli.terminal import plain_messages

    with plain_messages():
        with _quick_imports():
            from svmtune.cli.explain import run_explain
            from svmtune.cli.files import read_options
        run_explain(
            model, data, output, of, replace(read_options(notation), keep=tuple(keep or ()))
        )


@app.command()
@spread_groups
def evaluate(
    model: ModelFile,
    data: Annotated[str, typer.Argument(metavar="DATA", help="A data file with the true targets.")],
    options: Evaluating,
    cutoff: Cutoff,
    notation: Notation,
) -> None:
    """Score a saved model on new data."""
    from svmtune.cli.terminal import plain_messages

    with plain_messages():
        with _quick_imports():
            from svmtune.cli.files import read_options
            from svmtune.cli.saved import run_evaluate
        run_evaluate(model, data, options, cutoff, read_options(notation))


@app.command()
def info(
    model: ModelFile,
    json: Annotated[bool, typer_option(None, "Print it as JSON.", "--json")] = False,
) -> None:
    """Say what a saved model was trained on, and how."""
    from svmtune.cli.terminal import plain_messages

    with plain_messages():
        with _quick_imports():
            from svmtune.cli.saved import run_info
        run_info(model, json)


@app.command()
def export(
    model: ModelFile,
    to: Annotated[ExportFormat, typer_option(None, "The format.")],
    output: Annotated[str, typer_option("PATH", "Where to write it.", "--output", "-o")],
) -> None:
    """Write a model for LIBSVM, for an ONNX runtime, or as C."""
    from svmtune.cli.terminal import plain_messages, printable

    with plain_messages():
        from svmtune.cli.files import check_outputs
        from svmtune.exports.export import export_model
        from svmtune.exports.libsvm_model import COMPANIONS
        from svmtune.store.model_file import read_record

        endings = COMPANIONS if to is ExportFormat.libsvm else ()
        check_outputs([output, *(output + ending for ending in endings)], [model])
        for path in export_model(read_record(model).model, output, to.value):
            print(printable(path))


def _search(
    data: str,
    outputs: Outputs,
    method: Tune | Discover,
    searching: Searching,
    notation: Notation,
    columns: Columns,
    imaging: Imaging,
) -> None:
    from svmtune.cli.terminal import plain_messages

    with plain_messages():
        with _quick_imports():
            from svmtune.cli.files import read_options
            from svmtune.cli.search import run_search
        run_search(data, read_options(notation, columns), imaging, method, searching, outputs)


@contextmanager
def _quick_imports() -> Iterator[None]:
    """Imports make many objects and no garbage, so collecting during them only costs time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def main() -> None:
    try:
        app(prog_name="svmtune")
    except SystemExit as ending:
        if ending.code == _INTERRUPTED:
            sys.stdout.flush()
            os._exit(_INTERRUPTED)  # A normal exit would wait for a thread that is compiling.
        raise
    finally:
        gc.freeze()  # Or the interpreter spends a third of a second collecting on its way out.
