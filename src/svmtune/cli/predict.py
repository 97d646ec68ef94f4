"""`svmtune predict`: a block of rows at a time, so that any number of them fits in memory."""

import sys
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from svmtune.cli.files import check_outputs
from svmtune.cli.options import Cutoff
from svmtune.cli.settings import positive_class, threshold_of
from svmtune.data import image_sets
from svmtune.data.findings import DataWarning
from svmtune.data.output import (
    Columns,
    as_csv,
    as_lines,
    check_format,
    lined_up,
    names_a_table,
    side_by_side,
    write_table,
)
from svmtune.data.reading import read_rows
from svmtune.data.table import NewRows, ReadOptions
from svmtune.data.writing import atomic_write
from svmtune.kernels.points import Matrix, dense
from svmtune.model.far_rows import far_rows_message
from svmtune.model.model import Model
from svmtune.model.threshold import Threshold
from svmtune.report.summary import positive_of
from svmtune.store.model_file import read_record
from svmtune.store.record import Record, formulation_of
from svmtune.svm.variants import OneClass
from svmtune.tuning.threshold import ThresholdRule


def run_predict(
    model_file: str,
    sources: list[str],
    output: str | None,
    probabilities: bool,
    level: float | None,
    paths: bool,
    cutoff: Cutoff,
    reading: ReadOptions,
) -> None:
    check_outputs([output], [model_file, *sources])
    check_format(output)
    record = read_record(model_file)
    if probabilities and record.model.sigmoids is None:
        raise ValueError(
            f"{model_file} gives no probabilities. Train a classifier with --calibration sigmoid."
        )
    if level is not None:
        record.model.check_level(level)
    if not record.model.schema.images and (paths or len(sources) > 1):
        raise ValueError(
            f"{model_file} is no model of images, so it takes one data file and no --paths."
        )
    if record.model.schema.images and reading.keep:
        raise ValueError("--keep is for tables of columns. --paths names each image.")
    if cutoff.positive is not None and cutoff.threshold is None:
        raise ValueError("--positive needs --threshold.")
    model = with_cutoff(record, cutoff)

    def answers(kept: Columns, X: Matrix) -> Columns:
        return side_by_side(
            kept.items(),
            _outputs(model, X, probabilities) if level is None else _with_bounds(model, X, level),
        )

    blocks: Iterator[Columns]
    if images := model.schema.images:
        blocks = (
            answers({"path": names} if paths else {}, X)
            for source in sources
            for names, X in image_sets.read_blocks(source, images)
        )
    else:
        new_rows = checked_rows(record, sources[0], reading)
        blocks = lined_up((rows, answers(rows.kept, rows.X)) for rows in new_rows)
    if output is not None and names_a_table(output):
        write_table(output, blocks)
        return
    has_header = probabilities or level is not None or bool(reading.keep) or model.n_targets > 1
    texts = as_csv(blocks, has_header) if has_header or paths else as_lines(blocks)
    if output is None:
        sys.stdout.writelines(texts)
        return
    with atomic_write(output) as file:
        file.writelines(text.encode() for text in texts)


def with_cutoff(record: Record, cutoff: Cutoff) -> Model:
    """The model with the threshold that the options give, in place of its own."""
    model = record.model
    if cutoff.threshold is None:
        return model
    if model.n_targets > 1:
        raise ValueError("--threshold cannot be used with several targets.")
    if (labels := model.labels) is None:
        raise ValueError("--threshold is for classification, and this is regression.")
    positive = positive_of(record, positive_class(cutoff.positive, labels))
    rule = ThresholdRule.of(threshold_of(cutoff.threshold), positive, model.sigmoids is not None)
    assert rule
    if rule.metric:
        raise ValueError(
            f"Here --threshold is a number. svmtune tune --threshold {cutoff.threshold} chooses "
            "one on the training data."
        )
    return replace(model, threshold=Threshold(float(rule.level or 0), rule.positive(labels)))


def check_gaps(model: Model, X: Matrix, source: str) -> None:
    schema = model.schema
    if not (schema.sparse or schema.images or model.fills_gaps) and np.isnan(dense(X)).any():
        raise ValueError(f"{source}: there are gaps, which a model from Python cannot fill.")


def warns_of_far_rows(model: Model, X: Matrix, source: str) -> bool:
    """Warn if the model can only guess at some rows, and return whether it did."""
    schema = model.schema
    first = 1 if schema.first_index is None else schema.first_index
    names: Sequence[str | int] = schema.names or range(first, first + schema.n_features)
    if schema.target and not schema.names:
        names = [*map(schema.feature_name, range(schema.n_features))]
    if message := far_rows_message(model, X, names):
        warnings.warn(f"{source}: {message}", DataWarning, stacklevel=1)
    return bool(message)


def checked_rows(record: Record, source: str, reading: ReadOptions) -> Iterator[NewRows]:
    start, has_warned = 0, formulation_of(record) is OneClass  # Far rows are what it looks for.
    for rows in read_rows(source, record.model.schema, reading):
        check_gaps(record.model, rows.X, source)
        where = f"{source}, data rows {start + 1:,} to {(start := start + len(rows.lines)):,}"
        has_warned = has_warned or warns_of_far_rows(record.model, rows.X, where)
        yield rows


def _outputs(model: Model, X: Matrix, probabilities: bool) -> Sequence[tuple[object, list]]:
    if model.n_targets > 1:
        return model.schema.target_columns(model.predict(X))
    if not probabilities:
        return [("prediction", model.predict(X).tolist())]
    labels, chances = np.asarray(model.labels), model.probabilities(X)
    by_class = zip(labels.tolist(), chances.T.tolist(), strict=True)
    classes = model.classes_from(chances) if model.predicts_by_odds else model.predict(X)
    return [("prediction", classes.tolist()), *by_class]


def _with_bounds(model: Model, X: Matrix, level: float) -> Sequence[tuple[object, list]]:
    values = model.predict(X)
    bounds = model.bounds_around(values, level).reshape(len(values), -1, 2)
    names = ["prediction"] if values.ndim == 1 else model.schema.target_names(model.n_targets)
    columns: list[tuple[object, list]] = []
    for number, (name, own) in enumerate(
        zip(names, values.reshape(len(values), -1).T, strict=True)
    ):
        start = f"{name}_" * (values.ndim > 1)
        lower, upper = bounds[:, number].T.tolist()
        columns += [(name, own.tolist()), (f"{start}lower", lower), (f"{start}upper", upper)]
    return columns
