"""Images to train on, test on or predict: a folder, an array or single files."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from svmtune.data.columns import Notation, is_filled
from svmtune.data.formats import arrays
from svmtune.data.labels import are_text, read_labels
from svmtune.data.schema import Dataset, Schema
from svmtune.data.table import Cells, ReadOptions
from svmtune.data.texts import Texts, Values
from svmtune.data.values import is_finite
from svmtune.images.encoding import ImageEncoding
from svmtune.images.gabor import GaborBank
from svmtune.images.pictures import WHITE, image_files, labelled_files, usual_shape
from svmtune.images.pixels import as_images
from svmtune.messages import counted, errors_naming, listed, option

_BLOCK_IMAGES = 1000


def read_training(source: str, options: ReadOptions, *, gabor: bool) -> Dataset:
    """Read images as grey pixels of one shape, which `schema.images` turns into features."""
    with errors_naming(source):
        options.refuse_column_options("not for images")
    X, y, kind = _labelled(source, options.labels, "labels", as_text=Path(source).is_dir())
    if isinstance(X, list):
        shape, levels = usual_shape(X), (0.0, WHITE)
    else:
        with errors_naming(source):
            X = as_images(X)
        shape = X.shape[1:3]
        levels = (0.0, WHITE) if X.dtype == np.uint8 else (float(X.min()), float(X.max()))
    with errors_naming(source):
        encoding = ImageEncoding(shape, levels, GaborBank(shape) if gabor else None)
    return _dataset(source, X, y, kind, Schema(encoding.n_features_in, images=encoding))


def read_test(
    source: str, schema: Schema, classes: np.ndarray | None, options: ReadOptions
) -> Dataset:
    with errors_naming(source):
        ReadOptions(weights=options.weights).refuse_column_options("not for images")
    as_text = are_text(classes)
    X, y, kind = _labelled(source, options.test_labels, "test_labels", as_text)
    if y.dtype.kind == "U" and not as_text:
        found = listed(np.unique(y))
        raise ValueError(f"{source}: the training labels are numbers, and these are {found}.")
    return _dataset(source, X, y, kind, schema)


def read_blocks(source: str, encoding: ImageEncoding) -> Iterator[tuple[list[str], np.ndarray]]:
    """Yield names and pixels. An image in an array is named by its position, from 1."""
    if _is_array(source):
        images = _pixels(source, _array(source, None, None)[1], encoding)
        for start in range(0, len(images), _BLOCK_IMAGES):
            block = images[start : start + _BLOCK_IMAGES]
            yield [f"{source}:{start + row + 1}" for row in range(len(block))], block
        return
    files = [*map(str, image_files(source))] if Path(source).is_dir() else [source]
    for start in range(0, len(files), _BLOCK_IMAGES):
        names = files[start : start + _BLOCK_IMAGES]
        yield names, encoding.pixels(names)


def _labelled(
    source: str, labels_file: str | None, labels_option: str, as_text: bool
) -> tuple[list[Path] | np.ndarray, np.ndarray, str]:
    """Return image files or an array, the labels, and a word for the source."""
    X: list[Path] | np.ndarray
    values: Values
    if Path(source).is_dir():
        if labels_file:
            raise ValueError(
                f"{source}: {option(labels_option)} is for arrays; "
                "here the subfolders are the labels."
            )
        X, names = labelled_files(source)
        # Bytes that are not text, which a file's name may hold, are spelled out.
        names = [os.fsencode(name).decode(errors="backslashreplace") for name in names]
        kind, values = "folder", Texts.of(names)
    elif _is_array(source):
        kind, X, values = _array(source, labels_file, labels_option)
    else:
        Path(source).stat()  # A mistyped name is the plainer fault.
        raise ValueError(
            f"{source}: labelled images are a folder with a subfolder for each class, "
            "or an npy, npz or IDX file."
        )
    cells = Cells(values, np.arange(len(X)) + 1, "labels", "image")
    with errors_naming(source):
        if isinstance(X, list):  # A folder named "NA" is a class like any other.
            is_numbered = not as_text and all(map(is_finite, {*names}))
            return X, read_labels(cells, Notation(), not is_numbered), kind
        if not (filled := is_filled(cells, Notation())).all():
            raise ValueError(f"image {filled.argmin() + 1} has no label.")
        return X, read_labels(cells, Notation(), as_text), kind


def _is_array(source: str) -> bool:
    is_named_so = source.startswith(arrays.SAMPLE_PREFIX) or arrays.NAME.fullmatch(source)
    return bool(is_named_so) and not Path(source).is_dir()


def _array(
    source: str, labels_file: str | None, labels_option: str | None
) -> tuple[str, np.ndarray, Values]:
    """Return a word for the source, its images and, with a `labels_option`, their labels."""
    with errors_naming(source):
        if source.startswith(arrays.SAMPLE_PREFIX):
            kind, sample = arrays.load_sample(source)
            return kind, sample.data, sample.target
        kind, X, y = arrays.load_labelled(source, labels_file, labels_option, may_hold_target=False)
        return kind, X, np.empty(0) if y is None else arrays.as_cells(y.ravel())


def _pixels(source: str, X: list | np.ndarray, encoding: ImageEncoding) -> np.ndarray:
    if isinstance(X, list):
        return encoding.pixels(X)  # An error names the image's own file.
    with errors_naming(source):
        return encoding.from_array(X)


def _dataset(
    source: str, X: list | np.ndarray, y: np.ndarray, kind: str, schema: Schema
) -> Dataset:
    assert schema.images
    height, width = schema.images.shape
    description = f"{kind}, {counted(len(y), 'image')} as grey, {width} wide and {height} high"
    return Dataset(_pixels(source, X, schema.images), y, schema, description)
