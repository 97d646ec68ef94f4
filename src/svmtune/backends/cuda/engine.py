"""The GPU as an engine, on which the same searches and fits run as on the CPU."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from svmtune.backends.cuda import device
from svmtune.backends.cuda.batching import MAP_WIDTH, BatchingThreads
from svmtune.backends.cuda.solver import CudaSolver, advance, solve_bytes
from svmtune.backends.cuda.sources import CudaSource, kept_bytes
from svmtune.kernels.points import Points
from svmtune.kernels.storage import MemoryBudget
from svmtune.runtime.memory import spare_memory
from svmtune.runtime.threads import Threads
from svmtune.svm.budget import MemoryPlan, Needs
from svmtune.svm.engine import DeviceError, Engine
from svmtune.svm.formulation import Formulation

# More jobs at once would fill the card no better, and Ctrl-C loses those under way.
_MAX_JOBS, _MAX_THREADS = 64, 256
_WHOLE = MemoryBudget(widest=8, cache_bytes=0, working_rows=0)


class CudaEngine(Engine):
    """One GPU. `memory` is the host's, where the solutions are kept.

    Jobs that run on its `threads` share their launches.
    """

    threads: BatchingThreads

    def plan(self, needs: Needs, purpose: str, parts: int = 1) -> MemoryPlan:
        """Plan for as many jobs at once as fit, or raise a MemoryError if not even one does."""
        matrix = 4 * len(needs.formulation.order) ** 2
        view = needs.point_bytes + matrix * needs.is_built_in
        # Half of a job's solutions are being solved, and the others wait on the host.
        job = solve_bytes(needs.formulation, -(-needs.n_models // 2), needs.n_folds)
        job += matrix * (not needs.is_built_in)
        # What the last step kept will be used again, or else freed.
        kept = sum(kept_bytes(each.points) for each in self.latest)
        free = device.require_free((view + job) * parts, purpose, kept)
        # Half of the rest is left for matrices that turn out to need float64.
        usable = (free // parts + view + job) // 2
        host, n_views = self.memory // parts, needs.n_views
        on_host = needs.n_models * needs.model_bytes
        at_once = min(
            (usable - n_views * view) // (n_views * job),
            (host - n_views * needs.point_bytes) // (n_views * on_host),
            _MAX_THREADS // min(n_views, MAP_WIDTH),
        )
        if not (keeps_views := at_once > 0 or n_views == 1):
            at_once = min(usable // (view + job), host // (needs.point_bytes + on_host))
        return MemoryPlan(_WHOLE, min(max(at_once, 1), _MAX_JOBS), keeps_views)

    def source(self, points: Points, plan: MemoryPlan, *, allows_float32: bool) -> CudaSource:
        return CudaSource(points, self.threads.pool)

    def solver(self, formulation: Formulation, tol: float, max_steps: int | None) -> CudaSolver:
        return CudaSolver(formulation, tol, self.threads, max_steps)


@contextmanager
def open_cuda_engine(threads: Threads, latest: list[Any]) -> Iterator[CudaEngine]:
    """The GPU's engine, or a ValueError that says what is missing. It frees the card on exit."""
    device.require_gpu()
    try:
        with closing(BatchingThreads(threads, advance, device.as_on_this_thread())) as batching:
            yield CudaEngine(batching, spare_memory(), latest)
    finally:
        with suppress(DeviceError):  # A card that has failed must not hide the first error.
            device.release_memory()
