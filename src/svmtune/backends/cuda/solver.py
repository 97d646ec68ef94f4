"""Describes solves to the GPU, and launches them until all are done."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from svmtune.backends.cuda import device
from svmtune.backends.cuda.device import DeviceArray
from svmtune.backends.cuda.matrices import DeviceGram
from svmtune.backends.cuda.program import SCRATCH_COLUMNS, SOLVE, SOLVER, Stage
from svmtune.runtime.threads import Threads
from svmtune.svm.formulation import Formulation, Regression, class_pairs
from svmtune.svm.ovo import Setting

# A launch has so many blocks at most, and each stops after the round that spends so much work.
_MAX_BLOCKS, _LAUNCH_WORK = 1024, 100_000_000
_MAX_SCRATCH_BYTES = 1 << 30
_ROWS_A_THREAD, _WARP = 4, 32
# A cold start is cheap while C times the typical curvature of a pair is below this.
_EASY_STIFFNESS = 8
_MAX_PENALTY = 1e300  # The way down from an infinite C would never end.


@dataclass(frozen=True)
class Models:
    """Some folds' models at one setting. It keeps alive all that its records point to."""

    setting: Setting
    gram: DeviceGram
    weights: DeviceArray  # (folds, rows)
    # These two are (folds, classes - 1, rows), as in `Solutions`.
    b: DeviceArray
    residual: DeviceArray
    solves: np.ndarray  # (folds, duels), of SOLVE records.


class DeviceSolver:
    """Holds what does not depend on the kernel: the classes and the limits."""

    def __init__(
        self, formulation: Formulation, tol: float, threads: Threads, max_steps: int | None
    ) -> None:
        self.formulation, self.tol, self._threads = formulation, tol, threads
        starts, sizes = formulation.starts, np.diff(formulation.starts)
        self.size = int(np.sort(sizes)[-2:].sum())  # Of the largest duel.
        first, second = class_pairs(formulation.n_classes).T
        self._duels = duels = np.zeros(len(first), SOLVE)
        duels["first_start"], duels["second_start"] = starts[first], starts[second]
        duels["first_size"], duels["second_size"] = sizes[first], sizes[second]
        duels["first_slot"], duels["second_slot"] = second - 1, first
        duels["tol"] = tol
        duels["max_steps"] = min(max_steps or 1_000_000 + 500 * self.size, 1 << 62)
        if isinstance(formulation, Regression):
            self._targets = device.upload(formulation.targets)
            duels["targets"] = device.address(self._targets)
        self._block_bytes = 8 * SCRATCH_COLUMNS * self.size
        self._max_blocks = min(max(_MAX_SCRATCH_BYTES // self._block_bytes, 1), _MAX_BLOCKS)

    def model_bytes(self, n_folds: int) -> int:
        """Of one setting, with its records."""
        formulation = self.formulation
        return n_folds * (
            16 * (formulation.n_classes - 1) * len(formulation.order) + self._duels.nbytes
        )

    def scratch_bytes(self, n_models: int) -> int:
        return min(n_models * len(self._duels), self._max_blocks) * self._block_bytes

    def plan(
        self, gram: DeviceGram, weights: DeviceArray, setting: Setting, start: Models | None = None
    ) -> Models:
        """Models yet to be solved. The caller keeps `start` until they are."""
        formulation, (n_folds, n_rows) = self.formulation, weights.shape
        b, residual = (device.empty((n_folds, formulation.n_classes - 1, n_rows)) for _ in range(2))
        solves = np.tile(self._duels, (n_folds, 1))
        arrays = {"weights": weights, "b": b, "residual": residual}
        if start:
            arrays |= {"start_b": start.b, "start_residual": start.residual}
            solves["penalty"] = start.solves["penalty"]
        for name, array in arrays.items():
            fold_bytes = array.nbytes // n_folds
            solves[name] = device.address(array) + fold_bytes * np.arange(n_folds)[:, None]
        solves["matrix"] = gram.record
        solves["goal"] = min(float(setting.penalty) / formulation.unit, _MAX_PENALTY)
        solves["epsilon"] = float(setting.epsilon) / formulation.unit
        # Without convexity, a path through smaller penalties only leads to some other optimum.
        has_path = gram.is_convex and gram.curvature > 0
        solves["easy_penalty"] = _EASY_STIFFNESS / gram.curvature if has_path else np.inf
        solves["flat"] = 1e-12 * (gram.curvature or 1.0)
        solves["entry_error"] = float(np.finfo(gram.values.dtype).epsneg) * gram.peak
        solves["max_noise"] = np.inf if gram.is_float64 else formulation.noise_limit
        return Models(setting, gram, weights, b, residual, solves)

    def solve(self, batch: Sequence[Models]) -> None:
        """A block for each duel of each fold of each. Results do not depend on the company."""
        if not batch:
            return
        solves = np.concatenate([models.solves.ravel() for models in batch])
        lengths = (solves["first_size"] + solves["second_size"]) * np.log1p(solves["goal"])
        waiting = np.argsort(-lengths, kind="stable")
        scratch = device.empty((min(len(solves), self._max_blocks), SCRATCH_COLUMNS, self.size))
        wanted = max(1 << (self.size // _ROWS_A_THREAD).bit_length(), _WARP)
        threads = min(wanted, device.MAX_THREADS)
        while len(waiting):
            self._threads.check()
            now, later = np.split(waiting, [self._max_blocks])
            records = device.upload_records(solves[now])
            arguments = records, scratch, self.size, _LAUNCH_WORK
            device.launch(SOLVER, "advance_solves", len(now), threads, *arguments)
            solves[now] = records.get().view(SOLVE)
            waiting = np.concatenate([now[solves["stage"][now] != Stage.DONE], later])
        ends = np.cumsum([models.solves.size for models in batch])
        for models, solved in zip(batch, np.split(solves, ends[:-1]), strict=True):
            models.solves[:] = solved.reshape(models.solves.shape)

    def needs_float64(self, models: Models) -> bool:
        """Whether float32 rounding made a solution unsound, or may have kept it from converging."""
        limit, solves = self.formulation.noise_limit, models.solves
        allowed = np.where(solves["gap"] < self.tol, limit, min(self.tol, limit))
        return not (models.gram.is_float64 or np.all(solves["noise"] <= allowed))
