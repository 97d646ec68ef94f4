"""Which reader a file goes to."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import chain, islice

from svmtune.files.data.formats import arff, arrays, csv_text, libsvm, parquet, samples, xlsx
from svmtune.files.data.formats.libsvm import LibsvmText
from svmtune.files.data.formats.pictures import is_named_as_image
from svmtune.files.data.formats.text import read_lines
from svmtune.files.data.messages import errors_naming
from svmtune.files.data.options import ReadOptions
from svmtune.files.data.schema import Schema
from svmtune.files.data.table import Table

SNIFFED_LINES = 1000


@contextmanager
def opened(
    source: str, options: ReadOptions, schema: Schema | None, needs_labels: bool
) -> Iterator[Table | LibsvmText]:
    """Open a training file, or with `schema` a later one. Errors inside get the file's name."""
    with errors_naming(source), ExitStack() as files:
        labels, flag = options.labels, "--labels"
        if schema is not None:
            labels, flag = options.test_labels, "--test-labels"
        if arrays.NAME.fullmatch(source):
            yield arrays.read(source, labels, flag if needs_labels else None)
        elif labels and needs_labels:
            raise ValueError(f"{flag} is for npy, npz and IDX files; this one has its own labels.")
        else:
            yield _open_self_contained(source, options, schema, files)


def _open_self_contained(
    source: str, options: ReadOptions, schema: Schema | None, files: ExitStack
) -> Table | LibsvmText:
    name = source.lower()
    if source.startswith(samples.PREFIX):
        return samples.read(source)
    if name.endswith((".xlsx", ".xlsm")):
        return xlsx.read(source, options, schema, files)
    if name.endswith((".parquet", ".pq")):
        return parquet.read(source, files)
    if name.endswith((".xls", ".ods", ".numbers")):
        raise ValueError("this kind of spreadsheet is not supported. Save it as xlsx or CSV.")
    if is_named_as_image(name):
        raise ValueError(
            "this is an image, not a table. A model of images is trained on a folder with a "
            "subfolder for each class, or on an array with --features."
        )
    lines = files.enter_context(closing(read_lines(source, options.encoding)))
    name = name.removesuffix(".gz")
    if name.endswith(".arff"):
        return arff.read(source, lines)
    if name.endswith((".csv", ".tsv")) or options.separator:
        return csv_text.read(source, lines, options, schema)
    head = list(islice(lines, SNIFFED_LINES))
    if libsvm.looks_like_libsvm(head, schema):
        return LibsvmText(source, chain(head, lines))
    return csv_text.read(source, chain(head, lines), options, schema)
