"""The back end that runs each job as a Dask task.

The data is scattered once. A worker fetches it for its first job, and keeps one evaluator for as
long as the scheduler knows the search's key: that of an empty task, whose future the client holds.

The data is not a dependency of the tasks. Dask would send jobs only to the workers that hold it,
drop the copies of idle workers between generations, and cancel every job if the last copy is lost.
"""

import asyncio
import logging
import pickle
import threading
import time
import uuid
from collections.abc import Callable, Coroutine, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from itertools import count
from typing import Any

import psutil

from svmtune.runtime.memory import bytes_named, spare_memory
from svmtune.runtime.resources import Resources
from svmtune.runtime.threads import StoppedError, Threads, open_threads
from svmtune.search.job import Evaluator, Job, Trial
from svmtune.svm.engine import Engine

try:
    import cloudpickle  # type: ignore[import-untyped]
    from distributed import Client, KilledWorker, as_completed, get_worker
    from distributed.utils import LoopRunner
    from distributed.utils_comm import gather_from_workers
except ImportError:
    raise ValueError("A cluster needs Dask: pip install distributed") from None

CONNECT_SECONDS = 5.0
_POLL_SECONDS = 0.005  # How often the client looks for results, and at the time limit.
_WATCH_SECONDS = 0.1  # How often a worker asks whether the search goes on.
_STOP_SECONDS = 2.0  # How long a stopped search waits for the trials of unfinished jobs.
_MAX_SCATTERS = 4  # With no job finished in between.
_SAFE_SHARE = 0.75  # Dask pauses a worker at 80% of its memory limit.

# How a task ends. Unless it is done, its job is submitted again.
_DONE, _STOPPED, _NO_DATA = "done", "stopped", "no data"

Work = Sequence[tuple[Job, list[Trial]]]


@contextmanager
def open_cluster(
    resources: Resources, make_evaluator: Callable[[Engine], Evaluator], threads: Threads
) -> Iterator[Callable[[Work], Iterator[int]]]:
    """A function that runs jobs on the cluster. `threads` only says when the time is up."""
    with _connected(resources.cluster) as client:
        search = _ClientSearch(client, make_evaluator, resources.memory_limit, threads)
        try:
            yield search.run
        finally:
            search.close()


@contextmanager
def _connected(cluster: Any) -> Iterator[Client]:
    """A user's client stays open. One for an address is closed again, and is never the default."""
    if isinstance(cluster, Client):
        if cluster.asynchronous or cluster.status != "running":
            state = "asynchronous" if cluster.asynchronous else cluster.status
            raise ValueError(f"cluster must be a running, blocking Dask client; it is {state}.")
        yield cluster
        return
    if not isinstance(cluster, str) or not cluster:
        raise ValueError(
            "cluster must be a Dask client, or a scheduler's address such as 'tcp://host:8786'; "
            f"got {cluster!r}."
        )

    async def connect() -> Client:
        # The client logs tracebacks when it loses its scheduler. The search says that in one line.
        log, own_thread = logging.getLogger("distributed.client"), threading.get_ident()
        log.addFilter(is_foreign := lambda record: record.thread != own_thread)
        filters.callback(log.removeFilter, is_foreign)
        client = Client(cluster, asynchronous=True, set_as_default=False)
        stack.callback(client.close)
        # A blocking client would wait for ever on a port that accepts but does not answer.
        async with asyncio.timeout(CONNECT_SECONDS):
            return await client

    with ExitStack() as filters, ExitStack() as stack:
        (loop := LoopRunner()).start()
        stack.callback(loop.stop)
        try:
            client = loop.run_sync(connect)
        except Exception as error:
            reason = str(error).rstrip(".") or f"no answer within {CONNECT_SECONDS:g} s"
            raise ConnectionError(
                f"No Dask scheduler can be reached at {cluster}: {reason}. Use the address that "
                "`dask scheduler` prints."
            ) from None
        yield client


