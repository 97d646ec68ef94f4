"""From the value of `cluster` to a running Dask client."""

import asyncio
import logging
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

try:
    from distributed import Client
except ImportError:
    raise ValueError('A cluster needs an extra: pip install "svmtune[dask]".') from None

CONNECT_SECONDS = 5.0
_CLIENT_LOG = logging.getLogger("distributed.client")


@contextmanager
def connected(cluster: Any) -> Iterator[Client]:
    """A user's client stays open. One for an address is closed again, and is never the default."""
    if isinstance(cluster, Client):
        if cluster.asynchronous or cluster.status != "running":
            state = "asynchronous" if cluster.asynchronous else cluster.status
            raise ValueError(f"cluster must be a running, blocking Dask client; it is {state}.")
        yield cluster
    elif isinstance(cluster, str) and cluster:
        # A blocking client would wait for ever on a port that accepts but does not answer.
        with _event_loop() as loop:
            client = asyncio.run_coroutine_threadsafe(_connect(cluster), loop).result()
            try:
                yield client
            finally:
                client.close()
    else:
        raise ValueError(
            "cluster must be a Dask client, or a scheduler's address such as 'tcp://host:8786'; "
            f"got {cluster!r}."
        )


@contextmanager
def _event_loop() -> Iterator[asyncio.AbstractEventLoop]:
    """On a thread of its own, since the caller's may have one already, as in a notebook."""
    started: Future[asyncio.AbstractEventLoop] = Future()
    is_over = asyncio.Event()

    async def live() -> None:
        started.set_result(asyncio.get_running_loop())
        await is_over.wait()

    def is_from_elsewhere(record: logging.LogRecord) -> bool:
        return record.thread != thread.ident

    thread = threading.Thread(target=asyncio.run, args=(live(),), daemon=True)
    # The client logs tracebacks when it loses its scheduler. The search says that in one line.
    _CLIENT_LOG.addFilter(is_from_elsewhere)
    thread.start()
    try:
        yield started.result()
    finally:
        started.result().call_soon_threadsafe(is_over.set)
        thread.join(CONNECT_SECONDS)
        _CLIENT_LOG.removeFilter(is_from_elsewhere)


async def _connect(address: str) -> Client:
    client = Client(address, asynchronous=True, set_as_default=False)
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            return await client
    except BaseException as error:
        await client.close()
        if not isinstance(error, Exception):
            raise
        reason = str(error).rstrip(".") or f"no answer within {CONNECT_SECONDS:g} s"
        raise ConnectionError(
            f"No Dask scheduler can be reached at {address}: {reason}. Use the address that "
            "`dask scheduler` prints."
        ) from None
