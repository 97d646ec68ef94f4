"""One swarm over all the parameters at once."""

from dataclasses import dataclass
from typing import Any, Self

from svmtune.evaluation.job import Backend, Trial
from svmtune.search.particles import Particles
from svmtune.search.space import Space
from svmtune.search.strategy import COMPLETED, Outcome, score_settings
from svmtune.search.swarm_settings import PAPER_SETTINGS, SwarmStrategy


@dataclass(kw_only=True)
class Swarm(SwarmStrategy):
    """The ordinary particle swarm, in which nearly every candidate needs a new kernel matrix.

    Parameters
    ----------
    particles : int, default=16
    generations : int, default=6
        The most that it runs.
    patience : int or None, default=2
        As in `NestedSwarm`, which describes the other settings too.
    """

    particles: int = 16
    generations: int = 6
    patience: int | None = 2

    @classmethod
    def paper(cls, **changes: Any) -> Self:
        """The nested-swarm paper's baseline, for 10 generations. The paper uses `cv=10`."""
        return cls(particles=60, generations=10, **PAPER_SETTINGS).set_params(**changes)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_counts("particles", "generations")

    def _search(self, space: Space, backend: Backend, seed: tuple[int, ...]) -> Outcome:
        swarm = Particles(space, self, self.particles, self.generations, seed)
        trials: list[Trial] = []
        while settings := swarm.ask():
            generation = score_settings(settings, backend)
            swarm.tell(generation)
            trials += generation
        return Outcome(trials, swarm.stop_reason or COMPLETED)

    def _most_jobs(self, space: Space) -> int:
        return self.particles * self.generations
