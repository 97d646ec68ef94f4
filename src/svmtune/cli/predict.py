"""`svmtune predict`: a block of rows at a time, so that any number of them fits in memory."""

import csv
import io
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from svmtune.cli.files import check_outputs
from svmtune.cli.terminal import printable
from svmtune.files.data.reading import ReadOptions, read_rows
from svmtune.files.models.model_file import read_record
from svmtune.files.models.record import Record
from svmtune.files.writing import atomic_write, spreadsheet_safe
from svmtune.kernels.points import dense

_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def run_predict(
    model_file: str, source: str, output: str | None, probabilities: bool, reading: ReadOptions
) -> None:
    check_outputs([output], [model_file, source])
    record = read_record(model_file)
    if probabilities and record.model.sigmoids is None:
        raise ValueError(
            f"{model_file} gives no probabilities. Train a classifier with --calibration sigmoid."
        )
    separator = _SEPARATORS.get(Path(output or "").suffix.lower(), "," * probabilities)
    blocks = _blocks(record, source, reading, probabilities, separator)
    if output is None:
        sys.stdout.writelines(blocks)
        return
    with atomic_write(output) as file:
        file.writelines(block.encode() for block in blocks)


def _blocks(
    record: Record, source: str, reading: ReadOptions, probabilities: bool, separator: str
) -> Iterator[str]:
    """Without a separator, plain lines."""
    model, labels = record.model, record.model.machine.labels
    if probabilities and labels is not None:
        yield _csv([["prediction", *labels.tolist()]], separator)
    for X in read_rows(source, record.schema, reading):
        if not record.schema.sparse and not record.encoding and np.isnan(X := dense(X)).any():
            raise ValueError(f"{source}: there are gaps, which a model from Python cannot fill.")
        if probabilities and labels is not None:
            chances = model.probabilities(X)
            winners = labels[chances.argmax(axis=1)].tolist()
            rows = zip(winners, chances.tolist(), strict=True)
            yield _csv([[winner, *row] for winner, row in rows], separator)
        elif separator:
            yield _csv([[each] for each in model.predict(X).tolist()], separator)
        else:
            yield "".join(f"{printable(each)}\n" for each in model.predict(X).tolist())


def _csv(rows: list[list[object]], separator: str) -> str:
    text = io.StringIO()
    safe = (
        [spreadsheet_safe(printable(c)) if isinstance(c, str) else c for c in row] for row in rows
    )
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(safe)
    return text.getvalue()
