"""What every strategy offers, and the plain way to score a list of settings."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any, NamedTuple, Self

from svmtune.search.job import Backend, Job, Listed, Params, Trial
from svmtune.search.space import Space, split_by_level

COMPLETED = "completed"
STALLED = "stalled"


class Outcome(NamedTuple):
    trials: list[Trial]
    stop_reason: str


@dataclass(kw_only=True)
class Strategy(ABC):
    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The strategy's settings."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **params: Any) -> Self:
        """Change some settings."""
        if unknown := sorted(params.keys() - self.get_params().keys()):
            raise ValueError(f"{type(self).__name__} has no setting {unknown[0]!r}.")
        vars(self).update(vars(replace(self, **params)))  # The copy checks them first.
        return self

    @abstractmethod
    def __post_init__(self) -> None:
        """Check the settings."""

    @abstractmethod
    def _search(self, space: Space, backend: Backend, seed: tuple[int, ...]) -> Outcome:
        """Run the search. Every random number must come from `seed`."""

    @abstractmethod
    def _most_jobs(self, space: Space) -> int:
        """How many jobs the search runs if it does not stop early."""

    def _own_ranges(self) -> Space:
        """Ranges that the strategy prefers to those derived from the data."""
        return {}

    def _require_counts(self, *names: str, least: int = 1, optional: bool = False) -> None:
        for name in names:
            value = getattr(self, name)
            if not (isinstance(value, Integral) and int(value) >= least) and not (
                optional and value is None
            ):
                raise ValueError(f"{name} must be a whole number, {least} or more; got {value!r}.")


def score_settings(settings: Sequence[Params], backend: Backend) -> list[Trial]:
    """A trial for each setting, in order. Those with the same kernel share one job."""
    groups: dict[tuple, dict[int, Params]] = {}
    for position, setting in enumerate(settings):
        outer, inner = split_by_level(setting)
        groups.setdefault(tuple(outer.items()), {})[position] = inner
    jobs = [Job(dict(outer), Listed([*group.values()])) for outer, group in groups.items()]
    trials: dict[int, Trial] = {}
    for group, job_trials in zip(groups.values(), backend.run(jobs), strict=True):
        trials.update(zip(group, job_trials, strict=True))
    return [trials[position] for position in range(len(settings))]