class _ClientSearch:
    """One search on the client: its key, its scattered data and the futures of its jobs."""

    def __init__(
        self, client: Client, make_evaluator: Any, memory_limit: Any, threads: Threads
    ) -> None:
        self._client, self._address, self._threads = client, client.scheduler.address, threads
        self._make_evaluator, self._memory_limit = make_evaluator, memory_limit
        self._name, self._numbers, self._task = uuid.uuid4().hex, count(), _portable_task()
        # While there is no worker, this task is also what makes an adaptive cluster start one.
        self._search = client.submit(int, key=f"svmtune-search-{self._name}")
        self._data: Any = None
        self._n_scatters, self._has_warned = 0, False
        self._running: dict[Any, tuple[int, Job, list[Trial], str]] = {}
        self._ended = as_completed(loop=client.loop, with_results=True)

    def run(self, work: Work) -> Iterator[int]:
        """Add each job's trials to its list, and yield its position, when it ends."""
        try:
            for position, (job, trials) in enumerate(work):
                self._submit(position, job, trials)
            while self._running:
                self._wait_until(self._ended.has_ready)
                future, outcome = self._ended.queue.get()
                position, job, trials, data_key = self._running.pop(future)
                future.release()  # Now, or an error's traceback would keep it on the scheduler.
                if isinstance(outcome, tuple | CancelledError):
                    raise self._error(outcome)
                ending, new_trials = pickle.loads(outcome)
                if ending == _DONE:
                    trials += new_trials
                    self._n_scatters = 0
                    yield position
                    continue
                if ending == _NO_DATA and data_key == self._data.key:
                    self._data = None
                self._submit(position, job, trials)
        except (StoppedError, KeyboardInterrupt):
            self.close()
            raise

    def close(self) -> None:
        """Stop the workers, and add the trials of the jobs that they leave unfinished."""
        has_workers = self._search.status == "finished"
        self._search.release()
        end = time.monotonic() + _STOP_SECONDS
        while has_workers and self._running and time.monotonic() < end:
            time.sleep(_POLL_SECONDS)
            for future, outcome in self._ended.next_batch(block=False):
                _, _, trials, _ = self._running.pop(future)
                future.release()
                if isinstance(outcome, bytes):
                    trials += pickle.loads(outcome)[1]
        for future in filter(None, [*self._running, self._data]):
            future.release()
        self._running, self._data = {}, None

    def _submit(self, position: int, job: Job, trials: list[Trial]) -> None:
        self._check()
        while self._data is None:
            self._scatter()
        number = next(self._numbers)
        request = _dumps((self._search.key, self._data.key, self._memory_limit, job))
        key = f"svmtune-job-{number}-{self._name}"
        future = self._client.submit(self._task, request, key=key)
        self._running[future] = position, job, trials, self._data.key
        self._ended.add(future)

    def _scatter(self) -> None:
        """Send the data to one worker. Dask cannot recompute it, so this repeats if it is lost."""
        self._n_scatters += 1
        if self._n_scatters > _MAX_SCATTERS:
            raise _workers_lost(_MAX_SCATTERS)
        key, data = f"svmtune-data-{uuid.uuid4().hex}", _dumps(self._make_evaluator)
        self._wait_until(self._search.done)
        with suppress(OSError):  # The worker has gone meanwhile.
            self._data = self._client.scatter({key: data}, timeout=CONNECT_SECONDS)[key]

    def _wait_until(self, holds: Callable[[], bool]) -> None:
        self._check()
        while not holds():
            time.sleep(_POLL_SECONDS)
            self._check()
            if not (self._has_warned or self._search.done() or self._client.nthreads()):
                self._has_warned = True
                message = "svmtune is waiting for a worker to join the Dask cluster."
                logging.getLogger("svmtune").warning(message)

    def _check(self) -> None:
        self._threads.check()
        if self._client.status != "running" or self._search.cancelled():
            raise self._error(CancelledError())

    def _error(self, outcome: Any) -> BaseException:
        """The error for a task that was cancelled, or that failed with (type, error, traceback)."""
        if not isinstance(outcome, tuple):
            return ConnectionError(
                f"The Dask scheduler at {self._address} was lost, or it cancelled the search."
            )
        _, error, traceback = outcome
        if isinstance(error, KilledWorker):
            return _workers_lost(error.allowed_failures + 1)
        return error.with_traceback(traceback)


def _workers_lost(number: int) -> ConnectionError:
    return ConnectionError(
        f"{number} Dask workers were lost at the same step of the search. Their logs may say why; "
        "if they ran out of memory, lower memory_limit."
    )


def _dumps(value: Any) -> bytes:
    try:
        return cloudpickle.dumps(value)
    except (pickle.PicklingError, TypeError) as error:
        raise ValueError(
            f"The kernel, scoring or preprocessor cannot be sent to the cluster: {error}."
        ) from error


