"""What a fit or a search may use, and where it runs."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from svmtune.runtime.memory import bytes_named, spare_memory
from svmtune.runtime.threads import check_n_jobs

_DEVICES = ("cpu", "cuda")
_SMALL_ROWS, _SMALL_VALUES, _SMALL_BYTES = 500, 1 << 17, 64 << 20


@dataclass(frozen=True)
class Resources:
    """The threads, memory and device that a user allows, checked."""

    n_jobs: int | None = None
    memory_limit: float | str | None = None
    device: str = "cpu"
    cluster: Any = None  # A Dask client, or the address of a scheduler.
    # What one engine leaves for the next: the points that it prepared last.
    latest: list[Any] = field(default_factory=list, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        check_n_jobs(self.n_jobs)
        if self.memory_limit is not None:
            bytes_named(self.memory_limit)
        if not isinstance(self.device, str) or self.device not in _DEVICES:
            raise ValueError(f"device must be 'cpu' or 'cuda'; got {self.device!r}.")

    @classmethod
    def for_one_fit(cls, X: Any, n_jobs: Any, memory_limit: Any, device: str) -> Self:
        """A small fit takes less time than to ask the system for its cores and its free memory."""
        given = cls(n_jobs, memory_limit, device)
        if X.shape[0] > _SMALL_ROWS or X.size > _SMALL_VALUES or memory_limit or device != "cpu":
            return given
        return cls(n_jobs=1, memory_limit=_SMALL_BYTES)

    @cached_property
    def budget(self) -> int:
        """The bytes that all threads together may take, with what `latest` holds."""
        return spare_memory() if self.memory_limit is None else bytes_named(self.memory_limit)
