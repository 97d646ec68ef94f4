"""The data sets. docs/benchmarks.md says where their files come from."""

import gzip
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.datasets import load_svmlight_file, load_svmlight_files
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

ROWS = 3000
CLASSIFICATION = ("svmguide1", "splice", "a1a", "dna", "usps", "letter", "mnist")
REGRESSION = ("abalone", "space_ga", "cpusmall")
FACES = "faces"
TABLES = "tables"  # Every .npz file in a folder of that name.
_FILE_NAMES = {"dna": "dna.scale", "letter": "letter.scale"}
_UNSCALED = ("svmguide1", "splice", *REGRESSION)
_IMAGES = ("mnist", "fashion-mnist")


class Data(NamedTuple):
    """Dense and scaled, as LIBSVM's guide advises. Every contestant gets these arrays and folds."""

    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    is_regression: bool

    @property
    def folds(self) -> list[tuple[np.ndarray, np.ndarray]]:
        splitter = KFold if self.is_regression else StratifiedKFold
        return [*splitter(5, shuffle=True, random_state=0).split(self.X, self.y)]

    def first(self, n_rows: int) -> "Data":
        return self._replace(X=self.X[:n_rows], y=self.y[:n_rows])


def load(name: str, folders: Sequence[Path], n_rows: int = ROWS) -> Data:
    """With the first `n_rows` training rows. svmguide1 is sorted by class, and stays whole."""
    if name == FACES:
        return gabor_data(*faces(folders, n_rows))
    read = _images if name in _IMAGES else _regression if name in REGRESSION else _classification
    data = Data(*read(name, folders, n_rows), is_regression=name in REGRESSION)
    if name not in _UNSCALED:
        return data
    scaler = MinMaxScaler((-1, 1)).fit(data.X)
    return data._replace(X=scaler.transform(data.X), X_test=scaler.transform(data.X_test))


def tables(folders: Sequence[Path], split: int = 0) -> dict[str, Data]:
    """The tables, unscaled. Split 0 is the files' own, and the others draw as many test rows."""
    found = {}
    for path in sorted(locate(folders, TABLES).glob("*.npz")):
        with np.load(path) as file:
            X, y, is_test = file["X"].astype(float), file["y"], file["is_test"].astype(bool)
        is_test = np.random.default_rng(split).permutation(is_test) if split else is_test
        is_regression = y.dtype.kind == "f"
        found[path.stem] = Data(X[~is_test], y[~is_test], X[is_test], y[is_test], is_regression)
    return found


def standardised(table: Data) -> Data:
    """With unit variance in any target and in every column but the indicators."""
    X, X_test, y, y_test = table.X.copy(), table.X_test.copy(), table.y, table.y_test
    if (is_numeric := ~np.isin(X, (0, 1)).all(axis=0)).any():
        scaler = StandardScaler().fit(X[:, is_numeric])
        for part in (X, X_test):
            part[:, is_numeric] = scaler.transform(part[:, is_numeric])
    if table.is_regression:
        y, y_test = ((each - y.mean()) / y.std() for each in (y, y_test))
    return Data(X, y, X_test, y_test, table.is_regression)


def faces(folders: Sequence[Path], n_images: int) -> tuple[np.ndarray, ...]:
    """A seeded draw of at most so many training images, their labels, and the whole test set."""
    with np.load(locate(folders, "fairface_gender_64.npz")) as file:
        images, labels, is_test = file["images"], file["labels"], file["is_test"].astype(bool)
    train = np.random.default_rng(0).permutation(np.flatnonzero(~is_test))[:n_images]
    return images[train], labels[train], images[is_test], labels[is_test]


def gabor_data(
    images: np.ndarray, y: np.ndarray, test_images: np.ndarray, y_test: np.ndarray
) -> Data:
    """Gabor features, each scaled so that the training rows span [0, 1]."""
    from svmtune.images import GaborFeatures  # Not above, or the peers' memory would include it.

    features = make_pipeline(GaborFeatures(), MinMaxScaler())
    X = features.fit_transform(images)
    return Data(X, y, features.transform(test_images), y_test, is_regression=False)


def locate(folders: Sequence[Path], pattern: str) -> Path:
    for folder in folders:
        for ending in ("", ".gz", ".bz2"):
            for path in sorted(folder.rglob(pattern + ending)):
                return path
    raise SystemExit(f"There is no {pattern} under --data. See docs/benchmarks.md for its source.")


def _classification(name: str, folders: Sequence[Path], n_rows: int) -> tuple[np.ndarray, ...]:
    stem, rows = _FILE_NAMES.get(name, name), slice(None if name == "svmguide1" else n_rows)
    X, y, X_test, y_test = load_svmlight_files([locate(folders, stem + end) for end in ("", ".t")])
    return X[rows].toarray(), y[rows], X_test.toarray(), y_test


def _regression(name: str, folders: Sequence[Path], n_rows: int) -> tuple[np.ndarray, ...]:
    """These have no test file, so at least a quarter of the rows is set aside."""
    X, y = load_svmlight_file(locate(folders, name))
    order = np.random.default_rng(0).permutation(len(y))
    train, test = np.split(order, [min(n_rows, len(y) * 3 // 4)])
    y = (y - y[train].mean()) / y[train].std()  # So that one grid suits every set.
    return X[train].toarray(), y[train], X[test].toarray(), y[test]


def _images(name: str, folders: Sequence[Path], n_rows: int) -> tuple[np.ndarray, ...]:
    def read(stem: str, header_bytes: int) -> np.ndarray:
        content = gzip.decompress(locate(folders, f"{name}/{stem}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header_bytes)

    X, X_test = (read(f"{part}-images-idx3", 16).reshape(-1, 784) for part in ("train", "t10k"))
    y, y_test = (read(f"{part}-labels-idx1", 8) for part in ("train", "t10k"))
    return X[:n_rows] / 255, y[:n_rows], X_test / 255, y_test
