"""Checkpoints that release 0.1.0 wrote resume to the result that it gave."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

from svmtune import KernelSearchSVC, TunedSVC, TunedSVR

# A folder for each search below, and what each found in results.json.
FIXTURE = Path(__file__).parents[1] / "fixtures" / "checkpoint-v1-searches.tar.xz"
# Whole numbers, so that they are the same on every machine.
ROWS = np.arange(60)
X = (ROWS[:, None] ** 2 * [3, 5, 7] + ROWS[:, None]) % [11, 13, 17]
TARGET = X.sum(axis=1) + ROWS % 7.0
CLASSES = (TARGET > 20).astype(int)
SEARCHES = {
    # The release standardised indicators, which "auto" now leaves as they are.
    "TunedSVC": (TunedSVC, {}, np.c_[X * [1, 10, 100], ROWS % 2], CLASSES),
    "TunedSVR": (TunedSVR, {}, X, TARGET),
    "KernelSearchSVC": (KernelSearchSVC, {"n_candidates": 20, "cv": 2}, X, CLASSES),
}


@pytest.mark.parametrize("is_cut", [False, True], ids=["finished", "killed"])
@pytest.mark.parametrize("name", SEARCHES)
def test_a_released_checkpoint_resumes_to_the_released_result(name, is_cut, tmp_path):
    with tarfile.open(FIXTURE) as archive:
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
    assert set(folder.iterdir()) == sizes.keys()
    # Whatever is solved again is appended.
    assert is_cut or sizes == {file: file.stat().st_size for file in sizes}
