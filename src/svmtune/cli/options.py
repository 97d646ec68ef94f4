"""The commands' options, in groups that several commands share."""

import inspect
import shlex
from collections.abc import Callable
from dataclasses import dataclass, fields
from enum import StrEnum
from functools import wraps
from typing import Annotated, Any

import typer

SearchName = StrEnum("SearchName", ["npso", "pso", "grid", "random", "npso-paper", "pso-paper"])
SolverName = StrEnum(
    "SolverName", {"auto": "auto", "exact": "exact", "low_rank": "low-rank", "local": "local"}
)
ScaleName = StrEnum("ScaleName", ["auto", "standard", "minmax", "none"])
TaskName = StrEnum(
    "TaskName",
    {
        "auto": "auto",
        "classification": "classification",
        "regression": "regression",
        "one_class": "one-class",
    },
)
GrammarName = StrEnum("GrammarName", ["extended", "paper"])
ControllerName = StrEnum("ControllerName", ["rnn", "reinforce", "random"])
CalibrationName = StrEnum("CalibrationName", ["sigmoid"])
DeviceName = StrEnum("DeviceName", ["cpu", "cuda"])
FeatureName = StrEnum("FeatureName", ["pixels", "gabor"])
ExportFormat = StrEnum("ExportFormat", ["libsvm", "onnx", "c"])
# These name places on this machine, which a model or a page that is passed on should not show.
_LOCAL = ("labels", "test_labels", "checkpoint", "n_jobs", "memory_limit", "device", "cluster")
_IMPLIED = ("no_target",)


def typer_option(metavar: str | None, words: str, *names: str, **limits: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=words, **limits)


@dataclass(frozen=True)
class Notation:
    """How a file is written. The fields here and in `Columns` are those of `ReadOptions`."""

    target: Annotated[
        list[str] | None,
        typer_option(
            "COLUMN", "The column to predict, by name or position; by default the last. Repeatable."
        ),
    ] = None
    missing: Annotated[
        list[str] | None,
        typer_option("WORD", "A further spelling of a gap, such as -999. Repeatable."),
    ] = None
    separator: Annotated[str | None, typer_option("CHAR", "One character, tab or space.")] = None
    decimal: Annotated[
        str | None, typer_option("MARK", "The decimal mark: a point or a comma.")
    ] = None
    date_order: Annotated[
        str | None, typer_option("ORDER", "dmy or mdy, for dates such as 03/04/2021.")
    ] = None
    header: Annotated[int | None, typer_option("LINE", "The header's line, or 0 for none.")] = None
    encoding: Annotated[str | None, typer_option("NAME", "Of a text file; by default UTF-8.")] = (
        None
    )
    sheet: Annotated[str | None, typer_option("NAME", "The sheet of an xlsx file.")] = None


@dataclass(frozen=True)
class Columns:
    ignore: Annotated[
        list[str] | None, typer_option("COLUMN", "Leave a column out. Repeatable.")
    ] = None
    number: Annotated[
        list[str] | None,
        typer_option("COLUMN", "Read a column as numbers, and its words as gaps. Repeatable."),
    ] = None
    text: Annotated[
        list[str] | None, typer_option("COLUMN", "Read a column as categories. Repeatable.")
    ] = None
    date: Annotated[
        list[str] | None, typer_option("COLUMN", "Read a column as dates or times. Repeatable.")
    ] = None
    free_text: Annotated[
        list[str] | None, typer_option("COLUMN", "Learn from a column's words. Repeatable.")
    ] = None
    id: Annotated[
        list[str] | None,
        typer_option("COLUMN", "Take a column for an id, and no feature. Repeatable."),
    ] = None
    groups: Annotated[
        str | None, typer_option("COLUMN", "A column of groups, which no fold may split.")
    ] = None
    weights: Annotated[
        str | None, typer_option("COLUMN", "A column of weights for the rows, in fits and scores.")
    ] = None
    labels: Annotated[
        str | None, typer_option("FILE", "The targets for an npy, npz or IDX file.")
    ] = None
    test_labels: Annotated[str | None, typer_option("FILE", "Likewise, for --test.")] = None


@dataclass(frozen=True)
class Imaging:
    features: Annotated[
        FeatureName | None, typer_option(None, "What to compute from images; by default pixels.")
    ] = None
    augment: Annotated[
        float | None, typer_option("N", "Add N slightly altered copies of each training image.")
    ] = None
    no_mirror: Annotated[
        bool, typer_option(None, "Mirror no copies, as for digits and letters.", "--no-mirror")
    ] = False


