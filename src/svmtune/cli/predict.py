"""`svmtune predict`: a block of rows at a time, so that any number of them fits in memory."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from svmtune.cli.files import check_outputs
from svmtune.cli.terminal import printable
from svmtune.io import image_sets
from svmtune.io.models.model_file import Record, read_record
from svmtune.io.reading import read_rows
from svmtune.io.table import ReadOptions
from svmtune.io.writing import atomic_write, csv_text
from svmtune.kernels.points import Matrix, dense
from svmtune.tuning.model import Model

Block = tuple[list[str], Matrix]  # The names, if these are images, and the rows.
_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def run_predict(
    model_file: str,
    sources: list[str],
    output: str | None,
    probabilities: bool,
    paths: bool,
    reading: ReadOptions,
) -> None:
    check_outputs([output], [model_file, *sources])
    record = read_record(model_file)
    if probabilities and record.model.sigmoids is None:
        raise ValueError(
            f"{model_file} gives no probabilities. Train a classifier with --calibration sigmoid."
        )
    if not record.schema.images and (paths or len(sources) > 1):
        raise ValueError(
            f"{model_file} is no model of images, so it takes one data file and no --paths."
        )
    separator = _SEPARATORS.get(Path(output or "").suffix.lower(), "," * (probabilities or paths))
    rows = _rows(record.model, _inputs(record, sources, reading), probabilities, paths)
    blocks = (_csv(block, separator) if separator else _lines(block) for block in rows)
    if output is None:
        sys.stdout.writelines(blocks)
        return
    with atomic_write(output) as file:
        file.writelines(block.encode() for block in blocks)


def _inputs(record: Record, sources: list[str], reading: ReadOptions) -> Iterator[Block]:
    for source in sources:
        if record.schema.images:
            yield from image_sets.read_blocks(source, record.schema.images)
            continue
        for X in read_rows(source, record.schema, reading):
            if not record.schema.sparse and not record.encoding and np.isnan(X := dense(X)).any():
                raise ValueError(
                    f"{source}: there are gaps, which a model from Python cannot fill."
                )
            yield [], X


def _rows(
    model: Model, inputs: Iterator[Block], probabilities: bool, paths: bool
) -> Iterator[list[list[object]]]:
    labels = model.svm.labels
    if probabilities and labels is not None:
        yield [["path"] * paths + ["prediction", *labels.tolist()]]
    for names, X in inputs:
        if probabilities and labels is not None:
            chances = model.probabilities(X)
            winners = labels[chances.argmax(axis=1)].tolist()
            rows = [[winner, *row] for winner, row in zip(winners, chances.tolist(), strict=True)]
        else:
            rows = [[each] for each in model.predict(X).tolist()]
        yield [[name, *row] for name, row in zip(names, rows, strict=True)] if paths else rows


def _lines(rows: list[list[object]]) -> str:
    return "".join(f"{printable(each)}\n" for (each,) in rows)


def _csv(rows: list[list[object]], separator: str) -> str:
    shown = ([printable(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    return csv_text(shown, separator)
