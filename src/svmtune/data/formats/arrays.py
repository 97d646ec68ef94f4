"""npy, npz and IDX files and scikit-learn's samples: a row for each entry along the first axis."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from svmtune.data.formats.text import open_packed
from svmtune.data.table import Block, Table, block_rows
from svmtune.data.texts import Texts, Values
from svmtune.data.values import cell_text
from svmtune.messages import errors_naming, library_errors, listed, option, quoted

NAME = re.compile(r".*(\.np[yz]|(\.idx\d?|[-.]idx\d-\w+|-ubyte)(\.gz)?)", re.IGNORECASE)
IDX_TYPES = {8: ">u1", 9: ">i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
FEATURE_KEYS = ("X", "x", "data", "features", "images")
LABEL_KEYS = ("y", "Y", "labels", "target")
SAMPLE_PREFIX = "sample:"
LOADERS = {
    "digits": "load_digits",
    "wine": "load_wine",
    "breast-cancer": "load_breast_cancer",
    "diabetes": "load_diabetes",
}


def read(source: str, labels_file: str | None, labels_option: str | None) -> Table:
    """Read an array. `labels_option` names the option for its labels, if any are needed."""
    format, X, y = load_labelled(source, labels_file, labels_option, may_hold_target=True)
    return _table(source, format, X.reshape(len(X), -1), y)


def read_sample(source: str) -> Table:
    format, sample = load_sample(source)
    names = [*map(str, sample.feature_names), "target"]
    return _table(source, format, sample.data, sample.target, names)


def load_sample(source: str) -> tuple[str, Any]:
    name = source.removeprefix(SAMPLE_PREFIX)
    if name not in LOADERS:
        choices = ", ".join(SAMPLE_PREFIX + known for known in LOADERS)
        raise ValueError(f"there is no such sample. Choose one of {choices}.")

    from sklearn import datasets  # slow to import

    return f"scikit-learn's {name} sample", getattr(datasets, LOADERS[name])()


def load_labelled(
    source: str, labels_file: str | None, labels_option: str | None, *, may_hold_target: bool
) -> tuple[str, np.ndarray, np.ndarray | None]:
    """Return the format's name, the array in its own shape, and any labels."""
    format, arrays = _load(source)
    X, y = _features_and_labels(arrays)
    if X.ndim == 0 or X.size == 0:
        raise ValueError("the array holds no rows of features.")
    if labels_option and (labels_file := labels_file or _mnist_labels(source)):
        with errors_naming(f"{option(labels_option)} {labels_file}"):
            y = _only_array(_load(labels_file)[1])
        format += f", labels from {quoted(Path(labels_file).name)}"
    # Only a plain matrix can be taken to hold its own target.
    if labels_option and y is None and (X.ndim != 2 or format == "IDX" or not may_hold_target):
        raise ValueError(
            f"the file holds no labels. Give {option(labels_option)} the file that does."
        )
    if y is not None and y.shape not in ((len(X),), (len(X), 1)):
        raise ValueError(f"there are {len(X):,} rows, but the labels have the shape {y.shape}.")
    return format, X, y


def as_cells(values: np.ndarray) -> Values:
    if values.dtype.kind in "biuf":
        return np.asarray(values, np.uint8 if values.dtype.kind == "b" else None)
    if values.dtype.kind not in "SU":
        raise ValueError(f"an array of {quoted(str(values.dtype))} holds neither numbers nor text.")
    return Texts.of(map(cell_text, values.tolist()))


def _table(
    source: str, format: str, X: np.ndarray, y: np.ndarray | None, names: list[str] | None = None
) -> Table:
    def blocks() -> Iterator[Block]:
        step = 5 * block_rows(X.shape[1])  # numbers are lighter than text
        for start in range(0, len(X), step):
            rows = slice(start, start + step)
            columns = [*map(as_cells, np.asarray(X[rows]).T)]
            labels = [] if y is None else [as_cells(y[rows].ravel())]
            yield Block(np.arange(len(columns[0])) + start + 1, columns + labels)

    width = X.shape[1] + (y is not None)
    return Table(source, format, names, width, blocks(), ends_in_labels=y is not None)


def _load(source: str) -> tuple[str, dict[str, np.ndarray]]:
    suffix = Path(source).suffix.lower()
    if suffix == ".npy":
        with library_errors("npy"):
            return "npy", {"X": np.lib.format.open_memmap(source, mode="r")}
    if suffix == ".npz":
        with (
            library_errors("npz"),
            Path(source).open("rb") as file,
            np.lib.npyio.NpzFile(file, allow_pickle=False) as archive,
        ):
            return "npz", {key: np.asarray(archive[key]) for key in archive}
    if not NAME.fullmatch(source):
        raise ValueError("this is not named as an npy, npz or IDX file.")
    with library_errors("IDX"), open_packed(source) as packed:
        return "IDX", {"X": _idx_array(packed.read())}


def _idx_array(content: bytes) -> np.ndarray:
    if len(content) < 4 or content[:2] != b"\0\0" or content[2] not in IDX_TYPES:
        raise ValueError("it starts with the wrong bytes")
    shape = np.frombuffer(content, ">u4", count=content[3], offset=4).tolist()
    return np.frombuffer(content, IDX_TYPES[content[2]], offset=4 + 4 * len(shape)).reshape(shape)


def _features_and_labels(arrays: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray | None]:
    if len(arrays) == 1:
        return _only_array(arrays), None
    matrices = [key for key, array in arrays.items() if array.ndim > 1]
    features = [key for key in FEATURE_KEYS if key in matrices] or matrices
    others = [key for key in arrays if key not in features[:1]]
    labels = [key for key in LABEL_KEYS if key in others] or others
    if len(features) != 1 or len(labels) != 1:
        raise ValueError(f'it holds the arrays {listed(arrays)}. Save two, as "X" and "y".')
    return arrays[features[0]], arrays[labels[0]]


def _only_array(arrays: dict[str, np.ndarray]) -> np.ndarray:
    if len(arrays) != 1:
        raise ValueError(f"it must hold one array, but holds {len(arrays)}.")
    return next(iter(arrays.values()))


def _mnist_labels(source: str) -> str | None:
    path = Path(source)
    beside = path.with_name(re.sub(r"images([-.])idx3", r"labels\1idx1", path.name))
    return str(beside) if beside != path and beside.exists() else None