@dataclass(frozen=True)
class Outputs:
    test: Annotated[str | None, typer_option("FILE", "Score the final model on this data.")] = None
    output: Annotated[str | None, typer_option("MODEL", "Save the model.", "--output", "-o")] = None
    report: Annotated[str | None, typer_option("PAGE", "Write an HTML page that explains it.")] = (
        None
    )
    results: Annotated[str | None, typer_option("FILE", "Write a table of every candidate.")] = None
    out_of_fold: Annotated[
        str | None, typer_option("FILE", "Write a table of each row's out-of-fold prediction.")
    ] = None
    json: Annotated[bool, typer_option(None, "Print the result as JSON.", "--json")] = False


@dataclass(frozen=True)
class Cutoff:
    """A saved model's decision threshold."""

    threshold: Annotated[
        str | None,
        typer_option(
            "NUMBER",
            "The probability that makes a row positive, between 0 and 1. For a model that gives "
            "no probabilities, the margin.",
        ),
    ] = None
    positive: Annotated[
        str | None,
        typer_option("LABEL", "The positive class; by default the model's, or the rarer."),
    ] = None


@dataclass(frozen=True)
class Evaluating:
    scoring: Annotated[
        str | None, typer_option("NAMES", "scikit-learn scorers; by default those of the search.")
    ] = None
    outlier: Annotated[
        list[str] | None,
        typer_option("LABEL", "A label of outliers; by default the model's. Repeatable."),
    ] = None
    weights: Annotated[str | None, typer_option("COLUMN", "A column of weights for the rows.")] = (
        None
    )
    labels: Annotated[
        str | None, typer_option("FILE", "The targets for an npy, npz or IDX file.")
    ] = None
    report: Annotated[str | None, typer_option("PAGE", "Write an HTML page that explains it.")] = (
        None
    )
    json: Annotated[bool, typer_option(None, "Print the result as JSON.", "--json")] = False


@dataclass(frozen=True)
class Searching:
    task: Annotated[TaskName, typer_option(None, "auto picks one from the target.")] = TaskName.auto
    outlier: Annotated[
        list[str] | None,
        typer_option(
            "LABEL",
            "For one-class: a label of outliers. With none, no target is read. Repeatable.",
        ),
    ] = None
    scoring: Annotated[
        str | None,
        typer_option(
            "NAMES",
            "scikit-learn scorers; the search follows the first. By default accuracy or r2.",
        ),
    ] = None
    positive: Annotated[
        str | None,
        typer_option("LABEL", "The class that f1 or --threshold is about; by default the rarer."),
    ] = None
    threshold: Annotated[
        str | None,
        typer_option(
            "TEXT",
            "A metric such as f1 to choose it by, recall=0.8 or precision=0.9; or a number, which "
            "is a margin, or with --calibration a probability.",
        ),
    ] = None
    loss: Annotated[
        str | None,
        typer_option(
            "NAME",
            "hinge or squared_hinge; epsilon_insensitive or squared_epsilon_insensitive. "
            "--kernel auto takes the squared one by default.",
        ),
    ] = None
    class_weight: Annotated[
        str | None, typer_option("TEXT", "balanced, or weights such as 'yes=5,no=1'.")
    ] = None
    calibration: Annotated[
        CalibrationName | None,
        typer_option(None, "Give probabilities with any kernel, as auto does."),
    ] = None
    scale: Annotated[
        ScaleName,
        typer_option(
            None,
            "auto standardises unless the features share one range. A learned map replaces it.",
        ),
    ] = ScaleName.auto
    cv: Annotated[int | None, typer_option("K", "The number of folds, by default 5.", min=2)] = None
    no_shuffle: Annotated[
        bool, typer_option(None, "Draw the folds from the rows in their order.", "--no-shuffle")
    ] = False
    leave_one_out: Annotated[
        bool, typer_option(None, "A fold for each of --groups, or for each row.", "--leave-one-out")
    ] = False
    time: Annotated[
        str | None,
        typer_option(
            "COLUMN", "Folds in the order of this column, or none. By default, of dates that drift."
        ),
    ] = None
    no_clean: Annotated[
        bool, typer_option(None, "Only warn of the findings about the data.", "--no-clean")
    ] = False
    return_train_score: Annotated[
        bool, typer_option(None, "Also score each fold's training rows.", "--return-train-score")
    ] = False
    outer_cv: Annotated[
        int | None,
        typer_option("K", "Also report nested cross-validation, from K more searches.", min=2),
    ] = None
    permutations: Annotated[
        int | None,
        typer_option("N", "Give the nested score a p-value, from N shuffles of the target.", min=1),
    ] = None
    space: Annotated[
        list[str] | None,
        typer_option(
            "NAME=VALUES", "Such as C=1,10 or gamma=0.001..1; or a param_grid as JSON. Repeatable."
        ),
    ] = None
    log2c: Annotated[
        str | None, typer_option("BEGIN,END,STEP", "Powers of 2 for C, as in grid.py.")
    ] = None
    tol: Annotated[float, typer_option(None, "The solver's tolerance.")] = 1e-3
    time_limit: Annotated[
        float | None, typer_option("SECONDS", "For a search, and above 4,000 rows its refit too.")
    ] = None
    checkpoint: Annotated[
        str | None, typer_option("FOLDER", "Keep finished work here, and resume from it.")
    ] = None
    seed: Annotated[
        int, typer_option("N", "For the folds and the search.", min=0, max=2**32 - 1)
    ] = 0
    n_jobs: Annotated[
        int | None, typer_option("N", "The number of threads; by default one a core.")
    ] = None
    memory_limit: Annotated[
        str | None, typer_option("SIZE", "Such as 8GB; by default a safe share of what is free.")
    ] = None
    device: Annotated[DeviceName, typer_option(None, "cuda runs on an NVIDIA GPU.")] = (
        DeviceName.cpu
    )
    cluster: Annotated[
        str | None, typer_option("ADDRESS", "A Dask scheduler to run the search on.")
    ] = None


