"""The data sets. docs/benchmarks.md says where their files come from."""

import gzip
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.datasets import load_svmlight_files
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import MinMaxScaler

ROWS = 3000
# Name: the training file's name, whether it still needs scaling, and the rows to keep.
_LIBSVM_SETS = {
    "svmguide1": ("svmguide1", True, None),
    "splice": ("splice", True, None),
    "a1a": ("a1a", False, None),
    "dna": ("dna.scale", False, None),
    "usps": ("usps", False, ROWS),
    "letter": ("letter.scale", False, ROWS),
}
NAMES = [*_LIBSVM_SETS, "mnist"]


class Data(NamedTuple):
    """Dense and scaled, as LIBSVM's guide advises. Every contestant gets these arrays and folds."""

    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    folds: list[tuple[np.ndarray, np.ndarray]]


def load(name: str, folder: Path) -> Data:
    X, y, X_test, y_test = _mnist(folder) if name == "mnist" else _libsvm(name, folder)
    folds = StratifiedKFold(5, shuffle=True, random_state=0).split(X, y)
    return Data(X, y, X_test, y_test, [*folds])


def locate(folder: Path, name: str) -> Path:
    for ending in ("", ".gz", ".bz2"):
        for path in sorted(folder.rglob(name + ending)):
            return path
    raise SystemExit(f"There is no {name} under {folder}. See docs/benchmarks.md for its source.")


def _libsvm(name: str, folder: Path) -> tuple[np.ndarray, ...]:
    stem, is_raw, rows = _LIBSVM_SETS[name]
    X, y, X_test, y_test = load_svmlight_files([locate(folder, stem), locate(folder, f"{stem}.t")])
    X, y, X_test = X[:rows].toarray(), y[:rows], X_test.toarray()
    if is_raw:
        scaler = MinMaxScaler((-1, 1)).fit(X)
        X, X_test = scaler.transform(X), scaler.transform(X_test)
    return X, y, X_test, y_test


def _mnist(folder: Path) -> tuple[np.ndarray, ...]:
    def read(name: str, header_bytes: int) -> np.ndarray:
        content = gzip.decompress(locate(folder, f"{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header_bytes)

    X, X_test = (read(f"{part}-images-idx3", 16).reshape(-1, 784) for part in ("train", "t10k"))
    y, y_test = (read(f"{part}-labels-idx1", 8) for part in ("train", "t10k"))
    return X[:ROWS] / 255, y[:ROWS], X_test / 255, y_test
