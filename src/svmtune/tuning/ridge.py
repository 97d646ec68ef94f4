"""Screens formulas by the leave-one-out predictions of a least-squares SVM, in closed form."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from svmtune.kernels.formula.blocks import Block, Strip
from svmtune.kernels.formula.kernel import FormulaKernel
from svmtune.kernels.formula.parser import parse
from svmtune.kernels.operators import UnusableKernelError, require_finite
from svmtune.kernels.points import dense
from svmtune.model.predictions import Predictions
from svmtune.search.job import Job, Trial
from svmtune.search.space import Params
from svmtune.svm.engine import Engine
from svmtune.svm.losses import is_squared
from svmtune.tuning.data import CVData
from svmtune.tuning.request import Request
from svmtune.tuning.scoring import asks_for_probabilities, score_fold_of, trial_of
from svmtune.tuning.stage import Stage

_KEPT_SUMS, _KEPT_BYTES = 64, 32 << 20  # What a thread keeps for later formulas.
_LEAST_RIDGE = 1e-10  # As a share of the largest eigenvalue.


def suits_ridge(request: Request, data: CVData) -> bool:
    """Whether leaving one row out can stand in for these folds and metrics."""
    samples = data.samples
    are_independent = samples.groups is None and samples.times is None
    is_plain = samples.y.ndim == 1 and not (request.recipe.preprocessor or samples.metadata)
    return are_independent and is_plain and not asks_for_probabilities(request, data)


class RidgePath:
    """Kernel ridge regression with an intercept, at any ridge.

    Of an indefinite kernel it takes the positive part, in which an SVM finds most of its margin.
    """

    def __init__(self, matrix: np.ndarray, Y: np.ndarray, weights: np.ndarray) -> None:
        self._roots, shares = np.sqrt(weights)[:, None], weights / weights.sum()
        centred = matrix - shares @ matrix
        centred = (centred - (centred @ shares)[:, None]) * self._roots * self._roots.T
        values, self._vectors = np.linalg.eigh(centred)
        self._values, self._Y, self._shares = values.clip(0), Y, shares
        self._centred = self._roots * (Y - shares @ Y)
        self._projected = self._vectors.T @ self._centred

    def left_out(self, ridge: float) -> tuple[np.ndarray, float]:
        """Each row's outputs by a fit to the others, and the degrees of freedom of a fit to all."""
        kept = self._values / (self._values + max(ridge, _LEAST_RIDGE * self._values[-1]))
        residuals = (self._centred - (self._vectors * kept) @ self._projected) / self._roots
        leverages = self._shares + self._vectors**2 @ kept
        return self._Y - residuals / (1 - leverages)[:, None], float(leverages.sum())


class RidgeValidator:
    """Scores a job's formula on all the rows of a small stage, as if they were one fold."""

    def __init__(self, request: Request, stage: Stage, engine: Engine) -> None:
        self._request, self._data, self._threads = request, stage.data, engine.threads
        self.jobs_at_once, self._local = engine.threads.count, threading.local()
        data, recipe = stage.data, request.recipe
        weights, self._labels = data.row_weights(recipe.class_weight), data.formulation.labels
        self._rows = np.flatnonzero(weights)
        self._X, self._weights = (
            dense(data.shared_features(recipe)[self._rows]),
            weights[self._rows],
        )
        y = data.samples.y[self._rows, None]
        self._Y = y if self._labels is None else np.where(y == self._labels, 1.0, -1.0)
        # A squared loss with this C has a ridge of 1 / (2 * C). The plain one's C has a unit.
        self._unit = 1 if is_squared(recipe.loss) else data.formulation.unit

    def prepare(self, job: Job) -> None:
        """Nothing is computed ahead."""

    def run(self, job: Job, trials: list[Trial]) -> None:
        self._threads.check()
        began, candidates = time.perf_counter(), [each | job.params for each in job.inner.ask()]
        try:
            matrix = self._matrix(FormulaKernel(parse(job.formula), job.params))
        except UnusableKernelError as error:
            trials += [Trial(params, failure=str(error)) for params in candidates]
            return
        peak = np.abs(matrix).max()
        path = RidgePath(matrix / peak, self._Y, self._weights)
        found = [self._trial(params, path, peak) for params in candidates]
        seconds = (time.perf_counter() - began) / len(found)
        trials += [replace(trial, seconds=seconds) for trial in found]

    def _matrix(self, kernel: FormulaKernel) -> np.ndarray:
        if not hasattr(self._local, "block") or self._local.strip.n_bytes > _KEPT_BYTES:
            self._local.strip = strip = Strip(self._X)
            sums: Callable[..., np.ndarray] = lru_cache(_KEPT_SUMS)(lambda v: block.summed(v))
            self._local.block = Block(strip, strip, sums)
        block: Block = self._local.block
        matrix = require_finite(kernel.name, block.evaluate(kernel.form(self._X.shape[1])))
        if np.ptp(matrix / 2) <= 1e-14 * np.abs(matrix).max():
            raise UnusableKernelError(f"The kernel {kernel.name} is constant on this data.")
        return matrix

    def _trial(self, params: Params, path: RidgePath, peak: float) -> Trial:
        outputs, freedom = path.left_out(self._unit / (2 * params["C"]) / peak)
        predicted = Predictions(
            self._data.samples, self._rows, None, lambda: outputs[:, 0], lambda: outputs[:, 0]
        )
        if (labels := self._labels) is not None:
            own, rival = (np.where(side * self._Y > 0, outputs, -np.inf).max(1) for side in (1, -1))
            predicted = replace(
                predicted,
                classes=labels,
                values=lambda: labels[outputs.argmax(axis=1)],
                decisions=lambda: outputs[:, 1] if len(labels) == 2 else outputs,
                leads=lambda: (own - rival) / 2,
            )
        trial = trial_of(params, [score_fold_of(self._request.metrics, predicted)], 0.0)
        return replace(trial, n_support=round(freedom, 2))  # It tells one model from another.
