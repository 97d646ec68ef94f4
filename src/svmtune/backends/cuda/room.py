"""How much of a search fits on the GPU at once."""

from typing import NamedTuple

from svmtune.backends.cuda import device
from svmtune.backends.cuda.pairs import point_bytes
from svmtune.backends.cuda.solver import DeviceSolver
from svmtune.kernels.builtin import Measure
from svmtune.kernels.catalogue import family
from svmtune.runtime.memory import spare_memory
from svmtune.tuning.experiment import Experiment

_MAX_SETTINGS, _SETTINGS_BYTES = 16, 128 << 20
_MAX_JOBS = 64  # No trial is finished until all the jobs under way have taken a step.


class Room(NamedTuple):
    settings: int  # A job solves so many at once, and keeps as many to start from.
    jobs: int
    keeps_views: bool  # Or else each fold's matrix is computed whenever it is needed.


def plan_room(experiment: Experiment, solver: DeviceSolver) -> Room:
    """Refuses a search of which not even one job fits."""
    n_rows, n_folds, n_views = experiment.X.shape[0], len(experiment.folds), len(experiment.views)
    measure, matrix_bytes = family(experiment.kernel).measure, 4 * n_rows**2
    feature_bytes = 0 if measure is Measure.GIVEN else point_bytes(experiment.X)
    view_bytes, setting_bytes = matrix_bytes + feature_bytes, solver.model_bytes(n_folds)
    settings = min(max(_SETTINGS_BYTES // setting_bytes, 1), _MAX_SETTINGS)
    job_bytes = 2 * settings * setting_bytes + solver.scratch_bytes(settings * n_folds)
    device.require_room(view_bytes + job_bytes, f"Tuning on {n_rows:,} rows")
    # Half of the rest is left for matrices that turn out to need float64.
    spare = max(device.free_bytes() - view_bytes - job_bytes, 0) // 2
    others = n_views - 1
    keeps = others * view_bytes <= spare and others * feature_bytes <= spare_memory() // 2
    if keeps:
        spare -= others * view_bytes
    if not measure:  # Every formula has matrices of its own.
        job_bytes += (n_views if keeps else 1) * matrix_bytes
    return Room(settings, min(1 + spare // job_bytes, _MAX_JOBS), keeps)
