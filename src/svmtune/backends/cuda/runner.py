"""Runs jobs on the GPU. As many as fit advance their inner searches in step."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice

from svmtune.backends.cuda import device
from svmtune.backends.cuda.held_out import verdicts
from svmtune.backends.cuda.matrices import DeviceSource
from svmtune.backends.cuda.path import DevicePath
from svmtune.backends.cuda.room import plan_room
from svmtune.backends.cuda.solver import DeviceSolver
from svmtune.kernels.catalogue import AnyKernel, make_kernel
from svmtune.kernels.operators import UnusableKernelError
from svmtune.runtime.threads import Threads
from svmtune.search.job import Job, Params, Trial
from svmtune.svm.ovo import Setting
from svmtune.tuning.cross_validation import setting_of
from svmtune.tuning.experiment import Experiment
from svmtune.tuning.judge import FoldScore, trial_of


@dataclass
class _Running:
    position: int
    job: Job
    trials: list[Trial]
    kernel: AnyKernel
    failure: str = ""
    paths: dict[int, DevicePath] = field(default_factory=dict)  # By view.
    candidates: list[Params] = field(default_factory=list)
    verdicts: dict[Setting, list[FoldScore]] = field(default_factory=dict)

    def ask(self) -> None:
        self.candidates = [each | self.job.kernel_params for each in self.job.inner.ask()]
        self.verdicts = {setting: [] for setting in sorted(map(setting_of, self.candidates))}

    def tell(self, seconds: float, elapsed: float) -> None:
        scored = [
            Trial(params, failure=self.failure)
            if self.failure
            else trial_of(params, self.verdicts[setting_of(params)], seconds)
            for params in self.candidates
        ]
        self.job.inner.tell(scored)
        self.trials += [replace(trial, elapsed=elapsed) for trial in scored]


@contextmanager
def open_cuda_runner(experiment: Experiment, threads: Threads) -> Iterator["CudaRunner"]:
    device.require_gpu()
    runner = CudaRunner(experiment, threads)
    try:
        yield runner
    finally:
        runner.close()


class CudaRunner:
    def __init__(self, experiment: Experiment, threads: Threads) -> None:
        self._experiment, self._threads, self._views = experiment, threads, experiment.views
        self._began = time.perf_counter()
        self._solver = solver = DeviceSolver(
            experiment.formulation, experiment.tol, threads, experiment.max_steps
        )
        self._room = plan_room(experiment, solver)
        self._sources: dict[int, DeviceSource] = {}
        self._running: list[_Running] = []

    def run(self, work: Sequence[tuple[Job, list[Trial]]]) -> Iterator[int]:
        """Add each job's trials to its list as they come, and yield its position when it ends."""
        waiting, self._running = enumerate(work), []
        while True:
            for position, (job, trials) in islice(waiting, self._room.jobs - len(self._running)):
                kernel = make_kernel(job.formula or self._experiment.kernel, job.kernel_params)
                self._running.append(_Running(position, job, trials, kernel))
            if not self._running:
                return
            yield from self._ask()
            if self._running:
                self._step()

    def resume_at(self, elapsed: float) -> None:
        self._began = min(self._began, time.perf_counter() - elapsed)

    def close(self) -> None:
        """The final fit needs the memory."""
        self._sources, self._running = {}, []
        device.release_memory()

    def _ask(self) -> list[int]:
        """Lets go of the jobs that have ended, and gives their positions."""
        for each in self._running:
            each.ask()
        ended = [each.position for each in self._running if not each.candidates]
        self._running = [each for each in self._running if each.candidates]
        return ended

    def _step(self) -> None:
        """Score all that the jobs have asked for."""
        began, numbers = time.perf_counter(), range(len(self._views))
        most = max(len(each.verdicts) for each in self._running)
        for group in [numbers] if self._room.keeps_views else [[number] for number in numbers]:
            self._open_paths(group)
            for start in range(0, most, self._room.settings):
                self._score(slice(start, start + self._room.settings))
            if not self._room.keeps_views:
                self._sources.clear()
                for each in self._running:
                    each.paths.clear()
        now, count = time.perf_counter(), sum(len(each.candidates) for each in self._running)
        for each in self._running:
            each.tell((now - began) / count, now - self._began)

    def _open_paths(self, numbers: Sequence[int]) -> None:
        for number in numbers:
            view, weights = self._views[number], None
            for each in self._running:
                if each.failure or number in each.paths:
                    continue
                self._threads.check()
                if number not in self._sources:
                    points = self._experiment.points(view)
                    self._sources[number] = DeviceSource(points, self._threads)
                if weights is None:
                    weights = device.upload(self._experiment.folds.weights[view])
                with _failing(each):
                    source = self._sources[number]
                    each.paths[number] = DevicePath(source, each.kernel, self._solver, weights)

    def _score(self, part: slice) -> None:
        """Solve that part of every job's settings on every open path, all together."""
        planned = [
            (each, number, path, path.plan([*each.verdicts][part]))
            for each in self._running
            for number, path in each.paths.items()
        ]
        self._solver.solve([models for *_, batch in planned for models in batch])
        again = []
        for each, _, path, batch in planned:
            if not each.failure and any(map(self._solver.needs_float64, batch)):
                with _failing(each):
                    path.move_to_float64()
                    batch[:] = path.plan([*each.verdicts][part])
                    again += batch
        self._solver.solve(again)
        for each, number, path, batch in planned:
            path.keep(batch, self._room.settings)
            for models in [] if each.failure else batch:
                found = verdicts(self._experiment, self._views[number], models, self._threads)
                each.verdicts[models.setting] += found


@contextmanager
def _failing(running: _Running) -> Iterator[None]:
    """A kernel that cannot be used fails its own job alone."""
    try:
        yield
    except UnusableKernelError as error:
        running.failure, running.paths = str(error), {}
