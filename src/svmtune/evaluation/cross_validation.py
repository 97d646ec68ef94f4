"""Runs jobs on this machine's threads, sharing distances among them."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from svmtune.evaluation.folds import Folds, Split
from svmtune.evaluation.job import Job, Params, Trial
from svmtune.evaluation.path import WARM_START_BYTES, PenaltyPath
from svmtune.kernels.catalogue import AnyKernel, Source, family, make_kernel, open_source
from svmtune.kernels.gram import UnusableKernelError, gram_bytes
from svmtune.kernels.points import Matrix, prepare_points
from svmtune.model.classes import ClassLayout
from svmtune.model.duels import DuelSolver, duel_bytes
from svmtune.runtime.memory import memory_budget, require_memory
from svmtune.runtime.threads import Threads

# Given a fold's training rows, every row's features as that fold sees them.
FoldFeatures = Callable[[np.ndarray], Matrix]

# Beyond this, as with leave-one-out, each fold's own distances are computed when needed.
_PER_FOLD_BYTES = 512 << 20


class ThreadBackend:
    """Cross-validates jobs. Threads take whole jobs, then help with the folds of the last ones.

    With `fold_features`, every fold has distances of its own; without, all share those of X.
    """

    def __init__(
        self,
        X: Matrix,
        layout: ClassLayout,
        splits: Sequence[Split],
        kernel: str,
        tol: float,
        threads: Threads,
        *,
        fold_features: FoldFeatures | None = None,
        on_trials: Callable[[list[Trial]], None] = lambda trials: None,
    ) -> None:
        self._kernel, self._threads, self._on_trials = kernel, threads, on_trials
        self._X, self._fold_features = X, fold_features
        self._folds = Folds(splits, layout)
        self._solver = DuelSolver(layout, tol, threads)

        n_rows, n_folds = X.shape[0], len(self._folds)
        # A view is a run of folds that see the same features.
        own_views = [slice(fold, fold + 1) for fold in range(n_folds)]
        self._views = own_views if fold_features else [slice(0, n_folds)]
        view_bytes = gram_bytes(n_rows) + 8 * max(X.size, n_rows * min(X.shape))
        keeps = not fold_features or n_folds * view_bytes <= _PER_FOLD_BYTES
        kept = len(self._views) if keeps else 1
        shared_bytes = kept * view_bytes + threads.count * duel_bytes(layout)
        job_bytes = kept * gram_bytes(n_rows) + 2 * WARM_START_BYTES
        require_memory(shared_bytes + kept * gram_bytes(n_rows), f"Tuning on {n_rows:,} rows")
        self._at_once = min(max((memory_budget() - shared_bytes) // job_bytes, 1), threads.count)
        self._sources = [self._source(view) for view in self._views] if keeps else None

    def run(self, jobs: Sequence[Job]) -> list[list[Trial]]:
        finished = {}
        for position, trials in self._threads.as_completed(self._run_job, jobs, self._at_once):
            finished[position] = trials
            self._on_trials(trials)
        return [finished[position] for position in range(len(jobs))]

    def _source(self, view: slice) -> Source:
        X = self._X
        if self._fold_features:
            X = self._fold_features(self._folds.training_rows[view.start])
        points = prepare_points(family(self._kernel).measure, X, self._solver.layout.order)
        return open_source(points, self._threads)

    def _run_job(self, job: Job) -> list[Trial]:
        kernel = make_kernel(self._kernel, job.kernel_params)
        paths: dict[int, PenaltyPath] = {}
        trials: list[Trial] = []
        failure = ""
        while settings := job.inner.ask():
            candidates = [setting | job.kernel_params for setting in settings]
            try:
                scored = [] if failure else self._score(candidates, kernel, paths)
            except UnusableKernelError as error:
                failure = str(error)
            if failure:
                no_scores = np.full(len(self._folds), np.nan)
                scored = [Trial(params, no_scores, failure=failure) for params in candidates]
            job.inner.tell([trial.score for trial in scored])
            trials += scored
        return trials

    def _score(
        self, candidates: list[Params], kernel: AnyKernel, paths: dict[int, PenaltyPath]
    ) -> list[Trial]:
        began = time.perf_counter()
        penalties, slots = np.unique([params["C"] for params in candidates], return_inverse=True)

        def score_view(number: int) -> tuple[np.ndarray, np.ndarray]:
            path = paths.get(number) or self._path(number, kernel)
            if self._sources:
                paths[number] = path
            return path.score(penalties)

        results = self._threads.map(score_view, range(len(self._views)))
        scores = np.hstack([scores for scores, _ in results])
        converged = np.all([converged for _, converged in results], axis=0)
        seconds = (time.perf_counter() - began) / len(candidates)
        return [
            Trial(params, scores[slot], bool(converged[slot]), seconds)
            for params, slot in zip(candidates, slots, strict=True)
        ]

    def _path(self, number: int, kernel: AnyKernel) -> PenaltyPath:
        view, folds = self._views[number], self._folds
        source = self._sources[number] if self._sources else self._source(view)
        return PenaltyPath(
            source, kernel, self._solver, folds.weights[view], folds.held_out[view], self._threads
        )
