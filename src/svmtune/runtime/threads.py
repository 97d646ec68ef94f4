"""One pool of threads for a whole fit or search, shared by nested levels of work."""

import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from copy import copy
from functools import cached_property
from itertools import islice
from typing import TypeVar

import joblib
import numba
import numpy as np
from threadpoolctl import LibController, ThreadpoolController

from svmtune.arguments import is_whole
from svmtune.runtime.compiler import is_compiling

Item = TypeVar("Item")
Result = TypeVar("Result")

# On Windows, Ctrl-C cannot end a wait that has no time limit.
_WAIT_SECONDS = 0.1


class StoppedError(Exception):
    """Ends work that was under way when its pool was closed, or when its time ran out."""


class Deadline:
    """A time limit, whose clock stands still while the solver is being compiled."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.reserved = 0.0  # The seconds at the end that are kept for later work.
        self._began = time.monotonic()

    @property
    def share_used(self) -> float:
        """Of the time that is not reserved."""
        return (time.monotonic() - self._began) / (self.seconds - self.reserved)

    @property
    def seconds_left(self) -> float:
        return self.seconds - self.reserved - (time.monotonic() - self._began)

    def watch(self, stop: np.ndarray, closed: threading.Event, share: float) -> None:
        """Raise the flag once that share of the time is used."""
        while self.share_used < share:
            before = time.monotonic()
            if closed.wait(0.02):
                return
            if is_compiling():
                self._began += time.monotonic() - before
        stop[0] = 1


def check_n_jobs(n_jobs: int | None) -> None:
    if n_jobs is not None and (not is_whole(n_jobs) or n_jobs == 0):
        raise ValueError(f"n_jobs must be a whole number other than 0, or None; got {n_jobs!r}.")


def thread_count(n_jobs: int | None) -> int:
    """Every core for None or -1, all but one for -2, and so on."""
    check_n_jobs(n_jobs)
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    # A joblib worker sets NUMBA_NUM_THREADS to its share of the machine.
    cores = min(joblib.cpu_count(), numba.config.NUMBA_NUM_THREADS)
    return max(cores + 1 + (n_jobs or -1), 1)


def first_done(futures: Collection[Future[Result]]) -> set[Future[Result]]:
    """Wait until some of the futures are done, and give those."""
    while not (done := wait(futures, _WAIT_SECONDS, FIRST_COMPLETED).done):
        pass
    return done


def _result(future: Future[Result]) -> Result:
    if not future.done():
        first_done([future])
    return future.result()


class Threads:
    """Runs work on a fixed number of threads. The thread that opened it only waits, for Ctrl-C."""

    def __init__(self, executor: ThreadPoolExecutor, count: int) -> None:
        self.count = count
        self.stop = np.zeros(1, np.uint8)  # An array, so that compiled code can watch it.
        self._executor = executor
        self._owner = threading.get_ident()

    @property
    def pool(self) -> "Threads":
        """The threads for work that never waits for a device. On the CPU they are these."""
        return self

    def one(self) -> "Threads":
        """A view for work that keeps to the pool thread which it is on."""
        view = copy(self)
        view.count = 1
        return view

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """The results, in order. In a nested call, a pool thread does what none has taken."""
        items = list(items)
        nested = threading.get_ident() != self._owner
        if nested and (self.count == 1 or len(items) == 1):
            return [self._checked(function, item) for item in items]
        futures = [self._executor.submit(self._checked, function, item) for item in items]
        try:
            own = {
                position: self._checked(function, items[position])
                for position, future in enumerate(futures)
                if nested and future.cancel()
            }
            return [own[k] if k in own else _result(future) for k, future in enumerate(futures)]
        finally:
            for future in futures:
                future.cancel()

    def as_completed(
        self, function: Callable[[Item], Result], items: Iterable[Item], at_once: int
    ) -> Iterator[tuple[int, Result]]:
        """(position, result) as each item ends, with at most `at_once` of them under way."""
        waiting = enumerate(items)
        running: dict[Future[Result], int] = {}
        while True:
            for position, item in islice(waiting, at_once - len(running)):
                running[self._executor.submit(self._checked, function, item)] = position
            if not running:
                return
            for future in first_done(running):
                yield running.pop(future), future.result()

    def check(self) -> None:
        if self.stop[0]:
            raise StoppedError

    def _checked(self, function: Callable[[Item], Result], item: Item) -> Result:
        self.check()
        return function(item)


class _OneBlasThread:
    """Holds BLAS to one thread within a `with`, which any threads may enter and leave.

    A library whose limit is the whole process's gets it back when the last of them leaves.
    """

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._shared_limits: list[tuple[LibController, int]] = []
        self._own_limits: dict[int, list[list[tuple[LibController, int]]]] = {}  # By thread.

    @cached_property
    def _libraries(self) -> tuple[list[LibController], list[LibController]]:
        """Those with one limit for the process, and those with one for each thread."""
        found = ThreadpoolController().select(user_api="blas").lib_controllers
        shared = [library for library in found if _is_limit_shared(library)]
        return shared, [library for library in found if library not in shared]

    def limit_new_thread(self) -> None:
        """Limit a thread that ends within the `with`, and so needs nothing restored."""
        _limit_to_one(self._libraries[1])

    def __enter__(self) -> None:
        with self._lock:
            shared, own = self._libraries
            if self._users == 0:
                self._shared_limits = _limit_to_one(shared)
            self._own_limits.setdefault(threading.get_ident(), []).append(_limit_to_one(own))
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            limits = (stack := self._own_limits[threading.get_ident()]).pop()
            if not stack:
                del self._own_limits[threading.get_ident()]
            for library, count in limits + (self._shared_limits if self._users == 0 else []):
                _set_limit(library, count)


def _limit_to_one(libraries: list[LibController]) -> list[tuple[LibController, int]]:
    """Set each library's limit to 1, and give the limits that they had."""
    limits = [(library, library.num_threads) for library in libraries]
    for library in libraries:
        _set_limit(library, 1)
    return limits


