"""Runs jobs on a Dask cluster.

Jobs are not Dask tasks. A worker shares one set of distances, one pool of threads and one memory
budget among them, and must be able to stop them halfway, so the client calls each worker itself.
"""

import asyncio
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from queue import Empty, SimpleQueue
from typing import Any

from svmtune.backends.cluster.backlog import Backlog
from svmtune.backends.cluster.connection import connected
from svmtune.backends.cluster.courier import Errand
from svmtune.backends.cluster.crew import Crew
from svmtune.backends.cluster.parcel import Parcel
from svmtune.runtime.resources import Resources
from svmtune.runtime.threads import Threads
from svmtune.search.job import Job, Trial
from svmtune.tuning.experiment import Experiment
from svmtune.tuning.ledger import Runner

_CHECK_SECONDS = 0.02


@contextmanager
def open_cluster_runner(
    experiment: Experiment, resources: Resources, threads: Threads
) -> Iterator[Runner]:
    """`threads` does no work here, but its flag says when the time is up."""
    with connected(resources.cluster) as client:
        runner = ClusterRunner(client, Parcel(experiment), resources.memory_limit, threads)
        try:
            runner.start()
            yield runner
        finally:
            runner.close()


class ClusterRunner:
    """The caller's thread only waits. The rest happens on the client's event loop."""

    def __init__(
        self, client: Any, parcel: Parcel, memory_limit: float | str | None, threads: Threads
    ) -> None:
        self._client, self._loop, self._threads = client, client.loop.asyncio_loop, threads
        self._address, self._began = client.scheduler.address, time.perf_counter()
        self._news: SimpleQueue[int | BaseException] = SimpleQueue()
        self._backlog = Backlog(self._news.put)
        errand = Errand(client, uuid.uuid4().hex, parcel, memory_limit, self._backlog, self._clock)
        self._crew = Crew(errand, self._news.put)

    def start(self) -> None:
        self._loop.call_soon_threadsafe(self._crew.start)

    def run(self, work: Sequence[tuple[Job, list[Trial]]]) -> Iterator[int]:
        """Add each job's trials to its list as they come, and yield its position when it ends."""
        self._require_scheduler()
        self._loop.call_soon_threadsafe(self._backlog.add, work)
        for _ in work:
            yield self._next_finished()

    def resume_at(self, elapsed: float) -> None:
        self._began = min(self._began, time.perf_counter() - elapsed)

    def close(self) -> None:
        """Stop the workers, and add the trials of the jobs that they leave unfinished."""
        if self._loop.is_running():
            asyncio.run_coroutine_threadsafe(self._crew.release(), self._loop).result()

    def _clock(self) -> float:
        return time.perf_counter() - self._began

    def _next_finished(self) -> int:
        while True:
            self._threads.check()
            try:
                news = self._news.get(timeout=_CHECK_SECONDS)
            except Empty:
                news = None
            if isinstance(news, int):
                return news
            self._require_scheduler()
            if news is not None:
                raise news

    def _require_scheduler(self) -> None:
        if self._client.status != "running":
            raise ConnectionError(f"The Dask scheduler at {self._address} was lost.")