def _portable_task() -> Callable[[bytes], bytes]:
    """The task's function. It is local, so it is pickled whole and unpickles without svmtune."""
    module, version = __name__, import_module("svmtune").__version__

    def svmtune_job(request: bytes) -> bytes:
        worker = get_worker()
        refusal = f"The Dask worker {worker.address} cannot run the search."
        try:
            theirs = import_module("svmtune").__version__
        except ImportError as error:
            raise ValueError(
                f"{refusal} It cannot import svmtune ({error}). Install svmtune {version} there."
            ) from None
        if theirs != version:
            raise ValueError(f"{refusal} It has svmtune {theirs}. Install svmtune {version} there.")
        try:
            return pickle.dumps(import_module(module)._run_on_worker(worker, request))
        except MemoryError as error:
            raise MemoryError(f"{refusal} {error}") from None

    return svmtune_job


class _WorkerSearch:
    """One search on one worker: the pool of threads and the evaluator that its jobs share."""

    def __init__(self, worker: Any, key: str, make_evaluator: Any, memory_limit: Any) -> None:
        opened: Future[None] = Future()
        arguments = worker, key, make_evaluator, _budget(worker, memory_limit), opened
        self.watcher = threading.Thread(target=self._watch, args=arguments, daemon=True)
        self.watcher.start()
        opened.result()

    def run(self, job: Job) -> tuple[str, list[Trial]]:
        trials: list[Trial] = []
        try:
            with self._slots:
                next(self._threads.as_completed(lambda j: self._evaluator.run(j, trials), [job], 1))
        except Exception:
            if not self._threads.stop[0]:
                raise
            return _STOPPED, trials
        return _DONE, trials

    def _watch(self, worker: Any, key: str, make: Any, memory: int, opened: Future[None]) -> None:
        """Hold the pool open while the search goes on. Closing it stops the solves."""
        with open_threads(worker.state.nthreads) as self._threads:
            try:
                self._evaluator = make(Engine(self._threads, memory))
            except BaseException as error:
                opened.set_exception(error)
                return
            self._slots = threading.Semaphore(self._evaluator.jobs_at_once)
            _searches[worker, key] = self
            opened.set_result(None)
            while _goes_on(worker, key):
                time.sleep(_WATCH_SECONDS)
        del self._evaluator, _searches[worker, key]


_searches: dict[tuple[Any, str], _WorkerSearch] = {}  # Several workers can share a process.
_opening = threading.Lock()


def _run_on_worker(worker: Any, request: bytes) -> tuple[str, list[Trial]]:
    key, data_key, memory_limit, job = _loads(request)
    with _opening:
        if (search := _searches.get((worker, key))) is None:
            if not _goes_on(worker, key):
                return _STOPPED, []
            for other, earlier in _searches.copy().items():
                if not _goes_on(*other):  # Its memory belongs in the new budget.
                    earlier.watcher.join()
            if (data := _on_loop(worker, _fetch(worker, data_key))) is None:
                return _NO_DATA, []
            search = _WorkerSearch(worker, key, _loads(data), memory_limit)
            del data
    return search.run(job)


def _loads(data: bytes) -> Any:
    try:
        return pickle.loads(data)
    except (ImportError, AttributeError) as error:
        raise ValueError(
            f"The kernel, scoring or preprocessor needs code that a Dask worker lacks: {error}."
        ) from None


def _budget(worker: Any, memory_limit: Any) -> int:
    if memory_limit is not None:
        return bytes_named(memory_limit)
    if not (limit := worker.memory_manager.memory_limit):
        return spare_memory()
    room = int(_SAFE_SHARE * limit) - psutil.Process().memory_info().rss
    return max(min(room, spare_memory()), 0)


def _goes_on(worker: Any, key: str) -> bool:
    """Whether the scheduler knows the key. It forgets it when the client lets go of it, or dies."""

    async def ask() -> bool:
        return (await worker.scheduler.get_task_status(keys=[key]))[key] is not None

    return bool(_on_loop(worker, ask()))


async def _fetch(worker: Any, key: str) -> bytes | None:
    holders = await worker.scheduler.who_has(keys=[key])
    return (await gather_from_workers(holders, worker.rpc))[0].get(key)


def _on_loop(worker: Any, request: Coroutine[Any, Any, Any]) -> Any:
    """The result of a request on the worker's event loop, or None if the worker is cut off."""
    if worker.status.name not in ("closing", "closed", "failed"):
        with suppress(OSError, RuntimeError, CancelledError):
            return asyncio.run_coroutine_threadsafe(request, worker.loop.asyncio_loop).result()
    return request.close()
