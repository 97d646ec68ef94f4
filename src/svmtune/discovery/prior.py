"""What the controller learned on other data, and the traits of this data that it goes by.

`benchmarks/train_controller.py` makes the weights.
"""

from importlib.resources import files

import numpy as np

from svmtune.discovery.controller import Prior
from svmtune.kernels.points import Matrix, dense

_MOST_ROWS, _TARGET_BINS = 300, 4


def prior_for(kind: str, X: Matrix, y: np.ndarray, has_classes: bool) -> Prior:
    """`kind` is "series" or "images"."""
    with (files("svmtune.discovery") / f"{kind}.npz").open("rb") as file, np.load(file) as stored:
        weights = {name: stored[name].astype(float) for name in stored.files}
    return Prior(weights, traits_of(X, y, has_classes))


def traits_of(X: Matrix, y: np.ndarray, has_classes: bool) -> np.ndarray:
    """A few numbers, each from about -1 to 1, that hint at which kernels suit the rows."""
    some = slice(None, None, len(y) // _MOST_ROWS + 1)
    X, y = dense(X[some]), y[some]
    X = X / (np.abs(X).max() or 1)
    centred = X - X.mean(axis=0)
    variance, steps = centred.var() or 1.0, np.diff(centred) if X.shape[1] > 2 else np.zeros((1, 2))
    if not has_classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, _TARGET_BINS) / _TARGET_BINS))
    lengths = np.linalg.norm(X, axis=1)
    shares = (
        steps.var() / (2 * variance),  # How rough a row is.
        np.diff(steps).var() / (3 * steps.var() or 1),  # How rough its steps are.
        _explained(centred, y),  # Whether the classes differ at fixed places,
        _explained(np.sort(X), y),  # in their values wherever they are,
        _explained(np.abs(np.fft.rfft(X)), y),  # or in their frequencies.
        centred.mean(axis=1).var() / variance,  # How much whole rows are shifted,
        lengths.var() / (np.mean(lengths**2) or 1),  # or scaled.
        np.mean(X < 0),
        np.mean(X == 0),
    )
    return np.r_[2 * np.sqrt(np.clip(shares, 0, 1)) - 1, np.log10(X.shape[1]).clip(1, 3) - 2]


def _explained(X: np.ndarray, y: np.ndarray) -> float:
    """The share of the variance that the classes' means explain, less what chance would."""
    classes = np.unique(y)
    within = sum(X[y == each].var(axis=0).sum() * np.sum(y == each) for each in classes)
    total = X.var(axis=0, ddof=1).sum()
    return float(1 - within / max(len(y) - len(classes), 1) / total) if total else 0.0
