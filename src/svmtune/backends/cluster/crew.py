"""Follows the workers as they come and go, and decides what their troubles mean for the search."""

import asyncio
import logging
from collections.abc import Callable

from svmtune.backends.cluster.courier import Courier, Errand, WorkerError

_ROLL_CALL_SECONDS = 0.25
_RELEASE_SECONDS = 3.0
_MOST_LOSSES = 3

_log = logging.getLogger("svmtune")


class Crew:
    """Lives on the client's event loop. `on_error` gets what must end the search."""

    def __init__(self, errand: Errand, on_error: Callable[[BaseException], None]) -> None:
        self._errand, self._on_error = errand, on_error
        self._serving: dict[str, tuple[Courier, asyncio.Task[None]]] = {}
        self._unfit: dict[str, BaseException] = {}
        self._said: set[str] = set()
        self._early_losses = 0  # Of workers that were not yet ready, since one last was.
        self._watch: asyncio.Task[None] | None = None

    def start(self) -> None:
        self._watch = asyncio.create_task(self._keep_watch())

    async def release(self) -> None:
        """A worker that cannot be told now lets go by itself later."""
        couriers = [courier for courier, _ in self._serving.values()]
        tasks = [task for _, task in self._serving.values()] + [*filter(None, [self._watch])]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if self._errand.client.status == "running":
            releases = (asyncio.wait_for(each.release(), _RELEASE_SECONDS) for each in couriers)
            await asyncio.gather(*releases, return_exceptions=True)

    async def _keep_watch(self) -> None:
        try:
            while True:
                self._call_roll(await self._errand.client.nthreads())
                await asyncio.sleep(_ROLL_CALL_SECONDS)
        except OSError as error:
            self._on_error(ConnectionError(f"The Dask scheduler was lost: {error}"))
        except Exception as error:
            self._on_error(error)

    def _call_roll(self, workers: dict[str, int]) -> None:
        for address in self._serving.keys() - workers.keys():
            self._serving[address][1].cancel()
            self._lose(address, "it left the cluster")
        for address in workers.keys() - self._serving.keys() - self._unfit.keys():
            courier = Courier(self._errand, address, workers[address])
            self._serving[address] = courier, asyncio.create_task(self._serve(courier))
        couriers = [courier for courier, _ in self._serving.values()]
        unfit = [(address, self._unfit[address]) for address in workers if address in self._unfit]
        if any(courier.is_ready for courier in couriers):
            self._early_losses = 0
            for address, error in unfit:
                self._say(f"svmtune leaves out the Dask worker {address}. {error}")
        elif not workers:
            self._say("svmtune is waiting for a worker to join the Dask cluster.")
        elif not couriers:
            self._on_error(_refusal(*unfit[0]))
        elif all(courier.is_queued for courier in couriers):
            self._say("svmtune is waiting for the Dask workers to finish another search.")

    async def _serve(self, courier: Courier) -> None:
        try:
            await courier.serve(lambda: sum(each.n_threads for each, _ in self._serving.values()))
        except OSError as error:  # If the worker is still there, the next roll call finds it.
            self._lose(courier.address, str(error))
        except WorkerError as reported:
            if courier.is_ready:  # A job raised it, as it would have anywhere.
                self._on_error(reported.error)
                return
            await asyncio.gather(courier.release(), return_exceptions=True)
            del self._serving[courier.address]
            self._unfit[courier.address] = reported.error
        except Exception as error:
            self._on_error(error)

    def _lose(self, address: str, reason: str) -> None:
        courier, _ = self._serving.pop(address)
        tickets = [*courier.tickets.values()]
        for ticket in tickets:
            ticket.losses += 1
        self._errand.backlog.put_back(tickets)
        # Workers may end in droves, as a batch job does. It counts only if none is left to try.
        self._early_losses += not (courier.is_ready or self._serving)
        if max([self._early_losses, *(ticket.losses for ticket in tickets)]) > _MOST_LOSSES:
            self._on_error(
                ConnectionError(
                    f"{_MOST_LOSSES + 1} Dask workers were lost at the same step of the search, "
                    f"the last being {address} ({reason}). Their logs may say why; if they ran out "
                    "of memory, lower memory_limit."
                )
            )

    def _say(self, words: str) -> None:
        if words not in self._said:
            self._said.add(words)
            _log.warning(words)


def _refusal(address: str, error: BaseException) -> BaseException:
    for kind in (ValueError, MemoryError):
        if isinstance(error, kind):
            return kind(f"The Dask worker {address} cannot run the search. {error}")
    return error
