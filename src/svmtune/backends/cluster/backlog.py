"""The jobs that wait for a worker, the likely longest first."""

import asyncio
import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

from svmtune.search.job import Job, Trial

_REMEMBERED_JOBS = 64


@dataclass
class Ticket:
    number: int  # Unlike its position, never used again in a later generation.
    position: int
    job: Job
    trials: list[Trial]
    losses: int = 0  # Of workers that were running it.

    def update(self, trials: list[Trial]) -> None:
        """A job that starts again repeats its trials, so only those beyond are new."""
        self.trials += trials[len(self.trials) :]


class Backlog:
    """Lives on the client's event loop. `on_finish` gets each finished job's position."""

    def __init__(self, on_finish: Callable[[int], None]) -> None:
        self._on_finish = on_finish
        self._waiting: deque[Ticket] = deque()
        self._timed: deque[tuple[Job, float]] = deque(maxlen=_REMEMBERED_JOBS)
        self._numbers, self._generation_size = count(), 0
        self._has_work = asyncio.Event()

    def add(self, work: Sequence[tuple[Job, list[Trial]]]) -> None:
        tickets = [Ticket(next(self._numbers), place, *each) for place, each in enumerate(work)]
        self._generation_size = len(tickets)
        self._waiting += sorted(tickets, key=lambda ticket: -self._likely_seconds(ticket.job))
        self._has_work.set()

    def put_back(self, tickets: Iterable[Ticket]) -> None:
        self._waiting.extendleft(tickets)
        self._has_work.set()

    async def wait(self, seconds: float) -> None:
        """Until there may be work, or for so long."""
        if not self._waiting:
            self._has_work.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._has_work.wait()

    def take(self, n_threads: int, all_threads: int) -> list[Ticket]:
        """A job for each thread, but no more than a fair share: spare threads help with folds."""
        share = math.ceil(self._generation_size * n_threads / max(all_threads, 1))
        return [self._waiting.popleft() for _ in range(min(n_threads, share, len(self._waiting)))]

    def finish(self, ticket: Ticket) -> None:
        self._timed.append((ticket.job, sum(trial.seconds for trial in ticket.trials)))
        self._on_finish(ticket.position)

    def _likely_seconds(self, job: Job) -> float:
        """Those of the most similar job so far. One like no other may be long, so it goes first."""
        known = [
            (_distance(job, other), seconds)
            for other, seconds in self._timed
            if other.formula == job.formula
        ]
        return min(known)[1] if known else math.inf


def _distance(job: Job, other: Job) -> float:
    """Parameters mostly act by their ratios."""
    pairs = ((value, other.kernel_params.get(name, 0)) for name, value in job.kernel_params.items())
    return sum(abs(a - b) / (abs(a) + abs(b)) for a, b in pairs if a != b)
