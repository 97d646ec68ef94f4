"""How much memory the engine may plan for."""

import math
import re
from itertools import product
from numbers import Real
from pathlib import Path
from typing import Any

import joblib
import psutil

_SAFE_SHARE = 0.7
_THREAD_ADDRESSES = 100 << 20  # A thread's stack, its heap and its buffer for BLAS.
_GROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# For versions 2 and 1 of Linux's control groups: the limits, the use, and the part of the use that
# is only files read some time ago. Past `memory.high`, a process is slowed almost to a halt.
_GROUP_FILES = {
    "": (["memory.max", "memory.high"], "memory.current", "inactive_file"),
    "memory": (["memory.limit_in_bytes"], "memory.usage_in_bytes", "total_inactive_file"),
}
_SIZE = re.compile(r"(\d+\.?\d*(?:e\d+)?|\.\d+) *(?:([kmgt])(i)?)?b?")


class TooLittleMemoryError(MemoryError):
    """Some work was refused before it began."""

    needed = 0  # In bytes.


def bytes_named(size: Any) -> int:
    """The bytes in a number, or in text such as "8GB" or "512 MiB"."""
    count = size
    if isinstance(size, str) and (match := _SIZE.fullmatch(size.strip().lower())):
        number, prefix, is_binary = match.groups()
        count = float(number) * (1024 if is_binary else 1000) ** " kmgt".index(prefix or " ")
    if not isinstance(count, Real) or isinstance(count, bool) or not 1 <= float(count) < math.inf:
        raise ValueError(
            f"memory_limit must be a number of bytes, or text such as '8GB'; got {size!r}."
        )
    return int(float(count))


def spare_memory() -> int:
    """Bytes that can be taken now, without swapping and without passing a limit."""
    amounts = [psutil.virtual_memory().available, *_left_in_groups(), *_left_under_ulimit()]
    return int(_SAFE_SHARE * min(amounts))


def require_memory(needed: int, budget: int, purpose: str, hint: str = "") -> None:
    """Refuse at once what would otherwise be killed halfway."""
    if needed > budget:
        error = TooLittleMemoryError(
            f"{purpose} needs {shown_size(needed, math.ceil)} of memory, and may take "
            f"{shown_size(budget, math.floor)}. Allow more with memory_limit, or use less data."
            f"{hint}"
        )
        error.needed = needed
        raise error


def shown_size(count: int, rounding: Any = round) -> str:
    if count < 1e9:
        return f"{rounding(count / 1e6)} MB"
    return f"{rounding(count / 1e8) / 10:,.1f} GB"


def _left_under_ulimit() -> list[int]:
    """What `ulimit -v` and `ulimit -d` leave. They count addresses, whether or not in use."""
    if not hasattr(process := psutil.Process(), "rlimit"):  # Only Linux and FreeBSD enforce them.
        return []
    used = process.memory_info()
    limits = (process.rlimit(each)[0] for each in (psutil.RLIMIT_AS, psutil.RLIMIT_DATA))
    return [
        max(limit - use - _THREAD_ADDRESSES * (joblib.cpu_count() + 1), 0)
        for limit, use in zip(limits, (used.vms, used.data), strict=True)
        if limit != psutil.RLIM_INFINITY
    ]


def _left_in_groups() -> list[int]:
    """What is left under each limit that a container or a batch system has set."""
    amounts = []
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else []:
        _, controller, name = line.split(":", 2)
        if controller not in _GROUP_FILES:
            continue
        limit_files, use_file, idle_name = _GROUP_FILES[controller]
        own = Path(name.lstrip("/"))
        folders = (_GROUPS / controller / group for group in (own, *own.parents))
        for folder, limit_file in product(folders, limit_files):
            try:
                limit, use = (int((folder / file).read_text()) for file in (limit_file, use_file))
                stats = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            except (OSError, ValueError):  # The group is out of sight, or its limit is "max".
                continue
            amounts.append(max(limit - use + int(stats.get(idle_name, 0)), 0))
    return amounts
