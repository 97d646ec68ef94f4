"""From the value of `cluster` to a running Dask client."""

import asyncio
from collections.abc import Coroutine, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, TypeVar

try:
    from distributed import Client
    from distributed.utils import LoopRunner
except ImportError:
    raise ValueError('A cluster needs an extra: pip install "svmtune[dask]".') from None

Result = TypeVar("Result")

CONNECT_SECONDS = 5.0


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
        thread = LoopRunner()
        thread.start()
        try:
            client = on_loop(thread.loop, _connect(cluster)).result()
            try:
                yield client
            finally:
                thread.run_sync(client.close)
        finally:
            thread.stop()
    else:
        raise ValueError(
            "cluster must be a Dask client, or a scheduler's address such as 'tcp://host:8786'; "
            f"got {cluster!r}."
        )


def on_loop(loop: Any, coroutine: Coroutine[Any, Any, Result]) -> Future[Result]:
    """Start it on a client's event loop, where the client's methods can be awaited."""
    return asyncio.run_coroutine_threadsafe(coroutine, loop.asyncio_loop)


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