@dataclass(frozen=True)
class Tune:
    kernel: Annotated[
        str,
        typer_option(
            "TEXT",
            "auto compares a kernel learned from the data with rbf, and means rbf beside a grid, "
            "gamma or another --search. Or learned, rbf, linear, poly, sigmoid, laplacian, or a "
            "formula such as 'exp(-gamma*norm1(x-y))'. Of several, such as rbf,linear, the search "
            "picks one.",
        ),
    ] = "auto"
    search: Annotated[
        SearchName | None,
        typer_option(None, "By default npso, the nested swarms; with --log2c or --log2g, grid."),
    ] = None
    search_param: Annotated[
        list[str] | None,
        typer_option(
            "NAME=VALUE", "A setting of the strategy, such as outer_particles=10. Repeatable."
        ),
    ] = None
    solver: Annotated[
        SolverName, typer_option(None, "Above 10,000 rows, auto picks by held-out error.")
    ] = SolverName.auto
    rank: Annotated[
        int | None, typer_option("N", "Of that approximation; by default as needed.")
    ] = None
    max_support_vectors: Annotated[
        int | None, typer_option("N", "Find the best model with at most so many.", min=1)
    ] = None
    log2g: Annotated[
        str | None, typer_option("BEGIN,END,STEP", "Powers of 2 for gamma, as in grid.py.")
    ] = None
    select: Annotated[
        str | None,
        typer_option("SIZES", "Keep the best features by an F test: auto, 20, 5,10 or 5..80."),
    ] = None
    pca: Annotated[str | None, typer_option("SIZES", "Keep principal components, likewise.")] = None


@dataclass(frozen=True)
class Discover:
    """What is left at None takes the library's default."""

    grammar: Annotated[GrammarName | None, typer_option(None, "By default extended.")] = None
    controller: Annotated[
        ControllerName | None,
        typer_option(None, "By default rnn. reinforce is the paper's training."),
    ] = None
    n_candidates: Annotated[
        int | None, typer_option("N", "The most formulas to propose; by default 1200.")
    ] = None
    search_rows: Annotated[
        int | None, typer_option("N", "The most rows to search on; by default 1500.")
    ] = None
    image_shape: Annotated[
        str | None,
        typer_option("HxW", "Such as 28x28, if the features are the pixels of grey images."),
    ] = None


def as_flags(*groups: Any) -> str:
    """The options that differ from their defaults and shape the model, as they are typed."""
    words = []
    for group in groups:
        for each in fields(group):
            value, flag = getattr(group, each.name), "--" + each.name.replace("_", "-")
            if value != each.default and each.name not in _LOCAL + _IMPLIED:
                for one in value if isinstance(value, list | tuple) else [value]:
                    words += [flag] if one is True else [flag, str(one)]
    return shlex.join(words)


def spread_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of a command's dataclass parameters, and call it with them gathered."""
    own = inspect.signature(command).parameters
    groups = {
        name: inspect.signature(each.annotation).parameters
        for name, each in own.items()
        if hasattr(each.annotation, "__dataclass_fields__")
    }

    @wraps(command)
    def gathered(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = own[name].annotation(**{field: values.pop(field) for field in group})
        command(**values)

    flat = [field for name in own for field in groups.get(name, {name: own[name]}).values()]
    flat = [field.replace(kind=inspect.Parameter.KEYWORD_ONLY) for field in flat]
    gathered.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    gathered.__annotations__ = {field.name: field.annotation for field in flat}
    return gathered
