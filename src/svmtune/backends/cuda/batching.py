"""Threads for jobs that mostly wait for the GPU, and whose requests are launched together."""

import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager
from itertools import islice
from typing import Any

from svmtune.runtime.threads import ONE_BLAS_THREAD, Item, Result, StoppedError, Threads, first_done

MAP_WIDTH = 16  # The items of one `map` that are under way at once.
# The seconds that a launch waits for threads that are still at work on the host.
_PATIENCE = 0.01


class BatchingThreads(Threads):
    """Gives each item a thread of its own, of which only `count` at a time compute.

    One more thread hands all requests that wait to `advance`, which does a bounded amount of work
    on them and gives back those that are finished. A new request joins in at the next call.

    An item gives up its turn while it waits, so under a lock it may use only the `pool`.
    """

    def __init__(
        self,
        pool: Threads,
        advance: Callable[[list[Any]], list[Any]],
        on_card: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._on_card = on_card  # Whatever these threads do, they do within it.
        self._pool, self.count, self.stop, self._advance = pool, pool.count, pool.stop, advance
        self._cpus, self._local = threading.Semaphore(pool.count), threading.local()
        self._changed = threading.Condition()  # It guards the next four.
        self._requests: dict[Any, Future[None]] = {}
        self._expected = 0  # The items under way, less those that only wait for other items.
        self._started: list[threading.Thread] = []
        self._is_closed = False
        self._spawn(self._serve)

    @property
    def pool(self) -> Threads:
        return self._pool

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        if len(items := list(items)) == 1:
            return [self._checked(function, items[0])]
        results = dict(self.as_completed(function, items, MAP_WIDTH))
        return [results[position] for position in range(len(items))]

    def as_completed(
        self, function: Callable[[Item], Result], items: Iterable[Item], at_once: int
    ) -> Iterator[tuple[int, Result]]:
        waiting = enumerate(items)
        running: dict[Future[Result], int] = {}
        # An item is expected until its successor is, so that no launch slips in between.
        counted = own = int(self._is_item)
        try:
            while (new := [*islice(waiting, at_once - len(running))]) or running:
                self._expect(len(running) + len(new) - counted)
                counted = len(running) + len(new)
                running |= {self._start(function, item): position for position, item in new}
                for future in self._wait(running):
                    yield running.pop(future), future.result()
        finally:
            self._expect(own - counted)

    def wait_for(self, request: Any) -> None:
        """Return once `advance` has finished the request, or raise what that raised."""
        future: Future[None] = Future()
        try:
            with self._changed:
                if self._is_closed:
                    raise StoppedError
                self._requests[request] = future
                self._changed.notify()
            self._wait([future])
        except KeyboardInterrupt:
            self.close()  # The caller's arrays must outlive the launch that uses them.
            raise
        future.result()

    def check(self) -> None:
        if self._is_closed:
            raise StoppedError
        super().check()

    def close(self) -> None:
        """Stop the work under way, and wait for its threads."""
        with self._changed:
            self._is_closed = True
            self._changed.notify()
        for thread in self._started:
            thread.join()

    @property
    def _is_item(self) -> bool:
        """Whether the calling thread is an item's."""
        return hasattr(self._local, "is_item")

    def _expect(self, more: int) -> None:
        with self._changed:
            self._expected += more
            self._changed.notify()

    def _spawn(self, target: Callable[[], None]) -> None:
        with self._changed:
            if self._is_closed:
                raise StoppedError
            thread = threading.Thread(target=target, name="svmtune-cuda")
            self._started = [*filter(threading.Thread.is_alive, self._started), thread]
            thread.start()

    def _start(self, function: Callable[[Item], Result], item: Item) -> Future[Result]:
        future: Future[Result] = Future()

        def run() -> None:
            self._local.is_item = True
            ONE_BLAS_THREAD.limit_new_thread()
            with self._cpus:
                try:
                    with self._on_card():
                        result = self._checked(function, item)
                    future.set_result(result)
                except BaseException as error:  # It is raised again where the result is read.
                    future.set_exception(error)

        self._spawn(run)
        return future

    def _wait(self, futures: Collection[Future[Result]]) -> set[Future[Result]]:
        """Wait for the first of the futures, and let another item compute meanwhile."""
        if not self._is_item:
            return first_done(futures)
        self._cpus.release()
        try:
            return first_done(futures)
        finally:
            self._cpus.acquire()

    def _serve(self) -> None:
        while batch := self._next_batch():
            failure = None
            try:
                self.check()
                with self._on_card():
                    batch = self._advance(batch)
            except BaseException as error:  # Every request of the batch ends with it.
                failure = error
            with self._changed:
                for future in [self._requests.pop(request) for request in batch]:
                    if failure:
                        future.set_exception(failure)
                    else:
                        future.set_result(None)

    def _next_batch(self) -> list[Any]:
        """The requests, once all that are expected have come. There are none after `close`."""
        with self._changed:
            self._changed.wait_for(lambda: self._requests or self._is_closed)
            self._changed.wait_for(
                lambda: len(self._requests) >= self._expected or self._is_closed, _PATIENCE
            )
            return [*self._requests]
