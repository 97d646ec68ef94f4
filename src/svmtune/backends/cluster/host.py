"""What a Dask worker does for clients. It serves one search at a time, with all its threads."""

import asyncio
import pickle
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import numpy as np
import psutil

import svmtune
from svmtune.backends.cluster.parcel import Label, unpack
from svmtune.backends.cluster.shift import Report, Shift
from svmtune.runtime.memory import bytes_named, require_memory, spare_memory
from svmtune.search.job import Job
from svmtune.tuning.experiment import Experiment

ANSWER_SECONDS = 2.0  # The longest that a request waits for news.
SILENCE_SECONDS = 30.0  # A client that says nothing for so long has died.
LINGER_SECONDS = 10.0  # The rows stay for so long, since a search's next stage often needs them.
_SAFE_SHARE = 0.75  # Dask pauses a worker at 80% of its limit.


class ExpiredError(Exception):
    """The worker no longer serves the search that asks."""


def version() -> str:
    return svmtune.__version__


async def answer(request: str, search: str, details: tuple, dask_worker: Any) -> bytes:
    """A method's result or error. What reaches the client as raised is then the network's fault."""
    if "svmtune" not in dask_worker.extensions:
        dask_worker.extensions["svmtune"] = Host(dask_worker)
    try:
        return pickle.dumps(await dask_worker.extensions["svmtune"].ask(request, search, details))
    except asyncio.CancelledError:
        raise
    except BaseException as error:
        with suppress(Exception):  # Not every exception survives pickling.
            pickle.loads(pickled := cloudpickle.dumps(error))
            return pickled
        return pickle.dumps(RuntimeError(f"{type(error).__name__}: {error}"))


class Host:
    """Lives on the worker's event loop."""

    def __init__(self, worker: Any) -> None:
        self._n_threads, self._limit = worker.state.nthreads, worker.memory_manager.memory_limit
        self.search: str | None = None
        self.shift: Shift | None = None
        self.pieces: dict[str, np.ndarray] = {}
        self._arriving: dict[str, np.ndarray] = {}
        self._departed: deque[str] = deque(maxlen=100)  # A release can overtake its claim.
        self._loop, self._changed = asyncio.get_running_loop(), asyncio.Event()
        self._timer = self._loop.call_later(0, lambda: None)

    async def ask(self, request: str, search: str, details: tuple) -> Any:
        if request in ("claim", "release"):
            return await getattr(self, request)(search, *details)
        if search != self.search:
            raise ExpiredError
        self._after(SILENCE_SECONDS, self.close)
        return await getattr(self, request)(*details)

    async def claim(self, search: str, labels: Sequence[Label]) -> list[str] | None:
        """The pieces that are needed, or None while another search has the worker."""
        if search == self.search:
            self.close()
        if not await self._until(self._is_free) or search in self._departed:
            return None
        sizes = {label.digest: label.size for label in labels}
        self.pieces = {name: piece for name, piece in self.pieces.items() if name in sizes}
        needed = {name: size for name, size in sizes.items() if name not in self.pieces}
        require_memory(sum(needed.values()), self._spare_memory(), "Holding the data")
        self._arriving = {name: np.empty(size, np.uint8) for name, size in needed.items()}
        self.search, self.shift = search, None
        self._after(SILENCE_SECONDS, self.close)
        return [*needed]

    async def receive(self, name: str, start: int, chunk: bytes) -> None:
        piece = self._arriving[name]
        piece[start : start + len(chunk)] = np.frombuffer(chunk, np.uint8)
        if start + len(chunk) == len(piece):
            self.pieces[name] = self._arriving.pop(name)

    async def prepare(self, labels: Sequence[Label], memory_limit: float | str | None) -> bool:
        """Whether the distances are ready."""

        def unpacked() -> tuple[Experiment, int]:
            experiment = unpack(labels, self.pieces)
            budget = self._spare_memory() if memory_limit is None else bytes_named(memory_limit)
            return experiment, budget

        self.shift = shift = self.shift or Shift(unpacked, self._n_threads, self._wake)
        return await self._news(shift, lambda: shift.is_ready)

    async def work(self, jobs: Mapping[int, Job], awaited: set[int], elapsed: float) -> Report:
        """Start any new jobs, and wait for one of those awaited."""
        shift = self.shift
        assert shift is not None
        if jobs:
            shift.give(jobs, elapsed)
        await self._news(shift, lambda: not awaited or bool(shift.finished & awaited))
        return shift.report(awaited)

    async def release(self, search: str, awaited: set[int]) -> Report:
        """Stop the solves, and give what the jobs under way had finished."""
        self._departed.append(search)
        shift = self.shift if search == self.search else None
        if search == self.search:
            self.close()
        if shift is None:
            return Report({}, set())
        await self._until(lambda: shift.is_over, 0.5)
        return shift.report(awaited)

    def close(self) -> None:
        """Dask calls this too, when the worker shuts down."""
        if self.shift:
            self.shift.stop()
        self.search, self._arriving = None, {}
        self._changed.set()
        self._after(LINGER_SECONDS, self._forget)

    def _wake(self) -> None:
        with suppress(RuntimeError):  # The worker has shut down.
            self._loop.call_soon_threadsafe(self._changed.set)

    def _forget(self) -> None:
        self.pieces = {}
        if self._is_free():
            self.shift = None

    def _is_free(self) -> bool:
        return self.search is None and (self.shift is None or self.shift.is_over)

    def _spare_memory(self) -> int:
        if not self._limit:
            return spare_memory()
        room = int(_SAFE_SHARE * self._limit) - psutil.Process().memory_info().rss
        return max(min(room, spare_memory()), 0)

    def _after(self, seconds: float, action: Callable[[], None]) -> None:
        self._timer.cancel()
        self._timer = self._loop.call_later(seconds, action)

    async def _news(self, shift: Shift, has_come: Callable[[], bool]) -> bool:
        await self._until(lambda: has_come() or shift.is_over)
        if shift.is_over and not has_come():
            error, shift.error = shift.error, None  # Its traceback holds the distances.
            raise error or ExpiredError
        return has_come()

    async def _until(self, holds: Callable[[], bool], seconds: float = ANSWER_SECONDS) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not holds():
                    self._changed.clear()
                    await self._changed.wait()
        return holds()