def _set_limit(library: LibController, count: int) -> None:
    # Newer versions of threadpoolctl ignore every thread but the first to have set OpenBLAS's.
    release = getattr(library, "clear_controlling_thread", lambda force: None)
    release(force=True)
    library.set_num_threads(count)
    release(force=True)


def _is_limit_shared(library: LibController) -> bool:
    """Whether another thread sees a new limit, which depends on the library's build."""
    before = library.num_threads
    _set_limit(library, trial := 2 if before == 1 else 1)
    with ThreadPoolExecutor(1) as other:
        seen = other.submit(lambda: library.num_threads).result()
    _set_limit(library, before)
    return seen == trial


ONE_BLAS_THREAD = _OneBlasThread()


@contextmanager
def open_threads(
    n_jobs: int | None, deadline: Deadline | None = None, share: float = 1.0
) -> Iterator[Threads]:
    """A pool that stops its work on the way out, or when a share of the deadline's time is used.

    BLAS is held to one thread meanwhile. Products are cut into tiles of a fixed size instead, so
    their rounding, and with it every result, is the same at any `n_jobs`.
    """
    count = thread_count(n_jobs)
    executor = ThreadPoolExecutor(count, "svmtune", ONE_BLAS_THREAD.limit_new_thread)
    threads = Threads(executor, count)
    closed, watcher = threading.Event(), None
    with ONE_BLAS_THREAD:
        try:
            if deadline:
                watcher = threading.Thread(
                    target=deadline.watch, args=(threads.stop, closed, share)
                )
                watcher.start()
            yield threads
        finally:
            threads.stop[0] = 1
            closed.set()
            if watcher:
                watcher.join()
            # The compiler cannot be stopped, and Ctrl-C should not have to wait for it.
            executor.shutdown(wait=not is_compiling())
