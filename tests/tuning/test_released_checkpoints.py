"""Checkpoints of each version resume to the result that their release gave."""

import json
import tarfile
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from svmtune import KernelSearchSVC, TunedSVC, TunedSVR

# Each archive has folders for searches below, and what each found in results.json.
FIXTURES = Path(__file__).parents[1] / "fixtures"
# Whole numbers, so that they are the same on every machine.
ROWS = np.arange(300)
X = (ROWS[:, None] ** 2 * [3, 5, 7] + ROWS[:, None]) % [11, 13, 17]
TARGET = X.sum(axis=1) + ROWS % 7.0
CLASSES = (TARGET > 20).astype(int)
SEARCHES = {
    # Version 1 standardised indicators, which "auto" now leaves as they are.
    "TunedSVC": (TunedSVC, {}, np.c_[X * [1, 10, 100], ROWS % 2][:60], CLASSES[:60]),
    "TunedSVR": (TunedSVR, {}, X[:60], TARGET[:60]),
    "KernelSearchSVC": (KernelSearchSVC, {"n_candidates": 20, "cv": 2}, X[:60], CLASSES[:60]),
    "narrowed": (TunedSVR, {}, X, TARGET),  # Version 2 spent longer on the subsample.
}


@pytest.mark.parametrize("is_cut", [False, True], ids=["finished", "killed"])
@pytest.mark.parametrize(
    ("version", "name"), [*product([1, 2], [*SEARCHES][:3]), (2, "narrowed"), (3, "narrowed")]
)
def test_a_released_checkpoint_resumes_to_the_released_result(version, name, is_cut, tmp_path):
    with tarfile.open(FIXTURES / f"checkpoint-v{version}-searches.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    released, folder = json.loads((tmp_path / "results.json").read_text())[name], tmp_path / name
    sizes = {file: file.stat().st_size for file in folder.iterdir()}
    if is_cut:
        longest = max(sizes, key=sizes.get)
        longest.write_bytes(longest.read_bytes()[: sizes[longest] // 2])
    kind, params, X, y = SEARCHES[name]
    search = kind(checkpoint=folder, **params).fit(X, y)
    assert search.best_params_ == pytest.approx(released["best_params"])
    assert search.best_score_ == pytest.approx(released["best_score"], abs=1e-3 * is_cut + 1e-9)
    scores = search.cv_results_["mean_test_score"]
    assert scores == pytest.approx(released["scores"], abs=2e-3 * is_cut + 1e-8)
    # Whatever is solved again is added. On another processor, a constant's range may differ in its
    # last digit, and that finalist is then tuned again.
    spare = 0.25 if (version, name) == (2, "KernelSearchSVC") else 0
    assert len([*folder.iterdir()]) <= (1 + spare) * len(sizes)
    size = sum(file.stat().st_size for file in folder.iterdir())
    assert is_cut or size <= (1 + spare) * sum(sizes.values())
