"""Runs a measurement in a fresh process, which may crash or be ended. Needs Linux."""

import multiprocessing
import os
import re
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

from benchmarks.harness import Row, timed

_STARTED, _STOPPED = "started", "stopped"


class Stopwatch:
    """A task's clock. Only the time that it measures counts against the patience."""

    def __init__(self, parent: Connection) -> None:
        self._parent = parent

    def time(self, run: Callable[[], Any]) -> tuple[float, Any]:
        self._parent.send(_STARTED)
        outcome = timed(run)
        self._parent.send(_STOPPED)
        return outcome


def in_own_process(task: Callable[..., Row], *args: Any, patience: float | None = None) -> Row:
    """What `task(stopwatch, *args)` returns, or {"failure": why}.

    A task that outlasts the patience gives its "seconds" and "peak" so far, and "was_ended".
    """
    # Ending joblib's workers makes their tracker clean up after them, and say so.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    child = context.Process(target=_serve, args=(theirs,))
    child.start()
    theirs.close()
    process = psutil.Process(child.pid)
    family = [process]
    try:
        ours.send((task, args))
        while (message := ours.recv()) in (_STARTED, _STOPPED):
            if message == _STARTED:
                family = _tree(process)  # After a crash, its workers can no longer be found.
                if not ours.poll(patience):
                    return {"seconds": patience, "peak": peak_bytes(child.pid), "was_ended": True}
        return message
    except (EOFError, ConnectionError):
        child.join()
        return {"failure": f"its process died with status {child.exitcode}"}
    finally:
        for member in {*family, *_tree(process)}:
            with suppress(psutil.NoSuchProcess):
                member.terminate()
        child.join()


def peak_bytes(pid: int | None = None) -> int:
    """The sum of the peak resident sizes of a process and its workers.

    The kernel keeps these, so no sampling takes time from the contestant or misses a peak.
    """
    total = 0
    for member in _tree(psutil.Process(pid)):
        with suppress(FileNotFoundError, ProcessLookupError):
            status = Path(f"/proc/{member.pid}/status").read_text()
            total += sum(1024 * int(size) for size in re.findall(r"VmHWM:\s*(\d+)", status))
    return total


def forget_peak() -> None:
    """Lower this process's peak to its present size."""
    Path("/proc/self/clear_refs").write_text("5")


def _serve(parent: Connection) -> None:
    os.dup2(2, 1)  # Standard output is for the tables.
    os.set_inheritable(parent.fileno(), False)  # Or a worker would hold it open after a crash.
    try:
        task, args = parent.recv()
        row = task(Stopwatch(parent), *args)
    except Exception as error:
        traceback.print_exc()
        row = {"failure": f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"}
    parent.send(row)


def _tree(process: psutil.Process) -> list[psutil.Process]:
    try:
        return [process, *process.children(recursive=True)]
    except psutil.NoSuchProcess:
        return []
