"""Runs jobs on this machine's threads, sharing distances among them."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from svmtune.kernels.catalogue import AnyKernel, Source, family, make_kernel, open_source
from svmtune.kernels.operators import UnusableKernelError
from svmtune.kernels.points import points_bytes
from svmtune.kernels.storage import gram_bytes
from svmtune.runtime.threads import Threads
from svmtune.search.job import Job, Params, Trial
from svmtune.svm.budget import MemoryPlan, Needs, plan_memory
from svmtune.svm.ovo import OvoSolver, Setting
from svmtune.svm.path import RegularizationPath, warm_start_capacity
from svmtune.tuning.experiment import Experiment
from svmtune.tuning.judge import FoldScore, FoldScorer, trial_of

# The distances of more folds than this, as with leave-one-out, are kept only within so many bytes.
_FEW_FOLDS, _MANY_FOLDS_BYTES = 50, 1 << 30


def setting_of(params: Params) -> Setting:
    return Setting(params["C"], params.get("epsilon", 0.0))


def plan_search(experiment: Experiment, n_threads: int, budget: int) -> MemoryPlan:
    formulation, n_views, n_rows = (
        experiment.formulation,
        len(experiment.views),
        experiment.X.shape[0],
    )
    n_folds = len(experiment.folds) // n_views
    point_bytes = points_bytes(family(experiment.kernel).measure, experiment.X)
    n_models = 2 * warm_start_capacity(formulation, n_folds)
    needs = Needs(
        formulation, n_threads, point_bytes, n_folds, n_models, n_views, keeps_measures=True
    )
    plan = plan_memory(needs, budget, f"Tuning on {n_rows:,} rows")
    if (
        n_views > _FEW_FOLDS
        and n_views * (point_bytes + 2 * gram_bytes(n_rows)) > _MANY_FOLDS_BYTES
    ):
        return plan._replace(keeps_views=False)
    return plan


class ThreadRunner:
    """Cross-validates jobs. Threads take whole jobs, then help with the folds of the last ones."""

    def __init__(self, experiment: Experiment, threads: Threads, budget: int) -> None:
        self._experiment, self._threads, self._views = experiment, threads, experiment.views
        self._solver = OvoSolver(
            experiment.formulation, experiment.tol, threads, experiment.max_steps
        )
        self._judge = FoldScorer(experiment, threads)
        self._began = time.perf_counter()
        self._room, self._at_once, keeps = plan_search(experiment, threads.count, budget)
        self._sources = [self._source(view) for view in self._views] if keeps else None

    def run(self, work: Sequence[tuple[Job, list[Trial]]]) -> Iterator[int]:
        """Add each job's trials to its list as they come, and yield its position when it ends."""
        for position, _ in self._threads.as_completed(self._run_job, work, self._at_once):
            yield position

    def resume_at(self, elapsed: float) -> None:
        self._began = min(self._began, time.perf_counter() - elapsed)

    def _source(self, view: slice) -> Source:
        self._threads.check()
        return open_source(self._experiment.points(view), self._room, self._threads, is_rough=True)

    def _run_job(self, work: tuple[Job, list[Trial]]) -> None:
        job, trials = work
        kernel = make_kernel(job.formula or self._experiment.kernel, job.kernel_params)
        paths: dict[int, RegularizationPath] = {}
        failure = ""
        while settings := job.inner.ask():
            candidates = [setting | job.kernel_params for setting in settings]
            try:
                scored = [] if failure else self._score(candidates, kernel, paths)
            except UnusableKernelError as error:
                failure = str(error)
            if failure:
                scored = [Trial(params, failure=failure) for params in candidates]
            job.inner.tell(scored)
            elapsed = time.perf_counter() - self._began
            trials += [replace(trial, elapsed=elapsed) for trial in scored]

    def _score(
        self, candidates: list[Params], kernel: AnyKernel, paths: dict[int, RegularizationPath]
    ) -> list[Trial]:
        began = time.perf_counter()
        settings = sorted({*map(setting_of, candidates)})

        def judge_view(number: int) -> dict[Setting, tuple[FoldScore, ...]]:
            view, path = self._views[number], paths.get(number) or self._path(number, kernel)
            if self._sources:
                paths[number] = path
            verdicts = []
            for solutions in path.solutions(settings):
                verdicts += self._judge.verdicts(path.gram, view, solutions)
            return dict(zip(settings, verdicts, strict=True))

        # Views that are not kept are made one at a time, since each takes memory.
        views = [
            *(self._threads.map if self._sources else map)(judge_view, range(len(self._views)))
        ]
        seconds = (time.perf_counter() - began) / len(candidates)
        return [
            trial_of(params, [v for view in views for v in view[setting_of(params)]], seconds)
            for params in candidates
        ]

    def _path(self, number: int, kernel: AnyKernel) -> RegularizationPath:
        view = self._views[number]
        source = self._sources[number] if self._sources else self._source(view)
        return RegularizationPath(
            source, kernel, self._solver, self._experiment.folds.weights[view]
        )
