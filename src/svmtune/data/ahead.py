"""Work that is done ahead on other threads, and handed over in order."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
THREADS = min(os.cpu_count() or 1, 4)  # More would wait for the one that takes their results.


def done_ahead(jobs: Iterable[Callable[[], T]], threads: int = THREADS) -> Generator[T, None, None]:
    """Yield the jobs' results. Only a few are under way at once, which bounds the memory."""
    waiting: deque[Future[T]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for job in jobs:
            waiting.append(pool.submit(job))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
