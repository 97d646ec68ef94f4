"""Checkpoints of each version open, and today's search reuses the jobs that it asks for."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

from svmtune import KernelSearchSVC, TunedSVC, TunedSVR
from svmtune.tuning.evaluator import CrossValidator

# Each archive has folders for searches below, and what each found in results.json.
FIXTURES = Path(__file__).parents[1] / "fixtures"
# Whole numbers, so that they are the same on every machine.
ROWS = np.arange(300)
X = (ROWS[:, None] ** 2 * [3, 5, 7] + ROWS[:, None]) % [11, 13, 17]
TARGET = X.sum(axis=1) + ROWS % 7.0
CLASSES = (TARGET > 20).astype(int)
RBF = {"kernel": "rbf"}  # The default of those versions.
SEARCHES = {
    # Version 1 standardised indicators, so its jobs here are not today's.
    "TunedSVC": (TunedSVC, RBF, np.c_[X * [1, 10, 100], ROWS % 2][:60], CLASSES[:60]),
    "TunedSVR": (TunedSVR, RBF, X[:60], TARGET[:60]),
    "KernelSearchSVC": (KernelSearchSVC, {"n_candidates": 20, "cv": 2}, X[:60], CLASSES[:60]),
    "narrowed": (TunedSVR, RBF, X, TARGET),  # Version 2 spent longer on the subsample.
}


# Whether today's search asks for none of an archive's jobs, for some, or only for those.
REUSED = {
    (1, "TunedSVC"): "none",
    (1, "TunedSVR"): "all",
    (1, "KernelSearchSVC"): "none",
    (2, "TunedSVC"): "all",
    (2, "TunedSVR"): "all",
    (2, "KernelSearchSVC"): "some",  # On another processor, a constant's range may differ a little.
    (2, "narrowed"): "none",
    (3, "narrowed"): "all",
    (4, "narrowed"): "all",
}


@pytest.fixture
def jobs_run(monkeypatch):
    jobs, run_job = [], CrossValidator.run
    monkeypatch.setattr(CrossValidator, "run", lambda *job: jobs.append(run_job(*job)))
    return jobs


def unpacked(version, name, folder):
    with tarfile.open(FIXTURES / f"checkpoint-v{version}-searches.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / name, json.loads((folder / "results.json").read_text())[name]


@pytest.mark.parametrize(("version", "name"), REUSED)
def test_a_released_checkpoint_spares_the_jobs_that_are_asked_for(
    version, name, tmp_path, jobs_run
):
    folder, released = unpacked(version, name, tmp_path)
    kind, params, X, y = SEARCHES[name]
    fresh, n_jobs = kind(random_state=0, **params).fit(X, y), len(jobs_run)
    jobs_run.clear()
    resumed = kind(checkpoint=folder, **params).fit(X, y)
    reused = "none" if len(jobs_run) == n_jobs else "some" if jobs_run else "all"
    assert reused == REUSED[version, name] or (REUSED[version, name], reused) == ("some", "all")
    assert resumed.best_score_ == pytest.approx(fresh.best_score_, abs=1e-3)
    if reused == "all":
        assert resumed.best_params_ == pytest.approx(released["best_params"])
        assert resumed.cv_results_["mean_test_score"] == pytest.approx(released["scores"], abs=1e-8)


@pytest.mark.parametrize(("version", "name"), [key for key in REUSED if REUSED[key] == "all"])
def test_what_a_killed_release_left_unfinished_is_solved_once(version, name, tmp_path, jobs_run):
    folder, released = unpacked(version, name, tmp_path)
    longest = max(folder.iterdir(), key=lambda file: file.stat().st_size)
    longest.write_bytes(longest.read_bytes()[: longest.stat().st_size // 2])
    kind, params, X, y = SEARCHES[name]
    search = kind(checkpoint=folder, **params).fit(X, y)
    assert search.best_params_ == pytest.approx(released["best_params"])
    assert search.cv_results_["mean_test_score"] == pytest.approx(released["scores"], abs=2e-3)
    assert jobs_run
    jobs_run.clear()
    search.fit(X, y)
    assert not jobs_run
