"""The client's side of one worker: sends it the data once, and then jobs as it finishes them."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from svmtune.backends.cluster import host
from svmtune.backends.cluster.backlog import Backlog, Ticket
from svmtune.backends.cluster.parcel import Parcel
from svmtune.backends.cluster.shift import Report

# The data passes through the scheduler, which should never have to hold much of it.
_CHUNK_BYTES = 8 << 20


class WorkerError(Exception):
    """Holds an error that a worker reported, to tell it from a broken connection."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


@dataclass(frozen=True)
class Errand:
    """What the couriers of one search share."""

    client: Any
    search: str  # Its name on the workers.
    parcel: Parcel
    memory_limit: float | str | None
    backlog: Backlog
    clock: Callable[[], float]


class Courier:
    def __init__(self, errand: Errand, address: str, n_threads: int) -> None:
        self._errand, self.address, self.n_threads = errand, address, n_threads
        self.tickets: dict[int, Ticket] = {}
        self.is_ready = self.is_queued = self._has_claimed = False

    async def serve(self, all_threads: Callable[[], int]) -> None:
        """Until it is cancelled or fails."""
        errand = self._errand
        await self._check_version()
        await self._deliver()
        while not await self._ask("prepare", errand.parcel.labels, errand.memory_limit):
            pass
        self.is_ready = True
        while True:
            jobs = {}
            if not self.tickets:
                # With nothing to do it still calls, or the worker would take the client for dead.
                await errand.backlog.wait(host.ANSWER_SECONDS)
                taken = errand.backlog.take(self.n_threads, all_threads())
                self.tickets = {ticket.number: ticket for ticket in taken}
                jobs = {ticket.number: ticket.job for ticket in taken}
            self._note(await self._ask("work", jobs, {*self.tickets}, errand.clock()))

    async def release(self) -> None:
        if self._has_claimed:
            self._note(await self._ask("release", {*self.tickets}))

    async def _check_version(self) -> None:
        try:
            theirs = await self._call(host.version)
        except OSError:
            raise
        except Exception as error:  # The scheduler passes on the text of an ImportError alone.
            trouble = f"It cannot import svmtune ({error})"
        else:
            if theirs == host.version():
                return
            trouble = f"It has svmtune {theirs}"
        raise WorkerError(ValueError(f"{trouble}. Install svmtune {host.version()} there."))

    async def _deliver(self) -> None:
        parcel, self._has_claimed = self._errand.parcel, True
        while (needed := await self._ask("claim", parcel.labels)) is None:
            self.is_queued = True
        self.is_queued = False
        for name in needed:
            piece = parcel.pieces[name]
            for start in range(0, len(piece), _CHUNK_BYTES):
                await self._ask("receive", name, start, bytes(piece[start : start + _CHUNK_BYTES]))

    def _note(self, report: Report) -> None:
        for number, trials in report.trials.items():
            self.tickets[number].update(trials)
        for number in report.finished:
            self._errand.backlog.finish(self.tickets.pop(number))

    async def _ask(self, request: str, *details: Any) -> Any:
        reply = pickle.loads(await self._call(host.answer, request, self._errand.search, details))
        if isinstance(reply, host.ExpiredError):
            raise ConnectionResetError("it gave up waiting for the client")
        if isinstance(reply, BaseException):
            raise WorkerError(reply)
        return reply

    async def _call(self, function: Callable[..., Any], *args: Any) -> Any:
        replies = await self._errand.client.run(function, *args, workers=[self.address])
        return replies[self.address]
