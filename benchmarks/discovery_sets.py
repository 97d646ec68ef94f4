"""The series, spectra and images on which discovery is designed and judged."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io.arff import loadarff
from sklearn.model_selection import train_test_split

from benchmarks import suite
from benchmarks.suite import Data

Folders = Sequence[Path]
# The classification sets in aeon and pyts. Every second was first run once the design was frozen.
_SERIES = (
    *("ACSF1", "ArrowHead", "BasicMotions", "Coffee", "Covid3Month_disc", "GunPoint"),
    *("ItalyPowerDemand", "JapaneseVowels_eq", "OSULeaf", "PickupGestureWiimoteZ_eq"),
    *("PigCVP", "UnitTest"),
)
DESIGNED_ON, SET_ASIDE, _IN_PYTS = _SERIES[::2], _SERIES[1::2], ("Coffee", "PigCVP")
# The controller is judged on these, and was designed on none of them.
JUDGED = (*SET_ASIDE, "Trace", "PLAID", "usps", "fashion-mnist", "faces")
IMAGE_SHAPES = {"usps": (16, 16), "fashion-mnist": (28, 28), "faces": (32, 32)}
_COMMON_LENGTH = 256


def load(name: str, folders: Folders, n_rows: int) -> Data:
    """A set's training rows, or a seeded draw of them if it has more."""
    if name in (*_SERIES, "PLAID"):
        (X, y), (X_test, y_test) = (_series(folders, f"{name}_{p}") for p in ("TRAIN", "TEST"))
    elif name == "Trace":
        with np.load(suite.locate(folders, "Trace.npz")) as file:
            X, X_test = (file[key][..., 0] for key in ("X_train", "X_test"))
            y, y_test = file["y_train"], file["y_test"]
    elif name == "faces":  # At half their size.
        X, y, X_test, y_test = suite.faces(folders, n_rows)
        X, X_test = (each.reshape(-1, 32, 2, 32, 2).mean(axis=(2, 4)) / 255 for each in (X, X_test))
        X, X_test = X.reshape(len(X), -1), X_test.reshape(len(X_test), -1)
    elif name == "credit-g":
        table = pd.DataFrame(loadarff(suite.locate(folders, "credit-g.arff"))[0])
        y, X = table.pop("class").to_numpy(str), pd.get_dummies(table).to_numpy(float)
        X, X_test, y, y_test = train_test_split(X, y, stratify=y, random_state=0)
    elif name in (*suite.CLASSIFICATION, "fashion-mnist"):
        return suite.load(name, folders, n_rows)
    else:
        with np.load(suite.locate(folders, f"{name}.npz")) as file:
            X, y, is_test = file["X"], file["y"], file["is_test"].astype(bool)
        X, y, X_test, y_test = X[~is_test], y[~is_test], X[is_test], y[is_test]
    rows = np.sort(np.random.default_rng(0).permutation(len(y))[:n_rows])
    return Data(X[rows], y[rows], X_test, y_test, is_regression=False)


def _series(folders: Folders, stem: str) -> tuple[np.ndarray, np.ndarray]:
    """From a file of pyts, or else of aeon, whose channels are put end to end."""
    if stem.startswith(_IN_PYTS):
        table = np.loadtxt(suite.locate(folders, f"{stem}.txt"))
        return table[:, 1:], table[:, 0]
    lines = suite.locate(folders, f"{stem}.ts").read_text("utf-8").splitlines()
    rows = [line.replace(":", ",").split(",") for line in lines if line[:1] not in "#@%"]
    values = [np.array(row[:-1], float) for row in rows]
    if len({*map(len, values)}) > 1:  # They are stretched to one length.
        places = np.linspace(0, 1, _COMMON_LENGTH)
        values = [np.interp(places, np.linspace(0, 1, len(each)), each) for each in values]
    return np.array(values), np.array([row[-1] for row in rows])
